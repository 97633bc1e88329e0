/* Spells strings, numbers and bytes. The C library is never shown a decimal point, and none that
 * it writes is kept, since that is the one part of a number that the locale changes. */
#include "ir/text/literal.h"

#include "ir/eval/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Strings ------------------------------------------------------------------------------ */

void write_string(buffer *out, const char *string)
{
    buffer_append(out, "\"", 1);
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c == '"' || *c == '\\')
            buffer_printf(out, "\\%c", *c);
        else if (*c < ' ' || *c > '~')
            buffer_printf(out, "\\x%02x", *c);
        else
            buffer_append(out, c, 1);
    }
    buffer_append(out, "\"", 1);
}

static int hex_digit(char c)
{
    int lower = c | 0x20;
    return is_digit(c) ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

const char *read_string(arena *a, token quoted)
{
    char *string = arena_alloc(a, quoted.size, 1), *out = string;
    for (const char *c = quoted.text + 1, *end = quoted.text + quoted.size - 1; c < end; out++) {
        *out = *c++;
        if (*out == '\\' && (*c == '"' || *c == '\\')) {
            *out = *c++;
        } else if (*out == '\\') {
            if (end - c < 3 || *c != 'x' || hex_digit(c[1]) < 0 || hex_digit(c[2]) < 0)
                return NULL;
            *out = (char)(hex_digit(c[1]) << 4 | hex_digit(c[2]));
            c += 3;
        }
        if (!*out)
            return NULL;
    }
    return string;
}

/* ---- Numbers ------------------------------------------------------------------------------ */

enum { MOST_DIGITS = 400, ROUND_TRIP_DIGITS = 17, EXPONENT_ROOM = 32 };

static bool read_digits(const char *text, const char *end, uint64_t *out_value)
{
    *out_value = 0;
    for (const char *c = text; c < end; c++)
        if (!is_digit(*c) || __builtin_mul_overflow(*out_value, 10, out_value) ||
            __builtin_add_overflow(*out_value, *c - '0', out_value))
            return false;
    return text < end;
}

/* `digits` times 10 to the `exponent`. It has room for the exponent's text. */
static double scaled_digits(weir_dtype dtype, char *digits, size_t count, int64_t exponent)
{
    snprintf(digits + count, EXPONENT_ROOM, "e%" PRId64, exponent);
    return dtype == WEIR_F64 ? strtod(digits, NULL) : strtof(digits, NULL);
}

static bool read_real(weir_dtype dtype, token t, double *out_value)
{
    if (token_is(t, "inf") || token_is(t, "nan")) {
        *out_value = token_is(t, "inf") ? INFINITY : NAN;
        return true;
    }
    if (t.kind != TOKEN_NUMBER || t.size > MOST_DIGITS)
        return false;

    char digits[MOST_DIGITS + EXPONENT_ROOM];
    const char *c = t.text, *end = t.text + t.size;
    size_t count = 0;
    int64_t exponent = 0;
    for (; c < end && is_digit(*c); c++)
        digits[count++] = *c;
    if (c < end && *c == '.')
        for (c++; c < end && is_digit(*c); c++, exponent--)
            digits[count++] = *c;
    if (c < end) {
        const char *sign = c + 1;
        uint64_t power;
        if ((*c != 'e' && *c != 'E') || sign == end ||
            !read_digits(sign + (*sign == '-' || *sign == '+'), end, &power) || power > INT32_MAX)
            return false;
        exponent += *sign == '-' ? -(int64_t)power : (int64_t)power;
    }
    *out_value = scaled_digits(dtype, digits, count, exponent);
    return true;
}

bool read_element(weir_dtype dtype, bool negated, token t, void *out_element)
{
    if (dtype_is_narrow(dtype)) { /* these have so few values that nothing is rounded to one */
        double value;
        int code = read_real(WEIR_F32, t, &value)
                       ? dtype_narrow_code(dtype, negated ? -value : value)
                       : -1;
        *(uint8_t *)out_element = (uint8_t)code;
        return code >= 0;
    }
    if (dtype_is_float(dtype)) {
        double value;
        if (!read_real(dtype, t, &value))
            return false;
        scalar_store(dtype, out_element, (scalar){.real = negated ? -value : value});
        return t.kind == TOKEN_WORD || isfinite(dtype_load_double(dtype, out_element));
    }
    uint64_t magnitude = token_is(t, "true");
    bool is_truth = dtype == WEIR_BOOL && (magnitude || token_is(t, "false"));
    if (!is_truth && !read_digits(t.text, t.text + t.size, &magnitude))
        return false;
    scalar_store(dtype, out_element,
                 (scalar){.integer = (int64_t)(negated ? -magnitude : magnitude)});
    uint64_t end = (uint64_t)scalar_identity(negated ? IR_MAX : IR_MIN, dtype).integer;
    return magnitude <= (negated ? -end : end);
}

/* Rounds to `count` digits, and returns the power of 10 of the last. */
static int round_to_digits(double magnitude, int count, char *out_digits)
{
    char text[64];
    snprintf(text, sizeof text, "%.*e", count - 1, magnitude);
    const char *exponent = strrchr(text, 'e');
    out_digits[0] = text[0];
    memcpy(out_digits + 1, exponent - (count - 1), (size_t)count - 1);
    return (int)strtol(exponent + 1, NULL, 10) - (count - 1);
}

static void write_magnitude(buffer *out, weir_dtype dtype, double magnitude)
{
    char digits[ROUND_TRIP_DIGITS + EXPONENT_ROOM], element[sizeof(double)];
    int count = 0, power;
    do {
        power = round_to_digits(magnitude, ++count, digits);
        scalar_store(dtype, element,
                     (scalar){.real = scaled_digits(dtype, digits, (size_t)count, power)});
    } while (count < ROUND_TRIP_DIGITS && dtype_load_double(dtype, element) != magnitude);

    int whole = count + power;
    if (whole > 9 || whole < -3)
        buffer_printf(out, "%c%s%.*se%d", *digits, count > 1 ? "." : "", count - 1, digits + 1,
                      whole - 1);
    else if (power >= 0)
        buffer_printf(out, "%.*s%.*s", count, digits, power, "00000000");
    else if (whole > 0)
        buffer_printf(out, "%.*s.%.*s", whole, digits, -power, digits + whole);
    else
        buffer_printf(out, "0.%.*s%.*s", -whole, "000", count, digits);
}

bool write_element(buffer *out, weir_dtype dtype, const void *element)
{
    if (dtype_is_narrow(dtype)) {
        float wide = (float)dtype_load_double(dtype, element);
        write_element(out, WEIR_F32, &wide);
        return dtype_narrow_code(dtype, wide) == *(const uint8_t *)element;
    }
    scalar value = scalar_load(dtype, element);
    if (dtype == WEIR_BOOL) {
        buffer_printf(out, "%s", value.integer ? "true" : "false");
    } else if (dtype == WEIR_U64) {
        buffer_printf(out, "%" PRIu64, (uint64_t)value.integer);
    } else if (dtype_is_integer(dtype)) {
        buffer_printf(out, "%" PRId64, value.integer);
    } else if (isnan(value.real)) {
        char usual[sizeof(double)];
        scalar_store(dtype, usual, (scalar){.real = NAN});
        buffer_printf(out, "nan");
        return !memcmp(element, usual, dtype_size(dtype));
    } else {
        buffer_printf(out, "%s%s", signbit(value.real) ? "-" : "", isinf(value.real) ? "inf" : "");
        if (!isinf(value.real))
            write_magnitude(out, dtype, fabs(value.real));
    }
    return true;
}

/* ---- Bytes -------------------------------------------------------------------------------- */

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static size_t quoted_size(size_t bytes)
{
    return (bytes + 2) / 3 * 4 + 2;
}

void write_bytes(buffer *out, const void *bytes, size_t size)
{
    const unsigned char *in = bytes;
    char *text = buffer_extend(out, quoted_size(size));
    *text++ = '"';
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < size ? in[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            *text++ = at + i <= size ? alphabet[group >> (18 - 6 * i) & 63] : '=';
    }
    *text = '"';
}

const void *read_bytes(arena *a, token quoted, size_t size)
{
    if (quoted.size != quoted_size(size))
        return NULL;
    int8_t values[256];
    memset(values, -1, sizeof values);
    for (int8_t i = 0; i < 64; i++)
        values[(unsigned char)alphabet[i]] = i;

    unsigned char *bytes = arena_alloc(a, size + 2, 1);
    const unsigned char *text = (const unsigned char *)quoted.text + 1;
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 4; i++, text++) {
            if (at + i <= size ? values[*text] < 0 : *text != '=')
                return NULL;
            group = group << 6 | (uint32_t)(values[*text] < 0 ? 0 : values[*text]);
        }
        for (size_t i = 0; i < 3; i++)
            bytes[at + i] = (unsigned char)(group >> (16 - 8 * i));
    }
    return bytes;
}
