/* What one run does: inputs, sizes, control flow, faults, outputs and the profile. */
#include "runtime/base/sync.h"
#include "tests/runtime/samples.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <weir/trace.h>

static void release_all(weir_tensor **tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        weir_tensor_release(tensors[i]);
}

TEST(wrong_inputs_are_named_with_what_would_work)
{
    assembly a = {0};
    asm_dim batch = {asm_register(&a, 0), "batch"}, seq = {asm_register(&a, 0), "seq"};
    asm_input(&a, "ids", 3, (asm_dim[]){batch, seq, {.size = asm_register(&a, 2)}});
    asm_input(&a, "mask", 2, (asm_dim[]){seq, seq});
    asm_begin_plan(&a);
    asm_end_plan(&a, FORMAT_NONE);
    weir_program *program = sample_load(&a);

    static const struct {
        weir_dtype dtype;
        int rank;
        int64_t ids[3], mask[2];
        const char *words;
    } cases[] = {
        {WEIR_I32, 3, {1, 4, 2}, {4, 4}, "\"ids\" is i32[1, 4, 2], but must be i64[batch, seq, 2]"},
        {WEIR_I64, 2, {1, 4}, {4, 4}, "\"ids\" is i64[1, 4], but must be i64[batch, seq, 2]"},
        {WEIR_I64, 3, {1, 4, 3}, {4, 4}, "\"ids\" is i64[1, 4, 3], but must be i64[batch, seq, 2]"},
        {WEIR_I64,
         3,
         {1, 4, 2},
         {4, 5},
         "\"mask\" is i64[4, 5], but input \"ids\" already set seq = 4"},
        {WEIR_I64, 3, {0, 4, 2}, {4, 4}, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        weir_tensor *in[2];
        ASSERT_OK(weir_tensor_create(cases[i].dtype, cases[i].rank, cases[i].ids, &in[0]));
        ASSERT_OK(weir_tensor_create(WEIR_I64, 2, cases[i].mask, &in[1]));
        weir_run *run;
        if (cases[i].words) {
            ASSERT_FAILS(weir_submit(NULL, program, in, 2, &run), WEIR_INVALID_ARGUMENT,
                         cases[i].words);
            assert_null(run);
        } else {
            ASSERT_OK(weir_call(NULL, program, in, 2, NULL, 0));
        }
        release_all(in, 2);
    }
    weir_tensor *none[2] = {0}, *out = (weir_tensor *)none;
    ASSERT_FAILS(weir_call(NULL, program, none, 1, NULL, 0), WEIR_INVALID_ARGUMENT,
                 "takes 2 inputs, not 1\n  input \"ids\" is i64[batch, seq, 2]\n  input \"mask\"");
    ASSERT_FAILS(weir_call(NULL, program, none, 2, NULL, 0), WEIR_INVALID_ARGUMENT, "is NULL");
    ASSERT_FAILS(weir_call(NULL, program, none, 2, &out, 1), WEIR_INVALID_ARGUMENT, "0 outputs");
    assert_null(out);
    weir_program_release(program);
}

/* Runs a program with no inputs and one output, and releases it. */
static weir_status run_once(assembly *a, weir_tensor **out_tensor)
{
    weir_program *program = sample_load(a);
    weir_status status = weir_call(NULL, program, NULL, 0, out_tensor, 1);
    weir_program_release(program);
    return status;
}

TEST(instructions_round_down_and_notice_overflow)
{
    enum { OVERFLOWS = 12345, OTHERWISE = 99 };
    static const struct {
        format_opcode opcode;
        int64_t a, b, result;
    } cases[] = {
        {FORMAT_ADD, 2, -5, -3},
        {FORMAT_ADD, INT64_MAX, 1, OVERFLOWS},
        {FORMAT_MUL, INT64_C(1) << 32, INT64_C(1) << 31, OVERFLOWS},
        {FORMAT_DIV, -7, 2, -4},
        {FORMAT_DIV, 7, -2, -4},
        {FORMAT_DIV, -8, 2, -4},
        {FORMAT_DIV, 7, -1, -7},
        {FORMAT_DIV, 7, 0, 0},
        {FORMAT_DIV, INT64_MIN, -1, OVERFLOWS},
        {FORMAT_MOD, -7, 3, 2},
        {FORMAT_MOD, 7, -3, -2},
        {FORMAT_MOD, 7, 0, 0},
        {FORMAT_MOD, INT64_MIN, -1, 0},
        {FORMAT_MIN, -1, 4, -1},
        {FORMAT_MAX, -1, 4, 4},
        {FORMAT_IF_ZERO, 0, 4, 4},
        {FORMAT_IF_ZERO, -1, 4, OTHERWISE},
        {FORMAT_IF_NEGATIVE, -1, 4, 4},
        {FORMAT_IF_NEGATIVE, 0, 4, OTHERWISE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assembly a = {0};
        asm_register(&a, OTHERWISE); /* Register 0 is every instruction's third operand. */
        asm_dim one = {.size = asm_register(&a, 1)};
        asm_begin_plan(&a);
        uint32_t result = asm_compute(&a, cases[i].opcode, asm_register(&a, cases[i].a),
                                      asm_register(&a, cases[i].b));
        ASM_LAUNCH(&a, kernel_mix, LIST(asm_output(&a, "y", one)),
                   LIST(result, asm_register(&a, 0)), one.size);
        asm_end_plan(&a, FORMAT_NONE);
        weir_tensor *y;
        if (cases[i].result == OVERFLOWS) {
            ASSERT_FAILS(run_once(&a, &y), WEIR_UNSUPPORTED, "overflow");
        } else {
            ASSERT_OK(run_once(&a, &y));
            sample_expect(y, 1, &cases[i].result);
        }
    }
}

TEST(impossible_sizes_fail_the_run)
{
    static const struct {
        int64_t output, arena, tiles, scratch, checked;
        weir_code code;
        const char *words;
    } cases[] = {
        {.output = -2, .code = WEIR_INVALID_ARGUMENT, "negative size -2\n  in output \"y\""},
        {.output = INT64_C(1) << 45, .code = WEIR_OUT_OF_MEMORY, "in output \"y\""},
        {.arena = -1, .code = WEIR_INVALID_ARGUMENT, "working memory negative: -64"},
        {.arena = INT64_C(1) << 42, .code = WEIR_OUT_OF_MEMORY, "cannot allocate"},
        {.arena = INT64_C(1) << 43, .code = WEIR_UNSUPPORTED, "the limit is 2^48"},
        {.tiles = -1, .code = WEIR_INVALID_ARGUMENT, "tile count negative: -1\n  in copy"},
        {.tiles = 1, .scratch = INT64_C(1) << 48, .code = WEIR_OUT_OF_MEMORY, "\n  in copy"},
        {.arena = INT64_MAX,
         .checked = INT64_MIN,
         WEIR_INVALID_ARGUMENT,
         "-9223372036854775808 is not 0, %s {c}\n  in the check"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assembly a = {0};
        asm_begin_plan(&a);
        ASM_ADD(&a, FORMAT_CHECKS, format_check, FORMAT_EQUAL, asm_register(&a, cases[i].checked),
                asm_register(&a, 0), asm_string(&a, "{a} is not {b}, %s {c}"),
                asm_string(&a, "the check"));
        uint32_t y = asm_output(&a, "y", (asm_dim){asm_register(&a, cases[i].output), "n"});
        ASM_LAUNCH(&a, kernel_copy, LIST(y, asm_arena(&a, asm_register(&a, cases[i].arena))),
                   NO_LIST, asm_register(&a, cases[i].tiles), 0, cases[i].scratch, "copy");
        asm_end_plan(&a, FORMAT_NONE);
        weir_tensor *out;
        ASSERT_FAILS(run_once(&a, &out), cases[i].code, cases[i].words);
        assert_null(out);
    }
}

static void check_control_flow(weir_pool *pool, weir_program *program, uint64_t *seed)
{
    int64_t n = random_between(seed, 0, 2) * 9, x[18], steps[18 * 12];
    int64_t control[] = {random_between(seed, -1, 12), random_between(seed, 0, 12),
                         random_between(seed, 0, 1)};
    for (int64_t i = 0; i < n; i++)
        x[i] = random_between(seed, -99, 99);
    weir_tensor *in[] = {sample_vector(n, x), sample_vector(3, control)}, *out[2];
    weir_status status = weir_call(pool, program, in, 2, out, 2);
    release_all(in, 2);
    if (control[0] < 0) {
        ASSERT_FAILS(status, WEIR_INVALID_ARGUMENT, "the trip count is -1\n  in loop");
        return;
    }
    ASSERT_OK(status);
    int64_t count = min_i64(control[0], max_i64(control[1], 1));
    for (int64_t iteration = 0; iteration < count; iteration++)
        for (int64_t i = 0; i < n; i++)
            steps[iteration * n + i] = x[i] = sample_mix(iteration, x[i]);
    sample_expect(out[0], count * n, steps);
    sample_expect(out[1], control[2] ? 3 : n, control[2] ? (int64_t[]){10, 20, 30} : x);
}

TEST(binds_loops_and_branches_match_plain_c)
{
    uint64_t seed = 1;
    for (int variant = 0; variant < 4; variant++) {
        asm_bytes file = sample_control_flow(variant % 2 ? SAMPLE_HEAVY : 0);
        weir_program *program;
        ASSERT_OK(sample_load_bytes(file.bytes, file.size, &program));
        weir_pool *pool = sample_pool(variant < 2 ? 1 : 3);
        for (int round = 0; round < 200; round++)
            check_control_flow(pool, program, &seed);
        weir_pool_release(pool);
        weir_program_release(program);
        free(file.bytes);
    }
}

/* Two independent gathers from a table of 100, and beside them a loop whose body is a loop that
 * ends only when a gather has failed. */
static weir_program *load_gathers(bool has_loop)
{
    assembly a = {0};
    asm_dim n = {asm_register(&a, 0), "n"};
    uint32_t size = asm_register(&a, 100), endless = asm_register(&a, INT64_MAX);
    uint32_t table = asm_constant(&a, (int64_t[100]){[5] = 55}, 100 * sizeof(int64_t));
    uint32_t indices[] = {asm_input(&a, "first", 1, &n), asm_input(&a, "second", 1, &n)};
    asm_begin_plan(&a);
    for (int i = 0; i < 2; i++)
        ASM_LAUNCH(&a, kernel_gather, LIST(asm_output(&a, "y", n), table, indices[i]), LIST(size),
                   n.size, SAMPLE_HEAVY, .origin = i ? "second gather" : "first gather");
    for (uint32_t body = 1; has_loop && body <= 2; body++) {
        uint32_t loop = ASM_ADD(&a, FORMAT_LOOPS, format_loop, endless, asm_register(&a, 0),
                                FORMAT_NONE, .body = body);
        asm_step(&a, FORMAT_STEP_LOOP, loop, "loop");
        asm_end_plan(&a, FORMAT_NONE);
        asm_begin_plan(&a);
    }
    asm_end_plan(&a, FORMAT_NONE);
    return sample_load(&a);
}

TEST(the_first_fault_is_reported_at_any_thread_count)
{
    enum { N = 1000 };
    static int64_t first[N], second[N], fives[N], expected[N];
    for (int i = 0; i < N; i++) {
        first[i] = i < N / 3 ? 5 : 40000 + i;
        second[i] = -1 - i;
        fives[i] = 5;
        expected[i] = 55;
    }
    weir_tensor *good = sample_vector(N, fives), *out[2];
    weir_tensor *bad[] = {sample_vector(N, first), sample_vector(N, second)};
    weir_program *plain = load_gathers(false), *looping = load_gathers(true);
    for (int threads = 1; threads <= 5; threads++) {
        weir_pool *pool = sample_pool(threads);
        for (int round = 0; round < 20; round++) {
            ASSERT_FAILS(weir_call(pool, round % 2 ? plain : looping, bad, 2, out, 2),
                         WEIR_OUT_OF_RANGE,
                         "index 40333 is out of range for an axis of size 100\n  in first gather");
            assert_true(!out[0] && !out[1]);
            ASSERT_FAILS(weir_call(pool, plain, (weir_tensor *[]){good, bad[1]}, 2, out, 2),
                         WEIR_OUT_OF_RANGE,
                         "index -1 is out of range for an axis of size 100\n"
                         "  in second gather");
            ASSERT_OK(weir_call(pool, plain, (weir_tensor *[]){good, good}, 2, out, 2));
            sample_expect(out[0], N, expected);
            sample_expect(out[1], N, expected);
        }
        weir_pool_release(pool);
    }

    weir_run *run;
    ASSERT_OK(weir_submit(NULL, plain, bad, 2, &run));
    for (int again = 0; again < 2; again++)
        ASSERT_FAILS(weir_run_wait(run), WEIR_OUT_OF_RANGE, "index 40333");
    assert_null(weir_run_output(run, 1));
    weir_run_release(run);
    release_all(bad, 2);
    weir_tensor_release(good);
    weir_program_release(plain);
    weir_program_release(looping);
}

TEST(plans_nest_to_any_depth)
{
    enum { DEPTH = 50000 };
    assembly a = {0};
    asm_dim one = {.size = asm_register(&a, 1)};
    uint32_t y = 0;
    for (uint32_t plan = 0; plan < DEPTH; plan++) {
        asm_begin_plan(&a);
        if (plan == 0)
            y = asm_output(&a, "y", one);
        uint32_t loop = ASM_ADD(&a, FORMAT_LOOPS, format_loop, one.size, asm_register(&a, 0),
                                FORMAT_NONE, .body = plan + 1);
        asm_step(&a, FORMAT_STEP_LOOP, loop, NULL);
        asm_end_plan(&a, FORMAT_NONE);
    }
    asm_begin_plan(&a);
    ASM_LAUNCH(&a, kernel_mix, LIST(y), LIST(asm_register(&a, 42), asm_register(&a, 0)), one.size);
    asm_end_plan(&a, FORMAT_NONE);
    weir_tensor *out;
    ASSERT_OK(run_once(&a, &out));
    sample_expect(out, 1, (int64_t[]){42});
}

TEST(everything_may_be_released_in_any_order)
{
    uint64_t seed = 1;
    for (int round = 0; round < 100; round++) {
        weir_program *program = sample_one_launch(kernel_mix, round % 2 ? SAMPLE_HEAVY : 0);
        weir_pool *pool = sample_pool(1 + round % 3);
        weir_tensor *x = sample_vector(2, NULL), *y = NULL;
        weir_run *kept, *dropped;
        ASSERT_OK(weir_submit(pool, program, &x, 1, &dropped));
        ASSERT_OK(weir_submit(pool, program, &x, 1, &kept));
        assert_null(weir_run_output(kept, 0));
        for (unsigned left = 31; left;) {
            unsigned chosen = left & 1U << random_between(&seed, 0, 4);
            left &= ~chosen;
            weir_program_release(chosen == 1 ? program : NULL);
            weir_pool_release(chosen == 2 ? pool : NULL);
            weir_tensor_release(chosen == 4 ? x : NULL);
            weir_run_release(chosen == 8 ? dropped : NULL);
            if (chosen == 16) {
                ASSERT_OK(weir_run_wait(kept));
                assert_null(weir_run_output(kept, 1));
                y = weir_run_output(kept, 0);
                weir_tensor_retain(y);
                weir_run_release(kept);
            }
        }
        sample_expect(y, 2, (int64_t[]){sample_mix(7, 0), sample_mix(7, 1)});
    }
}

static KERNEL(kernel_touch_pages)
{
    for (int64_t i = first; i < end; i += 512)
        ((int64_t *)buffers[0])[i] = i;
    return 0;
}

static void expect_no_page_faults(int64_t growth)
{
    enum { SIZE = 2 << 20, SETTLING = 4, ROUNDS = 104 };
    weir_program *program = sample_one_launch(kernel_touch_pages, 0);
    weir_tensor *whole, *x, *previous = NULL, *y;
    ASSERT_OK(weir_tensor_create(WEIR_I64, 1, (int64_t[]){SIZE + ROUNDS * growth}, &whole));
    struct rusage before = {0}, after;
    for (int round = 0; round < ROUNDS; round++) {
        if (round == SETTLING)
            getrusage(RUSAGE_THREAD, &before);
        int64_t size = SIZE + round * growth;
        ASSERT_OK(weir_tensor_wrap(WEIR_I64, 1, &size, weir_tensor_data(whole), &x));
        ASSERT_OK(weir_call(NULL, program, &x, 1, &y, 1));
        assert_ptr_not_equal(y, previous);
        assert_int_equal(weir_tensor_byte_count(y), weir_tensor_byte_count(x));
        release_all((weir_tensor *[]){x, previous}, 2);
        previous = y;
    }
    getrusage(RUSAGE_THREAD, &after);
    /* Fresh memory would take at least 8 faults a call. A sanitizer has faults of its own. */
    if (!WEIR_SANITIZED)
        assert_in_range(after.ru_minflt - before.ru_minflt, 0, 50);
    release_all((weir_tensor *[]){whole, previous}, 2);
    weir_program_release(program);
}

TEST(large_outputs_are_recycled_without_page_faults)
{
    expect_no_page_faults(0);
    expect_no_page_faults(64); /* as a KV cache grows */
}

TEST(the_profile_counts_every_launch)
{
    asm_bytes file = sample_control_flow(SAMPLE_HEAVY);
    weir_program *program;
    ASSERT_OK(sample_load_bytes(file.bytes, file.size, &program));
    weir_tensor *in[] = {sample_vector(50, NULL), sample_vector(3, (int64_t[]){5, 9, 1})};
    static const int64_t calls[] = {10, 10, 0, 2, 2, 2};
    weir_profile *profile;
    ASSERT_OK(weir_profile_create(program, &profile));
    assert_int_equal(weir_profile_row_count(profile), COUNT_OF(calls));
    ASSERT_OK(weir_profile_call(NULL, profile, in, 2));
    ASSERT_OK(weir_profile_call(NULL, profile, in, 2));
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        const weir_profile_row *row = weir_profile_row_at(profile, i);
        assert_string_equal(row->kernel, "stub");
        assert_int_equal(row->calls, calls[i]);
        assert_int_equal(row->flops, calls[i] * SAMPLE_HEAVY);
        assert_int_equal(row->nanoseconds > 0, calls[i] > 0);
    }
    assert_null(weir_profile_row_at(profile, COUNT_OF(calls)));
    weir_profile_free(profile);
    release_all(in, 2);
    weir_program_release(program);
    free(file.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_inputs_are_named_with_what_would_work),
        cmocka_unit_test(instructions_round_down_and_notice_overflow),
        cmocka_unit_test(impossible_sizes_fail_the_run),
        cmocka_unit_test(binds_loops_and_branches_match_plain_c),
        cmocka_unit_test(the_first_fault_is_reported_at_any_thread_count),
        cmocka_unit_test(plans_nest_to_any_depth),
        cmocka_unit_test(everything_may_be_released_in_any_order),
        cmocka_unit_test(large_outputs_are_recycled_without_page_faults),
        cmocka_unit_test(the_profile_counts_every_launch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
