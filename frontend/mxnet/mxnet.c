/* Takes an MXNet model through the stages of frontend/mxnet/model.h, and declares its ports. */
#include "frontend/mxnet/mxnet.h"

#include "frontend/mxnet/model.h"

static weir_declared *declare_input(const mx_model *model, const mx_input *input)
{
    weir_dim dims[WEIR_MAX_RANK];
    weir_declared port = {input->variable->name, WEIR_INFERRED, input->dtype, .rank = -1,
                          .dims = dims};
    if (input->is_ambiguous)
        port.flags |= WEIR_NEEDS_SHAPE;
    if (!ir_failed(model->job->graph))
        port.rank = input->rank;
    for (int axis = 0; axis < port.rank; axis++) {
        const mx_size *size = mx_size_root(&input->variable->sizes[axis]);
        dims[axis] = (weir_dim){size->value, size->value < 0 ? size->name : NULL};
    }
    return import_declare_input(model->job, port);
}

static void build(mx_model *model, mx_walk *walk)
{
    import_job *job = model->job;
    ir_graph *g = job->graph;
    const ir_node **values = ARENA_ARRAY(model->arena, const ir_node *, model->inputs.count);
    for (size_t i = 0; i < model->inputs.count; i++) {
        weir_declared *port = declare_input(model, &model->inputs.items[i]);
        if (!ir_failed(g))
            values[i] = import_input(job, port);
    }
    if (ir_failed(g))
        return;
    mx_walk_model(walk, values);
    for (size_t i = 0; i < g->outputs.count; i++)
        import_declare_value(job, &job->interface.outputs, g->outputs.items[i].name,
                             g->outputs.items[i].value);
}

void mxnet_import(import_job *job)
{
    static void (*const stages[])(mx_model *) = {mx_read_symbol, mx_resolve, mx_bind_variables};
    mx_model model = {job, .arena = arena_new(job->graph->shared)};
    VEC_PUSH(job->graph->arena, &job->graph->metadata, (ir_metadata){"producer", "MXNet"});
    size_t begun = 0;
    while (begun < COUNT_OF(stages) && !ir_failed(job->graph))
        stages[begun++](&model);
    mx_walk walk = {&model, job->graph, .arena = model.arena};
    if (!ir_failed(job->graph)) {
        mx_infer_inputs(&model);
        build(&model, &walk); /* which declares the inputs even so, to say which need a shape */
    }
    if (job->record && begun > 1)
        mx_survey(&model, &walk);
    arena_free(model.arena);
}
