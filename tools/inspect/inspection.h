/* The inside of an inspection, and the steps that fill one. Everything runs under arena_guard. */
#ifndef WEIR_TOOLS_INSPECT_INSPECTION_H
#define WEIR_TOOLS_INSPECT_INSPECTION_H

#include "codegen/pipeline.h"
#include "frontend/record.h"
#include "runtime/executable.h"

#include <string.h>
#include <weir/inspect.h>

/* A graph at one stage. The public lists point into these arrays. */
typedef struct stage_graph {
    weir_inspected_graph public;
    weir_inspected_node *nodes;
    weir_inspected_value *values;
    const char *listing; /* as IR text; NULL unless it is a graph of primitives */
    const size_t *lines; /* by node: where its statement starts in the listing */
} stage_graph;

/* What the passes did to the primitives that one source node was imported as. */
typedef struct node_history {
    bool does_work;   /* it was more than views and constants */
    bool has_literal; /* that a kernel makes where it is used, such as an iota */
    size_t last_seen; /* 1 + the last stage at which any of them was not a literal */
    size_t last_seen_constant;
} node_history;

struct weir_inspection {
    arena *arena;
    weir_inspected_model model;
    VEC(const char *) stages;
    size_t graph_stage_count; /* those after the summary, the first of which is "source" */

    import_record record;
    stage_graph source;
    node_history *histories; /* by source node */
    VEC(weir_dim) sizes;
    map sizes_by_name; /* int64_t, with those that the options fix */
    map known_sizes;   /* the names in `sizes`, and those that the options fix */

    /* Unless it is compiled already, or cannot be imported. */
    const ir_graph *imported;
    expr_pool *exprs; /* extends that of `imported` */
    map fixed_sizes;  /* its symbols -> constants */
    target_list targets;
    pass_watcher watcher;
    compilation compilation;
    scheduled_graph scheduled;
    tables *tables; /* NULL until it is planned */

    executable e;
    weir_inspected_step *steps;
    weir_inspected_kernel *kernels;
    weir_inspected_buffer *buffers;
    weir_ids step_order; /* each step, then those of its regions */

    map graphs, code; /* by stage, once they have been asked for */
};

static inline bool is_word(const char *text, const char *word)
{
    return text && strcmp(text, word) == 0;
}

/* The value that `name` has in a map keyed by text. */
static inline void *find_named(const map *m, const char *name)
{
    return map_get(m, name, strlen(name));
}

/* ---- lists.c ------------------------------------------------------------------------------ */

/* The list is empty, or was made by these. */
void ids_push(arena *a, weir_ids *ids, int32_t id);

/* The same, unless `id` is already the last. */
void ids_add(arena *a, weir_ids *ids, int32_t id);

/* The address of each of an array's items, as the public lists have them. */
const void *list_addresses(arena *a, const void *items, size_t count, size_t size);
#define LIST_ADDRESSES(a, items, count) list_addresses(a, items, count, sizeof *(items))

/* ---- open.c ------------------------------------------------------------------------------- */

/* Gives an input's open size its value: the one in `sizes_by_name`, or else the usual one. */
int64_t assume_size(weir_inspection *in, const char *name, int axis);

/* ---- graphs.c ----------------------------------------------------------------------------- */

/* Such as "f32[batch, 3]", with the sizes that the options fix. */
const char *type_text_of(weir_inspection *in, const ir_node *node);

/* WEIR_NO_ID if the origin is not that of a source node. */
int32_t source_of(const weir_inspection *in, const char *origin);

/* Fills the public lists, but for what is counted or linked later. */
void graph_from_record(weir_inspection *in, const import_record *r, stage_graph *out_graph);

/* Makes the primitives of `imported`, which the inspection owns, its source nodes. */
void source_from_primitives(weir_inspection *in);

weir_status graph_at_stage(weir_inspection *in, const char *stage, const stage_graph **out_graph);

/* ---- work.c ------------------------------------------------------------------------------- */

typedef struct node_work {
    int64_t multiply_adds, flops;
} node_work;

/* By id: what each live node of `g` does in one run, at the assumed sizes. */
const node_work *count_work(weir_inspection *in, arena *a, const ir_graph *g);

/* Sets the work of each source node, and the formula. */
void count_source_work(weir_inspection *in);

/* Sets the model's totals and its table of operators. */
void sum_up(weir_inspection *in);

/* ---- steps.c ------------------------------------------------------------------------------ */

/* Fills the ports, steps, kernels and buffers from `e`, as far as an executable tells. */
weir_status read_plan(weir_inspection *in);

/* ---- critical_path.c ---------------------------------------------------------------------- */

/* About how long all the calls of a step take, in no unit. */
double step_cost(const weir_inspected_step *step);

void find_critical_path(weir_inspection *in);

/* ---- schedules.c -------------------------------------------------------------------------- */

typedef struct schedule_total {
    const char *schedule; /* or the kind of a step that has no kernel */
    int64_t kernels, steps, flops, bytes;
    double cost;
} schedule_total;

typedef VEC(schedule_total) schedule_totals;

/* The costliest first. */
schedule_totals total_by_schedule(arena *a, const weir_inspected_model *m);
void schedule_total_add(schedule_total *total, const schedule_total *more);

/* ---- compiled.c --------------------------------------------------------------------------- */

/* The name between the quotes of an origin, or else all of it. */
const char *name_in_origin(arena *a, const char *origin);

weir_status inspect_executable(weir_inspection *in, const void *bytes, size_t size);

/* ---- links.c ------------------------------------------------------------------------------ */

/* Adds a stage that is a graph, and notes which source nodes are left in it. */
void note_stage(void *inspection, const char *stage, const ir_graph *g);

/* Links the source nodes and any steps both ways, and settles each node's fate. */
void link_nodes(weir_inspection *in);

/* ---- refusals.c --------------------------------------------------------------------------- */

void explain_refusals(weir_inspection *in);

/* ---- code.c ------------------------------------------------------------------------------- */

bool is_code_stage(const char *stage);
weir_status code_at_stage(weir_inspection *in, int32_t kernel, const char *stage,
                          const char **out_text);

/* ---- api.c -------------------------------------------------------------------------------- */

/* Fails, saying why, unless the model has that stage. */
weir_status check_stage(const weir_inspection *in, const char *stage);
bool is_graph_stage(const weir_inspection *in, const char *stage);

/* Runs `write` under a guard, with a buffer whose text it hands to the caller in *out_text. */
weir_status write_text(weir_status (*write)(void *context, buffer *out), void *context,
                       char **out_text);

#endif
