/* Maps a model's inputs and outputs to tensor ports. */
#include "frontend/onnx/ports.h"

#include "frontend/onnx/elements.h"
#include "frontend/onnx/layout.h"

#include <string.h>

/* ---- Declaring ---------------------------------------------------------------------------- */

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

/* ---- Inputs ------------------------------------------------------------------------------- */

static void check_type(onnx_node *node, const onnx_value_info *input)
{
    if (!input->is_tensor)
        onnx_unsupported(node, "only tensors, sequences of them and optionals are supported");
    weir_dtype dtype;
    weir_status status = onnx_dtype(input->type, &dtype);
    if (status)
        ir_fail_with(node->graph, status);
    nn_rank_fits(node->graph, (int64_t)input->dims.count);
}

static onnx_sequence *fed_sequence(onnx_node *node, const ir_node *data, const ir_node *shapes)
{
    ir_graph *g = node->graph;
    onnx_has_rank(node, data, "a sequence's data", 1, 1);
    if (!onnx_has_rank(node, shapes, "a sequence's table of shapes", 2, 2))
        return NULL;
    if (!expr_is_constant(shapes->dims[1]))
        onnx_needs_size(node, shapes->dims[1],
                        "the rank of the sequence's tensors is not stated, but must be fixed");
    if (!nn_rank_fits(g, shapes->dims[1]->value))
        return NULL;
    sequence_type type = {data->dtype, .rank = (int)shapes->dims[1]->value};
    onnx_sequence *s = sequence_packed(node, &type, data, shapes);
    if (ir_failed(g))
        return NULL;
    const ir_node *least = ir_reduce(g, shapes, IR_MIN, nn_axis_range(0, 2));
    ir_require(g, IR_AT_MOST, ir_size(g, -1), onnx_integer(node, least),
               "the sequence's shapes hold the negative size {b}");
    ir_require(g, IR_EQUAL, onnx_integer(node, nn_pick(g, s->packing.starts, 0, s->length)),
               data->dims[0], "the sequence's shapes call for {a} elements, but it has {b}");
    return s;
}

onnx_value onnx_import_input(onnx_node *node, const onnx_value_info *input)
{
    weir_declared *const *ports = node->job->interface.inputs.items + input->port;
    unsigned flags = ports[0]->flags;
    if (!(flags & WEIR_HAS_DEFAULT))
        check_type(node, input);
    onnx_value value = {.tensor = import_input(node->job, *ports++)};
    if (value.tensor && flags & WEIR_SEQUENCE) {
        const ir_node *shapes = import_input(node->job, *ports++);
        value = (onnx_value){.sequence = fed_sequence(node, value.tensor, shapes)};
    }
    if (onnx_is_given(value) && flags & WEIR_OPTIONAL)
        value.present = ir_reshape(node->graph, import_input(node->job, *ports), 0, NULL);
    return value;
}

/* ---- Outputs ------------------------------------------------------------------------------ */

/* For an absent optional, which has no type but the declared one. */
static onnx_layout declared_layout(const onnx_value_info *output)
{
    weir_dtype dtype = dtype_or_none(output->type);
    int rank = (int)min_i64((int64_t)output->dims.count, WEIR_MAX_RANK);
    return (onnx_layout){output->is_sequence ? LAYOUT_PACKED : LAYOUT_TENSOR,
                         .type = {dtype ? dtype : WEIR_F32, .rank = rank}};
}

static void import_output(onnx_node *node, onnx_value_info output, onnx_value value)
{
    ir_graph *g = node->graph;
    g->origin = arena_printf(g->shared, "output \"%s\"", output.name);
    output.is_optional |= value.present && !output.is_tensor;
    if (!output.is_optional)
        value = onnx_unwrap(node, value);
    onnx_layout layout = declared_layout(&output);
    if (value.sequence)
        layout = (onnx_layout){LAYOUT_PACKED, .type = value.sequence->type};
    else if (value.tensor)
        layout.kind = LAYOUT_TENSOR;
    layout.optional = output.is_optional;
    layout_tensors tensors = {0};
    layout_flatten(node, &layout, value, &tensors);

    output.is_tensor = true;
    output.is_sequence = layout.kind == LAYOUT_PACKED;
    import_ports *ports = &node->job->interface.outputs;
    size_t first = ports->count;
    declare(&(declarer){node->job, .arena = node->arena}, &output, false);
    for (size_t i = 0; i < tensors.count; i++) {
        ports->items[first + i]->dtype = tensors.items[i]->dtype;
        ir_add_output(g, ports->items[first + i]->name, tensors.items[i]);
    }
}

void onnx_import_outputs(onnx_node *node, const onnx_graph *graph, const onnx_value *values)
{
    if (ir_failed(node->graph))
        return;
    node->job->interface.outputs.count = 0;
    for (size_t i = 0; i < graph->outputs.count; i++)
        import_output(node, graph->outputs.items[i], values[i]);
    node->graph->origin = NULL;
}
