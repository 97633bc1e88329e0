"""`weir compile` to a .o, .a or .so: the header, the names, and what a failure leaves behind."""

import os
import re
import resource
import subprocess
from pathlib import Path

import pytest

from command import ROOT, call, node, port, refused, save_dense, save_difference, save_model, weir

KINDS = ["o", "a", "so"]
LANGUAGES = [("gcc", "c", "c99"), ("g++", "c++", "c++11"), ("clang-19", "c++", "c++20")]
STRICT = ["-pedantic", "-Wall", "-Wextra", "-Wtrigraphs", "-Werror", "-fsyntax-only"]

AWKWARD_NAMES = [
    *["in:0", "in_0", "in.0", "in/0", "in_0_0", "in__0", "_in_0", "IN_0"],
    *["0", "1", "int", "class", "count", "count_12", "NULL", "%s%n", "größe 1", "日本", "\u202e"],
    *["*/ #error", "/*", "a/*/b", "*", "/", "??/", "???=", "back\\", 'quo"te', "two\nlines"],
    *["long" * 100, "long" * 100 + "er"],
]


def assert_compiles(source):
    for compiler, language, standard in LANGUAGES:
        flags = [*STRICT, f"-std={standard}", "-I.", f"-I{ROOT}/runtime/include"]
        subprocess.run(
            [compiler, *flags, "-x", language, "-"], input=source, encoding="utf-8", check=True
        )


def inputs_of(header):
    """Each input's identifier and name, in order."""
    rows = re.findall(r'(\w+_input_\w+) = (\d+), /\* "((?:[^"\\]|\\.)*)"', Path(header).read_text())
    assert [int(index) for _, index, _ in rows] == list(range(len(rows)))

    def unescape(text):
        escaped = text.replace("\\?", "?").encode("ascii")
        return escaped.decode("unicode_escape").encode("latin-1").decode()

    return [(identifier, unescape(text)) for identifier, _, text in rows]


def test_the_header_names_the_ports():
    save_difference(("minuend", "/model/Sub:0"), "y")
    weir("compile", "model.onnx", "-o", "sub.o")
    header = Path("sub.h").read_text()
    assert 'sub_input_minuend = 0, /* "minuend": f32[batch, 3] */' in header
    assert 'sub_input_model_Sub_0 = 1, /* "/model/Sub:0": f32[batch, 3] */' in header
    assert 'sub_output_y = 0, /* "y": f32[batch, 3] */' in header
    assert "sub_input_count = 2" in header
    assert "sub_output_count = 1" in header


def test_any_text_may_be_a_name():
    shape = ["*/ ??/ größe\n"]
    inputs = [port(name, shape) for name in AWKWARD_NAMES]
    save_model([node("Sum", AWKWARD_NAMES, "count:")], inputs, [port("count:", shape)] * 2)
    weir("compile", "model.onnx", "-o", "m.o")

    inputs = inputs_of("m.h")
    assert [name for _, name in inputs] == AWKWARD_NAMES
    names = dict(inputs)
    for plain in ["in_0", "in_0_0", "IN_0", "0", "1", "int", "count_12", "NULL"]:
        assert names[f"m_input_{plain}"] == plain
    assert "m_input_count" not in names
    assert "m_input_a_b" in names
    assert not any("__" in identifier for identifier in names)

    counts = f"m_input_count == {len(inputs)} && m_output_count == 2"
    assert_compiles(f'#include "m.h"\n#include "m.h"\nextern char ok[{counts} ? 1 : -1];\n')


def test_a_model_may_have_no_inputs():
    save_model([node("Constant", [], "y", value_float=1.0)], [], [port("y", [])])
    weir("compile", "model.onnx", "-o", "m.o")
    assert_compiles('#include "m.h"\nextern char ok[m_input_count == 0 ? 1 : -1];\n')


@pytest.mark.parametrize(
    ("output", "prefix"),
    [
        ("resnet18.a1-in1k.o", "resnet18_a1_in1k"),
        ("libnet.so", "libnet"),
        ("3d.a", "model_3d"),
        ("weir_program.o", "model_weir_program"),
        ("日本.o", "model"),
        (".o", "model"),
        ("int.o", "int"),
    ],
)
def test_the_stem_gives_the_prefix(output, prefix):
    save_dense()
    Path("out.d").mkdir()
    weir("compile", "model.onnx", "-o", f"out.d/{output}")
    header = f"out.d/{output.rpartition('.')[0]}.h"
    assert_compiles(f'#include "{header}"\nweir_status (*load)(weir_program **) = {prefix}_load;\n')


@pytest.mark.parametrize("name", ["3d", "a-b", "_a", "a__b", "a_", "é", "a" * 101, "weir_port"])
def test_a_name_must_start_an_identifier(name):
    save_dense()
    refused(["compile", "model.onnx", "-o", "m.o", "--name", name], name, status=2)


def test_a_name_needs_a_header():
    save_dense()
    refused("compile model.onnx -o m.weir --name m", "--name", status=2)


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_model_gives_the_same_bytes(kind):
    save_dense()
    weir("compile", "model.onnx", "-o", "m.weir")
    results = []
    for folder, model in (("first", "model.onnx"), ("second", "model.onnx"), ("third", "m.weir")):
        Path(folder).mkdir()
        weir("compile", model, "-o", f"{folder}/m.{kind}", "--name", "net")
        results.append([Path(folder, name).read_bytes() for name in (f"m.{kind}", "m.h")])
    assert results[0] == results[1] == results[2]
    assert results[0][0].endswith(Path("m.weir").read_bytes())


@pytest.mark.parametrize("contents", ["/* Mine. */\n", ""])
def test_only_a_generated_header_is_replaced(contents):
    save_dense()
    weir("compile", "model.onnx", "-o", "m.o", "--name", "old")
    weir("compile", "model.onnx", "-o", "m.o", "--name", "new")
    assert "new_load" in Path("m.h").read_text()

    Path("m.h").write_text(contents)
    weir("compile", "model.onnx", "-o", "m.weir")
    for model in ("model.onnx", "m.weir"):
        refused(f"compile {model} -o m.o", "m.h", "Weir did not generate")


def test_a_folder_is_not_a_header():
    save_dense()
    Path("m.h").mkdir()
    refused("compile model.onnx -o m.so", "m.h")


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_disk_leaves_both_files_as_they_were(kind):
    def allow_only_the_header():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    save_dense()
    command = f"compile model.onnx -o m.{kind}"
    refused(command, f"cannot write m.{kind}", preexec_fn=allow_only_the_header)
    weir(*command.split(), "--name", "old")
    refused(command, f"cannot write m.{kind}", preexec_fn=allow_only_the_header)


def test_a_damaged_file_is_not_embedded():
    save_dense()
    weir("compile", "model.onnx", "-o", "m.weir", "--target", "aarch64")
    weir("compile", "m.weir", "-o", "m.o")
    damaged = bytearray(Path("m.weir").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    Path("m.weir").write_bytes(damaged)
    refused("compile m.weir -o m.o", "damaged", "m.weir")


@pytest.mark.parametrize("kind", ["o", "a"])
def test_a_model_too_big_to_link_is_refused(kind):
    save_dense()
    weir("compile", "model.onnx", "-o", "m.weir")
    os.truncate("m.weir", 2**31)
    result = call("compile", "m.weir", "-o", f"m.{kind}")
    assert result.returncode == 1
    assert "write a .so or .weir file" in result.stderr
    assert sorted(os.listdir()) == ["m.weir", "model.onnx"]


def test_an_object_has_one_architecture():
    save_dense()
    weir("compile", "model.onnx", "-o", "m.o", "--target", "x86-64,x86-64-v3")
    refused("compile model.onnx -o m.o --target x86-64,aarch64", "only one architecture")
