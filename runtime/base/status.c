/* Errors: a code and a message in one allocation. */
#include "runtime/base/status.h"

#include "runtime/base/plain_format.h"
#include "runtime/base/quote.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct weir_error {
    weir_code code;
    const char *message;
};

static struct weir_error out_of_memory = {WEIR_OUT_OF_MEMORY, "out of memory"};

weir_status status_out_of_memory(void)
{
    return &out_of_memory;
}

/* NULL without memory. */
static weir_status join(weir_code code, const char *first, const char *separator, const char *last)
{
    size_t size = strlen(first) + strlen(separator) + strlen(last) + 1;
    weir_status status = malloc(sizeof *status + size);
    if (!status)
        return NULL;
    char *message = (char *)(status + 1);
    stpcpy(stpcpy(stpcpy(message, first), separator), last);
    *status = (struct weir_error){code, message};
    return status;
}

/* Where the format's own `newline` comes in the text that it gives. Negative without memory. */
static int place_of(const char *newline, const char *format, va_list arguments)
{
    char *head = strndup(format, (size_t)(newline - format));
    int length = head ? plain_format(NULL, 0, head, arguments) : -1;
    free(head);
    return length;
}

PRINTF_LIKE(1, 0) static char *format_or_null(const char *format, va_list arguments)
{
    int length = plain_format(NULL, 0, format, arguments);
    char *raw = length < 0 ? NULL : malloc((size_t)length + 1);
    if (!raw)
        return NULL;
    plain_format(raw, (size_t)length + 1, format, arguments);

    char *text = malloc((size_t)length * QUOTE_GROWTH + 1), *end = text;
    const char *line = raw;
    for (const char *newline = format; text && (newline = strchr(newline, '\n')); newline++) {
        int place = place_of(newline, format, arguments);
        if (place < 0)
            break; /* and the remaining newlines are escaped */
        raw[place] = 0;
        end = stpcpy(quote_into(end, line), "\n");
        line = raw + place + 1;
    }
    if (text)
        quote_into(end, line);
    free(raw);
    return text;
}

weir_status status_verbatim(weir_code code, const char *text)
{
    weir_status status = join(code, text, "", "");
    return status ? status : &out_of_memory;
}

weir_status status_new_v(weir_code code, const char *format, va_list arguments)
{
    char *text = format_or_null(format, arguments);
    weir_status status = text ? status_verbatim(code, text) : &out_of_memory;
    free(text);
    return status;
}

weir_status status_new(weir_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    weir_status status = status_new_v(code, format, arguments);
    va_end(arguments);
    return status;
}

weir_status status_from_errno(int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_or_null(format, arguments);
    va_end(arguments);

    /* Unlike strerror_r, it takes no lock of the locale's, which a fork could leave held. */
    const char *reason = strerrordesc_np(error);
    weir_code code = error == ENOMEM ? WEIR_OUT_OF_MEMORY : WEIR_SYSTEM_ERROR;
    weir_status status = text ? join(code, text, ": ", reason ? reason : "unknown error") : NULL;
    free(text);
    return status ? status : &out_of_memory;
}

/* Without memory, or text, the status stays as it is. */
static weir_status extend(weir_status status, const char *separator, const char *text)
{
    weir_status longer = text ? join(status->code, status->message, separator, text) : NULL;
    if (!longer)
        return status;
    weir_status_free(status);
    return longer;
}

weir_status status_context(weir_status status, const char *format, ...)
{
    if (!status)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    char *line = format_or_null(format, arguments);
    va_end(arguments);

    status = extend(status, "\n  ", line);
    free(line);
    return status;
}

weir_status status_append(weir_status status, const char *text)
{
    return status ? extend(status, "", text) : NULL;
}

weir_status status_copy(weir_status status)
{
    return status ? status_verbatim(status->code, status->message) : NULL;
}

weir_code weir_status_code(weir_status status)
{
    return status ? status->code : WEIR_OK;
}

const char *weir_status_message(weir_status status)
{
    return status ? status->message : "success";
}

void weir_status_free(weir_status status)
{
    if (status != &out_of_memory)
        free(status);
}
