/* The driver: options, refusals, files, repeatable bytes, and many threads at once. */
#include "ir/eval.h"
#include "ir/nn.h"
#include "tests/codegen/example.h"
#include "tests/runtime/assembler.h"
#include "tests/runtime/test.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void free_options(void *options)
{
    weir_options_free(options);
}

static weir_options *new_options(example *e)
{
    weir_options *options;
    ASSERT_OK(weir_options_create(&options));
    arena_defer(e->arena, free_options, options);
    return options;
}

static void fill(float *data, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++)
        data[i] = (float)random_between(&seed, -1000, 1000) / 1000;
}

static const ir_node *weights(example *e, int64_t rows, int64_t columns, uint64_t seed)
{
    float *data = ARENA_ARRAY(e->arena, float, (size_t)(rows * columns));
    fill(data, (size_t)(rows * columns), seed);
    return ir_const_borrowed(e->g, WEIR_F32, 2, (int64_t[]){rows, columns}, data);
}

static void add_doubler(example *e)
{
    const ir_node *x = example_input(e, "f32[rows,columns]");
    ir_add_output(e->g, "y",
                  ir_concat(e->g, (const ir_node *[]){x, ir_binary(e->g, IR_ADD, x, x)}, 2, 1));
}

/* Two products side by side, then a loop of products and softmaxes. */
static void add_network(example *e, int64_t width)
{
    ir_graph *g = e->g;
    const ir_node *x = example_input(e, arena_printf(e->arena, "f32[rows,%d]", (int)width));
    const ir_node *left = nn_softmax(g, ir_matmul(g, x, weights(e, width, width, 1)), 1);
    const ir_node *right = nn_softmax(g, ir_matmul(g, x, weights(e, width, width, 2)), 1);
    ir_begin_loop(g);
    const ir_node *product = ir_matmul(g, ir_carry(g, left, 0), weights(e, width, width, 3));
    const ir_node *next = nn_softmax(g, ir_binary(g, IR_ADD, product, right), 1), *result;
    ir_end_loop(g, ir_size(g, 3), false, &next, 0, &result);
    ir_add_output(g, "y", ir_binary(g, IR_SUB, result, left));
}

static format_table table_of(mapping bytes, format_table_id id)
{
    return ((const asm_index *)bytes.bytes)->tables[id];
}

/* ---- Options and refusals ----------------------------------------------------------------- */

TEST(sizes_can_be_fixed_by_name)
{
    example *e = *state;
    add_doubler(e);
    weir_options *options = new_options(e);
    ASSERT_OK(weir_options_set_dim(options, "rows", 5));
    ASSERT_OK(weir_options_set_dim(options, "rows", 2));
    ASSERT_OK(weir_compile(e->g, options, &e->program));
    const weir_port *output = weir_program_output(e->program, 0);
    assert_int_equal(weir_port_dim(weir_program_input(e->program, 0), 0), 2);
    assert_int_equal(weir_port_dim(output, 0), 2);
    assert_int_equal(weir_port_dim(output, 1), -1);
    assert_string_equal(weir_port_dim_name(output, 1), "2*columns");
    example_gives(e, "f32[2,1] 1 3", "f32[2,2] 1 2 3 6");

    weir_program *refused;
    ASSERT_OK(weir_options_set_dim(options, "batch", 1));
    ASSERT_FAILS(weir_compile(e->g, options, &refused), WEIR_INVALID_ARGUMENT,
                 "\"batch\": the names are \"rows\", \"columns\"");
    assert_null(refused);
}

TEST(fixed_sizes_that_break_a_check_fail_the_compile)
{
    example *e = *state;
    const ir_node *x = example_input(e, "f32[n]");
    ir_require(e->g, IR_AT_MOST, x->dims[0], ir_size(e->g, 3), "{a} is more than {b}");
    ir_add_output(e->g, "y", x);
    weir_options *options = new_options(e);
    ASSERT_OK(weir_options_set_dim(options, "n", 4));
    ASSERT_FAILS(weir_compile(e->g, options, &e->program), WEIR_INVALID_ARGUMENT,
                 "4 is more than 3");
}

TEST(a_check_that_simplifies_sizes_is_still_made)
{
    example *e = *state;
    expr_pool *p = e->g->exprs;
    const ir_node *x = example_input(e, "f32[n]"), *other = example_input(e, "f32[m]");
    const expr *n = x->dims[0], *zero = ir_size(e->g, 0), *one = ir_size(e->g, 1);
    ir_require(e->g, IR_EQUAL, n, other->dims[0], "{a} is not {b}");
    ir_require(e->g, IR_AT_MOST, one, n, "it is empty");
    ir_require(e->g, IR_AT_MOST, ir_size(e->g, 2), expr_ceil_div(p, n, ir_size(e->g, 2)),
               "half is only {b}");
    const expr *rest = expr_max(p, expr_offset(p, n, -3), zero);
    ir_add_output(e->g, "y", ir_slice(e->g, x, &zero, &rest, (int64_t[]){1}));

    example_gives(e, "f32[3] 1 2 3; f32[3] 0 0 0", "f32[0]");
    example_gives(e, "f32[5] 1 2 3 4 5; f32[5] 0 0 0 0 0", "f32[2] 1 2");
    assert_string_equal(weir_port_dim_name(weir_program_output(e->program, 0), 0), "n - 3");
    example_fails(e, "f32[2] 1 2; f32[2] 0 0", WEIR_INVALID_ARGUMENT, "half is only 1");
    example_fails(e, "f32[0]; f32[0]", WEIR_INVALID_ARGUMENT, "it is empty");
    example_fails(e, "f32[0]; f32[1] 0", WEIR_INVALID_ARGUMENT, "0 is not 1");
}

TEST(a_check_in_a_branch_says_nothing_of_other_runs)
{
    example *e = *state;
    const ir_node *x = example_input(e, "f32[n]"), *condition = example_input(e, "bool[]");
    const expr *zero = ir_size(e->g, 0), *one = ir_size(e->g, 1);
    const expr *some = expr_min(e->g->exprs, x->dims[0], one);
    const ir_region *first = ir_begin_branch(e->g);
    ir_require(e->g, IR_AT_MOST, one, x->dims[0], "it is empty");
    const ir_node *negated = ir_unary(e->g, IR_NEG, x), *y;
    ir_end_branch(e->g);
    const ir_region *second = ir_begin_branch(e->g);
    ir_end_branch(e->g);
    ir_if(e->g, condition, first, &negated, second, &x, 1, &y);
    ir_add_output(e->g, "y", ir_slice(e->g, y, &zero, &some, (int64_t[]){1}));

    example_gives(e, "f32[2] 1 2; bool[] 1", "f32[1] -1");
    example_gives(e, "f32[0]; bool[] 0", "f32[0]");
    example_fails(e, "f32[0]; bool[] 1", WEIR_INVALID_ARGUMENT, "it is empty");
}

TEST(bad_options_and_graphs_are_refused)
{
    example *e = *state;
    weir_options *options = new_options(e);
    ASSERT_FAILS(weir_options_set_dim(options, "n", -1), WEIR_INVALID_ARGUMENT, "\"n\" at -1");
    ASSERT_FAILS(weir_options_set_dim(options, NULL, 1), WEIR_INVALID_ARGUMENT, "`name`");
    ASSERT_FAILS(weir_options_set_thread_count(options, -1), WEIR_INVALID_ARGUMENT, "-1 threads");
    ASSERT_FAILS(weir_options_set_target(options, "z80"), WEIR_INVALID_ARGUMENT, "z80");
    ASSERT_FAILS(weir_compile(NULL, options, &e->program), WEIR_INVALID_ARGUMENT, "`graph`");
    ASSERT_FAILS(weir_compile(e->g, options, &e->program), WEIR_INVALID_ARGUMENT, "no outputs");

    ir_begin_branch(e->g);
    ASSERT_FAILS(weir_compile(e->g, options, &e->program), WEIR_INVALID_ARGUMENT, "still open");
    ir_fail(e->g, WEIR_UNSUPPORTED, "the builder's error");
    ASSERT_FAILS(weir_compile(e->g, options, &e->program), WEIR_UNSUPPORTED, "builder's error");
}

typedef struct progress_log {
    pthread_t thread;
    buffer finished;
    const char *last;
} progress_log;

static void log_progress(void *context, const char *stage, size_t done, size_t total)
{
    progress_log *log = context;
    assert_true(pthread_equal(log->thread, pthread_self()) && done <= total);
    if (done == total && strcmp(stage, log->last) != 0) {
        buffer_printf(&log->finished, "%s; ", stage);
        log->last = stage;
    }
}

TEST(each_stage_reports_its_end_on_the_calling_thread)
{
    example *e = *state;
    add_doubler(e);
    progress_log log = {pthread_self(), {.arena = e->arena}, ""};
    weir_options *options = new_options(e);
    weir_options_set_progress(options, log_progress, &log);
    ASSERT_OK(weir_compile(e->g, options, &e->program));
    assert_string_equal(buffer_text(&log.finished),
                        "optimizing; scheduling; compiling kernels; packing weights; ");
}

/* ---- Bytes -------------------------------------------------------------------------------- */

TEST(a_file_loads_and_survives_a_failed_compile)
{
    example *e = *state;
    add_doubler(e);
    char path[] = "/tmp/weir-compile-XXXXXX";
    close(mkstemp(path));
    weir_options *options = new_options(e);
    ASSERT_OK(weir_options_set_target(options, "x86-64,aarch64"));
    ASSERT_OK(weir_compile_to_file(e->g, options, path));
    ASSERT_OK(weir_options_set_dim(options, "missing", 1));
    ASSERT_FAILS(weir_compile_to_file(e->g, options, path), WEIR_INVALID_ARGUMENT, "missing");
    ASSERT_FAILS(weir_compile_to_file(e->g, NULL, arena_printf(e->arena, "%s/inside", path)),
                 WEIR_SYSTEM_ERROR, path);
    ASSERT_OK(weir_program_load(path, &e->program));
    unlink(path);
    example_gives(e, "f32[1,2] 1 3", "f32[1,4] 1 3 2 6");
}

TEST(equal_kernels_and_weights_are_stored_once)
{
    example *e = *state;
    const ir_node *x = example_input(e, "f32[rows,64]"), *shared = weights(e, 64, 64, 1);
    for (int i = 0; i < 10; i++)
        x = ir_unary(e->g, IR_ABS, ir_matmul(e->g, x, shared));
    ir_add_output(e->g, "y", x);
    mapping bytes;
    ASSERT_OK(compile_to_bytes(e->g, NULL, &bytes));
    assert_int_equal(table_of(bytes, FORMAT_LAUNCHES).size, 10 * sizeof(format_launch));
    assert_int_equal(table_of(bytes, FORMAT_KERNELS).size, sizeof(format_kernel));
    assert_in_range(table_of(bytes, FORMAT_CONSTANTS).size, sizeof(float[64][64]),
                    2 * sizeof(float[64][64]) - 1);
    mapping_close(&bytes);
}

typedef struct compiler {
    pthread_t thread;
    const ir_graph *g;
    weir_options *options;
    mapping bytes;
    weir_status status;
} compiler;

static void *compile_graph(void *context)
{
    compiler *c = context;
    c->status = compile_to_bytes(c->g, c->options, &c->bytes);
    return NULL;
}

TEST(threads_compile_one_graph_to_the_same_bytes)
{
    example *e = *state;
    add_network(e, 512); /* enough weights for several threads to pack */
    compiler compilers[3];
    for (int i = 0; i < (int)COUNT_OF(compilers); i++) {
        compilers[i] = (compiler){.g = e->g, .options = new_options(e)};
        ASSERT_OK(weir_options_set_thread_count(compilers[i].options, 1 + i));
        assert_int_equal(pthread_create(&compilers[i].thread, NULL, compile_graph, &compilers[i]),
                         0);
    }
    for (size_t i = 0; i < COUNT_OF(compilers); i++)
        pthread_join(compilers[i].thread, NULL);
    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
        ASSERT_OK(compilers[i].status);
        assert_int_equal(compilers[i].bytes.size, compilers[0].bytes.size);
        assert_true(
            !memcmp(compilers[i].bytes.bytes, compilers[0].bytes.bytes, compilers[0].bytes.size));
    }
    for (size_t i = 0; i < COUNT_OF(compilers); i++)
        mapping_close(&compilers[i].bytes);
}

/* ---- Many submitters ---------------------------------------------------------------------- */

enum { SUBMITTERS = 32, ROUNDS = 6, WIDTH = 96 };

typedef struct submitter {
    pthread_t thread;
    weir_pool *pool;
    weir_program *program;
    weir_tensor *input, *expected;
    int matches;
} submitter;

static bool same_bits(const weir_tensor *a, const weir_tensor *b)
{
    return weir_tensor_byte_count(a) == weir_tensor_byte_count(b) &&
           !memcmp(weir_tensor_data(a), weir_tensor_data(b), weir_tensor_byte_count(a));
}

static void *submit_rounds(void *context)
{
    submitter *s = context;
    for (int round = 0; round < ROUNDS; round++) {
        weir_run *run;
        weir_status status = weir_submit(s->pool, s->program, &s->input, 1, &run);
        if (!status)
            status = weir_run_wait(run);
        s->matches += !status && same_bits(weir_run_output(run, 0), s->expected);
        weir_status_free(status);
        weir_run_release(run);
    }
    return NULL;
}

static void assert_near_evaluator(const ir_graph *g, const submitter *s)
{
    weir_tensor *reference;
    ASSERT_OK(ir_evaluate(g, &s->input, 1, &reference));
    const float *wanted = weir_tensor_data(reference), *got = weir_tensor_data(s->expected);
    for (size_t i = 0; i < weir_tensor_byte_count(reference) / sizeof(float); i++)
        assert_true(fabsf(wanted[i] - got[i]) < 1e-5f);
    weir_tensor_release(reference);
}

static void run_serially(example *e, submitter *submitters)
{
    weir_pool *pool;
    ASSERT_OK(weir_pool_create(1, &pool));
    for (int i = 0; i < SUBMITTERS; i++) {
        submitter *s = &submitters[i];
        int64_t rows = 1 + i * i / 2;
        ASSERT_OK(weir_tensor_create(WEIR_F32, 2, (int64_t[]){rows, WIDTH}, &s->input));
        fill(weir_tensor_data(s->input), (size_t)rows * WIDTH, (uint64_t)i);
        s->program = e->program;
        ASSERT_OK(weir_call(pool, s->program, &s->input, 1, &s->expected, 1));
    }
    weir_pool_release(pool);
    assert_near_evaluator(e->g, &submitters[5]);
}

TEST(many_submitters_get_the_serial_bits_on_any_pool)
{
    example *e = *state;
    add_network(e, WIDTH);
    ASSERT_OK(weir_compile(e->g, NULL, &e->program));
    submitter submitters[SUBMITTERS] = {0};
    run_serially(e, submitters);

    static const int pool_sizes[] = {1, 2, 3, 8};
    for (size_t size = 0; size < COUNT_OF(pool_sizes); size++) {
        weir_pool *pool;
        ASSERT_OK(weir_pool_create(pool_sizes[size], &pool));
        for (submitter *s = submitters; s < submitters + SUBMITTERS; s++) {
            s->pool = pool;
            assert_int_equal(pthread_create(&s->thread, NULL, submit_rounds, s), 0);
        }
        for (int i = 0; i < SUBMITTERS; i++)
            pthread_join(submitters[i].thread, NULL);
        submit_rounds(&submitters[SUBMITTERS - 1]); /* alone, so that workers share its kernels */
        weir_pool_release(pool);
    }
    for (int i = 0; i < SUBMITTERS; i++) {
        assert_int_equal(submitters[i].matches,
                         COUNT_OF(pool_sizes) * ROUNDS * (i == SUBMITTERS - 1 ? 2 : 1));
        weir_tensor_release(submitters[i].input);
        weir_tensor_release(submitters[i].expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        EXAMPLE_TEST(sizes_can_be_fixed_by_name),
        EXAMPLE_TEST(fixed_sizes_that_break_a_check_fail_the_compile),
        EXAMPLE_TEST(a_check_that_simplifies_sizes_is_still_made),
        EXAMPLE_TEST(a_check_in_a_branch_says_nothing_of_other_runs),
        EXAMPLE_TEST(bad_options_and_graphs_are_refused),
        EXAMPLE_TEST(each_stage_reports_its_end_on_the_calling_thread),
        EXAMPLE_TEST(a_file_loads_and_survives_a_failed_compile),
        EXAMPLE_TEST(equal_kernels_and_weights_are_stored_once),
        EXAMPLE_TEST(threads_compile_one_graph_to_the_same_bytes),
        EXAMPLE_TEST(many_submitters_get_the_serial_bits_on_any_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
