/* Fills the record of an MXNet import; see frontend/record.h. */
#include "frontend/mxnet/node.h"

typedef struct surveyor {
    const mx_model *model;
    const mx_walk *walk;
    import_record *record;
    record_node **nodes; /* by record; NULL for a variable */
    map values;          /* int32_t by mx_entry */
} surveyor;

/* NULL if the walk did not get past it. */
static const mx_node *imported(const surveyor *s, size_t index)
{
    bool is_variable = !s->model->records.items[index].op_name;
    return s->walk->nodes && (is_variable || index < s->walk->reached) ? s->walk->nodes[index]
                                                                       : NULL;
}

static int32_t add_variable(import_record *r, const mx_record *variable)
{
    int32_t value = record_add_value(
        r, variable->name, variable->is_weight ? RECORD_CONSTANT : RECORD_INPUT, RECORD_NONE);
    const named_array *array = variable->array;
    if (array)
        record_store(r, value, array->dtype, (size_t)array->rank, array->dims);
    return value;
}

static int32_t add_output(import_record *r, record_node *node, size_t output)
{
    const char *name = output ? arena_printf(r->arena, "%s_output%zu", node->name, output)
                              : arena_printf(r->arena, "%s_output", node->name);
    VEC_PUSH(r->arena, &node->outputs, record_add_value(r, name, RECORD_COMPUTED, node->index));
    return node->outputs.items[node->outputs.count - 1];
}

/* A symbol does not say how many outputs a node has, so each is listed when it is first named. */
static int32_t value_of(surveyor *s, mx_entry entry)
{
    const int32_t *known = map_get(&s->values, &entry, sizeof entry);
    if (known)
        return *known;
    import_record *r = s->record;
    int32_t value = s->nodes[entry.node] ? add_output(r, s->nodes[entry.node], entry.output)
                                         : add_variable(r, &s->model->records.items[entry.node]);
    const mx_node *node = imported(s, entry.node);
    if (node && entry.output < node->outputs.count)
        r->values.items[value]->tensor = node->outputs.items[entry.output];
    arena *a = s->model->arena;
    map_put(a, &s->values, &entry, sizeof entry, ARENA_COPY(a, int32_t, &value, 1));
    return value;
}

static void add_operator(surveyor *s, size_t index)
{
    import_record *r = s->record;
    const mx_record *source = &s->model->records.items[index];
    record_node *node = record_add_node(r, source->name, source->op_name, "", RECORD_NONE, NULL);
    s->nodes[index] = node;
    for (size_t i = 0; i < source->inputs.count; i++)
        VEC_PUSH(r->arena, &node->inputs, value_of(s, source->inputs.items[i]));
    for (size_t i = 0; i < source->attributes.count; i++)
        record_add_attribute(r, node, source->attributes.items[i].name,
                             source->attributes.items[i].value);

    const mx_node *built = imported(s, index);
    node->was_imported = built;
    for (size_t i = 0; i < source->outputs_used && i < (built ? built->outputs.count : 1); i++)
        value_of(s, (mx_entry){index, i});
    if (built)
        record_origin(r, built->origin, node);
    else if (!source->op)
        record_lack_of_operator(r, node);
    else if (s->walk->nodes && index == s->walk->reached)
        record_block(r, node, weir_status_message(s->walk->graph->error), false);
}

void mx_survey(const mx_model *model, const mx_walk *walk)
{
    import_record *r = model->job->record;
    surveyor s = {model, walk, r,
                  .nodes = ARENA_ARRAY(model->arena, record_node *, model->records.count)};
    r->format = "mxnet";
    for (size_t i = 0; i < model->records.count; i++)
        if (model->records.items[i].outputs_used && model->records.items[i].op_name)
            add_operator(&s, i);
    for (size_t i = 0; i < model->heads.count; i++) {
        int32_t value = value_of(&s, model->heads.items[i]);
        r->values.items[value]->is_output = true;
    }
}
