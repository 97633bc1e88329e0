/* Checks and keeps the settings of a trainer. */
#include "tools/train/options.h"

#include "runtime/base/dtype.h"

#include <math.h>
#include <stdlib.h>

const weir_trainer_options default_trainer_options = {.class_axis = -1, .is_training_mode = true};

static weir_status require(const void *argument, const char *name)
{
    return argument ? NULL : missing_argument(name);
}

static weir_status require_below(const char *name, double value, double limit)
{
    if (value >= 0 && value < limit)
        return NULL;
    return status_new(WEIR_INVALID_ARGUMENT, "%s is %g, but must be at least 0 and %s", name, value,
                      limit == 1 ? "less than 1" : "finite");
}

weir_status weir_trainer_options_create(weir_trainer_options **out_options)
{
    TRY(require((const void *)out_options, "out_options"));
    arena *a = arena_new_root();
    weir_trainer_options *options = *out_options = a ? malloc(sizeof *options) : NULL;
    if (!options) {
        arena_free(a);
        return status_out_of_memory();
    }
    *options = default_trainer_options;
    options->arena = a;
    return NULL;
}

void weir_trainer_options_free(weir_trainer_options *options)
{
    if (!options)
        return;
    for (size_t i = 0; i < options->weights.count; i++)
        weir_tensor_release(options->weights.items[i].value);
    arena_free(options->arena);
    free(options);
}

/* ---- Settings with names ------------------------------------------------------------------ */

typedef struct naming {
    weir_trainer_options *options;
    enum { OF_TRAINABLE, OF_WEIGHT, OF_OUTPUT } kind;
    const char *name;
    weir_tensor *value;
} naming;

static weir_status keep_name(void *context)
{
    const naming *n = context;
    weir_trainer_options *options = n->options;
    const char *name = n->name ? arena_printf(options->arena, "%s", n->name) : NULL;
    if (n->kind == OF_TRAINABLE)
        VEC_PUSH(options->arena, &options->trainable, name);
    else if (n->kind == OF_WEIGHT)
        VEC_PUSH(options->arena, &options->weights, (given_weight){name, n->value});
    else
        options->output = name;
    return NULL;
}

weir_status weir_trainer_options_add_trainable(weir_trainer_options *options, const char *pattern)
{
    TRY(require(options, "options"));
    TRY(require(pattern, "pattern"));
    return arena_guard(keep_name, &(naming){options, OF_TRAINABLE, .name = pattern});
}

weir_status weir_trainer_options_add_weight(weir_trainer_options *options, const char *input,
                                            const weir_tensor *value)
{
    TRY(require(options, "options"));
    TRY(require(input, "input"));
    TRY(require(value, "value"));
    if (!dtype_is_float(weir_tensor_dtype(value)))
        return status_new(WEIR_INVALID_ARGUMENT, "cannot train \"%s\", which is %s", input,
                          weir_dtype_name(weir_tensor_dtype(value)));
    naming n = {options, OF_WEIGHT, .name = input};
    TRY(weir_tensor_copy_to(value, "cpu", &n.value));
    weir_status status = arena_guard(keep_name, &n);
    if (status)
        weir_tensor_release(n.value);
    return status;
}

weir_status weir_trainer_options_set_loss(weir_trainer_options *options, weir_loss loss,
                                          const char *output)
{
    TRY(require(options, "options"));
    if (loss < WEIR_LOSS_CROSS_ENTROPY || loss > WEIR_LOSS_OUTPUT)
        return status_new(WEIR_INVALID_ARGUMENT, "%d is not a loss", (int)loss);
    TRY(arena_guard(keep_name, &(naming){options, OF_OUTPUT, .name = output}));
    options->loss = loss;
    options->build_loss = NULL;
    return NULL;
}

/* ---- The rest ----------------------------------------------------------------------------- */

weir_status weir_trainer_options_set_class_axis(weir_trainer_options *options, int axis)
{
    TRY(require(options, "options"));
    options->class_axis = axis;
    return NULL;
}

weir_status weir_trainer_options_set_loss_function(weir_trainer_options *options,
                                                   weir_value (*build)(void *, weir_graph *),
                                                   void *context)
{
    TRY(require(options, "options"));
    TRY(require(build ? options : NULL, "build"));
    options->loss = 0;
    options->build_loss = build;
    options->loss_context = context;
    return NULL;
}

weir_status weir_trainer_options_set_sgd(weir_trainer_options *options, double momentum,
                                         double weight_decay, bool nesterov)
{
    TRY(require(options, "options"));
    TRY(require_below("momentum", momentum, INFINITY));
    TRY(require_below("weight_decay", weight_decay, INFINITY));
    if (nesterov && momentum == 0)
        return status_new(WEIR_INVALID_ARGUMENT, "nesterov needs a momentum");
    options->optimizer =
        (optimizer){OPTIMIZER_SGD, momentum, .weight_decay = weight_decay, .nesterov = nesterov};
    return NULL;
}

weir_status weir_trainer_options_set_adamw(weir_trainer_options *options, double beta1,
                                           double beta2, double epsilon, double weight_decay)
{
    TRY(require(options, "options"));
    TRY(require_below("beta1", beta1, 1));
    TRY(require_below("beta2", beta2, 1));
    TRY(require_below("epsilon", epsilon, INFINITY));
    TRY(require_below("weight_decay", weight_decay, INFINITY));
    options->optimizer = (optimizer){OPTIMIZER_ADAMW, .beta1 = beta1, .beta2 = beta2,
                                     .epsilon = epsilon, .weight_decay = weight_decay};
    return NULL;
}

weir_status weir_trainer_options_set_clip_norm(weir_trainer_options *options, double norm)
{
    TRY(require(options, "options"));
    if (!(norm > 0))
        return status_new(WEIR_INVALID_ARGUMENT, "clip_norm is %g, but must be more than 0", norm);
    options->clip_norm = isinf(norm) ? 0 : norm;
    return NULL;
}

weir_status weir_trainer_options_set_seed(weir_trainer_options *options, uint64_t seed)
{
    TRY(require(options, "options"));
    options->seed = seed;
    return NULL;
}

weir_status weir_trainer_options_set_training_mode(weir_trainer_options *options, bool is_on)
{
    TRY(require(options, "options"));
    options->is_training_mode = is_on;
    return NULL;
}
