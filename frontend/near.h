/* Finds what a misspelt name may have meant. */
#ifndef WEIR_FRONTEND_NEAR_H
#define WEIR_FRONTEND_NEAR_H

#include "runtime/base/arena.h"

/* `; did you mean "NEAREST"?` if one of `choices` is a near miss of `word`; otherwise "". */
const char *suggestion(arena *a, const char *word, const char *const *choices, size_t count);

#endif
