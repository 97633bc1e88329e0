/* What the rest of the runtime asks of this folder. None of it is reached on the CPU. */
#ifndef WEIR_RUNTIME_CUDA_HOOKS_H
#define WEIR_RUNTIME_CUDA_HOOKS_H

#include "runtime/executable.h"
#include "runtime/pool/pool.h"

#include <weir/trace.h>

struct block;
struct lane;
struct workspace;

/* Of memory that no run is using. */
void cuda_free(int device, void *bytes);

/* ---- code.c: a program's modules and weights on its GPU ----------------------------------- */

typedef struct cuda_code cuda_code;

/* The module that stands for those that suit a GPU of this architecture best, or NULL. */
const format_module *cuda_choose_modules(const executable *e, uint32_t architecture);

/* Free program->cuda even after a failure. */
weir_status cuda_code_load(weir_program *program);
void cuda_code_free(cuda_code *code);

/* ---- run.c -------------------------------------------------------------------------------- */

/* In place of execute_run. */
task *cuda_start(weir_run *run, seat *s);

/* In place of pool_call. */
weir_status cuda_call(weir_pool *pool, weir_run *run);

/* ---- buffers.c: for a workspace whose `cuda` is set --------------------------------------- */

typedef struct cuda_workspace cuda_workspace;

void cuda_workspace_free(struct workspace *w);
weir_status cuda_resize(const struct workspace *w, struct block *b, size_t size, size_t kept);
weir_status cuda_copy(const struct workspace *w, void *to, const void *from, size_t bytes);

/* The run's lane if a new tensor for this output belongs on the GPU, and otherwise NULL. */
struct lane *cuda_output_lane(const struct workspace *w, size_t index);

/* Gives the buffer of an output its address, once the output has a tensor. */
weir_status cuda_place_output(struct workspace *w, size_t index);

/* ---- timing.c ----------------------------------------------------------------------------- */

/* The rows that follow those of the launches. */
size_t cuda_profile_row_count(const executable *e);
void cuda_name_profile_rows(const executable *e, weir_profile_row *rows);

/* ---- tensors.c ---------------------------------------------------------------------------- */

/* Makes a tensor over foreign memory one on `device`, whose elements follow the work now in
 * `stream`. */
weir_status cuda_tensor_receive(weir_tensor *tensor, int device, void *stream);

/* Lets `*stream` read the tensor, and replaces it with the one for cuda_tensor_take_back. */
weir_status cuda_tensor_lend(weir_tensor *tensor, void **stream);

/* Keeps the memory from reuse until the work now in `stream` is done. */
void cuda_tensor_take_back(const weir_tensor *tensor, void *stream);

/* Frees the tensor's `arrival`. */
void cuda_tensor_forget(const weir_tensor *tensor);

#endif
