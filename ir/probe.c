/* A rule may refuse most sizes: it may need two symbols to be equal, or one to be a multiple of 8.
 * So a search first finds values that it accepts. From there each symbol varies alone, and then all
 * but each. A size is kept as a symbol only if it followed that symbol through all of this. */
#include "ir/probe.h"

#include "ir/eval.h"
#include "runtime/format.h"
#include "runtime/operators/custom.h"

enum { SPARE_OUTPUTS = 64 };

/* The likeliest to be accepted come first. Zero is left out, since a rule may divide by it. */
static const int64_t trial_sizes[] = {48, 64, 4,  3,  2,   1,   5,   6,   7,    8,     9,      10,
                                      16, 17, 31, 32, 100, 224, 255, 768, 5040, 65537, 1 << 24};

typedef struct unknown {
    const expr *symbol;
    int64_t value, accepted;
    bool has_varied;
} unknown;

/* Something that an output's size may equal: a dim of an input, or else its own first value. */
typedef struct candidate {
    const expr *size;
    int64_t value, first_value;
    bool has_varied;
} candidate;

typedef struct prober {
    ir_graph *g;
    arena *arena;
    const weir_operator *op;
    weir_invocation call;
    const ir_node *const *inputs;
    VEC(unknown *) unknowns;
    map values;
    VEC(candidate) candidates; /* every dim of every input, in order */
    int64_t *input_dims;       /* likewise */
    output_shape *shapes, *first_shapes;
    size_t room, count;
    bool *differs; /* by output, axis and candidate; the last candidate is the first value */
    weir_status refusal;
} prober;

static void add_unknown(void *context, const expr *symbol)
{
    prober *p = context;
    if (map_get_pointer(&p->values, symbol))
        return;
    unknown *u = ARENA_COPY(p->arena, unknown, &(unknown){.symbol = symbol}, 1);
    map_put_pointer(p->arena, &p->values, symbol, &u->value);
    VEC_PUSH(p->arena, &p->unknowns, u);
}

static void describe_inputs(prober *p)
{
    weir_array *types = ARENA_ARRAY(p->arena, weir_array, p->call.input_count);
    p->input_dims = ARENA_ARRAY(p->arena, int64_t, p->call.input_count *WEIR_MAX_RANK);
    for (size_t i = 0; i < p->call.input_count; i++) {
        const ir_node *x = p->inputs[i];
        types[i] = (weir_array){x->dtype, x->rank, p->input_dims + p->candidates.count, NULL};
        for (int axis = 0; axis < x->rank; axis++) {
            VEC_PUSH(p->arena, &p->candidates, (candidate){.size = x->dims[axis]});
            expr_visit_symbols(p->arena, x->dims[axis], add_unknown, p);
        }
    }
    p->call.inputs = types;
}

/* ---- One trial ---------------------------------------------------------------------------- */

/* False if no tensors could have the sizes that the unknowns now give. */
static bool compute_inputs(prober *p)
{
    size_t place = 0;
    for (size_t i = 0; i < p->call.input_count; i++) {
        int64_t count = 1;
        for (int axis = 0; axis < p->inputs[i]->rank; axis++, place++) {
            candidate *c = &p->candidates.items[place];
            if (!expr_evaluate(c->size, &p->values, &c->value) || c->value < !!c->size->high ||
                __builtin_mul_overflow(count, c->value, &count) || count > FORMAT_MAX_SIZE)
                return false;
            p->input_dims[place] = c->value;
        }
    }
    return true;
}

static bool *differences_of(const prober *p, size_t output, int axis)
{
    return p->differs + (output * WEIR_MAX_RANK + (size_t)axis) * (p->candidates.count + 1);
}

static void record_first(prober *p, size_t count)
{
    p->count = count;
    p->first_shapes = ARENA_COPY(p->arena, output_shape, p->shapes, count);
    p->differs = ARENA_ARRAY(p->arena, bool, count *WEIR_MAX_RANK *(p->candidates.count + 1));
    for (size_t i = 0; i < p->unknowns.count; i++)
        p->unknowns.items[i]->accepted = p->unknowns.items[i]->value;
    for (size_t i = 0; i < p->candidates.count; i++)
        p->candidates.items[i].first_value = p->candidates.items[i].value;
}

static void record(prober *p, size_t count)
{
    for (size_t i = 0; i < p->unknowns.count; i++)
        p->unknowns.items[i]->has_varied |=
            p->unknowns.items[i]->value != p->unknowns.items[i]->accepted;
    candidate *candidates = p->candidates.items;
    for (size_t c = 0; c < p->candidates.count; c++)
        candidates[c].has_varied |= candidates[c].value != candidates[c].first_value;

    for (size_t i = 0; i < p->count; i++) {
        const output_shape *now = &p->shapes[i], *first = &p->first_shapes[i];
        if (count != p->count || now->dtype != first->dtype || now->rank != first->rank ||
            now->bounded_axes != first->bounded_axes) {
            ir_fail(p->g, WEIR_OPERATOR_FAILED,
                    "the shape rule of operator \"%s\" lets more than the outputs' sizes depend on "
                    "the inputs' sizes; it may do so only if those are fixed",
                    p->op->name);
            return;
        }
        for (int axis = 0; axis < now->rank; axis++) {
            bool *differs = differences_of(p, i, axis);
            for (size_t c = 0; c < p->candidates.count; c++)
                differs[c] |= now->dims[axis] != candidates[c].value;
            differs[p->candidates.count] |= now->dims[axis] != first->dims[axis];
        }
    }
}

static void try_rule(prober *p)
{
    if (ir_failed(p->g) || !compute_inputs(p))
        return;
    size_t count;
    weir_status status = custom_ask_rule(p->op, &p->call, p->shapes, p->room, &count);
    if (status && !p->refusal) {
        p->refusal = status;
    } else if (status) {
        weir_status_free(status);
    } else {
        if (!p->first_shapes)
            record_first(p, count);
        record(p, count);
    }
}

/* ---- The search --------------------------------------------------------------------------- */

/* Stands for the value that the rule first accepted. */
enum { ACCEPTED = -1 };

/* Gives unknown `odd` one size, and the rest another. */
static void try_sizes(prober *p, size_t odd, int64_t odd_size, int64_t usual_size)
{
    for (size_t i = 0; i < p->unknowns.count; i++) {
        unknown *u = p->unknowns.items[i];
        int64_t size = i == odd ? odd_size : usual_size;
        u->value =
            clamp_i64(size == ACCEPTED ? u->accepted : size, u->symbol->low, u->symbol->high);
    }
    try_rule(p);
}

static void search(prober *p)
{
    enum { SIZE_COUNT = COUNT_OF(trial_sizes) };
    size_t count = p->unknowns.count;
    for (size_t i = 0; i < (count ? SIZE_COUNT : 1); i++)
        try_sizes(p, 0, trial_sizes[i], trial_sizes[i]);
    for (size_t odd = 0; count > 1 && odd < count; odd++)
        for (size_t i = 0; i < (size_t)SIZE_COUNT * SIZE_COUNT && !p->first_shapes; i++)
            try_sizes(p, odd, trial_sizes[i % SIZE_COUNT], trial_sizes[i / SIZE_COUNT]);
    for (size_t odd = 0; count > 1 && odd < count && p->first_shapes; odd++) {
        for (size_t i = 0; i < SIZE_COUNT; i++) {
            try_sizes(p, odd, trial_sizes[i], ACCEPTED);
            if (count > 2)
                try_sizes(p, odd, ACCEPTED, trial_sizes[i]);
        }
    }
}

/* ---- Conclusions -------------------------------------------------------------------------- */

/* What never varied proves nothing. Nor is a bound guessed, so that a rule can opt out. */
static const expr *conclude_size(const prober *p, size_t output, int axis)
{
    const output_shape *first = &p->first_shapes[output];
    if (p->unknowns.count && first->bounded_axes >> axis & 1)
        return NULL;
    const bool *differs = differences_of(p, output, axis);
    for (size_t c = 0; c < p->candidates.count; c++)
        if (!differs[c] && p->candidates.items[c].has_varied)
            return p->candidates.items[c].size;
    for (size_t i = 0; i < p->unknowns.count; i++)
        if (!p->unknowns.items[i]->has_varied)
            return NULL;
    return differs[p->candidates.count] ? NULL : ir_size(p->g, first->dims[axis]);
}

static void free_refusal(void *context)
{
    weir_status_free(((prober *)context)->refusal);
}

static void report_refusal(const prober *p)
{
    if (!p->refusal)
        ir_fail(
            p->g, WEIR_UNSUPPORTED,
            "found no sizes on which to try the shape rule of operator \"%s\"; fix some of them",
            p->op->name);
    weir_status status = status_copy(p->refusal);
    if (p->unknowns.count)
        status = status_context(status,
                                "with each size tried for those that vary; fixing them may help");
    ir_fail_with(p->g, status);
}

probed_outputs ir_probe_rule(ir_graph *g, arena *scratch, const weir_operator *op,
                             const ir_callee *callee, const ir_node *const *inputs,
                             size_t input_count, size_t wanted)
{
    prober *p = ARENA_NEW(scratch, prober);
    *p = (prober){g, scratch, op, ir_invocation(callee), inputs, .room = wanted + SPARE_OUTPUTS};
    arena_defer(scratch, free_refusal, p);
    p->call.input_count = input_count;
    p->call.output_count = wanted;
    p->shapes = ARENA_ARRAY(scratch, output_shape, p->room);
    describe_inputs(p);
    search(p);
    if (!p->first_shapes) {
        report_refusal(p);
        return (probed_outputs){0};
    }

    probed_outputs found = {ARENA_ARRAY(scratch, probed_output, p->count), p->count};
    for (size_t i = 0; i < p->count; i++) {
        const output_shape *first = &p->first_shapes[i];
        found.items[i] = (probed_output){first->dtype, first->rank, first->bounded_axes, {0}};
        for (int axis = 0; axis < first->rank; axis++)
            found.items[i].dims[axis] = conclude_size(p, i, axis);
    }
    return found;
}
