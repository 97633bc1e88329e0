/* Operators that draw random numbers. */
#include "frontend/onnx/node.h"

#include "ir/narrow.h"
#include "ir/nn_select.h"
#include "ir/random.h"

/* As in ONNX Runtime, a seed fixes the sequence of a program's runs rather than one result. A node
 * is imported again for each call of its function, and each pass of an unrolled loop. */
static const ir_node *key_for(onnx_node *node, onnx_attribute_type seed_type)
{
    ir_graph *g = node->graph;
    bool has_seed = onnx_attr(node, "seed", seed_type);
    if (node->job->training && node->job->training->key)
        return training_key(node->job->training, g);
    if (!has_seed)
        return nn_fresh_seed(g);
    const ir_node *seed =
        seed_type == ONNX_INT
            ? ir_integer(g, WEIR_I64, onnx_attr_int(node, "seed", 0))
            : ir_bitcast(g, ir_scalar(g, WEIR_F32, onnx_attr_float(node, "seed", 0)), WEIR_U32);
    const ir_node *key = random_derive(g, ir_integer(g, WEIR_U64, 0), seed);
    return random_stream(g, random_derive(g, key, nn_run_number(g)), node->proto->draw_count++);
}

typedef const ir_node *distribution(ir_graph *g, const ir_node *key, weir_dtype dtype, int rank,
                                    const expr *const *dims);

/* shift + scale * draw, with the type and dims of the input, unless attributes say otherwise. */
static void output_drawn(onnx_node *node, distribution *draw, double scale, double shift)
{
    ir_graph *g = node->graph;
    const ir_node *like = onnx_input(node, 0);
    weir_dtype dtype = onnx_attr_dtype(node, "dtype", like ? like->dtype : WEIR_F32);
    const expr *stated[WEIR_MAX_RANK];
    int rank = like ? like->rank : onnx_shape_operand(node, 0, "shape", stated);
    const ir_node *y = draw(g, key_for(node, ONNX_FLOAT), dtype, rank, like ? like->dims : stated);
    y = nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, nn_widen(g, y), scale), shift);
    onnx_output(node, 0, ir_cast(g, y, dtype));
}

static void import_uniform(onnx_node *node)
{
    double low = onnx_attr_float(node, "low", 0), high = onnx_attr_float(node, "high", 1);
    output_drawn(node, random_uniform, high - low, low);
}

static void import_normal(onnx_node *node)
{
    double mean = onnx_attr_float(node, "mean", 0), scale = onnx_attr_float(node, "scale", 1);
    output_drawn(node, random_normal, scale, mean);
}

static void import_bernoulli(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *chance = onnx_input(node, 0);
    const ir_node *y = random_bernoulli(g, key_for(node, ONNX_FLOAT), chance);
    onnx_output(node, 0, ir_cast(g, y, onnx_attr_dtype(node, "dtype", chance->dtype)));
}

static void import_multinomial(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *logits = nn_widen(g, onnx_input(node, 0));
    const expr *count =
        onnx_dim_from(node, ir_size(g, onnx_attr_int(node, "sample_size", 1)), "sample_size");
    if (!onnx_has_rank(node, logits, "the input", 2, 2))
        return;
    const ir_node *weights = nn_softmax(g, logits, 1);
    const ir_node *y = random_choice(g, key_for(node, ONNX_FLOAT), weights, count);
    onnx_output(node, 0, ir_cast(g, y, onnx_attr_dtype(node, "dtype", WEIR_I32)));
}

/* The ratio that applies: 0 unless the node is training. */
static const ir_node *dropout_ratio(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *ratio = onnx_scalar_input(node, 1, "ratio");
    const ir_node *training = onnx_scalar_input(node, 2, "training_mode");
    double stated = 0.5;
    if (node->job->training && (!training || training->constant)) {
        training = ir_scalar(g, WEIR_BOOL, node->job->training->is_training_mode);
        stated = onnx_attr_float(node, "ratio", 0.5f);
    }
    ratio = ratio ? ir_cast(g, ratio, WEIR_F64) : ir_scalar(g, WEIR_F64, stated);
    const ir_node *zero = ir_scalar(g, WEIR_F64, 0);
    ratio = training ? ir_select(g, training, ratio, zero) : zero;
    const ir_node *whole = ir_cast(g, ir_unary(g, IR_FLOOR, ratio), WEIR_BOOL);
    ir_require(g, IR_EQUAL, onnx_integer(node, whole), ir_size(g, 0),
               "\"ratio\" must be at least 0 and less than 1");
    return ratio;
}

static void import_dropout(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *ratio = dropout_ratio(node), *y = x;
    const ir_node *kept = nn_broadcast_like(g, ir_scalar(g, WEIR_BOOL, 1), x);
    onnx_attr_ignore(node, "is_test"); /* as in ONNX Runtime, these opsets never train */
    onnx_attr_ignore(node, "ratio");
    onnx_attr_ignore(node, "seed");
    if (!ir_is_splat(ratio, 0))
        y = random_dropout(g, key_for(node, ONNX_INT), narrow_decode(g, x), ratio, &kept);
    onnx_output(node, 0, ir_cast(g, y, x->dtype));
    onnx_output(node, 1, ir_cast(g, kept, node->opset < 10 ? x->dtype : WEIR_BOOL));
}

/* clang-format off */
const onnx_op onnx_random_ops[] = {
    /* name             since  inputs */
    {"Bernoulli",         15, {1, 1}, .import = import_bernoulli},
    {"Dropout",           1,  {1, 3}, .import = import_dropout},
    {"Multinomial",       7,  {1, 1}, .import = import_multinomial},
    {"RandomNormal",      1,  {0, 0}, .import = import_normal},
    {"RandomNormalLike",  1,  {1, 1}, .import = import_normal},
    {"RandomUniform",     1,  {0, 0}, .import = import_uniform},
    {"RandomUniformLike", 1,  {1, 1}, .import = import_uniform},
    {0},
};
/* clang-format on */
