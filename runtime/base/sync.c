/* Puts ck's event counts to sleep on futexes. */
#include "runtime/base/sync.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#if WEIR_SANITIZED
_Thread_local void (*sync_interruption)(void);
#endif

static int read_clock(const struct ck_ec_ops *ops, struct timespec *out_time)
{
    (void)ops;
    return clock_gettime(CLOCK_MONOTONIC, out_time);
}

/* ck's deadlines poll for a flag that only its single-producer mode can lose. We do not use that
 * mode, so a sleeper stays asleep. */
static void futex_wait(const struct ck_ec_wait_state *state, const uint32_t *address,
                       uint32_t expected, const struct timespec *deadline)
{
    (void)state;
    (void)deadline;
    syscall(SYS_futex, address, FUTEX_WAIT_PRIVATE, expected, NULL, NULL, 0);
}

static void futex_wait_until(const struct ck_ec_wait_state *state, const uint32_t *address,
                             uint32_t expected, const struct timespec *deadline)
{
    (void)state;
    syscall(SYS_futex, address, FUTEX_WAIT_BITSET_PRIVATE, expected, deadline, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

static void futex_wake(const struct ck_ec_ops *ops, const uint32_t *address)
{
    (void)ops;
    syscall(SYS_futex, address, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static const struct ck_ec_ops futex_ops = {
    .gettime = read_clock, .wait32 = futex_wait, .wake32 = futex_wake};
static const struct ck_ec_mode any_producer = {.ops = &futex_ops, .single_producer = false};

void sync_event_wait(sync_event *event, uint32_t count)
{
    ck_ec32_wait(event, &any_producer, count, NULL);
    TSAN_ACQUIRE(event);
}

bool sync_event_wait_for(sync_event *event, uint32_t count, int64_t nanoseconds)
{
    enum { SECOND = 1000000000 };
    static const struct ck_ec_ops ops = {
        .gettime = read_clock, .wait32 = futex_wait_until, .wake32 = futex_wake};
    static const struct ck_ec_mode timed = {.ops = &ops, .single_producer = false};
    struct timespec deadline, limit = {nanoseconds / SECOND, nanoseconds % SECOND};
    if (nanoseconds > 0 && ck_ec_deadline(&deadline, &timed, &limit) == 0)
        ck_ec32_wait(event, &timed, count, &deadline);
    return sync_event_count(event) != count;
}

void sync_event_signal(sync_event *event)
{
    sync_before_release(event);
    ck_ec32_inc(event, &any_producer);
    CHECK_IS_LIVE(&event->counter);
}

static void leave_asleep(const struct ck_ec_ops *ops, const uint32_t *address)
{
    (void)ops;
    (void)address;
}

/* ck makes the call only if a flag says that someone sleeps, and clears the flag first. */
void sync_event_insist(sync_event *event)
{
    static const struct ck_ec_ops ops = {.wake32 = leave_asleep};
    static const struct ck_ec_mode silent = {.ops = &ops, .single_producer = false};
    sync_before_release(event);
    ck_ec32_inc(event, &silent);
    CHECK_IS_LIVE(&event->counter);
    futex_wake(&futex_ops, &event->counter);
}
