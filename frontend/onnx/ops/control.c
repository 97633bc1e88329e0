/* If and Loop. */
#include "frontend/onnx/layout.h"
#include "frontend/onnx/loop.h"

#include <string.h>

/* ---- If ----------------------------------------------------------------------------------- */

typedef struct branch {
    const onnx_graph *body;
    const ir_region *region;
    onnx_value *values;
    weir_status error; /* why it cannot run */
    layout_tensors tensors;
} branch;

static void inline_branch(onnx_node *node, const onnx_graph *body)
{
    const onnx_value *values = onnx_import_body(node, body, NULL);
    for (int i = 0; i < node->output_count; i++)
        node->results[i] = values[i];
}

/* A branch that makes no sense for these shapes is an error only in a run that takes it. */
static void import_branch(onnx_node *node, branch *b)
{
    ir_graph *g = node->graph;
    onnx_attempt attempt = onnx_begin_attempt(node);
    b->region = ir_begin_branch(g);
    b->values = onnx_import_body(node, b->body, NULL);
    g->region = attempt.region;
    if (ir_failed(g) && weir_status_code(g->error) == WEIR_INVALID_ARGUMENT) {
        b->error = onnx_suspend_error(node);
        onnx_retract(node, &attempt);
    }
}

static void join_branches(onnx_node *node, const ir_node *condition, branch sides[2],
                          const expr *mark)
{
    ir_graph *g = node->graph;
    onnx_layout *layouts = ARENA_ARRAY(node->arena, onnx_layout, (size_t)node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        layout_widen(node, &layouts[i], sides[1].values[i], mark);
        layout_widen(node, &layouts[i], sides[0].values[i], mark);
    }
    for (branch *b = sides; b < sides + 2 && !ir_failed(g); b++) {
        g->region = b->region;
        for (int i = 0; i < node->output_count; i++)
            layout_flatten(node, &layouts[i], b->values[i], &b->tensors);
        g->region = b->region->parent;
    }
    size_t count = sides[0].tensors.count;
    const ir_node **results = ARENA_ARRAY(node->arena, const ir_node *, count);
    if (!ir_failed(g))
        ir_if(g, condition, sides[1].region, sides[1].tensors.items, sides[0].region,
              sides[0].tensors.items, (int)count, results);
    for (int i = 0; i < node->output_count && !ir_failed(g); i++) {
        node->results[i] = layout_gather(node, &layouts[i], results);
        results += layout_count(&layouts[i]);
    }
}

/* The first result whose rank depends on the branch, or -1. */
static int find_rank_conflict(const onnx_node *node, const branch sides[2])
{
    for (int i = 0; i < node->output_count; i++) {
        const ir_node *a = sides[0].values[i].tensor, *b = sides[1].values[i].tensor;
        if (a && b && a->rank != b->rank)
            return i;
    }
    return -1;
}

/* Only one branch can stay. A test of sizes, as in PyTorch's `squeeze`, has a usual outcome. */
static void choose_branch(onnx_node *node, const ir_node *condition, const branch sides[2],
                          int conflict)
{
    ir_graph *g = node->graph;
    const char *message =
        arena_printf(node->arena, "result %d is %s in one branch and %s in the other", conflict,
                     ir_type_text(g, sides[1].values[conflict].tensor),
                     ir_type_text(g, sides[0].values[conflict].tensor));
    const expr *const *test = ir_known_integers(g, condition);
    const expr *likely = test ? import_guess(node->job, test[0], message) : NULL;
    if (likely)
        inline_branch(node, sides[likely->value != 0].body);
    else
        onnx_needs_value(node, condition, "%s, so the condition must be a constant", message);
}

/* The message of a check has one line. */
static const char *on_one_line(arena *a, weir_status error)
{
    buffer text = {.arena = a};
    const char *line = weir_status_message(error);
    for (const char *end; (end = strchr(line, '\n')); line = end + strspn(end, "\n "))
        buffer_printf(&text, "%.*s, ", (int)(end - line), line);
    buffer_printf(&text, "%s", line);
    return text.bytes;
}

static void import_if(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *condition = onnx_scalar_input(node, 0, "cond");
    branch sides[2] = {0};
    sides[1].body = onnx_subgraph(node, "then_branch", 0, node->output_count);
    sides[0].body = onnx_subgraph(node, "else_branch", 0, node->output_count);
    if (ir_failed(g))
        return;
    const double *known = onnx_known_floats(node, condition);
    if (known) {
        inline_branch(node, sides[*known != 0].body);
        return;
    }

    const expr *mark = layout_mark(g);
    onnx_attempt attempt = onnx_begin_attempt(node);
    bool first = !node->proto->else_failed;
    import_branch(node, &sides[first]);
    if (ir_failed(g))
        return;
    if (!sides[first].error)
        import_branch(node, &sides[!first]);
    if (ir_failed(g))
        return;
    if (sides[0].error || sides[1].error) {
        node->proto->else_failed = sides[0].error;
        bool taken = !sides[1].error;
        onnx_retract(node, &attempt);
        const expr *test = onnx_integer(node, condition);
        const char *cause = on_one_line(node->arena, sides[!taken].error);
        if (node->job->guesses.count) /* a wrong one may be the cause */
            import_assume(node->job, IR_EQUAL, test, ir_size(g, taken), cause);
        else
            ir_require(g, IR_EQUAL, test, ir_size(g, taken), "%s", cause);
        inline_branch(node, sides[taken].body);
    } else if (find_rank_conflict(node, sides) >= 0) {
        onnx_retract(node, &attempt);
        choose_branch(node, condition, sides, find_rank_conflict(node, sides));
    } else {
        join_branches(node, condition, sides, mark);
    }
}

/* ---- Loop --------------------------------------------------------------------------------- */

/* How a body uses one of its names. */
typedef struct usage {
    const onnx_node_proto *producer;
    int reads;
} usage;

static usage *usage_of(arena *a, map *usages, const char *name)
{
    usage *found = map_get(usages, name, strlen(name));
    if (!found)
        map_put(a, usages, name, strlen(name), found = ARENA_NEW(a, usage));
    return found;
}

static void note_reads(arena *a, map *usages, const onnx_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        usage_of(a, usages, names->items[i])->reads++;
}

static map find_usages(arena *a, const onnx_graph *body)
{
    map usages = {0};
    for (size_t i = 0; i < body->nodes.count; i++) {
        const onnx_node_proto *proto = &body->nodes.items[i];
        note_reads(a, &usages, &proto->inputs);
        for (size_t j = 0; j < proto->attributes.count; j++)
            if (proto->attributes.items[j].graph)
                note_reads(a, &usages, &proto->attributes.items[j].graph->captures);
        if (proto->outputs.count)
            usage_of(a, &usages, proto->outputs.items[0])->producer = proto;
    }
    for (size_t i = 0; i < body->outputs.count; i++)
        usage_of(a, &usages, body->outputs.items[i].name)->reads++;
    return usages;
}

static bool is_standard(const onnx_node_proto *proto, const char *op_type, size_t input_count)
{
    return proto && proto->op && !proto->domain[0] && strcmp(proto->op_type, op_type) == 0 &&
           proto->inputs.count == input_count;
}

/* Whether the sequence `output` is `input` with tensors appended, and nothing else looks at it. */
static bool only_appends(arena *a, map *usages, const char *input, const char *output)
{
    bool appends = false;
    for (const usage *u; (u = usage_of(a, usages, output))->reads == 1;) {
        if (strcmp(output, input) == 0)
            return appends;
        if (is_standard(u->producer, "SequenceInsert", 2))
            appends = true;
        else if (!is_standard(u->producer, "Identity", 1))
            return false;
        output = u->producer->inputs.items[0];
    }
    return false;
}

/* Some exporters declare the counter and the condition as vectors of one element. */
static onnx_value as_declared(ir_graph *g, const ir_node *scalar, const onnx_value_info *port)
{
    return (onnx_value){.tensor = port->dims.count == 1 ? nn_unsqueeze(g, scalar, 1) : scalar};
}

static const ir_node *step_loop(const onnx_loop *loop, const expr *iteration, onnx_value *values)
{
    onnx_node *node = loop->node;
    ir_graph *g = node->graph;
    const onnx_value_info *ports = loop->body->inputs.items;
    size_t carried_count = *(const size_t *)loop->context;

    /* This changes no value, but its bounds show the body's slices to be in range. */
    if (loop->trip_count && loop->trip_count->high > 0 && loop->trip_count->high < INT32_MAX)
        iteration = expr_min(g->exprs, iteration, ir_size(g, loop->trip_count->high - 1));
    onnx_value *inputs = ARENA_ARRAY(node->arena, onnx_value, 2 + carried_count);
    inputs[0] = as_declared(g, nn_size_value(g, WEIR_I64, iteration), &ports[0]);
    inputs[1] = as_declared(g, ir_scalar(g, WEIR_BOOL, 1), &ports[1]);
    memcpy(inputs + 2, values, carried_count * sizeof *values);
    onnx_value condition = loop_import_body(loop, inputs, 1, carried_count, values)[0];
    return ir_reshape(g, onnx_as_tensor(node, condition, "cond"), 0, NULL);
}

/* Lists and sizes fold away in an unrolled loop, but not in one that carries or indexes them. */
static bool may_fold(const onnx_loop *loop, size_t carried_count)
{
    bool only_sizes = carried_count > 0;
    for (size_t i = 0; i < carried_count; i++) {
        const ir_node *x = loop->values[i].tensor;
        if (!x || loop->values[i].present)
            return true;
        only_sizes &=
            x->rank <= 1 && !dtype_is_float(x->dtype) && (x->constant || x->op == IR_DIMS);
    }
    for (size_t i = 0; i < loop->body->captures.count; i++)
        if (onnx_captured_list(loop->node, loop->body, i))
            return true;
    return only_sizes || (loop->trip_count && expr_is(loop->trip_count, 1));
}

static void import_loop(onnx_node *node)
{
    ir_graph *g = node->graph;
    int carried = (int)max_i64(node->input_count - 2, 0);
    int count = (int)max_i64(node->output_count, carried);
    const onnx_graph *body = onnx_subgraph(node, "body", 2 + carried, 1 + count);
    const ir_node *limit = onnx_scalar_input(node, 0, "M");
    if (!body || !onnx_has_inputs_from(node, 2))
        return;
    size_t carried_count = (size_t)carried;
    onnx_loop loop = loop_new(node, body, carried_count, (size_t)(count - carried), LOOP_STACKED);
    loop.step = step_loop;
    loop.context = &carried_count;
    loop.condition = onnx_scalar_input(node, 1, "cond");
    if (limit)
        loop.trip_count = expr_max(g->exprs, onnx_integer(node, limit), ir_size(g, 0));
    /* The specification would ignore the body's condition here. ONNX Runtime obeys it, and that is
     * how ONNX Script writes a `for` with a `break`. */
    if (!loop.condition)
        loop.condition = ir_scalar(g, WEIR_BOOL, 1);

    map usages = {0};
    for (int i = 0; i < carried; i++) {
        onnx_value initial = loop.values[i] = node->values[2 + i];
        if (!initial.sequence || initial.present)
            continue;
        if (!usages.count)
            usages = find_usages(node->arena, body);
        if (only_appends(node->arena, &usages, body->inputs.items[2 + i].name,
                         body->outputs.items[1 + i].name))
            loop.roles[i] = LOOP_APPENDED;
    }
    loop.folds = may_fold(&loop, carried_count);
    loop_run(&loop);
    for (int i = 0; i < node->output_count && !ir_failed(g); i++) {
        if (i < carried)
            node->results[i] = loop.values[i];
        else
            onnx_output(node, i, sequence_stack(node, loop.values[i].sequence));
    }
}

/* clang-format off */
const onnx_op onnx_control_ops[] = {
    /* name  since  inputs */
    {"If",     1, {1, 1}, .import = import_if},
    {"Loop",   1, {0, ONNX_ANY}, .import = import_loop},
    {"Scan",   8, {0, ONNX_ANY}, .import = onnx_import_batched_scan},
    {"Scan",   9, {1, ONNX_ANY}, .import = onnx_import_scan},
    {0},
};
/* clang-format on */
