"""Unmodified programs give the same values under `exec`, after `accelerate`, and from a pack."""

import importlib.util
import sys
from pathlib import Path

import pytest
from clients import plainly, served
from harness import KERNELS

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("name", "needs", "least"),
    [("cupy", "cupy", 12), ("cuda_core", "cupy", 3), ("torch", "torch", 2), ("numba", "numba_cuda", 1)],
)
def test_a_client(caching, gpu, name, needs, least):
    if importlib.util.find_spec(needs) is None:
        pytest.skip(f"{needs} is not installed")
    command = [sys.executable, Path(__file__).with_name("programs.py"), name, (KERNELS / "merge_sort.cu").read_text()]
    folders = (str(caching.folder / f"own{run}") for run in range(9))

    def forget():
        caching.env |= {"CUPY_CACHE_DIR": next(folders), "USE_PYTORCH_KERNEL_CACHE": "0"}

    forget()
    alone = plainly(caching, *command).stdout.splitlines()
    forget()
    lines, summary = served(caching, *command)
    assert (lines, summary["reasons"], summary["warnings"]) == (alone, {}, [])
    assert summary["compiles"] >= least
    assert name not in ["cupy", "cuda_core"] or summary["pch"]["hit"] >= 1

    forget()
    done = plainly(caching, *command, "accelerate")
    assert done.stdout.splitlines() == alone
    assert f"preheat: {summary['calls']} call" in done.stderr and f"(disk {summary['calls']})" in done.stderr

    forget()
    caching.text("pack", "capture", "-o", "all.pack", "--", *command)
    forget()
    caching.env |= {"PREHEAT_PACK": "all.pack", "PREHEAT_PACK_MODE": "required", "PREHEAT_CACHE": "off"}
    lines, packed = served(caching, *command)
    assert (lines, packed["origins"]) == (alone, {"pack": summary["calls"]})
