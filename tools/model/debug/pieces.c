/* Compiles and runs parts of a model, holding only the values that are still needed. */
#include "ir/eval.h"
#include "runtime/releases.h"
#include "tools/model/debug/search.h"

enum { PIECE_BYTES = 128 << 20, PIECE_UNITS = 256 };

weir_status run_compiled(arena *a, const search *s, const ir_graph *g, const weir_options *options,
                         weir_program **program, weir_tensor *const *feeds,
                         weir_tensor ***out_outputs)
{
    *out_outputs = tensors_new(a, g->outputs.count);
    if (!*program) {
        TRY(s->compile(g, options, program));
        arena_defer(g->shared, release_program, *program);
    }
    return weir_call(s->pool, *program, feeds, g->inputs.count, *out_outputs, g->outputs.count);
}

weir_status run_evaluator(arena *a, const ir_graph *g, weir_tensor *const *feeds,
                          weir_tensor ***out_outputs)
{
    *out_outputs = tensors_new(a, g->outputs.count);
    return ir_evaluate(g, feeds, g->inputs.count, *out_outputs);
}

bool is_fatal(weir_status status)
{
    weir_code code = weir_status_code(status);
    return code == WEIR_OUT_OF_MEMORY || code == WEIR_SYSTEM_ERROR;
}

bool has_evaluated(weir_status status)
{
    bool lacks_memory = is_fatal(status);
    weir_status_free(status);
    if (lacks_memory)
        arena_exhausted();
    return !status;
}

/* A size that is not yet known counts as 1. */
static double bytes_of(const outline *o, const ir_node *node)
{
    double bytes = (double)dtype_size(node->dtype);
    int64_t size;
    for (int axis = 0; axis < node->rank; axis++)
        bytes *= expr_evaluate(node->dims[axis], &o->sizes, &size) ? (double)size : 1;
    return bytes;
}

piece *piece_new(arena *a, search *s, const unit_list *units, size_t first, size_t end,
                 weir_tensor *const *values, bool trusts)
{
    piece *p = ARENA_COPY(a, piece, &((piece){units, first, first, .trusts = trusts}), 1);
    for (double bytes = 0; p->end < end && p->end - first < PIECE_UNITS && bytes < PIECE_BYTES;) {
        const product_list *products = &units->items[p->end++]->products;
        for (size_t i = 0; i < products->count; i++) {
            VEC_PUSH(a, &p->products, products->items[i]);
            bytes += bytes_of(s->o, products->items[i].value);
        }
    }
    p->cut = cut_make(a, s->o,
                      &(cut_request){units->items[first], p->products.items, p->products.count,
                                     values, .isolates = true, .trusts = trusts});
    return p;
}

weir_status piece_run(arena *a, search *s, piece *p, weir_tensor **values, weir_tensor ***out_got)
{
    outline *o = s->o;
    TRY(run_compiled(a, s, p->cut->graph, &s->cut_options, &p->program,
                     cut_feed(a, o, p->cut, values), out_got));
    weir_tensor **got = *out_got;
    for (size_t i = p->first; i < p->end; i++) {
        const unit *u = p->units->items[i];
        for (size_t k = 0; k < u->products.count; k++, got++) {
            const ir_node *value = u->products.items[k].value;
            weir_tensor *trusted = p->trusts ? o->trusted[value->id] : NULL;
            outline_learn_sizes(o, value, *got, u->number);
            if (o->nodes[value->id].owner == u)
                tensor_put(&values[value->id], trusted ? trusted : *got);
        }
    }
    return NULL;
}

static void forget(const search *s, const piece *p, const ir_node *value, weir_tensor **values)
{
    const node_facts *facts = value ? &s->o->nodes[value->id] : NULL;
    if (facts && facts->owner && facts->last_user <= p->units->items[p->end - 1]->number)
        tensor_put(&values[value->id], NULL);
}

void piece_forget(const search *s, const piece *p, weir_tensor **values)
{
    for (size_t i = 0; i < p->cut->inputs.count; i++)
        forget(s, p, p->cut->inputs.items[i].value, values);
    for (size_t i = 0; i < p->products.count; i++)
        forget(s, p, p->products.items[i].value, values);
}

exhibit exhibit_of(search *s, const unit *last, const cut_request *request)
{
    arena *a = arena_new(s->arena);
    const cut *c = cut_make(a, s->o, request);
    return (exhibit){last, c, cut_feed(a, s->o, c, request->known)};
}

exhibit exhibit_of_unit(search *s, const unit *u, weir_tensor *const *known)
{
    cut_request request = cut_request_of(u, known);
    return exhibit_of(s, u, &request);
}

double search_tolerance(const search *s, const ir_graph *g, const weir_tensor *expected)
{
    return s->tolerance >= 0 ? s->tolerance : rounding_tolerance(g, &s->cut_options, expected);
}

bool search_excuses(const search *s, const exhibit *e, size_t index, const gap *observed)
{
    return s->tolerance < 0 &&
           rounding_explains(e->cut->graph, &s->cut_options, e->feeds, index, observed);
}
