/* XXH3 built for AVX2, with which it outruns memory, so that wider vectors would add nothing. */
#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif

#define XXH_VECTOR XXH_AVX2
#include "runtime/base/hash.h"

uint64_t hash_block_avx2(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

XXH128_hash_t hash_wide_avx2(const void *bytes, size_t size)
{
    return XXH3_128bits(bytes, size);
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
