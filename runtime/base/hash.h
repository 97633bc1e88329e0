/* xxHash, inlined so that nothing links against it. */
#ifndef WEIR_RUNTIME_BASE_HASH_H
#define WEIR_RUNTIME_BASE_HASH_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#endif
