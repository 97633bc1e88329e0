/* What a weir_diagnosis holds. */
#ifndef WEIR_TOOLS_MODEL_DEBUG_DIAGNOSIS_H
#define WEIR_TOOLS_MODEL_DEBUG_DIAGNOSIS_H

#include "tools/model/debug/search.h"

struct weir_diagnosis {
    arena *arena;
    weir_fault fault;
    const char *origin, *tensor, *text;

    /* The case, which has no model if there is none. */
    buffer model;
    VEC(weir_feed) inputs, outputs;
};

/* For a search that is over. */
void diagnosis_fill(weir_diagnosis *d, const search *s);

#endif
