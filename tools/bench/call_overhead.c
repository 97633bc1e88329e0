/* Measures what a run costs beyond its kernels, by also calling those kernels in a bare loop.
 *
 *   call_overhead MODEL.weir
 *
 * The model has no branch or loop. Inputs are zeros, and sizes that may vary are 1. */
#include "runtime/base/clock.h"
#include "runtime/workspace.h"
#include "tools/bench/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PORTS = 64, ROUNDS = 301, RUNS_PER_ROUND = 500 };

typedef struct subject {
    weir_program *program;
    weir_tensor *inputs[MAX_PORTS], *outputs[MAX_PORTS];
    size_t input_count, output_count;
    workspace *workspace; /* as a run left it, with every kernel's arguments in place */
    block scratch;
} subject;

static void run_kernels(subject *s)
{
    const workspace *w = s->workspace;
    for (size_t i = 0; i < w->e->rows[FORMAT_STEPS]; i++) {
        const step_state *step = &w->steps[i];
        int64_t tile_count = w->registers[w->e->launches[step->row->row].tile_count];
        if (tile_count)
            step->kernel(step->buffers, step->dims, 0, tile_count, s->scratch.bytes);
    }
}

static void run_call(subject *s)
{
    weir_tensor *outputs[MAX_PORTS];
    check(weir_call(NULL, s->program, s->inputs, s->input_count, outputs, s->output_count));
    for (size_t i = 0; i < s->output_count; i++)
        weir_tensor_release(outputs[i]);
}

static void run_call_into(subject *s)
{
    check(weir_call_into(NULL, s->program, s->inputs, s->input_count, s->outputs, s->output_count));
}

static void run_submit_and_wait(subject *s)
{
    weir_run *run;
    check(weir_submit(NULL, s->program, s->inputs, s->input_count, &run));
    check(weir_run_wait(run));
    weir_run_release(run);
}

static weir_tensor *zeros_for(const weir_port *port)
{
    int64_t dims[WEIR_MAX_RANK] = {0};
    for (int axis = 0; axis < weir_port_rank(port); axis++)
        dims[axis] = weir_port_dim(port, axis) < 0 ? 1 : weir_port_dim(port, axis);
    weir_tensor *tensor;
    check(weir_tensor_create(weir_port_dtype(port), weir_port_rank(port), dims, &tensor));
    memset(weir_tensor_data(tensor), 0, weir_tensor_byte_count(tensor));
    return tensor;
}

static void prepare(const char *path, subject *s)
{
    check(weir_program_load(path, &s->program));
    const executable *e = &s->program->e;
    s->input_count = weir_program_input_count(s->program);
    s->output_count = weir_program_output_count(s->program);
    if (e->rows[FORMAT_PLANS] > 1 || e->rows[FORMAT_STEPS] != e->rows[FORMAT_LAUNCHES] ||
        s->input_count > MAX_PORTS || s->output_count > MAX_PORTS)
        check(status_new(WEIR_UNSUPPORTED, "the model has control flow, or too many ports"));
    for (size_t i = 0; i < s->input_count; i++)
        s->inputs[i] = zeros_for(weir_program_input(s->program, i));
    run_call_into(s);

    s->workspace = shelf_take(&s->program->spare_workspaces);
    for (size_t i = 0; i < e->rows[FORMAT_STEPS]; i++)
        check(block_resize(&s->scratch, (size_t)s->workspace->steps[i].scratch_bytes, 0));
}

static const struct {
    const char *name;
    void (*run)(subject *s);
} ways[] = {
    {"the kernels alone", run_kernels},
    {"`weir_call`", run_call},
    {"`weir_call_into`", run_call_into},
    {"`weir_submit`, `weir_run_wait`", run_submit_and_wait},
};

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: call_overhead MODEL.weir\n", stderr);
        return 2;
    }
    static subject s;
    prepare(argv[1], &s);

    /* The ways take turns, so that a slow spell falls on all of them. */
    static double times[COUNT_OF(ways)][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t way = 0; way < COUNT_OF(ways); way++) {
            int64_t start = host_nanoseconds();
            for (int i = 0; i < RUNS_PER_ROUND; i++)
                ways[way].run(&s);
            times[way][round] = 1e-3 * (double)(host_nanoseconds() - start) / RUNS_PER_ROUND;
        }
    }

    puts("| Run | Median, us | Best, us | Median beyond the kernels, us |\n|---|--:|--:|--:|");
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        double middle = median(times[way], ROUNDS);
        printf("| %s | %.2f | %.2f | %.2f |\n", ways[way].name, middle, times[way][0],
               middle - times[0][ROUNDS / 2]);
    }
    return 0;
}
