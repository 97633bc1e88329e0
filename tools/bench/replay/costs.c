/* Measures what machine.h charges for, between two threads of this machine, and prints the medians
 * as a line for replay.c. */
#include "runtime/base/clock.h"
#include "runtime/base/parallel.h"
#include "runtime/base/sync.h"
#include "runtime/program.h"
#include "tools/bench/common.h"

#include <sched.h>
#include <unistd.h>

enum { ROUNDS = 201, REPEATS = 64, NAP_US = 200, PATIENCE_POLLS = 20000 };
enum { TRANSFER, OVERLAPPED, UPDATE, PAUSE, CALL, WAKE, COST_COUNT };

/* Far enough apart that no prefetcher brings one with another. */
static struct {
    _Alignas(4 * CACHE_LINE) atomic_word word;
} ball, woken_at, lanes[REPEATS];
static sync_event alarm_bell;
static double samples[COST_COUNT][ROUNDS];

static void return_ball(uint64_t side)
{
    for (int polls = 0; sync_load(&ball.word) % 2 != side; polls++)
        if (polls > PATIENCE_POLLS) /* The two may be on one core. */
            sched_yield();
    sync_add(&ball.word, 1);
}

static void *partner(void *argument)
{
    for (uint32_t round = 0; round < ROUNDS; round++) {
        sync_event_wait(&alarm_bell, round);
        sync_store(&woken_at.word, (uint64_t)host_nanoseconds());
        for (int i = 0; i < REPEATS; i++)
            sync_store(&lanes[i].word, round);
        for (int i = 0; i <= REPEATS; i++)
            return_ball(0);
    }
    return argument;
}

/* Gives the time since *start to each of `count` events, and starts again. */
static double lap(int64_t *start, int count)
{
    int64_t before = *start;
    *start = host_nanoseconds();
    return (double)(*start - before) / count;
}

static void measure(int round)
{
    usleep(NAP_US);
    int64_t called_at = host_nanoseconds(), start = called_at;
    sync_event_insist(&alarm_bell);
    samples[CALL][round] = lap(&start, 1);
    return_ball(1);
    samples[WAKE][round] = (double)((int64_t)sync_load(&woken_at.word) - called_at);

    lap(&start, 1);
    for (int i = 0; i < REPEATS; i++)
        sync_load(&lanes[i].word);
    samples[OVERLAPPED][round] = lap(&start, REPEATS);
    for (int i = 0; i < REPEATS; i++)
        return_ball(1);
    samples[TRANSFER][round] = lap(&start, 4 * REPEATS); /* each side reads, and then updates */
    for (int i = 0; i < REPEATS; i++)
        sync_add(&ball.word, 2);
    samples[UPDATE][round] = lap(&start, REPEATS);
    for (int i = 0; i < REPEATS; i++)
        sync_pause();
    samples[PAUSE][round] = lap(&start, REPEATS);
}

int main(void)
{
    pthread_t thread;
    if (host_thread_count() < 2 || !thread_start(&thread, partner, NULL))
        fail(status_new(WEIR_UNSUPPORTED, "the costs need two threads, on two CPUs"));
    for (int round = 0; round < ROUNDS; round++)
        measure(round);
    pthread_join(thread, NULL);
    fputs("costs", stdout);
    for (int i = 0; i < COST_COUNT; i++)
        printf(" %.1f", median(samples[i], ROUNDS));
    putchar('\n');
    return 0;
}
