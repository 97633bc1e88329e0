/* Runs CUDA variants: tensors on each device, each kind of step, graphs, memory and the profile. */
#include "runtime/run.h"
#include "runtime/trace/profile.h"
#include "tests/cuda/runtime_samples.h"
#include "tests/runtime/folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <weir/checkpoint.h>

/* ---- Tensors ------------------------------------------------------------------------------ */

TEST(outputs_follow_the_inputs_to_the_gpu)
{
    static const char *const devices[] = {"cpu", "cuda:0"};
    static const int64_t lengths[] = {5, 0, 700, 1, 5};
    assert_string_equal(weir_program_device(sums_program), "cuda:0");
    for (way how = 0; how < WAY_COUNT; how++)
        for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
            weir_tensor *x = ramp_on(devices[i % 2], (int64_t)i, lengths[i / 2]), *y;
            ASSERT_OK(run_by(how, sums_program, &x, &y));
            assert_string_equal(weir_tensor_device(y), devices[i % 2]);
            assert_true(is_sums_of_ramp(y, (int64_t)i, lengths[i / 2]));
            tensors_release((weir_tensor *[]){x, y}, 2);
        }
}

TEST(tensors_cross_between_any_devices)
{
    const char *devices[] = {"cpu", "cuda:0", second_gpu()};
    for (int64_t i = 0; i < 9; i++) {
        weir_tensor *x = ramp_on(devices[i / 3], i, 9), *y = ramp_on(devices[i % 3], 0, 9), *copy;
        ASSERT_OK(weir_call_into(NULL, sums_program, &x, 1, &y, 1));
        ASSERT_OK(weir_tensor_copy_to(y, devices[i / 3], &copy));
        assert_string_equal(weir_tensor_device(copy), devices[i / 3]);
        assert_ptr_not_equal(weir_tensor_data(copy), weir_tensor_data(y));
        assert_true(is_sums_of_ramp(copy, i, 9));
        tensors_release((weir_tensor *[]){x, y, copy}, 3);
    }
}

TEST(copies_may_be_larger_than_the_pinned_memory)
{
    enum { LENGTH = (9 << 20) / 8 + 3 };
    weir_program *ends = program_on(
        "cuda",
        "input x: i64[n], z: i64[m]\n"
        "output a = slice(x, [n - 2], [2], [1]), b = slice(z, [m - 1], [1], [1]), c = neg(z)");
    weir_tensor *inputs[] = {ramp_on("cpu", 0, LENGTH), ramp_on("cpu", 7, LENGTH / 2)};
    weir_tensor *negated = ramp_on("cpu", 0, LENGTH / 2), *outputs[3];
    for (int64_t i = 0; i < LENGTH / 2; i++)
        ((int64_t *)weir_tensor_data(negated))[i] = -7 - i;
    ASSERT_OK(run_by(BY_SUBMIT, ends, inputs, outputs));
    assert_true(HOLDS(outputs[0], LENGTH - 2, LENGTH - 1) && HOLDS(outputs[1], 6 + LENGTH / 2));
    assert_true(holds(outputs[2], LENGTH / 2, weir_tensor_data(negated)));

    weir_tensor *there = ramp_on("cuda", 0, LENGTH);
    assert_true(holds(there, LENGTH, weir_tensor_data(inputs[0])));
    if (!has_real_gpu())
        assert_int_equal(stand_in()->counts().pageable_copies, 0);
    tensors_release((weir_tensor *[]){inputs[0], inputs[1], negated, there}, 4);
    tensors_release(outputs, 3);
    weir_program_release(ends);
}

/* ---- Steps -------------------------------------------------------------------------------- */

static const char steps_text[] =
    "input x: i64[n], count: i64\n"
    "size steps = bind(count, 0, 1000)\n"
    "last, all = loop i < steps carry s = x { next = add(s, 1) yield next, next }\n"
    "go, big = loop i < 99 while go = lt(count, 50) carry v = add(count, 1) {\n"
    "    twice = mul(v, 2) yield lt(twice, 50), twice }\n"
    "y = if lt(reduce(last, add, [0]), 20) { yield neg(last) } else { yield last }\n"
    "origin \"the call\"\n"
    "first, order, counts, kinds = call(\"weir\", \"unique\", [reshape(y, [n, 1]), bool(true)],\n"
    "                                   [i64[n], i64[n], i64[n], i64])\n"
    "output y, totals = reduce(all, add, [0]), big, places = add(order, 10)";

TEST(sizes_branches_loops_and_calls_meet_the_host)
{
    static const struct {
        int64_t count, y[2], totals[2], big, places[2];
    } cases[] = {
        {2, {-3, -4}, {5, 7}, 96, {11, 10}},
        {0, {-1, -2}, {0, 0}, 64, {11, 10}},
        {300, {301, 302}, {45450, 45750}, 301, {10, 11}}, /* more than a stream's queue takes */
    };
    weir_program *steps = program_on("cuda", steps_text);
    for (way how = 0; how < WAY_COUNT; how++)
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            weir_tensor *inputs[] = {ramp_on(how ? "cuda" : "cpu", 1, 2),
                                     scalar_of(cases[i].count)};
            weir_tensor *outputs[4];
            ASSERT_OK(run_by(how, steps, inputs, outputs));
            assert_true(holds(outputs[0], 2, cases[i].y) && holds(outputs[1], 2, cases[i].totals));
            assert_true(HOLDS(outputs[2], cases[i].big) && holds(outputs[3], 2, cases[i].places));
            tensors_release(inputs, 2);
            tensors_release(outputs, 4);
        }
    weir_program_release(steps);
}

static const weir_profile_row *find_row(const weir_profile_row *rows, size_t count,
                                        const char *kind, const char *origin)
{
    for (const weir_profile_row *row = rows; row < rows + count; row++)
        if (strcmp(row->kernel, kind) == 0 && strcmp(row->origin, origin) == 0)
            return row;
    fail_msg("the profile has no %s for %s", kind, origin);
    return rows;
}

TEST(the_profile_has_kernels_copies_and_calls)
{
    weir_program *steps = program_on("cuda", steps_text);
    weir_tensor *inputs[] = {ramp_on("cpu", 1, 4), scalar_of(3)};
    weir_profile *profile;
    ASSERT_OK(weir_profile_create(steps, &profile));
    ASSERT_OK(weir_profile_call(NULL, profile, inputs, 2));
    const weir_profile_row *rows = profile->rows;
    size_t count = profile->row_count;
    assert_int_equal(find_row(rows, count, "upload", "the inputs")->bytes, 5 * 8);
    assert_int_equal(find_row(rows, count, "download", "the outputs")->bytes, 13 * 8);
    assert_int_equal(find_row(rows, count, "download", "the call")->bytes, 4 * 8);
    assert_int_equal(find_row(rows, count, "host", "the call")->calls, 1);
    assert_int_equal(find_row(rows, count, "upload", "the call")->bytes, (3 * 4 + 1) * 8);
    bool has_loop_body = false;
    for (size_t i = 0; i < count; i++) {
        has_loop_body |= rows[i].calls == 3 && strcmp(rows[i].kernel, "map") == 0;
        assert_true(rows[i].calls ? rows[i].nanoseconds > 0 : rows[i].nanoseconds == 0);
    }
    assert_true(has_loop_body);
    weir_profile_free(profile);
    tensors_release(inputs, 2);
    weir_program_release(steps);
}

/* ---- Graphs and memory -------------------------------------------------------------------- */

static int64_t calls(const char *function)
{
    return stand_in()->calls(function);
}

TEST(replays_see_each_run_s_own_tensors)
{
    weir_tensor *results[12];
    for (int64_t i = 0; i < 12; i++) { /* Each is kept, so none has the address of another. */
        weir_tensor *x = ramp_on("cuda", i, 40 + i % 2);
        ASSERT_OK(run_by(i % 3 == 0, sums_program, &x, &results[i]));
        weir_tensor_release(x);
    }
    for (int64_t i = 0; i < 12; i++)
        assert_true(is_sums_of_ramp(results[i], i, 40 + i % 2));
    tensors_release(results, 12);
}

TEST(repeated_sizes_replay_and_allocate_nothing)
{
    int64_t graphs = stand_in()->counts().graphs;
    weir_program *fresh = program_on("cuda", sums_text);
    for (int64_t length = 50; length > 30; length--)
        assert_sums(BY_CALL, fresh, "cpu", 0, length);
    assert_int_equal(stand_in()->counts().graphs, graphs);

    for (int64_t i = 0; i < 4; i++)
        assert_sums(BY_CALL, fresh, "cpu", i, 8 + i % 2);
    static const char *const unwanted[] = {"cuLaunchKernel", "cuMemAllocFromPoolAsync",
                                           "cuGraphCreate",  "cuGraphExecKernelNodeSetParams",
                                           "cuMemHostAlloc", "cuModuleLoadData"};
    int64_t before = 0, after = 0, replays = calls("cuGraphLaunch");
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        before += calls(unwanted[i]);
    for (int64_t i = 0; i < 6; i++)
        assert_sums(BY_CALL, fresh, "cpu", -i, 8 + i % 2);
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        after += calls(unwanted[i]);
    assert_int_equal(after, before);
    assert_int_equal(calls("cuGraphLaunch"), replays + 6);

    for (int64_t i = 0; i < 30; i++) /* Later sizes push the earlier ones out. */
        assert_sums(BY_CALL, fresh, "cpu", i, 10 + i / 3);
    assert_int_equal(calls("cuGraphLaunch"), replays + 6 + 20);
    weir_program_release(fresh);
    assert_int_equal(stand_in()->counts().graphs, graphs);
}

TEST(weights_go_up_once_and_all_memory_comes_back)
{
    enum { COUNT = 3000 };
    static char text[COUNT * 8];
    char *end = text + sprintf(text, "input i: i64[n] output y = gather(i64[%d](0", COUNT);
    for (int i = 1; i < COUNT; i++)
        end += sprintf(end, ",%d", 3 * i);
    sprintf(end, "), i, 0)");

    stand_in_counts start = stand_in()->counts();
    weir_program *table = program_on("cuda", text);
    int64_t weight_bytes = stand_in()->counts().device_bytes - start.device_bytes;
    assert_in_range(weight_bytes, COUNT * 8, COUNT * 8 + 1024);
    int64_t uploads = calls("cuMemcpyHtoDAsync");
    weir_tensor *places = ramp_on("cuda", COUNT - 2, 2), *y[2];
    for (way how = 0; how < WAY_COUNT; how++)
        ASSERT_OK(run_by(how, table, &places, &y[how]));
    assert_int_equal(calls("cuMemcpyHtoDAsync"), uploads + 1);

    weir_program_release(table); /* The outputs outlive it. */
    assert_true(HOLDS(y[0], 3 * (COUNT - 2), 3 * (COUNT - 1)));
    tensors_release((weir_tensor *[]){places, y[0], y[1]}, 3);
    assert_int_equal(stand_in()->counts().device_bytes, start.device_bytes);
    assert_int_equal(stand_in()->counts().modules, start.modules);
}

/* ---- Variables ---------------------------------------------------------------------------- */

static weir_variable *variable_of(weir_tensor *value)
{
    weir_variable *variable;
    ASSERT_OK(weir_variable_create(value, &variable));
    weir_tensor_release(value);
    return variable;
}

static void assert_value(weir_variable *variable, const char *device, int64_t first)
{
    weir_tensor *value;
    ASSERT_OK(weir_variable_read(variable, -1, &value));
    assert_string_equal(weir_tensor_device(value), device);
    assert_true(HOLDS(value, first, first + 1));
    weir_tensor_release(value);
}

static void finish(weir_status status, weir_run *const *run)
{
    ASSERT_OK(status);
    ASSERT_OK(weir_run_wait(*run));
    weir_run_release(*run);
}

TEST(variables_keep_their_devices_through_runs_and_checkpoints)
{
    weir_program *step =
        program_on("cuda", "input w: i64[n]\n"
                           "output a = add(w, 1), b = add(w, 100), c = add(w, 200)");
    weir_tensor *memory = ramp_on("cpu", 0, 2);
    weir_variable *v[3] = {variable_of(ramp_on("cuda", 0, 2)), variable_of(ramp_on("cpu", 0, 2))};
    ASSERT_OK(weir_variable_create_in(memory, &v[2]));
    static const char *const names[] = {"a", "b", "c"};
    weir_run *run;
    for (int i = 0; i < 40; i++) {
        ASSERT_OK(weir_enqueue(NULL, step, v, 1, v, 3, NULL));
        if (i == 19)
            ASSERT_OK(weir_checkpoint_save("c", WEIR_SAFETENSORS, names, v, 3, NULL, -1, &run));
    }
    finish(NULL, &run);
    assert_value(v[0], "cuda:0", 40);
    assert_value(v[1], "cpu", 139);
    assert_true(HOLDS(memory, 239, 240));

    weir_checkpoint *checkpoint;
    ASSERT_OK(weir_checkpoint_load("c", &checkpoint));
    finish(weir_checkpoint_restore(checkpoint, names, v, 3, 0, &run), &run);
    weir_checkpoint_free(checkpoint);
    assert_value(v[0], "cuda:0", 20);
    assert_value(v[1], "cpu", 119);
    assert_value(v[2], "cpu", 219);

    weir_tensor *there = ramp_on("cuda", 0, 2);
    weir_variable *refused;
    ASSERT_FAILS(weir_variable_create_in(there, &refused), WEIR_UNSUPPORTED, "not cuda:0");
    ASSERT_FAILS(weir_assign(&v[2], &there, 1, NULL), WEIR_INVALID_ARGUMENT, "tensor on cuda:0");
    for (int i = 0; i < 3; i++)
        weir_variable_release(v[i]);
    tensors_release((weir_tensor *[]){memory, there}, 2);
    weir_program_release(step);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CUDA_TEST(outputs_follow_the_inputs_to_the_gpu),
        CUDA_TEST(tensors_cross_between_any_devices),
        CUDA_TEST(copies_may_be_larger_than_the_pinned_memory),
        CUDA_TEST(sizes_branches_loops_and_calls_meet_the_host),
        CUDA_TEST(the_profile_has_kernels_copies_and_calls),
        CUDA_TEST(replays_see_each_run_s_own_tensors),
        CUDA_TEST(repeated_sizes_replay_and_allocate_nothing),
        CUDA_TEST(weights_go_up_once_and_all_memory_comes_back),
        TEST_IN_FOLDER(variables_keep_their_devices_through_runs_and_checkpoints),
    };
    return cmocka_run_group_tests(tests, sums_set_up, sums_tear_down);
}
