"""Tuning, on the recording driver's clock: a launch takes a microsecond for each block."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, DATA

import preheat

pytestmark = [pytest.mark.stand_in, pytest.mark.usefixtures("driver")]

SOURCE = """#include "limit.h"
template <int N> __global__ void k(int* p) { static_assert(N <= 4, "too many"); *p = LIMIT; }
"""
BLOCKS = {1: 30, 2: 10, 4: 11}


def tuner(compiler, folder=DATA / "golden" / "include"):
    program = preheat.Program.from_source(SOURCE, include_dirs=[folder])
    return preheat.Tuner({items: program.request("k", items) for items in (1, 2, 4, 8)}, compiler)


def launch(kernel, items):
    assert kernel.expression == f"k<{items}>"
    kernel[BLOCKS[items], 1](None, stream=7)


def never(kernel, items):
    pytest.fail("nothing should be launched")


def test_the_fastest_wins_and_failures_are_skipped_with_their_reasons(compiler, driver):
    def launch_but_two(kernel, items):
        kernel[1, 1](1.5) if items == 2 else launch(kernel, items)

    resets = []
    best = tuner(compiler).tune(100, launch_but_two, reset=lambda: resets.append(len(driver.calls)))
    assert (best.winner, best.kernel.expression, best.origin) == (4, "k<4>", "compiler")
    assert [trial.ms for trial in best.trials.values()] == [0.03, None, 0.011, None]
    assert "argument 1 (p) of k<2> must be int*" in best.trials[2].reason
    assert "too many" in best.trials[8].reason
    assert all(place in resets for place, call in enumerate(driver.calls) if call[0] == "launch")
    assert {call[1] for call in driver.calls} == {7}


def test_a_winner_is_remembered_for_its_problem_and_device_until_its_code_changes(compiler, tmp_path):
    (tmp_path / "limit.h").write_text("#define LIMIT 1")
    first = tuner(compiler, tmp_path)
    timed = first.tune((4, 4), launch)
    assert first.tune((4, 4), never).origin == "memory"
    before = preheat.counters().requests
    recalled = tuner(preheat.Compiler(compiler.settings()), tmp_path).tune((4, 4), never)
    assert (recalled.winner, recalled.origin, recalled.trials) == (2, "disk", timed.trials)
    assert preheat.counters().requests == before + 1

    assert first.tune((4, 5), launch).origin == "compiler"
    assert first.tune((4, 4), launch, device=1).origin == "compiler"
    (tmp_path / "limit.h").write_text("#define LIMIT 2")
    assert tuner(compiler, tmp_path).tune((4, 4), launch).origin == "compiler"
    for record in tmp_path.rglob("*.tuning"):
        record.write_bytes(record.read_bytes()[:-1])
    assert [tuner(compiler, tmp_path).tune((4, 4), launch).origin for _ in range(2)] == ["compiler", "disk"]


def test_tuning_again_replaces_the_record(compiler):
    first = tuner(compiler)
    assert first.tune(np.int64(1), launch).winner == 2
    assert first.tune(1, lambda kernel, items: kernel[items, 1](None), again=True).winner == 1
    sent = pickle.loads(pickle.dumps(first))
    for best in [first.tune(1, never), pickle.loads(pickle.dumps(sent.tune(np.int64(1), never)))]:
        assert (best.winner, best.kernel.expression, best.trials[4].ms) == (1, "k<1>", 0.004)


def test_a_winner_by_another_s_time_out_is_not_stored(compiler):
    program = preheat.Program.from_source(SOURCE, include_dirs=[DATA / "golden" / "include"])
    for timeout, winner in [(1e-4, 1), (None, 2)]:
        variants = {1: program.request("k", 1), 2: program.request("k", 2, timeout=timeout)}
        assert preheat.Tuner(variants, compiler).tune(1, launch).winner == winner


def served_by(pack):
    compiler = preheat.Compiler(packs=[pack], pack_mode="required", cache=False, cuda_root="/dev/null/nowhere")
    best = tuner(compiler).tune("n=100", never)
    return best.winner, best.origin, best.kernel.artifact.record.origin, best.trials[1].ms


def test_the_record_travels_in_a_pack_even_if_it_was_known_before_the_capture(compiler, caching):
    known = tuner(compiler)
    known.tune("n=100", launch)
    with preheat.PackCapture(caching.folder / "fast.pack"):
        known.tune("n=100", never)
    with preheat.PackCapture(caching.folder / "slow.pack"):
        tuner(preheat.Compiler(cache=False)).tune("n=100", lambda kernel, items: kernel[20 * items, 1](None))
    caching.one("pack", "merge", "slow.pack", "fast.pack", "-o", "both.pack")
    assert served_by(caching.folder / "both.pack") == (2, "pack", "pack", 0.03)
    listed = caching.all("pack", "list", "both.pack")[-1]
    assert (listed["tuning"], listed["device"], listed["winner"]) == ("n=100", "Stand-in 0, sm_90, 0 SMs", "2")


def test_capturing_a_command_takes_its_records(caching):
    script = f"""import ctypes, test_tuner as t
ctypes.CDLL({str(BUILD / "tests" / "librecording_driver.so")!r})
t.tuner(None).tune("n=100", t.launch)"""
    caching.env["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    command = [BUILD / "bin" / "preheat", "pack", "capture", "-o", "k.pack", "--", sys.executable, "-c", script]
    subprocess.run(command, env=caching.env, cwd=caching.folder, check=True)
    assert served_by(caching.folder / "k.pack") == (2, "pack", "pack", 0.03)


def test_the_golden_pack_of_version_2_gives_its_winner():
    """It must never be made again: it stands for the packs and tuning records that users have."""
    assert served_by(DATA / "golden" / "v2.pack") == (2, "pack", "pack", 0.03)


def test_with_no_variant_left_the_error_gives_every_reason(compiler):
    with pytest.raises(
        preheat.Error, match=r"(?s)1: KeyError: 1.*2: the launch function launched no kernel.*8: .*many"
    ):
        tuner(compiler).tune(1, lambda kernel, items: {2: 0}[items])


def test_what_is_no_fault_of_a_variant_ends_the_tuning(compiler):
    def interrupt(kernel, items):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tuner(compiler).tune(1, interrupt)
    with pytest.raises(preheat.PackError, match="a pack is required"):
        tuner(preheat.Compiler(pack_mode="required")).tune(1, never)
    with pytest.raises(preheat.PackError, match=r"missing\.pack"):
        tuner(compiler).tune(1, lambda kernel, items: preheat.Pack.open("missing.pack"))


def test_bad_variants_and_problems_are_refused(compiler):
    for variants, message in [
        ({}, "at least one"),
        ([], "must be a dict"),
        ({1: preheat.Request()}, "names no kernel"),
    ]:
        with pytest.raises(preheat.InvalidArgumentError, match=message):
            preheat.Tuner(variants)
    for problem in [object(), (1, {"a", "b"})]:
        with pytest.raises(preheat.InvalidArgumentError, match="no other process would print alike"):
            tuner(compiler).tune(problem, never)
