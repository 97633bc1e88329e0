/* Turns names, which may hold any bytes, and types into text that is safe to print. Results live in
 * the arena. */
#ifndef WEIR_RUNTIME_BASE_QUOTE_H
#define WEIR_RUNTIME_BASE_QUOTE_H

#include "runtime/base/buffer.h"

bool text_is_utf8(const char *text);

/* Control characters, marks that break or reverse a line, and bytes that are not UTF-8 become \xNN.
 * Quoting twice changes nothing more. */
const char *quote_bare(arena *a, const char *text);

/* The same, into room for QUOTE_GROWTH times the text and a NUL, whose address it returns. */
enum { QUOTE_GROWTH = 4 };
char *quote_into(char *out, const char *text);

/* As quote_bare, between double quotes. */
const char *quote_name(arena *a, const char *text);

/* Bytes that are not UTF-8 become U+FFFD. */
const char *quote_json(arena *a, const char *text);

/* Such as "[1, 3]". */
const char *quote_shape(arena *a, int rank, const int64_t *dims);

/* Such as "f32[1, 3]". */
const char *quote_type(arena *a, const weir_tensor *tensor);

#endif
