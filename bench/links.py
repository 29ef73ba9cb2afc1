"""The benchmarks of linking, of lean modules and of facts."""

from dataclasses import replace
from functools import partial
from itertools import islice

import peers
from ours import Preheat, from_cold
from table import row, side_by_side
from workloads import ARCH, KERNELS, Variant, variants

CALLER, PROVIDER = KERNELS / "sort_caller.cu", KERNELS / "sort_provider.cu"


def size_of(preheat: Preheat, *words: str) -> float:
    return float(preheat.command(*words, "--arch", ARCH, "--no-cache", "--json")[1][0]["bytes"])


def linking(raw: peers.Peer, repeats: int) -> None:
    with from_cold() as preheat, preheat.process() as process:
        ready, whole = str(preheat.folder / "sort.ltoir"), preheat.folder / "whole.cu"
        size_of(preheat, "compile", str(PROVIDER), "--emit", "ltoir", "-o", ready)
        whole.write_text(PROVIDER.read_text() + CALLER.read_text())
        batch = [Variant(CALLER, f"scale_and_sort<{n}>") for n in range(2, repeats + 3)]
        flags = ["--arch", ARCH, "--no-cache", "--json"]
        running, new, theirs = side_by_side(
            batch,
            lambda variant: process.compile(variant, "skipped", "--link", ready),
            lambda variant: preheat.command("link", str(CALLER), ready, "--kernel", variant.kernel, *flags)[0],
            lambda variant: raw(replace(variant, file=whole)),
        )
        work = "a new header-free kernel, compiled and linked to a ready sort"
        headline = "a new kernel linked to a ready CUB sort"
        row(f"{work}, in a running process", "raw NVRTC on the whole", running, theirs, headline=headline)
        row(f"{work}, whole new process", "raw NVRTC on the whole", new, theirs)

        sort, kernel = next(variants("merge_sort")), batch[0].kernel
        for name, source, expression, ours in [
            ("that link's cubin", whole, kernel, size_of(preheat, "link", str(CALLER), ready, "--kernel", kernel)),
            (
                "`merge_sort`'s cubin",
                sort.file,
                sort.kernel,
                size_of(preheat, "compile", str(sort.file), "-k", sort.kernel),
            ),
        ]:
            instantiated = preheat.folder / "instantiated.cu"
            instantiated.write_text(f"{source.read_text()}\nauto keep = {expression};\n")
            nvcc = size_of(preheat, "compile", str(instantiated), "--backend", "nvcc")
            print(f"| {name} | nvcc's | {ours:,.0f} bytes | {nvcc:,.0f} bytes | {ours / nvcc:.2f}x the size |")


def facts(repeats: int) -> None:
    storage = "cub::BlockMergeSort<float, 128, 4>::TempStorage"
    batch = list(islice(variants("merge_sort"), 1)) * (1 + 12 * repeats)
    with from_cold() as preheat, preheat.process() as process:
        preheat.precompile(batch[0])

        def timed(more: list[str], variant: Variant) -> float:
            return process.compile(variant, "hit", *more)

        asking = ["--fact", f"sizeof({storage})", "--fact", f"alignof({storage})"]
        ours, without = side_by_side(batch, partial(timed, asking), partial(timed, []))
    row("`merge_sort` with its scratch's size and alignment, PCH on disk", "without", ours, without, cost=True)
