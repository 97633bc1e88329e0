/* Operators that make a tensor out of attributes and sizes. */
#include "frontend/onnx/node.h"

#include "ir/nn_sample.h"
#include "runtime/format.h"

#include <math.h>

static void import_constant(onnx_node *node)
{
    static const struct {
        const char *name;
        onnx_attribute_type type;
    } forms[] = {{"value", ONNX_TENSOR},      {"sparse_value", ONNX_SPARSE_TENSOR},
                 {"value_float", ONNX_FLOAT}, {"value_floats", ONNX_FLOATS},
                 {"value_int", ONNX_INT},     {"value_ints", ONNX_INTS}};
    ir_graph *g = node->graph;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const onnx_attribute *value = onnx_attr(node, forms[i].name, forms[i].type);
        if (!value)
            continue;
        int64_t float_count = (int64_t)value->floats.count, int_count = (int64_t)value->ints.count;
        if (value->type == ONNX_TENSOR || value->type == ONNX_SPARSE_TENSOR)
            onnx_output(node, 0, onnx_constant(node, value->tensor));
        else if (value->type == ONNX_FLOAT)
            onnx_output(node, 0, ir_scalar(g, WEIR_F32, onnx_attr_float(node, value->name, 0)));
        else if (value->type == ONNX_INT)
            onnx_output(node, 0, ir_integer(g, WEIR_I64, onnx_attr_int(node, value->name, 0)));
        else if (value->type == ONNX_FLOATS)
            onnx_output(node, 0, ir_const(g, WEIR_F32, 1, &float_count, value->floats.items));
        else
            onnx_output(node, 0, ir_const(g, WEIR_I64, 1, &int_count, value->ints.items));
        return;
    }
    if (!node->attributes.count)
        onnx_invalid(node, "attribute \"value\" is missing");
}

static void import_constant_of_shape(onnx_node *node)
{
    ir_graph *g = node->graph;
    const onnx_attribute *value = onnx_attr(node, "value", ONNX_TENSOR);
    const ir_node *fill = value ? onnx_constant(node, value->tensor) : ir_scalar(g, WEIR_F32, 0);
    const expr *dims[WEIR_MAX_RANK];
    int rank = onnx_shape_operand(node, 0, "shape", dims);
    onnx_output(node, 0, ir_broadcast(g, ir_reshape(g, fill, 0, NULL), rank, dims));
}

static void import_eye_like(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    if (!onnx_has_rank(node, x, "the input", 2, 2))
        return;
    const ir_node *rows = nn_positions(g, WEIR_I64, x->dims[0], 0, 2);
    const ir_node *diagonal = nn_binary(g, IR_SUB, ir_iota(g, x->dims[1]), rows);
    const ir_node *k = ir_integer(g, WEIR_I64, onnx_attr_int(node, "k", 0));
    const ir_node *ones = nn_binary(g, IR_EQ, diagonal, k);
    onnx_output(node, 0, ir_cast(g, ones, onnx_attr_dtype(node, "dtype", x->dtype)));
}

/* Counts from the end if negative, then clamps to [0, rank]. */
static int clamped_axis(int64_t axis, int rank)
{
    return (int)clamp_i64(axis < 0 ? axis + rank : axis, 0, rank);
}

static void import_shape(onnx_node *node)
{
    const ir_node *x = onnx_input(node, 0);
    int start = clamped_axis(onnx_attr_int(node, "start", 0), x->rank);
    int end = clamped_axis(onnx_attr_int(node, "end", x->rank), x->rank);
    int64_t count = max_i64(end - start, 0);
    onnx_output(node, 0, ir_dims(node->graph, WEIR_I64, 1, &count, count ? x->dims + start : NULL));
}

static void import_size(onnx_node *node)
{
    ir_graph *g = node->graph;
    onnx_output(node, 0, nn_size_value(g, WEIR_I64, ir_element_count(g, onnx_input(node, 0))));
}

/* A scalar as an expression, if it is an integer, or a float that is known to be whole. */
static const expr *whole_number(onnx_node *node, const ir_node *value)
{
    ir_graph *g = node->graph;
    if (!dtype_is_float(value->dtype))
        return onnx_integer(node, value);
    const int64_t exact = dtype_is_half(value->dtype) ? 256
                          : value->dtype == WEIR_F32  ? 1 << 24
                                                      : FORMAT_MAX_SIZE;
    const double *known = onnx_known_floats(node, value);
    if (known)
        return fabs(*known) <= (double)exact && *known == floor(*known)
                   ? ir_size(g, (int64_t)*known)
                   : NULL;

    const expr *const *size = onnx_whole_numbers(node, value);
    return size ? size[0] : NULL;
}

static const expr *range_length(onnx_node *node, const ir_node *start, const ir_node *limit,
                                const ir_node *delta)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const expr *from = whole_number(node, start), *to = whole_number(node, limit);
    const expr *step = whole_number(node, delta), *zero = ir_size(g, 0);
    if (from && to && step) {
        const expr *distance = expr_sub(p, to, from);
        const expr *stride = expr_max(p, step, expr_scale(p, step, -1));
        ir_require(g, IR_AT_MOST, ir_size(g, 1), stride, "\"delta\" is 0");
        distance = expr_if_negative(p, step, expr_scale(p, distance, -1), distance);
        return expr_max(p, expr_ceil_div(p, distance, expr_max(p, stride, ir_size(g, 1))), zero);
    }
    const ir_node *span = ir_cast(g, ir_binary(g, IR_SUB, limit, start), WEIR_F64);
    const ir_node *steps = nn_ceil(g, ir_binary(g, IR_DIV, span, ir_cast(g, delta, WEIR_F64)));
    return ir_bind(g, ir_cast(g, nn_relu(g, steps), WEIR_I64), 0, INT64_MAX);
}

static void import_range(onnx_node *node)
{
    ir_graph *g = node->graph;
    onnx_attr_ignore(node, "stash_type"); /* 16-bit floats are always computed in f32 */
    const ir_node *start = onnx_scalar_input(node, 0, "start");
    const ir_node *limit = onnx_scalar_input(node, 1, "limit");
    const ir_node *delta = onnx_scalar_input(node, 2, "delta");
    const expr *length = onnx_dim_from(node, range_length(node, start, limit, delta), "the range");
    const ir_node *first = nn_widen(g, start), *y = ir_cast(g, ir_iota(g, length), first->dtype);
    if (!ir_is_splat(delta, 1))
        y = nn_binary(g, IR_MUL, y, nn_widen(g, delta));
    if (!ir_is_splat(start, 0))
        y = nn_binary(g, IR_ADD, y, first);
    onnx_output(node, 0, ir_cast(g, y, start->dtype));
}

/* clang-format off */
const onnx_op onnx_source_ops[] = {
    /* name           since  inputs */
    {"Constant",        1,  {0, 0}, .import = import_constant},
    {"ConstantOfShape", 9,  {1, 1}, .import = import_constant_of_shape},
    {"EyeLike",         9,  {1, 1}, .import = import_eye_like},
    {"Range",           11, {3, 3}, .import = import_range},
    {"Shape",           1,  {1, 1}, .import = import_shape},
    {"Size",            1,  {1, 1}, .import = import_size},
    {0},
};
/* clang-format on */
