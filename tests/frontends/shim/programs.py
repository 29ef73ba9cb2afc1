"""Ordinary GPU programs, which check their results and print a digest of each: programs.py NAME SORT [accelerate]"""

import hashlib
import sys

import numpy

KEYS = numpy.random.default_rng(0).random(4096, dtype=numpy.float32)
SCALE = "template <class T, int N> __global__ void scale(T* x) { x[blockIdx.x * 128 + threadIdx.x] *= N; }"
SORT = sys.argv[2]


def show(name, found, expected):
    numpy.testing.assert_allclose(found, expected, rtol=1e-4)
    print(name, hashlib.sha1(numpy.ascontiguousarray(found).tobytes()).hexdigest())


def tiles_sorted(items):
    return numpy.sort(KEYS.reshape(-1, 128 * items)).ravel()


def with_cupy():
    import cupy

    x = cupy.asarray(KEYS)
    show("elementwise", (cupy.exp(x) * 2 + x).get(), numpy.exp(KEYS) * 2 + KEYS)
    show("half", (x.astype("f2") + 1).get(), KEYS.astype("f2") + 1)
    own = cupy.ElementwiseKernel("T a", "T b", "b = a * a", "square")
    show("ElementwiseKernel", own(x).get(), KEYS * KEYS)
    show("sum", x.reshape(64, 64).sum(axis=0).get(), KEYS.reshape(64, 64).sum(axis=0))
    show("sum of rows", x.reshape(4, -1).sum(axis=1).get(), KEYS.reshape(4, -1).sum(axis=1))
    show("argmax", x.argmax().get(), KEYS.argmax())
    show("cumsum", cupy.cumsum(x).get(), numpy.cumsum(KEYS))
    show("sort", cupy.sort(x.reshape(64, 64), axis=0).get(), numpy.sort(KEYS.reshape(64, 64), axis=0))
    show("partition", cupy.partition(x, 9)[9].get(), numpy.partition(KEYS, 9)[9])
    y = x.copy()
    twice = 'extern "C" __global__ void twice(float* x) { x[blockIdx.x * 128 + threadIdx.x] *= 2; }'
    cupy.RawKernel(twice, "twice")((32,), (128,), (y,))
    show("RawKernel", y.get(), KEYS * 2)
    # This finds libcudadevrt.a from the place of NVRTC.
    cupy.RawKernel(twice, "twice", options=("-rdc=true",))((32,), (128,), (y,))
    show("relocatable", y.get(), KEYS * 4)
    for items in [1, 2, 4]:
        name, y = f"merge_sort<float, {items}>", x.copy()
        cupy.RawModule(code=SORT, name_expressions=[name]).get_function(name)((32 // items,), (128,), (y,))
        show(name, y.get(), tiles_sorted(items))


def with_cuda_core():
    import cupy
    from cuda import core
    from cuda.pathfinder import find_nvidia_header_directory

    device = core.Device()
    device.set_current()
    folders = [find_nvidia_header_directory(part) for part in ["cccl", "cudart"]]
    for items in [1, 2, 4]:
        name, y = f"merge_sort<float, {items}>", cupy.asarray(KEYS)
        program = core.Program(SORT, "c++", core.ProgramOptions(arch=f"sm_{device.arch}", include_path=folders))
        kernel = program.compile("cubin", name_expressions=[name]).get_kernel(name)
        device.sync()
        core.launch(device.default_stream, core.LaunchConfig(grid=32 // items, block=128), kernel, y.data.ptr)
        device.sync()
        show(name, y.get(), tiles_sorted(items))


def with_torch():
    import torch

    x = torch.from_numpy(KEYS).cuda()
    torch.cuda._compile_kernel(SCALE, "scale<float, 3>")(grid=(32, 1, 1), block=(128, 1, 1), args=[x])
    show("_compile_kernel", x.cpu().numpy(), KEYS * 3)
    show("jiterator", torch.special.i0(x).cpu().numpy(), numpy.i0(KEYS * 3))


def with_numba():
    numpy.row_stack = numpy.vstack  # numba-cuda names it, and NumPy 2.5 has dropped it.
    from numba import cuda

    source = cuda.CUSource('extern "C" __device__ int thrice(float* out, float x) { *out = 3 * x; return 0; }')
    thrice = cuda.declare_device("thrice", "float32(float32)", link=source)

    @cuda.jit
    def kernel(x):
        x[cuda.grid(1)] = thrice(x[cuda.grid(1)])

    x = cuda.to_device(KEYS)
    kernel[32, 128](x)
    show("linked C++", x.copy_to_host(), KEYS * 3)


if __name__ == "__main__":
    if sys.argv[3:] == ["accelerate"]:
        import preheat

        assert preheat.accelerate(summary=True) == []
    globals()[f"with_{sys.argv[1]}"]()
