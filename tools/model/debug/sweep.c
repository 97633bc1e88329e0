/* Checks each unit on the very inputs that its compiled code had, which are the references where
 * there are any. Error therefore cannot build up, and the first unit to depart is a cause. */
#include "ir/eval.h"
#include "runtime/base/parallel.h"
#include "runtime/base/quote.h"
#include "tools/model/debug/search.h"

#include <math.h>

typedef struct reading {
    gap gaps[2]; /* from the evaluator's value, and from the reference */
    census census;
} reading;

typedef struct trial {
    const unit *unit;
    const cut *cut;
    weir_tensor **feeds, **evaluated;
    weir_tensor *const *got;
    reading *readings; /* for each product */
    bool was_evaluated;
} trial;

typedef struct trials {
    const search *search;
    const piece *piece;
    trial *items;
} trials;

/* On any thread. */
static weir_status measure(void *context, size_t index, __attribute__((unused)) int thread)
{
    const search *s = ((trials *)context)->search;
    trial *t = &((trials *)context)->items[index];
    const ir_graph *g = t->cut->graph;
    weir_status status = ir_evaluate(g, t->feeds, g->inputs.count, t->evaluated);
    if (is_fatal(status))
        return status;
    weir_status_free(status);
    t->was_evaluated = !status;
    for (size_t i = 0; i < t->unit->products.count; i++) {
        reading *r = &t->readings[i];
        const weir_tensor *expected[] = {t->evaluated[i], t->unit->products.items[i].reference};
        for (int side = 0; side < 2 && !t->cut->is_random; side++)
            if (expected[side])
                r->gaps[side] =
                    gap_between(t->got[i], expected[side], search_tolerance(s, g, expected[side]));
        r->census = census_of(t->got[i]);
        tensor_put(&t->evaluated[i], NULL);
    }
    return NULL;
}

/* ---- Judging one unit --------------------------------------------------------------------- */

static taint inherited_taint(const search *s, const cut *c)
{
    taint all = {0};
    for (size_t i = 0; i < c->inputs.count; i++) {
        const ir_node *value = c->inputs.items[i].value;
        taint one = value && !c->inputs.items[i].is_reference ? s->taints[value->id] : (taint){0};
        if (one.nan && (!all.nan || one.nan->unit->number < all.nan->unit->number))
            all.nan = one.nan;
        all.infinity = all.infinity ? all.infinity : one.infinity;
    }
    return all;
}

static void spread_taint(search *s, const trial *t)
{
    taint source = inherited_taint(s, t->cut);
    for (size_t i = 0; i < t->unit->products.count; i++) {
        const census *c = &t->readings[i].census;
        const ir_node *value = t->unit->products.items[i].value;
        if (c->nan_count && !source.nan) {
            exhibit e = exhibit_of_unit(s, t->unit, s->values);
            source.nan = ARENA_COPY(s->arena, exhibit, &e, 1);
            s->first_nan = s->first_nan ? s->first_nan : source.nan;
        }
        const unit *infinity = source.infinity ? source.infinity : t->unit;
        const unit *owner = s->o->nodes[value->id].owner;
        if (!owner || owner == t->unit)
            s->taints[value->id] =
                (taint){c->nan_count ? source.nan : NULL, c->infinite_count ? infinity : NULL};
    }
}

static weir_status judge_by_evaluator(search *s, const trial *t, size_t index)
{
    exhibit e = exhibit_of_unit(s, t->unit, s->values);
    if (search_excuses(s, &e, index, &t->readings[index].gaps[0])) {
        s->rounded_count++;
        exhibit_free(e);
        return NULL;
    }
    weir_tensor **expected;
    TRY(run_evaluator(s->arena, e.cut->graph, e.feeds, &expected));
    find_departure(s, WEIR_FAULT_EVALUATOR, e, &t->unit->products.items[index], t->got[index],
                   expected, index);
    return search_inside(s);
}

/* The cause may be in any unit since the last references, so the exhibit reaches back to them. */
static weir_status judge_by_reference(search *s, const trial *t, size_t index)
{
    const product *p = &t->unit->products.items[index];
    const reading *r = &t->readings[index];
    const exhibit *nan = s->taints[p->value->id].nan;
    if (nan && r->census.nan_count > census_of(p->reference).nan_count)
        return find_nan(s, *nan, p->name);

    exhibit e = exhibit_of(s, t->unit, &(cut_request){t->unit, p, 1, .known = s->o->trusted});
    gap observed =
        gap_between(t->got[index], p->reference, search_tolerance(s, e.cut->graph, p->reference));
    if (!e.cut->is_random && gap_departs(&observed) && !search_excuses(s, &e, 0, &observed)) {
        find_departure(s, WEIR_FAULT_REFERENCE, e, p, t->got[index], &p->reference, 0);
        return NULL;
    }
    s->rounded_count += !e.cut->is_random && gap_departs(&observed);
    exhibit_free(e);
    return NULL;
}

static weir_status judge(search *s, const trial *t)
{
    const unit *u = t->unit;
    spread_taint(s, t);
    s->checked_count += u->names && !u->region;
    s->random_count += t->cut->is_random;
    if (!t->was_evaluated)
        search_note(s, "The evaluator fails on %s, which was not checked.", unit_text(s, u));
    for (size_t i = 0; i < u->products.count; i++) {
        for (int side = 0; side < 2 && !s->finding.fault; side++) {
            const gap *g = &t->readings[i].gaps[side];
            if (gap_departs(g)) {
                TRY((side ? judge_by_reference : judge_by_evaluator)(s, t, i));
            } else if (g->error > s->largest[side].error) {
                s->largest[side].error = g->error;
                s->largest[side].unit = u;
                s->largest[side].tensor = u->products.items[i].name;
            }
        }
    }
    return NULL;
}

/* ---- Sweeping ----------------------------------------------------------------------------- */

static void report_progress(void *context, size_t done, __attribute__((unused)) size_t total)
{
    const trials *all = context;
    const piece *p = all->piece;
    if (!p->units->items[0]->region)
        options_report(all->search->o->options, "checking node", p->first + done, p->units->count);
}

static weir_status check_piece(arena *a, search *s, const piece *p, weir_tensor *const *got)
{
    size_t count = p->end - p->first;
    trials all = {s, p, ARENA_ARRAY(a, trial, count)};
    for (size_t i = 0; i < count; i++) {
        const unit *u = p->units->items[p->first + i];
        size_t made = u->products.count;
        cut_request request = cut_request_of(u, s->values);
        const cut *c = cut_make(a, s->o, &request);
        all.items[i] = (trial){u,
                               c,
                               cut_feed(a, s->o, c, s->values),
                               tensors_new(a, made),
                               got,
                               .readings = ARENA_ARRAY(a, reading, made)};
        got += made;
    }
    TRY(parallel_run(&(parallel_work){count, options_thread_count(&s->cut_options), measure,
                                      report_progress, &all}));
    for (size_t i = 0; i < count && !s->finding.fault; i++)
        TRY(judge(s, &all.items[i]));
    return NULL;
}

/* Consumes `error`. The whole model may well have run: it reads only the indices that it uses. */
static weir_status blame(search *s, const unit *u, weir_status error)
{
    exhibit e = exhibit_of_unit(s, u, s->values);
    s->has_stopped = !s->run_failure;
    if (s->has_stopped)
        search_note(s, "The check stopped at %s, which fails when it runs by itself.",
                    unit_text(s, u));
    else
        find_error(s, e, error);
    weir_status_free(error);
    return s->has_stopped ? NULL : search_inside(s);
}

static void keep_yields(arena *a, const piece *p, weir_tensor *const *got, weir_tensor ***out)
{
    size_t count = p->units->items[p->end - 1]->products.count;
    *out = tensors_new(a, count);
    for (size_t i = 0; i < count; i++)
        tensor_put(&(*out)[i], got[p->products.count - count + i]);
}

weir_status sweep_region(arena *a, search *s, const ir_region *region, piece **pieces,
                         weir_tensor ***out_yields)
{
    const unit_list *units = outline_units(s->o, region);
    size_t first = 0, most = units->count;
    while (first < units->count && !s->finding.fault && !s->has_stopped) {
        arena *running = arena_new(a);
        piece *p = pieces ? pieces[first] : NULL;
        size_t end = first + most < units->count ? first + most : units->count;
        if (!p || p->end > end)
            p = piece_new(pieces ? s->arena : running, s, units, first, end, s->values, true);
        if (pieces)
            pieces[first] = p;

        weir_tensor **got;
        weir_status status = piece_run(running, s, p, s->values, &got);
        if (is_fatal(status))
            return status;
        if (status && p->end - first == 1)
            return blame(s, units->items[first], status);
        if (status) {
            weir_status_free(status);
            most = (p->end - first) / 2;
        } else {
            TRY(check_piece(running, s, p, got));
            if (p->end == units->count)
                keep_yields(a, p, got, out_yields);
            if (!region)
                piece_forget(s, p, s->values);
            first = p->end;
        }
        arena_free(running);
    }
    return NULL;
}
