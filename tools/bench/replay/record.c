/* Records the tasks of one run, with loops unrolled as they ran, in the text that replay.c reads.
 *
 *   record_tasks MODEL.weir ROUNDS [FILE:SIZExSIZE...]...
 *
 * Each FILE holds the bytes of one input. Tiles are timed in whole runs of the model on one thread,
 * so they meet the caches as they would there, and each time is the least of its rounds. */
#include "runtime/base/arena.h"
#include "runtime/base/clock.h"
#include "runtime/launch.h"
#include "tools/bench/common.h"

#include <inttypes.h>
#include <string.h>

/* A range of tiles costs more than its share of the whole, if it packs an operand again or misses
 * the large blocks. So each pass times a launch in four times as many ranges as the last. */
enum { PASS_COUNT = 6, SHORTEST_RANGE_NS = 250, MAX_PORTS = 256 };

typedef struct {
    const step_state *step; /* NULL for the start or the end of a plan */
    int64_t tile_count;     /* 0 unless it calls a kernel */
    effort cost;
    int64_t *times[PASS_COUNT]; /* of each range */
} node;

typedef struct {
    size_t from, to;
} edge;

/* Kernels and tasks take no context, so the hooks find theirs here. */
static struct {
    arena *arena;
    workspace *w;
    int pass;
    int64_t clock_cost;
    bool has_graph;
    VEC(node) nodes;
    VEC(edge) edges;
    size_t current;
    size_t *first_nodes; /* by step, as it last ran */
    task *(*start_step)(task *t, seat *s);
    format_kernel_function *kernel;
} r;

/* ---- Timing ------------------------------------------------------------------------------- */

static void keep_least(int64_t *least, int64_t start)
{
    int64_t time = max_i64(host_nanoseconds() - start - r.clock_cost, 1);
    *least = *least ? min_i64(*least, time) : time;
}

static int64_t range_count(const node *n, int pass)
{
    int64_t most = min_i64(n->cost.offered / SHORTEST_RANGE_NS, n->tile_count);
    return clamp_i64(most, 1, INT64_C(1) << 2 * pass);
}

static int64_t *times_of(node *n)
{
    if (!n->times[r.pass])
        n->times[r.pass] = ARENA_ARRAY(r.arena, int64_t, (size_t)range_count(n, r.pass));
    return n->times[r.pass];
}

/* Stands in for the kernel. A long launch comes in several calls, and the first does it all. */
static int32_t time_kernel(void *const *buffers, const int64_t *dims, int64_t first_tile,
                           int64_t end_tile, void *scratch)
{
    (void)end_tile;
    node *n = &r.nodes.items[r.current];
    if (!n->tile_count) {
        n->tile_count = n->step->tile_count;
        n->cost = launch_effort(n->step);
    }
    if (n->tile_count != n->step->tile_count)
        fail(status_new(WEIR_UNSUPPORTED, "the model's sizes differ from run to run"));
    int32_t fault = 0;
    int64_t count = range_count(n, r.pass), *times = times_of(n);
    for (int64_t i = 0; !first_tile && !fault && i < count; i++) {
        int64_t first = n->tile_count * i / count, end = n->tile_count * (i + 1) / count;
        int64_t start = host_nanoseconds();
        fault = r.kernel(buffers, dims, first, end, scratch);
        keep_least(&times[i], start);
    }
    return fault;
}

/* ---- The graph ---------------------------------------------------------------------------- */

static void add_edge(size_t from, size_t to)
{
    VEC_PUSH(r.arena, &r.edges, (edge){from, to});
}

/* For a plan that more threads would run by its dependencies, once it has reached its `end`. */
static void link_steps(const plan_state *plan, size_t end)
{
    const executable *e = r.w->e;
    format_range steps = plan->row->steps;
    for (uint32_t i = steps.first; i < steps.first + steps.count; i++) {
        size_t last = (i + 1 < steps.first + steps.count ? r.first_nodes[i + 1] : end) - 1;
        format_range successors = e->steps[i].successors;
        if (!e->steps[i].predecessor_count)
            add_edge(r.first_nodes[steps.first] - 1, r.first_nodes[i]);
        if (!successors.count)
            add_edge(last, end);
        for (uint32_t j = 0; j < successors.count; j++)
            add_edge(last, r.first_nodes[e->indices[successors.first + j]]);
    }
}

static void add_node(const task *t, step_state *step, const step_state *previous)
{
    size_t index = r.nodes.count;
    node n = {.step = step};
    if (step) {
        n.cost = (effort){.offered = step->work, .expected = step->plan->work};
        r.first_nodes[step - r.w->steps] = index;
    }
    VEC_PUSH(r.arena, &r.nodes, n);

    const plan_state *plan = step ? step->plan : (const plan_state *)t;
    bool is_end = !step && previous && previous->plan == plan;
    if (!plan->is_wide || (!step && !is_end))
        add_edge(index - 1, index);
    else if (is_end)
        link_steps(plan, index);
}

/* Stands in for the first step, and runs every task from there on. */
static task *drive(task *t, seat *s)
{
    workspace *w = r.w;
    size_t step_count = w->e->rows[FORMAT_STEPS];
    for (size_t i = 0; i < step_count; i++)
        w->steps[i].tiled.task.run = r.start_step;

    sync_store(&w->has_failed, true); /* which only keeps light launches from running as one task */

    const step_state *previous = NULL; /* the step that is under way, or has just finished */
    for (r.current = 1; t; r.current++) {
        bool is_step = (uintptr_t)t - (uintptr_t)w->steps < step_count * sizeof(step_state);
        step_state *step = is_step ? (step_state *)t : NULL;
        if (!r.has_graph)
            add_node(t, step, previous);
        if (r.current == r.nodes.count || r.nodes.items[r.current].step != step)
            fail(status_new(WEIR_UNSUPPORTED, "the model's steps differ from run to run"));
        previous = step ? step : ((plan_state *)t)->parent;

        bool is_launch = step && step->kernel;
        if (is_launch) {
            r.kernel = step->kernel;
            step->kernel = time_kernel;
        }
        int64_t start = host_nanoseconds();
        do /* An operator's step is two tasks. */
            t = t->run(t, s);
        while (step && t == &step->tiled.task);
        if (is_launch)
            step->kernel = r.kernel;
        node *n = &r.nodes.items[r.current];
        if (!n->tile_count && r.pass == 0)
            keep_least(times_of(n), start);
    }
    r.has_graph = true;
    return NULL;
}

/* ---- Writing ------------------------------------------------------------------------------ */

static void print_ranges(const node *n)
{
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        if (pass > 0 && range_count(n, pass) == range_count(n, pass - 1))
            break;
        fputs("ranges", stdout);
        for (int64_t i = 0; i < range_count(n, pass); i++)
            printf(" %" PRId64, n->times[pass] ? n->times[pass][i] : 0);
        putchar('\n');
    }
}

static void print_name(const executable *e, const step_state *step)
{
    bool is_launch = step && step->row->kind == FORMAT_STEP_LAUNCH;
    printf(" %s ", is_launch ? e->strings + e->kernels[launch_of(step)->kernel].name
                   : step    ? "step"
                             : "plan");
    for (const char *c = step ? e->strings + step->row->origin : ""; *c; c++)
        putchar(*c >= ' ' && *c <= '~' ? *c : '?');
}

static void print_graph(const executable *e)
{
    for (const node *n = r.nodes.items; n != VEC_END(&r.nodes); n++) {
        printf("task %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, max_i64(n->tile_count, 1),
               n->cost.offered, n->cost.expected, n->cost.setup);
        print_name(e, n->step);
        putchar('\n');
        print_ranges(n);
    }
    for (size_t i = 0; i < r.edges.count; i++)
        printf("edge %zu %zu\n", r.edges.items[i].from, r.edges.items[i].to);
}

/* ---- Running ------------------------------------------------------------------------------ */

static weir_tensor *read_input(const weir_port *port, char *argument)
{
    char *sizes = strrchr(argument, ':');
    if (!sizes)
        fail(status_new(WEIR_INVALID_ARGUMENT, "\"%s\" has no sizes", argument));
    *sizes = '\0';
    int64_t dims[WEIR_MAX_RANK] = {0};
    for (int axis = 0; axis < weir_port_rank(port) && (axis == 0 || *sizes); axis++)
        dims[axis] = strtoll(sizes + 1, &sizes, 10);
    weir_tensor *tensor;
    check(weir_tensor_create(weir_port_dtype(port), weir_port_rank(port), dims, &tensor));
    size_t size = weir_tensor_byte_count(tensor);
    FILE *file = fopen(argument, "rb");
    if (!file || fread(weir_tensor_data(tensor), 1, size, file) != size)
        fail(status_new(WEIR_INVALID_ARGUMENT, "cannot read %zu bytes from %s", size, argument));
    fclose(file);
    return tensor;
}

static int64_t time_call(weir_pool *pool, weir_program *program, weir_tensor *const *inputs)
{
    weir_tensor *outputs[MAX_PORTS];
    size_t count = weir_program_output_count(program);
    int64_t start = host_nanoseconds();
    check(weir_call(pool, program, inputs, weir_program_input_count(program), outputs, count));
    tensors_release(outputs, count);
    return host_nanoseconds() - start;
}

static int64_t time_warm_call(weir_pool *pool, weir_program *program, weir_tensor *const *inputs)
{
    time_call(pool, program, inputs);
    return time_call(pool, program, inputs);
}

static void record_pass(weir_pool *pool, weir_program *program, weir_tensor *const *inputs)
{
    r.w = shelf_take(&program->spare_workspaces);
    for (size_t i = 0; i < r.w->e->rows[FORMAT_STEPS]; i++) {
        r.start_step = r.w->steps[i].tiled.task.run;
        r.w->steps[i].tiled.task.run = drive;
    }
    shelf_put(&program->spare_workspaces, r.w);
    memset(program->brief_shapes, 0, sizeof program->brief_shapes); /* or it would have no tasks */
    time_call(pool, program, inputs);
}

static weir_status record(void *context)
{
    char **arguments = context;
    weir_program *program;
    weir_tensor *inputs[MAX_PORTS];
    TRY(weir_program_load(arguments[0], &program));
    if (weir_program_input_count(program) > MAX_PORTS ||
        weir_program_output_count(program) > MAX_PORTS)
        return status_new(WEIR_UNSUPPORTED, "the model has too many inputs or outputs");
    for (size_t i = 0; i < weir_program_input_count(program); i++) {
        if (!arguments[i + 2])
            return status_new(WEIR_INVALID_ARGUMENT, "input %zu has no file", i);
        inputs[i] = read_input(weir_program_input(program, i), arguments[i + 2]);
    }

    weir_pool *one, *two;
    TRY(weir_pool_create(1, &one));
    TRY(weir_pool_create(2, &two));
    time_call(one, program, inputs);
    int64_t clock_cost = 0;
    for (int i = 0; i < 1000; i++)
        keep_least(&clock_cost, host_nanoseconds());
    r.clock_cost = clock_cost;
    r.first_nodes = ARENA_ARRAY(r.arena, size_t, program->e.rows[FORMAT_STEPS]);
    VEC_PUSH(r.arena, &r.nodes, (node){0});

    for (long round = strtol(arguments[1], NULL, 10); round > 0; round--) {
        for (r.pass = 0; r.pass < PASS_COUNT; r.pass++)
            record_pass(one, program, inputs);
        int64_t alone = time_warm_call(one, program, inputs);
        printf("real %" PRId64 " %" PRId64 "\n", alone, time_warm_call(two, program, inputs));
    }
    print_graph(&program->e);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: record_tasks MODEL.weir ROUNDS [FILE:SIZExSIZE...]...\n", stderr);
        return 2;
    }
    r.arena = arena_new_root();
    check(r.arena ? arena_guard(record, argv + 1) : status_out_of_memory());
    return 0;
}
