/* The work-stealing deque. `top` only rises, and the ring holds tasks [top, bottom). */
#include "runtime/pool/deque.h"

/* -1 while the owner is finding out that the ring is empty. */
static int64_t distance(uint64_t top, uint64_t bottom)
{
    return (int64_t)(bottom - top);
}

static bool is_full(const deque *d)
{
    /* (A) Acquire, pairs with (B): a thief has read its slot before we may write it again. */
    return distance(sync_load_acquire(&d->top), sync_load(&d->bottom)) == DEQUE_RING;
}

static void push_to_ring(deque *d, task *t)
{
    uint64_t bottom = sync_load(&d->bottom);
    sync_store_pointer(&d->ring[bottom % DEQUE_RING], t);
    /* (C) Release, pairs with (D): a thief sees the slot, and all that the task will read. */
    sync_store_release(&d->bottom, bottom + 1);
}

void deque_push(deque *d, task *t)
{
    if (is_full(d))
        deque_reserve(d, t);
    else
        push_to_ring(d, t);
}

task *deque_pop(deque *d)
{
    if (distance(sync_load(&d->top), sync_load(&d->bottom)) == 0)
        return NULL;

    /* (E) Lower `bottom` before reading `top`; thieves read them in the other order, at (D). So
     * either a thief sees that the task is ours, or we see that it may be the last one. */
    uint64_t bottom = sync_add(&d->bottom, -1);
    sync_fence_after_update();
    uint64_t top = sync_load(&d->top);
    task *t = sync_load_pointer(&d->ring[bottom % DEQUE_RING]);
    if (distance(top, bottom) > 0)
        return t;

    bool is_ours = top == bottom && sync_replace(&d->top, top, top + 1);
    sync_store_release(&d->bottom, bottom + 1);
    return is_ours ? t : NULL;
}

task *deque_steal(deque *d)
{
    for (;;) {
        /* (D) Acquire twice: `top` before `bottom` for (E), `bottom` before the slot for (C). */
        uint64_t top = sync_load_acquire(&d->top);
        if (distance(top, sync_load_acquire(&d->bottom)) <= 0)
            return NULL;
        task *t = sync_load_pointer(&d->ring[top % DEQUE_RING]);
        /* (B) Release, pairs with (A). Until this succeeds `t` may be stale, so we only hold it.
         * Even a failure takes the cache line from a crowd of thieves, so look again first. */
        if (sync_load(&d->top) == top && sync_replace(&d->top, top, top + 1))
            return t;
    }
}

void deque_reserve(deque *d, task *t)
{
    t->link.next = (sync_link *)d->reserve;
    d->reserve = t;
}

bool deque_refill(deque *d)
{
    bool has_moved = false;
    while (d->reserve && !is_full(d)) {
        task *t = d->reserve;
        d->reserve = (task *)t->link.next;
        push_to_ring(d, t);
        has_moved = true;
    }
    return has_moved;
}

bool deque_is_empty(const deque *d)
{
    return !d->reserve && distance(sync_load(&d->top), sync_load(&d->bottom)) == 0;
}
