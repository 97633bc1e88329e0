/* Makes errors, and adds places to them as they return. */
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

/* "<message>: <what the errno value means>". */
__attribute__((returns_nonnull)) weir_status status_from_errno(int error, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* Consumes `status` and returns it with one more indented line. NULL stays NULL. */
weir_status status_context(weir_status status, const char *format, ...) PRINTF_LIKE(2, 3);

weir_status status_copy(weir_status status);

#define TRY(call)                      \
    do {                               \
        weir_status failure_ = (call); \
        if (failure_)                  \
            return failure_;           \
    } while (0)

#endif
