/* Puts operations in one order, without a lock.
 *
 * One word names the operation that is being ordered. Its submitter notes in each access where the
 * variable stood, moves the variable on, and clears the word. Every step is a compare-and-swap that
 * succeeds once, so a thread that finds the word taken does those same steps instead of waiting:
 * a submitter that is stopped here holds up no one. */
#include "runtime/engine/internal.h"

#include "runtime/pending.h"

#include <pthread.h>
#include <sched.h>

/* The operation, stamped with the number of threads that have come to help it; or 0. */
static struct {
    OWN_LINE atomic_word word;
} current;

/* A helper may be stopped for any time, and then still tries its steps. So once an operation has
 * been helped, it is pinned until the last helper leaves, and with it its variables and the
 * versions that it took over: were one reused, a late step might succeed. `pins` counts the helpers
 * that are left, plus this much until the word is cleared, and again until the submitter has
 * pinned. */
#define PIN_GUARD (INT64_C(1) << 32)

/* The first value that any thread saw in `source`. A thread that reads it too late finds the copy
 * set, since the source moves only after that. */
static uint64_t copy_once(atomic_word *copy, const atomic_word *source)
{
    uint64_t value = sync_load_acquire(source);
    return sync_replace(copy, 0, value) ? value : sync_load_acquire(copy);
}

static void link_accesses(operation *op)
{
    for (uint32_t i = 0; i < op->access_count; i++) {
        tensor_access *a = &op->accesses[i];
        if (a->role == ACCESS_NONE)
            continue;
        uint64_t last = copy_once(&a->last, &a->variable->last);
        uint64_t reads = copy_once(&a->reads, &a->variable->reads);
        if (a->role == ACCESS_WRITE)
            sync_replace(&a->variable->last, last, stamp_version(a->written));
        else
            sync_replace(&a->variable->reads, reads, reads + 1);
    }
}

static void for_each_variable(operation *op, void (*action)(weir_variable *variable))
{
    for (uint32_t i = 0; i < op->access_count; i++)
        if (op->accesses[i].role != ACCESS_NONE)
            action(op->accesses[i].variable);
}

/* Clears the word unless another thread has, and takes `share` off the pins. */
static void leave(operation *op, int64_t share)
{
    for (uint64_t word; stamped_pointer(word = sync_load(&current.word)) == op;) {
        if (sync_replace(&current.word, word, 0)) {
            share += PIN_GUARD - stamped_number(word);
            break;
        }
    }
    if (sync_add(&op->pins, -share) == 0) {
        for_each_variable(op, weir_variable_release);
        weir_run_release(&op->run);
    }
}

static void help(uint64_t word)
{
    operation *op = stamped_pointer(word);
    if (stamped_number(word) == MAX_STAMP) {
        sched_yield();
    } else if (sync_replace(&current.word, word, stamp(op, stamped_number(word) + 1))) {
        link_accesses(op);
        leave(op, 1);
    }
}

/* A submitter that is running needs a few nanoseconds, and would only be slowed by help. */
static uint64_t linger(void)
{
    enum { POLLS = 32 };
    uint64_t first = sync_load(&current.word), word = first;
    for (int i = 0; word && word == first && i < POLLS; i++) {
        sync_pause();
        word = sync_load(&current.word);
    }
    return word == first ? word : 0;
}

void order_operation(operation *op)
{
    sync_store(&op->pins, 2 * PIN_GUARD);
    /* Each update of the word releases and acquires: a helper sees the operation, and the next
     * operation sees the variables as this one left them. */
    while (!sync_replace(&current.word, 0, stamp(op, 0))) {
        uint64_t word = linger();
        if (word)
            help(word);
    }
    link_accesses(op);
    if (sync_replace(&current.word, stamp(op, 0), 0))
        return;

    /* The caller's references keep all this alive until now. */
    for_each_variable(op, weir_variable_retain);
    run_retain(&op->run);
    leave(op, PIN_GUARD);
}

/* The versions that a half-ordered operation wrote are never finished, which the child reports. */
static void forget_current_in_child(void)
{
    sync_store(&current.word, 0);
}

AT_LOAD static void add_fork_handler(void)
{
    pthread_atfork(NULL, NULL, forget_current_in_child);
}
