/* Bounds the work of constant folding. A few bytes of ONNX can describe terabytes of constants;
 * what is past the bounds here is not refused, but computed by kernels in each run. */
#include "passes/constants.h"

#include "ir/eval.h"
#include "ir/eval/cost.h"
#include "ir/position.h"
#include "ir/rewrite.h"

/* Each bound is a multiple of the bytes of the model's data, plus an allowance. */
typedef struct bound {
    double growth, allowance;
} bound;

static const bound STORED = {4, 16 << 20};      /* one constant in the executable */
static const bound COMPUTED = {32, 64 << 20};   /* the work of one node on the way to it */
static const bound IN_TOTAL = {512, 128 << 20}; /* the work of all of them */

enum { MAX_RECOMPUTATIONS = 16 };

static double limit(bound b, double source_bytes)
{
    return b.growth * source_bytes + b.allowance;
}

double model_data_bytes(const ir_graph *g)
{
    double total = 0;
    for (size_t id = 0; id < g->nodes.count; id++)
        if (g->nodes.items[id]->op == IR_CONST)
            total += constant_bytes(g->nodes.items[id]);
    return total;
}

const bool *find_storable_constants(arena *a, const ir_graph *g, double model_bytes)
{
    bool *storable = ARENA_ARRAY(a, bool, g->nodes.count);
    arena *scratch = arena_new(a);
    const bool *live = ir_find_live(scratch, g);
    bool *computable = ARENA_ARRAY(scratch, bool, g->nodes.count);
    double *source_bytes = ARENA_ARRAY(scratch, double, g->nodes.count);

    double budget = limit(IN_TOTAL, model_bytes);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const ir_node *node = g->nodes.items[id];
        computable[id] = live[id] && node->constant;
        source_bytes[id] = node->op == IR_CONST ? constant_bytes(node) : 0;
        for (int i = 0; i < node->input_count && computable[id]; i++) {
            computable[id] = computable[node->inputs[i]->id];
            source_bytes[id] += source_bytes[node->inputs[i]->id];
        }
        if (!computable[id])
            continue;
        if (source_bytes[id] > model_bytes) /* some were counted twice */
            source_bytes[id] = model_bytes;
        bool fits = node->op == IR_CONST || constant_bytes(node) <= limit(STORED, source_bytes[id]);
        double work = constant_work(node);
        if (fits && (node->op == IR_SLICE || node->op == IR_TRANSPOSE))
            work = constant_bytes(node); /* storing it copies it */
        computable[id] = work <= limit(COMPUTED, source_bytes[id]) && work <= budget;
        storable[id] = computable[id] && fits;
        if (computable[id])
            budget -= work;
    }
    arena_free(scratch);
    return storable;
}

/* ---- Constants that many others are made from ----------------------------------------------- */

static bool is_computed(const ir_node *node)
{
    return ir_op_family(node->op) != IR_LEAF && node->op != IR_BROADCAST && node->op != IR_WINDOW;
}

/* Neither what repeats its operand, nor one cheap step from the model's data. */
static bool is_worth_keeping(const ir_node *node)
{
    return is_computed(node) && (!ir_is_view(node) || is_computed(node->inputs[0]));
}

/* Returns whether each node should be computed at once, by id, or NULL if none should. */
static bool *find_shared(arena *a, const ir_graph *g)
{
    const bool *live = ir_find_live(a, g);
    const bool *storable = find_storable_constants(a, g, model_data_bytes(g));
    bool *is_weight = ARENA_ARRAY(a, bool, g->nodes.count), *shared = NULL;
    int64_t *recomputations = ARENA_ARRAY(a, int64_t, g->nodes.count);
    for (size_t id = g->nodes.count; id-- > 0;) {
        const ir_node *node = g->nodes.items[id];
        if (!live[id])
            continue;
        int64_t times = min_i64(recomputations[id] + is_weight[id], INT32_MAX);
        if (times > MAX_RECOMPUTATIONS && storable[id] && is_worth_keeping(node)) {
            shared = shared ? shared : ARENA_ARRAY(a, bool, g->nodes.count);
            shared[id] = true;
            times = 1;
        }
        for (int i = 0; i < node->input_count; i++) {
            if (node->constant)
                recomputations[node->inputs[i]->id] += max_i64(times, 1);
            else
                is_weight[node->inputs[i]->id] = true;
        }
    }
    return shared;
}

static const ir_node *compute_if_shared(ir_rewriter *r, const ir_node *node,
                                        const ir_node *const *inputs)
{
    if (!((const bool *)r->context)[node->id])
        return NULL;
    ir_graph *g = r->g;
    const ir_node *copy = ir_copy_node(r, node, inputs);
    if (ir_failed(g) || ir_splat_value(copy))
        return copy;
    int64_t dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < node->rank; axis++)
        dims[axis] = node->dims[axis]->value;
    void *data = arena_alloc(g->shared, (size_t)constant_bytes(node), 1);
    g->error = ir_evaluate_constant(g->arena, copy, data);
    return ir_const_borrowed(g, node->dtype, node->rank, dims, data);
}

ir_graph *pass_compute_shared_constants(ir_graph *source)
{
    arena *scratch = arena_new(source->arena);
    bool *shared = find_shared(scratch, source);
    ir_graph *result = shared ? ir_rewrite(source, compute_if_shared, shared) : source;
    arena_free(scratch);
    return result;
}
