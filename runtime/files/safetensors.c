/* Parses a safetensors header straight into a list of arrays, with no tree of JSON between. */
#include "runtime/files/safetensors.h"

#include "runtime/base/dtype.h"
#include "runtime/base/quote.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BAD_FILE(...) status_new(WEIR_BAD_FILE, __VA_ARGS__)

enum { MAX_DEPTH = 64 };

static const char *const type_names[] = {
    [WEIR_F32] = "F32",
    [WEIR_U8] = "U8",
    [WEIR_I8] = "I8",
    [WEIR_U16] = "U16",
    [WEIR_I16] = "I16",
    [WEIR_I32] = "I32",
    [WEIR_I64] = "I64",
    [WEIR_BOOL] = "BOOL",
    [WEIR_F16] = "F16",
    [WEIR_F64] = "F64",
    [WEIR_U32] = "U32",
    [WEIR_U64] = "U64",
    [WEIR_BF16] = "BF16",
    [WEIR_F8E4M3FN] = "F8_E4M3",
    [WEIR_F8E4M3FNUZ] = "F8_E4M3FNUZ",
    [WEIR_F8E5M2] = "F8_E5M2",
    [WEIR_F8E5M2FNUZ] = "F8_E5M2FNUZ",
    [WEIR_F8E8M0] = "F8_E8M0",
};

const char *safetensors_type_name(weir_dtype dtype)
{
    return (size_t)dtype < COUNT_OF(type_names) && dtype_size(dtype) ? type_names[dtype] : NULL;
}

/* ---- JSON --------------------------------------------------------------------------------- */

/* Over a copy of the header, in which strings are decoded where they lie. It ends in NUL, and so
 * stops every scan. The first fault sticks, and nothing is taken after it. */
typedef struct {
    char *at;
    bool is_broken;
} cursor;

static char peek(cursor *c)
{
    if (c->is_broken)
        return '\0';
    c->at += strspn(c->at, " \t\r\n");
    return *c->at;
}

static bool accept(cursor *c, char wanted)
{
    bool is_next = peek(c) == wanted;
    c->at += is_next;
    return is_next;
}

static void expect(cursor *c, char wanted)
{
    c->is_broken = !accept(c, wanted);
}

/* Steps to item `index` of a list or object that is open, or else past `closer`. */
static bool has_item(cursor *c, size_t index, char closer)
{
    if (accept(c, closer))
        return false;
    if (index > 0)
        expect(c, ',');
    return !c->is_broken;
}

/* The four digits of "\uXXXX"; 0 if that is not next. */
static uint32_t take_code_unit(cursor *c)
{
    if (strncmp(c->at, "\\u", 2) != 0)
        return 0;
    uint32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        char digit = c->at[i], letter = (char)(digit | 0x20);
        if (digit >= '0' && digit <= '9')
            unit = unit << 4 | (uint32_t)(digit - '0');
        else if (letter >= 'a' && letter <= 'f')
            unit = unit << 4 | (uint32_t)(letter - 'a' + 10);
        else
            return 0;
    }
    c->at += 6;
    return unit;
}

/* 0 for a bad escape, and for NUL, which no name can hold. */
static uint32_t take_escape(cursor *c)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = c->at[1] ? strchr(letters, c->at[1]) : NULL;
    if (letter) {
        c->at += 2;
        return (uint32_t)meanings[letter - letters];
    }
    uint32_t high = take_code_unit(c);
    if (high < 0xd800 || high >= 0xe000)
        return high;
    uint32_t low = high < 0xdc00 ? take_code_unit(c) : 0;
    return low >= 0xdc00 && low < 0xe000 ? 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)) : 0;
}

static char *put_utf8(char *to, uint32_t code)
{
    static const uint32_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0)
        *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

static const char *take_string(cursor *c)
{
    expect(c, '"');
    char *start = c->at, *to = start;
    while (!c->is_broken && *c->at != '"') {
        if (*c->at == '\\') {
            uint32_t code = take_escape(c);
            c->is_broken = code == 0;
            to = put_utf8(to, code);
        } else if (*c->at) {
            *to++ = *c->at++;
        } else {
            c->is_broken = true;
        }
    }
    if (c->is_broken)
        return "";
    c->at++;
    *to = '\0';
    return start;
}

static const char *take_key(cursor *c)
{
    const char *key = take_string(c);
    expect(c, ':');
    return key;
}

/* Takes a number, true, false or null, and gives its length. */
static size_t take_word(cursor *c)
{
    size_t length = peek(c) ? strspn(c->at, "0123456789+-.Eaeflnrstu") : 0;
    c->is_broken = length == 0;
    c->at += length;
    return length;
}

static void skip_value(cursor *c, int depth)
{
    if (depth > MAX_DEPTH) {
        c->is_broken = true;
    } else if (accept(c, '{')) {
        for (size_t i = 0; has_item(c, i, '}'); i++) {
            take_key(c);
            skip_value(c, depth + 1);
        }
    } else if (accept(c, '[')) {
        for (size_t i = 0; has_item(c, i, ']'); i++)
            skip_value(c, depth + 1);
    } else if (peek(c) == '"') {
        take_string(c);
    } else {
        take_word(c);
    }
}

/* Takes any value, and gives -1 unless it is a whole number that fits. */
static int64_t take_size(cursor *c)
{
    peek(c);
    const char *digit = c->at;
    skip_value(c, 0);
    int64_t size = 0;
    for (; digit < c->at; digit++)
        if (*digit < '0' || *digit > '9' || __builtin_mul_overflow(size, 10, &size) ||
            __builtin_add_overflow(size, *digit - '0', &size))
            return -1;
    return size;
}

/* ---- The header --------------------------------------------------------------------------- */

typedef struct {
    int64_t count; /* -1 if there was no list; may be more than there are items */
    int64_t items[WEIR_MAX_RANK];
} size_list;

typedef struct {
    const char *type_name;
    size_list shape, offsets;
} entry;

static void take_sizes(cursor *c, size_list *list)
{
    for (list->count = 0; has_item(c, (size_t)list->count, ']'); list->count++)
        list->items[min_i64(list->count, WEIR_MAX_RANK - 1)] = take_size(c);
}

static entry take_entry(cursor *c)
{
    entry e = {.shape.count = -1, .offsets.count = -1};
    if (!accept(c, '{')) {
        skip_value(c, 0);
        return e;
    }
    for (size_t i = 0; has_item(c, i, '}'); i++) {
        const char *key = take_key(c);
        if (strcmp(key, "dtype") == 0 && peek(c) == '"')
            e.type_name = take_string(c);
        else if (strcmp(key, "shape") == 0 && accept(c, '['))
            take_sizes(c, &e.shape);
        else if (strcmp(key, "data_offsets") == 0 && accept(c, '['))
            take_sizes(c, &e.offsets);
        else
            skip_value(c, 0);
    }
    return e;
}

/* Some writers put other values than strings there, which are no reason to refuse the arrays. */
static void take_metadata(arena *a, cursor *c, metadata_list *metadata)
{
    if (!accept(c, '{')) {
        skip_value(c, 0);
        return;
    }
    for (size_t i = 0; has_item(c, i, '}'); i++) {
        const char *key = take_key(c);
        if (peek(c) == '"') {
            VEC_PUSH(a, metadata, key);
            VEC_PUSH(a, metadata, take_string(c));
        } else {
            skip_value(c, 0);
        }
    }
}

static weir_status set_type(arena *a, const entry *e, named_array *array)
{
    if (!e->type_name || e->shape.count < 0)
        return BAD_FILE("the header gives no dtype or no shape");
    for (weir_dtype dtype = 0; dtype < COUNT_OF(type_names); dtype++)
        if (safetensors_type_name(dtype) && strcasecmp(e->type_name, type_names[dtype]) == 0)
            array->dtype = dtype;
    if (!array->dtype)
        return status_new(WEIR_UNSUPPORTED, "type %s is not supported",
                          quote_name(a, e->type_name));
    if (e->shape.count > WEIR_MAX_RANK)
        return status_new(WEIR_UNSUPPORTED, "the array has more than %d axes", WEIR_MAX_RANK);

    array->rank = (int)e->shape.count;
    array->dims = ARENA_COPY(a, int64_t, e->shape.items, (size_t)array->rank);
    array->byte_count = dtype_size(array->dtype);
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->dims[axis] < 0)
            return BAD_FILE("the shape holds something that is not a size");
        if (__builtin_mul_overflow(array->byte_count, array->dims[axis], &array->byte_count))
            array->byte_count = SIZE_MAX; /* A later axis may still be 0. */
    }
    return NULL;
}

typedef struct {
    const char *bytes;
    size_t size;
} data_section;

static weir_status set_data(arena *a, const entry *e, const data_section *data, named_array *array)
{
    int64_t begin = e->offsets.items[0], end = e->offsets.items[1];
    if (e->offsets.count != 2 || begin < 0 || begin > end)
        return BAD_FILE("data_offsets is not a range of bytes");
    if ((size_t)end > data->size)
        return BAD_FILE("the file is truncated: the data ends at byte %" PRId64 " of %zu", end,
                        data->size);
    size_t size = (size_t)(end - begin), needed = array->byte_count;
    if (size != needed) {
        const char *type = weir_dtype_name(array->dtype);
        const char *shape = quote_shape(a, array->rank, array->dims);
        if (needed == SIZE_MAX)
            return BAD_FILE("%s%s is too large to exist", type, shape);
        return BAD_FILE("the data is %s: %s%s takes %zu byte%s, but there are %zu",
                        size < needed ? "truncated" : "too long", type, shape, needed,
                        needed == 1 ? "" : "s", size);
    }
    array->data = data->bytes + begin;
    return NULL;
}

static weir_status take_array(arena *a, cursor *c, const char *name, const data_section *data,
                              array_list *arrays)
{
    entry e = take_entry(c);
    if (c->is_broken)
        return NULL;
    if (arrays->count == FILE_MAX_ARRAYS)
        return status_new(WEIR_UNSUPPORTED, "the file has more than %d arrays", FILE_MAX_ARRAYS);
    named_array array = {.name = name};
    weir_status status = set_type(a, &e, &array);
    if (!status)
        status = set_data(a, &e, data, &array);
    if (status)
        return status_context(status, "in array %s", quote_name(a, name));
    VEC_PUSH(a, arrays, array);
    return NULL;
}

static int compare_places(const void *a, const void *b)
{
    const char *x = ((const named_array *)a)->data, *y = ((const named_array *)b)->data;
    return (x > y) - (x < y);
}

/* So a small file cannot ask for much memory. The format forbids gaps too, but they do no harm. */
static weir_status check_apart(arena *a, const array_list *arrays)
{
    named_array *sorted = ARENA_COPY(a, named_array, arrays->items, arrays->count);
    qsort(sorted, arrays->count, sizeof *sorted, compare_places);
    const named_array *last = NULL;
    for (const named_array *next = sorted; next < sorted + arrays->count; next++) {
        if (!next->byte_count)
            continue;
        if (last && (const char *)next->data < (const char *)last->data + last->byte_count)
            return BAD_FILE("the data of %s overlaps that of %s", quote_name(a, next->name),
                            quote_name(a, last->name));
        last = next;
    }
    return NULL;
}

static uint64_t header_size(const void *bytes)
{
    return (uint64_t)dtype_load_integer(WEIR_U64, bytes);
}

bool safetensors_matches(const void *bytes, size_t size)
{
    return size > SAFETENSORS_SIZE_BYTES && ((const char *)bytes)[SAFETENSORS_SIZE_BYTES] == '{' &&
           header_size(bytes) <= SAFETENSORS_MAX_HEADER;
}

weir_status safetensors_list(arena *a, const void *bytes, size_t size, array_list *out_arrays,
                             metadata_list *out_metadata)
{
    *out_arrays = (array_list){0};
    *out_metadata = (metadata_list){0};
    const char *header = (const char *)bytes + SAFETENSORS_SIZE_BYTES;
    size_t length = header_size(bytes), rest = size - SAFETENSORS_SIZE_BYTES;
    if (length > rest)
        return BAD_FILE("the .safetensors header is truncated");
    data_section data = {header + length, rest - length};

    char *text = memcpy(arena_alloc(a, length + 1, 1), header, length);
    cursor c = {.at = text};
    expect(&c, '{');
    for (size_t i = 0; has_item(&c, i, '}'); i++) {
        const char *name = take_key(&c);
        if (strcmp(name, SAFETENSORS_METADATA) == 0)
            take_metadata(a, &c, out_metadata);
        else
            TRY(take_array(a, &c, name, &data, out_arrays));
    }
    if (peek(&c) || c.is_broken)
        return BAD_FILE("the .safetensors header is not valid JSON at byte %td",
                        SAFETENSORS_SIZE_BYTES + (c.at - text));
    return check_apart(a, out_arrays);
}
