#!/usr/bin/env python3
"""Compiles each model once, and checks all its data sets with that one program.

Prints a table of the worst error, and of CPU time on one thread beside ONNX Runtime's. Models of
make_pretrained.py whose data sets cannot tell the whole story get a further check, end to end.

Needs: onnx onnxruntime
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cases import (
    TOLERANCE,
    Array,
    DataSet,
    check_outputs,
    find_data_sets,
    find_models,
    read_data_set,
    relative_error,
)
from decoding import generate
from engines import OnnxRuntime, Setup, import_weir
from machine import DEFAULT_BUILD

Run = Callable[[list[Array]], list[Array]]

GREEDY_TOKENS = 50
TAKES = 8  # of each utterance, where they are random


@dataclass(frozen=True)
class Trial:
    ours: Run  # Weir, on the model as it was published
    theirs: Run  # ONNX Runtime, on the same
    input_sets: list[list[Array]]
    edited: Run  # ONNX Runtime, on model.onnx
    data_sets: list[DataSet]  # of model.onnx


def rms_error(got: Array, expected: Array) -> float:
    """Relative to the RMS of `expected`."""
    if got.shape != expected.shape:
        raise ValueError(f"the shape is {got.shape}, but expected {expected.shape}")
    error = float(np.linalg.norm(got - expected) / np.linalg.norm(expected))
    return error if np.isfinite(error) else np.inf


def same_tokens(trial: Trial) -> str:
    """Each engine continues the prompt greedily, from the cache that it made itself."""
    ours, theirs = (
        generate(run, trial.input_sets[0], GREEDY_TOKENS) for run in (trial.ours, trial.theirs)
    )
    if not np.array_equal(ours, theirs):
        raise ValueError("the greedy tokens differ")
    return f"the same {GREEDY_TOKENS} greedy tokens"


def same_meaning(trial: Trial) -> str:
    """Flipped roundings must matter less than the quantisation's own noise does.

    That noise is how far ONNX Runtime's result moves when a sentence gets another neighbour in
    its batch, which changes nothing but the scales.
    """
    inputs = trial.input_sets[1]
    expected = trial.theirs(inputs)[0]
    alone = [trial.theirs([x[row : row + 1] for x in inputs])[0] for row in range(len(expected))]
    noise = rms_error(np.concatenate(alone), expected)
    return within("RMS error", rms_error(trial.ours(inputs)[0], expected), noise)


def spectrogram(sound: Array) -> Array:
    frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), 512)[::128]
    return np.abs(np.fft.rfft(frames * np.hanning(512)))


def decibels_apart(a: Array, b: Array) -> float:
    silence = 1e-9
    return float(
        np.abs(20 * np.log10((spectrogram(a) + silence) / (spectrogram(b) + silence))).mean()
    )


def same_sound(trial: Trial) -> str:
    """Equal lengths, and spectrograms within twice the distance that ONNX Runtime's own moves when
    its STFT is off in the last bit. The model takes the angles of that STFT's bins, and the sign
    of an imaginary part that should be 0 turns an angle by 2 pi."""
    generator = np.random.default_rng(0)
    errors, noises = [], []
    for inputs, data in zip(trial.input_sets, trial.data_sets, strict=True):
        got, expected = trial.ours(inputs)[0], trial.theirs(inputs)[0]
        if got.shape != expected.shape:
            raise ValueError(f"{got.size} samples, but expected {expected.size}")
        errors.append(decibels_apart(got, expected))
        *others, stft = data.inputs
        rounding = np.spacing(np.abs(stft).max()) * generator.standard_normal(
            stft.shape, np.float32
        )
        noises.append(decibels_apart(trial.edited([*others, stft + rounding])[0], expected))
    return f"equal lengths, {within('dB apart', np.max(errors), 2 * max(noises))}"


def same_voice(trial: Trial) -> str:
    """With the noise scales at 0, the tolerance holds for the RMS error; the worst sample is only
    reported. With them on, the takes are alike in length and in each octave's power."""
    worst = rms = 0.0
    for ids, length, _ in trial.input_sets:
        quiet = [ids, length, np.array([0, 1, 0], np.float32)]
        got, expected = trial.ours(quiet)[0], trial.theirs(quiet)[0]
        rms = max(rms, rms_error(got, expected))
        worst = max(worst, relative_error(got, expected))

    def traits(run: Run) -> Array:
        sound = run(trial.input_sets[0])[0]
        power = (spectrogram(sound) ** 2).mean(axis=0)
        return np.log([sound.size, *np.add.reduceat(power, 2 ** np.arange(1, 8))])

    takes = np.array([[traits(run) for _ in range(TAKES)] for run in (trial.ours, trial.theirs)])
    if not takes[0].std(axis=0)[1:].all():
        raise ValueError("every take is the same")
    gap = np.abs(np.subtract(*takes.mean(axis=1))) / np.sqrt(takes.var(1, ddof=1).sum(0) / TAKES)
    return (
        f"without noise, {within('RMS error', rms, TOLERANCE)} (worst sample {worst:.1e}); "
        f"with it, {within('standard errors apart', gap.max(), 5)}"
    )


def within(what: str, value: float, bound: float) -> str:
    if not value <= bound:
        raise ValueError(f"{what} {value:.2g} exceeds {bound:.2g}")
    return f"{what} {value:.2g} of {bound:.2g} allowed"


END_TO_END: dict[str, Callable[[Trial], str]] = {
    "distilgpt2": same_tokens,
    "all-MiniLM-L6-v2.int8": same_meaning,
    "kokoro": same_sound,
    "piper": same_voice,
}


def compile_once(weir: Any, model: Path) -> Run:
    """Goes through a file, which is one program and cannot specialise."""
    with tempfile.TemporaryDirectory() as folder:
        weir.compile(model, threads=1, cache=False).save(f"{folder}/model.weir")
        program = weir.load(f"{folder}/model.weir", threads=1)
    return lambda inputs: list(program.run(*inputs))


def reference(model: Path) -> tuple[Run, int]:
    """ONNX Runtime on the model, and the number of its inputs."""
    engine = OnnxRuntime(Setup(model, threads=1))
    return engine.run, len(engine.names)


def cpu_ms(run: Run, data: DataSet) -> float:
    """The least of up to ten runs, within about half a second."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 10 and sum(times) < 0.5):
        start = time.process_time()
        run(data.inputs)
        times.append(time.process_time() - start)
    return 1e3 * min(times)


def check(weir: Any, folder: Path) -> str:
    data_sets = [read_data_set(path) for path in find_data_sets(folder)]
    if not data_sets:
        raise ValueError("it has no data set")
    start = time.process_time()
    ours = compile_once(weir, folder / "model.onnx")
    compiling = time.process_time() - start
    worst = 0.0
    for data in data_sets:
        got = ours(data.inputs)
        check_outputs(got, data.outputs, TOLERANCE)
        worst = max(worst, *map(relative_error, got, data.outputs))
    theirs, count = reference(folder / "model.onnx")
    times = " | ".join(f"{cpu_ms(run, data_sets[0]):.2f}" for run in (ours, theirs))
    note = ""
    if folder.name in END_TO_END:
        edited = theirs
        if (original := folder / "published.onnx").exists():
            ours = compile_once(weir, original)
            theirs, count = reference(original)
        input_sets = [data.inputs[:count] for data in data_sets]
        note = END_TO_END[folder.name](Trial(ours, theirs, input_sets, edited, data_sets))
    return f"{worst:.1e} | {compiling:.1f} | {times} | {note}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    parser.add_argument("--build", type=Path, default=DEFAULT_BUILD, help="Weir's build folder")
    arguments = parser.parse_args()
    models = [model for folder in arguments.folders for model in find_models(folder)]
    if not models:
        parser.error("no folder holds a model.onnx")
    weir = import_weir(arguments.build)
    print("| Model | Error | Compile, s | Weir, ms | ONNX Runtime, ms | End to end |")
    print("|---|--:|--:|--:|--:|---|")
    failures = 0
    for model in models:
        try:
            row = check(weir, model)
        except (ValueError, weir.Error) as error:
            failures += 1
            row = f"FAILED: {error}"
        print(f"| {model.name} | {row} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
