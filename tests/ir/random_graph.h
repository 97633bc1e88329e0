/* Seeded random graphs, with inputs, the evaluator's outputs, and a comparison that allows for
 * rounding and nothing else. Nothing here needs a guard; a failure to build one fails the test.
 *
 *     random_graph *r = random_graph_new(seed);
 *     const random_case *c = random_graph_case(r, 0);
 *     ... run random_graph_symbolic(r), or c->fixed, on c->inputs ...
 *     ASSERT_OK(random_case_compare(c, outputs));
 *     random_graph_free(r); */
#ifndef WEIR_TESTS_IR_RANDOM_GRAPH_H
#define WEIR_TESTS_IR_RANDOM_GRAPH_H

#include "ir/graph.h"

enum { RANDOM_MAX_OUTPUTS = 16 };

typedef struct random_graph random_graph;

/* One choice of sizes and input values. It lives as long as its graph. */
typedef struct random_case {
    const random_graph *graph;
    int variant;
    ir_graph *fixed; /* the graph with these sizes in place of its symbols */
    size_t input_count, output_count;
    weir_tensor **inputs;
    weir_tensor *expected[RANDOM_MAX_OUTPUTS];
} random_case;

random_graph *random_graph_new(uint64_t seed);
void random_graph_free(random_graph *r);

/* The graph with named input sizes, which serves every case. */
ir_graph *random_graph_symbolic(const random_graph *r);

/* Variant 0 has the largest sizes; each other one draws its own. */
const random_case *random_graph_case(random_graph *r, int variant);

/* Exact results must be equal, though any NaN matches any other and zeros match. The rest may be
 * off by 1e-4 of the largest magnitude for f32, or by twice the estimate of rounding error that
 * was made as the graph was built. The error names the seed and the first wrong element. */
weir_status random_case_compare(const random_case *c, weir_tensor *const *outputs);

/* Evaluates `g`, such as what a pass made of either graph, and compares. */
weir_status random_case_check(const random_case *c, const ir_graph *g);

#endif
