/* Puts a stand-in for each kernel in the program's workspace. */
#include "tests/codegen/tile_ranges.h"

#include "runtime/workspace.h"
#include "tests/runtime/test.h"

#include <stdlib.h>

enum { MAX_OUTPUTS = 64, SPOILT = 0xff };

static workspace *hooked;
static format_kernel_function **kernels; /* by step */
static int64_t longest_range;
static uint64_t seed;

/* Takes ranges from either end, so that one that writes beyond itself spoils finished results. */
static int32_t call_in_ranges(void *const *buffers, const int64_t *dims, int64_t first, int64_t end,
                              void *scratch)
{
    size_t step = 0;
    while (hooked->steps[step].dims != dims || hooked->steps[step].buffers != buffers)
        step++;
    int32_t fault = 0;
    while (first < end && !fault) {
        uint64_t random = random_next(&seed);
        int64_t length = min_i64(1 + (int64_t)(random >> 1) % longest_range, end - first);
        int64_t start = random & 1 ? first : end - length;
        memset(scratch, SPOILT, (size_t)hooked->steps[step].scratch_bytes);
        fault = kernels[step](buffers, dims, start, start + length, scratch);
        if (random & 1)
            first += length;
        else
            end -= length;
    }
    return fault;
}

static void spoil(void *bytes, size_t size)
{
    if (size)
        memset(bytes, SPOILT, size);
}

static weir_status run_and_compare(weir_pool *pool, weir_program *program,
                                   weir_tensor *const *inputs, weir_tensor *const *expected)
{
    weir_tensor *got[MAX_OUTPUTS] = {0};
    size_t count = weir_program_output_count(program);
    assert_true(count <= MAX_OUTPUTS);
    for (size_t i = 0; i < count; i++) {
        ASSERT_OK(
            weir_tensor_create(expected[i]->dtype, expected[i]->rank, expected[i]->dims, &got[i]));
        spoil(got[i]->data, got[i]->byte_count);
    }
    for (size_t i = 0; i < program->e.rows[FORMAT_PLANS]; i++)
        spoil(hooked->plans[i].arena.bytes, hooked->plans[i].arena.size);

    weir_status status =
        weir_call_into(pool, program, inputs, weir_program_input_count(program), got, count);
    for (size_t i = 0; i < count; i++) {
        if (!status && memcmp(got[i]->data, expected[i]->data, got[i]->byte_count) != 0)
            status = status_new(WEIR_INTERNAL, "output %zu changes with ranges of up to %d tiles",
                                i, (int)longest_range);
        weir_tensor_release(got[i]);
    }
    return status;
}

static void swap_kernels(void)
{
    for (size_t i = 0; i < hooked->e->rows[FORMAT_STEPS]; i++) {
        format_kernel_function *old = hooked->steps[i].kernel;
        hooked->steps[i].kernel = old == call_in_ranges ? kernels[i] : old ? call_in_ranges : NULL;
        kernels[i] = old;
    }
}

weir_status check_tile_ranges(weir_program *program, weir_tensor *const *inputs,
                              weir_tensor *const *outputs)
{
    weir_pool *pool;
    ASSERT_OK(weir_pool_create(1, &pool));
    hooked = shelf_take(&program->spare_workspaces);
    assert_non_null(hooked);
    assert_null(shelf_take(&program->spare_workspaces)); /* so the runs must take this one */
    assert_true(shelf_put(&program->spare_workspaces, hooked));
    kernels = (format_kernel_function **)calloc(program->e.rows[FORMAT_STEPS] + 1, sizeof *kernels);
    seed = 1;

    swap_kernels();
    weir_status status = NULL;
    for (longest_range = 3; longest_range < 100 && !status; longest_range *= 5)
        status = run_and_compare(pool, program, inputs, outputs);
    swap_kernels();
    free((void *)kernels);
    weir_pool_release(pool);
    return status;
}
