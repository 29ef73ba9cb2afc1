"""Compiles other projects' CUDA, unchanged and with its own flags, beside `nvcc -cubin`."""

import argparse
import re
import subprocess
import time
from collections import Counter
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import corpus_units
from corpus_units import Unit
from ours import Preheat, from_cold, require
from table import figure, row, skip


def find_nvcc() -> str:
    with from_cold() as preheat:
        checks = preheat.command("doctor", "--json")[1][0]["checks"]
    return str(next(check["path"] for check in checks if check["subject"] == "nvcc"))


def with_nvcc(nvcc: str, unit: Unit, output: Path) -> float:
    start = time.perf_counter()
    subprocess.run([nvcc, "-cubin", unit.file, "-o", output, *unit.flags], capture_output=True, check=True)
    return (time.perf_counter() - start) * 1000


def with_preheat(preheat: Preheat, unit: Unit, output: Path) -> tuple[float, dict[str, Any]]:
    elapsed, (result,) = preheat.command("compile", str(unit.file), "--json", "-o", str(output), "--", *unit.flags)
    require(result["origin"], "compiler")
    return elapsed, result


def without_module_ids(symbol: str) -> str:
    """Removes the IDs that nvcc puts in symbols with internal linkage.

    They depend on the file's path and time and on nvcc's process, so no two compiles have the same.
    """
    while found := re.search(r"([1-9]\d)(?=_INTERNAL_|_GLOBAL__N_)", symbol):
        symbol = symbol[: found.start()] + symbol[found.end() + int(found[1]) :]
    return symbol


def kernels_of(preheat: Preheat, cubin: Path) -> Counter[str]:
    kernels = preheat.command("inspect", str(cubin), "--json")[1][0]["kernels"]
    return Counter(without_module_ids(kernel["symbol"]) for kernel in kernels)


def measure(nvcc: str, unit: Unit, repeats: int) -> tuple[dict[str, Any], int, float, float]:
    """Returns preheat's result, the number of kernels, and the median milliseconds of preheat and of nvcc.

    Each repeat starts with an empty cache directory, and both compilers must produce the same kernels.
    """
    times = []
    for _ in range(repeats):
        with from_cold() as preheat:
            ours, theirs = preheat.folder / "ours.cubin", preheat.folder / "theirs.cubin"
            elapsed, result = with_preheat(preheat, unit, ours)
            times.append((elapsed, with_nvcc(nvcc, unit, theirs)))
            kernels, expected = kernels_of(preheat, ours), kernels_of(preheat, theirs)
            require([*(kernels - expected), *(expected - kernels)][:2], [])
    return result, kernels.total(), median(pair[0] for pair in times), median(pair[1] for pair in times)


def each_unit(nvcc: str, repeats: int, shown: bool) -> None:
    ratios = []
    units = corpus_units.units()
    if shown:
        print("| unit | route | kernels | preheat | nvcc | time |\n| --- | --- | --- | --- | --- | --- |")
    for unit in units:
        result, kernels, ours, theirs = measure(nvcc, unit, repeats)
        route = f"NVRTC, PCH {result['pch']}"
        if result["backend_reason"]:
            route = "nvcc: " + re.sub(r"^\S*/", "", result["backend_reason"]).split(",")[0]
            ratios.append(ours / theirs)
        if shown:
            times = f"{figure(ours)} ms | {figure(theirs)} ms | {ours / theirs:.2f}x"
            print(f"| {unit.name} | {route} | {kernels} | {times} |", flush=True)
    if shown:
        print("\n| work | against | preheat | peer | ratio |\n| --- | --- | --- | --- | --- |")
    print(f"| units of the corpus that compile unchanged, to the same kernels | `nvcc -cubin` | | | all {len(units)} |")
    spread = f"{geometric_mean(ratios):.2f}x the time (geometric mean); at most {max(ratios):.2f}x"
    print(f"| the {len(ratios)} that go to nvcc, from cold | `nvcc -cubin` | | | {spread} |", flush=True)


def new_variant(nvcc: str, repeats: int) -> None:
    times = []
    with from_cold() as preheat:
        output = preheat.folder / "out.cubin"
        with_preheat(preheat, corpus_units.deep_gemm_bf16(4096), output)
        for serial in range(repeats):
            unit = corpus_units.deep_gemm_bf16(4096 + 512 * (serial + 1))
            elapsed, result = with_preheat(preheat, unit, output)
            require(result["pch"], "hit")
            times.append((elapsed, with_nvcc(nvcc, unit, output)))
    ours, theirs = (median(column) for column in zip(*times, strict=True))
    row("a new DeepGEMM variant, whole new process, PCH on disk", "`nvcc -cubin`", ours, theirs)


def rows(repeats: int) -> None:
    """Prints the corpus's rows of run.py's table. They are skipped if the corpus is not installed."""
    if not corpus_units.is_installed():
        skip("the corpus", "`make corpus` installs it")
        return
    nvcc = find_nvcc()
    each_unit(nvcc, max(1, repeats // 9), shown=False)
    new_variant(nvcc, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1, help="turns on each unit")
    repeats = parser.parse_args().repeats
    corpus_units.install()
    nvcc = find_nvcc()
    each_unit(nvcc, repeats, shown=True)
    new_variant(nvcc, max(5, repeats))


if __name__ == "__main__":
    main()
