/* Keeps the list of programs that are being made. The first thread to ask for one leads. */
#include "codegen/flight.h"

#include "runtime/base/fork.h"
#include "runtime/base/sync.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct flight {
    struct flight *next;
    pthread_t leader;
    atomic_word references;
    sync_event landed; /* Releases the two results to the followers. */
    weir_program *program;
    weir_status status;
    char name[];
} flight;

/* The lock is held only to search or change the list, and across a fork. */
static pthread_mutex_t flights_lock = PTHREAD_MUTEX_INITIALIZER;
static flight *flights;

static void lock_flights(void)
{
    pthread_mutex_lock(&flights_lock);
}

static void unlock_flights(void)
{
    pthread_mutex_unlock(&flights_lock);
}

/* Their leaders are gone, so nothing may join them. */
static void forget_flights_in_child(void)
{
    flights = NULL;
    unlock_flights();
}

AT_LOAD static void add_fork_handlers(void)
{
    pthread_atfork(lock_flights, unlock_flights, forget_flights_in_child);
}

/* Returns a reference to another thread's flight of the same name, or else lists `own`. A leader
 * that asks again, from its progress callback, must not wait for itself. */
static flight *join_or_list(flight *own)
{
    lock_flights();
    flight *f = flights;
    while (f && (strcmp(f->name, own->name) != 0 || pthread_equal(f->leader, own->leader)))
        f = f->next;
    if (f) {
        sync_add(&f->references, 1);
    } else {
        own->next = flights;
        flights = f = own;
    }
    unlock_flights();
    return f;
}

static void land(flight *f)
{
    lock_flights();
    flight **link = &flights;
    while (*link && *link != f)
        link = &(*link)->next;
    if (*link)
        *link = f->next;
    unlock_flights();
    sync_event_signal(&f->landed);
}

static weir_status leave(flight *f, weir_program **out_program)
{
    weir_status status = status_copy(f->status);
    *out_program = f->program;
    if (f->program)
        weir_program_retain(f->program);
    if (sync_count_down(&f->references)) {
        weir_program_release(f->program);
        weir_status_free(f->status);
        free(f);
    }
    return status;
}

weir_status flight_share(const char *name,
                         weir_status (*make)(void *context, weir_program **out_program),
                         void *context, weir_program **out_program)
{
    size_t name_bytes = strlen(name) + 1;
    flight *own = malloc(sizeof *own + name_bytes);
    if (!own)
        return status_out_of_memory();
    *own = (flight){.leader = pthread_self(), .references = {1}};
    memcpy(own->name, name, name_bytes);

    flight *f = join_or_list(own);
    if (f == own) {
        f->status = make(context, &f->program);
        land(f);
    } else {
        free(own);
        while (sync_event_count(&f->landed) == 0)
            sync_event_wait(&f->landed, 0);
    }
    return leave(f, out_program);
}
