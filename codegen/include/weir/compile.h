/* Compiles a graph to native code. One compile serves every input size. */
#ifndef WEIR_COMPILE_H
#define WEIR_COMPILE_H

#include <weir/graph.h>
#include <weir/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Settings for a compile. Threads may share one that none of them changes. */
typedef struct weir_options weir_options;

/* Each setting starts at its default. The caller frees *out_options. */
WEIR_API weir_status weir_options_create(weir_options **out_options);
WEIR_API void weir_options_free(weir_options *options);

/* Fixes a named input size. The compile fails if the graph has no size of that name. */
WEIR_API weir_status weir_options_set_dim(weir_options *options, const char *name, int64_t size);

/* The instruction set: "native" (the default), "x86-64", "x86-64-v3", "x86-64-v4" or "aarch64".
 * A GPU's is "sm_80" or a later one, or "cuda" for those of the GPUs present. With several, such
 * as "sm_90,x86-64-v3,aarch64", each machine loads the best one that it runs. */
WEIR_API weir_status weir_options_set_target(weir_options *options, const char *target);

/* Where the program is to run: "cpu", "cuda" or "cuda:N". Unless a target is of that kind, this
 * adds "native" or "cuda" to them. */
WEIR_API weir_status weir_options_set_device(weir_options *options, const char *device);

/* "f32", the default, never trades accuracy for speed. "tf32" lets a GPU round the f32 factors of
 * matrix products and convolutions to 11 bits, for its tensor cores. "bf16" lets a CPU with AVX-512
 * BF16 round the factors of those with constant weights to 8 bits, for the target "native". */
WEIR_API weir_status weir_options_set_precision(weir_options *options, const char *precision);

/* The prefix of the C identifiers that weir_compile_to_file gives a model: a letter, then letters,
 * digits and single underscores. The default is made from the stem of the file's name. */
WEIR_API weir_status weir_options_set_name(weir_options *options, const char *name);

/* How many threads compile; 0, the default, is as many as the process may use. */
WEIR_API weir_status weir_options_set_thread_count(weir_options *options, int thread_count);

/* The folder in which weir_compile keeps its results, or NULL for no cache. The default is
 * $WEIR_CACHE, where "off" means none, and otherwise `weir` in the user's XDG cache folder. */
WEIR_API weir_status weir_options_set_cache(weir_options *options, const char *folder);

/* Has `report` called on the compiling thread as work proceeds. `stage` is text for people. */
WEIR_API void weir_options_set_progress(weir_options *options,
                                        void (*report)(void *context, const char *stage,
                                                       size_t done, size_t total),
                                        void *context);

/* Compiles and loads, or loads from the cache. `options` may be NULL. The caller releases
 * *out_program, which does not depend on the graph. A cache that cannot be used only costs time.
 *
 * Threads: safe from any thread, concurrently, on a graph that no thread is changing. Those that
 *   ask for the same compile at once share one.
 * Errors: the first error from building the graph, if there was one; WEIR_UNSUPPORTED if this
 *   machine runs none of the targets. */
WEIR_API weir_status weir_compile(const weir_graph *graph, const weir_options *options,
                                  weir_program **out_program);

/* Compiles to a `.weir` file for weir_program_load. If `path` ends in .o, .a or .so, it becomes
 * that kind of file instead, and the same path with .h becomes a header that loads the model.
 * A failure leaves both as they were, and a header that Weir did not generate is never replaced. */
WEIR_API weir_status weir_compile_to_file(const weir_graph *graph, const weir_options *options,
                                          const char *path);

#ifdef __cplusplus
}
#endif

#endif
