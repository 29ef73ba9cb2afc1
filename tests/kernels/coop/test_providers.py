"""Every primitive: that it compiles and is inlined, and on a GPU that it agrees with its reference."""

import cases
import numpy as np
import pytest
from harness import CLEAN, release_root, sampled, sanitized

import preheat


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("release", "shape"),
    sampled([("13.0", "96"), ("12.6", "128"), ("12.9", "4x3x5"), ("13.5", "16x6")], ("13.0", "96")),
)
def test_all_compile_and_leave_no_call_behind(tmp_path, release, shape):
    compiler = preheat.Compiler(cuda_root=release_root(release), cache_dir=tmp_path, pch="off")
    bundle, kernels = cases.build(cases.specs_for(shape), compiler, arch="sm_90")
    assert len({provider.spec.partition(":")[0] for provider in bundle.providers.values()}) == 22
    assert "call" not in kernels[0].inspect_lto_ptx()


@pytest.mark.gpu
@pytest.mark.parametrize("part", range(3))
@pytest.mark.parametrize("shape", cases.SHAPES)
def test_all_agree_with_their_references(gpu, shape, part):
    assert cases.failures(cases.parts_of(shape)[part]) == []


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("shape", ["128", "96", "4x3x5", "72"])
def test_the_sanitizer_finds_nothing(gpu, tool, shape):
    output = sanitized(tool, cases.__file__, shape)
    assert "\n0 are wrong" in output and CLEAN[tool] in output, output[:6000]


TWO_CALLS = """
import cases, numpy, preheat, sys
source = '''#include "coop.h"
extern "C" __global__ void k(int* all) {
  __shared__ coop::Scratch scratch;
  int items[4];
  coop::block_load(all, items, scratch);
  BETWEEN;
  coop::block_shuffle(items, scratch);
  all[threadIdx.x] = items[0];
}'''
specs = ["block.load:type=i32,threads=128,items=4,algorithm=transpose", "block.shuffle:type=i32,threads=128,items=4"]
bundle = preheat.Bundle(specs, scratch=sys.argv[1])
kernel = preheat.Program.from_source(source, defines={"BETWEEN": sys.argv[2]}).linked_with(bundle).kernel("k")
cases.launch(kernel, 1, 128, [numpy.arange(512, dtype="i4")])
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("scratch", "between", "is_clean"),
    [("shared", "__syncthreads()", True), ("shared", "", False), ("exclusive", "", True)],
)
def test_shared_scratch_needs_a_barrier_between_two_providers_and_exclusive_none(gpu, scratch, between, is_clean):
    output = sanitized("racecheck", "-c", TWO_CALLS, scratch, between)
    assert (CLEAN["racecheck"] in output, "Race reported" in output, "Traceback" in output) == (
        is_clean,
        not is_clean,
        False,
    ), output[:3000]


@pytest.mark.gpu
@pytest.mark.parametrize("at", [0, 1])
def test_a_vectorised_load_and_store_take_any_address(gpu, at):
    bundle = preheat.Bundle(
        f"{name}:type=f32,threads=32,items=4,algorithm=vectorize"
        for name in ["block.load", "warp.load", "block.store", "warp.store"]
    )
    source = """#include "coop.h"
extern "C" __global__ void k(float* x, int at) {
  __shared__ coop::Scratch scratch;
  float items[4];
  coop::block_load(x + at, items, scratch);
  coop::warp_load(x + at, items, scratch);
  coop::block_store(x + 200 + at, items, scratch);
  coop::warp_store(x + 400 + at, items, scratch);
}"""
    kernel = preheat.Program.from_source(source).linked_with(bundle).kernel("k")
    (found,) = cases.launch(kernel, 1, 32, [np.arange(600, dtype="f4")], at)
    assert found[200 + at :][:128].tolist() == found[400 + at :][:128].tolist() == list(range(at, at + 128))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("valid", "count"), [("1LL << 32", 32), ("5U - 6U", 0), ("sizeof(int) - 5", 0), ("short(3)", 3)]
)
def test_valid_may_be_any_integer(gpu, valid, count):
    source = f"""#include "coop.h"
extern "C" __global__ void k(int* x) {{
  __shared__ coop::Scratch scratch;
  coop::warp_store(x, {{1}}, {valid}, scratch);
}}"""
    kernel = (
        preheat.Program.from_source(source).linked_with(preheat.Bundle(["warp.store:type=i32,partial"])).kernel("k")
    )
    assert cases.launch(kernel, 1, 32, [np.zeros(32, "i4")])[0].sum() == count
