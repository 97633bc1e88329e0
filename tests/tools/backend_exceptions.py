"""Every one of ONNX's backend tests that Weir does not pass, and why."""

import re
from typing import NamedTuple


class Excuse(NamedTuple):
    tests: str
    """A pattern for their names."""
    reason: str
    refusal: str | None = None
    """A pattern for the error. Without one, the test runs and gives other values."""


EXCUSES = [
    Excuse(
        "string_|strnorm|regex_full_match|equal_string|ai_onnx_ml_label_encoder",
        "Strings are refused",
        r"\b(String\w+|RegexFullMatch) \(|element type string",
    ),
    Excuse("image_decoder", "Image decoding is refused", r"ImageDecoder \("),
    Excuse("gradient_of", "`Gradient` is refused", r"Gradient \("),
    Excuse(
        "bernoulli|training_dropout(?!_zero_ratio)",
        "They expect NumPy's random numbers; these operators are tested statistically",
    ),
    Excuse(
        "qlinearmatmul_.D_int8",
        "They expect `int8` to wrap, where the specification and ONNX Runtime saturate",
    ),
    Excuse(
        "dft_inverse(_opset19)?$",
        "They expect NumPy's rounding error of 1.9e-7, within 1e-7, where the exact result is 0",
    ),
    Excuse("adam_multiple", "Its data was made with an `epsilon` that its node does not have"),
]


def excuse_for(name):
    return next((e for e in EXCUSES if re.match(f"test_(?:{e.tests})", name)), None)
