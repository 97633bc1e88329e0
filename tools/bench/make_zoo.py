#!/usr/bin/env python3
"""Write the model zoo in the ONNX backend-test layout.

usage: make_zoo.py OUT_DIR [NAME...]

Each model becomes OUT_DIR/NAME/model.onnx (one file, weights inside) and
OUT_DIR/NAME/test_data_set_N/{input,output}_K.pb. Weights and inputs are seeded and
nothing is downloaded. Expected outputs come from PyTorch; ONNX Runtime must reproduce
them, or the exit status is 1. Expected outputs belong to the model.onnx written with
them: other library versions may give another graph and other weights.

A float output passes if max|got - expected| <= 1e-4 * max|expected|; others must be equal.

Needs: torch torchvision transformers onnx onnxscript onnxruntime
"""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import transformers as hf
from torch import Tensor, nn
from torchvision import models as tv

TOLERANCE = 1e-4
Axes = dict[int, str]  # dynamic axis -> its symbolic name
NHW: Axes = {0: "batch", 2: "height", 3: "width"}
BATCH: Axes = {0: "batch"}
TOKENS: Axes = {0: "batch", 1: "seq"}


@dataclass
class Case:
    """A model, its data sets, and the way it is exported."""

    model: nn.Module
    inputs: dict[str, Axes]
    outputs: list[str]
    data: list[tuple[Tensor, ...]]
    dynamo: bool  # torch.export-based exporter, else the TorchScript one
    opset: int
    example: tuple[Tensor, ...] = ()  # traced for export; default: data[0]
    output_axes: dict[str, Axes] = field(default_factory=dict)  # TorchScript only
    fold: bool = True  # False keeps BatchNormalization nodes in the graph


class Call(nn.Module):
    """Gives a model a forward that takes and returns plain tensors."""

    def __init__(self, net: nn.Module, fn: Callable[..., object]) -> None:
        super().__init__()
        self.net, self.fn = net, fn

    def forward(self, *args: Tensor) -> object:
        return self.fn(self.net, *args)


@torch.no_grad()
def randomise(model: nn.Module, calibration: Tensor | None = None) -> nn.Module:
    """Redraw all parameters so that none is a no-op and activations stay near unit scale.

    BatchNorm statistics are measured on `calibration` and then perturbed.
    """
    for name, p in model.named_parameters():
        if p.squeeze().ndim > 1 or p.ndim == 2:
            p.normal_(0, p[0].numel() ** -0.5)
        elif "bias" in name:
            p.normal_(0, 0.1)
        else:
            p.uniform_(0.5, 1.0)
    model.eval()
    norms = [m for m in model.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
    for m in norms:
        m.bias.add_(0.5)  # fewer dead units: deep stacks amplify rounding less
        m.train().momentum = 1.0
    if norms:
        model(calibration)
    for m in norms:
        m.running_mean.add_(0.1 * m.running_var.sqrt() * torch.randn_like(m.running_mean))
        m.running_var.mul_(torch.empty_like(m.running_var).uniform_(0.9, 1.2))
    return model.eval()


def images(n: int, h: int, w: int) -> Tensor:
    """Noise over coarse blobs, so that different images give different pooled features."""
    blobs = nn.functional.interpolate(torch.randn(n, 3, 4, 4), (h, w), mode="bilinear")
    return blobs + 0.5 * torch.randn(n, 3, h, w)


def tokens(batch: int, seq: int, vocab: int) -> tuple[Tensor, Tensor]:
    """Token ids and a right-padding mask; every row, the first included, has padding."""
    lengths = torch.randint(seq // 2, seq, (batch, 1))
    mask = (torch.arange(seq) < lengths).long()
    return torch.randint(1, vocab, (batch, seq)) * mask, mask


def classifier(
    net: nn.Module,
    dynamo: bool,
    opset: int,
    axes: Axes | None = None,
    sizes: tuple[tuple[int, int, int], ...] = ((1, 224, 224),),
) -> Case:
    """An image model with one output; `sizes` are (batch, height, width)."""
    data = [(images(*size),) for size in sizes]
    return Case(
        randomise(net, images(8, 128, 128)),
        {"image": axes or {}},
        ["logits"],
        data,
        dynamo,
        opset,
        data[-1],
        {"logits": BATCH} if axes else {},
    )


def minilm() -> Case:
    config = hf.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )

    def run(net: nn.Module, ids: Tensor, mask: Tensor, types: Tensor) -> tuple[Tensor, Tensor]:
        out = net(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return out.last_hidden_state, out.pooler_output

    data = [
        (*tokens(b, s, config.vocab_size), torch.randint(2, (b, s)))
        for b, s in [(1, 128), (8, 32), (3, 17)]
    ]
    inputs = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], TOKENS)
    return Case(
        Call(randomise(hf.BertModel(config)), run),
        inputs,
        ["last_hidden_state", "pooler_output"],
        data,
        True,
        18,
        data[2],
    )


def vit() -> Case:
    config = hf.ViTConfig(
        hidden_size=384,
        num_hidden_layers=12,
        num_attention_heads=6,
        intermediate_size=1536,
        num_labels=1000,
    )
    net = Call(hf.ViTForImageClassification(config), lambda net, x: net(x).logits)
    return classifier(net, dynamo=False, opset=17)


def decoder(net: nn.Module, layers: int, heads: int, width: int, opset: int) -> Case:
    """A causal LM with a KV cache of `heads` x `width`: prefill 64, then decode one token."""

    def run(
        net: nn.Module, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor
    ) -> tuple[Tensor, ...]:
        cache = hf.DynamicCache()
        for i in range(layers):
            cache.update(past[2 * i], past[2 * i + 1], i)
        out = net(
            input_ids=ids,
            attention_mask=mask,
            position_ids=positions,
            past_key_values=cache,
            use_cache=True,
        )
        return out.logits, *(t for c in out.past_key_values.layers for t in (c.keys, c.values))

    def step(batch: int, seq: int, past: list[Tensor]) -> tuple[Tensor, ...]:
        seen = past[0].shape[2]
        return (
            torch.randint(net.config.vocab_size, (batch, seq)),
            torch.ones(batch, seen + seq, dtype=torch.long),
            torch.arange(seen, seen + seq).repeat(batch, 1),
            *past,
        )

    def noise(batch: int, seen: int) -> list[Tensor]:
        return [torch.randn(batch, heads, seen, width) for _ in range(2 * layers)]

    model = Call(net, run).eval()
    prefill = step(1, 64, noise(1, 0))
    with torch.no_grad():
        decode = step(1, 1, list(model(*prefill)[1:]))
    slots = [f"{i}.{kind}" for i in range(layers) for kind in ("key", "value")]
    inputs = {
        "input_ids": TOKENS,
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": TOKENS,
        **{f"past.{s}": {0: "batch", 2: "past"} for s in slots},
    }
    return Case(
        model,
        inputs,
        ["logits", *(f"present.{s}" for s in slots)],
        [prefill, decode],
        True,
        opset,
        step(2, 3, noise(2, 5)),
    )


def gpt2() -> Case:
    net = randomise(hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=6)))
    return decoder(net, layers=6, heads=12, width=64, opset=18)


def mlp() -> Case:
    net = nn.Sequential(
        nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)
    )
    return Case(randomise(net), {"x": {}}, ["y"], [(torch.randn(1, 32),)], False, 13)


def lstm() -> Case:
    def run(net: nn.Module, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        y, (h, c) = net(x)
        return y, h, c

    net = randomise(nn.LSTM(128, 256, num_layers=2))
    data = [(torch.randn(seq, 1, 128),) for seq in (100, 7)]
    return Case(
        Call(net, run),
        {"x": {0: "seq"}},
        ["y", "h", "c"],
        data,
        False,
        14,
        output_axes={"y": {0: "seq"}},
    )


def chain() -> Case:
    """Memory-bound: fully fused, it reads two 16 MiB arrays once and writes one."""

    def run(net: nn.Module, x: Tensor, residual: Tensor) -> Tensor:
        h = torch.relu(x * 1.5 + 0.25) + residual
        h = net(h * torch.sigmoid(h) - 0.5 * x)
        return torch.softmax(h.clamp(-3.0, 3.0) * 0.5, dim=-1)

    data = [(torch.randn(4096, 1024), torch.randn(4096, 1024))]
    return Case(
        Call(randomise(nn.LayerNorm(1024)), run), {"x": {}, "residual": {}}, ["y"], data, True, 18
    )


ZOO: dict[str, Callable[[], Case]] = {
    "resnet18": lambda: classifier(
        tv.resnet18(), False, 17, NHW, ((1, 224, 224), (1, 368, 368), (4, 97, 131))
    ),
    "resnet50": lambda: replace(classifier(tv.resnet50(), False, 17), fold=False),
    "mobilenet_v2": lambda: classifier(tv.mobilenet_v2(), True, 20),
    "googlenet": lambda: classifier(tv.googlenet(aux_logits=False, init_weights=False), False, 13),
    "minilm": minilm,
    "vit": vit,
    "gpt2": gpt2,
    "mlp": mlp,
    "lstm": lstm,
    "chain": chain,
}


def export(case: Case, path: Path) -> None:
    example = case.example or case.data[0]
    options: dict[str, object] = {"optimize" if case.dynamo else "do_constant_folding": case.fold}
    if not case.dynamo:
        options["dynamic_axes"] = {**case.inputs, **case.output_axes}
    elif any(case.inputs.values()):
        shapes = tuple(axes or None for axes in case.inputs.values())
        options["dynamic_shapes"] = (shapes,) if isinstance(case.model, Call) else shapes
    torch.onnx.export(
        case.model.eval(),
        example,
        str(path),
        input_names=list(case.inputs),
        output_names=case.outputs,
        opset_version=case.opset,
        dynamo=case.dynamo,
        external_data=False,
        verbose=False,
        **options,
    )
    onnx.checker.check_model(path)


def error(got: np.ndarray, expected: np.ndarray) -> float:
    """Largest difference, relative to the largest expected magnitude."""
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return np.inf
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(got, expected) else np.inf
    worst = np.abs(got - expected).max() / np.abs(expected).max()
    return float(worst) if np.isfinite(worst) else np.inf


def write(case: Case, folder: Path) -> float:
    """Write one model with its data sets; return ONNX Runtime's worst error on them."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("test_data_set_*"):
        shutil.rmtree(stale)
    export(case, folder / "model.onnx")
    runtime = onnxruntime.InferenceSession(
        folder / "model.onnx", providers=["CPUExecutionProvider"]
    )
    worst = 0.0
    for n, args in enumerate(case.data):
        with torch.no_grad():
            result = case.model(*args)
        results = result if isinstance(result, tuple) else (result,)
        feed = {name: t.numpy() for name, t in zip(case.inputs, args, strict=True)}
        expected = {name: t.numpy() for name, t in zip(case.outputs, results, strict=True)}
        data_set = folder / f"test_data_set_{n}"
        data_set.mkdir()
        for kind, arrays in (("input", feed), ("output", expected)):
            for k, (name, array) in enumerate(arrays.items()):
                onnx.save_tensor(
                    onnx.numpy_helper.from_array(array, name), data_set / f"{kind}_{k}.pb"
                )
        worst = max(worst, *map(error, runtime.run(case.outputs, feed), expected.values()))
    return worst


def main(zoo: Mapping[str, Callable[[], Case]], argv: list[str]) -> int:
    if len(argv) < 2 or argv[1].startswith("-") or not set(argv[2:]) <= set(zoo):
        print(f"usage: {Path(argv[0]).name} OUT_DIR [NAME...]\nnames:", *zoo, file=sys.stderr)
        return 2
    status = 0
    for name in argv[2:] or zoo:
        torch.manual_seed(0)
        worst = write(zoo[name](), Path(argv[1]) / name)
        status |= worst > TOLERANCE
        print(f"{name}: {'FAIL' if worst > TOLERANCE else 'ok'}, error {worst:.1e}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main(ZOO, sys.argv))
