/* Makes and ends pools, keeps the default one, and resets them all in the child of a fork. */
#include "runtime/base/resident.h"
#include "runtime/pool/internal.h"
#include "runtime/program.h"

#include <sched.h>
#include <stdlib.h>

enum { MAX_THREADS = 1024 };

/* The lock is taken only to make or end a pool, and across a fork. */
static pthread_mutex_t all_pools_lock = PTHREAD_MUTEX_INITIALIZER;
static weir_pool *all_pools;
static atomic_pointer default_pool;

/* ---- Fork --------------------------------------------------------------------------------- */

static void lock_pools(void)
{
    pthread_mutex_lock(&all_pools_lock);
}

static void unlock_pools(void)
{
    pthread_mutex_unlock(&all_pools_lock);
}

/* The threads are gone, so forget them and their work. Memory that one of them may have been
 * changing is abandoned rather than freed. */
static void reset_pool(weir_pool *pool)
{
    for (int i = 0; i < pool->thread_count; i++) {
        seat *s = &pool->seats[i];
        if (sync_load_acquire(&s->state) != SEAT_WORKER && sync_load(&s->state) != SEAT_GUEST)
            block_free(&s->scratch);
        *s = (seat){.pool = pool, .number = i};

        board *b = &pool->boards[i];
        if (!sync_load_acquire(&b->flags))
            free(b->lanes);
        *b = (board){0};
    }
    *pool = (weir_pool){.thread_count = pool->thread_count,
                        .seats = pool->seats,
                        .boards = pool->boards,
                        .next = pool->next,
                        .references = pool->references};
}

static void reset_pools_in_child(void)
{
    for (weir_pool *pool = all_pools; pool; pool = pool->next)
        reset_pool(pool);
    /* The next is sized for the CPUs that the child may use by then. */
    sync_store_pointer(&default_pool, NULL);
    unlock_pools();
}

AT_LOAD static void add_fork_handlers(void)
{
    pthread_atfork(lock_pools, unlock_pools, reset_pools_in_child);
}

/* ---- Life cycle --------------------------------------------------------------------------- */

weir_status weir_pool_create(int thread_count, weir_pool **out_pool)
{
    *out_pool = NULL;
    if (thread_count < 0 || thread_count > MAX_THREADS)
        return status_new(thread_count < 0 ? WEIR_INVALID_ARGUMENT : WEIR_UNSUPPORTED,
                          "a pool has 1 to %d threads, or 0 for one per CPU, not %d", MAX_THREADS,
                          thread_count);
    if (thread_count == 0)
        thread_count = (int)min_i64(host_thread_count(), MAX_THREADS);

    resident_stay_loaded();
    size_t count = (size_t)thread_count;
    weir_pool *pool = allocate_lines(sizeof *pool + count * (sizeof(seat) + sizeof(board)));
    if (!pool)
        return status_out_of_memory();
    pool->thread_count = thread_count;
    pool->seats = (seat *)(pool + 1);
    pool->boards = (board *)(pool->seats + count);
    pool->references.value = 1;
    reset_pool(pool);

    lock_pools();
    pool->next = all_pools;
    all_pools = pool;
    unlock_pools();
    *out_pool = pool;
    return NULL;
}

weir_status pool_resolve(weir_pool **pool)
{
    while (!*pool && !(*pool = sync_load_pointer_acquire(&default_pool))) {
        /* A pool starts no thread until it is used, so losing this race costs little. */
        weir_pool *made;
        TRY(weir_pool_create(0, &made));
        if (!sync_replace_pointer(&default_pool, NULL, made))
            weir_pool_release(made);
    }
    return NULL;
}

int weir_pool_thread_count(const weir_pool *pool)
{
    if (!pool)
        pool = sync_load_pointer_acquire(&default_pool);
    return pool ? pool->thread_count : (int)min_i64(host_thread_count(), MAX_THREADS);
}

/* With no job left, whoever still holds the seat is on the way out of it. */
static void close_seat(seat *s)
{
    while (!sync_replace(&s->state, SEAT_VACANT, SEAT_CLOSED) &&
           !sync_replace(&s->state, SEAT_ROUSED, SEAT_CLOSED) &&
           !sync_replace(&s->state, SEAT_KEPT, SEAT_CLOSED) &&
           !sync_replace(&s->state, SEAT_IDLE, SEAT_CLOSED))
        sched_yield();
    sync_event_signal(&s->wake_up);
}

void weir_pool_release(weir_pool *pool)
{
    if (!pool)
        return;
    pool_drain(pool);
    watcher_stop(pool);

    lock_pools();
    weir_pool **link = &all_pools;
    while (*link != pool)
        link = &(*link)->next;
    *link = pool->next;
    unlock_pools();

    for (int i = 0; i < pool->thread_count; i++)
        close_seat(&pool->seats[i]);
    for (int i = 0; i < pool->thread_count; i++) {
        lazy_thread_join(&pool->seats[i].worker);
        block_free(&pool->seats[i].scratch);
        free(pool->boards[i].lanes);
    }
    pool_drop(pool);
}

void pool_hold(weir_pool *pool)
{
    sync_add(&pool->references, 1);
}

void pool_drop(weir_pool *pool)
{
    if (sync_count_down(&pool->references))
        free(pool);
}
