/* Makes up inputs for a benchmark. */
#include "runtime/base/map.h"
#include "tools/weir/inputs.h"
#include "tools/weir/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A signature does not say which values are valid, so these are tried in turn. An integer 1 suits
 * masks, divisors and nearly every table; 0 suits any table. A network for images may need a large
 * one, or end in a dense layer that fits one size alone. */
typedef struct guess {
    int64_t open_size; /* for an axis that nothing fixes; a first axis, the batch, gets 1 */
    int64_t integer;
} guess;

static const guess guesses[] = {{64, 1},  {8, 1},   {1, 1},   {64, 0},  {8, 0}, {1, 0},
                                {224, 1}, {128, 1}, {256, 1}, {512, 1}, {32, 1}};

/* One size may have to be the sum of two others, as a decoder's mask spans its past and its new
 * tokens. So each of the first few open sizes is also tried doubled. */
enum { MOST_DOUBLINGS = 8 };

/* A guess must not fill the machine's memory. */
enum { MOST_GUESSED_ELEMENTS = 1 << 26 };

typedef struct generator {
    arena *arena;
    const arguments *args;
    guess guess;
    size_t doubled; /* which open size, from 1; 0 for none */
    uint64_t random;
    map sizes;      /* int64_t by name */
    buffer assumed; /* the sizes that were guessed, for people */
} generator;

/* In (0, 1], where logarithms, roots and quotients are all defined. */
static float next_fraction(generator *g)
{
    g->random = g->random * 6364136223846793005u + 1442695040888963407u;
    return (float)((g->random >> 52) + 1) / 4096;
}

static void fill(generator *g, weir_tensor *tensor)
{
    weir_dtype dtype = weir_tensor_dtype(tensor);
    size_t size = dtype_size(dtype), count = element_count(tensor);
    char *elements = weir_tensor_data(tensor);
    for (size_t i = 0; i < count; i++) {
        if (dtype_is_float(dtype) || dtype_is_narrow(dtype))
            element_store(dtype, dtype_is_float(dtype) ? next_fraction(g) : 1, elements + i * size);
        else
            memcpy(elements + i * size, &g->guess.integer, size);
    }
}

static int64_t size_of_axis(generator *g, const weir_port *port, int axis)
{
    const char *name = weir_port_dim_name(port, axis);
    if (weir_port_dim(port, axis) >= 0)
        return weir_port_dim(port, axis);
    if (arguments_size(g->args, name) != NOT_GIVEN)
        return arguments_size(g->args, name);

    int64_t *size = map_get(&g->sizes, name, strlen(name));
    if (!size) {
        size = ARENA_NEW(g->arena, int64_t);
        *size = (axis == 0 ? 1 : g->guess.open_size) * (g->sizes.count + 1 == g->doubled ? 2 : 1);
        map_put(g->arena, &g->sizes, name, strlen(name), size);
        buffer_printf(&g->assumed, " %s=%" PRId64, quote_bare(g->arena, name), *size);
    }
    return *size;
}

static weir_status try_guess(generator *g, const model *m, weir_tensor **inputs)
{
    for (size_t i = 0; i < m->input_count; i++) {
        const weir_port *port = weir_program_input(m->program, i);
        int64_t dims[WEIR_MAX_RANK];
        double count = 1;
        for (int axis = 0; axis < weir_port_rank(port); axis++) {
            dims[axis] = size_of_axis(g, port, axis);
            count *= (double)dims[axis];
        }
        if (count > MOST_GUESSED_ELEMENTS && g->sizes.count && g->guess.open_size > 1)
            return status_new(WEIR_UNSUPPORTED, "an input would have %.0f elements", count);
        TRY(weir_tensor_create(weir_port_dtype(port), weir_port_rank(port), dims, &inputs[i]));
        keep_tensor(g->arena, inputs[i]);
        fill(g, inputs[i]);
    }
    arena *trial = arena_new(g->arena);
    array_list outputs;
    weir_status status = model_call(trial, m, inputs, &outputs);
    arena_free(trial);
    return status;
}

weir_status inputs_generate(arena *a, const model *m, weir_tensor ***out_inputs)
{
    *out_inputs = ARENA_ARRAY(a, weir_tensor *, m->input_count);
    weir_status first_failure = NULL;
    size_t doublings = 0;
    for (size_t i = 0; i < COUNT_OF(guesses) * (doublings + 1); i++) {
        generator g = {.arena = arena_new(a),
                       .args = m->args,
                       .guess = guesses[i / (doublings + 1)],
                       .doubled = i % (doublings + 1)};
        g.assumed.arena = g.arena;
        weir_status status = try_guess(&g, m, *out_inputs);
        if (!status) {
            weir_status_free(first_failure);
            if (g.assumed.size)
                fprintf(stderr, "note: assuming%s; choose with --dim\n", buffer_text(&g.assumed));
            return NULL;
        }
        if (first_failure) {
            weir_status_free(status);
        } else {
            first_failure = status_context(status, "with generated inputs%s%s",
                                           g.assumed.size ? " of" : "", buffer_text(&g.assumed));
            doublings = g.sizes.count < MOST_DOUBLINGS ? g.sizes.count : MOST_DOUBLINGS;
        }
        arena_free(g.arena);
    }
    return status_context(first_failure, "give real ones with --inputs, or sizes with --dim");
}
