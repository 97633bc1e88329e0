/* Simplifies quotients and remainders, and puts them back together in sums. */
#include "ir/expr_terms.h"

static const expr *divide(expr_pool *p, expr_kind kind, const expr *a, const expr *d);

static uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static uint64_t gcd(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* a / d if that leaves nothing over, else NULL. */
static const expr *exact_quotient(expr_pool *p, const expr *a, const expr *d)
{
    if (d->high <= 0)
        return NULL;
    poly_division parts = poly_divide(p, a, d);
    return expr_is(parts.remainder, 0) ? parts.quotient : NULL;
}

/* Moves whole multiples of d to the quotient, if that provably leaves a rest in [0, d). */
static bool settle(expr_pool *p, poly_division *parts, const expr *d)
{
    const expr *rest = parts->remainder;
    if (expr_is(rest, 0))
        return true;
    int64_t multiple = 0;
    if (!expr_proves_non_negative(p, rest))
        multiple = -1;
    if (expr_is_constant(d) && rest->low != INT64_MIN && rest->high != INT64_MAX &&
        quotient_down(rest->low, d->value) == quotient_down(rest->high, d->value))
        multiple = quotient_down(rest->low, d->value);

    rest = poly_add(p, rest, -multiple, d);
    if (!expr_proves_at_most(p, rest, expr_offset(p, d, -1)) || !expr_proves_non_negative(p, rest))
        return false;
    *parts = (poly_division){expr_offset(p, parts->quotient, multiple), rest};
    return true;
}

/* ---- Rules for a divisor above zero ------------------------------------------------------- */

/* (g*x + r) / (g*e) => x / e, and (g*x + r) % (g*e) => g*(x % e) + r, when r is in [0, g). */
static const expr *cancel_factor(expr_pool *p, expr_kind kind, const expr *a, const expr *d,
                                 const expr *g)
{
    if (g == d || expr_is(g, 1))
        return NULL;
    const expr *e = exact_quotient(p, d, g);
    if (!e || !expr_proves_non_negative(p, g))
        return NULL;
    poly_division parts = poly_divide(p, a, g);
    if (!settle(p, &parts, g))
        return NULL;
    const expr *result = divide(p, kind, parts.quotient, e);
    return kind == EXPR_DIV ? result : expr_add(p, poly_mul(p, g, result), parts.remainder);
}

/* Tries, for each term of `a`, what the terms at least that large have in common with `d`. */
static const expr *cancel_number(expr_pool *p, expr_kind kind, const expr *a, const expr *d)
{
    uint64_t content = magnitude(constant_part(d));
    for (int i = 0; i < term_count(d); i++)
        content = gcd(content, magnitude(term_at(d, i).coefficient));
    if (content == 1 || content > INT64_MAX)
        return NULL;

    const expr *result = cancel_factor(p, kind, a, d, expr_constant(p, (int64_t)content));
    for (int i = 0; i < term_count(a) && !result; i++) {
        uint64_t common = content;
        for (int j = 0; j < term_count(a); j++)
            if (magnitude(term_at(a, j).coefficient) >= magnitude(term_at(a, i).coefficient))
                common = gcd(common, magnitude(term_at(a, j).coefficient));
        if (common != content)
            result = cancel_factor(p, kind, a, d, expr_constant(p, (int64_t)common));
    }
    return result;
}

/* Tries the limit of each term of `a` that has one, and then each factor of `d`. */
static const expr *cancel_size(expr_pool *p, expr_kind kind, const expr *a, const expr *d)
{
    if (expr_is_constant(d))
        return NULL;
    const expr *result = NULL;
    for (int i = 0; i < term_count(a) && !result; i++) {
        const expr *atom = term_at(a, i).monomial;
        const expr *limit = atom->kind == EXPR_MOD ? atom->operands[1] : atom->limit;
        if (limit)
            result = cancel_factor(p, kind, a, d, limit);
    }
    const expr *monomial = term_at(d, 0).monomial;
    for (int i = 0; i < factor_count(monomial) && !result; i++)
        result = cancel_factor(p, kind, a, d, factor_at(monomial, i));
    return result;
}

/* (x % (d*e)) % d => x % d, and (x % (d*e)) / d => (x / d) % e. */
static const expr *divide_remainder(expr_pool *p, expr_kind kind, const expr *a, const expr *d)
{
    const expr *e = a->kind == EXPR_MOD ? exact_quotient(p, a->operands[1], d) : NULL;
    if (!e || !expr_proves_non_negative(p, e))
        return NULL;
    const expr *result = divide(p, kind, a->operands[0], d);
    return kind == EXPR_MOD ? result : expr_mod(p, result, e);
}

/* (x / e + y) / d => (x + e*y) / (e*d), when e > 0. */
static const expr *merge_quotients(expr_pool *p, expr_kind kind, const expr *a, const expr *d)
{
    for (int i = term_count(a) - 1; i >= 0 && kind == EXPR_DIV; i--) {
        const expr *inner = term_at(a, i).monomial;
        if (term_at(a, i).coefficient != 1 || inner->kind != EXPR_DIV ||
            !expr_proves_non_negative(p, inner->operands[1]))
            continue;
        const expr *x = inner->operands[0], *e = inner->operands[1];
        const expr *y = poly_add(p, a, -1, inner);
        const expr *dividend = expr_add(p, x, poly_mul(p, e, y));
        return expr_div(p, dividend, poly_mul(p, e, d));
    }
    return NULL;
}

/* (max(x, k) + c) / d => max((x + c) / d, (k + c) / d), for numbers k, c and d. A size that passes
 * through many strided windows thus keeps one clamp, around one quotient. */
static const expr *divide_clamp(expr_pool *p, expr_kind kind, const expr *a, const expr *d)
{
    const expr *clamp = offset_atom(a, EXPR_MAX);
    if (kind != EXPR_DIV || !clamp || a->has_index || !expr_is_constant(d) ||
        !expr_is_constant(clamp->operands[1]))
        return NULL;
    const expr *x = expr_div(p, expr_offset(p, clamp->operands[0], constant_part(a)), d);
    return expr_max(p, x, expr_div(p, expr_offset(p, clamp->operands[1], constant_part(a)), d));
}

static const expr *simplify_division(expr_pool *p, expr_kind kind, const expr *const *operands)
{
    static const expr *(*const rules[])(expr_pool *, expr_kind, const expr *, const expr *) = {
        divide_remainder, cancel_number, cancel_size, merge_quotients, divide_clamp,
    };
    const expr *a = operands[0], *d = operands[1];
    if (d->high < 0) {
        const expr *negated = expr_scale(p, a, -1);
        const expr *result = divide(p, kind, negated, expr_scale(p, d, -1));
        return kind == EXPR_DIV ? result : expr_scale(p, result, -1);
    }

    poly_division parts = poly_divide(p, a, d);
    if (settle(p, &parts, d))
        return expr_recombine(p, kind == EXPR_DIV ? parts.quotient : parts.remainder);

    /* (q*d + r) / d => q + r / d, and (q*d + r) % d => r % d, unless r is no simpler. */
    if (parts.remainder != a &&
        (expr_is_constant(d) || term_count(parts.remainder) < term_count(a))) {
        const expr *result = divide(p, kind, parts.remainder, d);
        return kind == EXPR_DIV ? expr_add(p, parts.quotient, result) : result;
    }

    const expr *result = NULL;
    bool positive = expr_proves_non_negative(p, d);
    for (size_t i = 0; i < COUNT_OF(rules) && positive && !result; i++)
        result = rules[i](p, kind, a, d);
    return result;
}

static const expr *divide(expr_pool *p, expr_kind kind, const expr *a, const expr *d)
{
    if (expr_is(d, 0))
        return d;
    if (expr_is_constant(a) && expr_is_constant(d)) {
        if (kind == EXPR_MOD)
            return expr_constant(p, remainder_down(a->value, d->value));
        if (d->value == -1)
            return expr_scale(p, a, -1);
        return expr_constant(p, quotient_down(a->value, d->value));
    }
    const expr *operands[] = {a, d};
    const expr *simpler = expr_try(p, simplify_division, kind, operands);
    return simpler ? simpler : expr_atom(p, kind, operands, 2);
}

const expr *expr_div(expr_pool *p, const expr *a, const expr *b)
{
    return divide(p, EXPR_DIV, a, b);
}

const expr *expr_mod(expr_pool *p, const expr *a, const expr *b)
{
    return divide(p, EXPR_MOD, a, b);
}

const expr *expr_ceil_div(expr_pool *p, const expr *a, const expr *b)
{
    return expr_offset(p, expr_div(p, expr_offset(p, a, -1), b), 1);
}

/* ---- Recombination ------------------------------------------------------------------------ */

/* Whether `part` has terms, and `whole` has each of them with the same coefficient. */
static bool has_terms(const expr *whole, const expr *part)
{
    int matched = 0;
    for (int i = 0; i < term_count(whole) && matched < term_count(part); i++)
        matched += term_at(whole, i).monomial == term_at(part, matched).monomial &&
                   term_at(whole, i).coefficient == term_at(part, matched).coefficient;
    return matched > 0 && matched == term_count(part);
}

/* The remainder among the factors of `e` with the greatest id below `id`, or NULL. */
static const expr *remainder_before(const expr *e, uint32_t id)
{
    const expr *found = NULL;
    for (int i = 0; i < term_count(e); i++) {
        const expr *monomial = term_at(e, i).monomial;
        for (int j = 0; j < factor_count(monomial); j++) {
            const expr *atom = factor_at(monomial, j);
            if (atom->kind == EXPR_MOD && atom->id < id && (!found || atom->id > found->id))
                found = atom;
        }
    }
    return found;
}

/* k*d*(x / d) + k*(x % d) => k*x, where `low` is x % d.
 * k*d*(y % e) + k*(x % d) => k*((d*y + x % d) % (d*e)), when the first rule then applies within. */
static const expr *join_remainder(expr_pool *p, const expr *sum, const expr *low)
{
    const expr *x = low->operands[0], *d = low->operands[1];
    poly_division parts = poly_divide(p, sum, low);
    const expr *k = parts.quotient, *others = parts.remainder;
    const expr *weight = poly_mul(p, k, d), *quotient = expr_div(p, x, d);

    const expr *upper = poly_mul(p, weight, quotient);
    if (has_terms(others, upper))
        return expr_add(p, poly_add(p, others, -1, upper), poly_mul(p, k, x));

    for (const expr *high = remainder_before(others, UINT32_MAX); high;
         high = remainder_before(others, high->id)) {
        const expr *y = high->operands[0], *e = high->operands[1];
        upper = poly_mul(p, weight, high);
        if (!has_terms(y, quotient) || !has_terms(others, upper) ||
            !expr_proves_non_negative(p, d) || !expr_proves_non_negative(p, e))
            continue;
        const expr *joined = expr_add(p, poly_mul(p, d, poly_add(p, y, -1, quotient)), x);
        joined = expr_mod(p, joined, poly_mul(p, d, e));
        return expr_add(p, poly_add(p, others, -1, upper), poly_mul(p, k, joined));
    }
    return NULL;
}

static const expr *join_remainders(expr_pool *p, expr_kind kind, const expr *const *operands)
{
    (void)kind;
    const expr *sum = operands[0], *result = NULL;
    for (const expr *low = remainder_before(sum, UINT32_MAX); low && !result;
         low = remainder_before(sum, low->id))
        result = join_remainder(p, sum, low);
    return result;
}

const expr *expr_recombine(expr_pool *p, const expr *e)
{
    if (term_count(e) < 2 || !remainder_before(e, UINT32_MAX))
        return e;
    const expr *joined = expr_try(p, join_remainders, EXPR_SUM, &e);
    return joined ? joined : e;
}
