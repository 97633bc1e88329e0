/* The graphs of a trainer, which are built on the model's own.
 *
 * Their ports are bound by name: an input with the name of some state reads that, and such an
 * output is its next value. Everything here fails as the constructors of ir/graph.h do. */
#ifndef WEIR_TOOLS_TRAIN_BUILD_H
#define WEIR_TOOLS_TRAIN_BUILD_H

#include "frontend/training.h"
#include "tools/train/options.h"

/* Checkpoints and compiled steps have these names, so they never change. */
#define RESERVED_PREFIX "weir."
#define SEED_NAME "weir.seed"
#define STEPS_NAME "weir.steps"
#define REPLICA_NAME "weir.replica"
#define RATE_NAME "weir.learning_rate"
#define LOSS_NAME "weir.loss"
#define COUNT_NAME "weir.count"

/* A weight or a statistic, in one graph. */
typedef struct learned {
    const char *name;
    bool is_statistic;
    const ir_node *value;  /* with fixed dims */
    const ir_node *change; /* a weight's gradient, or a statistic's next value */
} learned;

/* What a batch gives, or several together. */
typedef struct findings {
    const ir_node *loss, *count;
    VEC(learned) list;
} findings;

/* ---- losses.c ----------------------------------------------------------------------------- */

/* Sets the loss and its count. `example` is the model's first input of data, or NULL, and
 * `layers` the sum of its loss layers, or NULL. */
void build_loss(ir_graph *g, const weir_trainer_options *options, const ir_node *example,
                const ir_node *layers, findings *out_findings);

/* ---- optimizers.c ------------------------------------------------------------------------- */

/* Replaces the graph's outputs with the loss and the next state. The optimiser's own state and the
 * learning rate are new inputs. */
void build_update(ir_graph *g, const weir_trainer_options *options, const findings *f,
                  const ir_node *steps);

/* ---- graphs.c ----------------------------------------------------------------------------- */

/* The input of that name, which is added if there is none. */
const ir_node *build_scalar_input(ir_graph *g, const char *name, weir_dtype dtype);

/* For import_training. The first is the second, with replica 0. */
const ir_node *build_step_key(ir_graph *g);
const ir_node *build_replica_key(ir_graph *g);

/* Adds the loss to a model, and its gradients. A weight that it does not depend on is left out. */
findings build_findings(ir_graph *g, const weir_trainer_options *options,
                        const import_training *training);

/* Makes them the graph's only outputs. */
void build_findings_outputs(ir_graph *g, const findings *f);

/* Each fills an empty graph, which takes findings with the types of `like`. */
void build_combine(ir_graph *g, const findings *like);
void build_apply(ir_graph *g, const weir_trainer_options *options, const findings *like);

#endif
