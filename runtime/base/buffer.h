/* A growable run of bytes or text, in an arena. */
#ifndef WEIR_RUNTIME_BASE_BUFFER_H
#define WEIR_RUNTIME_BASE_BUFFER_H

#include "runtime/base/arena.h"

/* Start one as {.arena = a}. Once anything is appended, a NUL follows the bytes. */
typedef struct buffer {
    arena *arena;
    char *bytes;
    size_t size, capacity;
} buffer;

/* Appends zeros and returns where they start, which stays valid until the next append. */
char *buffer_extend(buffer *b, size_t size);
void buffer_append(buffer *b, const void *bytes, size_t size);
void buffer_printf(buffer *b, const char *format, ...) PRINTF_LIKE(2, 3);

static inline const char *buffer_text(const buffer *b)
{
    return b->bytes ? b->bytes : "";
}

#endif
