"""ONNX's own backend tests: each one passes, or is refused for a reason that is listed here."""

import re
from pathlib import Path

import onnx
from model_folders import failures, save_folder
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
FOLDERS = sorted(path.parent for path in DATA.glob("*/*/model.onnx"))

LEFT_OUT = re.compile(
    r"Sequence|Optional|Random|Bernoulli|String|Regex|TfIdf|ImageDecoder|TopK|Unique|Det\b"
    r"|NonMaxSuppression|DeformConv|MelWeightMatrix|Scan \(ai.onnx, opset 8|ai\.onnx\.(ml|preview)"
)
REFUSALS = re.compile(
    r"element type (string|float[48]\w+|u?int[24]) is not supported"
    r"|only tensors are supported"
    r'|"(axes|axis|steps|block_shape)" must be a constant'
    r'|"antialias" needs a fixed scale'
    r'|"qk_matmul_output_mode" is supported only as|"softcap" is not supported together'
    r"|random dropout is not supported"
    r"|in one branch and .* in the other"
)

# Their expected values wrap around, where the specification and ONNX Runtime saturate.
WRONGLY_EXPECTED = re.compile(r"test_qlinearmatmul_.D_int8")


def is_refusal(message):
    if "unsupported operator" in message:
        operators = re.findall(r"^ +(\w+ \(.*?\)): \d+ node", message, re.MULTILINE)
        return operators and all(LEFT_OUT.search(operator) for operator in operators)
    return REFUSALS.search(message)


def judge(folders):
    """Returns how many of them pass."""
    folders = [folder for folder in folders if not WRONGLY_EXPECTED.match(folder.name)]
    failed = failures(folders, "--rtol", "1e-3", "--atol", "1e-6")
    assert {name: why for name, why in failed.items() if not is_refusal(why)} == {}
    return len(folders) - len(failed)


def test_as_they_are():
    assert judge(FOLDERS) >= 1340


def with_fixed_lists_and_open_sizes(source, target):
    """Makes constants of the short operands, as exports have them, and symbols of the first input's
    sizes. False if the test is not one of plain tensors."""
    model = onnx.load(source / "model.onnx")
    graph = model.graph
    if not all(port.type.HasField("tensor_type") for port in [*graph.input, *graph.output]):
        return False
    inputs, outputs = (
        [
            numpy_helper.to_array(onnx.load_tensor(path))
            for path in sorted(source.glob(f"test_data_set_0/{kind}_*.pb"))
        ]
        for kind in ("input", "output")
    )
    if not 0 < len(inputs) <= 10:
        return False
    fed = inputs[:1]
    for port, array in zip(graph.input[1:], inputs[1:], strict=True):
        if array.ndim <= 1 and array.size <= 8:
            graph.initializer.append(numpy_helper.from_array(array, port.name))
        else:
            fed.append(array)
    for axis, dim in enumerate(graph.input[0].type.tensor_type.shape.dim):
        dim.dim_param = f"size{axis}"
    save_folder(target, model, [(fed, outputs)])
    return True


def test_with_fixed_lists_and_open_sizes(tmp_path):
    changed = [
        tmp_path / folder.name
        for folder in FOLDERS
        if folder.parent.name == "node"
        and not re.search("expanded|test_cast|constantofshape", folder.name)
        and with_fixed_lists_and_open_sizes(folder, tmp_path / folder.name)
    ]
    assert judge(changed) >= 900
