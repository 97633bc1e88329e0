/* A trainer's variables, and the ports that its graphs bind to them or leave to a call. */
#include "runtime/base/quote.h"
#include "runtime/releases.h"
#include "runtime/tensor.h"
#include "tools/train/trainer.h"

#include <string.h>

void convert_floats(void *to, weir_dtype to_type, const void *from, weir_dtype from_type,
                    size_t count)
{
    if (to_type == from_type && count)
        memcpy(to, from, count * dtype_size(to_type));
    for (size_t i = 0; to_type != from_type && i < count; i++) {
        float x =
            (float)dtype_load_double(from_type, (const char *)from + i * dtype_size(from_type));
        if (to_type == WEIR_F32)
            ((float *)to)[i] = x;
        else
            ((uint16_t *)to)[i] = to_type == WEIR_F16 ? f16_from_float(x) : bf16_from_float(x);
    }
}

static void declare(weir_trainer *t, weir_trainer_list list, const char *name, const ir_node *x)
{
    weir_dim *dims = ARENA_ARRAY(t->arena, weir_dim, (size_t)x->rank);
    for (int axis = 0; axis < x->rank; axis++)
        dims[axis] = expr_is_constant(x->dims[axis]) ? (weir_dim){x->dims[axis]->value, NULL}
                                                     : (weir_dim){-1, x->dims[axis]->name};
    VEC_PUSH(t->arena, &t->lists[list], (weir_declared){name, 0, x->dtype, x->rank, .dims = dims});
}

/* ---- Variables ---------------------------------------------------------------------------- */

/* `first` is on the CPU, and is consumed. */
static weir_status make_variable(int device, weir_tensor *first, weir_variable **out_variable)
{
    weir_tensor *placed = NULL;
    weir_status status = tensor_to_device(first, device, &placed);
    status = status ? status : weir_variable_create(placed, out_variable);
    weir_tensor_release(placed);
    weir_tensor_release(first);
    return status;
}

/* Without `data`, it starts as zeros. */
static weir_status add_state(weir_trainer *t, const ir_node *input, const int64_t *sizes,
                             const void *data, weir_dtype data_type)
{
    weir_tensor *first;
    weir_variable *variable;
    TRY(weir_tensor_create(input->dtype, input->rank, sizes, &first));
    size_t size = weir_tensor_byte_count(first);
    if (data)
        convert_floats(weir_tensor_data(first), input->dtype, data, data_type,
                       size / dtype_size(input->dtype));
    else if (size)
        memset(weir_tensor_data(first), 0, size);
    TRY(make_variable(t->device, first, &variable));
    arena_defer(t->arena, release_variable, variable);
    map_put(t->arena, &t->state_by_name, input->name, strlen(input->name), variable);
    VEC_PUSH(t->arena, &t->state, variable);
    VEC_PUSH(t->arena, &t->names, input->name);
    weir_dim *dims = ARENA_ARRAY(t->arena, weir_dim, (size_t)input->rank);
    for (int axis = 0; axis < input->rank; axis++)
        dims[axis].size = sizes[axis];
    VEC_PUSH(t->arena, &t->lists[WEIR_TRAINER_STATE],
             (weir_declared){input->name, 0, input->dtype, input->rank, .dims = dims});
    return NULL;
}

static weir_status add_given(weir_trainer *t, const given_weight *w, const map *inputs)
{
    const ir_node *input = map_get(inputs, w->name, strlen(w->name));
    const int64_t *sizes = weir_tensor_dims(w->value);
    if (!input || weir_trainer_variable(t, w->name))
        return status_new(WEIR_INVALID_ARGUMENT,
                          input ? "the weight \"%s\" already has a value"
                                : "the model has no input named \"%s\"",
                          w->name);
    bool fits =
        input->dtype == weir_tensor_dtype(w->value) && input->rank == weir_tensor_rank(w->value);
    for (int axis = 0; fits && axis < input->rank; axis++)
        fits = !expr_is_constant(input->dims[axis]) || input->dims[axis]->value == sizes[axis];
    if (!fits)
        return status_new(WEIR_INVALID_ARGUMENT, "the weight \"%s\" is %s, but its input is %s",
                          w->name, quote_type(t->arena, w->value),
                          ir_type_text(t->parts[STEP].graph, input));
    return add_state(t, input, sizes, weir_tensor_data(w->value), input->dtype);
}

static weir_status add_variables(weir_trainer *t, const weir_trainer_options *options)
{
    const ir_graph *g = t->parts[STEP].graph;
    map inputs = {0};
    for (size_t i = 0; i < g->inputs.count; i++) {
        const char *name = g->inputs.items[i]->name;
        if (map_get(&inputs, name, strlen(name)))
            return status_new(WEIR_UNSUPPORTED, "two inputs of a step are named \"%s\"", name);
        map_put(t->arena, &inputs, name, strlen(name), g->inputs.items[i]);
    }
    for (size_t i = 0; i < t->stored.tensors.count; i++) {
        const stored_tensor *s = t->stored.tensors.items[i];
        if (stored_is_learned(s))
            TRY(add_state(t, s->input, s->dims, s->data, s->dtype));
    }
    for (size_t i = 0; i < options->weights.count; i++)
        TRY(add_given(t, &options->weights.items[i], &inputs));
    t->lists[WEIR_TRAINER_WEIGHTS] = t->lists[WEIR_TRAINER_STATE];

    for (size_t i = 0; i < g->inputs.count; i++) {
        const ir_node *input = g->inputs.items[i];
        if (strncmp(input->name, RESERVED_PREFIX, strlen(RESERVED_PREFIX)) != 0 ||
            !strcmp(input->name, RATE_NAME))
            continue;
        int64_t sizes[WEIR_MAX_RANK];
        for (int axis = 0; axis < input->rank; axis++)
            sizes[axis] = input->dims[axis]->value;
        bool is_seed = !strcmp(input->name, SEED_NAME);
        TRY(add_state(t, input, sizes, is_seed ? &options->seed : NULL, WEIR_U64));
    }
    return NULL;
}

/* ---- Ports -------------------------------------------------------------------------------- */

static void bind_ports(weir_trainer *t, part_kind kind)
{
    part *p = &t->parts[kind];
    const ir_graph *g = p->graph;
    p->inputs = ARENA_ARRAY(t->arena, binding, g->inputs.count);
    p->outputs = ARENA_ARRAY(t->arena, binding, g->outputs.count);
    for (size_t i = 0; i < g->inputs.count; i++) {
        const ir_node *x = g->inputs.items[i];
        binding b = p->inputs[i] =
            (binding){weir_trainer_variable(t, x->name),
                      !strcmp(x->name, RATE_NAME) || !strcmp(x->name, REPLICA_NAME)};
        if (!b.state && !b.is_scalar && (kind == STEP || kind == PREDICT))
            declare(t, kind == STEP ? WEIR_TRAINER_BATCH : WEIR_TRAINER_INPUTS, x->name, x);
    }
    for (size_t i = 0; i < g->outputs.count; i++) {
        ir_output y = g->outputs.items[i];
        if (kind == STEP || kind == APPLY)
            p->outputs[i].state = weir_trainer_variable(t, y.name);
        else if (kind != COMBINE)
            declare(t, kind == PREDICT ? WEIR_TRAINER_OUTPUTS : WEIR_TRAINER_GRADIENTS, y.name,
                    y.value);
    }
}

static size_t given_input_count(const part *p)
{
    size_t count = 0;
    for (size_t i = 0; i < p->graph->inputs.count; i++)
        count += !p->inputs[i].state && !p->inputs[i].is_scalar;
    return count;
}

weir_status trainer_make_state(weir_trainer *t, const weir_trainer_options *options)
{
    TRY(add_variables(t, options));
    for (part_kind kind = 0; kind < PART_COUNT; kind++)
        bind_ports(t, kind);
    if (given_input_count(&t->parts[GRADIENTS]) != t->lists[WEIR_TRAINER_BATCH].count ||
        given_input_count(&t->parts[APPLY]) != t->lists[WEIR_TRAINER_GRADIENTS].count)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "the loss function must build the same each time that it is called");
    return NULL;
}

size_t weir_trainer_port_count(const weir_trainer *trainer, weir_trainer_list list)
{
    return trainer && (size_t)list < COUNT_OF(trainer->lists) ? trainer->lists[list].count : 0;
}

const weir_declared *weir_trainer_port(const weir_trainer *trainer, weir_trainer_list list,
                                       size_t index)
{
    return index < weir_trainer_port_count(trainer, list) ? &trainer->lists[list].items[index]
                                                          : NULL;
}

weir_variable *weir_trainer_variable(const weir_trainer *trainer, const char *name)
{
    return trainer && name ? map_get(&trainer->state_by_name, name, strlen(name)) : NULL;
}
