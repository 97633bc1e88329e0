/* Lays trees out as tables, and descends them a level at a time with gathers over [rows, trees].
 *
 * A slot is a place where a row can be: a root, or one side of a branch. It holds the test of the
 * node there, as `x <= threshold` or `x == threshold`, and the first of that node's two slots,
 * which the row takes if the test holds. A leaf's test never holds, and its second slot is its own,
 * so a row waits there while deeper trees finish. The graph's size does not depend on the trees'.
 */
#include "frontend/onnx/ml/forest.h"

#include <inttypes.h>
#include <math.h>

enum {
    MAX_FOREST_NODES = 1 << 28,
    MAX_WEIGHTS = 1 << 28, /* leaves times targets */
    MAX_FEATURE = (1 << 28) - 1,
    STEPS_AT_ONCE =
        1 << 17, /* rows times trees, so that the slots they have reached stay in cache */
};

/* A slot's code is its feature, and below that these flags. To save a gather, it shares a word with
 * the first slot below, which is in the high half. */
enum { MISSING_HOLDS = 1, TESTS_EQUALITY = 2, FLAG_BITS = 2 };

enum { NO_TARGET = -1 };

/* Of a node and all below it. */
typedef struct summary {
    enum { UNSEEN, OPEN, DONE } state;
    int32_t depth;
    int32_t number;      /* among the branches, or among the leaves */
    int32_t vote_count;  /* of a leaf */
    int32_t sole_target; /* for which each leaf has its only vote, or NO_TARGET */
} summary;

typedef struct layout {
    ir_graph *graph;
    arena *scratch;
    const forest *forest;
    summary *summaries;
    int32_t branch_count, leaf_count, depth;
    int64_t feature_count;
    int flags; /* that any slot has */

    const ir_node *words, *thresholds, *leaves; /* by slot */
    const ir_node *weights;                     /* by leaf, and maybe by target */
    const ir_node *tree_targets; /* [trees, targets] of 0 or 1, if each tree has one target */
    const ir_node *voted;        /* by target, and by leaf too if that matters */
} layout;

/* ---- Checking and measuring --------------------------------------------------------------- */

static bool is_node(const layout *l, int64_t index)
{
    if (index < 0 || (size_t)index >= l->forest->nodes.count)
        ir_fail(l->graph, WEIR_INVALID_ARGUMENT, "a tree refers to a node that does not exist");
    return !ir_failed(l->graph);
}

static void count_votes(layout *l)
{
    const forest *f = l->forest;
    for (size_t i = 0; i < f->votes.count && is_node(l, f->votes.items[i].leaf); i++) {
        const forest_vote *vote = &f->votes.items[i];
        if (vote->target < 0 || vote->target >= f->target_count)
            ir_fail(l->graph, WEIR_INVALID_ARGUMENT,
                    "a leaf votes for target %" PRId64 ", but there are %" PRId64, vote->target,
                    f->target_count);
        l->summaries[vote->leaf].vote_count++;
        l->summaries[vote->leaf].sole_target = (int32_t)vote->target;
    }
}

/* Its children are done. */
static void summarize(layout *l, const forest_node *node, summary *s)
{
    s->state = DONE;
    if (node->test == FOREST_LEAF) {
        s->number = l->leaf_count++;
        s->sole_target = s->vote_count == 1 ? s->sole_target : NO_TARGET;
        return;
    }
    const summary *a = &l->summaries[node->if_true], *b = &l->summaries[node->if_false];
    s->number = l->branch_count++;
    s->depth = 1 + (a->depth > b->depth ? a->depth : b->depth);
    s->sole_target = a->sole_target == b->sole_target ? a->sole_target : NO_TARGET;
    if (node->feature < 0 || node->feature > MAX_FEATURE)
        ir_fail(l->graph, WEIR_INVALID_ARGUMENT, "a tree tests feature %" PRId64, node->feature);
    else if (node->feature >= l->feature_count)
        l->feature_count = node->feature + 1;
    l->depth = s->depth > l->depth ? s->depth : l->depth;
}

/* Depth first, with a stack of its own, since a tree may be as deep as it has nodes. */
static void summarize_trees(layout *l)
{
    const forest *f = l->forest;
    int64_t *path = ARENA_ARRAY(l->scratch, int64_t, f->nodes.count);
    for (size_t tree = 0; tree < f->roots.count && is_node(l, f->roots.items[tree]); tree++) {
        path[0] = f->roots.items[tree];
        for (size_t length = l->summaries[path[0]].state == UNSEEN; length;) {
            const forest_node *node = &f->nodes.items[path[length - 1]];
            summary *s = &l->summaries[path[length - 1]];
            s->state = OPEN;
            if (node->test != FOREST_LEAF) {
                if (!is_node(l, node->if_true) || !is_node(l, node->if_false))
                    return;
                bool first_done = l->summaries[node->if_true].state == DONE;
                int64_t next = first_done ? node->if_false : node->if_true;
                if (l->summaries[next].state == OPEN) {
                    ir_fail(l->graph, WEIR_INVALID_ARGUMENT, "tree %zu has a cycle", tree);
                    return;
                }
                if (l->summaries[next].state == UNSEEN) {
                    path[length++] = next;
                    continue;
                }
            }
            summarize(l, node, s);
            length--;
        }
    }
}

/* ---- Tables ------------------------------------------------------------------------------- */

/* The greatest number below `threshold`, or NaN if there is none. */
static double just_below(double threshold, weir_dtype dtype)
{
    if (threshold == -INFINITY)
        return NAN;
    return dtype == WEIR_F32 ? nextafterf((float)threshold, -INFINITY)
                             : nextafter(threshold, -INFINITY);
}

/* Whether the node's own test is the opposite of its slot's. */
static bool is_negated(const forest_node *node)
{
    bool is_above = node->test == FOREST_AT_LEAST || node->test == FOREST_ABOVE;
    return node->test == FOREST_UNEQUAL || (is_above && !isnan(node->threshold));
}

static int32_t code_of(const forest_node *node)
{
    bool missing_passes = node->missing_passes || node->test == FOREST_UNEQUAL;
    return (int32_t)node->feature << FLAG_BITS | (node->test >= FOREST_EQUAL ? TESTS_EQUALITY : 0) |
           (missing_passes != is_negated(node) ? MISSING_HOLDS : 0);
}

/* The node in each slot. */
static const int64_t *fill_slots(const layout *l, size_t count)
{
    const forest *f = l->forest;
    int64_t *slots = ARENA_ARRAY(l->scratch, int64_t, count);
    for (size_t tree = 0; tree < f->roots.count; tree++)
        slots[tree] = f->roots.items[tree];
    for (size_t i = 0; i < f->nodes.count; i++) {
        const forest_node *node = &f->nodes.items[i];
        if (l->summaries[i].state != DONE || node->test == FOREST_LEAF)
            continue;
        int64_t *pair = slots + f->roots.count + 2 * (size_t)l->summaries[i].number;
        pair[is_negated(node)] = node->if_true;
        pair[!is_negated(node)] = node->if_false;
    }
    return slots;
}

static void tabulate_slots(layout *l, weir_dtype dtype)
{
    ir_graph *g = l->graph;
    int32_t trees = (int32_t)l->forest->roots.count;
    int64_t count = trees + 2 * (int64_t)l->branch_count;
    const int64_t *slots = fill_slots(l, (size_t)count);
    uint64_t *words = ARENA_ARRAY(g->shared, uint64_t, (size_t)count);
    int32_t *leaves = ARENA_ARRAY(g->shared, int32_t, (size_t)count);
    double *thresholds = ARENA_ARRAY(g->shared, double, (size_t)count);
    for (int32_t slot = 0; slot < count; slot++) {
        const forest_node *node = &l->forest->nodes.items[slots[slot]];
        int32_t number = l->summaries[slots[slot]].number;
        if (node->test == FOREST_LEAF) {
            thresholds[slot] = NAN;
            words[slot] = (uint64_t)(slot - 1) << 32;
            leaves[slot] = number;
            continue;
        }
        bool is_strict = node->test == FOREST_BELOW || node->test == FOREST_AT_LEAST;
        thresholds[slot] = is_strict ? just_below(node->threshold, dtype) : node->threshold;
        words[slot] = (uint64_t)(trees + 2 * number) << 32 | (uint64_t)code_of(node);
        l->flags |= code_of(node) & (MISSING_HOLDS | TESTS_EQUALITY);
    }
    l->words = ir_const_borrowed(g, WEIR_U64, 1, &count, words);
    l->leaves = ir_const_borrowed(g, WEIR_I32, 1, &count, leaves);
    l->thresholds = ir_cast(g, ir_const_borrowed(g, WEIR_F64, 1, &count, thresholds), dtype);
}

static ir_op combiner(const forest *f)
{
    return f->aggregate == FOREST_MIN ? IR_MIN : f->aggregate == FOREST_MAX ? IR_MAX : IR_ADD;
}

/* Boosting gives each class trees of its own, whose leaves then need one weight each. */
static bool has_tree_for_each_target(const layout *l)
{
    const forest *f = l->forest;
    for (size_t tree = 0; tree < f->roots.count; tree++)
        if (l->summaries[f->roots.items[tree]].sole_target == NO_TARGET)
            return false;
    for (size_t i = 0; i < f->votes.count; i++)
        if (!isfinite(f->votes.items[i].weight)) /* it would spoil the other targets' products */
            return false;
    return f->target_count > 1 && combiner(f) == IR_ADD;
}

static void tabulate_tree_targets(layout *l)
{
    const forest *f = l->forest;
    int64_t dims[] = {(int64_t)f->roots.count, f->target_count};
    uint8_t *chosen = ARENA_ARRAY(l->graph->shared, uint8_t, (size_t)(dims[0] * dims[1]));
    for (int64_t tree = 0; tree < dims[0]; tree++)
        chosen[tree * dims[1] + l->summaries[f->roots.items[tree]].sole_target] = 1;
    const ir_node *table = ir_const_borrowed(l->graph, WEIR_U8, 2, dims, chosen);
    l->tree_targets = ir_cast(l->graph, table, WEIR_F64);
    l->voted = ir_reduce(l->graph, table, IR_MAX, 1u << 0);
}

static void tabulate_votes(layout *l, weir_dtype dtype)
{
    ir_graph *g = l->graph;
    const forest *f = l->forest;
    bool by_tree = has_tree_for_each_target(l);
    int64_t dims[] = {l->leaf_count, by_tree ? 1 : f->target_count}, count = dims[0] * dims[1];
    if (count > MAX_WEIGHTS || (int64_t)f->roots.count * f->target_count > MAX_WEIGHTS) {
        l->voted = ir_fail(g, WEIR_UNSUPPORTED, "the leaves times the targets are more than %d",
                           MAX_WEIGHTS);
        return;
    }
    ir_op combine = combiner(f);
    double *weights = ARENA_ARRAY(g->shared, double, (size_t)count);
    uint8_t *voted = ARENA_ARRAY(g->shared, uint8_t, (size_t)count);
    for (int64_t i = 0; i < count && combine != IR_ADD; i++)
        weights[i] = combine == IR_MIN ? INFINITY : -INFINITY;
    for (size_t i = 0; i < f->votes.count; i++) {
        const forest_vote *vote = &f->votes.items[i];
        if (l->summaries[vote->leaf].state != DONE ||
            f->nodes.items[vote->leaf].test != FOREST_LEAF)
            continue;
        int64_t at = l->summaries[vote->leaf].number * dims[1] + (by_tree ? 0 : vote->target);
        weights[at] = combine == IR_ADD   ? weights[at] + vote->weight
                      : combine == IR_MIN ? fmin(weights[at], vote->weight)
                                          : fmax(weights[at], vote->weight);
        voted[at] = 1;
    }
    l->weights = ir_cast(g, ir_const_borrowed(g, WEIR_F64, 2, dims, weights), dtype);

    bool varies = false;
    for (int64_t i = dims[1]; i < count; i++)
        varies |= voted[i] != voted[i - dims[1]];
    if (by_tree)
        tabulate_tree_targets(l);
    else
        l->voted = ir_const_borrowed(g, WEIR_U8, 1 + varies, dims + !varies, voted);
}

/* ---- The descent -------------------------------------------------------------------------- */

static const ir_node *has_flag(ir_graph *g, const ir_node *codes, int flag)
{
    return ir_cast(g, nn_with_scalar(g, IR_AND, codes, flag), WEIR_BOOL);
}

static const ir_node *descend_one_level(const layout *l, const ir_node *x, const ir_node *slots)
{
    ir_graph *g = l->graph;
    const ir_node *words = nn_take(g, l->words, slots, 0), *codes = ir_cast(g, words, WEIR_I32);
    const ir_node *values = ir_gather(g, x, nn_with_scalar(g, IR_SHR, codes, FLAG_BITS), 1);
    const ir_node *thresholds = nn_take(g, l->thresholds, slots, 0);
    const ir_node *holds = ir_binary(g, IR_LE, values, thresholds);
    if (l->flags & TESTS_EQUALITY) {
        const ir_node *equal = ir_binary(g, IR_EQ, values, thresholds);
        holds = ir_select(g, has_flag(g, codes, TESTS_EQUALITY), equal, holds);
    }
    if (l->flags & MISSING_HOLDS) {
        const ir_node *present = ir_binary(g, IR_EQ, values, values);
        holds = ir_select(g, present, holds, has_flag(g, codes, MISSING_HOLDS));
    }
    const ir_node *side = ir_cast(g, nn_not(g, holds), WEIR_I32);
    return ir_binary(g, IR_ADD, ir_cast(g, nn_with_scalar(g, IR_SHR, words, 32), WEIR_I32), side);
}

/* The leaf of each row in each tree. */
static const ir_node *find_leaves(const layout *l, const ir_node *x)
{
    ir_graph *g = l->graph;
    const expr *dims[] = {x->dims[0], ir_size(g, (int64_t)l->forest->roots.count)};
    const ir_node *slots = ir_broadcast(g, ir_cast(g, ir_iota(g, dims[1]), WEIR_I32), 2, dims);
    if (l->depth) {
        ir_begin_loop(g);
        const ir_node *next = descend_one_level(l, x, ir_carry(g, slots, 0));
        ir_end_loop(g, ir_size(g, l->depth), false, &next, 0, &slots);
    }
    return nn_take(g, l->leaves, slots, 0);
}

enum { SCORES, VOTED };

/* The scores, and whether each has a vote if that varies. */
static void tally(const layout *l, const ir_node *x, const ir_node **out_results)
{
    ir_graph *g = l->graph;
    const ir_node *leaves = find_leaves(l, x);
    const ir_node *weights = ir_cast(g, nn_take(g, l->weights, leaves, 0), WEIR_F64);
    out_results[SCORES] = l->tree_targets
                              ? ir_matmul(g, nn_squeeze(g, weights, 1u << 2), l->tree_targets)
                              : ir_reduce(g, weights, combiner(l->forest), 1u << 1);
    if (l->voted->rank == 2)
        out_results[VOTED] = ir_reduce(g, nn_take(g, l->voted, leaves, 0), IR_MAX, 1u << 1);
}

/* The same, in equal runs of rows, so that memory does not grow with rows times trees. */
static void tally_in_runs(const layout *l, const ir_node *x, const ir_node **out_results)
{
    ir_graph *g = l->graph;
    expr_pool *p = g->exprs;
    const expr *rows = x->dims[0], *zero = ir_size(g, 0), *one = ir_size(g, 1);
    const expr *longest = ir_size(g, STEPS_AT_ONCE / (int64_t)l->forest->roots.count + 1);
    if (expr_proves_at_most(p, rows, longest)) {
        tally(l, x, out_results);
        return;
    }
    const expr *runs = expr_ceil_div(p, rows, longest);
    const expr *length = expr_ceil_div(p, rows, expr_max(p, runs, one));
    const expr *spare = expr_max(p, expr_sub(p, expr_mul(p, runs, length), rows), zero);
    x = nn_pad_axis(g, x, 0, ir_scalar(g, x->dtype, 0), zero, spare);
    const ir_region *region = ir_begin_loop(g);
    if (ir_failed(g))
        return;
    const ir_node *each[2];
    int count = l->voted->rank == 2 ? VOTED + 1 : SCORES + 1;
    tally(l, nn_slice_axis(g, x, 0, expr_mul(p, region->iteration, length), length, 1), each);
    ir_end_loop(g, runs, false, each, count, out_results);
    for (int i = 0; i < count; i++)
        out_results[i] = nn_slice_axis(g, nn_merge_axes(g, out_results[i], 0, 2), 0, zero, rows, 1);
}

const ir_node *forest_evaluate(ir_graph *g, arena *scratch, const forest *f, const ir_node *x,
                               const ir_node **out_voted)
{
    layout l = {g, scratch, f, .summaries = ARENA_ARRAY(scratch, summary, f->nodes.count)};
    if (out_voted)
        *out_voted = x;
    if (!f->roots.count || f->target_count < 1)
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "the ensemble has no trees or no targets");
    if (f->nodes.count + f->roots.count + f->votes.count > MAX_FOREST_NODES ||
        f->target_count > MAX_WEIGHTS)
        return ir_fail(g, WEIR_UNSUPPORTED, "the ensemble has more than %d nodes, votes or targets",
                       MAX_FOREST_NODES);
    count_votes(&l);
    summarize_trees(&l);
    if (ir_failed(g))
        return x;
    ir_require(g, IR_AT_MOST, ir_size(g, l.feature_count), x->dims[1],
               "the trees need {a} features, but the input has {b}");
    tabulate_slots(&l, x->dtype);
    tabulate_votes(&l, x->dtype);
    if (ir_failed(g))
        return x;

    const ir_node *results[] = {x, l.voted};
    tally_in_runs(&l, x, results);
    const ir_node *scores = results[SCORES];
    const ir_node *voted = nn_broadcast_like(g, ir_cast(g, results[VOTED], WEIR_BOOL), scores);
    if (out_voted)
        *out_voted = voted;
    if (f->aggregate == FOREST_AVERAGE)
        return nn_with_scalar(g, IR_DIV, scores, (double)f->roots.count);
    return f->aggregate == FOREST_SUM ? scores
                                      : ir_select(g, voted, scores, ir_full_like(g, scores, 0));
}
