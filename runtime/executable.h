/* A checked view of the tables of one variant of an executable. */
#ifndef WEIR_RUNTIME_EXECUTABLE_H
#define WEIR_RUNTIME_EXECUTABLE_H

#include "runtime/base/status.h"
#include "runtime/format.h"

#include <weir/operator.h>

typedef struct executable {
    const format_variant *variant;
    const char *strings;
    const uint32_t *indices;
    const int64_t *registers;
    const format_instruction *instructions;
    const format_check *checks;
    const format_dim *dims;
    const format_port *inputs, *outputs;
    const format_buffer *buffers;
    const format_plan *plans;
    const format_step *steps;
    const format_launch *launches;
    const format_bind *binds;
    const format_branch *branches;
    const format_loop *loops;
    const format_move *moves;
    const format_kernel *kernels;
    const format_import *imports;
    const uint8_t *code, *constants;
    const format_call *calls;
    const format_operand *operands;
    const format_attribute *attributes;
    const int64_t *literals;
    const format_module *modules;
    const format_entry *entries;
    size_t rows[FORMAT_TABLE_COUNT];
} executable;

static inline weir_attribute executable_attribute(const executable *e, size_t row)
{
    const format_attribute *a = &e->attributes[row];
    const int64_t *dims = e->literals + a->literals.first;
    return (weir_attribute){e->strings + a->name,
                            {(weir_dtype)a->dtype, (int)a->rank, dims, (void *)(dims + a->rank)}};
}

/* The string that says what a launch or a call runs: the kind of schedule, or the function. */
static inline uint32_t executable_step_name(const executable *e, const format_step *step)
{
    return step->kind == FORMAT_STEP_LAUNCH ? e->kernels[e->launches[step->row].kernel].name
                                            : e->calls[step->row].name;
}

/* Finds the best variant for `*device` in `bytes`, which are aligned to FORMAT_ALIGNMENT, and
 * replaces DEVICE_ANY. On success every index in every table may be followed without a check. */
weir_status executable_open_on(const void *bytes, size_t size, int *device,
                               executable *out_executable);

/* The same for variant `index`, whether or not this machine can run it. There is always a variant
 * 0. */
weir_status executable_open_variant(const void *bytes, size_t size, size_t index,
                                    executable *out_executable);

/* The part of those that checks what the tables hold. */
weir_status executable_validate(const executable *e);

/* Such as "steps". */
const char *format_table_name(format_table_id table);

#endif
