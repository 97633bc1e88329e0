/* The graph IR: pure tensors in SSA form, with static rank and type and symbolic dims.
 *
 * Constructors check types, fold and deduplicate, so what they return may be an older node or one
 * of another op. One that fails records the first error on the graph and returns a poison node,
 * which the others pass along, so callers check once, with ir_failed. Axes are never negative.
 * Everything here allocates from arenas, so it runs under arena_guard. */
#ifndef WEIR_IR_GRAPH_H
#define WEIR_IR_GRAPH_H

#include "ir/expr.h"
#include "runtime/base/dtype.h"
#include "runtime/base/file.h"

#include <weir/operator.h>

typedef enum ir_family {
    IR_LEAF,
    IR_ELEMENTWISE,
    IR_MOVEMENT,
    IR_INDEXED,
    IR_ANCHOR,
    IR_STRUCTURE
} ir_family;

typedef enum ir_op {
#define OP(op, name, family) op,
#include "ir/ops.def"
#undef OP
    IR_OP_COUNT
} ir_op;

const char *ir_op_name(ir_op op);
ir_family ir_op_family(ir_op op);

enum {
    IR_MAX_SPATIAL = 4,
    /* Constructors compute constants of up to this many elements. Larger ones stay as nodes marked
     * `constant`, and are computed once, when the executable is written. */
    IR_FOLD_LIMIT = 256,
    IR_MAX_REGION_DEPTH = 64,
};

typedef struct weir_graph ir_graph;
typedef struct ir_node ir_node;
typedef struct ir_region ir_region;

/* How a convolution slides along one spatial axis. */
typedef struct ir_conv_axis {
    int64_t taps; /* set by ir_conv, from the weights */
    int64_t stride, dilation;
    int64_t input_dilation; /* 1 + the zeros between input elements: a transposed convolution */
    const expr *low, *high; /* zeros added after input dilation; negative crops */
} ir_conv_axis;

/* Weights of a few bits. Down a column, each block of them is an f32 scale, perhaps an f32 zero
 * point, and words of signed codes, the first in the low bits. A weight is (code - zero) * scale.
 */
typedef struct ir_codes {
    int32_t block; /* how many weights it has: a whole number of words */
    uint8_t bits;  /* 4 or 8; 0 if the weights are not coded */
    bool has_zeros;
} ir_codes;

static inline int64_t ir_codes_in_word(ir_codes codes)
{
    return 32 / codes.bits;
}

static inline int64_t ir_words_in_block(ir_codes codes)
{
    return 1 + codes.has_zeros + codes.block / ir_codes_in_word(codes);
}

/* The function of a `call`: one of runtime/operators/builtin.h, or a custom operator. */
typedef struct ir_callee {
    const char *domain, *name;
    const weir_attribute *attributes;
    size_t attribute_count;
} ir_callee;

typedef struct ir_type {
    weir_dtype dtype;
    int rank;
    const expr *const *dims;
} ir_type;

struct ir_node {
    ir_op op;
    weir_dtype dtype;
    int rank;
    const expr *const *dims;
    int input_count;
    const ir_node *const *inputs;
    uint32_t id;             /* its position in the graph's `nodes`, after all that it needs */
    bool constant;           /* made only of constants and fixed sizes; then `region` is NULL */
    const ir_region *region; /* where it runs; NULL is the top level */
    const char *origin;      /* the source node, as in: node "fc1" (Gemm, opset 17); may be NULL */
    union {
        const char *name;          /* input */
        const void *data;          /* const: row-major, at any alignment */
        const expr *const *values; /* dims: row-major */
        int axis;                  /* concat, gather */
        const int *perm;           /* transpose */
        const expr *symbol;        /* bind */
        int index;                 /* carried, result */
        struct {
            const expr *const *starts;
            const int64_t *steps;
        } slice;
        struct {
            const expr *const *low, *const *high;
        } pad;
        struct {
            int axis;
            int64_t stride, dilation; /* the size is the last dim */
        } window;
        struct {
            ir_op combine;
            uint32_t axes; /* one bit for each axis of the input */
        } reduce;
        struct {
            ir_op combine;
            int axis;
            bool last; /* argreduce */
        } along;       /* scatter, argreduce, cumulate */
        struct {
            int64_t panel;            /* 0 unless the right operand is packed */
            int64_t groups;           /* conv */
            const ir_conv_axis *axes; /* conv: rank - 2 of them */
            bool widens;              /* see ir_matmul_widening */
            ir_codes codes;           /* see ir_matmul_coded */
        } product;                    /* matmul, conv */
        struct {
            const ir_region *regions[2]; /* if: by the condition's value; loop: the body alone */
            const expr *trip_count;      /* loop */
            const expr *iterations_run;  /* loop: a symbol if it may stop early */
            int carried_count;           /* loop, counting the condition */
            bool conditional;            /* loop */
        } control;
        struct {
            const ir_callee *callee;
            int result_count;
        } call;
    };
};

/* A branch of an `if` or the body of a `loop`. Its nodes use those of enclosing regions directly,
 * so constants stay constants inside it; the planner works out what it captures. */
struct ir_region {
    const ir_region *parent;
    uint32_t id; /* dense, from 0 */
    /* How many the graph had when it was opened, and when it got its owner. */
    uint32_t first_node, first_check, end_check, end_region;
    const ir_node *owner;  /* NULL while it is open, or if it was folded away */
    const expr *iteration; /* a loop's symbol, counting from 0 */
    VEC(const ir_node *) carried;
};

typedef enum ir_relation { IR_EQUAL, IR_AT_MOST } ir_relation;

/* What could not be proved of the sizes, and so is tested when `region` runs. */
typedef struct ir_check {
    ir_relation relation;
    const expr *a, *b;
    const char *message; /* "{a}" and "{b}" stand for the two values */
    const char *origin;
    const ir_region *region;
} ir_check;

typedef struct ir_output {
    const char *name;
    const ir_node *value;
} ir_output;

/* See weir_graph_metadata. */
typedef struct ir_metadata {
    const char *key, *value;
} ir_metadata;

/* What a model's file calls a value. */
typedef struct ir_name {
    const char *text;
    const ir_node *value; /* NULL if it is not a plain tensor */
    const char *origin; /* one address for all that a source node gives at one time; may be NULL */
    const ir_region *region;
    bool is_nested; /* in a subgraph or function, whose names may be given again and again */
    bool is_stored; /* a weight, for which the origin is the first reader */
} ir_name;

struct weir_graph {
    arena *arena;     /* the nodes */
    arena *shared;    /* expressions, texts and constants, which rewritten graphs go on using */
    expr_pool *exprs; /* in `shared` */
    VEC(const ir_node *) nodes; /* dead ones too */
    VEC(const ir_node *) inputs;
    VEC(ir_output) outputs;
    VEC(ir_check) checks;
    VEC(const ir_region *) regions;
    const ir_region *region; /* given to new nodes */
    const char *origin;      /* given to new nodes, checks and errors; must outlive the graph */
    weir_status error;
    VEC(ir_metadata) metadata; /* of an imported model; passes drop it */
    VEC(mapping) files;        /* likewise: the mapped files in which its constants lie */
    VEC(ir_name) names;        /* likewise: in the order given, if it `keeps_names` */
    bool keeps_names;
    struct ir_interner *interner;
};

/* ---- Graphs ------------------------------------------------------------------------------- */

/* An empty graph that lives in `shared`. `symbols`, if given, is the parent of its pool. */
ir_graph *ir_graph_new(arena *shared, const expr_pool *symbols);

/* Frees the nodes early. What is in `shared` stays. */
void ir_graph_free(ir_graph *g);

/* Records an error, with the current origin, unless there is one. Returns the poison node: an f32
 * scalar that is safe to inspect. */
const ir_node *ir_fail(ir_graph *g, weir_code code, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same for an error that is already made, which it consumes. NULL does nothing. */
const ir_node *ir_fail_with(ir_graph *g, weir_status error);

static inline bool ir_failed(const ir_graph *g)
{
    return g->error != NULL;
}

/* Fails now if the relation cannot hold, does nothing if it must, and otherwise adds a check. */
void ir_require(ir_graph *g, ir_relation relation, const expr *a, const expr *b, const char *format,
                ...) PRINTF_LIKE(5, 6);

/* Names may repeat, and any value may be an output any number of times. */
void ir_add_output(ir_graph *g, const char *name, const ir_node *value);

/* Copies the text, and fills in the origin and the region. */
void ir_add_name(ir_graph *g, ir_name name);

/* Checks every invariant that this header states. */
weir_status ir_verify(const ir_graph *g);

/* For each node, by id: whether an output or a check needs it. Inputs are always live, and so is
 * a node that defines a symbol that a live node uses, and each result of a live node. */
bool *ir_find_live(arena *a, const ir_graph *g);

/* The `bind`, `if` or `loop` that gives `symbol` its value; NULL for the size of an input. */
const ir_node *ir_symbol_definition(const ir_graph *g, const expr *symbol);

/* Calls `visit` with each dim of `node`, and each expression among its attributes. */
void ir_visit_exprs(const ir_node *node, void (*visit)(void *context, const expr *e),
                    void *context);

/* Such as "f32[batch, 768]", in the graph's arena. */
const char *ir_type_text(const ir_graph *g, const ir_node *node);

static inline const expr *ir_size(const ir_graph *g, int64_t value)
{
    return expr_constant(g->exprs, value);
}

static inline const expr *ir_element_count(const ir_graph *g, const ir_node *node)
{
    return expr_product(g->exprs, node->dims, node->rank);
}

/* The count's bound cannot tell alone: that of two sizes which are never positive may be. */
static inline bool ir_is_always_empty(const ir_graph *g, const ir_node *node)
{
    for (int axis = 0; axis < node->rank; axis++)
        if (node->dims[axis]->high <= 0)
            return true;
    return ir_element_count(g, node)->high <= 0;
}

static inline const ir_node *ir_producer(const ir_node *node, ir_op op)
{
    return node->op == op ? node : NULL;
}

/* A reshape never has memory of its own: this is the node whose buffer holds `node`. */
static inline const ir_node *ir_storage(const ir_node *node)
{
    while (node->op == IR_RESHAPE)
        node = node->inputs[0];
    return node;
}

bool ir_same_dims(const ir_node *a, const ir_node *b);

/* If every element is one known value, the address of that element; otherwise NULL. */
const void *ir_splat_value(const ir_node *node);

/* Whether every element is `value`. Zeros of either sign are equal. */
bool ir_is_splat(const ir_node *node, double value);

/* The elements of an integer or bool `const` or `dims`, or of a small constant; otherwise NULL. */
const expr *const *ir_known_integers(ir_graph *g, const ir_node *node);

/* ---- Leaves ------------------------------------------------------------------------------- */

/* The symbol for a named input size, in [0, FORMAT_MAX_SIZE]: one for each name. */
const expr *ir_named_dim(ir_graph *g, const char *name);

/* Each dim is a constant or a symbol from ir_named_dim. The name is copied. */
const ir_node *ir_input(ir_graph *g, const char *name, weir_dtype dtype, int rank,
                        const expr *const *dims);

/* Copies the data. */
const ir_node *ir_const(ir_graph *g, weir_dtype dtype, int rank, const int64_t *dims,
                        const void *data);

/* Borrows the data, which must live as long as `g->shared`. */
const ir_node *ir_const_borrowed(ir_graph *g, weir_dtype dtype, int rank, const int64_t *dims,
                                 const void *data);

/* Rank-0 constants, converted as by ir_cast. */
const ir_node *ir_scalar(ir_graph *g, weir_dtype dtype, double value);
const ir_node *ir_integer(ir_graph *g, weir_dtype dtype, int64_t value);

/* `value` in every element of a tensor with the type and dims of `like`. */
const ir_node *ir_full_like(ir_graph *g, const ir_node *like, double value);

/* i64[size]: 0, 1, 2, ... */
const ir_node *ir_iota(ir_graph *g, const expr *size);

/* A small i32, i64 or bool tensor of expressions. Movement, integer arithmetic, comparison,
 * selection, gathers, reductions and integer casts of these and of small constants fold to more of
 * them, so computing a shape needs no kernel. Arithmetic that would wrap at everyday sizes is left
 * to a kernel; what folds, and then wraps only at enormous sizes, fails the run. */
const ir_node *ir_dims(ir_graph *g, weir_dtype dtype, int rank, const int64_t *dims,
                       const expr *const *values);

/* ---- Elementwise -------------------------------------------------------------------------- */

/* Operands have one type and one rank, and nothing broadcasts. Dims that may differ get a check,
 * and the later operand a reshape, so a node's operands have the very same dims as it has.
 *
 * Integers wrap. Their `div` truncates and `rem` has the dividend's sign (as does that of floats);
 * by zero both give 0. A shift by the width or more, as unsigned, shifts every bit out, and `shr`
 * of a signed type copies the sign. `min` and `max` give NaN if either operand is NaN, and either
 * zero of two. `round` takes ties to even. `and`, `or`, `xor` take integers and bools; `min`,
 * `max` and the comparisons take every type; `add`, `sub`, `mul`, `div`, `rem`, `neg` and `abs`
 * take integers and floats; the rest take floats. A `surrogate` is its first operand, but passes
 * its gradient to the second. It is never folded, deduplicated or constant. */
const ir_node *ir_unary(ir_graph *g, ir_op op, const ir_node *x);
const ir_node *ir_binary(ir_graph *g, ir_op op, const ir_node *a, const ir_node *b);
const ir_node *ir_select(ir_graph *g, const ir_node *condition, const ir_node *then,
                         const ir_node *otherwise);

/* Float to integer truncates and saturates, NaN giving 0. Integer to integer wraps. To bool is
 * x != 0. To and from f16 and bf16 goes through f32. */
const ir_node *ir_cast(ir_graph *g, const ir_node *x, weir_dtype dtype);

/* Between types of one size, neither of them bool. */
const ir_node *ir_bitcast(ir_graph *g, const ir_node *x, weir_dtype dtype);

/* `x` in memory of its own. Never folded, deduplicated or constant. */
const ir_node *ir_copy(ir_graph *g, const ir_node *x);

/* ---- Movement ----------------------------------------------------------------------------- */

const ir_node *ir_reshape(ir_graph *g, const ir_node *x, int rank, const expr *const *dims);

/* Axis i of the result is axis perm[i] of `x`. */
const ir_node *ir_transpose(ir_graph *g, const ir_node *x, const int *perm);

/* Each dim of `x` equals the result's or is 1, and which may be known only at run time. The node
 * keeps its operand's rank; a lower one is first reshaped, with 1s in front. */
const ir_node *ir_broadcast(ir_graph *g, const ir_node *x, int rank, const expr *const *dims);

/* Element i of an axis is element starts + i * steps of `x`. Steps may be negative. The caller
 * guarantees or requires that these exist: only what is provably outside is refused. */
const ir_node *ir_slice(ir_graph *g, const ir_node *x, const expr *const *starts,
                        const expr *const *sizes, const int64_t *steps);

/* Adds low >= 0 and high >= 0 copies of the rank-0 `fill` around each axis. */
const ir_node *ir_pad(ir_graph *g, const ir_node *x, const ir_node *fill, const expr *const *low,
                      const expr *const *high);

const ir_node *ir_concat(ir_graph *g, const ir_node *const *pieces, int count, int axis);

/* Replaces `axis` with the number of whole windows in it, which may be 0, and appends an axis of
 * `size`: result[.., i, .., j] = x[.., i * stride + j * dilation, ..]. */
const ir_node *ir_window(ir_graph *g, const ir_node *x, int axis, int64_t size, int64_t stride,
                         int64_t dilation);

/* ---- Indexed ------------------------------------------------------------------------------ */

/* result[i, j, k] = x[i, indices[i, j, k], k], for axis 1. The indices are i32 or i64, with the
 * rank of `x` and, off the axis, its dims. A negative index counts from the end, and one out of
 * range fails the run if its element is used. */
const ir_node *ir_gather(ir_graph *g, const ir_node *x, const ir_node *indices, int axis);

/* `x`, with result[i, indices[i, j, k], k] combined with updates[i, j, k] in order of j. Indices
 * are as for ir_gather, and `combine` is add, mul, min, max, or IR_COPY to replace. */
const ir_node *ir_scatter(ir_graph *g, const ir_node *x, const ir_node *indices,
                          const ir_node *updates, int axis, ir_op combine);

/* Drops the axes whose bits are set. `combine` is add, mul, min or max, in any order, and an empty
 * axis gives its identity. f16 and bf16 accumulate in f32. */
const ir_node *ir_reduce(ir_graph *g, const ir_node *x, ir_op combine, uint32_t axes);

/* Drops `axis`, giving as i64 the first (or last) place of its min or max. NaN beats any number,
 * and an empty axis gives 0. */
const ir_node *ir_argreduce(ir_graph *g, const ir_node *x, ir_op combine, int axis, bool last);

/* The inclusive running add, mul, min or max. f16 and bf16 accumulate in f32. */
const ir_node *ir_cumulate(ir_graph *g, const ir_node *x, ir_op combine, int axis);

/* ---- Anchors: integers and floats, with f16 and bf16 accumulating in f32 ------------------- */

/* [batch..., m, k] by [batch..., k, n], with the same batch dims. */
const ir_node *ir_matmul(ir_graph *g, const ir_node *a, const ir_node *b);

/* Channels last: [batch, spatial..., channels] by [taps..., channels / groups, filters] gives
 * [batch, spatial..., filters]. The dims of `weights` are fixed. */
const ir_node *ir_conv(ir_graph *g, const ir_node *x, const ir_node *weights,
                       const ir_conv_axis *axes, int64_t groups);

/* The same products, with the right operand cut into zero-padded panels of columns, as the layout
 * pass leaves it: [batch..., ceil(n / panel), k, panel] for a matmul, and for a convolution
 * [groups, ceil(filters / groups / panel), taps..., channels / groups, panel]. */
const ir_node *ir_matmul_packed(ir_graph *g, const ir_node *a, const ir_node *panels,
                                const expr *n);
const ir_node *ir_conv_packed(ir_graph *g, const ir_node *x, const ir_node *panels,
                              const ir_conv_axis *axes, int64_t groups, const expr *filters);

/* Only for passes: the packed `conv`, with a third operand that its schedule reads in place of the
 * weights. That does not change what it means. */
const ir_node *ir_conv_transformed(ir_graph *g, const ir_node *conv, const ir_node *transformed);

/* Products for a CPU's dot instructions, which only passes make: u8 by i8, and u8 or i16 by i16,
 * give i32, and bf16 by bf16 gives f32. The last argument is NULL unless the right operand is
 * packed. Then each column of a panel has 4 bytes of neighbours along the depth together, so that
 * its last two axes are [depth / step, panel * step], and the left operand is as narrow. */
const ir_node *ir_matmul_widening(ir_graph *g, const ir_node *a, const ir_node *b, const expr *n);
const ir_node *ir_conv_widening(ir_graph *g, const ir_node *x, const ir_node *weights,
                                const ir_conv_axis *axes, int64_t groups, const expr *filters);

/* Also only for passes: f32[m, k] by i32[ceil(n / panel), words, panel], in whole blocks. */
const ir_node *ir_matmul_coded(ir_graph *g, const ir_node *a, const ir_node *panels, const expr *n,
                               ir_codes codes);

static inline int64_t ir_dot_step(weir_dtype dtype)
{
    return 4 / (int64_t)dtype_size(dtype);
}

/* How many elements along the depth lie together in an anchor's right operand. */
static inline int64_t ir_depth_step(const ir_node *anchor)
{
    return anchor->product.widens && anchor->product.panel ? ir_dot_step(anchor->inputs[1]->dtype)
                                                           : 1;
}

/* ---- Structure ---------------------------------------------------------------------------- */

/* An `if`, `loop` or `call` is a rank-0 placeholder that follows any regions' nodes. Its `result`
 * nodes, whose only input it is, come straight after it, in order. */
static inline bool ir_has_results(const ir_node *node)
{
    return node->op == IR_IF || node->op == IR_LOOP || node->op == IR_CALL;
}

static inline const ir_node *ir_result(const ir_graph *g, const ir_node *owner, int index)
{
    return g->nodes.items[owner->id + 1 + index];
}

static inline bool ir_is_call_result(const ir_node *node)
{
    return node->op == IR_RESULT && node->inputs[0]->op == IR_CALL;
}

/* Has a function of the host compute results of the given types. All is copied. A pure built-in
 * folds and is deduplicated. Any other call runs whenever its region does, if a result is needed.
 */
void ir_call(ir_graph *g, const ir_callee *callee, const ir_node *const *inputs, int input_count,
             const ir_type *types, int result_count, const ir_node **out_results);

/* The size of the elements of an attribute that ir_call has accepted. */
size_t ir_attribute_bytes(const weir_array *value);

/* The value of a one-element integer or bool tensor, as an expression: the known one, or else a
 * symbol that a `bind` of the value as i64 defines. The caller vouches for the bounds. */
const expr *ir_bind(ir_graph *g, const ir_node *value, int64_t low, int64_t high);

/* Opens a branch inside the current region, and returns to the enclosing one. */
ir_region *ir_begin_branch(ir_graph *g);
void ir_end_branch(ir_graph *g);

/* Chooses by a rank-0 bool between two closed branches' values, which agree in type and rank.
 * A dim that differs, or that only a branch knows, becomes a symbol.
 * The `if` node's inputs are: the condition, the values when false, the values when true. */
void ir_if(ir_graph *g, const ir_node *condition, const ir_region *then,
           const ir_node *const *then_values, const ir_region *otherwise,
           const ir_node *const *otherwise_values, int count, const ir_node **out_results);

/* Opens a loop body inside the current region. */
ir_region *ir_begin_loop(ir_graph *g);

/* Adds a value that the open loop passes from one iteration to the next, and returns it as the
 * body sees it: a `carried` node whose input is `initial`. The axes whose bits are set in
 * `varying_axes` get new symbols, which keep their last values after the loop; the other dims must
 * stay the same. */
const ir_node *ir_carry(ir_graph *g, const ir_node *initial, uint32_t varying_axes);

/* Closes the body, which runs up to `trip_count` times. If `conditional`, carried value 0 is a
 * rank-0 bool and the loop stops when it is false. `values` holds the next of each carried value,
 * then `stacked_count` more, whose dims the enclosing region knows. The results are the last
 * carried values, then each of the rest from every iteration, along a new first axis.
 * The `loop` node's inputs are: the `carried` nodes, then `values`. */
void ir_end_loop(ir_graph *g, const expr *trip_count, bool conditional,
                 const ir_node *const *values, int stacked_count, const ir_node **out_results);

#endif
