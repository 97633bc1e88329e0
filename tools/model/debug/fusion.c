/* Finds a fault that needs several units to be compiled together. Run apart they have each been
 * checked, so that run is the truth, and two bisections narrow the units from either end. */
#include "runtime/base/quote.h"
#include "runtime/releases.h"
#include "tools/model/debug/search.h"

#include <assert.h>

/* The values that later units need, after the first `count` have run apart. */
typedef struct stage {
    arena *arena;
    size_t count;
    weir_tensor **values;
    weir_tensor *const *outputs; /* once all have */
} stage;

static stage first_stage(search *s)
{
    return (stage){arena_new(s->arena), .values = s->o->inputs};
}

static weir_status advance(search *s, const stage *from, size_t count, stage *out)
{
    const unit_list *units = outline_units(s->o, NULL);
    *out = (stage){arena_new(s->arena), .count = from->count};
    out->values = tensors_new(out->arena, s->o->graph->nodes.count);
    for (size_t id = 0; id < s->o->graph->nodes.count; id++)
        tensor_put(&out->values[id], from->values[id]);
    while (out->count < count) {
        arena *a = arena_new(out->arena);
        piece *p = piece_new(a, s, units, out->count, count, out->values, false);
        weir_tensor **got;
        TRY(piece_run(a, s, p, out->values, &got));
        piece_forget(s, p, out->values);
        out->count = p->end;
        if (p->end == units->count)
            out->outputs = got + p->products.count - s->o->graph->outputs.count;
        else
            arena_free(a);
    }
    return NULL;
}

/* The units between two stages, compiled together. */
typedef struct attempt {
    exhibit exhibit;
    product_list products;
    weir_tensor **got, **expected;
    weir_status error;
    bool departs;
    size_t index; /* of the product that does */
    gap gap;
} attempt;

static void compare(const search *s, const ir_graph *g, attempt *t)
{
    for (; t->index < t->products.count; t->index++) {
        t->gap = gap_between(t->got[t->index], t->expected[t->index], search_tolerance(s, g, NULL));
        if ((t->departs = gap_departs(&t->gap)))
            return;
    }
}

static weir_status try_together(search *s, const stage *from, const stage *to, attempt *out)
{
    const unit_list *units = outline_units(s->o, NULL);
    const unit *last = units->items[to->count - 1];
    *out = (attempt){.products = to->outputs ? last->products : (product_list){0}};
    for (size_t i = from->count; i < to->count && !to->outputs; i++) {
        const unit *u = units->items[i];
        for (const product *p = u->products.items; p != VEC_END(&u->products); p++)
            if (s->o->nodes[p->value->id].owner == u && to->values[p->value->id])
                VEC_PUSH(s->arena, &out->products, *p);
    }
    out->exhibit = exhibit_of(s, last,
                              &(cut_request){units->items[from->count], out->products.items,
                                             out->products.count, .known = from->values});
    const ir_graph *g = out->exhibit.cut->graph;
    out->expected = tensors_new(g->shared, out->products.count);
    for (size_t i = 0; i < out->products.count; i++)
        tensor_put(&out->expected[i],
                   to->outputs ? to->outputs[i] : to->values[out->products.items[i].value->id]);

    weir_program *program = NULL;
    weir_status status =
        run_compiled(g->shared, s, g, &s->cut_options, &program, out->exhibit.feeds, &out->got);
    if (is_fatal(status))
        return status;
    arena_defer(g->shared, free_status, status);
    out->error = status;
    out->departs = status != NULL;
    if (!status)
        compare(s, g, out);
    return NULL;
}

static void replace(stage *old, stage next)
{
    arena_free(old->arena);
    *old = next;
}

/* Given that the units from `*start` to `*end` depart, moves one of the two as far as that holds.
 */
static weir_status bisect(search *s, stage *start, stage *end, bool moves_end, attempt *worst)
{
    stage low, middle;
    TRY(advance(s, start, start->count, &low));
    for (size_t high = end->count; high - low.count > 1;) {
        attempt t;
        options_report(s->o->options, "narrowing, nodes left:", high - low.count, 0);
        TRY(advance(s, &low, (low.count + high) / 2, &middle));
        TRY(try_together(s, moves_end ? start : &middle, moves_end ? &middle : end, &t));
        exhibit_free(t.departs ? worst->exhibit : t.exhibit);
        if (t.departs)
            *worst = t;
        if (t.departs != moves_end) {
            replace(&low, middle);
            continue;
        }
        high = middle.count;
        if (moves_end)
            replace(end, middle);
        else
            arena_free(middle.arena);
    }
    arena_free(low.arena);
    return NULL;
}

static void conclude(search *s, const attempt *t)
{
    if (t->error) {
        find_error(s, t->exhibit, t->error);
        return;
    }
    const product *p = &t->products.items[t->index];
    if (search_excuses(s, &t->exhibit, t->index, &t->gap))
        search_note(s,
                    "From %s on, the nodes give other values together than apart. Rounding, which "
                    "the model magnifies, explains that.",
                    unit_text(s, t->exhibit.unit));
    else
        find_departure(s, WEIR_FAULT_FUSION, t->exhibit, p, t->got[t->index], t->expected,
                       t->index);
}

weir_status search_fusion(search *s, weir_tensor *const *apart)
{
    const unit_list *units = outline_units(s->o, NULL);
    stage start = first_stage(s), end = first_stage(s);
    end.count = units->count;
    end.outputs = apart;
    if (!apart)
        TRY(advance(s, &start, units->count, &end));
    assert(end.outputs);

    attempt whole = {.products = units->items[units->count - 1]->products,
                     .got = s->outputs,
                     .expected = (weir_tensor **)end.outputs};
    if (!s->run_failure)
        compare(s, s->o->graph, &whole);
    if (!s->run_failure && !whole.departs)
        return NULL;

    attempt worst;
    TRY(try_together(s, &start, &end, &worst));
    if (worst.departs) {
        TRY(bisect(s, &start, &end, true, &worst));
        TRY(bisect(s, &start, &end, false, &worst));
        conclude(s, &worst);
    } else if (!s->run_failure) {
        worst.got = s->outputs;
        worst.index = whole.index;
        worst.gap = whole.gap;
        conclude(s, &worst);
    }
    return NULL;
}
