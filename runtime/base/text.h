/* Compares words, and counts things. */
#ifndef WEIR_RUNTIME_BASE_TEXT_H
#define WEIR_RUNTIME_BASE_TEXT_H

#include "runtime/base/arena.h"

#include <string.h>

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

/* Whether `length` bytes are exactly `word`, which may be NULL. */
static inline bool text_equals(const char *bytes, size_t length, const char *word)
{
    return word && strlen(word) == length && memcmp(bytes, word, length) == 0;
}

/* Such as "1 input" or "3 inputs". */
static inline const char *counted(arena *a, size_t count, const char *noun)
{
    return arena_printf(a, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

#endif
