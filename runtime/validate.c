/* Checks what an executable's tables hold: first each row alone, then how the plans fit together.
 * Each test returns whether it passed, having recorded the problem if not. */
#include "runtime/base/dtype.h"
#include "runtime/executable.h"
#include "runtime/operators/invocation.h"

#include <stdlib.h>

typedef struct {
    const executable *e;
    const char *problem, *detail; /* the two halves of a sentence about the row */
    format_table_id table;
    size_t row;

    /* For the second phase. */
    bool *is_claimed[FORMAT_TABLE_COUNT];
    uint32_t *predecessor_counts;
    uint32_t *plan_queue;
    size_t queued_plans;
} validator;

static bool need_of(validator *v, bool holds, const char *problem, format_table_id table)
{
    if (!holds) {
        v->problem = problem;
        v->detail = table < FORMAT_TABLE_COUNT ? format_table_name(table) : "";
    }
    return holds;
}

static bool need(validator *v, bool holds, const char *problem)
{
    return need_of(v, holds, problem, FORMAT_TABLE_COUNT);
}

/* ---- Rows --------------------------------------------------------------------------------- */

static bool is_span(validator *v, format_table_id table, uint64_t first, uint64_t count)
{
    size_t rows = v->e->rows[table];
    return need_of(v, first <= rows && count <= rows - first, "reaches past the end of the ",
                   table);
}

static bool is_row(validator *v, format_table_id table, uint64_t row)
{
    return is_span(v, table, row, 1);
}

static bool is_range(validator *v, format_table_id table, format_range range)
{
    return is_span(v, table, range.first, range.count);
}

static bool is_list(validator *v, format_table_id table, format_range list)
{
    bool holds = is_range(v, FORMAT_INDICES, list);
    for (uint32_t i = 0; holds && i < list.count; i++)
        holds = is_row(v, table, v->e->indices[list.first + i]);
    return holds;
}

static bool is_register(validator *v, uint64_t row)
{
    return is_row(v, FORMAT_REGISTERS, row);
}

static bool is_string(validator *v, uint32_t offset)
{
    return is_row(v, FORMAT_STRINGS, offset);
}

static bool is_buffer(validator *v, uint32_t row, format_buffer_kind kind)
{
    return is_row(v, FORMAT_BUFFERS, row) &&
           need(v, v->e->buffers[row].kind == kind, "names the wrong kind of buffer");
}

static bool is_kind(validator *v, uint32_t kind, uint32_t last)
{
    return need(v, kind <= last, "is of an unknown kind");
}

static bool valid_character(validator *v, size_t row)
{
    return row + 1 < v->e->rows[FORMAT_STRINGS] ||
           need(v, v->e->strings[row] == '\0', "does not end its text");
}

static bool valid_instruction(validator *v, size_t row)
{
    const format_instruction *i = &v->e->instructions[row];
    return is_kind(v, i->opcode, FORMAT_IF_NEGATIVE) && is_register(v, i->result) &&
           is_register(v, i->a) && is_register(v, i->b) && is_register(v, i->c);
}

static bool valid_check(validator *v, size_t row)
{
    const format_check *c = &v->e->checks[row];
    return is_kind(v, c->relation, FORMAT_AT_MOST) && is_register(v, c->a) &&
           is_register(v, c->b) && is_string(v, c->message) && is_string(v, c->origin);
}

static bool valid_dim(validator *v, size_t row)
{
    const format_dim *d = &v->e->dims[row];
    return is_kind(v, d->is_fixed, 1) && is_register(v, d->size) && is_string(v, d->name) &&
           need(v, !d->is_fixed || (uint64_t)v->e->registers[d->size] <= FORMAT_MAX_SIZE,
                "has an impossible size");
}

static bool valid_port(validator *v, const format_port *p, size_t row, format_buffer_kind kind)
{
    return is_string(v, p->name) &&
           need(v, dtype_size((weir_dtype)p->dtype) != 0, "has an unknown element type") &&
           need(v, p->dims.count <= WEIR_MAX_RANK, "has too many axes") &&
           is_range(v, FORMAT_DIMS, p->dims) && is_buffer(v, p->buffer, kind) &&
           need(v, v->e->buffers[p->buffer].place == row, "names the buffer of another port");
}

static bool valid_input(validator *v, size_t row)
{
    return valid_port(v, &v->e->inputs[row], row, FORMAT_BUFFER_INPUT);
}

static bool valid_output(validator *v, size_t row)
{
    return valid_port(v, &v->e->outputs[row], row, FORMAT_BUFFER_OUTPUT);
}

static bool valid_buffer(validator *v, size_t row)
{
    const executable *e = v->e;
    const format_buffer *b = &e->buffers[row];
    if (b->kind == FORMAT_BUFFER_OWNED)
        return b->bytes == FORMAT_NONE || is_register(v, b->bytes);
    if (!is_kind(v, b->kind, FORMAT_BUFFER_OWNED) || !is_register(v, b->bytes))
        return false;
    if (b->kind == FORMAT_BUFFER_ARENA)
        return is_register(v, b->place);
    if (b->kind == FORMAT_BUFFER_CONSTANT)
        return need(v, b->place % FORMAT_ALIGNMENT == 0, "is misaligned") &&
               is_span(v, FORMAT_CONSTANTS, b->place, (uint64_t)e->registers[b->bytes]);
    bool is_input = b->kind == FORMAT_BUFFER_INPUT;
    return is_row(v, is_input ? FORMAT_INPUTS : FORMAT_OUTPUTS, b->place) &&
           need(v, (is_input ? e->inputs : e->outputs)[b->place].buffer == row,
                "names the port of another buffer");
}

static bool valid_plan(validator *v, size_t row)
{
    const format_plan *p = &v->e->plans[row];
    return is_range(v, FORMAT_INSTRUCTIONS, p->instructions) &&
           is_range(v, FORMAT_CHECKS, p->checks) && is_range(v, FORMAT_BUFFERS, p->buffers) &&
           is_range(v, FORMAT_STEPS, p->steps) && is_register(v, p->arena_bytes) &&
           (p->next == FORMAT_NONE || (is_row(v, FORMAT_PLANS, p->next) &&
                                       need(v, p->next > row, "is followed by an earlier plan")));
}

static const format_table_id step_tables[] = {
    [FORMAT_STEP_LAUNCH] = FORMAT_LAUNCHES, [FORMAT_STEP_BIND] = FORMAT_BINDS,
    [FORMAT_STEP_IF] = FORMAT_BRANCHES,     [FORMAT_STEP_LOOP] = FORMAT_LOOPS,
    [FORMAT_STEP_CALL] = FORMAT_CALLS,
};

static bool valid_step(validator *v, size_t row)
{
    const format_step *s = &v->e->steps[row];
    return is_kind(v, s->kind, FORMAT_STEP_CALL) && is_row(v, step_tables[s->kind], s->row) &&
           is_list(v, FORMAT_STEPS, s->successors) && is_string(v, s->origin);
}

static bool valid_launch(validator *v, size_t row)
{
    const format_launch *l = &v->e->launches[row];
    return is_row(v, FORMAT_KERNELS, l->kernel) && is_list(v, FORMAT_BUFFERS, l->buffers) &&
           is_list(v, FORMAT_REGISTERS, l->dims) && is_list(v, FORMAT_STRINGS, l->faults) &&
           is_register(v, l->tile_count) && is_register(v, l->scratch_bytes) &&
           is_register(v, l->flops) && is_register(v, l->bytes);
}

static bool valid_bind(validator *v, size_t row)
{
    const format_bind *b = &v->e->binds[row];
    return is_row(v, FORMAT_BUFFERS, b->buffer) && is_register(v, b->result);
}

static bool valid_branch(validator *v, size_t row)
{
    const format_branch *b = &v->e->branches[row];
    return is_row(v, FORMAT_BUFFERS, b->condition) && is_row(v, FORMAT_PLANS, b->plans[0]) &&
           is_row(v, FORMAT_PLANS, b->plans[1]) && is_range(v, FORMAT_MOVES, b->moves[0]) &&
           is_range(v, FORMAT_MOVES, b->moves[1]);
}

static bool valid_loop(validator *v, size_t row)
{
    const format_loop *l = &v->e->loops[row];
    return is_register(v, l->trip_count) && is_register(v, l->iteration) &&
           (l->condition == FORMAT_NONE || is_buffer(v, l->condition, FORMAT_BUFFER_OWNED)) &&
           is_row(v, FORMAT_PLANS, l->body) && is_range(v, FORMAT_MOVES, l->enter) &&
           is_range(v, FORMAT_MOVES, l->repeat);
}

static bool valid_move(validator *v, size_t row)
{
    const format_move *m = &v->e->moves[row];
    if (m->kind == FORMAT_MOVE_REGISTER)
        return is_register(v, m->from) && is_register(v, m->to);
    if (!is_kind(v, m->kind, FORMAT_MOVE_APPEND) || !is_buffer(v, m->to, FORMAT_BUFFER_OWNED))
        return false;
    if (m->kind == FORMAT_MOVE_CLEAR)
        return true;
    if (m->kind == FORMAT_MOVE_SWAP)
        return is_buffer(v, m->from, FORMAT_BUFFER_OWNED);
    return is_row(v, FORMAT_BUFFERS, m->from) && is_register(v, m->bytes) &&
           need(v, m->from != m->to, "copies a buffer to itself");
}

static bool valid_call(validator *v, size_t row)
{
    const format_call *c = &v->e->calls[row];
    return is_string(v, c->domain) && is_string(v, c->name) &&
           is_range(v, FORMAT_OPERANDS, c->operands) &&
           need(v, c->input_count < c->operands.count, "has no result") &&
           is_range(v, FORMAT_ATTRIBUTES, c->attributes);
}

static bool valid_operand(validator *v, size_t row)
{
    const format_operand *o = &v->e->operands[row];
    return is_row(v, FORMAT_BUFFERS, o->buffer) &&
           need(v, dtype_size((weir_dtype)o->dtype) != 0, "has an unknown element type") &&
           need(v, o->dims.count <= WEIR_MAX_RANK, "has too many axes") &&
           is_list(v, FORMAT_REGISTERS, o->dims);
}

static bool valid_attribute(validator *v, size_t row)
{
    const format_attribute *a = &v->e->attributes[row];
    if (!is_string(v, a->name) || !is_range(v, FORMAT_LITERALS, a->literals) ||
        !need(v, a->rank <= a->literals.count, "has too many axes"))
        return false;
    weir_attribute attribute = executable_attribute(v->e, row);
    size_t room = (a->literals.count - a->rank) * sizeof(int64_t);
    return need(v, attribute_byte_count(&attribute.value, room) != SIZE_MAX,
                "does not hold the elements of its type");
}

static bool valid_kernel(validator *v, size_t row)
{
    const format_kernel *k = &v->e->kernels[row];
    if (v->e->variant->arch == FORMAT_ARCH_CUDA)
        return is_row(v, FORMAT_ENTRIES, row) && is_string(v, k->name);
    return is_row(v, FORMAT_CODE, k->offset) && is_span(v, FORMAT_CODE, k->offset, k->size) &&
           is_string(v, k->name);
}

static bool valid_module(validator *v, size_t row)
{
    const format_module *m = &v->e->modules[row];
    return is_kind(v, m->kind, FORMAT_MODULE_PTX) && is_range(v, FORMAT_KERNELS, m->kernels) &&
           is_span(v, FORMAT_CODE, m->offset, m->size) && need(v, m->size > 0, "is empty") &&
           need(v, m->offset % FORMAT_ALIGNMENT == 0, "is misaligned") &&
           need(v, m->kind != FORMAT_MODULE_PTX || v->e->code[m->offset + m->size - 1] == '\0',
                "does not end its text");
}

static bool valid_entry(validator *v, size_t row)
{
    const format_entry *entry = &v->e->entries[row];
    return is_string(v, entry->symbol) &&
           need(v,
                entry->thread_count >= 1 && entry->thread_count <= 1024 &&
                    entry->shared_bytes <= 1 << 20,
                "has an impossible size");
}

static bool valid_import(validator *v, size_t row)
{
    const format_import *i = &v->e->imports[row];
    return is_string(v, i->name) && is_span(v, FORMAT_CODE, i->offset, sizeof(uint64_t));
}

typedef bool row_test(validator *v, size_t row);

static bool every_row(validator *v, row_test *const tests[FORMAT_TABLE_COUNT])
{
    for (v->table = 0; v->table < FORMAT_TABLE_COUNT; v->table++)
        for (v->row = 0; tests[v->table] && v->row < v->e->rows[v->table]; v->row++)
            if (!tests[v->table](v, v->row))
                return false;
    return true;
}

static row_test *const row_tests[FORMAT_TABLE_COUNT] = {
    [FORMAT_STRINGS] = valid_character,    [FORMAT_INSTRUCTIONS] = valid_instruction,
    [FORMAT_CHECKS] = valid_check,         [FORMAT_DIMS] = valid_dim,
    [FORMAT_INPUTS] = valid_input,         [FORMAT_OUTPUTS] = valid_output,
    [FORMAT_BUFFERS] = valid_buffer,       [FORMAT_PLANS] = valid_plan,
    [FORMAT_STEPS] = valid_step,           [FORMAT_LAUNCHES] = valid_launch,
    [FORMAT_BINDS] = valid_bind,           [FORMAT_BRANCHES] = valid_branch,
    [FORMAT_LOOPS] = valid_loop,           [FORMAT_MOVES] = valid_move,
    [FORMAT_KERNELS] = valid_kernel,       [FORMAT_IMPORTS] = valid_import,
    [FORMAT_CALLS] = valid_call,           [FORMAT_OPERANDS] = valid_operand,
    [FORMAT_ATTRIBUTES] = valid_attribute, [FORMAT_MODULES] = valid_module,
    [FORMAT_ENTRIES] = valid_entry,
};

/* ---- Structure ---------------------------------------------------------------------------- */

/* Everything that a plan holds has that one owner. So the plans form a tree, none is active twice
 * at once, and the walk takes linear time. */
static bool claim(validator *v, format_table_id table, uint32_t row)
{
    bool is_free = !v->is_claimed[table][row];
    v->is_claimed[table][row] = true;
    return need_of(v, is_free, "shares one of its ", table);
}

/* Claims a plan and those that follow it. */
static bool claim_plans(validator *v, uint32_t plan)
{
    for (; plan != FORMAT_NONE; plan = v->e->plans[plan].next) {
        if (!claim(v, FORMAT_PLANS, plan))
            return false;
        v->plan_queue[v->queued_plans++] = plan;
    }
    return true;
}

static bool claim_step(validator *v, uint32_t row, uint32_t end_of_plan)
{
    const executable *e = v->e;
    const format_step *s = &e->steps[row];
    if (!claim(v, FORMAT_STEPS, row) || !claim(v, step_tables[s->kind], s->row) ||
        !need(v, s->predecessor_count == v->predecessor_counts[row], "miscounts predecessors"))
        return false;
    for (uint32_t i = 0; i < s->successors.count; i++) {
        uint32_t successor = e->indices[s->successors.first + i];
        if (!need(v, row < successor && successor < end_of_plan, "has steps out of order"))
            return false;
        v->predecessor_counts[successor]++;
    }
    if (s->kind == FORMAT_STEP_IF)
        return claim_plans(v, e->branches[s->row].plans[0]) &&
               claim_plans(v, e->branches[s->row].plans[1]);
    return s->kind != FORMAT_STEP_LOOP || claim_plans(v, e->loops[s->row].body);
}

static bool claim_buffer(validator *v, uint32_t row, bool is_top_level)
{
    uint32_t kind = v->e->buffers[row].kind;
    return claim(v, FORMAT_BUFFERS, row) &&
           need(v,
                kind == FORMAT_BUFFER_ARENA || kind == FORMAT_BUFFER_OWNED ||
                    (kind == FORMAT_BUFFER_OUTPUT && is_top_level),
                "holds a buffer that it cannot make");
}

static bool walk_plans(validator *v)
{
    v->table = FORMAT_PLANS;
    v->row = 0;
    bool holds = need(v, v->e->rows[FORMAT_PLANS] > 0, "is missing") && claim_plans(v, 0);
    size_t top_level_count = v->queued_plans;
    for (size_t i = 0; holds && i < v->queued_plans; i++) {
        v->row = v->plan_queue[i];
        const format_plan *p = &v->e->plans[v->row];
        for (uint32_t j = 0; holds && j < p->buffers.count; j++)
            holds = claim_buffer(v, p->buffers.first + j, i < top_level_count);
        for (uint32_t j = 0; holds && j < p->steps.count; j++)
            holds = claim_step(v, p->steps.first + j, p->steps.first + p->steps.count);
    }
    return holds;
}

static bool is_reached(validator *v, size_t row)
{
    return need(v, v->is_claimed[v->table][row], "cannot be reached from the first plan");
}

static bool is_made(validator *v, size_t row)
{
    uint32_t kind = v->e->buffers[row].kind;
    return (kind != FORMAT_BUFFER_ARENA && kind != FORMAT_BUFFER_OUTPUT) || is_reached(v, row);
}

static row_test *const reach_tests[FORMAT_TABLE_COUNT] = {
    [FORMAT_BUFFERS] = is_made,
    [FORMAT_PLANS] = is_reached,
    [FORMAT_STEPS] = is_reached,
    [FORMAT_LAUNCHES] = is_reached,
};

weir_status executable_validate(const executable *e)
{
    size_t step_count = e->rows[FORMAT_STEPS], plan_count = e->rows[FORMAT_PLANS];
    size_t flag_count = 1 + e->rows[FORMAT_CALLS];
    for (format_table_id id = FORMAT_BUFFERS; id <= FORMAT_LOOPS; id++)
        flag_count += e->rows[id];
    uint32_t *memory = calloc((step_count + plan_count) * sizeof *memory + flag_count, 1);
    if (!memory)
        return status_out_of_memory();

    validator v = {.e = e, .predecessor_counts = memory, .plan_queue = memory + step_count};
    bool *flags = (bool *)(v.plan_queue + plan_count);
    for (format_table_id id = FORMAT_BUFFERS; id <= FORMAT_LOOPS; id++) {
        v.is_claimed[id] = flags;
        flags += e->rows[id];
    }
    v.is_claimed[FORMAT_CALLS] = flags;
    bool holds = every_row(&v, row_tests) && walk_plans(&v) && every_row(&v, reach_tests);
    free(memory);
    return holds ? NULL
                 : status_new(WEIR_BAD_FILE, "the executable is damaged: row %zu of the %s %s%s",
                              v.row, format_table_name(v.table), v.problem, v.detail);
}
