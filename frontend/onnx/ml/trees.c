/* Tree ensembles: reads their attributes into a forest, and turns its scores into outputs. */
#include "frontend/onnx/ml/forest.h"
#include "frontend/onnx/ml/ml.h"

#include <math.h>
#include <string.h>

/* A list with `count` entries. One that is `optional` may be empty, and is then zeros. */
static const int64_t *column(onnx_node *node, const char *name, size_t count, bool optional)
{
    onnx_ints list = onnx_attr_ints(node, name);
    if (list.count != count && (list.count || !optional))
        onnx_has_count(node, list.count, name, count);
    return list.count == count ? list.items : ARENA_ARRAY(node->arena, int64_t, count);
}

static const ir_node *features(onnx_node *node)
{
    return ml_rows(node, node->inputs[0]->dtype == WEIR_F64 ? WEIR_F64 : WEIR_F32);
}

/* ---- TreeEnsembleRegressor and TreeEnsembleClassifier ------------------------------------- */

static forest_test named_test(onnx_node *node, const char *name)
{
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                        "BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return (forest_test)i;
    onnx_unsupported(node, "node mode \"%s\" is not supported", name);
    return FOREST_LEAF;
}

/* `places` maps a tree's id and a node's to that node's entry in `ids`. -1 if there is none. */
static int64_t find_node(const map *places, const int64_t *ids, int64_t tree, int64_t id)
{
    const int64_t *found = map_get(places, (const int64_t[]){tree, id}, 2 * sizeof(int64_t));
    return found ? found - ids : -1;
}

static void read_votes(onnx_node *node, const char *kind, const map *places, const int64_t *ids,
                       forest *f)
{
    arena *a = node->arena;
    ml_numbers weights = ml_attr_numbers(node, arena_printf(a, "%s_weights", kind));
    const int64_t *trees = column(node, arena_printf(a, "%s_treeids", kind), weights.count, false);
    const int64_t *leaves = column(node, arena_printf(a, "%s_nodeids", kind), weights.count, false);
    const int64_t *targets = column(node, arena_printf(a, "%s_ids", kind), weights.count, false);
    for (size_t i = 0; i < weights.count; i++) {
        forest_vote vote = {find_node(places, ids, trees[i], leaves[i]), targets[i],
                            weights.items[i]};
        VEC_PUSH(a, &f->votes, vote);
    }
}

/* A tree's first node is its root. `kind` begins the names of the votes' attributes. */
static void read_listed_nodes(onnx_node *node, const char *kind, forest *f)
{
    arena *a = node->arena;
    const onnx_attribute *modes = onnx_attr(node, "nodes_modes", ONNX_STRINGS);
    size_t count = modes ? modes->strings.count : 0;
    ml_numbers thresholds = ml_attr_numbers(node, "nodes_values");
    const int64_t *trees = column(node, "nodes_treeids", count, false);
    const int64_t *ids = column(node, "nodes_nodeids", count, false);
    const int64_t *tested = column(node, "nodes_featureids", count, false);
    const int64_t *if_true = column(node, "nodes_truenodeids", count, false);
    const int64_t *if_false = column(node, "nodes_falsenodeids", count, false);
    const int64_t *missing = column(node, "nodes_missing_value_tracks_true", count, true);
    onnx_attr_ignore(node, "nodes_hitrates");
    onnx_attr_ignore(node, "nodes_hitrates_as_tensor");
    if (!onnx_has_count(node, thresholds.count, "nodes_values", count))
        return;

    map places = {0}, seen_trees = {0};
    for (size_t i = 0; i < count; i++) {
        if (find_node(&places, ids, trees[i], ids[i]) >= 0)
            onnx_invalid(node, "two nodes of one tree have the same id");
        map_put(a, &places, (const int64_t[]){trees[i], ids[i]}, 2 * sizeof(int64_t), &ids[i]);
        if (!map_get(&seen_trees, &trees[i], sizeof *trees)) {
            map_put(a, &seen_trees, &trees[i], sizeof *trees, trees);
            VEC_PUSH(a, &f->roots, (int64_t)i);
        }
    }
    for (size_t i = 0; i < count; i++) {
        forest_node entry = {
            .test = named_test(node, modes->strings.items[i]),
            .missing_passes = missing[i] != 0,
            .feature = tested[i],
            .threshold = thresholds.items[i],
            .if_true = find_node(&places, ids, trees[i], if_true[i]),
            .if_false = find_node(&places, ids, trees[i], if_false[i]),
        };
        VEC_PUSH(a, &f->nodes, entry);
    }
    read_votes(node, kind, &places, ids, f);
}

static const ir_node *plus_base(onnx_node *node, const ir_node *scores, ml_numbers base)
{
    ir_graph *g = node->graph;
    if (base.count && !ir_failed(g) &&
        onnx_has_count(node, base.count, "base_values", (size_t)scores->dims[1]->value))
        scores = nn_binary(g, IR_ADD, scores, ml_vector(g, WEIR_F64, base));
    return ir_cast(g, scores, WEIR_F32);
}

static void import_regressor(onnx_node *node)
{
    static const forest_aggregate aggregates[] = {FOREST_SUM, FOREST_AVERAGE, FOREST_MIN,
                                                  FOREST_MAX};
    ir_graph *g = node->graph;
    forest f = {.target_count = onnx_attr_required(node, "n_targets", 1, INT32_MAX)};
    f.aggregate = aggregates[onnx_attr_choice(node, "aggregate_function", "SUM AVERAGE MIN MAX")];
    read_listed_nodes(node, "target", &f);
    const ir_node *scores = forest_evaluate(g, node->arena, &f, features(node), NULL);
    scores = plus_base(node, scores, ml_attr_numbers(node, "base_values"));
    onnx_output(node, 0, ml_transform_scores(g, scores, ml_attr_transform(node)));
}

/* Converters give two classes one score, that of the second, but as votes for the first. It is a
 * probability if no weight is negative. For other votes, this follows ONNX Runtime to the letter.
 */
static void classify_two(onnx_node *node, const forest *f, const ir_node *labels,
                         const ir_node *scores, ml_numbers base)
{
    ir_graph *g = node->graph;
    ml_transform transform = ml_attr_transform(node);
    bool has_votes[2] = {!f->votes.count}, is_probability = true;
    for (size_t i = 0; i < f->votes.count; i++) {
        has_votes[f->votes.items[i].target] = true;
        is_probability &= f->votes.items[i].weight >= 0;
    }
    if (base.count > 2 && !onnx_has_count(node, base.count, "base_values", 2))
        return;
    bool mirrors = base.count == 2 && has_votes[1], is_single = base.count < 2 && !has_votes[1];
    const ir_node *columns[2];
    for (size_t i = 0; i < 2; i++) {
        size_t from = mirrors ? 0 : i, added = mirrors ? 1 : i;
        const ir_node *sum =
            nn_slice_axis(g, scores, 1, ir_size(g, (int64_t)from), ir_size(g, 1), 1);
        sum = nn_with_scalar(g, IR_ADD, sum, added < base.count ? base.items[added] : 0);
        columns[i] = ir_cast(g, mirrors && i == 0 ? ir_unary(g, IR_NEG, sum) : sum, WEIR_F32);
        columns[i] = has_votes[i] ? columns[i] : ir_full_like(g, columns[i], 0);
    }
    bool votes_for_both = has_votes[0] && has_votes[1];
    double bar = is_probability && !votes_for_both ? 0.5 : 0;
    const ir_node *decisive = nn_squeeze(g, columns[has_votes[1]], 1u << 1);
    const ir_node *winner = ir_cast(g, nn_scalar_with(g, IR_LT, bar, decisive), WEIR_I64);
    onnx_output(node, 0, votes_for_both ? winner : nn_take(g, labels, winner, 0));
    onnx_output(node, 1,
                is_single ? ml_both_classes(g, columns[0], transform, is_probability)
                          : ml_transform_scores(g, ir_concat(g, columns, 2, 1), transform));
}

static void import_classifier(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *labels = ml_attr_labels(node), *voted;
    if (ir_failed(g))
        return;
    forest f = {.target_count = labels->dims[0]->value, .aggregate = FOREST_SUM};
    read_listed_nodes(node, "class", &f);
    ml_numbers base = ml_attr_numbers(node, "base_values");
    const ir_node *scores = forest_evaluate(g, node->arena, &f, features(node), &voted);
    if (ir_failed(g))
        return;
    if (f.target_count == 2) {
        classify_two(node, &f, labels, scores, base);
        return;
    }
    scores = plus_base(node, scores, base);
    const ir_node *standing =
        base.count ? scores : ir_select(g, voted, scores, ir_full_like(g, scores, -INFINITY));
    onnx_output(node, 0, nn_take(g, labels, ir_argreduce(g, standing, IR_MAX, 1, false), 0));
    onnx_output(node, 1, ml_transform_scores(g, scores, ml_attr_transform(node)));
}

/* ---- TreeEnsemble ------------------------------------------------------------------------- */

/* Makes node `index`, which tests for a member of the next set, a chain of tests for equality.
 * NaN ends each set. */
static void chain_members(onnx_node *node, forest *f, size_t index, ml_numbers *members)
{
    size_t count = 0;
    while (count < members->count && !isnan(members->items[count]))
        count++;
    if (!members->count)
        onnx_invalid(node, "\"membership_values\" has too few sets");
    f->nodes.items[index].test = FOREST_EQUAL;
    f->nodes.items[index].threshold = count ? members->items[0] : NAN;
    for (size_t i = 1; i < count; i++) {
        forest_node link = f->nodes.items[index];
        link.threshold = members->items[i];
        f->nodes.items[index].if_false = (int64_t)f->nodes.count;
        VEC_PUSH(node->arena, &f->nodes, link);
    }
    count += count < members->count;
    *members = (ml_numbers){members->items + count, members->count - count};
}

/* The forest's nodes are the branches, and then the leaves. -1 if there is no such node. */
static int64_t child_index(int64_t id, bool is_leaf, size_t branch_count, size_t leaf_count)
{
    if (id < 0 || (size_t)id >= (is_leaf ? leaf_count : branch_count))
        return -1;
    return is_leaf ? id + (int64_t)branch_count : id;
}

static void read_branches_and_leaves(onnx_node *node, forest *f)
{
    enum { MEMBER = FOREST_UNEQUAL + 1 };
    arena *a = node->arena;
    ml_numbers modes = ml_attr_numbers(node, "nodes_modes");
    ml_numbers thresholds = ml_attr_numbers(node, "nodes_splits");
    ml_numbers weights = ml_attr_numbers(node, "leaf_weights");
    ml_numbers members = ml_attr_numbers(node, "membership_values");
    size_t count = modes.count, leaves = weights.count;
    const int64_t *tested = column(node, "nodes_featureids", count, false);
    const int64_t *if_true = column(node, "nodes_truenodeids", count, false);
    const int64_t *if_false = column(node, "nodes_falsenodeids", count, false);
    const int64_t *true_leaf = column(node, "nodes_trueleafs", count, false);
    const int64_t *false_leaf = column(node, "nodes_falseleafs", count, false);
    const int64_t *missing = column(node, "nodes_missing_value_tracks_true", count, true);
    const int64_t *targets = column(node, "leaf_targetids", leaves, false);
    onnx_ints roots = onnx_attr_ints(node, "tree_roots");
    onnx_attr_ignore(node, "nodes_hitrates");
    if (!onnx_has_count(node, thresholds.count, "nodes_splits", count))
        return;

    for (size_t i = 0; i < roots.count; i++)
        VEC_PUSH(a, &f->roots, child_index(roots.items[i], false, count, leaves));
    for (size_t i = 0; i < count; i++) {
        if (!(modes.items[i] >= 0 && modes.items[i] <= MEMBER)) {
            onnx_unsupported(node, "node mode %g is not supported", modes.items[i]);
            return;
        }
        forest_node branch = {
            .test = (forest_test)modes.items[i],
            .missing_passes = missing[i] != 0,
            .feature = tested[i],
            .threshold = thresholds.items[i],
            .if_true = child_index(if_true[i], true_leaf[i], count, leaves),
            .if_false = child_index(if_false[i], false_leaf[i], count, leaves),
        };
        VEC_PUSH(a, &f->nodes, branch);
    }
    for (size_t i = 0; i < leaves; i++) {
        VEC_PUSH(a, &f->votes, (forest_vote){(int64_t)(count + i), targets[i], weights.items[i]});
        VEC_PUSH(a, &f->nodes, (forest_node){.test = FOREST_LEAF});
    }
    for (size_t i = 0; i < count; i++)
        if (modes.items[i] == MEMBER)
            chain_members(node, f, i, &members);
}

static int64_t numbered_choice(onnx_node *node, const char *name, int64_t otherwise, int64_t last)
{
    return onnx_attr(node, name, ONNX_INT) ? onnx_attr_required(node, name, 0, last) : otherwise;
}

static void import_ensemble(onnx_node *node)
{
    ir_graph *g = node->graph;
    forest f = {.target_count = onnx_attr_required(node, "n_targets", 1, INT32_MAX)};
    f.aggregate =
        (forest_aggregate)numbered_choice(node, "aggregate_function", FOREST_SUM, FOREST_MAX);
    ml_transform transform =
        (ml_transform)numbered_choice(node, "post_transform", ML_NONE, ML_PROBIT);
    read_branches_and_leaves(node, &f);
    const ir_node *x = features(node), *scores = forest_evaluate(g, node->arena, &f, x, NULL);
    scores = ml_transform_scores(g, ir_cast(g, scores, x->dtype), transform);
    onnx_output(node, 0, ir_cast(g, scores, node->inputs[0]->dtype));
}

/* clang-format off */
const onnx_op ml_tree_ops[] = {
    /* name                   since  inputs */
    {"TreeEnsemble",           5, {1, 1}, .import = import_ensemble},
    {"TreeEnsembleClassifier", 1, {1, 1}, .import = import_classifier},
    {"TreeEnsembleRegressor",  1, {1, 1}, .import = import_regressor},
    {0},
};
/* clang-format on */
