"""Processes that share a cache directory."""

import json
import signal

import pytest
from harness import BUILD, STORE, descendants, eventually


def build_in_ranks(preheat, ranks, variants):
    preheat.write("h.h", "constexpr int base = 7000;\n")
    preheat.write("k.cu", '#include "h.h"\n' + STORE)
    started = []
    for rank in range(ranks):
        jobs = [{"file": "k.cu", "defines": {"VALUE": f"base + {n}"}, "output": f"{rank}/{n}"} for n in range(variants)]
        started.append(preheat.jobs(jobs, f"{rank}.jsonl"))
    started = [preheat.start("build", jobs, "--arch", "sm_90", "--emit", "ptx", "--json") for jobs in started]
    origins = [[json.loads(line)["origin"] for line in rank.communicate()[0].splitlines()] for rank in started]
    assert all(str(7000 + n).encode() in preheat.read(f"{rank}/{n}") for rank in range(ranks) for n in range(variants))
    return [row.count("compiler") for row in origins]


def test_eight_ranks_spread_a_batch_among_them(caching):
    compiles = build_in_ranks(caching, 8, 64)
    assert sum(compiles) == 64
    assert max(compiles) < 48


@pytest.mark.parametrize("fault", ["locks do nothing", "ENOLCK", "ESTALE", "not visible yet"])
def test_every_rank_gets_its_kernel_on_a_network_file_system(caching, fault):
    caching.env |= {"LD_PRELOAD": str(BUILD / "tests/libnetwork_disk.so"), "NETWORK_DISK_FAULT": fault}
    assert sum(build_in_ranks(caching, 3, 6)) >= (18 if fault in ("ESTALE", "not visible yet") else 6)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_stopped_compile_blocks_nobody(caching, how):
    caching.slow_header("slow", 13)
    holder = caching.start("compile", "slow.h", "--arch", "sm_90")
    eventually(lambda: len(descendants(holder.pid)) == 2)
    holder.send_signal(how)
    try:
        assert caching.compile("slow.h")["origin"] == "compiler"
    finally:
        holder.kill()
        holder.communicate()
