/* NVIDIA's compiler, which is opened only when a GPU is a target. */
#ifndef WEIR_CODEGEN_CUDA_NVRTC_H
#define WEIR_CODEGEN_CUDA_NVRTC_H

#include "runtime/base/status.h"

typedef struct nvrtc_program nvrtc_program;

typedef struct nvrtc {
    const char *path;
    int major, minor;
    /* Each returns 0 or the number of an error. */
    struct {
        int (*version)(int *major, int *minor);
        int (*create)(nvrtc_program **program, const char *source, const char *name,
                      int header_count, const char *const *headers, const char *const *names);
        int (*compile)(nvrtc_program *program, int option_count, const char *const *options);
        int (*destroy)(nvrtc_program **program);
        const char *(*describe)(int error);
        struct nvrtc_getter {
            int (*size)(nvrtc_program *program, size_t *size);
            int (*bytes)(nvrtc_program *program, char *bytes);
        } log, cubin, ptx;
    } calls;
} nvrtc;

/* Opens $WEIR_NVRTC if that is set, and otherwise the installed one. It is never closed. */
weir_status nvrtc_open(nvrtc *out_compiler);

/* From malloc. PTX counts its NUL. */
typedef struct nvrtc_image {
    char *bytes;
    size_t size;
} nvrtc_image;

/* `source` may include "weir_device.cuh", and `out_ptx` may be NULL. The caller frees the images,
 * even after a failure. */
weir_status nvrtc_compile(const nvrtc *compiler, const char *source, uint32_t architecture,
                          nvrtc_image *out_cubin, nvrtc_image *out_ptx);

#endif
