/* Outputs and executables in the caller's memory. */
#include "tests/runtime/folder.h"
#include "tests/runtime/samples.h"

#include <stdlib.h>

enum { PORTS = 12, MEMORY = 1024 };

static weir_tensor *vector_at(int64_t *data, int64_t length)
{
    weir_tensor *tensor;
    ASSERT_OK(weir_tensor_wrap(WEIR_I64, 1, &length, data, &tensor));
    return tensor;
}

static void release_all(weir_tensor **tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        weir_tensor_release(tensors[i]);
}

/* weir_call_into, or the same through weir_submit_into. */
static weir_status run_into(bool is_submitted, weir_program *program, weir_tensor **inputs,
                            weir_tensor **outputs)
{
    size_t input_count = weir_program_input_count(program);
    size_t output_count = weir_program_output_count(program);
    if (!is_submitted)
        return weir_call_into(NULL, program, inputs, input_count, outputs, output_count);
    weir_run *run;
    TRY(weir_submit_into(NULL, program, inputs, input_count, outputs, output_count, &run));
    weir_status status = weir_run_wait(run);
    for (size_t i = 0; !status && i < output_count; i++) {
        if (!outputs[i])
            weir_tensor_retain(outputs[i] = weir_run_output(run, i));
        assert_ptr_equal(outputs[i], weir_run_output(run, i));
    }
    weir_run_release(run);
    return status;
}

static const void *written;

static KERNEL(kernel_copy_noting_where)
{
    written = buffers[0];
    return kernel_copy(buffers, dims, first, end, scratch);
}

TEST(the_kernel_writes_the_callers_memory_and_later_runs_do_not)
{
    weir_program *program = sample_one_launch(kernel_copy_noting_where, 0);
    for (int is_submitted = 0; is_submitted <= 1; is_submitted++) {
        int64_t memory[] = {4, 5, 6, 0, 0, 0, -1};
        weir_tensor *x = vector_at(memory, 3), *y = vector_at(memory + 3, 3), *made = NULL;
        ASSERT_OK(run_into(is_submitted, program, &x, &y));
        assert_ptr_equal(written, memory + 3);
        weir_tensor_release(y);
        memory[0] = 9;
        ASSERT_OK(run_into(is_submitted, program, &x, &made));
        sample_expect(made, 3, memory);
        assert_memory_equal(memory, ((int64_t[]){9, 5, 6, 4, 5, 6, -1}), sizeof memory);
        weir_tensor_release(x);
    }
    weir_program_release(program);
}

TEST(a_wrong_output_is_explained_and_left_alone)
{
    static const struct {
        weir_dtype dtype;
        int rank;
        int64_t dims[2], start;
        const char *words;
    } cases[] = {
        {WEIR_I32, 1, {3}, 3, "output \"y\" is i32[3], but must be i64[n]"},
        {WEIR_I64, 2, {3, 1}, 3, "output \"y\" is i64[3, 1], but must be i64[n]"},
        {WEIR_I64, 1, {2}, 3, "output \"y\" is i64[2], but these inputs give i64[3]"},
        {WEIR_I64, 1, {4}, 3, "output \"y\" is i64[4], but these inputs give i64[3]"},
        {WEIR_I64, 1, {3}, 2, "output \"y\" overlaps input \"x\""},
        {WEIR_I64, 1, {3}, 0, "output \"y\" overlaps input \"x\""},
    };
    weir_program *program = sample_one_launch(kernel_copy, 0);
    int64_t memory[8] = {1, 2, 3};
    weir_tensor *x = vector_at(memory, 3);
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        weir_tensor *y;
        ASSERT_OK(weir_tensor_wrap(cases[i / 2].dtype, cases[i / 2].rank, cases[i / 2].dims,
                                   memory + cases[i / 2].start, &y));
        ASSERT_FAILS(run_into(i % 2, program, &x, &y), WEIR_INVALID_ARGUMENT, cases[i / 2].words);
        assert_memory_equal(memory, ((int64_t[8]){1, 2, 3}), sizeof memory);
        assert_non_null(y);
        weir_tensor_release(y);
    }
    ASSERT_FAILS(weir_call_into(NULL, program, &x, 1, &x, 2), WEIR_INVALID_ARGUMENT, "not 2");
    weir_run *run;
    ASSERT_FAILS(weir_submit_into(NULL, program, &x, 1, NULL, 1, &run), WEIR_INVALID_ARGUMENT,
                 "is NULL");
    weir_tensor_release(x);
    weir_program_release(program);
}

/* Each of its outputs is a copy of one input. */
static weir_program *load_copier(void)
{
    assembly a = {0};
    asm_dim sizes[PORTS];
    uint32_t inputs[PORTS];
    for (int i = 0; i < PORTS; i++) {
        sizes[i] = (asm_dim){asm_register(&a, 0), "n"};
        inputs[i] = asm_input(&a, "x", 1, &sizes[i]);
    }
    asm_begin_plan(&a);
    for (int i = 0; i < PORTS; i++)
        ASM_LAUNCH(&a, kernel_copy, LIST(asm_output(&a, "y", sizes[i]), inputs[i]), NO_LIST,
                   sizes[i].size, 0);
    asm_end_plan(&a, FORMAT_NONE);
    return sample_load(&a);
}

TEST(overlaps_are_found_as_by_counting_the_users_of_each_element)
{
    weir_program *program = load_copier();
    static int64_t memory[MEMORY];
    int refusals = 0;
    for (uint64_t round = 0, seed = 1; round < 2000; round++) {
        weir_tensor *inputs[PORTS], *outputs[PORTS];
        int readers[MEMORY] = {0}, writers[MEMORY] = {0};
        for (int i = 0; i < PORTS; i++) {
            int64_t length = random_between(&seed, 0, i ? 4 : 40);
            int64_t from = random_between(&seed, 0, MEMORY - length);
            int64_t to = random_between(&seed, 0, MEMORY - length);
            inputs[i] = vector_at(memory + from, length);
            outputs[i] = random_next(&seed) % 4 ? vector_at(memory + to, length) : NULL;
            for (int64_t k = 0; k < length; k++) {
                readers[from + k]++;
                writers[to + k] += outputs[i] != NULL;
            }
        }
        bool overlaps = false;
        for (int k = 0; k < MEMORY; k++)
            overlaps |= writers[k] > 1 || (writers[k] && readers[k]);
        refusals += overlaps;
        if (overlaps)
            ASSERT_FAILS(run_into(false, program, inputs, outputs), WEIR_INVALID_ARGUMENT, "overl");
        else
            ASSERT_OK(run_into(false, program, inputs, outputs));
        release_all(inputs, PORTS);
        release_all(outputs, PORTS);
    }
    assert_in_range(refusals, 200, 1800);
    weir_program_release(program);
}

/* The sizes of these outputs are known only once the loop has run. */
static void check_control_flow(weir_program *program)
{
    weir_tensor *inputs[] = {sample_vector(2, NULL), sample_vector(3, (int64_t[]){2, 9, 1})};
    int64_t last[3] = {0};
    weir_tensor *outputs[] = {NULL, vector_at(last, 2)};
    ASSERT_FAILS(run_into(false, program, inputs, outputs), WEIR_INVALID_ARGUMENT, "give i64[3]");
    assert_null(outputs[0]);
    weir_tensor_release(outputs[1]);
    outputs[1] = vector_at(last, 3);
    ASSERT_OK(run_into(false, program, inputs, outputs));
    assert_int_equal(weir_tensor_dims(outputs[0])[0], 4);
    assert_memory_equal(last, ((int64_t[]){10, 20, 30}), sizeof last);
    release_all(inputs, 2);
    release_all(outputs, 2);
    weir_program_release(program);
}

TEST(a_program_runs_from_borrowed_bytes_and_saves_them)
{
    asm_bytes file = sample_control_flow(0);
    char *bytes = aligned_alloc(4096, align_up(file.size + 8, 4096));
    weir_program *program;
    memcpy(bytes + 8, file.bytes, file.size);
    ASSERT_FAILS(weir_program_load_memory(bytes + 8, file.size, &program), WEIR_INVALID_ARGUMENT,
                 "aligned to 64");
    memcpy(bytes, file.bytes, file.size);
    ASSERT_FAILS(weir_program_load_memory(bytes, file.size - 1, &program), WEIR_BAD_FILE, "trunc");
    ASSERT_OK(weir_program_load_memory(bytes, file.size, &program));
    assert_in_range(weir_port_name(weir_program_input(program, 0)) - bytes, 0, file.size);
    ASSERT_FAILS(weir_program_save(program, "no/saved.weir"), WEIR_SYSTEM_ERROR, "no/saved.weir");
    ASSERT_OK(weir_program_save(program, "saved.weir"));
    check_control_flow(program);

    explicit_bzero(bytes, file.size); /* They are still the caller's, and still writable. */
    ASSERT_OK(weir_program_load("saved.weir", &program));
    check_control_flow(program);
    free(bytes);
    free(file.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernel_writes_the_callers_memory_and_later_runs_do_not),
        cmocka_unit_test(a_wrong_output_is_explained_and_left_alone),
        cmocka_unit_test(overlaps_are_found_as_by_counting_the_users_of_each_element),
        TEST_IN_FOLDER(a_program_runs_from_borrowed_bytes_and_saves_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
