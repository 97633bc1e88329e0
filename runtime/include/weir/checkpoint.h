/* Saves variables to a file in the background, and brings them back. All of this header is in
 * libweir_rt, and the rules at the top of weir/runtime.h apply. */
#ifndef WEIR_CHECKPOINT_H
#define WEIR_CHECKPOINT_H

#include <weir/engine.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum weir_checkpoint_format {
    WEIR_SAFETENSORS = 1,  /* names and metadata must be UTF-8 */
    WEIR_MXNET_PARAMS = 2, /* holds no metadata, and only the types that MXNet has */
} weir_checkpoint_format;

/* Takes the values that `variables` have at one instant, and returns while another thread writes
 * them to `path`. Once *out_run has succeeded, the file is on the disk. Until then, and after a
 * failure, a kill or weir_run_cancel, an earlier file stays whole. Saves to one path land in order.
 *
 * `metadata` is NULL, or keys and values in turn and then NULL. All strings are copied.
 *
 * While four saves of this process are unfinished, this waits for one to end: for ever if
 * `nanoseconds` is negative, and otherwise until WEIR_TIMED_OUT. The caller releases *out_run, and
 * should wait for it before the process exits. */
WEIR_API weir_status weir_checkpoint_save(const char *path, weir_checkpoint_format format,
                                          const char *const *names, weir_variable *const *variables,
                                          size_t count, const char *const *metadata,
                                          int64_t nanoseconds, weir_run **out_run);

/* The named tensors of a file, in memory of their own. */
typedef struct weir_checkpoint weir_checkpoint;

/* Reads a file of either format, which is told by its contents. Tensors without names are called
 * "0", "1" and so on. The caller frees *out_checkpoint. */
WEIR_API weir_status weir_checkpoint_load(const char *path, weir_checkpoint **out_checkpoint);

/* Its names and metadata go with it. A tensor that was retained or restored lives on. */
WEIR_API void weir_checkpoint_free(weir_checkpoint *checkpoint);

/* How many tensors it has. */
WEIR_API size_t weir_checkpoint_count(const weir_checkpoint *checkpoint);

/* Borrowed from the checkpoint; NULL if `index` is out of range. */
WEIR_API const char *weir_checkpoint_name(const weir_checkpoint *checkpoint, size_t index);
WEIR_API weir_tensor *weir_checkpoint_tensor(const weir_checkpoint *checkpoint, size_t index);

/* Keys and values in turn, and then NULL. */
WEIR_API const char *const *weir_checkpoint_metadata(const weir_checkpoint *checkpoint);

/* Lets a checkpoint have tensors that no variable takes. */
#define WEIR_RESTORE_SUBSET 1u

/* Gives each variable the tensor of its name, as weir_assign does, so the checkpoint may be freed
 * at once. MXNet's "arg:" and "aux:" may be left off a name. `flags` is 0 or WEIR_RESTORE_SUBSET.
 *
 * Errors: WEIR_INVALID_ARGUMENT, naming the tensors that differ. Names are compared at once. The
 *   run compares types and shapes, with each variable that has a value. Either way nothing changes.
 *   The caller releases *out_run. */
WEIR_API weir_status weir_checkpoint_restore(const weir_checkpoint *checkpoint,
                                             const char *const *names,
                                             weir_variable *const *variables, size_t count,
                                             unsigned flags, weir_run **out_run);

#ifdef __cplusplus
}
#endif

#endif
