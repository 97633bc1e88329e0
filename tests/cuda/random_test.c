/* Seeded random graphs on a GPU, against the evaluator.
 *
 * `cuda_random_test FIRST COUNT` tries other seeds. */
#include "tests/cuda/fixture.h"
#include "tests/ir/random_graph.h"

#include <stdlib.h>
#include <weir/compile.h>

enum { SIZE_VARIANTS = 3 };

static uint64_t first_seed = 0, seed_count = 24;

static weir_status run_case(weir_program *program, const random_case *c)
{
    weir_tensor *outputs[RANDOM_MAX_OUTPUTS] = {0};
    TRY(weir_call(NULL, program, c->inputs, c->input_count, outputs, c->output_count));
    weir_status status = random_case_compare(c, outputs);
    for (size_t i = 0; i < c->output_count; i++)
        weir_tensor_release(outputs[i]);
    return status;
}

/* Even seeds have symbolic sizes, and run at each choice of them. Odd ones fix one choice. */
static weir_status check_seed(random_graph *r, uint64_t seed, const weir_options *options)
{
    int fixed = seed % 2 ? (int)(seed / 2 % SIZE_VARIANTS) : -1;
    weir_program *program;
    TRY(weir_compile(fixed < 0 ? random_graph_symbolic(r) : random_graph_case(r, fixed)->fixed,
                     options, &program));
    weir_status status = NULL;
    for (int i = 0; i < SIZE_VARIANTS && !status; i++)
        if (fixed < 0 || i == fixed)
            status = run_case(program, random_graph_case(r, i));
    weir_program_release(program);
    return status;
}

TEST(random_graphs_match_the_evaluator)
{
    weir_options *options;
    ASSERT_OK(weir_options_create(&options));
    ASSERT_OK(weir_options_set_device(options, "cuda"));
    size_t failures = 0;
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        random_graph *r = random_graph_new(seed);
        weir_status status = check_seed(r, seed, options);
        if (status)
            print_error("seed %llu: %s\n", (unsigned long long)seed, weir_status_message(status));
        failures += status != NULL;
        weir_status_free(status);
        random_graph_free(r);
    }
    weir_options_free(options);
    assert_int_equal(failures, 0);
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {CUDA_TEST(random_graphs_match_the_evaluator)};
    return cmocka_run_group_tests(tests, cuda_set_up, NULL);
}
