/* Random tensors, as pure functions of a key and of each element's place.
 *
 * So they fuse like any other arithmetic, and every division of the work gives the same numbers.
 * A key is a rank-0 u64. Two draws from one key are the same bits: derive a key for each. */
#ifndef WEIR_IR_RANDOM_H
#define WEIR_IR_RANDOM_H

#include "ir/graph.h"

/* A key that is independent of `key`, and of those derived with any other rank-0 integer. */
const ir_node *random_derive(ir_graph *g, const ir_node *key, const ir_node *integer);

/* A key derived from `key` for `stream`, and for the present iteration of each open loop. */
const ir_node *random_stream(ir_graph *g, const ir_node *key, int64_t stream);

/* u32 tensors: the two words of Threefry-2x32-20, whose counter is the element's place. */
void random_words(ir_graph *g, const ir_node *key, int rank, const expr *const *dims,
                  const ir_node *out_words[2]);

/* Floats, uniform in [0, 1) and normal with mean 0 and variance 1. */
const ir_node *random_uniform(ir_graph *g, const ir_node *key, weir_dtype dtype, int rank,
                              const expr *const *dims);
const ir_node *random_normal(ir_graph *g, const ir_node *key, weir_dtype dtype, int rank,
                             const expr *const *dims);

/* Bools, each true with the probability that `chance` has in its place. */
const ir_node *random_bernoulli(ir_graph *g, const ir_node *key, const ir_node *chance);

/* i64[rows, count]: columns of `weights`, drawn with replacement in proportion to them. */
const ir_node *random_choice(ir_graph *g, const ir_node *key, const ir_node *weights,
                             const expr *count);

/* `x` with elements dropped at the rank-0 `ratio`, and the rest scaled to keep its mean. */
const ir_node *random_dropout(ir_graph *g, const ir_node *key, const ir_node *x,
                              const ir_node *ratio, const ir_node **out_kept);

#endif
