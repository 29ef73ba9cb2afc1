"""Benchmarks unmodified clients of NVRTC, with and without `preheat exec`."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

from client_rows import new_kernel
from client_setup import CLIENTS
from ours import BIN, Preheat, from_cold, require
from table import row, skip

CLIENT = Path(__file__).with_name("client.py")
ALONE = "the same program alone"


class Clients:
    def __init__(self, include_dirs: Sequence[str], repeats: int) -> None:
        self.include_dirs, self.repeats = include_dirs, repeats

    def run(self, preheat: Preheat, served: bool, work: str, first: int, count: int) -> tuple[float, dict[str, Any]]:
        """Runs client.py in a new process with empty CuPy and NVRTC caches, under `preheat exec` if `served`.

        Returns the milliseconds, and the summary that `exec` printed, which is empty if it was not used.
        """
        command = [sys.executable, str(CLIENT), work, str(first), str(count), *self.include_dirs]
        with tempfile.TemporaryDirectory() as folder:
            environment = preheat.environment | {"CUPY_CACHE_DIR": f"{folder}/cupy", "CUDA_CACHE_PATH": f"{folder}/own"}
            environment.pop("CUPY_CACHE_IN_MEMORY", None)
            ahead = [str(BIN / "preheat"), "exec", "--json", "--"] if served else []
            lines = subprocess.check_output([*ahead, *command], env=environment, text=True).splitlines()
        summary = json.loads(lines[-1]) if served else {}
        require(summary.get("passed_through", 0), 0)
        return float(lines[0]), summary

    def new_variant(self, work: str, client: str) -> None:
        with from_cold() as preheat:
            self.run(preheat, True, work, 0, 2)  # This makes the PCH.
            turns = []
            for first in range(2, 2 + self.repeats):
                ours, summary = self.run(preheat, True, work, first, 1)
                require(summary["pch"].get("hit"), 1)
                turns.append((ours, self.run(preheat, False, work, first, 1)[0]))
        ours, theirs = map(median, zip(*turns, strict=True))
        title = f"a new `merge_sort` variant through {client}, new process, PCH on disk"
        row(title, ALONE, ours, theirs, headline=f"{client} under exec: a new CUB variant")

    def threads(self) -> None:
        with from_cold() as preheat:
            ours, summary = self.run(preheat, True, "threads", 0, 48)
            require(summary["compiles"], 48)
            theirs = self.run(preheat, False, "threads", 0, 48)[0]
        title = "16 threads compiling 48 variants through cuda.core, from cold"
        row(title, ALONE, ours, theirs, headline="cuda.core under exec: 48 variants on 16 threads")

    def header_free(self) -> None:
        for title, count, rounds in [("as a new process's only compile", 1, 3), ("the median of 24 in one", 24, 1)]:
            turns = []
            for _ in range(max(1, rounds * self.repeats // 2)):
                with from_cold() as preheat:
                    ours, summary = self.run(preheat, True, "saxpy", 0, count)
                    require(summary["compiles"], count)
                    turns.append((ours, self.run(preheat, False, "saxpy", 0, count)[0]))
            ours, theirs = map(median, zip(*turns, strict=True))
            row(f"a new `saxpy` variant through cuda.core, {title}", ALONE, ours, theirs, cost=True)

    def ordinary(self) -> None:
        turns = []
        for _ in range(max(1, self.repeats // 3)):
            with from_cold() as preheat:
                cold, summary = self.run(preheat, True, "ordinary", 0, 0)
                again, repeated = self.run(preheat, True, "ordinary", 0, 0)
                require(repeated["hits"], summary["calls"])
                preheat.environment["PREHEAT_CACHE"] = "off"
                with_pch = self.run(preheat, True, "ordinary", 0, 0)[0]
                turns.append((cold, with_pch, again, self.run(preheat, False, "ordinary", 0, 0)[0]))
        cold, with_pch, again, theirs = map(median, zip(*turns, strict=True))
        row(f"a CuPy script of 30 operations ({summary['calls']} compiles), from cold", ALONE, cold, theirs)
        row("the same, PCH on disk", ALONE, with_pch, theirs)
        row("the same, results on disk", ALONE, again, theirs)

    def all(self, cores: int, has_gpu: bool) -> None:
        for client in CLIENTS:
            new_kernel(client, max(1, self.repeats // 3), has_gpu)
        if find_spec("cuda") is None or find_spec("cuda.core") is None:
            skip("clients under `exec`", "cuda.core is missing")
            return
        self.new_variant("core", "cuda.core")
        if cores >= 16:
            self.threads()
        else:
            skip("16 threads compiling 48 variants", f"this machine has {cores} cores")
        self.header_free()
        if has_gpu and find_spec("cupy") is not None:
            self.new_variant("cupy", "CuPy")
            self.ordinary()
        else:
            skip("CuPy under `exec`", "CuPy, or its GPU, is missing")
