/* Matches attention after fusion, which has already put scales, masks and caps with the first
 * matmul or the softmax, however they were spelled, and shown which values are one for each row. */
#include "passes/attention.h"

#include "passes/uses.h"

#include <math.h>

typedef struct matcher {
    arena *arena;
    const ir_graph *g;
    fusion_group **writer;  /* by node id; NULL once it is merged */
    uint32_t *reader_count; /* by node id: groups, and anything else that needs its buffer */
    const fusion_group **dependent_in; /* by node id: where it was found to depend on the product */
} matcher;

static bool contains(const node_list *list, const ir_node *node)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == node)
            return true;
    return false;
}

/* ---- The softmax -------------------------------------------------------------------------- */

static const ir_node *operand(const ir_node *node, int index)
{
    return ir_storage(node->inputs[index]);
}

/* The value for each row that `node` repeats along it, if it is an `op`. */
static const ir_node *row_value(const fusion_group *rows, const ir_node *node, ir_op op)
{
    if (node->op != IR_BROADCAST || !contains(&rows->row_values, operand(node, 0)))
        return NULL;
    return ir_producer(operand(node, 0), op);
}

static bool reduces(const fusion_group *rows, const ir_node *node, ir_op combine, const ir_node *x)
{
    return node && node->op == IR_REDUCE && contains(&rows->row_values, node) &&
           node->reduce.combine == combine && operand(node, 0) == x;
}

/* p * (1 / sum(p)) or p / sum(p) => p */
static const ir_node *before_normalizing(const fusion_group *rows, const ir_node *node)
{
    if (node->op == IR_DIV) {
        const ir_node *sum = row_value(rows, operand(node, 1), IR_REDUCE);
        return reduces(rows, sum, IR_ADD, operand(node, 0)) ? operand(node, 0) : NULL;
    }
    for (int side = 0; side < 2 && node->op == IR_MUL; side++) {
        const ir_node *inverse = row_value(rows, operand(node, !side), IR_DIV);
        if (inverse && ir_is_splat(inverse->inputs[0], 1) &&
            reduces(rows, operand(inverse, 1), IR_ADD, operand(node, side)))
            return operand(node, side);
    }
    return NULL;
}

/* softmax(x) => x */
static const ir_node *before_softmax(const fusion_group *rows, const ir_node *node)
{
    const ir_node *powers = before_normalizing(rows, node);
    if (!powers || powers->op != IR_EXP || powers->dtype != WEIR_F32)
        return NULL;
    const ir_node *difference = ir_producer(operand(powers, 0), IR_SUB);
    if (!difference)
        return NULL;
    const ir_node *x = operand(difference, 0);
    return reduces(rows, row_value(rows, operand(difference, 1), IR_REDUCE), IR_MAX, x) ? x : NULL;
}

static const ir_node *before_cast(const ir_node *node)
{
    return node->op == IR_CAST && dtype_is_float(node->inputs[0]->dtype) ? operand(node, 0) : node;
}

static bool tests_for_nan(const ir_node *condition, const ir_node *x)
{
    for (int side = 0; side < 2 && condition->op == IR_XOR; side++) {
        const ir_node *equal = ir_producer(operand(condition, side), IR_EQ);
        if (equal && operand(equal, 0) == x && operand(equal, 1) == x &&
            ir_is_splat(condition->inputs[!side], 1))
            return true;
    }
    return false;
}

static bool tests_for_blind_rows(const fusion_group *rows, const ir_node *condition,
                                 const ir_node *scores)
{
    const ir_node *equal = row_value(rows, condition, IR_EQ);
    if (!equal)
        return false;
    const ir_node *widened = scores->op == IR_CAST && dtype_is_half(scores->inputs[0]->dtype)
                                 ? operand(scores, 0)
                                 : scores;
    for (int side = 0; side < 2; side++)
        if (ir_is_splat(equal->inputs[!side], -INFINITY) &&
            (reduces(rows, operand(equal, side), IR_MAX, scores) ||
             reduces(rows, operand(equal, side), IR_MAX, widened)))
            return true;
    return false;
}

/* Exporters guard against a row in which every key is masked, in one of two ways. */
static bool match_weights(const fusion_group *rows, attention_parts *parts)
{
    const ir_node *weights = ir_storage(rows->value), *guard = NULL;
    if (before_cast(weights)->op == IR_SELECT) {
        guard = before_cast(weights);
        weights = operand(guard, 2);
        if (guard->dtype != WEIR_F32 && guard != ir_storage(rows->value))
            return false; /* a rounding that the kernel would skip */
    }
    parts->scores = before_softmax(rows, before_cast(weights));
    if (!parts->scores || !guard)
        return parts->scores;
    parts->clears_nan = tests_for_nan(operand(guard, 0), weights);
    parts->clears_blind_rows = tests_for_blind_rows(rows, operand(guard, 0), parts->scores);
    return ir_is_splat(guard->inputs[1], 0) && (parts->clears_nan || parts->clears_blind_rows);
}

/* ---- The products ------------------------------------------------------------------------- */

static bool is_head_size(const expr *size)
{
    return expr_is_constant(size) && size->value > 0 && size->value <= ATTENTION_MAX_HEAD_SIZE;
}

/* Keys or values in a CPU's panels are weights, whose own schedule is better. */
static bool is_float_matmul(const fusion_group *group)
{
    return group->kind == GROUP_ANCHOR && group->anchor->op == IR_MATMUL &&
           group->anchor->product.panel <= 1 &&
           (group->anchor->dtype == WEIR_F32 || dtype_is_half(group->anchor->dtype));
}

/* The group that computes `node` for one reader alone. */
static fusion_group *private_writer(const matcher *m, const ir_node *node, const ir_region *region)
{
    fusion_group *group = m->writer[node->id];
    /* A thread that meets a bad index leaves, and tensor cores need every one. */
    bool is_plain = group && group->value == node && !group_has_member(group, IR_GATHER);
    return is_plain && m->reader_count[node->id] == 1 && group->region == region ? group : NULL;
}

static int count_uses(const fusion_group *group, const ir_node *stored)
{
    int count = 0;
    for (size_t i = 0; i < group->members.count; i++) {
        const ir_node *node = group->members.items[i];
        for (int j = 0; j < node->input_count && node->op != IR_RESHAPE; j++)
            count += operand(node, j) == stored;
    }
    return count;
}

/* Whether each score depends on the same element of `product`, and on no other. */
static bool follows_in_order(const matcher *m, const fusion_group *rows, const ir_node *product,
                             const ir_node *scores)
{
    const fusion_group *mark = m->writer[product->id];
    m->dependent_in[product->id] = mark;
    for (size_t i = 0; i < rows->members.count; i++) {
        const ir_node *node = rows->members.items[i];
        if (node->id > scores->id)
            continue;
        for (int j = 0; j < node->input_count; j++)
            if (m->dependent_in[node->inputs[j]->id] == mark)
                m->dependent_in[node->id] = mark;
        bool keeps_order = ir_op_family(node->op) == IR_ELEMENTWISE || node->op == IR_RESHAPE;
        if (node->op == IR_REDUCE || (m->dependent_in[node->id] == mark && !keeps_order))
            return false;
    }
    return m->dependent_in[scores->id] == mark;
}

static bool sizes_agree(const ir_graph *g, const ir_node *first, const ir_node *second)
{
    const ir_node *weights = second->inputs[0];
    return first->dtype == second->dtype &&
           first->dims[first->rank - 1] == weights->dims[weights->rank - 1] &&
           first->dims[first->rank - 2] == weights->dims[weights->rank - 2] &&
           ir_element_count(g, first) == ir_element_count(g, weights);
}

/* ---- Merging ------------------------------------------------------------------------------ */

static void merge(matcher *m, const fusion_group *const groups[3], attention_parts parts,
                  fusion_group *out_merged)
{
    node_list members = {0}, reads = {0};
    for (int i = 0; i < 3; i++) {
        for (size_t j = 0; j < groups[i]->members.count; j++)
            if (!contains(&members, groups[i]->members.items[j]))
                VEC_PUSH(m->arena, &members, groups[i]->members.items[j]);
        for (size_t j = 0; j < groups[i]->reads.count; j++) {
            const ir_node *read = groups[i]->reads.items[j];
            if (read != groups[0]->target && read != groups[1]->target && !contains(&reads, read))
                VEC_PUSH(m->arena, &reads, read);
        }
    }
    m->writer[groups[0]->target->id] = m->writer[groups[1]->target->id] = NULL;
    out_merged->kind = GROUP_ATTENTION;
    out_merged->members = members;
    out_merged->reads = reads;
    out_merged->attention = parts;
}

static attention_refusal try_merging(matcher *m, const fusion_group *rows, fusion_group *mixing,
                                     attention_parts parts)
{
    const ir_node *second = mixing->anchor, *weights = operand(second, 0);
    if (!private_writer(m, weights, mixing->region) || count_uses(mixing, weights) != 1)
        return group_has_member(rows, IR_GATHER) ? ATTENTION_NO_SCORES : ATTENTION_WEIGHTS_NEEDED;
    if (!is_head_size(second->dims[second->rank - 1]))
        return ATTENTION_HEAD_SIZE;
    attention_refusal refusal = ATTENTION_NO_SCORES;
    for (size_t i = 0; i < rows->reads.count; i++) {
        const fusion_group *scoring = private_writer(m, rows->reads.items[i], mixing->region);
        if (!scoring || !is_float_matmul(scoring))
            continue;
        const ir_node *queries = scoring->anchor->inputs[0];
        if (!is_head_size(queries->dims[queries->rank - 1])) {
            refusal = ATTENTION_HEAD_SIZE;
        } else if (sizes_agree(m->g, scoring->anchor, second) &&
                   follows_in_order(m, rows, scoring->target, parts.scores)) {
            parts.first_product = scoring->anchor;
            merge(m, (const fusion_group *[]){scoring, rows, mixing}, parts, mixing);
            return ATTENTION_NOT_REFUSED;
        }
    }
    return refusal;
}

static void match(matcher *m, fusion_group *mixing)
{
    const ir_node *weights = mixing->anchor->inputs[0];
    fusion_group *rows = m->writer[ir_storage(weights)->id];
    attention_parts parts = {0};
    if (rows && rows->kind == GROUP_ROW && rows->row_size == weights->dims[weights->rank - 1] &&
        match_weights(rows, &parts))
        rows->attention_refusal = try_merging(m, rows, mixing, parts);
}

void merge_attention(arena *a, const ir_graph *g, fusion *fused)
{
    arena *scratch = arena_new(a);
    matcher m = {a, g, ARENA_ARRAY(scratch, fusion_group *, g->nodes.count),
                 ARENA_ARRAY(scratch, uint32_t, g->nodes.count),
                 ARENA_ARRAY(scratch, const fusion_group *, g->nodes.count)};
    const node_uses *uses = find_uses(scratch, g);
    for (size_t id = 0; id < g->nodes.count; id++)
        m.reader_count[ir_storage(g->nodes.items[id])->id] += uses[id].escapes;
    for (size_t i = 0; i < fused->groups.count; i++) {
        fusion_group *group = fused->groups.items[i];
        m.writer[group->target->id] = group;
        for (size_t j = 0; j < group->reads.count; j++)
            m.reader_count[group->reads.items[j]->id]++;
    }

    for (size_t i = 0; i < fused->groups.count; i++)
        if (is_float_matmul(fused->groups.items[i]))
            match(&m, fused->groups.items[i]);
    size_t kept = 0;
    for (size_t i = 0; i < fused->groups.count; i++)
        if (m.writer[fused->groups.items[i]->target->id])
            fused->groups.items[kept++] = fused->groups.items[i];
    fused->groups.count = kept;
    arena_free(scratch);
}
