/* Tensors, and the blocks and caches that recycle memory. */
#include "runtime/tensor.h"
#include "tests/runtime/test.h"

#define BIG (INT64_C(1) << 40)

TEST(impossible_tensors_are_refused)
{
    static const struct {
        weir_dtype dtype;
        int rank;
        int64_t dims[3];
        weir_code code;
        const char *words;
    } cases[] = {
        {WEIR_F32, -1, {0}, WEIR_INVALID_ARGUMENT, "0 to 16 axes, not -1"},
        {WEIR_F32, 17, {0}, WEIR_INVALID_ARGUMENT, "0 to 16 axes, not 17"},
        {WEIR_F32, 2, {0, -3}, WEIR_INVALID_ARGUMENT, "axis 1 has the negative size -3"},
        {WEIR_F32, 2, {0, INT64_MAX}, WEIR_UNSUPPORTED, "the limit is 2^48"},
        {WEIR_F32, 3, {BIG, BIG, BIG}, WEIR_UNSUPPORTED, "limit of 2^48 bytes"},
        {WEIR_U8, 2, {BIG, 256}, WEIR_OUT_OF_MEMORY, "cannot allocate 281474976710656 bytes"},
        {0, 0, {0}, WEIR_INVALID_ARGUMENT, "0 is not an element type"},
    };
    weir_tensor *tensor;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ASSERT_FAILS(weir_tensor_create(cases[i].dtype, cases[i].rank, cases[i].dims, &tensor),
                     cases[i].code, cases[i].words);
        assert_null(tensor);
    }
    int32_t data[2];
    ASSERT_FAILS(weir_tensor_wrap(WEIR_I32, 0, NULL, (char *)data + 2, &tensor),
                 WEIR_INVALID_ARGUMENT, "i32 data must be aligned to 4 bytes");
    ASSERT_FAILS(weir_tensor_wrap(WEIR_I32, 0, NULL, NULL, &tensor), WEIR_INVALID_ARGUMENT, "NULL");
    ASSERT_FAILS(weir_tensor_create(WEIR_I32, 1, NULL, &tensor), WEIR_INVALID_ARGUMENT, "NULL");
}

TEST(empty_tensors_have_an_address)
{
    weir_tensor *made, *wrapped;
    ASSERT_OK(weir_tensor_create(WEIR_F64, 3, (int64_t[]){BIG, BIG, 0}, &made));
    ASSERT_OK(weir_tensor_wrap(WEIR_F64, 1, (int64_t[]){0}, NULL, &wrapped));
    assert_int_equal(weir_tensor_byte_count(made), 0);
    assert_true(weir_tensor_data(made) && weir_tensor_data(wrapped));
    weir_tensor_release(made);
    weir_tensor_release(wrapped);
}

TEST(wrapping_neither_copies_nor_frees)
{
    int16_t data[7];
    weir_tensor *tensor;
    ASSERT_OK(weir_tensor_wrap(WEIR_I16, 2, (int64_t[]){2, 3}, data + 1, &tensor));
    weir_tensor_retain(tensor);
    weir_tensor_release(tensor);
    assert_ptr_equal(weir_tensor_data(tensor), data + 1);
    assert_int_equal(weir_tensor_byte_count(tensor), 12);
    assert_int_equal(weir_tensor_dims(tensor)[1], 3);
    weir_tensor_release(tensor);
}

TEST(a_cache_never_hands_out_a_tensor_that_is_in_use)
{
    tensor_cache cache = {0};
    weir_tensor *held[7] = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        uint8_t slot = (uint8_t)random_between(&seed, 0, COUNT_OF(held) - 1);
        if (held[slot]) {
            const uint8_t *bytes = weir_tensor_data(held[slot]);
            assert_true(bytes[0] == slot && bytes[weir_tensor_dims(held[slot])[0] - 1] == slot);
            weir_tensor_release(held[slot]);
            held[slot] = NULL;
        } else {
            int64_t length = random_between(&seed, 1, 500);
            ASSERT_OK(tensor_cache_take(&cache, NULL, WEIR_U8, 1, &length, &held[slot]));
            assert_int_equal(weir_tensor_byte_count(held[slot]), length);
            memset(weir_tensor_data(held[slot]), slot, (size_t)length);
        }
    }
    tensor_cache_clear(&cache);
    for (size_t i = 0; i < COUNT_OF(held); i++)
        weir_tensor_release(held[i]);
}

TEST(a_block_keeps_its_start_and_gives_back_what_goes_unused)
{
    block b = {0};
    ASSERT_OK(block_resize(&b, 5, 0));
    memcpy(b.bytes, "kept", 5);
    ASSERT_OK(block_resize(&b, 8 << 20, 5));
    ASSERT_FAILS(block_resize(&b, (size_t)1 << 48, 5), WEIR_OUT_OF_MEMORY, "cannot allocate");
    assert_string_equal(b.bytes, "kept");
    ASSERT_OK(block_resize(&b, 100, 0));
    block_trim(&b);
    assert_int_equal(b.capacity, 8 << 20);
    ASSERT_OK(block_resize(&b, 100, 0));
    block_trim(&b);
    assert_int_equal(b.capacity, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(impossible_tensors_are_refused),
        cmocka_unit_test(empty_tensors_have_an_address),
        cmocka_unit_test(wrapping_neither_copies_nor_frees),
        cmocka_unit_test(a_cache_never_hands_out_a_tensor_that_is_in_use),
        cmocka_unit_test(a_block_keeps_its_start_and_gives_back_what_goes_unused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
