"""Futures, Ctrl-C, progress, fork and exit."""

import asyncio
import concurrent.futures
import fcntl
import os
import pty
import struct
import subprocess
import sys
import termios
import threading

import pytest
from harness import STORE, alive, descendants, eventually

import preheat

# For scripts. `endless` never ends, and takes little memory.
PRELUDE = f"""
import preheat
compiler = preheat.Compiler(pch="off", jobs=2)
quick = preheat.Request({STORE!r}, kernels=["k"]).replace(arch="sm_90", defines={{"VALUE": 1}})
endless = quick.replace(source='#include "slow.h"')
"""


@pytest.fixture
def names(caching):
    caching.slow_header("slow", 30)
    defined = {}
    exec(PRELUDE, defined)
    return defined["quick"], defined["endless"].replace(directory=caching.folder)


def script(caching, text, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + text], cwd=caching.folder, env=caching.env, text=True, **options
    )


def test_jobs_are_futures(compiler, names):
    quick, endless = names
    stuck, good, bad = jobs = compiler.submit_all([endless, quick, quick.replace(defines={})])
    assert isinstance(good, preheat.Job)
    finished = concurrent.futures.as_completed(jobs, timeout=60)
    assert {next(finished), next(finished)} == {good, bad}
    assert good.result().kernels["k"].name == "k"
    assert isinstance(bad.exception(), preheat.CompileError)
    with pytest.raises(concurrent.futures.TimeoutError):
        stuck.result(timeout=0.01)
    assert (good.cancel(), stuck.cancel(), next(finished)) == (False, True, stuck)
    assert stuck.cancelled()
    assert compiler.submit(quick).done()
    eventually(lambda: "preheat" not in [thread.name for thread in threading.enumerate()])


def test_a_callback_may_wait_for_another_job_or_exit(names):
    compiler = preheat.Compiler(jobs=1, cache=False, pch="off")
    jobs = compiler.submit_all([names[1].replace(timeout=0.5), names[0], names[0].replace(std=20)])
    seen = []
    jobs[0].add_done_callback(lambda _: sys.exit(seen.append(jobs[1].result(30).arch)))
    assert len(concurrent.futures.wait(jobs, timeout=60).done) == 3
    assert eventually(lambda: seen) == ["sm_90"]


def test_a_job_outlives_the_name_of_its_compiler(names):
    assert preheat.Compiler(cache=False).submit(names[0]).result().arch == "sm_90"


def test_jobs_are_awaited_and_a_time_out_stops_the_compile(names):
    quick, endless = names
    compiler = preheat.Compiler(jobs=1, cache=False, pch="off")

    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(compiler.submit(endless), 0.3)
        return await asyncio.wait_for(asyncio.gather(*compiler.submit_all([quick, quick.replace(emit="ptx")])), 60)

    assert [artifact.emit for artifact in asyncio.run(main())] == ["cubin", "ptx"]


def test_a_batch_raises_its_first_error_or_returns_them_all(compiler, names):
    batch = [names[0].replace(defines={}), names[0]]
    with pytest.raises(preheat.CompileError):
        compiler.compile_all(batch)
    error, artifact = compiler.compile_all(iter(batch), return_errors=True)
    assert (error.kind, artifact.record.origin) == ("compile", "memory")


@pytest.mark.parametrize(
    "call",
    [
        "compiler.compile(endless)",
        "compiler.compile_all([endless, endless.replace(std=20), endless.replace(std=14)])",
        "compiler.submit(endless).result()",
        "compiler.submit(endless).exception()",
        "preheat.Program(endless, compiler).kernel('k')",
    ],
)
def test_ctrl_c_cancels_and_other_threads_run_meanwhile(caching, names, call):
    """The signal comes from a thread, which needs the GIL. The one worker must be free afterwards."""
    text = f"""
import os, signal, threading
compiler = preheat.Compiler(pch="off", jobs=1)
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {call}
except KeyboardInterrupt:
    print(preheat.counters().failures == preheat.counters().requests, compiler.compile(quick).arch)
"""
    assert script(caching, text).communicate(timeout=60) == ("True sm_90\n", "")


def test_exit_is_clean_with_work_under_way_on_daemon_threads(caching, names):
    text = """
import threading, time
compiler.submit(endless)
threading.Thread(target=compiler.compile, args=[endless.replace(std=20)], daemon=True).start()
time.sleep(0.5)
"""
    process = script(caching, text)
    workers = eventually(lambda: descendants(process.pid))
    assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)
    eventually(lambda: not any(map(alive, workers)))


def test_a_forked_child_compiles_and_its_inherited_jobs_say_why_they_failed(caching, names):
    text = """
import os, warnings
warnings.simplefilter("ignore", DeprecationWarning)
inherited = compiler.submit(endless)
inherited.add_done_callback(lambda _: asked or print("called by fork"))
asked = False
child = os.fork()
asked = True
if child == 0:
    print(inherited.exception(), compiler.submit(quick).result().arch, flush=True)
    raise SystemExit
print(os.wait()[1], inherited.done())
"""
    output, errors = script(caching, text).communicate(timeout=60)
    assert (output.partition("stayed with the parent; ")[2], errors) == ("submit it again sm_90\n0 False\n", "")


SLOW_BATCH = "compiler.compile_all([quick, endless.replace(timeout=1.5)], return_errors=True)"


def test_a_batch_shows_progress_on_a_terminal_and_nowhere_else(caching, names):
    assert script(caching, SLOW_BATCH).communicate(timeout=60) == ("", "")
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    assert script(caching, SLOW_BATCH, stderr=theirs).wait(timeout=60) == 0
    os.set_blocking(ours, False)
    assert "1/2" in os.read(ours, 1 << 16).decode()


def test_a_batch_shows_progress_in_a_notebook(caching, names):
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(cwd=caching.folder, env=caching.env | {"IPYTHONDIR": str(caching.folder)})
    shown = []
    try:
        client.execute_interactive(PRELUDE + SLOW_BATCH, output_hook=shown.append, timeout=60)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert "1/2" in "".join(message["content"].get("text", "") for message in shown)
