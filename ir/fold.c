/* Folds nodes whose elements are known: empty tensors, splats and small constants. */
#include "ir/build.h"
#include "ir/eval.h"
#include "ir/eval/cost.h"

#include <string.h>

/* How many elements a fold may compute on the way, and what each node counts for at least. */
enum { WORK_LIMIT = 1 << 14, LEAST_WORK = 1 << 8 };

/* ---- Evaluation --------------------------------------------------------------------------- */

ir_node build_loose_const(const ir_node *like, weir_dtype dtype, const void *data)
{
    return (ir_node){.op = IR_CONST,
                     .dtype = dtype,
                     .rank = like->rank,
                     .dims = like->dims,
                     .constant = true,
                     .data = data};
}

bool build_evaluate(ir_graph *g, const ir_node *draft, void *out_data)
{
    if (ir_failed(g))
        return false;
    ir_node node = *draft;
    node.id = (uint32_t)g->nodes.count;
    node.constant = true;
    node.origin = g->origin;
    arena *scratch = arena_new(g->arena);
    g->error = ir_evaluate_constant(scratch, &node, out_data);
    arena_free(scratch);
    return !ir_failed(g);
}

/* Takes the work of computing the inputs of `node` from `budget`. */
static bool affords_inputs(const ir_node *node, int64_t *budget)
{
    bool only_picks = ir_op_family(node->op) == IR_MOVEMENT || node->op == IR_GATHER;
    for (int i = 0; i < node->input_count; i++) {
        const ir_node *input = node->inputs[i];
        if (input->op != IR_CONST)
            *budget -= max_i64(build_fixed_count(input), LEAST_WORK);
        else
            *budget -= only_picks ? 1 : build_fixed_count(input);
        if (*budget < 0 || !affords_inputs(input, budget))
            return false;
    }
    return true;
}

static bool is_small_constant(const ir_node *node)
{
    return node->constant && build_fixed_count(node) <= IR_FOLD_LIMIT;
}

static bool is_cheap(const ir_node *node)
{
    int64_t budget = WORK_LIMIT;
    return is_small_constant(node) && affords_inputs(node, &budget);
}

static const ir_node *const_like(ir_graph *g, const ir_node *like, const void *data)
{
    int64_t sizes[WEIR_MAX_RANK];
    for (int axis = 0; axis < like->rank; axis++)
        sizes[axis] = like->dims[axis]->value;
    return ir_const(g, like->dtype, like->rank, sizes, data);
}

const expr *const *ir_known_integers(ir_graph *g, const ir_node *node)
{
    if (node->op == IR_DIMS)
        return node->values;
    if (dtype_is_float(node->dtype) || dtype_is_narrow(node->dtype) ||
        (node->op != IR_CONST && !is_small_constant(node)))
        return NULL;
    if (!constant_is_affordable(g->arena, node))
        return NULL;
    int64_t computed[IR_FOLD_LIMIT], count = build_fixed_count(node);
    if (node->op != IR_CONST && !build_evaluate(g, node, computed))
        return NULL;
    const char *data = node->op == IR_CONST ? node->data : (const void *)computed;

    const expr **values = ARENA_ARRAY(g->arena, const expr *, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t value = dtype_load_integer(node->dtype, data + i * dtype_size(node->dtype));
        if (node->dtype == WEIR_U64 && value < 0)
            return NULL;
        values[i] = ir_size(g, value);
    }
    return values;
}

const expr *const *build_known_shape(ir_graph *g, const ir_node *node)
{
    bool known = node->op == IR_DIMS || is_cheap(node);
    return known && build_fixed_count(node) <= BUILD_SHAPE_LIMIT ? ir_known_integers(g, node)
                                                                 : NULL;
}

/* ---- Splats ------------------------------------------------------------------------------- */

/* Movement of a splat is at once folded to a splat, so a broadcast is all that can be in the way.
 */
const void *ir_splat_value(const ir_node *node)
{
    if (node->op == IR_BROADCAST)
        node = node->inputs[0];
    int64_t count = node->op == IR_CONST ? build_fixed_count(node) : 0;
    if (count < 1 || count > IR_FOLD_LIMIT)
        return NULL;
    size_t size = dtype_size(node->dtype);
    const char *data = node->data;
    return memcmp(data, data + size, (count - 1) * size) ? NULL : data;
}

bool ir_is_splat(const ir_node *node, double value)
{
    const void *element = ir_splat_value(node);
    if (!element || dtype_load_double(node->dtype, element) != value)
        return false;
    /* A wide integer may only have rounded to `value`. */
    if (node->dtype == WEIR_I64)
        return value < 0x1p63 && dtype_load_integer(WEIR_I64, element) == (int64_t)value;
    if (node->dtype == WEIR_U64)
        return value < 0x1p64 && (uint64_t)dtype_load_integer(WEIR_U64, element) == (uint64_t)value;
    return true;
}

const ir_node *build_splat(ir_graph *g, weir_dtype dtype, const void *element, int rank,
                           const expr *const *dims)
{
    int64_t ones[WEIR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        ones[axis] = 1;
    const ir_node *one = ir_const(g, dtype, rank, ones, element);
    ir_node draft = {.op = IR_BROADCAST,
                     .dtype = dtype,
                     .rank = rank,
                     .dims = dims,
                     .input_count = 1,
                     .inputs = &one};
    if (ir_failed(g) || ir_same_dims(one, &draft))
        return one;
    return build_fixed_count(&draft) ? build_unfolded(g, draft) : const_like(g, &draft, element);
}

/* movement(splat(c), splat(c), ...) => splat(c) */
static const ir_node *fold_moved_splat(ir_graph *g, const ir_node *draft)
{
    const void *element = ir_splat_value(draft->inputs[0]);
    for (int i = 1; i < draft->input_count && element; i++) {
        const void *other = ir_splat_value(draft->inputs[i]);
        if (!other || memcmp(element, other, dtype_size(draft->dtype)) != 0)
            return NULL;
    }
    return element ? build_splat(g, draft->dtype, element, draft->rank, draft->dims) : NULL;
}

/* f(splat(a), splat(b), ...) => splat(f(a, b, ...)) */
static const ir_node *fold_computed_splat(ir_graph *g, const ir_node *draft)
{
    ir_node scalars[3], scalar_op = *draft;
    const ir_node *inputs[3];
    scalar_op.rank = 0;
    scalar_op.inputs = inputs;
    for (int i = 0; i < draft->input_count; i++) {
        const void *element = ir_splat_value(draft->inputs[i]);
        if (!element)
            return NULL;
        scalars[i] = build_loose_const(&scalar_op, draft->inputs[i]->dtype, element);
        inputs[i] = &scalars[i];
    }
    uint64_t result;
    if (!build_evaluate(g, &scalar_op, &result))
        return NULL;
    return build_splat(g, draft->dtype, &result, draft->rank, draft->dims);
}

const ir_node *build_fold(ir_graph *g, const ir_node *draft)
{
    if (build_is_unique(draft->op))
        return NULL;
    if (build_fixed_count(draft) == 0)
        return const_like(g, draft, "");

    ir_family family = ir_op_family(draft->op);
    const ir_node *splat = family == IR_MOVEMENT      ? fold_moved_splat(g, draft)
                           : family == IR_ELEMENTWISE ? fold_computed_splat(g, draft)
                                                      : NULL;
    if (splat)
        return splat;
    if (!draft->constant)
        return build_fold_shape(g, draft);
    uint64_t data[IR_FOLD_LIMIT];
    return is_cheap(draft) && build_evaluate(g, draft, data) ? const_like(g, draft, data) : NULL;
}
