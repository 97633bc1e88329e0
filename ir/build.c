/* The path that every new node takes: common checks, folding, then deduplication. */
#include "ir/build.h"

#include "runtime/format.h"

#include <inttypes.h>
#include <string.h>

/* ---- Checks ------------------------------------------------------------------------------- */

static bool accepts_arithmetic(ir_graph *g)
{
    if (expr_take_overflow(g->exprs))
        ir_fail(g, WEIR_UNSUPPORTED,
                "a size overflows 64 bits, or its formula has more than %d terms or %d levels",
                EXPR_MAX_OPERANDS, EXPR_MAX_DEPTH);
    return !ir_failed(g);
}

bool build_accepts(ir_graph *g, const ir_node *const *nodes, int count)
{
    for (int i = 0; i < count && !ir_failed(g); i++) {
        const ir_node *node = nodes[i];
        if (!node || node->id >= g->nodes.count || g->nodes.items[node->id] != node)
            BUILD_INVALID(g, "a value is missing, or belongs to another graph");
        else if (!build_encloses(node->region, g->region))
            BUILD_INVALID(g, "a value of %s is used outside the branch or loop that computes it",
                          ir_type_text(g, node));
        else if (ir_has_results(node))
            BUILD_INVALID(g, "only the results of a branch, loop or call are values");
    }
    return accepts_arithmetic(g);
}

static void check_scope(void *graph, const expr *e)
{
    ir_graph *g = graph;
    const void *key[] = {g->region, e};
    if (!g->regions.count || expr_is_constant(e) ||
        map_get(&g->interner->in_scope, (const void *)key, sizeof key))
        return;
    map_put(g->arena, &g->interner->in_scope, (const void *)key, sizeof key, e);
    for (int i = 0; i < e->count; i++)
        check_scope(g, e->operands[i]);
    const build_symbol *symbol = map_get_pointer(&g->interner->symbols, e);
    if (symbol && !build_encloses(symbol->scope, g->region))
        BUILD_INVALID(g, "the size %s is used outside the branch or loop that knows it", e->name);
}

bool build_accepts_expr(ir_graph *g, const expr *e)
{
    if (accepts_arithmetic(g))
        check_scope(g, e);
    return !ir_failed(g);
}

bool build_accepts_rank(ir_graph *g, int rank)
{
    if (rank < 0)
        BUILD_INVALID(g, "a tensor cannot have %d axes", rank);
    if (rank > WEIR_MAX_RANK)
        ir_fail(g, WEIR_UNSUPPORTED, "a tensor would have %d axes, but the limit is %d", rank,
                WEIR_MAX_RANK);
    return !ir_failed(g);
}

bool build_accepts_axis(ir_graph *g, const ir_node *x, int axis, const char *action)
{
    if (axis < 0 || axis >= x->rank)
        BUILD_INVALID(g, "cannot %s %s along axis %d: it has %d axes", action, ir_type_text(g, x),
                      axis, x->rank);
    return !ir_failed(g);
}

bool build_accepts_dims(ir_graph *g, int rank, const expr *const *dims)
{
    for (int axis = 0; build_accepts_rank(g, rank) && axis < rank; axis++)
        if (dims[axis]->low < 0)
            ir_require(g, IR_AT_MOST, ir_size(g, 0), dims[axis],
                       "axis %d would have the negative size {b}", axis);
    return accepts_arithmetic(g);
}

/* An empty axis counts as 1 here, so that not even a stride can overflow. */
bool build_accepts_type(ir_graph *g, const ir_node *draft)
{
    int64_t bytes = (int64_t)dtype_size(draft->dtype);
    if (!bytes)
        BUILD_INVALID(g, "%d is not an element type", (int)draft->dtype);
    for (int axis = 0; axis < draft->rank && !ir_failed(g); axis++)
        if (__builtin_mul_overflow(bytes, max_i64(draft->dims[axis]->low, 1), &bytes) ||
            bytes > FORMAT_MAX_SIZE)
            ir_fail(g, WEIR_UNSUPPORTED, "%s is too large: the limit is %" PRId64 " bytes",
                    ir_type_text(g, draft), FORMAT_MAX_SIZE);
    if (!ir_failed(g) && build_fixed_count(draft) < 0)
        ir_element_count(g, draft);
    return accepts_arithmetic(g);
}

const ir_node *build_conform(ir_graph *g, const ir_node *x, const expr *const *dims,
                             const char *action, const ir_node *other)
{
    bool differs = false;
    for (int axis = 0; axis < x->rank && !ir_failed(g); axis++) {
        if (x->dims[axis] == dims[axis])
            continue;
        differs = true;
        ir_require(g, IR_EQUAL, dims[axis], x->dims[axis],
                   "cannot %s %s and %s: sizes {a} and {b} differ on axis %d", action,
                   ir_type_text(g, other), ir_type_text(g, x), axis);
    }
    return differs ? ir_reshape(g, x, x->rank, dims) : x;
}

/* ---- Interning ---------------------------------------------------------------------------- */

static void add_words(buffer *key, const void *words, int64_t count)
{
    if (count)
        buffer_append(key, words, (size_t)count * sizeof(int64_t));
}

static void add_numbers(buffer *key, int64_t a, int64_t b, int64_t c)
{
    add_words(key, (const int64_t[]){a, b, c}, 3);
}

static void add_expr(void *key, const expr *e)
{
    buffer_append(key, &e->id, sizeof e->id);
}

void build_add_attributes(buffer *key, const ir_node *node)
{
    switch (node->op) {
    case IR_CONST:
        if (build_fixed_count(node) > IR_FOLD_LIMIT)
            buffer_append(key, (const void *)&node->data, sizeof node->data);
        else if (build_fixed_count(node))
            buffer_append(key, node->data, build_fixed_count(node) * dtype_size(node->dtype));
        break;
    case IR_TRANSPOSE:
        buffer_append(key, node->perm, node->rank * sizeof(int));
        break;
    case IR_SLICE:
        add_words(key, node->slice.steps, node->rank);
        break;
    case IR_WINDOW:
        add_numbers(key, node->window.axis, node->window.stride, node->window.dilation);
        break;
    case IR_CONCAT:
    case IR_GATHER:
        add_numbers(key, node->axis, 0, 0);
        break;
    case IR_REDUCE:
        add_numbers(key, node->reduce.combine, node->reduce.axes, 0);
        break;
    case IR_SCATTER:
    case IR_ARGREDUCE:
    case IR_CUMULATE:
        add_numbers(key, node->along.combine, node->along.axis, node->along.last);
        break;
    case IR_MATMUL:
    case IR_CONV:
        add_numbers(key, node->product.panel, node->product.groups, node->product.widens);
        if (node->product.codes.bits)
            add_numbers(key, node->product.codes.bits, node->product.codes.block,
                        node->product.codes.has_zeros);
        for (int i = 0; node->op == IR_CONV && i < node->rank - 2; i++) {
            const ir_conv_axis *axis = &node->product.axes[i];
            add_numbers(key, axis->stride, axis->dilation, axis->input_dilation);
        }
        break;
    default:
        break;
    }
}

static void add_key(buffer *key, const ir_node *node)
{
    const int head[] = {node->op, node->dtype, node->rank, node->input_count};
    buffer_append(key, head, sizeof head);
    for (int i = 0; i < node->input_count; i++)
        buffer_append(key, &node->inputs[i]->id, sizeof node->id);
    ir_visit_exprs(node, add_expr, key);
    build_add_attributes(key, node);
}

static bool are_equal(ir_graph *g, const ir_node *a, const ir_node *b)
{
    if (a->op != b->op)
        return false;
    buffer *keys = &g->interner->key;
    keys->size = 0;
    add_key(keys, a);
    size_t size = keys->size;
    add_key(keys, b);
    return keys->size == 2 * size && !memcmp(keys->bytes, keys->bytes + size, size);
}

static void copy_attributes(arena *a, ir_node *node)
{
    switch (node->op) {
    case IR_DIMS:
        node->values = ARENA_COPY(a, const expr *, node->values, build_fixed_count(node));
        break;
    case IR_TRANSPOSE:
        node->perm = ARENA_COPY(a, int, node->perm, node->rank);
        break;
    case IR_SLICE:
        node->slice.starts = ARENA_COPY(a, const expr *, node->slice.starts, node->rank);
        node->slice.steps = ARENA_COPY(a, int64_t, node->slice.steps, node->rank);
        break;
    case IR_PAD:
        node->pad.low = ARENA_COPY(a, const expr *, node->pad.low, node->rank);
        node->pad.high = ARENA_COPY(a, const expr *, node->pad.high, node->rank);
        break;
    case IR_CONV:
        node->product.axes = ARENA_COPY(a, ir_conv_axis, node->product.axes, node->rank - 2);
        break;
    default:
        break;
    }
}

ir_node *build_append(ir_graph *g, const ir_node *draft)
{
    if (g->nodes.count == UINT32_MAX)
        arena_exhausted();
    ir_node *node = ARENA_COPY(g->arena, ir_node, draft, 1);
    node->dims = ARENA_COPY(g->arena, const expr *, draft->dims, draft->rank);
    node->inputs = ARENA_COPY(g->arena, const ir_node *, draft->inputs, draft->input_count);
    copy_attributes(g->arena, node);
    node->id = (uint32_t)g->nodes.count;
    node->region = node->constant ? NULL : g->region;
    node->origin = g->origin;
    VEC_PUSH(g->arena, &g->nodes, node);
    return node;
}

/* Most nodes are the first to use their newest operand. Those are filed under it rather than in the
 * map, where each look-up in a large graph misses the cache. NULL if `draft` has no such place. */
static const ir_node **first_user_place(ir_graph *g, const ir_node *draft)
{
    enum { MOST_INPUTS = 3 };
    if (draft->input_count < 1 || draft->input_count > MOST_INPUTS)
        return NULL;
    size_t newest = 0;
    for (int i = 0; i < draft->input_count; i++)
        newest = (size_t)max_i64((int64_t)newest, draft->inputs[i]->id);
    struct ir_interner *interner = g->interner;
    while (interner->first_users.count <= newest)
        VEC_PUSH(g->arena, &interner->first_users, NULL);
    const ir_node **place = &interner->first_users.items[newest];
    return !*place || are_equal(g, *place, draft) ? place : NULL;
}

/* An equal node that the current region cannot see is in a closed one, so it is safe to forget. */
static const ir_node *intern(ir_graph *g, ir_node *draft)
{
    if (build_is_unique(draft->op))
        return build_append(g, draft);
    const ir_node **place = first_user_place(g, draft);
    if (place) {
        if (!*place || !build_encloses((*place)->region, g->region))
            *place = build_append(g, draft);
        return *place;
    }
    buffer *key = &g->interner->key;
    key->size = 0;
    add_key(key, draft);
    const ir_node *node = map_get(&g->interner->nodes, key->bytes, key->size);
    if (node && build_encloses(node->region, g->region))
        return node;
    node = build_append(g, draft);
    map_put(g->arena, &g->interner->nodes, key->bytes, key->size, node);
    return node;
}

static void note_symbolic(void *fixed, const expr *e)
{
    *(bool *)fixed &= expr_is_constant(e);
}

bool build_is_fixed(const ir_node *node)
{
    bool fixed = true;
    ir_visit_exprs(node, note_symbolic, &fixed);
    return fixed;
}

static bool prepare(ir_graph *g, ir_node *draft)
{
    if (!accepts_arithmetic(g) || !build_accepts_type(g, draft))
        return false;
    ir_visit_exprs(draft, check_scope, g);
    draft->constant = !build_is_unique(draft->op) && build_is_fixed(draft);
    for (int i = 0; i < draft->input_count; i++)
        draft->constant &= draft->inputs[i]->constant;
    return !ir_failed(g);
}

const ir_node *build_unfolded(ir_graph *g, ir_node draft)
{
    return prepare(g, &draft) ? intern(g, &draft) : build_poison(g);
}

const ir_node *build_node(ir_graph *g, ir_node draft)
{
    if (!prepare(g, &draft))
        return build_poison(g);
    const ir_node *folded = build_fold(g, &draft);
    if (ir_failed(g))
        return build_poison(g);
    return folded ? folded : intern(g, &draft);
}
