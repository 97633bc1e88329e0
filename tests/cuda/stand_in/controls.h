/* What a test may ask of the stand-in driver, which exports this table as `stand_in_table`.
 *
 * Whatever a real driver or GPU would refuse or leave undefined is a violation: the stand-in says
 * what it was on stderr, and aborts. An `nth` counts from 1, starting now. 0 is none, and
 * -1 is every one. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_CONTROLS_H
#define WEIR_TESTS_CUDA_STAND_IN_CONTROLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    /* What is alive. Memory counts as freed once that has been asked for. */
    int64_t device_bytes, allocations, pinned_bytes, modules, streams, events, graphs;
    /* Since the start. */
    int64_t kernels_run, pageable_copies, violations;
    /* The barriers in the text that kernels have reached since drop_barrier was given an `nth`. */
    int64_t barriers;
} stand_in_counts;

typedef struct {
    stand_in_counts (*counts)(void);

    /* How often a function such as "cuLaunchKernel" has been called. Its name has no "_v2". */
    int64_t (*calls)(const char *function);

    /* That one call does nothing, and gives `result`. */
    void (*fail_call)(const char *function, int nth, int result);

    /* That kernel faults when its turn comes, which ruins its context until `reset`. */
    void (*fail_kernel)(int nth);

    /* That call of cuStreamWaitEvent succeeds, but orders nothing. */
    void (*drop_wait)(int nth);

    /* That call of cuStreamSynchronize returns at once. */
    void (*drop_synchronize)(int nth);

    /* That barrier of the text, in the order that they are first reached, holds no thread. */
    void (*drop_barrier)(int nth);

    /* While held, work runs only if a blocked thread needs it. Afterwards the newest callback, and
     * no more than it depends on, runs first. */
    void (*hold)(bool is_held);

    /* For each device. */
    void (*limit_memory)(size_t bytes);

    /* Of the order of blocks, threads and a graph's nodes. $WEIR_STAND_IN_SEED is the first. */
    void (*seed)(uint64_t seed);

    /* Has violations counted and returned as errors, in silence. */
    void (*tolerate)(void);
    const char *(*last_violation)(void);

    /* Finishes all queued work, undoes all of the above but `seed`, and mends ruined contexts. */
    void (*reset)(void);
} stand_in_controls;

#endif
