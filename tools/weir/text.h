/* Turns names and numbers into text that is safe to print. Results live in the arena. */
#ifndef WEIR_TOOLS_WEIR_TEXT_H
#define WEIR_TOOLS_WEIR_TEXT_H

#include "runtime/base/buffer.h"

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

/* Whether `length` bytes are exactly `word`, which may be NULL. */
bool text_equals(const char *bytes, size_t length, const char *word);

/* Control characters and bytes that are not UTF-8 become \xNN. */
const char *escaped(arena *a, const char *text);

/* The same, between double quotes. */
const char *quoted(arena *a, const char *text);

/* Bytes that are not UTF-8 become U+FFFD. */
const char *json_string(arena *a, const char *text);

/* `; did you mean "NEAREST"?` if one of `choices` is a near miss of `word`; otherwise "". */
const char *suggestion(arena *a, const char *word, const char *const *choices, size_t count);

/* Such as "1 input" or "3 inputs". */
const char *counted(arena *a, size_t count, const char *noun);

/* Such as "[1, 3]". */
const char *shape_text(arena *a, int rank, const int64_t *dims);

/* Such as "f32[1, 3]". */
const char *tensor_type_text(arena *a, const weir_tensor *tensor);

/* Integers are exact, and floats have `digits` significant digits. */
const char *element_text(arena *a, const weir_tensor *tensor, size_t index, int digits);

/* Three significant digits and a unit, such as "1.25 ms". */
const char *duration_text(arena *a, double seconds);

#endif
