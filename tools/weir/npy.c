/* NumPy's .npy format, versions 1 to 3: a Python dict that gives the type, then the elements. */
#include "tools/weir/arrays.h"
#include "tools/weir/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, DATA_ALIGNMENT = 64, LONGEST_HEADER = 1 << 20 };

/* V2 is what NumPy writes for the bfloat16 of ml_dtypes. */
static const struct {
    const char *code;
    weir_dtype dtype;
} codes[] = {
    {"b1", WEIR_BOOL}, {"i1", WEIR_I8},  {"i2", WEIR_I16},  {"i4", WEIR_I32}, {"i8", WEIR_I64},
    {"u1", WEIR_U8},   {"u2", WEIR_U16}, {"u4", WEIR_U32},  {"u8", WEIR_U64}, {"f2", WEIR_F16},
    {"f4", WEIR_F32},  {"f8", WEIR_F64}, {"V2", WEIR_BF16},
};

typedef struct header {
    array_type type;
    bool has_shape, has_order, is_big_endian, is_fortran;
} header;

/* ---- The header --------------------------------------------------------------------------- */

static weir_status malformed(const char *at)
{
    return *at ? BAD_FILE("the .npy header is malformed at \"%.*s\"",
                          (int)min_i64(20, (int64_t)strcspn(at, "\n")), at)
               : BAD_FILE("the .npy header ends too soon");
}

static bool accept(const char **cursor, const char *token)
{
    *cursor += strspn(*cursor, " \t\r\n");
    if (!starts_with(*cursor, token))
        return false;
    *cursor += strlen(token);
    return true;
}

/* NULL if no string is next. */
static const char *read_string(arena *a, const char **cursor)
{
    if (!accept(cursor, "'") && !accept(cursor, "\""))
        return NULL;
    const char *start = *cursor, *end = strchr(start, start[-1]);
    if (!end)
        return NULL;
    *cursor = end + 1;
    return arena_printf(a, "%.*s", (int)(end - start), start);
}

static weir_status read_dtype(arena *a, const char **cursor, header *h)
{
    if (accept(cursor, "["))
        return status_new(WEIR_UNSUPPORTED, "the array holds records, not plain numbers");
    const char *text = read_string(a, cursor);
    if (!text)
        return malformed(*cursor);

    h->is_big_endian = *text == '>';
    const char *code = text + (*text && strchr("<>|=", *text));
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (strcmp(code, codes[i].code) == 0) {
            h->type.dtype = codes[i].dtype;
            return NULL;
        }
    }
    if (*code == 'O')
        return status_new(WEIR_UNSUPPORTED, "the array holds pickled Python objects, not numbers");
    return status_new(WEIR_UNSUPPORTED,
                      "NumPy type %s is not a bool, an integer or a float of up to 64 bits",
                      quote_name(a, text));
}

static weir_status read_shape(const char **cursor, header *h)
{
    if (h->has_shape || !accept(cursor, "("))
        return malformed(*cursor);
    h->has_shape = true;
    for (bool more = true; !accept(cursor, ")"); more = accept(cursor, ",")) {
        char *end;
        errno = 0;
        int64_t size = strtoll(*cursor, &end, 10);
        if (!more || !isdigit((unsigned char)**cursor) || errno)
            return malformed(*cursor);
        *cursor = end + (*end == 'L'); /* Python 2 marked long integers */
        TRY(array_type_add_axis(&h->type, size));
    }
    return NULL;
}

static weir_status read_order(const char **cursor, header *h)
{
    h->is_fortran = accept(cursor, "True");
    h->has_order = h->is_fortran || accept(cursor, "False");
    return h->has_order ? NULL : malformed(*cursor);
}

static weir_status read_header(arena *a, const char *cursor, header *h)
{
    if (!accept(&cursor, "{"))
        return malformed(cursor);
    for (bool more = true; !accept(&cursor, "}"); more = accept(&cursor, ",")) {
        const char *entry = cursor, *key = read_string(a, &cursor);
        if (!more || !key || !accept(&cursor, ":"))
            return malformed(entry);
        if (strcmp(key, "descr") == 0)
            TRY(read_dtype(a, &cursor, h));
        else if (strcmp(key, "shape") == 0)
            TRY(read_shape(&cursor, h));
        else if (strcmp(key, "fortran_order") == 0)
            TRY(read_order(&cursor, h));
        else
            return malformed(entry);
    }
    if (!h->type.dtype || !h->has_shape || !h->has_order)
        return BAD_FILE("the .npy header lacks one of descr, fortran_order and shape");
    return NULL;
}

/* ---- The elements ------------------------------------------------------------------------- */

/* Rewrites the elements from `source`, in which the first axis varies fastest. */
static void gather_from_fortran(weir_tensor *tensor, const char *source)
{
    const int64_t *dims = weir_tensor_dims(tensor);
    weir_dtype dtype = weir_tensor_dtype(tensor);
    size_t size = dtype_size(dtype), count = element_count(tensor);
    char *data = weir_tensor_data(tensor);
    for (size_t i = 0; i < count; i++) {
        size_t rest = i, from = 0;
        for (int axis = weir_tensor_rank(tensor) - 1; axis >= 0; axis--) {
            from = from * (size_t)dims[axis] + rest % (size_t)dims[axis];
            rest /= (size_t)dims[axis];
        }
        if (dtype == WEIR_BOOL)
            data[i] = (char)(source[from] != 0);
        else
            memcpy(data + i * size, source + from * size, size);
    }
}

static void swap_bytes(weir_tensor *tensor)
{
    size_t size = dtype_size(weir_tensor_dtype(tensor)), count = element_count(tensor);
    char *element = weir_tensor_data(tensor);
    for (size_t i = 0; i < count; i++, element += size) {
        for (size_t low = 0, high = size - 1; low < high; low++, high--) {
            char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
    }
}

bool npy_has_magic(const char *bytes, size_t size)
{
    return size >= MAGIC_BYTES && memcmp(bytes, MAGIC, MAGIC_BYTES) == 0;
}

weir_status npy_read(arena *a, const char *bytes, size_t size, weir_tensor **out_tensor)
{
    if (!npy_has_magic(bytes, size))
        return BAD_FILE("not a .npy array");
    if (size < MAGIC_BYTES + 6)
        return BAD_FILE("the .npy header is truncated");
    int version = (uint8_t)bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return status_new(WEIR_UNSUPPORTED, ".npy version %d is not 1, 2 or 3", version);

    weir_dtype length_type = version == 1 ? WEIR_U16 : WEIR_U32;
    size_t start = MAGIC_BYTES + 2 + dtype_size(length_type);
    size_t length = (size_t)dtype_load_integer(length_type, bytes + MAGIC_BYTES + 2);
    if (length > size - start)
        return BAD_FILE("the .npy header is truncated");
    if (length > LONGEST_HEADER)
        return BAD_FILE("the .npy header is longer than %d bytes", LONGEST_HEADER);

    header h = {0};
    TRY(read_header(a, arena_printf(a, "%.*s", (int)length, bytes + start), &h));
    const char *data = bytes + start + length;
    TRY(tensor_from_bytes(a, &h.type, data, size - start - length, out_tensor));
    if (h.is_fortran)
        gather_from_fortran(*out_tensor, data);
    if (h.is_big_endian)
        swap_bytes(*out_tensor);
    return NULL;
}

buffer npy_header(arena *a, const weir_tensor *tensor)
{
    const char *code = "";
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].dtype == weir_tensor_dtype(tensor))
            code = codes[i].code;

    buffer out = {.arena = a};
    buffer_append(&out, MAGIC "\1\0\0\0", MAGIC_BYTES + 4);
    size_t start = out.size;
    buffer_printf(&out, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                  ends_with(code, "1") ? '|' : '<', code);
    for (int axis = 0; axis < weir_tensor_rank(tensor); axis++)
        buffer_printf(&out, "%" PRId64 ",", weir_tensor_dims(tensor)[axis]);
    buffer_printf(&out, ")}");
    buffer_printf(&out, "%*s\n", (int)(align_up(out.size + 1, DATA_ALIGNMENT) - out.size - 1), "");

    uint16_t length = (uint16_t)(out.size - start);
    memcpy(out.bytes + start - sizeof length, &length, sizeof length);
    return out;
}
