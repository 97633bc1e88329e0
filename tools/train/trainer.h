/* What a weir_trainer holds. Once it is made, only its table of programs changes. */
#ifndef WEIR_TOOLS_TRAIN_TRAINER_H
#define WEIR_TOOLS_TRAIN_TRAINER_H

#include "runtime/base/sync.h"
#include "runtime/devices.h"
#include "tools/model/source.h"
#include "tools/train/build.h"

typedef enum part_kind { STEP, GRADIENTS, COMBINE, APPLY, PREDICT, PART_COUNT } part_kind;

/* What a port is bound to. With neither, it is the next of those that a call gives. */
typedef struct binding {
    weir_variable *state;
    bool is_scalar; /* the learning rate, or the replica */
} binding;

typedef struct part {
    const ir_graph *graph;
    binding *inputs, *outputs;
    weir_options *options;
    atomic_pointer programs[DEVICE_CUDA + MAX_GPUS]; /* by device */
} part;

struct weir_trainer {
    arena *arena;
    model_source source;
    import_training stored; /* from the first import, which chose the weights */
    int device;
    part parts[PART_COUNT];
    VEC(weir_declared) lists[WEIR_TRAINER_GRADIENTS + 1];
    VEC(const char *) names; /* of the state */
    VEC(weir_variable *) state;
    map state_by_name;
};

/* ---- state.c: each runs under arena_guard ------------------------------------------------- */

/* Makes the variables of a trainer that has its graphs, binds their ports, and fills the lists. */
weir_status trainer_make_state(weir_trainer *t, const weir_trainer_options *options);

/* Copies floats at any alignment, rounding if `to_type` is narrower. */
void convert_floats(void *to, weir_dtype to_type, const void *from, weir_dtype from_type,
                    size_t count);

#endif
