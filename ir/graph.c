/* Graphs: their errors, checks and outputs, and questions about their nodes. */
#include "ir/build.h"

#include <string.h>

static const struct {
    const char *name;
    ir_family family;
} ops[] = {
#define OP(op, name, family) [op] = {name, family},
#include "ir/ops.def"
#undef OP
};

const char *ir_op_name(ir_op op)
{
    return ops[op].name;
}

ir_family ir_op_family(ir_op op)
{
    return ops[op].family;
}

static void free_error(void *graph)
{
    weir_status_free(((ir_graph *)graph)->error);
}

ir_graph *build_graph(arena *shared, expr_pool *pool)
{
    static const float zero;
    static const expr *const no_dims[1];
    ir_graph *g = ARENA_NEW(shared, ir_graph);
    arena_defer(shared, free_error, g);
    g->shared = shared;
    g->exprs = pool;
    g->arena = arena_new(shared);
    g->interner = ARENA_NEW(g->arena, struct ir_interner);
    g->interner->key.arena = g->arena;
    g->interner->poison = (ir_node){
        .op = IR_CONST, .dtype = WEIR_F32, .dims = no_dims, .constant = true, .data = &zero};
    return g;
}

ir_graph *ir_graph_new(arena *shared, const expr_pool *symbols)
{
    return build_graph(shared, expr_pool_new(shared, symbols));
}

void ir_graph_free(ir_graph *g)
{
    if (!g)
        return;
    arena_free(g->arena);
    *g = (ir_graph){.shared = g->shared, .exprs = g->exprs, .error = g->error};
}

/* ---- Errors and checks -------------------------------------------------------------------- */

const ir_node *ir_fail_with(ir_graph *g, weir_status error)
{
    if (g->error)
        weir_status_free(error);
    else
        g->error = g->origin && *g->origin ? status_context(error, "in %s", g->origin) : error;
    return build_poison(g);
}

const ir_node *ir_fail(ir_graph *g, weir_code code, const char *format, ...)
{
    if (!g->error) {
        va_list arguments;
        va_start(arguments, format);
        ir_fail_with(g, status_new_v(code, format, arguments));
        va_end(arguments);
    }
    return build_poison(g);
}

static void fail_check(ir_graph *g, const char *message, const expr *a, const expr *b)
{
    buffer text = {.arena = g->arena};
    while (*message) {
        bool names_a = !strncmp(message, "{a}", 3);
        if (names_a || !strncmp(message, "{b}", 3)) {
            expr_print(&text, names_a ? a : b);
            message += 3;
        } else {
            buffer_append(&text, message++, 1);
        }
    }
    BUILD_INVALID(g, "%s", buffer_text(&text));
}

static bool proves_less(expr_pool *p, const expr *a, const expr *b)
{
    const expr *next = expr_offset(p, a, 1);
    return !expr_take_overflow(p) && expr_proves_at_most(p, next, b);
}

typedef struct {
    uint32_t relation, a, b;
} check_key;

static check_key key_of_check(ir_relation relation, const expr *a, const expr *b)
{
    bool swapped = relation == IR_EQUAL && b->id < a->id;
    return (check_key){relation, (swapped ? b : a)->id, (swapped ? a : b)->id};
}

bool build_is_checked_outside(const ir_graph *g, const ir_check *check)
{
    check_key key = key_of_check(check->relation, check->a, check->b);
    const ir_check *latest = map_get(&g->interner->checks, &key, sizeof key);
    return latest && latest->region != check->region &&
           build_encloses(latest->region, check->region);
}

void ir_require(ir_graph *g, ir_relation relation, const expr *a, const expr *b, const char *format,
                ...)
{
    if (!build_accepts_expr(g, a) || !build_accepts_expr(g, b))
        return;
    expr_pool *p = g->exprs;
    bool equality = relation == IR_EQUAL;
    if (expr_proves_at_most(p, a, b) && (!equality || expr_proves_at_most(p, b, a)))
        return;

    check_key key = key_of_check(relation, a, b);
    const ir_check *earlier = map_get(&g->interner->checks, &key, sizeof key);
    if (earlier && build_encloses(earlier->region, g->region))
        return;

    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_printf_v(g->shared, format, arguments);
    va_end(arguments);
    if (proves_less(p, b, a) || (equality && proves_less(p, a, b))) {
        fail_check(g, message, a, b);
        return;
    }
    ir_check check = {relation, a, b, message, g->origin, g->region};
    VEC_PUSH(g->arena, &g->checks, check);
    map_put(g->arena, &g->interner->checks, &key, sizeof key,
            ARENA_COPY(g->arena, ir_check, &check, 1));
}

void ir_add_output(ir_graph *g, const char *name, const ir_node *value)
{
    if (g->region)
        BUILD_INVALID(g, "output \"%s\" is inside a branch or loop", name);
    if (!build_accepts(g, &value, 1))
        value = build_poison(g);
    VEC_PUSH(g->arena, &g->outputs, (ir_output){arena_printf(g->shared, "%s", name), value});
}

void ir_add_name(ir_graph *g, ir_name name)
{
    if (!g->keeps_names || !name.text[0] || ir_failed(g))
        return;
    name.text = arena_printf(g->shared, "%s", name.text);
    name.origin = g->origin;
    name.region = g->region;
    VEC_PUSH(g->arena, &g->names, name);
}

/* ---- Nodes -------------------------------------------------------------------------------- */

const char *ir_type_text(const ir_graph *g, const ir_node *node)
{
    buffer text = {.arena = g->arena};
    const char *name = weir_dtype_name(node->dtype);
    buffer_printf(&text, "%s[", name ? name : "?");
    for (int axis = 0; axis < node->rank; axis++) {
        buffer_printf(&text, "%s", axis ? ", " : "");
        expr_print(&text, node->dims[axis]);
    }
    buffer_printf(&text, "]");
    return buffer_text(&text);
}

bool ir_same_dims(const ir_node *a, const ir_node *b)
{
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis])
            return false;
    return true;
}

int64_t build_fixed_count(const ir_node *node)
{
    int64_t count = 1;
    for (int axis = 0; axis < node->rank; axis++) {
        if (!expr_is_constant(node->dims[axis]))
            return -1;
        count *= node->dims[axis]->value;
    }
    return count;
}

void ir_visit_exprs(const ir_node *node, void (*visit)(void *context, const expr *e), void *context)
{
    for (int axis = 0; axis < node->rank; axis++) {
        visit(context, node->dims[axis]);
        if (node->op == IR_SLICE)
            visit(context, node->slice.starts[axis]);
        if (node->op == IR_PAD) {
            visit(context, node->pad.low[axis]);
            visit(context, node->pad.high[axis]);
        }
        if (node->op == IR_CONV && axis < node->rank - 2) {
            visit(context, node->product.axes[axis].low);
            visit(context, node->product.axes[axis].high);
        }
    }
    for (int64_t i = 0, count = node->op == IR_DIMS ? build_fixed_count(node) : 0; i < count; i++)
        visit(context, node->values[i]);
    if (node->op == IR_BIND)
        visit(context, node->symbol);
    if (node->op == IR_LOOP) {
        visit(context, node->control.trip_count);
        visit(context, node->control.iterations_run);
    }
}

bool build_encloses(const ir_region *outer, const ir_region *inner)
{
    while (outer && inner && inner != outer)
        inner = inner->parent;
    return !outer || inner == outer;
}

const ir_node *ir_symbol_definition(const ir_graph *g, const expr *symbol)
{
    const build_symbol *known = map_get_pointer(&g->interner->symbols, symbol);
    return known ? known->definition : NULL;
}
