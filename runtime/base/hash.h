/* xxHash, inlined so that nothing links against it. */
#ifndef WEIR_RUNTIME_BASE_HASH_H
#define WEIR_RUNTIME_BASE_HASH_H

#define XXH_INLINE_ALL
#include <stdint.h>
#include <xxhash.h>

/* XXH3_64bits for long inputs, at the best speed that this CPU allows. */
uint64_t hash_block(const void *bytes, size_t size);

/* The same for XXH3_128bits. */
XXH128_hash_t hash_wide(const void *bytes, size_t size);

/* For those two alone. */
uint64_t hash_block_avx2(const void *bytes, size_t size);
XXH128_hash_t hash_wide_avx2(const void *bytes, size_t size);

#endif
