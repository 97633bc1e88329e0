/* A thread of a pool, which is started when it is first needed. */
#ifndef WEIR_RUNTIME_POOL_THREAD_H
#define WEIR_RUNTIME_POOL_THREAD_H

#include "runtime/base/sync.h"

#include <pthread.h>

/* Zeroed means not started. */
typedef struct lazy_thread {
    atomic_word state;
    pthread_t handle;
} lazy_thread;

/* Starts it unless someone has. False if the system refuses. `body` calls lazy_thread_arrive. */
bool lazy_thread_start(lazy_thread *t, void *(*body)(void *argument), void *argument);

void lazy_thread_arrive(lazy_thread *t, const char *name);

/* Lets another be started in the place of a thread that has arrived, and will detach itself. */
void lazy_thread_disown(lazy_thread *t);

/* Waits for the thread, if there is one, and lets none be started again. */
void lazy_thread_join(lazy_thread *t);

#endif
