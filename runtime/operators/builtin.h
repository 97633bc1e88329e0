/* The functions that the runtime itself gives to `call` steps. docs/ir.md says what each computes.
 * Stored programs name them, so none may ever change or go. */
#ifndef WEIR_RUNTIME_OPERATORS_BUILTIN_H
#define WEIR_RUNTIME_OPERATORS_BUILTIN_H

#include "runtime/operators/invocation.h"

#define BUILTIN_DOMAIN "weir"

typedef enum builtin_kind {
    BUILTIN_PURE,   /* the compiler folds and deduplicates it */
    BUILTIN_SHARED, /* it only deduplicates it */
    BUILTIN_FRESH,
} builtin_kind;

typedef struct builtin {
    const char *name;
    /* The operands that it takes, as in "Tbn i>lbk": a word for each, with the outputs after the
     * `>`. A word is a type, then a letter for each axis; equal letters are equal sizes, and a
     * digit is that size. The types are f32 (f), f64 (d), i64 (l), u64 (u), bool (b) and any (T).
     */
    const char *signature;
    weir_status (*compute)(const weir_invocation *call);
    builtin_kind kind;
} builtin;

/* Fails with WEIR_UNSUPPORTED if there is none of that name. */
weir_status builtin_find(const char *name, const builtin **out_builtin);

/* Checks the operands, which IR text may have got wrong, and computes the outputs. */
weir_status builtin_run(const builtin *function, const weir_invocation *call);

weir_status builtin_sort(const weir_invocation *call);
weir_status builtin_unique(const weir_invocation *call);
weir_status builtin_rank_boxes(const weir_invocation *call);
weir_status builtin_list_boxes(const weir_invocation *call);
weir_status builtin_determinant(const weir_invocation *call);

#endif
