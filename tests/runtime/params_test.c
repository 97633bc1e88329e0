/* Reading MXNet's lists of arrays, whole and damaged. */
#include "runtime/files/params.h"
#include "tests/runtime/test.h"

#include <stdlib.h>

/* A file, as 32-bit words. */
#define WIDE(value) (uint32_t)(value), 0
#define DEVICE 1, 0
#define ONE 0x3f800000
#define TWO 0x40000000
#define INDEX_OF(count) 6, 1, WIDE(count)

/* clang-format off */
static const uint32_t sample[] = {
    WIDE(0x112), WIDE(0), WIDE(7),
    1, 2, DEVICE, 0, ONE, TWO,
    PARAMS_V1_MAGIC, 1, WIDE(1), DEVICE, 4, 7,
    PARAMS_V2_MAGIC, 0, 0,
    PARAMS_V3_MAGIC, 0, 0, DEVICE, 0, TWO,
    PARAMS_V3_MAGIC, 0, 2, WIDE(0), WIDE(3), DEVICE, 2,
    PARAMS_V2_MAGIC, 1, 2, WIDE(1), WIDE(2), 2, WIDE(2), WIDE(2), DEVICE, 0, INDEX_OF(1),
        ONE, TWO, WIDE(1),
    PARAMS_V2_MAGIC, 2, 1, WIDE(2), 2, WIDE(2), WIDE(2), DEVICE, 0, INDEX_OF(3), INDEX_OF(2),
        ONE, TWO, WIDE(0), WIDE(1), WIDE(2), WIDE(1), WIDE(0),
    WIDE(0),
};
/* clang-format on */

typedef struct reading {
    arena *arena;
    const void *bytes;
    size_t size;
    array_list arrays;
} reading;

static weir_status read_arrays(void *context)
{
    reading *r = context;
    return params_read(r->arena, r->bytes, r->size, &r->arrays);
}

TEST(every_layout_is_read)
{
    const struct {
        weir_dtype dtype;
        int rank;
        size_t byte_count;
        uint32_t words[4];
    } expected[] = {
        {WEIR_F32, 1, 8, {ONE, TWO}},
        {WEIR_I32, 1, 4, {7}},
        {WEIR_F32, 1, 0, {0}},
        {WEIR_F32, 0, 4, {TWO}},
        {WEIR_F16, 2, 0, {0}},
        {WEIR_F32, 2, 16, {0, 0, ONE, TWO}},
        {WEIR_F32, 2, 16, {0, ONE, TWO, 0}},
    };
    reading r = {arena_new_root(), sample, .size = sizeof sample};
    ASSERT_OK(arena_guard(read_arrays, &r));
    assert_int_equal(r.arrays.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const named_array *array = &r.arrays.items[i];
        uint32_t words[4] = {0};
        assert_null(array->name);
        assert_int_equal(array->dtype, expected[i].dtype);
        assert_int_equal(array->rank, expected[i].rank);
        assert_int_equal(array->byte_count, expected[i].byte_count);
        array_copy_dense(array, words);
        assert_memory_equal(words, expected[i].words, sizeof words);
    }
    arena_free(r.arena);
}

/* Reads a copy of just the right size, and expands what it holds, for a sanitizer to watch. */
static weir_status read_copy(size_t size, size_t changed, uint32_t word)
{
    uint32_t words[COUNT_OF(sample)];
    memcpy(words, sample, sizeof words);
    words[changed] = word;
    void *bytes = memcpy(malloc(size), words, size);
    reading r = {arena_new_root(), bytes, .size = size};
    weir_status status = arena_guard(read_arrays, &r);
    for (size_t i = 0; i < r.arrays.count; i++) {
        if (r.arrays.items[i].byte_count < 1 << 16) {
            void *dense = malloc(r.arrays.items[i].byte_count + 1);
            array_copy_dense(&r.arrays.items[i], dense);
            free(dense);
        }
    }
    arena_free(r.arena);
    free(bytes);
    return status;
}

TEST(damage_is_refused_with_its_place)
{
    for (size_t size = 8; size < sizeof sample; size++)
        ASSERT_FAILS(read_copy(size, 0, sample[0]), WEIR_BAD_FILE, "cut short");
    size_t last = COUNT_OF(sample) - 1;
    ASSERT_FAILS(read_copy(sizeof sample, 0, 0x113), WEIR_BAD_FILE, "not a file of MXNet arrays");
    ASSERT_FAILS(read_copy(sizeof sample, 5, 1), WEIR_UNSUPPORTED, "the limit is 1048576");
    ASSERT_FAILS(read_copy(sizeof sample, 6, 17), WEIR_BAD_FILE, "axes, not 17\n  at byte 24");
    ASSERT_FAILS(read_copy(sizeof sample, 10, 13), WEIR_BAD_FILE, "element types\n  at byte 40");
    ASSERT_FAILS(read_copy(sizeof sample, last - 3, 2), WEIR_BAD_FILE, "index 2 is outside 0 to 1");
    ASSERT_FAILS(read_copy(sizeof sample, last - 1, 2), WEIR_BAD_FILE, "2 names for 7 arrays");
    ASSERT_FAILS(read_copy(sizeof sample, last - 25, 1), WEIR_UNSUPPORTED, "limit of 4 GiB");

    static const uint32_t words[] = {0, 1, 2, 3, 16, INT32_MAX, UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(sample) * COUNT_OF(words); i++) {
        weir_status status =
            read_copy(sizeof sample, i / COUNT_OF(words), words[i % COUNT_OF(words)]);
        assert_true(weir_status_code(status) <= WEIR_UNSUPPORTED);
        weir_status_free(status);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_is_read),
        cmocka_unit_test(damage_is_refused_with_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
