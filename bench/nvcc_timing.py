"""Times commands that run nvcc, with the CPU time that their snapshots spend for them."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from corpus_units import Unit
from table import figure
from workloads import ROOT

PREHEAT = ROOT / "build/bin/preheat"
Words = Sequence[str | Path]

# The rows that time a whole build take the median of this many turns.
TURNS = 3


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float


def typical(costs: Sequence[Cost], average: Callable[[list[float]], float] = median) -> Cost:
    return Cost(average([cost.wall for cost in costs]), average([cost.cpu for cost in costs]))


def compared(ours: float, theirs: float, as_cost: bool) -> str:
    ratio = f"{ours / theirs:.2f}x the time" if as_cost else f"{theirs / ours:.1f}x faster"
    return f"{figure(ours * 1000)} and {figure(theirs * 1000)} ms: {ratio}"


def row(work: str, against: str, ours: Cost, theirs: Cost, as_cost: bool = False) -> None:
    wall, cpu = compared(ours.wall, theirs.wall, as_cost), compared(ours.cpu, theirs.cpu, as_cost)
    print(f"| {work} | {against} | {wall} | {cpu} |", flush=True)


class Bench:
    """A scratch folder with a cache directory, and so a server, of its own."""

    def __init__(self, folder: Path, nvcc: str) -> None:
        self.folder, self.nvcc = folder, nvcc
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("CCACHE_")}
        self.env |= {"PREHEAT_CACHE_DIR": str(folder / "cache"), "CCACHE_DIR": str(folder / "ccache")}
        self.edits = 0

    def server(self, command: str) -> dict[str, list[dict[str, int]]]:
        return dict(json.loads(subprocess.check_output([PREHEAT, "server", command, "--json"], env=self.env)))

    def snapshots_cpu(self) -> dict[int, float]:
        """A snapshot's forks are not the command's children, so their time is read from each snapshot."""
        seconds = {}
        for snapshot in self.server("status").get("snapshots", []):
            with suppress(KeyError, OSError):
                ticks = Path(f"/proc/{snapshot['pid']}/stat").read_text().rpartition(")")[2].split()[11:15]
                seconds[snapshot["pid"]] = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return seconds

    def time(self, *words: str | Path) -> Cost:
        held, before, start = self.snapshots_cpu(), resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(words, cwd=self.folder, env=self.env, capture_output=True, text=True)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode != 0:
            sys.exit(f"{words} failed:\n{done.stdout}{done.stderr}")
        forks = sum(seconds - held.get(pid, 0) for pid, seconds in self.snapshots_cpu().items())
        return Cost(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime + forks)

    def edited(self, unit: Unit, phase: str) -> Words:
        """Returns the command for a copy of the unit that has a kernel which no compile has seen."""
        self.edits += 1
        source = self.folder / unit.file.name
        source.write_text(f"{unit.file.read_text()}\n__global__ void edit(int* p) {{ *p = {self.edits}; }}\n")
        return [self.nvcc, phase, source, f"-I{unit.file.parent}", *unit.flags, "-o", "output"]


@contextmanager
def new_bench(nvcc: str) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), nvcc)
        try:
            (bench.folder / "empty.cu").write_text("")
            bench.time(PREHEAT, nvcc, "-ptx", "empty.cu")  # This runs the self-test, which a cache needs only once.
            bench.server("stop")
            yield bench
        finally:
            bench.server("stop")
