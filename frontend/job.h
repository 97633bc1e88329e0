/* One import, as every reader sees it: the file, the caller's options, and the ports declared. */
#ifndef WEIR_FRONTEND_JOB_H
#define WEIR_FRONTEND_JOB_H

#include "frontend/record.h"
#include "frontend/training.h"

#include <weir/import.h>

/* What the options say of one input. */
typedef struct import_setting {
    const char *name;
    bool exposed;
    int rank; /* -1 unless it has a shape or is pinned */
    const weir_dim *dims;
    weir_dtype dtype; /* 0 unless it has a type or is pinned */
    const void *data; /* NULL unless it is pinned */
    size_t byte_count;
} import_setting;

struct weir_import_options {
    arena *arena;
    VEC(import_setting *) settings;
    map by_name;
    const char *params; /* may be NULL */
    VEC(const char *) taps;
    bool keeps_names; /* as a graph does, even with no taps */
};

typedef VEC(weir_declared *) import_ports;

struct weir_interface {
    arena *arena;
    import_ports inputs, outputs;
    VEC(ir_metadata) metadata;
};

typedef struct import_job {
    ir_graph *graph;   /* starts empty; errors stick to it */
    const char *path;  /* NULL for a model in memory */
    const void *bytes; /* these live as long as `graph->shared` */
    size_t size;
    const weir_import_options *options;
    bool only_declares;    /* the reader may stop once it has declared the ports */
    import_record *record; /* if set, the reader fills it, and goes on past a failure if it can */
    import_training *training; /* NULL unless the model is to be trained */

    weir_interface interface, *finished_interface;
    map ports_by_input;             /* of each `input` node */
    map links;                      /* see import_link */
    VEC(const expr *) assumptions;  /* see import_assume */
    VEC(const expr *) guesses;      /* see import_guess */
    VEC(const expr *) needed_sizes; /* see import_need_size */
    VEC(const ir_node *) needed_values;
} import_job;

/* weir_import_with, for a job of which the path, the options and perhaps the bytes are filled in.
 * With `bytes`, the path only names the model and says where its other files are. */
weir_status import_model(import_job job, weir_graph **out_graph, weir_interface **out_interface);

/* `source` may be NULL. Needs no guard. */
weir_status import_options_copy(const weir_import_options *source,
                                weir_import_options **out_options);

/* Copies the names too. A negative rank gives no dims. */
const weir_dim *import_copy_dims(arena *a, int rank, const weir_dim *dims);

/* ---- Ports -------------------------------------------------------------------------------- */

/* Each adds a copy of `port` to the interface, and returns that. */
weir_declared *import_declare_input(import_job *job, weir_declared port);
weir_declared *import_declare_output(import_job *job, weir_declared port);

void import_declare_value(import_job *job, import_ports *ports, const char *name,
                          const ir_node *value);

/* Declares the ports of a graph that was built without the options, which it then refuses. */
void import_declare_graph(import_job *job);

/* Never NULL: an input that the options do not name has a setting that asks for nothing. */
const import_setting *import_setting_of(const import_job *job, const char *name);

/* The value of a declared input: a constant if it is pinned, and otherwise an `input`, with the
 * options' shape if they give one. NULL if it has a default that the options leave alone. An input
 * of unknown rank fails, and is marked as needing a shape. */
const ir_node *import_input(import_job *job, weir_declared *port);

/* ---- Specialising ------------------------------------------------------------------------- */

/* Call these just before failing because something is not a constant. The inputs that decide it are
 * marked in the interface, and the error gets a line that says what to do. */
void import_need_value(import_job *job, const ir_node *value);
void import_need_size(import_job *job, const expr *size);

/* Like ir_require, for what a valid run may break, but a compile for its very inputs would not. */
void import_assume(import_job *job, ir_relation relation, const expr *a, const expr *b,
                   const char *message);

/* For a `choice` among ranks: assumes that it comes to what it does at everyday sizes, and returns
 * that, or NULL if there is no telling. Should the import fail later, the guess is blamed. */
const expr *import_guess(import_job *job, const expr *choice, const char *message);

/* Says that a loop's `symbol` is settled by making constants of these two; either may be NULL. */
void import_link(import_job *job, const expr *symbol, const expr *trip_count,
                 const ir_node *condition);

/* Marks the inputs that decide what was needed, or, if the import succeeded, what was assumed. */
void import_trace_needs(import_job *job);

/* Checks that every option was of use, completes the interface, and says how the import ended. */
weir_status import_finish(import_job *job);

#endif
