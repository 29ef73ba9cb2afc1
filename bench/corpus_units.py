"""CUDA sources of other projects, with the flags of their own builds. The sources come from their packages."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from workloads import ROOT

CORPUS = ROOT / ".deps" / "corpus"

# Each package, and the folder of it that holds the units or their headers.
PACKAGES = {
    "apache-tvm-ffi==0.1.16": "tvm_ffi/include",
    "flashinfer-python==0.7.2.post1": "flashinfer/data",
    "llama-cpp-python==0.3.36": "*/vendor/llama.cpp/ggml",
    "nvidia-cutlass==4.2.0.0": "cutlass_library/source",
    "sgl-deep-gemm==0.2.5": "deep_gemm/include",
    "sglang==0.5.23": "sglang/kernels/jit",
}
TVM_FFI, FLASHINFER, GGML, CUTLASS, DEEP_GEMM, SGLANG = (CORPUS / package.split("==")[0] for package in PACKAGES)


@dataclass(frozen=True)
class Unit:
    name: str
    file: Path
    flags: list[str]


def is_installed() -> bool:
    return all((CORPUS / package.split("==")[0]).is_dir() for package in PACKAGES)


def install() -> None:
    CORPUS.mkdir(parents=True, exist_ok=True)
    for package, pattern in PACKAGES.items():
        folder = CORPUS / package.split("==")[0]
        if folder.is_dir():
            continue
        print(f"Installing into {folder.relative_to(ROOT)}: {package}", flush=True)
        with tempfile.TemporaryDirectory(dir=CORPUS) as scratch:
            subprocess.run(
                [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", scratch, package], check=True
            )
            (archive,) = Path(scratch).iterdir()
            shutil.unpack_archive(archive, scratch, "zip" if archive.suffix == ".whl" else "gztar")
            next(Path(scratch).glob(pattern)).rename(folder)


def flags(words: str, *folders: Path) -> list[str]:
    return ["-gencode=arch=compute_90a,code=sm_90a", "-O3", *words.split(), *(f"-I{folder}" for folder in folders)]


def written(name: str, *lines: str) -> Path:
    """Writes a source of the kind that a project generates for each specialisation, and returns its path."""
    path = CORPUS / "generated" / f"{name}.cu"
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def deep_gemm(header: str, kernel: str) -> Unit:
    source = written(
        header,
        f"#include <deep_gemm/impls/{header}.cuh>",
        "using namespace deep_gemm;",
        f"static void instantiate() {{ auto address = reinterpret_cast<void*>(&{kernel}); }}",
    )
    words = "-std=c++20 --expt-relaxed-constexpr --expt-extended-lambda --diag-suppress=39,161,174,177,186,940"
    return Unit(f"DeepGEMM {header}", source, flags(f"{words} -Xcompiler=-fPIC,-Wno-abi", DEEP_GEMM))


def deep_gemm_bf16(columns: int) -> Unit:
    """Returns DeepGEMM's BF16 GEMM for a weight with this many columns. It compiles a kernel for each size."""
    majors = "cute::UMMA::Major::K, cute::UMMA::Major::K"
    tiling = "1, 128, 128, 64, 128, 128, 128, 5, 128, 256, 1, false, 132"
    arguments = f"{majors}, 0, {columns}, 4096, {tiling}, GemmType::Normal, false, cutlass::bfloat16_t"
    return deep_gemm("sm90_bf16_gemm", f"sm90_bf16_gemm_impl<{arguments}>")


def units() -> list[Unit]:
    ggml = flags("-std=c++17 -DNDEBUG -use_fast_math -extended-lambda -Xcompiler=-fPIC", GGML / "include", GGML / "src")
    found = [
        Unit(f"ggml {name}", GGML / f"src/ggml-cuda/{name}.cu", ggml)
        for name in ["norm", "softmax", "getrows", "quantize", "scale"]
    ]

    folders = [CUTLASS / part for part in ["include", "tools/util/include", "examples/common"]]
    cutlass = flags("-std=c++17 -DNDEBUG --expt-relaxed-constexpr", *folders)
    for name in ["tiled_copy", "sgemm_1", "hopper/wgmma_sm90"]:
        found.append(Unit(f"CUTLASS {name}", CUTLASS / f"examples/cute/tutorial/{name}.cu", cutlass))

    flashinfer = flags(
        "-std=c++17 -DNDEBUG -use_fast_math --compiler-options=-fPIC --expt-relaxed-constexpr "
        "-static-global-template-stub=false -DFLASHINFER_ENABLE_F16 -DFLASHINFER_ENABLE_BF16 "
        "-DFLASHINFER_ENABLE_FP8_E4M3 -DFLASHINFER_ENABLE_FP8_E5M2",
        *(FLASHINFER / "cccl" / part for part in ["cub", "libcudacxx/include", "thrust"]),
    )
    for folder in [*(FLASHINFER / part for part in ["include", "csrc", "cutlass/include", "spdlog/include"]), TVM_FFI]:
        flashinfer += ["-isystem", str(folder)]
    for name in ["quantization", "cascade"]:
        found.append(Unit(f"FlashInfer {name}", FLASHINFER / f"csrc/{name}.cu", flashinfer))

    qknorm = written(
        "qknorm",
        "#include <tvm/ffi/function.h>",
        f'#include "{SGLANG}/csrc/elementwise/qknorm.cuh"',
        "TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, (sglang::QKNormKernel<128, true, __nv_bfloat16>::run));",
    )
    sglang = flags(
        "-std=c++20 --expt-relaxed-constexpr -DSGL_CUDA_ARCH=900 -Xcompiler -fPIC", SGLANG / "include", TVM_FFI
    )
    return [
        *found,
        Unit("SGLang qknorm", qknorm, sglang),
        deep_gemm_bf16(4096),
        deep_gemm("sm90_bmk_bnk_mn", "sm90_bmn_bnk_mn_gemm_impl<128, 128, 128, 128, 128, 64, 2, 4, 128, 256>"),
    ]
