/* The spelling of strings, numbers and bytes in IR text, in both directions. */
#ifndef WEIR_IR_TEXT_LITERAL_H
#define WEIR_IR_TEXT_LITERAL_H

#include "ir/text/lexer.h"
#include "runtime/base/buffer.h"
#include "runtime/base/dtype.h"

void write_string(buffer *out, const char *string);

/* NULL if an escape is wrong, or the string would hold a NUL. */
const char *read_string(arena *a, token quoted);

/* The shortest text that reads back as the same bits. False, for most NaNs, if there is none. */
bool write_element(buffer *out, weir_dtype dtype, const void *element);

/* A number, `inf`, `nan`, `true` or `false`. False if it is no value of the type. */
bool read_element(weir_dtype dtype, bool negated, token t, void *out_element);

/* A string in base 64. */
void write_bytes(buffer *out, const void *bytes, size_t size);

/* NULL unless it is exactly `size` bytes. */
const void *read_bytes(arena *a, token quoted, size_t size);

#endif
