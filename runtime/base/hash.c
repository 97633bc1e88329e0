/* Picks the build of XXH3 that suits this CPU. */
#include "runtime/base/hash.h"

uint64_t hash_block(const void *bytes, size_t size)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return hash_block_avx2(bytes, size);
#endif
    return XXH3_64bits(bytes, size);
}

XXH128_hash_t hash_wide(const void *bytes, size_t size)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return hash_wide_avx2(bytes, size);
#endif
    return XXH3_128bits(bytes, size);
}
