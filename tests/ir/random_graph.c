/* Strings random steps into a graph, draws its cases, and compares results. */
#include "tests/ir/random_graph.h"

#include "ir/eval.h"
#include "ir/rewrite.h"
#include "tests/ir/random_builder.h"

#include <inttypes.h>
#include <stdlib.h>

struct random_graph {
    arena *arena;
    uint64_t seed;
    builder builder;
    double errors[RANDOM_MAX_OUTPUTS];
};

/* ---- Building ----------------------------------------------------------------------------- */

static const struct {
    random_step *apply;
    int weight;
    bool in_place;
} steps[] = {
    {step_unary, 10, true},     {step_binary, 16, true},       {step_select, 3, true},
    {step_normalize, 6, true},  {step_row, 5, true},           {step_cumulate, 2, true},
    {step_scatter, 2, true},    {step_residual, 3, true},      {step_if_in_place, 1, true},
    {step_compare, 3, false},   {step_loop_in_place, 1, true}, {step_cast, 5, false},
    {step_outer, 2, false},     {step_sizes, 2, false},        {step_reshape, 6, false},
    {step_transpose, 7, false}, {step_broadcast, 2, false},    {step_slice, 5, false},
    {step_pad, 3, false},       {step_concat, 4, false},       {step_gather, 4, false},
    {step_reduce, 6, false},    {step_argreduce, 3, false},    {step_pool, 4, false},
    {step_matmul, 9, false},    {step_conv, 8, false},         {step_attention, 3, false},
    {step_bind, 1, false},      {step_if, 1, false},           {step_loop, 2, false},
    {step_sort, 2, true},       {step_unique, 2, false},
};

static sample take_step(builder *b, sample x, bool in_place)
{
    enum { HEAVIEST = 16 };
    x = confine(b, x, 8);
    for (;;) {
        int64_t i = draw(b, 0, COUNT_OF(steps) - 1);
        if (draw(b, 1, HEAVIEST) <= steps[i].weight && (steps[i].in_place || !in_place))
            return steps[i].apply(b, x);
    }
}

sample steps_in_place(builder *b, sample x, int most)
{
    for (int64_t count = draw(b, 1, most); count > 0; count--)
        x = take_step(b, x, true);
    return x;
}

static sample draw_source(builder *b)
{
    weir_dtype dtype = chance(b, 70) ? WEIR_F32 : draw_dtype(b);
    return new_source(b, dtype, DRAW_FROM(b, int, 0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5));
}

/* Past this a value is only an output, so that the comparison stays sharp. */
static bool is_worn(sample x)
{
    double limit = dtype_is_half(x.node->dtype) ? 8 * dtype_epsilon(x.node->dtype) : 2e-5;
    return x.error > limit * fmin(x.bound, 8);
}

static void add_output(random_graph *r, sample x)
{
    ir_graph *g = r->builder.g;
    if (g->outputs.count == RANDOM_MAX_OUTPUTS)
        return;
    r->errors[g->outputs.count] = x.error;
    ir_add_output(g, arena_printf(g->shared, "y%zu", g->outputs.count), x.node);
}

static sample draw_earlier(builder *b)
{
    return b->pool.items[draw(b, 0, (int64_t)b->pool.count - 1)];
}

/* Outputs that share memory with an input, a constant, an inner value or one another. */
static void add_awkward_outputs(random_graph *r)
{
    builder *b = &r->builder;
    while (chance(b, 35)) {
        sample x = draw_earlier(b);
        if (chance(b, 10))
            x = leaf_like(b, x, x.node->rank, x.node->dims);
        add_output(r, x);
        if (chance(b, 20))
            add_output(r, chance(b, 50) ? x : step_reshape(b, x));
    }
}

static weir_status build(void *context)
{
    random_graph *r = context;
    builder *b = &r->builder;
    b->g = ir_graph_new(r->arena, NULL);
    sample x = draw_source(b);
    VEC_PUSH(r->arena, &b->pool, x);
    for (int64_t left = draw(b, 1, 12); left > 0 && !ir_failed(b->g); left--) {
        b->g->origin = arena_printf(r->arena, "step %zu", b->pool.count);
        x = take_step(b, x, false);
        VEC_PUSH(r->arena, &b->pool, x);
        if (left > 1 && (is_worn(x) || !x.node->rank || chance(b, 12))) {
            add_output(r, x);
            x = draw_earlier(b);
            if (is_worn(x) || chance(b, 20))
                x = draw_source(b);
        }
    }
    add_output(r, x);
    add_awkward_outputs(r);
    b->g->origin = NULL;
    return ir_failed(b->g) ? status_copy(b->g->error) : NULL;
}

random_graph *random_graph_new(uint64_t seed)
{
    random_graph *r = calloc(1, sizeof *r);
    assert_non_null(r);
    *r = (random_graph){.arena = arena_new_root(), .seed = seed};
    r->builder.seed = random_next(&seed);
    assert_non_null(r->arena);
    ASSERT_OK(status_context(arena_guard(build, r), "in random graph %" PRIu64, r->seed));
    return r;
}

void random_graph_free(random_graph *r)
{
    arena_free(r->arena);
    free(r);
}

ir_graph *random_graph_symbolic(const random_graph *r)
{
    return r->builder.g;
}

/* ---- Cases -------------------------------------------------------------------------------- */

static weir_status in_case(weir_status status, const random_case *c)
{
    return status_context(status, "in random graph %" PRIu64 ", variant %d", c->graph->seed,
                          c->variant);
}

static int64_t size_in(const map *sizes, const expr *dim)
{
    int64_t size = 0;
    assert_true(!dim || expr_evaluate(dim, sizes, &size));
    return size;
}

static map draw_sizes(const random_graph *r, int variant, uint64_t *seed)
{
    map sizes = {0};
    for (size_t i = 0; i < r->builder.symbols.count; i++) {
        const input_symbol *s = &r->builder.symbols.items[i];
        int64_t *size = ARENA_NEW(r->arena, int64_t);
        if (s->formula)
            *size = s->may_be_one && random_between(seed, 0, 1) ? 1 : size_in(&sizes, s->formula);
        else if (variant == 0)
            *size = s->most;
        else
            *size = random_between(seed, 0, 9) ? awkward_size(seed, s->least, s->most) : s->least;
        map_put_pointer(r->arena, &sizes, s->symbol, size);
    }
    return sizes;
}

static void release_tensor(void *tensor)
{
    weir_tensor_release(tensor);
}

static weir_status fill_case(void *context)
{
    random_case *c = context;
    const random_graph *r = c->graph;
    const ir_graph *g = r->builder.g;
    arena_defer(r->arena, free, c);
    uint64_t seed = r->builder.seed ^ (uint64_t)c->variant << 48;
    map sizes = draw_sizes(r, c->variant, &seed);

    c->inputs = ARENA_ARRAY(r->arena, weir_tensor *, c->input_count);
    for (size_t i = 0; i < c->input_count; i++) {
        const ir_node *input = g->inputs.items[i];
        int64_t dims[WEIR_MAX_RANK];
        for (int axis = 0; axis < input->rank; axis++)
            dims[axis] = size_in(&sizes, input->dims[axis]);
        TRY(weir_tensor_create(input->dtype, input->rank, dims, &c->inputs[i]));
        arena_defer(r->arena, release_tensor, c->inputs[i]);
        filling how = r->builder.fillings.items[i];
        fill_randomly(&seed, how, size_in(&sizes, how.limit), input->dtype,
                      weir_tensor_data(c->inputs[i]),
                      weir_tensor_byte_count(c->inputs[i]) / dtype_size(input->dtype));
    }

    TRY(ir_evaluate(g, c->inputs, c->input_count, c->expected));
    for (size_t i = 0; i < c->output_count; i++)
        arena_defer(r->arena, release_tensor, c->expected[i]);
    c->fixed = ir_clone(arena_new(r->arena), g, &sizes);
    return ir_failed(c->fixed) ? status_copy(c->fixed->error) : NULL;
}

const random_case *random_graph_case(random_graph *r, int variant)
{
    random_case *c = calloc(1, sizeof *c);
    assert_non_null(c);
    *c = (random_case){.graph = r,
                       .variant = variant,
                       .input_count = r->builder.g->inputs.count,
                       .output_count = r->builder.g->outputs.count};
    ASSERT_OK(status_context(arena_guard(fill_case, c), "in random graph %" PRIu64, r->seed));
    return c;
}

/* ---- Comparing ---------------------------------------------------------------------------- */

static double tolerance_for(const weir_tensor *expected, double error)
{
    if (error == 0)
        return 0;
    weir_dtype dtype = weir_tensor_dtype(expected);
    const char *data = weir_tensor_data(expected);
    double largest = 0;
    for (size_t at = 0; at < weir_tensor_byte_count(expected); at += dtype_size(dtype))
        largest = fmax(largest, fabs(dtype_load_double(dtype, data + at)));
    return fmax(2 * error, largest * (dtype == WEIR_F32 ? 1e-4 : 2 * dtype_epsilon(dtype)));
}

static bool same_type(const weir_tensor *a, const weir_tensor *b)
{
    bool same =
        weir_tensor_dtype(a) == weir_tensor_dtype(b) && weir_tensor_rank(a) == weir_tensor_rank(b);
    for (int axis = 0; same && axis < weir_tensor_rank(a); axis++)
        same = weir_tensor_dims(a)[axis] == weir_tensor_dims(b)[axis];
    return same;
}

static weir_status compare_tensors(const weir_tensor *found, const weir_tensor *expected,
                                   double error)
{
    if (!found || !same_type(found, expected))
        return status_new(WEIR_INTERNAL, "the type or shape is wrong");
    weir_dtype dtype = weir_tensor_dtype(expected);
    size_t size = dtype_size(dtype), count = weir_tensor_byte_count(expected) / size;
    double tolerance = tolerance_for(expected, error);
    for (size_t i = 0; i < count; i++) {
        const char *a = (const char *)weir_tensor_data(found) + i * size;
        const char *b = (const char *)weir_tensor_data(expected) + i * size;
        double x = dtype_load_double(dtype, a), y = dtype_load_double(dtype, b);
        bool close = dtype_is_float(dtype) && ((isnan(x) && isnan(y)) || fabs(x - y) <= tolerance);
        if (!close && memcmp(a, b, size))
            return status_new(WEIR_INTERNAL, "element %zu of %zu is %.9g, not %.9g within %.3g", i,
                              count, x, y, tolerance);
    }
    return NULL;
}

weir_status random_case_compare(const random_case *c, weir_tensor *const *outputs)
{
    for (size_t i = 0; i < c->output_count; i++) {
        weir_status status = compare_tensors(outputs[i], c->expected[i], c->graph->errors[i]);
        if (status)
            return in_case(status_context(status, "in output y%zu", i), c);
    }
    return NULL;
}

weir_status random_case_check(const random_case *c, const ir_graph *g)
{
    if (!ir_failed(g) && g->outputs.count != c->output_count)
        return in_case(status_new(WEIR_INTERNAL, "the number of outputs is wrong"), c);
    weir_tensor *outputs[RANDOM_MAX_OUTPUTS];
    TRY(in_case(ir_evaluate(g, c->inputs, c->input_count, outputs), c));
    weir_status status = random_case_compare(c, outputs);
    for (size_t i = 0; i < c->output_count; i++)
        weir_tensor_release(outputs[i]);
    return status;
}
