/* Atomic words, a stack and an event count: all of Concurrency Kit that Weir uses.
 *
 * The sanitizers cannot see ck's assembly, so each operation also tells them what it does. A load
 * or store is relaxed unless its name says otherwise. Every update (add, swap, replace) both
 * releases and acquires. */
#ifndef WEIR_RUNTIME_BASE_SYNC_H
#define WEIR_RUNTIME_BASE_SYNC_H

#include "runtime/base/base.h"

#include <ck_ec.h>
#include <ck_pr.h>
#include <ck_stack.h>

/* ck's headers are made for one architecture. With those of x86-64, every fence would vanish. */
#if defined(__aarch64__) && !defined(CK_MD_RMO)
#error "Concurrency Kit's headers are for another architecture"
#endif

#ifdef __has_feature
#define HAS_FEATURE(name) __has_feature(name)
#else
#define HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_THREAD__) || HAS_FEATURE(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define WEIR_TSAN 1
#define TSAN_RELEASE(address) __tsan_release((void *)(address))
#define TSAN_ACQUIRE(address) __tsan_acquire((void *)(address))
#else
#define WEIR_TSAN 0
#define TSAN_RELEASE(address) ((void)(address))
#define TSAN_ACQUIRE(address) ((void)(address))
#endif

#if WEIR_TSAN || defined(__SANITIZE_ADDRESS__) || HAS_FEATURE(address_sanitizer)
#define WEIR_SANITIZED 1
/* Tests set this, to delay or stop the thread before each of its atomic operations. */
extern _Thread_local void (*sync_interruption)(void);
#define CHECK_IS_LIVE(address)                            \
    ((sync_interruption ? sync_interruption() : (void)0), \
     (void)__atomic_load_n(address, __ATOMIC_RELAXED))
#else
#define WEIR_SANITIZED 0
#define CHECK_IS_LIVE(address) ((void)(address))
#endif

/* Starts a member on a cache line of its own. */
enum { CACHE_LINE = 64 };
#define OWN_LINE _Alignas(CACHE_LINE)

static inline void sync_before_release(const void *address)
{
    ck_pr_fence_release();
    TSAN_RELEASE(address);
}

static inline void sync_after_acquire(const void *address)
{
    ck_pr_fence_acquire();
    TSAN_ACQUIRE(address);
}

/* Keeps the update before it ahead of the loads after it. When two threads each update one word
 * and then load the other's, at least one of them sees both. */
static inline void sync_fence_after_update(void)
{
    ck_pr_fence_atomic_load();
}

/* One turn of a spinning loop. On AArch64, ck's does nothing, and `yield` takes no time. */
static inline void sync_pause(void)
{
#ifdef __aarch64__
    __asm__ volatile("isb" : : : "memory");
#else
    ck_pr_stall();
#endif
}

/* ---- Words -------------------------------------------------------------------------------- */

typedef struct {
    uint64_t value;
} atomic_word;

static inline uint64_t sync_load(const atomic_word *word)
{
    CHECK_IS_LIVE(&word->value);
    return ck_pr_load_64(&word->value);
}

static inline uint64_t sync_load_acquire(const atomic_word *word)
{
    uint64_t value = sync_load(word);
    sync_after_acquire(word);
    return value;
}

static inline void sync_store(atomic_word *word, uint64_t value)
{
    CHECK_IS_LIVE(&word->value);
    ck_pr_store_64(&word->value, value);
}

static inline void sync_store_release(atomic_word *word, uint64_t value)
{
    CHECK_IS_LIVE(&word->value);
    sync_before_release(word);
    ck_pr_store_64(&word->value, value);
}

/* Returns the new value. */
static inline uint64_t sync_add(atomic_word *word, int64_t amount)
{
    CHECK_IS_LIVE(&word->value);
    sync_before_release(word);
    uint64_t old = ck_pr_faa_64(&word->value, (uint64_t)amount);
    sync_after_acquire(word);
    return old + (uint64_t)amount;
}

/* Stores `value` if the word holds `expected`, and says whether it did. */
static inline bool sync_replace(atomic_word *word, uint64_t expected, uint64_t value)
{
    CHECK_IS_LIVE(&word->value);
    sync_before_release(word);
    if (!ck_pr_cas_64(&word->value, expected, value))
        return false;
    sync_after_acquire(word);
    return true;
}

/* Gives up one share of a reference or dependency count. Returns true for exactly one caller, the
 * last, who then sees all that the others wrote: each released with its decrement, and since the
 * decrements update one word, reaching zero acquires from all of them. */
static inline bool sync_count_down(atomic_word *count)
{
    return sync_add(count, -1) == 0;
}

/* ---- Pointers ----------------------------------------------------------------------------- */

typedef struct {
    void *value;
} atomic_pointer;

static inline void *sync_load_pointer(const atomic_pointer *pointer)
{
    CHECK_IS_LIVE(&pointer->value);
    return ck_pr_load_ptr(&pointer->value);
}

static inline void *sync_load_pointer_acquire(const atomic_pointer *pointer)
{
    void *value = sync_load_pointer(pointer);
    sync_after_acquire(pointer);
    return value;
}

static inline void sync_store_pointer(atomic_pointer *pointer, void *value)
{
    CHECK_IS_LIVE(&pointer->value);
    ck_pr_store_ptr(&pointer->value, value);
}

static inline bool sync_replace_pointer(atomic_pointer *pointer, void *expected, void *value)
{
    CHECK_IS_LIVE(&pointer->value);
    sync_before_release(pointer);
    if (!ck_pr_cas_ptr(&pointer->value, expected, value))
        return false;
    sync_after_acquire(pointer);
    return true;
}

/* Returns the old value. */
static inline void *sync_swap_pointer(atomic_pointer *pointer, void *value)
{
    CHECK_IS_LIVE(&pointer->value);
    sync_before_release(pointer);
    void *old = ck_pr_fas_ptr(&pointer->value, value);
    sync_after_acquire(pointer);
    return old;
}

/* ---- A stack that is emptied whole, so that no pusher can hold up another ------------------ */

typedef ck_stack_t sync_stack;
typedef ck_stack_entry_t sync_link;

/* Releases to whoever takes the entry. */
static inline void sync_stack_push(sync_stack *stack, sync_link *link)
{
    /* ck_stack_push_upmc, spelled out because the annotation must follow its plain store. */
    sync_link *head;
    do {
        head = ck_pr_load_ptr(&stack->head);
        link->next = head;
        CHECK_IS_LIVE(&stack->head);
        sync_before_release(stack);
    } while (!ck_pr_cas_ptr(&stack->head, head, link));
}

/* Newest first. */
static inline sync_link *sync_stack_take_all(sync_stack *stack)
{
    if (!ck_pr_load_ptr(&stack->head))
        return NULL;
    sync_link *newest = ck_stack_batch_pop_upmc(stack);
    sync_after_acquire(stack);
    return newest;
}

/* ---- Events ------------------------------------------------------------------------------- */

/* To sleep until a condition holds: read the count, test the condition, and wait with that count.
 * Whoever makes the condition true signals afterwards. Zeroed is ready for use. */
typedef ck_ec32_t sync_event;

/* Acquires from every signal that it counts. */
static inline uint32_t sync_event_count(const sync_event *event)
{
    CHECK_IS_LIVE(&event->counter);
    uint32_t count = ck_ec32_value(event);
    TSAN_ACQUIRE(event);
    return count;
}

/* Sleeps until the count differs from `count`. */
void sync_event_wait(sync_event *event, uint32_t count);

/* The same, but false if `nanoseconds` pass first. */
bool sync_event_wait_for(sync_event *event, uint32_t count, int64_t nanoseconds);

/* Wakes every waiter. It may touch the event after they return, so the caller keeps it alive. */
void sync_event_signal(sync_event *event);

/* The same, even if another thread has stopped halfway through a signal. Always a system call. */
void sync_event_insist(sync_event *event);

#endif
