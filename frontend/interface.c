/* A model's declared ports, and what the caller's options make of its inputs. */
#include "frontend/taps.h"

#include <string.h>

static weir_declared *declare(arena *a, import_ports *ports, weir_declared port)
{
    port.name = arena_printf(a, "%s", port.name);
    port.dims = import_copy_dims(a, port.rank, port.dims);
    weir_declared *copy = ARENA_COPY(a, weir_declared, &port, 1);
    VEC_PUSH(a, ports, copy);
    return copy;
}

weir_declared *import_declare_input(import_job *job, weir_declared port)
{
    return declare(job->interface.arena, &job->interface.inputs, port);
}

weir_declared *import_declare_output(import_job *job, weir_declared port)
{
    return declare(job->interface.arena, &job->interface.outputs, port);
}

void import_declare_value(import_job *job, import_ports *ports, const char *name,
                          const ir_node *value)
{
    weir_dim dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < value->rank; axis++) {
        const expr *dim = value->dims[axis];
        dims[axis] = (weir_dim){expr_is_constant(dim) ? dim->value : -1, dim->name};
    }
    declare(job->interface.arena, ports,
            (weir_declared){name, 0, value->dtype, value->rank, .dims = dims});
}

void import_declare_graph(import_job *job)
{
    ir_graph *g = job->graph;
    weir_interface *interface = &job->interface;
    for (size_t i = 0; i < g->inputs.count; i++)
        import_declare_value(job, &interface->inputs, g->inputs.items[i]->name, g->inputs.items[i]);
    for (size_t i = 0; i < g->outputs.count; i++)
        import_declare_value(job, &interface->outputs, g->outputs.items[i].name,
                             g->outputs.items[i].value);
    if (job->options->settings.count || job->options->params)
        ir_fail(g, WEIR_UNSUPPORTED, "IR text takes no import options: edit its inputs instead");
}

static const ir_node *pinned_value(ir_graph *g, const weir_declared *port,
                                   const import_setting *setting)
{
    int rank = port->flags & WEIR_INFERRED ? -1 : port->rank;
    int64_t dims[WEIR_MAX_RANK];
    if (rank >= 0 && rank != setting->rank)
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "the pinned value has %d axes, but must have %d",
                       setting->rank, rank);
    for (int axis = 0; axis < setting->rank; axis++) {
        dims[axis] = setting->dims[axis].size;
        if (rank >= 0 && port->dims[axis].size >= 0)
            ir_require(g, IR_EQUAL, ir_size(g, dims[axis]), ir_size(g, port->dims[axis].size),
                       "axis %d of the pinned value has size {a}, but must have size {b}", axis);
    }
    return ir_const(g, setting->dtype, setting->rank, dims, setting->data);
}

const ir_node *import_input(import_job *job, weir_declared *port)
{
    ir_graph *g = job->graph;
    const import_setting *setting = import_setting_of(job, port->name);
    weir_dtype dtype = setting->dtype ? setting->dtype : port->dtype;
    if (port->dtype && dtype != port->dtype && !(port->flags & WEIR_INFERRED))
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "the input is %s, and cannot be %s",
                       weir_dtype_name(port->dtype), weir_dtype_name(dtype));
    if (setting->data)
        return pinned_value(g, port, setting);
    if (port->flags & WEIR_HAS_DEFAULT && !setting->exposed)
        return NULL;

    int rank = setting->rank < 0 ? port->rank : setting->rank;
    const weir_dim *given = setting->rank < 0 ? port->dims : setting->dims;
    if (rank < 0) {
        port->flags |= WEIR_NEEDS_SHAPE;
        return ir_fail(g, WEIR_UNSUPPORTED, "the input's rank is not stated, but must be fixed");
    }
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        weir_dim dim = given[axis];
        if (!dim.name && dim.size < 0 && port->rank == rank)
            dim = port->dims[axis];
        if (!dim.name && dim.size < 0)
            dim.name = arena_printf(g->arena, "%s_dim%d", port->name, axis);
        dims[axis] = dim.name ? ir_named_dim(g, dim.name) : ir_size(g, dim.size);
    }
    const ir_node *input = ir_input(g, port->name, dtype, rank, dims);
    map_put_pointer(job->interface.arena, &job->ports_by_input, input, port);
    return input;
}

static weir_status check_names(const import_job *job)
{
    const weir_interface *interface = &job->interface;
    const weir_import_options *options = job->options;
    map names = {0};
    for (size_t i = 0; i < interface->inputs.count && options->settings.count; i++) {
        const char *name = interface->inputs.items[i]->name;
        map_put(interface->arena, &names, name, strlen(name), name);
    }
    for (size_t i = 0; i < options->settings.count; i++) {
        const char *name = options->settings.items[i]->name;
        if (!map_get(&names, name, strlen(name)))
            return status_new(WEIR_INVALID_ARGUMENT, "the model has no input named \"%s\"", name);
    }
    return NULL;
}

static weir_status add_advice(weir_status status, const weir_interface *interface)
{
    enum { MOST_LINES = 8 };
    for (size_t i = 0, lines = 0; i < interface->inputs.count && lines < MOST_LINES; i++) {
        const weir_declared *port = interface->inputs.items[i];
        if (port->flags & WEIR_NEEDS_VALUE)
            status = status_context(
                status, "this depends on an input: give its value with --pin %s=...", port->name);
        else if (port->flags & WEIR_NEEDS_SHAPE)
            status = status_context(
                status, "this depends on an input: fix its sizes with --shape %s=...", port->name);
        lines += (port->flags & (WEIR_NEEDS_VALUE | WEIR_NEEDS_SHAPE)) != 0;
    }
    return status;
}

weir_status import_finish(import_job *job)
{
    weir_interface *interface = &job->interface;
    weir_status error = job->graph->error;
    if (!interface->inputs.count && !interface->outputs.count && error)
        return status_copy(error);
    import_add_taps(job);
    error = job->graph->error;
    import_trace_needs(job);
    for (size_t i = 0; i < job->graph->metadata.count; i++) {
        ir_metadata entry = job->graph->metadata.items[i];
        entry.key = arena_printf(interface->arena, "%s", entry.key);
        entry.value = arena_printf(interface->arena, "%s", entry.value);
        VEC_PUSH(interface->arena, &interface->metadata, entry);
    }
    job->finished_interface = ARENA_COPY(interface->arena, weir_interface, interface, 1);
    TRY(check_names(job));
    return error ? add_advice(status_copy(error), interface) : NULL;
}

static const weir_declared *port_at(const import_ports *ports, size_t index)
{
    return index < ports->count ? ports->items[index] : NULL;
}

const weir_declared *weir_interface_input(const weir_interface *interface, size_t index)
{
    return interface ? port_at(&interface->inputs, index) : NULL;
}

const weir_declared *weir_interface_output(const weir_interface *interface, size_t index)
{
    return interface ? port_at(&interface->outputs, index) : NULL;
}

const char *weir_interface_metadata(const weir_interface *interface, size_t index,
                                    const char **out_value)
{
    ir_metadata entry = {0};
    if (interface && index < interface->metadata.count)
        entry = interface->metadata.items[index];
    if (out_value)
        *out_value = entry.value;
    return entry.key;
}

void weir_interface_free(weir_interface *interface)
{
    if (interface)
        arena_free(interface->arena);
}
