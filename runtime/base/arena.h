/* Memory for the compiler: trees of arenas that are freed whole.
 *
 * Allocation never returns NULL. When memory runs out it jumps to the innermost arena_guard of
 * this thread, so code under a guard needs no checks, but must hand every other resource to
 * arena_defer before it allocates again. An arena tree belongs to one thread at a time. */
#ifndef WEIR_RUNTIME_BASE_ARENA_H
#define WEIR_RUNTIME_BASE_ARENA_H

#include "runtime/base/status.h"

typedef struct arena arena;

/* Runs `body`, and returns its status or WEIR_OUT_OF_MEMORY. Every public entry that uses an
 * arena goes through this, so it also sets the default floating-point mode for the time being: the
 * caller's must not change how constants fold. */
weir_status arena_guard(weir_status (*body)(void *context), void *context);

/* Jumps to the innermost guard, for an allocation that failed elsewhere. */
_Noreturn void arena_exhausted(void);

/* Needs no guard, and returns NULL without memory. */
arena *arena_new_root(void);

/* Freed with `parent`, unless it is freed first. */
__attribute__((returns_nonnull)) arena *arena_new(arena *parent);

/* Frees the children, runs the deferred calls newest first, then frees the memory. */
void arena_free(arena *a);

/* Zeroed, and aligned to 16 bytes. */
__attribute__((returns_nonnull)) void *arena_alloc(arena *a, size_t count, size_t size);
__attribute__((returns_nonnull)) void *arena_copy(arena *a, const void *items, size_t count,
                                                  size_t size);
__attribute__((returns_nonnull)) char *arena_printf(arena *a, const char *format, ...)
    PRINTF_LIKE(2, 3);
__attribute__((returns_nonnull)) char *arena_printf_v(arena *a, const char *format,
                                                      va_list arguments) PRINTF_LIKE(2, 0);

/* Calls release(resource) when the arena is freed, or at once if memory has run out. */
void arena_defer(arena *a, void (*release)(void *resource), void *resource);

#define ARENA_NEW(a, type) ((type *)arena_alloc(a, 1, sizeof(type)))
#define ARENA_ARRAY(a, type, count) ((type *)arena_alloc(a, count, sizeof(type)))
#define ARENA_COPY(a, type, items, count) ((type *)arena_copy(a, items, count, sizeof(type)))

/* A growable array. Zeroed means empty. */
#define VEC(type)               \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Just past the last. An empty array may be NULL, to which C does not even let 0 be added. */
#define VEC_END(vec) ((vec)->count ? (vec)->items + (vec)->count : (vec)->items)

/* The value may itself push to the same array. */
#define VEC_PUSH(a, vec, ...)                                                            \
    do {                                                                                 \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                 \
        if ((vec)->count == (vec)->capacity)                                             \
            (vec)->items = (__typeof__((vec)->items))arena_grow(                         \
                a, (void *)(vec)->items, &(vec)->capacity, sizeof(__typeof__(pushed_))); \
        (vec)->items[(vec)->count++] = pushed_;                                          \
    } while (0)

/* Returns a copy of a full array with twice the room. */
__attribute__((returns_nonnull)) void *arena_grow(arena *a, void *items, size_t *capacity,
                                                  size_t size);

#endif
