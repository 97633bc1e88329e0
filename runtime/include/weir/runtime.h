/* Loads compiled models and runs them. All of this header is in libweir_rt, which needs no LLVM.
 *
 * Unless a comment says otherwise, every function is safe from any thread at any time, an `out_`
 * parameter is NULL after a failure, and a release or free function accepts NULL. */
#ifndef WEIR_RUNTIME_H
#define WEIR_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_API __attribute__((visibility("default")))

/* The most axes that a tensor may have. */
#define WEIR_MAX_RANK 16

/* The library's version, such as "0.1.0". */
WEIR_API const char *weir_version(void);

/* ---- Errors ------------------------------------------------------------------------------- */

/* NULL is success. The caller owns any other value and frees it with weir_status_free. */
typedef struct weir_error *weir_status;

/* Later releases may add codes. */
typedef enum weir_code {
    WEIR_OK = 0,
    WEIR_INVALID_ARGUMENT = 1, /* an argument, input tensor or graph is wrong */
    WEIR_BAD_FILE = 2,         /* a file's contents are damaged or of another kind */
    WEIR_UNSUPPORTED = 3,      /* valid, but beyond this release, this machine or a stated limit */
    WEIR_OUT_OF_RANGE = 4,     /* an index was out of range during a run */
    WEIR_OUT_OF_MEMORY = 5,
    WEIR_SYSTEM_ERROR = 6,     /* the system refused a file, thread or mapping; a GPU failed */
    WEIR_INTERNAL = 7,         /* a fault in Weir */
    WEIR_TIMED_OUT = 8,        /* a wait reached its limit; the run goes on */
    WEIR_CANCELLED = 9,        /* the run, or one whose result it needed, was cancelled */
    WEIR_OPERATOR_FAILED = 10, /* a custom operator reported a failure, or broke its rules */
} weir_code;

/* WEIR_OK for NULL. */
WEIR_API weir_code weir_status_code(weir_status status);

/* The cause, then one indented line for each enclosing place. Valid until the status is freed. */
WEIR_API const char *weir_status_message(weir_status status);

/* Ends a status, and with it its message. */
WEIR_API void weir_status_free(weir_status status);

/* ---- Devices ------------------------------------------------------------------------------ */

/* A device is named "cpu", "cuda:N", or "cuda", which is "cuda:0". This is the number of GPUs, or 0
 * if CUDA cannot be used. Like any use of one, it leaves later forked children without CUDA. */
WEIR_API int weir_gpu_count(void);

/* ---- Tensors ------------------------------------------------------------------------------ */

/* Numbered as in ONNX. A bool is one byte, 0 or 1. Later releases may add types. */
typedef enum weir_dtype {
    WEIR_F32 = 1,
    WEIR_U8 = 2,
    WEIR_I8 = 3,
    WEIR_U16 = 4,
    WEIR_I16 = 5,
    WEIR_I32 = 6,
    WEIR_I64 = 7,
    WEIR_BOOL = 9,
    WEIR_F16 = 10,
    WEIR_F64 = 11,
    WEIR_U32 = 12,
    WEIR_U64 = 13,
    WEIR_BF16 = 16,

    /* The narrow types, which are stored, moved and cast, but not computed on. An element takes one
     * byte, as in NumPy: one of fewer than 8 bits lies in the low bits, and the rest are 0. */
    WEIR_F8E4M3FN = 17,
    WEIR_F8E4M3FNUZ = 18,
    WEIR_F8E5M2 = 19,
    WEIR_F8E5M2FNUZ = 20,
    WEIR_U4 = 21,
    WEIR_I4 = 22,
    WEIR_F4E2M1 = 23,
    WEIR_F8E8M0 = 24,
    WEIR_U2 = 25,
    WEIR_I2 = 26,
    WEIR_F6E2M3 = 27,
    WEIR_F6E3M2 = 28,
} weir_dtype;

/* Such as "f32"; NULL if `dtype` is not a type. */
WEIR_API const char *weir_dtype_name(weir_dtype dtype);

/* A dense row-major array, counted by reference. */
typedef struct weir_tensor weir_tensor;

/* Makes a tensor with uninitialised elements. The caller releases *out_tensor. */
WEIR_API weir_status weir_tensor_create(weir_dtype dtype, int rank, const int64_t *dims,
                                        weir_tensor **out_tensor);

/* Makes a tensor over the caller's memory, which must be aligned to its element size and stay
 * valid until the last reference is released and every run that was given it has been waited for.
 */
WEIR_API weir_status weir_tensor_wrap(weir_dtype dtype, int rank, const int64_t *dims, void *data,
                                      weir_tensor **out_tensor);

/* Like weir_tensor_wrap, but calls release(context) once the memory is no longer needed, on
 * whichever thread gives up the last reference. A failure does not call it. */
WEIR_API weir_status weir_tensor_adopt(weir_dtype dtype, int rank, const int64_t *dims, void *data,
                                       void (*release)(void *context), void *context,
                                       weir_tensor **out_tensor);

/* Defined in <dlpack/dlpack.h>, of any version from 0.6 on. */
struct DLManagedTensor;

/* Makes a tensor over the memory of `source`, which must be dense, row-major, and on the CPU or a
 * CUDA device. On success Weir owns `source`, and calls its deleter as weir_tensor_adopt calls
 * `release`. After a failure it is still the caller's. */
WEIR_API weir_status weir_tensor_from_dlpack(struct DLManagedTensor *source,
                                             weir_tensor **out_tensor);

/* Describes the tensor's memory, and retains it until the caller calls *out_managed's deleter. */
WEIR_API weir_status weir_tensor_to_dlpack(weir_tensor *tensor,
                                           struct DLManagedTensor **out_managed);

/* The same two with a CUstream or cudaStream_t, for which they use NULL, the default stream.
 * Neither waits, and `stream` is ignored on the CPU. Coming in, the elements are read only after
 * the work now in `stream`. Going out, `stream` may use them at once, and the memory is reused only
 * after the work that is in it when the deleter is called, so a non-blocking one must last till
 * then. */
WEIR_API weir_status weir_tensor_from_dlpack_stream(struct DLManagedTensor *source, void *stream,
                                                    weir_tensor **out_tensor);
WEIR_API weir_status weir_tensor_to_dlpack_stream(weir_tensor *tensor, void *stream,
                                                  struct DLManagedTensor **out_managed);

/* Copies a tensor to a device, and waits for the copy. The caller releases *out_tensor. */
WEIR_API weir_status weir_tensor_copy_to(const weir_tensor *tensor, const char *device,
                                         weir_tensor **out_tensor);

/* Each retain needs a release. The last release frees the tensor. */
WEIR_API void weir_tensor_retain(weir_tensor *tensor);
WEIR_API void weir_tensor_release(weir_tensor *tensor);

/* None of these ever changes. The sizes live as long as the tensor. */
WEIR_API weir_dtype weir_tensor_dtype(const weir_tensor *tensor);
WEIR_API int weir_tensor_rank(const weir_tensor *tensor);
WEIR_API const int64_t *weir_tensor_dims(const weir_tensor *tensor);
WEIR_API size_t weir_tensor_byte_count(const weir_tensor *tensor);

/* "cpu" or "cuda:N", which lasts for ever. On a GPU, the data is a device address. */
WEIR_API const char *weir_tensor_device(const weir_tensor *tensor);
WEIR_API void *weir_tensor_data(const weir_tensor *tensor);

/* ---- Programs ----------------------------------------------------------------------------- */

/* A loaded model. Immutable, so any number of threads may run it at once. */
typedef struct weir_program weir_program;

/* One input or output of a program. It lives as long as the program. */
typedef struct weir_port weir_port;

/* Loads a `.weir` file. The caller releases *out_program.
 *
 * The file is native code: it is checked for damage, but load only files that you trust. It is
 * mapped rather than copied, so replace it by renaming, never by writing over it. */
WEIR_API weir_status weir_program_load(const char *path, weir_program **out_program);

/* Loads the contents of a `.weir` file without copying its weights. The bytes must be aligned to
 * 64, and stay unchanged until the program and all its runs have been released. */
WEIR_API weir_status weir_program_load_memory(const void *bytes, size_t size,
                                              weir_program **out_program);

/* The same for bytes at any alignment, which it copies. */
WEIR_API weir_status weir_program_load_copy(const void *bytes, size_t size,
                                            weir_program **out_program);

/* The same three for a device. They use NULL, which is "cuda:0" if that runs one of the file's
 * targets, and otherwise "cpu".
 *
 * A program on a GPU takes tensors from any device. Its new outputs are on its GPU if any input is
 * on a GPU, and otherwise on the CPU. A program on the CPU takes only tensors that are there. */
WEIR_API weir_status weir_program_load_on(const char *path, const char *device,
                                          weir_program **out_program);
WEIR_API weir_status weir_program_load_memory_on(const void *bytes, size_t size, const char *device,
                                                 weir_program **out_program);
WEIR_API weir_status weir_program_load_copy_on(const void *bytes, size_t size, const char *device,
                                               weir_program **out_program);

/* "cpu" or "cuda:N", which lasts for ever. */
WEIR_API const char *weir_program_device(const weir_program *program);

/* The contents of the program's `.weir` file, which live as long as the program. */
WEIR_API const void *weir_program_bytes(const weir_program *program, size_t *out_size);

/* Writes the program as a `.weir` file. A failure leaves `path` as it was. */
WEIR_API weir_status weir_program_save(const weir_program *program, const char *path);

/* Each retain needs a release. Runs have references of their own, and outputs outlive both. */
WEIR_API void weir_program_retain(weir_program *program);
WEIR_API void weir_program_release(weir_program *program);

/* How many tensors a run takes, and gives. */
WEIR_API size_t weir_program_input_count(const weir_program *program);
WEIR_API size_t weir_program_output_count(const weir_program *program);

/* NULL if `index` is out of range. */
WEIR_API const weir_port *weir_program_input(const weir_program *program, size_t index);
WEIR_API const weir_port *weir_program_output(const weir_program *program, size_t index);

/* The name is the model's, may hold any bytes but NUL, and lives as long as the program. */
WEIR_API const char *weir_port_name(const weir_port *port);
WEIR_API weir_dtype weir_port_dtype(const weir_port *port);
WEIR_API int weir_port_rank(const weir_port *port);

/* The size of an axis, or -1 if it varies between runs. */
WEIR_API int64_t weir_port_dim(const weir_port *port, int axis);

/* The size of an axis as text, such as "768", "batch" or "past + seq". */
WEIR_API const char *weir_port_dim_name(const weir_port *port, int axis);

/* ---- Running ------------------------------------------------------------------------------ */

/* Worker threads. Wherever a pool is asked for, NULL means the one that the process shares. */
typedef struct weir_pool weir_pool;

/* One execution of a program. */
typedef struct weir_run weir_run;

/* Makes a pool on which at most `thread_count` threads compute at a time, waiting callers
 * included. 0 means as many as the CPU affinity mask and the cgroup quota allow. */
WEIR_API weir_status weir_pool_create(int thread_count, weir_pool **out_pool);

/* Finishes the runs already submitted, then stops the workers. Submit no more to it. */
WEIR_API void weir_pool_release(weir_pool *pool);

/* The most threads that compute at a time. Asking about NULL starts no pool. */
WEIR_API int weir_pool_thread_count(const weir_pool *pool);

/* Waits until this thread may submit without being held back, or gives WEIR_TIMED_OUT after
 * `nanoseconds`; 0 only asks. A thread that has 1,024 unfinished runs, or 256 MiB of inputs in
 * them, is held back in its next submission until half have finished. */
WEIR_API weir_status weir_wait_for_room(int64_t nanoseconds);

/* Starts one run of `program` and returns without waiting for it.
 *
 * Ownership: the run retains `program` and each input, so the caller may release them at once,
 *   but must not write to an input's memory until weir_run_wait returns. The caller releases
 *   *out_run.
 * Errors: WEIR_INVALID_ARGUMENT if an input's type or shape does not fit the signature. */
WEIR_API weir_status weir_submit(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                                 size_t input_count, weir_run **out_run);

/* Like weir_submit, but computes each output straight into the tensor that `outputs` has for it,
 * or into a new one where that has NULL. The run retains them. Leave their memory alone until it
 * has finished; after a failure their elements are unspecified.
 *
 * Errors: WEIR_INVALID_ARGUMENT if an output has the wrong type or shape, or overlaps an input or
 *   another output. A wrong size that only the run can tell is reported by weir_run_wait. */
WEIR_API weir_status weir_submit_into(weir_pool *pool, weir_program *program,
                                      weir_tensor *const *inputs, size_t input_count,
                                      weir_tensor *const *outputs, size_t output_count,
                                      weir_run **out_run);

/* Works on the run until it has finished, and returns how it ended. May be called again, and
 * from several threads.
 *
 * A custom operator may use weir_call, and wait for what it gave to weir_submit itself. Any other
 * unfinished run might be waiting for the operator, so that wait gives WEIR_UNSUPPORTED. */
WEIR_API weir_status weir_run_wait(weir_run *run);

/* Like weir_run_wait, but gives WEIR_TIMED_OUT if the run is unfinished after `nanoseconds`; 0 only
 * asks. It sleeps rather than works, so that it can return on time. */
WEIR_API weir_status weir_run_wait_for(weir_run *run, int64_t nanoseconds);

/* Asks the run to stop, and returns at once. Unless it finishes first, it ends with WEIR_CANCELLED:
 * within milliseconds if it has started, and otherwise when its turn comes. A custom operator is
 * not interrupted. */
WEIR_API void weir_run_cancel(weir_run *run);

/* Has callback(context, run) called exactly once when the run has finished or failed: before this
 * returns if it already has, and otherwise on the thread that ends it. A run takes one callback.
 *
 * During the callback `run` is valid even if the caller has released it, and weir_run_wait tells at
 * once how it ended. The callback may release the caller's reference and submit other runs. It
 * holds up one of the pool's threads, unless it waits for a run, when another takes its place; if
 * none can, the wait gives WEIR_UNSUPPORTED. It may not release the pool. */
WEIR_API weir_status weir_run_on_finish(weir_run *run,
                                        void (*callback)(void *context, weir_run *run),
                                        void *context);

/* An output of a run that was waited for and succeeded; otherwise NULL. It is borrowed from the
 * run: retain it to keep it longer. */
WEIR_API weir_tensor *weir_run_output(const weir_run *run, size_t index);

/* Gives up the caller's reference. An unfinished run still runs to its end. */
WEIR_API void weir_run_release(weir_run *run);

/* Submits and waits in one call. This is the fastest way to run a small model, because no other
 * thread is woken unless there is work for it. The caller releases each of `out_outputs`. */
WEIR_API weir_status weir_call(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                               size_t input_count, weir_tensor **out_outputs, size_t output_count);

/* Like weir_call, with `outputs` as for weir_submit_into. On success each NULL among them is
 * replaced with a new tensor, which the caller releases. The rest of the array never changes. */
WEIR_API weir_status weir_call_into(weir_pool *pool, weir_program *program,
                                    weir_tensor *const *inputs, size_t input_count,
                                    weir_tensor **outputs, size_t output_count);

#ifdef __cplusplus
}
#endif

#endif
