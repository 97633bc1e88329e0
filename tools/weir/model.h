/* Turns the MODEL of a command line into a program, and runs it. */
#ifndef WEIR_TOOLS_WEIR_MODEL_H
#define WEIR_TOOLS_WEIR_MODEL_H

#include "tools/weir/arguments.h"
#include "tools/weir/arrays.h"
#include "tools/weir/ports.h"

#include <weir/model.h>

typedef struct model {
    arena *arena;
    const arguments *args;
    const char *path;
    weir_pool *pool;
    weir_model *source; /* NULL for a .weir file */
    port_list inputs;   /* all that may be given */

    /* As model_prepare last left them. */
    weir_program *program;
    bool was_cached; /* then compiling was only a look-up */
    size_t input_count, output_count;
} model;

/* The file that MODEL stands for: itself, or a folder's model.onnx, only MXNet symbol or model.txt.
 */
const char *model_file(arena *a, const char *path);

/* The pool that --threads asks for. */
weir_status open_pool(arena *a, const arguments *args, weir_pool **out_pool);

/* What the flags say of a compile. The arena frees *out_options. */
weir_status model_options(arena *a, const arguments *args, weir_options **out_options);

/* Reads the model, but compiles nothing. */
weir_status model_open(arena *a, const arguments *args, const char *file, weir_pool *pool,
                       model **out_model);

const weir_feed *model_feeds(arena *a, const array_list *arrays);

/* Sets the program to the one for these inputs, which inputs_match has passed, and gives them in
 * its order. With none, it is the program that serves every run, and its inputs are NULL. */
weir_status model_prepare(arena *a, model *m, const array_list *given, weir_tensor ***out_inputs);

/* After a run has ended with *status, says whether another program has been set that may do better.
 * Then the status has been freed; otherwise it may have been replaced. */
bool model_retry(arena *a, model *m, const array_list *given, weir_tensor ***out_inputs,
                 weir_status *status);

/* Runs the program once. The outputs carry the model's names. */
weir_status model_call(arena *a, const model *m, weir_tensor *const *inputs,
                       array_list *out_outputs);

/* All three. */
weir_status model_run(arena *a, model *m, const array_list *given, array_list *out_outputs);

/* Writes the file that `args` asks for. */
weir_status model_save(arena *a, const arguments *args, const char *file);

#endif
