"""The models, inputs and surrounding code that the manual's examples take for granted."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx

import mxnet_files
from command import ROOT, WEIR, node, noise, port, save_model

# The C around a page's fragment: what it assumes, and then a test of what it did.
FRAME = """
#include <weir/checkpoint.h>
#include <weir/model.h>
#include <weir/train.h>
#include <stdlib.h>
#include <string.h>

static void check(weir_status status) { if (status) abort(); }
weir_variable *variable(weir_dtype dtype, int rank, const int64_t *dims, void *data)
{
    weir_tensor *tensor;
    weir_variable *made;
    check(weir_tensor_wrap(dtype, rank, dims, data, &tensor));
    check(weir_variable_create(tensor, &made));
    return made;
}
float value_of(weir_variable *variable)
{
    weir_tensor *tensor;
    check(weir_variable_read(variable, -1, &tensor));
    return *(float *)weir_tensor_data(tensor);
}
#define SCALAR(x) variable(WEIR_F32, 0, NULL, (float[]){x})

int main(void)
{
    %s
#include "snippet.inc"
    %s
}
"""
FRAMES = {
    "checkpoints": (
        "weir_variable *variables[] = {SCALAR(2), SCALAR(3)};",
        """check(weir_checkpoint_load("model.safetensors", &checkpoint));
        return *(float *)weir_tensor_data(weir_checkpoint_tensor(checkpoint, 1)) != 3;""",
    ),
    "concurrency": (
        """const char *text = "weir 1 input w: f32, b: f32 output y = add(w, b)";
        weir_graph *graph;
        weir_program *step;
        check(weir_graph_parse(text, strlen(text), &graph));
        check(weir_compile(graph, NULL, &step));
        weir_variable *weights = SCALAR(1), *batch = SCALAR(2);""",
        "return status || *(float *)weir_tensor_data(result) != 2001;",
    ),
    "gradients": (
        """weir_graph *graph;
        check(weir_graph_create(&graph));
        weir_value weights = weir_input(graph, "w", WEIR_F32, 0, NULL);
        weir_value bias = weir_input(graph, "b", WEIR_F32, 0, NULL);
        weir_value loss = weir_binary(graph, WEIR_MUL, weights, bias);""",
        """weir_output(graph, "slope", gradients[0]);
        weir_program *program;
        check(weir_compile(graph, NULL, &program));
        weir_variable *inputs[] = {SCALAR(2), SCALAR(3)};
        check(weir_enqueue(NULL, program, inputs, 2, inputs, 1, NULL));
        return value_of(inputs[0]) != 3;""",
    ),
    "training": (
        """float rows[] = {1, 0, 0, 0, 1, 0};
        weir_variable *x = variable(WEIR_F32, 2, (int64_t[]){2, 3}, rows), *loss = SCALAR(9);
        weir_variable *labels = variable(WEIR_I64, 1, (int64_t[]){2}, (int64_t[]){2, 0});""",
        "return !(value_of(loss) < 0.5f);",
    ),
}

# What a page's Python has before its first block.
PRELUDES = {
    "cache": "import weir\nweir.compile('model.onnx')",
    "training": "import numpy as np\nx = np.load('in.npz')['x']\nlabels = x.argmax(1)",
}


def save_dense(inputs=16, outputs=4):
    ports = [port("x", ["batch", inputs])], [port("y", ["batch", outputs])]
    nodes = [node("MatMul", ["x", "fc.weight"], "y", name="fc")]
    save_model(nodes, *ports, {"fc.weight": noise(inputs, outputs) / 8})
    np.savez("in.npz", x=noise(64, inputs, seed=1))


def save_row_sums():
    ports = [port("x", ["batch", 3])], [port("sums", ["batch"])]
    save_model([node("MatMul", ["x", "ones"], "sums")], *ports, {"ones": np.ones(3, np.float32)})


def save_block(path="block.onnx", change=0):
    """A residual block with a pool after it. `change` is added to one weight of one filter."""
    nodes = [
        node("Conv", ["x", "w1"], "a", name="conv1", pads=[1] * 4),
        node("Relu", ["a"], "b", name="relu1"),
        node("Conv", ["b", "w2"], "c", name="conv2"),
        node("Add", ["c", "b"], "d", name="add"),
        node("Relu", ["d"], "e", name="relu2"),
        node("GlobalAveragePool", ["e"], "y", name="pool"),
    ]
    weights = {"w1": noise(32, 3, 3, 3) / 4, "w2": noise(32, 32, 1, 1) / 4}
    weights["w2"][4, 0] += change
    ports = [port("x", ["batch", 3, "height", "width"])], [port("y", ["batch", 32, 1, 1])]
    save_model(nodes, *ports, weights, path)
    np.savez("image.npz", x=noise(1, 3, 56, 56))


def save_mxnet():
    """model-symbol.json, a classifier with a hidden layer, and examples that it can learn."""
    layer = mxnet_files.node
    mxnet_files.save_symbol(
        *mxnet_files.variables("data", "fc1_weight", "fc2_weight", "softmax_label"),
        layer("FullyConnected", "fc1", 0, 1, num_hidden="32", no_bias="True"),
        layer("Activation", "relu", 4, act_type="relu"),
        layer("FullyConnected", "fc2", 5, 2, num_hidden="3", no_bias="True"),
        layer("SoftmaxOutput", "softmax", 6, 3),
    )
    Path(mxnet_files.FILE).rename("model-symbol.json")
    weights = {"arg:fc1_weight": noise(32, 4), "arg:fc2_weight": noise(3, 32, seed=1) / 8}
    mxnet_files.save_params(weights, "model-0012.params")
    data = noise(64, 1, 2, 2, seed=2)
    np.save("image.npy", data[:1])
    np.savez("examples.npz", data=data, labels=data.reshape(64, 4)[:, :3].argmax(1))


def save_refused():
    """Models that cannot be compiled, each for the reason that its name suggests."""
    texts = {
        "text": """(float[n] x) => (float[n] y) {
            [lower] a = StringNormalizer(x)
            [split] b = com.microsoft.Tokenizer(a)
            [again] y = com.microsoft.Tokenizer(b) }""",
        "sum": "(float[2, 3] x, int64[1] axes) => (float[m, n] y) { [sum] y = ReduceSum(x, axes) }",
        "huge": """(float x) => (float[m, n] y) <int64[2] shape = {4294967296, 4294967296}> {
            [grow] y = Expand(x, shape) }""",
        "blocked": """(float[2, 3] x, int64[1] axes) => (float[m, n] y, float[m, n] z) {
            [a] p = own.Swizzle(x)  [b] z = own.Swizzle(x)  [sum] y = ReduceSum(x, axes) }""",
    }
    head = '<ir_version: 8, opset_import: ["": 18, "com.microsoft": 1, "own": 1]> g '
    for name, text in texts.items():
        onnx.save(onnx.parser.parse_model(head + text), f"{name}.onnx")


def set_the_stage(page):
    """Fills the current folder for the page of this stem, and gives its environment variables."""
    models = {"c-api": save_row_sums, "training": lambda: save_dense(3, 3)}
    models.get(page, save_dense)()
    save_block("edited.onnx", change=1)
    save_block()
    save_mxnet()
    save_refused()
    shutil.copy(ROOT / "tools/examples/digits.txt", ".")
    Path("build").mkdir()
    for name in "tools", "tests":
        Path(name).symlink_to(ROOT / name)
    for name in "weir", "python", "tests":
        Path("build", name).symlink_to(WEIR.with_name(name))
    if page in FRAMES:
        Path("frame.c").write_text(FRAME % FRAMES[page])
    Path("prelude.py").write_text(PRELUDES.get(page, ""))

    variables = {"WEIR_CACHE": os.path.abspath("weir"), "WEIR_CUDA_DRIVER": "absent"}
    if page == "cuda":
        variables["WEIR_CUDA_DRIVER"] = os.path.abspath("build/tests/libstand_in_driver.so")
        variables["WEIR_NVRTC"] = os.path.abspath("build/tests/libstand_in_nvrtc.so")
    return variables
