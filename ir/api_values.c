/* The public builder: each entry checks what C cannot, then calls the constructors under a guard.
 */
#include "ir/build.h"
#include "ir/grad.h"
#include "ir/nn.h"
#include "ir/operator.h"
#include "runtime/format.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <weir/graph.h>

/* The arguments of one public call. */
typedef struct request request;
struct request {
    ir_graph *g;
    const char *function;
    const ir_node *(*build)(ir_graph *g, const request *r);
    const ir_node *result;

    const weir_value *operands;
    size_t operand_count, optional_count; /* the optional ones are the last */
    const char *name;
    weir_dtype dtype;
    int op, axis, rank;
    const weir_dim *dims;
    const weir_value *sizes;
    const int *axes;
    size_t axis_count;
    const int64_t *lists[3];
    int64_t numbers[3];
    const void *data;
    double real;
    bool keep_axes;
};

#define OPERANDS(...)                              \
    .operands = (const weir_value[]){__VA_ARGS__}, \
    .operand_count = COUNT_OF(((const weir_value[]){__VA_ARGS__}))

static const ir_node *node_of(weir_value value)
{
    return (const ir_node *)value;
}

static const ir_node *operand(const request *r, size_t i)
{
    return node_of(r->operands[i]);
}

static bool is_given(ir_graph *g, const void *pointer, bool needed, const char *what)
{
    if (!pointer && needed)
        BUILD_INVALID(g, "%s is NULL", what);
    return !ir_failed(g);
}

static bool is_operand(ir_graph *g, weir_value value, size_t index)
{
    const ir_node *node = node_of(value);
    if (!node)
        BUILD_INVALID(g, "operand %zu is NULL", index + 1);
    else if (node->id >= g->nodes.count || g->nodes.items[node->id] != node)
        BUILD_INVALID(g, "operand %zu belongs to another graph", index + 1);
    return !ir_failed(g);
}

static weir_status serve(void *context)
{
    request *r = context;
    ir_graph *g = r->g;
    is_given(g, r->operands, r->operand_count, "the array of values");
    for (size_t i = 0; i < r->operand_count && !ir_failed(g); i++)
        if (r->operands[i] || i < r->operand_count - r->optional_count)
            is_operand(g, r->operands[i], i);
    if (!ir_failed(g))
        r->result = r->build(g, r);
    return NULL;
}

static weir_value submit(request r)
{
    if (!r.g || ir_failed(r.g))
        return NULL;
    r.g->origin = r.function;
    weir_status status = arena_guard(serve, &r);
    r.g->origin = NULL;
    if (ir_failed(r.g))
        weir_status_free(status);
    else
        r.g->error = status;
    return ir_failed(r.g) ? NULL : (weir_value)r.result;
}

#define SUBMIT(builder, ...) submit((request){graph, __func__, builder, __VA_ARGS__})

static bool is_dtype(ir_graph *g, weir_dtype dtype)
{
    if (!dtype_size(dtype))
        BUILD_INVALID(g, "%d is not an element type", (int)dtype);
    return !ir_failed(g);
}

static bool has_dims(ir_graph *g, int rank, const void *dims)
{
    return build_accepts_rank(g, rank) && is_given(g, dims, rank, "the array of dims");
}

static int axis_of(ir_graph *g, const request *r)
{
    return nn_axis(g, r->axis, operand(r, 0)->rank);
}

static bool is_float(ir_graph *g, const ir_node *x)
{
    if (!dtype_is_float(x->dtype))
        BUILD_INVALID(g, "expected floats, but got %s", ir_type_text(g, x));
    return !ir_failed(g);
}

/* ---- Values ------------------------------------------------------------------------------- */

static const ir_node *add_input(ir_graph *g, const request *r)
{
    if (!is_given(g, r->name, true, "the name") || !is_dtype(g, r->dtype) ||
        !has_dims(g, r->rank, r->dims))
        return NULL;
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < r->rank; axis++) {
        weir_dim dim = r->dims[axis];
        dims[axis] = dim.name ? ir_named_dim(g, dim.name) : ir_size(g, dim.size);
    }
    return ir_input(g, r->name, r->dtype, r->rank, dims);
}

weir_value weir_input(weir_graph *graph, const char *name, weir_dtype dtype, int rank,
                      const weir_dim *dims)
{
    return SUBMIT(add_input, .name = name, .dtype = dtype, .rank = rank, .dims = dims);
}

static const ir_node *add_output(ir_graph *g, const request *r)
{
    if (is_given(g, r->name, true, "the name"))
        ir_add_output(g, r->name, operand(r, 0));
    return NULL;
}

void weir_output(weir_graph *graph, const char *name, weir_value value)
{
    SUBMIT(add_output, OPERANDS(value), .name = name);
}

static const ir_node *add_constant(ir_graph *g, const request *r)
{
    if (!is_dtype(g, r->dtype) || !has_dims(g, r->rank, r->lists[0]))
        return NULL;
    bool has_elements = true;
    for (int axis = 0; axis < r->rank; axis++)
        has_elements = has_elements && r->lists[0][axis] > 0;
    if (!is_given(g, r->data, has_elements, "the data"))
        return NULL;
    const ir_node *node = ir_const(g, r->dtype, r->rank, r->lists[0], r->data ? r->data : "");
    int64_t bool_count = node->dtype == WEIR_BOOL && r->data ? build_fixed_count(node) : 0;
    for (int64_t i = 0; i < bool_count; i++)
        if (((const char *)r->data)[i] & ~1)
            return BUILD_INVALID(g, "element %" PRId64 " of a bool tensor is neither 0 nor 1", i);
    return node;
}

weir_value weir_constant(weir_graph *graph, weir_dtype dtype, int rank, const int64_t *dims,
                         const void *data)
{
    return SUBMIT(add_constant, .dtype = dtype, .rank = rank, .lists = {dims}, .data = data);
}

static const ir_node *add_scalar(ir_graph *g, const request *r)
{
    return is_dtype(g, r->dtype) ? ir_scalar(g, r->dtype, r->real) : NULL;
}

weir_value weir_scalar(weir_graph *graph, weir_dtype dtype, double value)
{
    return SUBMIT(add_scalar, .dtype = dtype, .real = value);
}

weir_dtype weir_value_dtype(weir_value value)
{
    return value ? node_of(value)->dtype : 0;
}

int weir_value_rank(weir_value value)
{
    return value ? node_of(value)->rank : 0;
}

int64_t weir_value_dim(weir_value value, int axis)
{
    int rank = weir_value_rank(value);
    if (!value || axis < -rank || axis >= rank)
        return -1;
    const expr *dim = node_of(value)->dims[axis < 0 ? axis + rank : axis];
    return expr_is_constant(dim) ? dim->value : -1;
}

/* ---- Elementwise -------------------------------------------------------------------------- */

/* What the public number of an operation stands for. The tables have IR_INPUT in their gaps. */
static ir_op primitive(ir_graph *g, const ir_op *table, size_t count, int op, const char *type)
{
    if (op >= 0 && (size_t)op < count && table[op] != IR_INPUT)
        return table[op];
    BUILD_INVALID(g, "%d is not a %s", op, type);
    return IR_INPUT;
}

static const ir_node *add_unary(ir_graph *g, const request *r)
{
    static const ir_op ops[] = {
        [WEIR_NEG] = IR_NEG,          [WEIR_ABS] = IR_ABS,     [WEIR_FLOOR] = IR_FLOOR,
        [WEIR_ROUND] = IR_ROUND,      [WEIR_SQRT] = IR_SQRT,   [WEIR_EXP] = IR_EXP,
        [WEIR_LOG] = IR_LOG,          [WEIR_LOG1P] = IR_LOG1P, [WEIR_SIN] = IR_SIN,
        [WEIR_COS] = IR_COS,          [WEIR_TANH] = IR_TANH,   [WEIR_ERF] = IR_ERF,
        [WEIR_LOGISTIC] = IR_LOGISTIC};
    if (r->op == WEIR_RELU || r->op == WEIR_NOT)
        return (r->op == WEIR_RELU ? nn_relu : nn_not)(g, operand(r, 0));
    ir_op op = primitive(g, ops, COUNT_OF(ops), r->op, "weir_unary_op");
    return ir_failed(g) ? NULL : ir_unary(g, op, operand(r, 0));
}

weir_value weir_unary(weir_graph *graph, weir_unary_op op, weir_value x)
{
    return SUBMIT(add_unary, OPERANDS(x), .op = (int)op);
}

static const ir_node *add_binary(ir_graph *g, const request *r)
{
    static const ir_op ops[] = {
        [WEIR_ADD] = IR_ADD, [WEIR_SUB] = IR_SUB, [WEIR_MUL] = IR_MUL, [WEIR_DIV] = IR_DIV,
        [WEIR_REM] = IR_REM, [WEIR_MIN] = IR_MIN, [WEIR_MAX] = IR_MAX, [WEIR_POW] = IR_POW,
        [WEIR_AND] = IR_AND, [WEIR_OR] = IR_OR,   [WEIR_XOR] = IR_XOR, [WEIR_ATAN2] = IR_ATAN2,
        [WEIR_SHL] = IR_SHL, [WEIR_SHR] = IR_SHR, [WEIR_LT] = IR_LT,   [WEIR_LE] = IR_LE,
        [WEIR_EQ] = IR_EQ};
    ir_op op = primitive(g, ops, COUNT_OF(ops), r->op, "weir_binary_op");
    return ir_failed(g) ? NULL : nn_binary(g, op, operand(r, 0), operand(r, 1));
}

weir_value weir_binary(weir_graph *graph, weir_binary_op op, weir_value a, weir_value b)
{
    return SUBMIT(add_binary, OPERANDS(a, b), .op = (int)op);
}

static const ir_node *add_select(ir_graph *g, const request *r)
{
    return nn_select(g, operand(r, 0), operand(r, 1), operand(r, 2));
}

weir_value weir_select(weir_graph *graph, weir_value condition, weir_value then,
                       weir_value otherwise)
{
    return SUBMIT(add_select, OPERANDS(condition, then, otherwise));
}

static const ir_node *add_cast(ir_graph *g, const request *r)
{
    return is_dtype(g, r->dtype) ? ir_cast(g, operand(r, 0), r->dtype) : NULL;
}

weir_value weir_cast(weir_graph *graph, weir_value x, weir_dtype dtype)
{
    return SUBMIT(add_cast, OPERANDS(x), .dtype = dtype);
}

/* ---- Movement ----------------------------------------------------------------------------- */

static const expr *find_dim(ir_graph *g, weir_dim dim)
{
    if (!dim.name)
        return ir_size(g, dim.size);
    const expr *symbol = map_get(&g->interner->named_dims, dim.name, strlen(dim.name));
    if (!symbol)
        BUILD_INVALID(g, "no input has a size named \"%s\"", dim.name);
    return symbol ? symbol : ir_size(g, 1);
}

static const ir_node *reshape_inferring(ir_graph *g, const ir_node *x, int rank, const expr **dims)
{
    const expr **inferred = NULL;
    for (int axis = 0; axis < rank; axis++) {
        if (expr_is(dims[axis], -1)) {
            if (inferred)
                return BUILD_INVALID(g, "only one size may be -1");
            inferred = &dims[axis];
            *inferred = ir_size(g, 1);
        }
    }
    if (inferred)
        *inferred = expr_div(g->exprs, ir_element_count(g, x), expr_product(g->exprs, dims, rank));
    return ir_reshape(g, x, rank, dims);
}

static const ir_node *add_reshape(ir_graph *g, const request *r)
{
    if (!has_dims(g, r->rank, r->dims))
        return NULL;
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < r->rank; axis++)
        dims[axis] = find_dim(g, r->dims[axis]);
    return reshape_inferring(g, operand(r, 0), r->rank, dims);
}

weir_value weir_reshape(weir_graph *graph, weir_value x, int rank, const weir_dim *dims)
{
    return SUBMIT(add_reshape, OPERANDS(x), .rank = rank, .dims = dims);
}

static const ir_node *add_transpose(ir_graph *g, const request *r)
{
    const ir_node *x = operand(r, 0);
    if (r->axis_count != (size_t)x->rank)
        BUILD_INVALID(g, "cannot transpose %s by a list of %zu axes", ir_type_text(g, x),
                      r->axis_count);
    if (!is_given(g, r->axes, x->rank, "the array of axes"))
        return NULL;
    int perm[WEIR_MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        perm[i] = nn_axis(g, r->axes[i], x->rank);
    return ir_transpose(g, x, perm);
}

weir_value weir_transpose(weir_graph *graph, weir_value x, const int *axes, size_t axis_count)
{
    return SUBMIT(add_transpose, OPERANDS(x), .axes = axes, .axis_count = axis_count);
}

/* Going backwards, the places run from size - 1 down to -1. */
static const expr *slice_place(ir_graph *g, const expr *place, const expr *size, bool backwards)
{
    expr_pool *p = g->exprs;
    const expr *lowest = ir_size(g, -(int)backwards), *highest = expr_add(p, size, lowest);
    if (place->low >= FORMAT_MAX_SIZE || place->high < -FORMAT_MAX_SIZE)
        return place->high < 0 ? lowest : highest;
    const expr *from_end = expr_add(p, size, expr_min(p, place, ir_size(g, 0)));
    const expr *from_start = expr_max(p, place, ir_size(g, 0));
    return expr_if_negative(p, place, expr_max(p, from_end, lowest),
                            expr_min(p, from_start, highest));
}

static const ir_node *slice_between(ir_graph *g, const request *r, const expr *start,
                                    const expr *stop)
{
    int axis = axis_of(g, r);
    int64_t step = clamp_i64(r->numbers[0], -FORMAT_MAX_SIZE, FORMAT_MAX_SIZE);
    if (!step)
        BUILD_INVALID(g, "the step of a slice cannot be 0");
    if (ir_failed(g))
        return NULL;
    expr_pool *p = g->exprs;
    const expr *size = operand(r, 0)->dims[axis];
    start = slice_place(g, start, size, step < 0);
    stop = slice_place(g, stop, size, step < 0);
    const expr *span = step < 0 ? expr_sub(p, start, stop) : expr_sub(p, stop, start);
    const expr *count =
        expr_ceil_div(p, expr_max(p, span, ir_size(g, 0)), ir_size(g, step < 0 ? -step : step));
    return nn_slice_axis(g, operand(r, 0), axis, start, count, step);
}

static const ir_node *add_slice(ir_graph *g, const request *r)
{
    return slice_between(g, r, ir_size(g, r->numbers[1]), ir_size(g, r->numbers[2]));
}

weir_value weir_slice(weir_graph *graph, weir_value x, int axis, int64_t start, int64_t stop,
                      int64_t step)
{
    return SUBMIT(add_slice, OPERANDS(x), .axis = axis, .numbers = {step, start, stop});
}

static const ir_node *add_concat(ir_graph *g, const request *r)
{
    if (!r->operand_count || r->operand_count > INT_MAX)
        return BUILD_INVALID(g, "cannot concatenate %zu tensors", r->operand_count);
    const ir_node **pieces = ARENA_ARRAY(g->arena, const ir_node *, r->operand_count);
    for (size_t i = 0; i < r->operand_count; i++)
        pieces[i] = operand(r, i);
    return ir_concat(g, pieces, (int)r->operand_count, axis_of(g, r));
}

weir_value weir_concat(weir_graph *graph, const weir_value *pieces, size_t piece_count, int axis)
{
    return SUBMIT(add_concat, .operands = pieces, .operand_count = piece_count, .axis = axis);
}

static const ir_node *add_gather(ir_graph *g, const request *r)
{
    int axis = axis_of(g, r);
    return ir_failed(g) ? NULL : nn_take(g, operand(r, 0), operand(r, 1), axis);
}

weir_value weir_gather(weir_graph *graph, weir_value x, weir_value indices, int axis)
{
    return SUBMIT(add_gather, OPERANDS(x, indices), .axis = axis);
}

/* ---- Computed sizes ----------------------------------------------------------------------- */

static const expr *integer_of(ir_graph *g, const ir_node *value)
{
    if (value->rank || !dtype_is_integer(value->dtype))
        BUILD_INVALID(g, "expected an integer of rank 0, but got %s", ir_type_text(g, value));
    return ir_bind(g, value, INT64_MIN, INT64_MAX);
}

static const ir_node *add_size(ir_graph *g, const request *r)
{
    int axis = axis_of(g, r);
    return ir_failed(g) ? NULL : nn_size_value(g, WEIR_I64, operand(r, 0)->dims[axis]);
}

weir_value weir_size(weir_graph *graph, weir_value x, int axis)
{
    return SUBMIT(add_size, OPERANDS(x), .axis = axis);
}

static const ir_node *add_iota(ir_graph *g, const request *r)
{
    return ir_iota(g, integer_of(g, operand(r, 0)));
}

weir_value weir_iota(weir_graph *graph, weir_value size)
{
    return SUBMIT(add_iota, OPERANDS(size));
}

static const ir_node *add_slice_between(ir_graph *g, const request *r)
{
    const expr *start = integer_of(g, operand(r, 1));
    return slice_between(g, r, start, integer_of(g, operand(r, 2)));
}

weir_value weir_slice_between(weir_graph *graph, weir_value x, int axis, weir_value start,
                              weir_value stop, int64_t step)
{
    return SUBMIT(add_slice_between, OPERANDS(x, start, stop), .axis = axis, .numbers = {step});
}

static bool read_sizes(ir_graph *g, const request *r, const expr **out_dims)
{
    if (!has_dims(g, r->rank, r->sizes))
        return false;
    for (int axis = 0; axis < r->rank && is_operand(g, r->sizes[axis], (size_t)axis + 1); axis++)
        out_dims[axis] = integer_of(g, node_of(r->sizes[axis]));
    return !ir_failed(g);
}

static const ir_node *add_reshape_to(ir_graph *g, const request *r)
{
    const expr *dims[WEIR_MAX_RANK] = {0};
    return read_sizes(g, r, dims) ? reshape_inferring(g, operand(r, 0), r->rank, dims) : NULL;
}

weir_value weir_reshape_to(weir_graph *graph, weir_value x, int rank, const weir_value *sizes)
{
    return SUBMIT(add_reshape_to, OPERANDS(x), .rank = rank, .sizes = sizes);
}

static const ir_node *add_broadcast_to(ir_graph *g, const request *r)
{
    const expr *dims[WEIR_MAX_RANK] = {0};
    return read_sizes(g, r, dims) ? ir_broadcast(g, operand(r, 0), r->rank, dims) : NULL;
}

weir_value weir_broadcast_to(weir_graph *graph, weir_value x, int rank, const weir_value *sizes)
{
    return SUBMIT(add_broadcast_to, OPERANDS(x), .rank = rank, .sizes = sizes);
}

/* ---- Reductions and products -------------------------------------------------------------- */

static ir_op combiner(ir_graph *g, int op)
{
    static const ir_op ops[] = {[WEIR_REDUCE_SUM] = IR_ADD,
                                [WEIR_REDUCE_PRODUCT] = IR_MUL,
                                [WEIR_REDUCE_MIN] = IR_MIN,
                                [WEIR_REDUCE_MAX] = IR_MAX,
                                [WEIR_REDUCE_MEAN] = IR_ADD};
    return primitive(g, ops, COUNT_OF(ops), op, "weir_reduce_op");
}

static const ir_node *add_reduce(ir_graph *g, const request *r)
{
    const ir_node *x = operand(r, 0);
    ir_op op = combiner(g, r->op);
    if (r->axis_count > (size_t)x->rank)
        BUILD_INVALID(g, "cannot reduce %zu axes of %s", r->axis_count, ir_type_text(g, x));
    if (!is_given(g, r->axes, r->axis_count, "the array of axes") ||
        (r->op == WEIR_REDUCE_MEAN && !is_float(g, x)))
        return NULL;

    int64_t listed[WEIR_MAX_RANK];
    for (size_t i = 0; i < r->axis_count; i++)
        listed[i] = r->axes[i];
    uint32_t axes = nn_axes(g, listed, r->axis_count, x->rank);
    x = r->op == WEIR_REDUCE_MEAN ? nn_mean(g, x, axes) : ir_reduce(g, x, op, axes);
    return r->keep_axes ? nn_unsqueeze(g, x, axes) : x;
}

weir_value weir_reduce(weir_graph *graph, weir_reduce_op op, weir_value x, const int *axes,
                       size_t axis_count, bool keep_axes)
{
    return SUBMIT(add_reduce, OPERANDS(x), .op = (int)op, .axes = axes, .axis_count = axis_count,
                  .keep_axes = keep_axes);
}

static const ir_node *add_cumulate(ir_graph *g, const request *r)
{
    if (r->op == WEIR_REDUCE_MEAN)
        return BUILD_INVALID(g, "there is no running mean");
    int axis = axis_of(g, r);
    ir_op op = combiner(g, r->op);
    return ir_failed(g) ? NULL : ir_cumulate(g, operand(r, 0), op, axis);
}

weir_value weir_cumulate(weir_graph *graph, weir_reduce_op op, weir_value x, int axis)
{
    return SUBMIT(add_cumulate, OPERANDS(x), .op = (int)op, .axis = axis);
}

static const ir_node *add_softmax(ir_graph *g, const request *r)
{
    int axis = axis_of(g, r);
    return is_float(g, operand(r, 0)) ? nn_softmax(g, operand(r, 0), axis) : NULL;
}

weir_value weir_softmax(weir_graph *graph, weir_value x, int axis)
{
    return SUBMIT(add_softmax, OPERANDS(x), .axis = axis);
}

static const ir_node *add_layer_norm(ir_graph *g, const request *r)
{
    const ir_node *x = operand(r, 0);
    int axis = axis_of(g, r);
    for (size_t i = 1; i < r->operand_count; i++)
        if (operand(r, i) && operand(r, i)->dtype != x->dtype)
            BUILD_INVALID(g, "cannot normalise %s with %s: their element types differ",
                          ir_type_text(g, x), ir_type_text(g, operand(r, i)));
    if (!isfinite(r->real) || r->real < 0)
        BUILD_INVALID(g, "epsilon must be finite, and not negative");
    return is_float(g, x) ? nn_layer_norm(g, x, operand(r, 1), operand(r, 2), axis, r->real) : NULL;
}

weir_value weir_layer_norm(weir_graph *graph, weir_value x, weir_value scale, weir_value bias,
                           int axis, double epsilon)
{
    return SUBMIT(add_layer_norm, OPERANDS(x, scale, bias), .optional_count = 2, .axis = axis,
                  .real = epsilon);
}

static const ir_node *add_matmul(ir_graph *g, const request *r)
{
    return nn_matmul(g, operand(r, 0), operand(r, 1));
}

weir_value weir_matmul(weir_graph *graph, weir_value a, weir_value b)
{
    return SUBMIT(add_matmul, OPERANDS(a, b));
}

static const ir_node *add_conv(ir_graph *g, const request *r)
{
    const int64_t *strides = r->lists[0], *dilations = r->lists[1], *pads = r->lists[2];
    int spatial = operand(r, 0)->rank - 2;
    nn_window windows[IR_MAX_SPATIAL];
    for (int i = 0; i < spatial && spatial <= IR_MAX_SPATIAL; i++) {
        int64_t low = pads ? pads[i] : 0, high = pads ? pads[spatial + i] : 0;
        if (low < 0 || high < 0)
            return BUILD_INVALID(g, "the padding %" PRId64 " is negative", min_i64(low, high));
        windows[i] = (nn_window){.stride = strides ? strides[i] : 1,
                                 .dilation = dilations ? dilations[i] : 1,
                                 .low = ir_size(g, low),
                                 .high = ir_size(g, high)};
    }
    return nn_conv(g, operand(r, 0), operand(r, 1), NULL, windows, r->numbers[0]);
}

weir_value weir_conv(weir_graph *graph, weir_value x, weir_value weights, const int64_t *strides,
                     const int64_t *dilations, const int64_t *pads, int64_t groups)
{
    return SUBMIT(add_conv, OPERANDS(x, weights), .lists = {strides, dilations, pads},
                  .numbers = {groups});
}

/* ---- Custom operators --------------------------------------------------------------------- */

typedef struct operation {
    ir_callee callee;
    weir_value *outputs;
    size_t wanted, *out_count;
} operation;

static const ir_node *add_operation(ir_graph *g, const request *r)
{
    const operation *o = r->data;
    if (is_given(g, o->callee.domain, true, "the domain") &&
        is_given(g, o->callee.name, true, "the name") &&
        is_given(g, o->callee.attributes, o->callee.attribute_count, "the array of attributes") &&
        is_given(g, (const void *)o->outputs, true, "the array of outputs")) {
        const ir_node **inputs = ARENA_ARRAY(g->arena, const ir_node *, r->operand_count);
        const ir_node **results = ARENA_ARRAY(g->arena, const ir_node *, o->wanted);
        for (size_t i = 0; i < r->operand_count; i++)
            inputs[i] = operand(r, i);
        *o->out_count = ir_operate(g, &o->callee, inputs, r->operand_count, o->wanted, results);
        for (size_t i = 0; i < o->wanted && !ir_failed(g); i++)
            o->outputs[i] = (weir_value)results[i];
    }
    return NULL;
}

size_t weir_operate(weir_graph *graph, const char *domain, const char *name,
                    const weir_value *inputs, size_t input_count, const weir_attribute *attributes,
                    size_t attribute_count, weir_value *out_outputs, size_t output_count)
{
    size_t count = 0;
    for (size_t i = 0; out_outputs && i < output_count; i++)
        out_outputs[i] = NULL;
    operation o = {{domain, name, attributes, attribute_count}, out_outputs, output_count, &count};
    SUBMIT(add_operation, .operands = inputs, .operand_count = input_count,
           .optional_count = input_count, .data = &o);
    return count;
}

/* ---- Gradients ---------------------------------------------------------------------------- */

static const ir_node *add_gradients(ir_graph *g, const request *r)
{
    const ir_node *y = node_of(r->sizes[0]);
    weir_value *out = (weir_value *)r->data;
    if (!is_given(g, y, true, "the value to differentiate") || !build_accepts(g, &y, 1) ||
        !is_given(g, r->data, r->operand_count, "the array of gradients"))
        return NULL;
    if (y->rank || !dtype_is_float(y->dtype))
        return BUILD_INVALID(g, "cannot take the gradient of %s: it must be a float scalar",
                             ir_type_text(g, y));
    const ir_node **xs = ARENA_ARRAY(g->arena, const ir_node *, r->operand_count);
    for (size_t i = 0; i < r->operand_count; i++)
        xs[i] = operand(r, i);
    ir_gradient(g, y, xs, r->operand_count, xs);
    for (size_t i = 0; i < r->operand_count && !ir_failed(g); i++)
        out[i] = (weir_value)xs[i];
    return NULL;
}

void weir_grad(weir_graph *graph, weir_value y, const weir_value *xs, size_t count,
               weir_value *out_gradients)
{
    SUBMIT(add_gradients, .operands = xs, .operand_count = count, .sizes = &y,
           .data = (const void *)out_gradients);
    for (size_t i = 0; out_gradients && i < count && (!graph || ir_failed(graph)); i++)
        out_gradients[i] = NULL;
}

static const ir_node *add_watch(ir_graph *g, const request *r)
{
    return is_float(g, operand(r, 0)) ? ir_watch(g, operand(r, 0)) : NULL;
}

weir_value weir_watch(weir_graph *graph, weir_value x)
{
    return SUBMIT(add_watch, OPERANDS(x));
}

static const ir_node *add_stop(ir_graph *g, const request *r)
{
    return ir_stop_gradient(g, operand(r, 0));
}

weir_value weir_stop_gradient(weir_graph *graph, weir_value x)
{
    return SUBMIT(add_stop, OPERANDS(x));
}
