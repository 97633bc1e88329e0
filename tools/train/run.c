/* Enqueues a trainer's programs, and compiles each when it is first needed on a device. */
#include "codegen/options.h"
#include "tools/train/trainer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* One run of a part. The arrays are for the ports that are not bound to the state. */
typedef struct launch {
    weir_pool *pool;
    part *part;
    int device;
    weir_variable *const *inputs, *const *outputs;
    weir_dtype scalar_type; /* 0 if it takes none */
    const void *scalar;
} launch;

static weir_status find_program(const weir_trainer *t, part *p, int device,
                                weir_program **out_program)
{
    /* Acquire, pairs with the replacement below. */
    if ((*out_program = sync_load_pointer_acquire(&p->programs[device])))
        return NULL;
    weir_options *options;
    TRY(model_source_check(&t->source));
    TRY(options_copy(p->options, &options));
    options->device = device;
    weir_status status = weir_compile(p->graph, options, out_program);
    weir_options_free(options);
    if (!status && !sync_replace_pointer(&p->programs[device], NULL, *out_program)) {
        weir_program_release(*out_program);
        *out_program = sync_load_pointer_acquire(&p->programs[device]);
    }
    return status;
}

/* On the CPU. */
static weir_status make_scalar(weir_dtype dtype, const void *value, weir_variable **out_variable)
{
    weir_tensor *tensor;
    TRY(weir_tensor_create(dtype, 0, NULL, &tensor));
    memcpy(weir_tensor_data(tensor), value, weir_tensor_byte_count(tensor));
    weir_status status = weir_variable_create(tensor, out_variable);
    weir_tensor_release(tensor);
    return status;
}

static void resolve(const binding *bindings, size_t count, weir_variable *const *given,
                    weir_variable *scalar, weir_variable **out_variables)
{
    for (size_t i = 0; i < count; i++)
        if (bindings[i].state || bindings[i].is_scalar)
            out_variables[i] = bindings[i].state ? bindings[i].state : scalar;
        else if (given)
            out_variables[i] = *given++;
}

static weir_status enqueue(const weir_trainer *t, launch l, weir_run **out_run)
{
    weir_program *program;
    weir_variable *scalar = NULL;
    TRY(find_program(t, l.part, l.device, &program));
    if (l.scalar_type)
        TRY(make_scalar(l.scalar_type, l.scalar, &scalar));
    size_t input_count = l.part->graph->inputs.count, output_count = l.part->graph->outputs.count;
    weir_variable **ports = (weir_variable **)calloc(input_count + output_count + 1, sizeof *ports);
    weir_status status = ports ? NULL : status_out_of_memory();
    if (ports) {
        resolve(l.part->inputs, input_count, l.inputs, scalar, ports);
        resolve(l.part->outputs, output_count, l.outputs, NULL, ports + input_count);
        status = weir_enqueue(l.pool, program, ports, input_count, ports + input_count,
                              output_count, out_run);
    }
    free((void *)ports);
    weir_variable_release(scalar);
    return status;
}

/* ---- Arguments ---------------------------------------------------------------------------- */

static weir_status begin(const weir_trainer *t, weir_run **out_run)
{
    if (out_run)
        *out_run = NULL;
    return t ? NULL : status_new(WEIR_INVALID_ARGUMENT, "the trainer is NULL");
}

static weir_status check_count(const weir_trainer *t, weir_trainer_list list, const void *array,
                               size_t count, const char *what)
{
    size_t wanted = t->lists[list].count;
    if (count != wanted)
        return status_new(WEIR_INVALID_ARGUMENT, "%s has %zu variables, but must have %zu", what,
                          count, wanted);
    return array || !count ? NULL : status_new(WEIR_INVALID_ARGUMENT, "%s is NULL", what);
}

static weir_status check_rate(double rate)
{
    if (rate >= 0 && isfinite(rate))
        return NULL;
    return status_new(WEIR_INVALID_ARGUMENT,
                      "the learning rate is %g, but must be at least 0 and finite", rate);
}

/* ---- Gradients ---------------------------------------------------------------------------- */

static void release_all(weir_variable **variables, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        weir_variable_release(variables[i]);
        variables[i] = NULL;
    }
}

/* A GPU brings what it writes to the CPU only for a variable whose first value is there. */
static weir_status enqueue_into_new(const weir_trainer *t, launch l, weir_variable **out_variables,
                                    weir_run **out_run)
{
    size_t count = t->lists[WEIR_TRAINER_GRADIENTS].count;
    bool comes_home = l.device >= DEVICE_CUDA && t->device < DEVICE_CUDA;
    weir_status status = NULL;
    for (size_t i = 0; i < count && !status; i++)
        status = comes_home ? make_scalar(WEIR_F32, &(float){0}, &out_variables[i])
                            : weir_variable_create(NULL, &out_variables[i]);
    l.outputs = out_variables;
    status = status ? status : enqueue(t, l, out_run);
    if (status)
        release_all(out_variables, count);
    return status;
}

/* Gives references to the mean of `count` lists. It recurses to the logarithm of that. */
static weir_status combine(weir_pool *pool, weir_trainer *t, weir_variable *const *lists,
                           size_t count, weir_variable **out_mean)
{
    size_t width = t->lists[WEIR_TRAINER_GRADIENTS].count, half = (count + 1) / 2;
    if (count == 1) {
        for (size_t i = 0; i < width; i++)
            weir_variable_retain(out_mean[i] = lists[i]);
        return NULL;
    }
    weir_variable **pair = (weir_variable **)calloc(2 * width, sizeof *pair);
    if (!pair)
        return status_out_of_memory();
    weir_status status = combine(pool, t, lists, half, pair);
    status = status ? status : combine(pool, t, lists + half * width, count - half, pair + width);
    if (!status)
        status = enqueue_into_new(t, (launch){pool, &t->parts[COMBINE], t->device, .inputs = pair},
                                  out_mean, NULL);
    release_all(pair, 2 * width);
    free((void *)pair);
    return status;
}

/* ---- The public calls --------------------------------------------------------------------- */

weir_status weir_trainer_step(weir_pool *pool, weir_trainer *trainer, weir_variable *const *batch,
                              size_t batch_count, double learning_rate, weir_variable *loss,
                              weir_run **out_run)
{
    TRY(begin(trainer, out_run));
    TRY(check_count(trainer, WEIR_TRAINER_BATCH, (const void *)batch, batch_count, "the batch"));
    TRY(check_rate(learning_rate));
    launch l = {pool,     &trainer->parts[STEP], trainer->device, batch, &loss,
                WEIR_F64, &learning_rate};
    return enqueue(trainer, l, out_run);
}

weir_status weir_trainer_gradients(weir_pool *pool, weir_trainer *trainer,
                                   weir_variable *const *batch, size_t batch_count, int64_t replica,
                                   const char *device, weir_variable **out_gradients,
                                   size_t gradient_count, weir_run **out_run)
{
    for (size_t i = 0; out_gradients && i < gradient_count; i++)
        out_gradients[i] = NULL;
    TRY(begin(trainer, out_run));
    TRY(check_count(trainer, WEIR_TRAINER_BATCH, (const void *)batch, batch_count, "the batch"));
    TRY(check_count(trainer, WEIR_TRAINER_GRADIENTS, (const void *)out_gradients, gradient_count,
                    "the list of gradients"));
    launch l = {pool, &trainer->parts[GRADIENTS], trainer->device, batch, NULL, WEIR_I64, &replica};
    if (device)
        TRY(device_parse(device, &l.device));
    if (l.device == DEVICE_CPU && trainer->device >= DEVICE_CUDA)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "the CPU cannot read weights on %s: keep the trainer on the CPU",
                          device_name(trainer->device));
    return enqueue_into_new(trainer, l, out_gradients, out_run);
}

weir_status weir_trainer_apply(weir_pool *pool, weir_trainer *trainer,
                               weir_variable *const *gradients, size_t gradient_count,
                               double learning_rate, weir_variable *loss, weir_run **out_run)
{
    TRY(begin(trainer, out_run));
    TRY(check_rate(learning_rate));
    size_t width = trainer->lists[WEIR_TRAINER_GRADIENTS].count;
    if (!gradient_count || gradient_count % width)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "there are %zu gradients, but there must be one or more lists of %zu",
                          gradient_count, width);
    for (size_t i = 0; i < gradient_count; i++)
        if (!gradients || !gradients[i])
            return status_new(WEIR_INVALID_ARGUMENT, "gradient %zu is NULL", i);
    weir_variable **mean = (weir_variable **)calloc(width, sizeof *mean);
    if (!mean)
        return status_out_of_memory();
    launch l = {pool,     &trainer->parts[APPLY], trainer->device, mean, &loss,
                WEIR_F64, &learning_rate};
    weir_status status = combine(pool, trainer, gradients, gradient_count / width, mean);
    status = status ? status : enqueue(trainer, l, out_run);
    release_all(mean, width);
    free((void *)mean);
    return status;
}

weir_status weir_trainer_predict(weir_pool *pool, weir_trainer *trainer,
                                 weir_variable *const *inputs, size_t input_count,
                                 weir_variable *const *outputs, size_t output_count,
                                 weir_run **out_run)
{
    TRY(begin(trainer, out_run));
    TRY(check_count(trainer, WEIR_TRAINER_INPUTS, (const void *)inputs, input_count,
                    "the list of inputs"));
    TRY(check_count(trainer, WEIR_TRAINER_OUTPUTS, (const void *)outputs, output_count,
                    "the list of outputs"));
    launch l = {pool, &trainer->parts[PREDICT], trainer->device, inputs, .outputs = outputs};
    return enqueue(trainer, l, out_run);
}

weir_status weir_trainer_recover(weir_trainer *trainer)
{
    TRY(begin(trainer, NULL));
    return weir_assign(trainer->state.items, NULL, trainer->state.count, NULL);
}
