/* Makes and checks guarded memory. */
#include "tests/cuda/stand_in/guarded.h"

#include <stdlib.h>
#include <string.h>

/* A margin is a huge number throughout. It differs from poison, so that a stray copy of that shows.
 */
enum { MARGIN = 1024, ALIGNMENT = 256, MARGIN_BYTE = 0xfe };

span guarded_new(size_t size)
{
    void *block;
    if (posix_memalign(&block, ALIGNMENT, size + 2 * MARGIN) != 0)
        return (span){0};
    span memory = {(char *)block + MARGIN, size};
    memset(block, MARGIN_BYTE, MARGIN);
    memset(memory.bytes, POISON, size);
    memset(memory.bytes + size, MARGIN_BYTE, MARGIN);
    ASAN_POISON_MEMORY_REGION(block, MARGIN);
    ASAN_POISON_MEMORY_REGION(memory.bytes + size, MARGIN);
    return memory;
}

static bool is_margin(const char *bytes)
{
    return bytes[0] == (char)MARGIN_BYTE && memcmp(bytes, bytes + 1, MARGIN - 1) == 0;
}

bool guarded_is_intact(span memory)
{
    return HAS_ADDRESS_SANITIZER ||
           (is_margin(memory.bytes - MARGIN) && is_margin(memory.bytes + memory.size));
}

void guarded_free(span memory)
{
    free(memory.bytes - MARGIN);
}
