"""The real clients that ask for LTO-IR or pass -pch get PCH hits under `exec`, and the code that they get alone.

They are large and slow, so only `make test-clients` installs and runs them. With a GPU, each kernel also runs.
"""

import os
import shutil
import sys

import pytest
from clients import plainly, served
from harness import ROOT

sys.path.append(str(ROOT / "bench"))
from client_setup import CLIENTS

pytestmark = pytest.mark.skipif(not os.environ.get("PREHEAT_TEST_CLIENTS"), reason="`make test-clients` runs these")


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.work)
def test_a_new_kernel_in_a_new_process(caching, client):
    has_gpu = shutil.which("nvidia-smi") is not None
    caching.env = client.environment(caching.env, caching.folder / "tmp", has_gpu)
    if skip_reason := client.skip_reason(caching.env, has_gpu):
        pytest.skip(skip_reason)

    _, first = served(caching, *client.command(0))
    assert first["pch"]["created"] >= 1
    lines, second = served(caching, *client.command(1))
    assert set(second["pch"]) == {"hit"}
    assert (second["passed_through"], second["warnings"]) == (0, [])
    alone = plainly(caching, *client.command(1)).stdout.splitlines()
    assert lines[-1].split()[1] == alone[-1].split()[1]
    if has_gpu:  # A launch makes some clients compile further preambles, so it has a process of its own.
        assert served(caching, *client.command(2), "--run")[1]["passed_through"] == 0
