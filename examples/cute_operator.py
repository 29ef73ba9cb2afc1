"""Makes an operator of a CuTe DSL kernel, for inputs of any shape, and saves it. Needs no GPU."""

import sys

import cutlass
from cutlass import cute

import preheat


@cute.kernel
def leaky_relu(x: cute.Pointer, count: cutlass.Int32, out: cute.Pointer, SLOPE: cutlass.Constexpr) -> None:
    i = cute.arch.block_idx()[0] * 256 + cute.arch.thread_idx()[0]
    if i < count:
        value = cutlass.Float32(x[i])
        out[i] = cute.arch.fmax(value, value * SLOPE).to(out.dtype)


op = preheat.Operator.from_cute(
    leaky_relu,
    name="example::leaky_relu",
    signature="x:*T[...], count:i32=numel(x), out:*T[...]",
    dtypes=["f16", "f32"],
    constants={"SLOPE": 0.125},
    grid="cdiv(count, 256)",
    block=256,
    arch="sm_90",
    driver="12.8",
)
op.save(sys.argv[1])
print(f"saved {op.name}; 8 rows of 1000 take {op.plan('f16[8,1000]').grid[0]} blocks")
