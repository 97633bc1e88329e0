/* A fresh graph for each test, and short ways to build and inspect it. */
#ifndef WEIR_TESTS_IR_GRAPH_FIXTURE_H
#define WEIR_TESTS_IR_GRAPH_FIXTURE_H

#include "ir/graph.h"
#include "tests/runtime/test.h"

#include <stdlib.h>

static arena *memory;
static ir_graph *g;

static inline int set_up(__attribute__((unused)) void **state)
{
    memory = arena_new_root();
    g = ir_graph_new(memory, NULL);
    return 0;
}

static inline int tear_down(__attribute__((unused)) void **state)
{
    arena_free(memory);
    return 0;
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

typedef struct {
    int rank;
    const expr *dims[WEIR_MAX_RANK];
} test_shape;

/* Reads numbers and names, such as "batch 3". */
static inline const test_shape *shape(const char *text)
{
    test_shape *s = ARENA_NEW(memory, test_shape);
    char *rest = arena_printf(memory, "%s", text);
    for (char *word; (word = strtok_r(rest, " ", &rest));)
        s->dims[s->rank++] =
            *word > '9' ? ir_named_dim(g, word) : ir_size(g, strtoll(word, NULL, 10));
    return s;
}

static inline const expr *dim(const char *text)
{
    return shape(text)->dims[0];
}

static inline const ir_node *input(weir_dtype dtype, const char *dims)
{
    return ir_input(g, "x", dtype, shape(dims)->rank, shape(dims)->dims);
}

static inline const ir_node *reshape(const ir_node *x, const char *dims)
{
    return ir_reshape(g, x, shape(dims)->rank, shape(dims)->dims);
}

static inline const ir_node *broadcast(const ir_node *x, const char *dims)
{
    return ir_broadcast(g, x, shape(dims)->rank, shape(dims)->dims);
}

/* A vector that holds the given sizes. */
static inline const ir_node *sizes(const char *values)
{
    return ir_dims(g, WEIR_I64, 1, &(int64_t){shape(values)->rank}, shape(values)->dims);
}

static inline int count_live(const ir_graph *graph, ir_op op)
{
    const bool *live = ir_find_live(memory, graph);
    int count = 0;
    for (size_t id = 0; id < graph->nodes.count; id++)
        count += live[id] && graph->nodes.items[id]->op == op;
    return count;
}

#define ASSERT_NODE(node, expected_op, type)                                 \
    do {                                                                     \
        const ir_node *node_ = (node);                                       \
        ASSERT_OK(g->error);                                                 \
        assert_string_equal(ir_op_name(node_->op), ir_op_name(expected_op)); \
        assert_string_equal(ir_type_text(g, node_), type);                   \
    } while (0)

/* Building `call` in a fresh graph must fail it. */
#define ASSERT_REFUSED(call, code, words)                 \
    do {                                                  \
        g = ir_graph_new(memory, NULL);                   \
        (void)(call);                                     \
        ASSERT_FAILS(status_copy(g->error), code, words); \
    } while (0)

#endif
