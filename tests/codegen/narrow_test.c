/* Products of 8-bit levels and of bf16, on each kind of dot instruction that the host has. Scales
 * are powers of two, so every result must be the very one that the evaluator gives. */
#include "codegen/cpu/dots.h"
#include "codegen/options.h"
#include "ir/eval.h"
#include "ir/quantize.h"
#include "ir/rewrite.h"
#include "runtime/program.h"
#include "tests/codegen/example.h"
#include "tests/codegen/host_targets.h"
#include "tests/codegen/kernel_check.h"
#include "tests/runtime/test.h"

#include <math.h>

enum { MAX_INPUTS = 4, MAX_KINDS = MAX_HOST_TARGETS + 2 };

typedef struct {
    example *e;
    const char *why;
    ir_graph *g;
    bool symbolic, is_extreme, allows_bf16;
    uint64_t seed;
    weir_tensor *inputs[MAX_INPUTS];
    size_t input_count;
} trial;

static trial new_trial(void **state, const char *why, size_t number)
{
    example *e = *state;
    return (trial){.e = e,
                   .why = why,
                   .g = ir_graph_new(e->arena, NULL),
                   .symbolic = number % 2,
                   .seed = number};
}

/* Bytes over their whole range, or powers of two. A constant if `may_vary` is negative, and
 * otherwise an input, whose sizes may be symbols along those axes. */
static const ir_node *operand(trial *t, weir_dtype dtype, int rank, const int64_t *sizes,
                              int may_vary)
{
    weir_tensor *tensor;
    ASSERT_OK(weir_tensor_create(dtype, rank, sizes, &tensor));
    void *data = weir_tensor_data(tensor);
    for (size_t i = 0; i < weir_tensor_byte_count(tensor) / dtype_size(dtype); i++) {
        if (dtype == WEIR_F32)
            ((float *)data)[i] = ldexpf(1, (int)random_between(&t->seed, -3, 2));
        else if (t->is_extreme)
            ((uint8_t *)data)[i] = dtype == WEIR_U8 ? UINT8_MAX : 0x80;
        else
            ((uint8_t *)data)[i] = (uint8_t)random_between(&t->seed, 0, UINT8_MAX);
    }
    if (may_vary < 0) {
        const ir_node *constant = ir_const(t->g, dtype, rank, sizes, data);
        weir_tensor_release(tensor);
        return constant;
    }
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = t->symbolic && may_vary >> axis & 1
                         ? ir_named_dim(t->g, arena_printf(t->g->arena, "n%d", axis))
                         : ir_size(t->g, sizes[axis]);
    t->inputs[t->input_count] = tensor;
    return ir_input(t->g, arena_printf(t->g->arena, "x%zu", t->input_count++), dtype, rank, dims);
}

typedef enum { NONE, MIDDLE, ONE, GIVEN, ROWS, COLUMNS } spread;

/* A zero point or scale for `x`. Rows are along the last axis but one. */
static const ir_node *parameter(trial *t, weir_dtype dtype, const ir_node *x, spread how)
{
    if (how == NONE || how == MIDDLE)
        return how == NONE ? NULL : ir_integer(t->g, dtype, 128);
    int64_t sizes[] = {how == ROWS ? x->dims[x->rank - 2]->value : 1,
                       how == COLUMNS ? x->dims[x->rank - 1]->value : 1};
    return operand(t, dtype, how >= ROWS ? 2 : 0, sizes, how == GIVEN ? 0 : -1);
}

typedef struct {
    weir_dtype dtype;
    spread zero, scale;
} format;

static const ir_node *values(trial *t, const ir_node *levels, format f)
{
    const ir_node *zero = parameter(t, f.dtype, levels, f.zero);
    return f.scale ? nn_dequantize(t->g, levels, parameter(t, WEIR_F32, levels, f.scale), zero)
                   : nn_from_levels(t->g, levels, zero);
}

/* Each instruction set of the host, then the two that may have extensions, with the host's. */
static size_t list_targets(cpu_target *out_targets)
{
    size_t plain = host_targets(out_targets), count = plain;
    for (size_t i = 0; i < plain; i++) {
        cpu_target extended = out_targets[i];
        extended.extensions = host_extensions();
        if (extended.features && target_dot_extension(&extended, WEIR_I8) &&
            extended.vector_bytes == (extended.features & FORMAT_FEATURE_X86_64_V4 ? 64 : 32))
            out_targets[count++] = extended;
    }
    return count;
}

static void expect_same(const trial *t, weir_tensor *got, const weir_tensor *expected,
                        const cpu_target *target)
{
    size_t size = weir_tensor_byte_count(expected);
    assert_int_equal(weir_tensor_byte_count(got), size);
    if (memcmp(weir_tensor_data(got), weir_tensor_data(expected), size) != 0)
        fail_msg("%s: wrong on %s with extensions %d", t->why, target->name,
                 (int)target->extensions);
    weir_tensor_release(got);
}

/* The file must have a kernel of this kind, and need no extension but for it. */
static void expect_kind(const trial *t, mapping file, const cpu_target *target, const char *kind)
{
    if (target->arch != FORMAT_ARCH_X86_64)
        return;
    if (!memmem(file.bytes, file.size, kind, strlen(kind) + 1))
        fail_msg("%s: no %s on %s", t->why, kind, target->name);
    weir_dtype factors = strstr(kind, "bf16") ? WEIR_BF16 : WEIR_I16;
    bool has_dots = strstr(kind, "_int") || factors == WEIR_BF16;
    uint64_t needed = has_dots ? target_dot_extension(target, factors) : 0;
    const format_variant *variant = (const format_variant *)((const format_header *)file.bytes + 1);
    assert_int_equal(variant->features, target->features | needed);
}

/* `best` is the kind of kernel where there is an extension for it, and `plain` elsewhere. */
static void expect_exact(trial *t, const ir_node *y, const char *best, const char *plain)
{
    ir_add_output(t->g, "y", y);
    weir_tensor *expected, *got;
    ASSERT_OK(ir_evaluate(t->g, t->inputs, t->input_count, &expected));

    cpu_target targets[MAX_KINDS];
    for (size_t i = 0, count = list_targets(targets); i < count; i++) {
        cpu_target *target = &targets[i];
        /* Extensions change only the kinds that need them. Those take the plain targets in turn. */
        if (strcmp(best, plain) == 0 && !strstr(best, "_int")
                ? target->extensions != 0
                : !target->extensions && i && i % 2 != t->symbolic)
            continue;
        weir_options options = {.targets = {.items = {*target}, .count = 1},
                                .allows_bf16 = t->allows_bf16};
        mapping file;
        ASSERT_OK(compile_to_bytes(t->g, &options, &file));
        bool is_best = target_dot_extension(target, t->allows_bf16 ? WEIR_BF16 : WEIR_I8);
        expect_kind(t, file, target, is_best ? best : plain);
        weir_program *program;
        ASSERT_OK(program_from_bytes(file, &program));
        ASSERT_OK(weir_call(NULL, program, t->inputs, t->input_count, &got, 1));
        expect_same(t, got, expected, target);
        weir_program_release(program);
    }

    /* The pass alone, which needs no such CPU. */
    layout_options layout = {32, 2, false, true, true, t->allows_bf16};
    ir_graph *narrowed = optimize(ir_clone(t->e->arena, t->g, NULL), &layout, NULL);
    ASSERT_OK(ir_verify(narrowed));
    ASSERT_OK(ir_evaluate(narrowed, t->inputs, t->input_count, &got));
    expect_same(t, got, expected, targets);

    weir_tensor_release(expected);
    for (size_t i = 0; i < t->input_count; i++)
        weir_tensor_release(t->inputs[i]);
}

#define U8 WEIR_U8
#define I8 WEIR_I8

static void matrix_products_are_exact(void **state)
{
    /* clang-format off */
    static const struct {
        const char *why;
        int64_t m, k, n;
        format left, right;
        const char *best, *plain;
    } cases[] = {
        {"the largest sums do not saturate", 7, 64, 17, {U8, NONE, NONE}, {I8, NONE, NONE}, "matmul_int8", "matmul_int16"},
        {"a zero point that each run finds", 13, 35, 70, {U8, GIVEN, NONE}, {I8, NONE, NONE}, "matmul_int8", "matmul_int16"},
        {"zero points for rows and columns", 9, 38, 300, {I8, ROWS, NONE}, {U8, COLUMNS, NONE}, "matmul_int8", "matmul_int16"},
        {"one row", 1, 67, 331, {I8, ONE, ONE}, {I8, NONE, COLUMNS}, "matmul_int8", "matmul_int16"},
        {"a depth that goes in slices", 8, 9001, 33, {U8, GIVEN, GIVEN}, {U8, ONE, ONE}, "matmul_int8", "matmul_int16"},
        {"zero points along the depth", 5, 21, 19, {U8, COLUMNS, NONE}, {I8, ROWS, NONE}, "matmul_int16", "matmul_int16"},
        {"scales for rows", 8, 33, 16, {U8, ONE, ROWS}, {U8, MIDDLE, COLUMNS}, "matmul_int8", "matmul_int16"},
        {"scales along the depth stay inside", 35, 8, 40, {U8, ONE, COLUMNS}, {I8, NONE, ONE}, "matmul", "matmul"},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        __typeof__(cases[0]) c = cases[i];
        trial t = new_trial(state, c.why, i);
        t.is_extreme = i == 0;
        const ir_node *a = operand(&t, c.left.dtype, 2, (int64_t[]){c.m, c.k}, 1);
        const ir_node *b = operand(&t, c.right.dtype, 2, (int64_t[]){c.k, c.n}, -1);
        a = values(&t, a, c.left);
        expect_exact(&t, ir_matmul(t.g, a, values(&t, b, c.right)), c.best, c.plain);
    }
}

static void two_inputs_multiply_exactly(void **state)
{
    static const int64_t depths[] = {258, 1001}; /* the first is the most that f32 can take */
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        trial t = new_trial(state, "the largest sums", 0);
        t.is_extreme = true;
        const ir_node *a = operand(&t, U8, 2, (int64_t[]){3, depths[i]}, 0);
        const ir_node *b = operand(&t, U8, 2, (int64_t[]){depths[i], 5}, 0);
        a = nn_from_levels(t.g, a, NULL);
        expect_exact(&t, ir_matmul(t.g, a, nn_from_levels(t.g, b, NULL)), "matmul", "matmul");
    }
}

static void convolutions_are_exact(void **state)
{
    /* clang-format off */
    static const struct {
        const char *why;
        int64_t channels, filters, groups, taps, stride, input_dilation, low;
        format left, right;
        const char *best, *plain;
    } cases[] = {
        {"padding is zeros", 20, 24, 1, 3, 1, 1, 1, {U8, NONE, ONE}, {I8, NONE, COLUMNS}, "conv_int8", "conv_int16"},
        {"padding is the zero point", 3, 17, 1, 7, 2, 1, 3, {I8, GIVEN, NONE}, {I8, NONE, NONE}, "conv_int8", "conv_int16"},
        {"pointwise", 33, 20, 1, 1, 1, 1, 0, {U8, ONE, ONE}, {U8, MIDDLE, COLUMNS}, "matmul_int8", "matmul_int16"},
        {"groups of odd depth", 15, 27, 3, 3, 1, 1, 2, {U8, ONE, ONE}, {I8, NONE, COLUMNS}, "conv_int8", "conv_int16"},
        {"weights with zero points", 9, 10, 1, 3, 1, 1, 1, {U8, ONE, NONE}, {U8, COLUMNS, NONE}, "conv_int16", "conv_int16"},
        {"cropped", 8, 8, 1, 3, 2, 1, -1, {U8, ONE, NONE}, {I8, NONE, NONE}, "conv_int16", "conv_int16"},
        {"transposed", 8, 33, 1, 4, 1, 2, 2, {U8, NONE, ONE}, {I8, NONE, COLUMNS}, "conv_int8", "conv_int16"},
        {"depthwise", 35, 35, 35, 3, 1, 1, 1, {U8, NONE, ONE}, {I8, NONE, COLUMNS}, "depthwise_int8", "depthwise_int8"},
        {"depthwise, with zero points", 32, 32, 32, 3, 2, 1, 1, {I8, ONE, NONE}, {U8, COLUMNS, NONE}, "depthwise_int16", "depthwise_int16"},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        __typeof__(cases[0]) c = cases[i];
        trial t = new_trial(state, c.why, i);
        const ir_node *x = operand(&t, c.left.dtype, 4, (int64_t[]){2, 7, 9, c.channels}, 7);
        const ir_node *weights =
            operand(&t, c.right.dtype, 4,
                    (int64_t[]){c.taps, c.taps, c.channels / c.groups, c.filters}, -1);
        const expr *low = ir_size(t.g, c.low);
        ir_conv_axis axis = {c.taps, c.stride, 1, c.input_dilation, low, low};
        x = values(&t, x, c.left);
        weights = values(&t, weights, c.right);
        expect_exact(&t, ir_conv(t.g, x, weights, (ir_conv_axis[]){axis, axis}, c.groups), c.best,
                     c.plain);
    }
}

static void wide_convolutions_are_exact_by_winograd(void **state)
{
    /* clang-format off */
    static const struct {
        const char *why;
        bool is_extreme;
        int64_t height, width, channels, filters, groups, taps[2], dilation;
        format left, right;
        const char *best;
    } cases[] = {
        {"large patches", false, 11, 15, 33, 19, 1, {3, 3}, 1, {U8, ONE, ONE}, {I8, NONE, COLUMNS}, "conv_int8"},
        {"weights with zero points", false, 12, 11, 32, 16, 1, {3, 3}, 1, {I8, GIVEN, NONE}, {U8, COLUMNS, NONE}, "winograd_int16"},
        {"small patches, in groups", false, 6, 7, 66, 34, 2, {3, 3}, 1, {U8, NONE, NONE}, {I8, NONE, NONE}, "conv_int8"},
        {"five by five, dilated", false, 14, 9, 32, 16, 1, {5, 5}, 2, {U8, NONE, NONE}, {I8, NONE, NONE}, "conv_int8"},
        {"along one axis", false, 1, 120, 128, 64, 1, {1, 3}, 1, {U8, NONE, NONE}, {I8, NONE, NONE}, "conv_int8"},
        {"the largest sums that large patches hold", true, 12, 12, 114, 16, 1, {3, 3}, 1, {U8, NONE, NONE}, {I8, NONE, NONE}, "conv_int8"},
        {"sums too large for large patches", true, 12, 12, 116, 16, 1, {3, 3}, 1, {U8, NONE, NONE}, {I8, NONE, NONE}, "conv_int8"},
        {"weights too large for large patches", true, 12, 12, 32, 16, 1, {3, 3}, 1, {U8, NONE, NONE}, {U8, NONE, NONE}, "winograd_int16"},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        __typeof__(cases[0]) c = cases[i];
        trial t = new_trial(state, c.why, i);
        t.is_extreme = c.is_extreme;
        const ir_node *x =
            operand(&t, c.left.dtype, 4, (int64_t[]){1, c.height, c.width, c.channels}, 7);
        const ir_node *weights =
            operand(&t, c.right.dtype, 4,
                    (int64_t[]){c.taps[0], c.taps[1], c.channels / c.groups, c.filters}, -1);
        ir_conv_axis axes[2];
        for (int axis = 0; axis < 2; axis++) {
            const expr *low = ir_size(t.g, c.taps[axis] / 2 * c.dilation);
            axes[axis] = (ir_conv_axis){c.taps[axis], 1, c.dilation, 1, low, low};
        }
        x = values(&t, x, c.left);
        weights = values(&t, weights, c.right);
        expect_exact(&t, ir_conv(t.g, x, weights, axes, c.groups), c.best, "winograd_int16");
    }
}

/* Pairs that were not made from bytes may overflow a transform. */
static void convolutions_of_any_i16_stay_direct(void **state)
{
    trial t = new_trial(state, "i16 over their whole range", 0);
    const ir_node *x = operand(&t, U8, 4, (int64_t[]){1, 12, 12, 32}, 0);
    x = nn_with_scalar(t.g, IR_MUL, ir_cast(t.g, x, WEIR_I16), 257);
    const ir_node *weights =
        ir_cast(t.g, operand(&t, I8, 4, (int64_t[]){3, 3, 32, 16}, -1), WEIR_I16);
    ir_conv_axis axis = {3, 1, 1, 1, ir_size(t.g, 1), ir_size(t.g, 1)};
    expect_exact(&t, ir_conv_widening(t.g, x, weights, (ir_conv_axis[]){axis, axis}, 1, NULL),
                 "conv_int16", "conv_int16");
}

/* Signed levels that one product rounds, and that the next one and a sum both read. */
static void layers_pass_levels_on(void **state)
{
    trial t = new_trial(state, "a residual block", 1);
    ir_graph *g = t.g;
    const ir_node *scale = ir_scalar(g, WEIR_F32, 1024), *zero = ir_integer(g, I8, -7);
    const ir_node *x = operand(&t, U8, 2, (int64_t[]){9, 24}, 1);
    x = values(&t, x, (format){U8, ONE, ONE});
    for (int i = 0; i < 2; i++) {
        const ir_node *weights = operand(&t, I8, 2, (int64_t[]){24, 24}, -1);
        weights = nn_dequantize(g, weights, ir_scalar(g, WEIR_F32, i ? 0x1p-9 : 1), NULL);
        const ir_node *y = ir_binary(g, IR_ADD, ir_matmul(g, x, weights), x);
        x = nn_dequantize(g, nn_quantize(g, y, scale, zero, I8), scale, zero);
    }
    expect_exact(&t, x, "matmul_int8", "matmul_int16");
}

/* With scales that are not powers of two, only a value next to a tie may go to another level. */
static void levels_move_only_at_ties(void **state)
{
    for (size_t form = 0; form < 4; form++) {
        trial t = new_trial(state, "a division moved into constants", form);
        ir_graph *g = t.g;
        const ir_node *x = operand(&t, U8, 2, (int64_t[]){40, 24}, 1);
        const ir_node *weights = operand(&t, I8, 2, (int64_t[]){24, 24}, -1);
        x = nn_dequantize(g, x, ir_scalar(g, WEIR_F32, 0.03), ir_integer(g, U8, 121));
        weights = nn_dequantize(g, weights, ir_scalar(g, WEIR_F32, 0.0007), NULL);
        const ir_node *bias = operand(&t, WEIR_F32, 1, (int64_t[]){24}, -1);
        const ir_node *y = nn_binary(g, IR_SUB, ir_matmul(g, x, weights), bias);
        y = form == 0   ? y
            : form == 1 ? nn_clamp(g, ir_binary(g, IR_ADD, y, x), -1.5, 2)
            : form == 2 ? ir_binary(g, IR_MUL, y, x)
                        : nn_scalar_with(g, IR_SUB, 1, y);
        const ir_node *quotient = nn_with_scalar(g, IR_DIV, y, 0.037);
        ir_add_output(g, "levels", ir_unary(g, IR_ROUND, quotient));
        weir_program *program;
        weir_tensor *got, *expected[2];
        cpu_target targets[MAX_KINDS];
        size_t last = list_targets(targets) - 1;
        weir_options options = {.targets = {.items = {targets[last]}, .count = 1}};
        mapping file;
        ASSERT_OK(compile_to_bytes(g, &options, &file));
        ASSERT_OK(program_from_bytes(file, &program));
        ASSERT_OK(weir_call(NULL, program, t.inputs, 1, &got, 1));
        ir_add_output(g, "quotient", quotient);
        ASSERT_OK(ir_evaluate(g, t.inputs, 1, expected));
        const float *levels = weir_tensor_data(got), *exact = weir_tensor_data(expected[1]);
        for (int i = 0; i < 40 * 24; i++)
            assert_true(levels[i] == floorf(levels[i]) && fabsf(levels[i] - exact[i]) < 0.501f);
        weir_tensor *all[] = {got, expected[0], expected[1], t.inputs[0]};
        for (size_t i = 0; i < COUNT_OF(all); i++)
            weir_tensor_release(all[i]);
        weir_program_release(program);
    }
}

#define THERE_AND_BACK(level)                                                      \
    "input x: f32[n], d: i64[n] q = div(mul(x, 37.3), cast(div(d, 200000), f32)) " \
    "output y = cast(sub(cast(cast(" level ", u8), i32), 9), f32)"

/* Quotients here are also infinite, NaN and out of range. */
static void levels_return_to_floats_exactly(void **state)
{
    (void)state;
    static const kernel_case cases[] = {
        {"with a zero point", THERE_AND_BACK("add(round(q), 200.0)"), "n=301", "map"},
        {"without one", THERE_AND_BACK("round(q)"), "n=301", "map"},
        {"a fraction that the cast drops", THERE_AND_BACK("add(round(q), 0.5)"), "n=301", "map"},
        {"not rounded", THERE_AND_BACK("add(q, 3.0)"), "n=301", "map"},
    };
    CHECK_ON_CPU(cases, "f32", 0);
}

static void pools_keep_their_values(void **state)
{
    static const struct {
        const char *why;
        double scale;
        int64_t padding;
    } cases[] = {
        {"padding is below every level", 0.5, 1},
        {"a negative scale turns the order round", -0.5, 0},
        {"a window of padding alone is -infinity", 0.5, 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trial t = new_trial(state, cases[i].why, 0);
        ir_graph *g = t.g;
        const ir_node *x = operand(&t, I8, 3, (int64_t[]){2, 3, 9}, 0);
        x = nn_dequantize(g, x, ir_scalar(g, WEIR_F32, cases[i].scale), ir_integer(g, I8, 100));
        const expr *padding = ir_size(g, cases[i].padding);
        x = nn_max_pool(g, x, &(nn_window){2, 1, 1, padding, padding}, false);
        expect_exact(&t, x, "reduce", "reduce");
    }
}

/* [k, n], from a parameter for each block of `n` rows, as importers spread it. */
static const ir_node *over_blocks(trial *t, const ir_node *x, int64_t block, int64_t k)
{
    x = nn_repeat(t->g, x, 1, ir_size(t->g, block), true);
    return nn_move_axis(t->g, nn_slice_axis(t->g, x, 1, ir_size(t->g, 0), ir_size(t->g, k), 1), 0,
                        1);
}

static void weights_stay_in_their_codes(void **state)
{
    static const struct {
        const char *why;
        int64_t m, k, n, block;
        int bits;
        spread zero;
        const char *kind;
    } cases[] = {
        {"one row", 1, 256, 263, 32, 4, MIDDLE, "matmul_w4"},
        {"one row of any number, and a short last block", 1, 300, 230, 64, 4, COLUMNS, "matmul_w4"},
        {"slices that start within blocks", 7, 1100, 65, 128, 4, COLUMNS, "matmul_w4"},
        {"bytes with a scale for each column", 8, 261, 257, 261, 8, NONE, "matmul_w8"},
        {"bytes in blocks", 1, 512, 130, 16, 8, COLUMNS, "matmul_w8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        __typeof__(cases[0]) c = cases[i];
        trial t = new_trial(state, c.why, i);
        ir_graph *g = t.g;
        const int64_t blocks[] = {c.n, ceil_div(c.k, c.block)};
        const ir_node *bytes = operand(&t, U8, 2, (int64_t[]){c.n, c.k * c.bits / 8}, -1);
        const ir_node *levels =
            nn_move_axis(g, nn_unpack_bits(g, bytes, c.bits, ir_size(g, c.k)), 0, 1);
        const ir_node *scale = over_blocks(&t, operand(&t, WEIR_F32, 2, blocks, -1), c.block, c.k);
        const ir_node *zero = c.zero == MIDDLE ? ir_scalar(g, WEIR_F32, 8) : NULL;
        if (c.zero == COLUMNS)
            zero = over_blocks(&t, operand(&t, U8, 2, blocks, -1), c.block, c.k);
        /* Of few sizes, so that sums of f32 are exact. */
        const ir_node *x = nn_clamp(g, operand(&t, WEIR_F32, 2, (int64_t[]){c.m, c.k}, 1), 1, 2);
        expect_exact(&t, ir_matmul(g, x, nn_dequantize(g, levels, scale, zero)), c.kind, c.kind);
    }
}

/* Powers of two lose nothing to bf16. */
static void bf16_products_are_exact_where_factors_are(void **state)
{
    for (size_t i = 0; i < 2; i++) {
        trial t = new_trial(state, "bf16", i);
        t.allows_bf16 = true;
        const ir_node *x = operand(&t, WEIR_F32, 4, (int64_t[]){1, 5, 7, 19}, 7);
        const ir_node *weights = operand(&t, WEIR_F32, 4, (int64_t[]){3, 3, 19, 21}, -1);
        ir_conv_axis axis = {3, 1, 1, 1, ir_size(t.g, 1), ir_size(t.g, 1)};
        if (i)
            expect_exact(&t, nn_matmul(t.g, x, operand(&t, WEIR_F32, 2, (int64_t[]){19, 70}, -1)),
                         "matmul_bf16", "matmul");
        else
            expect_exact(&t, ir_conv(t.g, x, weights, (ir_conv_axis[]){axis, axis}, 1), "conv_bf16",
                         "conv");
    }
}

static void only_bf16_precision_rounds_factors(void **state)
{
    example *e = *state;
    const ir_node *weights = ir_const(e->g, WEIR_F32, 2, (int64_t[]){2, 1}, (float[]){1, 2});
    ir_add_output(e->g, "y", ir_matmul(e->g, example_input(e, "f32[3,2]"), weights));
    weir_tensor *x, *y;
    ASSERT_OK(weir_tensor_create(WEIR_F32, 2, (int64_t[]){3, 2}, &x));
    memcpy(weir_tensor_data(x), (float[]){259, 0, INFINITY, 1, 1, NAN}, 6 * sizeof(float));
    static const char *const precisions[] = {"f32", "tf32", "bf16"};
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        weir_options options = {0};
        mapping file;
        weir_program *program;
        ASSERT_OK(weir_options_set_precision(&options, precisions[i]));
        ASSERT_OK(compile_to_bytes(e->g, &options, &file));
        ASSERT_OK(program_from_bytes(file, &program));
        ASSERT_OK(weir_call(NULL, program, &x, 1, &y, 1));
        const float *got = weir_tensor_data(y);
        bool rounds = i == 2 && host_extensions() & FORMAT_FEATURE_AVX512_BF16;
        assert_true(got[0] == (rounds ? 260.0f : 259.0f) && got[1] == INFINITY && isnan(got[2]));
        weir_tensor_release(y);
        weir_program_release(program);
    }
    weir_tensor_release(x);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        EXAMPLE_TEST(matrix_products_are_exact),
        EXAMPLE_TEST(two_inputs_multiply_exactly),
        EXAMPLE_TEST(convolutions_are_exact),
        EXAMPLE_TEST(wide_convolutions_are_exact_by_winograd),
        EXAMPLE_TEST(convolutions_of_any_i16_stay_direct),
        EXAMPLE_TEST(layers_pass_levels_on),
        EXAMPLE_TEST(levels_move_only_at_ties),
        EXAMPLE_TEST(levels_return_to_floats_exactly),
        EXAMPLE_TEST(pools_keep_their_values),
        EXAMPLE_TEST(weights_stay_in_their_codes),
        EXAMPLE_TEST(bf16_products_are_exact_where_factors_are),
        EXAMPLE_TEST(only_bf16_precision_rounds_factors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
