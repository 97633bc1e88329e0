/* Decides which values get a buffer, and so which nodes share a kernel.
 *
 * Each anchor first claims the elementwise nodes after it. Then one walk from the outputs back
 * tells each node how its users read it. A node that one group reads once is computed inside that
 * group; views are free and go to all their users; the rest are stored. A group has one result,
 * which follows all its members, so groups cannot form a cycle. */
#include "passes/fuse.h"

#include "ir/position.h"
#include "passes/constants.h"
#include "passes/estimate.h"
#include "passes/uses.h"

enum {
    MAX_MEMBERS = 192,    /* bounds a kernel's size */
    MAX_DEPTH = 128,      /* bounds the recursion that lowers it */
    MAX_REORDERINGS = 10, /* bounds its index arithmetic */
    MAX_EPILOGUE = 48,
    MAX_FUSED_PIECES = 4,
    MAX_REPEATS = 4,
    MUCH_LATER = 64, /* nodes */
};

typedef enum {
    UNREAD,
    IN_ORDER, /* element for element with the group's value */
    PER_ROW,  /* one element for each row of the group's value */
    ONCE,     /* each element about once, in the order that `via` gives */
    REPEATEDLY,
} read_order;

typedef struct {
    read_order order;
    fusion_group *group;
    const ir_node *via;
    int piece; /* if `via` is a concat, each of its operands has an order of its own */
    int depth, reorderings;
    int repeats;    /* the nodes on the way that are computed more than once */
    bool addressed; /* a schedule walks its memory, so it is a buffer or a view of one */
} demand;

typedef struct {
    demand demand;
    bool stored;
    fusion_refusal refusal;
    bool placed;           /* its group stores it as part of a later node */
    const ir_node *anchor; /* whose epilogue it belongs to */
    bool ends_epilogue;
    const expr *row_size; /* of the reduction along last axes that it comes from */
    const fusion_group *last_listed_in;
} node_state;

typedef struct {
    arena *arena;
    const ir_graph *g;
    const node_uses *uses;
    const bool *storable; /* by id: a constant that the executable may hold */
    node_state *states;
    fusion result;
} fuser;

static node_state *state_of(const fuser *f, const ir_node *node)
{
    return &f->states[node->id];
}

static bool keeps_order(const ir_node *node)
{
    return ir_op_family(node->op) == IR_ELEMENTWISE || node->op == IR_RESHAPE;
}

/* Whether a kernel has the value as a literal, and so needs none of its operands. */
static bool is_immediate(const ir_node *node)
{
    return node->op != IR_RESHAPE && ir_splat_value(node);
}

/* ---- Epilogues ---------------------------------------------------------------------------- */

/* The earliest user of the first `count` nodes of an epilogue that is not in it yet. Sets
 * *out_is_only if no other is left. */
static const ir_node *next_user(const fuser *f, const ir_node *const *chain, int count,
                                bool *out_is_only)
{
    const ir_node *earliest = NULL;
    *out_is_only = true;
    for (int i = 0; i < count; i++) {
        const node_list *users = &f->uses[chain[i]->id].users;
        for (size_t u = 0; u < users->count; u++) {
            const ir_node *user = users->items[u];
            if (user->id <= chain[count - 1]->id)
                continue;
            *out_is_only &= !earliest || earliest == user;
            if (!earliest || user->id < earliest->id)
                earliest = user;
        }
    }
    return earliest;
}

/* The epilogue is the longest run of users whose last node alone is needed outside it. */
static void claim_epilogue(fuser *f, const ir_node *anchor)
{
    const ir_node *chain[MAX_EPILOGUE] = {anchor};
    int count = 1, claimed = 1;
    while (count < MAX_EPILOGUE && !f->uses[chain[count - 1]->id].escapes) {
        bool is_only;
        const ir_node *user = next_user(f, chain, count, &is_only);
        if (!user || !keeps_order(user) || user->region != anchor->region ||
            state_of(f, user)->anchor)
            break;
        chain[count++] = user;
        if (is_only && user->op != IR_RESHAPE)
            claimed = count;
    }
    for (int i = 0; i < claimed; i++)
        state_of(f, chain[i])->anchor = anchor;
    state_of(f, chain[claimed - 1])->ends_epilogue = true;
}

/* Whether an anchor could store through `node` in whole vectors. */
static bool keeps_vectors(const ir_node *node)
{
    if (node->op != IR_TRANSPOSE)
        return node->op == IR_RESHAPE;
    const expr *last = node->dims[node->rank - 1];
    return node->perm[node->rank - 1] == node->rank - 1 && expr_is_constant(last) &&
           last->value % 16 == 0;
}

/* The end of an epilogue that is used only to become `node`, or NULL. */
static const ir_node *epilogue_behind(const fuser *f, const ir_node *node, const ir_region *region)
{
    for (int steps = 0; steps < MAX_REORDERINGS; steps++, node = node->inputs[0]) {
        if (!has_one_use(f->uses, node) || node->region != region || node->constant)
            return NULL;
        if (state_of(f, node)->ends_epilogue)
            return node;
        if (!keeps_vectors(node))
            return NULL;
    }
    return NULL;
}

/* ---- Facts that flow forward -------------------------------------------------------------- */

/* The size of a row, if the axes that `node` reduces are the last. */
static const expr *reduced_row_size(const ir_graph *g, const ir_node *node)
{
    const ir_node *x = node->inputs[0];
    int first = __builtin_ctz(node->reduce.axes);
    for (int axis = first; axis < x->rank; axis++)
        if (!(node->reduce.axes >> axis & 1) && !expr_is(x->dims[axis], 1))
            return NULL;
    return expr_product(g->exprs, x->dims + first, x->rank - first);
}

/* The size of a row, if `node` repeats each element along the last axes and no others. */
static const expr *broadcast_row_size(const ir_graph *g, const ir_node *node)
{
    const ir_node *x = node->inputs[0];
    int first = 0;
    while (first < node->rank && x->dims[first] == node->dims[first])
        first++;
    for (int axis = first; axis < node->rank; axis++)
        if (!expr_is(x->dims[axis], 1))
            return NULL;
    return expr_product(g->exprs, node->dims + first, node->rank - first);
}

static void note_facts(fuser *f, const ir_node *node)
{
    node_state *state = state_of(f, node);
    if (node->op == IR_REDUCE)
        state->row_size = reduced_row_size(f->g, node);
    for (int i = 0; i < node->input_count && keeps_order(node) && !state->row_size; i++)
        state->row_size = state_of(f, node->inputs[i])->row_size;
}

/* Whether a kernel can make the value with no more memory than its source has. */
static bool is_expansion(const ir_node *node)
{
    if (ir_splat_value(node))
        return true;
    for (int steps = 0; steps < MAX_DEPTH && ir_is_view(node); steps++, node = node->inputs[0])
        if (node->op == IR_BROADCAST || node->op == IR_WINDOW)
            return true;
    return node->op == IR_IOTA || node->op == IR_DIMS;
}

/* ---- Demands that flow backward ----------------------------------------------------------- */

static void store(fuser *f, const ir_node *node)
{
    state_of(f, ir_storage(node))->stored = true;
}

static void request(fuser *f, const ir_node *node, demand wanted)
{
    demand *known = &state_of(f, node)->demand;
    if (known->order == UNREAD) {
        *known = wanted;
        return;
    }
    if (known->order != wanted.order || known->group != wanted.group || known->via != wanted.via ||
        known->piece != wanted.piece)
        known->order = REPEATEDLY;
    known->addressed |= wanted.addressed;
    known->depth = (int)max_i64(known->depth, wanted.depth);
    known->repeats = (int)max_i64(known->repeats, wanted.repeats);
    known->reorderings = (int)max_i64(known->reorderings, wanted.reorderings);
}

static demand reordered(demand d, read_order order, const ir_node *via)
{
    d.order = d.order == REPEATEDLY ? REPEATEDLY : order;
    d.via = via;
    d.piece = 0;
    d.reorderings++;
    return d;
}

/* Whether the left operand of a matmul is a view whose rows each have one stride. */
static bool has_strided_rows(const ir_graph *g, const ir_node *node)
{
    const expr *axes[WEIR_MAX_RANK] = {0};
    for (int axis = 0; axis < node->rank; axis++)
        axes[axis] = expr_index(g->exprs, "i", node->dims[axis]);
    ir_position at = ir_position_at(g, node, axes);
    const expr *column = axes[node->rank - 1], *base, *stride;

    /* Any view on the way may come to be stored, so each must do. */
    for (int steps = 0; ir_is_view(node); node = node->inputs[0]) {
        at = ir_position_in_operand(g, node, &at);
        if (++steps > MAX_REORDERINGS || !ir_split_linear(g, at.flat, column, &base, &stride) ||
            stride->has_index)
            return false;
    }
    return true;
}

static void request_factors(fuser *f, const ir_node *anchor, fusion_group *group)
{
    const ir_node *left = anchor->inputs[0], *right = anchor->inputs[1];
    demand d = {.order = REPEATEDLY, .group = group, .addressed = true};
    if (anchor->op == IR_CONV || anchor->product.widens || left->constant ||
        !has_strided_rows(f->g, left))
        store(f, left);
    if (anchor->op == IR_CONV || anchor->product.panel)
        store(f, right);
    request(f, left, d);
    request(f, right, d);
    if (anchor->input_count == 3)
        store(f, anchor->inputs[2]);
}

/* Sizes that differ only in name are nearly always equal, so a broadcast between them is taken to
 * repeat nothing. If it does, its operand's work is repeated, which is slower but still right. */
static bool surely_repeats(const ir_node *broadcast)
{
    for (int axis = 0; axis < broadcast->rank; axis++)
        if (expr_is(broadcast->inputs[0]->dims[axis], 1) && !expr_is(broadcast->dims[axis], 1))
            return true;
    return false;
}

static demand through_broadcast(const fuser *f, const ir_node *node, demand d)
{
    const expr *row_size = state_of(f, node->inputs[0])->row_size;
    bool joins_row = d.order == IN_ORDER && row_size &&
                     row_size == broadcast_row_size(f->g, node) &&
                     (d.group->kind == GROUP_MAP || d.group->row_size == row_size);
    if (!joins_row)
        return reordered(d, surely_repeats(node) ? REPEATEDLY : ONCE, node);
    d.group->kind = GROUP_ROW;
    d.group->row_size = row_size;
    d.order = PER_ROW;
    return d;
}

static demand demand_on_operand(const fuser *f, const ir_node *node, int operand, demand d)
{
    switch (node->op) {
    case IR_BROADCAST:
        return through_broadcast(f, node, d);
    case IR_WINDOW: {
        bool overlaps =
            node->dims[node->rank - 1]->value > node->window.stride || node->window.dilation > 1;
        return reordered(d, overlaps ? REPEATEDLY : ONCE, node);
    }
    case IR_PAD:
        return reordered(d, operand == 0 ? ONCE : REPEATEDLY, node);
    case IR_CONCAT:
        d = reordered(d, ONCE, node);
        d.piece = operand;
        return d;
    case IR_GATHER:
        return operand == 0 ? reordered(d, REPEATEDLY, node) : d;
    case IR_REDUCE:
        if (d.order != PER_ROW)
            return reordered(d, ONCE, node);
        d.order = IN_ORDER;
        return d;
    default:
        return keeps_order(node) ? d : reordered(d, ONCE, node);
    }
}

/* Makes `node` part of every group that demands it. */
static void absorb(fuser *f, const ir_node *node)
{
    demand d = state_of(f, node)->demand;
    d.depth++;
    d.repeats += d.order == REPEATEDLY && ir_op_family(node->op) == IR_ELEMENTWISE;
    if (ir_op_family(node->op) == IR_ANCHOR) {
        request_factors(f, node, d.group);
        return;
    }
    if (is_immediate(node))
        return;
    d.group->members.count++; /* a tally until list_members */
    for (int i = 0; i < node->input_count; i++)
        request(f, node->inputs[i], demand_on_operand(f, node, i, d));
}

static bool concat_fuses(const fuser *f, const ir_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (epilogue_behind(f, node->inputs[i], node->region))
            return false;
    return node->input_count <= MAX_FUSED_PIECES;
}

static bool moves_last_axis(const ir_node *node)
{
    int last = node->rank - 1;
    return node->op == IR_TRANSPOSE && node->perm[last] != last && !node->constant &&
           !expr_is(node->dims[last], 1) && !expr_is(node->inputs[0]->dims[last], 1);
}

/* A row group would gather such a value, and what repeats it would do so again and again, where a
 * kernel of its own turns whole squares once. */
static bool is_better_turned_apart(const fuser *f, const ir_node *node)
{
    const demand *d = &state_of(f, node)->demand;
    const node_list *users = &f->uses[node->id].users;
    if (!moves_last_axis(node) || d->addressed)
        return false;
    bool is_repeated = false;
    for (size_t i = 0; i < users->count; i++) {
        const ir_node *user = users->items[i];
        is_repeated |=
            user->op == IR_BROADCAST ? surely_repeats(user) : gather_repeats_lines(f->g, user);
    }
    return is_repeated || (d->group->kind == GROUP_ROW && d->order == IN_ORDER);
}

/* The one operand of an elementwise node that is not a broadcast, or NULL. */
static const ir_node *only_tensor_of(const ir_node *node)
{
    const ir_node *tensor = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const ir_node *x = node->inputs[i];
        if (is_immediate(x) || (x->op == IR_BROADCAST && surely_repeats(x)))
            continue;
        if (tensor || x->constant || (ir_is_view(x) && x->op != IR_RESHAPE))
            return NULL;
        tensor = x;
    }
    return ir_op_family(node->op) == IR_ELEMENTWISE && node->op != IR_COPY ? tensor : NULL;
}

static bool is_used_much_later(const fuser *f, const ir_node *node)
{
    const node_list *users = &f->uses[node->id].users;
    return users->count && users->items[users->count - 1]->id > users->items[0]->id + MUCH_LATER;
}

/* Whether each reader should compute it again from one tensor, which others read too. That is so of
 * one instruction, such as a norm's centring; and of a short chain, such as part of an activation,
 * if both would wait in memory for a gradient. */
static bool is_cheap_to_repeat(const fuser *f, const ir_node *node)
{
    int repeats = state_of(f, node)->demand.repeats, length = 1;
    const ir_node *tensor = only_tensor_of(node);
    for (; tensor && has_one_use(f->uses, tensor) && length < MAX_REPEATS; length++)
        tensor = state_of(f, tensor)->anchor ? NULL : only_tensor_of(tensor);
    if (!tensor || has_one_use(f->uses, tensor) || repeats + length > MAX_REPEATS)
        return false;
    if (length == 1 && (node->op == IR_ADD || node->op == IR_SUB || node->op == IR_MUL))
        return true;
    bool is_within_chain = repeats && has_one_use(f->uses, node);
    return (is_within_chain || is_used_much_later(f, node)) && is_used_much_later(f, tensor);
}

static fusion_refusal unless(bool is_allowed, fusion_refusal refusal)
{
    return is_allowed ? REFUSAL_NONE : refusal;
}

static fusion_refusal refusal_to_absorb(const fuser *f, const ir_node *node)
{
    const node_state *state = state_of(f, node);
    const demand *d = &state->demand;
    if (state->stored)
        return REFUSAL_NEEDS_MEMORY;
    if (state->placed || (state->anchor && !state->ends_epilogue) || node->op == IR_RESHAPE ||
        ir_op_family(node->op) == IR_LEAF || is_immediate(node))
        return REFUSAL_NONE;
    if (state->ends_epilogue)
        return REFUSAL_ENDS_EPILOGUE;
    if (d->depth >= MAX_DEPTH || d->reorderings > MAX_REORDERINGS)
        return REFUSAL_LIMIT;
    if (ir_is_view(node) || node->op == IR_PAD)
        return unless(!is_better_turned_apart(f, node), REFUSAL_LAST_AXIS);
    if (d->order == REPEATEDLY && !is_cheap_to_repeat(f, node))
        return REFUSAL_REPEATED;
    if (d->group->region != node->region)
        return REFUSAL_REGION;
    if (d->group->members.count >= MAX_MEMBERS)
        return REFUSAL_LIMIT;

    switch (node->op) {
    case IR_CONCAT:
        return unless(concat_fuses(f, node), REFUSAL_CONCAT);
    case IR_REDUCE:
        return unless(d->order == PER_ROW ? state->row_size == d->group->row_size
                                          : d->order == IN_ORDER && d->group->kind == GROUP_MAP,
                      REFUSAL_REDUCTION);
    default:
        return unless(node->op != IR_SCATTER && node->op != IR_CUMULATE, REFUSAL_SERIAL);
    }
}

/* ---- Groups ------------------------------------------------------------------------------- */

/* A group that writes `value`, which is the target or one piece of it, at `offset`. */
static void add_group(fuser *f, const ir_node *target, const ir_node *value, const expr *offset)
{
    fusion_group *group = ARENA_NEW(f->arena, fusion_group);
    *group = (fusion_group){.region = target->region, .target = target};
    VEC_PUSH(f->arena, &f->result.groups, group);

    const ir_node *source = offset ? value : keeps_vectors(target) ? target->inputs[0] : NULL;
    const ir_node *end = source ? epilogue_behind(f, source, target->region) : NULL;
    if (end) {
        state_of(f, end)->placed = true;
        value = end;
    }
    for (const ir_node *node = value; end && node != source;) {
        node = f->uses[node->id].users.items[0];
        VEC_PUSH(f->arena, &group->placements, (group_placement){node, NULL});
    }
    if (value != target)
        VEC_PUSH(f->arena, &group->placements, (group_placement){target, offset});

    group->value = value;
    if (end || value == target)
        group->anchor = state_of(f, value)->anchor;
    bool is_serial = value == target && (value->op == IR_SCATTER || value->op == IR_CUMULATE);
    group->kind = group->anchor ? GROUP_ANCHOR : is_serial ? GROUP_SERIAL : GROUP_MAP;

    demand whole = {.order = IN_ORDER, .group = group};
    if (value == target) {
        state_of(f, value)->demand = whole;
        absorb(f, value);
    } else {
        request(f, value, whole);
    }
}

/* Each piece of a concat is written straight into its place, by a kernel of its own. */
static void add_groups(fuser *f, const ir_node *target)
{
    if (target->op != IR_CONCAT) {
        add_group(f, target, target, NULL);
        return;
    }
    const expr *offset = ir_size(f->g, 0);
    for (int i = 0; i < target->input_count; i++) {
        add_group(f, target, target->inputs[i], offset);
        offset = expr_add(f->g->exprs, offset, target->inputs[i]->dims[target->axis]);
    }
}

static void decide(fuser *f, const ir_node *node)
{
    node_state *state = state_of(f, node);
    bool is_structure = ir_op_family(node->op) == IR_STRUCTURE;
    if (is_structure)
        for (int i = 0; i < node->input_count; i++)
            store(f, node->inputs[i]);
    if (!state->stored && state->demand.order == UNREAD)
        return;
    if (state->demand.addressed && (!ir_is_view(node) || is_immediate(node)))
        state->stored = true;

    bool is_weight =
        node->op != IR_RESHAPE && f->storable[node->id] && (state->stored || !is_expansion(node));
    if (is_structure || node->op == IR_INPUT || is_weight) {
        state->stored = true;
        return;
    }
    state->refusal = refusal_to_absorb(f, node);
    state->stored = state->refusal != REFUSAL_NONE;
    (state->stored ? add_groups : absorb)(f, node);
}

static void list_members(fuser *f, fusion_group *group, const ir_node *node)
{
    node_state *state = state_of(f, node);
    if (state->last_listed_in == group)
        return;
    state->last_listed_in = group;
    if (state->stored && node != group->target) {
        VEC_PUSH(f->arena, &group->reads, node);
        return;
    }
    for (int i = 0; i < node->input_count && !is_immediate(node); i++)
        list_members(f, group, node->inputs[i]);
    VEC_PUSH(f->arena, &group->members, node);
    if (state->demand.order == PER_ROW && ir_op_family(node->op) != IR_MOVEMENT)
        VEC_PUSH(f->arena, &group->row_values, node);
}

/* The member that a person would name the kernel after. */
static const char *origin_of(const fusion_group *group)
{
    if (group->anchor)
        return group->anchor->origin;
    for (size_t i = group->members.count; i-- > 0;)
        if (ir_op_family(group->members.items[i]->op) == IR_INDEXED)
            return group->members.items[i]->origin;
    return group->target->origin;
}

fusion fuse(arena *a, const ir_graph *g, double model_bytes)
{
    arena *scratch = arena_new(a);
    fuser f = {.arena = a,
               .g = g,
               .uses = find_uses(scratch, g),
               .storable = find_storable_constants(scratch, g, model_bytes),
               .states = ARENA_ARRAY(scratch, node_state, g->nodes.count)};
    for (size_t id = 0; id < g->nodes.count; id++)
        if (f.uses[id].live)
            note_facts(&f, g->nodes.items[id]);

    /* Of two anchors that meet in a sum, the later takes it, and reads the other's result. */
    for (size_t id = g->nodes.count; id-- > 0;) {
        const ir_node *node = g->nodes.items[id];
        if (f.uses[id].live && ir_op_family(node->op) == IR_ANCHOR && !f.storable[id])
            claim_epilogue(&f, node);
    }

    for (size_t i = 0; i < g->outputs.count; i++)
        store(&f, g->outputs.items[i].value);
    for (size_t id = g->nodes.count; id-- > 0;)
        if (f.uses[id].live)
            decide(&f, g->nodes.items[id]);

    fusion result = {{0}};
    for (size_t i = f.result.groups.count; i-- > 0;) {
        fusion_group *group = f.result.groups.items[i];
        group->members.count = 0;
        list_members(&f, group, group->value);
        group->origin = origin_of(group);
        group->refusal = state_of(&f, group->target)->refusal;
        group->has_stored_weights =
            group->anchor && f.storable[ir_storage(group->anchor->inputs[1])->id];
        VEC_PUSH(a, &result.groups, group);
    }
    arena_free(scratch);
    return result;
}
