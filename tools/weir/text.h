/* Turns numbers into text. Results live in the arena. */
#ifndef WEIR_TOOLS_WEIR_TEXT_H
#define WEIR_TOOLS_WEIR_TEXT_H

#include "frontend/near.h"
#include "runtime/base/quote.h"
#include "runtime/base/text.h"

/* Integers are exact, and floats have `digits` significant digits. */
const char *element_text(arena *a, const weir_tensor *tensor, size_t index, int digits);

/* Three significant digits and a unit, such as "1.25 ms". */
const char *duration_text(arena *a, double seconds);

#endif
