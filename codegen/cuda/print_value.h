/* The C for one lane of a value. Each lane that is computed is a variable of its own. */
#ifndef WEIR_CODEGEN_CUDA_PRINT_VALUE_H
#define WEIR_CODEGEN_CUDA_PRINT_VALUE_H

#include "ir/kernel.h"

typedef struct cuda_printer {
    arena *arena;
    buffer *out;
    const kir_instruction *code;
    int depth;
} cuda_printer;

#define TEXT(p, ...) arena_printf((p)->arena, __VA_ARGS__)

const char *cuda_type(int dtype);

/* Whether the value is only another name for a literal, or for lanes of another value. */
bool cuda_is_alias(const kir_instruction *in);

/* A variable or a literal. A scalar is the same in every lane. */
const char *cuda_operand(const cuda_printer *p, kir_value value, int lane);

/* Between a number and its bits, which are a u64 if it has 8 bytes and otherwise a u32. Going back
 * ignores any bits above the type's. */
const char *cuda_to_bits(const cuda_printer *p, int dtype, const char *x);
const char *cuda_from_bits(const cuda_printer *p, int dtype, const char *bits);

/* Of an instruction whose lanes are independent. */
const char *cuda_expression(const cuda_printer *p, const kir_instruction *in, int lane);

#endif
