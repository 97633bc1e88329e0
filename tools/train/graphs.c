/* Differentiates a model's loss, and builds the graphs that pass gradients on. */
#include "ir/grad/sweep.h"
#include "ir/random.h"
#include "tools/train/build.h"

#include <string.h>

const ir_node *build_scalar_input(ir_graph *g, const char *name, weir_dtype dtype)
{
    for (size_t i = 0; i < g->inputs.count; i++)
        if (!strcmp(g->inputs.items[i]->name, name))
            return g->inputs.items[i];
    return ir_input(g, name, dtype, 0, NULL);
}

static const ir_node *key_for(ir_graph *g, const ir_node *replica)
{
    const ir_node *seed = build_scalar_input(g, SEED_NAME, WEIR_U64);
    const ir_node *steps = build_scalar_input(g, STEPS_NAME, WEIR_I64);
    return random_derive(g, random_derive(g, seed, steps), replica);
}

const ir_node *build_step_key(ir_graph *g)
{
    return key_for(g, ir_integer(g, WEIR_I64, 0));
}

const ir_node *build_replica_key(ir_graph *g)
{
    return key_for(g, build_scalar_input(g, REPLICA_NAME, WEIR_I64));
}

/* ---- Gradients ---------------------------------------------------------------------------- */

static const ir_node *with_sizes(ir_graph *g, const ir_node *x, const weir_tensor *like)
{
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < weir_tensor_rank(like); axis++)
        dims[axis] = ir_size(g, weir_tensor_dims(like)[axis]);
    return ir_reshape(g, x, weir_tensor_rank(like), dims);
}

findings build_findings(ir_graph *g, const weir_trainer_options *options,
                        const import_training *training)
{
    map given = {0};
    for (size_t i = 0; i < options->weights.count; i++) {
        const given_weight *w = &options->weights.items[i];
        map_put(g->arena, &given, w->name, strlen(w->name), w->value);
    }
    ir_node_list weights = {0};
    const ir_node *example = NULL;
    for (size_t i = 0; i < g->inputs.count; i++) {
        const ir_node *x = g->inputs.items[i];
        const stored_tensor *s = map_get_pointer(&training->by_value, x);
        if (s ? s->role == STORED_WEIGHT : map_get(&given, x->name, strlen(x->name)) != NULL)
            VEC_PUSH(g->arena, &weights, x);
        else if (!example && !s && x->rank)
            example = x;
    }

    findings f = {0};
    build_loss(g, options, example, training->loss, &f);
    const ir_node *seed = ir_full_like(g, f.loss, 1);
    const ir_node **slopes = ARENA_ARRAY(g->arena, const ir_node *, weights.count);
    if (!ir_failed(g))
        grad_sweep(g, &f.loss, &seed, 1, weights.items, weights.count, slopes);
    for (size_t i = 0; i < weights.count; i++) {
        const ir_node *x = weights.items[i];
        const weir_tensor *first = map_get(&given, x->name, strlen(x->name));
        if (slopes[i] && first)
            VEC_PUSH(g->arena, &f.list,
                     (learned){x->name, false, with_sizes(g, x, first),
                               with_sizes(g, slopes[i], first)});
        else if (slopes[i])
            VEC_PUSH(g->arena, &f.list, (learned){x->name, false, x, slopes[i]});
    }
    if (!f.list.count)
        ir_fail(g, WEIR_INVALID_ARGUMENT,
                weights.count ? "the loss depends on none of the trainable weights"
                              : "the model has no weights to train");
    for (size_t i = 0; i < training->tensors.count; i++) {
        const stored_tensor *s = training->tensors.items[i];
        if (s->next)
            VEC_PUSH(g->arena, &f.list, (learned){s->name, true, s->input, s->next});
    }
    return f;
}

void build_findings_outputs(ir_graph *g, const findings *f)
{
    g->outputs.count = 0;
    ir_add_output(g, LOSS_NAME, f->loss);
    ir_add_output(g, COUNT_NAME, f->count);
    for (size_t i = 0; i < f->list.count; i++)
        ir_add_output(g, f->list.items[i].name, f->list.items[i].change);
}

/* ---- Graphs that take gradients ----------------------------------------------------------- */

/* `like` belongs to another graph, and has fixed dims. */
static const ir_node *input_like(ir_graph *g, const char *prefix, const char *name,
                                 const ir_node *like)
{
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < like->rank; axis++)
        dims[axis] = ir_size(g, like->dims[axis]->value);
    return ir_input(g, arena_printf(g->arena, "%s%s", prefix, name), like->dtype, like->rank, dims);
}

static findings take_findings(ir_graph *g, const char *prefix, const findings *like)
{
    findings f = {0};
    f.loss = input_like(g, prefix, LOSS_NAME, like->loss);
    f.count = input_like(g, prefix, COUNT_NAME, like->count);
    for (size_t i = 0; i < like->list.count; i++) {
        learned l = like->list.items[i];
        l.change = input_like(g, prefix, l.name, l.value);
        VEC_PUSH(g->arena, &f.list, l);
    }
    return f;
}

/* A batch that counts for nothing adds nothing, even if it came to NaN. With no counts at all, the
 * two are alike. */
static const ir_node *share_of(ir_graph *g, const ir_node *x, const ir_node *count,
                               const ir_node *total)
{
    x = nn_widen(g, x);
    const ir_node *share =
        ir_select(g, nn_with_scalar(g, IR_EQ, total, 0), ir_scalar(g, x->dtype, 0.5),
                  ir_binary(g, IR_DIV, ir_cast(g, count, x->dtype), ir_cast(g, total, x->dtype)));
    return nn_select(g, nn_with_scalar(g, IR_EQ, share, 0), ir_scalar(g, x->dtype, 0),
                     nn_binary(g, IR_MUL, x, share));
}

static const ir_node *weighted_mean(ir_graph *g, const ir_node *a, const ir_node *b,
                                    const ir_node *const counts[2])
{
    const ir_node *total = ir_binary(g, IR_ADD, counts[0], counts[1]);
    const ir_node *first = share_of(g, a, counts[0], total);
    return ir_cast(g, ir_binary(g, IR_ADD, first, share_of(g, b, counts[1], total)), a->dtype);
}

void build_combine(ir_graph *g, const findings *like)
{
    findings a = take_findings(g, RESERVED_PREFIX "first.", like);
    findings b = take_findings(g, RESERVED_PREFIX "second.", like);
    const ir_node *const counts[] = {a.count, b.count};
    g->origin = "the mean of two gradients";
    a.loss = weighted_mean(g, a.loss, b.loss, counts);
    a.count = ir_binary(g, IR_ADD, a.count, b.count);
    for (size_t i = 0; i < a.list.count; i++)
        a.list.items[i].change =
            weighted_mean(g, a.list.items[i].change, b.list.items[i].change, counts);
    g->origin = NULL;
    build_findings_outputs(g, &a);
}

void build_apply(ir_graph *g, const weir_trainer_options *options, const findings *like)
{
    findings f = take_findings(g, RESERVED_PREFIX "gradient.", like);
    for (size_t i = 0; i < f.list.count; i++) {
        learned *l = &f.list.items[i];
        l->value = l->is_statistic ? NULL : input_like(g, "", l->name, l->value);
    }
    build_update(g, options, &f, build_scalar_input(g, STEPS_NAME, WEIR_I64));
}
