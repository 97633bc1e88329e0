/* The inside of a loaded program. */
#ifndef WEIR_RUNTIME_LOADED_H
#define WEIR_RUNTIME_LOADED_H

#include "runtime/base/file.h"
#include "runtime/executable.h"
#include "runtime/run.h"
#include "runtime/shelf.h"

/* An axis of an input. */
typedef struct input_axis {
    uint32_t input, axis;
} input_axis;

struct weir_port {
    const executable *e;
    const format_port *row;
    input_axis setters[WEIR_MAX_RANK]; /* on an input: the first axis with the same register */
};

struct weir_program {
    executable e;
    mapping bytes, code;
    bool borrows_bytes, is_in_perf_map;
    int device;
    struct cuda_code *cuda;      /* NULL on the CPU */
    weir_port *ports;            /* the inputs, then the outputs */
    atomic_word brief_shapes[8]; /* see brief.c */
    atomic_word traced_texts;    /* the serial of a trace << 32 | the slot of its program_texts */
    OWN_LINE atomic_word references;
    atomic_word ticket_count; /* for the built-in function `ticket` */
    shelf spare_runs, spare_workspaces;
};

/* ---- signature.c -------------------------------------------------------------------------- */

/* Such as "f32[batch, 3]". One that does not fit is cut short. */
typedef struct {
    char text[512];
    size_t length;
} type_text;

type_text describe_tensor(const weir_tensor *tensor);

/* Makes program->ports. */
weir_status signature_load(weir_program *program);

weir_status signature_check(const weir_program *program, weir_tensor *const *inputs,
                            size_t input_count);

/* Checks what can be known, before the run starts, of the outputs that its caller gave. `order` is
 * room for a number for each input and output. */
weir_status signature_check_outputs(const weir_run *run, size_t *order);

/* Checks the caller's tensor for output `index` against the sizes that the run has computed. */
weir_status signature_check_output_dims(const weir_run *run, size_t index, const int64_t *dims);

/* ---- submit.c ----------------------------------------------------------------------------- */

/* Checks the length of a caller's array of outputs. `program` may be NULL. */
weir_status check_output_array(const weir_program *program, const void *outputs, size_t count);

#endif
