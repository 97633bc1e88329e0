/* Has many threads call one model, and reports the rate, latency, CPU time and memory as JSON on
 * standard error. Then it runs the model once more, and writes those outputs.
 *
 * usage: load MODEL THREADS CALLERS PROCESSES PAUSE_MS SECONDS
 *
 * Each caller pauses between its calls. More than one process means that many children, forked
 * after a first run, each with that many callers. */
#include "engine.h"
#include "stream.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_CALLERS = 1000, BUCKETS_PER_DOUBLING = 16, BUCKETS = 40 * BUCKETS_PER_DOUBLING };

static const double warm_up_share = 0.25;

/* Shared among the processes. Calls are counted by the logarithm of their nanoseconds. */
static atomic_long *histogram;

static pthread_barrier_t start_line;
static double pause_seconds, counted_from, counted_until;

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void sleep_until(double time)
{
    struct timespec end = {(time_t)time, (long)(1e9 * (time - floor(time)))};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
}

static long status_kib(const char *key)
{
    char text[4096] = {0};
    FILE *file = fopen("/proc/self/status", "r");
    if (!file || !fread(text, 1, sizeof text - 1, file))
        fail("cannot read /proc/self/status");
    fclose(file);
    return strtol(strstr(text, key) + strlen(key), NULL, 10);
}

/* A call that ends after the time is up still has its latency counted, so none can hide. */
static void *call_repeatedly(void *unused)
{
    (void)unused;
    void *volatile arena = malloc(1); /* which the C library gives a thread, whatever it calls */
    free(arena);
    /* Sharing these would cost as much as a brief call. Volatile, so that they are resident by the
     * time that memory is first read. */
    volatile long counts[BUCKETS] = {0};
    pthread_barrier_wait(&start_line);
    pthread_barrier_wait(&start_line);
    long in_time = 0;
    for (double start; (start = read_clock(CLOCK_MONOTONIC)) < counted_until;) {
        engine_run(false);
        double end = read_clock(CLOCK_MONOTONIC);
        if (end >= counted_from) {
            counts[(int)(BUCKETS_PER_DOUBLING * log2(1 + 1e9 * (end - start)))]++;
            in_time += end < counted_until;
        }
        if (pause_seconds > 0)
            sleep_until(end + pause_seconds);
    }
    for (int i = 0; i < BUCKETS; i++)
        histogram[i] += counts[i];
    histogram[BUCKETS] += in_time;
    return NULL;
}

typedef struct {
    double cpu_seconds;
    long working_kib;
} usage;

static usage run_callers(int count)
{
    pthread_t threads[MAX_CALLERS];
    pthread_barrier_init(&start_line, NULL, (unsigned)count + 1);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, call_repeatedly, NULL) != 0)
            fail("cannot start a thread");
    pthread_barrier_wait(&start_line);
    long before = status_kib("RssAnon:");
    pthread_barrier_wait(&start_line);

    sleep_until(counted_from);
    double cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    sleep_until(counted_until);
    usage used = {read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu, status_kib("RssAnon:") - before};
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return used;
}

static void run_children(int count, int callers)
{
    for (int i = 0; i < count; i++) {
        pid_t child = fork();
        if (child < 0)
            fail("cannot fork");
        if (child == 0) {
            run_callers(callers);
            _exit(0);
        }
    }
    for (int outcome; wait(&outcome) > 0;)
        if (outcome != 0)
            fail("a child failed");
}

static double percentile_ms(double share)
{
    long total = 0, seen = 0;
    for (int i = 0; i < BUCKETS; i++)
        total += histogram[i];
    int bucket = 0;
    while (bucket + 1 < BUCKETS && (double)(seen += histogram[bucket]) < share * (double)total)
        bucket++;
    return 1e-6 * exp2((bucket + 0.5) / BUCKETS_PER_DOUBLING);
}

int main(int argc, char **argv)
{
    if (argc != 7 || (int)read_number(argv[3]) > MAX_CALLERS)
        fail("usage: load MODEL THREADS CALLERS PROCESSES PAUSE_MS SECONDS");
    int callers = (int)read_number(argv[3]), processes = (int)read_number(argv[4]);
    double seconds = read_number(argv[6]);
    pause_seconds = 1e-3 * read_number(argv[5]);
    histogram = mmap(NULL, (BUCKETS + 1) * sizeof *histogram, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (histogram == MAP_FAILED)
        fail("out of memory");
    engine_load(argv[1], (int)read_number(argv[2]));
    if (processes > 1 || callers == 0)
        engine_run(false);

    counted_from = read_clock(CLOCK_MONOTONIC) + warm_up_share * seconds;
    counted_until = counted_from + seconds;
    usage used = {0};
    if (processes > 1)
        run_children(processes, callers);
    else
        used = run_callers(callers);

    fprintf(stderr,
            "{\"rate\": %g, \"p50_ms\": %g, \"p99_ms\": %g, \"worst_ms\": %g, \"cores\": %g, "
            "\"working_mib\": %g}\n",
            (double)histogram[BUCKETS] / seconds, percentile_ms(0.5), percentile_ms(0.99),
            percentile_ms(1), used.cpu_seconds / seconds, (double)used.working_kib / 1024);
    engine_run(true);
    return 0;
}
