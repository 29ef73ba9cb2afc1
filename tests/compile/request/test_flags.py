"""The flags of people's nvcc builds, pasted as they are."""

import ctypes
import re
import subprocess

import pytest
from harness import ROOT, STORE, nvcc_path

BUILD_FLAGS = [
    *("-forward-unknown-to-host-compiler", "-O3", "-g", "-DVALUE=7", "-gencode=arch=compute_90a,code=sm_90a"),
    *("--expt-relaxed-constexpr", "--expt-extended-lambda", "-Xcompiler", "-fPIC", "-Xcompiler=-Wall,-march=native"),
    *("-Wno-deprecated-gpu-targets", "-pthread", "-march=native", "--threads", "4", "-L/opt/run-time/lib", "-lcuda"),
    *("-Xcudafe", "--diag_suppress=integer_sign_change", "-Xfatbin", "-compress-all", "-x", "cu", "-c"),
]


def ptx_of(preheat, source, *flags, backend="auto"):
    preheat.write("k.cu", source)
    result = preheat.compile("k.cu", "--emit", "ptx", "-o", "k.ptx", "--backend", backend, "--", *flags)
    return result["compiler"].split()[0], preheat.read("k.ptx").decode()


def stored(preheat, source, *flags, **options):
    compiler, ptx = ptx_of(preheat, source, *flags, **options)
    return compiler, int(re.search(r"mov\.[bu]32\s+%r\d+, (-?\d+);", ptx)[1])


def test_flags_for_the_host_change_nothing(preheat):
    preheat.write("k.cu", STORE)
    pasted = preheat.one("compile", "k.cu", "-o", "pasted.cubin", "--", *BUILD_FLAGS)
    assert (pasted["arch"], pasted["compiler"].split()[0], pasted["log"]) == ("sm_90a", "NVRTC", "")
    preheat.one("compile", "k.cu", "-o", "plain.cubin", "--arch", "sm_90a", "-DVALUE=7")
    assert preheat.read("pasted.cubin") == preheat.read("plain.cubin")


@pytest.mark.parametrize("backend", ["nvrtc", "nvcc"])
def test_flags_that_steer_the_preprocessor_count(preheat, backend):
    preheat.write("a dir/a.h", "#define FROM_A 1\n")
    preheat.write("b/b.h", "#define FROM_B 20\n")
    preheat.write("first.h", "#define FIRST 300\n")
    source = "#include <a.h>\n#include <b.h>\n#ifdef GONE\n#error\n#endif\n"
    source += STORE.replace("VALUE", "FROM_A + FROM_B + FIRST + BY_HOST")
    flags = ["-isystem", "a dir", "-Xcompiler=-Ib,-DBY_HOST=4000", "-include", "first.h", "-DGONE", "-UGONE"]
    compiler, value = stored(preheat, source, *flags, backend=backend)
    assert (compiler.lower(), value) == (backend, 4321)


def test_an_options_file_is_read(preheat):
    preheat.write("my include/value.h", "#define VALUE (5 * FACTOR)\n")
    preheat.write("includes.rsp", '-I"my include"\n  -DFACTOR=3 -O3')
    assert stored(preheat, "#include <value.h>\n" + STORE, "--options-file", "includes.rsp") == ("NVRTC", 15)
    preheat.write("loop.rsp", "-optf loop.rsp")
    assert "loop.rsp names itself" in preheat.compile("k.cu", "--", "-optf", "loop.rsp", status=1)["error"]


@pytest.mark.parametrize("flags", [["-Xptxas=-v,-O2"], ["-Xptxas", "-v -O2"], ["-res-usage"]])
@pytest.mark.parametrize("lto", [[], ["--lto"]])
def test_the_assemblers_options_reach_it(preheat, flags, lto):
    preheat.write("k.cu", STORE)
    assert "registers" in preheat.compile("k.cu", "-DVALUE=1", *lto, "--", *flags)["log"]


def test_a_flag_that_only_nvcc_can_obey_goes_there_or_is_refused(preheat):
    source = STORE.replace("VALUE", "__CHAR_UNSIGNED__")
    assert stored(preheat, source, "-Xcompiler", "-funsigned-char") == ("nvcc", 1)
    refused = preheat.compile("k.cu", "--backend", "nvrtc", "--", "-Xcompiler", "-funsigned-char", status=1)
    assert "-funsigned-char changes device code" in refused["error"]

    preheat.write("k.cu", STORE)
    crossed = ["-DVALUE=__CUDA_ARCH__", "-gencode", "arch=compute_80,code=sm_90"]
    assert stored(preheat, STORE, *crossed) == ("nvcc", 800)


def test_the_stack_protector_survives_lto(preheat):
    preheat.write("k.cu", STORE)
    preheat.compile("k.cu", "-DVALUE=1", "--lto", "-o", "k.cubin", "--", "--device-stack-protector=true")
    assert b"-device-stack-protector true" in preheat.read("k.cubin")  # The assembler notes its options.


def test_warnings_can_be_errors(preheat):
    preheat.write("k.cu", "__global__ void k() { int unused; }\n")
    assert "unused" in preheat.compile("k.cu", "--", "-Werror", "all-warnings", status=1)["log"]
    assert preheat.compile("k.cu", "--", "-Werror=all-warnings", "-Xcudafe=--diag_suppress=177")["log"] == ""


def test_what_cannot_be_done_is_named(preheat):
    preheat.write("k.cu", "__global__ void k() {}\n")
    for flags, words in [
        (["-E"], "-E asks nvcc for something other than code"),
        (["-gencode"], "-gencode needs a value"),
        (["-gencode", "sm_90"], "expected one such as arch=compute_90,code=sm_90"),
        (["-gencode=arch=compute_80,code=sm_80"], "the target is sm_90, but a flag asks for sm_80"),
        (["--no-such-flag"], "--no-such-flag"),
    ]:
        assert words in preheat.compile("k.cu", "--", *flags, status=1)["error"]
    errors = preheat.text("compile", "k.cu", "--arch", "sm_90", "--", "-o", "k.o", "-MD", "-MF", "k.d")[1]
    assert "the flag -o is ignored" in errors and "the flag -MF is ignored" in errors


def test_a_value_that_looks_like_a_flag_does_not_stop_caching(caching):
    caching.write("k.cu", STORE)
    words = ["k.cu", "--backend", "nvcc", "-DVALUE=1", "--", "-L/opt/run-time/lib", "-Xcompiler=-fno-pch-deps"]
    assert [caching.compile(*words)["origin"] for _ in range(2)] == ["compiler", "disk"]


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("64b325ed04a2b100", "--arch sm_90"),
        ("2d5df1ad950beda2", "-- -arch=sm_90 -DVALUE=1 -U OTHER -std=c++20 -I include"),
        (
            "becb838a121323d4",
            "--arch sm_90 -- -lineinfo --use_fast_math -Xptxas -O2 -rdc=true --diag-suppress=177,550 "
            "--pre-include=/opt/x/first.h",
        ),
        ("48bbfd292fb4eae2", "--arch sm_90 --emit ltoir -- -dlto"),
        ("ad4ecfd919599778", "--arch sm_90 --lto -- -dlto --device-stack-protector=true"),
        (
            "bd84e79cfea60377",
            "--arch sm_90 --backend nvcc -- -O3 -gencode=arch=compute_90,code=sm_90 -isystem /opt/x "
            "-Xcompiler -fPIC -optf flags.txt",
        ),
        (
            "c855300587007df2",
            "--arch sm_90 --backend nvcc --emit library -- -gencode arch=compute_80,code=sm_80 -lcuda",
        ),
    ],
)
def test_requests_keep_the_keys_that_released_packs_have(preheat, key, words):
    preheat.write("k.cu", STORE)
    assert preheat.one("explain", "k.cu", *words.split())["request_key"].startswith(key)


def test_the_table_has_each_option_of_nvcc_and_knows_which_nvrtc_takes(preheat):
    table = (ROOT / "src/cuda/toolchain/option_table.cpp").read_text()
    rows = {row[0]: row for row in re.findall(r'\{"(--[\w-]+)", "([\w-]*)"(?:, (\w+))?(?:, ([^,}]+))?', table)}
    help_text = subprocess.run([nvcc_path(), "--help"], capture_output=True, text=True, check=True).stdout
    options = re.findall(r"^(--[\w-]+) *(.*?) *\((-[\w-]+)\)", help_text, re.MULTILINE)
    assert len(options) > 100

    (path,) = (check["path"] for check in preheat.one("doctor")["checks"] if check["subject"] == "nvrtc")
    nvrtc = ctypes.CDLL(path)

    def is_unknown_to_nvrtc(flag):
        program, log = ctypes.c_void_p(), ctypes.create_string_buffer(4096)
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"", b"k.cu", 0, None, None)
        nvrtc.nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(flag.encode(), b"-the-last"))
        nvrtc.nvrtcGetProgramLog(program, log)
        return f"unrecognized option {flag}" in log.value.decode()

    for name, value, short in options:
        assert rows[name][1] == short
        if re.search("host|needs_nvcc", rows[name][3]):
            assert is_unknown_to_nvrtc(f"{name}=1" if value else name), name


def test_macros_come_as_they_would_under_nvcc(preheat):
    preheat.write("one/one.h", "#define ONE 1\n")
    preheat.write("two/two.h", "#define TWO 2\n")
    value = "ONE + TWO + A + B + max(PAIR) + HANDED + __CUDACC_RELAXED_CONSTEXPR__ + __CUDACC_EXTENDED_LAMBDA__"
    source = "#include <one.h>\n#include <two.h>\n" + STORE.replace("VALUE", value)
    flags = ["-Ione,two", "-DA,B=10", r"-DPAIR=3\,100", r"-Xcompiler=-Wp\,-DHANDED=1000"]
    assert stored(preheat, source, *flags, "--expt-relaxed-constexpr", "--extended-lambda") == ("NVRTC", 1116)
    assert stored(preheat, STORE, "-DVALUE=sizeof(__DATE__)", '-D__DATE__="redacted"') == ("nvcc", 9)
