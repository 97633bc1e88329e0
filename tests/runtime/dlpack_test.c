/* Tensors whose memory someone else owns: DLPack in and out, and release callbacks. */
#include "tests/runtime/samples.h"

#include <dlpack/dlpack.h>

static void count_call(void *count)
{
    ++*(int *)count;
}

static void count_deletion(DLManagedTensor *managed)
{
    count_call(managed->manager_ctx);
}

TEST(a_source_is_taken_over_or_refused_with_the_reason)
{
    static const struct {
        int64_t shape[3], strides[3];
        DLDataType type;
        DLDeviceType device;
        uint64_t offset;
        weir_code code;
        const char *words;
    } cases[] = {
        {{2, 3, 4}, {12, 4, 1}, {kDLFloat, 32, 1}, kDLCPU, 8, WEIR_OK, NULL},
        {{2, 1, 4}, {4, -99, 1}, {kDLFloat, 32, 1}, kDLCUDAHost, 0, WEIR_OK, NULL},
        {{2, 0, 4}, {7, 7, 7}, {kDLFloat, 32, 1}, kDLCPU, 0, WEIR_OK, NULL},
        {{2, 3, 4}, {1, 2, 6}, {kDLFloat, 32, 1}, kDLCPU, 0, WEIR_UNSUPPORTED, "stride 6, not 1"},
        {{2, 3, 4}, {0, 4, 1}, {kDLFloat, 32, 1}, kDLCPU, 0, WEIR_UNSUPPORTED, "axis 0 has"},
        {{2, 3, 4}, {12, 4, 1}, {kDLFloat, 32, 1}, kDLROCM, 0, WEIR_UNSUPPORTED, "to the CPU"},
        {{2, 3, 4}, {12, 4, 1}, {kDLFloat, 32, 4}, kDLCPU, 0, WEIR_UNSUPPORTED, "4 lanes"},
        {{2, 3, 4}, {12, 4, 1}, {kDLComplex, 64, 1}, kDLCPU, 0, WEIR_UNSUPPORTED, "code 5"},
        {{2, 3, 4}, {12, 4, 1}, {kDLFloat, 32, 1}, kDLCPU, 2, WEIR_INVALID_ARGUMENT, "aligned"},
        {{2, -3, 4}, {12, 4, 1}, {kDLFloat, 32, 1}, kDLCPU, 0, WEIR_INVALID_ARGUMENT, "negative"},
    };
    float data[32];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int deletions = 0;
        DLTensor t = {data,           {cases[i].device, 0},      3,
                      cases[i].type,  (int64_t *)cases[i].shape, (int64_t *)cases[i].strides,
                      cases[i].offset};
        DLManagedTensor source = {t, &deletions, count_deletion};
        weir_tensor *tensor;
        if (cases[i].code) {
            ASSERT_FAILS(weir_tensor_from_dlpack(&source, &tensor), cases[i].code, cases[i].words);
            assert_null(tensor);
        } else {
            ASSERT_OK(weir_tensor_from_dlpack(&source, &tensor));
            assert_ptr_equal(weir_tensor_data(tensor), (char *)data + cases[i].offset);
            assert_memory_equal(weir_tensor_dims(tensor), cases[i].shape, sizeof cases[i].shape);
        }
        assert_int_equal(deletions, 0);
        weir_tensor_release(tensor);
        assert_int_equal(deletions, !cases[i].code);
    }
}

TEST(a_source_may_lack_strides_shape_data_and_deleter)
{
    int64_t zero = 0, value = 5;
    DLManagedTensor sources[] = {
        {.dl_tensor = {&value, {kDLCPU, 0}, 0, {kDLInt, 64, 1}, NULL, NULL, 0}},
        {.dl_tensor = {NULL, {kDLCPU, 0}, 1, {kDLInt, 64, 1}, &zero, NULL, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        weir_tensor *tensor;
        ASSERT_OK(weir_tensor_from_dlpack(&sources[i], &tensor));
        assert_int_equal(weir_tensor_byte_count(tensor), i ? 0 : 8);
        weir_tensor_release(tensor);
    }
}

TEST(every_type_goes_out_and_comes_back)
{
    static const struct {
        weir_dtype dtype;
        int code, bits;
    } types[] = {
        {WEIR_I8, 0, 8},   {WEIR_I16, 0, 16}, {WEIR_I32, 0, 32}, {WEIR_I64, 0, 64},
        {WEIR_U8, 1, 8},   {WEIR_U16, 1, 16}, {WEIR_U32, 1, 32}, {WEIR_U64, 1, 64},
        {WEIR_F16, 2, 16}, {WEIR_F32, 2, 32}, {WEIR_F64, 2, 64}, {WEIR_BF16, 4, 16},
        {WEIR_BOOL, 6, 8},
    };
    const int64_t dims[] = {2, 3, 4}, strides[] = {12, 4, 1};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        int releases = 0;
        int64_t data[24];
        weir_tensor *tensor;
        DLManagedTensor *managed;
        ASSERT_OK(weir_tensor_adopt(types[i].dtype, 3, dims, data, count_call, &releases, &tensor));
        ASSERT_OK(weir_tensor_to_dlpack(tensor, &managed));
        weir_tensor_release(tensor);
        const DLTensor *t = &managed->dl_tensor;
        assert_int_equal(t->dtype.code, types[i].code);
        assert_int_equal(t->dtype.bits, types[i].bits);
        assert_memory_equal(t->shape, dims, sizeof dims);
        assert_memory_equal(t->strides, strides, sizeof strides);

        ASSERT_OK(weir_tensor_from_dlpack(managed, &tensor));
        assert_int_equal(weir_tensor_dtype(tensor), types[i].dtype);
        assert_ptr_equal(weir_tensor_data(tensor), data);
        assert_int_equal(releases, 0);
        weir_tensor_release(tensor);
        assert_int_equal(releases, 1);
    }
}

TEST(an_empty_tensor_goes_out_with_no_address)
{
    weir_tensor *tensor;
    DLManagedTensor *managed;
    ASSERT_OK(weir_tensor_create(WEIR_F32, 2, (int64_t[]){3, 0}, &tensor));
    ASSERT_OK(weir_tensor_to_dlpack(tensor, &managed));
    assert_null(managed->dl_tensor.data);
    managed->deleter(managed);
    weir_tensor_release(tensor);
}

TEST(a_failed_adoption_leaves_the_memory_with_the_caller)
{
    int releases = 0;
    weir_tensor *tensor;
    ASSERT_FAILS(weir_tensor_adopt(WEIR_I8, -1, NULL, &releases, count_call, &releases, &tensor),
                 WEIR_INVALID_ARGUMENT, "axes");
    assert_int_equal(releases, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_source_is_taken_over_or_refused_with_the_reason),
        cmocka_unit_test(a_source_may_lack_strides_shape_data_and_deleter),
        cmocka_unit_test(every_type_goes_out_and_comes_back),
        cmocka_unit_test(an_empty_tensor_goes_out_with_no_address),
        cmocka_unit_test(a_failed_adoption_leaves_the_memory_with_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
