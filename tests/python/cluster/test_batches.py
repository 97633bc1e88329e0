"""What a worker does with one batch, and which files it is sent. None of this starts Ray."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import weir
from weir._model import Recipe
from weir.ray._batches import run_batch
from weir.ray._model_files import gather
from weir.ray._node_folder import add_file, node_folder

X = np.arange(21, dtype=np.float32).reshape(7, 3)


def program(text):
    return weir.compile(f"weir 1 {text}".encode())


def ragged(*cells):
    column = np.empty(len(cells), object)
    for row, cell in enumerate(cells):
        column[row] = cell
    return column


@pytest.mark.parametrize("size", ["n", 1, 3, 7, 16])
def test_a_fixed_batch_size_serves_any_number_of_rows(size):
    negate = program(f"input x: f32[{size}, 3] output y = neg(x)")
    results = run_batch(negate, {"name": np.array([*"abcdefg"]), "x": X}, None)
    assert [*results] == ["name", "y"] and np.array_equal(results["y"], -X)


def test_rows_of_different_shapes_are_not_padded():
    cells = X[0], X[1, :1], X[2], X[3, :2]
    both = program("input x: f32[n, m] output y = neg(x), least = reduce(x, min, [1])")
    results = run_batch(both, {"x": ragged(*cells)}, None)
    assert [y.tolist() for y in results["y"]] == [(-x).tolist() for x in cells]
    assert results["least"].dtype == np.float32 and results["least"].ravel().tolist() == [
        0,
        3,
        6,
        9,
    ]


def test_lists_of_lists_are_tensors():
    negate = program("input x: f32[n, 2, 3] output y = neg(x)")
    column = ragged(ragged(X[0], X[1]), ragged(X[2], X[3]))
    assert np.array_equal(run_batch(negate, {"x": column}, None)["y"], -X[:4].reshape(2, 2, 3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input z: f32[n, 3] output y = z", r"input 'z' has no column; the dataset's are \('x',\)"),
        ("input x: f32 output y = x", "input 'x' has no axis for the rows"),
        ("input x: f64[n, 3] output y = x", r'input "x" is f32\[7, 3\], but must be f64'),
        ("input x: f32[n, 3] output y = reduce(x, add, [0])", "output 'y' .* each of 7 rows"),
    ],
)
def test_a_model_that_does_not_fit_the_rows_is_refused(text, message):
    with pytest.raises(weir.InvalidArgumentError, match=message):
        run_batch(program(text), {"x": X}, None)


def external(name, location):
    tensor = onnx.numpy_helper.from_array(X, name)
    Path("m", location).write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    return tensor


def test_external_data_is_found_in_any_graph_but_only_in_the_models_folder():
    Path("m/deep").mkdir(parents=True)
    Path("m/link").symlink_to("../private")
    Path("m/unrelated").touch()
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 20]>
        m (bool c) => (float[7, 3] y) {
            y = If<then_branch = a () => (float[7, 3] p) { p = Constant<value = float {0}>() },
                   else_branch = b () => (float[7, 3] q) { q = Identity(w) }>(c)
        }""")
    constant = model.graph.node[0].attribute[0].g.node[0].attribute[0].t
    constant.CopyFrom(external("", "deep/constant"))
    places = {"w": "w", "linked": "link", "climbing": "../private"}
    model.graph.initializer.extend(external(*pair) for pair in places.items())
    Path("m/m.onnx").write_bytes(model.SerializeToString())
    recipe, files = gather(Recipe("m/m.onnx"))
    assert sorted(files) == ["model/deep/constant", "model/m.onnx", "model/w"]
    assert recipe.source == "model/m.onnx" and files["model/w"].tobytes() == X.tobytes()


def test_an_mxnet_model_takes_the_parameters_that_the_importer_would():
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("data", "w")]
    nodes.append({"op": "broadcast_mul", "name": "y", "inputs": [[0, 0, 0], [1, 0, 0]]})
    Path("n-symbol.json").write_text(json.dumps({"nodes": nodes, "heads": [[2, 0, 0]]}))
    for name, w in {"n": 1, "n-0009": 2, "n-10": 3, "nn-0011": 4}.items():
        weir.save_checkpoint(f"{name}.params", {"arg:w": np.float32([[w]])}).result()
    assert weir.compile("n-symbol.json").run(np.float32([[1]]))[0] == 3
    for given, taken in ("", "n-10.params"), ("n.params", "n.params"):
        recipe, files = gather(Recipe("n-symbol.json", params=given))
        assert [*files] == [recipe.source, recipe.params]
        assert files[recipe.params].tobytes() == Path(taken).read_bytes()


def test_a_nodes_folder_is_filled_once_and_goes_with_its_last_user(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with node_folder("shared") as first:
        with node_folder("shared") as second:
            add_file(second, "a/b", lambda: X)
        add_file(first, "a/b", lambda: -X)
        assert Path("shared/a/b").read_bytes() == X.tobytes()
    assert not Path("shared").exists()
