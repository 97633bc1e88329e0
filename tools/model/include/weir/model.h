/* Runs a model file on named inputs, compiling whatever those inputs call for.
 *
 * Most models need one program. Another is compiled for each value of an input that decides axes or
 * ranks, each rank of an input whose shape is not declared, and each set of defaults that a caller
 * overrides. A model keeps the 32 that were used last; the disk cache has the rest. */
#ifndef WEIR_MODEL_H
#define WEIR_MODEL_H

#include <weir/compile.h>
#include <weir/import.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Any number of threads may use one at once. */
typedef struct weir_model weir_model;

/* Reads a model as weir_import_with does, but compiles nothing yet. Either set of options may be
 * NULL, and both are copied. The caller frees *out_model; its programs do not depend on it.
 *
 * The model's own file may then be deleted or replaced. Its external data or parameters are read
 * again for each compile, and must stay as they are. */
WEIR_API weir_status weir_model_open(const char *path, const weir_import_options *import_options,
                                     const weir_options *options, weir_model **out_model);

/* The same for a model in memory, which must stay unchanged until it is freed. */
WEIR_API weir_status weir_model_open_memory(const void *bytes, size_t size,
                                            const weir_import_options *import_options,
                                            const weir_options *options, weir_model **out_model);

/* No other call on the model may be in progress. Programs that it gave live on. */
WEIR_API void weir_model_free(weir_model *model);

/* The inputs that may be fed, and the outputs. It lives as long as the model. */
WEIR_API const weir_interface *weir_model_interface(const weir_model *model);

typedef struct weir_feed {
    const char *name;
    weir_tensor *tensor;
} weir_feed;

/* weir_call, with the program that `feeds` call for. An input that has a default may be left out.
 * So may one that the options pinned, which otherwise must have that very value. */
WEIR_API weir_status weir_model_call(weir_pool *pool, weir_model *model, const weir_feed *feeds,
                                     size_t feed_count, weir_tensor **out_outputs,
                                     size_t output_count);

/* That program, to submit or to save. The caller releases *out_program, whose inputs are those
 * that were not compiled in. With no feeds it is the one that serves every run, and the error is
 * WEIR_UNSUPPORTED if there can be none.
 *
 * If weir_status_needs_specialising says so of a run, ask again with `is_retry`, for as
 * long as that gives another program. */
WEIR_API weir_status weir_model_select(weir_model *model, const weir_feed *feeds, size_t feed_count,
                                       bool is_retry, weir_program **out_program);

#ifdef __cplusplus
}
#endif

#endif
