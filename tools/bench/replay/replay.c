/* Replays recorded tasks through the real pool, on a simulated machine.
 *
 *   replay_tasks THREADS < RECORDING
 *
 * A recording has these lines, with times in nanoseconds. Other lines are passed over.
 *
 *   costs TRANSFER OVERLAPPED UPDATE PAUSE CALL WAKE
 *   task TILES OFFERED EXPECTED SETUP NAME
 *   ranges TIME...
 *   edge FROM TO
 *
 * A task has the estimates of its `effort`, and then lines that time its tiles in even ranges:
 * first in one, and then in more and more. Edges go forward, and lead from the first task to the
 * last.
 *
 * It prints the time on one thread, that of a call that finds the workers asleep, and that of the
 * next call. Then come the tasks that each waited for the one before: tiles, time on one thread,
 * the same with all tasks that ended meanwhile, time from ready to done, and name. */
#include "runtime/base/arena.h"
#include "runtime/pool/pool.h"
#include "tools/bench/common.h"
#include "tools/bench/replay/hooks.h"

#include <inttypes.h>
#include <string.h>

enum { IDLE_NS = 10000000 }; /* long enough for every worker to fall asleep */

/* The time before each range of a division, and then the total. */
typedef VEC(double) division;

typedef struct node node;
struct node {
    tiled_task tiled; /* first, so that a task is also its node */
    int64_t tile_count;
    effort cost;
    VEC(division) divisions;
    const char *name;
    VEC(node *) successors;
    uint64_t predecessor_count;
    atomic_word pending;
    const node *awaited; /* the predecessor that finished last */
    double done_at, work_by_then;
};

static arena *memory;
static VEC(node *) nodes;
static machine_costs costs;
static job call;
static double work_done; /* by the tasks of the call that have ended, on one thread */

/* ---- The time of a range ------------------------------------------------------------------ */

/* Also counts the ranges before the tile. Both take their share of the range that it is in. */
static double time_before(const node *n, const division *d, int64_t tile, double *out_ranges)
{
    int64_t count = (int64_t)d->count - 1;
    int64_t i = min_i64(((tile + 1) * count - 1) / n->tile_count, count - 1);
    int64_t first = n->tile_count * i / count, end = n->tile_count * (i + 1) / count;
    double share = (double)(tile - first) / (double)(end - first);
    *out_ranges = (double)i + share;
    return d->items[i] + share * (d->items[i + 1] - d->items[i]);
}

/* One division has these tiles in less than one range, and the next in more. Their time in exactly
 * one lies between. */
static double time_of(const node *n, int64_t first, int64_t end)
{
    double time = 0, ranges = 0;
    for (size_t i = 0; i < n->divisions.count && ranges < 1; i++) {
        const division *d = &n->divisions.items[i];
        double from, to, finer = time_before(n, d, end, &to) - time_before(n, d, first, &from);
        time = to - from > 1 ? time + (finer - time) * (1 - ranges) / (to - from - ranges) : finer;
        ranges = to - from;
    }
    return time;
}

/* ---- Running, as runtime/execute.c does --------------------------------------------------- */

static weir_status compute(tiled_task *t, seat *s, int64_t first_tile, int64_t end_tile)
{
    (void)s;
    machine_spend(time_of((node *)t, first_tile, end_tile));
    return NULL;
}

static task *finish(tiled_task *t, seat *s, weir_status status)
{
    check(status);
    node *n = (node *)t, *kept = NULL;
    n->done_at = machine_now();
    n->work_by_then = work_done += time_of(n, 0, n->tile_count);
    if (!n->successors.count)
        job_finish(&call);
    for (size_t i = n->successors.count; i-- > 0;) {
        node *successor = n->successors.items[i];
        if (successor->predecessor_count > 1 && !sync_count_down(&successor->pending))
            continue;
        successor->awaited = n;
        if (kept)
            seat_push(s, &call, &kept->tiled.task, kept->cost);
        kept = successor;
    }
    return kept ? &kept->tiled.task : NULL;
}

static task *start(task *t, seat *s)
{
    node *n = t == &call.start ? nodes.items[0] : (node *)t;
    return tiles_run(s, &call, &n->tiled, n->tile_count, n->cost);
}

static double time_call(weir_pool *pool)
{
    for (size_t i = 0; i < nodes.count; i++)
        nodes.items[i]->pending.value = nodes.items[i]->predecessor_count;
    double began = machine_now();
    call = JOB(start);
    work_done = 0;
    check(pool_call(pool, &call));
    return machine_now() - began;
}

static void *simulate(void *thread_count)
{
    weir_pool *pool;
    check(weir_pool_create(*(const int *)thread_count, &pool));
    time_call(pool); /* which starts the threads, and fills their caches */
    machine_spend(IDLE_NS);
    double asleep = time_call(pool);
    const node origin = {.done_at = machine_now()};
    double awake = time_call(pool);
    printf("%.0f %.0f %.0f\n", work_done, asleep, awake);

    for (const node *n = nodes.items[nodes.count - 1]; n; n = n->awaited) {
        const node *before = n->awaited ? n->awaited : &origin;
        printf("%" PRId64 " %.0f %.0f %.0f %s\n", n->tile_count, time_of(n, 0, n->tile_count),
               n->work_by_then - before->work_by_then, n->done_at - before->done_at, n->name);
    }
    return NULL;
}

/* ---- Reading ------------------------------------------------------------------------------ */

static double read_number(char **text, double least, double most)
{
    const char *before = *text;
    double number = strtod(before, text);
    if (*text == before || !(number >= least && number <= most))
        fail(status_new(WEIR_INVALID_ARGUMENT, "expected a number from %g to %g at \"%.20s\"",
                        least, most, before));
    return number;
}

static double read_time(char **text)
{
    return read_number(text, 0, 1e15);
}

static void read_task(char *text)
{
    node *n = ARENA_NEW(memory, node);
    n->tiled = (tiled_task){{.run = start}, compute, finish};
    n->tile_count = (int64_t)read_number(&text, 1, 1e15);
    n->cost.offered = (int64_t)read_time(&text);
    n->cost.expected = (int64_t)read_time(&text);
    n->cost.setup = (int64_t)read_time(&text);
    text += strspn(text, " ");
    n->name = arena_printf(memory, "%.*s", (int)strcspn(text, "\n"), text);
    VEC_PUSH(memory, &nodes, n);
}

static void read_ranges(char *text)
{
    division d = {0};
    VEC_PUSH(memory, &d, 0);
    while (text[strspn(text, " \n")])
        VEC_PUSH(memory, &d, d.items[d.count - 1] + read_time(&text));
    node *n = nodes.count ? nodes.items[nodes.count - 1] : NULL;
    if (!n || d.count < 2 || (int64_t)d.count - 1 > (n->divisions.count ? n->tile_count : 1))
        fail(status_new(WEIR_INVALID_ARGUMENT, "%zu ranges do not fit here", d.count - 1));
    VEC_PUSH(memory, &n->divisions, d);
}

static void read_edge(char *text)
{
    double last = (double)nodes.count - 1, from = read_number(&text, 0, last);
    node *to = nodes.items[(size_t)read_number(&text, from + 1, last)];
    VEC_PUSH(memory, &nodes.items[(size_t)from]->successors, to);
    to->predecessor_count++;
}

static void read_costs(char *text)
{
    double *fields[] = {&costs.transfer, &costs.overlapped, &costs.update,
                        &costs.pause,    &costs.call,       &costs.wake};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = read_time(&text);
}

static weir_status read_recording(__attribute__((unused)) void *context)
{
    char *text = NULL;
    for (size_t capacity = 0; getline(&text, &capacity, stdin) > 0;) {
        if (strncmp(text, "task ", 5) == 0)
            read_task(text + 5);
        else if (strncmp(text, "ranges ", 7) == 0)
            read_ranges(text + 7);
        else if (strncmp(text, "edge ", 5) == 0)
            read_edge(text + 5);
        else if (strncmp(text, "costs ", 6) == 0)
            read_costs(text + 6);
    }
    free(text);
    if (!nodes.count || !costs.pause)
        return status_new(WEIR_INVALID_ARGUMENT, "the recording lacks its tasks or its costs");
    for (size_t i = 0; i < nodes.count; i++)
        if (!nodes.items[i]->divisions.count || (i > 0 && !nodes.items[i]->predecessor_count) ||
            (i + 1 < nodes.count && !nodes.items[i]->successors.count))
            return status_new(WEIR_INVALID_ARGUMENT, "task %zu lacks an edge or its ranges", i);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: replay_tasks THREADS < RECORDING\n", stderr);
        return 2;
    }
    int thread_count = (int)read_number(&argv[1], 1, MACHINE_CORES);
    memory = arena_new_root();
    check(memory ? arena_guard(read_recording, NULL) : status_out_of_memory());
    machine_run(costs, simulate, &thread_count);
    return 0;
}
