/* The .safetensors format: the size of a JSON header, the header, then the elements. */
#include "tools/weir/arrays.h"
#include "tools/weir/text.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum { SIZE_BYTES = 8, LONGEST_HEADER = 100000000 }; /* the format's own limit */

bool safetensors_has_magic(const char *bytes, size_t size)
{
    return size > SIZE_BYTES && bytes[SIZE_BYTES] == '{' &&
           (uint64_t)dtype_load_integer(WEIR_U64, bytes) <= LONGEST_HEADER;
}

/* cJSON holds numbers as doubles, which are exact below 2^53. */
static bool read_size(const cJSON *number, int64_t *out)
{
    if (!number || !cJSON_IsNumber(number))
        return false;
    double value = number->valuedouble;
    if (!(value >= 0 && value < 0x1p53 && value == floor(value)))
        return false;
    *out = (int64_t)value;
    return true;
}

static weir_status read_type(arena *a, const cJSON *entry, array_type *type)
{
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, "dtype"));
    const cJSON *shape = cJSON_GetObjectItemCaseSensitive(entry, "shape");
    if (!name || !cJSON_IsArray(shape))
        return BAD_FILE("the header gives no dtype or no shape");

    static const struct {
        const char *name;
        weir_dtype dtype;
    } bytes[] = {{"F8_E4M3", WEIR_F8E4M3FN},
                 {"F8_E4M3FNUZ", WEIR_F8E4M3FNUZ},
                 {"F8_E5M2", WEIR_F8E5M2},
                 {"F8_E5M2FNUZ", WEIR_F8E5M2FNUZ},
                 {"F8_E8M0", WEIR_F8E8M0}};
    for (size_t i = 0; i < COUNT_OF(bytes); i++)
        if (strcasecmp(name, bytes[i].name) == 0)
            type->dtype = bytes[i].dtype;
    /* Its other names are Weir's, in capitals. */
    for (weir_dtype dtype = WEIR_F32; dtype <= WEIR_BF16; dtype++)
        if (weir_dtype_name(dtype) && strcasecmp(name, weir_dtype_name(dtype)) == 0)
            type->dtype = dtype;
    if (!type->dtype)
        return status_new(WEIR_UNSUPPORTED, "type %s is not supported", quoted(a, name));

    for (const cJSON *dim = shape->child; dim; dim = dim->next) {
        int64_t size;
        if (!read_size(dim, &size))
            return BAD_FILE("the shape holds something that is not a size");
        TRY(array_type_add_axis(type, size));
    }
    return NULL;
}

static weir_status read_entry(arena *a, const cJSON *entry, const char *data, size_t size,
                              weir_tensor **out_tensor)
{
    array_type type = {0};
    TRY(read_type(a, entry, &type));

    const cJSON *offsets = cJSON_GetObjectItemCaseSensitive(entry, "data_offsets");
    int64_t begin, end;
    if (cJSON_GetArraySize(offsets) != 2 || !read_size(cJSON_GetArrayItem(offsets, 0), &begin) ||
        !read_size(cJSON_GetArrayItem(offsets, 1), &end) || begin > end)
        return BAD_FILE("data_offsets is not a range of bytes");
    if ((size_t)end > size)
        return BAD_FILE("the file is truncated: the data ends at byte %" PRId64 " of %zu", end,
                        size);
    return tensor_from_bytes(a, &type, data + begin, (size_t)(end - begin), out_tensor);
}

static void delete_json(void *json)
{
    cJSON_Delete(json);
}

weir_status safetensors_read(arena *a, const char *bytes, size_t size, array_list *arrays)
{
    size_t data_start = SIZE_BYTES + (size_t)dtype_load_integer(WEIR_U64, bytes);
    if (data_start > size)
        return BAD_FILE("the .safetensors header is truncated");

    /* A copy ends in NUL, which keeps cJSON inside a header that stops in mid-token. */
    const char *text = arena_printf(a, "%.*s", (int)(data_start - SIZE_BYTES), bytes + SIZE_BYTES);
    const char *end = text;
    cJSON *header = cJSON_ParseWithOpts(text, &end, true);
    if (!header)
        return BAD_FILE("the .safetensors header is not valid JSON at byte %td",
                        SIZE_BYTES + (end - text));
    arena_defer(a, delete_json, header);

    size_t unclaimed = size - data_start;
    for (const cJSON *entry = header->child; entry; entry = entry->next) {
        if (strcmp(entry->string, "__metadata__") == 0)
            continue;
        array item = {.name = entry->string};
        weir_status status =
            read_entry(a, entry, bytes + data_start, size - data_start, &item.tensor);
        if (!status &&
            __builtin_sub_overflow(unclaimed, weir_tensor_byte_count(item.tensor), &unclaimed))
            status = BAD_FILE("the data overlaps another array's");
        TRY(status_context(status, "in array %s", quoted(a, item.name)));
        VEC_PUSH(a, arrays, item);
    }
    return NULL;
}
