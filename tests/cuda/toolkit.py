"""Gives the real NVRTC what the stand-in was given, and reads what ptxas made of each kernel."""

import ctypes
import functools
import os
import re
import shutil
import site
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

NVRTC_PLACES = ["libnvrtc.so.13", "libnvrtc.so.12", "/usr/local/cuda/lib64/libnvrtc.so"]
BATCH = 16


class Request(NamedTuple):
    text: bytes
    headers: tuple[bytes, ...]  # a name, then its text
    options: tuple[bytes, ...]

    @staticmethod
    def read(path: Path) -> "Request":
        """A file that the stand-in NVRTC recorded."""
        text, *rest = path.read_bytes().split(b"\0")[:-1]
        end = rest.index(b"")
        return Request(text, tuple(rest[:end]), tuple(rest[end + 1 :]))


class Kernel(NamedTuple):
    name: str
    architecture: str
    registers: int
    stack_bytes: int
    spilled_bytes: int

    @property
    def kind(self) -> str:
        return self.name.removeprefix("weir_").rstrip("_0123456789")


class Compiled(NamedTuple):
    cubin: bytes
    kernels: list[Kernel]


class CompileError(Exception):
    pass


@functools.cache
def nvrtc() -> Any:
    """None if there is no toolkit."""
    for place in NVRTC_PLACES:
        try:
            return ctypes.CDLL(place)
        except OSError:
            continue
    return None


@functools.cache
def nvdisasm() -> str | None:
    folders = [*os.get_exec_path(), "/usr/local/cuda/bin"]
    folders += [f"{packages}/nvidia/cu13/bin" for packages in site.getsitepackages()]
    return shutil.which("nvdisasm", path=os.pathsep.join(folders))


def strings(items: list[bytes]) -> Any:
    return (ctypes.c_char_p * len(items))(*items)


def fetch(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(nvrtc(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    contents = ctypes.create_string_buffer(size.value)
    getattr(nvrtc(), f"nvrtcGet{what}")(program, contents)
    return contents.raw


def read_report(log: str) -> list[Kernel]:
    """Of `ptxas -v`. A kernel's spills include those of the functions that it calls."""
    kernels = []
    for part in log.split("Compiling entry function ")[1:]:
        name, architecture = re.findall(r"'(\w+)'", part)[:2]
        registers = re.findall(r"Used (\d+) registers", part)[0]
        stack = re.findall(r"(\d+) bytes stack frame", part)[0]
        spilled = sum(map(int, re.findall(r"(\d+) bytes spill stores", part)))
        kernels.append(Kernel(name, architecture, int(registers), int(stack), spilled))
    return kernels


def compile_request(request: Request) -> Compiled:
    program = ctypes.c_void_p()
    names, texts = strings([*request.headers[::2]]), strings([*request.headers[1::2]])
    nvrtc().nvrtcCreateProgram(
        ctypes.byref(program), request.text, b"weir.cu", len(names), texts, names
    )
    try:
        options = [*request.options, b"--ptxas-options=-v"]
        failed = nvrtc().nvrtcCompileProgram(program, len(options), strings(options))
        log = fetch(program, "ProgramLog").decode(errors="replace")
        kernels = read_report(log)
        if failed or len(kernels) != request.text.count(b"\nKERNEL("):
            raise CompileError(log)
        return Compiled(fetch(program, "CUBIN"), kernels)
    finally:
        nvrtc().nvrtcDestroyProgram(ctypes.byref(program))


def distinct_kernels(paths: list[Path]) -> tuple[list[Request], dict[str, Path]]:
    """Programs that hold each kernel of the recorded ones once, and where each new name came from.

    Models share many of their kernels, and NVRTC is slow to start on a program."""
    groups: dict[Request, dict[bytes, bytes]] = {}
    origins: dict[str, Path] = {}
    for path in paths:
        request = Request.read(path)
        start, *kernels = re.split(rb"^(?=typedef struct)", request.text, flags=re.MULTILINE)
        group = groups.setdefault(request._replace(text=start), {})
        for kernel in kernels:
            name = re.findall(rb"KERNEL\((\w+)", kernel)[0]
            stem = name.rstrip(b"0123456789")
            if (key := kernel.replace(name, stem).strip()) not in group:
                new_name = b"%s%d" % (stem, len(origins))
                group[key], origins[new_name.decode()] = kernel.replace(name, new_name), path
    batches = []
    for request, group in groups.items():
        texts = list(group.values())
        batches += [
            request._replace(text=b"\n".join([request.text, *texts[first : first + BATCH]]))
            for first in range(0, len(texts), BATCH)
        ]
    return batches, origins


def opcodes(cubin: bytes) -> dict[str, set[str]]:
    """Those of each kernel, such as HMMA.16816.F32."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        listing = subprocess.check_output([str(nvdisasm()), "--print-code", file.name], text=True)
    parts = re.split(r"^\.text\.(\w+):$", listing, flags=re.MULTILINE)[1:]
    return {
        name: set(re.findall(r"\*/\s+(?:@\S+ )?([A-Z][\w.]+)", code))
        for name, code in zip(parts[::2], parts[1::2], strict=True)
    }
