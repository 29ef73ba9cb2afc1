"""The same code and the same diagnostics, with and without a PCH that another process made for another source."""

import json

import pytest
from features import AHEAD, DECLARATIONS, DEFINES, FEATURES, LINES_AND_ALIASES, OPEN_GROUPS, SHAPE_HEADER, SHAPES
from harness import DATA, KERNELS, release_root, sampled

OPTIONS = {
    "cubin": [],
    "debug": ["--", "-G"],
    "ltoir": ["--emit", "ltoir"],
    "ltoir-lines": ["--emit", "ltoir", "--", "-lineinfo"],
    "ptx-20-fast": ["--emit", "ptx", "--std", "20", "--", "--use_fast_math", "-lineinfo", "-rdc=true"],
}
RELEASES_AND_OPTIONS = [("13.0", name) for name in OPTIONS]
RELEASES_AND_OPTIONS += [(release, name) for release in ["12.9", "13.5"] for name in ["debug", "ltoir"]]

LIBRARY_HEADERS = """
    cuda_fp8.h mma.h cuda_pipeline.h cuda_awbarrier.h cuComplex.h math_constants.h cooperative_groups/scan.h
    cooperative_groups/memcpy_async.h cuda/barrier cuda/pipeline cuda/ptx cuda/semaphore cuda/std/chrono cuda/std/bitset
    cub/warp/warp_scan.cuh cub/warp/warp_merge_sort.cuh cub/block/block_histogram.cuh cub/block/block_exchange.cuh
    cub/block/block_discontinuity.cuh cub/block/block_run_length_decode.cuh"""


def compare(preheat, primers, jobs, options):
    """Returns what the PCH did for each job."""

    def build(batch, name, *flags):
        batch = [job | {"output": f"{name}/{index}"} for index, job in enumerate(batch)]
        process = preheat.start("build", preheat.jobs(batch), "--arch", "sm_90a", "--json", *flags, *options)
        return [json.loads(line) for line in process.communicate(timeout=900)[0].splitlines()]

    build(primers, "primed", "--reuse-preamble")
    with_pch, plain = build(jobs, "with"), build(jobs, "plain", "--pch", "off")
    assert len(plain) == len(jobs)
    for ours, theirs in zip(with_pch, plain, strict=True):
        assert (ours["ok"], ours["log"], ours["kernels"]) == (theirs["ok"], theirs["log"], theirs["kernels"])
        assert not ours["ok"] or preheat.read(ours["output"]) == preheat.read(theirs["output"]), ours["file"]
    return with_pch


@pytest.mark.parametrize(("release", "options"), sampled(RELEASES_AND_OPTIONS, ("13.0", "cubin"), ("13.5", "debug")))
@pytest.mark.quick
def test_language_features(preheat, release, options):
    preheat.env["PREHEAT_CUDA_ROOT"] = str(release_root(release))
    primers, jobs = [], []
    padding = "\n\n\n" if options.startswith(("debug", "ltoir")) else ""  # These share only if their lines agree.
    for name, (header, source) in FEATURES.items():
        preheat.write(f"include/{name}.h", header + "\n")
        primer = preheat.write(f"primer_{name}.cu", f"{padding}#define __EARLY 1\n#include <{name}.h>\n")
        preheat.write(f"src/{name}.cu", f"// Not in the primer.\n\n{AHEAD}#include <{name}.h>  // Here.\n{source}")
        primers.append({"file": primer, "include_dirs": ["include"]})
        kernel = "k<>" if name == "module_id" else "k"
        jobs.append({"file": f"src/{name}.cu", "kernels": [kernel], "defines": DEFINES, "include_dirs": ["include"]})
    results = dict(zip(FEATURES, compare(preheat, primers, jobs, OPTIONS[options]), strict=True))
    assert [name for name, result in results.items() if not result["ok"]] == ["errors"]
    assert [name for name, result in results.items() if result["pch"] != "hit"] == ["open_namespace"]
    assert "from the header" in results["warnings"]["log"]
    assert results["macros"]["log"].count("redefinition") == 4


@pytest.mark.parametrize(
    ("release", "options", "served"),
    [
        ("13.0", "cubin", OPEN_GROUPS | LINES_AND_ALIASES | DECLARATIONS),
        pytest.param("12.9", "ptx-20-fast", OPEN_GROUPS | LINES_AND_ALIASES, marks=pytest.mark.full),
        pytest.param("13.5", "debug", OPEN_GROUPS, marks=pytest.mark.full),
        pytest.param("13.0", "ltoir", OPEN_GROUPS, marks=pytest.mark.full),
    ],
    ids=["cubin", "lines", "debug", "ltoir"],
)
def test_what_stands_ahead_of_the_includes(preheat, release, options, served):
    preheat.env["PREHEAT_CUDA_ROOT"] = str(release_root(release))
    preheat.write("include/shape.h", SHAPE_HEADER)
    preheat.write("src/beside.h", "#include <shape.h>\n")
    # With these outputs an include guard stays in the PCH, so two sources share one only if their guards agree.
    fixed = "K_VARIANT_H" if options in ["debug", "ltoir"] else "K_H"

    def jobs(variant):
        texts = {name: text.replace(fixed, "K_H").replace("VARIANT", str(variant)) for name, text in SHAPES.items()}
        files = [preheat.write(f"src/{name}{variant}.cu", text) for name, text in texts.items()]
        return [{"file": file, "defines": DEFINES, "include_dirs": ["include"]} for file in files]

    results = dict(zip(SHAPES, compare(preheat, jobs(1), jobs(2), OPTIONS[options]), strict=True))
    assert {name for name, result in results.items() if result["pch"] == "hit"} == set(served)
    failed = [name for name, result in results.items() if not result["ok"]]
    assert failed == ["cited_later", "error_ahead", "missing_after_line", "no_endif"]
    assert "kernel_2.py(103)" in results["line"]["log"]


def test_precompile_finds_the_preamble_inside_a_guard(preheat):
    preheat.write("shape.h", SHAPE_HEADER)
    source = preheat.write("k.cu", OPEN_GROUPS["nested"].replace("VARIANT", "1"))
    preheat.text("precompile", source, "-I", preheat.folder, "--arch", "sm_90")
    assert preheat.compile(source, "-I", preheat.folder)["pch"] == "hit"


def test_a_kernel_of_cub(preheat):
    """The sample of `test_real_headers` that `make test` runs."""
    jobs = [{"file": KERNELS / "merge_sort.cu", "kernels": ["merge_sort<float, 4>"]}]
    (result,) = compare(preheat, jobs, jobs, OPTIONS["cubin"])
    assert (result["ok"], result["pch"]) == (True, "hit")


@pytest.mark.full
@pytest.mark.parametrize("options", ["cubin", "debug", "ltoir"])
def test_real_headers(preheat, options):
    preheat.env["PREHEAT_CUDA_ROOT"] = str(release_root("13.0"))
    kernels = {"merge_sort": "merge_sort<float, 4>", "rms_norm": "rms_norm<__nv_bfloat16, 4>", "scan_by_macro": "scan"}
    if options != "debug":  # There it takes as long as all the rest.
        kernels |= {"cute_transpose": "transpose<float, 4>"}
    defines = {"ELEMENT_TYPE": "double", "ITEM_COUNT": 3}
    jobs = [
        {"file": KERNELS / f"{name}.cu", "kernels": [kernel], "defines": defines} for name, kernel in kernels.items()
    ]
    includes = "".join(f"#include <{header}>\n" for header in LIBRARY_HEADERS.split())
    jobs.append({"file": preheat.write("many.cu", includes + (DATA / "standard_values.cu").read_text())})
    if options == "cubin":
        sources = sorted((DATA / "headers").glob("*.cu"))
        jobs += [
            {"file": source} for source in sources if not source.name.startswith(("cxx20", "cutlass", "c_headers"))
        ]
    results = compare(preheat, jobs, jobs, OPTIONS[options])
    assert all(result["ok"] for result in results)
    assert [(result["file"], result["pch_reason"]) for result in results if result["pch"] != "hit"] == []
