/* A process may exit while its other threads compile and run. This program has the shared LLVM,
 * whose static objects an exit destroys; package/test_leaving.py has the one that users get. */
#include "tests/runtime/folder.h"
#include "tests/system/load.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_word compiles;
static pthread_t compiler;

/* A host's own handler may take any time, while the other threads go on. */
static void dawdle(void)
{
    usleep(60000);
}

static weir_status compile_once(void)
{
    static const char text[] = "weir 1 input x: f32[n, n] output y = exp(matmul(x, tanh(x)))";
    weir_graph *graph;
    weir_program *program;
    TRY(weir_graph_parse(text, strlen(text), &graph));
    weir_status status = weir_compile(graph, NULL, &program);
    weir_graph_free(graph);
    weir_program_release(program);
    sync_add(&compiles, 1);
    return status;
}

static void *compile_until_refused(__attribute__((unused)) void *nothing)
{
    weir_status status;
    while (!(status = compile_once()))
        continue;
    REQUIRE(strstr(weir_status_message(status), "while the process exits"));
    weir_status_free(status);
    return NULL;
}

static void *do_for_ever(void *what)
{
    for (uint64_t seed = 0;;)
        load_do((activity)(uintptr_t)what, &seed);
    return NULL;
}

static pthread_t start(void *(*body)(void *), uintptr_t argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, body, (void *)argument) == 0);
    return thread;
}

static void *exit_soon(void *round)
{
    uint64_t seed = (uintptr_t)round;
    usleep((useconds_t)random_between(&seed, 0, 1 << random_between(&seed, 10, 16)));
    exit(0);
}

/* Nothing else here starts a thread or LLVM, so each child is as good as a new process. */
static void expect_clean_exits(int64_t count, void (*live)(uintptr_t round))
{
    for (int64_t round = 0; round < count; round++) {
        pid_t child = fork_to_exit();
        if (child == 0) {
            atexit(dawdle);
            live((uintptr_t)round);
        }
        assert_true(has_succeeded(child));
    }
}

static void exit_in_the_first_compile(uintptr_t round)
{
    pthread_detach(start(compile_until_refused, 0));
    exit_soon((void *)round);
}

TEST(the_main_thread_may_exit_during_the_first_compile)
{
    expect_clean_exits(sized(6, 200), exit_in_the_first_compile);
}

static void exit_under_load(uintptr_t round)
{
    load_begin();
    const activity kinds[] = {LOAD_ENQUEUE, LOAD_OPERATE, LOAD_CALL_BACK, LOAD_CHECKPOINT};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        pthread_detach(start(do_for_ever, kinds[i]));
    pthread_detach(start(compile_until_refused, 0));
    await_at_least(&compiles, 1);
    if (round % 2)
        pthread_join(start(exit_soon, round), NULL);
    exit_soon((void *)round);
}

TEST(any_thread_may_exit_under_load)
{
    expect_clean_exits(sized(2, 100), exit_under_load);
}

static void join_the_compiler(void)
{
    pthread_join(compiler, NULL);
}

static void exit_and_join(uintptr_t round)
{
    atexit(join_the_compiler);
    compiler = start(compile_until_refused, 0);
    exit_soon((void *)round);
}

TEST(an_exit_handler_may_join_a_thread_that_compiles)
{
    expect_clean_exits(1, exit_and_join);
}

int main(void)
{
    setenv("WEIR_CACHE", "off", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_main_thread_may_exit_during_the_first_compile),
        TEST_IN_FOLDER(any_thread_may_exit_under_load),
        cmocka_unit_test(an_exit_handler_may_join_a_thread_that_compiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
