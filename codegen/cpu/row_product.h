/* One row by a matrix that is not in panels. Packing would cost more than the product. */
#ifndef WEIR_CODEGEN_CPU_ROW_PRODUCT_H
#define WEIR_CODEGEN_CPU_ROW_PRODUCT_H

#include "codegen/cpu/product.h"

/* Stores a panel's width of sums. The row's elements are s->run_stride apart. */
void product_multiply_row(const product *s, const expr *batch, kir_value row, const expr *panel,
                          kir_value sums);

#endif
