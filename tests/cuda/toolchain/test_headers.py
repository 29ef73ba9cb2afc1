"""Sources that were written for nvcc compile unchanged under NVRTC."""

import platform
import re
import sysconfig

import pytest
from harness import DATA, RELEASES, ROOT, release_root, sampled

SOURCES = DATA / "headers" / "for_nvcc"
SYSTEM_DIRS = ["-I/usr/include", f"-I/usr/include/{sysconfig.get_config_var('MULTIARCH')}"]


def ptx_of(preheat, source, *flags, release="13.0"):
    preheat.env["PREHEAT_CUDA_ROOT"] = str(release_root(release))
    command = ["compile", source, "--backend", "nvrtc", "--arch", "sm_90a", "--emit", "ptx", "-o", "-"]
    return preheat.text(*command, *flags)[0]


def kernels_in(ptx):
    return set(re.findall(r"\.entry (\w+)", ptx))


@pytest.mark.parametrize("release", ["12.6", "13.0", "13.5"])
def test_names_need_no_include(preheat, release):
    ptx = ptx_of(preheat, SOURCES / "no_includes.cu", "--std", "20", release=release)
    assert kernels_in(ptx) == {"no_includes"}
    assert "griddepcontrol.wait" in ptx
    assert "griddepcontrol.launch_dependents" in ptx


def test_a_source_may_still_define_those_names_itself(preheat):
    source = preheat.write(
        "k.cu",
        """#include <cmath>
        #include <cuda_runtime.h>
        struct uint { int value; };
        constexpr int M_PIf = 73001;
        __device__ int cudaGridDependencySynchronize() { return M_PIf; }
        __global__ void k(uint* out) { out->value = cudaGridDependencySynchronize(); }""",
    )
    assert "73001" in ptx_of(preheat, source)


@pytest.mark.parametrize("release", RELEASES)
def test_headers_shared_with_the_host(preheat, release):
    assert kernels_in(ptx_of(preheat, SOURCES / "c_library.cu", release=release)) == {"c_library"}


def test_cute_takes_the_drivers_tensor_map(preheat):
    assert kernels_in(ptx_of(preheat, SOURCES / "tensor_map.cu")) == {"_Z8prefetchILi2EEv14CUtensorMap_stPKS0_"}


@pytest.mark.parametrize("release", sampled(["12.6", "13.0", "13.5"], "13.5"))
def test_thrust_runs_its_sequential_algorithms(preheat, release):
    ptx = ptx_of(preheat, SOURCES / "sequential_thrust.cu", release=release)
    assert kernels_in(ptx) == {"sequential_thrust", "sum_of_range"}
    assert str(70000 + 1000 + 1001 + 1002 + 1003) in ptx


@pytest.mark.parametrize("cccl", sampled(["12.3", "12.4"], "12.3"))
def test_cub_of_an_older_cccl(preheat, cccl):
    headers = ROOT / ".deps" / f"cccl-{cccl}" / "nvidia" / "cuda_cccl" / "include"
    assert headers.is_dir(), "`make test-full` installs it"
    ptx = ptx_of(preheat, SOURCES / "block_algorithms.cu", f"-I{headers}", release="12.6")
    assert "block_algorithms" in kernels_in(ptx)


def test_a_projects_own_cutlass_and_cccl(preheat):
    cutlass = ROOT / ".deps/wheels/cutlass_library/source/include"
    cccl = release_root("13.5") / "nvidia/cu13/include/cccl"
    version = re.search(r"define CCCL_VERSION (\d+)", (cccl / "cuda/std/__cccl/version.h").read_text())[1]
    ptx = ptx_of(preheat, SOURCES / "own_copies.cu", f"-I{cutlass}", f"-I{cccl}", f"-DOWN_CCCL_VERSION={version}")
    assert kernels_in(ptx) == {"own_copies"}


def test_eigens_fixed_size_types(preheat):
    ptx = ptx_of(preheat, SOURCES / "eigen.cu", "-I/usr/include/eigen3")
    assert kernels_in(ptx) == {"rotate", "determinant"}
    assert str(300 * 250 - 7 * 11) in ptx


@pytest.mark.parametrize("release", RELEASES)
def test_long_int64_gives_nvccs_types(preheat, release):
    libraries = ["-DWITH_LIBRARIES"] if release == "13.0" else []
    ptx = ptx_of(preheat, SOURCES / "long_integers.cu", "--long-int64", *libraries, release=release)
    assert kernels_in(ptx) == {"_Z5countPlm"}


def test_int64_is_long_long_by_default(preheat):
    source = preheat.write("k.cu", "#include <cstdint>\n__global__ void count(int64_t*, uint64_t) {}")
    assert kernels_in(ptx_of(preheat, source)) == {"_Z5countPxy"}


@pytest.mark.parametrize("release", ["13.0", "13.5"])
@pytest.mark.parametrize("header", ["math.h", "fcntl.h"], ids=["ours", "glibcs"])
def test_the_systems_headers_do_not_erase_the_kernel(preheat, header, release):
    source = preheat.write(
        "k.cu",
        f"""#include <{header}>
        struct __align__(32) Aligned {{ char value; }};
        static_assert(sizeof(Aligned) == 32);
        extern "C" __global__ void k(Aligned* out) {{ out->value = 1; }}""",
    )
    machine = f"-D__{platform.machine()}__=1"
    assert kernels_in(ptx_of(preheat, source, *SYSTEM_DIRS, machine, release=release)) == {"k"}
