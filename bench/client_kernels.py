"""One new kernel from each of the clients that generate C++: client_kernels.py WORK VARIANT [--run]

These programs know nothing of preheat. Each prints the milliseconds from the client's first sight of the kernel to its
finished code, and then a digest of that code. Imports, and the client's own start-up, are not timed. With --run the
kernel also runs on the GPU, and the program fails if its result is wrong.
"""

import hashlib
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from client import start_the_driver

CAPABILITY = (9, 0)
THREADS = 128
SORT = """
#include <cub/block/block_merge_sort.cuh>

struct Less {
  __device__ bool operator()(float a, float b) const { return a < b; }
};

extern "C" __device__ int sort_tile(int* unused, float* keys) {
  using Sort = cub::BlockMergeSort<float, 128, ITEMS>;
  __shared__ typename Sort::TempStorage storage;
  float own[ITEMS];
  for (int i = 0; i < ITEMS; ++i) own[i] = keys[threadIdx.x * ITEMS + i];
  Sort(storage).Sort(own, Less{});
  for (int i = 0; i < ITEMS; ++i) keys[threadIdx.x * ITEMS + i] = own[i];
  return 0;
}
"""

# A pair of functions. The first is timed and returns the kernel's code; the second runs the kernel and checks it.
Work = tuple[Callable[[], bytes], Callable[[], None]]


def random_floats(*shape: int) -> Any:
    return np.random.default_rng(0).random(shape, dtype=np.float32)


def linked(*units: bytes) -> bytes:
    """Links LTO-IR to PTX. Compiles with and without a PCH must agree in that PTX, though their LTO-IR may differ."""
    from cuda.bindings import nvjitlink

    options = ["-arch=sm_{}{}".format(*CAPABILITY), "-lto", "-ptx"]
    linker = nvjitlink.create(len(options), options)
    for unit in units:
        nvjitlink.add_data(linker, nvjitlink.InputType.LTOIR, unit, len(unit), "unit")
    nvjitlink.complete(linker)
    ptx = bytearray(nvjitlink.get_linked_ptx_size(linker))
    nvjitlink.get_linked_ptx(linker, ptx)
    return bytes(ptx)


def instructions(holder: bytes) -> bytes:
    """Returns the machine code of the cubin inside `holder`. Its other sections have names that differ on each run."""
    elf = holder[holder.index(b"\x7fELF") :]
    table, entry_size, count = struct.unpack_from("<Q10xHH", elf, 0x28)
    sections = [struct.unpack_from("<8xQ8xQQ", elf, table + index * entry_size) for index in range(count)]
    executable = 4  # SHF_EXECINSTR
    code = b"".join(elf[offset : offset + size] for flags, offset, size in sections if flags & executable)
    assert code
    return code


def started_numba() -> Any:
    """Returns numba.cuda after one small compile, since a process's first compile also builds Numba's type tables."""
    setattr(np, "row_stack", np.vstack)  # noqa: B010 (numba-cuda names it, and NumPy 2.5 has dropped it)
    from numba import cuda

    def nothing(values: Any) -> None:
        values[0] = 0

    cuda.compile(nothing, "void(float32[::1])", cc=CAPABILITY, device=False, abi="numba", output="ltoir")
    return cuda


def with_numba(variant: int) -> Work:
    """Builds a kernel that calls a C++ function, which sorts with CUB."""
    cuda, items = started_numba(), 1 + variant
    import cffi

    ffi = cffi.FFI()
    source = cuda.CUSource(SORT.replace("ITEMS", str(items)), name=f"sort_{items}.cu")
    sort_tile = cuda.declare_device("sort_tile", "int32(CPointer(float32))", link=source)

    def kernel(keys: Any) -> None:
        sort_tile(ffi.from_buffer(keys))

    def build() -> bytes:
        units, _ = cuda.compile_all(kernel, "void(float32[::1])", cc=CAPABILITY, device=False, abi="numba")
        return linked(*(bytes(getattr(unit, "code", unit)) for unit in units))

    def check() -> None:
        keys = random_floats(THREADS * items)
        on_device = cuda.to_device(keys)
        cuda.jit(lto=True)(kernel)[1, THREADS](on_device)
        np.testing.assert_array_equal(on_device.copy_to_host(), np.sort(keys))

    return build, check


def with_compute(variant: int) -> Work:
    """Builds a device-wide reduction. The variant chooses its type and operator."""
    from cuda import compute

    dtypes = [np.int32, np.float32, np.int64, np.float64, np.uint32, np.uint64]
    dtype = dtypes[variant % len(dtypes)]
    operators: list[Any] = [(compute.OpKind.PLUS, np.sum), (compute.OpKind.MAXIMUM, np.max)]
    op, expect = operators[variant // len(dtypes) % 2]
    start, reducers = np.zeros(1, dtype), []

    def build() -> bytes:
        like = compute.ProxyArray(dtype)
        reducer = compute.make_reduce_into(d_in=like, d_out=like, op=op, h_init=start, compute_capability=CAPABILITY)
        reducers.append(reducer)
        return instructions(bytes(reducer.serialize()))

    def check() -> None:
        import cupy

        values = (random_floats(5000) * 100).astype(np.int32).astype(dtype)
        total = cupy.asarray(start)
        arguments = {"d_in": cupy.asarray(values), "d_out": total, "num_items": values.size, "op": op, "h_init": start}
        scratch = cupy.empty(reducers[0](temp_storage=None, **arguments), np.uint8)
        reducers[0](temp_storage=scratch, **arguments)
        np.testing.assert_array_equal(total.get(), [expect(values)])

    return build, check


def with_coop(variant: int) -> Work:
    """Builds a block-wide radix sort. cuda.coop asks the GPU for its target, so this needs one."""
    cuda, items = started_numba(), 1 + variant
    from cuda import coop

    sorts = []

    def build() -> bytes:
        sorts.append(coop.block.make_radix_sort_keys(np.float32, THREADS, items))
        return linked(*(Path(file).read_bytes() for file in sorts[0].files))

    def check() -> None:
        sort = sorts[0]

        def kernel(keys: Any) -> None:
            own = cuda.local.array(items, np.float32)
            for i in range(items):
                own[i] = keys[cuda.threadIdx.x * items + i]
            sort(own)
            for i in range(items):
                keys[cuda.threadIdx.x * items + i] = own[i]

        keys = random_floats(THREADS * items)
        on_device = cuda.to_device(keys)
        cuda.jit(link=sort.files, lto=True)(kernel)[1, THREADS](on_device)
        np.testing.assert_array_equal(on_device.copy_to_host(), np.sort(keys))

    return build, check


def with_matmul(variant: int) -> Work:
    """Builds cuBLASDx's product of two matrices in shared memory. The variant chooses the size."""
    cuda, rows = started_numba(), 16 + 8 * variant
    from nvmath.device import Matmul
    from nvmath.device.cublasdx import compile_blas_execute

    size, products = (rows, 16, 16), []

    def build() -> bytes:
        layout = ("row_major",) * 3
        products.append(Matmul(size, np.float32, "real", arrangement=layout, execution="Block", sm=90))
        code, _ = compile_blas_execute(products[0], ("lto", CAPABILITY), "static_leading_dimensions")
        return linked(bytes(code.data))

    def check() -> None:
        product = products[0]

        def kernel(a: Any, b: Any, c: Any) -> None:
            shared = cuda.shared.array(4096, np.float32)
            if cuda.threadIdx.x == 0:
                for i in range(a.size):
                    shared[i], shared[2048 + i] = a[i], 0
                for i in range(b.size):
                    shared[1024 + i] = b[i]
            cuda.syncthreads()
            product.execute(np.float32(1), shared[:1024], shared[1024:2048], np.float32(0), shared[2048:])
            cuda.syncthreads()
            for i in range(c.size):
                c[i] = shared[2048 + i]

        a, b = random_floats(rows, 16), random_floats(16, 16)
        c = cuda.device_array(rows * 16, np.float32)
        cuda.jit(kernel)[1, product.block_dim](cuda.to_device(a.ravel()), cuda.to_device(b.ravel()), c)
        np.testing.assert_allclose(c.copy_to_host().reshape(rows, 16), a @ b, rtol=1e-4)

    return build, check


def with_fft(variant: int) -> Work:
    """Builds cuFFTDx's 16-point transform. The variant chooses the direction and the transforms per block."""
    cuda, forward, count = started_numba(), variant % 2 == 0, 1 + variant // 2
    from nvmath.device import FFT
    from nvmath.device.cufftdx import compile_fft_execute

    transforms = []

    def build() -> bytes:
        direction = "forward" if forward else "inverse"
        shape = {"ffts_per_block": count, "elements_per_thread": 4}
        transforms.append(FFT(16, np.float32, "c2c", "Block", sm=90, direction=direction, **shape))
        code, _ = compile_fft_execute(transforms[0], ("lto", CAPABILITY), "shared_memory")
        return linked(bytes(code.data))

    def check() -> None:
        transform = transforms[0]
        value_type = transform.value_type

        def kernel(values: Any) -> None:
            shared = cuda.shared.array(1024, value_type)
            if cuda.threadIdx.x == 0 and cuda.threadIdx.y == 0:
                for i in range(values.size):
                    shared[i] = values[i]
            cuda.syncthreads()
            transform.execute(shared)
            cuda.syncthreads()
            for i in range(values.size):
                values[i] = shared[i]

        points = random_floats(count, 32).view(np.complex64)
        on_device = cuda.to_device(points.ravel())
        cuda.jit(kernel)[1, transform.block_dim](on_device)
        expected = np.fft.fft(points) if forward else np.fft.ifft(points, norm="forward")
        np.testing.assert_allclose(on_device.copy_to_host(), expected.ravel(), atol=1e-4)

    return build, check


def with_tilelang(variant: int) -> Work:
    """Builds a pipelined GEMM. The variant chooses the size."""
    import tilelang
    import tilelang.language as tl
    from tilelang.contrib import nvrtc

    target, size = tilelang.tvm.target.Target({"kind": "cuda", "arch": "sm_90a"}), 256 + 128 * variant

    def gemm(size: int) -> Any:
        matrix, shape = tl.Tensor, (size, size)

        def main(a: matrix(shape, "float16"), b: matrix(shape, "float16"), c: matrix(shape, "float16")) -> None:  # type: ignore[valid-type]
            with tl.Kernel(size // 64, size // 64, threads=THREADS) as (column, row):
                a_tile, b_tile = tl.alloc_shared((64, 32), "float16"), tl.alloc_shared((32, 64), "float16")
                sums = tl.alloc_fragment((64, 64), "float32")
                tl.clear(sums)
                for step in tl.Pipelined(size // 32, num_stages=2):
                    tl.copy(a[row * 64, step * 32], a_tile)
                    tl.copy(b[step * 32, column * 64], b_tile)
                    tl.gemm(a_tile, b_tile, sums)
                tl.copy(sums, c[row * 64, column * 64])

        return tl.prim_func(main)

    def lower(size: int) -> str:
        with target:
            return str(tilelang.lower(gemm(size), target=target).kernel_source)

    # These are the steps of `tilelang.compile` with the NVRTC back end, up to the loading, which needs a GPU.
    def build() -> bytes:
        return bytes(nvrtc.compile_cuda(lower(size), "cubin", "90a", nvrtc.default_compile_options(), verbose=True))

    def check() -> None:
        import torch

        a, b = (torch.from_numpy(random_floats(2, size, size)[i]).half().cuda() for i in range(2))
        with target:
            c = tilelang.compile(gemm(size), out_idx=[2], target=target, execution_backend="nvrtc")(a, b)
        np.testing.assert_allclose(c.float().cpu().numpy(), (a.float() @ b.float()).cpu().numpy(), rtol=2e-3)

    lower(128)
    return build, check


def main() -> None:
    work, variant, *flags = sys.argv[1:]
    start_the_driver()
    build, check = globals()[f"with_{work}"](int(variant))
    start = time.perf_counter()
    code = build()
    elapsed = (time.perf_counter() - start) * 1000
    if flags == ["--run"]:
        check()
    print(f"{elapsed:.1f}", hashlib.sha256(code).hexdigest())


if __name__ == "__main__":
    main()
