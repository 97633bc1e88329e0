"""The instance that Weir starts, on which the examples of docs/ray.md run."""

import ipaddress
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import psutil
import pytest
import ray.data

import weir

NEGATE = b"weir 1 input x: f32[n] output y = neg(x)"


def test_ray_is_imported_only_on_use():
    script = (
        "import sys, weir; assert 'ray' not in sys.modules; sys.modules['ray'] = None; weir.ray"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'weir.ray needs Ray: pip install "weir-graph[ray]"' in result.stderr


def is_loopback(address):
    address = ipaddress.ip_address(address.ip)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def settings():
    variables = {k: v for k, v in os.environ.items() if re.match("RAY_(USAGE|ENABLE)", k)}
    return variables, signal.getsignal(signal.SIGTERM)


def run_the_guide():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 20]>
        m (float[batch, 16] x) => (float[batch, 4] y) { y = MatMul(x, w) }""")
    weights = np.random.default_rng(0).standard_normal((16, 4), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, "model.onnx")
    guide = (Path(__file__).parents[3] / "docs/ray.md").read_text()
    snippets = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    assert snippets
    exec("\n".join(snippets), {"__name__": "__main__"})


def check_refusals():
    rows = ray.data.from_items([{"x": 1.0}])
    for options, message in [
        ({"threads": 3}, "1 x 3 CPU is needed, but the local Ray instance has 2"),
        ({"resources": {"rare": 1}}, "1 x 1 rare is needed"),
        ({"resources": {"CPU": 1}}, "set by `threads`"),
        ({"batch_size": 0}, "batch_size must be an integer from 1 up, not 0"),
        ({"workers": 1.5}, "workers must be an integer"),
        ({"device": "cuda:1"}, "Ray chooses the GPUs"),
        ({"outputs": ["z"]}, "the model has no output 'z'"),
    ]:
        with pytest.raises(weir.InvalidArgumentError, match=message):
            weir.ray.infer(rows, NEGATE, **options)
    with pytest.raises(weir.NotFoundError):
        weir.ray.infer(rows, "absent.onnx")
    with pytest.raises(weir.InvalidArgumentError, match="already initialised"):
        weir.ray.init("local")


def test_it_runs_the_guide_keeps_to_loopback_and_leaves_nothing_behind():
    before = settings()
    weir.ray.init(num_cpus=2, object_store_memory=100 << 20)
    try:
        run_the_guide()
        check_refusals()
        processes, addresses = psutil.Process().children(recursive=True), []
        for process in processes:
            try:
                assert not any(word.endswith("/dashboard.py") for word in process.cmdline())
                addresses += [a for c in process.net_connections() for a in (c.laddr, c.raddr) if a]
            except psutil.NoSuchProcess:
                pass
        assert addresses and all(map(is_loopback, addresses))
    finally:
        weir.ray.shutdown()
    assert settings() == before
    _, left = psutil.wait_procs(processes, timeout=30)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []
