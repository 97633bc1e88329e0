/* Prefetches one matrix of a matmul's operand, a few lines between one tile and the next. The
 * hardware loses track of short rows, and a copy or a first tile would wait for each. */
#ifndef WEIR_CODEGEN_CPU_FETCHER_H
#define WEIR_CODEGEN_CPU_FETCHER_H

#include "codegen/cpu/product.h"

typedef struct fetcher {
    const product *s;
    const ir_node *operand; /* NULL if there is nothing to do */
    const expr *batch;
    int along;          /* the axis whose neighbours share lines: 0 or 1 */
    kir_value place[2]; /* variables: the next element */
    kir_value count;    /* lines for each step */
} fetcher;

/* Plans to cover the matrix in `steps` steps, or to fetch nothing if that is 0. */
fetcher fetcher_start(const product *s, const ir_node *operand, const expr *batch,
                      const expr *steps);
void fetcher_step(const fetcher *f);

#endif
