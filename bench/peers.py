"""The other ways to compile a variant. Each returns milliseconds, and keeps no results.

Run as a program, it times threads that share one process's PCH: peers.py NVRTC THREADS VARIANTS INCLUDE_DIR...
"""

import ctypes
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

from workloads import ARCH, Variant, serials, variants

Peer = Callable[[Variant], float]


class RejectedError(RuntimeError):
    """NVRTC did not compile a variant as it was meant to."""


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


class RawNvrtc:
    """Times nvrtcCompileProgram alone."""

    def __init__(self, library: Path, include_dirs: Sequence[str], flags: Sequence[str] = ()) -> None:
        for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        self.nvrtc = ctypes.CDLL(str(library))
        self.flags = [f"-arch={ARCH}", "-std=c++17", "--no-cache", *flags, *(f"-I{path}" for path in include_dirs)]
        self.nvrtc.nvrtcSetPCHHeapSize(ctypes.c_size_t(1 << 30))  # The default is too small for newer releases.

    def __call__(self, variant: Variant, expect: bytes = b"") -> float:
        nvrtc, program = self.nvrtc, ctypes.c_void_p()
        flags = self.flags + [f"-D{name}={value}" for name, value in variant.defines.items()]
        if "cute" in variant.file.name:
            flags.append("-default-device")
        argv = (ctypes.c_char_p * len(flags))(*(flag.encode() for flag in flags))
        source, name = variant.file.read_bytes(), variant.file.name.encode()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, name, 0, None, None)
        nvrtc.nvrtcAddNameExpression(program, variant.kernel.encode())
        start = time.perf_counter()
        status = nvrtc.nvrtcCompileProgram(program, len(flags), argv)
        elapsed = (time.perf_counter() - start) * 1000
        size = ctypes.c_size_t()
        nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value + 1)
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
        if status != 0 or expect not in log.value:
            raise RejectedError(f"NVRTC gave status {status} for {variant}:\n{log.value.decode()}")
        return elapsed


def in_new_process(timed: Callable[..., float], *arguments: object) -> float:
    """Calls `timed` in a new process and returns its result, which leaves out the time to start that process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(timed, *arguments).result()


def first_compile(library: Path, include_dirs: Sequence[str], variant: Variant) -> float:
    return RawNvrtc(library, include_dirs)(variant)


def cuda_core(include_dirs: Sequence[str], pch: bool) -> Peer:
    from cuda.core import Program, ProgramOptions

    options = ProgramOptions(arch=ARCH, std="c++17", include_path=list(include_dirs), no_cache=True, pch=pch or None)

    def compile_variant(variant: Variant) -> object:
        program = Program(variant.file.read_text(), code_type="c++", options=options)
        return program.compile("cubin", name_expressions=(variant.kernel,))

    return lambda variant: milliseconds(lambda: compile_variant(variant))


def cupy() -> Peer:
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    from cupy import RawModule

    def compile_variant(variant: Variant) -> object:
        source = f"{variant.file.read_text()}\n// {next(serials)}\n"  # The serial number makes it miss the cache.
        module = RawModule(code=source, options=("-std=c++17", "--no-cache"), name_expressions=[variant.kernel])
        return module.compile()

    return lambda variant: milliseconds(lambda: compile_variant(variant))


def cupy_from_disk(cache: Path, variant: Variant) -> float:
    """Times CuPy with the kernel instantiated in the source, its best case. The time includes loading the module."""
    os.environ.pop("CUPY_CACHE_IN_MEMORY", None)
    os.environ["CUPY_CACHE_DIR"] = str(cache)
    from cupy import RawModule

    RawModule(code="__global__ void warm_up() {}", options=("-std=c++17",)).compile()
    module = RawModule(
        code=f"{variant.file.read_text()}\n__device__ auto keep = {variant.kernel};", options=("-std=c++17",)
    )
    return milliseconds(module.compile)


def time_threads(library: Path, threads: int, size: int, include_dirs: Sequence[str]) -> tuple[float, float]:
    """Returns the cold and the warm milliseconds of a batch on threads that share NVRTC's own PCH.

    In the cold batch, the first variant creates the PCH and the threads then share the rest. The warm batch reuses it.
    """
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(threads) as pool:
        compile_variant = RawNvrtc(library, include_dirs, ["-pch", f"--pch-dir={folder}"])
        batch = list(islice(variants("merge_sort"), size))

        def share(part: Sequence[Variant]) -> object:
            return list(pool.map(lambda variant: compile_variant(variant, b"using precompiled"), part))

        cold = milliseconds(lambda: (compile_variant(batch[0], b"creating precompiled"), share(batch[1:])))
        return cold, milliseconds(lambda: share(batch))


if __name__ == "__main__":
    print(*time_threads(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:]))
