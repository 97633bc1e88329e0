/* Matrix products and convolutions that are large or odd enough to reach every path of their
 * schedules. The elements are small whole numbers, so a direct sum of products must be exact. */
#include "ir/eval.h"
#include "ir/nn.h"
#include "tests/codegen/example.h"
#include "tests/codegen/host_targets.h"
#include "tests/codegen/tile_ranges.h"
#include "tests/runtime/test.h"

#include <math.h>

enum { MAX_INPUTS = 3 };

typedef struct {
    ir_graph *g;
    bool symbolic;
    uint64_t seed;
    weir_tensor *inputs[MAX_INPUTS];
    size_t input_count;
    float tolerance; /* of the largest finite magnitude */
} trial;

/* An input, whose sizes are symbols along the axes in `may_vary`, or else a constant. */
static const ir_node *operand(trial *t, int rank, const int64_t *sizes, uint32_t may_vary,
                              bool is_constant)
{
    weir_tensor *tensor;
    ASSERT_OK(weir_tensor_create(WEIR_F32, rank, sizes, &tensor));
    float *data = weir_tensor_data(tensor);
    for (size_t i = 0; i < weir_tensor_byte_count(tensor) / sizeof *data; i++)
        data[i] = (float)random_between(&t->seed, -3, 3);
    if (is_constant) {
        const ir_node *constant = ir_const(t->g, WEIR_F32, rank, sizes, data);
        weir_tensor_release(tensor);
        return constant;
    }

    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        dims[axis] =
            t->symbolic && may_vary >> axis & 1
                ? ir_named_dim(t->g, arena_printf(t->g->arena, "n%lld", (long long)sizes[axis]))
                : ir_size(t->g, sizes[axis]);
    t->inputs[t->input_count] = tensor;
    return ir_input(t->g, arena_printf(t->g->arena, "x%zu", t->input_count++), WEIR_F32, rank,
                    dims);
}

static bool agrees(const weir_tensor *got, const weir_tensor *expected, float tolerance)
{
    size_t count = weir_tensor_byte_count(expected) / sizeof(float);
    const float *a = weir_tensor_data(got), *b = weir_tensor_data(expected);
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = isfinite(b[i]) ? fmaxf(largest, b[i]) : largest;
    bool same = weir_tensor_byte_count(got) == weir_tensor_byte_count(expected);
    for (size_t i = 0; i < count && same; i++)
        same = a[i] == b[i] || (isnan(a[i]) && isnan(b[i])) ||
               fabsf(a[i] - b[i]) <= tolerance * largest;
    return same;
}

static void expect_evaluated(trial *t, const ir_node *product, const char *why)
{
    int64_t columns = expr_is_constant(product->dims[product->rank - 1])
                          ? product->dims[product->rank - 1]->value
                          : 1;
    const ir_node *bias = operand(t, 1, &columns, 0, true);
    ir_add_output(t->g, "y", ir_unary(t->g, IR_ABS, nn_binary(t->g, IR_ADD, product, bias)));
    weir_tensor *expected;
    ASSERT_OK(ir_evaluate(t->g, t->inputs, t->input_count, &expected));

    cpu_target targets[MAX_HOST_TARGETS];
    for (size_t i = 0, count = host_targets(targets); i < count; i++) {
        weir_program *program;
        weir_tensor *got;
        ASSERT_OK(load_for_target(t->g, &targets[i], &program));
        ASSERT_OK(weir_call(NULL, program, t->inputs, t->input_count, &got, 1));
        ASSERT_OK(check_tile_ranges(program, t->inputs, &got));
        if (!agrees(got, expected, t->tolerance))
            fail_msg("%s, with %s sizes and %d-byte vectors", why,
                     t->symbolic ? "symbolic" : "fixed", targets[i].vector_bytes);
        weir_tensor_release(got);
        weir_program_release(program);
    }
    weir_tensor_release(expected);
    for (size_t i = 0; i < t->input_count; i++)
        weir_tensor_release(t->inputs[i]);
}

static trial new_trial(void **state, bool symbolic)
{
    const example *e = *state;
    return (trial){.g = ir_graph_new(e->arena, NULL), .symbolic = symbolic};
}

typedef enum { WEIGHTS, PLAIN, TRANSPOSED } right_operand;

static void matrix_products_are_exact(void **state)
{
    static const struct {
        const char *why;
        int64_t batch, m, k, n;
        right_operand right;
    } cases[] = {
        {"one full register tile", 1, 6, 32, 16, WEIGHTS},
        {"a tail on every side", 1, 7, 33, 17, WEIGHTS},
        {"one row, and a last group of panels that is short", 1, 1, 67, 331, WEIGHTS},
        {"several blocks of rows", 1, 611, 21, 24, WEIGHTS},
        {"a depth that does not fit the cache", 1, 75, 9001, 70, WEIGHTS},
        {"an empty sum leaves only the bias", 1, 3, 0, 5, WEIGHTS},
        {"weights for each of a batch", 3, 1, 19, 50, WEIGHTS},
        {"packing at run time", 2, 263, 37, 83, PLAIN},
        {"packing a deep operand at run time", 1, 13, 5003, 19, PLAIN},
        {"transposing at run time", 3, 29, 35, 67, TRANSPOSED},
        {"transposing in slices", 1, 9, 1301, 150, TRANSPOSED},
        {"transposing less than a square", 2, 5, 3, 2, TRANSPOSED},
        {"one row, along a matrix where it lies", 2, 1, 37, 203, PLAIN},
        {"one row, down its columns", 1, 1, 37, 203, TRANSPOSED},
        {"one row, and an empty sum", 1, 1, 0, 5, PLAIN},
        {"one column of weights", 1, 75, 21, 1, WEIGHTS},
        {"one column for each of a batch", 3, 19, 40, 1, PLAIN},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        trial t = new_trial(state, i % 2);
        int64_t batch = cases[i / 2].batch, m = cases[i / 2].m, k = cases[i / 2].k,
                n = cases[i / 2].n;
        right_operand kind = cases[i / 2].right;
        const ir_node *a = operand(&t, 3, (int64_t[]){batch, m, k}, kind == WEIGHTS ? 2 : 7, false);
        const ir_node *b =
            kind == TRANSPOSED
                ? nn_move_axis(t.g, operand(&t, 3, (int64_t[]){batch, n, k}, 7, false), 1, 2)
                : operand(&t, 3, (int64_t[]){batch, k, n}, 7, kind == WEIGHTS);
        expect_evaluated(&t, ir_matmul(t.g, a, b), cases[i / 2].why);
    }
}

static void convolutions_are_exact(void **state)
{
    static const struct {
        const char *why;
        int64_t batch, height, width, channels, filters, groups;
        int64_t taps, stride, dilation, input_dilation, low, high;
    } cases[] = {
        {"blocks of rows that span images", 2, 17, 19, 20, 24, 1, 3, 1, 1, 1, 1, 1},
        {"a stem, whose taps merge into runs", 1, 23, 29, 3, 17, 1, 7, 2, 1, 1, 3, 3},
        {"pointwise", 2, 5, 7, 33, 65, 1, 1, 1, 1, 1, 0, 0},
        {"pointwise with a stride", 1, 9, 11, 16, 32, 1, 1, 2, 1, 1, 0, 0},
        {"one output pixel", 1, 3, 3, 17, 100, 1, 3, 1, 1, 1, 0, 0},
        {"groups, dilated", 1, 11, 13, 12, 27, 3, 3, 1, 2, 1, 2, 1},
        {"transposed", 1, 5, 7, 17, 9, 1, 4, 1, 1, 2, 2, 2},
        {"transposed, with phases of unequal length", 2, 4, 5, 6, 10, 2, 5, 1, 1, 3, 3, 5},
        {"transposed, with a convolution for each phase", 1, 5, 7, 9, 17, 1, 4, 1, 1, 2, 2, 2},
        {"transposed, with phases as filters of two lengths", 2, 4, 5, 6, 3, 1, 5, 1, 1, 3, 3, 5},
        {"transposed, with many phases", 1, 3, 2, 4, 17, 1, 18, 1, 1, 9, 11, 4},
        {"transposed, with phases that no tap reaches", 1, 3, 4, 5, 20, 1, 2, 1, 1, 3, 1, 2},
        {"transposed, and padded past its reach", 1, 3, 4, 5, 2, 1, 3, 1, 1, 2, 4, 0},
        {"transposed, with many phases in groups", 1, 3, 2, 6, 4, 2, 10, 1, 1, 9, 9, 7},
        {"so dilated that most taps meet padding", 2, 9, 20, 17, 20, 1, 3, 1, 8, 1, 8, 8},
        {"cropped", 1, 12, 13, 5, 8, 1, 3, 2, 1, 1, -1, -2},
        {"depthwise, with overlapping blocks", 2, 5, 31, 19, 19, 19, 3, 1, 1, 1, 1, 1},
        {"depthwise, strided and dilated", 1, 13, 37, 32, 32, 32, 5, 2, 2, 1, 4, 3},
        {"depthwise, all edge", 1, 2, 3, 8, 8, 8, 7, 1, 1, 1, 3, 3},
        {"depthwise, with inner blocks and no padding", 1, 3, 41, 16, 16, 16, 3, 1, 1, 1, 0, 0},
        {"groups of 2, with a partial vector", 1, 4, 29, 22, 22, 11, 3, 1, 1, 1, 1, 1},
        {"groups of 4, strided", 2, 5, 9, 32, 32, 8, 3, 2, 1, 1, 1, 1},
        {"groups of 8", 1, 3, 5, 24, 24, 3, 3, 1, 1, 1, 1, 1},
        {"depthwise with a multiplier", 1, 6, 7, 5, 10, 5, 3, 1, 1, 1, 1, 1},
        {"groups of 2 with one filter each", 1, 6, 9, 38, 19, 19, 3, 1, 1, 1, 1, 1},
        {"groups of 3 with two filters, strided", 2, 7, 9, 27, 18, 9, 3, 2, 1, 1, 1, 0},
        {"depthwise, in pieces of a long filter", 1, 9, 70, 3, 6, 3, 35, 3, 2, 1, 33, 30},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        __typeof__(cases[0]) c = cases[i / 2];
        trial t = new_trial(state, i % 2);
        const ir_node *x =
            operand(&t, 4, (int64_t[]){c.batch, c.height, c.width, c.channels}, 7, false);
        const ir_node *weights =
            operand(&t, 4, (int64_t[]){c.taps, c.taps, c.channels / c.groups, c.filters}, 0, true);
        ir_conv_axis axis = {c.taps,
                             c.stride,
                             c.dilation,
                             c.input_dilation,
                             ir_size(t.g, c.low),
                             ir_size(t.g, c.high)};
        expect_evaluated(&t, ir_conv(t.g, x, weights, (ir_conv_axis[]){axis, axis}, c.groups),
                         c.why);
    }
}

static void winograd_is_close_and_confines_nan(void **state)
{
    static const struct {
        const char *why;
        int64_t batch, height, width, channels, filters, groups, low, high;
        float poison;
    } cases[] = {
        {"whole patches", 1, 12, 12, 32, 32, 1, 1, 1, 0},
        {"tails everywhere, in several blocks and bundles", 2, 23, 26, 37, 83, 1, 1, 1, 0},
        {"no padding", 1, 13, 15, 32, 40, 1, 0, 0, 0},
        {"padded on one side and cropped on the other", 1, 13, 14, 33, 32, 1, 2, -1, 0},
        {"a NaN reaches only the outputs around it", 1, 14, 13, 32, 35, 1, 1, 1, NAN},
        {"an infinity stays one", 1, 14, 13, 32, 35, 1, 0, 0, INFINITY},
        {"groups", 2, 11, 13, 66, 70, 2, 1, 1, 0},
        {"one or two vectors of channels in each group", 2, 11, 13, 48, 48, 3, 1, 1, NAN},
        {"a few more filters than that", 1, 17, 19, 35, 17, 1, 1, 1, 0},
        {"the small patch, with a NaN", 2, 7, 7, 33, 40, 1, 1, 1, NAN},
        {"the small patch for a wide layer, in groups", 1, 6, 5, 96, 1400, 2, 1, 1, 0},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        __typeof__(cases[0]) c = cases[i / 2];
        trial t = new_trial(state, i % 2);
        t.tolerance = 1e-5f;
        const ir_node *x =
            operand(&t, 4, (int64_t[]){c.batch, c.height, c.width, c.channels}, 7, false);
        ((float *)weir_tensor_data(t.inputs[0]))[(5 * c.width + 4) * c.channels + 7] = c.poison;
        const ir_node *weights =
            operand(&t, 4, (int64_t[]){3, 3, c.channels / c.groups, c.filters}, 0, true);
        ir_conv_axis axis = {3, 1, 1, 1, ir_size(t.g, c.low), ir_size(t.g, c.high)};
        expect_evaluated(&t, ir_conv(t.g, x, weights, (ir_conv_axis[]){axis, axis}, c.groups),
                         c.why);
    }
}

/* They differ only in sizes, so they share code, and each must still get its own. */
static void layers_that_share_a_kernel_are_exact(void **state)
{
    static const int64_t widths[] = {32, 64, 96, 64, 128};
    for (int symbolic = 0; symbolic < 2; symbolic++) {
        trial t = new_trial(state, symbolic);
        const ir_node *x = operand(&t, 2, (int64_t[]){18, widths[0]}, 1, false);
        for (size_t i = 1; i < COUNT_OF(widths); i++)
            x = ir_matmul(t.g, nn_clamp(t.g, x, -5, 9), operand(&t, 2, widths + i - 1, 0, true));
        expect_evaluated(&t, x, "a stack of layers");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        EXAMPLE_TEST(matrix_products_are_exact),
        EXAMPLE_TEST(convolutions_are_exact),
        EXAMPLE_TEST(winograd_is_close_and_confines_nan),
        EXAMPLE_TEST(layers_that_share_a_kernel_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
