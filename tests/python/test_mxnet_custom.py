"""An MXNet symbol's `Custom` node, served by a Python function."""

import json

import numpy as np

import weir


def test_a_custom_node_gets_its_attributes_as_text(tmp_path):
    @weir.operator("mxnet", "shifted", shape=lambda x, **_: [x, x])
    def shifted(x, by):
        return x + float(by), x - float(by)

    attributes = {"op_type": "shifted", "by": "1.5"}
    nodes = [
        {"op": "null", "name": "data", "attrs": {"__shape__": "(2, 3)"}, "inputs": []},
        {"op": "Custom", "name": "c", "attrs": attributes, "inputs": [[0, 0, 0]]},
        {"op": "elemwise_mul", "name": "y", "inputs": [[1, 0, 0], [1, 1, 0]]},
    ]
    path = tmp_path / "model-symbol.json"
    path.write_text(json.dumps({"nodes": nodes, "heads": [[2, 0, 0]]}))
    x = np.arange(20, dtype=np.float32).reshape(4, 5)
    (y,) = weir.InferenceSession(path).run(None, {"data": x})
    np.testing.assert_array_equal(y, x * x - 2.25)
