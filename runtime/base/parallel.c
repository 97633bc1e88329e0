/* Starts threads that take items from one counter, and joins them. */
#include "runtime/base/parallel.h"

#include "runtime/base/fork.h"
#include "runtime/base/gate.h"

#include <signal.h>
#include <stdlib.h>

typedef struct {
    const parallel_work *work;
    atomic_word taken, done, has_failed;
} item_queue;

typedef struct {
    item_queue *queue;
    pthread_t thread;
    int number;
    size_t item; /* the last that it took */
    weir_status status;
} helper;

/* When glibc reuses a stack, it frees the last owner's thread-local blocks, and only then forgets
 * them. The child of a fork in between would free them again. Each side's patience is limited,
 * since the host's own fork handlers may want a lock that the starting thread holds. */
enum { PATIENCE_NS = 1000000000 };
static gate start_gate;

static void close_gate(void)
{
    gate_close(&start_gate, 0, PATIENCE_NS);
}

static void open_gate(void)
{
    gate_open(&start_gate);
}

static void reset_gate(void)
{
    gate_reset(&start_gate, 0);
}

FIRST_AT_LOAD static void add_fork_handlers(void)
{
    pthread_atfork(close_gate, open_gate, reset_gate);
}

/* The thread inherits a full mask. */
bool thread_start(pthread_t *out_thread, void *(*body)(void *argument), void *argument)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    gate_enter_within(&start_gate, PATIENCE_NS);
    bool has_started = pthread_create(out_thread, NULL, body, argument) == 0;
    gate_leave(&start_gate);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return has_started;
}

/* Returns false when this thread should stop. */
static bool run_next(helper *h)
{
    item_queue *queue = h->queue;
    if (sync_load(&queue->has_failed))
        return false;
    h->item = sync_add(&queue->taken, 1) - 1;
    if (h->item >= queue->work->item_count)
        return false;
    h->status = queue->work->run(queue->work->context, h->item, h->number);
    sync_add(h->status ? &queue->has_failed : &queue->done, 1);
    return !h->status;
}

static void *run_rest(void *h)
{
    while (run_next(h))
        ;
    return NULL;
}

static void report_progress(const item_queue *queue)
{
    const parallel_work *work = queue->work;
    if (work->progress)
        work->progress(work->context, sync_load(&queue->done), work->item_count);
}

static void keep_earlier_failure(helper *kept, helper *other)
{
    if (other->status && (!kept->status || other->item < kept->item)) {
        weir_status_free(kept->status);
        *kept = *other;
    } else {
        weir_status_free(other->status);
    }
}

weir_status parallel_run(const parallel_work *work)
{
    item_queue queue = {.work = work};
    int wanted = (int)min_i64(work->thread_count, (int64_t)work->item_count) - 1, started = 0;
    helper *others = wanted > 0 ? calloc((size_t)wanted, sizeof(helper)) : NULL;
    for (; others && started < wanted; started++) {
        others[started] = (helper){.queue = &queue, .number = started + 1};
        if (!thread_start(&others[started].thread, run_rest, &others[started]))
            break;
    }

    helper caller = {.queue = &queue};
    uint32_t generation = fork_generation;
    do {
        report_progress(&queue);
        if (started && generation != fork_generation) {
            /* The report forked. The others are gone, and nothing says what they had finished. */
            queue = (item_queue){.work = work};
            started = 0;
        }
    } while (run_next(&caller));
    for (int i = 0; i < started; i++) {
        pthread_join(others[i].thread, NULL);
        keep_earlier_failure(&caller, &others[i]);
    }
    free(others);
    report_progress(&queue);
    return caller.status;
}
