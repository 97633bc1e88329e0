"""What the real NVRTC makes of Weir's products, and proof that the checks of it can fail."""

import os
import subprocess
from pathlib import Path

import pytest

import toolkit

WEIR = Path(os.environ.get("WEIR", Path(__file__).parents[2] / "build/weir")).resolve()

pytestmark = pytest.mark.skipif(not toolkit.nvrtc(), reason="there is no CUDA toolkit")
needs_nvdisasm = pytest.mark.skipif(not toolkit.nvdisasm(), reason="there is no nvdisasm")

MATMUL = "input a: T[4096, 4096], b: T[4096, 4096] output y = max(matmul(a, b), 0)"
CONV = (
    "input x: T[16, 56, 56, 64], f: T[3, 3, 64, 128] "
    "output y = conv(x, f, low = [1, 1], high = [1, 1])"
)
ATTENTION = (
    "input q: T[16, 512, 64], k: T[16, 384, 64], v: T[16, 384, 64] "
    "s = cast(matmul(q, transpose(k, [0, 2, 1])), f32) "
    "e = exp(sub(s, broadcast(reshape(reduce(s, max, [2]), [16, 512, 1]), [16, 512, 384]))) "
    "p = div(e, broadcast(reshape(reduce(e, add, [2]), [16, 512, 1]), [16, 512, 384])) "
    "output y = matmul(cast(p, T), v)"
)
INSTRUCTIONS = {
    "f32": set(),
    "tf32": {"HMMA.1688.F32.TF32"},
    "f16": {"HMMA.16816.F32"},
    "bf16": {"HMMA.16816.F32.BF16"},
}


def compile_text(folder: Path, text: str, precision: str) -> None:
    (folder / "m.txt").write_text("weir 1 " + text.replace("T", precision.replace("t", "")))
    flags = ["--target", "sm_80,sm_90", *["--precision", "tf32"] * (precision == "tf32")]
    command = [WEIR, "compile", "m.txt", "-o", "m.weir", *flags]
    variables = os.environ | {"WEIR_CUDA_DUMP": str(folder)}
    subprocess.run(command, cwd=folder, env=variables, check=True, timeout=300)


@needs_nvdisasm
@pytest.mark.parametrize("precision", INSTRUCTIONS)
@pytest.mark.parametrize(
    ("kind", "text"),
    [("matmul", MATMUL), ("conv", CONV), ("attention", ATTENTION)],
    ids=["matmul", "conv", "attention"],
)
def test_tensor_cores_work_where_they_should_and_nothing_spills(tmp_path, kind, text, precision):
    compile_text(tmp_path, text, precision)
    for architecture in "sm_80", "sm_90":
        cubins = (path.read_bytes() for path in tmp_path.glob(f"*.{architecture}.cubin"))
        kernels = {name: used for cubin in cubins for name, used in toolkit.opcodes(cubin).items()}
        own = [used for name, used in kernels.items() if name.startswith(f"weir_{kind}_")]
        assert own, list(kernels)
        opcodes = set().union(*own)
        assert {name for name in opcodes if "MMA" in name.split(".")[0]} == INSTRUCTIONS[precision]
        assert not [name for name in opcodes if name.startswith(("STL", "LDL"))]


def request(body: str, *options: bytes) -> toolkit.Request:
    text = f'#define KERNEL(name) extern "C" __global__ void name(volatile float *x)\n{body}'
    return toolkit.Request(text.encode(), (), (b"--gpu-architecture=sm_80", *options))


@needs_nvdisasm
def test_a_spill_is_noticed():
    loads = "".join(f"float v{i} = x[{i}];" for i in range(64))
    stores = "".join(f"x[{i}] = v{i};" for i in reversed(range(64)))
    body = f"KERNEL(weir_matmul_0) {{ {loads} {stores} }}"
    for limit, spills in (32, True), (128, False):
        cubin, (kernel,) = toolkit.compile_request(request(body, b"--maxrregcount=%d" % limit))
        assert (kernel.kind, kernel.architecture) == ("matmul", "sm_80")
        assert (kernel.spilled_bytes > 0) == spills
        assert any(x.startswith("STL") for x in toolkit.opcodes(cubin)[kernel.name]) == spills


def test_a_refusal_is_noticed():
    with pytest.raises(toolkit.CompileError, match="nonsense"):
        toolkit.compile_request(request("KERNEL(weir_map_0) { nonsense; }"))
