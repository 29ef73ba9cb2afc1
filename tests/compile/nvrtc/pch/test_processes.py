"""Several processes on one PCH directory."""

import json
import os
import signal

import pytest
from harness import BUILD, STORE, alive, descendants, eventually, has_file


def start(preheat, *words):
    return preheat.start("compile", "--arch", "sm_90", "--emit", "ptx", "--json", "--reuse-preamble", *words)


def result_of(process):
    return json.loads(process.communicate(timeout=120)[0])


def test_eight_processes_make_one_pch(preheat):
    preheat.slow_header("inc/slow", 10)
    for rank in range(8):
        preheat.write(f"{rank}/kernel.cu", f"#include <slow.h>\n#define VALUE {100 + rank}\n" + STORE)
    ranks = [start(preheat, f"{rank}/kernel.cu", "-Iinc", "-o", f"{rank}/out") for rank in range(8)]
    assert sorted(result_of(rank)["pch"] for rank in ranks) == ["created"] + ["hit"] * 7
    for rank in range(8):
        assert f", {100 + rank};".encode() in preheat.read(f"{rank}/out")


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_stopped_maker_blocks_nobody(preheat, fate):
    preheat.slow_header("slow", 13)
    preheat.write("k.cu", '#include "slow.h"\n' + STORE)
    maker = start(preheat, "k.cu", "-DVALUE=1")
    try:
        eventually(lambda: has_file(preheat.folder / "cache", ".lock"))
        maker.send_signal(fate)
        assert result_of(start(preheat, "k.cu", "-DVALUE=2"))["pch"] == "created"
        maker.send_signal(signal.SIGCONT)
        assert fate == signal.SIGKILL or result_of(maker)["ok"]
    finally:
        maker.kill()


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_and_no_private_file_outlives_its_caller(preheat, fate):
    preheat.slow_header("slow", 40)
    caller = start(preheat, "slow.h", "--pch", "process")
    eventually(lambda: has_file(preheat.folder / "tmp", ".proof"))
    workers = eventually(lambda: len(found := descendants(caller.pid)) >= 2 and found)
    caller.send_signal(fate)
    caller.wait()
    eventually(lambda: not any(map(alive, workers)))
    assert os.listdir(preheat.folder / "tmp") == []


def test_where_the_heap_cannot_be_pinned_process_mode_takes_over(preheat):
    script = f'#!/bin/sh\nLD_PRELOAD="{BUILD}/tests/libsquatter.so" exec "{BUILD}/bin/preheat-worker" "$@"\n'
    preheat.write("worker", script).chmod(0o700)
    preheat.env["PREHEAT_WORKER"] = "worker"
    preheat.write("h.h", "#define VALUE 1\n")
    jobs = preheat.jobs([{"file": preheat.write("k.cu", '#include "h.h"\n' + STORE)}] * 3)
    output, warnings = preheat.text("build", jobs, "--arch", "sm_90")
    assert output.count("PCH hit") == 2
    assert warnings.count("will not outlive this process") == 1
    assert not has_file(preheat.folder / "cache", ".pch")
