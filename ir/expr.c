/* Interns expressions, and does their polynomial arithmetic. */
#include "ir/expr_terms.h"

#include <string.h>

enum { MAX_RULE_NESTING = 32, MAX_RULE_EFFORT = 1024, MAX_TREE_SIZE = 1 << 20 };

expr_pool *expr_pool_new(arena *a, const expr_pool *parent)
{
    expr_pool *p = ARENA_NEW(a, expr_pool);
    uint32_t first = parent ? parent->next_id : 0;
    *p = (expr_pool){.arena = a, .parent = parent, .first_id = first, .next_id = first};
    return p;
}

bool expr_take_overflow(expr_pool *p)
{
    bool overflow = p->overflow;
    p->overflow = false;
    return overflow;
}

const expr *expr_try(expr_pool *p, expr_rule *rule, expr_kind kind, const expr *const *operands)
{
    if (!p->nesting)
        p->effort = 0;
    if (p->nesting == MAX_RULE_NESTING || p->effort == MAX_RULE_EFFORT)
        return NULL;
    bool earlier = expr_take_overflow(p);
    p->effort++;
    p->nesting++;
    const expr *result = rule(p, kind, operands);
    p->nesting--;
    if (p->overflow)
        result = NULL;
    p->overflow = earlier;
    return result;
}

/* ---- Interning ---------------------------------------------------------------------------- */

static expr *allocate(expr_pool *p, const expr *draft)
{
    if (p->next_id == UINT32_MAX)
        arena_exhausted();
    expr *e = ARENA_COPY(p->arena, expr, draft, 1);
    e->id = p->next_id++;
    e->tree_size = 1;
    for (int i = 0; i < e->count; i++) {
        const expr *operand = e->operands[i];
        e->has_index |= operand->has_index;
        e->depth = (int)max_i64(e->depth, operand->depth + 1);
        e->tree_size = (int)min_i64(e->tree_size + operand->tree_size, MAX_TREE_SIZE);
    }
    return e;
}

static const expr *intern(expr_pool *p, expr draft)
{
    int64_t key[2 + 2 * EXPR_MAX_OPERANDS];
    size_t words = 0;
    int64_t newest = -1;
    key[words++] = draft.kind;
    key[words++] = draft.value;
    for (int i = 0; i < draft.count; i++) {
        key[words++] = (intptr_t)draft.operands[i];
        newest = max_i64(newest, draft.operands[i]->id);
        if (draft.coefficients)
            key[words++] = draft.coefficients[i];
    }
    for (const expr_pool *pool = p;; pool = pool->parent) {
        const expr *known = map_get(&pool->interned, key, words * sizeof *key);
        if (known)
            return known;
        if (!pool->parent || newest >= pool->first_id)
            break;
    }

    if (draft.operands)
        draft.operands = ARENA_COPY(p->arena, const expr *, draft.operands, draft.count);
    if (draft.coefficients)
        draft.coefficients = ARENA_COPY(p->arena, int64_t, draft.coefficients, draft.count);
    expr *e = allocate(p, &draft);
    expr_set_bounds(e);
    map_put(p->arena, &p->interned, key, words * sizeof *key, e);
    return e;
}

const expr *expr_constant(expr_pool *p, int64_t value)
{
    bool is_small = value >= 0 && value < EXPR_SMALL_CONSTANTS;
    if (is_small && p->small_constants[value])
        return p->small_constants[value];
    const expr *e = intern(p, (expr){.kind = EXPR_CONSTANT, .value = value});
    if (is_small)
        p->small_constants[value] = e;
    return e;
}

const expr *expr_overflowed(expr_pool *p)
{
    p->overflow = true;
    return expr_constant(p, 1);
}

const expr *expr_atom(expr_pool *p, expr_kind kind, const expr *const *operands, int count)
{
    const expr *e = intern(p, (expr){.kind = kind, .count = count, .operands = operands});
    /* Leave room for the product and the sum that may hold it. */
    if (e->depth > EXPR_MAX_DEPTH - 2)
        return expr_overflowed(p);
    bool settled = e->low == e->high && e->low != INT64_MIN && e->high != INT64_MAX;
    return settled ? expr_constant(p, e->low) : e;
}

static expr *new_symbol(expr_pool *p, const char *name, int64_t low, int64_t high)
{
    const char *copy = ARENA_COPY(p->arena, char, name, strlen(name) + 1);
    return allocate(p, &(expr){.kind = EXPR_SYMBOL, .low = low, .high = high, .name = copy});
}

const expr *expr_symbol(expr_pool *p, const char *name, int64_t low, int64_t high)
{
    return new_symbol(p, name, low, high);
}

const expr *expr_index(expr_pool *p, const char *name, const expr *limit)
{
    int64_t high = limit->high == INT64_MAX ? INT64_MAX : max_i64(limit->high, 1) - 1;
    expr *e = new_symbol(p, name, 0, high);
    e->has_index = true;
    e->limit = limit;
    return e;
}

/* ---- Sums --------------------------------------------------------------------------------- */

/* A sum being gathered, with its monomials in order of id. */
typedef struct {
    bool overflow;
    int count;
    int64_t constant;
    const expr *monomials[EXPR_MAX_OPERANDS];
    int64_t coefficients[EXPR_MAX_OPERANDS];
} sum;

static void sum_begin(sum *s)
{
    s->overflow = false;
    s->count = 0;
    s->constant = 0;
}

static void sum_move_tail(sum *s, int from, int to)
{
    size_t count = (size_t)(s->count - from);
    memmove((void *)&s->monomials[to], (const void *)&s->monomials[from], count * sizeof(expr *));
    memmove(&s->coefficients[to], &s->coefficients[from], count * sizeof(int64_t));
    s->count += to - from;
}

/* Adds a * b * monomial, where a NULL monomial is 1. */
static void sum_add_term(sum *s, int64_t a, int64_t b, const expr *monomial)
{
    int64_t coefficient;
    s->overflow |= __builtin_mul_overflow(a, b, &coefficient);
    if (!monomial) {
        s->overflow |= __builtin_add_overflow(s->constant, coefficient, &s->constant);
        return;
    }
    int end = s->count;
    while (end > 0 && s->monomials[end - 1]->id > monomial->id)
        end--;
    if (end > 0 && s->monomials[end - 1] == monomial) {
        int64_t *total = &s->coefficients[end - 1];
        s->overflow |= __builtin_add_overflow(*total, coefficient, total);
        if (!*total)
            sum_move_tail(s, end, end - 1);
    } else if (coefficient && s->count == EXPR_MAX_OPERANDS) {
        s->overflow = true;
    } else if (coefficient) {
        sum_move_tail(s, end, end + 1);
        s->monomials[end] = monomial;
        s->coefficients[end] = coefficient;
    }
}

static void sum_add(sum *s, int64_t scale, const expr *e)
{
    sum_add_term(s, scale, constant_part(e), NULL);
    for (int i = 0; i < term_count(e); i++)
        sum_add_term(s, scale, term_at(e, i).coefficient, term_at(e, i).monomial);
}

static const expr *sum_finish(expr_pool *p, const sum *s)
{
    if (s->overflow)
        return expr_overflowed(p);
    if (!s->count)
        return expr_constant(p, s->constant);
    if (s->count == 1 && s->coefficients[0] == 1 && !s->constant)
        return s->monomials[0];
    return intern(p, (expr){.kind = EXPR_SUM,
                            .count = s->count,
                            .operands = s->monomials,
                            .coefficients = s->coefficients,
                            .value = s->constant});
}

const expr *poly_add(expr_pool *p, const expr *a, int64_t scale, const expr *b)
{
    sum s;
    sum_begin(&s);
    sum_add(&s, 1, a);
    sum_add(&s, scale, b);
    return sum_finish(p, &s);
}

/* ---- Products ----------------------------------------------------------------------------- */

/* NULL, which stands for 1, if there are no factors. */
static const expr *monomial_of(expr_pool *p, const expr *const *factors, int count)
{
    if (count < 2)
        return count ? factors[0] : NULL;
    return intern(p, (expr){.kind = EXPR_PRODUCT, .count = count, .operands = factors});
}

/* NULL if that is too many factors. */
static const expr *multiply_monomials(expr_pool *p, const expr *a, const expr *b)
{
    int a_count = factor_count(a), b_count = factor_count(b);
    if (a_count + b_count > EXPR_MAX_OPERANDS)
        return NULL;
    const expr *factors[EXPR_MAX_OPERANDS];
    int count = 0;
    for (int i = 0, j = 0; i < a_count || j < b_count;) {
        bool from_a = j == b_count || (i < a_count && factor_at(a, i)->id <= factor_at(b, j)->id);
        factors[count++] = from_a ? factor_at(a, i++) : factor_at(b, j++);
    }
    return monomial_of(p, factors, count);
}

const expr *poly_mul(expr_pool *p, const expr *a, const expr *b)
{
    sum s;
    sum_begin(&s);
    sum_add(&s, constant_part(a), b);
    for (int i = 0; i < term_count(a); i++) {
        expr_term left = term_at(a, i);
        sum_add_term(&s, left.coefficient, constant_part(b), left.monomial);
        for (int j = 0; j < term_count(b) && !s.overflow; j++) {
            expr_term right = term_at(b, j);
            const expr *monomial = multiply_monomials(p, left.monomial, right.monomial);
            s.overflow |= !monomial;
            sum_add_term(&s, left.coefficient, right.coefficient, monomial);
        }
    }
    return sum_finish(p, &s);
}

/* ---- Long division ------------------------------------------------------------------------ */

/* Graded lexicographic order, which multiplication preserves. */
static bool monomial_exceeds(const expr *a, const expr *b)
{
    if (factor_count(a) != factor_count(b))
        return factor_count(a) > factor_count(b);
    for (int i = factor_count(a) - 1; i >= 0; i--)
        if (factor_at(a, i) != factor_at(b, i))
            return factor_at(a, i)->id > factor_at(b, i)->id;
    return false;
}

/* Whether `divisor` goes into `term`. The quotient's monomial is NULL for 1. */
static bool divide_term(expr_pool *p, expr_term term, expr_term divisor, expr_term *out_quotient)
{
    if (term.coefficient == INT64_MIN || term.coefficient % divisor.coefficient)
        return false;
    const expr *factors[EXPR_MAX_OPERANDS];
    int count = 0, matched = 0, wanted = factor_count(divisor.monomial);
    for (int i = 0; i < factor_count(term.monomial); i++) {
        const expr *factor = factor_at(term.monomial, i);
        if (matched < wanted && factor == factor_at(divisor.monomial, matched))
            matched++;
        else
            factors[count++] = factor;
    }
    if (matched < wanted)
        return false;
    *out_quotient =
        (expr_term){term.coefficient / divisor.coefficient, monomial_of(p, factors, count)};
    return true;
}

/* Divides the terms that `divisor`, a term or (with no monomial) a number, goes into. */
static poly_division divide_by_term(expr_pool *p, const expr *dividend, expr_term divisor)
{
    sum quotient, remainder;
    sum_begin(&quotient);
    sum_begin(&remainder);
    remainder.constant = constant_part(dividend);
    if (!divisor.monomial) {
        quotient.constant = quotient_down(remainder.constant, divisor.coefficient);
        remainder.constant = remainder_down(remainder.constant, divisor.coefficient);
    }
    for (int i = 0; i < term_count(dividend); i++) {
        expr_term term = term_at(dividend, i), part;
        if (!divisor.monomial && term.coefficient % divisor.coefficient == 0)
            sum_add_term(&quotient, 1, term.coefficient / divisor.coefficient, term.monomial);
        else if (divisor.monomial && divide_term(p, term, divisor, &part))
            sum_add_term(&quotient, 1, part.coefficient, part.monomial);
        else
            sum_add_term(&remainder, 1, term.coefficient, term.monomial);
    }
    const expr *whole = sum_finish(p, &quotient);
    return (poly_division){whole, sum_finish(p, &remainder)};
}

/* The greatest term of `dividend` that `leading` goes into, divided by it; or NULL. */
static const expr *next_quotient_term(expr_pool *p, const expr *dividend, expr_term leading)
{
    const expr *greatest = NULL;
    expr_term best = {0}, part;
    for (int i = 0; i < term_count(dividend); i++) {
        expr_term term = term_at(dividend, i);
        if ((!greatest || monomial_exceeds(term.monomial, greatest)) &&
            divide_term(p, term, leading, &part)) {
            greatest = term.monomial;
            best = part;
        }
    }
    if (!greatest)
        return NULL;
    return best.monomial ? expr_scale(p, best.monomial, best.coefficient)
                         : expr_constant(p, best.coefficient);
}

poly_division poly_divide(expr_pool *p, const expr *dividend, const expr *divisor)
{
    if (expr_is_constant(divisor))
        return divide_by_term(p, dividend, (expr_term){divisor->value, NULL});
    expr_term leading = term_at(divisor, 0);
    if (term_count(divisor) == 1 && !constant_part(divisor))
        return divide_by_term(p, dividend, leading);
    for (int i = 1; i < term_count(divisor); i++)
        if (monomial_exceeds(term_at(divisor, i).monomial, leading.monomial))
            leading = term_at(divisor, i);

    poly_division d = {expr_constant(p, 0), dividend};
    for (int step = 0; step < EXPR_MAX_OPERANDS && !p->overflow; step++) {
        const expr *part = next_quotient_term(p, d.remainder, leading);
        if (!part)
            break;
        d.quotient = poly_add(p, d.quotient, 1, part);
        d.remainder = poly_add(p, d.remainder, -1, poly_mul(p, part, divisor));
    }
    return d;
}

/* ---- Arithmetic --------------------------------------------------------------------------- */

const expr *expr_add(expr_pool *p, const expr *a, const expr *b)
{
    return expr_recombine(p, poly_add(p, a, 1, b));
}

const expr *expr_sub(expr_pool *p, const expr *a, const expr *b)
{
    return expr_recombine(p, poly_add(p, a, -1, b));
}

const expr *expr_mul(expr_pool *p, const expr *a, const expr *b)
{
    return expr_recombine(p, poly_mul(p, a, b));
}

const expr *expr_offset(expr_pool *p, const expr *a, int64_t value)
{
    sum s;
    sum_begin(&s);
    s.constant = value;
    sum_add(&s, 1, a);
    return sum_finish(p, &s);
}

const expr *expr_scale(expr_pool *p, const expr *a, int64_t value)
{
    sum s;
    sum_begin(&s);
    sum_add(&s, value, a);
    return sum_finish(p, &s);
}

const expr *expr_product(expr_pool *p, const expr *const *factors, int count)
{
    for (int i = 0; i < count; i++)
        if (expr_is(factors[i], 0))
            return factors[i];
    const expr *product = count ? factors[0] : expr_constant(p, 1);
    for (int i = 1; i < count; i++)
        product = expr_mul(p, product, factors[i]);
    return product;
}
