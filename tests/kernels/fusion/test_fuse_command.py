"""`preheat fuse`, with the real compilers and no GPU."""

import ctypes

import pytest
from graphs import LAYER
from harness import DATA, RELEASES, release_root, sampled

INPUTS = [
    "--input=x=bf16[4096,4096]",
    "--input=w=bf16[4096,4096]",
    "--input=bias=bf16[4096]",
    "--input=r=bf16[4096,4096]",
]


def fuse(preheat, *words, expression=LAYER, inputs=INPUTS, arch="sm_90", status=0):
    return preheat.one("fuse", expression, *inputs, "--arch", arch, *words, status=status)


def test_a_fusion_is_scheduled_compiled_and_cached_whatever_its_names_and_sizes(caching):
    result = fuse(caching, "-o", "k.cubin")
    assert (result["executor"], result["arch"], result["outputs"]) == ("hopper", "sm_90a", ["bf16[4096,4096]"])
    assert (result["pch"], result["log"]) == ("created", "")
    sass = caching.text("inspect", "k.cubin", "--sass")[0]
    assert all(name in sass for name in ["HGMMA.64x256x16", "UTMALDG", "UTMASTG", "USETMAXREG"])
    assert "STL" not in sass

    others = [
        "--input=a=bf16[8192,2048]",
        "--input=b=bf16[16384,2048]",
        "--input=c=bf16[1,16384]",
        "--input=d=bf16[8192,16384]",
    ]
    again = fuse(caching, "--schedule", "tile=128x256", expression="d * silu(c + a @ b.T)", inputs=others)
    assert (again["origin"], again["key"]) == ("disk", result["key"])
    assert fuse(caching, expression="-(x @ w.T)")["pch"] == "hit"


def test_explaining_compiles_nothing(preheat):
    preheat.env["PREHEAT_CUDA_ROOT"] = "/nowhere"
    assert preheat.text("fuse", LAYER, *INPUTS, "--arch", "sm_89", "--explain")[0].splitlines() == [
        f"{LAYER} -> bf16[4096,4096]",
        "hopper: it needs sm_90, and the target is sm_89",
        "collective: it is off unless enabled",
        "portable: chosen, with tile=128x128,cluster=1x1,group=8",
    ]


def test_a_graph_that_none_takes_has_reasons_and_no_executor(preheat):
    result = fuse(preheat, "--enable", "collective", expression="x @ w @ r", status=1)
    assert result["reasons"] == dict.fromkeys(
        ["hopper", "collective", "portable"],
        "it takes one matmul, and the graph has 2; a gated layer may have two that share their first operand",
    )
    assert "executor" not in result
    assert "portable: it takes one matmul" in result["error"]


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["--input", "v"], 1, "expected NAME=DTYPE[SIZES]"),
        (["--input", "v=half[4]"], 1, "the dtype of v is 'half'"),
        (["--input", "v=f32[4,-1]"], 1, "a size of v is '-1'"),
        (["--input", "v=f32"], 1, "such as bf16[4096,4096] or f32[], or else 'number'"),
        (["--input", "x=f32[]"], 1, "two inputs are named 'x'"),
        (["--force", "cublas"], 2, "expected hopper, collective or portable"),
        (["--explain", "--all"], 2, "excludes"),
    ],
)
def test_wrong_flags(preheat, words, status, complaint):
    assert complaint in fuse(preheat, *words, status=status)["error"]


@pytest.mark.parametrize("force", ["hopper", "portable"])
def test_a_gated_grouped_fp8_layer_with_a_reduction_is_named_for_what_it_does(preheat, force):
    expression = "g, u = chunk(scaled_grouped_matmul(x, w.T, sx, sw.T, ends), 2); h = silu(g) * u;"
    expression += "to_block_scaled_fp8(h), sum(h, 0)"
    types = ["x=e4m3[900,512]", "w=e4m3[8,768,512]", "sx=f32[900,4]", "sw=f32[8,6,4]", "ends=i32[8]"]
    result = fuse(
        preheat, "--force", force, "-o", "k.cubin", expression=expression, inputs=[f"--input={t}" for t in types]
    )
    assert (result["outputs"], result["log"]) == (["e4m3[900,384]", "f32[900,3]", "f32[1,384]"], "")
    assert f"fusion_{force}_grouped_gated_fp8_silu_multiply_" in preheat.text("inspect", "k.cubin")[0]


@pytest.mark.parametrize("force", ["hopper", "portable"])
def test_a_long_epilogue_is_compiled_once_and_not_for_each_element(preheat, force):
    def instructions(count):
        expression = "gelu(" * count + "x @ w.T" + ")" * count
        fuse(preheat, "--force", force, "-o", "k.cubin", expression=expression)
        return preheat.text("inspect", "k.cubin", "--sass")[0].count("MUFU.EX2")

    assert instructions(40) == 40  # Each erf has one.


@pytest.mark.parametrize("golden", sampled([True, False], True))
@pytest.mark.quick
def test_one_pack_serves_all_sizes_with_no_compiler(preheat, golden):
    """The golden pack must never be made again: it stands for those that users have."""
    pack = DATA / "golden" / "fusion.pack" if golden else "k.pack"
    if not golden:
        assert fuse(preheat, "--pack", pack)["kernel_count"] == 24
    preheat.env |= {"PREHEAT_PACK": str(pack), "PREHEAT_PACK_MODE": "required", "PREHEAT_CUDA_ROOT": "/nowhere"}
    assert fuse(preheat, "--all")["kernel_count"] == (16 if golden else 24)
    for m, n, k in [(1, 4096, 4096), (77, 512, 64), (16384, 3072, 768), (5, 7, 9)]:
        inputs = [
            f"--input={name}=bf16{shape}"
            for name, shape in {"x": [m, k], "w": [n, k], "bias": [n], "r": [m, n]}.items()
        ]
        assert fuse(preheat, inputs=inputs)["origin"] == "pack"


def test_the_golden_pack_of_a_collective_library_serves_all_sizes_with_no_compiler(preheat):
    """It must never be made again: it stands for the packs of "collective 1" that users have."""
    pack = DATA / "golden" / "collective.pack"
    preheat.env |= {"PREHEAT_PACK": str(pack), "PREHEAT_PACK_MODE": "required", "PREHEAT_CUDA_ROOT": "/nowhere"}

    def serve(m, n, k, *words, function="relu", status=0):
        inputs = [f"--input=x=bf16[{m},{k}]", f"--input=w=bf16[{n},{k}]", f"--input=bias=bf16[{n}]"]
        expression = f"{function}(x @ w.T + bias)"
        return fuse(preheat, "--force", "collective", *words, expression=expression, inputs=inputs, status=status)

    for sizes in [(1, 4096, 4096), (77, 512, 64), (16384, 3072, 768)]:
        result = serve(*sizes, "-o", "k.so")
        assert (result["executor"], result["emit"], result["origin"]) == ("collective", "library", "pack")
    assert ctypes.CDLL(preheat.folder / "k.so").fused_gemm
    assert serve(64, 64, 64, "--all")["kernel_count"] == 1
    assert "pack" in serve(64, 64, 64, function="silu", status=1)["error"]


@pytest.mark.parametrize("release", sampled([release for release in RELEASES if release != "13.0"], "12.6"))
def test_other_releases_of_nvrtc_compile_our_kernels(preheat, release):
    preheat.env["PREHEAT_CUDA_ROOT"] = str(release_root(release))
    for executor in ["portable"] if release == "12.6" else ["portable", "hopper"]:
        result = fuse(preheat, "--force", executor, "--pch", "off")
        assert (result["compiler"], result["log"]) == (f"NVRTC {release}", "")


@pytest.mark.parametrize(
    ("arch", "expression", "inputs", "instruction"),
    [
        pytest.param("sm_90a", LAYER, INPUTS, "HGMMA", marks=pytest.mark.gpu),  # A minute; its kernels run there too.
        (
            "sm_100a",
            "relu(alpha * scaled_matmul(x, w.T, sx, sw) + bias)",
            [
                f"--input={text}"
                for text in [
                    "x=e2m1x2[256,128]",
                    "w=e2m1x2[256,128]",
                    "sx=e4m3[4096]",
                    "sw=e4m3[4096]",
                    "bias=f32[256]",
                    "alpha=number",
                ]
            ],
            "UTCOMMA",
        ),
    ],
    ids=["hopper", "nvfp4"],
)
@pytest.mark.full
def test_collective_builds_a_library_with_nvcc(preheat, request, arch, expression, inputs, instruction):
    if request.node.get_closest_marker("gpu"):
        request.getfixturevalue("gpu")
    result = fuse(
        preheat,
        "--enable",
        "collective",
        "--disable",
        "hopper",
        "-o",
        "k.so",
        expression=expression,
        inputs=inputs,
        arch=arch,
    )
    assert (result["executor"], result["emit"], result["arch"], result["log"]) == ("collective", "library", arch, "")
    assert instruction in preheat.text("inspect", "k.so", "--sass")[0]
