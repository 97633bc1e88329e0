/* Writes small protobuf messages and ONNX models, independently of the reader. */
#ifndef WEIR_TESTS_FRONTEND_WRITER_H
#define WEIR_TESTS_FRONTEND_WRITER_H

#include "runtime/base/base.h"

#include <weir/graph.h>

/* The bytes last until writer_clear. Fields are messages too, and JOIN puts them in a row. */
typedef struct message {
    const uint8_t *bytes;
    size_t size;
} message;

/* A cmocka tear-down. */
int writer_clear(void **state);

message join_all(const message *parts, size_t count);
#define JOIN(...) \
    join_all((const message[]){__VA_ARGS__}, COUNT_OF(((const message[]){__VA_ARGS__})))
#define LITERAL(text) ((message){(const uint8_t *)(text), sizeof(text) - 1})

message varint(uint64_t value);
message integer_field(int number, int64_t value);
message bytes_field(int number, message contents);
message text_field(int number, const char *text);

/* Lists are words with spaces between them. A dim is a number or a name. */

/* A TensorProto without its elements. */
message tensor_header(const char *name, int type, const char *dims);

/* Fields of a GraphProto. */
message graph_input(const char *name, int type, const char *dims);
message graph_output(const char *name);
message graph_floats(const char *name, const char *dims, const float *values, size_t count);
message graph_node(const char *op_type, const char *inputs, const char *outputs, message more);

/* Fields of a NodeProto. */
message node_ints(const char *name, const char *values);
message node_graph(const char *name, message graph);

/* A ModelProto of opset 18. */
message model_of(message graph);

/* Saves the bytes as model.onnx in the current folder, and imports that. */
weir_status import_bytes(message file, weir_graph **out_graph);

#endif
