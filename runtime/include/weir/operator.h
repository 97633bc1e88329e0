/* Custom operators: C functions that a program calls by name. All of this is in libweir_rt. */
#ifndef WEIR_OPERATOR_H
#define WEIR_OPERATOR_H

#include <weir/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The element type of an attribute that holds strings, which follow each other, each with its NUL.
 * No tensor has it. */
#define WEIR_TEXT ((weir_dtype)8)

/* A borrowed view of dense row-major elements. */
typedef struct weir_array {
    weir_dtype dtype;
    int rank;
    const int64_t *dims;
    void *data;
} weir_array;

/* A constant of one node. A number or a string has rank 0, and a list has rank 1. */
typedef struct weir_attribute {
    const char *name;
    weir_array value;
} weir_attribute;

/* One use of an operator: its inputs, outputs and attributes. */
typedef struct weir_invocation weir_invocation;

#ifdef __cplusplus
}
#endif

#endif
