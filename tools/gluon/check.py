"""Compares Weir with MXNet on whole networks: one compile of each, at several input sizes.

usage: tools/setup mxnet
       .cache/mxnet/bin/pip install gluoncv==0.10.5.post0 numpy==1.23.5 'opencv-python<4.10'
       .cache/mxnet/bin/python tools/gluon/check.py [--weir PATH] [MODEL...]

A MODEL is a name from NETWORKS, all of which are the default, or a symbol's file and its inputs'
shapes, as in net-symbol.json:data=1,3,224,224. Weights that have no file are seeded.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from reference import Arrays, bind, noise, save_model, save_runs, seeded_weights

TOLERANCE = 1e-3  # of an output's largest magnitude

Shapes = list[tuple[int, ...]]
OPEN: Shapes = [(2, 3, 96, 96), (1, 3, 131, 160)]
LARGE: Shapes = [(1, 3, 224, 224), (2, 3, 224, 224)]
SMALL: Shapes = [(2, 3, 96, 96), (1, 3, 96, 96)]
BARE = {"pretrained_base": False}  # Without this, GluonCV would fetch a backbone's weights.
SEGMENTS = {**BARE, "crop_size": 96, "aux": False}
NETWORKS: dict[str, tuple[Shapes, Arrays]] = {
    "resnet18_v1b": ([*OPEN, (1, 3, 224, 224)], {}),
    "resnet18_v2": (OPEN, {}),
    "resnest14": (OPEN, {}),
    "mobilenetv2_0.5": (OPEN, {}),
    "mobilenetv3_small": (OPEN, {}),
    "shufflenet_v2": (OPEN, {}),
    "squeezenet1.1": (LARGE, {}),
    "googlenet": (LARGE, {}),
    "densenet121": (LARGE, {}),
    "yolo3_darknet53_voc": ([(1, 3, 160, 160), (1, 3, 128, 224)], BARE),
    "yolo3_mobilenet1.0_coco": ([(2, 3, 160, 160), (1, 3, 320, 224), (1, 3, 200, 250)], BARE),
    "ssd_300_mobilenet0.25_voc": ([(2, 3, 300, 300), (1, 3, 320, 400)], BARE),
    "center_net_resnet18_v1b_dcnv2_voc": ([(2, 3, 128, 128), (1, 3, 160, 192)], BARE),
    "fcn_resnet50_voc": (OPEN, SEGMENTS),
    "psp_resnet50_ade": (SMALL, SEGMENTS),
    "deeplab_resnet50_ade": (SMALL, SEGMENTS),
    "simple_pose_resnet18_v1b": (OPEN, BARE),
    "r2plus1d_resnet18_kinetics400": ([(2, 3, 8, 48, 48), (1, 3, 4, 64, 80)], BARE),
    "faster_rcnn_resnet50_v1b_voc": ([(1, 3, 160, 160), (1, 3, 128, 192)], BARE),
}


def calibrated(symbol: Any, weights: Arrays, inputs: Arrays) -> Arrays:
    """Gives each norm the statistics of its input, as training would, so nothing saturates."""
    description = json.loads(symbol.tojson())
    nodes = description["nodes"]
    norms = [index for index, node in enumerate(nodes) if node["op"] == "BatchNorm"]
    if not norms:
        return weights
    for index in norms:
        nodes[index].setdefault("attrs", {})["use_global_stats"] = "False"
    description["heads"] = [nodes[index]["inputs"][0] for index in norms]
    executor = bind(mx.sym.load_json(json.dumps(description)), {**weights, **inputs})
    result = dict(weights)
    for index, output in zip(norms, executor.forward(is_train=True), strict=True):
        x = np.moveaxis(output.asnumpy(), 1, 0).reshape(output.shape[1], -1)
        mean, variance = (nodes[entry[0]]["name"] for entry in nodes[index]["inputs"][3:])
        result[mean], result[variance] = x.mean(1), x.var(1) + np.mean(x**2) / 2
    return result


def from_zoo(name: str) -> tuple[Any, Arrays, list[Arrays]]:
    from gluoncv import model_zoo

    shapes, options = NETWORKS[name]
    os.environ["MXNET_GLUON_REPO"] = "file:///nowhere/"  # No weights are ever downloaded.
    net = model_zoo.get_model(name, **options)
    outputs = net(mx.sym.var("data"))
    symbol = mx.sym.Group(list(outputs) if isinstance(outputs, list | tuple) else [outputs])
    input_sets: list[Arrays] = [{"data": noise("data", shape)} for shape in shapes]
    weights = seeded_weights(symbol, input_sets[0])
    for parameter in net.collect_params().values():
        if isinstance(parameter, mx.gluon.Constant) and parameter.name in weights:
            weights[parameter.name] = parameter.value.asnumpy()
    return symbol, calibrated(symbol, weights, input_sets[0]), input_sets


def write_files(model: str, folder: Path) -> tuple[Path, int]:
    """Returns the symbol that Weir is to read, and the number of runs."""
    if model in NETWORKS:
        symbol, weights, input_sets = from_zoo(model)
        save_model(folder, symbol, weights)
        save_runs(folder, symbol, weights, input_sets)
        return folder / "model-symbol.json", len(input_sets)

    path, *shapes = model.split(":")
    symbol, inputs = mx.sym.load(path), {}
    takes_indices = '"Embedding"' in symbol.tojson()
    for name, sizes in (shape.split("=") for shape in shapes):
        values = noise(name, [int(size) for size in sizes.split(",")])
        inputs[name] = np.floor(20 * np.abs(values) + 1) if takes_indices else values
    stored = Path(path.removesuffix("symbol.json") + "0000.params")
    if stored.exists():
        weights = {k.split(":")[-1]: x.asnumpy() for k, x in mx.nd.load(str(stored)).items()}
    else:
        weights = calibrated(symbol, seeded_weights(symbol, inputs), inputs)
        save_model(folder, symbol, weights)
        original, path = Path(path), str(folder / "model-symbol.json")
        Path(path).write_bytes(original.read_bytes())
    save_runs(folder, symbol, weights, [inputs])
    return Path(path), 1


def worst_error(weir: str, model: str, folder: Path) -> float:
    symbol, run_count = write_files(model, folder)
    program, outputs = folder / "model.weir", folder / "outputs.npz"
    subprocess.run([weir, "compile", symbol, "-o", program], check=True, stdout=subprocess.DEVNULL)
    errors = []
    for number in range(run_count):
        inputs = folder / f"inputs-{number}.npz"
        subprocess.run([weir, "run", program, "--inputs", inputs, "--outputs", outputs], check=True)
        with np.load(outputs) as got, np.load(folder / f"expected-{number}.npz") as expected:
            for name, y in expected.items():
                fits = (got[name].shape, got[name].dtype) == (y.shape, y.dtype)
                errors.append(np.abs(got[name] - y).max() / np.abs(y).max() if fits else np.inf)
    return float(np.max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--weir", default=str(Path(__file__).parents[2] / "build" / "weir"))
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the files")
    parser.add_argument("models", nargs="*", default=list(NETWORKS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    failures = 0
    for model in arguments.models:
        name = Path(model.split(":")[0]).name
        with tempfile.TemporaryDirectory() as scratch:
            folder = arguments.keep / name if arguments.keep else Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            try:
                error = worst_error(arguments.weir, model, folder)
            except subprocess.CalledProcessError:
                error = np.inf
        failures += not error <= TOLERANCE
        print(f"{'ok  ' if error <= TOLERANCE else 'FAIL'} {name}: {error:.1e}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
