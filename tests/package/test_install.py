"""What `cmake --install` gives, after the prefix has been moved."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from command import ROOT, WEIR
from toolchain import RUNNER, build, needed, shell

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(Consumer C)
find_package(Weir 0.1 REQUIRED)

add_executable(imported ${RUNNER})
target_compile_definitions(imported PRIVATE IMPORTED)
target_link_libraries(imported PRIVATE Weir::weir)

add_executable(loaded ${RUNNER})
target_link_libraries(loaded PRIVATE Weir::runtime)

add_custom_command(OUTPUT model.o model.h COMMAND Weir::command compile "${MODEL}" -o model.o)
add_executable(linked ${RUNNER} model.o)
target_compile_definitions(linked PRIVATE LINKED)
target_include_directories(linked PRIVATE "${CMAKE_BINARY_DIR}")
target_link_libraries(linked PRIVATE Weir::runtime_static)
"""

# Each LLVM must answer for itself: Weir's by compiling, the system's by printing a module.
TWO_LLVMS = """
import ctypes, sys
def load(path): return ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
first, second, model = sys.argv[1:]
llvm, weir = sorted(map(load, (first, second)), key=lambda library: "weir." in library._name)
for step in "TargetInfo", "Target", "TargetMC", "AsmPrinter":
    getattr(llvm, "LLVMInitializeX86" + step)()
graph = ctypes.c_void_p()
assert not weir.weir_import(model.encode(), ctypes.byref(graph))
assert not weir.weir_compile_to_file(graph, None, b"beside.weir")
llvm.LLVMModuleCreateWithName.restype = ctypes.c_void_p
llvm.LLVMPrintModuleToString.restype = ctypes.c_char_p
module = ctypes.c_void_p(llvm.LLVMModuleCreateWithName(b"theirs"))
print(llvm.LLVMPrintModuleToString(module).decode())
"""


def pkg_config(lib, *arguments):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(lib / "pkgconfig")}
    return shlex.split(shell("pkg-config", "--cflags", "--libs", *arguments, env=environment))


def test_find_package(prefix, net):
    Path("CMakeLists.txt").write_text(CMAKE_PROJECT)
    settings = (
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DRUNNER=" + ";".join(map(str, RUNNER)),
        f"-DMODEL={net.onnx}",
    )
    shell("cmake", "-B", "build", *settings)
    shell("cmake", "--build", "build")
    net.check("build/imported", net.onnx)
    net.check("build/loaded", net.compiled)
    net.check("build/linked")
    assert needed("build/linked") <= {"libc", "libm"}


def test_pkg_config(lib, net):
    found_later = f"-Wl,-rpath,{lib}"
    shell("gcc", *RUNNER, "-DIMPORTED", *pkg_config(lib, "weir"), found_later, "-o", "imported")
    shell("gcc", *RUNNER, *pkg_config(lib, "weir_rt"), found_later, "-o", "loaded")
    shell("gcc", *RUNNER, "-static", *pkg_config(lib, "--static", "weir_rt"), "-o", "whole")
    net.check("./imported", net.onnx)
    net.check("./loaded", net.compiled)
    net.check("./whole", net.compiled)


def test_no_description_names_the_place_it_came_from(prefix):
    for path in [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]:
        for place in (ROOT, WEIR.parent, prefix.parent):
            assert f"{place}/" not in path.read_text(), path


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_each_header_stands_alone(prefix, compiler, language, standard):
    headers = sorted((prefix / "include").glob("weir/*.h"))
    sources = [*ROOT.glob("*/include/weir/*.h"), *ROOT.glob("tools/*/include/weir/*.h")]
    assert [h.name for h in headers] == sorted(h.name for h in sources)
    flags = "-pedantic", "-Wall", "-Wextra", "-fsyntax-only", f"-I{prefix}/include"
    for header in headers:
        source = f"#include <weir/{header.name}>\n"
        shell(compiler, *flags, f"-std={standard}", "-x", language, "-", input=source)


@pytest.mark.parametrize("library", ["libweir.so", "libweir_rt.so", "libweir_rt.a"])
def test_only_weir_symbols_are_exported(lib, library):
    table = "--dynamic" if library.endswith(".so") else "--extern-only"
    names = shell("nm", table, "--defined-only", "--just-symbols", lib / library).split()
    assert "weir_call" in names
    assert [name for name in names if not name.startswith("weir_")] == []


@pytest.mark.parametrize("library", ["libweir.so", "libweir_rt.so"])
def test_shared_libraries_are_versioned(prefix, lib, library):
    version = shell(prefix / "bin/weir", "--version").split()[1]
    assert (lib / library).resolve().name == f"{library}.{version}"
    assert f"soname: [{library}.{version[0]}]" in shell("readelf", "-d", lib / library)


def test_the_runtime_is_small_and_needs_only_the_c_library(lib):
    assert needed(lib / "libweir_rt.so") <= {"libc", "libm"}
    shell("strip", lib / "libweir_rt.so", "-o", "stripped.so")
    assert Path("stripped.so").stat().st_size < 300_000


def test_the_compiler_needs_no_llvm_or_cxx_runtime(prefix, lib):
    assert needed(lib / "libweir.so") <= {"libc", "libm", "libz", "libzstd"}
    assert not needed(prefix / "bin/weir") & {"libLLVM", "libstdc++"}


@pytest.mark.parametrize("weir_is_first", [True, False])
def test_another_llvm_may_share_the_process(lib, net, weir_is_first):
    llvm = shell("llvm-config-19", "--link-shared", "--libfiles").strip()
    order = (lib / "libweir.so", llvm) if weir_is_first else (llvm, lib / "libweir.so")
    assert "ModuleID = 'theirs'" in shell(sys.executable, "-c", TWO_LLVMS, *order, net.onnx)
    assert Path("beside.weir").read_bytes() == net.compiled.read_bytes()


@pytest.mark.parametrize(
    "libraries", ["-lweir", "-lweir -lweir_rt", "-lweir_rt -lweir", "-l:libweir_rt.a -lweir -lm"]
)
def test_both_libraries_make_one_runtime(prefix, net, libraries):
    shell(WEIR, "compile", net.compiled, "-o", "model.so")
    source = Path(__file__).with_name("one_pool.c")
    build(prefix, source, "model.so", "-Wl,--no-as-needed", *libraries.split())
    threads, pool_threads = map(int, shell("./program", net.onnx).split())
    assert 1 < threads <= 1 + pool_threads
