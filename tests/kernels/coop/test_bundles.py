"""Bundles: their specs, scratch, header, cache and packs, and the command."""

import hashlib
import pickle
import subprocess

import numpy as np
import pytest
from harness import BUILD, DATA, KERNELS, ROOT

import preheat as package

SORT = "block.merge_sort:type=f32,threads=128,items=4"
TILES = [f"block.{name}:type=f32,threads=128,items=4,partial" for name in ["load", "merge_sort", "store"]]


def coop(preheat, *words, status=0):
    return preheat.one("coop", *words, "--arch", "sm_90", status=status)


@pytest.mark.quick
def test_all_bundles_share_one_pch_and_are_cached(caching):
    first = coop(caching, SORT, "-o", "a.ltoir", "--header", "a.h")
    (provider,) = first["primitives"]
    assert (first["pch"], provider["scratch_bytes"], provider["scratch_align"]) == ("created", 513 * 4, 4)
    header = (caching.folder / "a.h").read_text()
    assert provider["symbol"] in header and "#include" not in header
    assert coop(caching, SORT.replace("f32", "f64"))["pch"] == "hit"
    caching.write("own.cu", "#include <cuda/ptx>\nstruct P { int a[3]; };\nusing cuda::ptx::mbarrier_init;")
    own = coop(caching, "warp.load:type=P,threads=8,block=64,algorithm=transpose", "--source", "own.cu")
    assert (own["pch"], own["block"], own["scratch_bytes"]) == ("hit", [64, 1, 1], 8 * 9 * 12)
    again = coop(caching, "block.merge_sort: items=4, threads=128x1, type=float32, order=ascending", SORT)
    assert (again["origin"], again["primitives"]) == ("disk", [provider])


def test_the_planner_overlaps_or_separates():
    specs = [
        "block.shuffle:type=u8,threads=33",
        "block.load:type=u8,threads=33",
        "block.merge_sort:type=f64,threads=33",
    ]
    specs += ["block.shuffle:type=u8,threads=33,mode=down", "block.shuffle:type=u8,threads=33,name=again"]
    shared, exclusive = (package.Bundle(specs, scratch=layout, arch="sm_90") for layout in ["shared", "exclusive"])
    assert list(shared.providers) == ["block_shuffle", "block_load", "block_merge_sort", "block_shuffle_2", "again"]
    assert [each.scratch_bytes for each in shared.providers.values()] == [34, 0, 65 * 8, 34, 34]
    assert [each.scratch_offset for each in shared.providers.values()] == [0] * 5
    assert [each.scratch_offset for each in exclusive.providers.values()] == [0, 0, 40, 560, 594]
    assert (shared.scratch_bytes, exclusive.scratch_bytes, exclusive.scratch_align) == (520, 628, 8)
    assert shared.providers["again"].symbol == shared.providers["block_shuffle"].symbol
    assert exclusive.artifact.record.origin == "memory"
    assert pickle.loads(pickle.dumps(exclusive)).header == exclusive.header


@pytest.mark.parametrize(
    ("specs", "cause"),
    [
        ("warp.reduce:type=f32,threads=48", "a logical warp has from 1 to 32 threads, not 48"),
        ("warp.load:type=f32,threads=24", "a power of two, not 24"),
        (
            "warp.reduce:type=f32,threads=16 block.reduce:type=f32,threads=40",
            "40 threads is not a whole number of warps of 16",
        ),
        ("warp.radix_sort:type=f32", "radix_sort is offered only for a block"),
        ("grid.reduce:type=f32", "expected 'block.' or 'warp.', and then one of load, store"),
        ("block.radix_sort:type=Pair,threads=32", "needs numbers, and Pair is a struct"),
        (
            "block.merge_sort:type=f64,threads=1024,items=32",
            "at least 262144 bytes of scratch, and a block on sm_90 has 232448",
        ),
        (
            "block.exchange:type=f64,threads=999,items=16 block.top_k:type=f64,threads=999,items=16"
            " --scratch exclusive",
            "with exclusive scratch",
        ),
        ("block.reduce:type=f32,threads=32,items=1000", "at most 256 items"),
        ("block.radix_sort:type=u8,threads=1024,items=64", "its tile has 65536 items"),
        ("block.reduce:threads=32", "it needs type"),
        ("block.reduce:type=f32", "it needs threads"),
        ("block.reduce:type=f33,threads=32", "type is 'f33', which is not one of i8 to i64"),
        ("block.reduce:type=bool,threads=32", "a type of a stated size"),
        ("block.reduce:type=f32,threads=32,name=block_x", "which the bundle uses itself"),
        ("block.reduce:type=a<b>,threads=32", "expected a name"),
        ("block.reduce:type=f32,threads=32,op=summ", "op is 'summ', which is not one of sum, min"),
        ("block.reduce:type=f32,threads=32,op=xor", "op=xor needs integers"),
        ("block.reduce:type=f32,threads=32,op=min,extern_op=f", "not both"),
        ("block.reduce:type=f32,threads=64x32", "at most 1024 threads"),
        ("block.reduce:type=f32,threads=0", "expected one to three numbers"),
        ("block.reduce:type=f32,threads=32,items=-1", "expected a whole number"),
        ("block.reduce:type=f32,threads=32,items", "items needs a value"),
        ("block.reduce:type=f32,threads=32,threads=64", "threads is given twice"),
        ("block.reduce:type=f32,threads=32,order=descending", "has no option 'order'"),
        ("block.reduce:type=f32,threads=32,partial=maybe", "partial is 'maybe'"),
        ("block.load:type=f32,threads=40,algorithm=warp_transpose", "needs whole warps"),
        ("warp.load:type=f32,algorithm=warp_transpose", "expected one of direct, striped, vectorize, transpose"),
        ("block.exclusive_scan:type=f32,threads=32,op=max", "add the option initial"),
        ("block.radix_sort:type=u8,threads=32,end_bit=9", "not a range within the 8 bits of u8"),
        ("block.radix_rank:type=u32,threads=32,end_bit=9", "at most 8 bits"),
        ("block.histogram:type=f32,threads=32,bins=4", "needs integers"),
        (
            "block.reduce:type=f32,threads=32 block.load:type=f32,threads=16x2",
            "for one of 16x2; a bundle serves one kernel",
        ),
        (
            "block.reduce:type=f32,threads=32,name=a block.load:type=f32,threads=32,name=a",
            "two different providers are named 'a'",
        ),
        ("block.reduce:type=f32,threads=32 -o same --header ./same", "would both be same"),
    ],
)
def test_an_impossible_spec_is_refused_with_no_compiler(preheat, specs, cause):
    preheat.env["PREHEAT_CUDA_ROOT"] = "/dev/null/nowhere"
    assert cause in coop(preheat, *specs.split(), status=1)["error"]


def test_a_struct_s_scratch_is_checked_once_its_size_is_known_and_its_header_holds_to_that():
    big = "struct Big { char bytes[4096]; };"
    with pytest.raises(package.InvalidArgumentError, match="at least 524288 bytes of scratch"):
        package.Bundle(["block.shuffle:type=Big,threads=128"], source=big, arch="sm_90")
    bundle, twin = (package.Bundle(["warp.load:type=Big"], source=big, arch="sm_90", defines={"N": n}) for n in (1, 2))
    assert bundle.providers["warp_load"].symbol != twin.providers["warp_load"].symbol
    other = package.Program.from_source('struct Big { char bytes[8]; };\n#include "coop.h"\n__global__ void k() {}')
    with pytest.raises(package.CompileError, match="built for another struct"):
        other.linked_with(bundle).kernel("k")
    with pytest.raises(package.CompileError, match=r"mine.cu\(2\): error"):
        package.Bundle(["warp.load:type=Big"], source=package.Input("mine.cu", big + "\nwrong"), arch="sm_90")


def test_python_spells_specs():
    spec = package.primitive("block.load", type=np.int8, threads=(16, 2), partial=True, algorithm=None)
    (provider,) = package.Bundle([spec], arch="sm_90").providers.values()
    assert provider.spec == "block.load:algorithm=direct,items=1,partial,threads=16x2,type=i8"
    with pytest.raises(package.InvalidArgumentError, match="must be a list or a dict"):
        package.Bundle(spec)


def sort_tiles(compiler):
    bundle = package.Bundle(TILES, arch="sm_90", compiler=compiler)
    program = package.Program.from_file(DATA / "golden" / "sort_tiles.cu", compiler=compiler)
    return bundle, program.linked_with(bundle).kernel("sort_tiles")


@pytest.mark.parametrize("golden", [True, False])
def test_a_pack_serves_a_bundle_and_its_kernel_with_no_compiler(tmp_path, golden):
    """The golden pack must never be made again: it stands for those that users have."""
    path = DATA / "golden" / "providers.pack" if golden else tmp_path / "k.pack"
    if not golden:
        with package.PackCapture(path):
            sort_tiles(None)
    bundle, kernel = sort_tiles(package.Compiler(packs=[path], pack_mode="required", cuda_root="/dev/null/nowhere"))
    assert (bundle.artifact.record.origin, kernel.artifact.record.origin, bundle.scratch_bytes) == (
        "pack",
        "pack",
        2052,
    )


def test_a_pack_knows_generated_text_by_its_origin_only_while_it_is_that_text(tmp_path):
    def request(text, generated):
        digest = hashlib.sha256(generated.encode()).hexdigest()
        return package.Request(text, generated={digest: "one spec"}).replace(arch="sm_90")

    compiler = package.Compiler(cache=False)
    with package.PackCapture(tmp_path / "k.pack"):
        compiler.compile(request("int a;", "int a;"))
    with package.PackScope(tmp_path / "k.pack"):
        origins = [compiler.compile(request("int b;", generated)).record.origin for generated in ["int b;", "int a;"]]
    assert origins == ["pack", "compiler"]


def test_the_command_refuses_to_launch_another_block(preheat):
    coop(preheat, *TILES, "-o", "coop.ltoir", "--header", "coop.h")
    preheat.env["LD_PRELOAD"] = str(BUILD / "tests" / "librecording_driver.so")
    words = ["run", KERNELS / "sort_tiles.cu", "-I.", "--lto", "--link", "coop.ltoir", "-k", "sort_tiles", "--grid", 1]
    error = preheat.one(*words, "--arch", "sm_90", "--block", "64,2", "null", 512, status=1)["error"]
    assert error == "the block of sort_tiles is (64, 2, 1), and it calls a provider that was made for (128, 1, 1)"


def test_only_the_kernels_that_reach_a_provider_need_its_block():
    source = """#include "coop.h"
__device__ __noinline__ void far(float (&keys)[4]) {
  __shared__ coop::Scratch scratch;
  coop::block_merge_sort(keys, scratch);
}
__global__ void calls(float (*keys)[4]) { far(keys[threadIdx.x]); }
__global__ void plain(float (*keys)[4]) {}"""
    calls, plain = (
        package.Program.from_source(source)
        .linked_with(package.Bundle([SORT], arch="sm_90"))
        .kernels(["calls", "plain"])
    )
    with pytest.raises(package.InvalidArgumentError, match=r"made for \(128, 1, 1\)"):
        pickle.loads(pickle.dumps(calls))[1, 64](1.5)
    with pytest.raises(package.InvalidArgumentError, match="was given float64"):
        plain[1, 64](1.5)


def test_the_docs_have_the_catalogue_as_it_is():
    table = subprocess.check_output([BUILD / "bin" / "preheat", "coop", "--list"], text=True)
    assert table.count("\n") == 17
    assert table in (ROOT / "docs" / "providers.md").read_text()
