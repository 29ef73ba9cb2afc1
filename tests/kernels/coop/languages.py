"""One kernel in CuTe DSL and in Numba: it loads a partial tile, sorts it, sums along it, and stores it."""

import tempfile

import ml_dtypes
import numpy as np
from harness import BUILD

import preheat

CUTE_FOLDER = BUILD / "cute"
DTYPES = {
    "Float32": np.float32,
    "Float16": np.float16,
    "BFloat16": ml_dtypes.bfloat16,
    "Int8": np.int8,
    "Float64": np.float64,
    "Uint64": np.uint64,
}
THREADS, ITEMS = 96, 3
TILE = THREADS * ITEMS


def bundle_for(dtype, **options):
    tile = {"type": dtype, "threads": THREADS, "items": ITEMS}
    specs = {
        "load": preheat.primitive("block.load", **tile, algorithm="transpose", partial=True),
        "sort": preheat.primitive("block.merge_sort", **tile, values="i32"),
        "scan": preheat.primitive("block.exclusive_scan", **tile, initial=True),
        "largest": preheat.primitive("warp.reduce", type=dtype, items=ITEMS, op="max"),
        "total": preheat.primitive("block.reduce", **tile),
        "store": preheat.primitive("block.store", **tile, partial=True),
    }
    return preheat.Bundle(specs, scratch="exclusive", **options)


def check(dtype, launch):
    """`launch(tiles, data, order, totals, n)` returns the three arrays as the kernel leaves them."""
    n = 2 * TILE - 50
    data = np.random.default_rng(1).integers(0, 2, 2 * TILE).astype(dtype)
    data, order, totals = launch(2, before := data.copy(), np.zeros(2 * TILE, "i4"), np.zeros(8, dtype), n)
    tiles = np.where(np.arange(2 * TILE) < n, before, 1).astype(int).reshape(2, TILE)
    keys = np.sort(tiles)
    sums = (3 + keys.cumsum(axis=1) - keys).astype(dtype)
    assert np.array_equal(order, tiles.argsort(kind="stable").ravel())
    assert np.array_equal(data, np.append(sums.ravel()[:n], before[n:]))
    assert np.array_equal(totals, np.c_[keys.reshape(2, 3, -1).max(axis=2), keys.sum(axis=1)].ravel().astype(dtype))


def numba_kernel(dtype, **options):
    from numba import cuda

    bundle = bundle_for(dtype, **options)
    coop = bundle.for_numba()

    def kernel(data, order, totals, n):
        scratch, start, thread = coop.scratch(), cuda.blockIdx.x * TILE, cuda.threadIdx.x
        keys, places = cuda.local.array(ITEMS, dtype), cuda.local.array(ITEMS, np.int32)
        for i in range(ITEMS):
            places[i] = thread * ITEMS + i
        coop.load(data[start:], keys, n - start, 1, scratch)
        coop.sort(keys, places, scratch)
        largest, total = coop.largest(keys, scratch), coop.total(keys, scratch)
        coop.scan(keys, 3, scratch)
        coop.store(data[start:], keys, n - start, scratch)
        for i in range(ITEMS):
            order[start + thread * ITEMS + i] = places[i]
        if thread % 32 == 0:
            totals[cuda.blockIdx.x * 4 + thread // 32] = largest
        if thread == 0:
            totals[cuda.blockIdx.x * 4 + 3] = total

    return bundle, kernel


def compile_cute(launcher, *arguments):
    from cutlass import cute

    with tempfile.TemporaryDirectory() as folder:
        return cute.compile(
            launcher, *arguments, options=f"--gpu-arch sm_90 --keep-cubin --dump-dir {folder}"
        ).__cubin__


def cute_cubin(name):
    import cutlass
    from cutlass import cute

    kind, coop = getattr(cutlass, name), bundle_for(DTYPES[name], arch="sm_90").for_cute()

    @cute.kernel
    def kernel(data, order, totals, n):
        scratch, block, thread = coop.scratch(), cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
        start = block * TILE
        keys, places = cute.make_rmem_tensor(ITEMS, kind), cute.make_rmem_tensor(ITEMS, cutlass.Int32)
        for i in cutlass.range_constexpr(ITEMS):
            places[i] = thread * ITEMS + i
        coop.load(data + start, keys, n - start, 1, scratch)
        coop.sort(keys, places, scratch)
        largest, total = coop.largest(keys, scratch), coop.total(keys, scratch)
        coop.scan(keys, 3, scratch)
        coop.store(data + start, keys, cutlass.Int64(n - start), scratch)
        cute.make_tensor(order + start + thread * ITEMS, ITEMS).store(places.load())
        own = cute.make_tensor(totals + block * 4, 4)
        if thread % 32 == 0:
            own[thread // 32] = largest
        if thread == 0:
            own[3] = total

    @cute.jit
    def launcher(data, order, totals, n):
        kernel(data, order, totals, n).launch(grid=(2, 1, 1), block=(THREADS, 1, 1))

    pointers = [cute.runtime.make_ptr(each, 0, cute.AddressSpace.gmem) for each in (kind, cutlass.Int32, kind)]
    return compile_cute(launcher, *pointers, cutlass.Int32(0))
