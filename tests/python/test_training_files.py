"""A trainer's checkpoints and exported models, and the examples that use them."""

import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import weir
from small_network import (
    Reference,
    assert_near,
    batch,
    bits,
    first_weights,
    forward,
    network,
    noise,
)

ROOT = Path(__file__).parents[2]
WEIR = Path(os.environ.get("WEIR", ROOT / "build/weir")).resolve()
ADAM = weir.AdamW((0.8, 0.9), 1e-3, 0.1)


def advance(trainer, end):
    for step in range(trainer.steps, end):
        trainer.step(*batch(step), learning_rate=0.05)
    return trainer


def test_a_save_is_one_instant_and_resumes_to_the_same_bits():
    trainer, saves = weir.Trainer(network(dropout=0.25), optimizer=ADAM, seed=7), []
    for step in range(12):  # Nothing here waits.
        trainer.step(*batch(step), learning_rate=0.05)
        saves.append(trainer.save(f"{step}.safetensors", metadata={"epoch": str(step)}))
    resumed = weir.Trainer(network(dropout=0.25), optimizer=ADAM)
    for step, save in enumerate(saves):
        save.result()
        assert resumed.restore(f"{step}.safetensors") == {"epoch": str(step)}
        assert resumed.steps == step + 1
        assert bits(advance(resumed, 12).state) == bits(trainer.state)


def test_the_stored_checkpoint_still_opens():
    """Version 1 of the format, after three steps. Never write this file again."""
    trainer, reference = weir.Trainer(network(), optimizer=ADAM), Reference(ADAM)
    trainer.restore(Path(__file__).with_name("stored") / "trainer1.safetensors")
    assert (trainer.steps, trainer.state["weir.seed"].numpy()) == (3, 2**63 + 5)
    fixed = first_weights()["fc2.weight"], np.array([0, 2, 1, 1])
    trainer.step(*fixed, learning_rate=0.05)
    for _ in range(4):
        reference.step([fixed], 0.05)
    assert_near(trainer.weights, reference.w)


def test_a_checkpoint_that_does_not_fit_changes_nothing():
    trainer = advance(weir.Trainer(network(), optimizer=ADAM), 1)
    before, state = bits(trainer.state), weir.fetch(weir.Trainer(network(), optimizer=ADAM).state)
    other = weir.Trainer(network(), optimizer=weir.SGD(0.9)).state
    wider = state | {"fc2.bias": noise(5), "norm.mean": np.zeros(4)}
    for tensors, metadata, words in [
        (other, {}, r'(?s)"weir.mean.fc1.weight" is not in.*"weir.momentum.fc1.weight" has no'),
        (wider, {}, r'(?s)"norm.mean" is f64\[4\] in the file.*"fc2.bias" is f32\[5\] in the file'),
        (state, {"weir.trainer": "2"}, "from a later trainer"),
    ]:
        weir.save_checkpoint("bad.safetensors", tensors, metadata=metadata).result()
        with pytest.raises(weir.Error, match=words):
            trainer.restore("bad.safetensors")
        assert bits(trainer.state) == before


# ---- Exporting ----------------------------------------------------------------------------------


def assert_predicts_as(trainer, path):
    x = noise(2, 3)
    expected = forward(first_weights() | weir.fetch(trainer.weights), x)
    assert_near(onnxruntime.InferenceSession(path).run(None, {"x": x})[0], expected)


def test_an_export_changes_only_the_weights():
    model = network()
    onnx.helper.set_model_props(model, {"author": "someone"})
    first = model.graph.initializer[0]
    first.doc_string = "in a typed field"
    first.float_data.extend(first_weights()[first.name].flat)
    first.ClearField("raw_data")
    onnx.save(model, "m.onnx")
    trainer = advance(weir.Trainer("m.onnx"), 3)
    trainer.export("m.onnx")
    assert_predicts_as(trainer, "m.onnx")
    first.ClearField("float_data")
    for tensor in model.graph.initializer:
        tensor.raw_data = trainer.weights[tensor.name].numpy().tobytes()
    assert onnx.load("m.onnx") == model

    trainer.weights["fc2.bias"].assign([1, 2])
    with pytest.raises(ValueError, match=r'"fc2.bias" has become f32\[2\], but must be f32\[3\]'):
        trainer.export("m.onnx")
    assert onnx.load("m.onnx") == model


def test_external_data_follows_the_model_and_is_replaced_with_it():
    onnx.save(network(), "m.onnx", save_as_external_data=True, location="m.bin", size_threshold=48)
    os.mkdir("out")
    advance(weir.Trainer("m.onnx", trainable="fc2.*"), 1).export("out/m.onnx")
    os.remove("m.bin")
    trainer = weir.Trainer("out/m.onnx", trainable="fc2.*")
    for end in 1, 2:  # The second must copy frozen data from a file that the first removed.
        advance(trainer, end).export("out/m.onnx")
        assert_predicts_as(trainer, "out/m.onnx")
        assert len(os.listdir("out")) == 2

    files = {path: path.read_bytes() for path in Path("out").iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    advance(trainer, 3)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (4096, limits[1])
    )  # The model fits, but not its data.
    try:
        with pytest.raises(OSError, match=r"cannot write out/m\.onnx"):
            trainer.export("out/m.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == files


# ---- Examples -----------------------------------------------------------------------------------


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


def test_a_device_fine_tunes_with_the_runtime_alone():
    example = WEIR.with_name("fine_tune")
    libraries = re.findall(r"NEEDED +(libweir\w*)", output_of("objdump", "-p", example).stdout)
    assert libraries == ["libweir_rt"]
    trainer, reference = weir.Trainer(network(), optimizer=ADAM), Reference(ADAM)
    Path("step.txt").write_bytes(trainer.graph("step"))
    output_of(WEIR, "compile", "step.txt", "-o", "step.weir")
    trainer.save("state.safetensors").result()
    weir.save_checkpoint(
        "batch.safetensors", dict(zip(["x", "target"], batch(0), strict=True))
    ).result()
    done = output_of(example, "step.weir", "state.safetensors", "batch.safetensors", "5", "0.1")
    assert_near(
        np.float64(done.stdout.split()), [reference.step([batch(0)], 0.1) for _ in range(5)]
    )
    trainer.restore("state.safetensors")
    assert trainer.steps == 5
    assert_near(trainer.weights, reference.w)


KILLED = """
import os, runpy, signal, sys, weir
apply, calls = weir.Trainer.apply, iter(range(10**6))

def apply_until_killed(*arguments, **options):
    loss = apply(*arguments, **options)
    if next(calls) >= 110 and os.path.exists("broken/digits.safetensors"):
        os.kill(os.getpid(), signal.SIGKILL)
    return loss

weir.Trainer.apply = apply_until_killed
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_the_digits_example_learns_and_survives_a_kill():
    example = ROOT / "tools/examples/train_digits.py"
    whole = output_of(sys.executable, example, "whole")
    assert float(re.search(r"held-out images: ([\d.]+)%", whole.stdout)[1]) >= 97
    assert "300/300" in whole.stderr

    killed = subprocess.run(
        [sys.executable, "-c", KILLED, example, "broken"], capture_output=True, timeout=300
    )
    assert killed.returncode == -signal.SIGKILL
    resuming, *rest = output_of(sys.executable, example, "broken").stdout.splitlines()
    assert 0 < int(resuming.removeprefix("resuming after step ")) < 300
    assert rest == whole.stdout.splitlines()
    for name in "digits.onnx", "digits.safetensors":
        assert Path("broken", name).read_bytes() == Path("whole", name).read_bytes()
