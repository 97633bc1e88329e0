/* Memory for kernels: full of poison, between two margins that nothing may touch. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_GUARDED_H
#define WEIR_TESTS_CUDA_STAND_IN_GUARDED_H

#include <stdbool.h>
#include <stddef.h>

#if defined(__SANITIZE_ADDRESS__)
#define HAS_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#define HAS_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#else
#define HAS_ADDRESS_SANITIZER 0
#endif

#if HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

/* A NaN of every floating type. */
enum { POISON = 0xff };

typedef struct {
    char *bytes;
    size_t size;
} span;

/* Aligned to 256 bytes. The bytes are NULL if the host has too few. */
span guarded_new(size_t size);

/* Whether the margins are as they were made. AddressSanitizer catches the access itself. */
bool guarded_is_intact(span memory);

void guarded_free(span memory);

static inline bool span_holds(span memory, const char *address, size_t size)
{
    size_t offset = (size_t)address - (size_t)memory.bytes;
    return offset <= memory.size && size <= memory.size - offset;
}

#endif
