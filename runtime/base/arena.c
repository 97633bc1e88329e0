/* Trees of bump allocators, and the jump that reports exhaustion. */
#include "runtime/base/arena.h"

#include "runtime/base/float_mode.h"
#include "runtime/base/plain_format.h"

#include <assert.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* Under AddressSanitizer every allocation is a block of its own, so that overruns show. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SEPARATE_ALLOCATIONS
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(SEPARATE_ALLOCATIONS)
enum { SHARED_BLOCK_BYTES = 0 };
#else
enum { SHARED_BLOCK_BYTES = 16384 };
#endif

enum { ALIGNMENT = 16 };

typedef struct block {
    struct block *older;
    alignas(ALIGNMENT) char bytes[];
} block;

typedef struct deferred {
    struct deferred *older;
    void (*release)(void *resource);
    void *resource;
} deferred;

struct arena {
    arena *first_child, *next_sibling;
    arena **link; /* what points at this arena in its parent's list */
    block *blocks;
    deferred *deferred;
    char *unused;
    size_t unused_bytes;
};

static _Thread_local jmp_buf *innermost_guard;

static weir_status catch_exhaustion(weir_status (*body)(void *context), void *context)
{
    jmp_buf guard;
    jmp_buf *outer = innermost_guard;
    if (setjmp(guard)) {
        innermost_guard = outer;
        return status_out_of_memory();
    }
    innermost_guard = &guard;
    weir_status status = body(context);
    innermost_guard = outer;
    return status;
}

weir_status arena_guard(weir_status (*body)(void *context), void *context)
{
    unsigned mode = host_reset_float_mode();
    weir_status status = catch_exhaustion(body, context);
    host_restore_float_mode(mode);
    return status;
}

_Noreturn void arena_exhausted(void)
{
    assert(innermost_guard);
    longjmp(*innermost_guard, 1);
}

arena *arena_new_root(void)
{
    return calloc(1, sizeof(arena));
}

arena *arena_new(arena *parent)
{
    arena *child = arena_new_root();
    if (!child)
        arena_exhausted();
    child->link = &parent->first_child;
    child->next_sibling = parent->first_child;
    if (child->next_sibling)
        child->next_sibling->link = &child->next_sibling;
    parent->first_child = child;
    return child;
}

static void free_tree(arena *a)
{
    for (arena *child = a->first_child, *next; child; child = next) {
        next = child->next_sibling;
        free_tree(child);
    }
    for (deferred *call = a->deferred, *older; call; call = older) {
        older = call->older;
        call->release(call->resource);
        free(call);
    }
    for (block *b = a->blocks, *older; b; b = older) {
        older = b->older;
        free(b);
    }
    free(a);
}

void arena_free(arena *a)
{
    if (!a)
        return;
    if (a->link)
        *a->link = a->next_sibling;
    if (a->next_sibling)
        a->next_sibling->link = a->link;
    free_tree(a);
}

static char *add_block(arena *a, size_t bytes)
{
    block *b = calloc(1, sizeof *b + bytes);
    if (!b)
        arena_exhausted();
    b->older = a->blocks;
    a->blocks = b;
    return b->bytes;
}

void *arena_alloc(arena *a, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        arena_exhausted();
    if (bytes + 1 > SHARED_BLOCK_BYTES / 4)
        return add_block(a, bytes);

    bytes = align_up(bytes ? bytes : 1, ALIGNMENT);
    if (bytes > a->unused_bytes) {
        a->unused = add_block(a, SHARED_BLOCK_BYTES);
        a->unused_bytes = SHARED_BLOCK_BYTES;
    }
    a->unused += bytes;
    a->unused_bytes -= bytes;
    return a->unused - bytes;
}

void *arena_copy(arena *a, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(a, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

void *arena_grow(arena *a, void *items, size_t *capacity, size_t size)
{
    size_t larger = *capacity ? 2 * *capacity : 4;
    void *copy = arena_alloc(a, larger, size);
    if (*capacity)
        memcpy(copy, items, *capacity * size);
    *capacity = larger;
    return copy;
}

char *arena_printf_v(arena *a, const char *format, va_list arguments)
{
    int length = plain_format(NULL, 0, format, arguments);
    if (length < 0)
        arena_exhausted();
    char *string = arena_alloc(a, (size_t)length + 1, 1);
    plain_format(string, (size_t)length + 1, format, arguments);
    return string;
}

char *arena_printf(arena *a, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *string = arena_printf_v(a, format, arguments);
    va_end(arguments);
    return string;
}

void arena_defer(arena *a, void (*release)(void *resource), void *resource)
{
    deferred *call = malloc(sizeof *call);
    if (!call) {
        release(resource);
        arena_exhausted();
    }
    *call = (deferred){a->deferred, release, resource};
    a->deferred = call;
}
