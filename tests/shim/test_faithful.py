"""Call by call, the shim answers as the real library does."""

import sys
from pathlib import Path

import pytest
from clients import counts, library, plainly, served
from harness import BUILD, RELEASES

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


@pytest.mark.parametrize("release", RELEASES)
def test_what_is_served_fresh_and_from_the_cache(caching, release):
    fresh, again = compare(caching, release, "served", runs=2)
    assert fresh["reasons"] == {}
    assert counts(fresh) == (fresh["calls"] - 2, 2, 0)  # A null name and an empty one are one request.
    assert counts(again) == (14, fresh["calls"] - 14, 0)  # Errors are not stored.


@pytest.mark.parametrize("release", RELEASES)
def test_what_is_passed_through(caching, release):
    (summary,) = compare(caching, release, "passed")
    reasons = "\n".join(summary["reasons"])
    expected = ["OptiX", "refuses the options", "second time", "null pointer"]
    for words in expected + ([] if release == "12.6" else ["--create-pch manages", "cancelled"]):
        assert words in reasons


@pytest.mark.parametrize("release", ["12.9", "13.5"])
def test_language_features_across_a_pch(preheat, release):
    (summary,) = compare(preheat, release, "features")
    assert summary["pch"]["hit"] >= summary["calls"] // 3 - 2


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
