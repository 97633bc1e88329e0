"""Runs whole suites of models through the stand-in driver, and then gives every kernel that they
made to the real NVRTC, for sm_80 and sm_90. With $WEIR_TEST_GPU it runs them on a GPU instead."""

import argparse
import collections
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import toolkit

TESTS = Path(__file__).resolve().parents[1]
ARCHITECTURES = {"sm_80", "sm_90"}
TILED_KINDS = {"matmul", "conv", "attention"}
PARTS = "command", "fixed", "symbolic", "random", "zoo", "nvrtc"


def use_build(build: Path) -> None:
    """For this process and all that it starts."""
    folders = [str(build / "python"), str(TESTS / "python"), str(TESTS / "tools")]
    sys.path[:0] = folders
    os.environ.update(PYTHONPATH=":".join(folders), WEIR_CACHE="off", ORT_DISABLE_TELEMETRY="1")
    if "WEIR_TEST_GPU" not in os.environ:
        os.environ["WEIR_CUDA_DRIVER"] = str(build / "tests/libstand_in_driver.so")
        os.environ["WEIR_NVRTC"] = str(build / "tests/libstand_in_nvrtc.so")


def backend_folders(first: int, every: int) -> dict[str, str]:
    """Of the tests that pass on the CPU, by name."""
    from backend_exceptions import excuse_for
    from backend_suite import CASES

    names = sorted(name for name in CASES if not excuse_for(name))
    return {name: CASES[name].model_dir for name in names[first::every]}


def run_command(build: Path, every: int) -> bool:
    """The backend tests without Python, which cannot load a sanitized Weir."""
    flags = "--device", "cuda", "--rtol", "1e-3", "--atol", "1e-7"
    command = [build / "weir", "test", *flags, *backend_folders(every // 3, every).values()]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    lines = (line for line in done.stdout.splitlines() if not line.startswith("ok "))
    print("Backend tests through `weir test`:", *lines, sep="\n")
    return done.returncode == 0


def run_backend_tests(every: int, is_symbolic: bool) -> bool:
    from backend_suite import PASSED, run_suite

    names = list(backend_folders(is_symbolic * every // 2, every))
    verdicts = run_suite(is_symbolic, names, "CUDA")
    failed = {name: verdict for name, verdict in verdicts.items() if verdict.outcome != PASSED}
    for name, verdict in failed.items():
        print(f"{name} {verdict.outcome}: {verdict.message}")
    sizes = "symbolic" if is_symbolic else "fixed"
    print(f"Backend tests with {sizes} sizes: {len(names) - len(failed)} of {len(names)} pass")
    return not failed


def run_random_graphs(count: int) -> bool:
    print("Random ONNX graphs:")
    command = [sys.executable, "-m", "random_graphs", "0", str(count), "--device", "cuda"]
    return subprocess.run(command).returncode == 0


def run_zoo(build: Path, zoo: list[Path]) -> bool:
    command = [build / "weir", "test", "--device", "cuda", "--scale-tol", "1e-4", *zoo]
    return subprocess.run(command, env=os.environ | {"WEIR_STAND_IN_OPTIMIZE": "1"}).returncode == 0


def kernels_or_error(request: toolkit.Request) -> list[toolkit.Kernel] | str:
    try:
        return toolkit.compile_request(request).kernels
    except toolkit.CompileError as error:
        return f"NVRTC refuses a kernel:\n{error}"


def check_with_nvrtc(record: Path) -> bool:
    if not toolkit.nvrtc():
        print("NOT CHECKED: there is no CUDA toolkit, so the real NVRTC has compiled nothing.")
        return True
    paths, kernels, problems = sorted(record.iterdir()), [], []
    batches, origins = toolkit.distinct_kernels(paths)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as workers:
        for result in workers.map(kernels_or_error, batches):
            if isinstance(result, str):
                problems.append(result)
                continue
            kernels += result
            spilling = (k for k in result if k.spilled_bytes and k.kind in TILED_KINDS)
            problems += [f"{origins[kernel.name]} spills: {kernel}" for kernel in spilling]
    for architecture in sorted(ARCHITECTURES):
        own = [kernel for kernel in kernels if kernel.architecture == architecture]
        kinds = collections.Counter(kernel.kind for kernel in own)
        spilling_kinds = collections.Counter(k.kind for k in own if k.spilled_bytes)
        print(f"NVRTC, {architecture}: {len(own)} distinct kernels {dict(kinds)}", end="; ")
        print(f"spills in {dict(spilling_kinds) or 'none'}")
        if not own:
            problems.append(f"nothing was compiled for {architecture}")
    print(*problems, f"NVRTC: {len(paths)} programs, {len(problems)} problems", sep="\n")
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("build", type=Path, help="a build with the targets `all` and `stand_ins`")
    add("--every", type=int, default=1, metavar="N", help="only every Nth backend test")
    add("--graphs", type=int, default=1000, metavar="N", help="random graphs (%(default)s)")
    add("--zoo", type=Path, nargs="+", metavar="FOLDER", help="models, as for `weir test`")
    add("--only", choices=PARTS, nargs="+", default=PARTS[1:], help="all but `command`")
    add("--record", type=Path, metavar="FOLDER", help="keep the programs for NVRTC here")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    build = options.build.resolve()
    use_build(build)

    with tempfile.TemporaryDirectory() as temporary:
        record = (options.record or Path(temporary)).resolve()
        record.mkdir(parents=True, exist_ok=True)
        os.environ["WEIR_STAND_IN_RECORD"] = str(record)
        parts = {
            "command": lambda: run_command(build, options.every),
            "fixed": lambda: run_backend_tests(options.every, is_symbolic=False),
            "symbolic": lambda: run_backend_tests(options.every, is_symbolic=True),
            "random": lambda: run_random_graphs(options.graphs),
            "zoo": lambda: not options.zoo or run_zoo(build, options.zoo),
            "nvrtc": lambda: "WEIR_TEST_GPU" in os.environ or check_with_nvrtc(record),
        }
        failed = [name for name in PARTS if name in options.only and not parts[name]()]
    if failed:
        print("Failed:", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
