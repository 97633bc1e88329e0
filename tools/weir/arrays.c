/* Tells the tensor formats apart, and holds what their readers share. */
#include "tools/weir/arrays.h"

#include "frontend/onnx/tensor.h"
#include "runtime/checkpoint/load.h"
#include "runtime/releases.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"

#include <stdlib.h>
#include <string.h>

void keep_tensor(arena *a, weir_tensor *tensor)
{
    arena_defer(a, release_tensor, tensor);
}

bool element_store(weir_dtype dtype, double number, void *out_element)
{
    union {
        double f64;
        float f32;
        uint16_t half;
        uint8_t narrow;
    } element = {number};
    int code = dtype_is_narrow(dtype) ? dtype_narrow_code(dtype, number) : 0;
    if (dtype_is_narrow(dtype))
        element.narrow = (uint8_t)code;
    else if (dtype == WEIR_F32)
        element.f32 = (float)number;
    else if (dtype_is_half(dtype))
        element.half = (dtype == WEIR_F16 ? f16_from_float : bf16_from_float)((float)number);
    memcpy(out_element, &element, dtype_size(dtype));
    return code >= 0;
}

bool same_type_and_shape(const weir_tensor *x, const weir_tensor *y)
{
    bool same =
        weir_tensor_dtype(x) == weir_tensor_dtype(y) && weir_tensor_rank(x) == weir_tensor_rank(y);
    for (int axis = 0; same && axis < weir_tensor_rank(x); axis++)
        same = weir_tensor_dims(x)[axis] == weir_tensor_dims(y)[axis];
    return same;
}

weir_status array_type_add_axis(array_type *type, int64_t size)
{
    if (type->rank == WEIR_MAX_RANK)
        return status_new(WEIR_UNSUPPORTED, "the array has more than %d axes", WEIR_MAX_RANK);
    type->dims[type->rank++] = size;
    return NULL;
}

size_t array_type_byte_count(const array_type *type)
{
    size_t bytes = dtype_size(type->dtype);
    for (int axis = 0; axis < type->rank; axis++)
        if (__builtin_mul_overflow(bytes, type->dims[axis], &bytes))
            bytes = SIZE_MAX;
    return bytes;
}

weir_status tensor_from_bytes(arena *a, const array_type *type, const void *bytes, size_t size,
                              weir_tensor **out_tensor)
{
    size_t needed = array_type_byte_count(type);
    if (needed != size) {
        const char *name = weir_dtype_name(type->dtype);
        const char *shape = quote_shape(a, type->rank, type->dims);
        if (needed == SIZE_MAX)
            return BAD_FILE("%s%s is too large to exist", name, shape);
        return BAD_FILE("the data is %s: %s%s takes %s, but there are %zu",
                        size < needed ? "truncated" : "too long", name, shape,
                        counted(a, needed, "byte"), size);
    }
    TRY(weir_tensor_create(type->dtype, type->rank, type->dims, out_tensor));
    keep_tensor(a, *out_tensor);

    uint8_t *data = weir_tensor_data(*out_tensor);
    if (size)
        memcpy(data, bytes, size);
    if (type->dtype == WEIR_BOOL)
        for (size_t i = 0; i < size; i++)
            data[i] = data[i] != 0;
    return NULL;
}

/* Protobuf has no magic number, so this is the last resort, and the extension words the error. */
static weir_status read_onnx(arena *a, const char *path, mapping file, array *out)
{
    static const char *const others[] = {".npy", ".npz", ".safetensors"};
    char *name;
    weir_status status = onnx_read_tensor(file.bytes, file.size, &out->tensor, &name);
    if (!status) {
        keep_tensor(a, out->tensor);
        arena_defer(a, free, name);
        out->name = *name ? name : NULL;
    }
    if (!status || ends_with(path, ".pb"))
        return status;
    weir_status_free(status);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (ends_with(path, others[i]))
            return BAD_FILE("not a %s file: it is truncated or of another kind", others[i]);
    return BAD_FILE("not a tensor file: Weir reads .npy, .npz, .safetensors and ONNX .pb");
}

static void free_checkpoint(void *checkpoint)
{
    weir_checkpoint_free(checkpoint);
}

static weir_status read_checkpoint(arena *a, mapping file, array_list *arrays)
{
    weir_checkpoint *checkpoint;
    TRY(checkpoint_from_bytes(file.bytes, file.size, &checkpoint));
    arena_defer(a, free_checkpoint, checkpoint);
    for (size_t i = 0; i < checkpoint->count; i++) {
        const checkpoint_entry *entry = &checkpoint->entries[i];
        VEC_PUSH(a, arrays, (array){.name = entry->name, .tensor = entry->tensor});
    }
    return NULL;
}

weir_status arrays_parse(arena *a, const char *path, mapping file, array_list *arrays)
{
    static const char lfs_pointer[] = "version https://git-lfs.";
    if (!file.size)
        return BAD_FILE("the file is empty");
    if (file.size >= sizeof lfs_pointer && !memcmp(file.bytes, lfs_pointer, sizeof lfs_pointer - 1))
        return BAD_FILE("this is a Git LFS pointer, not the data; fetch it with 'git lfs pull'");
    if (npz_has_magic(file.bytes, file.size))
        return npz_read(a, file.bytes, file.size, arrays);
    if (checkpoint_has_magic(file.bytes, file.size))
        return read_checkpoint(a, file, arrays);

    array only = {0};
    TRY(npy_has_magic(file.bytes, file.size) ? npy_read(a, file.bytes, file.size, &only.tensor)
                                             : read_onnx(a, path, file, &only));
    VEC_PUSH(a, arrays, only);
    return NULL;
}

weir_status arrays_read(arena *a, const char *path, array_list *arrays)
{
    arena *reading = arena_new(a);
    mapping file;
    TRY(map_file(reading, path, &file));
    size_t first = arrays->count;
    TRY(status_context(arrays_parse(a, path, file, arrays), "in %s", path));
    arena_free(reading);
    for (size_t i = first; i < arrays->count; i++)
        arrays->items[i].file = path;
    return NULL;
}

weir_status arrays_read_one(arena *a, const char *path, const char *name, weir_tensor **out_tensor)
{
    array_list held = {0};
    TRY(arrays_read(a, path, &held));
    for (size_t i = 0; i < held.count; i++) {
        *out_tensor = held.items[i].tensor;
        if (held.count == 1 || strcmp(held.items[i].name, name) == 0)
            return NULL;
    }
    return status_new(WEIR_INVALID_ARGUMENT, "%s holds %s, and none is named %s", path,
                      counted(a, held.count, "array"), quote_name(a, name));
}
