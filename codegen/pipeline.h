/* The steps of a compile that come before machine code, for those who only look. */
#ifndef WEIR_CODEGEN_PIPELINE_H
#define WEIR_CODEGEN_PIPELINE_H

#include "codegen/kernels.h"
#include "passes/optimize.h"
#include "passes/premises.h"
#include "passes/tables.h"

/* For one target. */
typedef struct compilation {
    arena *arena;
    const ir_graph *source;
    const weir_options *options;
    any_target target;
    const pass_watcher *watcher; /* may be NULL */
    ir_graph *g;
    premises premises; /* of `g` */
} compilation;

/* Sets `g` to what the passes make of the source, which it only reads. */
weir_status compile_passes(compilation *c);

/* Fuses, schedules and plans `g`. The tables lack only the kernels and their code. */
weir_status compile_plan(compilation *c, scheduled_graph *out_scheduled, tables **out_tables);

#endif
