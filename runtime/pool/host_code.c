/* Runs the host's operators and callbacks in a seat, and frees the seat when they wait.
 *
 * A thread that loses its seat is displaced. It goes on with the host's code, hands what follows
 * back to the pool, and then ends, or if it is a guest sleeps. The seat gets a new worker. */
#include "runtime/pool/internal.h"

#include <unistd.h>

enum { MAX_DISPLACED = 2048 };

_Thread_local tenancy *current_tenancy;

static atomic_word running_callbacks;

/* Empties the seat, unless its state is no longer `state`. */
static bool displace(seat *s, uint64_t state, bool is_worker)
{
    weir_pool *pool = s->pool;
    /* First, since the displaced thread may undo both as soon as the state changes. */
    pool_hold(pool);
    if (sync_add(&pool->displaced, 1) > MAX_DISPLACED ||
        !sync_replace(&s->state, state, SEAT_GUEST)) {
        sync_add(&pool->displaced, -1);
        pool_drop(pool);
        return false;
    }
    if (is_worker) {
        lazy_thread_disown(&s->worker);
        sync_add(&pool->awake, -1);
    }
    s->awaited = NULL;
    seat_leave(s);
    return true;
}

bool seat_displace_operator(seat *s, uint64_t state)
{
    return displace(s, state, seat_state_of(state) == SEAT_LENT_BY_WORKER);
}

static bool give_up_seat(tenancy *t)
{
    uint64_t state = t->lent_state ? t->lent_state : t->state;
    if (!t->is_displaced)
        t->is_displaced = displace(t->seat, state, t->state == SEAT_WORKER) ||
                          sync_load(&t->seat->state) != state;
    return t->is_displaced;
}

void tenancy_end_displaced(const tenancy *t, task *next)
{
    if (t->generation != fork_generation)
        return;
    weir_pool *pool = t->seat->pool;
    if (next)
        pool_queue_urgent(pool, next);
    sync_add(&pool->displaced, -1);
    pool_drop(pool);
}

/* NULL too in a child that the host's code forked: the seat stayed with the parent. */
static tenancy *host_tenancy(void)
{
    tenancy *t = current_tenancy;
    return t && t->is_in_host_code && t->generation == fork_generation ? t : NULL;
}

static void return_from_host(tenancy *t)
{
    t->is_in_host_code = false;
    t->is_displaced |= t->generation != fork_generation;
}

bool seat_run_operator(seat *s, const job *j, void (*run)(void *context), void *context)
{
    static atomic_word call_count;
    static _Thread_local uint64_t thread_id, thread_id_generation;
    tenancy *t = current_tenancy;
    /* The operator might wait for something that this guest will do once its own job is done. */
    if (s->awaited && s->awaited != j && give_up_seat(t))
        return false;

    if (!thread_id || thread_id_generation != fork_generation) {
        thread_id = (uint64_t)gettid();
        thread_id_generation = fork_generation;
    }
    uint64_t outer_call = t->operator_call;
    t->operator_call = sync_add(&call_count, 1);
    t->lent_state = t->operator_call << SEAT_STATE_BITS |
                    (t->state == SEAT_WORKER ? SEAT_LENT_BY_WORKER : SEAT_LENT_BY_GUEST);
    t->is_in_host_code = true;
    sync_store(&s->operator_thread, thread_id);
    sync_replace(&s->state, t->state, t->lent_state);
    watcher_alert(s->pool);

    run(context);

    return_from_host(t);
    if (!t->is_displaced)
        t->is_displaced = !sync_replace(&s->state, t->lent_state, t->state);
    t->lent_state = 0;
    t->operator_call = outer_call;
    return true;
}

void host_code_call_back(void (*call)(job *j), job *j)
{
    tenancy *t = current_tenancy;
    if (!t || t->is_in_host_code) {
        call(j);
        return;
    }
    t->is_in_host_code = true;
    sync_add(&running_callbacks, 1);
    call(j);
    if (t->generation == fork_generation)
        sync_add(&running_callbacks, -1);
    return_from_host(t);
}

int pool_current_seat(void)
{
    const tenancy *t = current_tenancy;
    return t && !t->is_displaced && t->generation == fork_generation ? t->seat->number : -1;
}

bool host_code_is_running(void)
{
    return host_tenancy() != NULL;
}

uint64_t host_code_operator_call(void)
{
    const tenancy *t = host_tenancy();
    return t ? t->operator_call : 0;
}

bool host_code_has_callbacks(void)
{
    return sync_load(&running_callbacks) != 0;
}

weir_status host_code_prepare_to_wait(void)
{
    tenancy *t = host_tenancy();
    if (!t || give_up_seat(t))
        return NULL;
    return status_new(WEIR_UNSUPPORTED,
                      "cannot wait here: %d callbacks and operators of the pool already do",
                      MAX_DISPLACED);
}

static void forget_callbacks_in_child(void)
{
    sync_store(&running_callbacks, 0);
}

AT_LOAD static void add_fork_handler(void)
{
    pthread_atfork(NULL, NULL, forget_callbacks_in_child);
}
