/* Lanes go to waiters in turn. Their pinned memory is never freed, which would stall the GPU. */
#include "runtime/cuda/lane.h"

#include "runtime/pool/pool.h"

#include <semaphore.h>
#include <string.h>

enum {
    STAGING_BYTES = 4 << 20,
    PIECE_BYTES = 512 << 10, /* The GPU fetches one piece while the host copies the next. */
};

/* ---- Taking turns ------------------------------------------------------------------------- */

lane *lane_take(lane_group *group, lane_waiter *waiter, bool goes_first)
{
    pthread_mutex_lock(&group->lock);
    lane *l = group->idle;
    if (l) {
        group->idle = l->next;
    } else {
        lane_waiter **link = goes_first || !group->first ? &group->first : &group->last->next;
        waiter->next = *link;
        *link = waiter;
        if (!waiter->next)
            group->last = waiter;
    }
    pthread_mutex_unlock(&group->lock);
    return l;
}

void lane_give(lane *l)
{
    lane_group *group = l->group;
    l->staged_bytes = 0;
    pthread_mutex_lock(&group->lock);
    lane_waiter *waiter = group->first;
    if (waiter) {
        group->first = waiter->next;
    } else {
        l->next = group->idle;
        group->idle = l;
    }
    pthread_mutex_unlock(&group->lock);
    if (waiter)
        waiter->wake(waiter->context, l);
}

typedef struct {
    sem_t is_ready;
    lane *lane;
} sleeper;

static void wake_sleeper(void *context, lane *l)
{
    sleeper *s = context;
    s->lane = l;
    sem_post(&s->is_ready);
}

lane *lane_await(gpu *g)
{
    sleeper s = {0};
    sem_init(&s.is_ready, 0, 0);
    lane_waiter waiter = {.wake = wake_sleeper, .context = &s};
    lane *l = lane_take(&g->for_callers, &waiter, false);
    while (!l)
        l = sem_wait(&s.is_ready) == 0 ? s.lane : NULL;
    sem_destroy(&s.is_ready);
    return l;
}

weir_status lane_prepare(lane *l)
{
    if (l->staging)
        return NULL;
    if (!l->stream)
        TRY(driver_check(driver.cuStreamCreate(&l->stream, CU_NON_BLOCKING), "make a stream"));
    void *memory = NULL;
    TRY(driver_check(driver.cuMemHostAlloc(&memory, STAGING_BYTES + sizeof(format_fault), 0),
                     "pin host memory"));
    l->staging = memory;
    return NULL;
}

format_fault *lane_fault(const lane *l)
{
    return (format_fault *)(l->staging + STAGING_BYTES);
}

/* ---- Copying ------------------------------------------------------------------------------ */

static void pass(transfer *t, size_t bytes)
{
    t->host += bytes;
    t->device += bytes;
    t->bytes -= bytes;
}

static char *stage(lane *l, size_t *bytes)
{
    char *staging = l->staging + l->staged_bytes;
    *bytes = (size_t)min_i64((int64_t)*bytes, STAGING_BYTES - (int64_t)l->staged_bytes);
    l->staged_bytes += align_up(*bytes, CACHE_LINE);
    return staging;
}

static weir_status upload(lane *l, transfer *t)
{
    while (t->bytes && l->staged_bytes < STAGING_BYTES) {
        size_t bytes = t->bytes < PIECE_BYTES ? t->bytes : PIECE_BYTES;
        char *staging = stage(l, &bytes);
        memcpy(staging, t->host, bytes);
        TRY(driver_check(
            driver.cuMemcpyHtoDAsync(gpu_address(t->device), staging, bytes, l->stream),
            "copy to the GPU"));
        pass(t, bytes);
    }
    return NULL;
}

static weir_status download(lane *l, transfer *t)
{
    size_t bytes = t->bytes;
    char *staging = stage(l, &bytes);
    if (bytes)
        TRY(driver_check(
            driver.cuMemcpyDtoHAsync(staging, gpu_address(t->device), bytes, l->stream),
            "copy from the GPU"));
    t->staging = staging;
    t->staged_bytes = bytes;
    return NULL;
}

weir_status lane_transfer(lane *l, transfer *transfers, size_t count, bool *out_must_wait)
{
    *out_must_wait = false;
    for (transfer *t = transfers; t < transfers + count; t++) {
        TRY(t->is_download ? download(l, t) : upload(l, t));
        *out_must_wait |= t->bytes != 0;
    }
    return NULL;
}

void lane_collect(lane *l, transfer *transfers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        transfer *t = &transfers[i];
        if (t->staged_bytes) {
            memcpy(t->host, t->staging, t->staged_bytes);
            pass(t, t->staged_bytes);
            t->staged_bytes = 0;
        }
    }
    l->staged_bytes = 0;
}

static weir_status drain(const lane *l)
{
    return driver_check(driver.cuStreamSynchronize(l->stream), "finish a copy");
}

weir_status lane_transfer_all(lane *l, transfer t)
{
    for (;;) {
        bool must_wait;
        TRY(lane_transfer(l, &t, 1, &must_wait));
        if (!must_wait)
            return NULL;
        TRY(drain(l));
        lane_collect(l, &t, 1);
    }
}

static weir_status work_and_drain(lane *l, weir_status (*work)(lane *l, void *context),
                                  void *context)
{
    TRY(lane_prepare(l));
    weir_status status = work(l, context), late = drain(l);
    if (status)
        weir_status_free(late);
    return status ? status : late;
}

weir_status lane_do(gpu *g, weir_status (*work)(lane *l, void *context), void *context)
{
    if (driver_is_lost())
        return driver_loss();
    TRY(host_code_prepare_to_wait());
    lane *l = lane_await(g);
    gpu_visit visit;
    weir_status status = gpu_enter(g, &visit);
    if (!status) {
        status = work_and_drain(l, work, context);
        gpu_leave(visit);
    }
    lane_give(l);
    return status;
}
