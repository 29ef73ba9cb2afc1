"""Several targets at once."""

import subprocess

import pytest
from harness import STORE, nvcc_path

GENCODES = ["-gencode", "arch=compute_80,code=sm_80", '-gencode=arch=compute_90,code=\\"sm_90,compute_90\\"']


@pytest.fixture
def source(preheat):
    return preheat.write("k.cu", STORE.replace("VALUE", "__CUDA_ARCH__"))


@pytest.mark.parametrize(
    "words",
    [
        ["--emit", "fatbin", "--arch", "8.0;9.0+PTX"],
        ["--emit", "fatbin", "--arch", "sm_80", "--arch", "sm_90,compute_90", "--lto"],
        ["--emit", "fatbin", "--", *GENCODES],
        ["--arch", "sm_80", "--", "-fatbin", "-arch=sm_90"],
        ["--emit", "fatbin", "--backend", "nvcc", "--", *GENCODES],
    ],
)
def test_each_way_of_listing_targets(preheat, source, words):
    result = preheat.one("compile", source, "-k", "k", "-o", "k.fatbin", *words)
    assert (result["emit"], result["arch"], result["kernels"]) == ("fatbin", "sm_80,sm_90,compute_90", {"k": "k"})
    assert preheat.one("inspect", "k.fatbin")["members"] == ["sm_80 cubin", "sm_90 cubin", "sm_90 ptx"]


def test_the_bytes_are_those_of_nvidias_tool(preheat, source):
    targets = ["80", "90a", "100f"]
    for target in targets:
        preheat.one("compile", source, "--arch", target, "-o", target)
    images = [f"--image3=kind=elf,sm={target},file={target}" for target in targets]
    tool = nvcc_path().resolve().with_name("fatbinary")
    subprocess.run([tool, "--create=theirs", "-64", "--compress=false", *images], cwd=preheat.folder, check=True)
    preheat.one("compile", source, "--emit", "fatbin", "--arch", ",".join(targets), "-o", "ours")
    assert preheat.read("ours") == preheat.read("theirs")


def test_one_image_needs_one_target(preheat, source):
    assert preheat.one("compile", source, "--arch", "9.0+PTX")["arch"] == "sm_90"
    assert preheat.one("compile", source, "--arch", "sm_80", "--", *GENCODES)["arch"] == "sm_80"
    preheat.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "--emit fatbin" in preheat.one("compile", source, "--", *GENCODES, status=1)["error"]
    assert "no GPU" in preheat.one("compile", source, "--arch", "native", status=1)["error"]


def test_an_answer_that_differs_between_targets_is_refused(preheat, source):
    words = ["--emit", "fatbin", "--arch", "sm_80,sm_90", "--fact", "__CUDA_ARCH__"]
    assert "differs between sm_80 and sm_90" in preheat.one("compile", source, *words, status=1)["error"]


@pytest.mark.parametrize("words", [["--arch", "8.0;9.0+PTX"], ["--", *GENCODES], ["--emit", "fatbin", "--", *GENCODES]])
def test_a_pack_keeps_an_entry_for_each_target(preheat, source, words):
    preheat.text("pack", "build", preheat.jobs([{"file": "k.cu"}]), "-o", "k.pack", *words)
    entries = sorted((entry["arch"], entry["emit"]) for entry in preheat.all("pack", "list", "k.pack"))
    assert entries == [("sm_80", "cubin"), ("sm_90", "cubin"), ("sm_90", "ptx")]

    preheat.env |= {"PREHEAT_PACK": "k.pack", "PREHEAT_PACK_MODE": "required", "PREHEAT_CUDA_ROOT": "tmp"}
    assert preheat.one("compile", source, "--emit", "fatbin", "--", *GENCODES)["origin"] == "pack"
    assert preheat.compile(source, "--", *GENCODES)["origin"] == "pack"
