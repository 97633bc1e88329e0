/* Compiles size expressions to the executable's bytecode. Each is computed once, by the outermost
 * plan that knows its symbols: outside a loop where it can be, but never outside a branch, whose
 * sizes may be meaningless unless it is taken. */
#ifndef WEIR_PASSES_REGISTERS_H
#define WEIR_PASSES_REGISTERS_H

#include "ir/expr.h"
#include "runtime/format.h"

/* A plan's instructions. While it is open, its results are valid in the plan being written. */
typedef struct register_scope register_scope;
struct register_scope {
    VEC(format_instruction) instructions;
    register_scope *outer; /* the previous plan of its chain, or else the one that starts it */
    register_scope *limit; /* the outermost scope that may compute for it */
    size_t depth;
    bool is_open;
};

typedef struct size_register {
    int64_t first_value;
    bool is_constant;
    register_scope *home; /* where it becomes valid */
} size_register;

/* Start one as {.arena = a}, and open a scope. */
typedef struct register_file {
    arena *arena;
    VEC(size_register) registers;
    register_scope *current;
    map by_value, by_expression, by_instruction;
    const expr *unknown; /* the first symbol that was asked for and never declared */
} register_file;

register_scope *registers_open(register_file *r, bool starts_branch);

/* Closes `first` and every scope that was opened after it. */
void registers_close(register_file *r, register_scope *first);

/* The register that holds a symbol, for whatever sets it. */
uint32_t registers_symbol(register_file *r, const expr *symbol);

/* Says that the symbol has its value when the current scope starts. */
void registers_declare(register_file *r, const expr *symbol);

/* Makes `symbol` another name for a register. */
void registers_alias(register_file *r, const expr *symbol, uint32_t number);

/* A register that nothing else uses. */
uint32_t registers_fresh(register_file *r);

uint32_t registers_constant(register_file *r, int64_t value);
uint32_t registers_compute(register_file *r, const expr *e);
uint32_t registers_add(register_file *r, uint32_t a, uint32_t b);
uint32_t registers_max(register_file *r, uint32_t a, uint32_t b);

#endif
