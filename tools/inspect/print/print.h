/* Prints one view of an inspection. Names pass through a quoting function on every way out. */
#ifndef WEIR_TOOLS_INSPECT_PRINT_PRINT_H
#define WEIR_TOOLS_INSPECT_PRINT_PRINT_H

#include "runtime/base/quote.h"
#include "runtime/base/text.h"
#include "tools/inspect/inspection.h"

/* By id. NULL shows everything. */
typedef const bool *shown;

static inline bool is_shown(shown flags, int32_t id)
{
    return id != WEIR_NO_ID && (!flags || flags[id]);
}

typedef struct shown_graph {
    shown nodes, values;
} shown_graph;

typedef struct view {
    weir_inspection *in;
    const weir_inspected_model *m;
    const char *stage;
    const stage_graph *graph; /* that of the stage, or else the source */
    buffer *out;
    arena *arena;

    shown named; /* the source nodes that were asked for */
    shown_graph in_source, in_graph;
    shown steps, kernels, buffers;
} view;

/* select.c: narrows the view to what lies near the nodes called `name`, which may be NULL. */
weir_status select_neighbourhood(view *v, const char *name, int radius);

weir_status print_text(const view *v);
weir_status print_json(const view *v);
weir_status print_dot(const view *v);

/* The parts of print_text. */
void print_summary(const view *v);
void print_graph(const view *v);
void print_node_details(const view *v, const weir_inspected_node *node);
void print_fusion(const view *v);
void print_tasks(const view *v);
void print_memory(const view *v);

/* ---- words.c: texts in the arena, safe to print -------------------------------------------- */

/* Three significant digits, such as "25.6 M". With a unit: "8.21 GFLOP". */
const char *count_text(arena *a, int64_t count, const char *unit);

/* The same with no unit, but empty for 0. */
const char *count_or_blank(arena *a, int64_t count);

/* For a value from 0 to 1e15, with a point whatever the host's locale. */
const char *decimal_text(arena *a, double value, int decimals);

/* Such as "97.4 MiB". */
const char *bytes_text(arena *a, int64_t bytes);

/* Such as "12.5%"; empty if the part is 0. */
const char *share_text(arena *a, double part, double whole);

/* Such as "3, 5-9"; past a few, the rest are counted. */
const char *ids_text(arena *a, weir_ids ids);

/* Such as "batch=1, seq=64". */
const char *sizes_text(arena *a, const weir_inspected_model *m);

/* The operator, after its domain if it has one. */
const char *op_text(arena *a, const char *domain, const char *op);

/* A kernel's schedule, or else the kind of step. */
const char *step_text(arena *a, const weir_inspected_model *m, const weir_inspected_step *step);

/* Such as "step 3", or "removed by transposes". */
const char *fate_text(arena *a, const weir_inspected_node *node);

/* A status's message, with each line after the first indented by `indent` more. */
const char *message_text(arena *a, const char *message, int indent);

/* ---- table.c ------------------------------------------------------------------------------ */

enum { MOST_COLUMNS = 12 };

/* Start one with an arena, and a letter for each column: 'l' or 'r', for the side it lines up on.
 */
typedef struct table {
    arena *arena;
    const char *sides;
    VEC(const char *) cells;
} table;

/* The cells are safe to print. Any that are left out are empty. */
#define TABLE_ROW(t, ...) table_add_row(t, (const char *[MOST_COLUMNS]){__VA_ARGS__})
void table_add_row(table *t, const char *const cells[MOST_COLUMNS]);

/* A column that has nothing below its heading is left out. */
void table_print(buffer *out, const table *t);

#endif
