/* The table of cases, and their graphs and inputs. */
#include "tests/ir/gradient_cases.h"

#include "ir/grad.h"
#include "ir/nn.h"
#include "tests/ir/parse_graph.h"

#define X "input x: f64[n, 3] "
#define XY "input x: f64[n, 3], y: f64[n, 3] "
#define PLACES(count, dims, limit) \
    " k = reshape(sub(rem(mul(iota(" count "), iota(" count ")), " limit "), 1), [" dims "]) "

/* clang-format off */
const gradient_case gradient_cases[] = {
    {"arithmetic", XY "output z = div(mul(sub(x, y), add(neg(x), abs(y))), add(mul(y, y), 1))", "n=2"},
    {"remainders", XY "output z = rem(mul(x, 5), add(abs(y), 0.5))", "n=3"},
    {"extremes", XY "output z = mul(add(min(x, y), max(x, 0.2)), max(x, x))", "n=3"},
    {"powers", XY "output z = add(pow(add(abs(x), 0.1), y), add(pow(x, 3), pow(mul(y, 0), 0)))", "n=2"},
    {"angles", XY "output z = mul(atan2(x, y), add(sin(x), cos(y)))", "n=2"},
    {"steps", X "output z = mul(x, add(add(floor(x), round(x)), cast(cast(x, i32), f64)))", "n=3"},
    {"logarithms", X "p = exp(x) output z = mul(add(log(add(p, 2)), log1p(p)), sqrt(p))", "n=2"},
    {"saturating functions", X "output z = mul(add(tanh(x), erf(x)), copy(logistic(x)))", "n=2"},
    {"a selection hides what is not finite", XY "output z = select(lt(x, 0), y, add(log(x), sqrt(mul(x, exp(y)))))", "n=3"},
    {"a value that is watched", X "output z = mul(surrogate(x, x), x)", "n=2"},
    {"an input that is not used", XY "output z = exp(x)", "n=2"},
    {"reshapes and transposes", "input x: f64[n, 2, 3] output z = exp(transpose(reshape(x, [3, n, 2]), [1, 2, 0]))", "n=2"},
    {"a broadcast", "input x: f64[n, 1, 1] output z = exp(broadcast(x, [2, n, 3, n]))", "n=2"},
    {"broadcasts that only the run knows", "input x: f64[a, b], y: f64[c, d] output z = mul(broadcast(x, [c, d]), y)", "a=1 b=3 c=2 d=3"},
    {"a broadcast to nothing", "input x: f64[a], y: f64[c] output z = mul(broadcast(x, [c]), y)", "a=1 c=0"},
    {"slices", "input x: f64[n, 7] output z = exp(slice(x, [n - 1, 1], [n / 2, 2], [-2, 3]))", "n=5"},
    {"a slice with a long step", "input x: f64[40] output z = exp(slice(x, [38], [3], [-18]))", ""},
    {"an empty slice", "input x: f64[n] output z = concat([exp(x), slice(x, [7], [n / 9], [2])], 0)", "n=3"},
    {"padding", X ", fill: f64 output z = exp(pad(x, fill, [1, 0], [n, 2]))", "n=2"},
    {"a concatenation", XY "output z = exp(concat([x, y, x], 0))", "n=2"},
    {"windows that overlap", "input x: f64[n, 8] output z = exp(window(window(x, 0, 2, 1, 1), 1, 3, 2, 2))", "n=3"},
    {"windows with gaps", "input x: f64[n] output z = exp(window(x, 0, 2, 3, 1))", "n=9"},
    {"long windows", "input x: f64[n, 2] output z = exp(window(x, 0, 17, 2, 1))", "n=22"},
    {"a gather that repeats", X PLACES("15", "5, 3", "4") "output z = exp(gather(x, k, 0))", "n=3"},
    {"a scatter that sums", X ", u: f64[5, 3]" PLACES("15", "5, 3", "4") "output z = exp(scatter(x, k, u, add, 0))", "n=3"},
    {"a scatter that writes over itself", X ", u: f64[5, 3]" PLACES("15", "5, 3", "4") "output z = exp(scatter(x, k, u, copy, 0))", "n=3"},
    {"a scatter that multiplies", X ", u: f64[5, 3]" PLACES("15", "5, 3", "4") "output z = scatter(x, k, u, mul, 0)", "n=3"},
    {"scatters of extremes", X ", u: f64[5, 3]" PLACES("15", "5, 3", "4") "output z = mul(scatter(x, k, u, min, 0), scatter(x, k, u, max, 0))", "n=3"},
    {"sums and products", "input x: f64[n, 2, 3] output z = mul(reduce(x, add, [0, 2]), reduce(x, mul, [0, 2]))", "n=2"},
    {"extremes of rows", X "output z = mul(reduce(x, max, [1]), reduce(concat([x, x], 1), min, [1]))", "n=4"},
    {"a pool whose windows overlap", "input x: f64[1, 2, h, 6] p = pad(x, -inf, [0, 0, 1, 1], [0, 0, 1, 0]) output z = reduce(window(window(p, 2, 3, 2, 1), 3, 3, 1, 1), max, [4, 5])", "h=6"},
    {"a pool whose windows have gaps, and equal winners", "input x: f64[2, n] y = concat([x, x], 1) output z = reduce(window(y, 1, 3, 4, 1), min, [2])", "n=2"},
    {"a pool with dilated windows", "input x: f64[n] output z = reduce(window(x, 0, 2, 1, 2), max, [1])", "n=6"},
    {"a convolution of whole vectors", "input x: f64[1, 2, v, 16], w: f64[2, 2, 16, 1] output z = tanh(conv(x, w, stride = [1, 2], low = [0, 1]))", "v=2"},
    {"the place of an extreme", X "output z = mul(reduce(x, add, [1]), cast(argreduce(x, max, 1), f64))", "n=4"},
    {"a softmax, whose powers have another use", X "p = exp(sub(x, broadcast(reshape(reduce(x, max, [1]), [n, 1]), [n, 3]))) y = mul(p, broadcast(reshape(div(broadcast(f64(1), [n]), reduce(p, add, [1])), [n, 1]), [n, 3])) output z = add(select(lt(x, 0), y, x), p)", "n=3"},
    {"running sums and products", X "output z = mul(cumulate(x, add, 0), cumulate(x, mul, 1))", "n=3"},
    {"running extremes", X "output z = mul(cumulate(x, max, 0), cumulate(x, min, 0))", "n=5"},
    {"a matrix product", "input a: f64[2, m, k], b: f64[2, k, 2] output z = tanh(matmul(a, b))", "m=3 k=4"},
    {"a product of transposes", "input a: f64[k, m], b: f64[2, k] output z = tanh(matmul(transpose(a, [1, 0]), mul(transpose(b, [1, 0]), 2)))", "m=3 k=4"},
    {"a convolution", "input x: f64[n, h, 4, 2], w: f64[3, 2, 2, 3] output z = tanh(conv(x, w, low = [1, 0], high = [1, 1]))", "n=2 h=3"},
    {"a strided convolution that leaves a rest", "input x: f64[1, h, v, 2], w: f64[3, 1, 2, 2] output z = tanh(conv(x, w, stride = [2, 3], low = [1, 0]))", "h=5 v=5"},
    {"a dilated convolution in groups", "input x: f64[n, v, 4], w: f64[2, 2, 6] output z = tanh(conv(x, w, dilation = [3], groups = 2, high = [4]))", "n=2 v=4"},
    {"a transposed convolution that crops", "input x: f64[1, v, 2], w: f64[3, 2, 2] output z = tanh(conv(x, w, input_dilation = [2], stride = [3], low = [-1], high = [2]))", "v=6"},
    {"a depthwise convolution", "input x: f64[n, 3, 3, 3], w: f64[2, 2, 1, 3] output z = tanh(conv(x, w, groups = 3, stride = [1, 2], low = [1, 1]))", "n=2"},
    {"a convolution of a volume", "input x: f64[1, 3, 2, 3, 1], w: f64[2, 2, 2, 1, 2] output z = tanh(conv(x, w))", ""},
    {"a convolution of padding alone", "input x: f64[1, v, 1], w: f64[1, 1, 2] output z = conv(x, w, low = [2])", "v=0"},
    {"determinants", "input x: f64[2, n, n] d = call(\"weir\", \"determinant\", [x], [f64[2]]) output z = d", "n=3"},
    {"a branch that is taken", XY "c = lt(reduce(abs(x), add, [0, 1]), 99) z = if c { yield mul(exp(x), y) } else { yield x } output w = mul(z, exp(x))", "n=2"},
    {"the other branch, of another size", XY "c = lt(reduce(abs(x), add, [0, 1]), 0) z = if c { yield log(x) } else { yield concat([x, sin(y)], 0) } output w = exp(z)", "n=2"},
    {"a recurrence", "input x: f64[t, 2], w: f64[2, 2], h0: f64[1, 2] last, all = loop i < t carry h = h0 { next = tanh(add(matmul(h, w), slice(x, [i, 0], [1, 2], [1, 1]))) yield next, next } output z = concat([last, reshape(all, [t, 2])], 0)", "t=4"},
    {"a loop that never runs", "input x: f64[t, 2], h0: f64[1, 2] last = loop i < t carry h = h0 { yield mul(h, slice(x, [i, 0], [1, 2], [1, 1])) } output z = exp(last)", "t=0"},
    {"a loop that reads backward, and a window that moves", "input x: f64[t] a, b = loop i < t - 1 carry s = f64[1](1) carry u = f64[2](1, 2) { yield sin(mul(s, slice(x, [t - 1 - i], [1], [1]))), mul(u, slice(x, [i], [2], [1])) } output z = concat([a, b], 0)", "t=4"},
    {"a loop that stops early", "input x: f64[2] go, last, all = loop i < 9 while go = bool(true) carry h = x { yield lt(dims(i64, i), 2), sin(mul(h, x)), h } output z = all", ""},
    {"a loop whose value grows", "input x: f64[n] last = loop i < 3 carry h = x varying [0] { yield concat([sin(h), mul(x, slice(h, [i], [n], [1]))], 0) } output z = last", "n=1"},
    {"a branch in a loop in a loop", XY "last = loop i < 2 carry h = x { inner = loop j < i + 1 carry u = h { v = if lt(dims(i64, j), 1) { yield mul(u, y) } else { yield tanh(add(u, h)) } yield v } yield inner } output z = last", "n=1"},
};
/* clang-format on */

const size_t gradient_case_count = COUNT_OF(gradient_cases);

/* Weights that differ from place to place, so that no misplaced gradient goes unseen. */
static const ir_node *weighted_sum(ir_graph *g, const ir_node *x)
{
    x = nn_merge_axes(g, x, 0, x->rank);
    const ir_node *places =
        nn_with_scalar(g, IR_ADD, ir_cast(g, ir_iota(g, x->dims[0]), WEIR_F64), 0.5);
    return ir_reduce(g, ir_binary(g, IR_MUL, x, ir_unary(g, IR_SIN, places)), IR_ADD, 1);
}

static weir_tensor *make_input(const gradient_case *c, const ir_node *input, uint64_t *seed)
{
    int64_t dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++) {
        const expr *dim = input->dims[axis];
        dims[axis] =
            expr_is_constant(dim) ? dim->value : strtoll(strstr(c->sizes, dim->name) + 2, NULL, 10);
    }
    weir_tensor *tensor;
    ASSERT_OK(weir_tensor_create(WEIR_F64, input->rank, dims, &tensor));
    double *values = weir_tensor_data(tensor);
    for (size_t i = 0; i < weir_tensor_byte_count(tensor) / sizeof *values; i++)
        values[i] = (double)random_between(seed, -1500000, 1500000) * 1e-6;
    return tensor;
}

gradient_trial gradient_trial_new(const gradient_case *c, int order)
{
    gradient_trial t = {.g = test_parse_graph("%s", c->text)};
    ir_graph *g = t.g;
    t.input_count = g->inputs.count;
    const ir_node *y = weighted_sum(g, g->outputs.items[0].value), *gradients[GRADIENT_MAX_PORTS];
    ir_gradient(g, y, g->inputs.items, t.input_count, gradients);
    if (order == 2) {
        y = ir_scalar(g, WEIR_F64, 0);
        for (size_t i = 0; i < t.input_count; i++)
            y = ir_binary(g, IR_ADD, y, weighted_sum(g, gradients[i]));
        ir_gradient(g, y, g->inputs.items, t.input_count, gradients);
    }
    g->outputs.count = 0;
    ir_add_output(g, "y", y);
    uint64_t seed = 1;
    for (size_t i = 0; i < t.input_count; i++) {
        ir_add_output(g, "gradient", gradients[i]);
        t.inputs[i] = make_input(c, g->inputs.items[i], &seed);
    }
    ASSERT_OK(status_context(ir_failed(g) ? status_copy(g->error) : ir_verify(g), "in %s", c->why));
    return t;
}

void gradient_trial_release(const gradient_trial *t, weir_tensor **outputs)
{
    for (size_t i = 0; i <= t->input_count; i++)
        weir_tensor_release(outputs[i]);
}

void gradient_trial_free(gradient_trial *t)
{
    for (size_t i = 0; i < t->input_count; i++)
        weir_tensor_release(t->inputs[i]);
    weir_graph_free(t->g);
}
