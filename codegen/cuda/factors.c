/* Batches, groups, strides, dilations, padding and panels, as index arithmetic. */
#include "codegen/cuda/factors.h"

#include "codegen/cuda/threads.h"
#include "ir/nn.h"
#include "passes/estimate.h"

product_shape product_shape_of(const ir_graph *g, const ir_node *anchor)
{
    expr_pool *p = g->exprs;
    int last = anchor->rank - 1;
    if (anchor->op == IR_MATMUL)
        return (product_shape){expr_product(p, anchor->dims, last - 1), anchor->dims[last - 1],
                               anchor->dims[last], terms_per_result(g, anchor)};
    const expr *groups = ir_size(g, anchor->product.groups);
    return (product_shape){groups, expr_product(p, anchor->dims, last),
                           expr_div(p, anchor->dims[last], groups), terms_per_result(g, anchor)};
}

ir_position product_result_at(const ir_graph *g, const ir_node *anchor, const expr *batch,
                              const expr *row, const expr *column)
{
    int last = anchor->rank - 1;
    const expr *axes[WEIR_MAX_RANK] = {0};
    if (anchor->op == IR_MATMUL) {
        axes[last - 1] = row;
        axes[last] = column;
        return gpu_merged_position(g, anchor, axes, nn_axis_range(0, last - 1), batch);
    }
    const expr *first = expr_mul(g->exprs, batch, product_shape_of(g, anchor).columns);
    axes[last] = expr_add(g->exprs, first, column);
    return gpu_merged_position(g, anchor, axes, nn_axis_range(0, last), row);
}

static ir_position in_matrix(const ir_graph *g, const ir_node *anchor, factor_side side,
                             const expr *const *result_axes, const expr *term)
{
    int last = anchor->rank - 1;
    const expr *axes[WEIR_MAX_RANK + 1] = {0};
    for (int axis = 0; axis <= last; axis++)
        axes[axis] = result_axes[axis];
    if (side == FACTOR_RIGHT && anchor->product.panel) {
        axes[last - 1] = result_axes[last];
        axes[last + 1] = ir_size(g, 0);
    }
    axes[side == FACTOR_RIGHT && !anchor->product.panel ? last - 1 : last] = term;
    return ir_position_at(g, anchor->inputs[side], axes);
}

static ir_position in_filters(const ir_graph *g, const ir_node *conv, const expr *filter,
                              const expr *term)
{
    expr_pool *p = g->exprs;
    product_shape shape = product_shape_of(g, conv);
    const expr *flat = conv->product.panel
                           ? expr_add(p, expr_mul(p, filter, shape.depth), term)
                           : expr_add(p, expr_mul(p, term, conv->dims[conv->rank - 1]), filter);
    return ir_position_from_flat(g, conv->inputs[1], flat);
}

static void add_bound(factor *f, const expr *index, const expr *limit)
{
    f->bounds[f->bound_count].index = index;
    f->bounds[f->bound_count++].limit = limit;
}

static factor in_image(const ir_graph *g, const ir_node *conv, const expr *const *pixel,
                       const expr *term)
{
    expr_pool *p = g->exprs;
    const ir_node *x = conv->inputs[0];
    int spatial = conv->rank - 2;
    const expr *sizes[IR_MAX_SPATIAL + 1], *parts[IR_MAX_SPATIAL + 1];
    for (int i = 0; i < spatial; i++)
        sizes[i] = ir_size(g, conv->product.axes[i].taps);
    sizes[spatial] = expr_div(p, x->dims[spatial + 1], ir_size(g, conv->product.groups));
    ir_unflatten(g, term, sizes, spatial + 1, parts);

    factor f = {.node = x};
    const expr *axes[WEIR_MAX_RANK] = {pixel[0]};
    for (int i = 0; i < spatial; i++) {
        const ir_conv_axis *slide = &conv->product.axes[i];
        const expr *place =
            expr_add(p, expr_scale(p, pixel[i + 1], slide->stride),
                     expr_sub(p, expr_scale(p, parts[i], slide->dilation), slide->low));
        const expr *spacing = ir_size(g, slide->input_dilation);
        axes[i + 1] = expr_div(p, place, spacing);
        add_bound(&f, expr_mod(p, place, spacing), ir_size(g, 1));
        if (slide->low->high > 0 || slide->high->high > 0)
            add_bound(&f, axes[i + 1], x->dims[i + 1]);
    }
    const expr *group = conv->product.groups == 1
                            ? ir_size(g, 0)
                            : expr_div(p, pixel[spatial + 1], product_shape_of(g, conv).columns);
    axes[spatial + 1] = expr_add(p, expr_mul(p, group, sizes[spatial]), parts[spatial]);
    f.at = ir_position_at(g, x, axes);
    return f;
}

factor factor_of(const ir_graph *g, const ir_node *anchor, factor_side side,
                 const expr *const *axes, const expr *term)
{
    if (anchor->op == IR_CONV && side == FACTOR_LEFT)
        return in_image(g, anchor, axes, term);
    return (factor){.node = anchor->inputs[side],
                    .at = anchor->op == IR_CONV
                              ? in_filters(g, anchor, axes[anchor->rank - 1], term)
                              : in_matrix(g, anchor, side, axes, term)};
}

kir_value factor_is_real(lowering *l, const factor *f)
{
    kir_value is_real = KIR_NO_VALUE;
    for (int i = 0; i < f->bound_count; i++)
        is_real = kir_both(&l->k, is_real, lower_within(l, f->bounds[i].index, f->bounds[i].limit));
    return is_real;
}
