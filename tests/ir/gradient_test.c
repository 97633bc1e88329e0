/* Gradients against finite differences in f64, and at corners against values worked by hand. */
#include "ir/eval.h"
#include "ir/grad.h"
#include "ir/nn_math.h"
#include "tests/ir/gradient_cases.h"
#include "tests/ir/parse_graph.h"
#include "tests/ir/random_graph.h"

#include <math.h>

static double value_with(const gradient_trial *t, double *place, double value)
{
    double was = *place;
    weir_tensor *outputs[1];
    *place = value;
    ASSERT_OK(ir_evaluate(t->g, t->inputs, t->input_count, outputs));
    *place = was;
    double y = *(double *)weir_tensor_data(outputs[0]);
    weir_tensor_release(outputs[0]);
    return y;
}

static int count_wrong_slopes(const gradient_case *c, int order)
{
    const double step = 1e-6;
    gradient_trial t = gradient_trial_new(c, order);
    weir_tensor *outputs[GRADIENT_MAX_PORTS];
    ASSERT_OK(status_context(ir_evaluate(t.g, t.inputs, t.input_count, outputs), "in %s", c->why));
    t.g->outputs.count = 1;
    int wrong = 0;
    for (size_t i = 0; i < t.input_count; i++) {
        double *x = weir_tensor_data(t.inputs[i]), *got = weir_tensor_data(outputs[1 + i]);
        assert_int_equal(weir_tensor_byte_count(outputs[1 + i]),
                         weir_tensor_byte_count(t.inputs[i]));
        for (size_t j = 0; j < weir_tensor_byte_count(t.inputs[i]) / sizeof *x; j++) {
            double slope =
                (value_with(&t, &x[j], x[j] + step) - value_with(&t, &x[j], x[j] - step)) /
                (2 * step);
            if (!(fabs(got[j] - slope) <= 1e-6 * (1 + fabs(slope))) && !wrong++)
                print_error("%s, order %d: element %zu of input %zu has %.9g, not %.9g\n", c->why,
                            order, j, i, got[j], slope);
        }
    }
    gradient_trial_release(&t, outputs);
    gradient_trial_free(&t);
    return wrong;
}

TEST(gradients_and_theirs_match_finite_differences)
{
    int wrong = 0;
    for (size_t i = 0; i < gradient_case_count; i++)
        wrong +=
            count_wrong_slopes(&gradient_cases[i], 1) + count_wrong_slopes(&gradient_cases[i], 2);
    assert_int_equal(wrong, 0);
}

TEST(the_cases_have_every_primitive_of_floats)
{
    bool has[IR_OP_COUNT] = {
        [IR_AND] = true, [IR_OR] = true, [IR_XOR] = true,  [IR_SHL] = true,     [IR_SHR] = true,
        [IR_LE] = true,  [IR_EQ] = true, [IR_BIND] = true, [IR_BITCAST] = true, [IR_IOTA] = true};
    for (size_t i = 0; i < gradient_case_count; i++) {
        ir_graph *g = test_parse_graph("%s", gradient_cases[i].text);
        for (size_t id = 0; id < g->nodes.count; id++)
            has[g->nodes.items[id]->op] = true;
        weir_graph_free(g);
    }
    for (ir_op op = 0; op < IR_OP_COUNT; op++)
        if (!has[op])
            fail_msg("no case has a %s", ir_op_name(op));
}

static void expect_slopes(ir_graph *g, const ir_node *y, const double x[4],
                          const double expected[4], const char *why)
{
    const ir_node *gradient;
    ir_gradient(g, y, g->inputs.items, 1, &gradient);
    g->outputs.count = 0;
    ir_add_output(g, "gradient", gradient);
    weir_tensor *input, *output;
    ASSERT_OK(weir_tensor_wrap(WEIR_F64, 1, (int64_t[]){4}, (void *)x, &input));
    ASSERT_OK(ir_evaluate(g, &input, 1, &output));
    const double *got = weir_tensor_data(output);
    for (int i = 0; i < 4; i++)
        if (!(fabs(got[i] - expected[i]) < 1e-12))
            fail_msg("%s: slope %d is %g, not %g", why, i, got[i], expected[i]);
    weir_tensor_release(input);
    weir_tensor_release(output);
    weir_graph_free(g);
}

TEST(corners_have_the_stated_slopes)
{
    static const struct {
        const char *text;
        double x[4], expected[4];
    } cases[] = {
        {"max(x, 0)", {-1, 0, 1, INFINITY}, {0, 0, 1, 1}},
        {"max(x, neg(x))", {-1, 0, 1, 2}, {-1, 0, 1, 1}},
        {"abs(x)", {-1, 0, 1, 2}, {-1, 0, 1, 1}},
        {"reduce(x, max, [0])", {3, 1, 3, 2}, {0.5, 0, 0.5, 0}},
        {"reduce(x, mul, [0])", {2, 0, 3, 5}, {0, 30, 0, 0}},
        {"reduce(x, mul, [0])", {2, 0, 0, 5}, {0, 0, 0, 0}},
        {"cumulate(x, mul, 0)", {2, 0, 3, 0}, {1, 8, 0, 0}},
        {"cumulate(x, max, 0)", {1, 1, 0, 2}, {1, 2, 0, 1}},
        {"scatter(f64[1](2), i64[4](0, 0, 0, 0), x, mul, 0)", {1, 0, 3, 5}, {0, 30, 0, 0}},
        {"pow(mul(x, 0), abs(x))", {1, 2, -3, 4}, {0, 0, 0, 0}},
        {"surrogate(round(x), mul(x, 2))", {0.3, 1, 2, 3}, {2, 2, 2, 2}},
        {"mul(x, surrogate(x, 0))", {1, 2, 3, 4}, {1, 2, 3, 4}},
        {"cast(cast(mul(x, 3), f16), f64)", {1, 2, 3, 4}, {3, 3, 3, 3}},
        {"select(lt(x, 0), exp(x), x)", {1000, 1, 0, -INFINITY}, {1, 1, 1, 0}},
        {"call(\"weir\", \"determinant\", [reshape(x, [1, 2, 2])], [f64[1]])",
         {1, 2, 2, 4},
         {4, -2, -2, 1}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ir_graph *g = test_parse_graph("input x: f64[4] y = %s output y", cases[i].text);
        expect_slopes(g, g->outputs.items[0].value, cases[i].x, cases[i].expected, cases[i].text);
    }
    ir_graph *g = test_parse_graph("input x: f64[4] output x");
    expect_slopes(g, nn_softplus(g, g->inputs.items[0]), (double[]){-1000, 0, 1000, log(3)},
                  (double[]){0, 0.5, 1, 0.75}, "softplus");
    g = test_parse_graph("input x: f64[4] output y = reshape(x, [2, 2])");
    const ir_node *y = nn_softmax(g, g->outputs.items[0].value, 1);
    y = ir_select(g, ir_binary(g, IR_EQ, y, y), y, ir_full_like(g, y, 0));
    expect_slopes(g, nn_pick(g, y, 1, ir_size(g, 0)), (double[]){-INFINITY, -INFINITY, 1, 1},
                  (double[]){0, 0, 0.25, -0.25}, "a row that is all masked");
    g = test_parse_graph("input x: f64[4] output x");
    const ir_node *x = g->inputs.items[0];
    expect_slopes(g, ir_binary(g, IR_ADD, nn_asinh(g, x), nn_sign(g, x)),
                  (double[]){-0.75, 0, 0.75, 2.4}, (double[]){0.8, 1, 0.8, 1 / 2.6},
                  "asinh and sign");
}

TEST(what_has_no_gradient_is_named)
{
    static const struct {
        const char *text, *words;
    } cases[] = {
        {"y = bitcast(and(bitcast(x, u32), 4294901760), f32)",
         "from the bits of another has no gradient"},
        {"y = cast(cast(x, f8e4m3fn), f32)", "from the bits of another has no gradient"},
        {"y = call(\"acme\", \"Twist\", [x], [f32[1, 4]])",
         "\"Twist\" of domain \"acme\" has no gradient"},
        {"y = matmul(x, broadcast(f32(1), [1, 4, 8]), packed = 2)", "already packed"},
        {"y = loop i < 2 carry h = x { s = call(\"weir\", \"seed\", [], [u64]) yield mul(h, "
         "broadcast(cast(s, f32), [1, 4])) }",
         "unseeded random numbers"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ir_graph *g = test_parse_graph(
            "input x: f32[1, 4] origin \"node 7\" %s output z = reduce(y, add, [0, 1])",
            cases[i].text);
        weir_value x = weir_graph_input(g, 0, NULL), gradient = x;
        weir_grad(g, weir_graph_output(g, 0, NULL), &x, 1, &gradient);
        assert_null(gradient);
        ASSERT_FAILS(weir_graph_status(g), WEIR_UNSUPPORTED, cases[i].words);
        ASSERT_FAILS(weir_graph_status(g), WEIR_UNSUPPORTED, "node 7");
        weir_graph_free(g);
    }
}

TEST(misuse_is_explained)
{
    static const char *const words[] = {"must be a float scalar", "must be floats", "be watched",
                                        "is NULL"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        ir_graph *g = test_parse_graph(
            "input x: f32[4], k: i32 e = exp(x) output e, y = reduce(e, add, [0])");
        assert_null(weir_graph_input(g, 2, NULL));
        weir_value x = i == 2 ? weir_graph_output(g, 0, NULL) : weir_graph_input(g, i == 1, NULL);
        weir_grad(g, weir_graph_output(g, i == 3 ? 2 : i != 0, NULL), &x, 1, &x);
        ASSERT_FAILS(weir_graph_status(g), WEIR_INVALID_ARGUMENT, words[i]);
        weir_graph_free(g);
    }
}

/* Whatever runs forward must run backward, at the same awkward sizes. */
TEST(random_graphs_have_gradients_of_the_right_sizes)
{
    enum { SEEDS = 300 };
    int differentiated = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        random_graph *r = random_graph_new(seed);
        const random_case *c = random_graph_case(r, (int)(seed % 3));
        ir_graph *g = random_graph_symbolic(r);
        const ir_node *y = ir_scalar(g, WEIR_F64, 0), *x = NULL, *gradient;
        for (size_t i = 0; i < g->outputs.count; i++) {
            const ir_node *value = ir_cast(g, g->outputs.items[i].value, WEIR_F64);
            y = ir_binary(g, IR_ADD, y, ir_reduce(g, value, IR_ADD, nn_axis_range(0, value->rank)));
        }
        size_t outputs = 0;
        weir_tensor *got[RANDOM_MAX_OUTPUTS], *like[RANDOM_MAX_OUTPUTS];
        for (size_t i = 0; i < g->inputs.count && outputs < RANDOM_MAX_OUTPUTS; i++) {
            x = g->inputs.items[i];
            if (!dtype_is_float(x->dtype))
                continue;
            ir_gradient(g, y, &x, 1, &gradient);
            g->outputs.count = outputs;
            ir_add_output(g, "gradient", gradient);
            like[outputs++] = c->inputs[i];
        }
        if (outputs && !(g->error && strstr(weir_status_message(g->error), "has no gradient"))) {
            weir_status status = ir_failed(g) ? status_copy(g->error) : ir_verify(g);
            status = status ? status : ir_evaluate(g, c->inputs, c->input_count, got);
            ASSERT_OK(status_context(status, "with seed %d", (int)seed));
            for (size_t i = 0; i < outputs; i++) {
                assert_int_equal(weir_tensor_byte_count(got[i]), weir_tensor_byte_count(like[i]));
                weir_tensor_release(got[i]);
            }
            differentiated++;
        }
        random_graph_free(r);
    }
    assert_in_range(differentiated, SEEDS * 2 / 3, SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_and_theirs_match_finite_differences),
        cmocka_unit_test(the_cases_have_every_primitive_of_floats),
        cmocka_unit_test(corners_have_the_stated_slopes),
        cmocka_unit_test(what_has_no_gradient_is_named),
        cmocka_unit_test(misuse_is_explained),
        cmocka_unit_test(random_graphs_have_gradients_of_the_right_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
