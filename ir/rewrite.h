/* Copies a graph through the constructors. Every pass is such a copy, so there are no use lists,
 * and dead code drops out. */
#ifndef WEIR_IR_REWRITE_H
#define WEIR_IR_REWRITE_H

#include "ir/graph.h"

typedef struct ir_rewriter {
    const ir_graph *source;
    ir_graph *g;          /* the copy, with the region and origin of the node being visited */
    const uint32_t *uses; /* by source id: how many live operands and outputs name the node */
    void *context;
} ir_rewriter;

/* Returns what `node` of the source becomes, given what its inputs became, or NULL for a plain
 * copy. The result has the same type and dims. Not called for inputs or structure nodes, except a
 * `call` with one result, for which it returns what that becomes. */
typedef const ir_node *ir_visitor(ir_rewriter *r, const ir_node *node,
                                  const ir_node *const *inputs);

/* A copy of the live part of `source` that shares its `shared` arena and pool. A NULL `visit`
 * copies plainly. Every symbol keeps its meaning, so the source's expressions hold in the copy.
 * An error sticks to the copy. */
ir_graph *ir_rewrite(const ir_graph *source, ir_visitor *visit, void *context);

/* A copy in `shared` that only reads `source`, and borrows its constants, texts and expressions.
 * `sizes` maps input symbols (by address) to the int64_t that each is fixed at; it may be NULL.
 * A `bind`, `if` or empty `loop` whose outcome is known folds away; the rest get new symbols. */
ir_graph *ir_clone(arena *shared, const ir_graph *source, const map *sizes);

/* The same, where `symbols` maps input symbols to the new symbols that stand for them. */
ir_graph *ir_clone_renaming(arena *shared, const ir_graph *source, const map *symbols);

/* How a region is built again. */
typedef struct ir_replay_plan {
    const map *stand_ins;  /* by address: for each carried value, and for any from outside */
    const expr *iteration; /* for that of a loop */
    ir_visitor *visit;     /* optional; `uses` is NULL */
    void *context;
} ir_replay_plan;

/* Builds the contents of a finished branch or loop body again, in the current region of its own
 * graph, and replaces each of `values` with what it became. */
void ir_replay(ir_graph *g, const ir_region *region, ir_replay_plan plan, const ir_node **values,
               int count);

/* What an earlier node, or an expression, of the source became. */
const ir_node *ir_mapped(const ir_rewriter *r, const ir_node *node);
const expr *ir_mapped_expr(ir_rewriter *r, const expr *e);

/* `like`'s op and attributes applied to other inputs. `like` and the inputs all belong to `g`;
 * dims that are attributes (of a reshape, broadcast or slice) stay as they are. */
const ir_node *ir_rebuild(ir_graph *g, const ir_node *like, const ir_node *const *inputs);

/* The plain copy of the source node being visited. */
const ir_node *ir_copy_node(ir_rewriter *r, const ir_node *node, const ir_node *const *inputs);

/* ---- Copying parts, as ir_clone copies the whole ------------------------------------------- */

/* Reads `source` once, after which each part costs only its own size. */
ir_rewriter *ir_copier_new(arena *a, const ir_graph *source);

/* Starts a part in `g`, whose pool is a child of the source's. `scratch` must last till its end. */
void ir_copier_begin(ir_rewriter *r, arena *scratch, ir_graph *g);

/* Say what stands for a node or a symbol of the source. */
void ir_copier_set(ir_rewriter *r, const ir_node *node, const ir_node *copy);
void ir_copier_replace(ir_rewriter *r, const expr *symbol, const expr *value);

/* Copy to the top level what has all its operands in the part. A node brings its regions. */
void ir_copier_node(ir_rewriter *r, const ir_node *node);
void ir_copier_check(ir_rewriter *r, const ir_check *check);

#endif
