/* Importing whole files: damaged, foreign and odd ones, and external data. */
#include "ir/eval.h"
#include "tests/frontend/writer.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weir/import.h>

static const message none;

static message node(const char *op_type, const char *inputs, const char *outputs)
{
    return graph_node(op_type, inputs, outputs, none);
}

/* From x: f32[n] to y. */
static message model_with(message nodes)
{
    return model_of(JOIN(graph_input("x", WEIR_F32, "n"), nodes, graph_output("y")));
}

/* Checks what a model of that kind gives for x = [1, 2], and frees it. */
static void expect_result(weir_graph *g, float first, float second)
{
    float values[] = {1, 2};
    weir_tensor *x, *y;
    ASSERT_OK(ir_verify(g));
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 1, (int64_t[]){2}, values, &x));
    ASSERT_OK(ir_evaluate(g, &x, 1, &y));
    assert_int_equal(weir_tensor_byte_count(y), sizeof values);
    assert_memory_equal(weir_tensor_data(y), ((float[]){first, second}), sizeof values);
    weir_tensor_release(x);
    weir_tensor_release(y);
    weir_graph_free(g);
}

static void expect_refusal(message file, weir_code code, const char *words)
{
    weir_graph *g;
    ASSERT_FAILS(import_bytes(file, &g), code, words);
    assert_null(g);
}

/* ---- Damaged and foreign files ------------------------------------------------------------ */

static message varied_model(void)
{
    const float weights[18] = {1, 2, 3};
    message body = JOIN(graph_input("i", WEIR_I64, ""), graph_input("c", WEIR_BOOL, ""),
                        graph_input("a", WEIR_F32, ""), node("Mul", "a p", "b"), graph_output("c"),
                        graph_output("b"));
    return model_of(JOIN(
        graph_input("x", WEIR_F32, "n 1 8 w"), graph_input("m", WEIR_I64, ""),
        graph_floats("k", "2 1 3 3", weights, COUNT_OF(weights)),
        graph_node("Conv", "x k", "v",
                   JOIN(node_ints("pads", "1 1 1 1"), node_ints("strides", "2 1"))),
        graph_node("MaxPool", "v", "p", node_ints("kernel_shape", "2 2")),
        graph_node("Loop", "m  p", "l", node_graph("body", body)),
        graph_node("Transpose", "l", "t", node_ints("perm", "0 2 3 1")), node("Shape", "v", "s"),
        node("Reshape", "t s", "r"), node("Softmax", "r", "y"), graph_output("y")));
}

TEST(a_model_cut_anywhere_is_refused)
{
    message whole = varied_model();
    weir_graph *g;
    ASSERT_OK(import_bytes(whole, &g));
    weir_graph_free(g);
    for (size_t size = 1; size < whole.size; size++)
        expect_refusal((message){whole.bytes, size}, WEIR_BAD_FILE, "truncated");
}

TEST(a_mutated_model_is_refused_or_is_a_valid_graph)
{
    message whole = varied_model();
    uint64_t seed = 1;
    int accepted = 0, refused = 0;
    for (int round = 0; round < 3000; round++) {
        message copy = JOIN(whole);
        for (int64_t edits = random_between(&seed, 1, 3); edits > 0; edits--) {
            uint8_t *byte = (uint8_t *)copy.bytes + random_next(&seed) % copy.size;
            *byte = (uint8_t)(round % 2 ? *byte + random_between(&seed, -2, 2)
                                        : random_between(&seed, 0, 255));
        }
        weir_graph *g;
        weir_status status = import_bytes(copy, &g);
        assert_int_not_equal(weir_status_code(status), WEIR_INTERNAL);
        if (!status)
            ASSERT_OK(ir_verify(g));
        ++*(status ? &refused : &accepted);
        weir_status_free(status);
        weir_graph_free(g);
    }
    assert_true(accepted > 100 && refused > 100);
}

TEST(foreign_files_are_named)
{
    const struct {
        message file;
        const char *words;
    } cases[] = {
        {LITERAL(""), "is empty"},
        {LITERAL("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"},
        {LITERAL("PK\3\4...."), "PyTorch"},
        {LITERAL("<!DOCTYPE html>"), "HTML"},
        {LITERAL("\x1f\x8b\x08"), "gzip"},
        {LITERAL("\2\0\0\0\0\0\0\0{}"), "safetensors"},
        {LITERAL("\x89WEIR\r\n\x1a...."), "already compiled"},
        {LITERAL("Just some notes.\n"), "not an ONNX model"},
        {tensor_header("t", WEIR_F32, "0"), "a single tensor"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(cases[i].file, WEIR_BAD_FILE, cases[i].words);
    weir_graph *g;
    ASSERT_FAILS(weir_import(".", &g), WEIR_BAD_FILE, "is a folder");
    ASSERT_FAILS(weir_import("absent.onnx", &g), WEIR_SYSTEM_ERROR, "absent.onnx");
    ASSERT_FAILS(weir_import(NULL, &g), WEIR_INVALID_ARGUMENT, "path");
}

/* ---- Graph structure ---------------------------------------------------------------------- */

TEST(faulty_graphs_name_the_value_and_the_node)
{
    const struct {
        message nodes;
        const char *words;
    } cases[] = {
        {node("Add", "x z", "y"),
         "defines \"z\"\n  in node \"y\" (Add, opset 18)\n  in model.onnx"},
        {node("Neg", "x", "z"), "defines \"y\""},
        {JOIN(node("Neg", "z", "y"), node("Add", "x y", "z")), "cycle"},
        {JOIN(node("Neg", "x", "y"), node("Abs", "x", "y")), "\"y\" is defined twice"},
        {JOIN(graph_input("x", WEIR_F32, ""), node("Neg", "x", "y")), "two inputs"},
        {graph_node("Neg", "x", "y", bytes_field(2, LITERAL("y\0z"))), "NUL"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(model_with(cases[i].nodes), WEIR_BAD_FILE, cases[i].words);
}

TEST(all_unsupported_operators_are_listed_at_once)
{
    message branch = JOIN(node("Hidden", "x", "h"), graph_output("h"));
    message nodes = JOIN(graph_node("Odd", "x", "a", text_field(3, "first")), node("Odd", "a", "b"),
                         graph_node("Relu", "b", "c", text_field(7, "com.example")),
                         graph_node("If", "c", "y", node_graph("then_branch", branch)));
    expect_refusal(model_with(nodes), WEIR_UNSUPPORTED,
                   "3 unsupported operators:\n"
                   "    Odd (ai.onnx, opset 18): 2 nodes, such as \"first\"\n"
                   "    Relu (com.example): 1 node, \"c\"\n"
                   "    Hidden (ai.onnx, opset 18): 1 node, \"h\"\n");
}

TEST(a_long_chain_loads_in_reverse_order)
{
    enum { LENGTH = 50000 };
    static message nodes[LENGTH];
    for (int i = 0; i < LENGTH; i++) {
        char input[32], output[32];
        snprintf(input, sizeof input, "v%d x", i + 1);
        snprintf(output, sizeof output, "v%d", i);
        nodes[i] = node("Add", i + 1 < LENGTH ? input : "x x", i ? output : "y");
    }
    weir_graph *g;
    ASSERT_OK(import_bytes(model_with(join_all(nodes, LENGTH)), &g));
    expect_result(g, LENGTH + 1, 2 * (LENGTH + 1));
}

static message call(int index, const char *input, const char *output)
{
    char name[16];
    snprintf(name, sizeof name, "f%d", index);
    message field = graph_node(name, input, output, text_field(7, "own"));
    return (message){field.bytes + 2, field.size - 2}; /* without its tag and length */
}

/* Each function calls the next one once or twice, and the last calls function `last_callee`. */
static message model_of_calls(int count, bool twice, int last_callee)
{
    message file = model_with(bytes_field(1, call(0, "x", "y")));
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", i);
        int callee = i + 1 < count ? i + 1 : last_callee;
        message body = callee < 0 ? none : bytes_field(7, call(callee, "a", "b"));
        if (callee >= 0 && twice)
            body = JOIN(body, bytes_field(7, call(callee, "b", "c")));
        file = JOIN(file, bytes_field(25, JOIN(text_field(1, name), text_field(10, "own"),
                                               text_field(4, "a"),
                                               text_field(5, callee < 0 ? "a" : "b"), body)));
    }
    return file;
}

TEST(functions_cannot_recur_or_explode)
{
    weir_graph *g;
    ASSERT_OK(import_bytes(model_of_calls(8, true, -1), &g));
    expect_result(g, 1, 2);
    expect_refusal(model_of_calls(3, false, 1), WEIR_BAD_FILE, "\"f1\" calls itself");
    expect_refusal(model_of_calls(70, true, -1), WEIR_UNSUPPORTED,
                   "once its functions are inlined");
    expect_refusal(model_of_calls(500, false, -1), WEIR_UNSUPPORTED, "nest more than");
}

TEST(only_the_first_two_ir_versions_imply_an_opset)
{
    message graph = bytes_field(
        7, JOIN(graph_input("x", WEIR_F32, "n"), node("Neg", "x", "y"), graph_output("y")));
    weir_graph *g;
    ASSERT_OK(import_bytes(JOIN(integer_field(1, 2), graph), &g));
    expect_result(g, -1, -2);
    expect_refusal(JOIN(integer_field(1, 3), graph), WEIR_BAD_FILE, "which ONNX opset");
}

TEST(the_default_domain_may_be_spelled_out)
{
    message domain = text_field(7, "ai.onnx");
    message graph = JOIN(graph_input("x", WEIR_F32, "n"), graph_node("Neg", "x", "a", domain),
                         node("Add", "a a", "y"), graph_output("y"));
    message opset = JOIN(text_field(1, "ai.onnx"), integer_field(2, 18));
    weir_graph *g;
    ASSERT_OK(
        import_bytes(JOIN(integer_field(1, 9), bytes_field(7, graph), bytes_field(8, opset)), &g));
    expect_result(g, -2, -4);
}

TEST(sizes_without_names_are_distinct)
{
    weir_graph *g;
    ASSERT_OK(import_bytes(
        model_of(JOIN(graph_input("x", WEIR_F32, "-1 ? ? x_dim0 0"), graph_output("x"))), &g));
    static const char *const names[] = {"x_dim0_", "x_dim1", "x_dim2", "x_dim0", "x_dim4"};
    for (size_t axis = 0; axis < COUNT_OF(names); axis++)
        assert_string_equal(g->inputs.items[0]->dims[axis]->name, names[axis]);
    weir_graph_free(g);
}

static message integer_list(const char *name, const char *values)
{
    return graph_node("Constant", "", name, node_ints("value_ints", values));
}

TEST(shape_arithmetic_leaves_only_a_reshape)
{
    message axis = bytes_field(5, JOIN(text_field(1, "axis"), integer_field(3, 0)));
    weir_graph *g;
    ASSERT_OK(import_bytes(
        model_of(JOIN(graph_input("x", WEIR_F32, "batch seq 12"), node("Shape", "x", "s"),
                      integer_list("places", "1 0"), node("Gather", "s places", "swapped"),
                      integer_list("rest", "-1 4"),
                      graph_node("Concat", "swapped rest", "shape", axis),
                      node("Reshape", "x shape", "y"), graph_output("y"))),
        &g));
    const ir_node *x = g->inputs.items[0], *y = g->outputs.items[0].value;
    assert_int_equal(y->op, IR_RESHAPE);
    assert_ptr_equal(y->inputs[0], x);
    assert_true(y->dims[0] == x->dims[1] && y->dims[1] == x->dims[0] && expr_is(y->dims[2], 3));
    weir_graph_free(g);
}

/* ---- External data ------------------------------------------------------------------------ */

static const float stored[] = {5, 10, 20};

static message entry(const char *key, const char *value)
{
    return value ? bytes_field(13, JOIN(text_field(1, key), text_field(2, value))) : none;
}

/* Saves y = x + w, where w is two external floats. */
static void save_external(const char *path, const char *location, const char *offset,
                          const char *length)
{
    message w = JOIN(tensor_header("w", WEIR_F32, "2"), entry("location", location),
                     entry("offset", offset), entry("length", length), integer_field(14, 1));
    message file = model_with(JOIN(bytes_field(5, w), node("Add", "x w", "y")));
    folder_write(path, file.bytes, file.size);
}

TEST(external_data_stays_inside_its_file_and_folder)
{
    char absolute[4096];
    folder_write("outside.bin", stored, sizeof stored);
    folder_write("m2/w.bin", stored, sizeof stored);
    folder_write("m/sub/w..bin", stored, sizeof stored);
    folder_write("m/pointer", "version https://git-lfs.github.com/spec/v1", 42);
    assert_non_null(realpath("m/sub/w..bin", absolute));
    assert_int_equal(symlink("../outside.bin", "m/link") | symlink("../m2", "m/sibling") |
                         symlink("sub/w..bin", "m/inner") | mkfifo("m/pipe", 0600),
                     0);

    weir_graph *g;
    save_external("m/model.onnx", "sub/w..bin", "4", "8");
    ASSERT_OK(weir_import("m/model.onnx", &g));
    expect_result(g, 11, 22);
    save_external("m/model.onnx", "./inner", NULL, NULL);
    ASSERT_OK(weir_import("m/model.onnx", &g));
    expect_result(g, 6, 12);

    const struct {
        const char *location, *offset, *length, *words;
    } cases[] = {
        {"../outside.bin", .words = "outside the model's folder"},
        {"sub/../../outside.bin", .words = "outside the model's folder"},
        {absolute, .words = "outside the model's folder"},
        {"link", .words = "outside the model's folder"},
        {"sibling/w.bin", .words = "outside the model's folder"},
        {"pipe", .words = "not a regular file"},
        {"pointer", .words = "Git LFS pointer"},
        {NULL, .words = "names no file"},
        {"inner", "5",
         .words = "it has 12 bytes, but the tensor needs 8 from byte 5\n  in tensor \"w\""},
        {"inner", "-4", .words = "is not a size"},
        {"inner", "18446744073709551612", .words = "is not a size"},
        {"inner", "0", "12", "call for 8 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        save_external("m/model.onnx", cases[i].location, cases[i].offset, cases[i].length);
        ASSERT_FAILS(weir_import("m/model.onnx", &g), WEIR_BAD_FILE, cases[i].words);
    }
    save_external("m/model.onnx", "absent.bin", NULL, NULL);
    ASSERT_FAILS(weir_import("m/model.onnx", &g), WEIR_SYSTEM_ERROR, "m/absent.bin");
}

TEST(a_hugging_face_snapshot_links_into_its_blobs)
{
    save_external("blobs/1", "model.data", NULL, NULL);
    save_external("snapshot/copy.onnx", "model.data", NULL, NULL);
    folder_write("blobs/2", stored, sizeof stored);
    assert_int_equal(symlink("../blobs/1", "snapshot/model.onnx") |
                         symlink("../blobs/2", "snapshot/model.data"),
                     0);
    weir_graph *g;
    ASSERT_OK(weir_import("snapshot/model.onnx", &g));
    expect_result(g, 6, 12);
    ASSERT_FAILS(weir_import("snapshot/copy.onnx", &g), WEIR_BAD_FILE,
                 "outside the model's folder");
}

/* ---- Models in memory --------------------------------------------------------------------- */

TEST(a_model_in_memory_has_metadata_but_no_folder)
{
    message property = bytes_field(14, JOIN(text_field(1, "version"), text_field(2, "%s")));
    message file = JOIN(model_with(JOIN(node("Neg", "x", "y"), text_field(2, "net"))), property,
                        text_field(2, "maker"), integer_field(5, -7));
    static const char *const expected[][2] = {
        {"producer", "maker"}, {"version", "-7"}, {"graph_name", "net"}, {"custom.version", "%s"}};
    weir_graph *g;
    const char *value;
    ASSERT_OK(weir_import_memory(file.bytes, file.size, &g));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_string_equal(weir_graph_metadata(g, i, &value), expected[i][0]);
        assert_string_equal(value, expected[i][1]);
    }
    assert_null(weir_graph_metadata(g, COUNT_OF(expected), &value));
    expect_result(g, -1, -2);

    folder_write("w", (float[]){1}, sizeof(float));
    message location = bytes_field(13, JOIN(text_field(1, "location"), text_field(2, "w")));
    message weight = JOIN(tensor_header("w", WEIR_F32, "1"), location, integer_field(14, 1));
    file = model_with(JOIN(bytes_field(5, weight), node("Add", "x w", "y")));
    ASSERT_FAILS(weir_import_memory(file.bytes, file.size, &g), WEIR_UNSUPPORTED, "by its path");
    ASSERT_FAILS(weir_import_memory(NULL, 0, &g), WEIR_BAD_FILE, "empty");
    ASSERT_FAILS(weir_import_memory(NULL, 1, &g), WEIR_INVALID_ARGUMENT, "bytes is NULL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(a_model_cut_anywhere_is_refused),
        TEST_IN_FOLDER(a_mutated_model_is_refused_or_is_a_valid_graph),
        TEST_IN_FOLDER(foreign_files_are_named),
        TEST_IN_FOLDER(faulty_graphs_name_the_value_and_the_node),
        TEST_IN_FOLDER(all_unsupported_operators_are_listed_at_once),
        TEST_IN_FOLDER(a_long_chain_loads_in_reverse_order),
        TEST_IN_FOLDER(functions_cannot_recur_or_explode),
        TEST_IN_FOLDER(only_the_first_two_ir_versions_imply_an_opset),
        TEST_IN_FOLDER(the_default_domain_may_be_spelled_out),
        TEST_IN_FOLDER(sizes_without_names_are_distinct),
        TEST_IN_FOLDER(shape_arithmetic_leaves_only_a_reshape),
        TEST_IN_FOLDER(external_data_stays_inside_its_file_and_folder),
        TEST_IN_FOLDER(a_hugging_face_snapshot_links_into_its_blobs),
        TEST_IN_FOLDER(a_model_in_memory_has_metadata_but_no_folder),
    };
    return cmocka_run_group_tests(tests, NULL, writer_clear);
}
