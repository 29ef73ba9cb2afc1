"""Times the plausible schedules of the Hopper kernel on many shapes, and prints a line of CSV for each.

The constants of src/kernels/fusion/hopper_cost_model.cpp are fitted to this output.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import cache, partial

import torch
from gemms import LLAMA, normal, operands
from gpu_timing import Inputs, microseconds, rotation

import preheat

WEIGHTS = [*LLAMA, (1024, 4096), (3584, 18944), (4608, 3584), (768, 3072), (3072, 768), (7168, 2048), (1536, 7168)]
ROWS = [1, 32, 64, 128, 200, 256, 384, 512, 700, 1024, 2048, 4096]
TILES = [(128, n) for n in range(64, 257, 32)] + [(64, n) for n in range(32, 161, 32)]
EXPRESSIONS = {
    "plain": "x @ w.T",
    "gated": "g, u = chunk(x @ w.T, 2); silu(g) * u",
    "fp8": "scaled_matmul(x, w.T, sx, sw.T)",
}


def plausible_schedules(m: int, n: int, sms: int) -> Iterator[str]:
    for rows, columns in TILES:
        tiles = -(-m // rows) * -(-n // columns)
        if (rows > 64 >= m) or (m > 64 and rows * columns < 128 * 128 and tiles > 4 * sms):
            continue
        launches = [f"split={split}" for split in (2, 3, 4, 6, 8) if sms / 3 < tiles * split <= sms * 128 / rows]
        if 3 * tiles >= sms or m <= 64:
            launches += ["cluster=1x1", *["cluster=1x2"] * (m > 64), *["cluster=2x1"] * (m > rows)]
        # A tile of 64 rows is timed with the most stages that fit an SM, and with the most that fit half of one.
        stage_bytes = (min(-(-m // 8) * 8, rows) + columns) * 128
        depths = [f",stages={min((kib << 10) // stage_bytes, 32)}" for kib in (214, 103)] if rows == 64 else [""]
        yield from (f"tile={rows}x{columns},{launch}{depth}" for launch in launches for depth in depths)


def fp8_operands(m: int, n: int, k: int) -> Inputs:
    scales = (torch.rand(rows, k // 128, device="cuda") for rows in (m, n // 128))
    return *(normal(rows, k, dtype=torch.float8_e4m3fn) for rows in (m, n)), *scales


def sweep(kind: str, shapes: list[tuple[int, int, int]]) -> None:
    fuse = cache(lambda schedule: preheat.fuse(EXPRESSIONS[kind], force="hopper", schedule=schedule))
    sms = torch.cuda.get_device_properties().multi_processor_count
    make = fp8_operands if kind == "fp8" else operands
    fuse("").compile_all(*make(256, 256, 256))
    for m, n, k in shapes:
        sets = rotation(partial(make, m, n, k))
        plans = [(fuse(text), fuse(text).explain(*sets[0])) for text in plausible_schedules(m, n, sms)]
        sides: dict[str, Callable[..., object]] = {plan.schedule: fusion for fusion, plan in plans if plan.executor}
        if kind == "plain":
            sides["cuBLAS"] = lambda x, w: x @ w.T
        for name, time in zip(sides, microseconds([*sides.values()], sets, 3), strict=True):
            print(f'{kind},{m},{n},{k},"{name}",{time:.2f}', flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=EXPRESSIONS)
    for kind in parser.parse_args().kinds:
        shapes = [(m, n, k) for m in ROWS for n, k in WEIGHTS if m * n * k <= 1 << 38]
        sweep(kind, shapes if kind == "plain" else shapes[:: 4 if kind == "fp8" else 7])
