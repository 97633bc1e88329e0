/* Graphs from IR text, for tests. */
#ifndef WEIR_TESTS_IR_PARSE_GRAPH_H
#define WEIR_TESTS_IR_PARSE_GRAPH_H

#include "ir/graph.h"
#include "tests/runtime/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <weir/graph.h>

/* The text needs no version line. The caller frees the graph with weir_graph_free. */
PRINTF_LIKE(1, 2) static inline ir_graph *test_parse_graph(const char *format, ...)
{
    char *body, *text;
    va_list arguments;
    va_start(arguments, format);
    assert_true(vasprintf(&body, format, arguments) >= 0);
    va_end(arguments);
    assert_true(asprintf(&text, "weir 1 %s", body) >= 0);

    ir_graph *g;
    ASSERT_OK(status_context(weir_graph_parse(text, strlen(text), &g), "in %.2000s", text));
    free(body);
    free(text);
    return g;
}

#endif
