/* The shared kernels and programs. */
#include "tests/runtime/samples.h"

#include "runtime/program.h"

#include <stdlib.h>

int64_t sample_mix(int64_t sum, int64_t element)
{
    return (int64_t)((uint64_t)sum * 1000003 + (uint64_t)element);
}

KERNEL(kernel_mix)
{
    for (int64_t i = first; i < end; i++) {
        int64_t sum = dims[0];
        for (int64_t input = 1; input <= dims[1]; input++)
            sum = sample_mix(sum, ((const int64_t *)buffers[input])[i]);
        ((int64_t *)buffers[0])[i] = sum;
    }
    return 0;
}

KERNEL(kernel_copy)
{
    for (int64_t i = first; i < end; i++)
        ((int64_t *)buffers[0])[i] = ((const int64_t *)buffers[1])[i];
    return 0;
}

KERNEL(kernel_gather)
{
    const int64_t *table = buffers[1], *indices = buffers[2];
    for (int64_t i = first; i < end; i++) {
        if (indices[i] < 0 || indices[i] >= dims[0]) {
            memcpy(scratch, (int64_t[]){indices[i], dims[0]}, 2 * sizeof(int64_t));
            return 1;
        }
        ((int64_t *)buffers[0])[i] = table[indices[i]];
    }
    return 0;
}

weir_status sample_load_bytes(const void *bytes, size_t size, weir_program **out_program)
{
    mapping m;
    TRY(mapping_allocate(size, &m));
    if (size)
        memcpy(m.bytes, bytes, size);
    return program_from_bytes(m, out_program);
}

weir_program *sample_load(assembly *a)
{
    asm_bytes bytes = asm_finish(a);
    weir_program *program = NULL;
    ASSERT_OK(sample_load_bytes(bytes.bytes, bytes.size, &program));
    free(bytes.bytes);
    return program;
}

weir_program *sample_one_launch(format_kernel_function *kernel, int64_t flops)
{
    assembly a = {0};
    asm_dim n = {asm_register(&a, 0), "n"};
    uint32_t x = asm_input(&a, "x", 1, &n);
    asm_begin_plan(&a);
    ASM_LAUNCH(&a, kernel, LIST(asm_output(&a, "y", n), x),
               LIST(asm_register(&a, 7), asm_register(&a, 1)), n.size, flops, .origin = "only");
    asm_end_plan(&a, FORMAT_NONE);
    return sample_load(&a);
}

/* ---- Control flow ------------------------------------------------------------------------- */

static KERNEL(kernel_is_below_limit)
{
    *(bool *)buffers[0] = dims[0] + 1 < ((const int64_t *)buffers[1])[1];
    return 0;
}

static KERNEL(kernel_read_choice)
{
    *(bool *)buffers[0] = ((const int64_t *)buffers[1])[2] != 0;
    return 0;
}

enum { PLAN_BIND, PLAN_BODY, PLAN_ELSE, PLAN_THEN, PLAN_CONTROL, PLAN_OUTPUTS };

typedef struct {
    assembly a;
    int64_t flops;
    asm_dim n;
    uint32_t one, trip_count, iteration, last_length;              /* registers */
    uint32_t x, control, yes, tens, carried, going, stack, chosen; /* buffers */
    format_loop loop;
    format_branch branch;
} control_flow;

static void add_loop_body(control_flow *c)
{
    assembly *a = &c->a;
    asm_begin_plan(a);
    uint32_t next = asm_owned(a, c->n.size), goes_on = asm_owned(a, c->one);
    uint32_t bytes = asm_compute(a, FORMAT_MUL, c->n.size, asm_register(a, 8));
    ASM_LAUNCH(a, kernel_mix, LIST(next, c->carried), LIST(c->iteration, c->one), c->n.size,
               c->flops);
    ASM_LAUNCH(a, kernel_is_below_limit, LIST(goes_on, c->control), LIST(c->iteration), c->one,
               c->flops);
    asm_end_plan(a, FORMAT_NONE);
    c->loop = (format_loop){c->trip_count, c->iteration, c->going, .body = PLAN_BODY};
    c->loop.repeat = ASM_MOVES(a, {FORMAT_MOVE_APPEND, next, c->stack, bytes},
                               {FORMAT_MOVE_SWAP, next, c->carried, 0},
                               {FORMAT_MOVE_SWAP, goes_on, c->going, 0});
}

static void add_branch_sides(control_flow *c)
{
    assembly *a = &c->a;
    c->branch = (format_branch){.plans = {PLAN_ELSE, PLAN_THEN}};
    asm_begin_plan(a);
    uint32_t copy = asm_owned(a, c->n.size);
    ASM_LAUNCH(a, kernel_copy, LIST(copy, c->carried), NO_LIST, c->n.size, c->flops);
    asm_end_plan(a, FORMAT_NONE);
    c->branch.moves[0] = ASM_MOVES(a, {FORMAT_MOVE_SWAP, copy, c->chosen, 0},
                                   {FORMAT_MOVE_REGISTER, c->n.size, c->last_length, 0});

    asm_begin_plan(a);
    asm_end_plan(a, FORMAT_NONE);
    c->branch.moves[1] = ASM_MOVES(a, {FORMAT_MOVE_COPY, c->tens, c->chosen, asm_register(a, 24)},
                                   {FORMAT_MOVE_REGISTER, asm_register(a, 3), c->last_length, 0});
}

static void add_loop_and_branch(control_flow *c)
{
    assembly *a = &c->a;
    asm_begin_plan(a);
    ASM_ADD(a, FORMAT_CHECKS, format_check, FORMAT_AT_MOST, asm_register(a, 0), c->trip_count,
            asm_string(a, "the trip count is {b}"), asm_string(a, "loop"));
    uint32_t bytes = asm_compute(a, FORMAT_MUL, c->n.size, asm_register(a, 8));
    c->loop.enter = ASM_MOVES(a, {FORMAT_MOVE_COPY, c->x, c->carried, bytes},
                              {FORMAT_MOVE_COPY, c->yes, c->going, c->one},
                              {FORMAT_MOVE_CLEAR, 0, c->stack, 0});
    c->branch.condition = asm_arena(a, c->one);
    uint32_t loop_row = asm_add(a, FORMAT_LOOPS, &c->loop, sizeof c->loop);
    uint32_t branch_row = asm_add(a, FORMAT_BRANCHES, &c->branch, sizeof c->branch);
    uint32_t loop = asm_step(a, FORMAT_STEP_LOOP, loop_row, "loop");
    uint32_t choose = ASM_LAUNCH(a, kernel_read_choice, LIST(c->branch.condition, c->control),
                                 NO_LIST, c->one, c->flops);
    uint32_t branch = asm_step(a, FORMAT_STEP_IF, branch_row, "if");
    asm_edge(a, loop, branch);
    asm_edge(a, choose, branch);
    asm_end_plan(a, PLAN_OUTPUTS);
}

asm_bytes sample_control_flow(int64_t flops)
{
    control_flow c = {.flops = flops};
    assembly *a = &c.a;
    c.n = (asm_dim){asm_register(a, 0), "n"};
    c.one = asm_register(a, 1);
    c.trip_count = asm_register(a, 0);
    c.iteration = asm_register(a, 0);
    c.last_length = asm_register(a, 0);
    c.x = asm_input(a, "x", 1, &c.n);
    c.control = asm_input(a, "control", 1, &(asm_dim){.size = asm_register(a, 3)});
    c.yes = asm_constant(a, &(bool){true}, 1);
    c.tens = asm_constant(a, (int64_t[]){10, 20, 30}, 24);
    c.carried = asm_moved(a);
    c.going = asm_moved(a);
    c.stack = asm_moved(a);
    c.chosen = asm_moved(a);
    ASM_ADD(a, FORMAT_IMPORTS, format_import, asm_string(a, "expf"),
            ASM_ADD(a, FORMAT_CODE, uint64_t, 0));

    asm_begin_plan(a);
    asm_step(a, FORMAT_STEP_BIND, ASM_ADD(a, FORMAT_BINDS, format_bind, c.control, c.trip_count),
             "bind");
    asm_end_plan(a, PLAN_CONTROL);
    add_loop_body(&c);
    add_branch_sides(&c);
    add_loop_and_branch(&c);

    asm_begin_plan(a);
    asm_dim stacked = {asm_compute(a, FORMAT_MUL, c.iteration, c.n.size), "count * n"};
    ASM_LAUNCH(a, kernel_copy, LIST(asm_output(a, "steps", stacked), c.stack), NO_LIST,
               stacked.size, flops);
    ASM_LAUNCH(a, kernel_copy, LIST(asm_output(a, "last", (asm_dim){c.last_length, "m"}), c.chosen),
               NO_LIST, c.last_length, flops);
    asm_end_plan(a, FORMAT_NONE);
    return asm_finish(a);
}

/* ---- Tensors and pools -------------------------------------------------------------------- */

weir_tensor *sample_vector(int64_t length, const int64_t *values)
{
    weir_tensor *tensor;
    ASSERT_OK(weir_tensor_create(WEIR_I64, 1, &length, &tensor));
    for (int64_t i = 0; i < length; i++)
        ((int64_t *)weir_tensor_data(tensor))[i] = values ? values[i] : i;
    return tensor;
}

void sample_expect(weir_tensor *tensor, int64_t length, const int64_t *values)
{
    assert_int_equal(weir_tensor_dims(tensor)[0], length);
    assert_non_null(weir_tensor_data(tensor));
    assert_memory_equal(weir_tensor_data(tensor), values, (size_t)length * sizeof *values);
    weir_tensor_release(tensor);
}

weir_pool *sample_pool(int thread_count)
{
    weir_pool *pool;
    ASSERT_OK(weir_pool_create(thread_count, &pool));
    return pool;
}
