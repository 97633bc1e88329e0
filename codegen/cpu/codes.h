/* Products by weights that stay in 4 or 8 bits. They give the bits that the same floats would. */
#ifndef WEIR_CODEGEN_CPU_CODES_H
#define WEIR_CODEGEN_CPU_CODES_H

#include "codegen/cpu/tile.h"

/* As tile_multiply, for a whole product with one row. Each weight is decoded in a register. */
void codes_multiply_row(const register_tile *t);

/* As product_pack. The part starts and ends on whole words. */
void codes_unpack(const product *s, const expr *batch, const product_part *part, kir_value scratch);

#endif
