/* Counts every allocation and mapping in the process, to show that a warm run makes none. */
#include "runtime/base/sync.h"
#include "tests/ir/parse_graph.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weir/compile.h>

static atomic_word allocations;

#if WEIR_SANITIZED

/* A sanitizer has the allocator's names for itself. */
TEST(a_warm_run_allocates_nothing)
{
    (void)allocations;
    skip();
}

#else

/* These take the place of the C library's, for its own calls too. */
#define COUNTED(name, parameters, call) \
    WEIR_API void *name parameters      \
    {                                   \
        sync_add(&allocations, 1);      \
        return (void *)call;            \
    }

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

COUNTED(malloc, (size_t size), __libc_malloc(size))
COUNTED(calloc, (size_t count, size_t size), __libc_calloc(count, size))
COUNTED(realloc, (void *old, size_t size), __libc_realloc(old, size))
COUNTED(aligned_alloc, (size_t alignment, size_t size), __libc_memalign(alignment, size))
COUNTED(mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
        syscall(SYS_mmap, at, size, (long)access, (long)flags, (long)file, offset))
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

enum { RUNS = 150, WIDTH = 64, WAYS = 4 }; /* more runs than lie between trims of a workspace */

static void ignore_run(void *context, weir_run *run)
{
    (void)context;
    (void)run;
}

static void run_once(int way, weir_pool *pool, weir_program *program, weir_tensor *x,
                     weir_tensor *own)
{
    weir_tensor *y = NULL;
    weir_run *run = NULL;
    if (way == 0)
        ASSERT_OK(weir_call(pool, program, &x, 1, &y, 1));
    else if (way == 1)
        ASSERT_OK(weir_call_into(pool, program, &x, 1, &own, 1));
    else
        ASSERT_OK(weir_submit_into(pool, program, &x, 1, way == 2 ? &y : &own, 1, &run));
    if (run) {
        ASSERT_OK(weir_run_on_finish(run, ignore_run, NULL));
        ASSERT_OK(way == 2 ? weir_run_wait(run) : weir_run_wait_for(run, INT64_MAX));
    }
    weir_run_release(run);
    weir_tensor_release(y);
}

static uint64_t count_allocations(weir_pool *pool, weir_program *program, weir_tensor **inputs,
                                  weir_tensor **outputs)
{
    uint64_t before = sync_load(&allocations);
    for (int i = 0; i < RUNS; i++)
        run_once(i % WAYS, pool, program, inputs[i / WAYS % 2], outputs[i / WAYS % 2]);
    return sync_load(&allocations) - before;
}

/* A worker takes its scratch memory when it first gets to help, and a spare run is made when one is
 * first let go of late. Those happen a few times, whenever they do, so warming up is repeated. */
static void check_settles(weir_program *program, int thread_count, int64_t rows)
{
    weir_pool *pool;
    weir_tensor *inputs[2], *outputs[2];
    ASSERT_OK(weir_pool_create(thread_count, &pool));
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(weir_tensor_create(WEIR_F32, 2, (int64_t[]){rows + i, WIDTH}, &inputs[i]));
        ASSERT_OK(weir_tensor_create(WEIR_F32, 2, (int64_t[]){rows + i, WIDTH}, &outputs[i]));
        memset(weir_tensor_data(inputs[i]), 0, weir_tensor_byte_count(inputs[i]));
    }
    assert_true(count_allocations(pool, program, inputs, outputs) > 0);
    uint64_t count = 1;
    for (int round = 0; count && round < 10; round++)
        count = count_allocations(pool, program, inputs, outputs);
    assert_int_equal(count, 0);
    for (int i = 0; i < 2; i++) {
        weir_tensor_release(inputs[i]);
        weir_tensor_release(outputs[i]);
    }
    weir_pool_release(pool);
}

TEST(a_warm_run_allocates_nothing)
{
    static const char *const bodies[] = {
        "w = reshape(cast(iota(4096), f32), [64, 64]) output y = matmul(tanh(matmul(x, w)), w)",
        ("last, all = loop i < 3 carry a = x { b = exp(a) yield b, b } "
         "output y = add(last, reduce(all, add, [0]))"),
        "y = if lt(reduce(x, add, [0, 1]), 1) { yield neg(x) } else { yield x } output y",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        ir_graph *g = test_parse_graph("input x: f32[n, %d] %s", WIDTH, bodies[i]);
        weir_program *program;
        ASSERT_OK(weir_compile(g, NULL, &program));
        check_settles(program, 1, 1);
        check_settles(program, 2, 4096); /* large enough to be mapped, and shared out */
        weir_program_release(program);
        weir_graph_free(g);
    }
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_warm_run_allocates_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
