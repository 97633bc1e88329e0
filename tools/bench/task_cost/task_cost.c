/* Measures what scheduling costs, against a oneTBB flow graph of the same shape: for each step of a
 * compiled plan, and for each run that is enqueued by itself. Every step handles two integers at
 * most. */
#include "runtime/base/clock.h"
#include "runtime/workspace.h"
#include "tools/bench/common.h"
#include "tools/bench/task_cost/flow_graph.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir/compile.h>
#include <weir/engine.h>

enum { NODES = 1000, WINDOW = 32, ROUNDS = 15, CROWD = 100, ENQUEUED_REPEATS = 300 };

typedef enum { CHAIN, FAN_OUT, RANDOM_DAG, SHAPE_COUNT } shape;

static dag_node dag[NODES];

static void make_dag(shape kind)
{
    unsigned seed = 1;
    dag[0] = (dag_node){{-1, -1}};
    for (int i = 1; i < NODES; i++) {
        int reach = i < WINDOW ? i : WINDOW;
        int a = i - 1 - rand_r(&seed) % reach, b = i - 1 - rand_r(&seed) % reach;
        dag[i] = kind == RANDOM_DAG ? (dag_node){{a, a == b ? -1 : b}}
                                    : (dag_node){{kind == CHAIN ? i - 1 : 0, -1}};
    }
}

static weir_program *compile_text(const char *text, size_t size)
{
    weir_graph *graph;
    weir_options *options;
    weir_program *program;
    check(weir_graph_parse(text, size, &graph));
    check(weir_options_create(&options));
    check(weir_options_set_cache(options, NULL));
    check(weir_compile(graph, options, &program));
    weir_options_free(options);
    weir_graph_free(graph);
    return program;
}

/* Each running sum is a step of its own, and each that nothing reads is an output. */
static weir_program *compile_dag(void)
{
    char *text;
    size_t size;
    bool is_read[NODES] = {0};
    FILE *out = open_memstream(&text, &size);
    fputs("weir 1\ninput x: i64[2]\nv0 = cumulate(x, add, 0)\n", out);
    for (int i = 1; i < NODES; i++) {
        const int *after = dag[i].after;
        fprintf(out, "v%d = add(v%d, i64[2](%d, 0))\n", NODES + i, after[0],
                i); /* none has a twin */
        fprintf(out,
                after[1] < 0 ? "v%d = cumulate(v%d, add, 0)\n"
                             : "v%d = cumulate(add(v%d, v%d), add, 0)\n",
                i, NODES + i, after[1]);
        is_read[after[0]] = is_read[after[after[1] >= 0]] = true;
    }
    for (int i = 0; i < NODES; i++)
        if (!is_read[i])
            fprintf(out, "output v%d\n", i);
    fclose(out);
    weir_program *program = compile_text(text, size);
    free(text);
    return program;
}

/* ---- The ways of running a graph ------------------------------------------------------------ */

static weir_tensor *one;
static weir_program *whole, *unary, *binary, *longer;
static bool starts_behind;
static flow_graph *peer;

static void call_plan(void)
{
    weir_tensor *outputs[NODES];
    size_t count = weir_program_output_count(whole);
    check(weir_call(NULL, whole, &one, 1, outputs, count));
    tensors_release(outputs, count);
}

/* So little work would run straight down its list. This has it count dependencies and steal, as a
 * plan of heavy steps does. */
static void call_plan_with_counters(void)
{
    workspace *w = shelf_take(&whole->spare_workspaces);
    bool was_wide = w->plans[0].is_wide;
    w->plans[0].is_wide = true;
    shelf_put(&whole->spare_workspaces, w);
    call_plan();
    w->plans[0].is_wide = was_wide;
}

static void rerun_peer(void)
{
    flow_graph_run(peer);
}

static void build_and_run_peer(void)
{
    flow_graph *g = flow_graph_build(dag, NODES);
    flow_graph_run(g);
    flow_graph_free(g);
}

/* A node's value is needed for WINDOW nodes at most, or else it is the root's. */
typedef struct submitter {
    weir_variable *input, *values[1 + 2 * WINDOW];
    int repeats;
} submitter;

static submitter submitters[CROWD];

static weir_variable **value_of(submitter *s, int node)
{
    return &s->values[node == 0 ? 0 : 1 + node % (2 * WINDOW)];
}

static void *enqueue_dags(void *argument)
{
    submitter *s = argument;
    if (starts_behind)
        check(weir_enqueue(NULL, longer, &s->input, 1, &s->input, 1, NULL));
    for (int repeat = 0; repeat < s->repeats; repeat++) {
        for (int i = 0; i < NODES; i++) {
            const int *after = dag[i].after;
            weir_variable *inputs[] = {i ? *value_of(s, after[0]) : s->input,
                                       after[1] < 0 ? NULL : *value_of(s, after[1])};
            check(weir_enqueue(NULL, inputs[1] ? binary : unary, inputs, inputs[1] ? 2 : 1,
                               value_of(s, i), 1, NULL));
        }
    }
    weir_run *run;
    check(weir_barrier(s->values, COUNT_OF(s->values), &run));
    check(weir_run_wait(run));
    weir_run_release(run);
    return NULL;
}

/* A brief run whose inputs are ready is done by its submitter. Behind a longer one none is ready.
 */
static void enqueue_from(int count, bool is_behind)
{
    starts_behind = is_behind;
    pthread_t threads[CROWD];
    for (int i = 0; i < count; i++) {
        submitters[i].repeats = ENQUEUED_REPEATS / count;
        if (pthread_create(&threads[i], NULL, enqueue_dags, &submitters[i]) != 0)
            check(status_new(WEIR_SYSTEM_ERROR, "cannot start a thread"));
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void enqueue_from_one(void)
{
    enqueue_from(1, false);
}

static void enqueue_behind_from_one(void)
{
    enqueue_from(1, true);
}

static void enqueue_behind_from_crowd(void)
{
    enqueue_from(CROWD, true);
}

static void enqueue_from_crowd(void)
{
    enqueue_from(CROWD, false);
}

static const struct {
    const char *name;
    void (*run)(void);
    int calls, graphs_per_call;
    int baseline; /* the way that its ratio is to */
} ways[] = {
    {"oneTBB, rerun", rerun_peer, 100, 1, 0},
    {"Weir, one plan", call_plan, 100, 1, 0},
    {"Weir, one plan, forced to count and steal", call_plan_with_counters, 100, 1, 0},
    {"oneTBB, built and run", build_and_run_peer, 100, 1, 3},
    {"Weir, enqueued by 1 thread", enqueue_from_one, 1, ENQUEUED_REPEATS, 3},
    {"Weir, enqueued by 100 threads", enqueue_from_crowd, 1, ENQUEUED_REPEATS, 4},
    {"Weir, enqueued by 1 thread behind a longer run", enqueue_behind_from_one, 1, ENQUEUED_REPEATS,
     3},
    {"Weir, enqueued by 100 threads behind longer runs", enqueue_behind_from_crowd, 1,
     ENQUEUED_REPEATS, 6},
};

/* ---- Measuring ------------------------------------------------------------------------------ */

/* The ways take turns, each after a pause in which the other's workers stop spinning. */
static void measure(const char *name)
{
    double times[COUNT_OF(ways)][ROUNDS], medians[COUNT_OF(ways)];
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t way = 0; way < COUNT_OF(ways); way++) {
            nanosleep(&(struct timespec){.tv_nsec = 3000000}, NULL);
            int64_t start = host_nanoseconds();
            for (int i = 0; i < ways[way].calls; i++)
                ways[way].run();
            times[way][round] = (double)(host_nanoseconds() - start) /
                                (NODES * ways[way].calls * ways[way].graphs_per_call);
        }
    }
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        medians[way] = median(times[way], ROUNDS);
        printf("| %s | %s | %.1f | %.2f | %s |\n", name, ways[way].name, medians[way],
               medians[way] / medians[ways[way].baseline], ways[ways[way].baseline].name);
    }
}

int main(void)
{
    static const char *const names[] = {"chain", "fan-out", "random DAG"};
    static const char unary_text[] = "weir 1\ninput a: i64[2]\noutput neg(a)";
    static const char binary_text[] = "weir 1\ninput a: i64[2], b: i64[2]\noutput add(a, b)";
    static const char longer_text[] =
        "weir 1\ninput a: i64[2]\noutput reduce(mul(broadcast(a, [20000, 2]), "
        "broadcast(reshape(iota(20000), [20000, 1]), [20000, 2])), max, [0])";
    longer = compile_text(longer_text, sizeof longer_text - 1);
    unary = compile_text(unary_text, sizeof unary_text - 1);
    binary = compile_text(binary_text, sizeof binary_text - 1);
    check(weir_tensor_wrap(WEIR_I64, 1, (int64_t[]){2}, (int64_t[]){1, 2}, &one));
    for (int i = 0; i < CROWD; i++) {
        check(weir_variable_create(one, &submitters[i].input));
        for (size_t j = 0; j < COUNT_OF(submitters[i].values); j++)
            check(weir_variable_create(one, &submitters[i].values[j]));
    }

    puts("| Graph | Way | ns a node | Ratio | To |\n|---|---|--:|--:|---|");
    for (shape kind = 0; kind < SHAPE_COUNT; kind++) {
        make_dag(kind);
        whole = compile_dag();
        if (whole->e.rows[FORMAT_STEPS] != NODES)
            check(status_new(WEIR_INTERNAL, "the plan has %zu steps", whole->e.rows[FORMAT_STEPS]));
        peer = flow_graph_build(dag, NODES);
        measure(names[kind]);
        flow_graph_free(peer);
        weir_program_release(whole);
    }
    return 0;
}
