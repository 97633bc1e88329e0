/* A stand-in for NVRTC, whose cubin is the text that it was given. */
#include "tests/cuda/stand_in/image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* As numbered in nvrtc.h. */
typedef enum { SUCCESS, OUT_OF_MEMORY, INVALID_PROGRAM = 4, INVALID_OPTION } result;

typedef struct {
    char *text, *cubin, *ptx;
    const char *log;
} program;

#define API(name, ...)                                               \
    __attribute__((visibility("default"))) result name(__VA_ARGS__); \
    result name(__VA_ARGS__)

/* No real one has this version, so that no cache mistakes the one's work for the other's. */
API(nvrtcVersion, int *major, int *minor)
{
    *major = 99;
    *minor = 0;
    return SUCCESS;
}

API(nvrtcCreateProgram, program **out_program, const char *text,
    __attribute__((unused)) const char *name, __attribute__((unused)) int header_count,
    __attribute__((unused)) const char *const *headers,
    __attribute__((unused)) const char *const *header_names)
{
    program *p = calloc(1, sizeof *p);
    if (!p || !(p->text = strdup(text))) {
        free(p);
        return OUT_OF_MEMORY;
    }
    p->log = "";
    *out_program = p;
    return SUCCESS;
}

API(nvrtcDestroyProgram, program **p)
{
    if (!*p)
        return INVALID_PROGRAM;
    free((*p)->text);
    free((*p)->cubin);
    free((*p)->ptx);
    free(*p);
    *p = NULL;
    return SUCCESS;
}

static char *image_of(const char *mark, long architecture, const char *text)
{
    char *image;
    return asprintf(&image, "%s%ld\n%s", mark, architecture, text) < 0 ? NULL : image;
}

API(nvrtcCompileProgram, program *p, int option_count, const char *const *options)
{
    static const char prefix[] = "--gpu-architecture=sm_";
    long architecture = 0;
    for (int i = 0; i < option_count; i++)
        if (strncmp(options[i], prefix, strlen(prefix)) == 0)
            architecture = strtol(options[i] + strlen(prefix), NULL, 10);
    if (architecture < 75 || architecture > 121) {
        p->log = "nvrtc: error: invalid value for --gpu-architecture (-arch)\n";
        return INVALID_OPTION;
    }
    free(p->cubin);
    free(p->ptx);
    p->cubin = image_of(CUBIN_MARK, architecture, p->text);
    p->ptx = image_of(PTX_MARK, architecture, p->text);
    return p->cubin && p->ptx ? SUCCESS : OUT_OF_MEMORY;
}

/* A size counts the NUL. */
#define GETTERS(name, member)                                \
    API(name##Size, program *p, size_t *out_size)            \
    {                                                        \
        *out_size = p->member ? strlen(p->member) + 1 : 0;   \
        return p->member ? SUCCESS : INVALID_PROGRAM;        \
    }                                                        \
    API(name, program *p, char *out_bytes)                   \
    {                                                        \
        if (!p->member)                                      \
            return INVALID_PROGRAM;                          \
        memcpy(out_bytes, p->member, strlen(p->member) + 1); \
        return SUCCESS;                                      \
    }

GETTERS(nvrtcGetProgramLog, log)
GETTERS(nvrtcGetCUBIN, cubin)
GETTERS(nvrtcGetPTX, ptx)

__attribute__((visibility("default"))) const char *nvrtcGetErrorString(result code);
const char *nvrtcGetErrorString(result code)
{
    return code == SUCCESS           ? "NVRTC_SUCCESS"
           : code == OUT_OF_MEMORY   ? "NVRTC_ERROR_OUT_OF_MEMORY"
           : code == INVALID_PROGRAM ? "NVRTC_ERROR_INVALID_PROGRAM"
                                     : "NVRTC_ERROR_INVALID_OPTION";
}
