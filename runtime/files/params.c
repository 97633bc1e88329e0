/* Reads MXNet's lists of arrays. All of it is little-endian, with no padding:
 *
 *   file   u64 0x112, u64 0, u64 count, arrays, u64 count or 0, names
 *   name   u64 length, bytes
 *   shape  i32 rank, i64 sizes
 *   V0     u32 rank, u32 sizes, device, i32 type, elements
 *   V1     u32 magic, shape, device, i32 type, elements
 *   V2     u32 magic, i32 storage, [stored shape], shape, device, i32 type,
 *          [i32 type and shape of each index], elements, [each index]
 *
 * The parts in brackets belong to sparse arrays. V3 is V2 with NumPy's scalars and empty arrays. */
#include "runtime/files/params.h"

#include "runtime/base/dtype.h"

#include <inttypes.h>
#include <string.h>

#define MAX_BYTES (INT64_C(1) << 48)

typedef enum storage { DENSE, ROW_SPARSE, CSR } storage;

/* The first error sticks, and every later read gives zeros. */
typedef struct reader {
    arena *arena;
    const char *bytes;
    size_t size, at;
    size_t expanded_bytes; /* of the sparse arrays so far */
    weir_status error;
} reader;

typedef struct stored_shape {
    int rank; /* -1 if unknown */
    int64_t dims[WEIR_MAX_RANK];
} stored_shape;

PRINTF_LIKE(4, 5) static void fail(reader *r, weir_code code, size_t at, const char *format, ...)
{
    if (r->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    r->error = status_context(status_new_v(code, format, arguments), "at byte %zu", at);
    va_end(arguments);
}

static const char *take(reader *r, uint64_t size, const char *what)
{
    if (size > r->size - r->at)
        fail(r, WEIR_BAD_FILE, r->at,
             "the file is cut short: %s needs %" PRIu64 " bytes, and %zu are left", what, size,
             r->size - r->at);
    if (r->error)
        return NULL;
    r->at += size;
    return r->bytes + r->at - size;
}

static int64_t take_integer(reader *r, weir_dtype dtype, const char *what)
{
    const char *bytes = take(r, dtype_size(dtype), what);
    return bytes ? dtype_load_integer(dtype, bytes) : 0;
}

static stored_shape take_dims(reader *r, int64_t rank, weir_dtype size_type)
{
    if (rank < -1 || rank > WEIR_MAX_RANK) {
        fail(r, WEIR_BAD_FILE, r->at - 4, "an array has 0 to %d axes, not %" PRId64, WEIR_MAX_RANK,
             rank);
        rank = 0;
    }
    stored_shape shape = {.rank = (int)rank};
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = take_integer(r, size_type, "a shape");
        if (size == -1)
            shape.rank = -1;
        else if (size < 0 || size > MAX_BYTES)
            fail(r, WEIR_BAD_FILE, r->at - 8, "axis %d has the impossible size %" PRId64, axis,
                 size);
        else
            shape.dims[axis] = size;
    }
    return shape;
}

static stored_shape take_shape(reader *r)
{
    return take_dims(r, take_integer(r, WEIR_I32, "a shape"), WEIR_I64);
}

static weir_dtype take_dtype(reader *r)
{
    int64_t flag = take_integer(r, WEIR_I32, "an element type");
    weir_dtype dtype = params_dtype(flag);
    if (!dtype)
        fail(r, WEIR_BAD_FILE, r->at - 4, "%" PRId64 " is not one of MXNet's element types", flag);
    return dtype ? dtype : WEIR_F32;
}

static size_t count_bytes(reader *r, weir_dtype dtype, const stored_shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == 0)
            return 0;
    int64_t bytes = (int64_t)dtype_size(dtype);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (__builtin_mul_overflow(bytes, shape->dims[axis], &bytes) || bytes > MAX_BYTES) {
            fail(r, WEIR_BAD_FILE, r->at, "the array is past the limit of 2^48 bytes");
            return 0;
        }
    }
    return (size_t)bytes;
}

static const void *take_elements(reader *r, weir_dtype dtype, const stored_shape *shape)
{
    size_t size = count_bytes(r, dtype, shape);
    const char *data = take(r, size, "an array");
    for (size_t i = 0; data && dtype == WEIR_BOOL && i < size && !r->error; i++)
        if (data[i] & ~1)
            fail(r, WEIR_BAD_FILE, r->at - size + i, "a bool is neither 0 nor 1");
    return data;
}

/* Returns the length of one of a sparse array's indices. */
static int64_t take_index_header(reader *r)
{
    size_t at = r->at;
    weir_dtype dtype = take_dtype(r);
    stored_shape shape = take_shape(r);
    if (dtype != WEIR_I64 || shape.rank != 1)
        fail(r, WEIR_BAD_FILE, at, "the index of a sparse array is not a vector of i64");
    return shape.dims[0];
}

/* Each entry is in [0, limit]. Row starts also rise from 0 to `limit`. */
static const void *take_index(reader *r, int64_t count, int64_t limit, bool is_row_starts)
{
    const char *start = r->bytes + r->at;
    for (int64_t i = 0, last = 0; i < count && !r->error; i++) {
        int64_t low = 0, high = limit;
        if (is_row_starts) {
            low = i == count - 1 ? limit : last;
            high = i == 0 ? 0 : limit;
        }
        last = take_integer(r, WEIR_I64, "a sparse array's index");
        if (last < low || last > high)
            fail(r, WEIR_BAD_FILE, r->at - 8,
                 "the sparse index %" PRId64 " is outside %" PRId64 " to %" PRId64, last, low,
                 high);
    }
    return start;
}

static void take_sparse(reader *r, storage kind, named_array *array)
{
    size_t at = r->at;
    r->expanded_bytes += array->byte_count;
    if (r->expanded_bytes > PARAMS_MAX_EXPANDED)
        fail(r, WEIR_UNSUPPORTED, at, "the sparse arrays expand past the limit of 4 GiB");
    int64_t start_count = kind == CSR ? take_index_header(r) : 0;
    sparse_index *sparse = ARENA_NEW(r->arena, sparse_index);
    sparse->count = take_index_header(r);
    array->sparse = sparse;

    /* A CSR array that was never filled has no row starts. */
    bool is_sound_csr =
        array->rank == 2 && (start_count ? start_count == array->dims[0] + 1 : sparse->count == 0);
    if (array->rank == 0 || (kind == CSR && !is_sound_csr)) {
        fail(r, WEIR_BAD_FILE, at, "a sparse array's index does not fit its shape");
        return;
    }
    stored_shape stored = {.rank = kind == CSR ? 1 : array->rank, .dims = {sparse->count}};
    for (int axis = 1; axis < stored.rank; axis++)
        stored.dims[axis] = array->dims[axis];
    array->data = take_elements(r, array->dtype, &stored);
    if (start_count)
        sparse->row_starts = take_index(r, start_count, sparse->count, true);
    sparse->indices = take_index(r, sparse->count, array->dims[kind == CSR] - 1, false);
}

static named_array take_array(reader *r)
{
    int64_t magic = take_integer(r, WEIR_U32, "an array's header");
    storage kind = DENSE;
    stored_shape shape;
    if (magic == PARAMS_V2_MAGIC || magic == PARAMS_V3_MAGIC) {
        int64_t number = take_integer(r, WEIR_I32, "an array's header");
        if (number < -1 || number > CSR) /* -1 goes with an array that has no shape. */
            fail(r, WEIR_BAD_FILE, r->at - 4, "%" PRId64 " is not a kind of storage", number);
        if (number == ROW_SPARSE || number == CSR) {
            kind = (storage)number;
            take_shape(r); /* MXNet may write this before it is known, so the index decides. */
        }
        shape = take_shape(r);
    } else {
        shape = magic == PARAMS_V1_MAGIC ? take_shape(r) : take_dims(r, magic, WEIR_U32);
    }
    if (shape.rank < (magic == PARAMS_V3_MAGIC ? 0 : 1)) {
        static const int64_t empty = 0;
        return (named_array){.dtype = WEIR_F32, .rank = 1, .dims = &empty, .data = r->bytes};
    }

    take(r, 8, "an array's device");
    named_array array = {.dtype = take_dtype(r), .rank = shape.rank};
    array.dims = ARENA_COPY(r->arena, int64_t, shape.dims, (size_t)shape.rank);
    array.byte_count = count_bytes(r, array.dtype, &shape);
    if (kind == DENSE)
        array.data = take_elements(r, array.dtype, &shape);
    else
        take_sparse(r, kind, &array);
    return array;
}

static void take_names(reader *r, const array_list *arrays)
{
    uint64_t count = (uint64_t)take_integer(r, WEIR_U64, "the number of names");
    if (count && count != arrays->count)
        fail(r, WEIR_BAD_FILE, r->at - 8, "there are %" PRIu64 " names for %zu arrays", count,
             arrays->count);
    for (size_t i = 0; i < arrays->count && count && !r->error; i++) {
        uint64_t length = (uint64_t)take_integer(r, WEIR_U64, "a name");
        const char *name = take(r, length, "a name");
        if (name && memchr(name, 0, length))
            fail(r, WEIR_BAD_FILE, r->at - length, "a name holds a NUL byte");
        else if (name)
            arrays->items[i].name = memcpy(arena_alloc(r->arena, length + 1, 1), name, length);
    }
}

static void free_error(void *context)
{
    weir_status_free(((reader *)context)->error);
}

weir_status params_read(arena *a, const void *bytes, size_t size, array_list *out_arrays)
{
    *out_arrays = (array_list){0};
    if (!params_has_magic(bytes, size))
        return status_new(WEIR_BAD_FILE, "this is not a file of MXNet arrays, which starts with "
                                         "the 64-bit number 0x112");
    reader *r = ARENA_NEW(a, reader);
    *r = (reader){.arena = a, .bytes = bytes, .size = size};
    arena_defer(a, free_error, r); /* in case memory runs out after an error */
    take(r, 16, "the header");
    uint64_t count = (uint64_t)take_integer(r, WEIR_U64, "the header");
    if (count > FILE_MAX_ARRAYS)
        fail(r, WEIR_UNSUPPORTED, 16, "the file claims %" PRIu64 " arrays, and the limit is %d",
             count, FILE_MAX_ARRAYS);

    array_list arrays = {0};
    while (arrays.count < count && !r->error) {
        VEC_PUSH(a, &arrays, take_array(r));
        r->error = status_context(r->error, "in array %zu of %" PRIu64, arrays.count, count);
    }
    take_names(r, &arrays);
    weir_status error = r->error;
    r->error = NULL;
    if (!error)
        *out_arrays = arrays;
    return error;
}

bool params_has_magic(const void *bytes, size_t size)
{
    return size >= 8 && dtype_load_integer(WEIR_U64, bytes) == PARAMS_LIST_MAGIC;
}

weir_dtype params_dtype(int64_t flag)
{
    static const weir_dtype dtypes[] = {WEIR_F32, WEIR_F64, WEIR_F16,  WEIR_U8,  WEIR_I32,
                                        WEIR_I8,  WEIR_I64, WEIR_BOOL, WEIR_I16, WEIR_U16,
                                        WEIR_U32, WEIR_U64, WEIR_BF16};
    return (uint64_t)flag < COUNT_OF(dtypes) ? dtypes[flag] : 0;
}

const char *params_variable_name(const char *stored_name)
{
    bool has_prefix = strncmp(stored_name, "arg:", 4) == 0 || strncmp(stored_name, "aux:", 4) == 0;
    return has_prefix ? stored_name + 4 : stored_name;
}
