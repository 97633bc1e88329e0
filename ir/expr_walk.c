/* Searches, rebuilds, evaluates and prints expressions, visiting each shared part once. */
#include "ir/expr_terms.h"

#include <assert.h>
#include <inttypes.h>

/* A tree this small is cheaper to walk in full than to remember. */
enum { SMALL_TREE = 128, PRINT_LIMIT = 4096 };

typedef struct walk walk;

/* Returns what a part comes to, or NULL to end the walk. */
typedef const expr *walk_step(walk *w, const expr *e);

struct walk {
    walk_step *step;
    const expr *root, *result;
    arena *scratch; /* NULL if parts are not remembered */
    map seen;
    void *context;
};

static const expr *walk_part(walk *w, const expr *e)
{
    if (expr_is_constant(e))
        return e;
    const expr *result = map_get_pointer(&w->seen, e);
    if (!result) {
        result = w->step(w, e);
        if (w->scratch)
            map_put_pointer(w->scratch, &w->seen, e, result);
    }
    return result;
}

static weir_status walk_root(void *context)
{
    walk *w = context;
    w->result = walk_part(w, w->root);
    return NULL;
}

static const expr *walk_expr(const expr *e, walk_step *step, void *context)
{
    walk w = {.step = step, .root = e, .context = context};
    if (e->tree_size <= SMALL_TREE)
        return walk_part(&w, e);
    w.scratch = arena_new_root();
    if (!w.scratch)
        arena_exhausted();
    weir_status failure = arena_guard(walk_root, &w);
    arena_free(w.scratch);
    if (failure) {
        weir_status_free(failure);
        arena_exhausted();
    }
    return w.result;
}

/* ---- Symbols ------------------------------------------------------------------------------ */

static const expr *step_until_symbol(walk *w, const expr *e)
{
    const expr *symbol = w->context;
    if (e == symbol)
        return NULL;
    if (e->id < symbol->id || (symbol->has_index && !e->has_index))
        return e;
    for (int i = 0; i < e->count; i++)
        if (!walk_part(w, e->operands[i]))
            return NULL;
    return e;
}

bool expr_contains(const expr *e, const expr *symbol)
{
    return !walk_expr(e, step_until_symbol, (void *)symbol);
}

typedef struct {
    void (*visit)(void *context, const expr *symbol);
    void *context;
} symbol_visitor;

static const expr *step_visit(walk *w, const expr *e)
{
    const symbol_visitor *visitor = w->context;
    if (e->kind == EXPR_SYMBOL)
        visitor->visit(visitor->context, e);
    for (int i = 0; i < e->count; i++)
        walk_part(w, e->operands[i]);
    return e;
}

void expr_visit_symbols(arena *scratch, const expr *e,
                        void (*visit)(void *context, const expr *symbol), void *context)
{
    symbol_visitor visitor = {visit, context};
    step_visit(&(walk){.step = step_visit, .scratch = scratch, .context = &visitor}, e);
}

/* ---- Substitution ------------------------------------------------------------------------- */

typedef struct {
    expr_pool *pool;
    const map *replacements;
} substitution;

static const expr *substitute_atom(walk *w, expr_pool *p, const expr *e)
{
    const expr *a = walk_part(w, e->operands[0]), *b = walk_part(w, e->operands[1]);
    const expr *c = e->count == 3 ? walk_part(w, e->operands[2]) : NULL;
    switch (e->kind) {
    case EXPR_DIV:
        return expr_div(p, a, b);
    case EXPR_MOD:
        return expr_mod(p, a, b);
    case EXPR_MIN:
        return expr_min(p, a, b);
    case EXPR_MAX:
        return expr_max(p, a, b);
    case EXPR_IF_ZERO:
        return expr_if_zero(p, a, b, c);
    default:
        return expr_if_negative(p, a, b, c);
    }
}

static const expr *step_substitute(walk *w, const expr *e)
{
    const substitution *s = w->context;
    expr_pool *p = s->pool;
    const expr *result;
    switch (e->kind) {
    case EXPR_SYMBOL:
        result = map_get_pointer(s->replacements, e);
        return result ? result : e;
    case EXPR_SUM:
        result = expr_constant(p, e->value);
        for (int i = 0; i < e->count; i++)
            result = poly_add(p, result, e->coefficients[i], walk_part(w, e->operands[i]));
        return expr_recombine(p, result);
    case EXPR_PRODUCT:
    case EXPR_BROADCAST:
        result = walk_part(w, e->operands[0]);
        for (int i = 1; i < e->count; i++) {
            const expr *next = walk_part(w, e->operands[i]);
            result = (e->kind == EXPR_PRODUCT ? expr_mul : expr_broadcast)(p, result, next);
        }
        return result;
    default:
        return substitute_atom(w, p, e);
    }
}

const expr *expr_substitute(expr_pool *p, const expr *e, const map *replacements)
{
    if (!replacements->count)
        return e;
    return walk_expr(e, step_substitute, &(substitution){p, replacements});
}

typedef struct {
    expr_pool *parent;
    const expr_pool *child;
} exporter;

static const expr *export_part(walk *w, const expr *e)
{
    const exporter *x = w->context;
    return expr_is_constant(e) ? expr_constant(x->parent, e->value) : walk_part(w, e);
}

/* No rule is tried again, so the result is no larger. */
static const expr *step_export(walk *w, const expr *e)
{
    const exporter *x = w->context;
    expr_pool *p = x->parent;
    if (e->id < x->child->first_id)
        return e;
    if (e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT || e->kind == EXPR_BROADCAST) {
        const expr *result = expr_constant(p, e->kind == EXPR_SUM ? e->value : 1);
        for (int i = 0; i < e->count; i++) {
            const expr *part = export_part(w, e->operands[i]);
            result = e->kind == EXPR_SUM       ? poly_add(p, result, e->coefficients[i], part)
                     : e->kind == EXPR_PRODUCT ? poly_mul(p, result, part)
                                               : expr_broadcast(p, result, part);
        }
        return result;
    }
    assert(e->kind != EXPR_SYMBOL);
    const expr *operands[3];
    for (int i = 0; i < e->count; i++)
        operands[i] = export_part(w, e->operands[i]);
    return expr_atom(p, e->kind, operands, e->count);
}

const expr *expr_export(expr_pool *parent, const expr_pool *child, const expr *e)
{
    return expr_is_constant(e) ? expr_constant(parent, e->value)
                               : walk_expr(e, step_export, &(exporter){parent, child});
}

/* ---- Evaluation --------------------------------------------------------------------------- */

typedef struct {
    const map *values;
    expr latest; /* a constant that holds the result of the last step, if none is remembered */
} evaluation;

static bool evaluate_part(walk *w, const expr *e, int64_t *out_value)
{
    const expr *result = walk_part(w, e);
    if (result)
        *out_value = result->value;
    return result != NULL;
}

/* Sums, products and broadcasts take in one operand after another. */
static bool evaluate_list(walk *w, const expr *e, int64_t *total)
{
    *total = e->kind == EXPR_SUM ? e->value : 1;
    for (int i = 0; i < e->count; i++) {
        int64_t x;
        if (!evaluate_part(w, e->operands[i], &x))
            return false;
        if (e->kind == EXPR_SUM && (__builtin_mul_overflow(x, e->coefficients[i], &x) ||
                                    __builtin_add_overflow(*total, x, total)))
            return false;
        if (e->kind == EXPR_PRODUCT && __builtin_mul_overflow(*total, x, total))
            return false;
        if (e->kind == EXPR_BROADCAST && *total == 1)
            *total = x;
    }
    return true;
}

static bool evaluate_atom(walk *w, const expr *e, int64_t *out_value)
{
    int64_t x[3] = {0};
    for (int i = 0; i < e->count; i++)
        if (!evaluate_part(w, e->operands[i], &x[i]))
            return false;
    switch (e->kind) {
    case EXPR_DIV:
        if (x[0] == INT64_MIN && x[1] == -1)
            return false;
        *out_value = x[1] ? quotient_down(x[0], x[1]) : 0;
        break;
    case EXPR_MOD:
        *out_value = x[1] ? remainder_down(x[0], x[1]) : 0;
        break;
    case EXPR_MIN:
        *out_value = min_i64(x[0], x[1]);
        break;
    case EXPR_MAX:
        *out_value = max_i64(x[0], x[1]);
        break;
    default:
        *out_value = (e->kind == EXPR_IF_ZERO ? x[0] == 0 : x[0] < 0) ? x[1] : x[2];
    }
    return true;
}

static const expr *step_evaluate(walk *w, const expr *e)
{
    evaluation *v = w->context;
    int64_t value;
    if (e->kind == EXPR_SYMBOL) {
        const int64_t *known = map_get_pointer(v->values, e);
        if (!known)
            return NULL;
        value = *known;
    } else {
        bool is_list = e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT || e->kind == EXPR_BROADCAST;
        if (!(is_list ? evaluate_list : evaluate_atom)(w, e, &value))
            return NULL;
    }
    v->latest.value = value;
    return w->scratch && e != w->root ? ARENA_COPY(w->scratch, expr, &v->latest, 1) : &v->latest;
}

bool expr_evaluate(const expr *e, const map *values, int64_t *out_value)
{
    evaluation v = {.values = values};
    const expr *result = walk_expr(e, step_evaluate, &v);
    if (result)
        *out_value = result->value;
    return result != NULL;
}

/* ---- Printing ----------------------------------------------------------------------------- */

typedef struct {
    buffer *out;
    size_t end; /* no more parts are spelled out past this size */
} printer;

static void print_part(const printer *to, const expr *e);

/* An operand of `*`, `/` or `%`. */
static void print_factor(const printer *to, const expr *e)
{
    bool loose = e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT || e->kind == EXPR_DIV ||
                 e->kind == EXPR_MOD;
    buffer_printf(to->out, "%s", loose ? "(" : "");
    print_part(to, e);
    buffer_printf(to->out, "%s", loose ? ")" : "");
}

/* Prints the sign, and returns the magnitude. */
static uint64_t print_sign(const printer *to, int64_t value, bool first)
{
    if (value < 0)
        buffer_printf(to->out, "%s", first ? "-" : " - ");
    else if (!first)
        buffer_printf(to->out, " + ");
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static void print_sum(const printer *to, const expr *e)
{
    for (int i = 0; i < e->count; i++) {
        const expr *monomial = e->operands[i];
        uint64_t scale = print_sign(to, e->coefficients[i], i == 0);
        if (scale != 1)
            buffer_printf(to->out, "%" PRIu64 "*", scale);
        bool bare = scale == 1 && (i > 0 || e->coefficients[i] > 0);
        (bare || monomial->kind == EXPR_PRODUCT ? print_part : print_factor)(to, monomial);
    }
    if (e->value)
        buffer_printf(to->out, "%" PRIu64, print_sign(to, e->value, false));
}

static void print_part(const printer *to, const expr *e)
{
    static const char *const spellings[] = {
        [EXPR_PRODUCT] = "*",
        [EXPR_DIV] = "/",
        [EXPR_MOD] = "%",
        [EXPR_MIN] = "min",
        [EXPR_MAX] = "max",
        [EXPR_IF_ZERO] = "if_zero",
        [EXPR_IF_NEGATIVE] = "if_negative",
        [EXPR_BROADCAST] = "broadcast",
    };
    if (to->out->size > to->end) {
        buffer_printf(to->out, "...");
    } else if (e->kind == EXPR_CONSTANT) {
        buffer_printf(to->out, "%" PRId64, e->value);
    } else if (e->kind == EXPR_SYMBOL) {
        buffer_printf(to->out, "%s", e->name);
    } else if (e->kind == EXPR_SUM) {
        print_sum(to, e);
    } else if (e->kind == EXPR_PRODUCT || e->kind == EXPR_DIV || e->kind == EXPR_MOD) {
        for (int i = 0; i < e->count; i++) {
            buffer_printf(to->out, "%s", i ? spellings[e->kind] : "");
            print_factor(to, e->operands[i]);
        }
    } else {
        buffer_printf(to->out, "%s(", spellings[e->kind]);
        for (int i = 0; i < e->count; i++) {
            print_part(to, e->operands[i]);
            buffer_printf(to->out, "%s", i + 1 < e->count ? ", " : ")");
        }
    }
}

void expr_print(buffer *out, const expr *e)
{
    print_part(&(printer){out, out->size + PRINT_LIMIT}, e);
}
