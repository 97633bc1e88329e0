/* The graph passes keep a graph's meaning, and leave what the schedules expect. */
#include "passes/constants.h"
#include "passes/optimize.h"

#include "ir/eval.h"
#include "ir/rewrite.h"
#include "passes/fuse.h"
#include "passes/winograd.h"
#include "tests/ir/parse_graph.h"
#include "tests/ir/random_graph.h"

static const layout_options layouts[] = {{.vector_bytes = 16, .panel_vectors = 2},
                                         {.vector_bytes = 32, .panel_vectors = 2},
                                         {.vector_bytes = 64, .panel_vectors = 4},
                                         {.is_for_gpu = true}};

TEST(random_graphs_keep_their_values)
{
    for (uint64_t seed = 1000; seed < 1150; seed++) {
        random_graph *r = random_graph_new(seed);
        const random_case *c = random_graph_case(r, (int)(seed % 3));
        arena *a = arena_new_root();
        ir_graph *g = ir_clone(a, seed % 2 ? c->fixed : random_graph_symbolic(r), NULL);

        /* The second round takes weights that are already packed, as IR text may hold them. */
        for (uint64_t round = 0; round < 2; round++) {
            g = optimize(g, &layouts[(seed + round) % COUNT_OF(layouts)], NULL);
            ASSERT_OK(status_copy(g->error));
            ASSERT_OK(ir_verify(g));
            ASSERT_OK(random_case_check(c, g));
        }
        arena_free(a);
        random_graph_free(r);
    }
}

/* Zeros of either sign, and ones, on either side: only some of these are identities. */
TEST(constants_that_resemble_identities_keep_every_bit)
{
    static const char *const ops[] = {"add", "sub", "mul", "div", "pow"};
    static const char *const constants[] = {"0", "-0.0", "1", "-1"};
    float values[] = {0, -0.0f, 2, -4};
    weir_tensor *x, *expected, *got;
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 1, (int64_t[]){COUNT_OF(values)}, values, &x));
    for (size_t i = 0; i < 2 * COUNT_OF(ops) * COUNT_OF(constants); i++) {
        const char *op = ops[i / 2 / COUNT_OF(constants)], *pair = i % 2 ? "x, c" : "c, x";
        const char *c = constants[i / 2 % COUNT_OF(constants)];
        ir_graph *g = test_parse_graph(
            "input x: f32[n] c = broadcast(f32[1](%s), [n]) output y = %s(%s)", c, op, pair);
        ASSERT_OK(ir_evaluate(g, &x, 1, &expected));
        ASSERT_OK(ir_evaluate(optimize(ir_clone(g->shared, g, NULL), layouts, NULL), &x, 1, &got));
        if (memcmp(weir_tensor_data(got), weir_tensor_data(expected), sizeof values) != 0)
            fail_msg("%s(%s) has changed, for c = %s", op, pair, c);
        weir_tensor_release(expected);
        weir_tensor_release(got);
        weir_graph_free(g);
    }
    weir_tensor_release(x);
}

/* Each group as the ops that it computes at run time, but for reshapes, broadcasts and literals. */
static const char *describe_kernels(ir_graph *source)
{
    arena *a = source->shared;
    ir_graph *g = optimize(ir_clone(a, source, NULL), &layouts[1], NULL);
    ASSERT_OK(status_copy(g->error));
    fusion fused = fuse(a, g, model_data_bytes(g));
    buffer text = {.arena = a};
    for (size_t i = 0; i < fused.groups.count; i++) {
        fusion_group *group = fused.groups.items[i];
        choose_winograd(a, g, group, layouts[1].vector_bytes);
        buffer_printf(&text, "%s%s:", i ? "; " : "",
                      group->transformed_weights    ? "winograd"
                      : group->kind == GROUP_ROW    ? "rows"
                      : group->kind == GROUP_ANCHOR ? "anchor"
                                                    : "map");
        for (size_t j = 0; j < group->members.count; j++) {
            const ir_node *node = group->members.items[j];
            if (!node->constant && node->op != IR_RESHAPE && node->op != IR_BROADCAST)
                buffer_printf(&text, " %s", ir_op_name(node->op));
        }
    }
    return buffer_text(&text);
}

TEST(a_reduction_of_everything_reads_in_stored_order)
{
    ir_graph *g = test_parse_graph("input x: f32[2, n, 3] t = reshape(transpose(x, [1, 0, 2]), "
                                   "[n, 6]) output y = reduce(t, add, [0, 1])");
    assert_null(strstr(describe_kernels(g), "transpose"));

    float values[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    weir_tensor *x, *sum;
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 3, (int64_t[]){2, 2, 3}, values, &x));
    ASSERT_OK(ir_evaluate(optimize(ir_clone(g->shared, g, NULL), layouts, NULL), &x, 1, &sum));
    assert_true(*(const float *)weir_tensor_data(sum) == 78);
    weir_tensor_release(sum);
    weir_tensor_release(x);
    weir_graph_free(g);
}

/* Weights that differ from element to element, without spelling them out. */
#define WEIGHTS(count, dims) "reshape(cast(iota(" #count "), f32), " dims ")"

TEST(patterns_become_the_fewest_kernels)
{
    static const struct {
        const char *why, *text, *kernels;
    } cases[] = {
        {"a chain of maps", "input x: f32[n, 8] output y = mul(exp(neg(x)), x)",
         "map: neg exp mul"},
        {"a value that two kernels need is stored once",
         "input x: f32[n] e = exp(x) output a = neg(e), b = abs(e)",
         "map: exp; map: neg; map: abs"},
        {"a broadcast does not repeat its operand's work",
         "input x: f32[n, 8], b: f32[8] output y = add(x, broadcast(exp(b), [n, 8]))",
         "map: exp; map: add"},
        {"a broadcast between named sizes does not end a kernel",
         "input x: f32[n], y: f32[m] size both = broadcast(n, m)"
         " output z = add(broadcast(neg(x), [both]), broadcast(y, [both]))",
         "map: neg add"},
        {"softmax is one pass over each row",
         "input x: f32[n, m] e = exp(sub(x, broadcast(reshape(reduce(x, max, [1]), [n, 1]), [n, "
         "m])))"
         "output y = div(e, broadcast(reshape(reduce(e, add, [1]), [n, 1]), [n, m]))",
         "rows: reduce sub exp reduce div"},
        {"a sum of rows that is spread over columns is no row pattern",
         "input x: f32[n, n] output y = sub(x, broadcast(reduce(x, add, [1]), [n, n]))",
         "map: reduce; map: sub"},
        {"an epilogue may use the product twice",
         "input x: f32[n, 8], r: f32[n, 40] p = matmul(x, " WEIGHTS(
             320, "[8, 40]") ")"
                             "output y = add(mul(p, logistic(p)), r)",
         "anchor: matmul logistic mul add"},
        {"attention reads its operands in place and scales afterwards",
         "input q: f32[s, 4, 16], k: f32[s, 4, 16]"
         "output y = matmul(mul(transpose(q, [1, 0, 2]), 0.3), mul(transpose(k, [1, 2, 0]), 0.3))",
         "anchor: transpose transpose matmul mul"},
        {"heads are merged by the store",
         "input p: f32[4, s, s], v: f32[4, s, 16]"
         "output y = reshape(transpose(matmul(p, v), [1, 0, 2]), [s, 64])",
         "anchor: matmul"},
        {"the pieces of a concat are written in place",
         "input x: f32[n, 8], w: f32[8, 8] output y = concat([abs(matmul(x, w)), neg(x)], 1)",
         "map: neg; anchor: matmul abs"},
        {"transposes cancel across an activation and a pool",
         "input x: f32[1, 9, 9, 16] w = " WEIGHTS(
             2304,
             "[3, 3, 16, 16]") "a = max(transpose(conv(x, w), [0, 3, 1, 2]), 0)"
                               "p = reduce(window(window(a, 2, 3, 1, 1), 3, 3, 1, 1), max, [4, 5])"
                               "output y = conv(transpose(p, [0, 2, 3, 1]), w)",
         "anchor: conv max; map: window window reduce; anchor: conv"},
        {"a wide 3x3 convolution",
         "input x: f32[1, h, w, 32] output y = abs(conv(x, " WEIGHTS(9216, "[3, 3, 32, 32]") "))",
         "winograd: conv abs"},
        {"a transposed convolution multiplies no inserted zeros",
         "input x: f32[1, 50, 16] output y = conv(x, " WEIGHTS(
             1024, "[4, 16, 16]") ", input_dilation = [2], low = [2], high = [2])",
         "anchor: conv; anchor: conv"},
        {"zeros around an image join the convolution's own",
         "input x: f32[1, 9, 9, 16] p = pad(pad(x, 0, [0, 1, 0, 0], [0, 0, 0, 0]), 0, [0, 0, 0, "
         "0], "
         "[0, 0, 2, 0]) output y = conv(p, " WEIGHTS(2304, "[3, 3, 16, 16]") ")",
         "anchor: conv"},
        {"a shuffle keeps its channels last",
         "input x: f32[n, h, w, 2, 8] s = reshape(transpose(x, [0, 4, 3, 1, 2]), [n, 16, h, w])"
         "output y = transpose(neg(s), [0, 2, 3, 1])",
         "map: transpose neg"},
        {"an upsampled image keeps its channels last",
         "input x: f32[n, h, w, 8] t = reshape(transpose(x, [0, 3, 1, 2]), [n, 8, h, w, 1])"
         "u = reshape(broadcast(t, [n, 8, h, w, 2]), [n, 8, h, 2 * w])"
         "output y = transpose(neg(u), [0, 2, 3, 1])",
         "map: neg"},
        {"so does one whose sizes are equal only by a check",
         "input x: f32[n, h, w, 8], z: f32[n, a, b, 8]"
         "t = add(reshape(transpose(x, [0, 3, 1, 2]), [n, 8, a, b]), transpose(z, [0, 3, 1, 2]))"
         "output y = transpose(t, [0, 2, 3, 1])",
         "map: add"},
        {"a wide pool takes one axis at a time",
         "input x: f32[1, h, w, 8]"
         "output y = reduce(window(window(x, 1, 5, 1, 1), 2, 5, 1, 1), max, [4, 5])",
         "map: window reduce; map: window reduce"},
        {"a table that many heads read is transposed once",
         "input x: f32[s, 4, 16], t: f32[16, 1, s]"
         "output y = mul(x, broadcast(transpose(t, [2, 1, 0]), [s, 4, 16]))",
         "map: transpose; map: mul"},
        {"an inverse STFT is one convolution",
         "input x: f32[1, 50, 16] output y = conv(x, " WEIGHTS(
             4096, "[256, 16, 1]") ", input_dilation = [128], low = [255], high = [255])",
         "anchor: conv"},
        {"an output is transposed before it is enlarged",
         "input x: f32[4, 8], i: i64[40, 1] t = transpose(x, [1, 0])"
         "output y = neg(gather(t, broadcast(i, [40, 4]), 0))",
         "map: transpose; map: gather neg"},
        {"one token's slice comes before the work for it",
         "input x: f32[b, s, 8] p = reshape(matmul(reshape(x, [b * s, 8]), " WEIGHTS(
             64,
             "[8, 8]") "), [b, s, 8]) output y = slice(neg(p), [0, 0, 0], [b, 1, 8], [1, 1, 1])",
         "anchor: slice matmul neg"},
        {"rows are not gathered through a transpose",
         "input x: f32[50, 8] size n = 2 size m = 200 t = reshape(transpose(x, [1, 0]), [n, m])"
         "output y = sub(t, broadcast(reshape(reduce(mul(t, t), max, [1]), [n, 1]), [n, m]))",
         "map: transpose; rows: mul reduce sub"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ir_graph *g = test_parse_graph("%s", cases[i].text);
        const char *kernels = describe_kernels(g);
        if (strcmp(kernels, cases[i].kernels) != 0)
            fail_msg("%s: got \"%s\"", cases[i].why, kernels);
        weir_graph_free(g);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_keep_their_values),
        cmocka_unit_test(constants_that_resemble_identities_keep_every_bit),
        cmocka_unit_test(a_reduction_of_everything_reads_in_stored_order),
        cmocka_unit_test(patterns_become_the_fewest_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
