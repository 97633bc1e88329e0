/* Runs a small graph on tensors written as text, such as "f32[2,2] 1 2 3 4; i64[] 7". */
#ifndef WEIR_TESTS_CODEGEN_EXAMPLE_H
#define WEIR_TESTS_CODEGEN_EXAMPLE_H

#include "codegen/compile.h"
#include "ir/graph.h"

typedef struct example {
    arena *arena;
    ir_graph *g;
    weir_program *program; /* compiled on first use, unless the test sets it */
} example;

/* cmocka fixtures whose state is an example with an empty graph. */
int example_setup(void **state);
int example_teardown(void **state);
#define EXAMPLE_TEST(name) cmocka_unit_test_setup_teardown(name, example_setup, example_teardown)

/* An input such as "f32[batch,3]". */
const ir_node *example_input(example *e, const char *type);

/* The program and the evaluator must both give `outputs`. */
void example_gives(example *e, const char *inputs, const char *outputs);

/* Both must fail with `code`, the program with a message that contains `words`. */
void example_fails(example *e, const char *inputs, weir_code code, const char *words);

#endif
