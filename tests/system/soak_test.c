/* A long mixed load must not make the process grow. It is paced to half a core, and prints what the
 * process holds after each round.
 *
 * usage: system_soak_test [SECONDS]    (2, or 600 with WEIR_TEST_FULL) */
#include "runtime/base/clock.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/threads.h"
#include "tests/system/load.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    ROUNDS = 20,
    THREADS = 4,
    SECOND = 1000000000,
    WARM_SECONDS = 120,    /* a shorter soak is still filling the pools of memory */
    HEAP_SLACK_KIB = 1024, /* 20 bytes for each activity of the full soak's second half */
    RESIDENT_SLACK_KIB = 4096,
};

static int64_t seconds;

typedef struct {
    int number;
    int64_t start, end, cpu_at_start;
    atomic_word activities;
} round_plan;

typedef struct {
    int64_t resident_kib, heap_kib, threads, descriptors;
} holdings;

static int64_t cpu_nanoseconds(void)
{
    struct timespec own;
    struct rusage children;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    return (own.tv_sec + children.ru_utime.tv_sec + children.ru_stime.tv_sec) * SECOND +
           own.tv_nsec + (children.ru_utime.tv_usec + children.ru_stime.tv_usec) * 1000;
}

/* Compiles and forks cost a hundred times as much as the rest, so they are rarer. */
static activity choose(uint64_t *seed)
{
    for (;;) {
        activity what = (activity)random_between(seed, 0, LOAD_ACTIVITY_COUNT - 1);
        if ((what != LOAD_COMPILE && what != LOAD_FORK) || random_next(seed) % 16 == 0)
            return what;
    }
}

/* However slow the machine, the rounds do every activity between them. */
static int work(void *context, int number)
{
    round_plan *r = context;
    uint64_t seed = (uint64_t)r->number * THREADS + (uint64_t)number;
    if (number == 0)
        load_do((activity)(r->number % LOAD_ACTIVITY_COUNT), &seed);
    for (int64_t now; (now = host_nanoseconds()) < r->end;) {
        if (cpu_nanoseconds() - r->cpu_at_start > (now - r->start) / 2) {
            usleep(20000);
        } else {
            load_do(choose(&seed), &seed);
            sync_add(&r->activities, 1);
        }
    }
    return 0;
}

/* Threads that have done their work, and the files of those, take a moment to go. */
static holdings measure_at_rest(const holdings *limits)
{
    holdings h;
    for (int tries = 0; tries < 2000; tries++, usleep(5000)) {
        h.threads = count_entries("/proc/self/task");
        h.descriptors = count_entries("/proc/self/fd");
        if (!limits || (h.threads <= limits->threads && h.descriptors <= limits->descriptors))
            break;
    }
    struct mallinfo2 heap = mallinfo2();
    h.heap_kib = (int64_t)(heap.uordblks + heap.hblkhd) / 1024;
    h.resident_kib = process_status("RssAnon");
    return h;
}

/* Pooled memory comes and goes, but a leak raises the floor. */
static holdings floor_of(const holdings *rounds, int count)
{
    holdings least = rounds[0];
    for (int i = 1; i < count; i++) {
        least.resident_kib = min_i64(least.resident_kib, rounds[i].resident_kib);
        least.heap_kib = min_i64(least.heap_kib, rounds[i].heap_kib);
    }
    return least;
}

TEST(a_mixed_load_leaves_memory_threads_and_descriptors_flat)
{
    holdings limits = measure_at_rest(NULL), after[ROUNDS];
    limits.threads += weir_pool_thread_count(NULL) + 1 + WEIR_TSAN; /* and the pool's watcher */
    load_begin();
    puts("seconds  activities  resident KiB  heap KiB  threads  descriptors");
    int64_t start = host_nanoseconds();
    for (int i = 0; i < ROUNDS; i++) {
        round_plan r = {i,
                        host_nanoseconds(),
                        start + (i + 1) * seconds * (SECOND / ROUNDS),
                        cpu_nanoseconds(),
                        {0}};
        threads_run(THREADS, work, &r);
        holdings h = after[i] = measure_at_rest(&limits);
        printf("%7.1f  %10" PRIu64 "  %12" PRId64 "  %8" PRId64 "  %7" PRId64 "  %11" PRId64 "\n",
               (double)(host_nanoseconds() - start) / SECOND, sync_load(&r.activities),
               h.resident_kib, h.heap_kib, h.threads, h.descriptors);
        assert_in_range(h.threads, 1, limits.threads);
        assert_int_equal(h.descriptors, limits.descriptors);
    }
    load_end();

    /* Otherwise it is LeakSanitizer that looks for leaks. */
    if (seconds >= WARM_SECONDS && !WEIR_SANITIZED) {
        holdings early = floor_of(after + ROUNDS / 4, ROUNDS / 4);
        holdings late = floor_of(after + 3 * ROUNDS / 4, ROUNDS / 4);
        assert_in_range(late.heap_kib, 0, early.heap_kib + HEAP_SLACK_KIB);
        assert_in_range(late.resident_kib, 0, early.resident_kib + RESIDENT_SLACK_KIB);
    }
}

int main(int argc, char **argv)
{
    seconds = argc > 1 ? strtoll(argv[1], NULL, 10) : sized(2, 600);
    alarm((unsigned)seconds + 500);
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(a_mixed_load_leaves_memory_threads_and_descriptors_flat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
