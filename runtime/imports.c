/* The C library functions that kernels may call. Files name them, so none may ever be removed. */
#include "runtime/program.h"

#include <math.h>
#include <string.h>

typedef void any_function(void);

// clang-format off
#define IMPORT(name) {#name, (any_function *)(name)}
// clang-format on
#define IMPORT_MATH(name) IMPORT(name), IMPORT(name##f)

static const struct {
    const char *name;
    any_function *function;
} imports[] = {
    IMPORT(memcpy),     IMPORT(memmove),    IMPORT(memset),         IMPORT_MATH(exp),
    IMPORT_MATH(log),   IMPORT_MATH(log1p), IMPORT_MATH(sin),       IMPORT_MATH(cos),
    IMPORT_MATH(atan2), IMPORT_MATH(tanh),  IMPORT_MATH(erf),       IMPORT_MATH(pow),
    IMPORT_MATH(fmod),  IMPORT_MATH(floor), IMPORT_MATH(roundeven), IMPORT_MATH(nearbyint),
    IMPORT_MATH(rint),  IMPORT_MATH(sqrt),  IMPORT_MATH(trunc),
};

any_function *runtime_import(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(imports); i++)
        if (strcmp(imports[i].name, name) == 0)
            return imports[i].function;
    return NULL;
}
