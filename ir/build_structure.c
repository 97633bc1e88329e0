/* Constructors of binds, branches and loops, and the symbols that they define. */
#include "ir/build.h"

#include "runtime/format.h"

#include <inttypes.h>

static const expr *new_symbol(ir_graph *g, const char *stem, int64_t low, int64_t high)
{
    const char *name = arena_printf(g->arena, "%s%" PRIu32, stem, g->interner->symbol_count++);
    return expr_symbol(g->exprs, name, low, high);
}

/* Makes `symbol` known in the current region. */
static void define(ir_graph *g, const expr *symbol, const ir_node *definition)
{
    build_symbol record = {definition, g->region};
    map_put_pointer(g->arena, &g->interner->symbols, symbol,
                    ARENA_COPY(g->arena, build_symbol, &record, 1));
}

/* ---- Binds -------------------------------------------------------------------------------- */

const expr *build_bind(ir_graph *g, const ir_node *value, const expr *symbol)
{
    if (!build_accepts(g, &value, 1))
        return symbol;
    ir_node draft = {
        .op = IR_BIND, .dtype = WEIR_I64, .input_count = 1, .inputs = &value, .symbol = symbol};
    define(g, symbol, build_append(g, &draft));
    return symbol;
}

const expr *ir_bind(ir_graph *g, const ir_node *value, int64_t low, int64_t high)
{
    if (build_accepts(g, &value, 1) && dtype_is_float(value->dtype))
        BUILD_INVALID(g, "cannot use %s as a size: it must be an integer", ir_type_text(g, value));
    if (low > high)
        BUILD_INVALID(g, "no size is between %" PRId64 " and %" PRId64, low, high);
    if (!ir_failed(g) && build_fixed_count(value) != 1)
        ir_require(g, IR_EQUAL, ir_element_count(g, value), ir_size(g, 1),
                   "cannot use %s as one size: it has {a} elements", ir_type_text(g, value));
    value = ir_cast(g, ir_reshape(g, value, 0, NULL), WEIR_I64);
    const expr *const *known = ir_known_integers(g, value);
    if (ir_failed(g) || known)
        return ir_failed(g) ? ir_size(g, 1) : known[0];

    /* No node's key starts with an op that is never deduplicated. */
    const int64_t key[] = {IR_BIND, value->id, low, high};
    const ir_node *earlier = map_get(&g->interner->nodes, key, sizeof key);
    if (earlier && build_encloses(earlier->region, g->region))
        return earlier->symbol;
    const expr *symbol = build_bind(g, value, new_symbol(g, "size", low, high));
    map_put(g->arena, &g->interner->nodes, key, sizeof key, ir_symbol_definition(g, symbol));
    return symbol;
}

/* ---- Regions ------------------------------------------------------------------------------ */

/* The graph made every region, and alone may change one. */
static ir_region *editable(const ir_region *region)
{
    return (ir_region *)region;
}

static void give_owner(const ir_graph *g, const ir_region *region, const ir_node *owner)
{
    editable(region)->owner = owner;
    editable(region)->end_check = (uint32_t)g->checks.count;
    editable(region)->end_region = (uint32_t)g->regions.count;
}

/* Regions open and close even after a failure, so that callers stay in step. */
ir_region *ir_begin_branch(ir_graph *g)
{
    int depth = 0;
    for (const ir_region *outer = g->region; outer && !ir_failed(g); outer = outer->parent)
        if (++depth == IR_MAX_REGION_DEPTH)
            ir_fail(g, WEIR_UNSUPPORTED, "branches and loops are nested more than %d deep",
                    IR_MAX_REGION_DEPTH);
    ir_region *region = ARENA_NEW(g->arena, ir_region);
    *region = (ir_region){.parent = g->region,
                          .id = (uint32_t)g->regions.count,
                          .first_node = (uint32_t)g->nodes.count,
                          .first_check = (uint32_t)g->checks.count};
    VEC_PUSH(g->arena, &g->regions, region);
    g->region = region;
    return region;
}

void ir_end_branch(ir_graph *g)
{
    if (!g->region || g->region->iteration)
        BUILD_INVALID(g, "there is no open branch to end");
    else
        g->region = g->region->parent;
}

static void poison_results(ir_graph *g, int count, const ir_node **out_results)
{
    for (int i = 0; i < count && ir_failed(g); i++)
        out_results[i] = build_poison(g);
}

static const ir_node *add_result(ir_graph *g, const ir_node *owner, int index, weir_dtype dtype,
                                 int rank, const expr *const *dims)
{
    return build_unfolded(g, (ir_node){.op = IR_RESULT,
                                       .dtype = dtype,
                                       .rank = rank,
                                       .dims = dims,
                                       .input_count = 1,
                                       .inputs = &owner,
                                       .index = index});
}

static bool is_condition(const ir_node *node)
{
    return node->dtype == WEIR_BOOL && node->rank == 0;
}

/* ---- Branches ----------------------------------------------------------------------------- */

static bool accepts_branch(ir_graph *g, const ir_region *branch, const ir_node *const *values,
                           int count)
{
    if (!branch || branch->id >= g->regions.count || g->regions.items[branch->id] != branch ||
        branch->parent != g->region || branch->owner || branch->iteration) {
        BUILD_INVALID(g, "a branch must be closed, unused, and made beside its condition");
        return false;
    }
    g->region = branch;
    bool accepted = build_accepts(g, values, count);
    g->region = branch->parent;
    return accepted;
}

static bool accepts_if(ir_graph *g, const ir_node *condition, const ir_region *const regions[2],
                       const ir_node *const *const values[2], int count)
{
    if (!build_accepts(g, &condition, 1) || !accepts_branch(g, regions[0], values[0], count) ||
        !accepts_branch(g, regions[1], values[1], count))
        return false;
    if (regions[0] == regions[1] || count < 0)
        BUILD_INVALID(g, "a choice needs two distinct branches, and their values");
    if (!is_condition(condition))
        BUILD_INVALID(g, "cannot branch on %s: the condition must be a bool scalar",
                      ir_type_text(g, condition));
    for (int i = 0; i < count; i++)
        if (values[0][i]->dtype != values[1][i]->dtype || values[0][i]->rank != values[1][i]->rank)
            BUILD_INVALID(g,
                          "result %d is %s in one branch and %s in the other, but its element "
                          "type and rank must be the same",
                          i, ir_type_text(g, values[1][i]), ir_type_text(g, values[0][i]));
    return !ir_failed(g);
}

/* The dim of a result that is `a` in one branch and `b` in the other. Nothing in one branch can
 * name the other's symbols, so a dim that they share is known outside. */
static const expr *join_dims(ir_graph *g, const ir_node *owner, map *joined, const expr *a,
                             const expr *b, const expr *kept)
{
    if (a == b)
        return a;
    const uint32_t key[] = {a->id, b->id};
    const expr *symbol = kept ? kept : map_get(joined, key, sizeof key);
    if (!symbol)
        symbol = new_symbol(g, "size", clamp_i64(min_i64(a->low, b->low), 0, FORMAT_MAX_SIZE),
                            clamp_i64(max_i64(a->high, b->high), 0, FORMAT_MAX_SIZE));
    map_put(g->arena, joined, key, sizeof key, symbol);
    define(g, symbol, owner);
    return symbol;
}

void build_if(ir_graph *g, const ir_node *condition, const ir_region *const regions[2],
              const ir_node *const *const values[2], int count, const ir_node *const *kept_results,
              const ir_node **out_results)
{
    if (!accepts_if(g, condition, regions, values, count)) {
        poison_results(g, count, out_results);
        return;
    }
    const ir_node **inputs = ARENA_ARRAY(g->arena, const ir_node *, 1 + 2 * (size_t)count);
    inputs[0] = condition;
    for (int i = 0; i < count; i++) {
        inputs[1 + i] = values[0][i];
        inputs[1 + count + i] = values[1][i];
    }
    const ir_node *owner =
        build_append(g, &(ir_node){.op = IR_IF,
                                   .dtype = WEIR_BOOL,
                                   .input_count = 1 + 2 * count,
                                   .inputs = inputs,
                                   .control = {.regions = {regions[0], regions[1]}}});
    give_owner(g, regions[0], owner);
    give_owner(g, regions[1], owner);

    map joined = {0};
    for (int i = 0; i < count; i++) {
        const ir_node *a = inputs[1 + i], *b = inputs[1 + count + i];
        const expr *dims[WEIR_MAX_RANK];
        for (int axis = 0; axis < a->rank; axis++)
            dims[axis] = join_dims(g, owner, &joined, a->dims[axis], b->dims[axis],
                                   kept_results ? kept_results[i]->dims[axis] : NULL);
        out_results[i] = add_result(g, owner, i, a->dtype, a->rank, dims);
    }
}

void ir_if(ir_graph *g, const ir_node *condition, const ir_region *then,
           const ir_node *const *then_values, const ir_region *otherwise,
           const ir_node *const *otherwise_values, int count, const ir_node **out_results)
{
    build_if(g, condition, (const ir_region *[]){otherwise, then},
             (const ir_node *const *[]){otherwise_values, then_values}, count, NULL, out_results);
}

/* ---- Loops -------------------------------------------------------------------------------- */

ir_region *build_begin_loop(ir_graph *g, const expr *iteration)
{
    ir_region *body = ir_begin_branch(g);
    body->iteration = iteration ? iteration : new_symbol(g, "iteration", 0, FORMAT_MAX_SIZE);
    define(g, body->iteration, NULL);
    return body;
}

ir_region *ir_begin_loop(ir_graph *g)
{
    return build_begin_loop(g, NULL);
}

/* NULL after a failure. */
static ir_region *open_loop(ir_graph *g)
{
    if (g->region && g->region->iteration)
        return editable(g->region);
    BUILD_INVALID(g, "there is no open loop");
    return NULL;
}

const ir_node *build_carry(ir_graph *g, const ir_node *initial, uint32_t varying_axes,
                           const expr *const *kept_dims)
{
    ir_region *body = open_loop(g);
    if (!body)
        return build_poison(g);
    g->region = body->parent;
    bool accepted = build_accepts(g, &initial, 1) &&
                    (!varying_axes ||
                     build_accepts_axis(g, initial, 31 - __builtin_clz(varying_axes), "resize"));
    g->region = body;

    const ir_node *carried = build_poison(g);
    if (accepted) {
        const expr *dims[WEIR_MAX_RANK];
        for (int axis = 0; axis < initial->rank; axis++) {
            dims[axis] = initial->dims[axis];
            if (varying_axes >> axis & 1) {
                dims[axis] =
                    kept_dims ? kept_dims[axis] : new_symbol(g, "size", 0, FORMAT_MAX_SIZE);
                define(g, dims[axis], NULL);
            }
        }
        carried = build_unfolded(g, (ir_node){.op = IR_CARRIED,
                                              .dtype = initial->dtype,
                                              .rank = initial->rank,
                                              .dims = dims,
                                              .input_count = 1,
                                              .inputs = &initial,
                                              .index = (int)body->carried.count});
    }
    VEC_PUSH(g->arena, &body->carried, carried);
    return carried;
}

const ir_node *ir_carry(ir_graph *g, const ir_node *initial, uint32_t varying_axes)
{
    return build_carry(g, initial, varying_axes, NULL);
}

static bool varies(const ir_node *carried, int axis)
{
    return carried->dims[axis] != carried->inputs[0]->dims[axis];
}

/* `next`, with the dims of `carried` wherever those may not vary. */
static const ir_node *align_next(ir_graph *g, const ir_node *carried, const ir_node *next)
{
    if (next->dtype != carried->dtype || next->rank != carried->rank)
        return BUILD_INVALID(g,
                             "a value enters a loop as %s and leaves as %s, but its element type "
                             "and rank must stay the same",
                             ir_type_text(g, carried), ir_type_text(g, next));
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < next->rank; axis++)
        dims[axis] = (varies(carried, axis) ? next : carried)->dims[axis];
    return build_conform(g, next, dims, "carry one value through a loop as both", carried);
}

/* Closes the body and returns the `loop` node's inputs; NULL after a failure. */
static const ir_node **close_body(ir_graph *g, const ir_region *body, bool conditional,
                                  const ir_node *const *values, int stacked_count)
{
    int carried_count = (int)body->carried.count, count = carried_count + stacked_count;
    const ir_node **inputs = NULL;
    if (stacked_count < 0)
        BUILD_INVALID(g, "a loop cannot stack %d values", stacked_count);
    if (conditional && !(carried_count && is_condition(body->carried.items[0])))
        BUILD_INVALID(g,
                      "the first value that this loop carries must be its bool scalar condition");
    if (build_accepts(g, values, count)) {
        inputs = ARENA_ARRAY(g->arena, const ir_node *, (size_t)carried_count + count);
        for (int i = 0; i < count; i++)
            inputs[carried_count + i] = values[i];
        for (int i = 0; i < carried_count && !ir_failed(g); i++) {
            inputs[i] = body->carried.items[i];
            inputs[carried_count + i] = align_next(g, inputs[i], values[i]);
        }
    }
    g->region = body->parent;
    for (int i = carried_count; i < count && !ir_failed(g); i++) {
        build_accepts_rank(g, values[i]->rank + 1);
        for (int axis = 0; axis < values[i]->rank; axis++)
            build_accepts_expr(g, values[i]->dims[axis]);
    }
    return ir_failed(g) ? NULL : inputs;
}

static void add_loop_results(ir_graph *g, const ir_node *loop, const ir_node **out_results)
{
    int carried_count = loop->control.carried_count;
    for (int i = 0; i < carried_count; i++) {
        const ir_node *carried = loop->inputs[i];
        for (int axis = 0; axis < carried->rank; axis++)
            if (varies(carried, axis))
                define(g, carried->dims[axis], loop);
        out_results[i] = add_result(g, loop, i, carried->dtype, carried->rank, carried->dims);
    }
    for (int i = carried_count; i < build_result_count(loop); i++) {
        const ir_node *value = loop->inputs[carried_count + i];
        const expr *dims[WEIR_MAX_RANK] = {loop->control.iterations_run};
        for (int axis = 0; axis < value->rank; axis++)
            dims[axis + 1] = value->dims[axis];
        out_results[i] = add_result(g, loop, i, value->dtype, value->rank + 1, dims);
    }
}

void build_end_loop(ir_graph *g, const expr *trip_count, bool conditional,
                    const ir_node *const *values, int stacked_count, const expr *iterations_run,
                    const ir_node **out_results)
{
    ir_region *body = open_loop(g);
    int carried_count = body ? (int)body->carried.count : 0;
    const ir_node **inputs = body ? close_body(g, body, conditional, values, stacked_count) : NULL;
    if (!inputs || !build_accepts_expr(g, trip_count)) {
        poison_results(g, carried_count + stacked_count, out_results);
        return;
    }
    if (!conditional)
        iterations_run = expr_max(g->exprs, trip_count, ir_size(g, 0));
    else if (!iterations_run)
        iterations_run = new_symbol(g, "trips", 0, clamp_i64(trip_count->high, 0, FORMAT_MAX_SIZE));

    ir_node draft = {.op = IR_LOOP,
                     .dtype = WEIR_BOOL,
                     .input_count = 2 * carried_count + stacked_count,
                     .inputs = inputs,
                     .control = {{body}, trip_count, iterations_run, carried_count, conditional}};
    const ir_node *loop = build_append(g, &draft);
    give_owner(g, body, loop);
    build_symbol *iteration = map_get_pointer(&g->interner->symbols, body->iteration);
    iteration->definition = loop;
    if (conditional)
        define(g, iterations_run, loop);
    add_loop_results(g, loop, out_results);
}

void ir_end_loop(ir_graph *g, const expr *trip_count, bool conditional,
                 const ir_node *const *values, int stacked_count, const ir_node **out_results)
{
    build_end_loop(g, trip_count, conditional, values, stacked_count, NULL, out_results);
}
