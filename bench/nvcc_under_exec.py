"""Measures the tools that start nvcc at run time, under `preheat exec` and alone."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import corpus_units
from nvcc_timing import PREHEAT, TURNS, Bench, Cost, Words, compared, row, typical
from ours import require
from workloads import ROOT

# A build of PyTorch for the CPU has all the headers that this needs, but no CUDA libraries to link with.
LOAD_INLINE = """
import os, sys, torch, torch.utils.cpp_extension as extension
name, factor, toolkit = sys.argv[1:]
if not torch.cuda._is_compiled():
    extension.CUDA_HOME = toolkit
    prepare = extension._prepare_ldflags
    extension._prepare_ldflags = lambda *a, **k: [
        flag for flag in prepare(*a, **k) if not flag.endswith(("_cuda", "cudart"))
    ] + [f"-L{toolkit}/lib", "-lcudart_static"]
kernel = f'''
__global__ void {name}(float* x, int n) {{ if (threadIdx.x < n) x[threadIdx.x] *= {factor}; }}
void run(torch::Tensor x) {{ {name}<<<1, 256>>>(x.data_ptr<float>(), x.numel()); }}'''
extension.load_inline(name, "void run(torch::Tensor);", kernel, functions=["run"])
"""

FLASHINFER = ROOT / ".deps/flashinfer"
FLASHINFER_MODULE = """
import sys, torch
from flashinfer.jit.attention import gen_single_decode_module
dtype, size = [(dtype, size) for size in (64, 128, 256) for dtype in (torch.float16, torch.bfloat16)][int(sys.argv[1])]
gen_single_decode_module(dtype, dtype, dtype, size, size, 0, False, False).build(verbose=False)
"""

# DeepGEMM compiles a kernel for each N and K. This prints the seconds that the first call of each new shape takes.
DEEP_GEMM_SHAPES = """
import time, torch, deep_gemm
for n in range(2048, 12288, 2048):
    x, w = (torch.randn(rows, 7168, device="cuda").to(torch.float8_e4m3fn) for rows in (4096, n))
    scales = torch.ones(56, 4096, device="cuda").T, torch.ones(n // 128, 56, device="cuda")
    out, right = torch.empty(4096, n, dtype=torch.bfloat16, device="cuda"), x.float() @ w.float().T
    torch.cuda.synchronize()
    start = time.perf_counter()
    deep_gemm.fp8_gemm_nt((x, scales[0]), (w, scales[1]), out, compiled_dims="nk")
    torch.cuda.synchronize()
    print(time.perf_counter() - start)
    assert (out - right).norm() < 0.01 * right.norm()
"""


def under_exec(bench: Bench, work: str, command: Callable[[str, int], Words]) -> None:
    """Times new pieces of work under `exec` and alone, after two that leave snapshots.

    `command` gets the number of the piece, and a folder for all that its side keeps, so that both do the same work.
    """

    def turn(number: int) -> tuple[Cost, Cost]:
        return bench.time(PREHEAT, "exec", "--", *command("ours", number)), bench.time(*command("theirs", number))

    first = turn(0)
    bench.time(PREHEAT, "exec", "--", *command("ours", 1))
    ours, theirs = (typical(side) for side in zip(*map(turn, range(2, 2 + TURNS)), strict=True))
    row(f"**{work}**, under `exec`", "alone", ours, theirs)
    row("the first of those, with no snapshots", "alone", *first, True)


def load_inline_row(bench: Bench, python: Path, is_edit: bool) -> None:
    """A new extension also compiles its bindings with the host compiler alone, which an edit of its kernel does not."""
    if not python.exists():
        return print("| `load_inline` | skipped: --python names no Python that has PyTorch | | |")
    bench.env["TORCH_CUDA_ARCH_LIST"] = "9.0"
    toolkit = Path(bench.nvcc).parent.parent

    def command(side: str, number: int) -> Words:
        name = "kernel" if is_edit else f"kernel{number}"
        folder = f"TORCH_EXTENSIONS_DIR={bench.folder / side}"
        return ["env", folder, python, "-c", LOAD_INLINE, name, str(number), toolkit]

    under_exec(bench, f"{'an edited kernel' if is_edit else 'a new extension'} through `load_inline`", command)


def flashinfer_row(bench: Bench) -> None:
    python = ROOT / ".deps/clients/bin/python3"  # It has PyTorch and TVM FFI, which FlashInfer's JIT needs.
    if not python.exists():
        return print("| FlashInfer | skipped: `make test-clients` installs what it needs | | |")
    if not FLASHINFER.is_dir():
        (package,) = (name for name in corpus_units.PACKAGES if name.startswith("flashinfer"))
        pip = [sys.executable, "-m", "pip", "install", "-q", "--target", str(FLASHINFER)]
        subprocess.run([*pip, "--no-deps", package], check=True)
        subprocess.run([*pip, "--upgrade", "einops", "nvidia-ml-py", "click", "tabulate", "requests"], check=True)
    bench.env |= {"PYTHONPATH": str(FLASHINFER), "FLASHINFER_NO_DOWNLOAD": "1", "FLASHINFER_CUDA_ARCH_LIST": "9.0a"}

    def command(side: str, number: int) -> Words:
        return ["env", f"FLASHINFER_WORKSPACE_BASE={bench.folder / side}", python, "-c", FLASHINFER_MODULE, str(number)]

    under_exec(bench, "a new module of FlashInfer", command)


def deep_gemm_row(bench: Bench) -> None:
    """Times the stall that a new shape causes in a running program, which includes loading the kernel."""
    if find_spec("deep_gemm") is None or shutil.which("nvidia-smi") is None:
        return print("| DeepGEMM's own JIT | skipped: it needs a GPU, and sgl-deep-gemm | | |")

    def stalls(side: str, *ahead: str | Path) -> list[str]:
        environment = bench.env | {"DG_JIT_CACHE_DIR": str(bench.folder / side)}
        command = [*ahead, sys.executable, "-c", DEEP_GEMM_SHAPES]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    *served, summary = stalls("ours", PREHEAT, "exec", "--json", "--")
    require(json.loads(summary)["nvcc"]["compiles"], len(served))
    ours, theirs = ([float(line) for line in lines] for lines in (served, stalls("theirs")))
    for work, a, b, as_cost in [
        ("**a new shape of DeepGEMM**, under `exec`", median(ours[2:]), median(theirs[2:]), False),
        ("the first of those, with no snapshots", ours[0], theirs[0], True),
    ]:
        print(f"| {work} | alone | {compared(a, b, as_cost)} | |", flush=True)


def deep_gemm_source_row(bench: Bench) -> None:
    """This needs no GPU. It writes the source that DeepGEMM would into a new folder, and runs DeepGEMM's command."""

    def command(side: str, number: int) -> Words:
        unit = corpus_units.deep_gemm_bf16(2048 * (number + 1))
        folder = bench.folder / f"{side}{number}"
        folder.mkdir()
        shutil.copy(unit.file, folder / "kernel.cu")
        return [bench.nvcc, "-cubin", folder / "kernel.cu", "-o", folder / "kernel.cubin", *unit.flags]

    under_exec(bench, "a new shape of DeepGEMM (its source and flags)", command)
