/* Follows a fault into the branch that was taken, or through a loop one iteration at a time.
 * Recurses once for each level of nesting, which IR_MAX_REGION_DEPTH bounds. */
#include "runtime/base/quote.h"
#include "tools/model/debug/search.h"

#include <inttypes.h>

/* Evaluates what decides whether a region runs. NULL if that itself fails. */
static weir_tensor **decide(search *s, const unit *u, const product_list *products,
                            const expr *size)
{
    exhibit e = exhibit_of(
        s, u, &(cut_request){u, products->items, products->count, s->values, .size = size});
    weir_tensor **outputs;
    weir_status status = run_evaluator(s->arena, e.cut->graph, e.feeds, &outputs);
    return has_evaluated(status) ? outputs : NULL;
}

static piece **no_pieces(search *s, const ir_region *region)
{
    return ARENA_ARRAY(s->arena, piece *, outline_units(s->o, region)->count);
}

/* `out_yields` is left alone if the search is over. A NaN counts once the region yields it. */
static weir_status visit(arena *a, search *s, weir_fault sought, const ir_region *region,
                         piece **pieces, weir_tensor ***out_yields)
{
    /* The region's nodes rely on its checks, and the error of one already names its node. */
    const unit_list *units = outline_units(s->o, region);
    const ir_check_list *checks = &ir_schedule_of(&s->o->schedule, region)->checks;
    const cut *c =
        cut_make(a, s->o, &(cut_request){units->items[0], .known = s->values, .checks = checks});
    weir_tensor **none;
    weir_status status = run_evaluator(a, c->graph, cut_feed(a, s->o, c, s->values), &none);
    if (!has_evaluated(status))
        return NULL;

    TRY(sweep_region(a, s, region, pieces, out_yields));
    const product_list *yields = &units->items[units->count - 1]->products;
    for (size_t i = 0; sought == WEIR_FAULT_NAN && *out_yields && i < yields->count; i++) {
        const exhibit *nan = s->taints[yields->items[i].value->id].nan;
        if (nan && !s->finding.fault)
            TRY(find_nan(s, *nan, NULL));
    }
    return NULL;
}

static weir_status follow_branch(search *s, weir_fault sought, const unit *u, const ir_node *node)
{
    product condition = {"", .value = node->inputs[0]};
    weir_tensor **decided = decide(s, u, &(product_list){&condition, 1, 1}, NULL), **yields = NULL;
    if (!decided)
        return NULL;
    bool side = tensor_element(decided[0], 0) != 0;
    const ir_region *region = node->control.regions[side];
    TRY(visit(s->arena, s, sought, region, no_pieces(s, region), &yields));
    if (s->finding.fault)
        finding_add(s, "in the %s branch of %s", side ? "then" : "else",
                    quote_bare(s->arena, node->origin ? node->origin : "an if"));
    return NULL;
}

static void carry(search *s, const ir_node *loop, weir_tensor *const *tensors)
{
    for (int i = 0; i < loop->control.carried_count; i++) {
        tensor_put(&s->values[loop->inputs[i]->id], tensors[i]);
        outline_learn_sizes(s->o, loop->inputs[i], tensors[i], 0);
    }
}

static weir_status follow_loop(search *s, weir_fault sought, const unit *u, const ir_node *loop)
{
    const ir_region *body = loop->control.regions[0];
    product_list initial = {0};
    for (int i = 0; i < loop->control.carried_count; i++)
        VEC_PUSH(s->arena, &initial, (product){"", .value = loop->inputs[i]->inputs[0]});
    weir_tensor **decided = decide(s, u, &initial, loop->control.trip_count);
    if (!decided)
        return NULL;
    carry(s, loop, decided);
    piece **pieces = no_pieces(s, body);
    int64_t trip_count = *(const int64_t *)weir_tensor_data(decided[initial.count]);
    for (int64_t iteration = 0; iteration < trip_count; iteration++) {
        if (loop->control.conditional && tensor_element(s->values[loop->inputs[0]->id], 0) == 0)
            break;
        arena *a = arena_new(s->arena);
        weir_tensor **yields = NULL;
        outline_set_size(s->o, body->iteration, iteration, 0);
        TRY(visit(a, s, sought, body, pieces, &yields));
        if (s->finding.fault)
            finding_add(s, "in iteration %" PRId64 " of %s", iteration,
                        quote_bare(s->arena, loop->origin ? loop->origin : "a loop"));
        if (s->finding.fault || !yields)
            break;
        carry(s, loop, yields);
        arena_free(a);
    }
    return NULL;
}

weir_status search_inside(search *s)
{
    finding outer = s->finding;
    const exhibit *e = &outer.exhibit;
    for (size_t i = 0; i < e->cut->inputs.count; i++)
        if (e->cut->inputs.items[i].value && !e->cut->inputs.items[i].is_reference)
            tensor_put(&s->values[e->cut->inputs.items[i].value->id], e->feeds[i]);

    s->finding = (finding){0};
    for (size_t i = 0; i < e->cut->nodes.count && !s->finding.fault && !s->has_stopped; i++) {
        const ir_node *node = e->cut->nodes.items[i];
        if (node->op == IR_IF || node->op == IR_LOOP)
            TRY((node->op == IR_IF ? follow_branch : follow_loop)(s, outer.fault, e->unit, node));
    }
    if (!s->finding.fault)
        s->finding = outer;
    return NULL;
}
