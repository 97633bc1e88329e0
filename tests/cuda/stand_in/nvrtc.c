/* A stand-in for NVRTC, whose cubin is the text that it was given.
 *
 * With $WEIR_STAND_IN_RECORD naming a folder, it keeps each distinct request there for the real
 * NVRTC: the text, each header's name and text, an empty string, and the options, ending in NULs.
 */
#include "tests/cuda/stand_in/image.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* As numbered in nvrtc.h. */
enum { SUCCESS = 0, OUT_OF_MEMORY = 1, INVALID_PROGRAM = 4, INVALID_OPTION = 5 };

/* As the caller spells them, which UBSan checks. */
typedef int result;
typedef struct nvrtc_program {
    char *text, *cubin, *ptx; /* the text goes on with the rest of the request */
    size_t request_bytes;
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

static void append(program *p, const char *text)
{
    size_t bytes = strlen(text) + 1;
    char *grown = realloc(p->text, p->request_bytes + bytes);
    if (!grown)
        abort();
    memcpy(grown + p->request_bytes, text, bytes);
    p->text = grown;
    p->request_bytes += bytes;
}

static void record(const program *p, const char *folder)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%016lx", folder, XXH3_64bits(p->text, p->request_bytes));
    if (access(path, F_OK) == 0)
        return;
    FILE *file = fopen(path, "we");
    if (!file || fwrite(p->text, p->request_bytes, 1, file) != 1 || fclose(file) != 0)
        abort();
}

API(nvrtcCreateProgram, program **out_program, const char *text,
    __attribute__((unused)) const char *name, int header_count, const char *const *headers,
    const char *const *header_names)
{
    program *p = calloc(1, sizeof *p);
    if (!p)
        return OUT_OF_MEMORY;
    append(p, text);
    for (int i = 0; i < header_count; i++) {
        append(p, header_names[i]);
        append(p, headers[i]);
    }
    append(p, "");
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
    signal(SIGTERM, signal(SIGTERM, SIG_DFL)); /* as NVRTC does, losing the handler's flags */
    for (int i = 0; i < option_count; i++) {
        append(p, options[i]);
        if (strncmp(options[i], prefix, strlen(prefix)) == 0)
            architecture = strtol(options[i] + strlen(prefix), NULL, 10);
    }
    if (architecture < 75 || architecture > 121) {
        p->log = "nvrtc: error: invalid value for --gpu-architecture (-arch)\n";
        return INVALID_OPTION;
    }
    const char *folder = getenv("WEIR_STAND_IN_RECORD");
    if (folder)
        record(p, folder);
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
