/* Runs the stored program, and compares with plain arithmetic. */
#include "tests/runtime/stored.h"

#include "tests/runtime/test.h"

#include <math.h>

enum { X, STEPS, FLIP, PICKS, INPUT_COUNT };
enum { CHOSEN, HISTORY, HALVED, ROOTS, OUTPUT_COUNT };

static weir_status call(weir_program *program, int64_t rows, int64_t steps, bool flip, int64_t pick,
                        weir_tensor **out_outputs)
{
    float x[5][3] = {{1, 2, 3}, {-4, 0, 2}};
    int64_t picks[] = {pick, 0};
    weir_tensor *inputs[INPUT_COUNT];
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 2, (int64_t[]){rows, 3}, x, &inputs[X]));
    ASSERT_OK(weir_tensor_wrap(WEIR_I64, 0, NULL, &steps, &inputs[STEPS]));
    ASSERT_OK(weir_tensor_wrap(WEIR_BOOL, 0, NULL, &flip, &inputs[FLIP]));
    ASSERT_OK(weir_tensor_wrap(WEIR_I64, 1, (int64_t[]){2}, picks, &inputs[PICKS]));
    memset((void *)out_outputs, 0, OUTPUT_COUNT * sizeof(weir_tensor *));
    weir_status status = weir_call(NULL, program, inputs, INPUT_COUNT, out_outputs, OUTPUT_COUNT);
    for (int i = 0; i < INPUT_COUNT; i++)
        weir_tensor_release(inputs[i]);
    return status;
}

static void expect_floats(weir_tensor *tensor, size_t count, const float *values)
{
    assert_int_equal(weir_tensor_byte_count(tensor), count * sizeof(float));
    for (size_t i = 0; i < count; i++)
        assert_true(((const float *)weir_tensor_data(tensor))[i] == values[i]);
    weir_tensor_release(tensor);
}

static void expect_fourth_roots(weir_tensor *tensor, double picked)
{
    const double *roots = weir_tensor_data(tensor);
    assert_int_equal(weir_tensor_byte_count(tensor), 2 * sizeof(double));
    assert_true(fabs(roots[0] - sqrt(sqrt(picked))) < 1e-14);
    assert_true(fabs(roots[1] - sqrt(sqrt(8))) < 1e-14);
    weir_tensor_release(tensor);
}

void stored_check_version1(weir_program *program)
{
    assert_string_equal(weir_port_name(weir_program_output(program, HISTORY)), "history");
    assert_string_equal(weir_port_dim_name(weir_program_input(program, X), 0), "rows");

    /* A step takes (a, b, c) to (a + c/2 + 1, 2a + b + 1, c - b + 1). */
    weir_tensor *outputs[OUTPUT_COUNT];
    ASSERT_OK(call(program, 2, 2, false, 1, outputs));
    expect_floats(outputs[CHOSEN], 6, (float[]){5.5f, 13, 0, 0.5f, 0, 11});
    expect_floats(outputs[HISTORY], 12,
                  (float[]){3.5f, 5, 2, -2, -7, 3, 5.5f, 13, -2, 0.5f, -10, 11});
    expect_floats(outputs[HALVED], 1, (float[]){12.0f / 16});
    expect_fourth_roots(outputs[ROOTS], 27);

    ASSERT_OK(call(program, 1, 0, true, -1, outputs));
    expect_floats(outputs[CHOSEN], 3, (float[]){-1, -2, -3});
    expect_floats(outputs[HISTORY], 0, NULL);
    expect_floats(outputs[HALVED], 1, (float[]){6.0f / 8});
    expect_fourth_roots(outputs[ROOTS], 64);

    ASSERT_FAILS(call(program, 5, 1, true, 0, outputs), WEIR_INVALID_ARGUMENT,
                 "5 rows are more than 4");
    ASSERT_FAILS(call(program, 1, 1, true, 3, outputs), WEIR_OUT_OF_RANGE, "the table");
    weir_program_release(program);
}
