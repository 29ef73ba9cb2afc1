"""Call by call, the shim answers as the real library does."""

import sys
from pathlib import Path

import pytest
from clients import CLIENT, counts, library, plainly, served, with_builtins
from harness import BUILD, RELEASES, sampled

sys.path.insert(0, str(Path(__file__).parents[2] / "compile/nvrtc/pch"))
from features import FEATURES, SHAPES, TRAPS

CALLS = Path(__file__).with_name("calls.py")


def compare(preheat, release, *groups, runs=1):
    command = [sys.executable, CALLS, library(release), *groups]
    real = plainly(preheat, *command).stdout.splitlines()
    summaries = []
    for _ in range(runs):
        ours, summary = served(preheat, *command)
        assert [pair for pair in zip(ours, real, strict=True) if pair[0] != pair[1]] == []
        assert summary["warnings"] == []
        summaries.append(summary)
    return summaries


@pytest.mark.parametrize("release", sampled(RELEASES, "12.6", "13.5"))
def test_what_is_served_fresh_and_from_the_cache(caching, release):
    fresh, again = compare(caching, release, "served", runs=2)
    assert fresh["reasons"] == {}
    assert counts(fresh) == (fresh["calls"] - 2, 2, 0)  # A null name and an empty one are one request.
    assert counts(again) == (14, fresh["calls"] - 14, 0)  # Errors are not stored.


@pytest.mark.parametrize("release", sampled(RELEASES, "13.0"))
def test_what_is_passed_through(caching, release):
    (summary,) = compare(caching, release, "passed")
    reasons = "\n".join(summary["reasons"])
    expected = ["OptiX", "refuses the options", "second time", "null pointer"]
    for words in expected + ([] if release == "12.6" else ["--create-pch manages", "cancelled"]):
        assert words in reasons


@pytest.mark.parametrize("release", sampled(["12.9", "13.5"], "12.9"))
def test_language_features_across_a_pch(preheat, release):
    (summary,) = compare(preheat, release, "features")
    assert summary["pch"]["hit"] >= summary["calls"] // 3 - 2


@pytest.mark.parametrize("release", sampled(["12.9", "13.5"], "13.5"))
def test_lto_ir_links_to_the_same_code_across_a_pch(preheat, release):
    (summary,) = compare(preheat, release, "features_in_lto")
    assert summary["pch"]["hit"] == len(FEATURES) - 1 + 2  # An open namespace has no PCH.


def test_includes_that_do_not_come_first(preheat):
    (summary,) = compare(preheat, "13.0", "shapes")
    assert summary["pch"]["hit"] >= len(SHAPES) - len(TRAPS)


def test_in_memory_headers_that_are_many_or_differ(preheat):
    (summary,) = compare(preheat, "13.0", "in_memory")
    assert summary["pch"] == {"created": 4, "hit": 4}


AUTOMATIC_PCH = """
nvrtc = ctypes.CDLL(sys.argv[1])
program, size = ctypes.c_void_p(), ctypes.c_size_t(77)
source = "#include <value.h>\\n" + store(f"VALUE + {sys.argv[2]}")
options = [b"-I.", b"-lineinfo", *map(str.encode, sys.argv[3:])]
nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k", 0, None, None)
assert nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * 9)(*options)) == 0
print(nvrtc.nvrtcGetPCHCreateStatus(program), nvrtc.nvrtcGetPCHHeapSizeRequired(program, ctypes.byref(size)))
print(size.value > 1 << 20 if size.value else None, nvrtc.nvrtcGetPCHHeapSizeRequired(program, None))
text = ctypes.create_string_buffer(1 << 16)
for get in [nvrtc.nvrtcGetProgramLog, nvrtc.nvrtcGetPTX]:
    print(get(program, text), text.value)
"""


@pytest.mark.parametrize("release", ["12.9", "13.5"])
def test_a_client_that_asks_for_a_pch_gets_ours(caching, release):
    """It is told what NVRTC would tell it of a first and a second compile, and gets the log of a plain one."""
    with_builtins(caching, release)
    caching.write("value.h", "#warning a header\n#define VALUE 5\n")
    (caching.folder / "own").mkdir()
    command = [sys.executable, "-c", CLIENT + AUTOMATIC_PCH, library(release)]
    made = plainly(caching, *command, "1", "-pch").stdout.splitlines()[:2]
    tuned = [
        "--pch",
        "--pch-dir=own",
        "-pch-verbose=false",
        "--pch-messages=true",
        "--instantiate-templates-in-pch=true",
    ]
    for value, options, pch in [("1", ["-pch"], {"created": 1}), ("2", tuned, {"hit": 1}), ("1", ["-pch"], {})]:
        plain = plainly(caching, *command, value).stdout.splitlines()
        lines, summary = served(caching, *command, value, *options)
        assert (summary["pch"], summary["passed_through"]) == (pch, 0)
        assert lines == (made if "created" in pch else plain[:2]) + plain[2:]
    assert made[0] == "0 0" and plain[0] == "13 0"
    assert list((caching.folder / "own").iterdir()) == []


def test_cub_across_a_pch(preheat):
    (summary,) = compare(preheat, "13.0", "cub")
    assert summary["pch"] == {"created": 1, "hit": 2}


def exports(preheat, path):
    return {line.split()[-1] for line in plainly(preheat, "nm", "-D", "--defined-only", path).stdout.splitlines()}


@pytest.mark.parametrize("major", ["12", "13"])
def test_it_exports_what_nvrtc_does_and_no_more(preheat, major):
    real = set().union(*(exports(preheat, library(release)) for release in RELEASES if release.startswith(major)))
    assert f"nvrtcCompileProgram@@libnvrtc.so.{major}" in real
    assert exports(preheat, BUILD / "lib" / "preheat" / "nvrtc" / f"libnvrtc.so.{major}") == real
