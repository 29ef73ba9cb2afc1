"""Specs that cover each primitive in each group, a kernel around each, and their check against the references.

As a program, it checks the shapes that it is given.
"""

import ctypes
import functools
import itertools
import math
import sys

import ml_dtypes
import numpy as np
import references
from references import AFFINE

import preheat
from preheat._native import operands_of

SHAPES = ["128", "96", "16x6", "4x3x5", "40", "1024", "72"]
NUMBERS = "f32 i8 u64 f16 i32 u8 f64 i16 bf16 u32 i64 u16".split()  # noqa: SIM905
TILES = 2  # For each block, through the same scratch.
BLOCKS = 3

# With * for the next type of numbers, and # for the next of integers.
FOR_ANY_GROUP = """
load:type=*,items=3,algorithm=direct  load:type=*,items=4,algorithm=vectorize
load:type=Affine,items=2,algorithm=transpose
load:type=*,items=3,algorithm=striped,partial  load:type=*,items=8,algorithm=transpose,partial
store:type=*,items=3,algorithm=striped  store:type=*,items=4,algorithm=vectorize  store:type=*,items=3,partial
store:type=*,items=8,algorithm=transpose,partial  store:type=Affine,items=2,algorithm=transpose
exchange:type=*,items=8  exchange:type=*,items=3,mode=striped_to_blocked  exchange:type=Affine,items=2
exchange:type=*,items=8,mode=scatter_to_striped
merge_sort:type=*,items=4  merge_sort:type=*,items=3,values=i32,partial
merge_sort:type=*,order=descending,values=Affine
merge_sort:type=Affine,items=2,op=by_low_bits,partial  merge_sort:type=*,items=2,op=greater,values=u16
"""
FOR_ANY_WARP = """
reduce:type=*,items=2  reduce:type=*,items=3,op=min,partial  reduce:type=i32,op=max  reduce:type=#,op=xor
reduce:type=Affine,items=3,op=then,partial  reduce:type=i32,items=2,extern_op=farthest  reduce:type=*,op=product
inclusive_scan:type=*,items=2  inclusive_scan:type=*,op=max,initial,aggregate  inclusive_scan:type=#,op=or
inclusive_scan:type=Affine,items=3,op=then,initial,aggregate
exclusive_scan:type=*,items=2,aggregate  exclusive_scan:type=#,op=and,initial  exclusive_scan:type=*,initial
exclusive_scan:type=Affine,items=3,op=then,initial,aggregate
"""
FOR_BLOCKS = """
reduce:type=Affine,op=then,algorithm=raking  reduce:type=*,algorithm=raking_commutative_only
reduce:type=*,items=2,algorithm=raking,partial  inclusive_scan:type=*,items=2,algorithm=warp_scans,aggregate
exclusive_scan:type=Affine,op=then,initial,algorithm=raking_memoize  exchange:type=*,items=3,mode=scatter_to_blocked
radix_sort:type=*,items=3  radix_sort:type=*,items=2,values=Affine,order=descending
radix_sort:type=*,values=i32,begin_bit=2,end_bit=7
radix_rank:type=*,items=3  radix_rank:type=*,items=2,begin_bit=3,end_bit=6,order=descending
top_k:type=*,items=4  top_k:type=*,items=3,values=i32,select=smallest,partial  top_k:type=*,values=Affine,partial
top_k:type=Affine,items=2,op=by_low_bits
histogram:type=#,items=3,bins=100  histogram:type=#,items=2,bins=37,algorithm=sort,accumulate
run_length_decode:type=*,items=4,runs=2  run_length_decode:type=Affine,items=3
shuffle:type=*,items=3  shuffle:type=Affine,items=2,mode=down
shuffle:type=*,mode=offset  shuffle:type=*,items=2,mode=rotate
adjacent_difference:type=*,items=3  adjacent_difference:type=*,items=2,mode=right,neighbour
adjacent_difference:type=Affine,op=then,neighbour  adjacent_difference:type=*,mode=right
discontinuity:type=*,items=3  discontinuity:type=*,items=2,mode=tails,neighbour
discontinuity:type=Affine,op=by_low_bits,neighbour  discontinuity:type=*,mode=tails
"""
FOR_WHOLE_WARPS = """
load:type=*,items=3,algorithm=warp_transpose  load:type=*,items=4,algorithm=warp_transpose_timesliced,partial
store:type=*,items=3,algorithm=warp_transpose,partial  store:type=*,items=4,algorithm=warp_transpose_timesliced
exchange:type=*,items=3,mode=blocked_to_warp_striped  exchange:type=*,items=4,mode=warp_striped_to_blocked
"""
# The logical warp that is tried in each shape, beside the block.
WARPS = {"128": [32], "96": [16, 24], "16x6": [8], "4x3x5": [4], "40": [1], "1024": []}
# The last shape has these instead, for every type.
FOR_EVERY_TYPE = """
top_k:type=*,items=3,partial  top_k:type=*,select=smallest,values=u8
radix_sort:type=*,items=2  radix_rank:type=*,begin_bit=4
merge_sort:type=*,items=2  inclusive_scan:type=*  reduce:type=*,op=max
"""


def specs_for(shape):
    if shape not in WARPS:
        return [
            f"block.{spec},threads={shape}".replace("*", name) for spec in FOR_EVERY_TYPE.split() for name in NUMBERS
        ]
    threads = math.prod(map(int, shape.split("x")))
    turn = SHAPES.index(shape)
    numbers = itertools.cycle(NUMBERS[turn:] + NUMBERS[:turn])
    integers = itertools.cycle([name for name in NUMBERS[turn:] + NUMBERS[:turn] if name[0] in "iu"])
    lists = {
        f"block.{{}},threads={shape}": FOR_ANY_GROUP + FOR_ANY_WARP + FOR_BLOCKS + FOR_WHOLE_WARPS * (threads % 32 == 0)
    }
    lists |= {f"warp.{{}},threads={size}": FOR_ANY_WARP + FOR_ANY_GROUP * (size != 24) for size in WARPS[shape]}
    specs = [form.format(spec) for form, text in lists.items() for spec in text.split()]
    return [spec.replace("*", next(numbers)).replace("#", next(integers)) for spec in specs]


def options_of(provider):
    title, _, text = provider.spec.partition(":")
    spec = dict(option.partition("=")[::2] for option in text.split(","))
    spec["group"] = math.prod(map(int, spec["threads"].split("x")))
    spec["pitch"] = 32 if title.startswith("warp") and spec["group"].bit_count() != 1 else spec["group"]
    return spec | {"primitive": title.partition(".")[2]}


def kernel_for(provider):
    """It passes each operand from an array with a row for each group."""
    spec, parameters, before, arguments, after, result = options_of(provider), [], [], [], [], ""
    for operand in operands_of(provider):
        name, count = operand.name, operand.count
        parameters.append(f"{operand.type}* all_{name}")
        own = f"all_{name}[(group * {spec['group']} + rank) * {count} + i]"
        if operand.is_array:
            before.append(f"{operand.type} {name}[{count}]; for (int i = 0; i < {count}; ++i) {name}[i] = {own};")
            after.append(f"for (int i = 0; i < {count}; ++i) {own} = {name}[i];")
            arguments.append(name)
        elif operand.role == "result":
            result = f"all_{name}[group * {spec['group']} + rank] = "
        elif operand.role in ("source", "target"):
            arguments.append(f"all_{name} + group * {spec.get('bins', spec['group'] * count)}")
        else:
            arguments.append(f"all_{name}[group]")
    return f"""extern "C" __global__ __launch_bounds__(threads) void try_{provider.name}({", ".join(parameters)}) {{
  extern __shared__ coop::Scratch scratch[];
  const int thread = threadIdx.x + coop::block_x * (threadIdx.y + coop::block_y * threadIdx.z);
  const int rank = thread % {spec["pitch"]};
#pragma unroll 1
  for (int tile = blockIdx.x * {TILES}; tile < (blockIdx.x + 1) * {TILES}; ++tile) {{
    const int group = (tile * threads + thread) / {spec["pitch"]};
    if (rank < {spec["group"]}) {{
      {" ".join(before)}
      {result}coop::{provider.name}({", ".join(arguments)}, *scratch);
      {" ".join(after)}
    }}
    {"__syncwarp" if provider.spec.startswith("warp") else "__syncthreads"}();
  }}
}}
"""


def build(specs, compiler=None, **options):
    """The bundle, and a kernel for each of its providers."""
    compiler = compiler or preheat.Compiler.shared()
    external = compiler.compile(preheat.Request(references.EXTERNAL, emit="ltoir").replace(**options))
    bundle = preheat.Bundle(specs, source=references.SOURCE, inputs=[external], compiler=compiler, **options)
    source = """struct Affine { unsigned scale, shift; };
struct __half { unsigned short bits; };
struct __nv_bfloat16 { unsigned short bits; };
#include "coop.h"
constexpr int threads = coop::block_x * coop::block_y * coop::block_z;
"""
    source += "".join(map(kernel_for, bundle.providers.values()))
    program = preheat.Program.from_source(source, compiler=compiler).linked_with(bundle)
    return bundle, program.kernels([f"try_{name}" for name in bundle.providers])


def draw(random, spec, operand, shape):
    """With many ties. Where they are combined, floats are so small that every order gives the same."""
    dtype = {"opaque": AFFINE, "bfloat16": ml_dtypes.bfloat16}.get(operand.dtype, operand.dtype)
    dtype, tile = np.dtype(dtype), spec["group"] * int(spec["items"])
    special = {
        "valid": lambda: random.permuted(
            np.resize(
                [int(spec["primitive"] == "reduce"), tile, tile + 7, *random.integers(1, tile + 1, shape[0])], shape[0]
            )
        ),
        "k": lambda: random.integers(0, tile + 2, shape) // random.integers(1, 4, shape),
        "distance": lambda: random.integers(-spec["group"] - 1, spec["group"] + 2, shape),
        "offset": lambda: random.integers(0, tile, shape),
        "ranks": lambda: random.permuted(np.broadcast_to(np.arange(tile), shape), axis=1),
        "lengths": lambda: (
            random.integers(1, 6, shape) * (np.arange(shape[1]) < random.integers(1, shape[1] + 1, (shape[0], 1)))
        ),
    }
    if operand.name in special:
        return special[operand.name]().astype(dtype)
    if spec["primitive"] == "histogram":
        return random.integers(0, int(spec["bins"]), shape).astype(dtype)
    if spec.get("op") == "product":
        return random.choice([1, 1, -1], shape).astype(dtype)
    if spec.get("op") in ("sum", "difference") or "extern_op" in spec:
        return random.integers(-1, 2, shape).astype(dtype)
    if dtype.kind in "iu" or dtype == AFFINE:
        pool = np.frombuffer(random.bytes(40 * dtype.itemsize), dtype)
    else:
        pool = np.append(
            random.normal(0, 100, 36),
            [0, -0.0 if spec["primitive"].endswith(("sort", "rank", "top_k")) else 0, np.inf, -np.inf],
        ).astype(dtype)
    return pool[random.integers(0, 40, shape)]


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def launch(kernel, grid, block, arrays, *more, **keywords):
    """Returns what the arrays hold afterwards. It needs no framework, whose start a sanitizer would slow."""
    kernel.load()
    addresses, results = [ctypes.c_uint64() for _ in arrays], [np.empty_like(array) for array in arrays]
    for address, array in zip(addresses, arrays, strict=True):
        assert driver().cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(array.nbytes)) == 0
        assert driver().cuMemcpyHtoD_v2(address, array.tobytes(), ctypes.c_size_t(array.nbytes)) == 0
    kernel[grid, block](*addresses, *more, **keywords)
    for address, result in zip(addresses, results, strict=True):
        assert (
            driver().cuMemcpyDtoH_v2(ctypes.c_void_p(result.ctypes.data), address, ctypes.c_size_t(result.nbytes)) == 0
        )
        driver().cuMemFree_v2(address)
    return results


def rows(outputs, unordered):
    columns = [[item.tobytes() for item in array] for array in outputs]
    return sorted(zip(*columns, strict=True)) if unordered else columns


def agrees(bundle, provider, kernel):
    spec, random = options_of(provider), np.random.default_rng(list(provider.spec.encode()))
    groups, given = BLOCKS * TILES * math.prod(bundle.block) // spec["pitch"], {}
    for operand in operands_of(provider):
        width = {"result": spec["group"], "value": None, "integer": None}.get(
            operand.role, spec["group"] * operand.count
        )
        width = int(spec["bins"]) if operand.name == "counts" else width
        given[operand.name] = np.ascontiguousarray(draw(random, spec, operand, (groups, width) if width else (groups,)))
    found = launch(kernel, BLOCKS, bundle.block, list(given.values()), shared_bytes=max(provider.scratch_bytes, 1))
    found = dict(zip(given, found, strict=True))
    for group in np.unique(np.linspace(0, groups - 1, 24, dtype=int)):
        with np.errstate(over="ignore"):
            expected = getattr(references, spec["primitive"])(spec, **{name: row[group] for name, row in given.items()})
        wanted = [
            np.array([tuple(item) for item in each] if given[name].dtype == AFFINE else each, given[name].dtype)
            for name, each in expected.items()
        ]
        got = [found[name][group][: len(each)] for name, each in expected.items()]
        if rows(got, spec["primitive"] == "top_k") != rows(wanted, spec["primitive"] == "top_k"):
            print(provider.spec, "in group", group, "gave", got, "and not", wanted)
            return False
    return True


def failures(specs):
    bundle, kernels = build(specs)
    pairs = zip(bundle.providers.values(), kernels, strict=True)
    return [provider.spec for provider, kernel in pairs if not agrees(bundle, provider, kernel)]


def parts_of(shape):
    """Several bundles, to be compiled side by side. Each has a block's spec, to give it the shape."""
    specs = specs_for(shape)
    return [specs[start::3] for start in range(3)]


if __name__ == "__main__":
    wrong = [spec for shape in sys.argv[1:] for part in parts_of(shape) for spec in failures(part)]
    print(f"{len(wrong)} are wrong")
