/* Where a matrix product's operands come from and its results go. */
#include "codegen/cpu/product.h"

#include "codegen/cpu/dots.h"
#include "codegen/cpu/taps.h"
#include "passes/layout.h"

ir_position product_position(const product *s, const ir_node *node, const expr *batch,
                             const expr *row, const expr *column)
{
    const ir_graph *g = s->c->l.g;
    const expr *axes[WEIR_MAX_RANK];
    ir_unflatten(g, batch, node->dims, node->rank - 2, axes);
    axes[node->rank - 2] = row;
    axes[node->rank - 1] = column;
    return ir_position_at(g, node, axes);
}

const expr *product_stride(const product *s, const ir_node *view, int axis)
{
    lowering *l = &s->c->l;
    const expr *axes[WEIR_MAX_RANK] = {0}, *base, *stride;
    for (int i = 0; i < view->rank; i++)
        axes[i] = expr_index(l->g->exprs, "i", view->dims[i]);
    ir_position at = ir_position_at(l->g, view, axes);
    lower_resolve_view(l, view, &at);
    if (view->dims[axis]->high <= 1)
        return ir_size(l->g, 0);
    return ir_split_linear(l->g, at.flat, axes[axis], &base, &stride) && !stride->has_index ? stride
                                                                                            : NULL;
}

static void describe_matmul(product *s)
{
    lowering *l = &s->c->l;
    const ir_node *anchor = s->anchor;
    int rank = anchor->rank;
    s->batches = expr_product(l->g->exprs, anchor->dims, rank - 2);
    s->m = anchor->dims[rank - 2];
    s->n = anchor->dims[rank - 1];
    s->runs = 1;
    s->run_length = anchor->inputs[0]->dims[rank - 1];
    bool has_rows_in_scratch = l->group->kind == GROUP_ATTENTION && anchor == l->group->anchor;
    s->run_stride =
        has_rows_in_scratch ? ir_size(l->g, 1) : product_stride(s, anchor->inputs[0], rank - 1);
    if (anchor->product.widens)
        s->run_length = anchor->inputs[1]->dims[rank - 1];
}

enum { WIDE_DILATION = 4 };

static bool reads_zeros(const ir_conv_axis *slide)
{
    return slide->low->high > 0 || slide->high->high > 0 || slide->input_dilation > 1;
}

static void describe_conv(product *s)
{
    lowering *l = &s->c->l;
    const ir_graph *g = l->g;
    const ir_node *conv = s->anchor, *panels = conv->inputs[1];
    int spatial = conv->rank - 2;
    s->batches = ir_size(g, conv->product.groups);
    s->m = expr_product(g->exprs, conv->dims, conv->rank - 1);
    s->n = expr_div(g->exprs, conv->dims[conv->rank - 1], s->batches);
    s->run_length = panels->dims[panels->rank - 2];
    s->run_stride = ir_size(g, 1);

    /* Along the last axis, taps that are never in padding are neighbours in memory: one run. */
    s->tap_axes = spatial;
    const ir_conv_axis *last = &conv->product.axes[spatial - 1];
    if (conv->product.groups == 1 && last->dilation == 1 && !reads_zeros(last)) {
        s->tap_axes--;
        s->run_length = expr_scale(g->exprs, s->run_length, last->taps);
    }
    s->runs = cpu_tap_count(conv, s->tap_axes);

    for (int axis = 0; axis < spatial; axis++) {
        const ir_conv_axis *slide = &conv->product.axes[axis];
        if (reads_zeros(slide) && !s->zeros)
            s->zeros = cpu_zeros(s->c, s->run_length->value * s->element_bytes);
        s->is_often_padding |= slide->dilation >= WIDE_DILATION && slide->low->high > 0;
    }
}

product product_describe_anchor(cpu_kernel *c, const ir_node *anchor)
{
    product s = {.c = c, .anchor = anchor, .element_bytes = (int64_t)dtype_size(anchor->dtype)};
    s.vector = kir_vector(anchor->dtype, c->target->vector_bytes / (int)s.element_bytes);
    if (anchor->op == IR_CONV)
        describe_conv(&s);
    else
        describe_matmul(&s);

    layout_options layout = cpu_layout(c->target);
    s.width = anchor->product.panel ? anchor->product.panel
                                    : layout_panel_width(&layout, anchor->dtype, s.n);
    s.panels = expr_ceil_div(c->l.g->exprs, s.n, ir_size(c->l.g, s.width));
    return s;
}

/* ---- The left operand --------------------------------------------------------------------- */

static int64_t left_bytes(const product *s)
{
    return (int64_t)dtype_size(s->anchor->inputs[0]->dtype);
}

typedef struct {
    const product *s;
    const expr *start; /* of the run, from the tap's pixel */
    kir_value entries;
} row_locator;

static void locate_run(cpu_kernel *c, const conv_tap *tap, void *context)
{
    const row_locator *locator = context;
    const product *s = locator->s;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    kir_value offset = lower_index(l, expr_add(l->g->exprs, tap->offset, locator->start));
    kir_value run =
        kir_advance(k, lower_buffer(l, ir_storage(s->anchor->inputs[0])), offset, left_bytes(s));
    if (tap->is_inside)
        run = kir_select(k, tap->is_inside, run, s->zeros);
    kir_value entry = lower_address(l, locator->entries, tap->number, KIR_POINTER_BYTES);
    kir_store(k, entry, run, KIR_NO_VALUE);
}

static void locate_pixel(const product *s, const expr *batch, const expr *const *pixel,
                         kir_value entries)
{
    expr_pool *p = s->c->l.g->exprs;
    const ir_node *anchor = s->anchor, *left = anchor->inputs[0];
    const expr *channels = expr_scale(p, s->run_length, ir_depth_step(anchor));
    row_locator locator = {s, expr_mul(p, batch, channels), entries};
    if (s->tap_axes < anchor->rank - 2) {
        const ir_conv_axis *last = &anchor->product.axes[s->tap_axes];
        const expr *column =
            expr_sub(p, expr_scale(p, pixel[s->tap_axes + 1], last->stride), last->low);
        locator.start = expr_mul(p, column, left->dims[left->rank - 1]);
    }
    cpu_for_each_tap(s->c, anchor, pixel, s->tap_axes, locate_run, &locator);
}

void product_locate_row(const product *s, const expr *batch, const expr *row, kir_value entries)
{
    lowering *l = &s->c->l;
    const ir_node *anchor = s->anchor, *left = anchor->inputs[0];
    if (anchor->op == IR_MATMUL) {
        ir_position at = product_position(s, left, batch, row, ir_size(l->g, 0));
        kir_value memory = lower_buffer(l, lower_resolve_view(l, left, &at));
        kir_store(&l->k, entries, lower_address(l, memory, at.flat, left_bytes(s)), KIR_NO_VALUE);
        return;
    }
    const expr *pixel[WEIR_MAX_RANK];
    lower_split_index(l, row, anchor->dims, anchor->rank - 1, pixel);
    locate_pixel(s, batch, pixel, entries);
}

/* A line of the image at a time, which takes the divisions out of the inner loop. */
static void locate_lines(const product *s, const expr *batch, const expr *first, const expr *count,
                         kir_value table)
{
    lowering *l = &s->c->l;
    expr_pool *p = l->g->exprs;
    const ir_node *conv = s->anchor;
    int axis = conv->rank - 2;
    const expr *width = conv->dims[axis], *end = expr_add(p, first, count), *pixel[WEIR_MAX_RANK];
    const expr *line = cpu_for_range(s->c, expr_div(p, first, width), expr_ceil_div(p, end, width),
                                     expr_product(p, conv->dims, axis));
    lower_split_index(l, line, conv->dims, axis, pixel);
    const expr *before = expr_mul(p, line, width);
    pixel[axis] = cpu_for_range(s->c, expr_max(p, expr_sub(p, first, before), ir_size(l->g, 0)),
                                expr_min(p, expr_sub(p, end, before), width), width);
    const expr *i = expr_sub(p, expr_add(p, before, pixel[axis]), first);
    locate_pixel(s, batch, pixel, lower_address(l, table, i, s->runs * KIR_POINTER_BYTES));
    kir_end(&l->k);
    kir_end(&l->k);
}

void product_locate_rows(const product *s, const expr *batch, const expr *first, const expr *count,
                         const expr *padded_count, kir_value table)
{
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    if (s->anchor->op == IR_CONV) {
        locate_lines(s, batch, first, count, table);
    } else {
        const expr *i = cpu_for_range(s->c, ir_size(l->g, 0), count, s->m);
        product_locate_row(s, batch, lower_named(l, expr_add(p, first, i), s->m),
                           lower_address(l, table, i, KIR_POINTER_BYTES));
        kir_end(k);
    }
    kir_value start = lower_index(l, expr_scale(p, count, s->runs));
    kir_value i = kir_for(k, start, lower_index(l, expr_scale(p, padded_count, s->runs)), 1);
    kir_value entry = kir_advance(k, table, i, KIR_POINTER_BYTES);
    kir_value above = kir_load_pointer(k, kir_offset(k, entry, -s->runs * KIR_POINTER_BYTES));
    kir_store(k, entry, above, KIR_NO_VALUE);
    kir_end(k);
}

/* ---- The right operand -------------------------------------------------------------------- */

kir_value product_packed_panel(const product *s, const expr *batch, const expr *panel)
{
    lowering *l = &s->c->l;
    expr_pool *p = l->g->exprs;
    const expr *number = expr_add(p, expr_mul(p, batch, s->panels), panel);
    const ir_node *right = s->anchor->inputs[1];
    const expr *rows = s->anchor->product.codes.bits ? right->dims[1] : product_depth(s);
    return lower_address(l, lower_buffer(l, ir_storage(right)), expr_mul(p, number, rows),
                         product_row_bytes(s));
}

/* ---- The result --------------------------------------------------------------------------- */

typedef struct {
    const expr *row_start, *panel_start;
    kir_value sums;
} finisher;

static void finish_vector(cpu_kernel *c, const expr *column, void *context)
{
    const finisher *finish = context;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const ir_node *anchor = l->group->anchor;

    kir_value mask = l->lanes.mask;
    l->lanes.mask = KIR_NO_VALUE; /* the sums fill the panel */
    lower_pin(l, anchor,
              lower_load(l, anchor->dtype, finish->sums, expr_sub(p, column, finish->panel_start),
                         false));
    l->lanes.mask = mask;

    ir_position at =
        ir_position_from_flat(l->g, l->group->value, expr_add(p, finish->row_start, column));
    lower_result_at(l, &at);
}

void product_finish_row(const product *s, const expr *batch, const expr *row, const expr *panel,
                        kir_value sums)
{
    expr_pool *p = s->c->l.g->exprs;
    const expr *number = s->anchor->op == IR_CONV ? expr_add(p, expr_mul(p, row, s->batches), batch)
                                                  : expr_add(p, expr_mul(p, batch, s->m), row);
    finisher finish = {expr_mul(p, number, s->n), expr_scale(p, panel, s->width), sums};

    /* Two registers at once overlap the long chains of a polynomial. */
    int lanes = s->vector.lanes;
    if (lanes <= 8 && s->width % (2 * (int64_t)lanes) == 0)
        lanes *= 2;
    /* Results are written down a column of panels, which no hardware prefetcher follows. */
    s->c->l.store_ahead = 2 * product_row_bytes(s);
    cpu_vector_chunk(s->c, s->n, lanes, panel, s->width / lanes, finish_vector, &finish);
    s->c->l.store_ahead = 0;
}
