"""Programs that know nothing of preheat. Each prints milliseconds: client.py WORK FIRST COUNT INCLUDE_DIR...

They compile COUNT variants, from the FIRST. Imports, and the making of a context, are not timed.
"""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from statistics import median

from peers import milliseconds
from workloads import ARCH, Variant, variants


def with_cuda_core(include_dirs: Sequence[str]) -> Callable[[Variant], object]:
    from cuda.core import Program, ProgramOptions

    def compile_variant(variant: Variant) -> object:
        options = ProgramOptions(arch=ARCH, std="c++17", include_path=list(include_dirs))
        program = Program(variant.file.read_text(), code_type="c++", options=options)
        return program.compile("cubin", name_expressions=(variant.kernel,))

    return compile_variant


def with_cupy() -> Callable[[Variant], object]:
    import cupy

    cupy.cuda.runtime.free(0)
    return lambda variant: cupy.RawModule(code=variant.file.read_text(), name_expressions=[variant.kernel]).compile()


def start_the_driver() -> None:
    """Initialises the driver before the timing starts.

    NVRTC would otherwise do so in its first compile, for its own cache, and a program that launches has done it anyway.
    """
    from cuda.bindings import driver

    try:
        driver.cuInit(0)
    except RuntimeError:
        return


def ordinary_cupy() -> float:
    """Returns the milliseconds of thirty CuPy operations, such as a beginner's script might have."""
    import cupy as cp
    import numpy

    x = cp.asarray(numpy.random.default_rng(0).random((256, 256), dtype=numpy.float32))

    def work() -> float:
        y = cp.tanh((x - x.mean()) / x.std()) * 2 + 1
        z = cp.where(y > 0.5, cp.exp(-y), cp.sqrt(cp.abs(y))).astype(cp.float64)
        rows = cp.clip(cp.log1p(z), 0, 1).sum(axis=1)
        order = cp.argsort(rows)
        picked = cp.concatenate([z[order[:8]], z.T[:8] ** 2])
        counts = cp.bincount((cp.arange(256) % 7 + z.argmax(axis=0)) // 4)
        parts = [cp.cumsum(picked.ravel())[-1], cp.maximum(rows, 1).min(), cp.count_nonzero(counts), cp.isnan(z).any()]
        return float(sum(part.item() for part in parts))

    return milliseconds(work)


def main() -> None:
    work, first, count, *include_dirs = sys.argv[1:]
    if work == "ordinary":
        print(ordinary_cupy())
        return
    start_the_driver()
    compile_variant = with_cupy() if work == "cupy" else with_cuda_core([] if work == "saxpy" else include_dirs)
    batch = list(islice(variants("saxpy" if work == "saxpy" else "merge_sort"), int(first), int(first) + int(count)))
    if work == "threads":
        with ThreadPoolExecutor(16) as pool:
            print(milliseconds(lambda: list(pool.map(compile_variant, batch))))
    else:
        print(median(milliseconds(lambda: compile_variant(variant)) for variant in batch))  # noqa: B023


if __name__ == "__main__":
    main()
