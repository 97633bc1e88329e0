/* Gives this thread alone the "C" locale, for one call. */
#include "runtime/base/plain_format.h"

#include <locale.h>
#include <stdio.h>

int plain_format(char *text, size_t size, const char *format, va_list arguments)
{
    locale_t plain =
        newlocale(LC_ALL_MASK, "C", (locale_t)0); /* glibc's is static, and lock-free */
    locale_t hosts = uselocale(plain);
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(text, size, format, copy);
    va_end(copy);
    uselocale(hosts);
    if (plain)
        freelocale(plain);
    return length;
}
