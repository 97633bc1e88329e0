/* Tests the generator of random graphs, and with it the constructors against the evaluator. */
#include "tests/ir/random_graph.h"

#include "tests/runtime/test.h"

#include <math.h>

enum { SEEDS = 300 };

TEST(fixing_the_sizes_keeps_the_results)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        random_graph *r = random_graph_new(seed);
        ASSERT_OK(ir_verify(random_graph_symbolic(r)));
        for (int variant = 0; variant < 2; variant++) {
            const random_case *c = random_graph_case(r, variant);
            ASSERT_OK(ir_verify(c->fixed));
            ASSERT_OK(random_case_check(c, c->fixed));
        }
        random_graph_free(r);
    }
}

TEST(every_primitive_and_type_appears)
{
    bool ops[IR_OP_COUNT] = {0}, dtypes[WEIR_BF16 + 1] = {0};
    for (uint64_t seed = 0; seed < 4 * SEEDS; seed++) {
        random_graph *r = random_graph_new(seed);
        const ir_graph *g = random_graph_symbolic(r);
        for (size_t id = 0; id < g->nodes.count; id++)
            ops[g->nodes.items[id]->op] = dtypes[g->nodes.items[id]->dtype] = true;
        random_graph_free(r);
    }
    for (ir_op op = 0; op < IR_OP_COUNT; op++)
        if (!ops[op])
            fail_msg("no graph has a %s", ir_op_name(op));
    for (weir_dtype dtype = 0; dtype <= WEIR_BF16; dtype++)
        assert_int_equal(dtypes[dtype], dtype_size(dtype) != 0);
}

/* Whether the comparison notices one element that is off by a hundredth of the largest. */
static bool notices_a_nudge(const random_case *c, size_t output)
{
    const weir_tensor *expected = c->expected[output];
    size_t count = weir_tensor_byte_count(expected) / sizeof(float);
    weir_tensor *outputs[RANDOM_MAX_OUTPUTS];
    memcpy(outputs, c->expected, sizeof outputs);
    ASSERT_OK(weir_tensor_create(WEIR_F32, weir_tensor_rank(expected), weir_tensor_dims(expected),
                                 &outputs[output]));
    float *data = memcpy(weir_tensor_data(outputs[output]), weir_tensor_data(expected),
                         count * sizeof(float));
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = isfinite(data[i]) ? fmaxf(largest, fabsf(data[i])) : largest;
    data[count / 2] =
        isfinite(data[count / 2]) ? data[count / 2] + (largest ? largest : 1) / 100 : 0;

    weir_status status = random_case_compare(c, outputs);
    weir_tensor_release(outputs[output]);
    bool noticed = status != NULL;
    weir_status_free(status);
    return noticed;
}

TEST(the_comparison_is_sharp)
{
    int tried = 0, noticed = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        random_graph *r = random_graph_new(seed);
        const random_case *c = random_graph_case(r, 0);
        for (size_t i = 0; i < c->output_count; i++) {
            if (weir_tensor_dtype(c->expected[i]) == WEIR_F32 &&
                weir_tensor_byte_count(c->expected[i])) {
                tried++;
                noticed += notices_a_nudge(c, i);
            }
        }
        random_graph_free(r);
    }
    assert_in_range(tried, SEEDS, SEEDS * RANDOM_MAX_OUTPUTS);
    assert_in_range(noticed, tried * 97 / 100, tried);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fixing_the_sizes_keeps_the_results),
        cmocka_unit_test(every_primitive_and_type_appears),
        cmocka_unit_test(the_comparison_is_sharp),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
