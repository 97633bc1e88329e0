/* Picks a group's schedule. Where there are several, builds each and keeps the cheapest. */
#include "codegen/cpu/schedule.h"

#include "codegen/cpu/dots.h"
#include "codegen/cpu/loops.h"
#include "passes/estimate.h"

#include <assert.h>

/* Rough costs, in simple instructions. */
enum {
    LOOP_COST = 4,
    SCALAR_LOAD_COST = 2,
    MASKED_STORE_COST = 16,
    DIVISION_COST = 20,
    LANE_COST = 5,
    CALL_COST = 60
};

static double cost_of(const cpu_kernel *c, const kir_instruction *instruction)
{
    const kir_instruction *code = c->l.k.kernel.code.items;
    kir_type type = instruction->op == KIR_STORE ? code[instruction->b].type : instruction->type;
    int64_t size = type.dtype == WEIR_BOOL ? 4 : max_i64((int64_t)dtype_size(type.dtype), 1);
    double registers = (double)max_i64(1, ceil_div(type.lanes * size, c->target->vector_bytes));
    switch (instruction->op) {
    case KIR_GATHER:
        return LANE_COST * type.lanes;
    case KIR_LIBM:
        return CALL_COST * type.lanes;
    case KIR_STORE:
        return instruction->c ? MASKED_STORE_COST * registers : registers;
    case KIR_LOAD:
        /* One element at a time, its neighbours are often far apart. */
        return type.lanes == 1 ? SCALAR_LOAD_COST : registers;
    case KIR_FOR:
        return LOOP_COST;
    case KIR_ARITHMETIC:
        if (dtype_is_float(type.dtype) ||
            (instruction->immediate != IR_DIV && instruction->immediate != IR_REM))
            return registers;
        return (code[instruction->b].op == KIR_CONSTANT ? LANE_COST : DIVISION_COST) * type.lanes;
    case KIR_FMA:
    case KIR_SELECT:
    case KIR_CONVERT:
    case KIR_EXTRACT:
    case KIR_EXCHANGE_LOW:
    case KIR_EXCHANGE_HIGH:
    case KIR_PERMUTE:
    case KIR_ANY:
    case KIR_IF:
        return registers;
    default:
        return 0;
    }
}

static double estimate_cost(const cpu_kernel *c)
{
    const kir_builder *k = &c->l.k;
    VEC(double) repeats = {0};
    VEC_PUSH(k->arena, &repeats, 1.0);
    double total = 0;
    for (kir_value i = 0; i < k->kernel.code.count; i++) {
        const kir_instruction *instruction = &k->kernel.code.items[i];
        double times = repeats.items[repeats.count - 1];
        total += times * cost_of(c, instruction);
        if (instruction->op == KIR_FOR || instruction->op == KIR_IF) {
            const double *trips = map_get(&c->trips, &i, sizeof i);
            VEC_PUSH(k->arena, &repeats, trips ? times * *trips : times);
        } else if (instruction->op == KIR_END) {
            repeats.count--;
        }
    }
    return total;
}

typedef struct {
    const char *name;
    void (*build)(cpu_kernel *c);
} schedule;

static void schedule_nothing(cpu_kernel *c)
{
    c->l.task.tile_count = ir_size(c->l.g, 0);
}

static schedule schedule_for(const ir_graph *g, const fusion_group *group, loop_choice choice)
{
    if (ir_is_always_empty(g, group->value))
        return (schedule){"empty", schedule_nothing};
    switch (group->kind) {
    case GROUP_ROW:
        return (schedule){"rows", cpu_schedule_rows};
    case GROUP_SERIAL:
        return (schedule){ir_op_name(group->value->op), cpu_schedule_serial};
    case GROUP_ATTENTION:
        return (schedule){"attention", cpu_schedule_attention};
    case GROUP_ANCHOR:
        assert(group->anchor);
        if (group->transformed_weights)
            return (schedule){group->anchor->product.widens ? "winograd_int16" : "winograd",
                              cpu_schedule_winograd};
        /* Layout packs the weights of every other convolution. */
        if (group->anchor->op == IR_CONV && !group->anchor->product.panel)
            return (schedule){cpu_product_name(group->anchor), cpu_schedule_depthwise};
        return (schedule){cpu_product_name(group->anchor), cpu_schedule_product};
    default:
        if (choice.lanes == LANES_DEALT)
            return (schedule){"transpose", cpu_schedule_interleave};
        if (choice.lanes == LANES_ACROSS)
            return (schedule){"transpose", cpu_schedule_squares};
        return (schedule){group_has_member(group, IR_REDUCE) ? "reduce" : "map", cpu_schedule_map};
    }
}

/* How many axes a loop could merge, at most. */
static int most_axes(const fusion_group *group)
{
    int most = 1;
    for (size_t i = 0; i <= group->members.count; i++) {
        const ir_node *node = i < group->members.count ? group->members.items[i] : group->value;
        int count = 0;
        for (int axis = 0; axis < node->rank; axis++)
            count += !expr_is(node->dims[axis], 1);
        most = (int)max_i64(most, count);
    }
    return most;
}

static bool has_instruction(const kir_kernel *kernel, kir_op op)
{
    for (size_t i = 0; i < kernel->code.count; i++)
        if (kernel->code.items[i].op == op)
            return true;
    return false;
}

/* A vector map with none of these walks all its memory in order, so nothing can beat it. */
static bool is_irregular(const kir_kernel *kernel)
{
    for (size_t i = 0; i < kernel->code.count; i++) {
        const kir_instruction *instruction = &kernel->code.items[i];
        bool divides = instruction->op == KIR_ARITHMETIC &&
                       !dtype_is_float(instruction->type.dtype) &&
                       (instruction->immediate == IR_DIV || instruction->immediate == IR_REM);
        if (divides)
            return true;
    }
    return has_instruction(kernel, KIR_GATHER) || has_instruction(kernel, KIR_EXTRACT) ||
           has_instruction(kernel, KIR_PERMUTE);
}

static cpu_kernel *build(arena *a, const ir_graph *g, const fusion_group *group,
                         const cpu_target *target, loop_choice choice)
{
    schedule chosen = schedule_for(g, group, choice);
    arena *own = arena_new(a);
    cpu_kernel *c = ARENA_NEW(own, cpu_kernel);
    lower_begin(&c->l, own, g, group, chosen.name);
    c->l.reduce = cpu_reduce;
    c->target = target;
    c->choice = choice;
    chosen.build(c);
    return c;
}

static cpu_kernel *build_cheapest(arena *a, const ir_graph *g, const fusion_group *group,
                                  const cpu_target *target)
{
    int axes = most_axes(group);
    cpu_kernel *best = build(a, g, group, target, (loop_choice){axes, LANES_ALONG});
    if (group->anchor || (!group_has_member(group, IR_REDUCE) && !is_irregular(&best->l.k.kernel)))
        return best;

    double least = estimate_cost(best);
    bool is_map = group->kind == GROUP_MAP;
    const int most_merged[] = {
        [LANES_ALONG] = axes - 1,
        [LANES_NARROW] = has_instruction(&best->l.k.kernel, KIR_GATHER) ? (int)min_i64(axes, 2) : 0,
        [LANES_INSIDE] = group->kind == GROUP_ROW ? 0 : axes,
        [LANES_ACROSS] = is_map ? axes - 1 : 0,
        [LANES_DEALT] = is_map && cpu_can_interleave(group),
    };
    for (lane_use lanes = LANES_ALONG; lanes <= LANES_DEALT; lanes++) {
        for (int merged = most_merged[lanes]; merged >= 1; merged--) {
            cpu_kernel *other = build(a, g, group, target, (loop_choice){merged, lanes});
            double cost = estimate_cost(other);
            arena_free(cost < least ? best->l.k.arena : other->l.k.arena);
            if (cost < least) {
                best = other;
                least = cost;
            }
        }
    }
    return best;
}

kir_kernel cpu_schedule(arena *a, const ir_graph *g, const fusion_group *group,
                        const cpu_target *target, task *out_task)
{
    cpu_kernel *c = build_cheapest(a, g, group, target);
    *out_task = c->l.task;
    estimate_work(g, out_task);
    return c->l.k.kernel;
}
