/* Finds NVRTC, and calls it. */
#include "codegen/cuda/nvrtc.h"

#include "codegen/compiler_gate.h"
#include "codegen/cuda/shield.h"
#include "runtime/base/base.h"
#include "runtime/base/resident.h"

#include <dlfcn.h>
#include <linux/limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OUT_OF_MEMORY = 1, INVALID_OPTION = 5, LONGEST_LOG = 2000 };

static const unsigned char device_header[] = {
#include "weir_device.inc"
    0};

/* ---- Opening ------------------------------------------------------------------------------ */

static const char *const usual_paths[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so",
                                          "/usr/local/cuda/lib64/libnvrtc.so"};

/* In the order of the members of `calls`. */
static const char *const symbols[] = {
    "nvrtcVersion",        "nvrtcCreateProgram",     "nvrtcCompileProgram", "nvrtcDestroyProgram",
    "nvrtcGetErrorString", "nvrtcGetProgramLogSize", "nvrtcGetProgramLog",  "nvrtcGetCUBINSize",
    "nvrtcGetCUBIN",       "nvrtcGetPTXSize",        "nvrtcGetPTX"};

static void *open_library(const char *path)
{
    library_opener *opener = resident_find_dlopen();
    return opener ? opener(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE) : NULL;
}

static weir_status find_library(nvrtc *compiler, void **out_library)
{
    const char *chosen = secure_getenv("WEIR_NVRTC");
    bool is_chosen = chosen && *chosen;
    for (size_t i = 0; i < (is_chosen ? 1 : COUNT_OF(usual_paths)); i++) {
        compiler->path = is_chosen ? chosen : usual_paths[i];
        if ((*out_library = open_library(compiler->path)))
            return NULL;
    }
    if (is_chosen)
        return status_new(WEIR_UNSUPPORTED, "cannot load NVRTC from $WEIR_NVRTC: %s", dlerror());
    return status_new(WEIR_UNSUPPORTED,
                      "compiling for CUDA needs NVRTC, and libnvrtc.so was not found: install the "
                      "CUDA toolkit, 12 or later, or set WEIR_NVRTC to the library's path");
}

/* NVRTC asks for this by name alone, which fails when its folder is not on the loader's path. */
static void open_builtins(const nvrtc *compiler)
{
    const char *slash = strrchr(compiler->path, '/');
    char path[PATH_MAX];
    if (slash &&
        snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d",
                 (int)(slash - compiler->path), compiler->path, compiler->major,
                 compiler->minor) < (int)sizeof path &&
        !open_library(path))
        dlerror(); /* so that the host does not find our error */
}

static weir_status open_inside_gate(nvrtc *compiler)
{
    void *library = NULL, *functions[COUNT_OF(symbols)];
    _Static_assert(sizeof functions == sizeof compiler->calls, "one symbol for each call");
    TRY(find_library(compiler, &library));
    compiler_note_library();
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        if (!(functions[i] = dlsym(library, symbols[i])))
            return status_new(WEIR_UNSUPPORTED, "%s has no %s: Weir needs NVRTC 12 or later",
                              compiler->path, symbols[i]);
    memcpy(&compiler->calls, (const void *)functions, sizeof functions);
    compiler->calls.version(&compiler->major, &compiler->minor);
    open_builtins(compiler);
    shield_filter_library(library);
    return NULL;
}

weir_status nvrtc_open(nvrtc *out_compiler)
{
    *out_compiler = (nvrtc){0};
    TRY(compiler_enter());
    weir_status status = open_inside_gate(out_compiler);
    compiler_leave();
    return status;
}

/* ---- Compiling ---------------------------------------------------------------------------- */

static int fetch(nvrtc_program *program, struct nvrtc_getter getter, nvrtc_image *out_image)
{
    int error = getter.size(program, &out_image->size);
    if (error)
        return error;
    out_image->bytes = calloc(out_image->size + 1, 1);
    return out_image->bytes ? getter.bytes(program, out_image->bytes) : OUT_OF_MEMORY;
}

static weir_status explain(const nvrtc *compiler, nvrtc_program *program, int error,
                           uint32_t architecture)
{
    if (error == OUT_OF_MEMORY)
        return status_out_of_memory();
    nvrtc_image log = {0};
    bool has_log = program && !fetch(program, compiler->calls.log, &log);
    char said[LONGEST_LOG + 1];
    snprintf(said, sizeof said, "%s",
             has_log && *log.bytes ? log.bytes : compiler->calls.describe(error));
    weir_status status = status_new(error == INVALID_OPTION ? WEIR_UNSUPPORTED : WEIR_INTERNAL,
                                    "NVRTC %d.%d cannot compile for sm_%u: ", compiler->major,
                                    compiler->minor, architecture);
    free(log.bytes);
    return status_append(status, said);
}

weir_status nvrtc_compile(const nvrtc *compiler, const char *source, uint32_t architecture,
                          nvrtc_image *out_cubin, nvrtc_image *out_ptx)
{
    char target[32];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%u", architecture);
    /* The kernel IR says which operations are fused. And from 12.9 NVRTC has a cache of its own,
     * for which it starts the driver, after which a forked child could not use CUDA. */
    const char *options[] = {target, "--fmad=false", "--disable-warnings", "--no-cache"};
    bool has_cache = compiler->major * 100 + compiler->minor >= 1209;

    TRY(compiler_enter());
    shield_thread(true);
    nvrtc_program *program = NULL;
    int error = compiler->calls.create(&program, source, "weir.cu", 1,
                                       &(const char *){(const char *)device_header},
                                       &(const char *){"weir_device.cuh"});
    if (!error)
        error = compiler->calls.compile(program, (int)COUNT_OF(options) - !has_cache, options);
    if (!error)
        error = fetch(program, compiler->calls.cubin, out_cubin);
    if (!error && out_ptx)
        error = fetch(program, compiler->calls.ptx, out_ptx);
    weir_status status = error ? explain(compiler, program, error, architecture) : NULL;
    if (program)
        compiler->calls.destroy(&program);
    shield_thread(false);
    compiler_leave();
    return status;
}
