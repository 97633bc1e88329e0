/* Loads a vector whose lanes lie in a fixed pattern, such as every other element, as a few whole
 * vectors and permutations of them, which is several times faster than a gather. */
#include "codegen/lower.h"

enum { FEWEST_LANES = 8, MOST_WINDOWS = 4 };

/* Finds offset = base + steps[lane]. */
static const expr *split_pattern(lowering *l, const expr *offset, int64_t *out_steps)
{
    expr_pool *p = l->g->exprs;
    const expr *by_lane = offset->kind == EXPR_SUM ? ir_size(l->g, 0) : offset;
    for (int i = 0; offset->kind == EXPR_SUM && i < offset->count; i++)
        if (lower_is_varying(l, offset->operands[i]))
            by_lane =
                expr_add(p, by_lane, expr_scale(p, offset->operands[i], offset->coefficients[i]));

    map values = {0};
    int64_t *lane = ARENA_NEW(l->k.arena, int64_t);
    map_put_pointer(l->k.arena, &values, l->lanes.lane, lane);
    for (; *lane < l->lanes.count; ++*lane)
        if (!expr_evaluate(by_lane, &values, &out_steps[*lane]))
            return NULL;
    return expr_sub(p, offset, by_lane);
}

/* A vector's worth of memory, and the lanes that take from it. */
typedef struct {
    int64_t start;
    uint32_t takers, used;
    int sources[KIR_MOST_PERMUTED]; /* by lane: its element */
    int users[KIR_MOST_PERMUTED];   /* by element: its lane */
} window;

static window next_window(const int64_t *steps, int lanes, uint32_t left)
{
    window w = {.start = INT64_MAX};
    for (int lane = 0; lane < lanes; lane++)
        if (left >> lane & 1)
            w.start = min_i64(w.start, steps[lane]);
    for (int lane = 0; lane < lanes; lane++) {
        if (!(left >> lane & 1) || (uint64_t)steps[lane] - (uint64_t)w.start >= (uint64_t)lanes)
            continue;
        int element = (int)(steps[lane] - w.start);
        w.sources[lane] = element;
        w.users[element] = lane;
        w.takers |= 1u << lane;
        w.used |= 1u << element;
    }
    return w;
}

kir_value lower_load_pattern(lowering *l, weir_dtype dtype, kir_value memory, const expr *offset,
                             bool read_only)
{
    kir_builder *k = &l->k;
    int lanes = l->lanes.count, count = 0;
    int64_t steps[KIR_MOST_PERMUTED] = {0}, size = (int64_t)dtype_size(dtype);
    bool is_possible = !k->is_for_gpu && lanes >= FEWEST_LANES && lanes <= KIR_MOST_PERMUTED &&
                       size >= (int64_t)sizeof(float); /* narrower masked loads are not native */
    const expr *base = is_possible ? split_pattern(l, offset, steps) : NULL;
    if (!base)
        return KIR_NO_VALUE;

    window windows[MOST_WINDOWS];
    for (uint32_t left = (1u << lanes) - 1; left; left &= ~windows[count++].takers) {
        if (count == MOST_WINDOWS)
            return KIR_NO_VALUE;
        windows[count] = next_window(steps, lanes, left);
        /* An element that two lanes share would need both their masks. */
        if (l->lanes.mask &&
            __builtin_popcount(windows[count].takers) != __builtin_popcount(windows[count].used))
            return KIR_NO_VALUE;
    }

    kir_value result = KIR_NO_VALUE;
    for (const window *w = windows; w < windows + count; w++) {
        kir_value mask = kir_chosen_lanes(k, w->used, lanes);
        if (l->lanes.mask)
            mask = kir_both(k, mask, kir_permute(k, l->lanes.mask, w->users));
        kir_value address =
            lower_address(l, memory, expr_offset(l->g->exprs, base, w->start), size);
        kir_value loaded = kir_load(k, kir_vector(dtype, lanes), address, mask, read_only);
        result = kir_blend(k, w->takers, kir_permute(k, loaded, w->sources), result);
    }
    return result;
}
