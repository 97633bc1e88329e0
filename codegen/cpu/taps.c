/* Strides, dilations and padding, as index arithmetic. */
#include "codegen/cpu/taps.h"

typedef struct {
    const ir_node *conv;
    const expr *const *pixel;
    int axis, axis_count;
    const expr *input_axes[WEIR_MAX_RANK];
    conv_tap tap;
    tap_body *body;
    void *context;
} tap_walk;

static void walk_taps(cpu_kernel *c, tap_walk *walk);

static void take_tap(cpu_kernel *c, const expr *index, void *context)
{
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    tap_walk walk = *(const tap_walk *)context;
    const ir_conv_axis *slide = &walk.conv->product.axes[walk.axis];
    int axis = ++walk.axis; /* of the tensors, which start with the batch */

    const expr *place = expr_add(p, expr_scale(p, walk.pixel[axis], slide->stride),
                                 expr_sub(p, expr_scale(p, index, slide->dilation), slide->low));
    const expr *spacing = ir_size(l->g, slide->input_dilation);
    walk.input_axes[axis] = expr_div(p, place, spacing);
    walk.tap.number = expr_add(p, expr_scale(p, walk.tap.number, slide->taps), index);

    kir_value inside = lower_within(l, expr_mod(p, place, spacing), ir_size(l->g, 1));
    if (slide->low->high > 0 || slide->high->high > 0)
        inside = kir_both(&l->k, inside,
                          lower_within(l, walk.input_axes[axis], walk.conv->inputs[0]->dims[axis]));
    walk.tap.is_inside = kir_both(&l->k, walk.tap.is_inside, inside);
    walk_taps(c, &walk);
}

static void walk_taps(cpu_kernel *c, tap_walk *walk)
{
    const ir_graph *g = c->l.g;
    if (walk->axis < walk->axis_count) {
        cpu_repeat(c, ir_size(g, walk->conv->product.axes[walk->axis].taps), take_tap, walk);
        return;
    }
    walk->tap.offset = ir_position_at(g, walk->conv->inputs[0], walk->input_axes).flat;
    walk->body(c, &walk->tap, walk->context);
}

void cpu_for_each_tap(cpu_kernel *c, const ir_node *conv, const expr *const *pixel, int axis_count,
                      tap_body *body, void *context)
{
    const expr *zero = ir_size(c->l.g, 0);
    tap_walk walk = {conv, pixel, 0, axis_count, {pixel[0]}, {.number = zero}, body, context};
    for (int axis = 1; axis < conv->rank; axis++)
        walk.input_axes[axis] = zero;
    walk_taps(c, &walk);
}

int64_t cpu_tap_count(const ir_node *conv, int axis_count)
{
    int64_t count = 1;
    for (int axis = 0; axis < axis_count; axis++)
        count *= conv->product.axes[axis].taps;
    return count;
}
