/* The running total of a reduction, which stays accurate when it has many terms. */
#ifndef WEIR_CODEGEN_TOTAL_H
#define WEIR_CODEGEN_TOTAL_H

#include "ir/kernel.h"

typedef struct running_total {
    ir_op combine;
    kir_value value;          /* variables */
    kir_value earlier, steps; /* of a long sum: the total of whole batches, and its progress */
} running_total;

/* `type` is a register's, and each of its lanes will get at most `term_count` terms. */
running_total total_begin(kir_builder *k, ir_op combine, kir_type type, double term_count);

void total_add(kir_builder *k, const running_total *total, kir_value term);
void total_add_product(kir_builder *k, const running_total *total, kir_value a, kir_value b);
kir_value total_get(kir_builder *k, const running_total *total);

#endif
