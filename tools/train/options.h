/* What a weir_trainer_options holds. */
#ifndef WEIR_TOOLS_TRAIN_OPTIONS_H
#define WEIR_TOOLS_TRAIN_OPTIONS_H

#include "runtime/base/arena.h"

#include <weir/train.h>

typedef struct optimizer {
    enum { OPTIMIZER_SGD, OPTIMIZER_ADAMW } kind;
    double momentum, beta1, beta2, epsilon, weight_decay;
    bool nesterov;
} optimizer;

typedef struct given_weight {
    const char *name;
    weir_tensor *value; /* on the CPU */
} given_weight;

struct weir_trainer_options {
    arena *arena;
    VEC(const char *) trainable;
    VEC(given_weight) weights;
    weir_loss loss; /* 0 for the default, or for `build_loss` */
    const char *output;
    int class_axis;
    weir_value (*build_loss)(void *context, weir_graph *graph);
    void *loss_context;
    optimizer optimizer;
    double clip_norm; /* 0 for none */
    uint64_t seed;
    bool is_training_mode;
};

extern const weir_trainer_options default_trainer_options;

#endif
