/* What the parts of the simplifier share: the pool, and expressions seen as polynomials. */
#ifndef WEIR_IR_EXPR_TERMS_H
#define WEIR_IR_EXPR_TERMS_H

#include "ir/expr.h"

enum { EXPR_SMALL_CONSTANTS = 65 };

struct expr_pool {
    arena *arena;
    const expr_pool *parent;
    map interned;
    map proofs; /* expression -> whether it was proved non-negative */
    const expr *small_constants[EXPR_SMALL_CONSTANTS]; /* most lookups are for these */
    uint32_t first_id, next_id;                        /* lower ids are the parent's */
    bool overflow;
    int nesting, effort; /* of the rewrite rules that are now running */
};

typedef struct expr_term {
    int64_t coefficient;
    const expr *monomial; /* a product or an atom */
} expr_term;

/* Every expression is its constant part plus its terms. */
static inline int64_t constant_part(const expr *e)
{
    return e->kind == EXPR_CONSTANT || e->kind == EXPR_SUM ? e->value : 0;
}

static inline int term_count(const expr *e)
{
    return e->kind == EXPR_CONSTANT || e->kind == EXPR_SUM ? e->count : 1;
}

static inline expr_term term_at(const expr *e, int i)
{
    return e->kind == EXPR_SUM ? (expr_term){e->coefficients[i], e->operands[i]}
                               : (expr_term){1, e};
}

static inline int factor_count(const expr *monomial)
{
    return monomial->kind == EXPR_PRODUCT ? monomial->count : 1;
}

static inline const expr *factor_at(const expr *monomial, int i)
{
    return monomial->kind == EXPR_PRODUCT ? monomial->operands[i] : monomial;
}

/* The atom of `e`, if `e` is one atom of this kind plus a constant. */
static inline const expr *offset_atom(const expr *e, expr_kind kind)
{
    if (term_count(e) != 1)
        return NULL;
    expr_term term = term_at(e, 0);
    return term.coefficient == 1 && term.monomial->kind == kind ? term.monomial : NULL;
}

/* For b other than 0, and a quotient that fits. */
static inline int64_t quotient_down(int64_t a, int64_t b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t remainder_down(int64_t a, int64_t b)
{
    int64_t remainder = b == -1 ? 0 : a % b;
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/* Interns an atom as it stands, or the constant that its bounds leave. */
const expr *expr_atom(expr_pool *p, expr_kind kind, const expr *const *operands, int count);

/* Raises the overflow flag, and returns a placeholder. */
const expr *expr_overflowed(expr_pool *p);

/* Sets the bounds of a new expression from those of its operands. */
void expr_set_bounds(expr *e);

/* a + scale * b, and a * b, as polynomials: no rule looks inside an atom. */
const expr *poly_add(expr_pool *p, const expr *a, int64_t scale, const expr *b);
const expr *poly_mul(expr_pool *p, const expr *a, const expr *b);

/* dividend = quotient * divisor + remainder. */
typedef struct poly_division {
    const expr *quotient, *remainder;
} poly_division;

/* Long division, with whole coefficients, by anything but a constant below 1. */
poly_division poly_divide(expr_pool *p, const expr *dividend, const expr *divisor);

bool expr_proves_non_negative(expr_pool *p, const expr *e);

/* Puts quotients and remainders in a sum back together. */
const expr *expr_recombine(expr_pool *p, const expr *e);

/* Returns what `rule` makes of its operands, or NULL if it has nothing to offer, overflows, or is
 * nested too deeply in other rules. Rules are optional, so this bounds their time and stack. */
typedef const expr *expr_rule(expr_pool *p, expr_kind kind, const expr *const *operands);
const expr *expr_try(expr_pool *p, expr_rule *rule, expr_kind kind, const expr *const *operands);

#endif
