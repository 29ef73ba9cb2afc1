"""Sources that were written for nvcc, launched."""

import numpy as np
import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu")]

NESTED = """
__global__ void child(int* out) { out[threadIdx.x] = 70 + threadIdx.x; }
__global__ void k(int* out) { child<<<1, 4>>>(out); }
"""
WHOLE_PROGRAM = """
#include <vector>
namespace { __global__ void k(int* out) { for (int i = 0; i < 4; ++i) out[i] = 70 + i; } }
int main() { std::vector<int> unused; k<<<1, 1>>>(nullptr); }
"""
ARCHITECTURE = "__global__ void k(int* out) { *out = __CUDA_ARCH__; }"


def run(preheat, source, *words):
    preheat.write("k.cu", source)
    result = preheat.one("run", "k.cu", "-k", "k", "--grid", 1, "--block", 1, "out.npy=4", *words)
    return result, np.load(preheat.folder / "out.npy").tolist()


@pytest.mark.parametrize("words", [[], ["--lto"], ["--backend", "nvcc"], ["--", "-rdc=true"], ["--emit", "ptx"]])
def test_a_kernel_launches_a_kernel(preheat, words):
    assert run(preheat, NESTED, *words)[1] == [70, 71, 72, 73]


@pytest.mark.parametrize("words", [[], ["--lto"], ["--emit", "fatbin", "--arch", "sm_75,native"]])
def test_the_kernel_of_a_whole_program_launches(preheat, words):
    result, values = run(preheat, WHOLE_PROGRAM, *words)
    assert values == [70, 71, 72, 73] and "<vector>" in result["backend_reason"]


def test_launches_by_way_of_nvcc_are_checked(preheat):
    preheat.write("k.cu", WHOLE_PROGRAM)
    np.save(preheat.folder / "wrong.npy", np.zeros(4, np.float64))
    assert "int*" in preheat.one("run", "k.cu", "-k", "k", "--grid", 1, "--block", 1, "wrong.npy", status=1)["error"]


def test_the_gpu_gets_its_own_of_several_targets(preheat):
    native, (own, *_) = run(preheat, ARCHITECTURE, "--arch", "native")
    assert native["arch"] == f"sm_{own // 10}"
    gencodes = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in (75, own // 10, 120)]
    assert run(preheat, ARCHITECTURE, "--", *gencodes)[1][0] == own
    assert run(preheat, ARCHITECTURE, "--emit", "fatbin", "--", *gencodes)[1][0] == own
    assert run(preheat, ARCHITECTURE, "--emit", "fatbin", "--arch", "7.5+PTX")[1][0] == 750
