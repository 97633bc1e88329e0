/* Chooses the stored tensors that training changes, and builds the layers that differ in it. */
#include "frontend/training.h"

#include "ir/nn.h"
#include "ir/random.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

static stored_tensor *find(const import_training *t, const char *name)
{
    return map_get(&t->by_name, name, strlen(name));
}

stored_tensor *training_store(import_training *t, ir_graph *g, const void *source,
                              stored_tensor tensor)
{
    arena *a = g->shared;
    stored_tensor *s = ARENA_COPY(a, stored_tensor, &tensor, 1);
    s->dims = ARENA_COPY(a, int64_t, tensor.dims, (size_t)tensor.rank);
    VEC_PUSH(a, &t->tensors, s);
    if (!tensor.name)
        return s;
    s->stored_name = arena_printf(a, "%s", tensor.stored_name);
    s->name = arena_printf(a, "%s", tensor.name);
    while (find(t, s->name)) /* Subgraphs may each have a tensor of one name. */
        s->name = arena_printf(a, "%s#%zu", s->name, t->tensors.count);
    map_put(a, &t->by_name, s->name, strlen(s->name), s);
    map_put_pointer(a, &t->by_source, source, s);
    return s;
}

/* ---- Choosing ----------------------------------------------------------------------------- */

static size_t element_count(const stored_tensor *s)
{
    return s->byte_count / dtype_size(s->dtype);
}

static double element_at(const stored_tensor *s, size_t index)
{
    return dtype_load_double(s->dtype, (const char *)s->data + index * dtype_size(s->dtype));
}

/* What hides scores from a softmax is -10000 or less, or in shifted windows just -100. */
static bool is_mask(const stored_tensor *s)
{
    for (size_t i = 0, count = element_count(s); i < count; i++)
        if (!(element_at(s, i) > -9900) || element_at(s, i) == -100)
            return true;
    return false;
}

/* Sinusoidal and rotary tables start each row with the sine, or else the cosine, of its number. */
static bool is_table_of_positions(const stored_tensor *s)
{
    enum { ROWS = 4 };
    size_t width = s->rank < 2 ? 0 : (size_t)s->dims[s->rank - 1];
    bool has_sines = width && element_count(s) >= ROWS * width, has_cosines = has_sines;
    for (size_t row = 0; row < ROWS && (has_sines || has_cosines); row++) {
        has_sines &= fabs(element_at(s, row * width) - sin((double)row)) < 0.005;
        has_cosines &= fabs(element_at(s, row * width) - cos((double)row)) < 0.005;
    }
    return has_sines || has_cosines;
}

static bool is_parameter(const stored_tensor *s)
{
    if (!s->name || !dtype_is_float(s->dtype) || !s->rank || !s->byte_count)
        return false;
    if (s->uses & USED_BY_LAYER)
        return !(s->uses & USED_AS_SETTING);
    return !s->uses && element_count(s) > 1 && !is_table_of_positions(s) && !is_mask(s);
}

/* Of many, both ends are listed, since the head that is fine-tuned is usually at one of them. */
static const char *list_parameters(const import_training *t, arena *a, const bool *are_parameters)
{
    enum { AT_EACH_END = 4 };
    size_t count = 0, place = 0;
    for (size_t i = 0; i < t->tensors.count; i++)
        count += are_parameters[i];
    const char *list = "";
    for (size_t i = 0; i < t->tensors.count; i++) {
        if (!are_parameters[i])
            continue;
        if (place < AT_EACH_END || place + AT_EACH_END >= count)
            list = arena_printf(a, "%s%s \"%s\"", list, place ? "," : "; it has",
                                t->tensors.items[i]->name);
        else if (place == AT_EACH_END)
            list = arena_printf(a, "%s, ...", list);
        place++;
    }
    return list;
}

static void choose_matches(import_training *t, ir_graph *g, const char *pattern,
                           const bool *are_parameters)
{
    stored_tensor *named = find(t, pattern);
    bool has_match = named;
    for (size_t i = 0; i < t->tensors.count && !named; i++) {
        stored_tensor *s = t->tensors.items[i];
        if (are_parameters[i] && fnmatch(pattern, s->name, FNM_NOESCAPE) == 0) {
            s->role = STORED_WEIGHT;
            has_match = true;
        }
    }
    if (!has_match)
        ir_fail(g, WEIR_INVALID_ARGUMENT, "no weight of the model matches \"%s\"%s", pattern,
                list_parameters(t, g->arena, are_parameters));
    else if (named && !dtype_is_float(named->dtype))
        ir_fail(g, WEIR_INVALID_ARGUMENT, "cannot train \"%s\", which is %s", pattern,
                weir_dtype_name(named->dtype));
    else if (named)
        named->role = STORED_WEIGHT;
}

static void choose(import_training *t, ir_graph *g)
{
    bool *are_parameters = ARENA_ARRAY(g->arena, bool, t->tensors.count);
    for (size_t i = 0; i < t->tensors.count; i++) {
        are_parameters[i] = is_parameter(t->tensors.items[i]);
        if (are_parameters[i] && !t->trainable_count)
            t->tensors.items[i]->role = STORED_WEIGHT;
    }
    for (size_t i = 0; i < t->trainable_count && !ir_failed(g); i++)
        choose_matches(t, g, t->trainable[i], are_parameters);
    for (size_t i = 0; i < t->tensors.count; i++) {
        stored_tensor *s = t->tensors.items[i];
        if (!(s->uses & USED_AS_STATISTIC) || !dtype_is_float(s->dtype))
            continue;
        if (s->role == STORED_WEIGHT && s->uses & USED_BY_LAYER)
            ir_fail(g, WEIR_UNSUPPORTED,
                    "\"%s\" is both a weight and a batch norm's statistic: export the model "
                    "without merging equal tensors",
                    s->name);
        else if (s->role == STORED_FROZEN && !(s->uses & USED_BY_LAYER))
            s->role = STORED_STATISTIC;
    }
}

void training_begin(import_training *t, ir_graph *g)
{
    if (!t->chosen)
        choose(t, g);
    for (size_t i = 0; i < t->tensors.count && !ir_failed(g); i++) {
        stored_tensor *s = t->tensors.items[i];
        const stored_tensor *twin = t->chosen && s->name ? find(t->chosen, s->name) : NULL;
        if (twin)
            s->role = stored_is_learned(twin) ? twin->role : STORED_FROZEN;
        if (s->role == STORED_FROZEN)
            continue;
        const expr *dims[WEIR_MAX_RANK];
        for (int axis = 0; axis < s->rank; axis++)
            dims[axis] = ir_size(g, s->dims[axis]);
        /* Most updates are too small for 8 or 11 bits to record. */
        weir_dtype kept = dtype_is_half(s->dtype) ? WEIR_F32 : s->dtype;
        s->input = ir_input(g, s->name, kept, s->rank, dims);
        s->value = ir_cast(g, s->input, s->dtype);
        map_put_pointer(g->shared, &t->by_value, s->input, s);
    }
    if (t->make_key)
        t->key = t->make_key(g);
}

const ir_node *training_value(const import_training *t, const void *source)
{
    const stored_tensor *s = t ? map_get_pointer(&t->by_source, source) : NULL;
    return s ? s->value : NULL;
}

/* ---- Layers ------------------------------------------------------------------------------- */

const ir_node *training_key(import_training *t, ir_graph *g)
{
    return random_stream(g, t->key, t->draw_count++);
}

const ir_node *training_pick_labels(ir_graph *g, const ir_node *x, int axis, const ir_node *labels,
                                    const ir_node *counts)
{
    if (ir_failed(g))
        return x;
    const ir_node *past_the_end = nn_size_value(g, WEIR_I64, x->dims[axis]);
    labels = nn_select(g, nn_with_scalar(g, IR_LT, labels, 0), past_the_end, labels);
    labels = ir_select(g, counts, labels, ir_full_like(g, labels, 0));
    const ir_node *picked = ir_gather(g, x, nn_unsqueeze(g, labels, 1u << axis), axis);
    picked = nn_squeeze(g, picked, 1u << axis);
    return ir_select(g, counts, picked, ir_full_like(g, picked, 0));
}

static stored_tensor *statistic_behind(const import_training *t, const ir_node *x)
{
    while (x->op == IR_CAST || x->op == IR_RESHAPE)
        x = x->inputs[0];
    stored_tensor *s = map_get_pointer(&t->by_value, x);
    return s && s->role == STORED_STATISTIC ? s : NULL;
}

/* A norm that is called twice moves its statistics twice. */
static void move_statistic(ir_graph *g, stored_tensor *s, const stored_tensor *partner,
                           const ir_node *batch, double momentum)
{
    if (s == partner || (s->partner && s->partner != partner))
        ir_fail(g, WEIR_UNSUPPORTED,
                "\"%s\" stands for several statistics: export the model without merging equal "
                "tensors",
                s->name);
    s->partner = partner;
    const ir_node *before = s->next ? s->next : s->input;
    batch = ir_reshape(g, ir_cast(g, batch, before->dtype), before->rank, before->dims);
    s->next = ir_binary(g, IR_ADD, nn_with_scalar(g, IR_MUL, before, momentum),
                        nn_with_scalar(g, IR_MUL, batch, 1 - momentum));
}

/* As in PyTorch, the running variance is the unbiased one. */
static const ir_node *unbiased(ir_graph *g, const ir_node *variance, const ir_node *x)
{
    const expr *count = x->dims[0];
    for (int axis = 2; axis < x->rank; axis++)
        count = expr_mul(g->exprs, count, x->dims[axis]);
    ir_require(g, IR_AT_MOST, ir_size(g, 2), count,
               "a batch norm needs at least {a} values for each channel to train, but has {b}");
    const ir_node *n = nn_size_value(g, variance->dtype, count);
    return nn_binary(g, IR_MUL, variance, ir_binary(g, IR_DIV, n, nn_with_scalar(g, IR_SUB, n, 1)));
}

const ir_node *training_batch_norm(import_training *t, ir_graph *g, batch_norm_operands n)
{
    stored_tensor *mean = statistic_behind(t, n.mean), *variance = statistic_behind(t, n.variance);
    bool is_frozen = t->trainable_count && n.scale->constant && n.bias->constant;
    if (t->is_training_mode && mean && variance && !is_frozen && n.x->rank >= 2) {
        if (g->region)
            return ir_fail(g, WEIR_UNSUPPORTED,
                           "a batch norm inside a branch or loop cannot update its statistics: "
                           "freeze its weights, or turn training mode off");
        const ir_node *x = nn_widen(g, n.x);
        uint32_t axes = nn_axis_range(0, x->rank) & ~(1u << 1);
        n.mean = nn_mean(g, x, axes);
        const ir_node *centred = ir_binary(g, IR_SUB, x, nn_broadcast_reduced(g, n.mean, axes, x));
        n.variance = nn_mean(g, ir_binary(g, IR_MUL, centred, centred), axes);
        move_statistic(g, mean, variance, n.mean, n.momentum);
        move_statistic(g, variance, mean, unbiased(g, n.variance, n.x), n.momentum);
    }
    return nn_batch_norm(g, n.x, n.scale, n.bias, n.mean, n.variance, n.epsilon);
}
