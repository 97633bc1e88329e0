/* The table of instruction sets, and what the host adds to it. */
#include "codegen/target.h"

#include "codegen/cpu/llvm.h"
#include "runtime/base/text.h"
#include "runtime/devices.h"
#include "runtime/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB INT64_C(1024)

enum { V3 = FORMAT_FEATURE_X86_64_V3, V4 = V3 | FORMAT_FEATURE_X86_64_V4 };

/* Best first. The cache is that of a typical CPU of the level. Targets whose tiles are equally
 * wide pack weights alike, and so share them in a file. With a sixth row, NEON's tile spills. */
static const cpu_target targets[] = {
    /* name, tune, arch, features, vector bytes and registers, tile rows and vectors, L2, extras */
    {"x86-64-v4", "generic", FORMAT_ARCH_X86_64, V4, 64, 32, 6, 4, 1024 * KIB, 0, false},
    {"x86-64-v3", "generic", FORMAT_ARCH_X86_64, V3, 32, 16, 6, 2, 512 * KIB, 0, false},
    {"x86-64", "generic", FORMAT_ARCH_X86_64, 0, 16, 16, 2, 4, 256 * KIB, 0, false},
    {"aarch64", "generic", FORMAT_ARCH_AARCH64, 0, 16, 32, 5, 4, 1024 * KIB, 0, false},
};

_Static_assert(COUNT_OF(targets) <= MAX_TARGETS, "a target_list must have room for them all");

/* Virtual machines report no cache, or an absurd one. */
static int64_t plausible_or(int64_t reported, int64_t typical)
{
    return reported >= typical / 4 && reported <= typical * 16 ? reported : typical;
}

static size_t native_row(void)
{
    uint64_t features = host_features();
    size_t row = 0;
    while (row + 1 < COUNT_OF(targets) &&
           (targets[row].arch != host_arch() || targets[row].features & ~features))
        row++;
    return row;
}

cpu_target target_native(void)
{
    cpu_target target = targets[native_row()];
    target.tune = llvm_host_cpu();
    target.extensions = host_extensions();
#ifdef _SC_LEVEL2_CACHE_SIZE
    target.l2_bytes = plausible_or(sysconf(_SC_LEVEL2_CACHE_SIZE), target.l2_bytes);
#endif
    return target;
}

uint64_t target_dot_extension(const cpu_target *target, weir_dtype factors)
{
    bool is_wide = target->features & FORMAT_FEATURE_X86_64_V4;
    if (factors == WEIR_BF16)
        return is_wide ? target->extensions & FORMAT_FEATURE_AVX512_BF16 : 0;
    return target->extensions & (is_wide ? FORMAT_FEATURE_AVX512_VNNI : FORMAT_FEATURE_AVX_VNNI);
}

/* Puts the named target in its row of `chosen`. */
static weir_status choose(const char *name, size_t length, cpu_target chosen[MAX_TARGETS])
{
    if (text_equals(name, length, "native")) {
        chosen[native_row()] = target_native();
        return NULL;
    }
    for (size_t row = 0; row < COUNT_OF(targets); row++) {
        if (text_equals(name, length, targets[row].name)) {
            if (!chosen[row].name)
                chosen[row] = targets[row];
            return NULL;
        }
    }
    char known[MAX_TARGETS * (sizeof((format_variant){0}).name + 2)], *end = known;
    for (size_t row = 0; row < COUNT_OF(targets); row++)
        end = stpcpy(stpcpy(end, targets[row].name), ", ");
    return status_new(WEIR_INVALID_ARGUMENT,
                      "unknown target \"%.*s\": use native, %scuda, or a GPU's architecture such "
                      "as sm_90, or several with commas between them",
                      (int)min_i64((int64_t)length, 100), name, known);
}

static weir_status add_architecture(cuda_target *target, uint32_t architecture)
{
    if (architecture < OLDEST_ARCHITECTURE)
        return status_new(WEIR_UNSUPPORTED, "sm_%u is too old: Weir needs sm_%d or later",
                          architecture, OLDEST_ARCHITECTURE);
    uint32_t *place = target->architectures, *end = place + target->count;
    while (place < end && *place < architecture)
        place++;
    if (place < end && *place == architecture)
        return NULL;
    if (target->count == MAX_ARCHITECTURES)
        return status_new(WEIR_UNSUPPORTED, "there are more than %d GPU architectures",
                          MAX_ARCHITECTURES);
    memmove(place + 1, place, (size_t)(end - place) * sizeof *place);
    *place = architecture;
    target->count++;
    return NULL;
}

/* The number in "sm_90", or else 0. */
static uint32_t read_architecture(const char *name, size_t length)
{
    const size_t prefix = strlen("sm_");
    bool is_well_formed = strncmp(name, "sm_", prefix) == 0 && length - prefix <= 3 &&
                          strspn(name + prefix, "0123456789") == length - prefix;
    return is_well_formed ? (uint32_t)strtoul(name + prefix, NULL, 10) : 0;
}

static target_list list_chosen(target_list list, const cpu_target chosen[MAX_TARGETS])
{
    for (size_t row = 0; row < COUNT_OF(targets); row++)
        if (chosen[row].name)
            list.items[list.count++] = chosen[row];
    return list;
}

weir_status target_find(const char *name, cpu_target *out_target)
{
    cpu_target chosen[MAX_TARGETS] = {0};
    TRY(choose(name, strlen(name), chosen));
    *out_target = list_chosen((target_list){0}, chosen).items[0];
    return NULL;
}

weir_status target_list_parse(const char *names, target_list *out_list)
{
    cpu_target chosen[MAX_TARGETS] = {0};
    target_list gpus = {0};
    do {
        size_t length = strcspn(names, ",");
        uint32_t architecture = read_architecture(names, length);
        if (text_equals(names, length, "cuda"))
            gpus.has_present_gpus = true;
        else
            TRY(architecture ? add_architecture(&gpus.cuda, architecture)
                             : choose(names, length, chosen));
        names += length;
    } while (*names++);
    *out_list = list_chosen(gpus, chosen);
    return NULL;
}

weir_status target_list_add_gpus(target_list *list)
{
    uint32_t present[MAX_GPUS];
    size_t count;
    TRY(cuda_architectures(present, &count));
    for (size_t i = 0; i < count; i++) /* an old one beside a usable one is no error */
        if (present[i] >= OLDEST_ARCHITECTURE)
            TRY(add_architecture(&list->cuda, present[i]));
    list->has_present_gpus = false;
    return list->cuda.count ? NULL : add_architecture(&list->cuda, present[0]);
}

any_target target_list_variant(const target_list *list, size_t index)
{
    bool has_cuda = list->cuda.count;
    if (has_cuda && index == 0)
        return (any_target){.cuda = &list->cuda};
    return (any_target){.cpu = &list->items[index - has_cuda]};
}

weir_status target_list_check_host(const target_list *list)
{
    if (list->cuda.count)
        return NULL; /* which the loader judges */
    format_variant variants[MAX_TARGETS] = {0};
    for (size_t i = 0; i < list->count; i++)
        variants[i] = target_describe(target_list_variant(list, i));
    size_t unused;
    return host_choose_variant(variants, list->count, &unused);
}

format_variant target_describe(any_target target)
{
    if (target.cuda)
        return (format_variant){.arch = FORMAT_ARCH_CUDA, .name = "cuda"};
    format_variant variant = {.features = target.cpu->features, .arch = target.cpu->arch};
    snprintf(variant.name, sizeof variant.name, "%s", target.cpu->name);
    return variant;
}
