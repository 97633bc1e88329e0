/* What the CUDA runtime does when something is missing, refuses, fails, forks or exits. */
#include "runtime/cuda/driver.h"
#include "runtime/cuda/hooks.h"
#include "runtime/program.h"
#include "runtime/run.h"
#include "tests/cuda/runtime_samples.h"
#include "tests/ir/parse_graph.h"
#include "tests/runtime/folder.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void in_child(void (*body)(void))
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", true);
        alarm(60);
        body();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void write_file(const char *path, const char *target)
{
    weir_graph *graph = test_parse_graph("%s", sums_text);
    weir_options *options;
    ASSERT_OK(weir_options_create(&options));
    ASSERT_OK(weir_options_set_target(options, target));
    ASSERT_OK(weir_compile_to_file(graph, options, path));
    weir_options_free(options);
    weir_graph_free(graph);
}

static void assert_loads(const char *path, const char *device, const char *chosen)
{
    weir_program *program;
    ASSERT_OK(weir_program_load_on(path, device, &program));
    assert_string_equal(weir_program_device(program), chosen);
    assert_sums(BY_CALL, program, "cpu", 3, 7);
    weir_program_release(program);
}

static void assert_refused(const char *path, const char *device, const char *words)
{
    weir_program *program;
    ASSERT_FAILS(weir_program_load_on(path, device, &program), WEIR_UNSUPPORTED, words);
}

/* ---- Before this process has used CUDA, which its children therefore can ------------------- */

static void lack_cuda(const char *words)
{
    weir_program *program;
    weir_tensor *x = ramp_on("cpu", 0, 1), *copy;
    assert_int_equal(weir_gpu_count(), 0);
    ASSERT_FAILS(compile_text(sums_text, "cuda", NULL, &program), WEIR_UNSUPPORTED, words);
    ASSERT_FAILS(weir_tensor_copy_to(x, "cuda", &copy), WEIR_UNSUPPORTED, words);
    assert_refused("gpu.weir", NULL, words);
    assert_refused("both.weir", "cuda", words);
    assert_loads("both.weir", NULL, "cpu");
    weir_tensor_release(x);
}

static void lack_a_driver_or_a_gpu(void)
{
    setenv("WEIR_CUDA_DRIVER", "./absent.so", true);
    lack_cuda("NVIDIA's driver, which cannot be loaded: ./absent.so");
    setenv("WEIR_CUDA_DRIVER", "libm.so.6", true);
    lack_cuda("CUDA 12.0 or later, but libm.so.6 has no cuInit");
    cuda_set_up(NULL);
    setenv("WEIR_STAND_IN_DEVICES", "", true);
    lack_cuda("finds no GPU");
}

static void choose_among_three_gpus(void)
{
    setenv("WEIR_STAND_IN_DEVICES", "75,86,90", true);
    assert_loads("both.weir", "cpu", "cpu");
    assert_int_equal(stand_in()->calls("cuInit"), 0);
    assert_loads("both.weir", NULL, "cpu");
    assert_refused("gpu.weir", NULL, "cuda:0 is an sm_75");
    assert_refused("gpu.weir", "cuda:1", "cuda:1 is an sm_86, and runs none");
    assert_refused("gpu.weir", "cpu", "needs a GPU");
    assert_refused("gpu.weir", "cuda:3", "there is no cuda:3: this machine has 3 GPUs");
    assert_int_equal(stand_in()->calls("cuDevicePrimaryCtxRetain"), 0);
    assert_loads("gpu.weir", "cuda:2", "cuda:2");
    assert_loads("both.weir", "cuda:1", "cuda:1");
    assert_loads("both.weir", "cuda:2", "cuda:2"); /* from the PTX */
}

static const char endless_text[] =
    "input x: i64[n]\n"
    "y = loop i < 1000000000000 carry s = x { yield neg(s) } output y";

static void exit_with_runs_in_flight(void)
{
    weir_program *endless = program_on("cuda", endless_text);
    weir_tensor *x = ramp_on("cuda", 0, 3);
    static weir_run *runs[12];
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        ASSERT_OK(weir_submit(NULL, endless, &x, 1, &runs[i]));
    ASSERT_FAILS(weir_run_wait_for(runs[0], 20000000), WEIR_TIMED_OUT, "");
    exit(0);
}

TEST(a_fresh_process_finds_what_there_is)
{
    stand_in();
    write_file("gpu.weir", "sm_90");
    write_file("both.weir", "sm_80,native");
    in_child(lack_a_driver_or_a_gpu);
    in_child(choose_among_three_gpus);
    in_child(exit_with_runs_in_flight);
}

/* ---- Loading ------------------------------------------------------------------------------ */

TEST(the_nearest_cubin_is_chosen_and_then_the_nearest_ptx)
{
    static const format_module modules[] = {{FORMAT_MODULE_CUBIN, 80, {0}, 0, 0},
                                            {FORMAT_MODULE_PTX, 90, {0}, 0, 0},
                                            {FORMAT_MODULE_CUBIN, 86, {0}, 0, 0},
                                            {FORMAT_MODULE_PTX, 80, {0}, 0, 0},
                                            {FORMAT_MODULE_CUBIN, 100, {0}, 0, 0}};
    static const int rows[][2] = {{80, 0}, {86, 2}, {89, 2}, {90, 1}, {103, 4}, {120, 1}};
    executable e = {.modules = modules, .rows[FORMAT_MODULES] = COUNT_OF(modules)};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_ptr_equal(cuda_choose_modules(&e, (uint32_t)rows[i][0]), &modules[rows[i][1]]);
    assert_null(cuda_choose_modules(&e, 75));
}

TEST(damaged_modules_and_entries_are_refused)
{
    static const struct {
        format_table_id table;
        uint32_t field, value;
        const char *words;
    } cases[] = {
        {FORMAT_MODULES, offsetof(format_module, kind), 2, "unknown kind"},
        {FORMAT_MODULES, offsetof(format_module, kind), FORMAT_MODULE_PTX, "damaged"},
        {FORMAT_MODULES, offsetof(format_module, kernels.count), 999, "end of the kernels"},
        {FORMAT_MODULES, offsetof(format_module, kernels.count), 0, "each kernel once"},
        {FORMAT_MODULES, offsetof(format_module, offset), 1, "misaligned"},
        {FORMAT_MODULES, offsetof(format_module, size), UINT32_MAX, "end of the code"},
        {FORMAT_MODULES, offsetof(format_module, size), 0, "is empty"},
        {FORMAT_ENTRIES, offsetof(format_entry, symbol), 1 << 30, "end of the strings"},
        {FORMAT_ENTRIES, offsetof(format_entry, thread_count), 1025, "impossible size"},
        {FORMAT_ENTRIES, offsetof(format_entry, shared_bytes), UINT32_MAX, "impossible size"},
    };
    stand_in();
    weir_program *good, *bad;
    ASSERT_OK(compile_text(sums_text, "cuda:0", "sm_80", &good));
    size_t size;
    const void *bytes = weir_program_bytes(good, &size);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *copy = memcpy(malloc(size), bytes, size);
        const format_table *tables =
            (const format_table *)(copy + sizeof(format_header) + sizeof(format_variant));
        memcpy(copy + tables[cases[i].table].offset + cases[i].field, &cases[i].value, 4);
        format_seal(copy);
        ASSERT_FAILS(weir_program_load_copy_on(copy, size, "cuda", &bad), WEIR_BAD_FILE,
                     cases[i].words);
        free(copy);
    }
    ASSERT_FAILS(weir_program_load_copy_on(bytes, size, "cuda:", &bad), WEIR_INVALID_ARGUMENT,
                 "\"cuda:\" is not a device");
    weir_program_release(good);
}

/* ---- Running ------------------------------------------------------------------------------ */

TEST(the_cpu_refuses_a_tensor_on_a_gpu)
{
    weir_program *on_cpu = program_on("cpu", sums_text);
    weir_tensor *here = ramp_on("cpu", 0, 2), *there = ramp_on("cuda", 0, 2), *y;
    ASSERT_FAILS(weir_call(NULL, on_cpu, &there, 1, &y, 1), WEIR_INVALID_ARGUMENT,
                 "input \"x\" is on cuda:0, but the program runs on the CPU");
    ASSERT_FAILS(weir_call_into(NULL, on_cpu, &here, 1, &there, 1), WEIR_INVALID_ARGUMENT,
                 "output \"y\" is on cuda:0");
    tensors_release((weir_tensor *[]){here, there}, 2);
    weir_program_release(on_cpu);
}

TEST(a_fault_names_its_node_and_ends_only_its_run)
{
    /* After the fault the size is nonsense, and must not be what is reported. */
    weir_program *lookup = program_on("cuda", "input x: i64[n], i: i64[1] origin \"the lookup\"\n"
                                              "found = gather(x, i, 0) origin \"the size\"\n"
                                              "output y = iota(bind(found, 2, 4))");
    weir_tensor *inputs[2] = {ramp_on("cpu", 1, 3)}, *y;
    for (int i = 0; i < 4; i++) {
        inputs[1] = ramp_on("cpu", i % 2 ? 2 : 3, 1);
        weir_status status = run_by(i / 2, lookup, inputs, &y);
        if (i % 2)
            assert_true(!status && HOLDS(y, 0, 1, 2));
        else
            ASSERT_FAILS(status, WEIR_OUT_OF_RANGE,
                         "index 3 is out of range for an axis of size 3\n  in the lookup");
        tensors_release((weir_tensor *[]){inputs[1], y}, 2);
    }
    weir_tensor_release(inputs[0]);
    weir_program_release(lookup);
}

TEST(an_endless_loop_can_be_cancelled)
{
    weir_program *endless = program_on("cuda", endless_text);
    weir_tensor *x = ramp_on("cpu", 0, 3);
    weir_run *run;
    ASSERT_OK(weir_submit(NULL, endless, &x, 1, &run));
    ASSERT_FAILS(weir_run_wait_for(run, 10000000), WEIR_TIMED_OUT, "");
    weir_run_cancel(run);
    ASSERT_FAILS(weir_run_wait(run), WEIR_CANCELLED, "cancelled");
    weir_run_release(run);
    weir_tensor_release(x);
    weir_program_release(endless);
}

TEST(a_run_that_does_not_fit_gives_its_memory_back)
{
    weir_program *sums = program_on("cuda", sums_text);
    int64_t held = stand_in()->counts().device_bytes;
    stand_in()->limit_memory((size_t)held + 50000);
    for (way how = 0; how < WAY_COUNT; how++) {
        bool is_right;
        ASSERT_FAILS(try_sums(how, sums, "cpu", 0, 4000, &is_right), WEIR_OUT_OF_MEMORY,
                     "cuda:0 is out of memory");
        assert_int_equal(stand_in()->counts().device_bytes, held);
    }
    assert_sums(BY_CALL, sums, "cpu", 0, 10);
    weir_program_release(sums);
}

TEST(a_kernel_that_crashes_is_reported_either_way)
{
    weir_program *sums = program_on("cuda", sums_text);
    for (way how = 0; how < WAY_COUNT; how++) {
        bool is_right;
        assert_sums(how, sums, "cpu", 0, 5);
        stand_in()->fail_kernel(2);
        ASSERT_FAILS(try_sums(how, sums, "cpu", 0, 5, &is_right), WEIR_SYSTEM_ERROR,
                     "cuda:0 is unusable");
        ASSERT_FAILS(try_sums(how, sums, "cpu", 0, 5, &is_right), WEIR_SYSTEM_ERROR, "CUDA cannot");
        stand_in()->reset();
    }
    weir_program_release(sums);
}

/* Loads a program and takes it through direct launches, a graph's building and its update. */
static weir_status exercise(way how, const void *bytes, size_t size, weir_tensor *const *ramps)
{
    weir_program *sums;
    TRY(weir_program_load_memory_on(bytes, size, "cuda", &sums));
    weir_pool *pool;
    ASSERT_OK(weir_pool_create(1, &pool));
    weir_status status = NULL;
    for (int i = 0; !status && i < 3; i++) {
        weir_tensor *y = ramps[2];
        weir_run *run = NULL;
        status = how == BY_CALL ? weir_call_into(NULL, sums, &ramps[i / 2], 1, &y, 1)
                                : weir_submit_into(pool, sums, &ramps[i / 2], 1, &y, 1, &run);
        if (run)
            status = weir_run_wait(run);
        weir_run_release(run);
        assert_true(status || is_sums_of_ramp(y, i / 2, 6));
    }
    weir_pool_release(pool);
    weir_program_release(sums);
    return status;
}

TEST(any_call_of_the_driver_may_fail)
{
    static const char *const functions[] = {
        "cuModuleLoadData",     "cuModuleGetFunction",
        "cuMemcpyHtoDAsync",    "cuMemAllocFromPoolAsync",
        "cuMemcpyDtoHAsync",    "cuMemsetD8Async",
        "cuLaunchKernel",       "cuGraphCreate",
        "cuGraphAddKernelNode", "cuGraphInstantiateWithFlags",
        "cuGraphLaunch",        "cuGraphExecKernelNodeSetParams"};
    weir_program *source = program_on("cuda", sums_text);
    weir_tensor *ramps[] = {ramp_on("cpu", 0, 6), ramp_on("cuda", 1, 6), ramp_on("cpu", 0, 6)};
    size_t size;
    const void *bytes = weir_program_bytes(source, &size);
    stand_in_counts start = stand_in()->counts();
    for (size_t i = 0; i < WAY_COUNT * COUNT_OF(functions); i++) {
        int nth = 1;
        for (weir_status status;; nth++) {
            stand_in()->fail_call(functions[i / WAY_COUNT], nth, 999);
            if (!(status = exercise(i % WAY_COUNT, bytes, size, ramps)))
                break;
            ASSERT_FAILS(status, WEIR_SYSTEM_ERROR, "(error 999)");
        }
        assert_true(nth > 1);
        stand_in()->reset();
    }
    stand_in()->fail_call("cuStreamAddCallback", -1, 999); /* The worker then waits itself. */
    ASSERT_OK(exercise(BY_SUBMIT, bytes, size, ramps));
    assert_int_equal(stand_in()->counts().device_bytes, start.device_bytes);
    assert_int_equal(stand_in()->counts().graphs, start.graphs);
    assert_int_equal(stand_in()->counts().modules, start.modules);
    tensors_release(ramps, 3);
    weir_program_release(source);
}

/* ---- Fork --------------------------------------------------------------------------------- */

static weir_program *inherited, *inherited_for_cpu;
static weir_tensor *inherited_tensor;

/* The stand-in aborts at any call from here. */
static void use_cuda_after_fork(void)
{
    static const char words[] = "CUDA cannot be used in a forked child";
    weir_tensor *y;
    weir_program *loaded;
    size_t size;
    const void *bytes = weir_program_bytes(inherited, &size);
    ASSERT_FAILS(run_by(BY_CALL, inherited, &inherited_tensor, &y), WEIR_UNSUPPORTED, words);
    if (!WEIR_TSAN) /* which lets a child start no thread */
        ASSERT_FAILS(run_by(BY_SUBMIT, inherited, &inherited_tensor, &y), WEIR_UNSUPPORTED, words);
    ASSERT_FAILS(weir_tensor_copy_to(inherited_tensor, "cpu", &y), WEIR_UNSUPPORTED, words);
    ASSERT_FAILS(weir_program_load_copy(bytes, size, &loaded), WEIR_UNSUPPORTED, words);
    assert_int_equal(weir_gpu_count(), 0);
    weir_tensor_release(inherited_tensor);
    weir_program_release(inherited);
    assert_sums(BY_CALL, inherited_for_cpu, "cpu", 0, 4);
}

TEST(a_forked_child_leaves_the_driver_alone)
{
    inherited = program_on("cuda", sums_text);
    inherited_for_cpu = program_on("cpu", sums_text);
    inherited_tensor = ramp_on("cuda", 0, 4);
    for (int i = 0; i < 3; i++)
        assert_sums(BY_CALL, inherited, "cuda", i, 4);
    in_child(use_cuda_after_fork);
    assert_sums(BY_SUBMIT, inherited, "cuda", 0, 4);
    weir_tensor_release(inherited_tensor);
    weir_program_release(inherited);
    weir_program_release(inherited_for_cpu);
}

static void ignore_signal(__attribute__((unused)) int number)
{
}

TEST(compiling_leaves_signal_handlers_alone)
{
    struct sigaction own = {.sa_handler = ignore_signal, .sa_flags = SA_ONSTACK}, before, after;
    assert_int_equal(sigaction(SIGTERM, &own, &before), 0);
    weir_program_release(program_on("cuda", "input x: i64[77] output y = neg(x)"));
    assert_int_equal(sigaction(SIGTERM, &before, &after), 0);
    assert_true(after.sa_handler == ignore_signal);
    assert_int_equal(after.sa_flags & (SA_ONSTACK | SA_RESTART), SA_ONSTACK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(a_fresh_process_finds_what_there_is),
        CUDA_TEST(the_nearest_cubin_is_chosen_and_then_the_nearest_ptx),
        CUDA_TEST(damaged_modules_and_entries_are_refused),
        CUDA_TEST(the_cpu_refuses_a_tensor_on_a_gpu),
        CUDA_TEST(a_run_that_does_not_fit_gives_its_memory_back),
        CUDA_TEST(any_call_of_the_driver_may_fail),
        CUDA_TEST(a_fault_names_its_node_and_ends_only_its_run),
        CUDA_TEST(an_endless_loop_can_be_cancelled),
        CUDA_TEST(a_kernel_that_crashes_is_reported_either_way),
        CUDA_TEST(a_forked_child_leaves_the_driver_alone),
        CUDA_TEST(compiling_leaves_signal_handlers_alone),
    };
    return cmocka_run_group_tests(tests, cuda_set_up, NULL);
}
