/* Traces what had to be a constant back to the inputs whose values or sizes decide it. */
#include "frontend/job.h"

#include <string.h>

/* Stored programs hold this text, and are recognised by it. */
#define SPECIALISE_HINT "this run needs a compile of its own, with --shape or --pin"

typedef struct extent {
    const expr *trip_count;
    const ir_node *condition;
} extent;

typedef struct tracer {
    const import_job *job;
    arena *arena;
    map seen; /* nodes and expressions */
    VEC(const ir_node *) pending;
} tracer;

void import_need_value(import_job *job, const ir_node *value)
{
    if (!ir_failed(job->graph))
        VEC_PUSH(job->interface.arena, &job->needed_values, value);
}

void import_need_size(import_job *job, const expr *size)
{
    if (!ir_failed(job->graph))
        VEC_PUSH(job->interface.arena, &job->needed_sizes, size);
}

void import_assume(import_job *job, ir_relation relation, const expr *a, const expr *b,
                   const char *message)
{
    ir_graph *g = job->graph;
    size_t check_count = g->checks.count;
    ir_require(g, relation, a, b, "%s; " SPECIALISE_HINT, message);
    if (g->checks.count > check_count) {
        VEC_PUSH(job->interface.arena, &job->assumptions, a);
        VEC_PUSH(job->interface.arena, &job->assumptions, b);
    }
}

bool weir_status_needs_specialising(weir_status status)
{
    return status && strstr(weir_status_message(status), SPECIALISE_HINT);
}

typedef struct guesser {
    const import_job *job;
    map sizes;
    bool is_in_loop;
} guesser;

static void guess_symbol(void *context, const expr *symbol)
{
    enum { EVERYDAY_SIZE = 240 };
    guesser *guess = context;
    ir_graph *g = guess->job->graph;
    guess->is_in_loop |= map_get_pointer(&guess->job->links, symbol) != NULL;
    map_put_pointer(g->arena, &guess->sizes, symbol,
                    ir_size(g, clamp_i64(EVERYDAY_SIZE, symbol->low, symbol->high)));
}

const expr *import_guess(import_job *job, const expr *choice, const char *message)
{
    ir_graph *g = job->graph;
    if (expr_is_constant(choice))
        return choice;
    guesser guess = {.job = job};
    expr_visit_symbols(g->arena, choice, guess_symbol, &guess);
    const expr *likely = expr_substitute(g->exprs, choice, &guess.sizes);
    if (expr_take_overflow(g->exprs) || guess.is_in_loop || !expr_is_constant(likely))
        return NULL;
    VEC_PUSH(job->interface.arena, &job->guesses, choice);
    import_assume(job, IR_EQUAL, choice, likely, message);
    return likely;
}

void import_link(import_job *job, const expr *symbol, const expr *trip_count,
                 const ir_node *condition)
{
    arena *a = job->interface.arena;
    map_put_pointer(a, &job->links, symbol,
                    ARENA_COPY(a, extent, (&(extent){trip_count, condition}), 1));
}

static bool is_new(tracer *t, const void *key)
{
    if (map_get_pointer(&t->seen, key))
        return false;
    map_put_pointer(t->arena, &t->seen, key, key);
    return true;
}

static void reach_value(tracer *t, const ir_node *node)
{
    if (node && !node->constant && is_new(t, node))
        VEC_PUSH(t->arena, &t->pending, node);
}

static void reach_size(void *context, const expr *e)
{
    tracer *t = context;
    if (!e || expr_is_constant(e) || !is_new(t, e))
        return;
    const extent *link = map_get_pointer(&t->job->links, e);
    if (link) {
        reach_size(t, link->trip_count);
        reach_value(t, link->condition);
    } else if (e->kind == EXPR_SYMBOL) {
        reach_value(t, ir_symbol_definition(t->job->graph, e));
    }
    for (int i = 0; i < e->count; i++)
        reach_size(t, e->operands[i]);
}

/* Pinning an image or a signal would have the compiler run the model, slowly, and for each input.
 */
static bool is_data(const ir_node *input)
{
    int64_t least = 1;
    bool is_open = false;
    for (int axis = 0; axis < input->rank; axis++) {
        least *= max_i64(input->dims[axis]->low, 1);
        is_open |= !expr_is_constant(input->dims[axis]);
    }
    return least > IR_FOLD_LIMIT || (is_open && input->rank > 1 && dtype_is_float(input->dtype));
}

static void mark_input(const tracer *t, const ir_node *input)
{
    weir_declared *port = map_get_pointer(&t->job->ports_by_input, input);
    if (port && map_get_pointer(&t->seen, input))
        port->flags |= WEIR_NEEDS_VALUE;
    for (int axis = 0; axis < input->rank && port; axis++) {
        if (!(port->flags & WEIR_NEEDS_VALUE) && map_get_pointer(&t->seen, input->dims[axis])) {
            port->flags |= WEIR_NEEDS_SHAPE;
            port->needed_axes |= 1u << axis;
        }
    }
}

void import_trace_needs(import_job *job)
{
    const ir_graph *g = job->graph;
    tracer t = {job, .arena = arena_new(g->shared)};
    if (ir_failed(g)) {
        for (size_t i = 0; i < job->needed_values.count; i++)
            reach_value(&t, job->needed_values.items[i]);
        for (size_t i = 0; i < job->needed_sizes.count; i++)
            reach_size(&t, job->needed_sizes.items[i]);
        bool has_cause = job->needed_values.count || job->needed_sizes.count;
        for (size_t i = 0; i < job->guesses.count && !has_cause; i++)
            reach_size(&t, job->guesses.items[i]);
    } else {
        for (size_t i = 0; i < job->assumptions.count; i++)
            reach_size(&t, job->assumptions.items[i]);
    }
    bool needs_data = false;
    while (t.pending.count) {
        const ir_node *node = t.pending.items[--t.pending.count];
        for (int i = 0; i < node->input_count; i++)
            reach_value(&t, node->inputs[i]);
        if (node->op == IR_CARRIED)
            reach_size(&t, node->region->iteration);
        needs_data |= node->op == IR_INPUT && is_data(node);
        if (node->op != IR_INPUT) /* pinning it fixes its sizes */
            ir_visit_exprs(node, reach_size, &t);
    }
    for (size_t i = 0; i < g->inputs.count && !needs_data; i++)
        mark_input(&t, g->inputs.items[i]);
    arena_free(t.arena);
}
