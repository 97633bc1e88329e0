"""Models as .o, .a and .so files, linked into programs by real toolchains."""

import ctypes
import os
import re
import shutil
from pathlib import Path

import pytest

from command import node, noise, port, save_dense, save_difference, save_model, weir
from toolchain import RUNNER, build, needed, shell

KINDS = ["o", "a", "so"]

THREE_MODELS = r"""
#include "a.h"
#include "b.h"
#include "c.h"
#include <stdio.h>

static void describe(weir_status (*load)(weir_program **), int input)
{
    weir_program *program;
    if (!load(&program))
        printf("%s\n", weir_port_name(weir_program_input(program, input)));
    weir_program_release(program);
}

int main(void)
{
    describe(a_load, a_input_image);
    describe(b_load, b_input_x);
    describe(other_load, other_input_q_0);
}
"""

# Prints the mapping that holds the weights, then any that is both writable and executable.
MAPPINGS = r"""
#include "model.h"
#include <stdio.h>

int main(void)
{
    weir_program *program;
    if (model_load(&program))
        return 1;
    FILE *maps = fopen("/proc/self/smaps", "r");
    size_t middle = (size_t)model_executable + model_executable_size / 2, start, end, kb, own = 0;
    for (char line[5000], mode[5]; fgets(line, sizeof line, maps);) {
        if (sscanf(line, "Anonymous: %zu", &kb) == 1)
            own += kb;
        else if (sscanf(line, "%zx-%zx %4s", &start, &end, mode) == 3 &&
                 ((start <= middle && middle < end) || (mode[1] == 'w' && mode[2] == 'x')))
            printf("%s ", mode);
    }
    printf("%zu\n", own);
}
"""

PRINT_BYTES = r"""
#include "model.h"
#include <stdio.h>

int main(void)
{
    fwrite(model_executable, 1, model_executable_size, stdout);
    return (size_t)model_executable % 64;
}
"""


def needs(tool):
    """From Debian 13 on, binutils comes without gold."""
    return pytest.mark.skipif(not shutil.which(tool), reason=f"there is no {tool}")


def embedded_in(library, name):
    address = ctypes.c_void_p.in_dll(library, f"{name}_executable").value
    return ctypes.string_at(
        address, ctypes.c_size_t.in_dll(library, f"{name}_executable_size").value
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-fuse-ld=bfd -fPIE -pie -Wl,--gc-sections"),
        ("gcc", "-fuse-ld=bfd -fno-pie -no-pie"),
        ("gcc", "-fuse-ld=bfd -fPIE -pie -O2 -flto"),
        pytest.param("gcc", "-fuse-ld=gold -fPIE -pie -O2 -flto", marks=needs("ld.gold")),
        ("clang-19", "-fuse-ld=lld-19 -fPIE -pie -Wl,--gc-sections"),
        ("clang-19", "-fuse-ld=lld-19 -fno-pie -no-pie"),
    ],
)
def test_a_linked_model_gives_right_answers(prefix, net, kind, compiler, flags):
    weir("compile", net.compiled, "-o", f"model.{kind}")
    build(
        prefix, "-DLINKED", *RUNNER, f"model.{kind}", "-lweir_rt", *flags.split(), compiler=compiler
    )
    net.check("./program")
    assert re.search(r"GNU_STACK.* RW ", shell("readelf", "-lW", "program"))


@pytest.mark.parametrize("kind", KINDS)
def test_binutils_accept_the_file(prefix, net, kind):
    file = f"model.{kind}"
    weir("compile", net.compiled, "-o", file)
    shell("readelf", "--all", file)
    shell("strip", "--strip-unneeded", file)
    build(prefix, "-DLINKED", *RUNNER, file, "-lweir_rt")
    net.check("./program")


def test_an_object_keeps_the_branch_protection_of_its_program(net):
    weir("compile", net.compiled, "-o", "model.o")
    shell("ld", "-shared", "-z", "cet-report=error", "model.o", "-o", "protected.so")


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_several_models_link_into_one_program(prefix, net, compiler):
    save_dense("b.onnx")
    save_difference(("p", "q:0"), path="c.onnx")
    weir("compile", net.compiled, "-o", "a.o")
    weir("compile", "b.onnx", "-o", "b.a")
    weir("compile", "c.onnx", "-o", "c.so", "--name", "other")
    Path("main.c").write_text(THREE_MODELS)
    build(prefix, "main.c", "a.o", "b.a", "c.so", "-lweir_rt", compiler=compiler)
    assert shell("./program").split() == ["image", "x", "q:0"]


@pytest.mark.parametrize("kind", KINDS)
def test_weights_stay_in_the_file_and_no_page_is_writable_code(prefix, kind):
    weights = noise(1024, 2048)
    ports = [port("x", [1, 1024])], [port("y", [1, 2048])]
    save_model([node("MatMul", ["x", "w"], "y")], *ports, {"w": weights})
    weir("compile", "model.onnx", "-o", f"model.{kind}")
    Path("main.c").write_text(MAPPINGS)
    build(prefix, "main.c", f"model.{kind}", "-lweir_rt", "-fno-pie", "-no-pie")
    *modes, private_kilobytes = shell("./program").split()
    assert modes == ["r--p"]
    assert 1024 * int(private_kilobytes) < weights.nbytes / 2


def test_dlopen_finds_the_bytes_of_the_weir_file(net):
    weir("compile", net.compiled, "-o", "model.so")
    assert needed("model.so") == set()
    assert (
        embedded_in(ctypes.CDLL(Path("model.so").resolve()), "model") == net.compiled.read_bytes()
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "linker", ["bfd", pytest.param("gold", marks=needs("aarch64-linux-gnu-ld.gold"))]
)
def test_an_aarch64_program_finds_the_bytes_of_the_weir_file(prefix, net, kind, linker):
    weir("compile", net.onnx, "-o", "model.weir", "--target", "aarch64")
    weir("compile", "model.weir", "-o", f"model.{kind}")
    Path("main.c").write_text(PRINT_BYTES)
    build(prefix, "main.c", f"model.{kind}", f"-fuse-ld={linker}", compiler="aarch64-linux-gnu-gcc")
    shell("sh", "-c", "qemu-aarch64 -L /usr/aarch64-linux-gnu ./program >printed")
    assert Path("printed").read_bytes() == Path("model.weir").read_bytes()


def test_a_library_does_not_export_the_model_that_it_links(net):
    weir("compile", net.compiled, "-o", "model.o")
    shell("gcc", "-shared", "model.o", "-Wl,-z,text", "-o", "plugin.so")
    assert "model_executable" in shell("nm", "plugin.so")
    assert "model_executable" not in shell("nm", "--dynamic", "plugin.so")


def test_names_inside_the_static_runtime_are_free_for_the_host(prefix, net):
    Path("host.c").write_text("int arena_alloc, status_new, mapping_open, ck_ec32_wake;\n")
    build(prefix, *RUNNER, "host.c", "-l:libweir_rt.a", "-lm")
    net.check("./program", net.compiled)


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names that architecture's loader")
def test_a_model_runs_in_a_root_with_only_the_c_library(prefix, lib, net):
    weir("compile", net.onnx, "-o", "model.o", "--target", "x86-64,x86-64-v3,x86-64-v4")
    build(prefix, "-DLINKED", *RUNNER, "model.o", "-lweir_rt")
    Path("root/lib").mkdir(parents=True)
    Path("root/lib64").mkdir()
    shutil.copy("program", "root")
    shutil.copy("/lib64/ld-linux-x86-64.so.2", "root/lib64")
    shutil.copy(lib / "libweir_rt.so.0", "root/lib")
    for name in ("libc.so.6", "libm.so.6"):
        shutil.copy(shell("gcc", f"-print-file-name={name}").strip(), "root/lib")
    net.check(shutil.which("chroot", path="/usr/sbin:/usr/bin"), "root", "/program")
