/* Maps a model's inputs and outputs to tensor ports. */
#include "frontend/onnx/ports.h"

#include "frontend/onnx/elements.h"
#include "ir/nn.h"

#include <string.h>

typedef struct declarer {
    import_job *job;
    arena *arena;
    map dim_names, defaults, input_names;
} declarer;

/* Exporters write these for a size that they do not know, and two of them need not be equal. */
static bool is_placeholder(const char *dim_name)
{
    static const char *const placeholders[] = {"", "?", "*", "-1", "None"};
    for (size_t i = 0; i < COUNT_OF(placeholders); i++)
        if (strcmp(dim_name, placeholders[i]) == 0)
            return true;
    return false;
}

static weir_dim own_dim(declarer *d, const char *port, const char *stem)
{
    const char *name = arena_printf(d->arena, "%s_%s", port, stem);
    while (map_get(&d->dim_names, name, strlen(name)))
        name = arena_printf(d->arena, "%s_", name);
    map_put(d->arena, &d->dim_names, name, strlen(name), name);
    return (weir_dim){-1, name};
}

static weir_dim declared_dim(declarer *d, const onnx_value_info *info, size_t axis, bool is_input)
{
    onnx_dim dim = info->dims.items[axis];
    /* Some exporters write 0 for "any", but an integer vector of that size is an empty list. */
    bool is_list = info->dims.count == 1 && info->type == WEIR_I64;
    if (dim.size > 0 || (dim.size == 0 && is_list))
        return (weir_dim){dim.size, NULL};
    /* What stands in for an absent optional should not have to agree with other inputs. */
    if (!is_placeholder(dim.name) && !(is_input && info->is_optional))
        return (weir_dim){-1, dim.name};
    return is_input ? own_dim(d, info->name, arena_printf(d->arena, "dim%zu", axis))
                    : (weir_dim){-1, NULL};
}

static weir_dtype dtype_or_none(int64_t type)
{
    weir_dtype dtype;
    weir_status status = onnx_dtype(type, &dtype);
    weir_status_free(status);
    return status ? 0 : dtype;
}

static void declare(declarer *d, const onnx_value_info *info, bool is_input)
{
    weir_declared *(*add)(import_job *, weir_declared) =
        is_input ? import_declare_input : import_declare_output;
    const onnx_tensor *initializer =
        is_input ? map_get(&d->defaults, info->name, strlen(info->name)) : NULL;
    weir_dim dims[WEIR_MAX_RANK];
    weir_declared port = {info->name, .dtype = dtype_or_none(info->type), .dims = dims};
    port.flags = (initializer ? WEIR_HAS_DEFAULT : 0) | (info->is_optional ? WEIR_OPTIONAL : 0);
    port.rank = info->has_shape && info->dims.count <= WEIR_MAX_RANK ? (int)info->dims.count : -1;
    if (initializer && !port.dtype)
        port.dtype = dtype_or_none(initializer->type);

    if (info->is_sequence && info->is_tensor) {
        int element_rank = port.rank;
        port.flags |= WEIR_SEQUENCE;
        port.rank = 1;
        dims[0] = is_input ? own_dim(d, info->name, "elements") : (weir_dim){-1, NULL};
        add(d->job, port);
        dims[0] = is_input ? own_dim(d, info->name, "length") : (weir_dim){-1, NULL};
        dims[1] = is_input && element_rank < 0 ? own_dim(d, info->name, "rank")
                                               : (weir_dim){is_input ? element_rank : -1, NULL};
        add(d->job, (weir_declared){arena_printf(d->arena, "%s#shapes", info->name), 0, WEIR_I64, 2,
                                    .dims = dims});
    } else {
        for (int axis = 0; axis < port.rank; axis++)
            dims[axis] = declared_dim(d, info, (size_t)axis, is_input);
        add(d->job, port);
    }
    if (info->is_optional)
        add(d->job,
            (weir_declared){arena_printf(d->arena, "%s#present", info->name), .dtype = WEIR_BOOL});
}

void onnx_declare_ports(import_job *job, arena *scratch, onnx_graph *graph)
{
    declarer d = {job, .arena = scratch};
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const onnx_tensor *tensor = graph->initializers.items[i];
        map_put(scratch, &d.defaults, tensor->name, strlen(tensor->name), tensor);
    }
    for (size_t i = 0; i < graph->inputs.count; i++) {
        for (size_t axis = 0; axis < graph->inputs.items[i].dims.count; axis++) {
            const char *name = graph->inputs.items[i].dims.items[axis].name;
            map_put(scratch, &d.dim_names, name, strlen(name), name);
        }
    }
    for (size_t i = 0; i < graph->inputs.count; i++) {
        onnx_value_info *input = &graph->inputs.items[i];
        size_t length = strlen(input->name);
        if (map_get(&d.input_names, input->name, length) &&
            !map_get(&d.defaults, input->name, length))
            ir_fail(job->graph, WEIR_BAD_FILE, "two inputs have this name\n  in input \"%s\"",
                    input->name);
        map_put(scratch, &d.input_names, input->name, length, input);
        input->port = job->interface.inputs.count;
        declare(&d, input, true);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        declare(&d, &graph->outputs.items[i], false);
}

const ir_node *onnx_import_input(import_job *job, const onnx_value_info *input)
{
    ir_graph *g = job->graph;
    weir_declared *port = job->interface.inputs.items[input->port];
    if (!(port->flags & WEIR_HAS_DEFAULT)) {
        if (!input->is_tensor || input->is_sequence || input->is_optional)
            return ir_fail(g, WEIR_UNSUPPORTED,
                           "only tensors are supported, not sequences, maps or optionals");
        weir_dtype dtype;
        weir_status status = onnx_dtype(input->type, &dtype);
        if (status)
            ir_fail(g, weir_status_code(status), "%s", weir_status_message(status));
        weir_status_free(status);
        nn_rank_fits(g, (int64_t)input->dims.count);
    }
    return import_input(job, port);
}
