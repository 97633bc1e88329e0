/* The fibers, cache lines and events of the simulated machine. */
#undef _FORTIFY_SOURCE /* which refuses a jump to another stack */

#include "tools/bench/replay/machine.h"

#include "runtime/pool/internal.h"
#include "tools/bench/common.h"

#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

enum { STACK_BYTES = 128 << 10, LINE_SLOTS = 1 << 16, YIELD_PAUSES = 10 };
enum { MAX_FIBERS = MACHINE_CORES + 1 }; /* a worker for each seat, and the caller */

typedef struct {
    double now;
    double stored_at;      /* when its stores will have left the core */
    const void *missed[2]; /* the code of its latest loads that missed */
    const sync_event *awaited;
    tenancy *tenancy;
    void *(*body)(void *argument), *argument;
    jmp_buf resumption;
    ucontext_t beginning;
    bool has_begun;
} fiber;

typedef struct {
    uintptr_t number;
    __uint128_t holders; /* a bit for each core */
    bool is_modified;
    double free_at;
} line;

static machine_costs cost;
static fiber fibers[MAX_FIBERS], *current;
static int fiber_count;
static fiber *ready[MAX_FIBERS]; /* a heap by `now`, without the current one */
static int ready_count;
static line lines[LINE_SLOTS];
static int line_count;
static jmp_buf ending;

/* ---- Fibers ------------------------------------------------------------------------------- */

static void make_ready(fiber *f)
{
    int i = ready_count++;
    for (; i > 0 && f->now < ready[(i - 1) / 2]->now; i = (i - 1) / 2)
        ready[i] = ready[(i - 1) / 2];
    ready[i] = f;
}

static fiber *take_earliest(void)
{
    if (!ready_count)
        fail(status_new(WEIR_INTERNAL, "every thread is asleep"));
    fiber *earliest = ready[0], *last = ready[--ready_count];
    int i = 0;
    for (int child; (child = 2 * i + 1) < ready_count; i = child) {
        child += child + 1 < ready_count && ready[child + 1]->now < ready[child]->now;
        if (last->now <= ready[child]->now)
            break;
        ready[i] = ready[child];
    }
    ready[i] = last;
    return earliest;
}

/* Jumps, since swapcontext would spend most of the simulation in a system call. */
static void switch_to(fiber *next)
{
    if (current) {
        current->tenancy = current_tenancy;
        if (_setjmp(current->resumption))
            return;
    }
    current = next;
    current_tenancy = next->tenancy;
    if (next->has_begun)
        _longjmp(next->resumption, 1);
    setcontext(&next->beginning);
}

/* Lets every thread go first that is more than `lead` behind. */
static void wait_for_others(double lead)
{
    if (ready_count && ready[0]->now < current->now - lead) {
        fiber *next = take_earliest();
        make_ready(current);
        switch_to(next);
    }
}

static void begin(void)
{
    current->has_begun = true;
    current->body(current->argument);
    if (current == fibers)
        _longjmp(ending, 1);
    switch_to(take_earliest());
}

static fiber *make_fiber(void *(*body)(void *argument), void *argument)
{
    static char stacks[MAX_FIBERS][STACK_BYTES];
    if (fiber_count == MAX_FIBERS)
        fail(status_new(WEIR_UNSUPPORTED, "the machine has only %d cores", MACHINE_CORES));
    fiber *volatile f = &fibers[fiber_count];
    *f = (fiber){.body = body, .argument = argument};
    getcontext(&f->beginning);
    f->beginning.uc_stack = (stack_t){.ss_sp = stacks[fiber_count++], .ss_size = STACK_BYTES};
    makecontext(&f->beginning, begin, 0);
    return f;
}

void machine_run(machine_costs costs, void *(*body)(void *argument), void *argument)
{
    cost = costs;
    if (!_setjmp(ending))
        switch_to(make_fiber(body, argument));
}

static void wake(fiber *f)
{
    f->awaited = NULL;
    f->now = current->now + cost.wake;
    make_ready(f);
}

/* Starting a thread is counted as waking it. */
bool machine_start_thread(void *(*body)(void *argument), void *argument)
{
    wake(make_fiber(body, argument));
    return true;
}

/* ---- Time --------------------------------------------------------------------------------- */

double machine_now(void)
{
    return current->now;
}

void machine_spend(double nanoseconds)
{
    current->now += nanoseconds;
    current->missed[0] = current->missed[1] = NULL;
}

void machine_pause(void)
{
    machine_spend(cost.pause);
}

void machine_yield(void)
{
    machine_spend(YIELD_PAUSES * cost.pause);
}

void machine_clock(struct timespec *out_time)
{
    machine_pause();
    int64_t now = (int64_t)current->now;
    *out_time = (struct timespec){now / 1000000000, now % 1000000000};
}

/* ---- Cache lines -------------------------------------------------------------------------- */

static line *find_line(const void *address)
{
    uintptr_t number = (uintptr_t)address / CACHE_LINE;
    for (size_t slot = number % LINE_SLOTS;; slot = (slot + 1) % LINE_SLOTS) {
        if (!lines[slot].number) {
            if (++line_count == LINE_SLOTS)
                fail(status_new(WEIR_UNSUPPORTED, "the threads share too many cache lines"));
            lines[slot].number = number;
        }
        if (lines[slot].number == number)
            return &lines[slot];
    }
}

static __uint128_t this_core(void)
{
    return (__uint128_t)1 << (current - fibers);
}

/* A copy stays good for as long as the news of a store takes to arrive. The misses of a loop
 * overlap, as they do in a core that runs ahead. */
void machine_load(const void *address)
{
    line *l = find_line(address);
    wait_for_others(l->holders & this_core() ? cost.transfer : 0);
    if (l->holders & this_core())
        return;

    const void *code = __builtin_return_address(0), **missed = current->missed;
    bool is_in_loop = code == missed[0] || code == missed[1];
    missed[1] = missed[0];
    missed[0] = code;
    double start = fmax(current->now, l->free_at);
    current->now = start + (is_in_loop ? cost.overlapped : cost.transfer);
    l->free_at = start + (l->is_modified ? cost.transfer : cost.overlapped);
    l->is_modified = false;
    l->holders |= this_core();
}

/* Returns when the line will be this core's alone, and whether it had to come. */
static bool own_line(const void *address, double held_for, double *out_time)
{
    wait_for_others(0);
    line *l = find_line(address);
    bool is_here = l->holders == this_core();
    *out_time = l->free_at =
        fmax(current->now, l->free_at) + (is_here ? 0 : cost.transfer) + held_for;
    l->is_modified = true;
    l->holders = this_core();
    return !is_here;
}

/* A store does not hold up its core, until the next update. */
void machine_store(const void *address)
{
    double done;
    if (own_line(address, 0, &done))
        machine_spend(cost.overlapped);
    current->stored_at = fmax(current->stored_at, done);
}

void machine_update(const void *address)
{
    double done;
    current->now = fmax(current->now, current->stored_at);
    own_line(address, cost.update, &done);
    machine_spend(done - current->now);
}

/* ---- In the place of runtime/base/sync.c -------------------------------------------------- */

void sync_event_wait(sync_event *event, uint32_t count)
{
    wait_for_others(0);
    if (sync_event_count(event) == count) {
        current->awaited = event;
        switch_to(take_earliest());
    }
}

bool sync_event_wait_for(sync_event *event, uint32_t count, int64_t nanoseconds)
{
    (void)event, (void)count, (void)nanoseconds;
    fail(status_new(WEIR_UNSUPPORTED, "the machine has no timers"));
}

static void signal_event(sync_event *event, bool makes_call)
{
    machine_update(event);
    event->counter++;
    for (fiber *f = fibers; f < fibers + fiber_count; f++) {
        if (f->awaited == event) {
            wake(f);
            makes_call = true;
        }
    }
    machine_spend(makes_call ? cost.call : 0);
}

void sync_event_signal(sync_event *event)
{
    signal_event(event, false);
}

void sync_event_insist(sync_event *event)
{
    signal_event(event, true);
}
