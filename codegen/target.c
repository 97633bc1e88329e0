/* The table of instruction sets, and what the host adds to it. */
#include "codegen/target.h"

#include "codegen/cpu/llvm.h"
#include "runtime/program.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KIB INT64_C(1024)

enum { V3 = FORMAT_FEATURE_X86_64_V3, V4 = V3 | FORMAT_FEATURE_X86_64_V4 };

/* Best first. The cache is that of a typical CPU of the level. Targets whose tiles are equally
 * wide pack weights alike, and so share them in a file. With a sixth row, NEON's tile spills. */
static const cpu_target targets[MAX_TARGETS] = {
    /* name, tune, arch, features, vector bytes and registers, tile rows and vectors, L2 */
    {"x86-64-v4", "generic", FORMAT_ARCH_X86_64, V4, 64, 32, 6, 4, 1024 * KIB},
    {"x86-64-v3", "generic", FORMAT_ARCH_X86_64, V3, 32, 16, 6, 2, 512 * KIB},
    {"x86-64", "generic", FORMAT_ARCH_X86_64, 0, 16, 16, 2, 4, 256 * KIB},
    {"aarch64", "generic", FORMAT_ARCH_AARCH64, 0, 16, 32, 5, 4, 1024 * KIB},
};

/* Virtual machines report no cache, or an absurd one. */
static int64_t plausible_or(int64_t reported, int64_t typical)
{
    return reported >= typical / 4 && reported <= typical * 16 ? reported : typical;
}

static size_t native_row(void)
{
    uint64_t features = host_features();
    size_t row = 0;
    while (row + 1 < MAX_TARGETS &&
           (targets[row].arch != host_arch() || targets[row].features & ~features))
        row++;
    return row;
}

cpu_target target_native(void)
{
    cpu_target target = targets[native_row()];
    target.tune = llvm_host_cpu();
#ifdef _SC_LEVEL2_CACHE_SIZE
    target.l2_bytes = plausible_or(sysconf(_SC_LEVEL2_CACHE_SIZE), target.l2_bytes);
#endif
    return target;
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && memcmp(text, word, length) == 0;
}

/* Puts the named target in its row of `chosen`. */
static weir_status choose(const char *name, size_t length, cpu_target chosen[MAX_TARGETS])
{
    if (is_word(name, length, "native")) {
        chosen[native_row()] = target_native();
        return NULL;
    }
    for (size_t row = 0; row < MAX_TARGETS; row++) {
        if (is_word(name, length, targets[row].name)) {
            if (!chosen[row].name)
                chosen[row] = targets[row];
            return NULL;
        }
    }
    return status_new(WEIR_INVALID_ARGUMENT,
                      "unknown target \"%.*s\": use native, x86-64, x86-64-v3, x86-64-v4 or "
                      "aarch64, or several with commas between them",
                      (int)min_i64((int64_t)length, 100), name);
}

static target_list list_chosen(const cpu_target chosen[MAX_TARGETS])
{
    target_list list = {0};
    for (size_t row = 0; row < MAX_TARGETS; row++)
        if (chosen[row].name)
            list.items[list.count++] = chosen[row];
    return list;
}

weir_status target_find(const char *name, cpu_target *out_target)
{
    cpu_target chosen[MAX_TARGETS] = {0};
    TRY(choose(name, strlen(name), chosen));
    *out_target = list_chosen(chosen).items[0];
    return NULL;
}

weir_status target_list_parse(const char *names, target_list *out_list)
{
    cpu_target chosen[MAX_TARGETS] = {0};
    do {
        size_t length = strcspn(names, ",");
        TRY(choose(names, length, chosen));
        names += length;
    } while (*names++);
    *out_list = list_chosen(chosen);
    return NULL;
}

weir_status target_list_check_host(const target_list *list)
{
    format_variant variants[MAX_TARGETS] = {0};
    for (size_t i = 0; i < list->count; i++)
        variants[i] = target_describe(&list->items[i]);
    size_t unused;
    return host_choose_variant(variants, list->count, &unused);
}

format_variant target_describe(const cpu_target *target)
{
    format_variant variant = {.features = target->features, .arch = target->arch};
    snprintf(variant.name, sizeof variant.name, "%s", target->name);
    return variant;
}
