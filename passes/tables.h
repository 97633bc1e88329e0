/* The tables of an executable while they grow. */
#ifndef WEIR_PASSES_TABLES_H
#define WEIR_PASSES_TABLES_H

#include "ir/graph.h"
#include "runtime/format.h"

/* A weight, which is computed only when the executable is written. */
typedef struct table_constant {
    const ir_node *node;
    uint64_t size;
    uint32_t buffer; /* whose place the writer sets */
} table_constant;

/* What a row of the steps stands for. */
typedef struct table_step {
    const struct task *task; /* NULL unless it is a launch */
    const ir_node *node;     /* the task's target, or else a structure node */
} table_step;

typedef struct tables {
    arena *arena;
    buffer rows[FORMAT_TABLE_COUNT]; /* FORMAT_CONSTANTS stays empty */
    VEC(table_constant) constants;
    uint64_t constant_bytes; /* with each rounded up to FORMAT_ALIGNMENT */
    map strings;
    VEC(table_step) steps; /* by row; these two are not written, but let an inspection look back */
    VEC(const ir_node *) buffer_nodes;
} tables;

tables *tables_new(arena *a);

/* Returns the row's index. */
uint32_t tables_add(tables *t, format_table_id table, const void *row, size_t size);

#define TABLES_ADD(t, table, type, ...) tables_add(t, table, &(type){__VA_ARGS__}, sizeof(type))
#define TABLES_COUNT(t, table, type) ((uint32_t)((t)->rows[table].size / sizeof(type)))

/* Valid until the table next grows. */
#define TABLES_ROWS(t, table, type) ((type *)(void *)(t)->rows[table].bytes)

/* Stores each text once. NULL is the empty text. */
uint32_t tables_string(tables *t, const char *text);

#endif
