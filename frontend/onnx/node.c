/* Reads a node's attributes and operands for its importer. */
#include "frontend/onnx/node.h"

#include "frontend/onnx/elements.h"
#include "ir/eval.h"
#include "ir/eval/cost.h"
#include "ir/nn_sample.h"
#include "runtime/format.h"

#include <inttypes.h>
#include <string.h>

/* The most integers in an operand that is read one by one as the model runs. */
enum { MAX_BOUND_SIZES = 256 };

bool onnx_has_rank(onnx_node *node, const ir_node *x, const char *what, int low, int high)
{
    if (x->rank < low || x->rank > high) {
        const char *bound = low == high ? "" : x->rank < low ? "at least " : "at most ";
        onnx_invalid(node, "%s is %s, but must have rank %s%d", what, ir_type_text(node->graph, x),
                     bound, x->rank < low ? low : high);
    }
    return !ir_failed(node->graph);
}

bool onnx_has_count(onnx_node *node, size_t count, const char *what, size_t expected)
{
    if (count != expected)
        onnx_invalid(node, "\"%s\" has %zu values, but must have %zu", what, count, expected);
    return !ir_failed(node->graph);
}

const ir_node *onnx_with_dims(onnx_node *node, const ir_node *x, const char *what, int rank,
                              const expr *const *dims)
{
    for (int axis = 0; axis < rank && onnx_has_rank(node, x, what, rank, rank); axis++)
        ir_require(node->graph, IR_EQUAL, x->dims[axis], dims[axis],
                   "axis %d of %s has size {a}, but must have size {b}", axis, what);
    return ir_reshape(node->graph, x, rank, dims);
}

/* ---- Attributes --------------------------------------------------------------------------- */

static const onnx_attribute *take_attribute(onnx_node *node, const char *name)
{
    for (size_t i = 0; i < node->attributes.count; i++) {
        if (strcmp(node->attributes.items[i].name, name) == 0) {
            node->attribute_was_read[i] = true;
            return &node->attributes.items[i];
        }
    }
    return NULL;
}

void onnx_attr_ignore(onnx_node *node, const char *name)
{
    take_attribute(node, name);
}

const onnx_attribute *onnx_attr(onnx_node *node, const char *name, onnx_attribute_type type)
{
    static const char *const type_names[] = {
        [ONNX_FLOAT] = "a float",
        [ONNX_INT] = "an integer",
        [ONNX_STRING] = "a string",
        [ONNX_TENSOR] = "a tensor",
        [ONNX_GRAPH] = "a graph",
        [ONNX_FLOATS] = "a list of floats",
        [ONNX_INTS] = "a list of integers",
        [ONNX_STRINGS] = "a list of strings",
        [ONNX_SPARSE_TENSOR] = "a sparse tensor",
    };
    const onnx_attribute *found = take_attribute(node, name);
    bool is_tensor = type == ONNX_TENSOR || type == ONNX_SPARSE_TENSOR;
    if (!found || (found->type == type && (!is_tensor || found->tensor) &&
                   (type != ONNX_GRAPH || found->graph)))
        return found;
    onnx_invalid(node, "attribute \"%s\" must be %s", name, type_names[type]);
    return NULL;
}

/* Some writers leave out a value that is zero or empty, as protobuf allows. */

int64_t onnx_attr_int(onnx_node *node, const char *name, int64_t otherwise)
{
    const onnx_attribute *found = onnx_attr(node, name, ONNX_INT);
    return !found ? otherwise : found->ints.count ? found->ints.items[0] : 0;
}

float onnx_attr_float(onnx_node *node, const char *name, float otherwise)
{
    const onnx_attribute *found = onnx_attr(node, name, ONNX_FLOAT);
    return !found ? otherwise : found->floats.count ? found->floats.items[0] : 0;
}

const char *onnx_attr_string(onnx_node *node, const char *name, const char *otherwise)
{
    const onnx_attribute *found = onnx_attr(node, name, ONNX_STRING);
    return !found ? otherwise : found->strings.count ? found->strings.items[0] : "";
}

bool onnx_attr_flag(onnx_node *node, const char *name, bool otherwise)
{
    return onnx_attr_int(node, name, otherwise) != 0;
}

onnx_ints onnx_attr_ints(onnx_node *node, const char *name)
{
    const onnx_attribute *found = onnx_attr(node, name, ONNX_INTS);
    return found ? (onnx_ints){found->ints.items, found->ints.count, true} : (onnx_ints){0};
}

weir_dtype onnx_attr_dtype(onnx_node *node, const char *name, weir_dtype otherwise)
{
    weir_dtype dtype;
    int64_t type = onnx_attr_int(node, name, 0);
    weir_status status = onnx_dtype(type ? type : otherwise, &dtype);
    if (status)
        onnx_unsupported(node, "attribute \"%s\": %s", name, weir_status_message(status));
    weir_status_free(status);
    return dtype;
}

int onnx_attr_axis(onnx_node *node, int64_t otherwise, int rank)
{
    return nn_axis(node->graph, onnx_attr_int(node, "axis", otherwise), rank);
}

int onnx_attr_choice(onnx_node *node, const char *name, const char *choices)
{
    const char *value = onnx_attr_string(node, name, "");
    int index = 0;
    for (const char *choice = choices; *choice && *value; index++) {
        size_t length = strcspn(choice, " ");
        if (length == strlen(value) && memcmp(choice, value, length) == 0)
            return index;
        choice += length + (choice[length] == ' ');
    }
    if (*value)
        onnx_unsupported(node, "%s \"%s\" is not supported; it may be one of: %s", name, value,
                         choices);
    return 0;
}

int64_t onnx_attr_required(onnx_node *node, const char *name, int64_t low, int64_t high)
{
    int64_t value = onnx_attr_int(node, name, low);
    if (!take_attribute(node, name))
        onnx_invalid(node, "attribute \"%s\" is missing", name);
    if (value >= low && value <= high)
        return value;
    onnx_invalid(node, "attribute \"%s\" is %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
                 name, value, low, high);
    return low;
}

/* ---- Inputs and outputs ------------------------------------------------------------------- */

const ir_node *onnx_scalar_input(onnx_node *node, int index, const char *what)
{
    ir_graph *g = node->graph;
    const ir_node *value = onnx_input(node, index);
    if (!value)
        return NULL;
    ir_require(g, IR_EQUAL, ir_element_count(g, value), ir_size(g, 1),
               "\"%s\" must have one element, not {a}", what);
    return ir_reshape(g, value, 0, NULL);
}

const expr *onnx_integer(onnx_node *node, const ir_node *value)
{
    return ir_bind(node->graph, value, INT64_MIN, INT64_MAX);
}

static bool is_list(onnx_node *node, const ir_node *value, const char *name)
{
    ir_graph *g = node->graph;
    if (!dtype_is_integer(value->dtype))
        onnx_invalid(node, "\"%s\" must hold integers, but is %s", name, ir_type_text(g, value));
    else if (!expr_is_constant(ir_element_count(g, value)))
        onnx_needs_size(node, ir_element_count(g, value),
                        "the length of \"%s\" must be fixed, but it is %s", name,
                        ir_type_text(g, value));
    return !ir_failed(g);
}

static const expr *const *bind_elements(onnx_node *node, const ir_node *value, size_t count,
                                        const char *name)
{
    ir_graph *g = node->graph;
    if (count > MAX_BOUND_SIZES) {
        onnx_unsupported(node, "\"%s\" has %zu computed values, but the limit is %d", name, count,
                         MAX_BOUND_SIZES);
        return NULL;
    }
    const ir_node *flat = nn_merge_axes(g, value, 0, value->rank);
    const expr **items = ARENA_ARRAY(node->arena, const expr *, count);
    for (size_t i = 0; i < count; i++)
        items[i] = onnx_integer(node, nn_pick(g, flat, 0, ir_size(g, (int64_t)i)));
    return items;
}

onnx_exprs onnx_sizes_operand(onnx_node *node, int index, const char *name)
{
    ir_graph *g = node->graph;
    const ir_node *value = onnx_input(node, index);
    if (!value) {
        onnx_ints ints = onnx_attr_ints(node, name);
        const expr **items = ARENA_ARRAY(node->arena, const expr *, ints.count);
        for (size_t i = 0; i < ints.count; i++)
            items[i] = ir_size(g, ints.items[i]);
        return (onnx_exprs){items, ints.count, ints.given};
    }
    if (!is_list(node, value, name))
        return (onnx_exprs){0};
    size_t count = (size_t)ir_element_count(g, value)->value;
    const expr *const *items = ir_known_integers(g, value);
    const ir_node *source = ir_storage(value);
    if (!items && source->op == IR_CAST && dtype_size(source->dtype) >= sizeof(int32_t) &&
        dtype_is_signed_integer(source->dtype))
        items = onnx_whole_numbers(node, source->inputs[0]);
    if (!items)
        items = bind_elements(node, value, count, name);
    return ir_failed(g) ? (onnx_exprs){0} : (onnx_exprs){items, count, true};
}

onnx_ints onnx_fixed_operand(onnx_node *node, int index, const char *name)
{
    onnx_exprs values = onnx_sizes_operand(node, index, name);
    int64_t *items = ARENA_ARRAY(node->arena, int64_t, values.count);
    for (size_t i = 0; i < values.count; i++) {
        if (!expr_is_constant(values.items[i])) {
            onnx_needs_value(node, onnx_input(node, index),
                             "\"%s\" must be a constant, but \"%s\" is known only at run time",
                             name, node->proto->inputs.items[index]);
            return (onnx_ints){0};
        }
        items[i] = values.items[i]->value;
    }
    return (onnx_ints){items, values.count, values.given};
}

bool onnx_listed_axes(onnx_node *node, onnx_ints listed, size_t count, int rank, int *out_axes)
{
    ir_graph *g = node->graph;
    if (listed.given && onnx_has_count(node, listed.count, "axes", count))
        nn_axes(g, listed.items, count, rank);
    for (size_t i = 0; i < count && !ir_failed(g); i++) {
        int axis = nn_axis(g, i < listed.count ? listed.items[i] : (int64_t)i, rank);
        if (!ir_failed(g))
            out_axes[i] = axis;
    }
    return !ir_failed(g);
}

const expr *onnx_dim_from(onnx_node *node, const expr *size, const char *what)
{
    ir_graph *g = node->graph;
    if (size->low >= 0 && !expr_is_constant(size) && size->kind != EXPR_SYMBOL)
        return size;
    const expr *zero = ir_size(g, 0), *limit = ir_size(g, FORMAT_MAX_SIZE);
    ir_require(g, IR_AT_MOST, zero, size, "\"%s\" holds the negative size {b}", what);
    ir_require(g, IR_AT_MOST, size, limit, "\"%s\" holds the size {a}, but the limit is {b}", what);
    return expr_max(g->exprs, size, zero);
}

int onnx_shape_operand(onnx_node *node, int index, const char *name, const expr **out_dims)
{
    onnx_exprs shape = onnx_sizes_operand(node, index, name);
    if (!shape.items || !nn_rank_fits(node->graph, (int64_t)shape.count))
        return 0;
    for (size_t axis = 0; axis < shape.count; axis++)
        out_dims[axis] = onnx_dim_from(node, shape.items[axis], name);
    return ir_failed(node->graph) ? 0 : (int)shape.count;
}

const double *onnx_known_floats(onnx_node *node, const ir_node *value)
{
    const expr *count = ir_element_count(node->graph, value);
    if (ir_failed(node->graph) || !value->constant || count->value > IR_FOLD_LIMIT ||
        !constant_is_affordable(node->arena, value))
        return NULL;
    size_t size = dtype_size(value->dtype);
    char *elements = arena_alloc(node->arena, (size_t)count->value, size);
    weir_status status = ir_evaluate_constant(node->arena, value, elements);
    if (status) { /* it is left to fail when the model runs */
        weir_status_free(status);
        return NULL;
    }
    double *floats = ARENA_ARRAY(node->arena, double, (size_t)count->value);
    for (size_t i = 0; i < (size_t)count->value; i++)
        floats[i] = dtype_load_double(value->dtype, elements + i * size);
    return floats;
}

bool onnx_has_inputs_from(onnx_node *node, int first)
{
    for (int i = first; i < node->input_count; i++)
        if (!onnx_is_given(node->values[i]))
            onnx_invalid(node, "input %d is missing", i);
    return !ir_failed(node->graph);
}

onnx_value onnx_unwrap(onnx_node *node, onnx_value value)
{
    static const char message[] = "an optional has no element";
    ir_graph *g = node->graph;
    if (!value.tensor && !value.sequence)
        return (onnx_value){.tensor = onnx_invalid(node, message)};
    if (value.present)
        ir_require(g, IR_EQUAL, onnx_integer(node, value.present), ir_size(g, 1), message);
    value.present = NULL;
    return value;
}

const ir_node *onnx_as_tensor(onnx_node *node, onnx_value value, const char *what)
{
    const ir_node *tensor = onnx_unwrap(node, value).tensor;
    return tensor ? tensor : onnx_invalid(node, "%s is a sequence, but must be a tensor", what);
}

bool onnx_wants_output(const onnx_node *node, int index)
{
    return index < node->output_count && node->proto->outputs.items[index][0];
}

void onnx_output(onnx_node *node, int index, const ir_node *value)
{
    if (index < node->output_count)
        node->outputs[index] = value;
}

void onnx_import_formula(onnx_node *node)
{
    const ir_node *x = onnx_input(node, 0);
    const ir_node *y = node->op->formula(node, nn_widen(node->graph, x));
    onnx_output(node, 0, ir_cast(node->graph, y, x->dtype));
}
