/* Reads the parameters of classical models, and finishes their scores. */
#include "frontend/onnx/ml/ml.h"

#include "ir/eval.h"

#include <math.h>
#include <string.h>

static ml_numbers tensor_numbers(onnx_node *node, const onnx_tensor *tensor)
{
    ir_graph *g = node->graph;
    const ir_node *values = ir_cast(g, onnx_constant(node, tensor), WEIR_F64);
    if (ir_failed(g))
        return (ml_numbers){0};
    size_t count = (size_t)ir_element_count(g, values)->value;
    double *items = ARENA_ARRAY(node->arena, double, count);
    weir_status status = ir_evaluate_constant(node->arena, values, items);
    if (status)
        ir_fail_with(g, status);
    return (ml_numbers){items, count};
}

ml_numbers ml_attr_numbers(onnx_node *node, const char *name)
{
    const char *other_name = arena_printf(node->arena, "%s_as_tensor", name);
    const onnx_attribute *found = onnx_attr(node, other_name, ONNX_TENSOR);
    for (size_t i = 0; i < node->attributes.count && !found; i++) {
        const onnx_attribute *attribute = &node->attributes.items[i];
        if (attribute->type == ONNX_TENSOR && strcmp(attribute->name, name) == 0)
            found = onnx_attr(node, name, ONNX_TENSOR);
    }
    if (found)
        return tensor_numbers(node, found->tensor);

    found = onnx_attr(node, name, ONNX_FLOATS);
    size_t count = found ? found->floats.count : 0;
    double *items = ARENA_ARRAY(node->arena, double, count);
    for (size_t i = 0; i < count; i++)
        items[i] = found->floats.items[i];
    return (ml_numbers){items, count};
}

const ir_node *ml_vector(ir_graph *g, weir_dtype dtype, ml_numbers numbers)
{
    int64_t count = (int64_t)numbers.count;
    return ir_cast(g, ir_const(g, WEIR_F64, 1, &count, count ? numbers.items : &(double){0}),
                   dtype);
}

const ir_node *ml_integers(ir_graph *g, onnx_ints integers)
{
    int64_t count = (int64_t)integers.count;
    return ir_const(g, WEIR_I64, 1, &count, count ? integers.items : &count);
}

const ir_node *ml_rows(onnx_node *node, weir_dtype dtype)
{
    const ir_node *x = ir_cast(node->graph, node->inputs[0], dtype);
    return onnx_has_rank(node, x, "the input", 1, 2) ? nn_unsqueeze(node->graph, x, x->rank == 1)
                                                     : x;
}

/* ---- Scores ------------------------------------------------------------------------------- */

ml_transform ml_attr_transform(onnx_node *node)
{
    return (ml_transform)onnx_attr_choice(node, "post_transform",
                                          "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

/* sqrt(2) * erfinv(2p - 1), by Winitzki's approximation, as ONNX's reference defines it. */
static const ir_node *probit(ir_graph *g, const ir_node *p)
{
    const double shape = 0.147, pi = 3.14159;
    const ir_node *x = nn_with_scalar(g, IR_SUB, nn_with_scalar(g, IR_MUL, p, 2), 1);
    const ir_node *below = nn_scalar_with(g, IR_SUB, 1, x),
                  *above = nn_with_scalar(g, IR_ADD, x, 1);
    const ir_node *depth = ir_unary(g, IR_LOG, ir_binary(g, IR_MUL, below, above));
    const ir_node *middle =
        nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, depth, 0.5), 2 / (pi * shape));
    const ir_node *square = ir_binary(g, IR_MUL, middle, middle);
    square = ir_binary(g, IR_SUB, square, nn_with_scalar(g, IR_DIV, depth, shape));
    square = ir_binary(g, IR_SUB, ir_unary(g, IR_SQRT, square), middle);
    const ir_node *size = ir_unary(g, IR_SQRT, nn_with_scalar(g, IR_MUL, square, 2));
    const ir_node *negated = ir_unary(g, IR_NEG, size);
    return ir_select(g, nn_with_scalar(g, IR_LT, x, 0), negated, size);
}

/* A score of zero gets no share. */
static const ir_node *softmax_of_nonzero(ir_graph *g, const ir_node *scores)
{
    const ir_node *is_zero = nn_with_scalar(g, IR_LE, ir_unary(g, IR_ABS, scores), 1e-7f);
    return nn_softmax(g, nn_select(g, is_zero, ir_scalar(g, scores->dtype, -INFINITY), scores), 1);
}

const ir_node *ml_transform_scores(ir_graph *g, const ir_node *scores, ml_transform transform)
{
    if (transform == ML_PROBIT)
        return probit(g, scores);
    if (ir_failed(g) || transform == ML_NONE || expr_is(scores->dims[1], 1))
        return scores;
    if (transform == ML_LOGISTIC)
        return ir_unary(g, IR_LOGISTIC, scores);
    return transform == ML_SOFTMAX ? nn_softmax(g, scores, 1) : softmax_of_nonzero(g, scores);
}

const ir_node *ml_both_classes(ir_graph *g, const ir_node *score, ml_transform transform,
                               bool is_probability)
{
    if (transform == ML_PROBIT)
        return ir_fail(g, WEIR_UNSUPPORTED, "PROBIT is not defined for one score and two classes");
    bool complements = is_probability && transform != ML_LOGISTIC;
    const ir_node *columns[] = {nn_scalar_with(g, IR_SUB, complements, score), score};
    const ir_node *both = ir_concat(g, columns, 2, 1);
    return transform == ML_LOGISTIC ? ir_unary(g, IR_LOGISTIC, both) : both;
}
