/* Linear models and support vector machines. */
#include "frontend/onnx/ml/ml.h"
#include "ir/nn_sample.h"

#include <inttypes.h>

enum { MAX_SVM_CLASSES = 1000 };

/* Attribute `name`, as a matrix of so many rows. */
static const ir_node *matrix(onnx_node *node, const char *name, int64_t rows)
{
    ir_graph *g = node->graph;
    ml_numbers numbers = ml_attr_numbers(node, name);
    if (rows < 1 || !numbers.count || numbers.count % (size_t)rows)
        return onnx_invalid(node, "\"%s\" has %zu values, which do not make %" PRId64 " rows", name,
                            numbers.count, rows);
    const expr *dims[] = {ir_size(g, rows), ir_size(g, (int64_t)numbers.count / rows)};
    return ir_reshape(g, ml_vector(g, WEIR_F32, numbers), 2, dims);
}

/* Attribute `name`, which must have so many values. */
static const ir_node *vector(onnx_node *node, const char *name, int64_t count)
{
    ml_numbers numbers = ml_attr_numbers(node, name);
    onnx_has_count(node, numbers.count, name, (size_t)count);
    return ml_vector(node->graph, WEIR_F32, numbers);
}

/* The product of each row of the input with each of `rows`. */
static const ir_node *dot_products(onnx_node *node, const ir_node *rows)
{
    const ir_node *x = ml_rows(node, WEIR_F32);
    return ir_matmul(node->graph, x, nn_move_axis(node->graph, rows, 0, 1));
}

static void output_label(onnx_node *node, const ir_node *labels, const ir_node *winner)
{
    onnx_output(node, 0, nn_take(node->graph, labels, ir_cast(node->graph, winner, WEIR_I64), 0));
}

/* ---- Linear models ------------------------------------------------------------------------ */

static const ir_node *linear_scores(onnx_node *node, int64_t count)
{
    const ir_node *scores = dot_products(node, matrix(node, "coefficients", count));
    if (!ml_attr_numbers(node, "intercepts").count)
        return scores;
    return nn_binary(node->graph, IR_ADD, scores, vector(node, "intercepts", count));
}

static void import_linear_regressor(onnx_node *node)
{
    const ir_node *scores = linear_scores(node, onnx_attr_int(node, "targets", 1));
    onnx_output(node, 0, ml_transform_scores(node->graph, scores, ml_attr_transform(node)));
}

static void import_linear_classifier(onnx_node *node)
{
    ir_graph *g = node->graph;
    ml_transform transform = ml_attr_transform(node);
    const ir_node *labels = ml_attr_labels(node);
    onnx_attr_ignore(node, "multi_class"); /* it says how the model was trained */
    if (ir_failed(g))
        return;
    int64_t classes = labels->dims[0]->value;
    bool is_binary = classes == 2 && ml_attr_numbers(node, "intercepts").count == 1;
    if (classes == 1)
        onnx_unsupported(node, "a classifier must have two classes or more");
    const ir_node *scores = linear_scores(node, is_binary ? 1 : classes);
    if (is_binary) {
        output_label(node, labels, nn_scalar_with(g, IR_LT, 0, nn_squeeze(g, scores, 1u << 1)));
        onnx_output(node, 1, ml_both_classes(g, scores, transform, true));
    } else {
        output_label(node, labels, ir_argreduce(g, scores, IR_MAX, 1, false));
        onnx_output(node, 1, ml_transform_scores(g, scores, transform));
    }
}

/* ---- Support vector machines -------------------------------------------------------------- */

/* The kernel of each row of the input with each support vector. With none, the model is linear. */
static const ir_node *kernels(onnx_node *node, int64_t count)
{
    enum { LINEAR, POLY, RBF, SIGMOID };
    enum { GAMMA, OFFSET, DEGREE, PARAMETER_COUNT };
    ir_graph *g = node->graph;
    int kind = onnx_attr_choice(node, "kernel_type", "LINEAR POLY RBF SIGMOID");
    ml_numbers given = ml_attr_numbers(node, "kernel_params");
    double parameters[PARAMETER_COUNT] = {0};
    for (size_t i = 0; i < given.count && i < PARAMETER_COUNT; i++)
        parameters[i] = given.items[i];
    if (!count) {
        onnx_attr_ignore(node, "support_vectors");
        return NULL;
    }
    const ir_node *vectors = matrix(node, "support_vectors", count);
    if (kind == RBF) { /* by differences, since a product would cancel far from the origin */
        const ir_node *x = ml_rows(node, WEIR_F32);
        if (ir_failed(g))
            return x;
        x = onnx_with_dims(node, x, "the input", 2, (const expr *[]){x->dims[0], vectors->dims[1]});
        x = nn_unsqueeze(g, x, 1u << 2);
        const ir_node *gaps = nn_binary(g, IR_SUB, x, nn_move_axis(g, vectors, 0, 1));
        const ir_node *squares = ir_reduce(g, ir_binary(g, IR_MUL, gaps, gaps), IR_ADD, 1u << 1);
        return ir_unary(g, IR_EXP, nn_with_scalar(g, IR_MUL, squares, -parameters[GAMMA]));
    }
    const ir_node *y = dot_products(node, vectors);
    if (kind == LINEAR)
        return y;
    y = nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, y, parameters[GAMMA]),
                       parameters[OFFSET]);
    return kind == POLY ? nn_power(g, y, parameters[DEGREE]) : ir_unary(g, IR_TANH, y);
}

static void import_svm_regressor(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *weights = matrix(node, "coefficients", 1);
    const ir_node *y = kernels(node, onnx_attr_int(node, "n_supports", 0));
    y = y ? ir_matmul(g, y, nn_move_axis(g, weights, 0, 1)) : dot_products(node, weights);
    y = nn_binary(g, IR_ADD, y, vector(node, "rho", 1));
    ml_attr_transform(node); /* ONNX Runtime applies none here */
    if (onnx_attr_flag(node, "one_class", false)) {
        y = ir_cast(g, nn_scalar_with(g, IR_LT, 0, y), WEIR_F32);
        y = nn_with_scalar(g, IR_SUB, nn_with_scalar(g, IR_MUL, y, 2), 1);
    }
    onnx_output(node, 0, y);
}

/* Pairs of classes are in the order (0, 1), (0, 2) ... (1, 2) ... This is [classes, classes]: the
 * pair of each two, with 0 on the diagonal. */
static const ir_node *pair_table(onnx_node *node, int64_t classes)
{
    int64_t *table = ARENA_ARRAY(node->arena, int64_t, (size_t)(classes * classes)), pair = 0;
    for (int64_t i = 0; i < classes; i++)
        for (int64_t j = i + 1; j < classes; j++)
            table[i * classes + j] = table[j * classes + i] = pair++;
    return ir_const(node->graph, WEIR_I64, 2, (const int64_t[]){classes, classes}, table);
}

/* [classes, classes]: whether the row's class stands in `relation` to the column's. */
static const ir_node *class_order(ir_graph *g, ir_op relation, const expr *classes)
{
    const ir_node *rows = nn_positions(g, WEIR_I32, classes, 0, 2);
    return nn_binary(g, relation, rows, nn_positions(g, WEIR_I32, classes, 1, 2));
}

/* [rows, pairs]. Each class's vectors have a coefficient against each other class. */
static const ir_node *pair_decisions(onnx_node *node, onnx_ints counts, int64_t total)
{
    ir_graph *g = node->graph;
    int64_t classes = (int64_t)counts.count, others = classes - 1, pairs = classes * others / 2;
    const ir_node *all = kernels(node, total), *weights = matrix(node, "coefficients", others);
    weights = onnx_with_dims(node, weights, "\"coefficients\"", 2,
                             (const expr *[]){ir_size(g, others), ir_size(g, total)});
    weights = nn_move_axis(g, weights, 0, 1);
    const ir_node **shares = ARENA_ARRAY(node->arena, const ir_node *, counts.count);
    int64_t *sides[2], start = 0, pair = 0;
    for (int side = 0; side < 2; side++)
        sides[side] = ARENA_ARRAY(node->arena, int64_t, (size_t)pairs);
    for (int64_t i = 0; i < classes; start += counts.items[i++]) {
        const expr *first = ir_size(g, start), *count = ir_size(g, counts.items[i]);
        const ir_node *own = nn_slice_axis(g, all, 1, first, count, 1);
        shares[i] = ir_matmul(g, own, nn_slice_axis(g, weights, 0, first, count, 1));
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            sides[0][pair] = i * others + j - 1;
            sides[1][pair] = j * others + i;
        }
    }
    const ir_node *joined = ir_concat(g, shares, (int)classes, 1),
                  *sum = vector(node, "rho", pairs);
    for (int side = 0; side < 2; side++) {
        const ir_node *columns = ml_integers(g, (onnx_ints){sides[side], (size_t)pairs, true});
        sum = nn_binary(g, IR_ADD, nn_take(g, joined, columns, 1), sum);
    }
    return sum;
}

/* [rows, classes, classes]: the chance that the first class beats the second, from [rows, pairs]
 * of the same for the earlier class. The diagonal is 0. */
static const ir_node *duels(ir_graph *g, const ir_node *chances, const ir_node *pairs)
{
    if (ir_failed(g))
        return chances;
    const ir_node *earlier = nn_take(g, chances, pairs, 1);
    const ir_node *later = nn_scalar_with(g, IR_SUB, 1, earlier);
    const ir_node *both = nn_select(g, class_order(g, IR_LT, pairs->dims[0]), earlier, later);
    const ir_node *zero = ir_scalar(g, WEIR_F32, 0);
    return nn_select(g, class_order(g, IR_EQ, pairs->dims[0]), zero, both);
}

/* (Qp)[i] - p'Qp, which is 0 for every class at the solution. */
static const ir_node *residuals(ir_graph *g, const ir_node *q, const ir_node *p)
{
    const ir_node *terms = nn_binary(g, IR_MUL, q, nn_unsqueeze(g, p, 1u << 1));
    const ir_node *qp = ir_reduce(g, terms, IR_ADD, 1u << 2);
    const ir_node *pqp = ir_reduce(g, ir_binary(g, IR_MUL, p, qp), IR_ADD, 1u << 1);
    return nn_binary(g, IR_SUB, qp, nn_unsqueeze(g, pqp, 1u << 1));
}

/* Improves the probability of each class in turn. */
static const ir_node *sweep(ir_graph *g, const ir_node *q, const ir_node *diagonal,
                            const ir_node *p)
{
    const expr *classes = p->dims[1], *one = ir_size(g, 1);
    const ir_region *region = ir_begin_loop(g);
    if (ir_failed(g))
        return p;
    p = ir_carry(g, p, 0);
    const ir_node *steps = ir_binary(g, IR_DIV, residuals(g, q, p), diagonal);
    const ir_node *step = nn_slice_axis(g, steps, 1, region->iteration, one, 1);
    const ir_node *turn = nn_size_value(g, WEIR_I64, region->iteration);
    const ir_node *is_turn = nn_binary(g, IR_EQ, ir_iota(g, classes), turn);
    p = nn_select(g, is_turn, nn_binary(g, IR_SUB, p, step), p);
    p = nn_binary(g, IR_DIV, p, nn_scalar_with(g, IR_SUB, 1, step));
    const ir_node *result;
    ir_end_loop(g, classes, false, &p, 0, &result);
    return result;
}

/* The probability of each class, from the duels: the second method of Wu, Lin and Weng. Each row
 * stops at LIBSVM's loose tolerance, and so must follow its very steps. */
static const ir_node *couple(ir_graph *g, const ir_node *wins)
{
    enum { MAX_SWEEPS = 100 };
    if (ir_failed(g))
        return wins;
    double classes = (double)wins->dims[1]->value;
    const ir_node *diagonal = ir_reduce(g, ir_binary(g, IR_MUL, wins, wins), IR_ADD, 1u << 1);
    const ir_node *q = ir_unary(g, IR_NEG, ir_binary(g, IR_MUL, wins, nn_move_axis(g, wins, 1, 2)));
    const ir_node *on_diagonal = class_order(g, IR_EQ, wins->dims[1]);
    q = nn_select(g, on_diagonal, nn_unsqueeze(g, diagonal, 1u << 1), q);
    const ir_node *state[] = {ir_scalar(g, WEIR_BOOL, 1), NULL}, *results[2];
    state[1] = ir_full_like(g, diagonal, 1 / classes);

    ir_begin_loop(g);
    ir_carry(g, state[0], 0);
    const ir_node *p = ir_carry(g, state[1], 0);
    const ir_node *error = ir_reduce(g, ir_unary(g, IR_ABS, residuals(g, q, p)), IR_MAX, 1u << 1);
    const ir_node *unsettled = nn_scalar_with(g, IR_LE, 0.005 / classes, error);
    if (ir_failed(g))
        return wins;
    const ir_node *improved = sweep(g, q, diagonal, p);
    state[1] = nn_select(g, nn_unsqueeze(g, unsettled, 1u << 1), improved, p);
    state[0] = ir_cast(g, ir_reduce(g, ir_cast(g, unsettled, WEIR_U8), IR_MAX, 1), WEIR_BOOL);
    ir_end_loop(g, ir_size(g, MAX_SWEEPS), true, state, 0, results);
    return results[1];
}

static void classify_by_pairs(onnx_node *node, const ir_node *labels, onnx_ints counts,
                              int64_t total)
{
    ir_graph *g = node->graph;
    ml_transform transform = ml_attr_transform(node);
    int64_t classes = (int64_t)counts.count, pair_count = classes * (classes - 1) / 2;
    const ir_node *scores = pair_decisions(node, counts, total), *pairs = pair_table(node, classes);
    const ir_node *won = ir_cast(g, nn_scalar_with(g, IR_LT, 0, scores), WEIR_F32);
    const ir_node *votes = ir_reduce(g, duels(g, won, pairs), IR_ADD, 1u << 2);
    output_label(node, labels, ir_argreduce(g, votes, IR_MAX, 1, false));

    bool has_probabilities = ml_attr_numbers(node, "prob_a").count;
    if (has_probabilities) {
        scores = nn_binary(g, IR_MUL, scores, vector(node, "prob_a", pair_count));
        scores = nn_binary(g, IR_ADD, scores, vector(node, "prob_b", pair_count));
        scores = nn_clamp(g, ir_unary(g, IR_LOGISTIC, ir_unary(g, IR_NEG, scores)), 1e-7, 1 - 1e-7);
        scores = couple(g, duels(g, scores, pairs));
    }
    onnx_output(node, 1,
                classes == 2 && !has_probabilities
                    ? ml_both_classes(g, scores, transform, transform != ML_NONE)
                    : ml_transform_scores(g, scores, transform));
}

/* Without support vectors. Of two classes the second wins if either score passes a bar. */
static void classify_linearly(onnx_node *node, const ir_node *labels)
{
    ir_graph *g = node->graph;
    int64_t classes = labels->dims[0]->value;
    kernels(node, 0);
    const ir_node *weights = matrix(node, "coefficients", classes);
    const ir_node *scores = dot_products(node, weights);
    ml_numbers rho = ml_attr_numbers(node, "rho");
    scores = nn_with_scalar(g, IR_ADD, scores, rho.count ? rho.items[0] : 0);
    const ir_node *winner = ir_argreduce(g, scores, IR_MAX, 1, false);
    if (classes == 2 && !ml_attr_numbers(node, "prob_a").count) {
        const ir_node *best = ir_reduce(g, scores, IR_MAX, 1u << 1);
        const ir_node *mixed = nn_with_scalar(g, IR_LT, ir_reduce(g, weights, IR_MIN, 3), 0);
        const ir_node *positive = nn_scalar_with(g, IR_LT, 0, best);
        const ir_node *passes = nn_select(g, mixed, positive, nn_scalar_with(g, IR_LE, 0.5, best));
        winner = ir_binary(g, IR_MAX, winner, ir_cast(g, passes, WEIR_I64));
    }
    output_label(node, labels, winner);
    onnx_output(node, 1, ml_transform_scores(g, scores, ml_attr_transform(node)));
}

static void import_svm_classifier(onnx_node *node)
{
    const ir_node *labels = ml_attr_labels(node);
    onnx_ints counts = onnx_attr_ints(node, "vectors_per_class");
    onnx_attr_ignore(node, "prob_a"); /* each is read where it counts */
    onnx_attr_ignore(node, "prob_b");
    int64_t total = 0;
    for (size_t i = 0; i < counts.count && total >= 0; i++)
        total = counts.items[i] < 0 || counts.items[i] > INT32_MAX ? -1 : total + counts.items[i];
    if (total < 0)
        onnx_invalid(node, "\"vectors_per_class\" must hold counts from 0 to %d", INT32_MAX);
    if (ir_failed(node->graph))
        return;
    size_t classes = (size_t)labels->dims[0]->value;
    if (classes < 2 || classes > MAX_SVM_CLASSES)
        onnx_unsupported(node, "there are %zu classes, but must be from 2 to %d", classes,
                         MAX_SVM_CLASSES);
    else if (!total)
        classify_linearly(node, labels);
    else if (onnx_has_count(node, counts.count, "vectors_per_class", classes))
        classify_by_pairs(node, labels, counts, total);
}

/* clang-format off */
const onnx_op ml_linear_ops[] = {
    /* name             since  inputs */
    {"LinearClassifier", 1, {1, 1}, .import = import_linear_classifier},
    {"LinearRegressor",  1, {1, 1}, .import = import_linear_regressor},
    {"SVMClassifier",    1, {1, 1}, .import = import_svm_classifier},
    {"SVMRegressor",     1, {1, 1}, .import = import_svm_regressor},
    {0},
};
/* clang-format on */
