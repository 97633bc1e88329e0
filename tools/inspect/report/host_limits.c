/* Times short trials of arithmetic and of reading, on several threads at once. */
#include "tools/inspect/report/host_limits.h"

#include "runtime/base/clock.h"
#include "runtime/base/parallel.h"
#include "tools/inspect/report/fma_trial.h"
#include "tools/inspect/report/median.h"

#include <stdio.h>
#include <string.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* Most trials must be short enough to escape the scheduler. */
enum { TRIAL_STEPS = 1 << 16, TRIAL_BYTES = 4 * MIB };
enum { MOST_TRIALS = 512, MEASURING_NANOSECONDS = 40000000 };

/* Each thread reads its own `stride` bytes of `bytes`, or with none does arithmetic. */
typedef struct measurement {
    const char *bytes;
    size_t stride, length;
    double *rates;
} measurement;

/* libc's sysconf gives a whole socket's last level on some CPUs, and nothing on others. */
static int64_t cache_bytes(int index, int64_t fallback)
{
    char path[64], text[32] = "";
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
    FILE *file = fopen(path, "re");
    if (!file)
        return fallback;
    int64_t kibibytes = fgets(text, sizeof text, file) ? strtol(text, NULL, 10) : 0;
    fclose(file);
    return kibibytes >= 64 && kibibytes <= MIB ? kibibytes * KIB : fallback;
}

/* libc's memchr reads with the host's widest vectors, and here never finds what it looks for. */
static double read_trial(const char *bytes, size_t length, size_t *place)
{
    size_t done = 0;
    while (done < TRIAL_BYTES) {
        size_t count = (size_t)min_i64(TRIAL_BYTES, (int64_t)(length - *place));
        if (memchr(bytes + *place, 0, count))
            break;
        done += count;
        *place = (*place + count) % length;
    }
    return (double)done;
}

static weir_status measure_one_thread(void *context, size_t item, int thread)
{
    (void)thread;
    measurement *m = context;
    double rates[MOST_TRIALS];
    size_t count = 0, place = 0;
    int64_t first = host_nanoseconds(), start = first;
    do {
        double work = m->bytes ? read_trial(m->bytes + item * m->stride, m->length, &place)
                               : widest_fma_trial().run(TRIAL_STEPS);
        int64_t end = host_nanoseconds();
        rates[count++] = work / (double)max_i64(end - start, 1);
        start = end;
    } while (count < MOST_TRIALS && start - first < MEASURING_NANOSECONDS);
    m->rates[item] = median_of(rates, count);
    return NULL;
}

static weir_status measure_all_threads(measurement m, int thread_count, double *out_rate)
{
    TRY(parallel_run(&(parallel_work){.item_count = (size_t)thread_count,
                                      .thread_count = thread_count,
                                      .run = measure_one_thread,
                                      .context = &m}));
    *out_rate = 0;
    for (int i = 0; i < thread_count; i++)
        *out_rate += m.rates[i];
    return NULL;
}

weir_status host_limits_measure(arena *a, int thread_count, host_limits *out_limits)
{
    /* Threads that take turns would each report a whole core. */
    thread_count = (int)min_i64(thread_count, weir_pool_thread_count(NULL));

    int64_t second_level = cache_bytes(2, (int64_t)256 * KIB);
    out_limits->cache_bytes = cache_bytes(3, second_level);
    int64_t beyond_caches =
        clamp_i64(4 * out_limits->cache_bytes, (int64_t)64 * MIB, (int64_t)512 * MIB);
    size_t stride = align_up((size_t)max_i64(beyond_caches / thread_count, (int64_t)16 * MIB), 64);

    arena *scratch = arena_new(a);
    char *bytes = arena_alloc(scratch, (size_t)thread_count, stride);
    memset(bytes, 1, (size_t)thread_count * stride);
    double *rates = ARENA_ARRAY(scratch, double, (size_t)thread_count);
    size_t cached = (size_t)min_i64(second_level / 2, (int64_t)stride);
    TRY(measure_all_threads((measurement){.rates = rates}, thread_count, &out_limits->peak));
    TRY(measure_all_threads((measurement){bytes, stride, cached, rates}, thread_count,
                            &out_limits->cache_bandwidth));
    TRY(measure_all_threads((measurement){bytes, stride, stride, rates}, thread_count,
                            &out_limits->memory_bandwidth));
    arena_free(scratch);
    return NULL;
}
