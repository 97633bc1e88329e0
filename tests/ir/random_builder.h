/* What the parts of the random graph generator share. */
#ifndef WEIR_TESTS_IR_RANDOM_BUILDER_H
#define WEIR_TESTS_IR_RANDOM_BUILDER_H

#include "ir/nn.h"
#include "tests/runtime/test.h"

#include <math.h>

/* What keeps each graph to milliseconds, at its largest sizes. */
enum { MOST_ELEMENTS = 12000, MOST_PRODUCTS = 400000, MOST_SUMMANDS = 1100 };

/* A node, with estimates of its magnitude and of how far a correct compiler may be from the
 * evaluator. Only exact values reach a discontinuous op, and only bounded ones reach float
 * arithmetic. Integers, and floats that may hold NaN or infinity, are exact and unbounded. */
typedef struct sample {
    const ir_node *node;
    double bound, error;
} sample;

typedef enum fill_kind {
    FILL_UNIFORM, /* floats within the magnitude; integers that are small */
    FILL_GRID,    /* the same, with many ties */
    FILL_WILD,    /* with NaN, infinities and the ends of the type */
    FILL_INDEX,   /* in [-limit, limit) */
} fill_kind;

typedef struct filling {
    fill_kind kind;
    double magnitude;
    const expr *limit;
} filling;

typedef struct input_symbol {
    const expr *symbol;
    int64_t least, most;
    const expr *formula; /* if it must equal an expression of earlier symbols */
    bool may_be_one;     /* instead of the formula */
    bool declared;       /* by an input */
} input_symbol;

typedef struct builder {
    ir_graph *g;
    uint64_t seed;
    VEC(input_symbol) symbols;
    VEC(filling) fillings; /* of each input */
    VEC(sample) pool;      /* what later steps may use again */
    map least, most;       /* the size of every symbol at each extreme */
    map inputs_most;       /* of input symbols alone */
    int depth;             /* of regions */
} builder;

static inline int64_t draw(builder *b, int64_t low, int64_t high)
{
    return random_between(&b->seed, low, high);
}

static inline bool chance(builder *b, int percent)
{
    return draw(b, 0, 99) < percent;
}

#define DRAW_FROM(b, type, ...) \
    ((type[]){__VA_ARGS__}[draw(b, 0, (int64_t)COUNT_OF(((type[]){__VA_ARGS__})) - 1)])

static inline bool is_bounded(sample x)
{
    return isfinite(x.bound);
}

static inline bool takes_arithmetic(sample x)
{
    return is_bounded(x) || dtype_is_integer(x.node->dtype);
}

static inline sample moved(sample x, const ir_node *node)
{
    return (sample){node, x.bound, x.error};
}

/* A node whose elements each come from `x` or from `y`. */
static inline sample merged(sample x, sample y, const ir_node *node)
{
    return (sample){node, fmax(x.bound, y.bound), fmax(x.error, y.error)};
}

/* ---- random_leaves.c ---------------------------------------------------------------------- */

/* A size at or beside a vector's width, a prime, 1, or rarely 0. */
int64_t awkward_size(uint64_t *seed, int64_t least, int64_t most);

void fill_randomly(uint64_t *seed, filling how, int64_t limit, weir_dtype dtype, void *data,
                   size_t count);

/* Every dim that is built here grows with the symbols, so these bound it. */
int64_t least_of(const builder *b, const expr *dim);
int64_t most_of(const builder *b, const expr *dim);
int64_t most_elements(const builder *b, const ir_node *node, uint32_t axes);
void note_range(builder *b, const expr *symbol, int64_t least, int64_t most);

/* Whether the input sizes alone decide it. */
bool known_at_submit(const builder *b, const expr *dim);

/* A constant or a symbol. The second may be a new symbol, so it must go to new_leaf. */
const expr *draw_old_dim(builder *b, int64_t most);
const expr *draw_dim(builder *b, int64_t most);

/* An input size that is `dim` in some runs and 1 in others. */
const expr *dim_or_one(builder *b, const expr *dim);

weir_dtype draw_dtype(builder *b);

/* An input or, `constant_percent` of the times that it can be, a constant. It is broadcast along
 * any dim that is not known at submit. */
sample new_leaf(builder *b, weir_dtype dtype, int rank, const expr *const *dims, filling how,
                int constant_percent);

/* A leaf of a new shape. */
sample new_source(builder *b, weir_dtype dtype, int rank);

/* A leaf with the type of `like`, bounded if that is. */
sample leaf_like(builder *b, sample like, int rank, const expr *const *dims);

/* A second operand for `x`: an earlier value, or a leaf that may be broadcast or transposed. */
sample draw_partner(builder *b, sample x, bool exact);

void draw_permutation(builder *b, int rank, int *out_perm);

/* ---- random_arithmetic.c ------------------------------------------------------------------ */

double dtype_epsilon(weir_dtype dtype);

/* Adds the error of `roundings` roundings, if it is bounded. */
sample rounded(const ir_node *node, double bound, double error, double roundings);

/* The relative error of adding `count` terms in any order. */
double summing_error(weir_dtype dtype, double count);

/* add, sub, mul, min or max. */
sample combine(builder *b, ir_op op, sample x, sample y);
sample combine_scalar(builder *b, ir_op op, sample x, double value);

/* `x` scaled, if need be, to lie within `bound`. */
sample confine(builder *b, sample x, double bound);

/* An empty min or max is infinite, whatever the sample's bound says. */
sample reduce_sample(builder *b, sample x, ir_op op, uint32_t axes);

/* ---- Steps: each returns `x` itself if it does not apply ---------------------------------- */

typedef sample random_step(builder *b, sample x);

/* These keep the type and dims, and an unbounded value exact. */
random_step step_unary, step_binary, step_select, step_normalize, step_row, step_cumulate,
    step_scatter, step_residual, step_if_in_place, step_loop_in_place, step_sort;

random_step step_compare, step_cast, step_outer, step_sizes, step_reshape, step_transpose,
    step_broadcast, step_slice, step_pad, step_concat, step_gather, step_reduce, step_argreduce,
    step_pool, step_matmul, step_conv, step_attention, step_bind, step_if, step_loop, step_unique;

/* A few random steps of the first kind. */
sample steps_in_place(builder *b, sample x, int most);

#endif
