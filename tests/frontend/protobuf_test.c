/* The wire cursor, and each of TensorProto's encodings. */
#include "frontend/onnx/tensor.h"
#include "frontend/protobuf.h"
#include "tests/frontend/writer.h"
#include "tests/runtime/test.h"

#include <stdlib.h>

TEST(fields_of_every_wire_type_are_read)
{
    message file = LITERAL("\x08\x96\x01"
                           "\x11\x01\x02\x03\x04\x05\x06\x07\x08"
                           "\x1a\x02hi"
                           "\x25\x00\x00\x80\x3f"
                           "\xf8\xff\xff\xff\x0f\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01");
    static const pb_field expected[] = {
        {1, PB_VARINT, .bits = 150},
        {2, PB_FIXED64, .bits = 0x0807060504030201},
        {3, PB_BYTES, .bits = 2},
        {4, PB_FIXED32, .bits = 0x3f800000},
        {(1 << 29) - 1, PB_VARINT, .bits = UINT64_MAX},
    };
    pb_source source = {.bytes = file.bytes, .size = file.size};
    pb_cursor cursor = pb_open(&source);
    pb_field field;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_true(pb_next(&cursor, &field));
        assert_int_equal(field.number, expected[i].number);
        assert_int_equal(field.wire, expected[i].wire);
        assert_int_equal(field.bits, expected[i].bits);
        if (field.wire == PB_BYTES)
            assert_memory_equal(pb_data(&field.payload), "hi", 2);
    }
    assert_false(pb_next(&cursor, &field));
    ASSERT_OK(source.error);
}

/* Reads field 1 as a message and field 2 as an integer. */
static void walk(pb_cursor cursor)
{
    for (pb_field field; pb_next(&cursor, &field);) {
        if (field.number == 1)
            walk(pb_message(&field));
        if (field.number == 2)
            pb_integer(&field);
    }
}

TEST(faults_give_their_place)
{
    message deep = {0};
    for (int depth = 0; depth <= PB_MAX_DEPTH; depth++)
        deep = bytes_field(1, deep);
    const struct {
        message file;
        const char *words;
    } cases[] = {
        {LITERAL("\x10\x01\x10\x80"), "truncated: it ends at byte 4"},
        {LITERAL("\x1a\x05xy"), "the field at byte 2 needs 3 more"},
        {LITERAL("\x1a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "truncated"},
        {LITERAL("\x1d\x00"), "truncated"},
        {LITERAL("\x0a\x02\x1a\x01\x10\x01"), "byte 4: a field runs past the end of its message"},
        {LITERAL("\x10\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"), "longer than 10 bytes"},
        {LITERAL("\x10\x01\x00\x00"), "byte 2: 0 is not a field's tag"},
        {LITERAL("\x1b"), "not a field's tag"},
        {LITERAL("\x12\x00"), "field 2 has wire type 2, not 0"},
        {deep, "nested more than"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        pb_source source = {.bytes = cases[i].file.bytes, .size = cases[i].file.size};
        walk(pb_open(&source));
        ASSERT_FAILS(source.error, WEIR_BAD_FILE, cases[i].words);
    }
}

TEST(every_encoding_gives_the_same_elements)
{
    const struct {
        weir_dtype dtype;
        message data, expected;
    } cases[] = {
        {WEIR_F32, bytes_field(4, LITERAL("ABCDEFGH")), LITERAL("ABCDEFGH")},
        {WEIR_F32, LITERAL("\x25KLMN\x25OPQR"), LITERAL("KLMNOPQR")},
        {WEIR_F64, bytes_field(10, LITERAL("ABCDEFGHabcdefgh")), LITERAL("ABCDEFGHabcdefgh")},
        {WEIR_I8, JOIN(integer_field(5, -2), bytes_field(5, varint(7))), LITERAL("\xfe\x07")},
        {WEIR_F16, bytes_field(5, JOIN(varint(0x3c00), varint(0xc000))), LITERAL("\0\x3c\0\xc0")},
        {WEIR_U32, bytes_field(11, JOIN(varint(UINT32_MAX), varint(1))),
         LITERAL("\xff\xff\xff\xff\1\0\0\0")},
        {WEIR_I64, JOIN(integer_field(7, INT64_MIN), integer_field(7, 1)),
         LITERAL("\0\0\0\0\0\0\0\x80\1\0\0\0\0\0\0\0")},
        {WEIR_BOOL, bytes_field(5, JOIN(varint(256), varint(0))), LITERAL("\1\0")},
        {WEIR_BOOL, bytes_field(9, LITERAL("\0\xff")), LITERAL("\0\1")},
        {WEIR_U16, bytes_field(9, LITERAL("wxyz")), LITERAL("wxyz")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        message file = JOIN(tensor_header("pair", cases[i].dtype, "1 2"), cases[i].data);
        weir_tensor *tensor;
        char *name;
        ASSERT_OK(onnx_read_tensor(file.bytes, file.size, &tensor, &name));
        assert_string_equal(name, "pair");
        assert_int_equal(weir_tensor_dtype(tensor), cases[i].dtype);
        assert_int_equal(weir_tensor_rank(tensor), 2);
        assert_int_equal(weir_tensor_byte_count(tensor), cases[i].expected.size);
        assert_memory_equal(weir_tensor_data(tensor), cases[i].expected.bytes,
                            cases[i].expected.size);
        weir_tensor_release(tensor);
        free(name);
    }
}

TEST(bad_tensors_are_refused)
{
    const struct {
        message file;
        weir_code code;
        const char *words;
    } cases[] = {
        {{0}, WEIR_BAD_FILE, "not an ONNX tensor"},
        {tensor_header("", WEIR_F32, "1000000000000"), WEIR_BAD_FILE, "but it has 0"},
        {JOIN(tensor_header("", WEIR_F32, "2"), text_field(9, "1234567")), WEIR_BAD_FILE,
         "8 bytes"},
        {JOIN(tensor_header("", WEIR_F32, "1"), text_field(4, "12345")), WEIR_BAD_FILE, "damaged"},
        {tensor_header("", WEIR_F32, "2 -1"), WEIR_BAD_FILE, "axis 1 has size -1"},
        {tensor_header("", WEIR_U8, "4294967296 4294967296"), WEIR_UNSUPPORTED, "2^48"},
        {tensor_header("", WEIR_U8, "1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1"), WEIR_UNSUPPORTED,
         "17 axes"},
        {tensor_header("", 8, ""), WEIR_UNSUPPORTED, "string"},
        {tensor_header("", 1000, ""), WEIR_UNSUPPORTED, "type 1000"},
        {JOIN(tensor_header("", WEIR_U8, ""), integer_field(14, 1)), WEIR_UNSUPPORTED, "external"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        weir_tensor *tensor;
        char *name;
        ASSERT_FAILS(onnx_read_tensor(cases[i].file.bytes, cases[i].file.size, &tensor, &name),
                     cases[i].code, cases[i].words);
        assert_null(tensor);
        assert_null(name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_of_every_wire_type_are_read),
        cmocka_unit_test(faults_give_their_place),
        cmocka_unit_test(every_encoding_gives_the_same_elements),
        cmocka_unit_test(bad_tensors_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, writer_clear);
}
