/* What passes between the stand-in driver and a kernel that it has compiled for the host. It
 * includes nothing, so that a module compiles quickly. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_GPU_H
#define WEIR_TESTS_CUDA_STAND_IN_GPU_H

typedef enum {
    WARP_SHUFFLE,         /* the value, then the lane */
    WARP_LOAD,            /* ldmatrix: the row's address, low word first */
    WARP_LOAD_TRANSPOSED, /* the same */
    WARP_MMA_F16,         /* four words of A, two of B, and four of C */
    WARP_MMA_BF16,
    WARP_MMA_TF32,
} warp_operation;

/* One lane's registers in an operation of the whole warp. */
typedef struct {
    unsigned in[10], out[4];
} lane_words;

/* One thread runs at a time, in the whole process. A `line` is one of the module's text. */
typedef struct {
    unsigned thread, block;
    char *shared;
    lane_words *words; /* the thread's */

    _Bool (*barrier)(_Bool vote, int line);
    void (*join_warp)(warp_operation operation, int line);
    void (*copy_async)(char *to, const char *from, unsigned bytes, _Bool is_real, int line);
    void (*copy_commit)(void);
    void (*copy_wait)(int count);
    void (*misaligned)(int line);
} gpu_state;

/* A module exports one under each kernel's name. */
typedef struct {
    void (*run)(const void *arguments);
    const char *name;
    unsigned max_threads;
    unsigned argument_bytes, buffer_count;
} gpu_kernel;

#endif
