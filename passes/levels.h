/* Recognises tensors that are made from 8-bit levels, however a model spelled them. */
#ifndef WEIR_PASSES_LEVELS_H
#define WEIR_PASSES_LEVELS_H

#include "ir/graph.h"

/* (levels - zero - offset) * scale, where zero + offset is itself a level. Each tensor has the dims
 * of the whole, so the parameters are mostly views of broadcasts. */
typedef struct quantized {
    const ir_node *levels; /* u8 or i8 */
    const ir_node *zero;   /* i32, or NULL */
    const ir_node *scale;  /* f32, or NULL */
    int64_t offset;
} quantized;

/* Whether `x`, which is i32 or f32, has that form. */
bool levels_find(ir_graph *g, const ir_node *x, quantized *out_parts);

/* The same values, from levels of `dtype`, which is u8 or i8. */
quantized levels_as(ir_graph *g, quantized parts, weir_dtype dtype);

/* A parameter with those `axes` cut to size 1, or a scalar; NULL if it may vary along them. */
const ir_node *levels_parameter(ir_graph *g, const ir_node *parameter, uint32_t axes);

/* The first of each block along axis 0 of a fixed parameter; NULL if it may vary within one. */
const ir_node *levels_blocks(ir_graph *g, const ir_node *parameter, int64_t block);

/* As levels_parameter, for zero + offset. */
const ir_node *levels_zero(ir_graph *g, const quantized *parts, uint32_t axes);

typedef struct level_range {
    int64_t low, high;
} level_range;

/* Bounds on levels, by how they were unpacked, and on zero + offset. */
level_range levels_range(const ir_node *levels);
level_range levels_zero_range(ir_graph *g, const quantized *parts);

/* Whether zero + offset is 0 throughout. */
bool levels_are_centred(ir_graph *g, const quantized *parts);

#endif
