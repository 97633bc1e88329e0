/* Writes each stage as a plan, with the moves that take values into and out of its sub-plans. */
#include "passes/plan.h"

#include "passes/isolate.h"
#include "passes/memory.h"
#include "passes/registers.h"

#include <assert.h>

typedef VEC(const expr *) symbol_list;
typedef VEC(format_move) move_list;

typedef struct planner {
    arena *arena;
    const ir_graph *g;
    const premises *premises; /* until the first plan has taken their checks */
    tables *t;
    staged_graph staged;
    register_file registers;
    VEC(register_scope *) scopes; /* by plan */
    const ir_node *too_large;     /* a constant that passes the limit on their total */
} planner;

static uint32_t size_of(planner *p, const expr *e)
{
    return registers_compute(&p->registers, e);
}

static uint32_t bytes_of(planner *p, const ir_node *node)
{
    return size_of(p, byte_count(p->g, node));
}

static format_range begin_indices(const planner *p, size_t count)
{
    return (format_range){TABLES_COUNT(p->t, FORMAT_INDICES, uint32_t), (uint32_t)count};
}

static void add_index(planner *p, uint32_t index)
{
    TABLES_ADD(p->t, FORMAT_INDICES, uint32_t, index);
}

/* ---- Buffers and ports -------------------------------------------------------------------- */

static uint32_t add_buffer(planner *p, format_buffer_kind kind, uint64_t place, const ir_node *node,
                           uint32_t bytes)
{
    VEC_PUSH(p->t->arena, &p->t->buffer_nodes, node);
    return TABLES_ADD(p->t, FORMAT_BUFFERS, format_buffer, place, kind, bytes);
}

static uint32_t add_constant(planner *p, const ir_node *node)
{
    table_constant constant = {node, (uint64_t)byte_count(p->g, node)->value,
                               add_buffer(p, FORMAT_BUFFER_CONSTANT, 0, node, bytes_of(p, node))};
    if (constant.size > FORMAT_MAX_SIZE - p->t->constant_bytes)
        p->too_large = node;
    else
        p->t->constant_bytes += align_up(constant.size, FORMAT_ALIGNMENT);
    VEC_PUSH(p->t->arena, &p->t->constants, constant);
    return constant.buffer;
}

/* Constants, and the owned buffers that only moves fill, get their rows when first used. */
static uint32_t buffer_of(planner *p, const ir_node *value)
{
    storage *s = storage_of(&p->staged, value);
    if (s->row == FORMAT_NONE) {
        assert(s->node->constant || s->node->op == IR_CARRIED || s->node->op == IR_RESULT);
        s->row = s->node->constant ? add_constant(p, s->node)
                                   : add_buffer(p, FORMAT_BUFFER_OWNED, 0, s->node, FORMAT_NONE);
    }
    return s->row;
}

static format_port describe_port(planner *p, const char *name, const ir_node *value)
{
    format_range dims = {TABLES_COUNT(p->t, FORMAT_DIMS, format_dim), (uint32_t)value->rank};
    for (int axis = 0; axis < value->rank; axis++) {
        buffer text = {.arena = p->arena};
        expr_print(&text, value->dims[axis]);
        uint32_t size = size_of(p, value->dims[axis]);
        TABLES_ADD(p->t, FORMAT_DIMS, format_dim, size, expr_is_constant(value->dims[axis]),
                   tables_string(p->t, buffer_text(&text)));
    }
    return (format_port){tables_string(p->t, name), value->dtype, dims, buffer_of(p, value)};
}

static void add_input(planner *p, const ir_node *input)
{
    for (int axis = 0; axis < input->rank; axis++)
        if (!expr_is_constant(input->dims[axis]))
            registers_declare(&p->registers, input->dims[axis]);
    storage *s = storage_of(&p->staged, input);
    s->row = add_buffer(p, FORMAT_BUFFER_INPUT, s->place, input, bytes_of(p, input));
    format_port port = describe_port(p, input->name, input);
    tables_add(p->t, FORMAT_INPUTS, &port, sizeof port);
}

/* Returns the register of each slot's offset, and then that of the arena's size. */
static uint32_t *lay_out_slots(planner *p, const slot_list *slots)
{
    uint32_t *offsets = ARENA_ARRAY(p->arena, uint32_t, slots->count + 1);
    offsets[0] = registers_constant(&p->registers, 0);
    for (size_t i = 0; i < slots->count; i++) {
        const slot_sizes *sizes = &slots->items[i];
        uint32_t size = size_of(p, sizes->items[0]);
        for (size_t j = 1; j < sizes->count; j++)
            size = registers_max(&p->registers, size, size_of(p, sizes->items[j]));
        offsets[i + 1] = registers_add(&p->registers, offsets[i], size);
    }
    return offsets;
}

static format_range add_buffers(planner *p, const storage_list *buffers, const uint32_t *offsets)
{
    uint32_t first = TABLES_COUNT(p->t, FORMAT_BUFFERS, format_buffer);
    for (size_t i = 0; i < buffers->count; i++) {
        storage *s = buffers->items[i];
        uint64_t place = s->place;
        if (s->kind == FORMAT_BUFFER_ARENA)
            place = registers_add(&p->registers, offsets[s->slot],
                                  registers_constant(&p->registers, (int64_t)s->place));
        s->row = add_buffer(p, s->kind, place, s->node, bytes_of(p, s->node));
        if (s->output) {
            format_port port = describe_port(p, p->g->outputs.items[place].name, s->output);
            TABLES_ROWS(p->t, FORMAT_OUTPUTS, format_port)[place] = port;
        }
    }
    return (format_range){first, (uint32_t)buffers->count};
}

/* ---- Launches, binds and calls ------------------------------------------------------------ */

static uint32_t add_launch(planner *p, const task *t)
{
    const fusion_group *group = t->group;
    format_launch launch = {.kernel = t->kernel};
    launch.buffers = begin_indices(p, 1 + group->reads.count);
    add_index(p, buffer_of(p, group->target));
    for (size_t i = 0; i < group->reads.count; i++)
        add_index(p, buffer_of(p, group->reads.items[i]));
    launch.dims = begin_indices(p, t->dims.count);
    for (size_t i = 0; i < t->dims.count; i++)
        add_index(p, size_of(p, t->dims.items[i]));
    launch.faults = begin_indices(p, t->faults.count);
    for (size_t i = 0; i < t->faults.count; i++)
        add_index(p, tables_string(p->t, t->faults.items[i]));
    launch.tile_count = size_of(p, t->tile_count);
    launch.scratch_bytes = size_of(p, t->scratch_bytes);
    launch.flops = size_of(p, t->flops);
    launch.bytes = size_of(p, t->bytes);
    return tables_add(p->t, FORMAT_LAUNCHES, &launch, sizeof launch);
}

static uint32_t add_bind(planner *p, const ir_node *node, symbol_list *learned)
{
    VEC_PUSH(p->arena, learned, node->symbol);
    format_bind bind = {.buffer = buffer_of(p, node->inputs[0])};
    bind.result = registers_symbol(&p->registers, node->symbol);
    return tables_add(p->t, FORMAT_BINDS, &bind, sizeof bind);
}

static void add_operand(planner *p, const ir_node *value)
{
    format_operand operand = {.buffer = buffer_of(p, value), .dtype = value->dtype};
    operand.dims = begin_indices(p, (size_t)value->rank);
    for (int axis = 0; axis < value->rank; axis++)
        add_index(p, size_of(p, value->dims[axis]));
    tables_add(p->t, FORMAT_OPERANDS, &operand, sizeof operand);
}

static void add_attribute(planner *p, const weir_attribute *attribute)
{
    const weir_array *value = &attribute->value;
    buffer *literals = &p->t->rows[FORMAT_LITERALS];
    uint32_t first = TABLES_COUNT(p->t, FORMAT_LITERALS, int64_t);
    size_t size = ir_attribute_bytes(value);
    buffer_append(literals, value->dims, (size_t)value->rank * sizeof(int64_t));
    buffer_append(literals, value->data, size);
    buffer_extend(literals, align_up(size, sizeof(int64_t)) - size);
    TABLES_ADD(p->t, FORMAT_ATTRIBUTES, format_attribute, tables_string(p->t, attribute->name),
               value->dtype, (uint32_t)value->rank,
               {first, TABLES_COUNT(p->t, FORMAT_LITERALS, int64_t) - first});
}

static uint32_t add_call(planner *p, const ir_node *node)
{
    const ir_callee *callee = node->call.callee;
    format_call call = {
        .operands = {TABLES_COUNT(p->t, FORMAT_OPERANDS, format_operand),
                     (uint32_t)(node->input_count + node->call.result_count)},
        .input_count = (uint32_t)node->input_count,
        .attributes = {TABLES_COUNT(p->t, FORMAT_ATTRIBUTES, format_attribute),
                       (uint32_t)callee->attribute_count},
    };
    call.domain = tables_string(p->t, callee->domain);
    call.name = tables_string(p->t, callee->name);
    for (int i = 0; i < node->input_count; i++)
        add_operand(p, node->inputs[i]);
    for (int i = 0; i < node->call.result_count; i++)
        add_operand(p, ir_result(p->g, node, i));
    for (size_t i = 0; i < callee->attribute_count; i++)
        add_attribute(p, &callee->attributes[i]);
    return tables_add(p->t, FORMAT_CALLS, &call, sizeof call);
}

/* ---- Branches and loops ------------------------------------------------------------------- */

static uint32_t open_plan(planner *p, bool starts_branch)
{
    VEC_PUSH(p->arena, &p->scopes, registers_open(&p->registers, starts_branch));
    return TABLES_ADD(p->t, FORMAT_PLANS, format_plan, .next = FORMAT_NONE);
}

static void fill_plans(planner *p, const ir_region *region, uint32_t first);

static bool sets_size(const planner *p, const ir_node *owner, const expr *e)
{
    return e->kind == EXPR_SYMBOL && ir_symbol_definition(p->g, e) == owner;
}

static void learn_sizes(planner *p, const ir_node *owner, const ir_node *value, symbol_list *list)
{
    for (int axis = 0; axis < value->rank; axis++)
        if (sets_size(p, owner, value->dims[axis]))
            VEC_PUSH(p->arena, list, value->dims[axis]);
}

static void move(planner *p, move_list *moves, format_move_kind kind, uint32_t from, uint32_t to)
{
    VEC_PUSH(p->arena, moves, (format_move){kind, from, to, 0});
}

/* Moves `from` to the owned buffer of `to`. */
static void move_value(planner *p, move_list *moves, format_move_kind kind, const ir_node *from,
                       const ir_node *to)
{
    format_move row = {.kind = kind, .from = buffer_of(p, from)};
    row.to = buffer_of(p, to);
    row.bytes = bytes_of(p, from);
    VEC_PUSH(p->arena, moves, row);
}

/* Gives the dims of `to` that `owner` sets the values that `from` has. The moves in `late` must
 * follow all of those in `moves`, since one may change a register that another reads. */
static void move_sizes(planner *p, const ir_node *owner, const ir_node *from, const ir_node *to,
                       move_list *moves, move_list *late)
{
    for (int axis = 0; axis < to->rank; axis++) {
        if (!sets_size(p, owner, to->dims[axis]) || from->dims[axis] == to->dims[axis])
            continue;
        uint32_t source = size_of(p, from->dims[axis]);
        if (sets_size(p, owner, from->dims[axis])) {
            uint32_t saved = registers_fresh(&p->registers);
            move(p, moves, FORMAT_MOVE_REGISTER, source, saved);
            source = saved;
        }
        move(p, late, FORMAT_MOVE_REGISTER, source,
             registers_symbol(&p->registers, to->dims[axis]));
    }
}

static format_range add_moves(planner *p, const move_list *moves, const move_list *late)
{
    uint32_t first = TABLES_COUNT(p->t, FORMAT_MOVES, format_move);
    for (size_t i = 0; i < moves->count + late->count; i++)
        tables_add(p->t, FORMAT_MOVES,
                   i < moves->count ? &moves->items[i] : &late->items[i - moves->count],
                   sizeof(format_move));
    return (format_range){first, (uint32_t)(moves->count + late->count)};
}

static uint32_t add_branch(planner *p, const ir_node *node, symbol_list *learned)
{
    int count = (node->input_count - 1) / 2;
    format_branch branch = {.condition = buffer_of(p, node->inputs[0])};
    for (int side = 0; side < 2; side++) {
        branch.plans[side] = open_plan(p, true);
        fill_plans(p, node->control.regions[side], branch.plans[side]);
        move_list moves = {0}, late = {0};
        for (int i = 0; i < count; i++) {
            const ir_node *value = node->inputs[1 + side * count + i];
            move_value(p, &moves, FORMAT_MOVE_SWAP, value, ir_result(p->g, node, i));
            move_sizes(p, node, value, ir_result(p->g, node, i), &moves, &late);
        }
        branch.moves[side] = add_moves(p, &moves, &late);
        registers_close(&p->registers, p->scopes.items[branch.plans[side]]);
    }
    for (int i = 0; i < count; i++)
        learn_sizes(p, node, ir_result(p->g, node, i), learned);
    return tables_add(p->t, FORMAT_BRANCHES, &branch, sizeof branch);
}

static format_range add_enter_moves(planner *p, const ir_node *loop)
{
    int count = loop->control.carried_count;
    move_list moves = {0}, late = {0};
    for (int i = 0; i < count; i++) {
        const ir_node *carried = loop->inputs[i];
        move_value(p, &moves, FORMAT_MOVE_COPY, carried->inputs[0], carried);
        move_sizes(p, loop, carried->inputs[0], carried, &moves, &late);
        storage_of(&p->staged, ir_result(p->g, loop, i))->row = buffer_of(p, carried);
    }
    for (int i = count; i < loop->input_count - count; i++) {
        uint32_t stack = buffer_of(p, ir_result(p->g, loop, i));
        move(p, &moves, FORMAT_MOVE_CLEAR, stack, stack);
    }
    return add_moves(p, &moves, &late);
}

static format_range add_repeat_moves(planner *p, const ir_node *loop)
{
    int count = loop->control.carried_count;
    const ir_node *const *values = loop->inputs + count;
    move_list moves = {0}, late = {0};

    /* Appends come first, since they may read a block that is about to be swapped. */
    for (int i = count; i < loop->input_count - count; i++)
        move_value(p, &moves, FORMAT_MOVE_APPEND, values[i], ir_result(p->g, loop, i));
    for (int i = 0; i < count; i++) {
        if (loop_changes(loop, i))
            move_value(p, &moves, FORMAT_MOVE_SWAP, values[i], loop->inputs[i]);
        move_sizes(p, loop, values[i], loop->inputs[i], &moves, &late);
    }
    return add_moves(p, &moves, &late);
}

static uint32_t add_loop(planner *p, const ir_node *node, symbol_list *learned)
{
    const ir_region *body = node->control.regions[0];
    format_loop loop = {.trip_count = size_of(p, node->control.trip_count)};
    loop.iteration = registers_symbol(&p->registers, body->iteration);
    loop.enter = add_enter_moves(p, node);
    loop.condition = node->control.conditional ? buffer_of(p, node->inputs[0]) : FORMAT_NONE;

    /* The sizes that vary are known in the body, and again once the loop has ended. */
    size_t first_varying = learned->count;
    for (int i = 0; i < node->control.carried_count; i++)
        learn_sizes(p, node, node->inputs[i], learned);
    loop.body = open_plan(p, false);
    registers_declare(&p->registers, body->iteration);
    for (size_t i = first_varying; i < learned->count; i++)
        registers_declare(&p->registers, learned->items[i]);
    fill_plans(p, body, loop.body);
    loop.repeat = add_repeat_moves(p, node);
    registers_close(&p->registers, p->scopes.items[loop.body]);

    if (sets_size(p, node, node->control.iterations_run)) {
        registers_alias(&p->registers, node->control.iterations_run, loop.iteration);
        VEC_PUSH(p->arena, learned, node->control.iterations_run);
    }
    return tables_add(p->t, FORMAT_LOOPS, &loop, sizeof loop);
}

/* ---- Plans -------------------------------------------------------------------------------- */

static void add_check(planner *p, const ir_check *check)
{
    format_check row = {.relation = check->relation == IR_EQUAL ? FORMAT_EQUAL : FORMAT_AT_MOST};
    row.a = size_of(p, check->a);
    row.b = size_of(p, check->b);
    row.message = tables_string(p->t, check->message);
    row.origin = tables_string(p->t, check->origin);
    tables_add(p->t, FORMAT_CHECKS, &row, sizeof row);
}

/* Kernels trust a symbol's bounds with their memory, and a bound value comes from data. */
static void check_bounds(planner *p, const expr *symbol)
{
    const ir_node *setter = ir_symbol_definition(p->g, symbol);
    if (setter->op == IR_BIND && symbol->low > INT64_MIN)
        add_check(p, &(ir_check){IR_AT_MOST, ir_size(p->g, symbol->low), symbol,
                                 "a computed size is {b}, but must be at least {a}", setter->origin,
                                 setter->region});
    if (setter->op == IR_BIND && symbol->high < INT64_MAX)
        add_check(p, &(ir_check){IR_AT_MOST, symbol, ir_size(p->g, symbol->high),
                                 "a computed size is {a}, but must be at most {b}", setter->origin,
                                 setter->region});
}

static format_range add_checks(planner *p, const check_list *checks, const symbol_list *learned)
{
    uint32_t first = TABLES_COUNT(p->t, FORMAT_CHECKS, format_check);
    for (size_t i = 0; p->premises && i < p->premises->checks.count; i++)
        add_check(p, &p->premises->checks.items[i]);
    p->premises = NULL;
    for (size_t i = 0; i < learned->count; i++)
        check_bounds(p, learned->items[i]);
    for (size_t i = 0; i < checks->count; i++)
        add_check(p, checks->items[i]);
    return (format_range){first, TABLES_COUNT(p->t, FORMAT_CHECKS, format_check) - first};
}

/* The rows have all but their kind and what it locates. */
static format_range add_step_graph(planner *p, const step_list *steps)
{
    uint32_t first = TABLES_COUNT(p->t, FORMAT_STEPS, format_step);
    step_list *successors = ARENA_ARRAY(p->arena, step_list, steps->count);
    for (size_t i = 0; i < steps->count; i++) {
        const step_list *predecessors = &steps->items[i]->predecessors;
        for (size_t j = 0; j < predecessors->count; j++)
            VEC_PUSH(p->arena, &successors[predecessors->items[j]->position], steps->items[i]);
    }
    for (size_t i = 0; i < steps->count; i++) {
        const step *s = steps->items[i];
        VEC_PUSH(p->t->arena, &p->t->steps, (table_step){s->task, s->node});
        TABLES_ADD(
            p->t, FORMAT_STEPS, format_step, .predecessor_count = (uint32_t)s->predecessors.count,
            .successors = begin_indices(p, successors[i].count),
            .origin = tables_string(p->t, s->task ? s->task->group->origin : s->node->origin));
        for (size_t j = 0; j < successors[i].count; j++)
            add_index(p, first + successors[i].items[j]->position);
    }
    return (format_range){first, (uint32_t)steps->count};
}

static void fill_step(planner *p, const step *s, uint32_t index, symbol_list *learned)
{
    format_step_kind kind = s->task                  ? FORMAT_STEP_LAUNCH
                            : s->node->op == IR_BIND ? FORMAT_STEP_BIND
                            : s->node->op == IR_CALL ? FORMAT_STEP_CALL
                            : s->node->op == IR_IF   ? FORMAT_STEP_IF
                                                     : FORMAT_STEP_LOOP;
    uint32_t row = kind == FORMAT_STEP_LAUNCH ? add_launch(p, s->task)
                   : kind == FORMAT_STEP_BIND ? add_bind(p, s->node, learned)
                   : kind == FORMAT_STEP_CALL ? add_call(p, s->node)
                   : kind == FORMAT_STEP_IF   ? add_branch(p, s->node, learned)
                                              : add_loop(p, s->node, learned);
    format_step *filled = &TABLES_ROWS(p->t, FORMAT_STEPS, format_step)[index];
    filled->kind = kind;
    filled->row = row;
}

/* Takes the symbols that the previous plan of the chain set, and leaves those that this one does.
 */
static void fill_plan(planner *p, stage *planned, uint32_t index, symbol_list *learned)
{
    for (size_t i = 0; i < learned->count; i++)
        registers_declare(&p->registers, learned->items[i]);
    order_depth_first(p->arena, &planned->steps);
    slot_list slots = plan_memory(p->arena, p->g, planned);
    order_reduce(p->arena, &planned->steps);

    format_plan row = {.checks = add_checks(p, &planned->checks, learned), .next = FORMAT_NONE};
    const uint32_t *offsets = lay_out_slots(p, &slots);
    row.arena_bytes = offsets[slots.count];
    row.buffers = add_buffers(p, &planned->buffers, offsets);
    row.steps = add_step_graph(p, &planned->steps);
    TABLES_ROWS(p->t, FORMAT_PLANS, format_plan)[index] = row;

    learned->count = 0;
    for (uint32_t i = 0; i < row.steps.count; i++)
        fill_step(p, planned->steps.items[i], row.steps.first + i, learned);
}

/* Fills the open plan `first` and the chain that follows it, and leaves them all open. */
static void fill_plans(planner *p, const ir_region *region, uint32_t first)
{
    const stage_list *stages = &p->staged.regions[region_number(region)];
    uint32_t index = first;
    symbol_list learned = {0};
    fill_plan(p, &stages->items[0], index, &learned);
    for (size_t i = 1; i < stages->count; i++) {
        uint32_t next = open_plan(p, false);
        TABLES_ROWS(p->t, FORMAT_PLANS, format_plan)[index].next = next;
        index = next;
        fill_plan(p, &stages->items[i], index, &learned);
    }
}

/* Last of all, since a plan may be given instructions by any that it leads to. */
static void add_bytecode(planner *p)
{
    for (size_t i = 0; i < p->scopes.count; i++) {
        const register_scope *scope = p->scopes.items[i];
        TABLES_ROWS(p->t, FORMAT_PLANS, format_plan)
        [i].instructions =
            (format_range){TABLES_COUNT(p->t, FORMAT_INSTRUCTIONS, format_instruction),
                           (uint32_t)scope->instructions.count};
        for (size_t j = 0; j < scope->instructions.count; j++)
            tables_add(p->t, FORMAT_INSTRUCTIONS, &scope->instructions.items[j],
                       sizeof(format_instruction));
    }
    for (size_t i = 0; i < p->registers.registers.count; i++)
        TABLES_ADD(p->t, FORMAT_REGISTERS, int64_t, p->registers.registers.items[i].first_value);
}

static weir_status find_failure(const planner *p)
{
    if (p->registers.unknown)
        return status_new(WEIR_INVALID_ARGUMENT, "no input has the size \"%s\", so nothing sets it",
                          p->registers.unknown->name);
    if (p->too_large)
        return status_new(WEIR_UNSUPPORTED, "with %s, the constants take more than 2^48 bytes",
                          ir_type_text(p->g, p->too_large));
    if (expr_take_overflow(p->g->exprs))
        return status_new(WEIR_UNSUPPORTED, "the graph's sizes are too large or too complex");
    return NULL;
}

weir_status plan(tables *t, const ir_graph *g, const premises *given, const task *tasks,
                 size_t task_count)
{
    arena *a = arena_new(t->arena);
    planner p = {.arena = a, .g = g, .premises = given, .t = t, .registers.arena = a};
    p.staged = divide_into_stages(a, g, tasks, task_count);

    uint32_t first = open_plan(&p, false);
    for (size_t i = 0; i < g->inputs.count; i++)
        add_input(&p, g->inputs.items[i]);
    for (size_t i = 0; i < given->sizes.count; i++)
        registers_alias(&p.registers, given->sizes.items[i].given,
                        registers_symbol(&p.registers, given->sizes.items[i].raised));
    buffer_extend(&t->rows[FORMAT_OUTPUTS], g->outputs.count * sizeof(format_port));
    fill_plans(&p, NULL, first);
    add_bytecode(&p);

    weir_status status = find_failure(&p);
    arena_free(a);
    return status;
}
