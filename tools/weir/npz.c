/* NumPy's .npz format: a zip archive with a NAME.npy for each array. */
#include "runtime/base/file.h"
#include "runtime/base/map.h"
#include "tools/weir/arrays.h"
#include "tools/weir/text.h"

#include <stdio.h>
#include <string.h>
#include <zip.h>

/* An archive with no entries, which libzip will not write. */
static const char empty_archive[22] = "PK\5\6";

static void free_source(void *source)
{
    zip_source_free(source);
}

static void discard_archive(void *slot)
{
    zip_t *archive = *(zip_t **)slot;
    if (archive)
        zip_discard(archive);
}

/* An archive in memory. The arena discards it, unless `zip` has been set to NULL. */
typedef struct archive {
    zip_t *zip;
    zip_source_t *source;
} archive;

static weir_status open_archive(arena *a, const char *bytes, size_t size, int flags, archive *out)
{
    out->source = zip_source_buffer_create(bytes, size, 0, NULL);
    if (!out->source)
        return status_out_of_memory();
    arena_defer(a, free_source, out->source);

    zip_error_t error;
    zip_error_init(&error);
    out->zip = zip_open_from_source(out->source, flags, &error);
    weir_status status = NULL;
    if (out->zip) {
        zip_source_keep(out->source);
        arena_defer(a, discard_archive, &out->zip);
    } else {
        status =
            BAD_FILE("the .npz archive is truncated or damaged (%s)", zip_error_strerror(&error));
    }
    zip_error_fini(&error);
    return status;
}

/* ---- Reading ------------------------------------------------------------------------------ */

bool npz_has_magic(const char *bytes, size_t size)
{
    return size >= 4 && (memcmp(bytes, "PK\3\4", 4) == 0 || memcmp(bytes, empty_archive, 4) == 0);
}

static void close_entry(void *entry)
{
    zip_fclose(entry);
}

/* The bytes go in `scratch`. */
static weir_status extract(arena *scratch, zip_t *zip, const zip_stat_t *info, char **out_bytes)
{
    zip_file_t *entry = zip_fopen_index(zip, info->index, 0);
    if (!entry)
        return BAD_FILE("cannot unpack the array (%s)", zip_strerror(zip));
    arena_defer(scratch, close_entry, entry);

    /* The stated size is believed only as far as data arrives. Reading on to the end has libzip
     * test the checksum. */
    size_t size = 0, capacity = 0;
    for (zip_int64_t count = 1; count > 0 && size <= info->size; size += (size_t)count) {
        if (size == capacity) {
            capacity = size ? 8 * size : 1 << 24;
            if (capacity > info->size)
                capacity = info->size + 1;
            char *larger = arena_alloc(scratch, capacity, 1);
            *out_bytes = size ? memcpy(larger, *out_bytes, size) : larger;
        }
        count = zip_fread(entry, *out_bytes + size, capacity - size);
        if (count < 0)
            return BAD_FILE("the array is damaged (%s)", zip_file_strerror(entry));
    }
    return size == info->size ? NULL : BAD_FILE("the array is not of the size that is recorded");
}

static weir_status read_entry(arena *a, zip_t *zip, const zip_stat_t *info, array *out)
{
    arena *scratch = arena_new(a);
    char *bytes = NULL;
    weir_status status = extract(scratch, zip, info, &bytes);
    if (!status)
        status = npy_read(a, bytes, info->size, &out->tensor);
    arena_free(scratch);

    size_t length = strlen(info->name) - (ends_with(info->name, ".npy") ? strlen(".npy") : 0);
    out->name = arena_printf(a, "%.*s", (int)length, info->name);
    return status_context(status, "in entry %s", quote_name(a, info->name));
}

weir_status npz_read(arena *a, const char *bytes, size_t size, array_list *arrays)
{
    arena *reading = arena_new(a);
    archive *npz = ARENA_NEW(reading, archive);
    weir_status status = open_archive(reading, bytes, size, ZIP_RDONLY, npz);
    for (zip_int64_t i = 0; !status && i < zip_get_num_entries(npz->zip, 0); i++) {
        zip_stat_t info;
        array entry = {0};
        if (zip_stat_index(npz->zip, (zip_uint64_t)i, ZIP_FL_ENC_RAW, &info) != 0)
            status = BAD_FILE("the .npz archive is damaged (%s)", zip_strerror(npz->zip));
        else if (!ends_with(info.name, "/") && !(status = read_entry(a, npz->zip, &info, &entry)))
            VEC_PUSH(a, arrays, entry);
    }
    arena_free(reading);
    return status;
}

/* ---- Writing ------------------------------------------------------------------------------ */

static weir_status packing_error(zip_t *zip)
{
    return status_new(WEIR_SYSTEM_ERROR, "cannot make the .npz archive (%s)", zip_strerror(zip));
}

/* To the nearest type that NumPy has. */
static weir_status widen(arena *a, const weir_tensor *narrow, weir_tensor **out_wide)
{
    weir_dtype from = weir_tensor_dtype(narrow), to = WEIR_F32;
    if (dtype_is_narrow(from) && !dtype_is_narrow_float(from))
        to = from == WEIR_I4 || from == WEIR_I2 ? WEIR_I8 : WEIR_U8;
    TRY(weir_tensor_create(to, weir_tensor_rank(narrow), weir_tensor_dims(narrow), out_wide));
    keep_tensor(a, *out_wide);
    for (size_t i = 0, count = element_count(narrow); i < count; i++) {
        if (to == WEIR_F32)
            *(float *)element_address(*out_wide, i) = (float)element_value(narrow, i);
        else
            *(int8_t *)element_address(*out_wide, i) = (int8_t)element_value(narrow, i);
    }
    return NULL;
}

static weir_status add_entry(arena *a, zip_t *zip, const char *name, weir_tensor *tensor)
{
    enum { FIRST_DOS_DATE = 1 << 5 | 1 }; /* so that equal outputs make equal files */
    const char *entry_name = arena_printf(a, "%s.npy", name);
    if (strlen(entry_name) > UINT16_MAX)
        return status_new(WEIR_UNSUPPORTED, "the name \"%.40s...\" is too long for a .npz", name);
    if (weir_tensor_dtype(tensor) == WEIR_BF16 || dtype_is_narrow(weir_tensor_dtype(tensor)))
        TRY(widen(a, tensor, &tensor));

    buffer header = npy_header(a, tensor);
    zip_buffer_fragment_t parts[] = {{(zip_uint8_t *)header.bytes, header.size},
                                     {weir_tensor_data(tensor), weir_tensor_byte_count(tensor)}};
    zip_source_t *source = zip_source_buffer_fragment(zip, parts, parts[1].length ? 2 : 1, 0);
    zip_int64_t index = source ? zip_file_add(zip, entry_name, source, ZIP_FL_ENC_GUESS) : -1;
    if (index < 0)
        zip_source_free(source);
    if (index < 0 || zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) != 0 ||
        zip_file_set_dostime(zip, (zip_uint64_t)index, 0, FIRST_DOS_DATE, 0) != 0)
        return packing_error(zip);
    return NULL;
}

static bool are_equal(const weir_tensor *x, const weir_tensor *y)
{
    size_t size = weir_tensor_byte_count(x);
    return same_type_and_shape(x, y) &&
           (!size || memcmp(weir_tensor_data(x), weir_tensor_data(y), size) == 0);
}

static weir_status add_entries(arena *a, zip_t *zip, const array_list *arrays)
{
    map owners = {0};
    for (size_t i = arrays->count; i-- > 0;)
        map_put(a, &owners, arrays->items[i].name, strlen(arrays->items[i].name),
                arrays->items + i);

    for (size_t i = 0; i < arrays->count; i++) {
        const array *item = &arrays->items[i];
        const char *name = item->name;
        const array *owner = map_get(&owners, name, strlen(name));
        if (owner != item && are_equal(owner->tensor, item->tensor))
            continue;
        for (size_t n = 2; owner && owner != item; n++) {
            name = arena_printf(a, "%s#%zu", item->name, n);
            owner = map_get(&owners, name, strlen(name));
        }
        map_put(a, &owners, name, strlen(name), item);
        TRY(add_entry(a, zip, name, item->tensor));
    }
    return NULL;
}

weir_status npz_write(arena *a, const char *path, const array_list *arrays)
{
    if (!arrays->count)
        return file_replace(path, empty_archive, sizeof empty_archive);

    archive *npz = ARENA_NEW(a, archive);
    TRY(open_archive(a, NULL, 0, ZIP_TRUNCATE, npz));
    TRY(add_entries(a, npz->zip, arrays));
    if (zip_close(npz->zip) != 0)
        return packing_error(npz->zip);
    npz->zip = NULL;

    zip_stat_t info;
    if (zip_source_stat(npz->source, &info) != 0 || zip_source_open(npz->source) != 0)
        return status_out_of_memory();
    char *bytes = arena_alloc(a, info.size, 1);
    if (zip_source_read(npz->source, bytes, info.size) != (zip_int64_t)info.size)
        return status_out_of_memory();
    return file_replace(path, bytes, info.size);
}
