"""LTO-IR both ways between preheat and numba-cuda."""

import numpy as np
import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture
def cuda(gpu, monkeypatch):
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # numba-cuda names it, and NumPy 2.5 has dropped it.
    return pytest.importorskip("numba.cuda", reason="numba-cuda is not installed")


def test_its_function_in_our_kernel(preheat, cuda):
    def cube(x):
        return x * x * x + np.float32(1)

    code, _ = cuda.compile(cube, "float32(float32)", device=True, abi="c", output="ltoir")
    preheat.write("cube.ltoir", bytes(code))
    kernel = 'extern "C" __global__ void k(float* p) { p[threadIdx.x] = cube(p[threadIdx.x]); }'
    preheat.write("k.cu", f'extern "C" __device__ float cube(float);\n{kernel}')
    values = np.arange(32, dtype=np.float32)
    np.save(preheat.folder / "x.npy", values)
    preheat.one("run", "k.cu", "--lto", "--link", "cube.ltoir", "-k", "k", "--grid", 1, "--block", 32, "x.npy")
    assert np.array_equal(np.load(preheat.folder / "x.out.npy"), values**3 + 1)
    assert "call" not in preheat.text("link", "k.cu", "cube.ltoir", "--emit", "ptx", "-o", "-")[0]


def test_our_function_in_its_kernel(preheat, cuda):
    preheat.write("half.cu", 'extern "C" __device__ int halve(float* result, float x) { *result = x / 2; return 0; }')
    preheat.one("compile", "half.cu", "--emit", "ltoir", "-o", "half.ltoir")
    halve = cuda.declare_device("halve", "float32(float32)", link=str(preheat.folder / "half.ltoir"))

    @cuda.jit(lto=True)
    def kernel(values):
        values[cuda.threadIdx.x] = halve(values[cuda.threadIdx.x])

    values = cuda.to_device(np.arange(32, dtype=np.float32))
    kernel[1, 32](values)
    assert np.array_equal(values.copy_to_host(), np.arange(32) / 2)
