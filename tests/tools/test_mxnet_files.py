"""MXNet's files as the command meets them: old and odd forms, and bad ones."""

import struct
from pathlib import Path

import numpy as np
import pytest

from command import LFS_POINTER, assert_same, noise, refused, run, weir
from mxnet_files import FILE, node, save_params, save_symbol, variables

W, B, X = noise(2, 3, seed=1), noise(2, seed=2), noise(4, 3)


def save_dense(*more, **attributes):
    dense = node("FullyConnected", "fc", 0, 1, 2, **{"num_hidden": "2", **attributes})
    save_symbol(*variables("data", "w", "b"), dense, *more)
    save_params({"arg:w": W, "arg:b": B})


def predict(x=X, *flags):
    np.save("x.npy", x)
    (y,) = run(FILE, "--input", "data=x.npy", *flags).values()
    return y


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6, strict=True)


def refuses(*phrases):
    refused(f"compile {FILE} -o m.weir", *phrases)


@pytest.mark.parametrize("version", [0, 1, 2])
def test_the_latest_epoch_is_taken_unless_a_file_is_named(version):
    save_dense()
    save_params({"w": 2 * W, "b": B}, "m-0009.params", version)
    save_params({"arg:w": 3 * W, "aux:b": B}, "m-10000.params", version)
    save_params({}, "m-large-20000.params")
    assert_close(predict(), X @ (3 * W).T + B)
    assert_close(predict(X, "--params", "m-0009.params"), X @ (2 * W).T + B)


def test_a_symbol_of_version_0_8_gains_its_statistics_and_loses_its_label():
    def old(op, name, *inputs, **param):
        entries = [[i, 0] for i in inputs]
        return {"op": op, "name": name, "param": param, "attr": {"lr_mult": "2"}, "inputs": entries}

    names = [old("null", name) for name in ("data", "gamma", "beta", "label")]
    norm = old("BatchNorm", "bn", 0, 1, 2, eps="0.5")
    save_symbol(*names, norm, old("LinearRegressionOutput", "y", 4, 3))
    beta, mean, variance = X[0], X[1], np.abs(X[2])
    save_params({"gamma": X[3], "beta": beta, "bn_moving_mean": mean, "bn_moving_var": variance})
    assert_close(predict(), (X - mean) / np.sqrt(variance + 0.5) + beta)


@pytest.mark.parametrize("text", ["(3L, -1L)", "[3,-1]", " ( 3 , -1, ) ", "3, -1", "(3.0, -1)"])
def test_tuples_are_read_as_any_binding_prints_them(text):
    save_symbol(*variables("data"), node("Reshape", "y", 0, shape=text, reverse="None"))
    assert_same(predict(), X.reshape(3, -1))


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n\t " + text.replace(" ", "\t") + "\r\n\r\n",
        lambda text: "".join(text.split()),
    ],
)
def test_spacing_and_a_bom_change_nothing(respell):
    save_dense()
    Path(FILE).write_bytes(respell(Path(FILE).read_text()).encode())
    assert_close(predict(), X @ W.T + B)


def test_a_sparse_weight_is_expanded():
    save_symbol(*variables("data", "w"), node("broadcast_mul", "y", 0, 1))
    head = struct.pack("<QQQIi", 0x112, 0, 1, 0xF993FAC9, 1)
    shapes = struct.pack("<iqqiqqiii", 2, 1, 3, 2, 4, 3, 1, 0, 0) + struct.pack("<iiq", 6, 1, 1)
    rest = struct.pack("<qQQ", 2, 1, 1) + b"w"
    Path("m.params").write_bytes(head + shapes + W[0].tobytes() + rest)
    assert_close(predict(), X * W[0] * np.float32([[0], [0], [1], [0]]))


def test_a_run_takes_any_rank_that_mxnet_would():
    save_dense()
    assert_close(predict(X.reshape(4, 1, 3, 1)), X @ W.T + B)


def test_an_ambiguous_rank_is_asked_for():
    save_dense(flatten="False")
    refuses('input "data"', "several ranks", "--shape data=")
    assert_close(predict(X[None]), X[None] @ W.T + B)
    weir("compile", FILE, "-o", "m.weir", "--shape", "data=n,t,3")
    np.save("x.npy", X[None])
    assert_close(run("m.weir", "--input", "data=x.npy")["fc_output"], X[None] @ W.T + B)


def test_unknown_operators_are_refused_together():
    custom = node("Custom", "c", 2, op_type="mine")
    unused = node("Unused", "u", 0)
    save_symbol(*variables("x"), node("Odd", "a", 0), node("Odd", "b", 1), unused, custom)
    refuses("2 unsupported operators", 'Odd (MXNet): 2 nodes, such as "a"', "Custom mine")


@pytest.mark.parametrize(
    ("op", "attributes", "phrase"),
    [
        ("Activation", {"act_type": "swirl"}, '"act_type" is "swirl"'),
        ("Activation", {}, '"act_type" is missing'),
        ("relu", {"strength": "2"}, '"strength" is not supported'),
        ("Dropout", {"mode": "always"}, "random dropout"),
        ("Reshape", {"shape": "(2, x)"}, '"shape" is "(2, x)"'),
        ("Reshape", {"shape": "(2, 1"}, '"shape" is "(2, 1"'),
        ("Reshape", {"shape": "(-1, -1)"}, "cannot hold -1"),
        ("Reshape", {"shape": "(-4, 2)"}, "two sizes"),
        ("Reshape", {"shape": str((1,) * 17)}, "the limit is 16"),
        ("tile", {"reps": "(1e30, 1)"}, '"reps"'),
        ("SliceChannel", {"num_outputs": "2000000000"}, "axis 1 has size 2"),
        ("sum", {"keepdims": "maybe"}, "True or False"),
        ("Pooling", {"kernel": "(2, 2)"}, "must have rank 4"),
        ("elemwise_add", {}, "cannot take 1 inputs"),
    ],
)
def test_a_bad_node_is_named(op, attributes, phrase):
    save_dense(node(op, "culprit", 3, **attributes))
    refuses(phrase, f'node "culprit" ({op})')


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('{"nodes": [\n  {"op" "null"}', "line 2, column 9"),
        ('{"nodes": [', "cut short"),
        ('{"nodes": []} []', "more after the symbol"),
        ('{"nodes": ' + "[" * 100_000, "nesting too deep"),
        ('{"architectures": []}', "not an MXNet symbol"),
        ('{"nodes": [], "heads": []}', "no outputs"),
        ('{"nodes": [7]}', '"op" must be a JSON string'),
        ('{"nodes": [{"op": "relu", "name": "", "inputs": [[0, 0]]}]}', "only 0 come before"),
        ('{"nodes": [], "heads": [[-1, 0]]}', "is not [node, output, version]"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_symbol_is_explained(text, phrase):
    Path(FILE).write_text(text)
    refuses(phrase, FILE)


def test_missing_and_bad_weights_are_explained():
    save_dense()
    refused("run m-0000.params", "name the -symbol.json")
    whole = Path("m-0000.params").read_bytes()
    for contents, phrase in [(whole[:70], "at byte 64"), (LFS_POINTER, "git lfs pull")]:
        Path("m-0000.params").write_bytes(contents)
        refuses(phrase, "m-0000.params")
    save_params({"w": W})
    refuses('1 weight is missing: "b"', "m-0000.params lacks them")
    save_params({"0.weight": W})
    refuses('such as "0.weight"', "save_parameters")
    save_params({"w": W.T.copy(), "b": B})
    refuses("the weight has size 3 along axis 0, but must have 2", '"fc"')
    Path("m-0000.params").unlink()
    refuses('2 weights are missing: "w", "b"', "there is no m-0000.params", "--params")
