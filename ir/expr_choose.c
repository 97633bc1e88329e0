/* Simplifies the expressions that pick one of their operands. */
#include "ir/expr_terms.h"

/* ---- Minimum and maximum ------------------------------------------------------------------ */

static const expr *extreme(expr_pool *p, expr_kind kind, const expr *a, const expr *b);

/* Whether the min or max of the two is always `a`. */
static bool always_wins(expr_pool *p, expr_kind kind, const expr *a, const expr *b)
{
    return kind == EXPR_MIN ? expr_proves_at_most(p, a, b) : expr_proves_at_most(p, b, a);
}

/* max(max(x, y) + c, b) => max(x + c, b), when b >= y + c; and likewise for min. */
static const expr *drop_inner_loser(expr_pool *p, expr_kind kind, const expr *const *operands)
{
    for (int side = 0; side < 2; side++) {
        const expr *a = operands[side], *b = operands[!side];
        const expr *inner = offset_atom(a, kind);
        for (int i = 0; inner && i < 2; i++)
            if (always_wins(p, kind, b, expr_offset(p, inner->operands[i], constant_part(a))))
                return extreme(p, kind, expr_offset(p, inner->operands[!i], constant_part(a)), b);
    }
    return NULL;
}

/* Constants go last, and the rest by id. */
static bool sorts_before(const expr *a, const expr *b)
{
    return expr_is_constant(a) == expr_is_constant(b) ? a->id < b->id : expr_is_constant(b);
}

static const expr *extreme(expr_pool *p, expr_kind kind, const expr *a, const expr *b)
{
    const expr *operands[] = {sorts_before(a, b) ? a : b, sorts_before(a, b) ? b : a};
    for (int side = 1; side >= 0; side--)
        if (always_wins(p, kind, operands[side], operands[!side]))
            return operands[side];
    const expr *simpler = expr_try(p, drop_inner_loser, kind, operands);
    return simpler ? simpler : expr_atom(p, kind, operands, 2);
}

const expr *expr_min(expr_pool *p, const expr *a, const expr *b)
{
    return extreme(p, EXPR_MIN, a, b);
}

const expr *expr_max(expr_pool *p, const expr *a, const expr *b)
{
    return extreme(p, EXPR_MAX, a, b);
}

/* ---- Conditions --------------------------------------------------------------------------- */

static const expr *choose(expr_pool *p, expr_kind kind, const expr *test, const expr *then,
                          const expr *otherwise);

static const expr *simplify_choice(expr_pool *p, expr_kind kind, const expr *const *operands)
{
    const expr *test = operands[0], *then = operands[1], *otherwise = operands[2];

    /* A test that is itself a choice between two numbers gives way to that choice's test. */
    if ((test->kind == EXPR_IF_ZERO || test->kind == EXPR_IF_NEGATIVE) &&
        expr_is_constant(test->operands[1]) && expr_is_constant(test->operands[2]))
        return choose(p, test->kind, test->operands[0],
                      choose(p, kind, test->operands[1], then, otherwise),
                      choose(p, kind, test->operands[2], then, otherwise));

    /* if_zero(t, x + k*t, x) => x, since the two agree where t is 0. */
    if (kind == EXPR_IF_ZERO &&
        expr_is(poly_divide(p, poly_add(p, then, -1, otherwise), test).remainder, 0))
        return otherwise;
    return NULL;
}

static const expr *choose(expr_pool *p, expr_kind kind, const expr *test, const expr *then,
                          const expr *otherwise)
{
    if (then == otherwise)
        return then;
    if (expr_proves_at_most(p, test, expr_constant(p, -1)))
        return kind == EXPR_IF_NEGATIVE ? then : otherwise;
    if (expr_proves_at_most(p, expr_constant(p, kind == EXPR_IF_ZERO), test))
        return otherwise;
    if (kind == EXPR_IF_ZERO && test->low == 0 && test->high == 0)
        return then;
    const expr *operands[] = {test, then, otherwise};
    const expr *simpler = expr_try(p, simplify_choice, kind, operands);
    return simpler ? simpler : expr_atom(p, kind, operands, 3);
}

const expr *expr_if_zero(expr_pool *p, const expr *test, const expr *then, const expr *otherwise)
{
    return choose(p, EXPR_IF_ZERO, test, then, otherwise);
}

const expr *expr_if_negative(expr_pool *p, const expr *test, const expr *then,
                             const expr *otherwise)
{
    return choose(p, EXPR_IF_NEGATIVE, test, then, otherwise);
}

/* ---- Broadcasting ------------------------------------------------------------------------- */

static int candidate_count(const expr *e)
{
    return e->kind == EXPR_BROADCAST ? e->count : 1;
}

static const expr *candidate_at(const expr *e, int i)
{
    return e->kind == EXPR_BROADCAST ? e->operands[i] : e;
}

static bool is_never_one(const expr *e)
{
    return e->low > 1 || e->high < 1;
}

const expr *expr_broadcast(expr_pool *p, const expr *a, const expr *b)
{
    if (a == b || expr_is(b, 1))
        return a;
    if (expr_is(a, 1))
        return b;
    if (is_never_one(a) && is_never_one(b))
        return expr_is_constant(a) || (!expr_is_constant(b) && a->id < b->id) ? a : b;
    if (is_never_one(a) || is_never_one(b))
        return is_never_one(a) ? a : b;

    const expr *merged[EXPR_MAX_OPERANDS];
    int count = 0, a_count = candidate_count(a), b_count = candidate_count(b);
    for (int i = 0, j = 0; i < a_count || j < b_count;) {
        bool from_a =
            j == b_count || (i < a_count && candidate_at(a, i)->id <= candidate_at(b, j)->id);
        const expr *next = from_a ? candidate_at(a, i++) : candidate_at(b, j++);
        if (count && merged[count - 1] == next)
            continue;
        if (count == EXPR_MAX_OPERANDS)
            return expr_overflowed(p);
        merged[count++] = next;
    }
    return expr_atom(p, EXPR_BROADCAST, merged, count);
}
