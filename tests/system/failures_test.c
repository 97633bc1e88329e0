/* The failures that drove people off other engines, by their rows in docs/concurrency.md. The fifth
 * is in runtime/checkpoint_test.c. WEIR_TEST_FULL gives them the sizes at which they were met. */
#include "ir/eval.h"
#include "runtime/base/file.h"
#include "tests/runtime/threads.h"
#include "tests/system/host.h"

#include <dirent.h>
#include <link.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir/model.h>
#include <weir/shared_memory.h>

/* Whole numbers from -2 to 2, so that sums of products are exact. */
static weir_tensor *noise(int rank, const int64_t *dims, uint64_t seed)
{
    weir_tensor *t;
    variables_check(weir_tensor_create(WEIR_F32, rank, dims, &t));
    float *values = weir_tensor_data(t);
    for (size_t i = 0; i < weir_tensor_byte_count(t) / sizeof(float); i++)
        values[i] = (float)random_between(&seed, -2, 2);
    return t;
}

/* ---- Row 1: threads call a model before its first run ---------------------------------------- */

enum { CALLERS = 8, IMAGE_SIZES = 3, CLASSES = 10 };

/* Its weights are a hash of their places, with the variance that keeps the activations' own. */
static void print_conv(FILE *text, const char *to, const char *from, int taps, int stride, int in,
                       int out)
{
    int fan_in = taps * taps * in;
    fprintf(text,
            "k = iota(%d) k = sub(rem(mul(mul(k, k), %ld), 1021), 510)\n"
            "w = reshape(mul(cast(k, f32), %g), [%d, %d, %d, %d])\n"
            "%s = conv(%s, w, stride = [%d, %d], low = [%d, %d], high = [%d, %d])\n",
            fan_in * out, 1 + ftell(text) % 1020, 1 / (295 * sqrt(fan_in)), taps, taps, in, out, to,
            from, stride, stride, taps / 2, taps / 2, taps / 2, taps / 2);
}

/* ResNet-18, whose first layer has `width` filters. The caller frees the text. */
static char *print_resnet(int width)
{
    char *bytes;
    size_t size;
    FILE *text = open_memstream(&bytes, &size);
    fputs("weir 1 input image: f32[1, 3, height, width] x = transpose(image, [0, 2, 3, 1])\n",
          text);
    print_conv(text, "x", "x", 7, 2, 3, width);
    fputs("x = pad(max(x, 0), 0, [0, 1, 1, 0], [0, 1, 1, 0])\n"
          "x = reduce(window(window(x, 1, 3, 2, 1), 2, 3, 2, 1), max, [4, 5])\n",
          text);
    for (int block = 0; block < 8; block++) {
        int stride = block > 0 && block % 2 == 0 ? 2 : 1, in = width;
        width *= stride;
        print_conv(text, "y", "x", 3, stride, in, width);
        print_conv(text, "y", "max(y, 0)", 3, 1, width, width);
        if (stride > 1)
            print_conv(text, "x", "x", 1, stride, in, width);
        fputs("x = max(add(x, y), 0)\n", text);
    }
    print_conv(text, "x", "x", 1, 1, width, CLASSES);
    fputs("output scores = reduce(x, add, [1, 2])\n", text);
    fclose(text);
    return bytes;
}

typedef struct {
    weir_model *model;
    weir_tensor *images[IMAGE_SIZES], *scores[CALLERS][IMAGE_SIZES];
    atomic_word compiles;
} classification;

static void count_compiles(void *compiles, const char *stage, size_t done,
                           __attribute__((unused)) size_t total)
{
    sync_add(compiles, strcmp(stage, "optimizing") == 0 && done == 0);
}

static int classify(void *context, int number)
{
    classification *c = context;
    for (int turn = 0; turn < IMAGE_SIZES; turn++) {
        int i = (number + turn) % IMAGE_SIZES;
        variables_check(weir_model_call(NULL, c->model, &(weir_feed){"image", c->images[i]}, 1,
                                        &c->scores[number][i], 1));
    }
    return 0;
}

static void expect_close(const weir_tensor *found, const weir_tensor *wanted)
{
    const float *x = weir_tensor_data(found), *y = weir_tensor_data(wanted);
    float largest = 0;
    for (int i = 0; i < CLASSES; i++)
        largest = fmaxf(largest, fabsf(y[i]));
    assert_true(largest > 0.01f);
    for (int i = 0; i < CLASSES; i++)
        assert_true(fabsf(x[i] - y[i]) <= 1e-4f * largest);
}

TEST(row_1_threads_call_a_resnet_before_its_first_run_and_share_one_compile)
{
    classification c = {0};
    int64_t side = sized(40, 368);
    for (int i = 0; i < IMAGE_SIZES; i++)
        c.images[i] = noise(4, (int64_t[]){1, 3, side / (i + 1), side - 7L * i}, (uint64_t)i);
    char *text = print_resnet((int)sized(2, 64));
    weir_options *options;
    ASSERT_OK(weir_options_create(&options));
    ASSERT_OK(weir_options_set_cache(options, NULL));
    weir_options_set_progress(options, count_compiles, &c.compiles);
    ASSERT_OK(weir_model_open_memory(text, strlen(text), NULL, options, &c.model));
    assert_int_equal(sync_load(&c.compiles), 0);

    threads_run(CALLERS, classify, &c);

    assert_int_equal(sync_load(&c.compiles), 1);
    weir_graph *graph;
    ASSERT_OK(weir_graph_parse(text, strlen(text), &graph));
    for (int i = 0; i < IMAGE_SIZES; i++) {
        weir_tensor *wanted;
        ASSERT_OK(ir_evaluate(graph, &c.images[i], 1, &wanted));
        for (int caller = 0; caller < CALLERS; caller++) {
            expect_close(c.scores[caller][i], wanted);
            weir_tensor_release(c.scores[caller][i]);
        }
        weir_tensor_release(wanted);
        weir_tensor_release(c.images[i]);
    }
    weir_graph_free(graph);
    weir_model_free(c.model);
    weir_options_free(options);
    free(text);
}

/* ---- Row 2: those threads use custom operators ----------------------------------------------- */

static atomic_word arrivals;

/* No call returns until one from each caller is inside. */
static weir_status meet_and_square(weir_invocation *call, __attribute__((unused)) void *context)
{
    await_at_least(&arrivals, align_up(sync_add(&arrivals, 1), CALLERS));
    const weir_array *input = weir_get_input(call, 0);
    const int64_t *x = input->data;
    for (int64_t i = 0, *y = weir_get_output(call, 0)->data; i < input->dims[0]; i++)
        y[i] = x[i] * x[i];
    return NULL;
}

static int call_operator(void *model, int number)
{
    int mistakes = 0;
    for (int turn = 0; turn < 3; turn++) {
        int64_t length = 1 + 100L * number + turn;
        weir_tensor *x, *y;
        variables_check(weir_tensor_create(WEIR_I64, 1, &length, &x));
        for (int64_t i = 0; i < length; i++)
            ((int64_t *)weir_tensor_data(x))[i] = number + i;
        variables_check(weir_model_call(NULL, model, &(weir_feed){"x", x}, 1, &y, 1));
        for (int64_t i = 0; i < length; i++)
            mistakes += ((int64_t *)weir_tensor_data(y))[i] != -(number + i + 1) * (number + i + 1);
        weir_tensor_release(x);
        weir_tensor_release(y);
    }
    return mistakes;
}

TEST(row_2_custom_operators_of_those_threads_run_in_parallel)
{
    static const char text[] =
        "weir 1 input x: i64[n] output y = neg(call(\"test\", \"Meet\", [add(x, 1)]))";
    register_map("Meet", meet_and_square);
    weir_model *model;
    ASSERT_OK(weir_model_open_memory(text, strlen(text), NULL, NULL, &model));
    assert_int_equal(threads_run(CALLERS, call_operator, model), 0);
    assert_int_equal(sync_load(&arrivals), 3 * CALLERS);
    weir_model_free(model);
}

/* ---- Row 3: forked workers multiply matrices ------------------------------------------------- */

enum { WORKERS = 10 };

/* The pools' threads that have computed for a tick of the clock, which is longer than they spin. */
static int count_busy_workers(void)
{
    DIR *threads = opendir("/proc/self/task");
    REQUIRE(threads);
    int count = 0;
    for (const struct dirent *thread; (thread = readdir(threads));) {
        char path[300], user[21], system[21];
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread->d_name);
        FILE *file = thread->d_name[0] == '.' ? NULL : fopen(path, "re");
        if (!file)
            continue;
        count += fscanf(file, "%*s (weir) %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %20s %20s",
                        user, system) == 2 &&
                 (user[0] != '0' || system[0] != '0');
        fclose(file);
    }
    closedir(threads);
    return count;
}

static double *times_vector(const weir_tensor *matrix, double *v)
{
    size_t n = (size_t)weir_tensor_dims(matrix)[0];
    const float *m = weir_tensor_data(matrix);
    double *product = calloc(n, sizeof *product);
    REQUIRE(product);
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            product[i] += m[i * n + j] * v[j];
    free(v);
    return product;
}

static double *random_vector(int64_t n)
{
    double *v = calloc((size_t)n, sizeof *v);
    REQUIRE(v);
    uint64_t seed = 0;
    for (int64_t i = 0; i < n; i++)
        v[i] = (double)random_between(&seed, 1, 1000);
    return v;
}

/* Freivalds' check: c v = a (b v). */
static void check_product(weir_tensor *const operands[2], const weir_tensor *c)
{
    int64_t n = weir_tensor_dims(operands[0])[0];
    double *wanted = times_vector(operands[0], times_vector(operands[1], random_vector(n)));
    double *found = times_vector(c, random_vector(n));
    for (int64_t i = 0; i < n; i++)
        REQUIRE(found[i] == wanted[i]);
    free(wanted);
    free(found);
}

/* Goes on until each of the pool's threads has had a share. The caller only sleeps. */
static void multiply_on_all(int thread_count, weir_program *product, weir_tensor *a, uint64_t seed)
{
    weir_pool *pool;
    variables_check(weir_pool_create(thread_count, &pool));
    weir_tensor *operands[] = {a, noise(2, weir_tensor_dims(a), seed)};
    for (bool is_shared = false; !is_shared;) {
        weir_run *run;
        variables_check(weir_submit(pool, product, operands, 2, &run));
        variables_check(weir_run_wait_for(run, INT64_C(3600) * 1000000000));
        is_shared = count_busy_workers() >= thread_count;
        if (is_shared)
            check_product(operands, weir_run_output(run, 0));
        weir_run_release(run);
    }
    REQUIRE(count_entries("/proc/self/task") == 1 + thread_count);
    weir_tensor_release(operands[1]);
    weir_pool_release(pool);
}

TEST(row_3_ten_forked_workers_multiply_matrices_each_with_its_own_thread_count)
{
    if (!children_can_start_threads())
        skip();
    weir_program *product =
        compile_text(NULL, "input a: f32[n, n], b: f32[n, n] output c = matmul(a, b)");
    int64_t n = sized(400, 5000);
    weir_tensor *a = noise(2, (int64_t[]){n, n}, 0), *c;
    ASSERT_OK(weir_call(NULL, product, (weir_tensor *[]){a, a}, 2, &c, 1));
    pid_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        if ((workers[i] = fork_to_exit()) == 0) {
            alarm((unsigned)sized(120, 3600));
            multiply_on_all(1 + i % 3, product, a, (uint64_t)i + 1);
            exit(0);
        }
    }
    for (int i = 0; i < WORKERS; i++)
        assert_true(has_succeeded(workers[i]));
    check_product((weir_tensor *[]){a, a}, c);
    weir_tensor_release(a);
    weir_tensor_release(c);
    weir_program_release(product);
}

/* ---- Row 4: tensors and programs go to workers that are already there ------------------------ */

static int is_openmp(struct dl_phdr_info *object, __attribute__((unused)) size_t size,
                     __attribute__((unused)) void *context)
{
    const char *name = object->dlpi_name;
    return strstr(name, "libgomp") || strstr(name, "libomp") || strstr(name, "libiomp");
}

/* Runs the program that comes down the pipe, from one shared tensor into another. */
static void serve(int pipe_end, weir_tensor *x, weir_tensor *y)
{
    FILE *stream = fdopen(pipe_end, "r");
    size_t size;
    REQUIRE(stream && fread(&size, sizeof size, 1, stream) == 1);
    void *bytes = malloc(size);
    REQUIRE(bytes && fread(bytes, size, 1, stream) == 1);
    weir_program *program;
    variables_check(weir_program_load_copy(bytes, size, &program));
    free(bytes);
    variables_check(weir_call_into(NULL, program, &x, 1, &y, 1));
}

TEST(row_4_workers_get_tensors_and_programs_and_no_openmp_is_loaded)
{
    if (!children_can_start_threads())
        skip();
    enum { LENGTH = 100000 };
    weir_tensor *x, *results[3];
    pid_t workers[COUNT_OF(results)];
    int pipes[COUNT_OF(results)][2];
    ASSERT_OK(weir_tensor_create_shared(WEIR_I64, 1, (int64_t[]){LENGTH}, &x));
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        ASSERT_OK(weir_tensor_create_shared(WEIR_I64, 1, (int64_t[]){LENGTH}, &results[i]));
        assert_int_equal(pipe(pipes[i]), 0);
        if ((workers[i] = fork_to_exit()) == 0) {
            serve(pipes[i][0], x, results[i]);
            exit(dl_iterate_phdr(is_openmp, NULL));
        }
        close(pipes[i][0]);
    }

    for (int64_t j = 0; j < LENGTH; j++)
        ((int64_t *)weir_tensor_data(x))[j] = j << 32;
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        weir_program *program = compile_text(NULL, "input x: i64[n] output y = add(x, %zu)", i + 1);
        size_t size;
        const void *bytes = weir_program_bytes(program, &size);
        assert_int_equal(file_write_all(pipes[i][1], (char *)&size, sizeof size), 0);
        assert_int_equal(file_write_all(pipes[i][1], bytes, size), 0);
        close(pipes[i][1]);
        weir_program_release(program);
        assert_true(has_succeeded(workers[i]));
        for (int64_t j = 0; j < LENGTH; j++)
            REQUIRE(((int64_t *)weir_tensor_data(results[i]))[j] == (j << 32) + (int64_t)i + 1);
        weir_tensor_release(results[i]);
    }
    weir_tensor_release(x);
    assert_false(dl_iterate_phdr(is_openmp, NULL));
}

int main(void)
{
    alarm((unsigned)sized(500, 3600));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(row_1_threads_call_a_resnet_before_its_first_run_and_share_one_compile),
        cmocka_unit_test(row_2_custom_operators_of_those_threads_run_in_parallel),
        cmocka_unit_test(row_3_ten_forked_workers_multiply_matrices_each_with_its_own_thread_count),
        cmocka_unit_test(row_4_workers_get_tensors_and_programs_and_no_openmp_is_loaded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
