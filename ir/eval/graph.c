/* Evaluates a whole graph: inputs, checks, regions and outputs. */
#include "ir/eval.h"

#include "ir/eval/node.h"
#include "ir/schedule.h"

#include <inttypes.h>
#include <string.h>

typedef struct node_state {
    array value;
    const ir_node *last_user; /* in the node's own region */
    bool outlasts_region;     /* an output, or what a region yields */
    ir_node_list dying;       /* the nodes whose last user this is */
} node_state;

typedef struct run {
    arena *arena;
    const ir_graph *g;
    evaluator *e;
    node_state *nodes;
    ir_schedule schedule;
    VEC(array) operands;
    weir_tensor *const *inputs;
    weir_tensor **outputs;
} run;

static array *value_of(const run *r, const ir_node *node)
{
    return &r->nodes[node->id].value;
}

/* ---- Lifetimes ---------------------------------------------------------------------------- */

static void note_use(run *r, const ir_node *used, const ir_node *user)
{
    node_state *state = &r->nodes[used->id];
    while (user && user->region != used->region)
        user = user->region ? user->region->owner : NULL;
    if (!user)
        state->outlasts_region = true;
    else if (!state->last_user || state->last_user->id < user->id)
        state->last_user = user;
}

static void find_last_uses(run *r)
{
    const ir_graph *g = r->g;
    for (size_t region = 0; region <= g->regions.count; region++) {
        const ir_node_list *nodes = &r->schedule.regions[region].nodes;
        for (size_t n = 0; n < nodes->count; n++)
            for (int i = 0; i < nodes->items[n]->input_count; i++)
                note_use(r, nodes->items[n]->inputs[i], nodes->items[n]);
    }
    for (size_t i = 0; i < g->outputs.count; i++)
        note_use(r, g->outputs.items[i].value, NULL);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const node_state *state = &r->nodes[id];
        if (state->last_user && !state->outlasts_region)
            VEC_PUSH(r->arena, &r->nodes[state->last_user->id].dying, g->nodes.items[id]);
    }
}

/* ---- Symbols and checks ------------------------------------------------------------------- */

static void set_symbol(run *r, const expr *symbol, int64_t value)
{
    int64_t *slot = map_get_pointer(&r->e->symbols, symbol);
    if (!slot) {
        slot = ARENA_NEW(r->arena, int64_t);
        map_put_pointer(r->arena, &r->e->symbols, symbol, slot);
    }
    *slot = value;
}

static weir_status check_failure(run *r, const ir_check *check, int64_t a, int64_t b)
{
    buffer text = {.arena = r->arena};
    for (const char *c = check->message; *c; c++) {
        if (!strncmp(c, "{a}", 3) || !strncmp(c, "{b}", 3)) {
            buffer_printf(&text, "%" PRId64, c[1] == 'a' ? a : b);
            c += 2;
        } else {
            buffer_append(&text, c, 1);
        }
    }
    return in_origin(status_new(WEIR_INVALID_ARGUMENT, "%s", buffer_text(&text)), check->origin);
}

static weir_status make_checks(run *r, const ir_check_list *checks)
{
    for (size_t i = 0; i < checks->count; i++) {
        const ir_check *check = checks->items[i];
        int64_t a, b;
        TRY(in_origin(evaluate_expr(r->e, check->a, &a), check->origin));
        TRY(in_origin(evaluate_expr(r->e, check->b, &b), check->origin));
        if (check->relation == IR_EQUAL ? a != b : a > b)
            return check_failure(r, check, a, b);
    }
    return NULL;
}

static weir_status run_bind(run *r, const ir_node *node)
{
    const array *x = value_of(r, node->inputs[0]);
    int64_t value = dtype_load_integer(x->dtype, x->data);
    if (value < node->symbol->low || value > node->symbol->high)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "a computed size is %" PRId64 ", outside [%" PRId64 ", %" PRId64 "]",
                          value, node->symbol->low, node->symbol->high);
    set_symbol(r, node->symbol, value);
    return NULL;
}

/* Makes `value` that of a `result` or `carried` node, whose dims `control` may define. */
static weir_status receive(run *r, const ir_node *control, const ir_node *node, const array *value)
{
    for (int axis = 0; axis < node->rank; axis++) {
        const expr *dim = node->dims[axis];
        if (dim->kind == EXPR_SYMBOL && ir_symbol_definition(r->g, dim) == control)
            set_symbol(r, dim, value->dims[axis]);
        int64_t size;
        TRY(evaluate_expr(r->e, dim, &size));
        if (size != value->dims[axis])
            return evaluate_misfit(control);
    }
    array_release(value_of(r, node));
    *value_of(r, node) = array_retain(value);
    return NULL;
}

/* ---- Regions ------------------------------------------------------------------------------ */

static weir_status run_region(run *r, const ir_region *region);

static void leave_region(run *r, const ir_region *region)
{
    const ir_node_list *nodes = &ir_schedule_of(&r->schedule, region)->nodes;
    for (size_t i = 0; i < nodes->count; i++)
        array_release(value_of(r, nodes->items[i]));
}

static weir_status run_if(run *r, const ir_node *node)
{
    bool taken = *value_of(r, node->inputs[0])->data;
    const ir_node *const *values = node->inputs + 1 + (taken ? (node->input_count - 1) / 2 : 0);
    TRY(run_region(r, node->control.regions[taken]));
    const ir_node_list *results = &r->schedule.nodes[node->id].results;
    for (size_t i = 0; i < results->count; i++) {
        const ir_node *result = results->items[i];
        TRY(receive(r, node, result, value_of(r, values[result->index])));
    }
    leave_region(r, node->control.regions[taken]);
    return NULL;
}

typedef struct loop_state {
    array *carried;
    VEC(array) stacked; /* those of iteration 0, then those of iteration 1, ... */
    int carried_count, stacked_count;
} loop_state;

static weir_status enter_iteration(run *r, const ir_node *node, const loop_state *loop)
{
    for (int i = 0; i < loop->carried_count; i++)
        TRY(receive(r, node, node->inputs[i], &loop->carried[i]));
    return NULL;
}

static void keep_yielded(run *r, arena *a, const ir_node *node, loop_state *loop)
{
    const ir_node *const *values = node->inputs + loop->carried_count;
    for (int i = 0; i < loop->carried_count; i++) {
        array_release(&loop->carried[i]);
        loop->carried[i] = array_retain(value_of(r, values[i]));
    }
    for (int i = 0; i < loop->stacked_count; i++)
        VEC_PUSH(a, &loop->stacked, array_retain(value_of(r, values[loop->carried_count + i])));
}

static weir_status stack_result(run *r, const ir_node *result, const loop_state *loop)
{
    array *out = value_of(r, result);
    array_release(out);
    TRY(evaluate_type(r->e, result, out));
    evaluator_allocate(r->e, out);
    array layer = array_keep_axes(out, ~1u);
    for (size_t i = (size_t)(result->index - loop->carried_count); i < loop->stacked.count;
         i += (size_t)loop->stacked_count) {
        array_copy(&layer, &loop->stacked.items[i]);
        layer.data += out->strides[0];
    }
    return NULL;
}

static weir_status finish_loop(run *r, const ir_node *node, loop_state *loop)
{
    const ir_node_list *results = &r->schedule.nodes[node->id].results;
    for (size_t i = 0; i < results->count; i++) {
        const ir_node *result = results->items[i];
        TRY(result->index < loop->carried_count
                ? receive(r, node, result, &loop->carried[result->index])
                : stack_result(r, result, loop));
    }
    for (int i = 0; i < loop->carried_count; i++)
        array_release(&loop->carried[i]);
    for (size_t i = 0; i < loop->stacked.count; i++)
        array_release(&loop->stacked.items[i]);
    return NULL;
}

static weir_status run_loop(run *r, const ir_node *node)
{
    const ir_region *body = node->control.regions[0];
    arena *a = arena_new(r->arena);
    int count = node->control.carried_count;
    loop_state loop = {.carried = ARENA_ARRAY(a, array, (size_t)count),
                       .carried_count = count,
                       .stacked_count = node->input_count - 2 * count};
    for (int i = 0; i < count; i++)
        loop.carried[i] = array_retain(value_of(r, node->inputs[i]->inputs[0]));

    int64_t limit, iteration = 0;
    TRY(evaluate_expr(r->e, node->control.trip_count, &limit));
    for (; iteration < limit && (!node->control.conditional || *loop.carried[0].data);
         iteration++) {
        set_symbol(r, body->iteration, iteration);
        TRY(enter_iteration(r, node, &loop));
        TRY(run_region(r, body));
        keep_yielded(r, a, node, &loop);
        leave_region(r, body);
    }
    if (node->control.conditional && node->control.iterations_run->kind == EXPR_SYMBOL)
        set_symbol(r, node->control.iterations_run, iteration);
    TRY(finish_loop(r, node, &loop));
    arena_free(a);
    return NULL;
}

static const array *gather_operands(run *r, const ir_node *node)
{
    r->operands.count = 0;
    for (int i = 0; i < node->input_count; i++)
        VEC_PUSH(r->arena, &r->operands, *value_of(r, node->inputs[i]));
    return r->operands.items;
}

static weir_status run_call(run *r, const ir_node *node)
{
    arena *a = arena_new(r->arena);
    array *results = ARENA_ARRAY(a, array, (size_t)node->call.result_count);
    for (int i = 0; i < node->call.result_count; i++) {
        const ir_node *result = ir_result(r->g, node, i);
        TRY(evaluate_type(r->e, result, &results[i]));
        evaluator_allocate(r->e, &results[i]);
        *value_of(r, result) = results[i];
    }
    weir_status status = evaluate_call(r->e, a, node, gather_operands(r, node), results);
    arena_free(a);
    return status;
}

static weir_status run_node(run *r, const ir_node *node)
{
    switch (node->op) {
    case IR_INPUT:
    case IR_CARRIED:
    case IR_RESULT:
        return NULL;
    case IR_IF:
        return run_if(r, node);
    case IR_LOOP:
        return run_loop(r, node);
    case IR_BIND:
        return in_origin(run_bind(r, node), node->origin);
    case IR_CALL:
        return in_origin(run_call(r, node), node->origin);
    default:
        return in_origin(
            evaluate_node(r->e, node, gather_operands(r, node), NULL, value_of(r, node)),
            node->origin);
    }
}

/* Recurses once for each level of nesting, which IR_MAX_REGION_DEPTH bounds. */
static weir_status run_region(run *r, const ir_region *region)
{
    const ir_region_schedule *state = ir_schedule_of(&r->schedule, region);
    TRY(make_checks(r, &state->checks));
    for (size_t i = 0; i < state->nodes.count; i++) {
        const ir_node *node = state->nodes.items[i];
        const node_state *done = &r->nodes[node->id];
        TRY(run_node(r, node));
        TRY(make_checks(r, &r->schedule.nodes[node->id].checks));
        for (size_t j = 0; j < done->dying.count; j++)
            array_release(value_of(r, done->dying.items[j]));
    }
    return NULL;
}

/* ---- Inputs and outputs ------------------------------------------------------------------- */

static weir_status input_misfit(run *r, const ir_node *node, const array *given, const expr *symbol)
{
    buffer text = {.arena = r->arena};
    buffer_printf(&text, "input \"%s\" is %s[", node->name, weir_dtype_name(given->dtype));
    for (int axis = 0; axis < given->rank; axis++)
        buffer_printf(&text, "%s%" PRId64, axis ? ", " : "", given->dims[axis]);
    if (symbol)
        return status_new(WEIR_INVALID_ARGUMENT, "%s], but %s is already %" PRId64, text.bytes,
                          symbol->name, *(int64_t *)map_get_pointer(&r->e->symbols, symbol));

    buffer_printf(&text, "], but must be %s[", weir_dtype_name(node->dtype));
    for (int axis = 0; axis < node->rank; axis++) {
        buffer_printf(&text, "%s", axis ? ", " : "");
        expr_print(&text, node->dims[axis]);
    }
    return status_new(WEIR_INVALID_ARGUMENT, "%s]", text.bytes);
}

static weir_status accept_input(run *r, const ir_node *node, const weir_tensor *tensor)
{
    if (!tensor)
        return status_new(WEIR_INVALID_ARGUMENT, "input \"%s\" is NULL", node->name);
    array *value = value_of(r, node);
    *value = (array){.dtype = weir_tensor_dtype(tensor), .rank = weir_tensor_rank(tensor)};
    for (int axis = 0; axis < value->rank; axis++)
        value->dims[axis] = weir_tensor_dims(tensor)[axis];
    array_make_dense(value);
    value->data = array_is_empty(value) ? (char *)value : weir_tensor_data(tensor);
    if (value->dtype != node->dtype || value->rank != node->rank)
        return input_misfit(r, node, value, NULL);

    for (int axis = 0; axis < node->rank; axis++) {
        const expr *dim = node->dims[axis];
        const int64_t *known = map_get_pointer(&r->e->symbols, dim);
        if (value->dims[axis] < dim->low || value->dims[axis] > dim->high)
            return input_misfit(r, node, value, NULL);
        if (known && *known != value->dims[axis])
            return input_misfit(r, node, value, dim);
        if (!expr_is_constant(dim))
            set_symbol(r, dim, value->dims[axis]);
    }
    return NULL;
}

static weir_status deliver_output(const array *value, weir_tensor **out_tensor)
{
    TRY(weir_tensor_create(value->dtype, value->rank, value->dims, out_tensor));
    array dense = *value;
    array_make_dense(&dense);
    dense.data = weir_tensor_data(*out_tensor);
    array_copy(&dense, value);
    return NULL;
}

static weir_status run_graph(void *context)
{
    run *r = context;
    const ir_graph *g = r->g;
    r->e = evaluator_new(r->arena);
    r->nodes = ARENA_ARRAY(r->arena, node_state, g->nodes.count);
    r->schedule = ir_schedule_graph(r->arena, g);
    find_last_uses(r);
    for (size_t i = 0; i < g->inputs.count; i++)
        TRY(accept_input(r, g->inputs.items[i], r->inputs[i]));
    TRY(run_region(r, NULL));
    for (size_t i = 0; i < g->outputs.count; i++)
        TRY(deliver_output(value_of(r, g->outputs.items[i].value), &r->outputs[i]));
    return NULL;
}

weir_status ir_evaluate(const ir_graph *g, weir_tensor *const *inputs, size_t input_count,
                        weir_tensor **out_outputs)
{
    for (size_t i = 0; i < g->outputs.count; i++)
        out_outputs[i] = NULL;
    if (ir_failed(g))
        return status_copy(g->error);
    if (input_count != g->inputs.count)
        return status_new(WEIR_INVALID_ARGUMENT, "the graph has %zu inputs, but was given %zu",
                          g->inputs.count, input_count);

    run r = {.arena = arena_new_root(), .g = g, .inputs = inputs, .outputs = out_outputs};
    weir_status status = r.arena ? arena_guard(run_graph, &r) : status_out_of_memory();
    arena_free(r.arena);
    for (size_t i = 0; status && i < g->outputs.count; i++) {
        weir_tensor_release(out_outputs[i]);
        out_outputs[i] = NULL;
    }
    return status;
}
