/* Symbolic 64-bit integers: dims, indices, loop bounds and buffer sizes.
 *
 * Expressions are interned in a sum-of-products normal form, so equal forms are equal pointers.
 * Operands are ordered by `id`, never by address, so results do not vary between processes. */
#ifndef WEIR_IR_EXPR_H
#define WEIR_IR_EXPR_H

#include "runtime/base/buffer.h"
#include "runtime/base/map.h"

typedef enum expr_kind {
    EXPR_CONSTANT,    /* value */
    EXPR_SUM,         /* value + sum of coefficients[i] * operands[i], each a product or an atom */
    EXPR_PRODUCT,     /* two or more atoms, which may repeat */
    EXPR_SYMBOL,      /* this kind and the rest are the atoms */
    EXPR_DIV,         /* operands[0] / operands[1], rounded down */
    EXPR_MOD,         /* the remainder of that division */
    EXPR_MIN,         /* of two operands */
    EXPR_MAX,         /* of two operands */
    EXPR_IF_ZERO,     /* operands[0] == 0 ? operands[1] : operands[2] */
    EXPR_IF_NEGATIVE, /* operands[0] < 0 ? operands[1] : operands[2] */
    EXPR_BROADCAST,   /* the first of two or more operands that is not 1, or else 1 */
} expr_kind;

/* The limits on an expression's size. */
enum {
    EXPR_MAX_OPERANDS = 128, /* the terms of a sum, or the factors of a product */
    EXPR_MAX_DEPTH = 400,
};

typedef struct expr expr;
struct expr {
    expr_kind kind;
    uint32_t id; /* dense, in order of creation: greater than that of each operand */
    int count;
    const expr *const *operands;
    const int64_t *coefficients;
    int64_t value;
    int64_t low, high; /* inclusive bounds; INT64_MIN and INT64_MAX stand for unbounded */
    bool has_index;    /* whether it contains a symbol made by expr_index */
    const char *name;  /* of a symbol */
    const expr *limit; /* of a symbol made by expr_index */
    int depth;         /* 0 for a constant or symbol */
    int tree_size;     /* its parts, counting a shared one at each use; saturates */
};

typedef struct expr_pool expr_pool;

/* A pool in `a`. It shares the expressions of `parent`, if given, which it only reads: many
 * threads may each extend one parent, so long as nothing is added to the parent meanwhile. */
expr_pool *expr_pool_new(arena *a, const expr_pool *parent);

/* Whether a constant or coefficient has overflowed, or an expression has passed the limit on its
 * size, since the last call. Such a result is well formed but meaningless. */
bool expr_take_overflow(expr_pool *p);

const expr *expr_constant(expr_pool *p, int64_t value);

/* A new symbol, distinct from every other whatever its name. The name is copied. */
const expr *expr_symbol(expr_pool *p, const char *name, int64_t low, int64_t high);

/* A new symbol in [0, limit), for a kernel's loop variable. Simplification uses the symbolic
 * limit: (i * n + j) / n is i when j's limit is n. */
const expr *expr_index(expr_pool *p, const char *name, const expr *limit);

const expr *expr_add(expr_pool *p, const expr *a, const expr *b);
const expr *expr_sub(expr_pool *p, const expr *a, const expr *b);
const expr *expr_mul(expr_pool *p, const expr *a, const expr *b);

/* Simplification assumes that the divisor is not zero; evaluation then gives zero. */
const expr *expr_div(expr_pool *p, const expr *a, const expr *b);
const expr *expr_mod(expr_pool *p, const expr *a, const expr *b);
const expr *expr_ceil_div(expr_pool *p, const expr *a, const expr *b); /* b > 0 */

const expr *expr_min(expr_pool *p, const expr *a, const expr *b);
const expr *expr_max(expr_pool *p, const expr *a, const expr *b);
const expr *expr_if_zero(expr_pool *p, const expr *test, const expr *then, const expr *otherwise);
const expr *expr_if_negative(expr_pool *p, const expr *test, const expr *then,
                             const expr *otherwise);

/* The size that two dims broadcast to, given that they are equal or one is 1. Associative,
 * commutative and idempotent, so dims do not grow from layer to layer. */
const expr *expr_broadcast(expr_pool *p, const expr *a, const expr *b);

/* a + value, and a * value. */
const expr *expr_offset(expr_pool *p, const expr *a, int64_t value);
const expr *expr_scale(expr_pool *p, const expr *a, int64_t value);

/* 1 when `count` is 0. */
const expr *expr_product(expr_pool *p, const expr *const *factors, int count);

static inline bool expr_is_constant(const expr *e)
{
    return e->kind == EXPR_CONSTANT;
}

static inline bool expr_is(const expr *e, int64_t value)
{
    return e->kind == EXPR_CONSTANT && e->value == value;
}

/* True only if a <= b for every value of the symbols. */
bool expr_proves_at_most(expr_pool *p, const expr *a, const expr *b);

bool expr_contains(const expr *e, const expr *symbol);

/* Calls `visit` once for each distinct symbol of `e`. `scratch` holds the visited set. */
void expr_visit_symbols(arena *scratch, const expr *e,
                        void (*visit)(void *context, const expr *symbol), void *context);

/* Replaces the symbols that are keys of `replacements` (by address) and simplifies. */
const expr *expr_substitute(expr_pool *p, const expr *e, const map *replacements);

/* The equal in `parent` of an expression of its pool `child`, which must hold no symbol that was
 * made in `child`. Since this adds to the parent, nothing more may be built in the child. */
const expr *expr_export(expr_pool *parent, const expr_pool *child, const expr *e);

/* `values` maps each symbol (by address) to an int64_t. False on overflow or a missing symbol. */
bool expr_evaluate(const expr *e, const map *values, int64_t *out_value);

/* For people, such as "2*batch + 1". Past a few thousand characters, parts become "...". */
void expr_print(buffer *out, const expr *e);

#endif
