"""The benchmarks of the cache and of packs."""

import json
import subprocess
import time
from functools import partial
from importlib.util import find_spec
from itertools import islice
from statistics import median

import peers
from ours import BIN, Preheat, from_cold, require
from table import row, side_by_side, skip
from workloads import ARCH, KERNELS, ROOT, Variant, variants


def hit(preheat: Preheat, origin: str, variant: Variant) -> float:
    """Compiles in a new process, checks that `origin` served it, and returns the milliseconds inside the library."""
    result = preheat.command("compile", str(variant.file), "--kernel", variant.kernel, "--arch", ARCH, "--json")[1][0]
    require(result["origin"], origin)
    return float(result["ms"]["total"])


def disk_hit(raw: peers.Peer, repeats: int, has_gpu: bool) -> None:
    work = "`merge_sort` from disk in a new process, headers validated"
    batch = [next(variants("merge_sort"))] * (1 + repeats)
    with from_cold() as preheat:
        hit(preheat, "compiler", batch[0])
        ours = partial(hit, preheat, "disk")
        times = side_by_side(batch, ours, raw)
        row(work, "raw NVRTC", times[0], times[1], headline="a CUB kernel from the cache, its headers checked")
        if not has_gpu or find_spec("cupy") is None:
            skip(work, "CuPy, or its GPU, is missing")
            return
        times = side_by_side(batch, ours, partial(peers.in_new_process, peers.cupy_from_disk, preheat.folder / "cupy"))
        row(work, "CuPy's disk hit, with loading", times[0], times[1], cost=True)


def in_ranks(ranks: int, batch: list[Variant]) -> float:
    with from_cold() as preheat:
        command = [str(BIN / "preheat"), "build", str(preheat.jobs(batch)), "--arch", ARCH, "--json"]
        start = time.perf_counter()
        started = [subprocess.Popen(command, env=preheat.environment, stdout=subprocess.PIPE) for _ in range(ranks)]
        outputs = [rank.communicate()[0] for rank in started]
        elapsed = (time.perf_counter() - start) * 1000
    origins = [json.loads(line)["origin"] for output in outputs for line in output.splitlines()]
    require((origins.count("compiler"), origins.count("disk")), (len(batch), (ranks - 1) * len(batch)))
    return elapsed


def stampede(repeats: int) -> None:
    sorts = list(islice(variants("merge_sort"), 48))
    batch = sorts + [Variant(sort.file, sort.kernel, {"AGAIN": "1"}) for sort in sorts[:16]]
    rounds = [(in_ranks(8, batch), in_ranks(1, batch)) for _ in range(max(1, repeats * 2 // 3))]
    eight, one = (median(column) for column in zip(*rounds, strict=True))
    row("8 processes, the same 64 variants, from cold: 64 compiles", "one process", eight, one, cost=True)


def crowded(repeats: int) -> None:
    batch = [Variant(KERNELS / "saxpy.cu", "saxpy<float, 4>")] * (1 + 8 * repeats)
    with from_cold() as many, from_cold() as few:
        for preheat, entries in [(many, 100_000), (few, 1000)]:
            subprocess.run([BIN / "bench-fill", preheat.folder, str(entries)], cwd=ROOT, check=True)
            preheat.environment["PREHEAT_CACHE_DIR"] = str(preheat.folder / "cache")
        for origin, store in [("disk", "a cache"), ("pack", "a pack")]:
            times = side_by_side(batch, partial(hit, many, origin), partial(hit, few, origin))
            row(
                f"a hit among 100,000 entries in {store}, opening included",
                "among 1,000",
                times[0],
                times[1],
                cost=True,
            )
            for preheat in (many, few):
                preheat.environment["PREHEAT_PACK"] = str(preheat.folder / "k.pack")
