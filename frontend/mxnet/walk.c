/* Builds a symbol's graph: each operator that is needed through its importer, then the outputs. */
#include "frontend/mxnet/node.h"

#include <string.h>

mx_size *mx_size_root(mx_size *size)
{
    while (size->same_as)
        size = size->same_as;
    return size;
}

const expr *mx_size_expr(mx_walk *walk, mx_size *size)
{
    ir_graph *g = walk->graph;
    size = mx_size_root(size);
    if (size->value >= 0)
        return ir_size(g, size->value);
    if (size->standing == MX_BLANK && g == walk->model->job->graph)
        ir_fail(g, WEIR_UNSUPPORTED, "\"shape\" leaves out a size that no input or weight decides");
    const expr *symbol = ir_named_dim(g, size->name);
    map_put_pointer(walk->arena, &walk->sizes_by_symbol, symbol, size);
    return symbol;
}

static const ir_node *value_of(const mx_walk *walk, mx_entry entry)
{
    const mx_node *node = walk->nodes[entry.node];
    if (entry.output < node->outputs.count)
        return node->outputs.items[entry.output];
    return ir_fail(walk->graph, WEIR_UNSUPPORTED, "output %zu of \"%s\" is not supported",
                   entry.output, node->record->name);
}

static mx_node *add_node(mx_walk *walk, mx_record *record, const ir_node *first_output)
{
    mx_node *node = ARENA_NEW(walk->arena, mx_node);
    *node = (mx_node){walk->graph, walk->arena, walk, record, .op = record->op};
    mx_add_output(node, first_output);
    walk->nodes[record - walk->model->records.items] = node;
    return node;
}

static void apply_operator(mx_node *node)
{
    ir_graph *g = node->graph;
    const mx_op *op = node->op;
    const ir_node **inputs = node->inputs;
    weir_dtype dtype = node->input_count ? inputs[0]->dtype : WEIR_F32;
    bool has_scalars = node->is_numpy;
    for (int i = 0; i < node->input_count; i++) {
        has_scalars |= inputs[i]->rank == 0;
        if (op->flags & MX_WIDENS)
            inputs[i] = nn_widen(g, inputs[i]);
    }
    const ir_node *first = op->import(node, node->input_count ? inputs[0] : NULL);
    node->outputs.items[0] = first;
    for (size_t i = 0; i < node->outputs.count; i++) {
        const ir_node **y = &node->outputs.items[i];
        if (op->flags & MX_WIDENS && dtype_is_half(dtype) && (*y)->dtype == WEIR_F32)
            *y = ir_cast(g, *y, dtype);
        if ((*y)->rank == 0 && !has_scalars) /* Only its NumPy operators give MXNet scalars. */
            *y = nn_unsqueeze(g, *y, 1);
    }
}

static void import_operator(mx_walk *walk, mx_record *record)
{
    ir_graph *g = walk->graph;
    g->origin = arena_printf(g->shared, "node \"%s\" (%s)", record->name, record->op_name);
    size_t count = record->inputs.count;
    if (count < (size_t)record->op->inputs.min || count > (size_t)record->op->inputs.max) {
        ir_fail(g, WEIR_BAD_FILE, "the operator cannot take %zu inputs", count);
        return;
    }
    mx_node *node = add_node(walk, record, NULL);
    node->origin = g->origin;
    node->is_numpy = strncmp(record->op_name, "_np", 3) == 0;
    node->attribute_was_read = ARENA_ARRAY(walk->arena, bool, record->attributes.count);
    node->input_count = (int)count;
    node->inputs = ARENA_ARRAY(walk->arena, const ir_node *, count);
    for (size_t i = 0; i < count; i++)
        node->inputs[i] = value_of(walk, record->inputs.items[i]);
    if (ir_failed(g))
        return;
    apply_operator(node);
    mx_refuse_unread(node);
    if (expr_take_overflow(g->exprs))
        mx_unsupported(node, "a size is too large or too complex");
}

/* As MXNet's list_outputs has it. */
static const char *output_name(const mx_walk *walk, mx_entry entry)
{
    const mx_node *node = walk->nodes[entry.node];
    const char *name = node->record->name;
    if (!node->op || entry.output >= node->outputs.count)
        return name;
    const char *given = node->op->output_names ? node->op->output_names : "";
    for (size_t i = 0; i < entry.output && *given; i++) {
        given += strcspn(given, " ");
        given += *given == ' ';
    }
    if (*given)
        return arena_printf(walk->arena, "%s_%.*s", name, (int)strcspn(given, " "), given);
    if (node->outputs.count > 1)
        return arena_printf(walk->arena, "%s_output%zu", name, entry.output);
    return arena_printf(walk->arena, "%s_output", name);
}

static void name_outputs(const mx_walk *walk, size_t index)
{
    const mx_node *node = walk->nodes[index];
    for (size_t i = 0; walk->graph->keeps_names && node && i < node->outputs.count; i++)
        ir_add_name(walk->graph,
                    (ir_name){output_name(walk, (mx_entry){index, i}), node->outputs.items[i],
                              .is_stored = node->record->array});
}

void mx_walk_model(mx_walk *walk, const ir_node *const *inputs)
{
    ir_graph *g = walk->graph;
    const mx_model *model = walk->model;
    mx_record *records = model->records.items;
    walk->nodes = ARENA_ARRAY(walk->arena, mx_node *, model->records.count);
    for (size_t i = 0; i < model->inputs.count; i++)
        add_node(walk, model->inputs.items[i].variable, inputs[i]);
    for (size_t i = 0; i < model->records.count; i++) {
        const named_array *a = records[i].array;
        const ir_node *learned =
            g == model->job->graph ? training_value(model->job->training, a) : NULL;
        if (a)
            add_node(walk, &records[i],
                     learned ? learned : ir_const_borrowed(g, a->dtype, a->rank, a->dims, a->data));
    }
    for (walk->reached = 0; walk->reached < model->records.count; walk->reached++) {
        g->origin = NULL;
        if (records[walk->reached].outputs_used && records[walk->reached].op)
            import_operator(walk, &records[walk->reached]);
        if (ir_failed(g))
            return;
        name_outputs(walk, walk->reached);
    }
    g->origin = NULL;
    for (size_t i = 0; i < model->heads.count; i++) {
        mx_entry head = model->heads.items[i];
        ir_add_output(g, output_name(walk, head), value_of(walk, head));
    }
}
