/* A graph seen as its source nodes, any run of which can be cut out as a graph of its own. */
#ifndef WEIR_TOOLS_MODEL_DEBUG_OUTLINE_H
#define WEIR_TOOLS_MODEL_DEBUG_OUTLINE_H

#include "codegen/options.h"
#include "ir/rewrite.h"
#include "ir/schedule.h"

#include <weir/model.h>

typedef struct product {
    const char *name;
    const ir_node *value;
    weir_tensor *reference; /* may be NULL */
    bool is_alias;          /* of an earlier unit's */
} product;

typedef VEC(product) product_list;

/* One import of a source node. What it computes is whatever lies between its products and those of
 * earlier units. */
typedef struct unit {
    uint32_t number; /* from 1, in the file's order */
    const char *origin;
    const ir_region *region;
    product_list products;
    const ir_name *names, *names_end; /* all that it gave, weights too */
} unit;

/* The units of one region. The last stands for its owner, and its products are what it yields. */
typedef VEC(const unit *) unit_list;

typedef struct node_facts {
    const unit *owner;   /* whose product it first is; NULL if each user must compute it */
    const ir_name *name; /* the first that it was given; may be NULL */
    uint32_t last_user;  /* a unit's number */
    uint32_t visit;
} node_facts;

typedef struct outline {
    arena *arena;
    const ir_graph *graph;
    const weir_options *options;
    ir_schedule schedule;
    ir_rewriter *copier;
    node_facts *nodes;    /* by id */
    unit_list *regions;   /* see outline_units */
    weir_tensor **inputs; /* by id, and borrowed */

    /* The same, and each reference that can stand in for its value. */
    weir_tensor **trusted;
    size_t trusted_count, matched_count; /* of the references */

    map sizes;  /* as for expr_evaluate */
    map givers; /* of each symbol: the number of the first unit after which its size is known */
    uint32_t visit_count;
} outline;

/* For a graph that keeps its names, and inputs that fit it. */
outline *outline_new(arena *a, ir_graph *g, const weir_options *options, weir_tensor *const *inputs,
                     const weir_feed *references, size_t reference_count);

static inline const unit_list *outline_units(const outline *o, const ir_region *region)
{
    return &o->regions[region ? region->id + 1 : 0];
}

void outline_set_size(outline *o, const expr *symbol, int64_t size, uint32_t giver);

/* Learns the symbols among the dims of `node`. `tensor` is NULL while only planning. */
void outline_learn_sizes(outline *o, const ir_node *node, const weir_tensor *tensor,
                         uint32_t giver);

/* ---- cut.c -------------------------------------------------------------------------------- */

typedef struct cut_request {
    const unit *first; /* it and later units are computed; earlier ones' values may be inputs */
    const product *products;
    size_t product_count;
    weir_tensor *const *known; /* by id: the values that are at hand. NULL stands for all */

    bool isolates;               /* no unit's product can be fused with its users */
    bool trusts;                 /* those users read its reference instead, if that is trusted */
    const expr *size;            /* if set, one more output */
    const ir_check_list *checks; /* if set, made too */
} cut_request;

/* For one unit, whose products read each other just as they do in an isolating, trusting cut. */
static inline cut_request cut_request_of(const unit *u, weir_tensor *const *known)
{
    bool has_several = u->products.count > 1;
    return (cut_request){u,     u->products.items, u->products.count,
                         known, has_several,       .trusts = has_several};
}

/* Either a value, or an empty tensor that carries a size. */
typedef struct cut_input {
    const ir_node *value;
    const expr *symbol;
    bool is_reference;
} cut_input;

typedef struct cut {
    ir_graph *graph; /* may have failed */
    VEC(cut_input) inputs;
    ir_node_list nodes; /* of the model, in order, less those in the regions of others */
    bool is_random;
} cut;

/* Takes time in proportion to the cut, not to the model. */
cut *cut_make(arena *a, outline *o, const cut_request *request);

/* The values that such a cut would take as inputs. */
ir_node_list cut_find_needs(arena *a, outline *o, const cut_request *request);

/* The arena holds a reference to each. */
weir_tensor **cut_feed(arena *a, const outline *o, const cut *c, weir_tensor *const *known);

/* NULLs. The arena releases whatever is there at its end. */
weir_tensor **tensors_new(arena *a, size_t count);

/* Retains `tensor`, which may be NULL, and releases what was there. */
void tensor_put(weir_tensor **place, weir_tensor *tensor);

#endif
