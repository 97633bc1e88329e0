/* Formats as in the "C" locale, whatever the host has set, so that a half is always 0.5. */
#ifndef WEIR_RUNTIME_BASE_PLAIN_FORMAT_H
#define WEIR_RUNTIME_BASE_PLAIN_FORMAT_H

#include "runtime/base/base.h"

#include <stdarg.h>

/* Like vsnprintf, but `arguments` may be used again. */
int plain_format(char *text, size_t size, const char *format, va_list arguments) PRINTF_LIKE(3, 0);

#endif
