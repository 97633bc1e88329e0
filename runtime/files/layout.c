/* Writes the headers of safetensors and MXNet files. Both are little-endian, as every host is. */
#include "runtime/files/layout.h"

#include "runtime/base/dtype.h"
#include "runtime/base/quote.h"
#include "runtime/files/params.h"

#include <inttypes.h>
#include <string.h>

static void add_piece(arena *a, piece_list *pieces, const void *bytes, size_t size)
{
    VEC_PUSH(a, pieces, (file_piece){bytes, size});
}

static weir_status refuse_type(arena *a, const named_array *array, const char *format)
{
    return status_new(WEIR_UNSUPPORTED, "%s is %s, which %s cannot hold",
                      quote_name(a, array->name), weir_dtype_name(array->dtype), format);
}

/* ---- safetensors -------------------------------------------------------------------------- */

/* The widest elements go first, which aligns every array although the format allows no gaps.
 * Returns where each starts. */
static size_t *place_arrays(arena *a, const array_list *arrays, piece_list *pieces)
{
    size_t *starts = ARENA_ARRAY(a, size_t, arrays->count), end = 0;
    for (size_t width = sizeof(uint64_t); width > 0; width /= 2) {
        for (size_t i = 0; i < arrays->count; i++) {
            const named_array *array = &arrays->items[i];
            if (dtype_size(array->dtype) == width) {
                add_piece(a, pieces, array->data, array->byte_count);
                starts[i] = end;
                end += array->byte_count;
            }
        }
    }
    return starts;
}

static void print_metadata(buffer *header, const metadata_list *metadata)
{
    buffer_printf(header, "\"" SAFETENSORS_METADATA "\":{");
    for (size_t i = 0; i < metadata->count; i += 2)
        buffer_printf(header, "%s%s:%s", i ? "," : "",
                      quote_json(header->arena, metadata->items[i]),
                      quote_json(header->arena, metadata->items[i + 1]));
    buffer_printf(header, "}");
}

weir_status layout_safetensors(arena *a, const array_list *arrays, const metadata_list *metadata,
                               piece_list *pieces)
{
    enum { DATA_ALIGNMENT = 64 };
    size_t header_place = pieces->count;
    add_piece(a, pieces, NULL, 0);
    const size_t *starts = place_arrays(a, arrays, pieces);

    buffer header = {.arena = a};
    buffer_extend(&header, SAFETENSORS_SIZE_BYTES);
    buffer_printf(&header, "{");
    if (metadata->count)
        print_metadata(&header, metadata);
    for (size_t i = 0; i < arrays->count; i++) {
        const named_array *array = &arrays->items[i];
        const char *type = safetensors_type_name(array->dtype);
        if (!type)
            return refuse_type(a, array, "a safetensors file");
        buffer_printf(&header, "%s%s:{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}",
                      i || metadata->count ? "," : "", quote_json(a, array->name), type,
                      quote_shape(a, array->rank, array->dims), starts[i],
                      starts[i] + array->byte_count);
    }
    buffer_printf(&header, "}");
    while (header.size % DATA_ALIGNMENT)
        buffer_printf(&header, " ");

    uint64_t length = header.size - SAFETENSORS_SIZE_BYTES;
    if (length > SAFETENSORS_MAX_HEADER)
        return status_new(WEIR_UNSUPPORTED,
                          "the names and metadata take %" PRIu64 " bytes, and the limit is %d",
                          length, SAFETENSORS_MAX_HEADER);
    memcpy(header.bytes, &length, sizeof length);
    pieces->items[header_place] = (file_piece){header.bytes, header.size};
    return NULL;
}

/* ---- MXNet, as params.c describes it ------------------------------------------------------ */

#define PUT(out, type, ...) buffer_append(out, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

/* -1 unless MXNet 1.9 has the type. It numbers the other wide integers, but cannot load them. */
static int32_t params_flag(weir_dtype dtype)
{
    if (dtype == WEIR_I16 || dtype == WEIR_U16 || dtype == WEIR_U32 || dtype == WEIR_U64)
        return -1;
    for (int32_t flag = 0; params_dtype(flag); flag++)
        if (params_dtype(flag) == dtype)
            return flag;
    return -1;
}

weir_status layout_params(arena *a, const array_list *arrays, piece_list *pieces)
{
    enum { DENSE = 0, CPU = 1 };
    /* Only V3 has scalars, and MXNet loads a file only if all of it suits the mode that it is in.
     */
    uint32_t magic = PARAMS_V2_MAGIC;
    for (size_t i = 0; i < arrays->count; i++)
        if (arrays->items[i].rank == 0)
            magic = PARAMS_V3_MAGIC;

    buffer out = {.arena = a};
    PUT(&out, uint64_t, PARAMS_LIST_MAGIC, 0, arrays->count);
    for (size_t i = 0; i < arrays->count; i++) {
        const named_array *array = &arrays->items[i];
        int32_t flag = params_flag(array->dtype);
        if (flag < 0)
            return refuse_type(a, array, "an MXNet file");
        PUT(&out, uint32_t, magic, DENSE, (uint32_t)array->rank);
        buffer_append(&out, array->dims, (size_t)array->rank * sizeof *array->dims);
        PUT(&out, int32_t, CPU, 0, flag);
        add_piece(a, pieces, out.bytes, out.size);
        add_piece(a, pieces, array->data, array->byte_count);
        out = (buffer){.arena = a};
    }
    PUT(&out, uint64_t, arrays->count);
    for (size_t i = 0; i < arrays->count; i++) {
        size_t length = strlen(arrays->items[i].name);
        PUT(&out, uint64_t, length);
        buffer_append(&out, arrays->items[i].name, length);
    }
    add_piece(a, pieces, out.bytes, out.size);
    return NULL;
}
