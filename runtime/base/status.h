/* Makes errors, and adds places to them as they return.
 *
 * Whatever a format's arguments give is escaped as by quote_bare, so a name can neither start a
 * line nor reach a terminal as a control. Only a newline in the format itself is kept. */
#ifndef WEIR_RUNTIME_BASE_STATUS_H
#define WEIR_RUNTIME_BASE_STATUS_H

#include "runtime/base/base.h"

#include <stdarg.h>
#include <weir/runtime.h>

/* None of these fails: without memory they give a shared out-of-memory status. */
__attribute__((returns_nonnull)) weir_status status_new(weir_code code, const char *format, ...)
    PRINTF_LIKE(2, 3);
__attribute__((returns_nonnull)) weir_status status_new_v(weir_code code, const char *format,
                                                          va_list arguments) PRINTF_LIKE(2, 0);
__attribute__((returns_nonnull)) weir_status status_out_of_memory(void);

/* For an argument of a public function that must not be NULL. */
static inline weir_status missing_argument(const char *name)
{
    return status_new(WEIR_INVALID_ARGUMENT, "`%s` is NULL", name);
}

/* "<message>: <what the errno value means>". */
__attribute__((returns_nonnull)) weir_status status_from_errno(int error, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* Consumes `status` and returns it with one more indented line. NULL stays NULL. */
weir_status status_context(weir_status status, const char *format, ...) PRINTF_LIKE(2, 3);

/* These two escape nothing. They are for text of several lines whose names are quoted already, and
 * for what the user's own code or another compiler says. */
__attribute__((returns_nonnull)) weir_status status_verbatim(weir_code code, const char *text);
weir_status status_append(weir_status status, const char *text);

weir_status status_copy(weir_status status);

#define TRY(call)                      \
    do {                               \
        weir_status failure_ = (call); \
        if (failure_)                  \
            return failure_;           \
    } while (0)

#endif
