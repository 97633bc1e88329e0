/* Compiles the samples, and checks their results with plain loops. */
#include "tests/cuda/runtime_samples.h"

#include "tests/ir/parse_graph.h"

const char sums_text[] = "input x: i64[n]\n"
                         "output y = cumulate(cumulate(cumulate(x, add, 0), add, 0), add, 0)";

weir_status compile_text(const char *text, const char *device, const char *target,
                         weir_program **out_program)
{
    weir_graph *graph = test_parse_graph("%s", text);
    weir_options *options;
    ASSERT_OK(weir_options_create(&options));
    if (device)
        ASSERT_OK(weir_options_set_device(options, device));
    if (target)
        ASSERT_OK(weir_options_set_target(options, target));
    weir_status status = weir_compile(graph, options, out_program);
    weir_options_free(options);
    weir_graph_free(graph);
    return status;
}

weir_program *program_on(const char *device, const char *text)
{
    weir_program *program;
    ASSERT_OK(compile_text(text, device, NULL, &program));
    return program;
}

weir_tensor *ramp_on(const char *device, int64_t start, int64_t length)
{
    weir_tensor *ramp, *copy;
    ASSERT_OK(weir_tensor_create(WEIR_I64, 1, &length, &ramp));
    for (int64_t i = 0; i < length; i++)
        ((int64_t *)weir_tensor_data(ramp))[i] = start + i;
    if (strcmp(device, "cpu") == 0)
        return ramp;
    ASSERT_OK(weir_tensor_copy_to(ramp, device, &copy));
    weir_tensor_release(ramp);
    return copy;
}

weir_tensor *scalar_of(int64_t value)
{
    weir_tensor *scalar;
    ASSERT_OK(weir_tensor_create(WEIR_I64, 0, NULL, &scalar));
    *(int64_t *)weir_tensor_data(scalar) = value;
    return scalar;
}

bool holds(const weir_tensor *y, size_t count, const int64_t *elements)
{
    weir_tensor *copy;
    ASSERT_OK(weir_tensor_copy_to(y, "cpu", &copy));
    size_t bytes = count * sizeof *elements;
    bool is_same = weir_tensor_byte_count(copy) == bytes &&
                   (!count || memcmp(weir_tensor_data(copy), elements, bytes) == 0);
    weir_tensor_release(copy);
    return is_same;
}

bool is_sums_of_ramp(const weir_tensor *y, int64_t start, int64_t length)
{
    int64_t expected[4096], once = 0, twice = 0, thrice = 0;
    assert_true(length <= (int64_t)COUNT_OF(expected));
    for (int64_t i = 0; i < length; i++)
        expected[i] = thrice += twice += once += start + i;
    return holds(y, (size_t)length, expected);
}

weir_status run_by(way how, weir_program *program, weir_tensor *const *inputs,
                   weir_tensor **outputs)
{
    size_t input_count = weir_program_input_count(program);
    size_t output_count = weir_program_output_count(program);
    if (how == BY_CALL)
        return weir_call(NULL, program, inputs, input_count, outputs, output_count);
    weir_run *run;
    weir_pool *pool; /* of its own, so that no worker still holds anything on return */
    ASSERT_OK(weir_pool_create(2, &pool));
    weir_status status = weir_submit(pool, program, inputs, input_count, &run);
    if (!status)
        status = weir_run_wait(run);
    for (size_t i = 0; i < output_count; i++)
        if ((outputs[i] = status ? NULL : weir_run_output(run, i)))
            weir_tensor_retain(outputs[i]);
    weir_run_release(run);
    weir_pool_release(pool);
    return status;
}

weir_status try_sums(way how, weir_program *sums, const char *device, int64_t start, int64_t length,
                     bool *out_is_right)
{
    weir_tensor *x = ramp_on(device, start, length), *y = NULL;
    weir_status status = run_by(how, sums, &x, &y);
    *out_is_right = !status && is_sums_of_ramp(y, start, length);
    weir_tensor_release(x);
    weir_tensor_release(y);
    return status;
}

void assert_sums(way how, weir_program *sums, const char *device, int64_t start, int64_t length)
{
    bool is_right;
    ASSERT_OK(try_sums(how, sums, device, start, length, &is_right));
    assert_true(is_right);
}

const char *second_gpu(void)
{
    if (weir_gpu_count() < 2)
        skip();
    return "cuda:1";
}

weir_program *sums_program;

int sums_set_up(void **state)
{
    assert_int_equal(cuda_set_up(state), 0);
    sums_program = program_on("cuda", sums_text);
    return 0;
}

int sums_tear_down(__attribute__((unused)) void **state)
{
    weir_program_release(sums_program);
    return 0;
}
