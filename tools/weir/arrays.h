/* Named tensors, and the files that hold them. The arena owns every tensor. */
#ifndef WEIR_TOOLS_WEIR_ARRAYS_H
#define WEIR_TOOLS_WEIR_ARRAYS_H

#include "runtime/base/buffer.h"
#include "runtime/base/dtype.h"
#include "runtime/base/file.h"

typedef struct array {
    const char *name; /* NULL if the file gives none */
    const char *file;
    weir_tensor *tensor;
} array;

typedef VEC(array) array_list;

static inline size_t element_count(const weir_tensor *tensor)
{
    return weir_tensor_byte_count(tensor) / dtype_size(weir_tensor_dtype(tensor));
}

static inline void *element_address(const weir_tensor *tensor, size_t index)
{
    return (char *)weir_tensor_data(tensor) + index * dtype_size(weir_tensor_dtype(tensor));
}

static inline double element_value(const weir_tensor *tensor, size_t index)
{
    return dtype_load_double(weir_tensor_dtype(tensor), element_address(tensor, index));
}

/* For a float or a narrow type. A float is rounded; false if a narrow type has no such number. */
bool element_store(weir_dtype dtype, double number, void *out_element);

/* Takes over the caller's reference. */
void keep_tensor(arena *a, weir_tensor *tensor);

bool same_type_and_shape(const weir_tensor *x, const weir_tensor *y);

/* Appends the arrays of a file of any format, which is told by its contents. */
weir_status arrays_read(arena *a, const char *path, array_list *arrays);

/* The same for the file's bytes. The path only words an error. */
weir_status arrays_parse(arena *a, const char *path, mapping file, array_list *arrays);

/* The file's only array, or else the one of that name. */
weir_status arrays_read_one(arena *a, const char *path, const char *name, weir_tensor **out_tensor);

/* ---- Formats. Their errors leave the file's name to the caller. ---------------------------- */

#define BAD_FILE(...) status_new(WEIR_BAD_FILE, __VA_ARGS__)

typedef struct array_type {
    weir_dtype dtype;
    int rank;
    int64_t dims[WEIR_MAX_RANK];
} array_type;

weir_status array_type_add_axis(array_type *type, int64_t size);

/* SIZE_MAX if it overflows. */
size_t array_type_byte_count(const array_type *type);

/* Copies the elements, of which there must be exactly `size` bytes. Bools become 0 or 1. */
weir_status tensor_from_bytes(arena *a, const array_type *type, const void *bytes, size_t size,
                              weir_tensor **out_tensor);

bool npy_has_magic(const char *bytes, size_t size);
weir_status npy_read(arena *a, const char *bytes, size_t size, weir_tensor **out_tensor);

/* The header that goes before the elements. `tensor` is of a type that NumPy has. */
buffer npy_header(arena *a, const weir_tensor *tensor);

bool npz_has_magic(const char *bytes, size_t size);
weir_status npz_read(arena *a, const char *bytes, size_t size, array_list *arrays);

/* Replaces the file atomically. A type that NumPy lacks is widened to f32, i8 or u8. An array whose
 * name is taken is left out if it is equal to the earlier one, and otherwise becomes NAME#2, NAME#3
 * and so on. */
weir_status npz_write(arena *a, const char *path, const array_list *arrays);

#endif
