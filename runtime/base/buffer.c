/* A growable run of bytes or text. */
#include "runtime/base/buffer.h"

#include "runtime/base/plain_format.h"

#include <string.h>

char *buffer_extend(buffer *b, size_t size)
{
    if (size > PTRDIFF_MAX / 4)
        arena_exhausted();
    if (b->size + size >= b->capacity) {
        size_t capacity = 2 * (b->size + size) + 32;
        char *larger = arena_alloc(b->arena, capacity, 1);
        if (b->size)
            memcpy(larger, b->bytes, b->size);
        b->bytes = larger;
        b->capacity = capacity;
    }
    char *start = memset(b->bytes + b->size, 0, size + 1);
    b->size += size;
    return start;
}

void buffer_append(buffer *b, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_extend(b, size), bytes, size);
}

void buffer_printf(buffer *b, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = plain_format(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        arena_exhausted();

    char *start = buffer_extend(b, (size_t)length);
    va_start(arguments, format);
    plain_format(start, (size_t)length + 1, format, arguments);
    va_end(arguments);
}
