/* Constructors of matrix products and convolutions, plain and packed. */
#include "ir/build.h"

#include <inttypes.h>

static bool fail_product(ir_graph *g, const char *action, const ir_node *const *inputs,
                         const char *reason)
{
    BUILD_INVALID(g, "cannot %s %s by %s: %s", action, ir_type_text(g, inputs[0]),
                  ir_type_text(g, inputs[1]), reason);
    return false;
}

static bool can_widen(weir_dtype left, weir_dtype right)
{
    if (left == WEIR_U8)
        return right == WEIR_I8 || right == WEIR_I16;
    return left == right && (left == WEIR_I16 || left == WEIR_BF16);
}

static weir_dtype result_dtype(const ir_node *left, bool widens)
{
    return !widens ? left->dtype : dtype_is_float(left->dtype) ? WEIR_F32 : WEIR_I32;
}

static bool accepts_factors(ir_graph *g, const char *action, const ir_node *const *inputs,
                            bool widens)
{
    if (!build_accepts(g, inputs, 2))
        return false;
    if (widens)
        return can_widen(inputs[0]->dtype, inputs[1]->dtype) ||
               fail_product(g, action, inputs, "no dot product takes these types");
    if (inputs[0]->dtype != inputs[1]->dtype)
        return fail_product(g, action, inputs, "their element types differ");
    if (dtype_is_narrow(inputs[0]->dtype))
        return fail_product(g, action, inputs, "cast them to a wider type first");
    if (inputs[0]->dtype == WEIR_BOOL)
        return fail_product(g, action, inputs, "they must be integers or floats");
    return true;
}

/* The width of a packed operand's panels, or 0 after a failure. */
static int64_t panel_width(ir_graph *g, const char *action, const ir_node *const *inputs,
                           int64_t step)
{
    const expr *width = inputs[1]->dims[inputs[1]->rank - 1];
    if (expr_is_constant(width) && width->value > 0 && width->value % step == 0)
        return width->value / step;
    fail_product(g, action, inputs, "panels must have a fixed, positive width");
    return 0;
}

/* ---- Matrix products ---------------------------------------------------------------------- */

/* `n` is NULL unless `b` is packed. */
static const ir_node *matmul(ir_graph *g, const ir_node *a, const ir_node *b, const expr *n,
                             bool widens)
{
    const ir_node *inputs[] = {a, b};
    if (!accepts_factors(g, "multiply", inputs, widens))
        return build_poison(g);
    if (a->rank < 2 || b->rank != a->rank + (n != NULL)) {
        fail_product(g, "multiply", inputs, "they must be matrices with as many batch axes");
        return build_poison(g);
    }
    int64_t step = n && widens ? ir_dot_step(b->dtype) : 1;
    int64_t panel = n ? panel_width(g, "multiply", inputs, step) : 0;
    if (n && (!panel || !build_accepts_dims(g, 1, &n)))
        return build_poison(g);

    const expr *k = a->dims[a->rank - 1], *dims[WEIR_MAX_RANK], *b_dims[WEIR_MAX_RANK];
    const expr *depth = expr_scale(g->exprs, b->dims[b->rank - 2], step);
    if (k != depth)
        ir_require(g, IR_EQUAL, k, depth,
                   "cannot multiply %s by %s: inner sizes {a} and {b} differ", ir_type_text(g, a),
                   ir_type_text(g, b));
    for (int axis = 0; axis < a->rank - 1; axis++)
        dims[axis] = b_dims[axis] = a->dims[axis];
    if (n)
        b_dims[b->rank - 3] = expr_ceil_div(g->exprs, n, ir_size(g, panel));
    b_dims[b->rank - 2] = expr_div(g->exprs, k, ir_size(g, step));
    b_dims[b->rank - 1] = b->dims[b->rank - 1];
    dims[a->rank - 1] = n ? n : b->dims[b->rank - 1];
    inputs[1] = build_conform(g, b, b_dims, "multiply", a);
    return build_node(g, (ir_node){.op = IR_MATMUL,
                                   .dtype = result_dtype(a, widens),
                                   .rank = a->rank,
                                   .dims = dims,
                                   .input_count = 2,
                                   .inputs = inputs,
                                   .product = {.panel = panel, .widens = widens}});
}

const ir_node *ir_matmul(ir_graph *g, const ir_node *a, const ir_node *b)
{
    return matmul(g, a, b, NULL, false);
}

const ir_node *ir_matmul_packed(ir_graph *g, const ir_node *a, const ir_node *panels, const expr *n)
{
    return matmul(g, a, panels, n, false);
}

const ir_node *ir_matmul_widening(ir_graph *g, const ir_node *a, const ir_node *b, const expr *n)
{
    return matmul(g, a, b, n, true);
}

const ir_node *ir_matmul_coded(ir_graph *g, const ir_node *a, const ir_node *panels, const expr *n,
                               ir_codes codes)
{
    const ir_node *inputs[] = {a, panels};
    if (!build_accepts(g, inputs, 2))
        return build_poison(g);
    if (a->dtype != WEIR_F32 || a->rank != 2 || panels->dtype != WEIR_I32 || panels->rank != 3 ||
        expr_scale(g->exprs, a->dims[1], ir_words_in_block(codes)) !=
            expr_scale(g->exprs, panels->dims[1], codes.block)) {
        fail_product(g, "multiply", inputs, "the panels do not hold the blocks of codes");
        return build_poison(g);
    }
    int64_t panel = panel_width(g, "multiply", inputs, 1);
    return build_node(g, (ir_node){.op = IR_MATMUL,
                                   .dtype = WEIR_F32,
                                   .rank = 2,
                                   .dims = (const expr *[]){a->dims[0], n},
                                   .input_count = 2,
                                   .inputs = inputs,
                                   .product = {.panel = panel, .codes = codes}});
}

/* ---- Convolutions ------------------------------------------------------------------------- */

static bool accepts_conv(ir_graph *g, const ir_node *const *inputs, int64_t groups,
                         const expr *packed_filters, bool widens)
{
    if (!accepts_factors(g, "convolve", inputs, widens))
        return false;
    const ir_node *x = inputs[0], *w = inputs[1];
    if (x->rank < 3 || w->rank != x->rank + (packed_filters ? 2 : 0))
        return fail_product(g, "convolve", inputs, "they must have as many spatial axes, not 0");
    if (x->rank - 2 > IR_MAX_SPATIAL) {
        ir_fail(g, WEIR_UNSUPPORTED, "a convolution has %d spatial axes, but the limit is %d",
                x->rank - 2, IR_MAX_SPATIAL);
        return false;
    }
    const expr *filters = packed_filters ? packed_filters : w->dims[w->rank - 1];
    if (build_fixed_count(w) < 0 || !expr_is_constant(filters))
        return fail_product(g, "convolve", inputs, "the weights must have fixed sizes");
    if (groups < 1 || filters->value < 0 || filters->value % groups)
        return fail_product(g, "convolve", inputs,
                            arena_printf(g->arena,
                                         "%" PRId64 " filters do not make %" PRId64 " equal groups",
                                         filters->value, groups));
    if (!packed_filters)
        return true;
    int64_t panel = panel_width(g, "convolve", inputs, widens ? ir_dot_step(w->dtype) : 1);
    if (panel && (w->dims[0]->value != groups ||
                  w->dims[1]->value != ceil_div(filters->value / groups, panel)))
        return fail_product(g, "convolve", inputs, "the panels do not hold the filters");
    return panel;
}

static const expr *conv_output_size(ir_graph *g, const expr *size, const ir_conv_axis *axis,
                                    int number)
{
    expr_pool *p = g->exprs;
    if (axis->taps < 1 || axis->stride < 1 || axis->dilation < 1 || axis->input_dilation < 1) {
        BUILD_INVALID(g,
                      "a convolution's kernel size, stride and dilations must be positive, "
                      "but are not on spatial axis %d",
                      number);
        return size;
    }
    const expr *spread =
        expr_offset(p, expr_scale(p, expr_offset(p, size, -1), axis->input_dilation), 1);
    const expr *padded = expr_add(p, spread, expr_add(p, axis->low, axis->high));
    const expr *extent =
        expr_offset(p, expr_scale(p, ir_size(g, axis->taps - 1), axis->dilation), 1);
    ir_require(g, IR_AT_MOST, extent, padded,
               "the kernel spans {a} elements of spatial axis %d, but the padded input has {b}",
               number);
    return build_window_count(g, padded, extent, axis->stride);
}

/* `x`, with the channels that the weights expect. */
static const ir_node *align_channels(ir_graph *g, const ir_node *x, const expr *channels)
{
    if (x->dims[x->rank - 1] == channels)
        return x;
    ir_require(g, IR_EQUAL, x->dims[x->rank - 1], channels,
               "cannot convolve an input that has {a} channels by weights that expect {b}");
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        dims[axis] = axis == x->rank - 1 ? channels : x->dims[axis];
    return ir_reshape(g, x, x->rank, dims);
}

/* `packed_filters` is NULL unless `w` is packed. */
static const ir_node *conv(ir_graph *g, const ir_node *x, const ir_node *w,
                           const ir_conv_axis *axes, int64_t groups, const expr *packed_filters,
                           bool widens)
{
    const ir_node *inputs[] = {x, w};
    if (!accepts_conv(g, inputs, groups, packed_filters, widens))
        return build_poison(g);
    int64_t step = packed_filters && widens ? ir_dot_step(w->dtype) : 1;
    inputs[0] = align_channels(g, x, expr_scale(g->exprs, w->dims[w->rank - 2], groups * step));

    const expr *dims[WEIR_MAX_RANK] = {x->dims[0]}, *last = w->dims[w->rank - 1];
    ir_conv_axis slides[IR_MAX_SPATIAL];
    for (int i = 0; i < x->rank - 2; i++) {
        slides[i] = axes[i];
        slides[i].taps = w->dims[i + (packed_filters ? 2 : 0)]->value;
        dims[i + 1] = conv_output_size(g, x->dims[i + 1], &slides[i], i);
    }
    dims[x->rank - 1] = packed_filters ? packed_filters : last;
    int64_t panel = packed_filters ? last->value / step : 0;
    return build_node(g, (ir_node){.op = IR_CONV,
                                   .dtype = result_dtype(x, widens),
                                   .rank = x->rank,
                                   .dims = dims,
                                   .input_count = 2,
                                   .inputs = inputs,
                                   .product = {panel, groups, slides, widens, {0}}});
}

const ir_node *ir_conv(ir_graph *g, const ir_node *x, const ir_node *weights,
                       const ir_conv_axis *axes, int64_t groups)
{
    return conv(g, x, weights, axes, groups, NULL, false);
}

const ir_node *ir_conv_packed(ir_graph *g, const ir_node *x, const ir_node *panels,
                              const ir_conv_axis *axes, int64_t groups, const expr *filters)
{
    return conv(g, x, panels, axes, groups, filters, false);
}

const ir_node *ir_conv_widening(ir_graph *g, const ir_node *x, const ir_node *weights,
                                const ir_conv_axis *axes, int64_t groups, const expr *filters)
{
    return conv(g, x, weights, axes, groups, filters, true);
}

const ir_node *ir_conv_transformed(ir_graph *g, const ir_node *conv, const ir_node *transformed)
{
    if (!build_accepts(g, (const ir_node *[]){conv, transformed}, 2) || conv->op != IR_CONV)
        return conv;
    ir_node draft = *conv;
    draft.input_count = 3;
    draft.inputs = (const ir_node *[]){conv->inputs[0], conv->inputs[1], transformed};
    return build_node(g, draft);
}
