/* Works out a variant and its key without allocating, since every call does so; and compiles one.
 */
#include "tools/model/variant.h"

#include "codegen/compile.h"
#include "codegen/options.h"
#include "runtime/base/hash.h"
#include "runtime/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define BAD_FEED(...) status_new(WEIR_INVALID_ARGUMENT, __VA_ARGS__)

/* ---- Feeds -------------------------------------------------------------------------------- */

weir_status variant_begin(weir_model *model, const weir_feed *feeds, size_t feed_count,
                          variant *out_variant)
{
    variant *v = out_variant;
    v->model = model;
    v->inputs = v->room;
    if (!model || (feed_count && !feeds))
        return missing_argument(model ? "feeds" : "model");
    if (model->input_count <= COUNT_OF(v->room))
        memset(v->room, 0, model->input_count * sizeof(variant_input));
    else if (!(v->inputs = calloc(model->input_count, sizeof(variant_input))))
        return status_out_of_memory();

    for (const weir_feed *feed = feeds; feed_count--; feed++) {
        if (!feed->name || !feed->tensor)
            return BAD_FEED("feed %td has no %s", feed - feeds, feed->name ? "tensor" : "name");
        const model_input *input = map_get(&model->inputs_by_name, feed->name, strlen(feed->name));
        if (!input)
            return BAD_FEED("the model has no input named \"%s\"", feed->name);
        if (v->inputs[input - model->inputs].tensor)
            return BAD_FEED("input \"%s\" is given twice", feed->name);
        v->inputs[input - model->inputs].tensor = feed->tensor;
    }
    return NULL;
}

void variant_end(variant *v)
{
    if (v->inputs != v->room)
        free(v->inputs);
}

/* The first axis that the input fixes at another size, or else the rank. */
static int first_misfit(const model_input *input, const weir_tensor *tensor)
{
    int axis = 0;
    while (axis < input->rank &&
           (input->dims[axis].size < 0 || input->dims[axis].size == tensor->dims[axis]))
        axis++;
    return axis;
}

static bool has_shape(const model_input *input, const weir_tensor *tensor)
{
    return tensor->rank == input->rank && first_misfit(input, tensor) == input->rank;
}

/* No program will check what is compiled in. */
static weir_status check_feed(const model_input *input, const weir_tensor *tensor)
{
    const char *name = input->declared->name;
    weir_dtype dtype = input->declared->dtype;
    if (dtype && tensor->dtype != dtype)
        return BAD_FEED("input \"%s\" is %s, but must be %s", name, weir_dtype_name(tensor->dtype),
                        weir_dtype_name(dtype));
    if (input->rank < 0 || has_shape(input, tensor))
        return NULL;
    if (tensor->rank != input->rank)
        return BAD_FEED("input \"%s\" has rank %d, but must have rank %d", name, tensor->rank,
                        input->rank);
    int axis = first_misfit(input, tensor);
    return BAD_FEED("axis %d of input \"%s\" has size %" PRId64 ", but must have size %" PRId64,
                    axis, name, tensor->dims[axis], input->dims[axis].size);
}

static weir_status check_pinned(const model_input *input, const weir_tensor *tensor)
{
    bool is_same = tensor->dtype == input->pin->dtype && has_shape(input, tensor);
    if (is_same) {
        weir_tensor *readable;
        TRY(tensor_to_device(tensor, DEVICE_CPU, &readable));
        is_same = memcmp(readable->data, input->pin->data, tensor->byte_count) == 0;
        weir_tensor_release(readable);
    }
    return is_same ? NULL
                   : BAD_FEED("input \"%s\" is pinned to another value", input->declared->name);
}

weir_status variant_gather_inputs(const variant *v, weir_tensor **out_inputs, size_t *out_count)
{
    *out_count = 0;
    for (size_t i = 0; i < v->model->input_count; i++) {
        const model_input *input = &v->model->inputs[i];
        const variant_input *part = &v->inputs[i];
        if (!part->tensor && !input->is_optional)
            return status_new(WEIR_INVALID_ARGUMENT, "input \"%s\" is missing",
                              input->declared->name);
        if (part->tensor && !input->pin && !(part->fixed & NEED_VALUE))
            out_inputs[(*out_count)++] = part->tensor;
    }
    return NULL;
}

weir_status variant_check_fixed_sizes(const variant *v)
{
    for (size_t i = 0; i < v->model->input_count; i++)
        if (v->inputs[i].tensor && !v->model->inputs[i].is_inferred)
            TRY(check_feed(&v->model->inputs[i], v->inputs[i].tensor));
    return NULL;
}

/* ---- Deciding ----------------------------------------------------------------------------- */

static weir_status add_to_key(program_key *key, size_t index, const variant_input *part)
{
    const weir_tensor *tensor = part->tensor;
    uint64_t facts[6 + WEIR_MAX_RANK] = {index, part->fixed, tensor->dtype, (uint64_t)tensor->rank};
    size_t count = 4;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (part->fixed & (NEED_VALUE | 1u << axis))
            facts[count++] = (uint64_t)tensor->dims[axis];
    if (part->fixed & NEED_VALUE) {
        weir_tensor *readable;
        TRY(tensor_to_device(tensor, DEVICE_CPU, &readable));
        XXH128_hash_t value = hash_wide(readable->data, tensor->byte_count);
        weir_tensor_release(readable);
        facts[count++] = value.low64;
        facts[count++] = value.high64;
    }
    XXH128_hash_t hash = hash_wide(facts, count * sizeof *facts);
    key->low += hash.low64;
    key->high += hash.high64;
    return NULL;
}

static weir_status decide_input(variant *v, size_t index, bool is_retry)
{
    const model_input *input = &v->model->inputs[index];
    variant_input *part = &v->inputs[index];
    const weir_tensor *tensor = part->tensor;
    if (input->pin)
        return check_pinned(input, tensor);

    uint64_t needs = sync_load(&input->needs) | (is_retry ? sync_load(&input->retry_needs) : 0);
    bool is_misfit = input->is_inferred && input->rank >= 0 && !has_shape(input, tensor);
    bool is_retyped = input->is_inferred && tensor->dtype != input->declared->dtype;
    if (is_misfit) /* Nothing says which sizes may vary, but a batch's usually does. */
        needs |= NEED_VALUE - 2;
    part->fixed = needs & NEED_VALUE ? NEED_VALUE : needs & ((1u << tensor->rank) - 1);
    part->is_exposed = input->is_optional;
    part->is_reshaped = input->rank < 0 || is_misfit;
    if (!part->fixed && !part->is_exposed && !part->is_reshaped && !is_retyped)
        return NULL;
    TRY(add_to_key(&v->key, index, part));
    return input->is_inferred ? NULL : check_feed(input, tensor);
}

weir_status variant_decide(variant *v, bool is_retry)
{
    v->key = (program_key){0};
    for (size_t i = 0; i < v->model->input_count; i++)
        if (v->inputs[i].tensor)
            TRY(decide_input(v, i, is_retry));
    return NULL;
}

/* ---- Compiling ---------------------------------------------------------------------------- */

static weir_status apply_input(weir_import_options *options, const model_input *input,
                               const variant_input *part)
{
    const char *name = input->declared->name;
    const weir_tensor *tensor = part->tensor;
    if (input->is_inferred && tensor->dtype != input->declared->dtype)
        TRY(weir_import_options_set_dtype(options, name, tensor->dtype));
    if (part->fixed & NEED_VALUE)
        return weir_import_options_pin(options, name, tensor);
    if (part->is_exposed)
        TRY(weir_import_options_expose(options, name));
    if (!part->fixed && !part->is_reshaped)
        return NULL;

    weir_dim dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) {
        dims[axis] = part->is_reshaped ? (weir_dim){-1, NULL} : input->dims[axis];
        if (part->fixed >> axis & 1)
            dims[axis] = (weir_dim){tensor->dims[axis], NULL};
    }
    return weir_import_options_set_shape(options, name, tensor->rank, dims);
}

weir_status variant_import(const variant *v, bool keeps_names, weir_graph **out_graph)
{
    weir_model *model = v->model;
    TRY(model_source_check(&model->source));
    weir_graph *first = sync_load_pointer(&model->first_graph);
    if (first && !keeps_names && program_key_equals(v->key, (program_key){0}) &&
        sync_replace_pointer(&model->first_graph, first, NULL)) {
        *out_graph = first;
        return NULL;
    }

    weir_import_options *options;
    TRY(import_options_copy(model->import_options, &options));
    options->keeps_names = keeps_names;
    weir_status status = NULL;
    for (size_t i = 0; i < model->input_count && !status; i++)
        if (v->inputs[i].tensor && !model->inputs[i].pin)
            status = apply_input(options, &model->inputs[i], &v->inputs[i]);
    if (!status) {
        weir_interface *interface;
        status = model_source_import(&model->source, options, out_graph, &interface);
        model_learn(model, interface, status);
        weir_interface_free(interface);
    }
    weir_import_options_free(options);
    return status;
}

static bool graph_names_size(const ir_graph *g, const char *name)
{
    for (size_t i = 0; i < g->inputs.count; i++) {
        const ir_node *input = g->inputs.items[i];
        for (int axis = 0; axis < input->rank; axis++)
            if (input->dims[axis]->name && strcmp(input->dims[axis]->name, name) == 0)
                return true;
    }
    return false;
}

static bool model_names_size(const weir_model *model, const char *name)
{
    for (const model_input *in = model->inputs; in < model->inputs + model->input_count; in++)
        for (int axis = 0; axis < in->rank; axis++)
            if (in->dims[axis].name && strcmp(in->dims[axis].name, name) == 0)
                return true;
    return false;
}

weir_status variant_options(const weir_model *model, const weir_graph *g, weir_options *out_options)
{
    *out_options = *model->options;
    out_options->dims = NULL;
    for (const fixed_dim *dim = model->options->dims; dim; dim = dim->next)
        if (graph_names_size(g, dim->name) || !model_names_size(model, dim->name))
            TRY(weir_options_set_dim(out_options, dim->name, dim->size));
    return NULL;
}

weir_status variant_compile(const variant *v, weir_program **out_program, bool *out_was_cached)
{
    weir_graph *graph = NULL;
    TRY(variant_import(v, false, &graph));
    weir_options options;
    weir_status status = variant_options(v->model, graph, &options);
    if (!status)
        status = compile_to_program(graph, &options, out_program, out_was_cached);
    options_clear_dims(&options);
    weir_graph_free(graph);
    return status;
}
