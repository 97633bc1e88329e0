/* Custom operators: C functions that programs call by name. All of this header is in libweir_rt.
 *
 * An operator's own code uses only the inline functions, so a plug-in links against nothing, and
 * works in every program that has Weir in it, however that was linked. */
#ifndef WEIR_OPERATOR_H
#define WEIR_OPERATOR_H

#include <weir/runtime.h>

#include <stdarg.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Data --------------------------------------------------------------------------------- */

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

/* ---- Operators ---------------------------------------------------------------------------- */

/* One use of an operator. It, and all that it gives, lasts until the function returns. */
typedef struct weir_invocation weir_invocation;

/* Gives NULL, or an error from weir_fail. Any number of threads may be in it at once. */
typedef weir_status weir_operator_function(weir_invocation *call, void *context);

#define WEIR_OPERATOR_VERSION 1

/* The operator uses weir_keep_input. Then its inputs get memory that can outlive a run. */
#define WEIR_OPERATOR_KEEPS_INPUTS 1u

/* Later versions may append members, which the version tells apart. */
typedef struct weir_operator {
    uint32_t version; /* WEIR_OPERATOR_VERSION */
    uint32_t flags;
    const char *domain, *name;

    /* Calls weir_set_output for each output, given the inputs' types and sizes but not their data.
     * It must depend on nothing but those and the attributes. The compiler tries it on many sizes,
     * and each run checks what the compiler concluded. */
    weir_operator_function *shape_rule;

    /* Writes every element of the outputs, and none of the inputs. It may block. */
    weir_operator_function *compute;

    void *context;
} weir_operator;

/* The gradient of an operator is another, of its domain, whose name has this suffix. That one takes
 * the first's inputs, then its outputs, then the gradient of each output, which is left out for one
 * that is no float. It gives the gradient of each input that is a float. It has the first's
 * attributes, and the integer WEIR_FORWARD_INPUT_COUNT. */
#define WEIR_GRADIENT_SUFFIX ".gradient"
#define WEIR_FORWARD_INPUT_COUNT "forward_input_count"

/* Makes an operator known to the whole process, in place of any with its domain and name. The
 * structure and its strings are copied. Its functions and context must stay valid for good. */
WEIR_API weir_status weir_operator_register(const weir_operator *op);

/* Loads a plug-in, for good, and registers all its operators or none. It is native code: load only
 * files that you trust. */
WEIR_API weir_status weir_operators_load(const char *path);

/* A plug-in is a shared library that defines this, to give its operators and then NULL. */
WEIR_API const weir_operator *weir_plugin_operator(size_t index);

/* ---- Inside an operator ------------------------------------------------------------------- */

/* What the functions below go through. An invocation starts with a pointer to it. */
struct weir_invocation_methods {
    size_t (*input_count)(const weir_invocation *);
    size_t (*output_count)(const weir_invocation *);
    const weir_array *(*input)(const weir_invocation *, size_t);
    const weir_array *(*output)(const weir_invocation *, size_t);
    const weir_attribute *(*attribute_at)(const weir_invocation *, size_t);
    const weir_array *(*attribute)(const weir_invocation *, const char *);
    int64_t (*integer)(weir_invocation *, const char *, int64_t);
    double (*real)(weir_invocation *, const char *, double);
    const char *(*text)(weir_invocation *, const char *, const char *);
    void (*set_output)(weir_invocation *, size_t, weir_dtype, int, const int64_t *);
    void (*bound_axis)(weir_invocation *, size_t, int);
    void (*shrink_axis)(weir_invocation *, size_t, int, int64_t);
    weir_status (*keep_input)(weir_invocation *, size_t, weir_tensor **);
    weir_status (*fail)(const char *, va_list);
};

#define WEIR_METHOD(call, name) ((*(const struct weir_invocation_methods *const *)(call))->name)

/* Counts those that the node leaves out too. */
static inline size_t weir_input_count(const weir_invocation *call)
{
    return WEIR_METHOD(call, input_count)(call);
}

/* A shape rule may set more outputs than this, which is then how many the node uses. */
static inline size_t weir_output_count(const weir_invocation *call)
{
    return WEIR_METHOD(call, output_count)(call);
}

/* NULL if there is no such input, or the node leaves it out. In a shape rule its data is NULL. */
static inline const weir_array *weir_get_input(const weir_invocation *call, size_t index)
{
    return WEIR_METHOD(call, input)(call, index);
}

/* NULL if there is no such output, and in a shape rule. It overlaps no other operand. */
static inline const weir_array *weir_get_output(const weir_invocation *call, size_t index)
{
    return WEIR_METHOD(call, output)(call, index);
}

/* NULL if there is no such attribute. */
static inline const weir_array *weir_get_attribute(const weir_invocation *call, const char *name)
{
    return WEIR_METHOD(call, attribute)(call, name);
}

/* The attributes in turn, and NULL past the last. */
static inline const weir_attribute *weir_attribute_at(const weir_invocation *call, size_t index)
{
    return WEIR_METHOD(call, attribute_at)(call, index);
}

/* The one element of an attribute, or `otherwise` if there is no such attribute. An integer may be
 * read as a real. Any other mismatch gives `otherwise`, and fails the call once it returns, as does
 * misuse of the three functions after these. */
static inline int64_t weir_get_integer(weir_invocation *call, const char *name, int64_t otherwise)
{
    return WEIR_METHOD(call, integer)(call, name, otherwise);
}

/* As weir_get_integer, for a real or an integer. */
static inline double weir_get_real(weir_invocation *call, const char *name, double otherwise)
{
    return WEIR_METHOD(call, real)(call, name, otherwise);
}

/* As weir_get_integer, for a string. */
static inline const char *weir_get_text(weir_invocation *call, const char *name,
                                        const char *otherwise)
{
    return WEIR_METHOD(call, text)(call, name, otherwise);
}

/* For a shape rule. Only the sizes may depend on the inputs' sizes. */
static inline void weir_set_output(weir_invocation *call, size_t index, weir_dtype dtype, int rank,
                                   const int64_t *dims)
{
    WEIR_METHOD(call, set_output)(call, index, dtype, rank, dims);
}

/* For a shape rule: says that a size which it has set is only an upper bound. */
static inline void weir_bound_axis(weir_invocation *call, size_t index, int axis)
{
    WEIR_METHOD(call, bound_axis)(call, index, axis);
}

/* For the computation: gives such an axis its real size. The output's elements then lie densely,
 * with the real sizes, at the start of its memory. Without this, the size is the bound. */
static inline void weir_shrink_axis(weir_invocation *call, size_t index, int axis, int64_t size)
{
    WEIR_METHOD(call, shrink_axis)(call, index, axis, size);
}

/* For the computation: gives an input as a tensor that outlives the call, and that the caller
 * releases and must not write to. It is a copy only where the memory cannot be shared. An input of
 * the run is shared, and so is only as lasting as whatever its submitter wrapped. */
static inline weir_status weir_keep_input(weir_invocation *call, size_t index,
                                          weir_tensor **out_tensor)
{
    return WEIR_METHOD(call, keep_input)(call, index, out_tensor);
}

/* A WEIR_OPERATOR_FAILED error to return, to which Weir adds the operator and the node. */
__attribute__((format(printf, 2, 3))) static inline weir_status
weir_fail(const weir_invocation *call, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    weir_status status = WEIR_METHOD(call, fail)(format, rest);
    va_end(rest);
    return status;
}

#undef WEIR_METHOD

#ifdef __cplusplus
}
#endif

#endif
