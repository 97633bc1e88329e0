/* Builds a graph of tensor operations.
 *
 * A call that fails records its error on the graph and returns NULL, and every later call that
 * would change the graph does nothing. So build without checks, then ask weir_graph_status or
 * just compile. Names, arrays and data are copied. A negative axis counts from the end. Types are
 * never converted, except by weir_cast. Sizes that must agree, and that only a run will know, are
 * checked by each run. */
#ifndef WEIR_GRAPH_H
#define WEIR_GRAPH_H

#include <weir/operator.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Graphs ------------------------------------------------------------------------------- */

/* One thread at a time may change a graph; any number may read or compile it. */
typedef struct weir_graph weir_graph;

/* The caller frees *out_graph. */
WEIR_API weir_status weir_graph_create(weir_graph **out_graph);
WEIR_API void weir_graph_free(weir_graph *graph);

/* A copy of the first error in building the graph, which the caller frees; NULL if none. */
WEIR_API weir_status weir_graph_status(const weir_graph *graph);

/* Reads IR text. The caller frees *out_graph. Errors give the line and column. */
WEIR_API weir_status weir_graph_parse(const char *text, size_t size, weir_graph **out_graph);

/* Writes IR text that parses to the same graph. The caller frees *out_text with free(). */
WEIR_API weir_status weir_graph_print(const weir_graph *graph, char **out_text);

/* ---- Values ------------------------------------------------------------------------------- */

/* A tensor that a graph computes. It belongs to that graph, and lives as long. */
typedef const struct weir_node *weir_value;

/* The size of an axis: `size` if `name` is NULL, and otherwise whatever each run's inputs give to
 * the axes of that name. */
typedef struct weir_dim {
    int64_t size;
    const char *name;
} weir_dim;

/* A program takes its inputs, and gives its outputs, in the order that they were added. */
WEIR_API weir_value weir_input(weir_graph *graph, const char *name, weir_dtype dtype, int rank,
                               const weir_dim *dims);
WEIR_API void weir_output(weir_graph *graph, const char *name, weir_value value);

/* The values of a graph's inputs and outputs, by which to build on one that was imported; NULL past
 * the last. Unless `out_name` is NULL it is given the name, which lives as long as the graph. */
WEIR_API weir_value weir_graph_input(const weir_graph *graph, size_t index, const char **out_name);
WEIR_API weir_value weir_graph_output(const weir_graph *graph, size_t index, const char **out_name);

/* `data` is dense and row-major. */
WEIR_API weir_value weir_constant(weir_graph *graph, weir_dtype dtype, int rank,
                                  const int64_t *dims, const void *data);

/* A constant of rank 0, converted as by weir_cast. */
WEIR_API weir_value weir_scalar(weir_graph *graph, weir_dtype dtype, double value);

/* These give 0 for NULL. */
WEIR_API weir_dtype weir_value_dtype(weir_value value);
WEIR_API int weir_value_rank(weir_value value);

/* The size of an axis; -1 if it varies between runs, or there is no such axis. */
WEIR_API int64_t weir_value_dim(weir_value value, int axis);

/* ---- Elementwise, with NumPy's broadcasting ----------------------------------------------- */

/* Later releases may add to each enumeration. */
typedef enum weir_unary_op {
    WEIR_NEG = 1, /* these three take integers and floats */
    WEIR_ABS = 2,
    WEIR_RELU = 3,
    WEIR_NOT = 4,   /* takes bools */
    WEIR_FLOOR = 5, /* the rest take floats */
    WEIR_ROUND = 6, /* ties go to even */
    WEIR_SQRT = 7,
    WEIR_EXP = 8,
    WEIR_LOG = 9,
    WEIR_LOG1P = 10,
    WEIR_SIN = 11,
    WEIR_COS = 12,
    WEIR_TANH = 13,
    WEIR_ERF = 14,
    WEIR_LOGISTIC = 15,
} weir_unary_op;

/* Integers wrap. Their quotient truncates, and by zero both it and the remainder are 0. */
typedef enum weir_binary_op {
    WEIR_ADD = 1,
    WEIR_SUB = 2,
    WEIR_MUL = 3,
    WEIR_DIV = 4,
    WEIR_REM = 5, /* has the dividend's sign */
    WEIR_MIN = 6, /* these two give NaN if either operand is NaN */
    WEIR_MAX = 7,
    WEIR_POW = 8, /* these two take floats */
    WEIR_ATAN2 = 9,
    WEIR_AND = 10, /* these three take integers and bools */
    WEIR_OR = 11,
    WEIR_XOR = 12,
    WEIR_SHL = 13, /* these two take integers */
    WEIR_SHR = 14,
    WEIR_LT = 15, /* these three give bools */
    WEIR_LE = 16,
    WEIR_EQ = 17,
} weir_binary_op;

/* Operands have one type, but for `condition`, which is bool. */
WEIR_API weir_value weir_unary(weir_graph *graph, weir_unary_op op, weir_value x);
WEIR_API weir_value weir_binary(weir_graph *graph, weir_binary_op op, weir_value a, weir_value b);
WEIR_API weir_value weir_select(weir_graph *graph, weir_value condition, weir_value then,
                                weir_value otherwise);

/* Float to integer truncates and saturates, NaN giving 0. Integer to integer wraps. */
WEIR_API weir_value weir_cast(weir_graph *graph, weir_value x, weir_dtype dtype);

/* ---- Movement ----------------------------------------------------------------------------- */

/* A name must be that of an input's size. One size may be -1, for whatever is left. */
WEIR_API weir_value weir_reshape(weir_graph *graph, weir_value x, int rank, const weir_dim *dims);

/* Axis i of the result is axis axes[i] of `x`. */
WEIR_API weir_value weir_transpose(weir_graph *graph, weir_value x, const int *axes,
                                   size_t axis_count);

/* Python's x[start:stop:step] along one axis: negative places count from the end, and places past
 * an end are clamped to it, so INT64_MAX and INT64_MIN are open ends. */
WEIR_API weir_value weir_slice(weir_graph *graph, weir_value x, int axis, int64_t start,
                               int64_t stop, int64_t step);

/* Joins one or more pieces of one type, whose sizes agree on every other axis. */
WEIR_API weir_value weir_concat(weir_graph *graph, const weir_value *pieces, size_t piece_count,
                                int axis);

/* NumPy's take: the axes of the i32 or i64 `indices` replace `axis`. A negative index counts from
 * the end, and one out of range fails the run with WEIR_OUT_OF_RANGE. A lone constant index is
 * checked as a size is, and so gives WEIR_INVALID_ARGUMENT. */
WEIR_API weir_value weir_gather(weir_graph *graph, weir_value x, weir_value indices, int axis);

/* ---- Computed sizes ----------------------------------------------------------------------- */

/* Here a size or place is an integer value of rank 0. Integer arithmetic on constants and on
 * weir_size costs no kernel. Any other value may be used too, and is read during the run. */

/* The size of an axis, as i64. */
WEIR_API weir_value weir_size(weir_graph *graph, weir_value x, int axis);

/* The i64 vector 0, 1, ..., size - 1. */
WEIR_API weir_value weir_iota(weir_graph *graph, weir_value size);

/* Like weir_reshape and weir_slice. A size of -1 must be a constant. */
WEIR_API weir_value weir_reshape_to(weir_graph *graph, weir_value x, int rank,
                                    const weir_value *sizes);
WEIR_API weir_value weir_slice_between(weir_graph *graph, weir_value x, int axis, weir_value start,
                                       weir_value stop, int64_t step);

/* NumPy's broadcast_to. */
WEIR_API weir_value weir_broadcast_to(weir_graph *graph, weir_value x, int rank,
                                      const weir_value *sizes);

/* ---- Reductions and products -------------------------------------------------------------- */

typedef enum weir_reduce_op {
    WEIR_REDUCE_SUM = 1,
    WEIR_REDUCE_PRODUCT = 2,
    WEIR_REDUCE_MIN = 3,
    WEIR_REDUCE_MAX = 4,
    WEIR_REDUCE_MEAN = 5,
} weir_reduce_op;

/* Drops `axes`, or with `keep_axes` leaves each with size 1. No axes means no reduction. */
WEIR_API weir_value weir_reduce(weir_graph *graph, weir_reduce_op op, weir_value x, const int *axes,
                                size_t axis_count, bool keep_axes);

/* The running result along `axis`, each element included. `op` may not be the mean. */
WEIR_API weir_value weir_cumulate(weir_graph *graph, weir_reduce_op op, weir_value x, int axis);

/* exp(x) over its sum along `axis`, for floats. Large values do not overflow. */
WEIR_API weir_value weir_softmax(weir_graph *graph, weir_value x, int axis);

/* Normalises over the axes from `axis` on. `scale` and `bias` broadcast to `x`, or are NULL. */
WEIR_API weir_value weir_layer_norm(weir_graph *graph, weir_value x, weir_value scale,
                                    weir_value bias, int axis, double epsilon);

/* NumPy's matmul: batch axes broadcast, and either operand may be a vector. */
WEIR_API weir_value weir_matmul(weir_graph *graph, weir_value a, weir_value b);

/* [batch, channels, spatial...] by [filters, channels / groups, taps...], with 1 to 4 spatial
 * axes. `strides` and `dilations` have a number for each of them; `pads` has the zeros to add
 * before each, then those to add after each. NULL means 1s, 1s and no padding. */
WEIR_API weir_value weir_conv(weir_graph *graph, weir_value x, weir_value weights,
                              const int64_t *strides, const int64_t *dilations, const int64_t *pads,
                              int64_t groups);

/* ---- Custom operators --------------------------------------------------------------------- */

/* Calls a registered operator of weir/operator.h. An input may be NULL, for one that is left out.
 * Gives its first `output_count` outputs, at least one, and returns how many it has; after a
 * failure they are NULL and it returns 0. It runs only if one of them is needed. */
WEIR_API size_t weir_operate(weir_graph *graph, const char *domain, const char *name,
                             const weir_value *inputs, size_t input_count,
                             const weir_attribute *attributes, size_t attribute_count,
                             weir_value *out_outputs, size_t output_count);

/* ---- Gradients ---------------------------------------------------------------------------- */

/* Adds the gradient of the float scalar `y` with respect to each of `xs`, which are floats, and
 * inputs or from weir_watch. Where `y` does not depend on one, that is zeros. The gradients are
 * values like any other, and so have gradients too. After a failure they are NULL. */
WEIR_API void weir_grad(weir_graph *graph, weir_value y, const weir_value *xs, size_t count,
                        weir_value *out_gradients);

/* The floats `x`, as a value whose uses weir_grad can tell from those of any other. */
WEIR_API weir_value weir_watch(weir_graph *graph, weir_value x);

/* `x`, as a value that passes no gradient back. Neither of these two costs anything in a run. */
WEIR_API weir_value weir_stop_gradient(weir_graph *graph, weir_value x);

#ifdef __cplusplus
}
#endif

#endif
