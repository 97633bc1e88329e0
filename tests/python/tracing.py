"""Judges a traced function against the same function on NumPy arrays."""

import numpy as np

import weir

TOLERANCES = {2: 2e-3, 4: 1e-5, 8: 1e-12}


def assert_same(got, expected, context=""):
    if isinstance(expected, dict):
        assert got.keys() == expected.keys()
        for key in expected:
            assert_same(got[key], expected[key], f"{context} {key}")
    elif isinstance(expected, list | tuple):
        assert type(got) is type(expected)
        assert_same(dict(enumerate(got)), dict(enumerate(expected)), context)
    else:
        expected = np.asarray(expected)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), context
        if expected.dtype.kind == "f":
            tolerance, tiny = TOLERANCES[expected.itemsize], np.finfo(expected.dtype).tiny
            np.testing.assert_allclose(got, expected, tolerance, tiny, err_msg=context)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=context)


def check(function, *calls):
    """Each of `calls` is a tuple of arguments. One trace must serve them all."""
    traces = []
    traced = weir.jit(lambda *args: traces.append(None) or function(*args))
    for args in calls:
        with np.errstate(all="ignore"):
            expected = function(*args)
        assert_same(traced(*args), expected, f"shapes {[np.shape(a) for a in args]}")
    assert len(traces) == 1


def whole(*shape, dtype=np.float32, seed=0):
    """Small positive integers, whose sums and products are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(1, 9, shape).astype(dtype)
