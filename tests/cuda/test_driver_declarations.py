"""Holds runtime/cuda/driver.h to the toolkit's cuda.h and to the symbols of its driver stub."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLKIT = Path("/usr/local/cuda")
STUB = TOOLKIT / "lib64/stubs/libcuda.so"
FUNCTIONS = re.findall(r"X\((cu\w+), (\w*),", (ROOT / "runtime/cuda/driver.h").read_text())

# Drivers before 12.8 have only the first version, which has the same parameters.
OLDER = {"cuEventElapsedTime"}
CONSTANTS = {
    "CU_OUT_OF_MEMORY": "CUDA_ERROR_OUT_OF_MEMORY",
    "CU_NOT_INITIALIZED": "CUDA_ERROR_NOT_INITIALIZED",
    "CU_NO_DEVICE": "CUDA_ERROR_NO_DEVICE",
    "CU_CAPABILITY_MAJOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
    "CU_CAPABILITY_MINOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
    "CU_HAS_MEMORY_POOLS": "CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED",
    "CU_MAX_DYNAMIC_SHARED_BYTES": "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
    "CU_RELEASE_THRESHOLD": "CU_MEMPOOL_ATTR_RELEASE_THRESHOLD",
    "CU_ALLOCATION_PINNED": "CU_MEM_ALLOCATION_TYPE_PINNED",
    "CU_LOCATION_DEVICE": "CU_MEM_LOCATION_TYPE_DEVICE",
    "CU_NON_BLOCKING": "CU_STREAM_NON_BLOCKING",
    "CU_WITHOUT_TIMING": "CU_EVENT_DISABLE_TIMING",
    "CU_CAPTURE_RELAXED": "CU_STREAM_CAPTURE_MODE_RELAXED",
}
MEMBERS = {
    ("cu_pool_properties", "CUmemPoolProps"): "allocation_type allocType handle_types handleTypes "
    "location_type location.type location_id location.id security win32SecurityAttributes",
    ("cu_kernel_node", "CUDA_KERNEL_NODE_PARAMS"): "function func grid gridDimX block blockDimX "
    "shared_bytes sharedMemBytes parameters kernelParams extra extra kernel kern context ctx",
}

# Spells one of the toolkit's types as driver.h would.
PRELUDE = """
#include <cuda.h>
#include "runtime/cuda/driver.h"
#include <string_view>
#include <type_traits>
template <class T> struct ours { using type = std::conditional_t<std::is_enum_v<T>, int, T>; };
template <class T> using ours_t = typename ours<T>::type;
template <class T> struct ours<T *> { using type = ours_t<T> *; };
template <class T> struct ours<const T> { using type = const ours_t<T>; };
template <class R, class... A> struct ours<R(A...)> { using type = ours_t<R>(ours_t<A>...); };
template <> struct ours<CUmemPoolProps> { using type = cu_pool_properties; };
template <> struct ours<CUDA_KERNEL_NODE_PARAMS> { using type = cu_kernel_node; };
#define QUOTE(x) #x
#define SYMBOL(x) std::string_view(QUOTE(x))
"""

pytestmark = pytest.mark.skipif(not STUB.exists(), reason="the CUDA toolkit is absent")


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_prototypes_constants_and_layouts():
    assert {*CONSTANTS} == {
        *re.findall(r"(CU_\w+) =", (ROOT / "runtime/cuda/driver.h").read_text())
    }
    facts = [f"int({ours}) == int({theirs})" for ours, theirs in CONSTANTS.items()]
    for name, version in FUNCTIONS:
        facts.append(f"std::is_same_v<ours_t<decltype(&{name})>, decltype(driver.{name})>")
        if name not in OLDER:
            facts.append(f'SYMBOL({name}) == "{name}{version}"')
    for (ours, theirs), members in MEMBERS.items():
        facts.append(f"sizeof({ours}) == sizeof({theirs})")
        for a, b in zip(members.split()[::2], members.split()[1::2], strict=True):
            facts.append(f"offsetof({ours}, {a}) == offsetof({theirs}, {b})")
    text = PRELUDE + "".join(f"static_assert({fact});\n" for fact in facts)
    folders = [f"-I{folder}" for folder in (ROOT, ROOT / "runtime/include", TOOLKIT / "include")]
    command = ["c++", "-std=c++17", "-fsyntax-only", *folders, "-xc++", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


def test_the_driver_exports_every_symbol():
    stub = ctypes.CDLL(str(STUB))
    assert len(FUNCTIONS) > 30
    assert [
        name + version for name, version in FUNCTIONS if not hasattr(stub, name + version)
    ] == []
