/* Emits the kernel IR for one element, or one vector of elements, of a fusion group.
 *
 * This is the only place where code generation knows what an op means. Schedules build loops
 * around it. Lanes live in the index: a unit stride gives a vector load, a stride of zero a scalar,
 * and anything else a permutation or a gather. */
#ifndef WEIR_CODEGEN_LOWER_H
#define WEIR_CODEGEN_LOWER_H

#include "ir/kernel.h"
#include "ir/position.h"
#include "passes/task.h"

/* The vector being computed. At least one of its lanes is on. */
typedef struct lane_state {
    int count;
    const expr *lane; /* the symbol for the lane's number */
    kir_value mask;   /* KIR_NO_VALUE if every lane is on */
    struct {
        kir_value mask;
        int count;
    } tail; /* if this is the mask, just the first `count` lanes are on */
} lane_state;

/* A member that one pass over a row keeps in scratch for the passes after it. */
typedef struct row_cache {
    kir_value memory;
    const expr *start; /* the flat position of its first element */
    bool filled;
} row_cache;

typedef struct lowering lowering;
struct lowering {
    kir_builder k;
    const ir_graph *g;
    const fusion_group *group;
    task task;
    lane_state lanes;
    int64_t store_ahead; /* if not 0, each vector stored fetches the memory this many bytes on */
    /* A reduction, or an anchor that is not pinned, is a loop, so the schedule emits it. */
    kir_value (*reduce)(lowering *l, const ir_node *node, const ir_position *at);
    map pinned;     /* node -> the kir_value that it has wherever it is asked for */
    map caches;     /* node -> row_cache */
    map values;     /* node and flat position -> kir_value */
    map indices;    /* expression -> kir_value */
    map dims;       /* expression -> its number among the kernel's dims */
    map expansions; /* symbol -> the same, in terms of a lane */
    map varying;    /* expression -> bool */
};

void lower_begin(lowering *l, arena *a, const ir_graph *g, const fusion_group *group,
                 const char *name);

/* ---- Indices ------------------------------------------------------------------------------ */

/* A symbol for an i64, or a vector of them, that lies in [0, limit). */
const expr *lower_symbol(lowering *l, kir_value value, const expr *limit);

/* `e` as a plain symbol, which the caller knows is in [0, limit). */
const expr *lower_named(lowering *l, const expr *e, const expr *limit);

/* Splits `flat` into a plain symbol for each dim, so that inner loops see no division. */
void lower_split_index(lowering *l, const expr *flat, const expr *const *dims, int count,
                       const expr **out_axes);

/* Starts computing vector number `vector` of an axis of `extent`, and returns the index along
 * that axis. If `partial`, lanes past the end are off. The caller restores l->lanes. */
const expr *lower_enter_lanes(lowering *l, const expr *extent, kir_value vector, int lanes,
                              bool partial);

/* An i64, or a vector of them. What uses no index is worked out by the runtime. */
kir_value lower_index(lowering *l, const expr *e);

/* `e` with each vector's index spelled out as a multiple of its width plus the lane. */
const expr *lower_expand(lowering *l, const expr *e);

/* Whether lanes may differ in an expanded expression, or in a position. */
bool lower_is_varying(lowering *l, const expr *e);
bool lower_position_is_varying(lowering *l, const ir_node *node, const ir_position *at);

/* Whether 0 <= index < limit; KIR_NO_VALUE if it must be. */
kir_value lower_within(lowering *l, const expr *index, const expr *limit);

/* ---- Memory ------------------------------------------------------------------------------- */

/* The buffer of the group's target or one of its reads; otherwise KIR_NO_VALUE. */
kir_value lower_buffer(lowering *l, const ir_node *node);

/* Sets aside `bytes` of scratch and returns their address. */
kir_value lower_scratch(lowering *l, const expr *bytes);

/* `memory`, moved by `index` steps of `bytes`. */
kir_value lower_address(lowering *l, kir_value memory, const expr *index, int64_t bytes);

kir_value lower_load(lowering *l, weir_dtype dtype, kir_value memory, const expr *offset,
                     bool read_only);
void lower_store(lowering *l, weir_dtype dtype, kir_value memory, const expr *offset, kir_value x);

/* Stores in the buffer of the group's target. */
void lower_store_target(lowering *l, const expr *offset, kir_value x);

/* For lower_load: of a type in memory, at an expanded offset. KIR_NO_VALUE if it needs a gather. */
kir_value lower_load_pattern(lowering *l, weir_dtype dtype, kir_value memory, const expr *offset,
                             bool read_only);

/* Follows views down to a buffer, which it returns, and moves *at to the same element of it. */
const ir_node *lower_resolve_view(lowering *l, const ir_node *node, ir_position *at);

/* ---- Values ------------------------------------------------------------------------------- */

/* A scalar if every lane has the same value. */
kir_value lower_value_at(lowering *l, const ir_node *node, const ir_position *at);

/* The same where `condition` holds. Elsewhere it is zero, and no memory is touched. */
kir_value lower_value_where(lowering *l, kir_value condition, const ir_node *node,
                            const ir_position *at);

/* Makes `value` the answer for `node` at any position. */
void lower_pin(lowering *l, const ir_node *node, kir_value value);

/* Computes the group's value at a position, and stores it in its place in the target. */
void lower_result_at(lowering *l, const ir_position *at);

/* The index that a gather's or scatter's operand holds, counted from the start of an axis of
 * `size`. The kernel faults if it is out of range. */
const expr *lower_checked_index(lowering *l, const ir_node *user, const ir_position *at,
                                const expr *size);

/* Combines the lanes of `x` into a scalar. */
kir_value lower_across_lanes(lowering *l, ir_op combine, kir_value x);

/* The value remembered under a key, if it is still in scope. */
kir_value lower_recall(const lowering *l, const map *m, const void *key, size_t key_bytes);
kir_value lower_remember(lowering *l, map *m, const void *key, size_t key_bytes, kir_value value);

#endif
