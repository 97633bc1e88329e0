/* Small f64 graphs that between them use every primitive in every way that has a gradient. */
#ifndef WEIR_TESTS_IR_GRADIENT_CASES_H
#define WEIR_TESTS_IR_GRADIENT_CASES_H

#include "ir/graph.h"

enum { GRADIENT_MAX_PORTS = 8 };

typedef struct gradient_case {
    const char *why;
    const char *text;  /* with one output */
    const char *sizes; /* as "n=3 m=5" */
} gradient_case;

extern const gradient_case gradient_cases[];
extern const size_t gradient_case_count;

/* A case whose outputs are a scalar, and then its gradient for each input. */
typedef struct gradient_trial {
    ir_graph *g;
    weir_tensor *inputs[GRADIENT_MAX_PORTS];
    size_t input_count;
} gradient_trial;

/* At `order` 1 the scalar is a weighted sum of the case's output, and at 2 of the gradients of
 * that. Inputs are seeded, between -1.5 and 1.5. */
gradient_trial gradient_trial_new(const gradient_case *c, int order);

/* Releases the outputs. */
void gradient_trial_release(const gradient_trial *t, weir_tensor **outputs);
void gradient_trial_free(gradient_trial *t);

#endif
