"""`weir inspect --format html`, as far as it can be judged without a browser."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from command import noise, refused, save_data_set, save_dense, weir


def data_of(html):
    found = re.findall(r'id="(\w+)-data">(.*?)</script>', html, re.S)
    return {name: json.loads(text) for name, text in found}


def test_the_page_holds_the_document_and_needs_no_other_file():
    save_dense()
    assert weir("inspect", "model.onnx", "-o", "report.html") == ""
    html = Path("report.html").read_text()
    assert html == weir("inspect", "model.onnx", "--format", "html")
    assert re.findall(r'(?:src|href)="(.*?)"', html) == ["data:,"]
    assert "Permission is hereby granted" in html

    data = data_of(html)
    assert data["model"] == json.loads(weir("inspect", "model.onnx", "--format", "json"))
    assert data["profile"] is None
    assert list(data["code"]) == ["kernel", "llvm", "assembly"]
    assert all(list(texts) == ["0"] for texts in data["code"].values())


@pytest.mark.parametrize(
    ("flags", "batch"),
    [("model", 3), ("model --assume batch=5", 5), ("model --input x=x.npy", 7), ("model.weir", 1)],
)
def test_a_profile_and_the_counts_have_the_sizes_of_the_inputs(flags, batch):
    save_dense("model/model.onnx")
    save_data_set("model/test_data_set_0", [noise(3, 16)], [])
    np.save("x.npy", noise(7, 16))
    if flags == "model.weir":
        weir("compile", "model", "-o", flags)
    data = data_of(weir("inspect", *flags.split(), "--format", "html", "--profile"))

    assert data["model"]["sizes"] == [{"name": "batch", "size": batch}]
    profile = data["profile"]
    (row,), (span,) = profile["steps"], profile["spans"]
    assert (row["step"], row["calls"], row["flops"]) == (0, 1, batch * 24 * (2 * 16 + 1))
    assert 0 < row["time"] <= profile["time"]
    assert 0 <= span["start"] < span["end"] <= profile["span_time"]
    assert len(profile["limits"]) == 4
    assert all(limit > 0 for limit in profile["limits"].values())


@pytest.mark.parametrize(
    ("flags", "phrase", "status"),
    [
        ("--profile", "--profile needs --format html", 2),
        ("-o r.html --stage fusion", "takes no --stage", 2),
        ("-o r.html --node dense", "open report.html#NAME", 2),
        ("-o r.html --input x=x.npy", "only for --profile", 2),
        ("-o r.html --profile --input x=x.npy --assume batch=2", "sets batch = 7, but", 1),
        ("-o missing/r.html --profile", "missing", 1),
    ],
)
def test_refusals(flags, phrase, status):
    save_dense()
    np.save("x.npy", noise(7, 16))
    refused(f"inspect model.onnx {flags}", phrase, status=status)
