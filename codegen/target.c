/* The table of instruction sets, and what the host adds to it. */
#include "codegen/target.h"

#include "codegen/cpu/llvm.h"
#include "runtime/format.h"
#include "runtime/program.h"

#include <string.h>
#include <unistd.h>

#define KIB INT64_C(1024)

enum { V3 = FORMAT_FEATURE_X86_64_V3, V4 = V3 | FORMAT_FEATURE_X86_64_V4 };

/* Each runs wherever the next does. The caches are those of a typical CPU of the level. */
static const cpu_target targets[] = {
    /* name, tune, features, vector bytes and registers, tile rows and vectors, L1, L2 */
    {"x86-64", "generic", 0, 16, 16, 4, 2, 32 * KIB, 256 * KIB},
    {"x86-64-v3", "generic", V3, 32, 16, 6, 2, 32 * KIB, 512 * KIB},
    {"x86-64-v4", "generic", V4, 64, 32, 6, 4, 32 * KIB, 1024 * KIB},
};

/* Virtual machines report no cache, or an absurd one. */
static int64_t plausible_or(int64_t reported, int64_t typical)
{
    return reported >= typical / 4 && reported <= typical * 16 ? reported : typical;
}

static cpu_target native_target(void)
{
    size_t best = COUNT_OF(targets) - 1;
    while (targets[best].features & ~host_features())
        best--;

    cpu_target target = targets[best];
    target.tune = llvm_host_cpu();
#ifdef _SC_LEVEL1_DCACHE_SIZE
    target.l1_bytes = plausible_or(sysconf(_SC_LEVEL1_DCACHE_SIZE), target.l1_bytes);
    target.l2_bytes = plausible_or(sysconf(_SC_LEVEL2_CACHE_SIZE), target.l2_bytes);
#endif
    return target;
}

weir_status target_find(const char *name, cpu_target *out_target)
{
    if (strcmp(name, "native") == 0) {
        *out_target = native_target();
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (strcmp(name, targets[i].name) == 0) {
            *out_target = targets[i];
            return NULL;
        }
    }
    return status_new(WEIR_INVALID_ARGUMENT,
                      "unknown target \"%s\": use native, x86-64, x86-64-v3 or x86-64-v4", name);
}
