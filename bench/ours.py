"""Runs preheat for the benchmarks, both as a command and inside a long-running process."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import ARCH, ROOT, Variant

BIN = ROOT / "build" / "bin"


def require(found: object, expected: object) -> None:
    """Raises unless the two are equal. Benchmarks use it to check that they measured the path that they claim."""
    if found != expected:
        raise RuntimeError(f"expected {expected}, found {found}")


@dataclass
class Process:
    """A running bench-compile process (compile.cpp), which compiles each request that is written to its input."""

    child: "subprocess.Popen[str]"
    resident: int = 0

    def read(self) -> tuple[float, str]:
        assert self.child.stdout is not None
        elapsed, pch, resident = self.child.stdout.readline().split()
        self.resident = int(resident)
        return float(elapsed), pch

    def compile(self, variant: Variant, pch: str, *more: str) -> float:
        defines = [part for define in variant.defines.items() for part in define]
        print(variant.file, variant.kernel, *defines, *more, sep="\t", file=self.child.stdin, flush=True)
        elapsed, status = self.read()
        require(status, pch)
        return elapsed


@dataclass
class Preheat:
    """preheat with a cache directory of its own."""

    environment: dict[str, str]
    folder: Path

    def command(self, *words: str) -> tuple[float, list[dict[str, Any]]]:
        """Runs the `preheat` command, and returns the milliseconds of the whole process and its JSON results."""
        start = time.perf_counter()
        done = subprocess.run([BIN / "preheat", *words], env=self.environment, capture_output=True, text=True)
        elapsed = (time.perf_counter() - start) * 1000
        if done.returncode != 0:
            raise RuntimeError(done.stdout + done.stderr)
        return elapsed, [json.loads(line) for line in done.stdout.splitlines()]

    @staticmethod
    def flags(variant: Variant) -> list[str]:
        defines = [f"-D{name}={value}" for name, value in variant.defines.items()]
        return [str(variant.file), *defines, "--arch", ARCH, "--no-cache", "--json"]

    def precompile(self, variant: Variant) -> None:
        self.command("precompile", *self.flags(variant))

    def compile(self, variant: Variant, pch: str) -> float:
        output = str(self.folder / "out.cubin")
        elapsed, results = self.command("compile", *self.flags(variant), "--kernel", variant.kernel, "-o", output)
        require(results[0]["pch"], pch)
        return elapsed

    def jobs(self, batch: Sequence[Variant]) -> Path:
        lines = ({"file": str(item.file), "kernels": [item.kernel], "defines": item.defines} for item in batch)
        path = self.folder / "jobs.jsonl"
        path.write_text("\n".join(map(json.dumps, lines)))
        return path

    def build(self, batch: Sequence[Variant], creations: int) -> float:
        elapsed, results = self.command("build", str(self.jobs(batch)), "--arch", ARCH, "--no-cache", "--json")
        require(sorted(result["pch"] for result in results), ["created"] * creations + ["hit"] * len(batch[creations:]))
        return elapsed

    @contextmanager
    def process(self) -> Iterator[Process]:
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [BIN / "bench-compile"], env=self.environment, stdin=pipe, stdout=pipe, text=True
        ) as child:
            process = Process(child)
            process.read()
            yield process


@contextmanager
def from_cold() -> Iterator[Preheat]:
    with tempfile.TemporaryDirectory() as folder:
        yield Preheat(os.environ | {"PREHEAT_CACHE_DIR": folder}, Path(folder))


@contextmanager
def on_cores(cores: Iterable[int]) -> Iterator[None]:
    """Restricts this process, and those that it starts within the block, to these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
