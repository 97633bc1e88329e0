/* Measures how far a tensor is from another, and how far rounding alone could take it. */
#ifndef WEIR_TOOLS_MODEL_DEBUG_GAP_H
#define WEIR_TOOLS_MODEL_DEBUG_GAP_H

#include "codegen/options.h"
#include "ir/graph.h"

/* The least box around some of a tensor's elements. */
typedef struct box {
    size_t count;
    int64_t low[WEIR_MAX_RANK], high[WEIR_MAX_RANK];
} box;

void box_add(box *b, const weir_tensor *tensor, size_t index);

/* Such as "[0, 17, :, 2:5]". */
const char *box_text(arena *a, const box *b, const weir_tensor *tensor);

/* An element's error is its difference over the largest magnitude of those expected. */
typedef struct gap {
    bool is_misfit;     /* the shapes differ, and the rest is 0 */
    bool is_infinite;   /* a NaN or an infinity is where the other has none */
    box wrong;          /* those past the tolerance. Integers must be equal */
    size_t worst;       /* an index */
    double error, norm; /* the largest finite error, and the root of their sum of squares */
} gap;

gap gap_between(const weir_tensor *got, const weir_tensor *expected, double tolerance);

static inline bool gap_departs(const gap *g)
{
    return g->is_misfit || g->wrong.count;
}

typedef struct census {
    size_t count, nan_count, infinite_count;
    double least, most; /* of the finite ones */
} census;

census census_of(const weir_tensor *tensor);
double tensor_element(const weir_tensor *tensor, size_t index);

/* ---- rounding.c --------------------------------------------------------------------------- */

/* The default for what `g` computes, by its coarsest type. `expected` may be NULL. */
double rounding_tolerance(const ir_graph *g, const weir_options *options,
                          const weir_tensor *expected);

/* Whether the evaluator's own output `index` moves about as far, once the operands of each inexact
 * operation have been nudged by a few units in their last place. */
bool rounding_explains(const ir_graph *g, const weir_options *options, weir_tensor *const *inputs,
                       size_t index, const gap *observed);

#endif
