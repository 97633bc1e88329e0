/* Turns the MODEL of a command line into a program, and runs it. */
#ifndef WEIR_TOOLS_WEIR_MODEL_H
#define WEIR_TOOLS_WEIR_MODEL_H

#include "tools/weir/arguments.h"
#include "tools/weir/arrays.h"

typedef struct model {
    const arguments *args;
    const char *path;
    weir_program *program;
    weir_pool *pool;
    bool was_compiled; /* rather than loaded from a .weir file */
    bool was_cached;   /* then compiling was only a look-up */
    size_t input_count, output_count;
} model;

/* The file that MODEL stands for: itself, or the model.onnx of a folder. */
const char *model_file(arena *a, const char *path);

/* The pool that --threads asks for. */
weir_status open_pool(arena *a, const arguments *args, weir_pool **out_pool);

weir_status model_open(arena *a, const arguments *args, const char *file, weir_pool *pool,
                       model *out_model);

/* Writes the file that `args` asks for. */
weir_status model_save(arena *a, const arguments *args, const char *file);

/* Runs once. The outputs carry the model's names. */
weir_status model_call(arena *a, const model *m, weir_tensor *const *inputs,
                       array_list *out_outputs);

#endif
