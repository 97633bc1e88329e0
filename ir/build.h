/* What the constructors, the rewriter and the verifier share. */
#ifndef WEIR_IR_BUILD_H
#define WEIR_IR_BUILD_H

#include "ir/graph.h"

/* Tensors of expressions fold up to this many elements: enough for any shape or list of pads. */
enum { BUILD_SHAPE_LIMIT = 4 * WEIR_MAX_RANK };

struct ir_interner {
    ir_node poison;
    buffer key;
    VEC(const ir_node *) first_users; /* by the id of its newest operand; not in `nodes` */
    map nodes;                        /* key -> the latest such node */
    map checks;                       /* relation and operands -> the latest such check */
    map named_dims;                   /* name -> symbol */
    map symbols;                      /* symbol -> its build_symbol */
    map in_scope; /* region and expression, once the one is known to see the other */
    uint32_t symbol_count;
};

/* A symbol that gets its value during a run. */
typedef struct build_symbol {
    const ir_node *definition; /* NULL while its loop is open */
    const ir_region *scope;
} build_symbol;

/* ---- Nodes -------------------------------------------------------------------------------- */

/* Checks the sizes of `draft`, folds it if possible, and otherwise interns it. Its arrays are
 * copied, and the graph fills in its id, constness, region and origin. */
const ir_node *build_node(ir_graph *g, ir_node draft);

/* The same, with no folding. */
const ir_node *build_unfolded(ir_graph *g, ir_node draft);

/* Adds a copy of `draft` to the current region, with no checks and no search for an equal node. */
ir_node *build_append(ir_graph *g, const ir_node *draft);

/* Appends what tells apart nodes that have the same op, inputs and expressions, and are neither
 * inputs nor structure. A `const` of more than IR_FOLD_LIMIT elements is known by its address. */
void build_add_attributes(buffer *key, const ir_node *node);

/* Whether such a node is never folded, deduplicated or constant. */
static inline bool build_is_unique(ir_op op)
{
    return op == IR_INPUT || op == IR_COPY || op == IR_SURROGATE ||
           ir_op_family(op) == IR_STRUCTURE;
}

/* What `draft` folds to, or NULL. */
const ir_node *build_fold(ir_graph *g, const ir_node *draft);

/* `element` in every place. */
const ir_node *build_splat(ir_graph *g, weir_dtype dtype, const void *element, int rank,
                           const expr *const *dims);

/* As ir_known_integers, but only for a small tensor that takes little work. */
const expr *const *build_known_shape(ir_graph *g, const ir_node *node);

/* What `draft` comes to if it computes on tensors of expressions, or NULL. */
const ir_node *build_fold_shape(ir_graph *g, const ir_node *draft);

/* Writes the elements of `draft`, whose inputs are constant. False if that fails the graph. */
bool build_evaluate(ir_graph *g, const ir_node *draft, void *out_data);

/* A `const` with the dims of `like`, which is in no graph: an input for build_evaluate. */
ir_node build_loose_const(const ir_node *like, weir_dtype dtype, const void *data);

/* Whether every dim and attribute is a number. */
bool build_is_fixed(const ir_node *node);

/* The number of elements, or -1 if a dim is not fixed. */
int64_t build_fixed_count(const ir_node *node);

/* ---- Checks: each returns false if the graph has failed, now or earlier --------------------- */

/* That the current region may use `nodes`. */
bool build_accepts(ir_graph *g, const ir_node *const *nodes, int count);

/* That the current region knows each symbol of `e`, and no arithmetic has overflowed. */
bool build_accepts_expr(ir_graph *g, const expr *e);

bool build_accepts_rank(ir_graph *g, int rank);
bool build_accepts_type(ir_graph *g, const ir_node *draft);
bool build_accepts_axis(ir_graph *g, const ir_node *x, int axis, const char *action);

/* That the rank is allowed, and that no dim is negative, at run time if need be. */
bool build_accepts_dims(ir_graph *g, int rank, const expr *const *dims);

/* `x` with `dims`, which must equal its own. A mismatch reads "cannot <action> <other> and <x>". */
const ir_node *build_conform(ir_graph *g, const ir_node *x, const expr *const *dims,
                             const char *action, const ir_node *other);

/* The number of places for a window of `extent` in `size`, at least 0. */
const expr *build_window_count(ir_graph *g, const expr *size, const expr *extent, int64_t stride);

/* ---- Calls -------------------------------------------------------------------------------- */

/* That the attributes are well formed, with distinct names. */
bool build_accepts_callee(ir_graph *g, const ir_callee *callee);

/* Appends what tells callees apart. */
void build_add_callee(buffer *key, const ir_callee *callee);

/* With all that it points to, and its attributes aligned. */
const ir_callee *build_copy_callee(arena *a, const ir_callee *callee);

/* ---- Regions ------------------------------------------------------------------------------ */

/* Whether `inner` is `outer` or lies within it. */
bool build_encloses(const ir_region *outer, const ir_region *inner);

/* These are the constructors of ir/graph.h, but define the symbols that a rewritten graph's source
 * used. Given NULL for those, they make new ones. */
const expr *build_bind(ir_graph *g, const ir_node *value, const expr *symbol);

/* Whether a region around the check's own came to ask for the same. */
bool build_is_checked_outside(const ir_graph *g, const ir_check *check);
ir_region *build_begin_loop(ir_graph *g, const expr *iteration);
const ir_node *build_carry(ir_graph *g, const ir_node *initial, uint32_t varying_axes,
                           const expr *const *kept_dims);
void build_end_loop(ir_graph *g, const expr *trip_count, bool conditional,
                    const ir_node *const *values, int stacked_count, const expr *iterations_run,
                    const ir_node **out_results);

/* `regions` and `values` are indexed by the condition. */
void build_if(ir_graph *g, const ir_node *condition, const ir_region *const regions[2],
              const ir_node *const *const values[2], int count, const ir_node *const *kept_results,
              const ir_node **out_results);

/* The number of `result` nodes that follow `node`. */
static inline int build_result_count(const ir_node *node)
{
    if (node->op == IR_CALL)
        return node->call.result_count;
    if (node->op == IR_IF)
        return (node->input_count - 1) / 2;
    return node->op == IR_LOOP ? node->input_count - node->control.carried_count : 0;
}

/* An empty graph that uses `pool` itself. */
ir_graph *build_graph(arena *shared, expr_pool *pool);

static inline const ir_node *build_poison(const ir_graph *g)
{
    return &g->interner->poison;
}

#define BUILD_INVALID(g, ...) ir_fail(g, WEIR_INVALID_ARGUMENT, __VA_ARGS__)

#endif
