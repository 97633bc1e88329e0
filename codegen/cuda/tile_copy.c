/* Brings a factor's tile into shared memory, in the widest pieces that its layout allows. */
#include "codegen/cuda/tile.h"

#include "codegen/math.h"

enum { MAX_UNROLLED_COPIES = 8 };

factor_tile tile_layout(factor_side side, weir_dtype dtype, int lines, int depth,
                        bool is_depth_last)
{
    int pitch = is_depth_last ? depth + GPU_VECTOR_BYTES / (int)dtype_size(dtype) : lines + 8;
    return (factor_tile){side, dtype, lines, depth, is_depth_last, pitch, 1};
}

static const expr *line_count(const ir_graph *g, const ir_node *anchor, factor_side side)
{
    product_shape shape = product_shape_of(g, anchor);
    return side == FACTOR_LEFT ? shape.rows : shape.columns;
}

/* Its node is one with a buffer. */
static factor locate(lowering *l, const ir_node *anchor, factor_side side, const expr *batch,
                     const expr *line, const expr *term)
{
    const expr *zero = ir_size(l->g, 0);
    ir_position result = product_result_at(l->g, anchor, batch, side == FACTOR_LEFT ? line : zero,
                                           side == FACTOR_LEFT ? zero : line);
    factor f = factor_of(l->g, anchor, side, result.axes, term);
    f.node = lower_resolve_view(l, f.node, &f.at);
    return f;
}

/* Whether the factor lies in aligned runs of `width`, along its depth or else along its lines. A
 * width of 1 asks only whether neighbours are adjacent. */
static bool has_runs(lowering *l, const ir_node *anchor, factor_side side, bool along_depth,
                     int width)
{
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    product_shape shape = product_shape_of(g, anchor);
    const expr *extents[] = {line_count(g, anchor, side), shape.depth}, *size = ir_size(g, width);
    const expr *indices[] = {expr_index(p, "line", extents[0]), expr_index(p, "term", extents[1])};
    const expr *moving = indices[along_depth];
    if (!expr_is(expr_mod(p, extents[along_depth], size), 0))
        return false;
    if (width > 1) {
        const expr *run = expr_index(p, "run", expr_div(p, extents[along_depth], size));
        moving = expr_index(p, "within", size);
        indices[along_depth] = expr_add(p, expr_scale(p, run, width), moving);
    }

    factor f = locate(l, anchor, side, expr_index(p, "batch", shape.batch), indices[0], indices[1]);
    for (int i = 0; i < f.bound_count; i++)
        if (expr_contains(f.bounds[i].index, moving))
            return false;
    const expr *base, *stride;
    return ir_split_linear(g, f.at.flat, moving, &base, &stride) && expr_is(stride, 1) &&
           expr_is(expr_mod(p, base, size), 0);
}

factor_tile tile_for_factor(gpu_kernel *c, const ir_node *anchor, factor_side side, int lines,
                            int depth)
{
    lowering *l = &c->l;
    const int widths[] = {GPU_VECTOR_BYTES / (int)dtype_size(anchor->dtype), 1};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        for (int along_depth = 1; along_depth >= 0; along_depth--) {
            if (!has_runs(l, anchor, side, along_depth, widths[i]))
                continue;
            factor_tile tile = tile_layout(side, anchor->dtype, lines, depth, along_depth);
            tile.copy_width = widths[i];
            return tile;
        }
    }
    return tile_layout(side, anchor->dtype, lines, depth, true);
}

typedef struct {
    const factor_tile *tile;
    const tile_place *place;
    const expr *first_term;
    kir_value memory;
} tile_copier;

static void move_piece(kir_builder *k, const factor_tile *tile, kir_value to, kir_value from,
                       kir_value is_real)
{
    int bytes = tile->copy_width * (int)dtype_size(tile->dtype);
    if (bytes == 4 || bytes == GPU_VECTOR_BYTES) {
        kir_copy(k, to, from, bytes, is_real);
        return;
    }
    kir_type type = kir_vector(math_memory_dtype(tile->dtype), 1);
    kir_store(k, to, kir_load(k, type, from, is_real, true), KIR_NO_VALUE);
}

static void copy_piece(gpu_kernel *c, const tile_copier *copier, const expr *piece)
{
    lowering *l = &c->l;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    const factor_tile *tile = copier->tile;
    const ir_node *anchor = copier->place->anchor;
    int last = tile->is_depth_last; /* of these pairs, which are for lines and then depth */
    int sizes[] = {tile->lines, tile->depth}, widths[] = {1, 1};
    widths[last] = tile->copy_width;
    const expr *firsts[] = {copier->place->first[tile->side], copier->first_term};
    const expr *extents[] = {line_count(g, anchor, tile->side), product_shape_of(g, anchor).depth};
    const expr *across = ir_size(g, sizes[last] / widths[last]), *within[2], *runs[2];
    within[last] = expr_mod(p, piece, across);
    within[!last] = expr_div(p, piece, across);
    for (int i = 0; i < 2; i++) {
        runs[i] = expr_add(p, expr_div(p, firsts[i], ir_size(g, widths[i])), within[i]);
        extents[i] = expr_div(p, extents[i], ir_size(g, widths[i]));
    }

    const expr *line = lower_named(l, gpu_clamped(c, runs[0], extents[0], NULL), extents[0]);
    kir_value is_real = lower_within(l, runs[1], extents[1]);
    const expr *term = lower_named(l, runs[1], extents[1]); /* which it is, wherever it is read */
    factor f = locate(l, anchor, tile->side, copier->place->batch, expr_scale(p, line, widths[0]),
                      expr_scale(p, term, widths[1]));
    is_real = kir_both(&l->k, is_real, factor_is_real(l, &f));

    int64_t size = (int64_t)dtype_size(tile->dtype);
    kir_value from = lower_address(l, lower_buffer(l, f.node), f.at.flat, size);
    const expr *offset = expr_add(p, expr_scale(p, within[!last], tile->pitch),
                                  expr_scale(p, within[last], widths[last]));
    if (copier->memory)
        move_piece(&l->k, tile, lower_address(l, copier->memory, offset, size), from, is_real);
}

void tile_copy(gpu_kernel *c, const factor_tile *tile, const tile_place *place,
               const expr *first_term, kir_value memory)
{
    lowering *l = &c->l;
    tile_copier copier = {tile, place, first_term, memory};
    int count = tile->lines * tile->depth / tile->copy_width;
    const expr *limit = ir_size(l->g, count);
    if (count <= MAX_UNROLLED_COPIES * c->thread_count) {
        for (int first = 0; first < count; first += c->thread_count) {
            const expr *piece = expr_offset(l->g->exprs, c->thread, first);
            kir_value exists = lower_within(l, piece, limit);
            gpu_begin_if(c, exists);
            copy_piece(c, &copier, piece);
            gpu_end_if(c, exists);
        }
    } else if (memory) {
        kir_value first = lower_index(l, c->thread);
        kir_value piece = kir_for(&l->k, first, kir_i64(&l->k, count), c->thread_count);
        copy_piece(c, &copier, lower_symbol(l, piece, limit));
        kir_end(&l->k);
    }
}
