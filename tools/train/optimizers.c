/* SGD, AdamW and clipping, by PyTorch's formulas. As there, what is the same for every element is
 * worked out in f64. */
#include "ir/nn.h"
#include "tools/train/build.h"

typedef struct update {
    ir_graph *g;
    const optimizer *optimizer;
    const ir_node *rate, *clip;                   /* the latter may be NULL */
    const ir_node *decay, *step_size, *root_bias; /* of AdamW */
} update;

static const ir_node *with_factor(ir_graph *g, ir_op op, const ir_node *x, const ir_node *scalar)
{
    return nn_binary(g, op, x, ir_cast(g, scalar, x->dtype));
}

/* a + b * factor */
static const ir_node *plus_scaled(ir_graph *g, const ir_node *a, const ir_node *b, double factor)
{
    return ir_binary(g, IR_ADD, a, nn_with_scalar(g, IR_MUL, b, factor));
}

static const ir_node *add_moment(ir_graph *g, const char *kind, const char *weight,
                                 const ir_node *like)
{
    const char *name = arena_printf(g->shared, RESERVED_PREFIX "%s.%s", kind, weight);
    return ir_input(g, name, like->dtype, like->rank, like->dims);
}

static void set_moment(ir_graph *g, const ir_node *moment, const ir_node *next)
{
    if (!ir_failed(g))
        ir_add_output(g, moment->name, next);
}

static const ir_node *sgd(const update *u, const char *name, const ir_node *w, const ir_node *slope)
{
    ir_graph *g = u->g;
    const optimizer *o = u->optimizer;
    if (o->weight_decay != 0)
        slope = plus_scaled(g, slope, w, o->weight_decay);
    if (o->momentum != 0) {
        const ir_node *before = add_moment(g, "momentum", name, w);
        const ir_node *after = plus_scaled(g, slope, before, o->momentum);
        set_moment(g, before, after);
        slope = o->nesterov ? plus_scaled(g, slope, after, o->momentum) : after;
    }
    return ir_binary(g, IR_SUB, w, with_factor(g, IR_MUL, slope, u->rate));
}

static const ir_node *adamw(const update *u, const char *name, const ir_node *w,
                            const ir_node *slope)
{
    ir_graph *g = u->g;
    const optimizer *o = u->optimizer;
    const ir_node *old_mean = add_moment(g, "mean", name, w);
    const ir_node *old_square = add_moment(g, "square", name, w);
    const ir_node *mean =
        plus_scaled(g, old_mean, ir_binary(g, IR_SUB, slope, old_mean), 1 - o->beta1);
    const ir_node *square = plus_scaled(g, nn_with_scalar(g, IR_MUL, old_square, o->beta2),
                                        ir_binary(g, IR_MUL, slope, slope), 1 - o->beta2);
    set_moment(g, old_mean, mean);
    set_moment(g, old_square, square);
    const ir_node *root = with_factor(g, IR_DIV, ir_unary(g, IR_SQRT, square), u->root_bias);
    const ir_node *move = ir_binary(g, IR_DIV, with_factor(g, IR_MUL, mean, u->step_size),
                                    nn_with_scalar(g, IR_ADD, root, o->epsilon));
    return ir_binary(g, IR_SUB, with_factor(g, IR_MUL, w, u->decay), move);
}

/* 1 - beta^steps */
static const ir_node *bias_of(ir_graph *g, double beta, const ir_node *steps)
{
    const ir_node *power = nn_scalar_with(g, IR_POW, beta, ir_cast(g, steps, WEIR_F64));
    return nn_scalar_with(g, IR_SUB, 1, power);
}

static const ir_node *clip_factor(ir_graph *g, const findings *f, double most)
{
    const ir_node **sums = ARENA_ARRAY(g->arena, const ir_node *, f->list.count);
    int count = 0;
    for (size_t i = 0; i < f->list.count; i++) {
        if (f->list.items[i].is_statistic)
            continue;
        const ir_node *x = nn_widen(g, f->list.items[i].change);
        x = ir_reduce(g, ir_binary(g, IR_MUL, x, x), IR_ADD, nn_axis_range(0, x->rank));
        sums[count++] = nn_unsqueeze(g, ir_cast(g, x, WEIR_F64), 1);
    }
    const ir_node *norm =
        ir_unary(g, IR_SQRT, ir_reduce(g, ir_concat(g, sums, count, 0), IR_ADD, 1));
    const ir_node *factor = nn_scalar_with(g, IR_DIV, most, nn_with_scalar(g, IR_ADD, norm, 1e-6));
    return nn_with_scalar(g, IR_MIN, factor, 1);
}

void build_update(ir_graph *g, const weir_trainer_options *options, const findings *f,
                  const ir_node *steps)
{
    const optimizer *o = &options->optimizer;
    g->origin = "the optimiser";
    update u = {g, o, .rate = build_scalar_input(g, RATE_NAME, WEIR_F64)};
    steps = nn_with_scalar(g, IR_ADD, steps, 1);
    if (options->clip_norm != 0)
        u.clip = clip_factor(g, f, options->clip_norm);
    if (o->kind == OPTIMIZER_ADAMW) {
        u.decay = nn_scalar_with(g, IR_SUB, 1, nn_with_scalar(g, IR_MUL, u.rate, o->weight_decay));
        u.step_size = ir_binary(g, IR_DIV, u.rate, bias_of(g, o->beta1, steps));
        u.root_bias = ir_unary(g, IR_SQRT, bias_of(g, o->beta2, steps));
    }
    g->outputs.count = 0;
    ir_add_output(g, LOSS_NAME, f->loss);
    ir_add_output(g, STEPS_NAME, steps);
    for (size_t i = 0; i < f->list.count; i++) {
        const learned *l = &f->list.items[i];
        const ir_node *next = l->change;
        g->origin = arena_printf(g->shared, "the update of \"%s\"", l->name);
        if (!l->is_statistic) {
            const ir_node *slope = nn_widen(g, l->change);
            slope = u.clip ? with_factor(g, IR_MUL, slope, u.clip) : slope;
            next =
                (o->kind == OPTIMIZER_SGD ? sgd : adamw)(&u, l->name, nn_widen(g, l->value), slope);
        }
        ir_add_output(g, l->name, ir_cast(g, next, l->change->dtype));
    }
    g->origin = NULL;
}
