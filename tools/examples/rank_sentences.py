#!/usr/bin/env python3
"""Ranks sentences by how near they are in meaning to a query, with MiniLM under `weir run`."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

import huggingface_hub as hub
import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
BUILD = Path(__file__).resolve().parents[2] / "build"
WEIR = Path(os.environ.get("WEIR") or BUILD / "weir").resolve()
NO_MODEL = 3  # the exit status if the model cannot be fetched

QUERY = "How do I make my program run faster?"
SENTENCES = [
    "The cat slept on the windowsill all afternoon.",
    "Profile the code, then optimise its slowest loops.",
    "Knead the dough and let it rise for an hour.",
    "She trains every morning to improve her marathon time.",
    "A good compiler can speed up software a great deal.",
]


def fetch(name: str) -> str:
    cached = hub.try_to_load_from_cache(REPOSITORY, name)
    if isinstance(cached, str):
        return cached
    # This fails at once without a network, whereas a download would retry for minutes.
    hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, name))
    print(f"Fetching {name} of {REPOSITORY}", flush=True)
    return hub.hf_hub_download(REPOSITORY, name)


def embed(folder: Path, tokenizer: Tokenizer, texts: list[str]) -> NDArray[np.float64]:
    """A unit vector for each text: the direction of the mean of its tokens' states."""
    tokenizer.enable_padding()
    rows = tokenizer.encode_batch(texts)
    ids = np.array([row.ids for row in rows], np.int64)
    mask = np.array([row.attention_mask for row in rows], np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    np.savez(folder / "in.npz", allow_pickle=False, **inputs)
    command = ["run", "model.onnx", "--inputs", "in.npz", "--outputs", "out.npz"]
    print("\n$ weir", *command, flush=True)
    if subprocess.call([WEIR, *command], cwd=folder):
        sys.exit(1)
    states = np.load(folder / "out.npz")["last_hidden_state"]
    sums = (states * mask[..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    options = parser.parse_args()
    try:
        vocabulary, model = fetch("tokenizer.json"), fetch("onnx/model.onnx")
    except Exception as error:  # the client passes on the errors of its HTTP library
        reason = str(error).partition("\n")[0] or type(error).__name__
        print(f"Cannot get {REPOSITORY} from the model hub: {reason}")
        return NO_MODEL

    folder = BUILD / "demo"  # which keeps the model and its inputs, to try other commands on
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").unlink(missing_ok=True)
    (folder / "model.onnx").symlink_to(Path(model).absolute())
    vectors = embed(folder, Tokenizer.from_file(vocabulary), [options.query, *options.sentences])
    print(f'\nSimilarity to "{options.query}":\n')
    similarities = vectors[1:] @ vectors[0]
    for similarity, sentence in sorted(zip(similarities, options.sentences, strict=True))[::-1]:
        print(f"  {similarity:6.3f}  {sentence}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
