/* Orders CUDA runs against each other, against the pool, and against another library's streams. */
#include "runtime/cuda/gpu.h"
#include "runtime/run.h"
#include "tests/cuda/runtime_samples.h"

#include <dlpack/dlpack.h>
#include <weir/operator.h>

/* ---- Threads ------------------------------------------------------------------------------ */

enum { THREAD_COUNT = 16, ROUNDS = 12 };

typedef struct {
    pthread_t thread;
    weir_program **programs, **steps; /* by GPU */
    weir_variable *counter;
    uint64_t seed;
    int gpu_count, right_count;
} client;

/* Half keep to one GPU, and the others mix programs and tensors of every device. */
static void *serve(void *context)
{
    static const char *const devices[] = {"cpu", "cuda:0", "cuda:1"};
    client *c = context;
    int64_t own = c->seed % 2 ? (int64_t)(c->seed / 2) % c->gpu_count : -1;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t ordinal = own >= 0 ? own : random_between(&c->seed, 0, c->gpu_count - 1);
        const char *device =
            devices[own >= 0 ? 1 + own : random_between(&c->seed, 0, c->gpu_count)];
        bool is_right;
        weir_status_free(try_sums(round % WAY_COUNT, c->programs[ordinal], device,
                                  random_between(&c->seed, -99, 99), random_between(&c->seed, 3, 5),
                                  &is_right));
        c->right_count += is_right;
        weir_status_free(
            weir_enqueue(NULL, c->steps[ordinal], &c->counter, 1, &c->counter, 1, NULL));
    }
    return NULL;
}

TEST(sixteen_threads_share_the_gpus)
{
    static const char step_text[] = "input x: i64[n] output y = add(x, 1)";
    int gpu_count = weir_gpu_count() > 1 ? 2 : 1;
    const char *other = gpu_count > 1 ? "cuda:1" : "cuda:0";
    weir_program *programs[] = {sums_program, program_on(other, sums_text)};
    weir_program *steps[] = {program_on("cuda:0", step_text), program_on(other, step_text)};
    assert_string_equal(weir_program_device(programs[1]), other);
    weir_tensor *value = ramp_on("cuda", 0, 1);
    weir_variable *counter;
    ASSERT_OK(weir_variable_create(value, &counter));
    weir_tensor_release(value);

    client clients[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) {
        clients[i] = (client){0, programs, steps, counter, (uint64_t)i, gpu_count, 0};
        assert_int_equal(pthread_create(&clients[i].thread, NULL, serve, &clients[i]), 0);
    }
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(clients[i].thread, NULL);
    for (int i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(clients[i].right_count, ROUNDS);
    ASSERT_OK(weir_variable_read(counter, -1, &value));
    assert_true(HOLDS(value, (int64_t)THREAD_COUNT * ROUNDS));
    weir_tensor_release(value);
    weir_variable_release(counter);
    weir_program_release(programs[1]);
    weir_program_release(steps[0]);
    weir_program_release(steps[1]);
}

TEST(one_worker_keeps_every_stream_busy_and_never_waits)
{
    enum { RUN_COUNT = 3 * LANES_PER_GROUP };
    int64_t waits = stand_in()->calls("cuStreamSynchronize");
    int64_t callbacks = stand_in()->calls("cuStreamAddCallback");
    weir_program *on_cpu = program_on("cpu", sums_text);
    weir_pool *pool;
    ASSERT_OK(weir_pool_create(1, &pool));
    stand_in()->hold(true);
    weir_run *runs[RUN_COUNT + 1];
    for (int i = 0; i <= RUN_COUNT; i++) {
        weir_tensor *x = ramp_on("cpu", i, 6);
        ASSERT_OK(weir_submit(pool, i < RUN_COUNT ? sums_program : on_cpu, &x, 1, &runs[i]));
        weir_tensor_release(x);
    }
    ASSERT_OK(weir_run_wait_for(runs[RUN_COUNT], 30000000000));
    ASSERT_FAILS(weir_run_wait_for(runs[0], 0), WEIR_TIMED_OUT, "");
    assert_int_equal(stand_in()->calls("cuStreamAddCallback"), callbacks + LANES_PER_GROUP);

    stand_in()->hold(false);
    weir_pool_release(pool);
    assert_int_equal(stand_in()->calls("cuStreamSynchronize"), waits);
    for (int i = 0; i <= RUN_COUNT; i++) {
        ASSERT_OK(weir_run_wait_for(runs[i], 0));
        assert_true(is_sums_of_ramp(weir_run_output(runs[i], 0), i, 6));
        weir_run_release(runs[i]);
    }
    weir_program_release(on_cpu);
}

/* ---- Operators ---------------------------------------------------------------------------- */

static weir_status same_shape(weir_invocation *call, void *context)
{
    (void)context;
    const weir_array *x = weir_get_input(call, 0);
    weir_set_output(call, 0, x->dtype, x->rank, x->dims);
    return NULL;
}

static weir_status sum_on_the_gpu(weir_invocation *call, void *context)
{
    weir_tensor *x, *y = NULL;
    TRY(weir_keep_input(call, 0, &x));
    weir_status status = weir_call(*(weir_pool **)context, sums_program, &x, 1, &y, 1);
    if (!status)
        memcpy(weir_get_output(call, 0)->data, weir_tensor_data(y), weir_tensor_byte_count(y));
    tensors_release((weir_tensor *[]){x, y}, 2);
    return status;
}

TEST(operators_in_more_runs_than_streams_may_use_the_gpu)
{
    static weir_pool *pool;
    ASSERT_OK(weir_pool_create(1, &pool));
    ASSERT_OK(weir_operator_register(&(weir_operator){WEIR_OPERATOR_VERSION,
                                                      WEIR_OPERATOR_KEEPS_INPUTS, "test", "Sums",
                                                      same_shape, sum_on_the_gpu, (void *)&pool}));
    weir_program *outer = program_on("cuda", "input x: i64[n]\n"
                                             "output y = call(\"test\", \"Sums\", [add(x, 1)])");
    weir_run *runs[3 * LANES_PER_GROUP];
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        weir_tensor *x = ramp_on("cuda", (int64_t)i, 5);
        ASSERT_OK(weir_submit(pool, outer, &x, 1, &runs[i]));
        weir_tensor_release(x);
    }
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        ASSERT_OK(weir_run_wait(runs[i]));
        assert_true(is_sums_of_ramp(weir_run_output(runs[i], 0), (int64_t)i + 1, 5));
        weir_run_release(runs[i]);
    }
    weir_pool_release(pool);
    weir_program_release(outer);
}

/* ---- Another library, which shares the context and has streams of its own ------------------ */

#define ASSERT_CU(call) assert_int_equal(driver.call, 0)

enum { LENGTH = 6, BYTES = LENGTH * sizeof(int64_t) };

static cu_stream foreign;
static int64_t *pinned;
static int deletions;

static void enter_foreign_library(void)
{
    cu_context context;
    ASSERT_CU(cuDevicePrimaryCtxRetain(&context, 0));
    ASSERT_CU(cuCtxPushCurrent(context));
    if (!foreign) {
        ASSERT_CU(cuStreamCreate(&foreign, CU_NON_BLOCKING));
        ASSERT_CU(cuMemHostAlloc((void **)&pinned, BYTES, 0));
    }
}

static void leave_foreign_library(void)
{
    cu_context context;
    ASSERT_CU(cuStreamSynchronize(foreign));
    ASSERT_CU(cuCtxPopCurrent(&context));
    assert_ptr_equal(context, gpu_of(DEVICE_CUDA)->context);
}

static void count_deletion(DLManagedTensor *managed)
{
    (void)managed;
    deletions++;
}

/* The library has only queued the writing of a ramp when it hands the memory over. */
static bool is_handed_in_right(way how, uint64_t offset)
{
    weir_tensor *memory = ramp_on("cuda", 0, LENGTH + 1), *x, *y;
    enter_foreign_library();
    for (int i = 0; i < LENGTH; i++)
        pinned[i] = 70 + i;
    ASSERT_CU(
        cuMemcpyHtoDAsync(gpu_address(weir_tensor_data(memory)) + offset, pinned, BYTES, foreign));
    DLManagedTensor managed = {{weir_tensor_data(memory),
                                {kDLCUDA, 0},
                                1,
                                {kDLInt, 64, 1},
                                &(int64_t){LENGTH},
                                NULL,
                                offset},
                               .deleter = count_deletion};
    ASSERT_OK(weir_tensor_from_dlpack_stream(&managed, foreign, &x));
    assert_string_equal(weir_tensor_device(x), "cuda:0");
    ASSERT_OK(run_by(how, sums_program, &x, &y));
    bool is_right = is_sums_of_ramp(y, 70, LENGTH);
    leave_foreign_library();

    int expected = deletions + 1;
    tensors_release((weir_tensor *[]){x, y, memory}, 3);
    assert_int_equal(deletions, expected);
    return is_right;
}

TEST(a_tensor_comes_in_after_its_producer_s_work)
{
    for (way how = 0; how < WAY_COUNT; how++) {
        assert_true(is_handed_in_right(how, 0));
        assert_true(is_handed_in_right(how, sizeof(int64_t))); /* too little aligned for kernels */
    }
}

TEST(without_the_stream_s_wait_the_result_is_wrong)
{
    stand_in()->hold(true);
    assert_true(is_handed_in_right(BY_CALL, 0));
    stand_in()->drop_wait(1);
    assert_false(is_handed_in_right(BY_CALL, 0));
}

TEST(without_the_host_s_wait_the_result_is_wrong)
{
    weir_program *negate = program_on("cuda", "input x: i64[n] output y = neg(x)");
    weir_tensor *x = ramp_on("cpu", 1, 2), *y;
    stand_in()->hold(true);
    stand_in()->drop_synchronize(1);
    ASSERT_OK(run_by(BY_CALL, negate, &x, &y));
    assert_false(HOLDS(y, -1, -2));
    weir_tensor_release(y);
    ASSERT_OK(run_by(BY_CALL, negate, &x, &y));
    assert_true(HOLDS(y, -1, -2));
    tensors_release((weir_tensor *[]){x, y}, 2);
    weir_program_release(negate);
}

/* The library has only queued its reading of an output when it lets go. Says if Weir then kept out
 * of its way. */
static bool is_handed_out_right(void)
{
    weir_tensor *x = ramp_on("cuda", 5, LENGTH), *y, *read;
    ASSERT_OK(run_by(BY_CALL, sums_program, &x, &y));
    enter_foreign_library();
    DLManagedTensor *managed;
    ASSERT_OK(weir_tensor_to_dlpack_stream(y, foreign, &managed));
    tensors_release((weir_tensor *[]){x, y}, 2);
    assert_int_equal(managed->dl_tensor.device.device_type, kDLCUDA);
    ASSERT_CU(cuMemcpyDtoHAsync(pinned, gpu_address(managed->dl_tensor.data), BYTES, foreign));
    managed->deleter(managed);
    for (int i = 0; i < 5; i++)
        assert_sums(BY_CALL, sums_program, "cuda", -i, LENGTH);
    leave_foreign_library();

    ASSERT_OK(weir_tensor_wrap(WEIR_I64, 1, &(int64_t){LENGTH}, pinned, &read));
    bool is_right = is_sums_of_ramp(read, 5, LENGTH);
    weir_tensor_release(read);
    return is_right;
}

TEST(memory_that_went_out_is_reused_only_after_its_consumer_s_work)
{
    if (!has_real_gpu())
        stand_in()->hold(true);
    assert_true(is_handed_out_right());
}

TEST(the_thread_is_left_with_no_context)
{
    stand_in();
    assert_sums(BY_CALL, sums_program, "cuda", 0, 3);
    cu_context context;
    stand_in()->tolerate();
    assert_int_not_equal(driver.cuCtxPopCurrent(&context), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CUDA_TEST(one_worker_keeps_every_stream_busy_and_never_waits),
        CUDA_TEST(sixteen_threads_share_the_gpus),
        CUDA_TEST(operators_in_more_runs_than_streams_may_use_the_gpu),
        CUDA_TEST(a_tensor_comes_in_after_its_producer_s_work),
        CUDA_TEST(without_the_stream_s_wait_the_result_is_wrong),
        CUDA_TEST(without_the_host_s_wait_the_result_is_wrong),
        CUDA_TEST(memory_that_went_out_is_reused_only_after_its_consumer_s_work),
        CUDA_TEST(the_thread_is_left_with_no_context),
    };
    return cmocka_run_group_tests(tests, sums_set_up, sums_tear_down);
}
