/* Encodes messages for the tests. */
#include "tests/frontend/writer.h"

#include "tests/runtime/folder.h"
#include "tests/runtime/test.h"

#include <stdlib.h>
#include <weir/import.h>

typedef struct block {
    struct block *next;
    uint8_t bytes[];
} block;

static block *blocks;

int writer_clear(__attribute__((unused)) void **state)
{
    while (blocks) {
        block *next = blocks->next;
        free(blocks);
        blocks = next;
    }
    return 0;
}

message join_all(const message *parts, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    block *b = malloc(sizeof *b + size);
    if (!b)
        abort();
    b->next = blocks;
    blocks = b;
    for (size_t i = 0, at = 0; i < count; at += parts[i++].size)
        if (parts[i].size)
            memcpy(b->bytes + at, parts[i].bytes, parts[i].size);
    return (message){b->bytes, size};
}

message varint(uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    return join_all(&(message){bytes, size}, 1);
}

message integer_field(int number, int64_t value)
{
    return JOIN(varint((uint64_t)number << 3), varint((uint64_t)value));
}

message bytes_field(int number, message contents)
{
    return JOIN(varint((uint64_t)number << 3 | 2), varint(contents.size), contents);
}

message text_field(int number, const char *text)
{
    return bytes_field(number, (message){(const uint8_t *)text, strlen(text)});
}

static message each_word(int number, const char *words, message (*encode)(int, message))
{
    message all = {0};
    while (*words) {
        message word = {(const uint8_t *)words, strcspn(words, " ")};
        all = JOIN(all, encode(number, word));
        words += word.size + (words[word.size] == ' ');
    }
    return all;
}

static message encode_integer(int number, message word)
{
    return integer_field(number, strtoll((const char *)word.bytes, NULL, 10));
}

static message encode_dim(int number, message word)
{
    bool is_size = strchr("-0123456789", word.bytes[0]);
    return bytes_field(number, is_size ? encode_integer(1, word) : bytes_field(2, word));
}

message tensor_header(const char *name, int type, const char *dims)
{
    return JOIN(each_word(1, dims, encode_integer), integer_field(2, type), text_field(8, name));
}

message graph_input(const char *name, int type, const char *dims)
{
    message tensor = JOIN(integer_field(1, type), bytes_field(2, each_word(1, dims, encode_dim)));
    return bytes_field(11, JOIN(text_field(1, name), bytes_field(2, bytes_field(1, tensor))));
}

message graph_output(const char *name)
{
    return bytes_field(12, text_field(1, name));
}

message graph_floats(const char *name, const char *dims, const float *values, size_t count)
{
    message raw = {(const uint8_t *)values, count * sizeof *values};
    return bytes_field(5, JOIN(tensor_header(name, WEIR_F32, dims), bytes_field(9, raw)));
}

message graph_node(const char *op_type, const char *inputs, const char *outputs, message more)
{
    return bytes_field(1, JOIN(each_word(1, inputs, bytes_field),
                               each_word(2, outputs, bytes_field), text_field(4, op_type), more));
}

message node_ints(const char *name, const char *values)
{
    return bytes_field(
        5, JOIN(text_field(1, name), each_word(8, values, encode_integer), integer_field(20, 7)));
}

message node_graph(const char *name, message graph)
{
    return bytes_field(5, JOIN(text_field(1, name), bytes_field(6, graph), integer_field(20, 5)));
}

message model_of(message graph)
{
    return JOIN(integer_field(1, 9), bytes_field(7, graph), bytes_field(8, integer_field(2, 18)));
}

weir_status import_bytes(message file, weir_graph **out_graph)
{
    folder_write("model.onnx", file.bytes, file.size);
    return weir_import("model.onnx", out_graph);
}
