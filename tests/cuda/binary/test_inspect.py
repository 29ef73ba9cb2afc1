"""`inspect`, held against ptxas's own report."""

import re

import pytest
from harness import RELEASES, release_root

pytestmark = pytest.mark.quick

SPILLING = """struct Big { char bytes[5000]; };
extern "C" __global__ void plain(Big big, int* out) { *out = big.bytes[1]; }
__global__ void __launch_bounds__(1024, 2) tight(float* p, char c, double d) {
  __shared__ float s[100];
  float v[64];
#pragma unroll
  for (int i = 0; i < 64; ++i) v[i] = p[i * c];
  s[c] = d;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 64; ++i) p[i] = v[63 - i] * s[i];
}
"""


@pytest.mark.parametrize(
    ("release", "arch"), [*((release, "sm_90a") for release in RELEASES), ("13.0", "sm_80"), ("13.0", "sm_100f")]
)
def test_a_cubin_shows_what_ptxas_reports(preheat, release, arch):
    preheat.env["PREHEAT_CUDA_ROOT"] = str(release_root(release))
    source = preheat.write("k.cu", SPILLING)
    log = preheat.one("compile", source, "--arch", arch, "-o", "k.cubin", "--", "-Xptxas=-v")["log"]
    pattern = r"for _Z5tight\w+\s.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers"
    stack, stores, registers = map(int, re.search(pattern, log, re.DOTALL).groups())
    report = preheat.one("inspect", "k.cubin")
    tight, plain = report["kernels"]
    assert (report["arch"], report["cuda"]) == (arch, release)
    assert (tight["registers"], tight["stack_bytes"], tight["shared_bytes"]) == (registers, stack, 400)
    assert stores > 0 and (tight["spills"] > 0 if tight["spills"] is not None else release.startswith("12"))
    assert [tuple(item.values()) for item in tight["parameters"]] == [("float*", 8), ("char", 1), ("double", 8)]
    assert ([item["size"] for item in plain["parameters"]], plain["spills"], plain["shared_bytes"]) == ([5000, 8], 0, 0)


def test_ptx_and_a_source_and_a_hit_all_give_their_report(caching):
    caching.env["PREHEAT_CUDA_ROOT"] = str(release_root("13.0"))
    source = caching.write("k.cu", SPILLING)
    caching.compile(source, "--emit", "ptx", "-o", "k.ptx")
    ptx = caching.one("inspect", "k.ptx")
    assert (ptx["ptx_isa"], ptx["arch"], ptx["kernels"][0]["shared_bytes"]) == ("9.0", "sm_90", 400)
    assert [item["size"] for item in ptx["kernels"][1]["parameters"]] == [5000, 8]
    compiled, hit = (caching.one("inspect", source, "--arch", "sm_90", "--kernel", "plain") for _ in range(2))
    assert compiled == hit
    assert [item["type"] for item in hit["kernels"][1]["parameters"]] == ["Big", "int*"]


def test_sass_comes_from_nvdisasm(preheat):
    preheat.compile(preheat.write("k.cu", SPILLING), "-o", "k.cubin")
    assert "STL" in preheat.one("inspect", "k.cubin", "--sass")["sass"]
    preheat.env["PREHEAT_NVDISASM"] = "/dev/null/nvdisasm"
    assert "found no nvdisasm" in preheat.one("inspect", "k.cubin", "--sass", status=1)["error"]
    assert "is empty" in preheat.one("inspect", preheat.write("empty", ""), status=1)["error"]
