"""The kernels that are measured, and an endless supply of variants of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, cycle, product
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KERNELS = ROOT / "examples" / "kernels"
ARCH = "sm_90"

TYPES = {
    "merge_sort": ["float", "int", "unsigned", "double", "long long", "short"],
    "rms_norm": ["__nv_bfloat16", "__half", "float"],
    "cute_transpose": ["float", "int", "double"],
}


@dataclass(frozen=True)
class Variant:
    file: Path
    kernel: str
    defines: dict[str, str] = field(default_factory=dict)

    def with_new_preamble(self, serial: int) -> "Variant":
        """Returns the same work with a preamble that no PCH fits. A reserved macro is always part of the preamble."""
        return Variant(self.file, self.kernel, self.defines | {"__BENCH_SERIAL": str(serial)})


def variants(workload: str) -> Iterator[Variant]:
    """Yields variants without end. They repeat (after 48 for merge_sort), but no side caches results."""
    file = KERNELS / f"{workload}.cu"
    for items, kind in cycle(product([4, 5, 3, 6, 2, 7, 1, 8], TYPES.get(workload, ["float", "int", "unsigned"]))):
        if workload == "scan_by_macro":
            yield Variant(file, "scan", {"ELEMENT_TYPE": kind, "ITEM_COUNT": str(items)})
        else:
            yield Variant(file, f"{workload.removeprefix('cute_')}<{kind}, {items}>")


serials = count()
