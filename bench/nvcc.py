"""Measures `preheat nvcc` beside plain nvcc and ccache, in wall time and CPU time. Run it on idle cores."""

import argparse
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

import corpus_units
from corpus import find_nvcc
from corpus_units import GGML, Unit
from nvcc_timing import PREHEAT, TURNS, Bench, Cost, Words, new_bench, row, typical
from nvcc_under_exec import deep_gemm_row, deep_gemm_source_row, flashinfer_row, load_inline_row
from workloads import ROOT

FEW_UNITS = "ggml norm|tiled_copy|quantization|qknorm|bf16"
GGML_FILES = (
    "acc add-id arange argmax clamp concat conv-transpose-1d count-equal cross-entropy-loss diagmask "
    "fill gla im2col norm pad pool2d quantize scale softmax upscale"
)


def corpus_rows(bench: Bench, units: list[Unit], repeats: int) -> None:
    costs: dict[str, list[tuple[Cost, Cost]]] = {}
    for unit in units:
        bench.server("stop")
        for phase in "-c", "-cubin":
            first = bench.time(PREHEAT, *bench.edited(unit, phase))
            bench.time(PREHEAT, *bench.edited(unit, phase))  # The preprocessor may get its snapshot only now.
            plain = bench.time(*bench.edited(unit, phase))
            edits = typical([bench.time(PREHEAT, *bench.edited(unit, phase)) for _ in range(repeats)])
            row(f"{unit.name}, edited, `{phase}`", "nvcc", edits, plain)
            costs.setdefault(f"an edited unit, `{phase}`", []).append((edits, plain))
            if phase == "-c":
                costs.setdefault("a unit whose headers were never seen", []).append((first, plain))
    for work, pairs in costs.items():
        ours, theirs = (typical(side, geometric_mean) for side in zip(*pairs, strict=True))
        row(f"**{work}**, geometric mean of {len(pairs)}", "nvcc", ours, theirs, "never" in work)


def hit_row(bench: Bench) -> None:
    ccache = shutil.which("ccache")
    if ccache is None:
        return print("| an unchanged unit | skipped: ccache is not installed | | |")
    unit = corpus_units.units()[0]
    words: Words = [bench.nvcc, "-c", unit.file, *unit.flags, "-o", "output"]
    times = [[bench.time(launcher, *words) for launcher in (PREHEAT, ccache)] for _ in range(32)]
    ours, theirs = (typical(side) for side in zip(*times[2:], strict=True))
    row(f"**an unchanged unit** ({unit.name})", "ccache's hit", ours, theirs, True)


def ggml_row(bench: Bench) -> None:
    sources = " ".join(f"{GGML}/src/ggml-cuda/{name}.cu" for name in GGML_FILES.split())
    (bench.folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.22)\nproject(ggml CUDA)\nadd_library(ggml OBJECT {sources})\n"
        f"target_include_directories(ggml PRIVATE {GGML}/include {GGML}/src)\n"
        "target_compile_options(ggml PRIVATE -std=c++17 -use_fast_math -extended-lambda)\n"
    )
    for build, launcher in ("ours", PREHEAT), ("theirs", ""):
        settings = {"BUILD_TYPE": "Release", "CUDA_ARCHITECTURES": "90-real", "CUDA_COMPILER": bench.nvcc}
        settings |= {"CUDA_COMPILER_LAUNCHER": str(launcher), "CUDA_FLAGS": f"-L{Path(bench.nvcc).parent.parent}/lib"}
        bench.time("cmake", "-GNinja", "-B", build, *(f"-DCMAKE_{name}={value}" for name, value in settings.items()))

    def from_cold(build: str) -> Cost:
        bench.server("stop")
        bench.time(PREHEAT, "cache", "clear")
        bench.time("ninja", "-C", build, "-t", "clean")
        return bench.time("ninja", "-C", build)

    turns = [(from_cold("ours"), from_cold("theirs")) for _ in range(TURNS)]
    ours, theirs = (typical(side) for side in zip(*turns, strict=True))
    row("**20 files of ggml** through CMake and Ninja, from cold", "nvcc", ours, theirs)


def main() -> None:
    names = ["corpus", "hit", "ggml", "deepgemm", "deepgemm-source", "flashinfer", "torch", "torch-edit"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    parser.add_argument("--units", default=FEW_UNITS, help="a pattern for the names of the corpus's units; . for all")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--python", type=Path, default=ROOT / ".deps/torch/bin/python3", help="one that has PyTorch")
    arguments = parser.parse_args()
    corpus_units.install()
    units = [unit for unit in corpus_units.units() if re.search(arguments.units, unit.name)]
    rows: dict[str, Callable[[Bench], None]] = {
        "corpus": lambda bench: corpus_rows(bench, units, arguments.repeats),
        "hit": hit_row,
        "ggml": ggml_row,
        "deepgemm": deep_gemm_row,
        "deepgemm-source": deep_gemm_source_row,
        "flashinfer": flashinfer_row,
        "torch": lambda bench: load_inline_row(bench, arguments.python, False),
        "torch-edit": lambda bench: load_inline_row(bench, arguments.python, True),
    }
    nvcc = find_nvcc()
    print("| work | against | wall time, ours and theirs | CPU time, ours and theirs |\n| --- | --- | --- | --- |")
    for name in arguments.rows:
        with new_bench(nvcc) as bench:
            rows[name](bench)


if __name__ == "__main__":
    main()
