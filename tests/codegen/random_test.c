/* Seeded random graphs, compiled for each instruction set, against the evaluator.
 *
 * `codegen_random_test FIRST COUNT` tries other seeds. */
#include "tests/codegen/host_targets.h"
#include "tests/codegen/tile_ranges.h"
#include "tests/ir/random_graph.h"
#include "tests/runtime/test.h"

#include <stdlib.h>

enum { SIZE_VARIANTS = 3 };

static uint64_t first_seed = 0, seed_count = 60;
static weir_pool *one_thread, *three_threads;

/* Compares with the evaluator on one thread, and then bit for bit in pieces and on several. */
static weir_status run_case(weir_program *program, const random_case *c)
{
    weir_tensor *serial[RANDOM_MAX_OUTPUTS] = {0}, *parallel[RANDOM_MAX_OUTPUTS] = {0};
    TRY(weir_call(one_thread, program, c->inputs, c->input_count, serial, c->output_count));
    weir_status status = random_case_compare(c, serial);
    if (!status)
        status = check_tile_ranges(program, c->inputs, serial);
    if (!status)
        status =
            weir_call(three_threads, program, c->inputs, c->input_count, parallel, c->output_count);
    for (size_t i = 0; i < c->output_count; i++) {
        if (!status && memcmp(weir_tensor_data(serial[i]), weir_tensor_data(parallel[i]),
                              weir_tensor_byte_count(serial[i])) != 0)
            status = status_new(WEIR_INTERNAL, "output %zu depends on the thread count", i);
        weir_tensor_release(serial[i]);
        weir_tensor_release(parallel[i]);
    }
    return status;
}

static weir_status check_graph(random_graph *r, const cpu_target *target, bool symbolic,
                               int variant)
{
    weir_program *program;
    TRY(load_for_target(symbolic ? random_graph_symbolic(r) : random_graph_case(r, variant)->fixed,
                        target, &program));
    weir_status status = NULL;
    for (int i = 0; i < SIZE_VARIANTS && !status; i++)
        if (symbolic || i == variant)
            status = run_case(program, random_graph_case(r, i));
    weir_program_release(program);
    return status;
}

static void check_seeds(bool symbolic)
{
    cpu_target targets[MAX_HOST_TARGETS];
    size_t target_count = host_targets(targets), failures = 0;
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        random_graph *r = random_graph_new(seed);
        for (size_t i = 0; i < target_count; i++) {
            weir_status status =
                check_graph(r, &targets[i], symbolic, (int)((seed + i) % SIZE_VARIANTS));
            if (status)
                print_error("seed %llu, %s, %d-byte vectors: %s\n", (unsigned long long)seed,
                            targets[i].name, targets[i].vector_bytes, weir_status_message(status));
            failures += status != NULL;
            weir_status_free(status);
        }
        random_graph_free(r);
    }
    assert_int_equal(failures, 0);
}

TEST(fixed_sizes_match_the_evaluator)
{
    check_seeds(false);
}

TEST(symbolic_sizes_match_the_evaluator)
{
    check_seeds(true);
}

static int create_pools(__attribute__((unused)) void **state)
{
    ASSERT_OK(weir_pool_create(1, &one_thread));
    ASSERT_OK(weir_pool_create(3, &three_threads));
    return 0;
}

static int release_pools(__attribute__((unused)) void **state)
{
    weir_pool_release(one_thread);
    weir_pool_release(three_threads);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fixed_sizes_match_the_evaluator),
        cmocka_unit_test(symbolic_sizes_match_the_evaluator),
    };
    return cmocka_run_group_tests(tests, create_pools, release_pools);
}
