/* Compares an output with its expected value. */
#ifndef WEIR_TOOLS_WEIR_COMPARE_H
#define WEIR_TOOLS_WEIR_COMPARE_H

#include "tools/weir/arguments.h"
#include "tools/weir/values.h"

/* Fails with a message that locates the worst element. Raises *worst_error to this output's
 * max|got - expected| / max|expected|, if that is larger. */
weir_status compare_values(arena *a, const arguments *args, const port_value *got,
                           const port_value *expected, double *worst_error);

#endif
