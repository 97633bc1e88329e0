/* Runs the C compiler of this build on a module's text, with the build's sanitizers, and keeps the
 * results in the build's folder under a hash of all that went into them. */
#include "tests/cuda/stand_in/host_compiler.h"

#include "tests/cuda/stand_in/guarded.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Optimising takes longer than the kernels of most tests run. */
static const char *optimization_flag(void)
{
    const char *asked = getenv("WEIR_STAND_IN_OPTIMIZE");
    return asked && *asked ? "-O1" : "-O0";
}

static bool run_compiler(const char *optimization, const char *source, const char *library)
{
    // clang-format off
    const char *arguments[] = {
        STAND_IN_COMPILER, optimization, "-pipe", "-std=gnu17", "-I", STAND_IN_HEADERS,
#ifdef __x86_64__
        "-march=native", "-mno-avx512f", "-fcf-protection=none",
#endif
        "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing",
        "-fno-asynchronous-unwind-tables", "-Wno-overflow", "-Wno-tautological-compare",
        "-Werror=implicit-function-declaration",
        "-fno-sanitize-recover=all",
#if HAS_ADDRESS_SANITIZER
        "-fsanitize=address,undefined", "-fno-sanitize=pointer-overflow", "-g1",
#ifdef __clang__
        "-fsanitize-address-use-after-return=never",
#endif
#else
        "-fsanitize=alignment",
#endif
        "-shared", "-fPIC", "-fvisibility=hidden", "-nostdlib", "-o", library, source,
        "-lm", "-lgcc",
        NULL};
    // clang-format on
    pid_t child;
    int status;
    if (posix_spawn(&child, arguments[0], NULL, NULL, (char **)arguments, environ) != 0)
        return false;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return false;
    return status == 0;
}

/* Through files of this thread's own, so that any number of processes may share the folder. */
static bool build(const char *text, const char *optimization, const char *stem)
{
    char source[PATH_MAX], library[PATH_MAX], temporary[PATH_MAX];
    snprintf(source, sizeof source, "%s.c", stem);
    snprintf(library, sizeof library, "%s.so", stem);
    snprintf(temporary, sizeof temporary, "%s.%d", stem, gettid());
    mkdir(STAND_IN_CACHE, 0777);
    FILE *file = fopen(temporary, "we");
    if (!file)
        return false;
    bool is_written = fputs(text, file) >= 0;
    return fclose(file) == 0 && is_written && rename(temporary, source) == 0 &&
           run_compiler(optimization, source, temporary) && rename(temporary, library) == 0;
}

void *compile_for_host(const char *text)
{
    const char *optimization = optimization_flag();
    XXH128_hash_t hash = XXH3_128bits_withSeed(
        text, strlen(text), XXH3_64bits(optimization, strlen(optimization)) ^ STAND_IN_RECIPE);
    char stem[sizeof STAND_IN_CACHE + 40], library[PATH_MAX];
    snprintf(stem, sizeof stem, "%s/%016lx%016lx", STAND_IN_CACHE, hash.high64, hash.low64);
    snprintf(library, sizeof library, "%s.so", stem);
    if (access(library, R_OK) != 0 && !build(text, optimization, stem)) {
        fprintf(stderr, "stand-in driver: cannot compile %s.c\n", stem);
        return NULL;
    }
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        fprintf(stderr, "stand-in driver: %s\n", dlerror());
    return handle;
}
