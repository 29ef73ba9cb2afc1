"""Where the clients of client_kernels.py are installed, and how to start one. Their tests use this too."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PROGRAM = Path(__file__).with_name("client_kernels.py")
FOLDER = Path(os.environ.get("PREHEAT_CLIENTS", PROGRAM.parents[1] / ".deps" / "clients"))
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))

# Prints the modules among its arguments that are not installed, without the cost of importing those that are.
FIND_MISSING = """
import importlib.util, sys
for name in sys.argv[1:]:
    if not (importlib.util.find_spec(name.partition(".")[0]) and importlib.util.find_spec(name)):
        print(name)
"""


@dataclass(frozen=True)
class Client:
    work: str
    title: str
    modules: tuple[str, ...]
    needs_gpu: bool = False

    def command(self, variant: int) -> list[str]:
        return [python(), str(PROGRAM), self.work, str(variant)]

    def environment(self, base: dict[str, str], scratch: Path, has_gpu: bool) -> dict[str, str]:
        """Returns the environment `base`, changed so that neither the client's cache nor NVRTC's can hit.

        It may create files in the folder `scratch`.
        """
        libraries, modules = [str(TOOLKIT / "lib64")], [str(FOLDER / "coop")] if self.work == "coop" else []
        if not has_gpu and self.work == "compute":  # It links the driver, though it compiles without calling it.
            (scratch / "libcuda.so.1").unlink(missing_ok=True)
            (scratch / "libcuda.so.1").symlink_to(TOOLKIT / "lib64" / "stubs" / "libcuda.so")
            libraries.append(str(scratch))
        paths = {
            name: os.pathsep.join(filter(None, [*ours, base.get(name)]))
            for name, ours in [("LD_LIBRARY_PATH", libraries), ("PYTHONPATH", modules)]
        }
        caches = {"TILELANG_DISABLE_CACHE": "1", "TILELANG_CACHE_DIR": str(scratch), "CUDA_CACHE_DISABLE": "1"}
        return base | paths | caches | {"CUDA_HOME": str(TOOLKIT)}

    def skip_reason(self, environment: dict[str, str], has_gpu: bool) -> str:
        """Returns the reason that this client cannot run on this machine, or an empty string if it can."""
        if self.needs_gpu and not has_gpu:
            return "it takes its target from a GPU, and there is none"
        if not (TOOLKIT / "lib64" / "libnvrtc.so.13").exists():
            return f"{TOOLKIT} is no CUDA 13 toolkit; set CUDA_HOME"
        missing = subprocess.check_output([python(), "-c", FIND_MISSING, *self.modules], env=environment, text=True)
        return f"{missing.split()[0]} is missing; scripts/setup_clients.sh installs it" if missing else ""


def python() -> str:
    own = FOLDER / "bin" / "python3"
    return str(own) if own.exists() else sys.executable


CLIENTS = [
    Client("numba", "numba-cuda with LTO (it links a CUB sort)", ("numba_cuda", "cffi")),
    Client("compute", "cuda.compute (a reduction)", ("cuda.compute",)),
    Client("coop", "cuda.coop (a radix sort)", ("cuda.coop", "numba_cuda"), needs_gpu=True),
    Client("matmul", "nvmath-python (a `Matmul`)", ("nvmath", "numba_cuda")),
    Client("fft", "nvmath-python (an `FFT` of the same size)", ("nvmath", "numba_cuda")),
    Client("tilelang", "TileLang (a GEMM)", ("tilelang", "torch")),
]
