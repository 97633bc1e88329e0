/* The steps that the forms of attention share. Queries, keys and values are
 * [batch, heads, tokens, features], and scores are [batch, heads, queries, keys]. */
#ifndef WEIR_FRONTEND_ONNX_MICROSOFT_HEADS_H
#define WEIR_FRONTEND_ONNX_MICROSOFT_HEADS_H

#include "frontend/onnx/microsoft/microsoft.h"

enum { QUERY, KEY, VALUE };
enum { BATCH, HEADS, TOKENS, FEATURES };
enum { KEYS = FEATURES };

void microsoft_refuse_input(onnx_node *node, int index, const char *name);

void microsoft_refuse_flag(onnx_node *node, const char *name);

const expr *heads_attr_count(onnx_node *node, const char *name);

/* From [batch, tokens, heads * features]. */
const ir_node *heads_split(onnx_node *node, const ir_node *x, const expr *heads);

/* Cuts the last axis into three pieces of these widths. */
void heads_cut_in_three(ir_graph *g, const ir_node *x, const expr *const *widths,
                        const ir_node **out_pieces);

const ir_node *heads_scores(onnx_node *node, const ir_node *query, const ir_node *key);

/* As [batch, tokens, heads * features]. */
const ir_node *heads_weighted_values(ir_graph *g, const ir_node *weights, const ir_node *value);

/* `start`, `start` + 1, ... as i32, along one of four axes. */
const ir_node *heads_places(ir_graph *g, const expr *start, const expr *count, int axis);

/* A vector with an entry for each sequence, as i32 along the first of four axes. */
const ir_node *heads_for_each_sequence(ir_graph *g, const ir_node *vector);

/* Turns the leading features of each head by the angles at `positions`, [batch or 1, tokens]. */
const ir_node *heads_rotate(onnx_node *node, const ir_node *x, const ir_node *cosines,
                            const ir_node *sines, const ir_node *positions, bool interleaved);

/* One position for the whole batch is that of its first token. */
const ir_node *heads_token_positions(onnx_node *node, const ir_node *given, const expr *tokens);

#endif
