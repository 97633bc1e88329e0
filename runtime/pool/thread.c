/* Starts and joins lazy threads. */
#include "runtime/pool/thread.h"

#include "runtime/base/parallel.h"

#include <sched.h>

enum { THREAD_NONE, THREAD_STARTING, THREAD_RUNNING, THREAD_CLOSED };

bool lazy_thread_start(lazy_thread *t, void *(*body)(void *argument), void *argument)
{
    if (sync_load(&t->state) != THREAD_NONE ||
        !sync_replace(&t->state, THREAD_NONE, THREAD_STARTING))
        return true;
    pthread_t handle;
    if (thread_start(&handle, body, argument))
        return true;
    sync_replace(&t->state, THREAD_STARTING, THREAD_NONE);
    return false;
}

/* The thread records its own handle, so that it need not wait for whoever started it. */
void lazy_thread_arrive(lazy_thread *t, const char *name)
{
    t->handle = pthread_self();
    pthread_setname_np(t->handle, name);
    sync_store_release(&t->state, THREAD_RUNNING);
}

void lazy_thread_disown(lazy_thread *t)
{
    sync_replace(&t->state, THREAD_RUNNING, THREAD_NONE);
}

void lazy_thread_join(lazy_thread *t)
{
    while (!sync_replace(&t->state, THREAD_NONE, THREAD_CLOSED)) {
        if (sync_replace(&t->state, THREAD_RUNNING, THREAD_CLOSED)) {
            pthread_join(t->handle, NULL);
            return;
        }
        sched_yield();
    }
}
