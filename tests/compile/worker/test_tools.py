"""A program that compiles through preheat runs under NVIDIA's profilers and under debuggers, with no flags for us."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from harness import BUILD, CLEAN, STORE, descendants

# Like NVIDIA's tools, this puts itself into each program that is spawned. It notes every process that it gets into.
INJECTION = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdio.h>

int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const argv[], char* const envp[]) {
  char* injected[] = {"LD_PRELOAD=" FOLDER "/libcuda-injection.so", NULL};
  return ((__typeof__(&posix_spawn))dlsym(RTLD_NEXT, "posix_spawn"))(pid, path, actions, attributes, argv, injected);
}

__attribute__((constructor)) static void note(void) {
  FILE* log = fopen(FOLDER "/injected", "a");
  fprintf(log, "%s\n", program_invocation_short_name);
  fclose(log);
}
"""

# Each of these compiles with a cold cache and no target, launches the kernel `k`, and leaves 42 in out.npy.
PACKAGE = f"""
import cupy, preheat
out = cupy.zeros(1, "i4")
preheat.Program.from_source({STORE.replace("VALUE", "42")!r}).kernel("k")[1, 1](out)
cupy.save("out.npy", out)
"""
CUPY = f"""
import cupy
out = cupy.zeros(1, "i4")
cupy.RawKernel({"#include <cuda_fp16.h>" + chr(10) + STORE.replace("VALUE", "42")!r}, "k")((1,), (1,), (out,))
cupy.save("out.npy", out)
"""

# A debugger reads no start-up file, and fetches no symbols from the network.
DEBUGGER = ["-nx", "-batch", "-ex", "run", "--args"]
TOOLS = {
    "ncu": [],
    "nsys": ["profile", "-o", "report"],
    "compute-sanitizer": [],
    "cuda-gdb": DEBUGGER,
    "gdb": DEBUGGER,
}


def under(preheat, tool, *command, wrapper=()):
    """Returns all that the tool and the command print. Fails, and ends them, if they hang."""
    program = shutil.which(tool, path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if program is None:
        pytest.skip(f"{tool} is not installed")
    env = preheat.env | {"HOME": str(preheat.folder), "DEBUGINFOD_URLS": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    with open(preheat.folder / "output", "w+") as output:
        process = subprocess.Popen(
            [*wrapper, program, *TOOLS[tool], *command],
            env=env,
            cwd=preheat.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            process.wait(240)  # On a busy machine, nsys takes a minute over a program that imports CuPy.
        except subprocess.TimeoutExpired:
            for pid in [*descendants(process.pid), process.pid]:
                os.kill(pid, signal.SIGKILL)
            process.wait()
            pytest.fail(f"{tool} hangs: {preheat.read('output').decode()}")
    return preheat.read("output").decode()


def test_a_tool_that_follows_child_processes_gets_into_no_worker(preheat):
    preheat.write("injection.c", INJECTION)
    flags = ["-shared", "-fPIC", f'-DFOLDER="{preheat.folder}"', "-o", "libcuda-injection.so"]
    subprocess.run(["cc", "injection.c", *flags], cwd=preheat.folder, check=True)
    # With no target, a helper process asks the driver for one. The preloaded driver must still reach that helper.
    preheat.env["LD_PRELOAD"] = f"{preheat.folder}/libcuda-injection.so {BUILD}/tests/librecording_driver.so"
    preheat.one("compile", preheat.write("k.cu", STORE), "-DVALUE=42")
    assert preheat.read("injected").split() == [b"preheat"]


def test_gdb_runs_a_compile_without_stopping(preheat):
    preheat.write("k.cu", STORE)
    output = under(preheat, "gdb", preheat.program, "compile", "k.cu", "-DVALUE=42", "--arch", "sm_90", "-o", "k.cubin")
    assert "exited normally" in output and preheat.read("k.cubin").startswith(b"\x7fELF")


def launching_command(preheat, client):
    if client in ("nvrtc", "nvcc"):
        preheat.write("k.cu", STORE)
        flags = ["--backend", client, "-DVALUE=42", "--kernel", "k", "--grid", "1", "--block", "1"]
        return [preheat.program, "run", "k.cu", *flags, "out.npy=1"]
    pytest.importorskip("cupy")
    preheat.env["CUPY_CACHE_DIR"] = str(preheat.folder / "cupy")
    if client == "package":
        return [sys.executable, "-c", PACKAGE]
    if client == "accelerate":
        return [sys.executable, "-c", "import preheat; preheat.accelerate()" + CUPY]
    return [*([preheat.program, "exec", "--"] if client == "exec_inside" else []), sys.executable, "-c", CUPY]


@pytest.mark.gpu
@pytest.mark.parametrize("client", ["nvrtc", "nvcc", "package", "accelerate", "exec_inside", "exec_outside"])
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.xdist_group("profilers")  # Only one process at a time can have the GPU's counters.
def test_a_program_compiles_and_launches_under_each_tool(preheat, gpu, tool, client):
    wrapper = [preheat.program, "exec", "--"] if client == "exec_outside" else []
    output = under(preheat, tool, *launching_command(preheat, client), wrapper=wrapper)
    if tool == "ncu" and "ERR_NVGPUCTRPERM" in output:
        pytest.skip("ncu got as far as the launch, but this user may not read the GPU's performance counters")
    assert (preheat.folder / "out.npy").exists(), output
    assert np.load(preheat.folder / "out.npy").tolist() == [42]
    assert "preheat-worker" not in output
    if tool == "nsys":
        # The nsys that comes with Nsight Compute lacks the importer, and leaves the raw stream in place of a report.
        assert any((preheat.folder / f"report.{suffix}").exists() for suffix in ["nsys-rep", "qdstrm"]), output
    else:
        assert {"ncu": 'Profiling "k"', "compute-sanitizer": CLEAN["memcheck"]}.get(tool, "exited normally") in output
