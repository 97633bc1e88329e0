"""Every build offers what is recorded in stored/, and nothing that is not."""

import platform

import pytest

import c_interface
import names
from command import ROOT, WEIR
from record import NAMES, recorded_abi

ADVICE = "if this is meant to last, run tests/surface/record.py BUILD"

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the record has its va_list")


def test_each_library_exports_what_its_headers_declare():
    headers = c_interface.headers(ROOT)
    runtime = [path for path in headers if path.is_relative_to(ROOT / "runtime")]
    for library, paths in ("libweir.so", headers), ("libweir_rt.so", runtime):
        assert c_interface.exported(WEIR.with_name(library)) == c_interface.declared(paths)


@on_x86
def test_the_c_interface_is_as_recorded():
    abi = c_interface.describe(ROOT)
    assert not (report := c_interface.changes(recorded_abi(), abi)), (
        f"this breaks programs:\n{report}"
    )
    assert not (report := c_interface.differences(recorded_abi(), abi)), f"{ADVICE}:\n{report}"


def test_names_and_flags_are_as_recorded():
    recorded, found = NAMES.read_text().splitlines(), names.find(ROOT, WEIR.parent)
    assert not names.broken(recorded, found), "this breaks programs"
    assert found == recorded, ADVICE


@on_x86
@pytest.mark.parametrize(
    ("before", "after", "breaks"),
    [
        ("WEIR_API int weir_gpu_count(void);", "", True),
        ("weir_gpu_count(void)", "weir_gpu_count(int kind)", True),
        ("int64_t weir_port_dim(", "int32_t weir_port_dim(", True),
        ("int64_t weir_get_integer(", "double weir_get_integer(", True),
        ("WEIR_BF16 = 16", "WEIR_BF16 = 15", True),
        ("WEIR_INFERRED = 32", "WEIR_INFERRED = 64", True),
        ("    uint32_t flags;\n", "    uint64_t flags;\n", True),
        ("    size_t (*output_count)", "    void *gap;\n    size_t (*output_count)", True),
        ("WEIR_BF16 = 16", "WEIR_BF16 = 16, WEIR_NEW = 99", False),
        ("weir_gpu_count(void);", "weir_gpu_count(void);\nWEIR_API int weir_new(void);", False),
    ],
)
def test_a_change_to_a_header_is_noticed(before, after, breaks, tmp_path):
    for path in c_interface.headers(ROOT):
        copy = tmp_path / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(path.read_text().replace(before, after))
    abi = c_interface.describe(tmp_path)
    assert c_interface.differences(recorded_abi(), abi)
    assert bool(c_interface.changes(recorded_abi(), abi)) == breaks


@pytest.mark.parametrize(
    ("after", "breaks"),
    [
        ("f(a, /, b, c=1, *, d=2)", False),
        ("f(x, b, c=1, d=2, *, e=3, **more)", False),
        ("f(a=0, /, b=0, c=1, *, d=2)", False),
        ("g(a, /, b, c=1, *, d=2)", True),
        ("f", True),
        ("f(a, /, x, c=1, *, d=2)", True),
        ("f(a, b, /, c=1, *, d=2)", True),
        ("f(a, /, b, *, c=1, d=2)", True),
        ("f(a, /, b, c=1, *, d=3)", True),
        ("f(a, /, b, c=1, *, d=2, e)", True),
        ("f(a, /, b, c=1)", True),
    ],
)
def test_a_change_to_a_signature_is_noticed(after, breaks):
    old = ["python f(a, /, b, c=1, *, d=2)", "command weir run -o VALUE"]
    assert names.broken(old, [f"python {after}", old[1]]) == old[:breaks]
    assert names.broken(old, [old[0], "command weir run -o"]) == old[1:]
