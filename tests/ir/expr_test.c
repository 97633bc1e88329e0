/* The simplifier: the forms that dims and kernels rely on, and a fuzzer against plain arithmetic.
 */
#include "ir/expr.h"
#include "tests/runtime/test.h"

static arena *memory;
static expr_pool *p;

static int set_up(__attribute__((unused)) void **state)
{
    memory = arena_new_root();
    p = expr_pool_new(memory, NULL);
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    arena_free(memory);
    return 0;
}

#define K(value) expr_constant(p, value)
#define ADD(a, b) expr_add(p, a, b)
#define SUB(a, b) expr_sub(p, a, b)
#define MUL(a, b) expr_mul(p, a, b)
#define DIV(a, b) expr_div(p, a, b)
#define MOD(a, b) expr_mod(p, a, b)
#define LEAST(a, b) expr_min(p, a, b)
#define MOST(a, b) expr_max(p, a, b)

static const expr *size(const char *name)
{
    return expr_symbol(p, name, 0, INT64_C(1) << 48);
}

static const char *text(const expr *e)
{
    buffer out = {.arena = memory};
    expr_print(&out, e);
    return buffer_text(&out);
}

#define ASSERT_SAME(actual, expected)                                        \
    do {                                                                     \
        const expr *actual_ = (actual), *expected_ = (expected);             \
        if (actual_ != expected_)                                            \
            fail_msg("got %s, expected %s", text(actual_), text(expected_)); \
        assert_false(expr_take_overflow(p));                                 \
    } while (0)

enum { DIM_COUNT = 12 };

/* The kinds of dim that models have. Each call has symbols of its own. */
static void make_dims(const expr **out)
{
    const expr *a = size("a"), *b = size("b");
    const expr *half = ADD(DIV(ADD(a, K(1)), K(2)), K(1));
    const expr *const dims[DIM_COUNT] = {
        a,
        K(6),
        K(64),
        MUL(K(4), b),
        half,
        ADD(a, b),
        expr_broadcast(p, a, b),
        MUL(half, ADD(a, b)),
        MOST(SUB(a, K(2)), K(0)),
        LEAST(b, K(512)),
        ADD(MUL(K(2), a), K(3)),
        SUB(a, LEAST(a, K(1))),
    };
    memcpy((void *)out, (const void *)dims, sizeof dims);
}

static void check_flatten_then_split(const expr *n, const expr *m)
{
    const expr *i = expr_index(p, "i", size("rows"));
    const expr *j = expr_index(p, "j", n), *k = expr_index(p, "k", m);
    ASSERT_SAME(DIV(ADD(MUL(i, n), j), n), i);
    ASSERT_SAME(MOD(ADD(MUL(i, n), j), n), j);

    const expr *inner = ADD(MUL(j, m), k), *flat = ADD(MUL(i, MUL(n, m)), inner);
    ASSERT_SAME(DIV(flat, MUL(n, m)), i);
    ASSERT_SAME(MOD(flat, MUL(n, m)), inner);
    ASSERT_SAME(MOD(DIV(flat, m), n), j);
    assert_true(expr_proves_at_most(p, ADD(inner, K(1)), MUL(n, m)));
    assert_false(expr_proves_at_most(p, ADD(inner, K(2)), MUL(n, m)));

    const expr *reversed = SUB(SUB(n, K(1)), j);
    ASSERT_SAME(MOD(ADD(MUL(i, n), reversed), n), reversed);
}

static void check_split_then_flatten(const expr *n, const expr *m)
{
    const expr *x = expr_index(p, "x", size("count")), *k = ADD(size("k"), K(3));
    ASSERT_SAME(ADD(MUL(MUL(k, n), DIV(x, n)), MUL(k, MOD(x, n))), MUL(k, x));
    ASSERT_SAME(DIV(DIV(x, m), n), DIV(x, MUL(n, m)));
    ASSERT_SAME(MOD(MOD(x, MUL(n, m)), m), MOD(x, m));

    const expr *top = DIV(x, MUL(n, m)), *middle = MOD(DIV(x, m), n), *bottom = MOD(x, m);
    ASSERT_SAME(ADD(MUL(ADD(MUL(top, n), middle), m), bottom), x);
    ASSERT_SAME(ADD(ADD(bottom, MUL(middle, m)), MUL(top, MUL(n, m))), x);
    ASSERT_SAME(ADD(ADD(bottom, MUL(top, MUL(n, m))), MUL(middle, m)), x);

    const expr *bounded = expr_index(p, "y", MUL(n, m));
    ASSERT_SAME(MOD(DIV(bounded, m), n), DIV(bounded, m));
}

TEST(indices_survive_flattening_and_splitting)
{
    const expr *dims[DIM_COUNT], *others[DIM_COUNT];
    make_dims(dims);
    make_dims(others);
    for (int a = 0; a < DIM_COUNT; a++) {
        for (int b = 0; b < 2 * DIM_COUNT; b++) {
            const expr *m = b < DIM_COUNT ? dims[b] : others[b - DIM_COUNT];
            check_flatten_then_split(dims[a], m);
            check_split_then_flatten(dims[a], m);
        }
    }
}

TEST(division_cancels_what_it_can)
{
    const expr *b = size("b"), *s = size("s"), *r = size("r"), *tokens = MUL(b, s);
    const expr *v = expr_index(p, "v", b), *lane = expr_index(p, "lane", K(8));
    const expr *place = ADD(MUL(K(8), v), lane), *k = expr_index(p, "k", s);
    ASSERT_SAME(DIV(MUL(K(384), tokens), MUL(K(32), tokens)), K(12));
    ASSERT_SAME(DIV(MUL(K(384), tokens), K(384)), tokens);
    ASSERT_SAME(DIV(MUL(K(384), tokens), MUL(K(768), b)), DIV(s, K(2)));
    ASSERT_SAME(DIV(ADD(MUL(K(64), b), r), K(8)), ADD(MUL(K(8), b), DIV(r, K(8))));
    ASSERT_SAME(DIV(place, K(64)), DIV(v, K(8)));
    ASSERT_SAME(MOD(place, K(64)), ADD(MUL(K(8), MOD(v, K(8))), lane));
    ASSERT_SAME(DIV(place, MUL(K(8), s)), DIV(v, s));
    ASSERT_SAME(DIV(ADD(MUL(v, s), k), MUL(r, s)), DIV(v, r));
    ASSERT_SAME(DIV(ADD(DIV(s, K(2)), K(1)), K(2)), DIV(ADD(s, K(2)), K(4)));
    ASSERT_SAME(expr_ceil_div(p, MUL(K(16), s), K(16)), s);
    ASSERT_SAME(DIV(K(-7), K(2)), K(-4));
    ASSERT_SAME(MOD(K(7), K(-2)), K(-1));
    ASSERT_SAME(DIV(s, K(0)), K(0));
}

TEST(choices_are_decided_by_bounds)
{
    const expr *n = size("n"), *m = size("m"), *capped = LEAST(n, K(512));
    ASSERT_SAME(LEAST(n, K(INT64_MAX)), n);
    ASSERT_SAME(MOST(n, K(INT64_MIN)), n);
    ASSERT_SAME(LEAST(MUL(n, m), K(INT64_MAX)), MUL(n, m));
    ASSERT_SAME(LEAST(n, ADD(n, K(1))), n);
    ASSERT_SAME(MOST(n, K(0)), n);
    ASSERT_SAME(MOST(capped, K(0)), capped);
    ASSERT_SAME(LEAST(capped, n), capped);
    ASSERT_SAME(LEAST(capped, K(64)), LEAST(K(64), n));
    ASSERT_SAME(MOST(SUB(n, capped), K(0)), SUB(n, capped));
    ASSERT_SAME(MOST(SUB(MOST(SUB(n, K(2)), K(0)), K(2)), K(0)), MOST(SUB(n, K(4)), K(0)));
    ASSERT_SAME(expr_if_zero(p, ADD(n, K(1)), n, m), m);
    ASSERT_SAME(expr_if_zero(p, n, K(0), n), n);
    ASSERT_SAME(expr_if_negative(p, SUB(n, capped), n, m), m);
    ASSERT_SAME(expr_if_zero(p, expr_if_negative(p, SUB(n, m), K(1), K(0)), n, m),
                expr_if_negative(p, SUB(n, m), m, n));
}

TEST(broadcasts_do_not_grow)
{
    const expr *a = size("a"), *b = size("b"), *c = size("c"), *ab = expr_broadcast(p, a, b);
    ASSERT_SAME(expr_broadcast(p, K(1), a), a);
    ASSERT_SAME(expr_broadcast(p, ab, K(7)), K(7));
    ASSERT_SAME(expr_broadcast(p, K(0), a), K(0));
    ASSERT_SAME(expr_broadcast(p, b, ab), ab);
    ASSERT_SAME(expr_broadcast(p, c, ab), expr_broadcast(p, b, expr_broadcast(p, c, a)));

    map values = {0};
    int64_t one = 1, five = 5, result;
    map_put_pointer(memory, &values, a, &one);
    assert_false(expr_evaluate(ab, &values, &result));
    map_put_pointer(memory, &values, b, &five);
    assert_true(expr_evaluate(ab, &values, &result));
    assert_int_equal(result, 5);
}

TEST(limits_raise_the_overflow_flag)
{
    ADD(K(INT64_MAX), K(1));
    assert_true(expr_take_overflow(p));
    assert_false(expr_take_overflow(p));
    DIV(K(INT64_MIN), K(-1));
    assert_true(expr_take_overflow(p));

    const expr *wide = K(0), *deep = size("n");
    for (int i = 0; i < EXPR_MAX_OPERANDS; i++)
        wide = ADD(wide, size("term"));
    assert_false(expr_take_overflow(p));
    ADD(wide, deep);
    assert_true(expr_take_overflow(p));
    MUL(wide, wide);
    assert_true(expr_take_overflow(p));
    for (int i = 0; i < EXPR_MAX_DEPTH; i++)
        deep = MOD(deep, size("divisor"));
    assert_true(expr_take_overflow(p));
}

static void count_symbol(void *count, __attribute__((unused)) const expr *symbol)
{
    ++*(int *)count;
}

TEST(shared_parts_are_walked_once)
{
    const expr *n = size("n"), *e = n, *absent = size("absent"), *m = size("m");
    int64_t start = 1000, modulus = 97, expected = start, result;
    for (int level = 0; level < 80; level++) {
        e = ADD(MOD(MUL(e, K(3)), m), LEAST(e, K(50 + level)));
        expected = expected * 3 % modulus + min_i64(expected, 50 + level);
    }
    assert_false(expr_take_overflow(p));
    assert_true(expr_contains(e, n));
    assert_false(expr_contains(e, absent));
    int symbols = 0;
    expr_visit_symbols(memory, e, count_symbol, &symbols);
    assert_int_equal(symbols, 2);
    assert_in_range(strlen(text(e)), 1000, 10000);

    map values = {0}, replacements = {0};
    map_put_pointer(memory, &values, n, &start);
    map_put_pointer(memory, &values, m, &modulus);
    assert_true(expr_evaluate(e, &values, &result));
    assert_int_equal(result, expected);
    map_put_pointer(memory, &replacements, n, K(start));
    map_put_pointer(memory, &replacements, m, K(modulus));
    ASSERT_SAME(expr_substitute(p, e, &replacements), K(expected));
}

TEST(a_child_pool_shares_its_parents_expressions)
{
    const expr *n = size("n"), *twice = MUL(n, K(2));
    expr_pool *child = expr_pool_new(memory, p);
    ASSERT_SAME(expr_add(child, n, n), twice);
    assert_true(expr_mul(child, n, n)->id > twice->id);
}

TEST(printing_follows_precedence)
{
    const expr *a = size("a"), *b = size("b");
    assert_string_equal(text(ADD(MUL(K(2), a), K(1))), "2*a + 1");
    assert_string_equal(text(SUB(MUL(a, b), a)), "-a + a*b");
    assert_string_equal(text(MUL(K(3), DIV(ADD(a, K(1)), K(2)))), "3*((a + 1)/2)");
    assert_string_equal(text(SUB(MOST(a, K(3)), K(4))), "max(a, 3) - 4");
}

/* ---- Fuzzing ------------------------------------------------------------------------------ */

enum { POINTS = 24, SAMPLES = 40, LARGE = 1 << 20 };

/* An expression, and what plain arithmetic gives for it at each point. */
typedef struct {
    const expr *e;
    int64_t values[POINTS];
    uint32_t undefined; /* a bit for each point at which some divisor is zero */
} sample;

typedef struct {
    uint64_t seed;
    sample samples[SAMPLES];
    int count;
    map points[POINTS];
} fuzzer;

static int64_t floor_quotient(int64_t a, int64_t b)
{
    int64_t q = a / b;
    return (b > 0 ? q * b > a : q * b < a) ? q - 1 : q;
}

/* `limit`, if given, bounds each value; there is no index where it is not positive. */
static void add_symbol(fuzzer *f, const expr *symbol, const sample *limit)
{
    sample *s = &f->samples[f->count++];
    *s = (sample){.e = symbol, .undefined = limit ? limit->undefined : 0};
    for (int i = 0; i < POINTS; i++) {
        int64_t high = limit ? limit->values[i] - 1 : min_i64(symbol->high, 9);
        int64_t low = max_i64(symbol->low, -9);
        s->undefined |= (uint32_t)(high < low) << i;
        s->values[i] = high < low ? 0 : i % 4 ? random_between(&f->seed, low, high) : high;
        map_put_pointer(memory, &f->points[i], symbol, &s->values[i]);
    }
}

static sample pick(fuzzer *f)
{
    static const int64_t numbers[] = {-3, -1, 0, 1, 2, 2, 3, 4, 4, 6, 8, 12, 16};
    if (random_between(&f->seed, 0, 3))
        return f->samples[random_between(&f->seed, 0, f->count - 1)];
    sample s = {.e = K(numbers[random_between(&f->seed, 0, COUNT_OF(numbers) - 1)])};
    for (int i = 0; i < POINTS; i++)
        s.values[i] = s.e->value;
    return s;
}

static sample combine(char op, const sample *a, const sample *b, const sample *c)
{
    static const char binary_ops[] = "+-*/%<>";
    static const expr *(*const binary[])(expr_pool *, const expr *, const expr *) = {
        expr_add, expr_sub, expr_mul, expr_div, expr_mod, expr_min, expr_max};
    sample s = {.undefined = a->undefined | b->undefined | (c ? c->undefined : 0)};
    s.e = c ? (op == '0' ? expr_if_zero : expr_if_negative)(p, a->e, b->e, c->e)
            : binary[strchr(binary_ops, op) - binary_ops](p, a->e, b->e);
    for (int i = 0; i < POINTS; i++) {
        int64_t x = a->values[i], y = b->values[i], q = y ? floor_quotient(x, y) : 0;
        const int64_t results[] = {x + y, x - y, x * y, q, x - q * y, min_i64(x, y), max_i64(x, y)};
        s.values[i] = !c                         ? results[strchr(binary_ops, op) - binary_ops]
                      : (op == '0' ? !x : x < 0) ? y
                                                 : c->values[i];
        if (((op == '/' || op == '%') && !y) || s.values[i] > LARGE || s.values[i] < -LARGE) {
            s.undefined |= 1u << i;
            s.values[i] = 0;
        }
    }
    return s;
}

/* Mostly single operations, and sometimes the shapes that the rules look for. */
static sample random_sample(fuzzer *f)
{
    sample a = pick(f), b = pick(f), c = pick(f), d = pick(f);
    char op = "++--**///%%%<>0nfs"[random_between(&f->seed, 0, 17)];
    if (op == 'f') {
        sample scaled = combine('*', &a, &b, NULL), flat = combine('+', &scaled, &c, NULL);
        sample divisor = combine('*', &b, &d, NULL);
        return combine("/%"[random_between(&f->seed, 0, 1)], &flat, &divisor, NULL);
    }
    if (op == 's') {
        sample high = combine('/', &a, &b, NULL), low = combine('%', &a, &b, NULL);
        high = combine("%+"[random_between(&f->seed, 0, 1)], &high, &c, NULL);
        high = combine('*', &high, &b, NULL);
        return combine('+', &high, &low, NULL);
    }
    return combine(op, &a, &b, op == '0' || op == 'n' ? &c : NULL);
}

/* Returns how many values it compared. */
static int check_sample(fuzzer *f, const sample *s)
{
    const sample other = pick(f);
    bool at_most = expr_proves_at_most(p, s->e, other.e);
    int compared = 0;
    for (int i = 0; i < POINTS; i++) {
        int64_t value;
        if (s->undefined >> i & 1 || !expr_evaluate(s->e, &f->points[i], &value))
            continue;
        if (value != s->values[i] || value < s->e->low || value > s->e->high)
            fail_msg("%s in [%ld, %ld] gives %ld, expected %ld", text(s->e), s->e->low, s->e->high,
                     value, s->values[i]);
        if (at_most && !(other.undefined >> i & 1) && value > other.values[i])
            fail_msg("%s is not at most %s", text(s->e), text(other.e));
        compared++;
    }
    return compared;
}

static int fuzz(uint64_t seed)
{
    fuzzer *f = ARENA_NEW(memory, fuzzer);
    f->seed = seed;
    add_symbol(f, size("n"), NULL);
    add_symbol(f, expr_symbol(p, "m", 1, 7), NULL);
    add_symbol(f, seed % 2 ? expr_symbol(p, "x", INT64_MIN, INT64_MAX) : size("h"), NULL);
    int compared = 0;
    while (f->count < SAMPLES) {
        sample s = random_sample(f);
        if (expr_take_overflow(p))
            continue;
        compared += check_sample(f, &s);
        if (f->count < 12 && f->count % 2)
            add_symbol(f, expr_index(p, "i", s.e), &s);
        else
            f->samples[f->count++] = s;
    }
    return compared;
}

TEST(simplified_forms_and_bounds_agree_with_arithmetic)
{
    enum { SEEDS = 600 };
    int compared = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        compared += fuzz(seed);
        tear_down(NULL);
        set_up(NULL);
    }
    assert_true(compared > SEEDS * SAMPLES * POINTS / 8);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        CASE(indices_survive_flattening_and_splitting),
        CASE(division_cancels_what_it_can),
        CASE(choices_are_decided_by_bounds),
        CASE(broadcasts_do_not_grow),
        CASE(limits_raise_the_overflow_flag),
        CASE(shared_parts_are_walked_once),
        CASE(a_child_pool_shares_its_parents_expressions),
        CASE(printing_follows_precedence),
        CASE(simplified_forms_and_bounds_agree_with_arithmetic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
