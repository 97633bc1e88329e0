/* Describes a graph as a string of numbers. Whatever varies in length follows that length, so no
 * two graphs give the same string. */
#include "ir/describe.h"

#include "ir/build.h"

#include <string.h>

typedef struct describer {
    ir_description result;
    map described; /* expressions */
} describer;

static void put_number(describer *d, int64_t number)
{
    buffer_append(&d->result.structure, &number, sizeof number);
}

static void put_text(describer *d, const char *text)
{
    put_number(d, text ? (int64_t)strlen(text) : -1);
    if (text)
        buffer_append(&d->result.structure, text, strlen(text));
}

/* Its id, and the first time its parts too. Recurses no deeper than EXPR_MAX_DEPTH. */
static void put_expr(void *context, const expr *e)
{
    describer *d = context;
    put_number(d, e ? (int64_t)e->id : -1);
    if (!e || map_get_pointer(&d->described, e))
        return;
    map_put_pointer(d->result.structure.arena, &d->described, e, e);
    const int64_t facts[] = {e->kind, e->count, e->value, e->low, e->high};
    buffer_append(&d->result.structure, facts, sizeof facts);
    put_text(d, e->name);
    for (int i = 0; i < e->count; i++) {
        put_number(d, e->kind == EXPR_SUM ? e->coefficients[i] : 1);
        put_expr(d, e->operands[i]);
    }
}

static void put_region(describer *d, const ir_region *region)
{
    put_number(d, region ? (int64_t)region->id : -1);
}

static void put_attributes(describer *d, const ir_node *node)
{
    if (node->op == IR_CONST && build_fixed_count(node) > IR_FOLD_LIMIT) {
        ir_span weight = {node->data, (size_t)build_fixed_count(node) * dtype_size(node->dtype)};
        VEC_PUSH(d->result.structure.arena, &d->result.weights, weight);
    } else if (node->op == IR_INPUT) {
        put_text(d, node->name);
    } else if (node->op == IR_CARRIED || node->op == IR_RESULT) {
        put_number(d, node->index);
    } else if (node->op == IR_IF || node->op == IR_LOOP) {
        put_region(d, node->control.regions[0]);
        put_region(d, node->control.regions[1]);
        put_number(d, node->control.carried_count);
        put_number(d, node->control.conditional);
    } else if (node->op == IR_CALL) {
        build_add_callee(&d->result.structure, node->call.callee);
    } else {
        build_add_attributes(&d->result.structure, node);
    }
}

static void put_node(describer *d, const ir_node *node)
{
    const int facts[] = {node->op, node->dtype, node->rank, node->input_count};
    buffer_append(&d->result.structure, facts, sizeof facts);
    for (int i = 0; i < node->input_count; i++)
        put_number(d, node->inputs[i]->id);
    put_region(d, node->region);
    put_text(d, node->origin);
    ir_visit_exprs(node, put_expr, d);
    put_attributes(d, node);
}

static void put_check(describer *d, const ir_check *check)
{
    put_number(d, check->relation);
    put_expr(d, check->a);
    put_expr(d, check->b);
    put_text(d, check->message);
    put_text(d, check->origin);
    put_region(d, check->region);
}

ir_description ir_describe(arena *a, const ir_graph *g)
{
    describer d = {.result.structure.arena = a};
    const size_t counts[] = {g->nodes.count, g->regions.count, g->checks.count, g->outputs.count};
    buffer_append(&d.result.structure, counts, sizeof counts);
    for (size_t i = 0; i < g->nodes.count; i++)
        put_node(&d, g->nodes.items[i]);
    for (size_t i = 0; i < g->regions.count; i++) {
        put_region(&d, g->regions.items[i]->parent);
        put_expr(&d, g->regions.items[i]->iteration);
    }
    for (size_t i = 0; i < g->checks.count; i++)
        put_check(&d, &g->checks.items[i]);
    for (size_t i = 0; i < g->outputs.count; i++) {
        put_text(&d, g->outputs.items[i].name);
        put_number(&d, g->outputs.items[i].value->id);
    }
    return d.result;
}
