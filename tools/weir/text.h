/* Compares words, and turns numbers into text. Results live in the arena. */
#ifndef WEIR_TOOLS_WEIR_TEXT_H
#define WEIR_TOOLS_WEIR_TEXT_H

#include "frontend/near.h"
#include "runtime/base/quote.h"

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

/* Whether `length` bytes are exactly `word`, which may be NULL. */
bool text_equals(const char *bytes, size_t length, const char *word);

/* Such as "1 input" or "3 inputs". */
const char *counted(arena *a, size_t count, const char *noun);

/* Integers are exact, and floats have `digits` significant digits. */
const char *element_text(arena *a, const weir_tensor *tensor, size_t index, int digits);

/* Three significant digits and a unit, such as "1.25 ms". */
const char *duration_text(arena *a, double seconds);

#endif
