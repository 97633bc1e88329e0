/* Asks the CPU what it can run, and picks the variant of an executable that suits it. */
#include "runtime/program.h"

#include <stdio.h>

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

/* Zeros for a leaf that the CPU lacks. */
static cpuid_leaf read_leaf(unsigned number, unsigned part)
{
    cpuid_leaf leaf = {0};
    __get_cpuid_count(number, part, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

uint64_t host_features(void)
{
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe0 };
    cpuid_leaf basic = read_leaf(1, 0), structured = read_leaf(7, 0),
               extended = read_leaf(0x80000001, 0);
    if (!has_all(basic.ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT |
                                bit_CMPXCHG16B | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE |
                                bit_OSXSAVE) ||
        !has_all(structured.ebx, bit_AVX2 | bit_BMI | bit_BMI2) ||
        !has_all(extended.ecx, bit_LAHF_LM | bit_LZCNT))
        return 0;

    /* The operating system must also save the wider registers. */
    unsigned saved, unused;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    if (!has_all(saved, SAVES_YMM))
        return 0;
    bool has_v4 = has_all(saved, SAVES_ZMM) &&
                  has_all(structured.ebx,
                          bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
    return FORMAT_FEATURE_X86_64_V3 | (has_v4 ? FORMAT_FEATURE_X86_64_V4 : 0);
}

uint64_t host_extensions(void)
{
    uint64_t levels = host_features(), found = 0;
    cpuid_leaf first = read_leaf(7, 0), second = first.eax ? read_leaf(7, 1) : (cpuid_leaf){0};
    if (levels & FORMAT_FEATURE_X86_64_V3 && second.eax & bit_AVXVNNI)
        found |= FORMAT_FEATURE_AVX_VNNI;
    if (levels & FORMAT_FEATURE_X86_64_V4 && first.ecx & bit_AVX512VNNI)
        found |= FORMAT_FEATURE_AVX512_VNNI;
    if (levels & FORMAT_FEATURE_X86_64_V4 && second.eax & bit_AVX512BF16)
        found |= FORMAT_FEATURE_AVX512_BF16;
    return found;
}

format_arch host_arch(void)
{
    return FORMAT_ARCH_X86_64;
}

#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__

/* NEON is part of the baseline. */
uint64_t host_features(void)
{
    return 0;
}

uint64_t host_extensions(void)
{
    return 0;
}

format_arch host_arch(void)
{
    return FORMAT_ARCH_AARCH64;
}

#else
#error "Weir runs on x86-64 and on little-endian AArch64"
#endif

/* What the variant needs and this machine lacks, or NULL. */
static const char *find_lack(const format_variant *variant, uint64_t features)
{
    uint64_t missing = variant->features & ~(features | FORMAT_FEATURE_CALLS);
    if (variant->arch == FORMAT_ARCH_CUDA)
        return missing ? "a newer Weir" : "a GPU";
    if (variant->arch != host_arch())
        return "a CPU of another architecture";

    static const struct {
        uint64_t bit;
        const char *name;
    } known[] = {
        {FORMAT_FEATURE_X86_64_V4, "AVX-512"},        {FORMAT_FEATURE_X86_64_V3, "AVX2"},
        {FORMAT_FEATURE_AVX512_VNNI, "AVX-512 VNNI"}, {FORMAT_FEATURE_AVX_VNNI, "AVX-VNNI"},
        {FORMAT_FEATURE_AVX512_BF16, "AVX-512 BF16"},
    };
    const char *first = NULL;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (!first && missing & known[i].bit)
            first = known[i].name;
        missing &= ~known[i].bit;
    }
    return missing ? "a newer Weir" : first;
}

static const char *best_target(uint64_t features)
{
    if (host_arch() == FORMAT_ARCH_AARCH64)
        return "aarch64";
    if (features & FORMAT_FEATURE_X86_64_V4)
        return "x86-64-v4";
    return features & FORMAT_FEATURE_X86_64_V3 ? "x86-64-v3" : "x86-64";
}

weir_status host_choose_variant(const format_variant *variants, size_t count, size_t *out_index)
{
    uint64_t features = host_features();
    char reasons[512] = "";
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        /* Each question to a virtual CPU takes microseconds. */
        bool needs_more = variants[i].features & ~(features | FORMAT_FEATURE_CALLS);
        const char *lack = find_lack(&variants[i], features | (needs_more ? host_extensions() : 0));
        if (!lack) {
            *out_index = i;
            return NULL;
        }
        if (length < sizeof reasons)
            length += (size_t)snprintf(reasons + length, sizeof reasons - length, "%s%.*s needs %s",
                                       i ? ", and " : "", (int)sizeof variants[i].name,
                                       variants[i].name, lack);
    }
    return status_new(WEIR_UNSUPPORTED,
                      "this machine runs none of the program's targets: %s\n"
                      "  compile the model with %s among its targets",
                      reasons, best_target(features));
}
