/* Shares a list of independent items among threads that last only as long as the call. It serves
 * compiling and loading, which must not wait behind a pool's runs or start a pool of their own. */
#ifndef WEIR_RUNTIME_BASE_PARALLEL_H
#define WEIR_RUNTIME_BASE_PARALLEL_H

#include "runtime/base/status.h"

#include <pthread.h>

typedef struct parallel_work {
    size_t item_count;
    int thread_count; /* the most, counting the caller */

    /* `thread` is below `thread_count`. This must not use the caller's arenas. */
    weir_status (*run)(void *context, size_t item, int thread);

    /* Unless NULL, called on the calling thread between its items, and at the end. If it
     * forks, the child does every item again. */
    void (*progress)(void *context, size_t done, size_t total);
    void *context;
} parallel_work;

/* Items start in order. Returns the failure of the earliest that failed, as one thread would;
 * later ones may then be skipped. A thread that cannot be started costs only time. */
weir_status parallel_run(const parallel_work *work);

/* Starts a thread to which the host's signals are never delivered, and says whether it could. */
bool thread_start(pthread_t *out_thread, void *(*body)(void *argument), void *argument);

#endif
