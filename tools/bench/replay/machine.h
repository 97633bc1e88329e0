/* A simulated machine with a core for each thread, on which the pool's own code runs.
 *
 * Threads are fibers, each with its own clock, and the one that is furthest behind runs next. Only
 * atomic operations, system calls and machine_spend take time. An atomic operation pays for moving
 * its cache line, and waits while the line serves other cores. */
#ifndef WEIR_TOOLS_BENCH_REPLAY_MACHINE_H
#define WEIR_TOOLS_BENCH_REPLAY_MACHINE_H

#include <stdbool.h>
#include <time.h>

enum { MACHINE_CORES = 64 };

/* In nanoseconds. */
typedef struct machine_costs {
    double transfer;   /* of a line from another core */
    double overlapped; /* each of many that are under way at once */
    double update;     /* an atomic one, of a line that is already here */
    double pause;      /* one turn of a spinning loop */
    double call;       /* to the system, to wake a thread */
    double wake;       /* from that call until the thread runs */
} machine_costs;

/* Runs `body` as the first thread, until it returns. Once in a process. */
void machine_run(machine_costs costs, void *(*body)(void *argument), void *argument);

double machine_now(void);
void machine_spend(double nanoseconds);

/* What hooks.h puts in the place of the real thing. */
void machine_load(const void *address);
void machine_store(const void *address);
void machine_update(const void *address);
void machine_pause(void);
void machine_yield(void);
void machine_clock(struct timespec *out_time);
bool machine_start_thread(void *(*body)(void *argument), void *argument);

#endif
