"""Operators in CuTe DSL, with dynamic shapes. Each of KERNELS takes `arch`, `driver` and `compiler`."""

import cutlass
from cutlass import Constexpr, Float16, Float32, Int32, cute
from cutlass.cute.nvgpu import OperandMajorMode
from cutlass.cute.nvgpu import warpgroup as wg

import preheat

THREADS = 128
TILE = 64


@cute.kernel
def scale_add_kernel(x: cute.Pointer, y: cute.Pointer, count: Int32, out: cute.Pointer, SCALE: Constexpr):
    i = cute.arch.block_idx()[0] * THREADS + cute.arch.thread_idx()[0]
    if i < count:
        out[i] = (Float32(x[i]) * SCALE + Float32(y[i])).to(out.dtype)


def scale_add(**options):
    """x * 3 + y"""
    return preheat.Operator.from_cute(
        scale_add_kernel,
        name="test::scale_add",
        signature="x:*T[...], y:*T[...], count:i32=numel(x), out:*T[...]",
        dtypes=["f16", "f32"],
        constants={"SCALE": 3},
        grid=f"cdiv(count,{THREADS})",
        block=THREADS,
        **options,
    )


@cute.kernel
def row_stats_kernel(x: cute.Pointer, rows: Int32, columns: Int32, sums: cute.Pointer, largest: cute.Pointer):
    thread = cute.arch.thread_idx()[0]
    row, lane = cute.arch.block_idx()[0] * (THREADS // 32) + thread // 32, thread % 32
    if row < rows:  # A warp has one row, so all of its lanes reach the shuffles.
        total, most = Float32(0), Float32(float("-inf"))
        for column in range(lane, columns, 32):
            value = Float32(x[row * columns + column])
            total, most = total + value, cute.arch.fmax(most, value)
        for step in cutlass.range_constexpr(5):
            total += cute.arch.shuffle_sync_bfly(total, 1 << step)
            most = cute.arch.fmax(most, cute.arch.shuffle_sync_bfly(most, 1 << step))
        if lane == 0:
            sums[row] = total
            largest[row] = most.to(largest.dtype)


def row_stats(**options):
    """x.float().sum(-1), x.amax(-1)"""
    return preheat.Operator.from_cute(
        row_stats_kernel,
        name="test::row_stats",
        signature="x:*T[m,n], rows:i32=m, columns:i32=n, sums:*f32[m], largest:*T[m]",
        dtypes=["f16", "f32"],
        grid=f"cdiv(rows,{THREADS // 32})",
        block=THREADS,
        **options,
    )


@cute.kernel
def reverse_rows_kernel(x: cute.Pointer, columns: Int32, out: cute.Pointer):
    thread, start = cute.arch.thread_idx()[0], cute.arch.block_idx()[0] * columns
    row = cute.arch.get_dyn_smem(x.dtype)
    for column in range(thread, columns, THREADS):
        row[column] = x[start + column]
    cute.arch.sync_threads()
    for column in range(thread, columns, THREADS):
        out[start + column] = row[columns - 1 - column]


def reverse_rows(**options):
    """x.flip(-1)"""
    return preheat.Operator.from_cute(
        reverse_rows_kernel,
        name="test::reverse_rows",
        signature="x:*T[m,n], columns:i32=n, out:*T[m,n]",
        dtypes=["f16", "f32"],
        grid="m",
        block=THREADS,
        shared_bytes="n*sizeof(x)",
        **options,
    )


def shared_tile():
    """[64, 64], as WGMMA reads it without a swizzle: in contiguous blocks of 8 rows by 16 bytes."""
    layout = cute.make_layout(((8, 8), (8, 8)), stride=((8, 64), (1, 512)))
    return cute.make_tensor(cute.arch.alloc_smem(Float16, TILE * TILE, 128), layout)


@cute.kernel
def warpgroup_kernel(a: cute.Pointer, b: cute.Pointer, rows: Int32, out: cute.Pointer):
    thread, first = cute.arch.thread_idx()[0], cute.arch.block_idx()[0] * TILE
    tile_a, tile_b = shared_tile(), shared_tile()
    for i in range(thread, TILE * TILE, THREADS):
        row, column = i // TILE, i % TILE
        value = Float16(0)
        if first + row < rows:
            value = Float16(a[first * TILE + i])
        tile_a[row, column] = value
        tile_b[column, row] = Float16(b[i])  # WGMMA takes it as [n, k].
    cute.arch.fence_proxy("async.shared", space="cta")  # WGMMA reads through the asynchronous proxy.
    cute.arch.sync_threads()

    major = OperandMajorMode.K
    mma = cute.make_tiled_mma(wg.MmaF16BF16Op(Float16, Float32, (TILE, TILE, 16), wg.OperandSource.SMEM, major, major))
    own = mma.get_slice(thread)
    parts_a, parts_b = mma.make_fragment_A(own.partition_A(tile_a)), mma.make_fragment_B(own.partition_B(tile_b))
    places = own.partition_C(cute.make_identity_tensor((TILE, TILE)))
    sums = cute.make_rmem_tensor(places.shape, Float32)
    wg.fence()
    for k in cutlass.range_constexpr(TILE // 16):
        mma.set(wg.Field.ACCUMULATE, k > 0)
        cute.gemm(mma, sums, parts_a[None, None, k], parts_b[None, None, k], sums)
    wg.commit_group()
    wg.wait_group(0)

    for j in cutlass.range_constexpr(cute.size(sums)):
        row, column = places[j]
        if first + row < rows:
            out[(first + row) * TILE + column] = sums[j].to(Float16)


def warpgroup(**options):
    """a @ b"""
    return preheat.Operator.from_cute(
        warpgroup_kernel,
        name="test::warpgroup",
        signature="a:*f16[m,64], b:*f16[64,64], rows:i32=m, out:*f16[m,64]",
        grid=f"cdiv(rows,{TILE})",
        block=THREADS,
        **{"arch": "sm_90a", **options},
    )


KERNELS = {make.__name__: make for make in [scale_add, row_stats, reverse_rows, warpgroup]}
