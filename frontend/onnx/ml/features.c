/* Preprocessing: what a pipeline does to features before its model sees them. */
#include "frontend/onnx/ml/ml.h"
#include "ir/nn_sample.h"

/* One number for every feature, or one for each. */
static const ir_node *for_each_feature(ir_graph *g, const ir_node *vector, const ir_node *x)
{
    return nn_broadcast_like(g, x->rank ? vector : ir_reshape(g, vector, 0, NULL), x);
}

static void import_scaler(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = node->inputs[0];
    x = ir_cast(g, x, x->dtype == WEIR_F64 ? WEIR_F64 : WEIR_F32);
    for (int i = 0; i < 2; i++) {
        ml_numbers numbers = ml_attr_numbers(node, i ? "scale" : "offset");
        if (numbers.count)
            x = ir_binary(g, i ? IR_MUL : IR_SUB, x,
                          for_each_feature(g, ml_vector(g, x->dtype, numbers), x));
    }
    onnx_output(node, 0, ir_cast(g, x, WEIR_F32));
}

static void import_normalizer(onnx_node *node)
{
    enum { MAX, L1, L2 };
    ir_graph *g = node->graph;
    int kind = onnx_attr_choice(node, "norm", "MAX L1 L2");
    const ir_node *x = ml_rows(node, WEIR_F32);
    const ir_node *terms = kind == MAX  ? x
                           : kind == L1 ? ir_unary(g, IR_ABS, x)
                                        : ir_binary(g, IR_MUL, x, x);
    const ir_node *norm = ir_reduce(g, terms, kind == MAX ? IR_MAX : IR_ADD, 1u << 1);
    norm = kind == L2 ? ir_unary(g, IR_SQRT, norm) : norm;
    const ir_node *one = ir_full_like(g, norm, 1);
    norm = ir_select(g, nn_with_scalar(g, IR_EQ, norm, 0), one, norm);
    x = ir_binary(g, IR_DIV, x, nn_broadcast_reduced(g, norm, 1u << 1, x));
    onnx_output(node, 0, ir_reshape(g, x, node->inputs[0]->rank, node->inputs[0]->dims));
}

static void import_binarizer(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = node->inputs[0];
    const ir_node *real = dtype_is_float(x->dtype) ? nn_widen(g, x) : ir_cast(g, x, WEIR_F64);
    const ir_node *above = nn_scalar_with(g, IR_LT, onnx_attr_float(node, "threshold", 0), real);
    onnx_output(node, 0, ir_cast(g, above, x->dtype));
}

/* Equality, except that NaN matches NaN. */
static const ir_node *matches(ir_graph *g, const ir_node *a, const ir_node *b)
{
    const ir_node *equal = nn_binary(g, IR_EQ, a, b);
    if (!dtype_is_float(a->dtype))
        return equal;
    const ir_node *a_is_number = ir_binary(g, IR_EQ, a, a);
    const ir_node *either = nn_binary(g, IR_OR, a_is_number, ir_binary(g, IR_EQ, b, b));
    return ir_binary(g, IR_OR, equal, nn_not(g, either));
}

static void import_imputer(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = node->inputs[0];
    ml_numbers floats = ml_attr_numbers(node, "imputed_value_floats");
    onnx_ints ints = onnx_attr_ints(node, "imputed_value_int64s");
    float missing_float = onnx_attr_float(node, "replaced_value_float", 0);
    int64_t missing_int = onnx_attr_int(node, "replaced_value_int64", 0);
    bool is_float = dtype_is_float(x->dtype);
    if (!(is_float ? floats.count : ints.count))
        onnx_invalid(node, "there are no imputed values for %s", ir_type_text(g, x));
    const ir_node *values =
        is_float ? ml_vector(g, x->dtype, floats) : ir_cast(g, ml_integers(g, ints), x->dtype);
    const ir_node *missing =
        is_float ? ir_scalar(g, x->dtype, missing_float) : ir_integer(g, x->dtype, missing_int);
    values = for_each_feature(g, values, x);
    onnx_output(node, 0, ir_select(g, matches(g, x, missing), values, x));
}

static void refuse_strings(onnx_node *node, const char *name)
{
    const onnx_attribute *strings = onnx_attr(node, name, ONNX_STRINGS);
    if (strings && strings->strings.count)
        onnx_unsupported(node,
                         "\"%s\" is not supported, since tensors hold no strings; encode the "
                         "categories as integers before the model",
                         name);
}

/* Fails the run unless every element of `flags` is true. */
static void require_all(onnx_node *node, const ir_node *flags, const char *message)
{
    ir_graph *g = node->graph;
    const ir_node *all =
        ir_reduce(g, ir_cast(g, flags, WEIR_U8), IR_MIN, nn_axis_range(0, flags->rank));
    ir_require(g, IR_AT_MOST, ir_size(g, 1), onnx_integer(node, all), "%s", message);
}

static void import_one_hot(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = ir_cast(g, node->inputs[0], WEIR_I64);
    refuse_strings(node, "cats_strings");
    const ir_node *categories = ml_integers(g, onnx_attr_ints(node, "cats_int64s"));
    if (!nn_rank_fits(g, x->rank + 1))
        return;
    const ir_node *hot = nn_binary(g, IR_EQ, nn_unsqueeze(g, x, 1u << x->rank), categories);
    hot = ir_cast(g, hot, WEIR_F32);
    if (!onnx_attr_flag(node, "zeros", true))
        require_all(node, nn_scalar_with(g, IR_LT, 0, ir_reduce(g, hot, IR_ADD, 1u << x->rank)),
                    "the input holds an unknown category, and \"zeros\" is 0");
    onnx_output(node, 0, hot);
}

/* The "keys" or the "values" of a LabelEncoder. */
static const ir_node *encoder_side(onnx_node *node, const char *side)
{
    ir_graph *g = node->graph;
    arena *a = node->arena;
    refuse_strings(node, arena_printf(a, "%s_strings", side));
    const onnx_attribute *tensor = onnx_attr(node, arena_printf(a, "%s_tensor", side), ONNX_TENSOR);
    ml_numbers floats = ml_attr_numbers(node, arena_printf(a, "%s_floats", side));
    onnx_ints ints = onnx_attr_ints(node, arena_printf(a, "%s_int64s", side));
    if (tensor)
        return onnx_constant(node, tensor->tensor);
    return floats.count ? ml_vector(g, WEIR_F32, floats) : ml_integers(g, ints);
}

static const ir_node *encoder_default(onnx_node *node, weir_dtype dtype)
{
    ir_graph *g = node->graph;
    const onnx_attribute *tensor = onnx_attr(node, "default_tensor", ONNX_TENSOR);
    float real = onnx_attr_float(node, "default_float", -0.0f);
    int64_t integer = onnx_attr_int(node, "default_int64", -1);
    onnx_attr_ignore(node, "default_string");
    if (tensor)
        return ir_reshape(g, ir_cast(g, onnx_constant(node, tensor->tensor), dtype), 0, NULL);
    return dtype_is_float(dtype) ? ir_scalar(g, dtype, real) : ir_integer(g, dtype, integer);
}

/* Of equal keys, the last counts. */
static void import_label_encoder(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = node->inputs[0];
    refuse_strings(node, "classes_strings");
    const ir_node *keys = encoder_side(node, "keys"), *values = encoder_side(node, "values");
    if (!onnx_has_rank(node, keys, "the list of keys", 1, 1) || !nn_rank_fits(g, x->rank + 1))
        return;
    values = onnx_with_dims(node, values, "the list of values", 1, keys->dims);
    const expr *one = ir_size(g, 1), *zero = ir_size(g, 0);
    values = nn_pad_axis(g, values, 0, encoder_default(node, values->dtype), one, zero);
    const ir_node *places =
        nn_with_scalar(g, IR_ADD, nn_positions(g, WEIR_I32, keys->dims[0], 0, 1), 1);
    const ir_node *found = matches(g, nn_unsqueeze(g, x, 1u << x->rank), keys);
    found = nn_select(g, found, places, ir_scalar(g, WEIR_I32, 0));
    found = nn_relu(g, ir_reduce(g, found, IR_MAX, 1u << x->rank));
    onnx_output(node, 0, nn_take(g, values, found, 0));
}

static void import_extractor(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = node->inputs[0], *indices = node->inputs[1];
    if (!onnx_has_rank(node, x, "the input", 1, WEIR_MAX_RANK))
        return;
    const ir_node *y = nn_take(g, x, nn_merge_axes(g, indices, 0, indices->rank), x->rank - 1);
    onnx_output(node, 0, nn_unsqueeze(g, y, x->rank == 1));
}

/* Each input is cut or padded to its stated width. */
static void import_vectorizer(onnx_node *node)
{
    ir_graph *g = node->graph;
    onnx_ints widths = onnx_attr_ints(node, "inputdimensions");
    if (!onnx_has_count(node, widths.count, "inputdimensions", (size_t)node->input_count))
        return;
    const ir_node **pieces = ARENA_ARRAY(node->arena, const ir_node *, widths.count);
    const expr *zero = ir_size(g, 0);
    for (size_t i = 0; i < widths.count; i++) {
        const ir_node *x = node->inputs[i];
        x = x ? ir_cast(g, x, WEIR_F32) : onnx_invalid(node, "input %zu is missing", i);
        x = x->rank < 2 ? nn_unsqueeze(g, nn_merge_axes(g, x, 0, x->rank), 1)
                        : nn_merge_axes(g, x, 1, x->rank - 1);
        const expr *width = onnx_dim_from(node, ir_size(g, widths.items[i]), "inputdimensions");
        if (ir_failed(g))
            return;
        const expr *kept = expr_min(g->exprs, width, x->dims[1]);
        x = nn_slice_axis(g, x, 1, zero, kept, 1);
        pieces[i] =
            nn_pad_axis(g, x, 1, ir_scalar(g, WEIR_F32, 0), zero, expr_sub(g->exprs, width, kept));
    }
    onnx_output(node, 0, ir_concat(g, pieces, node->input_count, 1));
}

/* clang-format off */
const onnx_op ml_feature_ops[] = {
    /* name                  since  inputs */
    {"ArrayFeatureExtractor", 1, {2, 2}, .import = import_extractor},
    {"Binarizer",             1, {1, 1}, .import = import_binarizer},
    {"FeatureVectorizer",     1, {1, ONNX_ANY}, .import = import_vectorizer},
    {"Imputer",               1, {1, 1}, .import = import_imputer},
    {"LabelEncoder",          1, {1, 1}, .import = import_label_encoder},
    {"Normalizer",            1, {1, 1}, .import = import_normalizer},
    {"OneHotEncoder",         1, {1, 1}, .import = import_one_hot},
    {"Scaler",                1, {1, 1}, .import = import_scaler},
    {0},
};
/* clang-format on */
