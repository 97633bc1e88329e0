/* A matmul or convolution, seen as matrix products: [m, k] by [k, n], `batches` times.
 *
 * A row of the left operand is a few runs of evenly spaced elements, found through a table of
 * addresses. A matmul has one run. A convolution has one for each tap, which points at an input
 * pixel or at zeros, so there is no im2col buffer. The right operand is read in panels.
 *
 * To a widening product, the 4 bytes that one lane of a dot instruction takes are one element. */
#ifndef WEIR_CODEGEN_CPU_PRODUCT_H
#define WEIR_CODEGEN_CPU_PRODUCT_H

#include "codegen/cpu/loops.h"

typedef struct product {
    cpu_kernel *c;
    const ir_node *anchor;
    kir_type vector;
    int64_t element_bytes;
    const expr *batches, *m, *n; /* a convolution's groups are its batches */
    int64_t runs;
    const expr *run_length, *run_stride;
    int tap_axes;  /* the spatial axes whose taps each start a run */
    int64_t width; /* of a panel */
    const expr *panels;
    kir_value zeros;       /* one run of them, if there is padding */
    bool is_often_padding; /* so that it pays to test whether a tile may skip a tap */
} product;

product product_describe_anchor(cpu_kernel *c, const ir_node *anchor);

static inline product product_describe(cpu_kernel *c)
{
    return product_describe_anchor(c, c->l.group->anchor);
}

static inline const expr *product_depth(const product *s)
{
    return expr_scale(s->c->l.g->exprs, s->run_length, s->runs);
}

/* Whether the right operand lies in panels that a tile can read as they are. */
static inline bool product_is_packed(const product *s)
{
    return s->anchor->product.panel && !s->anchor->product.codes.bits;
}

/* The size of one row of a panel. */
static inline int64_t product_row_bytes(const product *s)
{
    return s->width * s->element_bytes;
}

/* An element of a matmul's operand. */
ir_position product_position(const product *s, const ir_node *node, const expr *batch,
                             const expr *row, const expr *column);

/* The distance in memory between neighbours along an axis of a view; NULL if it is uneven. */
const expr *product_stride(const product *s, const ir_node *view, int axis);

/* Writes the address of each run of one row to `entries`. */
void product_locate_row(const product *s, const expr *batch, const expr *row, kir_value entries);

/* The same for `count` rows from `first`, at least one, and then the last again up to
 * `padded_count`. */
void product_locate_rows(const product *s, const expr *batch, const expr *first, const expr *count,
                         const expr *padded_count, kir_value table);

/* The address of a panel, [k, width], of an operand that was packed beforehand. */
kir_value product_packed_panel(const product *s, const expr *batch, const expr *panel);

/* Some panels of the right operand, and a slice of their depth. */
typedef struct product_part {
    const expr *first_panel, *end_panel;
    const expr *first_depth, *depth;
} product_part;

/* Packs a part at run time. Its panels lie product_packing_rows apart in `scratch`. */
void product_pack(const product *s, const expr *batch, const product_part *part, kir_value scratch);
const expr *product_packing_rows(const product *s, const expr *depth);

/* A copy of a slice of some rows of a matmul's left operand. */
typedef struct row_copies {
    product product;   /* whose runs are the copies */
    const expr *pitch; /* the elements of room for each row */
    kir_value scratch;
} row_copies;

/* Sets aside room for `rows` rows of `depth`. False if this operand is better read in place. */
bool product_plan_copies(const product *s, const expr *rows, const expr *depth,
                         row_copies *out_copies);

/* Writes the addresses that `count` copies will have, and repeats the last up to `padded_count`. */
void product_locate_copies(const row_copies *copies, const expr *count, const expr *padded_count,
                           kir_value table);

void product_copy_rows(const row_copies *copies, const expr *batch, const expr *first,
                       const expr *count, const product_part *part);

/* Runs the epilogue on the sums of one row of one panel, and stores the results. */
void product_finish_row(const product *s, const expr *batch, const expr *row, const expr *panel,
                        kir_value sums);

#endif
