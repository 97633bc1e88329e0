/* A merge sort in which every element is independent. Each round merges pairs of sorted runs: a
 * place in the result finds, by a binary search, how many of those before it come from the left
 * run. The host knows each trip count, so it never waits for the GPU. */
#include "passes/merge_sort.h"

#include "ir/nn.h"
#include "ir/rewrite.h"
#include "runtime/operators/builtin.h"

#include <string.h>

enum { STEPS_PER_KERNEL = 8, MOST_ROUNDS = 48 };

/* All that is not a size is [rows, n]. */
typedef struct merge {
    ir_graph *g;
    const ir_node *keys, *is_descending;
    const ir_node *left_start, *right_start;
    const ir_node *place; /* within the pair of runs */
} merge;

static const ir_node *everywhere(const merge *m, const expr *value)
{
    return nn_broadcast_like(m->g, nn_size_value(m->g, WEIR_I64, value), m->keys);
}

static const ir_node *power_of_two(const merge *m, const expr *exponent)
{
    return ir_binary(m->g, IR_SHL, everywhere(m, ir_size(m->g, 1)), everywhere(m, exponent));
}

/* A place outside the row is only ever asked for in vain. */
static const ir_node *key_at(const merge *m, const ir_node *start, const ir_node *offset)
{
    ir_graph *g = m->g;
    const ir_node *last = everywhere(m, expr_offset(g->exprs, m->keys->dims[1], -1));
    const ir_node *place = nn_with_scalar(g, IR_MAX, ir_binary(g, IR_ADD, start, offset), 0);
    return ir_gather(g, m->keys, ir_binary(g, IR_MIN, place, last), 1);
}

/* Of equal keys the left comes first, and NaN is greater than any number. */
static const ir_node *left_comes_first(const merge *m, const ir_node *left_offset,
                                       const ir_node *right_offset)
{
    ir_graph *g = m->g;
    const ir_node *left = key_at(m, m->left_start, left_offset);
    const ir_node *right = key_at(m, m->right_start, right_offset);
    const ir_node *low = nn_select(g, m->is_descending, right, left);
    const ir_node *high = nn_select(g, m->is_descending, left, right);
    const ir_node *is_nan = nn_not(g, ir_binary(g, IR_EQ, high, high));
    return ir_binary(g, IR_OR, ir_binary(g, IR_LE, low, high), is_nan);
}

/* How many elements before each place are from the left run: at least `fewest`, at most `most`, and
 * so within 2^round of either. */
static const ir_node *count_from_left(const merge *m, const expr *round, const ir_node *fewest,
                                      const ir_node *most)
{
    ir_graph *g = m->g;
    expr_pool *p = g->exprs;
    const expr *last_trip = expr_div(p, round, ir_size(g, STEPS_PER_KERNEL));
    const expr *trip = ir_begin_loop(g)->iteration;
    const expr *lowest_bit = expr_scale(p, expr_sub(p, last_trip, trip), STEPS_PER_KERNEL);
    const ir_node *count = ir_carry(g, fewest, 0), *result;
    for (int bit = STEPS_PER_KERNEL; bit-- > 0;) {
        const ir_node *more =
            ir_binary(g, IR_ADD, count, power_of_two(m, expr_offset(p, lowest_bit, bit)));
        const ir_node *last_left = nn_with_scalar(g, IR_SUB, more, 1);
        const ir_node *fits = left_comes_first(m, last_left, ir_binary(g, IR_SUB, m->place, more));
        fits = ir_binary(g, IR_AND, fits, ir_binary(g, IR_LE, more, most));
        count = ir_select(g, fits, more, count);
    }
    ir_end_loop(g, expr_offset(p, last_trip, 1), false, &count, 0, &result);
    return result;
}

/* For each place, that of its element before runs of 2^round were merged. */
static const ir_node *merge_runs(merge *m, const expr *round)
{
    ir_graph *g = m->g;
    const ir_node *end = everywhere(m, m->keys->dims[1]), *width = power_of_two(m, round);
    const ir_node *place = nn_broadcast_along(g, ir_iota(g, m->keys->dims[1]), 1, m->keys);
    const ir_node *pair_width = ir_binary(g, IR_ADD, width, width);
    m->place = ir_binary(g, IR_AND, place, nn_with_scalar(g, IR_SUB, pair_width, 1));
    m->left_start = ir_binary(g, IR_SUB, place, m->place);
    m->right_start = ir_binary(g, IR_MIN, ir_binary(g, IR_ADD, m->left_start, width), end);
    const ir_node *left_count = ir_binary(g, IR_SUB, m->right_start, m->left_start);
    const ir_node *right_count =
        ir_binary(g, IR_MIN, ir_binary(g, IR_SUB, end, m->right_start), width);

    const ir_node *fewest =
        nn_with_scalar(g, IR_MAX, ir_binary(g, IR_SUB, m->place, right_count), 0);
    const ir_node *left =
        count_from_left(m, round, fewest, ir_binary(g, IR_MIN, m->place, left_count));
    const ir_node *right = ir_binary(g, IR_SUB, m->place, left);
    const ir_node *is_left = left_comes_first(m, left, right);
    is_left = ir_binary(g, IR_OR, is_left, ir_binary(g, IR_LE, right_count, right));
    is_left = ir_binary(g, IR_AND, is_left, ir_binary(g, IR_LT, left, left_count));
    const ir_node *from_left = ir_binary(g, IR_ADD, m->left_start, left);
    return ir_select(g, is_left, from_left, ir_binary(g, IR_ADD, m->right_start, right));
}

/* ceil(log2(n)) */
static const expr *round_count(ir_graph *g, const expr *n)
{
    expr_pool *p = g->exprs;
    const expr *count = ir_size(g, 0);
    for (int round = 0; round < MOST_ROUNDS; round++) {
        const expr *spare = expr_sub(p, ir_size(g, INT64_C(1) << round), n);
        count = expr_add(p, count, expr_if_negative(p, spare, ir_size(g, 1), ir_size(g, 0)));
    }
    return count;
}

/* A call with other operands is left to fail when it runs. */
static bool is_sound_sort(const ir_node *call, const ir_node *result)
{
    const ir_callee *callee = call->call.callee;
    if (strcmp(callee->domain, BUILTIN_DOMAIN) != 0 || strcmp(callee->name, "sort") != 0 ||
        call->input_count != 2)
        return false;
    const ir_node *x = call->inputs[0], *flag = call->inputs[1];
    return x->rank == 2 && !dtype_is_narrow(x->dtype) && flag->dtype == WEIR_BOOL && !flag->rank &&
           result->dtype == WEIR_I64 && result->rank == 2 && result->dims[0] == x->dims[0];
}

static const ir_node *expand_sort(ir_rewriter *r, const ir_node *node, const ir_node *const *inputs)
{
    if (node->op != IR_CALL || !is_sound_sort(node, ir_result(r->source, node, 0)))
        return NULL;
    ir_graph *g = r->g;
    const ir_node *x = inputs[0], *sorted;
    const expr *wanted = ir_result(r->source, node, 0)->dims[1];
    ir_require(g, IR_AT_MOST, wanted, x->dims[1], "cannot take {a} of {b} elements");
    const ir_node *order = nn_broadcast_along(g, ir_iota(g, x->dims[1]), 1, x);

    const expr *round = ir_begin_loop(g)->iteration;
    order = ir_carry(g, order, 0);
    merge m = {g, ir_gather(g, x, order, 1), .is_descending = inputs[1]};
    order = ir_gather(g, order, merge_runs(&m, round), 1);
    ir_end_loop(g, round_count(g, x->dims[1]), false, &order, 0, &sorted);
    return nn_slice_axis(g, sorted, 1, ir_size(g, 0), wanted, 1);
}

ir_graph *pass_expand_sorts(const ir_graph *source)
{
    return ir_rewrite(source, expand_sort, NULL);
}
