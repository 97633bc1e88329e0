/* Runs a kernel's threads one at a time, in an order that is as unkind as a GPU's may be.
 *
 * Blocks, warps and lanes are shuffled. A warp runs all the way to its next barrier before another
 * moves, and a lane all the way to its next operation of the warp, so a missing barrier reads or
 * overwrites the wrong data. A thread keeps a fiber only if it has to wait: one that returns hands
 * its stack to the next. */
#include "tests/cuda/stand_in/grid.h"

#include "tests/cuda/stand_in/fiber.h"
#include "tests/cuda/stand_in/warp.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WARPS = MAX_BLOCK_THREADS / WARP_SIZE, MAX_COPIES = 512 };

typedef struct {
    char *to;
    const char *from; /* NULL for zeros */
    unsigned bytes, group;
} copy;

typedef struct {
    fiber *fiber; /* NULL until it starts */
    unsigned copy_count, group_count;
} thread;

/* Each mask has a bit for each lane. */
typedef struct {
    uint32_t present, ready, joined;
    warp_operation operation; /* which the joined lanes wait for */
    int line;
} warp;

static struct {
    grid launch;
    span shared;
    const char *failure;
    uint64_t blocks_begun, block_step;
    unsigned warp_count, warp_order[MAX_WARPS], turn; /* a place in that order */
    unsigned first_lane;
    bool lanes_descend;
    int barrier_line; /* 0 while no thread is at one */
    bool vote, last_vote;
} now;

static thread threads[MAX_BLOCK_THREADS];
static lane_words words[MAX_BLOCK_THREADS];
static copy copies[MAX_BLOCK_THREADS][MAX_COPIES];
static warp warps[MAX_WARPS];
static fiber home, fibers[MAX_BLOCK_THREADS], *running, *idle;
static size_t fibers_used;

static _Noreturn void fail(const char *what, int line)
{
    static char message[512];
    snprintf(message, sizeof message, "%s: %s, at line %d in block %u, thread %u",
             now.launch.kernel->name, what, line, gpu.block, gpu.thread);
    now.failure = message;
    fiber_switch(running, &home);
    abort();
}

/* ---- Whose turn it is --------------------------------------------------------------------- */

static unsigned random_below(unsigned limit)
{
    now.launch.seed = now.launch.seed * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)((now.launch.seed >> 32) * limit >> 32);
}

static void shuffle_lanes(void)
{
    unsigned choice = random_below(2 * WARP_SIZE);
    now.first_lane = choice / 2;
    now.lanes_descend = choice % 2;
}

static unsigned next_lane(uint32_t ready)
{
    uint32_t turned = (uint32_t)(((uint64_t)ready << 32 | ready) >> now.first_lane);
    int place = now.lanes_descend ? 31 - __builtin_clz(turned) : __builtin_ctz(turned);
    return (now.first_lane + place) % WARP_SIZE;
}

/* Of the stretch from one barrier to the next. */
static void begin_phase(void)
{
    for (unsigned i = 0; i < now.warp_count; i++) {
        unsigned other = random_below(i + 1);
        now.warp_order[i] = now.warp_order[other];
        now.warp_order[other] = i;
        warps[i].ready = warps[i].present;
    }
    shuffle_lanes();
    now.turn = 0;
    now.barrier_line = 0;
    now.last_vote = now.vote;
    now.vote = false;
}

static void begin_block(void)
{
    now.blocks_begun++;
    gpu.block = (gpu.block + now.block_step) % now.launch.block_count;
    memset(now.shared.bytes, POISON, now.shared.size);
    memset(threads, 0, now.launch.thread_count * sizeof *threads);
    for (unsigned i = 0; i < now.warp_count; i++) {
        unsigned rest = now.launch.thread_count - i * WARP_SIZE;
        warps[i] = (warp){.present = rest < WARP_SIZE ? (1u << rest) - 1 : UINT32_MAX};
    }
    begin_phase();
}

static void perform(unsigned index)
{
    warp *w = &warps[index];
    const char *problem =
        w->joined != w->present
            ? "part of a warp waits at a barrier, and part for the warp"
            : warp_perform(w->operation, &words[index * WARP_SIZE], w->present, now.shared);
    if (problem)
        fail(problem, w->line);
    w->ready = w->joined;
    w->joined = 0;
    shuffle_lanes();
}

/* Makes another thread the current one, unless the launch is over. */
static thread *next_thread(void)
{
    for (;;) {
        if (now.turn < now.warp_count) {
            unsigned index = now.warp_order[now.turn];
            warp *w = &warps[index];
            if (w->ready) {
                unsigned lane = next_lane(w->ready);
                w->ready ^= 1u << lane;
                gpu.thread = index * WARP_SIZE + lane;
                gpu.words = &words[gpu.thread];
                return &threads[gpu.thread];
            }
            if (w->joined)
                perform(index);
            else
                now.turn++;
        } else if (now.barrier_line) {
            begin_phase();
        } else if (now.blocks_begun < now.launch.block_count) {
            begin_block();
        } else {
            return NULL;
        }
    }
}

/* ---- Fibers ------------------------------------------------------------------------------- */

static void switch_to(fiber *to)
{
    fiber *from = running;
    running = to;
    if (from != to)
        fiber_switch(from, to);
}

static void run_threads(void)
{
    fiber_started();
    for (;;) {
        now.launch.kernel->run(now.launch.arguments);
        warps[gpu.thread / WARP_SIZE].present ^= 1u << gpu.thread % WARP_SIZE;
        thread *next = next_thread();
        if (next && !next->fiber) {
            next->fiber = running;
        } else {
            running->next = idle;
            idle = running;
            switch_to(next ? next->fiber : &home);
        }
    }
}

/* The current thread, or the driver, waits for its next turn. */
static void yield(void)
{
    thread *next = next_thread();
    if (!next->fiber && idle) {
        next->fiber = idle;
        idle = idle->next;
    } else if (!next->fiber) {
        next->fiber = &fibers[fibers_used++];
        fiber_reset(next->fiber, run_threads);
    }
    switch_to(next->fiber);
}

/* ---- What kernels call -------------------------------------------------------------------- */

static bool barrier(bool vote, int line)
{
    if (now.launch.is_barrier_dropped && now.launch.is_barrier_dropped(now.launch.kernel, line))
        return vote;
    if (now.barrier_line && now.barrier_line != line)
        fail("threads of a block wait at different barriers", line);
    now.barrier_line = line;
    now.vote |= vote;
    yield();
    return now.last_vote;
}

static void join_warp(warp_operation operation, int line)
{
    warp *w = &warps[gpu.thread / WARP_SIZE];
    if (w->joined && (w->operation != operation || w->line != line))
        fail("lanes of a warp wait at different operations", line);
    w->operation = operation;
    w->line = line;
    w->joined |= 1u << gpu.thread % WARP_SIZE;
    yield();
}

static bool is_global(const char *address, unsigned bytes)
{
    for (size_t i = 0; i < now.launch.memory_count; i++)
        if (span_holds(now.launch.memories[i], address, bytes))
            return true;
    return false;
}

/* A real copy lands at any time up to its wait. So this spoils the old bytes at once, and brings
 * the new ones only then. */
static void copy_async(char *to, const char *from, unsigned bytes, bool is_real, int line)
{
    thread *t = &threads[gpu.thread];
    if ((uintptr_t)to % bytes || !span_holds(now.shared, to, bytes))
        fail("cp.async does not write aligned bytes of shared memory", line);
    if (is_real && ((uintptr_t)from % bytes || !is_global(from, bytes)))
        fail("cp.async does not read aligned bytes of global memory", line);
    if (t->copy_count == MAX_COPIES)
        fail("more copies are under way than the stand-in keeps track of", line);
    memset(to, POISON, bytes);
    copies[gpu.thread][t->copy_count++] = (copy){to, is_real ? from : NULL, bytes, t->group_count};
}

static void copy_commit(void)
{
    threads[gpu.thread].group_count++;
}

static void copy_wait(int count)
{
    static const char zeros[16];
    thread *t = &threads[gpu.thread];
    copy *list = copies[gpu.thread];
    unsigned kept = 0;
    for (unsigned i = 0; i < t->copy_count; i++)
        if (list[i].group + count < t->group_count)
            memcpy(list[i].to, list[i].from ? list[i].from : zeros, list[i].bytes);
        else
            list[kept++] = list[i];
    t->copy_count = kept;
}

static void misaligned(int line)
{
    fail("an address is null, or not aligned to the size of its access", line);
}

gpu_state gpu = {.barrier = barrier,
                 .join_warp = join_warp,
                 .copy_async = copy_async,
                 .copy_commit = copy_commit,
                 .copy_wait = copy_wait,
                 .misaligned = misaligned};

/* ---- A launch ----------------------------------------------------------------------------- */

static bool are_coprime(uint64_t a, uint64_t b)
{
    return b ? are_coprime(b, a % b) : a == 1;
}

static const char *check_margins(void)
{
    static char message[256];
    const char *kind = guarded_is_intact(now.shared) ? NULL : "shared";
    for (size_t i = 0; i < now.launch.memory_count; i++)
        if (!guarded_is_intact(now.launch.memories[i]))
            kind = "global";
    if (!kind)
        return NULL;
    snprintf(message, sizeof message, "%s: wrote outside its %s memory", now.launch.kernel->name,
             kind);
    return message;
}

const char *grid_run(const grid *launch)
{
    memset(&now, 0, sizeof now);
    now.launch = *launch;
    now.shared = guarded_new(launch->shared_bytes);
    now.turn = now.warp_count = (launch->thread_count + WARP_SIZE - 1) / WARP_SIZE;
    do
        now.block_step = 1 + random_below(launch->block_count);
    while (!are_coprime(now.block_step, launch->block_count));
    gpu.block = random_below(launch->block_count);
    gpu.shared = now.shared.bytes;

    running = &home;
    yield();
    if (now.failure) {
        idle = NULL; /* Threads were cut off, so every fiber starts afresh. */
        fibers_used = 0;
    }
    const char *failure = now.failure ? now.failure : check_margins();
    guarded_free(now.shared);
    return failure;
}
