/* The activities. Most values are ramps: i64 vectors whose element i is start + step * i. */
#include "tests/system/load.h"

#include "runtime/base/file.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir/checkpoint.h>
#include <weir/import.h>
#include <weir/shared_memory.h>

enum { PAIR_LENGTH = 20000, SETTLED_VALUE = 1234, MOST_ROWS = 160 };

static struct {
    weir_program *affine, *product, *step, *count, *lookup, *negate;
    weir_options *uncached, *cached;

    /* After k steps, these are the ramps from k and from 2 * k. */
    weir_variable *pair[2];
    atomic_word steps_asked, steps_seen;
    weir_variable *settled;
    mapping compiled;
} load;

/* ---- Ramps -------------------------------------------------------------------------------- */

static int64_t *elements(const weir_tensor *t)
{
    return weir_tensor_data(t);
}

static weir_tensor *ramp(int64_t length, int64_t start)
{
    weir_tensor *t;
    variables_check(weir_tensor_create(WEIR_I64, 1, &length, &t));
    for (int64_t i = 0, *x = elements(t); i < length; i++)
        x[i] = start + i;
    return t;
}

static void check_ramp(const weir_tensor *t, int64_t length, int64_t start, int64_t step)
{
    REQUIRE(weir_tensor_byte_count(t) == (size_t)length * sizeof(int64_t));
    for (int64_t i = 0, *x = elements(t); i < length; i++)
        REQUIRE(x[i] == start + step * i);
}

/* The program must give scale * x + shift. */
static void check_program(weir_pool *pool, weir_program *program, int64_t scale, int64_t shift,
                          uint64_t *seed)
{
    /* Few lengths, so that pooled memory soon stops growing to fit them. */
    int64_t length = 1 + (1 << 2 * random_between(seed, 0, 7));
    int64_t start = random_between(seed, 0, 1000);
    weir_tensor *x = ramp(length, start), *y;
    variables_check(weir_call(pool, program, &x, 1, &y, 1));
    check_ramp(y, length, scale * start + shift, scale);
    weir_tensor_release(x);
    weir_tensor_release(y);
}

static void expect_failure(weir_status status, weir_code code)
{
    if (weir_status_code(status) != code)
        variables_check(status);
    REQUIRE(status);
    weir_status_free(status);
}

static void finish(weir_run *run)
{
    variables_check(weir_run_wait(run));
    weir_run_release(run);
}

/* ---- The pair ----------------------------------------------------------------------------- */

static void reset_pair(void)
{
    weir_tensor *first = ramp(PAIR_LENGTH, 0);
    variables_check(weir_assign(load.pair, (weir_tensor *[]){first, first}, 2, NULL));
    weir_tensor_release(first);
    sync_store(&load.steps_asked, 0);
    sync_store(&load.steps_seen, 0);
}

/* Both must show one step: none before `least`, and none that has yet to be asked for. */
static void check_pair(const weir_tensor *a, const weir_tensor *b, uint64_t least)
{
    int64_t k = elements(a)[0];
    check_ramp(a, PAIR_LENGTH, k, 1);
    check_ramp(b, PAIR_LENGTH, 2 * k, 1);
    REQUIRE((uint64_t)k >= least && (uint64_t)k <= sync_load(&load.steps_asked));
    sync_store_release(&load.steps_seen, (uint64_t)k);
}

static weir_status read_pair(void)
{
    uint64_t least = sync_load_acquire(&load.steps_seen);
    weir_run *run;
    TRY(weir_fetch(load.pair, 2, &run));
    weir_status status = weir_run_wait(run);
    if (!status)
        check_pair(weir_run_output(run, 0), weir_run_output(run, 1), least);
    weir_run_release(run);
    return status;
}

static void enqueue(uint64_t *seed)
{
    for (int64_t left = random_between(seed, 1, 8); left > 0; left--) {
        sync_add(&load.steps_asked, 1);
        variables_check(weir_enqueue(NULL, load.step, load.pair, 2, load.pair, 2, NULL));
    }
    variables_check(read_pair());
}

static void save_pair(char *out_path, size_t size, uint64_t *seed)
{
    snprintf(out_path, size, "checkpoint-%d", gettid());
    weir_run *run;
    variables_check(
        weir_checkpoint_save(out_path, random_next(seed) % 2 ? WEIR_SAFETENSORS : WEIR_MXNET_PARAMS,
                             (const char *[]){"a", "b"}, load.pair, 2, NULL, -1, &run));
    finish(run);
}

static void checkpoint(uint64_t *seed)
{
    char path[32];
    uint64_t least = sync_load_acquire(&load.steps_seen);
    save_pair(path, sizeof path, seed);
    weir_checkpoint *saved;
    variables_check(weir_checkpoint_load(path, &saved));
    check_pair(weir_checkpoint_tensor(saved, 0), weir_checkpoint_tensor(saved, 1), least);
    weir_checkpoint_free(saved);
    REQUIRE(unlink(path) == 0);
}

/* ---- Runs --------------------------------------------------------------------------------- */

static void call(uint64_t *seed)
{
    check_program(NULL, load.affine, 3, 1, seed);
}

/* Every element of row i is i, so every element of the square's row i is i times a column's sum. */
static void multiply_on(weir_pool *pool, uint64_t *seed)
{
    int64_t n = random_between(seed, 1, MOST_ROWS), column_sum = n * (n - 1) / 2;
    weir_tensor *x, *y;
    variables_check(weir_tensor_create(WEIR_F32, 2, (int64_t[]){n, n}, &x));
    float *values = weir_tensor_data(x);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++)
            values[i * n + j] = (float)i;
    variables_check(weir_call(pool, load.product, &x, 1, &y, 1));
    values = weir_tensor_data(y);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < n; j++)
            REQUIRE(values[i * n + j] == (float)(i * column_sum));
    weir_tensor_release(x);
    weir_tensor_release(y);
}

static void multiply(uint64_t *seed)
{
    multiply_on(NULL, seed);
}

static void cancel(uint64_t *seed)
{
    weir_tensor *x = ramp(100, 0);
    weir_run *run;
    variables_check(weir_submit(NULL, load.count, &x, 1, &run));
    weir_tensor_release(x);
    expect_failure(weir_run_wait_for(run, random_between(seed, 0, 200000)), WEIR_TIMED_OUT);
    weir_run_cancel(run);
    expect_failure(weir_run_wait(run), WEIR_CANCELLED);
    weir_run_release(run);
}

/* The error must reach a variable two runs later. */
static void go_wrong(uint64_t *seed)
{
    bool is_operator = random_next(seed) % 2;
    weir_variable *v = variable_of(-7);
    variables_check(
        weir_enqueue(NULL, is_operator ? load.negate : load.lookup, &v, 1, &v, 1, NULL));
    variables_check(weir_enqueue(NULL, load.affine, &v, 1, &v, 1, NULL));
    weir_tensor *value;
    expect_failure(weir_variable_read(v, -1, &value),
                   is_operator ? WEIR_OPERATOR_FAILED : WEIR_OUT_OF_RANGE);
    weir_variable_release(v);
}

/* One call in four blocks for long enough to lose its seat. */
static weir_status negate(weir_invocation *call, __attribute__((unused)) void *context)
{
    const weir_array *input = weir_get_input(call, 0);
    const int64_t *x = input->data;
    int64_t *y = weir_get_output(call, 0)->data;
    if (x[0] < 0)
        return weir_fail(call, "%" PRId64 " is negative already", x[0]);
    if (x[0] % 4 == 0)
        usleep(4000);
    for (int64_t i = 0; i < input->dims[0]; i++)
        y[i] = -x[i];
    return NULL;
}

static void operate(uint64_t *seed)
{
    check_program(NULL, load.negate, -1, 5, seed);
}

static void run_more_and_post(void *is_done, weir_run *run)
{
    variables_check(weir_run_wait(run));
    uint64_t seed = (uint64_t)elements(weir_run_output(run, 0))[0];
    call(&seed);
    sem_post(is_done);
}

static void call_back(uint64_t *seed)
{
    sem_t is_done;
    sem_init(&is_done, 0, 0);
    weir_tensor *x = ramp(5000, random_between(seed, 0, 1000));
    weir_run *run;
    variables_check(weir_submit(NULL, load.negate, &x, 1, &run));
    variables_check(weir_run_on_finish(run, run_more_and_post, &is_done));
    weir_tensor_release(x);
    weir_run_release(run);
    while (sem_wait(&is_done) != 0)
        continue;
    sem_destroy(&is_done);
}

/* Two kernels, so that a second thread helps. Few programs are asked of the cache, so some are
 * there already, or are being compiled by another thread or process. */
static void compile(uint64_t *seed)
{
    bool uses_cache = random_next(seed) % 4 == 0;
    int64_t scale = random_between(seed, 2, uses_cache ? 40 : 1000000);
    weir_program *program = compile_text(
        uses_cache ? load.cached : load.uncached,
        "input x: i64[n] output y = add(call(\"test\", \"Negate\", [mul(x, %" PRId64 ")]), 9)",
        scale);
    check_program(NULL, program, -scale, 9, seed);
    weir_program_release(program);
}

static void share(uint64_t *seed)
{
    int64_t length = random_between(seed, 1, 10000);
    weir_tensor *memory, *view;
    variables_check(weir_tensor_create_shared(WEIR_I64, 1, &length, &memory));
    variables_check(
        weir_tensor_map_shared(weir_tensor_descriptor(memory), WEIR_I64, 1, &length, &view));
    weir_tensor *x = ramp(length, 2);
    variables_check(weir_call_into(NULL, load.affine, &x, 1, &memory, 1));
    check_ramp(view, length, 7, 3);
    weir_tensor_release(x);
    weir_tensor_release(memory);
    weir_tensor_release(view);
}

/* ---- Bad input ---------------------------------------------------------------------------- */

/* y = Relu(x), with the opset first, so that no part of it is a model. */
static const char onnx_model[] = "\x08\x08\x42\x02\x10\x0d\x3a\x2a"
                                 "\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu"
                                 "\x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x02"
                                 "\x62\x09\x0a\x01y\x12\x04\x0a\x02\x08\x01";

static void expect_refusal(weir_status status)
{
    REQUIRE(status && weir_status_code(status) != WEIR_INTERNAL);
    weir_status_free(status);
}

static size_t cut_short(size_t size, uint64_t *seed)
{
    return (size_t)random_between(seed, 1, (int64_t)size - 1);
}

static void refuse_checkpoint(uint64_t *seed)
{
    char path[32];
    save_pair(path, sizeof path, seed);
    REQUIRE(truncate(path, (off_t)cut_short(2 * sizeof(int64_t) * PAIR_LENGTH, seed)) == 0);
    weir_checkpoint *saved;
    expect_failure(weir_checkpoint_load(path, &saved), WEIR_BAD_FILE);
    REQUIRE(unlink(path) == 0);
}

static void refuse(uint64_t *seed)
{
    weir_tensor *x = ramp(4, 0), *y;
    expect_failure(weir_call(NULL, load.product, &x, 1, &y, 1), WEIR_INVALID_ARGUMENT);
    weir_tensor_release(x);

    const char text[] = "weir 1 input x: f32[2, 3] output y = matmul(x, x)";
    weir_graph *graph;
    expect_refusal(weir_graph_parse(text, sizeof text - 1, &graph));
    expect_refusal(weir_import_memory(onnx_model, cut_short(sizeof onnx_model - 1, seed), &graph));
    weir_program *program;
    expect_failure(
        weir_program_load_copy(load.compiled.bytes, cut_short(load.compiled.size, seed), &program),
        WEIR_BAD_FILE);
    refuse_checkpoint(seed);
}

/* The models must be sound until they are cut. */
static void prepare_to_refuse(void)
{
    weir_graph *graph;
    variables_check(weir_import_memory(onnx_model, sizeof onnx_model - 1, &graph));
    variables_check(weir_compile_to_file(graph, load.uncached, "relu.weir"));
    variables_check(mapping_open("relu.weir", &load.compiled));
    weir_graph_free(graph);
}

/* ---- Threads and processes ---------------------------------------------------------------- */

static void *be_a_visitor(void *seed)
{
    weir_pool *pool;
    variables_check(weir_pool_create((int)random_between(seed, 1, 3), &pool));
    multiply_on(pool, seed);
    check_program(pool, load.negate, -1, 5, seed);
    weir_pool_release(pool);
    enqueue(seed);
    return NULL;
}

static void visit(uint64_t *seed)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, be_a_visitor, seed) == 0);
    pthread_join(thread, NULL);
}

static void be_a_child(uint64_t *seed)
{
    REQUIRE(variable_number(load.settled) == SETTLED_VALUE);
    weir_status status = read_pair();
    if (status) {
        if (!strstr(weir_status_message(status), "forked"))
            variables_check(status);
        weir_status_free(status);
        reset_pair();
    }
    enqueue(seed);
    multiply(seed);
    compile(seed);
    load_do((activity)random_between(seed, 0, LOAD_ACTIVITY_COUNT - 1), seed);
}

static void fork_and_wait(uint64_t *seed)
{
    random_next(seed);
    pid_t child = fork_to_exit();
    if (child == 0) {
        if (!children_can_start_threads())
            _exit(0);
        be_a_child(seed);
        exit(0);
    }
    REQUIRE(has_succeeded(child));
}

/* ---- The whole ---------------------------------------------------------------------------- */

void load_do(activity what, uint64_t *seed)
{
    static void (*const activities[LOAD_ACTIVITY_COUNT])(uint64_t *seed) = {
        [LOAD_CALL] = call,           [LOAD_MULTIPLY] = multiply, [LOAD_ENQUEUE] = enqueue,
        [LOAD_CANCEL] = cancel,       [LOAD_FAIL] = go_wrong,     [LOAD_OPERATE] = operate,
        [LOAD_CALL_BACK] = call_back, [LOAD_COMPILE] = compile,   [LOAD_CHECKPOINT] = checkpoint,
        [LOAD_SHARE] = share,         [LOAD_VISIT] = visit,       [LOAD_FORK] = fork_and_wait,
        [LOAD_REFUSE] = refuse,
    };
    activities[what](seed);
}

static weir_options *options_with_cache(const char *folder)
{
    weir_options *options;
    variables_check(weir_options_create(&options));
    variables_check(weir_options_set_cache(options, folder));
    variables_check(weir_options_set_thread_count(options, 2));
    return options;
}

void load_begin(void)
{
    register_map("Negate", negate);
    load.cached = options_with_cache("cache");
    const weir_options *how = load.uncached = options_with_cache(NULL);
    load.affine = compile_text(how, "input x: i64[n] output y = add(mul(x, 3), 1)");
    load.product = compile_text(how, "input x: f32[n, n] output y = matmul(x, x)");
    load.step = compile_text(how, "input a: i64[n], b: i64[n] output c = add(a, 1), d = add(b, 2)");
    load.count = compile_text(
        how,
        "input x: i64[n] y = loop i < 100000000000000 carry s = x { yield add(s, 1) } output y");
    load.lookup = compile_text(how, "input x: i64[n] output y = gather(x, x, 0)");
    load.negate =
        compile_text(how, "input x: i64[n] output y = add(call(\"test\", \"Negate\", [x]), 5)");
    prepare_to_refuse();
    load.settled = variable_of(SETTLED_VALUE);
    load.pair[0] = variable_of(0);
    load.pair[1] = variable_of(0);
    reset_pair();
}

void load_end(void)
{
    variables_check(read_pair());
    REQUIRE(sync_load(&load.steps_seen) == sync_load(&load.steps_asked));
    weir_program *programs[] = {load.affine, load.product, load.step,
                                load.count,  load.lookup,  load.negate};
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        weir_program_release(programs[i]);
    weir_variable_release(load.pair[0]);
    weir_variable_release(load.pair[1]);
    weir_variable_release(load.settled);
    mapping_close(&load.compiled);
    weir_options_free(load.cached);
    weir_options_free(load.uncached);
    memset(&load, 0, sizeof load);
}
