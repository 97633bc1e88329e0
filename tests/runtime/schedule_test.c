/* Any schedule gives the serial result: random graphs, wide graphs, tiles, and many submitters. */
#include "runtime/base/sync.h"
#include "tests/runtime/samples.h"
#include "tests/runtime/threads.h"

#include <sched.h>
#include <stdlib.h>

enum { MAX_NODES = 40, MAX_SOURCES = 3, MAX_LENGTH = 70 };

/* Node 0 is the input. Each other node mixes earlier ones, and the last mixes them all. */
typedef struct {
    uint32_t node_count;
    struct {
        uint32_t count, items[MAX_NODES];
    } sources[MAX_NODES];
    weir_program *program;
} random_graph;

/* Gives up its core now and then, so that even two cores see many interleavings. */
static KERNEL(kernel_mix_unevenly)
{
    if ((first + end + dims[0]) % 16 == 0)
        sched_yield();
    return kernel_mix(buffers, dims, first, end, scratch);
}

static void make_graph(random_graph *g, uint64_t *seed)
{
    static const int64_t flops[] = {0, 200000, 1000000, SAMPLE_HEAVY};
    assembly a = {0};
    asm_dim n = {asm_register(&a, 0), "n"};
    uint32_t buffers[MAX_NODES] = {asm_input(&a, "x", 1, &n)};
    g->node_count = (uint32_t)random_between(seed, 2, MAX_NODES);
    asm_begin_plan(&a);
    for (uint32_t node = 1; node < g->node_count; node++) {
        bool is_last = node + 1 == g->node_count;
        uint32_t count = is_last ? node : (uint32_t)random_between(seed, 0, MAX_SOURCES);
        uint32_t *sources = g->sources[node].items, arguments[MAX_NODES + 1];
        g->sources[node].count = count;
        arguments[0] = buffers[node] = is_last ? asm_output(&a, "y", n) : asm_arena(&a, n.size);
        for (uint32_t i = 0; i < count; i++) {
            sources[i] = is_last ? i : (uint32_t)random_between(seed, 0, node - 1);
            arguments[1 + i] = buffers[sources[i]];
        }
        ASM_LAUNCH(&a, kernel_mix_unevenly, {arguments, 1 + count},
                   LIST(asm_register(&a, node), asm_register(&a, count)), n.size,
                   flops[random_next(seed) % COUNT_OF(flops)]);
        for (uint32_t i = 0; i < count; i++)
            if (sources[i] > 0)
                asm_edge(&a, sources[i] - 1, node - 1);
    }
    asm_end_plan(&a, FORMAT_NONE);
    g->program = sample_load(&a);
}

static int64_t evaluate(const random_graph *g, int64_t x)
{
    int64_t values[MAX_NODES] = {x};
    for (uint32_t node = 1; node < g->node_count; node++) {
        values[node] = node;
        for (uint32_t i = 0; i < g->sources[node].count; i++)
            values[node] = sample_mix(values[node], values[g->sources[node].items[i]]);
    }
    return values[g->node_count - 1];
}

static bool is_right(const random_graph *g, const weir_tensor *y, const int64_t *x, int64_t length)
{
    bool holds = y && weir_tensor_dims(y)[0] == length;
    for (int64_t i = 0; holds && i < length; i++)
        holds = ((const int64_t *)weir_tensor_data(y))[i] == evaluate(g, x[i]);
    return holds;
}

/* Runs the graph on a random input, in a random way. Safe from any thread. */
static int count_mistakes(weir_pool *pool, const random_graph *g, uint64_t *seed)
{
    int64_t x[MAX_LENGTH], length = random_between(seed, 0, MAX_LENGTH);
    for (int64_t i = 0; i < length; i++)
        x[i] = (int64_t)random_next(seed);
    weir_tensor *input, *y = NULL;
    if (weir_tensor_wrap(WEIR_I64, 1, &length, x, &input))
        return 1;
    weir_run *runs[3] = {0};
    int64_t run_count = random_between(seed, 0, COUNT_OF(runs));
    int mistakes = 0;
    for (int64_t i = 0; i < run_count; i++)
        mistakes += weir_submit(pool, g->program, &input, 1, &runs[i]) != NULL;
    if (run_count <= 1)
        mistakes += weir_call(pool, g->program, &input, 1, &y, 1) || !is_right(g, y, x, length);
    while (run_count-- > 0) {
        weir_run *run = runs[run_count];
        mistakes += weir_run_wait(run) || !is_right(g, weir_run_output(run, 0), x, length);
        weir_run_release(run);
    }
    weir_tensor_release(y);
    weir_tensor_release(input);
    return mistakes;
}

TEST(random_graphs_match_plain_c_at_any_thread_count)
{
    static const int thread_counts[] = {1, 2, 3, 8, 64};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(thread_counts); i++) {
        weir_pool *pool = sample_pool(thread_counts[i]);
        for (int round = 0; round < 15; round++) {
            random_graph g;
            make_graph(&g, &seed);
            for (int again = 0; again < 3; again++)
                assert_int_equal(count_mistakes(pool, &g, &seed), 0);
            weir_program_release(g.program);
        }
        weir_pool_release(pool);
    }
}

typedef struct {
    weir_pool *pool;
    random_graph graphs[2];
} crowd;

static int submit_many(void *context, int number)
{
    const crowd *c = context;
    uint64_t seed = (uint64_t)number;
    int mistakes = 0;
    for (int round = 0; round < 10; round++)
        mistakes += count_mistakes(c->pool, &c->graphs[round % 2], &seed);
    return mistakes;
}

TEST(thirty_two_submitters_get_the_serial_results)
{
    static const int thread_counts[] = {0, 1, 2, 5}; /* 0: they race to make the default pool. */
    uint64_t seed = 2;
    for (size_t i = 0; i < COUNT_OF(thread_counts); i++) {
        crowd c = {.pool = thread_counts[i] ? sample_pool(thread_counts[i]) : NULL};
        make_graph(&c.graphs[0], &seed);
        make_graph(&c.graphs[1], &seed);
        assert_int_equal(threads_run(32, submit_many, &c), 0);
        weir_program_release(c.graphs[0].program);
        weir_program_release(c.graphs[1].program);
        weir_pool_release(c.pool);
    }
}

static KERNEL(kernel_write_own_number)
{
    ((int64_t *)buffers[0])[dims[0]] = ((const int64_t *)buffers[1])[0] + dims[0];
    return 0;
}

TEST(a_graph_may_be_far_wider_than_a_deque)
{
    enum { WIDTH = 20000 };
    static int64_t expected[WIDTH];
    assembly a = {0};
    uint32_t one = asm_register(&a, 1);
    asm_begin_plan(&a);
    uint32_t y = asm_output(&a, "y", (asm_dim){.size = asm_register(&a, WIDTH)});
    uint32_t base = asm_arena(&a, one);
    uint32_t root = ASM_LAUNCH(&a, kernel_mix, LIST(base),
                               LIST(asm_register(&a, 1000), asm_register(&a, 0)), one);
    for (int i = 0; i < WIDTH; i++) {
        expected[i] = 1000 + i;
        asm_edge(&a, root,
                 ASM_LAUNCH(&a, kernel_write_own_number, LIST(y, base), LIST(asm_register(&a, i)),
                            one, SAMPLE_HEAVY));
    }
    asm_end_plan(&a, FORMAT_NONE);
    weir_program *program = sample_load(&a);
    weir_pool *pool = sample_pool(4);
    for (int round = 0; round < 3; round++) {
        weir_tensor *out;
        ASSERT_OK(weir_call(pool, program, NULL, 0, &out, 1));
        weir_tensor_retain(out);
        sample_expect(out, WIDTH, expected);
        memset(weir_tensor_data(out), 0, sizeof expected);
        weir_tensor_release(out);
    }
    weir_pool_release(pool);
    weir_program_release(program);
}

static atomic_word tiles_seen, tile_hash, misuses;

/* Over any division of [0, n), the hashes of the ends cancel down to those of 0 and n. */
static uint64_t hash_of(int64_t tile)
{
    return random_next(&(uint64_t){(uint64_t)tile});
}

static KERNEL(kernel_tally)
{
    memset(scratch, 1, (size_t)max_i64(dims[0], FORMAT_ALIGNMENT));
    sync_add(&misuses, first >= end || (uintptr_t)scratch % FORMAT_ALIGNMENT != 0);
    sync_add(&tiles_seen, end - first);
    sync_add(&tile_hash, (int64_t)(hash_of(end) - hash_of(first)));
    return 0;
}

TEST(every_tile_is_computed_once)
{
    static const int64_t counts[] = {0,
                                     1,
                                     2,
                                     5,
                                     6,
                                     8,
                                     9,
                                     19,
                                     20,
                                     1009,
                                     INT32_MAX,
                                     INT64_C(1) << 31,
                                     (INT64_C(1) << 32) + 1,
                                     FORMAT_MAX_SIZE};
    weir_pool *pool = sample_pool(19); /* whose lanes report in three teams */
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        int64_t count = counts[i / 2], scratch_bytes = (int64_t)i * 1000;
        assembly a = {0};
        asm_begin_plan(&a);
        ASM_LAUNCH(&a, kernel_tally, NO_LIST, LIST(asm_register(&a, scratch_bytes)),
                   asm_register(&a, count), i % 2 ? INT64_MAX : 300000, scratch_bytes);
        asm_end_plan(&a, FORMAT_NONE);
        weir_program *program = sample_load(&a);
        sync_store(&tiles_seen, 0);
        sync_store(&tile_hash, 0);
        ASSERT_OK(weir_call(pool, program, NULL, 0, NULL, 0));
        assert_int_equal(sync_load(&tiles_seen), count);
        assert_int_equal(sync_load(&tile_hash), hash_of(count) - hash_of(0));
        assert_int_equal(sync_load(&misuses), 0);
        weir_program_release(program);
    }
    weir_pool_release(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thirty_two_submitters_get_the_serial_results),
        cmocka_unit_test(random_graphs_match_plain_c_at_any_thread_count),
        cmocka_unit_test(a_graph_may_be_far_wider_than_a_deque),
        cmocka_unit_test(every_tile_is_computed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
