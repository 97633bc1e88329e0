/* Value numbering over the chain of plans that encloses the one being written. */
#include "passes/registers.h"

#include <assert.h>

static size_register *at(const register_file *r, uint32_t number)
{
    return &r->registers.items[number];
}

static bool is_valid(const register_file *r, uint32_t number)
{
    return at(r, number)->is_constant || (at(r, number)->home && at(r, number)->home->is_open);
}

static uint32_t remember(register_file *r, map *m, const void *key, size_t size, uint32_t number)
{
    map_put(r->arena, m, key, size, ARENA_COPY(r->arena, uint32_t, &number, 1));
    return number;
}

register_scope *registers_open(register_file *r, bool starts_branch)
{
    register_scope *scope = ARENA_NEW(r->arena, register_scope), *outer = r->current;
    scope->outer = outer;
    scope->limit = outer && !starts_branch ? outer->limit : scope;
    scope->depth = outer ? outer->depth + 1 : 0;
    scope->is_open = true;
    r->current = scope;
    registers_constant(r, 0); /* so that register 0, which unused operands name, is always valid */
    return scope;
}

void registers_close(register_file *r, register_scope *first)
{
    for (; r->current != first->outer; r->current = r->current->outer)
        r->current->is_open = false;
}

uint32_t registers_fresh(register_file *r)
{
    VEC_PUSH(r->arena, &r->registers, (size_register){0});
    return (uint32_t)r->registers.count - 1;
}

uint32_t registers_constant(register_file *r, int64_t value)
{
    const uint32_t *known = map_get(&r->by_value, &value, sizeof value);
    if (known)
        return *known;
    uint32_t number = registers_fresh(r);
    *at(r, number) = (size_register){.first_value = value, .is_constant = true};
    return remember(r, &r->by_value, &value, sizeof value, number);
}

void registers_alias(register_file *r, const expr *symbol, uint32_t number)
{
    remember(r, &r->by_expression, &symbol->id, sizeof symbol->id, number);
}

uint32_t registers_symbol(register_file *r, const expr *symbol)
{
    const uint32_t *known = map_get(&r->by_expression, &symbol->id, sizeof symbol->id);
    if (known)
        return *known;
    return remember(r, &r->by_expression, &symbol->id, sizeof symbol->id, registers_fresh(r));
}

void registers_declare(register_file *r, const expr *symbol)
{
    uint32_t number = registers_symbol(r, symbol);
    at(r, number)->home = r->current;
}

static uint32_t operate(register_file *r, format_opcode opcode, uint32_t a, uint32_t b, uint32_t c)
{
    uint32_t key[] = {opcode, a, b, c};
    const uint32_t *known = map_get(&r->by_instruction, key, sizeof key);
    if (known && is_valid(r, *known))
        return *known;

    register_scope *home = r->current->limit;
    for (size_t i = 1; i < COUNT_OF(key); i++) {
        register_scope *needed = at(r, key[i])->home;
        if (needed && needed->depth > home->depth)
            home = needed;
    }
    assert(home->is_open);
    uint32_t result = registers_fresh(r);
    at(r, result)->home = home;
    VEC_PUSH(r->arena, &home->instructions, (format_instruction){opcode, result, a, b, c});
    return remember(r, &r->by_instruction, key, sizeof key, result);
}

uint32_t registers_add(register_file *r, uint32_t a, uint32_t b)
{
    size_register x = *at(r, a), y = *at(r, b);
    int64_t sum;
    if (x.is_constant && y.is_constant &&
        !__builtin_add_overflow(x.first_value, y.first_value, &sum))
        return registers_constant(r, sum);
    if (x.is_constant && x.first_value == 0)
        return b;
    if (y.is_constant && y.first_value == 0)
        return a;
    return operate(r, FORMAT_ADD, a, b, 0);
}

uint32_t registers_max(register_file *r, uint32_t a, uint32_t b)
{
    if (at(r, a)->is_constant && at(r, b)->is_constant)
        return at(r, a)->first_value > at(r, b)->first_value ? a : b;
    return operate(r, FORMAT_MAX, a, b, 0);
}

static uint32_t compute_sum(register_file *r, const expr *e)
{
    uint32_t sum = registers_constant(r, e->value);
    for (int i = 0; i < e->count; i++) {
        uint32_t term = registers_compute(r, e->operands[i]);
        if (e->coefficients[i] != 1)
            term = operate(r, FORMAT_MUL, term, registers_constant(r, e->coefficients[i]), 0);
        sum = registers_add(r, sum, term);
    }
    return sum;
}

static uint32_t compute_product(register_file *r, const expr *e)
{
    uint32_t product = registers_compute(r, e->operands[0]);
    for (int i = 1; i < e->count; i++)
        product = operate(r, FORMAT_MUL, product, registers_compute(r, e->operands[i]), 0);
    return product;
}

static uint32_t compute_broadcast(register_file *r, const expr *e)
{
    uint32_t size = registers_compute(r, e->operands[e->count - 1]);
    for (int i = e->count - 2; i >= 0; i--) {
        uint32_t earlier = registers_compute(r, e->operands[i]);
        uint32_t excess = registers_add(r, registers_constant(r, -1), earlier);
        size = operate(r, FORMAT_IF_ZERO, excess, size, earlier);
    }
    return size;
}

static uint32_t compute_atom(register_file *r, const expr *e)
{
    static const format_opcode opcodes[] = {
        [EXPR_DIV] = FORMAT_DIV,         [EXPR_MOD] = FORMAT_MOD,
        [EXPR_MIN] = FORMAT_MIN,         [EXPR_MAX] = FORMAT_MAX,
        [EXPR_IF_ZERO] = FORMAT_IF_ZERO, [EXPR_IF_NEGATIVE] = FORMAT_IF_NEGATIVE,
    };
    uint32_t operands[3] = {0};
    for (int i = 0; i < e->count; i++)
        operands[i] = registers_compute(r, e->operands[i]);
    return operate(r, opcodes[e->kind], operands[0], operands[1], operands[2]);
}

uint32_t registers_compute(register_file *r, const expr *e)
{
    if (expr_is_constant(e))
        return registers_constant(r, e->value);
    const uint32_t *known = map_get(&r->by_expression, &e->id, sizeof e->id);
    if (known && is_valid(r, *known))
        return *known;
    if (e->kind == EXPR_SYMBOL) {
        r->unknown = r->unknown ? r->unknown : e;
        return registers_constant(r, 0);
    }
    uint32_t number = e->kind == EXPR_SUM         ? compute_sum(r, e)
                      : e->kind == EXPR_PRODUCT   ? compute_product(r, e)
                      : e->kind == EXPR_BROADCAST ? compute_broadcast(r, e)
                                                  : compute_atom(r, e);
    return remember(r, &r->by_expression, &e->id, sizeof e->id, number);
}
