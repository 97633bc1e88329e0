/* The stand-in driver must notice what a real one would let pass on most days. */
#include "tests/cuda/bare.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#define ASSERT_VIOLATES(call, words)                                                 \
    do {                                                                             \
        stand_in()->tolerate();                                                      \
        assert_int_not_equal(call, 0);                                               \
        if (!strstr(stand_in()->last_violation(), words))                            \
            fail_msg("expected \"%s\" in: %s", words, stand_in()->last_violation()); \
        stand_in()->reset();                                                         \
    } while (0)

static cu_function increment(void)
{
    static cu_function function;
    return function ? function : (function = bare_compile("out[0] = in[0] + 1;"));
}

static cu_address word(uint32_t value)
{
    return bare_memory(&value, sizeof value);
}

static uint32_t value_at(cu_address address, cu_stream stream)
{
    uint32_t value = 0;
    assert_int_equal(bare_read(&value, address, sizeof value, stream), 0);
    return value;
}

TEST(a_copy_waits_for_a_synchronisation)
{
    stand_in();
    uint32_t value = 0;
    ASSERT_CU(cuMemcpyDtoHAsync(&value, word(5), sizeof value, bare_stream));
    stand_in()->drop_synchronize(1);
    ASSERT_CU(cuStreamSynchronize(bare_stream));
    assert_int_equal(value, 0);
    ASSERT_CU(cuStreamSynchronize(bare_stream));
    assert_int_equal(value, 5);
}

TEST(a_stream_sees_another_only_through_a_wait)
{
    cu_stream other = bare_stream_new();
    for (int is_dropped = 0; is_dropped <= 1; is_dropped++) {
        stand_in()->drop_wait(is_dropped);
        cu_address x = word(1);
        cu_event event;
        assert_int_equal(bare_launch(increment(), 1, 1, 0, bare_stream, x, x), 0);
        ASSERT_CU(cuEventCreate(&event, CU_WITHOUT_TIMING));
        ASSERT_CU(cuEventRecord(event, bare_stream));
        ASSERT_CU(cuStreamWaitEvent(other, event, 0));
        ASSERT_CU(cuEventDestroy(event));
        assert_int_equal(value_at(x, other), is_dropped ? 1 : 2);
    }
}

TEST(the_legacy_stream_orders_only_blocking_streams)
{
    stand_in();
    for (unsigned flags = 0; flags <= CU_NON_BLOCKING; flags++) {
        cu_stream stream;
        cu_address x = word(1);
        ASSERT_CU(cuStreamCreate(&stream, flags));
        assert_int_equal(bare_launch(increment(), 1, 1, 0, NULL, x, x), 0);
        assert_int_equal(value_at(x, stream), flags ? 1 : 2);
    }
}

typedef struct {
    atomic_int turn;
    cu_result result, nested_result;
    bool calls_driver;
} report;

static void note(__attribute__((unused)) cu_stream stream, cu_result result, void *context)
{
    static int turns;
    report *r = context;
    r->result = result;
    if (r->calls_driver)
        r->nested_result = driver.cuInit(0);
    r->turn = ++turns;
}

static void await(report *r)
{
    while (!r->turn)
        usleep(100);
}

TEST(callbacks_come_unasked_and_the_newest_first)
{
    report older = {0}, newer = {0};
    stand_in()->hold(true);
    ASSERT_CU(cuStreamAddCallback(bare_stream, note, &older, 0));
    ASSERT_CU(cuStreamAddCallback(bare_stream_new(), note, &newer, 0));
    stand_in()->hold(false);
    await(&older);
    assert_int_equal(newer.turn + 1, older.turn);
}

TEST(a_fault_reaches_callbacks_and_every_later_call)
{
    report r = {0};
    cu_address x = word(1);
    stand_in()->fail_kernel(1);
    assert_int_equal(bare_launch(increment(), 1, 1, 0, bare_stream, x, x), 0);
    ASSERT_CU(cuStreamAddCallback(bare_stream, note, &r, 0));
    await(&r);
    assert_int_equal(r.result, 719);
    assert_int_equal(driver.cuMemFreeAsync(x, bare_stream), 719);
}

static cu_result call_in_callback(void)
{
    report r = {.calls_driver = true};
    ASSERT_CU(cuStreamAddCallback(bare_stream, note, &r, 0));
    await(&r);
    return r.nested_result;
}

TEST(launches_have_limits)
{
    stand_in();
    cu_function f = increment();
    cu_address x = word(1);
    ASSERT_VIOLATES(bare_launch(f, 0, 1, 0, bare_stream, x, x), "0 blocks");
    ASSERT_VIOLATES(bare_launch(f, 1u << 31, 1, 0, bare_stream, x, x), "2147483648 blocks");
    ASSERT_VIOLATES(bare_launch(f, 1, 257, 0, bare_stream, x, x), "257 threads");
    ASSERT_VIOLATES(bare_launch(f, 1, 1, 49153, bare_stream, x, x), "may have 49152");
    ASSERT_VIOLATES(driver.cuFuncSetAttribute(f, CU_MAX_DYNAMIC_SHARED_BYTES, 100 << 10), "102400");
    ASSERT_CU(cuFuncSetAttribute(f, CU_MAX_DYNAMIC_SHARED_BYTES, 99 << 10));
    assert_int_equal(bare_launch(f, 1, 1, 99 << 10, bare_stream, x, x), 0);
    ASSERT_VIOLATES(call_in_callback(), "in a stream's callback");
}

TEST(memory_has_a_device_and_a_lifetime)
{
    stand_in();
    cu_function f = increment();
    cu_address x = word(1);
    uint64_t host = 0;
    ASSERT_VIOLATES(bare_read(&host, x, 5, bare_stream), "no allocation has the 5 bytes");
    ASSERT_VIOLATES(bare_launch(f, 1, 1, 0, bare_stream, (cu_address)&host, x), "no allocation");
    ASSERT_VIOLATES(bare_read((void *)x, x, 4, bare_stream), "is not on the host");

    cu_context second;
    ASSERT_CU(cuDevicePrimaryCtxRetain(&second, 1));
    ASSERT_CU(cuCtxPushCurrent(second));
    ASSERT_VIOLATES(bare_read(&host, x, 4, bare_stream), "the stream is of device 0");
    ASSERT_VIOLATES(bare_read(&host, x, 4, NULL), "is on device 0, not 1");
    ASSERT_VIOLATES(bare_launch(f, 1, 1, 0, NULL, 0, 0), "the module is of device 0");
    ASSERT_CU(cuCtxPopCurrent(&second));

    assert_int_equal(bare_launch(f, 1, 1, 0, bare_stream, x, x), 0);
    ASSERT_VIOLATES(driver.cuMemFreeAsync(x, bare_stream_new()), "does not wait for every use");
    int64_t bytes = stand_in()->counts().device_bytes;
    ASSERT_CU(cuMemFreeAsync(x, bare_stream));
    assert_int_equal(stand_in()->counts().device_bytes, bytes - 4);
    ASSERT_VIOLATES(bare_launch(f, 1, 1, 0, bare_stream, x, x), "no allocation");
}

TEST(a_graph_keeps_to_its_edges_and_to_nothing_else)
{
    for (size_t edges = 0; edges <= 1; edges++) {
        stand_in()->seed(0);
        cu_address x = word(0), y = word(0), z = word(0);
        bare_arguments arguments = {.in = x, .out = y};
        cu_kernel_node kernel = {
            increment(), {1, 1, 1}, {1, 1, 1}, .parameters = (void *[]){&arguments}};
        cu_graph graph;
        cu_graph_exec exec;
        cu_node first, second;
        ASSERT_CU(cuGraphCreate(&graph, 0));
        ASSERT_CU(cuGraphAddKernelNode(&first, graph, NULL, 0, &kernel));
        arguments = (bare_arguments){.in = y, .out = x};
        ASSERT_CU(cuGraphAddKernelNode(&second, graph, &first, edges, &kernel));
        ASSERT_CU(cuGraphInstantiateWithFlags(&exec, graph, 0));
        for (int i = 0; i < 20; i++)
            ASSERT_CU(cuGraphLaunch(exec, bare_stream));
        arguments.out = z;
        ASSERT_CU(cuGraphExecKernelNodeSetParams(exec, second, &kernel));
        ASSERT_CU(cuGraphLaunch(exec, bare_stream));
        assert_int_equal(value_at(x, bare_stream) == 40 && value_at(z, bare_stream) == 42, edges);
        ASSERT_CU(cuGraphDestroy(graph));
        ASSERT_VIOLATES(driver.cuGraphExecKernelNodeSetParams(exec, second, &kernel), "the node");
        ASSERT_CU(cuGraphExecDestroy(exec));
    }
}

/* Gives the signal that ends a child which does one forbidden thing. */
static int end_of_child(cu_address touched)
{
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        close(STDERR_FILENO);
        _exit(touched ? *(volatile char *)touched : driver.cuInit(0));
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

TEST(the_host_cannot_touch_device_memory_nor_a_child_the_driver)
{
    stand_in();
    assert_int_equal(end_of_child(word(0)), SIGSEGV);
    assert_int_equal(end_of_child(0), SIGABRT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CUDA_TEST(a_copy_waits_for_a_synchronisation),
        CUDA_TEST(a_stream_sees_another_only_through_a_wait),
        CUDA_TEST(the_legacy_stream_orders_only_blocking_streams),
        CUDA_TEST(callbacks_come_unasked_and_the_newest_first),
        CUDA_TEST(a_fault_reaches_callbacks_and_every_later_call),
        CUDA_TEST(launches_have_limits),
        CUDA_TEST(memory_has_a_device_and_a_lifetime),
        CUDA_TEST(a_graph_keeps_to_its_edges_and_to_nothing_else),
        CUDA_TEST(the_host_cannot_touch_device_memory_nor_a_child_the_driver),
    };
    return cmocka_run_group_tests(tests, bare_set_up, NULL);
}
