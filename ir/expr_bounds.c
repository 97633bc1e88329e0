/* What is known of an expression's value: its interval, and proofs that go beyond intervals. */
#include "ir/expr_terms.h"

/* ---- Intervals ---------------------------------------------------------------------------- */

__extension__ typedef __int128 wide;

typedef struct {
    int64_t low, high;
} interval;

static int64_t saturate(wide value)
{
    return value < INT64_MIN ? INT64_MIN : value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static interval interval_of(const expr *e)
{
    return (interval){e->low, e->high};
}

static interval hull(interval a, interval b)
{
    return (interval){min_i64(a.low, b.low), max_i64(a.high, b.high)};
}

/* An unbounded end stays unbounded, except through a factor of 0. */
static int64_t multiply_ends(int64_t a, int64_t b)
{
    bool unbounded = a == INT64_MIN || a == INT64_MAX || b == INT64_MIN || b == INT64_MAX;
    return saturate((wide)a * b * (unbounded && (a == -1 || b == -1) ? 2 : 1));
}

static interval multiply_intervals(interval a, interval b)
{
    const int64_t corners[] = {multiply_ends(a.low, b.low), multiply_ends(a.low, b.high),
                               multiply_ends(a.high, b.low), multiply_ends(a.high, b.high)};
    interval result = {corners[0], corners[0]};
    for (size_t i = 1; i < COUNT_OF(corners); i++)
        result = hull(result, (interval){corners[i], corners[i]});
    return result;
}

static interval sum_interval(const expr *e)
{
    wide low = e->value, high = e->value;
    bool has_low = true, has_high = true;
    for (int i = 0; i < e->count; i++) {
        interval scale = {e->coefficients[i], e->coefficients[i]};
        interval term = multiply_intervals(scale, interval_of(e->operands[i]));
        has_low &= term.low != INT64_MIN;
        has_high &= term.high != INT64_MAX;
        low += term.low;
        high += term.high;
    }
    return (interval){has_low ? saturate(low) : INT64_MIN, has_high ? saturate(high) : INT64_MAX};
}

static interval product_interval(const expr *e)
{
    interval result = interval_of(e->operands[0]);
    for (int i = 1; i < e->count; i++)
        result = multiply_intervals(result, interval_of(e->operands[i]));
    return result;
}

static interval quotient_interval(interval a, interval d)
{
    if (d.low < 0)
        return multiply_intervals(a, (interval){-1, 1});
    int64_t least = max_i64(d.low, 1), most = max_i64(d.high, 1);
    interval result = {
        a.low == INT64_MIN ? INT64_MIN : quotient_down(a.low, a.low < 0 ? least : most),
        a.high == INT64_MAX ? INT64_MAX : quotient_down(a.high, a.high < 0 ? most : least),
    };
    return d.low ? result : hull(result, (interval){0, 0});
}

static interval remainder_interval(interval a, interval d)
{
    interval result = {d.low == INT64_MIN ? INT64_MIN : min_i64(d.low, -1) + 1,
                       d.high == INT64_MAX ? INT64_MAX : max_i64(d.high, 1) - 1};
    if (a.low >= 0)
        result.high = min_i64(result.high, a.high);
    return result;
}

/* The first operand that an `if` or a broadcast may equal; it may equal any from there on. */
static int first_choice(const expr *e)
{
    return e->kind == EXPR_IF_ZERO || e->kind == EXPR_IF_NEGATIVE;
}

static interval find_interval(const expr *e)
{
    if (e->kind == EXPR_CONSTANT)
        return (interval){e->value, e->value};
    if (e->kind == EXPR_SUM)
        return sum_interval(e);
    interval a = interval_of(e->operands[0]), b = interval_of(e->operands[1]);
    switch (e->kind) {
    case EXPR_PRODUCT:
        return product_interval(e);
    case EXPR_DIV:
        return quotient_interval(a, b);
    case EXPR_MOD:
        return remainder_interval(a, b);
    case EXPR_MIN:
        return (interval){min_i64(a.low, b.low), min_i64(a.high, b.high)};
    case EXPR_MAX:
        return (interval){max_i64(a.low, b.low), max_i64(a.high, b.high)};
    default:
        for (int i = first_choice(e); i < e->count; i++)
            b = hull(b, interval_of(e->operands[i]));
        return b;
    }
}

void expr_set_bounds(expr *e)
{
    interval bounds = find_interval(e);
    e->low = bounds.low;
    e->high = bounds.high;
}

/* ---- Proofs --------------------------------------------------------------------------------
 *
 * To show that e >= 0, write it as slope * atom + rest, find the sign of the slope, and put in
 * the atom's place a bound that can only make e smaller. Bounds are made of older expressions, so
 * taking the newest atom first lets them cancel against the rest. */

enum { PROOF_STEPS = 160 };

typedef struct {
    expr_pool *pool;
    int steps_left;
} prover;

typedef struct {
    const expr *slope, *atom, *rest;
} line;

static bool prove(prover *v, const expr *e);

/* Loop variables go before the sizes that limit them, and plain symbols last. */
static int64_t urgency(const expr *atom)
{
    int64_t tier = atom->has_index ? 2 : atom->kind != EXPR_SYMBOL;
    return tier << 32 | atom->id;
}

static line isolate_atom(expr_pool *p, const expr *e)
{
    const expr *atom = factor_at(term_at(e, 0).monomial, 0);
    for (int i = 0; i < term_count(e); i++) {
        const expr *monomial = term_at(e, i).monomial;
        for (int j = 0; j < factor_count(monomial); j++)
            if (urgency(factor_at(monomial, j)) > urgency(atom))
                atom = factor_at(monomial, j);
    }
    poly_division parts = poly_divide(p, e, atom);
    return (line){parts.quotient, atom, parts.remainder};
}

static bool prove_at(prover *v, line l, const expr *value)
{
    return prove(v, poly_add(v->pool, l.rest, 1, poly_mul(v->pool, l.slope, value)));
}

/* With d > 0, d * (x / d) is in [x - d + 1, x], and e >= 0 exactly when d * e + d - 1 >= 0. */
static bool prove_through_quotient(prover *v, line l, bool rising)
{
    expr_pool *p = v->pool;
    const expr *x = l.atom->operands[0], *d = l.atom->operands[1];
    const expr *slack = expr_offset(p, d, -1);
    l.rest = poly_add(p, poly_mul(p, l.rest, d), 1, slack);
    return prove_at(v, l, rising ? poly_add(p, x, -1, slack) : x);
}

static bool prove_at_either_operand(prover *v, line l)
{
    return prove_at(v, l, l.atom->operands[0]) || prove_at(v, l, l.atom->operands[1]);
}

static bool divides_by_positive(prover *v, const expr *atom, expr_kind kind)
{
    return atom->kind == kind && prove(v, atom->operands[1]);
}

static bool prove_at_lower_bound(prover *v, line l)
{
    const expr *x = l.atom;
    return (x->low != INT64_MIN && prove_at(v, l, expr_constant(v->pool, x->low))) ||
           (x->kind == EXPR_MAX && prove_at_either_operand(v, l)) ||
           (divides_by_positive(v, x, EXPR_DIV) && prove_through_quotient(v, l, true)) ||
           (x->low < 0 && divides_by_positive(v, x, EXPR_MOD) &&
            prove_at(v, l, expr_constant(v->pool, 0)));
}

static bool prove_at_upper_bound(prover *v, line l)
{
    const expr *x = l.atom;
    const expr *limit = divides_by_positive(v, x, EXPR_MOD) ? x->operands[1] : x->limit;
    bool shrinks = (x->kind == EXPR_DIV || x->kind == EXPR_MOD) && x->operands[0]->low >= 0;
    return (limit && prove_at(v, l, expr_offset(v->pool, limit, -1))) ||
           (x->kind == EXPR_MIN && prove_at_either_operand(v, l)) ||
           (divides_by_positive(v, x, EXPR_DIV) && prove_through_quotient(v, l, false)) ||
           (shrinks && prove_at(v, l, x->operands[0])) ||
           (x->high != INT64_MAX && prove_at(v, l, expr_constant(v->pool, x->high)));
}

static bool prove_every_choice(prover *v, line l)
{
    const expr *x = l.atom;
    if (x->kind == EXPR_SYMBOL || x->kind == EXPR_DIV || x->kind == EXPR_MOD)
        return false;
    for (int i = first_choice(x); i < x->count; i++)
        if (!prove_at(v, l, x->operands[i]))
            return false;
    return true;
}

/* Each expression comes here straight from being made, so the flag tells whether it is sound. */
static bool prove(prover *v, const expr *e)
{
    if (expr_take_overflow(v->pool) || e->high < 0)
        return false;
    if (e->low >= 0)
        return true;
    if (v->steps_left == 0)
        return false;
    v->steps_left--;

    line l = isolate_atom(v->pool, e);
    if (prove(v, l.slope)) {
        if (prove_at_lower_bound(v, l))
            return true;
        return l.atom->kind != EXPR_MAX && prove_every_choice(v, l);
    }
    if (prove(v, expr_scale(v->pool, l.slope, -1))) {
        if (prove_at_upper_bound(v, l))
            return true;
        return l.atom->kind != EXPR_MIN && prove_every_choice(v, l);
    }
    return prove_every_choice(v, l);
}

bool expr_proves_non_negative(expr_pool *p, const expr *e)
{
    static const bool verdicts[] = {false, true};
    if (e->low >= 0 || e->high < 0)
        return e->low >= 0;
    const bool *verdict = map_get_pointer(&p->proofs, e);
    if (!verdict) {
        bool earlier = expr_take_overflow(p);
        verdict = &verdicts[prove(&(prover){p, PROOF_STEPS}, e)];
        p->overflow = earlier;
        map_put_pointer(p->arena, &p->proofs, e, verdict);
    }
    return *verdict;
}

bool expr_proves_at_most(expr_pool *p, const expr *a, const expr *b)
{
    if (a == b || a->high <= b->low)
        return true;
    if (a->low > b->high)
        return false;
    bool earlier = expr_take_overflow(p);
    const expr *gap = poly_add(p, b, -1, a);
    bool proved = !p->overflow && expr_proves_non_negative(p, gap);
    p->overflow = earlier;
    return proved;
}
