/* Trains a model. Forward, backward and update are one program, which updates variables in place.
 *
 * The rules at the top of weir/runtime.h apply. A call that takes variables has its place in the
 * order of weir/engine.h, and returns without waiting for its runs. The first of each kind
 * compiles.
 */
#ifndef WEIR_TRAIN_H
#define WEIR_TRAIN_H

#include <weir/checkpoint.h>
#include <weir/compile.h>
#include <weir/import.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- What to train, and how --------------------------------------------------------------- */

/* Threads may share one that none of them changes. Names are copied. */
typedef struct weir_trainer_options weir_trainer_options;

/* Each setting starts at its default. The caller frees *out_options. */
WEIR_API weir_status weir_trainer_options_create(weir_trainer_options **out_options);
WEIR_API void weir_trainer_options_free(weir_trainer_options *options);

/* Trains the stored tensor of this name, or else the parameters that match it as a shell pattern.
 * Without any, all parameters are trained. The rest are compiled in. */
WEIR_API weir_status weir_trainer_options_add_trainable(weir_trainer_options *options,
                                                        const char *pattern);

/* Trains one of the model's inputs, from this first value, which is copied. */
WEIR_API weir_status weir_trainer_options_add_weight(weir_trainer_options *options,
                                                     const char *input, const weir_tensor *value);

/* Later releases may add losses. */
typedef enum weir_loss {
    WEIR_LOSS_CROSS_ENTROPY = 1,      /* against the i64 class numbers "target"; -100 is left out */
    WEIR_LOSS_MEAN_SQUARED_ERROR = 2, /* against "target", of the output's type and shape */
    WEIR_LOSS_OUTPUT = 3,             /* the mean of the output itself */
} weir_loss;

/* `output` names one of the model's, or is NULL for the first. The default is an MXNet symbol's
 * loss layers if it has any, and otherwise cross-entropy. */
WEIR_API weir_status weir_trainer_options_set_loss(weir_trainer_options *options, weir_loss loss,
                                                   const char *output);

/* The axis along which cross-entropy finds the classes. The default is -1. */
WEIR_API weir_status weir_trainer_options_set_class_axis(weir_trainer_options *options, int axis);

/* A loss of your own: `build` returns a float scalar that it makes from weir_graph_output, and from
 * targets that it adds with weir_input. It is called more than once while a trainer is made. */
WEIR_API weir_status weir_trainer_options_set_loss_function(weir_trainer_options *options,
                                                            weir_value (*build)(void *context,
                                                                                weir_graph *graph),
                                                            void *context);

/* Each is as in PyTorch. The default is SGD with neither momentum nor decay. */
WEIR_API weir_status weir_trainer_options_set_sgd(weir_trainer_options *options, double momentum,
                                                  double weight_decay, bool nesterov);
WEIR_API weir_status weir_trainer_options_set_adamw(weir_trainer_options *options, double beta1,
                                                    double beta2, double epsilon,
                                                    double weight_decay);

/* Scales the gradients down so that their norm, taken together, is at most `norm`. */
WEIR_API weir_status weir_trainer_options_set_clip_norm(weir_trainer_options *options, double norm);

/* Random numbers depend only on this, the number of steps so far, and the replica. */
WEIR_API weir_status weir_trainer_options_set_seed(weir_trainer_options *options, uint64_t seed);

/* Without it, batch norms and dropout train just as they predict. It is on by default. */
WEIR_API weir_status weir_trainer_options_set_training_mode(weir_trainer_options *options,
                                                            bool is_on);

/* ---- Trainers ----------------------------------------------------------------------------- */

/* Any number of threads may use one at once. */
typedef struct weir_trainer weir_trainer;

/* Reads a model, and differentiates it. Each set of options may be NULL, and none is needed
 * afterwards. The state lies on the device of `options`. The caller frees *out_trainer, until when
 * the model's files may be replaced or deleted, but not written over.
 *
 * Errors: WEIR_UNSUPPORTED, naming the node, if the loss needs a gradient that there is not. */
WEIR_API weir_status weir_trainer_open(const char *path, const weir_import_options *import_options,
                                       const weir_trainer_options *trainer_options,
                                       const weir_options *options, weir_trainer **out_trainer);

/* The same for a model in memory, or a graph, which must stay unchanged until it is freed. */
WEIR_API weir_status weir_trainer_open_memory(const void *bytes, size_t size,
                                              const weir_import_options *import_options,
                                              const weir_trainer_options *trainer_options,
                                              const weir_options *options,
                                              weir_trainer **out_trainer);
WEIR_API weir_status weir_trainer_open_graph(const weir_graph *graph,
                                             const weir_trainer_options *trainer_options,
                                             const weir_options *options,
                                             weir_trainer **out_trainer);

/* Its runs and saves still finish. */
WEIR_API void weir_trainer_free(weir_trainer *trainer);

/* Later releases may add lists. */
typedef enum weir_trainer_list {
    WEIR_TRAINER_INPUTS = 1,  /* of a prediction */
    WEIR_TRAINER_OUTPUTS = 2, /* likewise */
    WEIR_TRAINER_BATCH = 3,   /* the model's inputs, and then the targets */
    WEIR_TRAINER_WEIGHTS = 4, /* those that are trained, and batch norms' statistics */
    WEIR_TRAINER_STATE = 5,   /* the weights, the optimiser's own, "weir.seed" and "weir.steps" */

    /* "weir.loss", "weir.count" (how many terms that is the mean of), and then under their names
     * the gradient of each weight and the next value of each statistic. */
    WEIR_TRAINER_GRADIENTS = 6,
} weir_trainer_list;

/* A port lives as long as the trainer, and is NULL past the last. */
WEIR_API size_t weir_trainer_port_count(const weir_trainer *trainer, weir_trainer_list list);
WEIR_API const weir_declared *weir_trainer_port(const weir_trainer *trainer, weir_trainer_list list,
                                                size_t index);

/* One of the state, which is borrowed; NULL if there is no such name. Assign it to swap a weight.
 */
WEIR_API weir_variable *weir_trainer_variable(const weir_trainer *trainer, const char *name);

/* The graph of "step", "gradients", "combine", "apply" or "predict", to compile ahead of time or to
 * inspect. It lives as long as the trainer, and is NULL if there is no such part. */
WEIR_API const weir_graph *weir_trainer_graph(const weir_trainer *trainer, const char *part_name);

/* ---- Training. The caller releases *out_run; `out_run` may be NULL. ------------------------ */

/* Takes one step on a batch. The loss from before it is the run's first output, and is written to
 * `loss` unless that is NULL. A step that fails changes no value, but leaves its error in the
 * state.
 */
WEIR_API weir_status weir_trainer_step(weir_pool *pool, weir_trainer *trainer,
                                       weir_variable *const *batch, size_t batch_count,
                                       double learning_rate, weir_variable *loss,
                                       weir_run **out_run);

/* The first half of a step, which changes no state. It makes a variable for each of the list
 * WEIR_TRAINER_GRADIENTS, which the caller releases. Give each batch of one step its own `replica`.
 * `device` is NULL for the trainer's own. */
WEIR_API weir_status weir_trainer_gradients(weir_pool *pool, weir_trainer *trainer,
                                            weir_variable *const *batch, size_t batch_count,
                                            int64_t replica, const char *device,
                                            weir_variable **out_gradients, size_t gradient_count,
                                            weir_run **out_run);

/* The second half. `gradients` holds one such list, or several end to end, whose mean is weighted
 * by their counts. Pairs are combined as soon as both are ready, in a tree that only their order
 * decides. The loss is their mean too, and is given as by weir_trainer_step. */
WEIR_API weir_status weir_trainer_apply(weir_pool *pool, weir_trainer *trainer,
                                        weir_variable *const *gradients, size_t gradient_count,
                                        double learning_rate, weir_variable *loss,
                                        weir_run **out_run);

/* Runs the model outside training mode, with the present weights. `outputs` is as for weir_enqueue.
 */
WEIR_API weir_status weir_trainer_predict(weir_pool *pool, weir_trainer *trainer,
                                          weir_variable *const *inputs, size_t input_count,
                                          weir_variable *const *outputs, size_t output_count,
                                          weir_run **out_run);

/* Clears the error of a failed step, which leaves the state as it was before that. */
WEIR_API weir_status weir_trainer_recover(weir_trainer *trainer);

/* ---- Files -------------------------------------------------------------------------------- */

/* weir_checkpoint_save and weir_checkpoint_restore, of the whole state. `out_run` is required. */
WEIR_API weir_status weir_trainer_save(weir_trainer *trainer, const char *path,
                                       const char *const *metadata, int64_t nanoseconds,
                                       weir_run **out_run);
WEIR_API weir_status weir_trainer_restore(weir_trainer *trainer, const weir_checkpoint *checkpoint,
                                          weir_run **out_run);

/* Waits for the weights, and writes the ONNX model, or an MXNet model's `.params`, with them.
 * External data goes to a new file beside it. A failure or a kill leaves an earlier model whole. */
WEIR_API weir_status weir_trainer_export(weir_trainer *trainer, const char *path);

#ifdef __cplusplus
}
#endif

#endif
