/* The inside of a loaded program, and of a run. */
#ifndef WEIR_RUNTIME_LOADED_H
#define WEIR_RUNTIME_LOADED_H

#include "runtime/base/file.h"
#include "runtime/executable.h"
#include "runtime/pool/pool.h"
#include "runtime/profile.h"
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
    bool borrows_bytes;
    weir_port *ports; /* the inputs, then the outputs */
    OWN_LINE atomic_word references;
    shelf spare_runs, spare_workspaces;
};

/* What a caller holds. It is small: a run takes a workspace only when a thread starts it. */
struct weir_run {
    job job; /* first, so that a job is also its run */
    weir_program *program;
    atomic_word references, was_waited;
    bool is_call;   /* then it borrows its inputs from the caller, who waits */
    bool is_shared; /* then it counts its references, and holds the program and the pool */
    profile_row *profile;
    weir_status status;
    atomic_word callback_state;
    void (*callback)(void *context, weir_run *run);
    void *callback_context;
    weir_tensor **outputs; /* straight after the inputs; the caller's, or NULL until made */
    weir_tensor *inputs[];
};

/* ---- signature.c -------------------------------------------------------------------------- */

/* Makes program->ports. */
weir_status signature_load(weir_program *program);

weir_status signature_check(const weir_program *program, weir_tensor *const *inputs,
                            size_t input_count);

/* Checks what can be known, before the run starts, of the outputs that its caller gave. `order` is
 * room for a number for each input and output. */
weir_status signature_check_outputs(const weir_run *run, size_t *order);

/* Checks the caller's tensor for output `index` against the sizes that the run has computed. */
weir_status signature_check_output_dims(const weir_run *run, size_t index, const int64_t *dims);

/* ---- execute.c ---------------------------------------------------------------------------- */

/* The first task of a run's job. */
task *execute_run(task *start, seat *s);

/* ---- run.c -------------------------------------------------------------------------------- */

/* Ends a run with `status`, which it consumes. */
void run_finish(weir_run *run, const seat *s, weir_status status);

#endif
