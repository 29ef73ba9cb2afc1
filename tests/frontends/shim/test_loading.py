"""Each way in which a program comes by NVRTC leads to the shim, and to the program's own NVRTC behind that."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from clients import CLIENT, counts, library, plainly, served, with_builtins
from harness import BUILD

SOURCE = Path(__file__).with_name("client.c")
SHIMS = BUILD / "lib" / "preheat" / "nvrtc"


def build(preheat, release, *flags, output="client"):
    nvrtc = library(release)
    with_builtins(preheat, release)
    linked = [] if any("OPEN" in flag for flag in flags) else [nvrtc]
    plainly(preheat, "cc", SOURCE, "-o", output, f"-I{nvrtc.parent.parent}/include", *flags, *linked, "-ldl")
    return preheat.folder / output


@pytest.mark.parametrize("release", ["12.9", "13.5"])
@pytest.mark.parametrize(
    "flags",
    [
        "-DDIRECT -Wl,-z,lazy",
        "-DDIRECT -Wl,-z,now,-z,relro",
        "-DDIRECT -fno-plt",
        "-fno-pie -no-pie",
        "-DDIRECT -fsanitize=address",
        '-DOPEN="{name}"',
        '-DOPEN="{path}"',
    ],
)
def test_a_program_in_c(preheat, release, flags):
    flags = [flag.format(name=library(release).name, path=library(release)) for flag in flags.split()]
    client = build(preheat, release, *flags, f"-Wl,--enable-new-dtags,-rpath,{library(release).parent}")
    if "-fsanitize=address" not in flags:  # That keeps NVRTC from finding its builtins beside it.
        del preheat.env["LD_LIBRARY_PATH"]  # The program's own RUNPATH must still be what finds it.
    preheat.env["ASAN_OPTIONS"] = "detect_leaks=0"
    lines, summary = served(preheat, "sh", "-c", f"cd / && {client}")
    assert (lines, counts(summary)) == ([f"{release} 0 right"], (1, 0, 0))
    assert summary["libraries"] == [f"NVRTC {release} at {library(release)}"]


@pytest.mark.parametrize("start", ["exec", "accelerate", "accelerate late"])
def test_a_library_that_links_it_and_is_opened_later(preheat, start):
    plugin = build(preheat, "13.0", "-DDIRECT", "-shared", "-fPIC", "-Wl,-z,now", output="plugin.so")
    steps = [f"plugin = ctypes.CDLL('{plugin}', os.RTLD_DEEPBIND)", "plugin.run()"]
    if start != "exec":
        steps.insert("late" in start, "import preheat; assert preheat.accelerate(summary=True) == []")
    command = [sys.executable, "-c", "; ".join(["import ctypes, os", *steps])]
    if start == "exec":
        output, summary = preheat.text("exec", "--summary", "--", *command)
    else:
        done = plainly(preheat, *command)
        output, summary = done.stdout, done.stderr
    assert output == "13.0 0 right\n"
    assert summary.startswith("preheat: 1 call to compile") and "(PCH: skipped 1)" in summary


# Like Nsight Systems, this stands in front of `dlsym`, and sees each look-up.
DLSYM_WRAPPER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

void* dlsym(void* handle, const char* name) {
  if (strcmp(name, "run") == 0) fputs("the wrapper saw run\n", stderr);
  __typeof__(&dlsym) of_libc = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  return ((__typeof__(&dlsym))of_libc(RTLD_NEXT, "dlsym"))(handle, name);
}
"""


@pytest.mark.parametrize("preloaded", [[], [SHIMS.parent / "libpreheat-hook.so"]], ids=["alone", "hook"])
def test_accelerate_works_behind_a_tool_that_wraps_dlsym(preheat, preloaded):
    plugin = build(preheat, "13.0", "-DDIRECT", "-shared", "-fPIC", output="plugin.so")
    plainly(preheat, "cc", "-shared", "-fPIC", preheat.write("wrapper.c", DLSYM_WRAPPER), "-o", "wrapper.so")
    preheat.env["LD_PRELOAD"] = ":".join(map(str, [preheat.folder / "wrapper.so", *preloaded]))
    done = plainly(
        preheat, *load_and_run(plugin, "import preheat; preheat.accelerate(); preheat.accelerate(summary=True)")
    )
    assert done.stdout == "13.0 0 right\n"
    assert done.stderr.startswith("the wrapper saw run\npreheat: 1 call to compile")


def load_and_run(plugin, ahead="", mode=0):
    return [sys.executable, "-c", f"import ctypes; {ahead or None}; ctypes.CDLL('{plugin}', {mode}).run()"]


def test_a_library_that_uses_it_while_it_is_being_loaded(preheat):
    def plugin(early):
        return build(preheat, "13.0", "-DDIRECT", f"-DEARLY={early}", "-shared", "-fPIC", output="plugin.so")

    lines, summary = served(preheat, *load_and_run(plugin("get_ptx = nvrtcGetPTX")))
    assert (lines, counts(summary), summary["warnings"]) == (["13.0 0 right"], (1, 0, 0), [])

    lines, summary = served(preheat, *load_and_run(plugin("run()")))
    assert (lines, counts(summary)) == (["13.0 0 right"] * 2, (1, 0, 0))
    assert "compiled before the hook saw it" in summary["warnings"][0]

    # With NVRTC diverted already, it waits for our threads while it holds the loader's lock.
    command = load_and_run(plugin("run()"), f"ctypes.CDLL('{library('13.0')}').nvrtcVersion")
    assert counts(served(preheat, "timeout", "60", *command)[1]) == (2, 0, 0)
    preheat.env["PREHEAT_REMOTE"] = "http://127.0.0.1:1"  # It is not asked, since the cache is off.
    assert counts(served(preheat, "timeout", "60", *command)[1]) == (1, 0, 1)


def test_a_library_that_binds_past_the_hook_is_reported(preheat):
    plugin = build(preheat, "13.0", f'-DOPEN="{library("13.0")}"', "-shared", "-fPIC", output="plugin.so")
    lines, summary = served(preheat, *load_and_run(plugin, mode=os.RTLD_DEEPBIND))
    assert lines == ["13.0 0 right"] and "compiled before the hook saw it" in summary["warnings"][0]


def test_a_fork_beside_a_thread_that_looks_up_symbols(preheat):
    source = """#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
void* look(void* unused) { for (;;) dlsym(RTLD_DEFAULT, "puts"); }
int main() {
  pthread_t thread;
  int status = pthread_create(&thread, 0, look, 0);
  for (int i = 0; i < 200 && status == 0; ++i) {
    if (fork() == 0) _exit(alarm(20) || !dlsym(RTLD_DEFAULT, "puts"));
    wait(&status);
  }
  _exit(status != 0);
}"""
    plainly(preheat, "cc", "-D_GNU_SOURCE", preheat.write("fork.c", source), "-pthread", "-ldl", "-o", "fork")
    assert served(preheat, "./fork")[1]["ok"]


def test_several_in_one_process_each_serve_their_own_callers(caching):
    releases = ["13.0", "12.6", "13.5", "12.9"]
    with_builtins(caching, *releases)
    script = "for path in sys.argv[1:]: print(compile(ctypes.CDLL(path), store('__CUDACC_VER_MINOR__')))"
    for expected in [(4, 0, 0), (0, 4, 0)]:
        lines, summary = served(caching, sys.executable, "-c", CLIENT + script, *map(library, releases))
        assert (lines, counts(summary)) == (["424000", "424006", "424005", "424009"], expected)


def test_until_it_is_loaded_the_process_is_as_it_would_be(preheat):
    """Above all, `dlsym` still knows who called it."""
    preheat.write("next.c", "#include <dlfcn.h>\nvoid* find(char* name) { return dlsym(RTLD_NEXT, name); }")
    preheat.write("below.c", "int below;")
    plainly(preheat, "cc", "-shared", "-fPIC", "below.c", "-o", "below.so")
    plainly(preheat, "sh", "-c", "cc -D_GNU_SOURCE -shared -fPIC next.c -Wl,--no-as-needed ./below.so -o next.so")
    script = """import ctypes
find = ctypes.CDLL("./next.so").find
find.restype = ctypes.c_void_p
print(bool(find(b"below")), bool(find(b"find")), hasattr(ctypes.CDLL(None), "nvrtcVersion"))
print(*sorted({line.split("/")[-1].strip() for line in open("/proc/self/maps") if ".so" in line}))"""
    answers, loaded = plainly(preheat, sys.executable, "-c", script).stdout.splitlines()
    (our_answers, our_loaded), summary = served(preheat, sys.executable, "-c", script)
    assert answers == our_answers == "True False False"
    assert set(our_loaded.split()) - set(loaded.split()) == {"libpreheat-hook.so"}
    assert "no process of the command was seen to load NVRTC" in summary["warnings"][0]


def test_the_shim_can_be_loaded_in_nvrtcs_place(caching):
    client = build(caching, "12.9", "-DDIRECT")
    caching.env |= {"LD_LIBRARY_PATH": str(SHIMS), "PREHEAT_CUDA_ROOT": str(library("12.9").parents[3])}
    assert plainly(caching, client).stdout == "12.9 0 right\n"
    assert counts(served(caching, client)[1]) == (0, 1, 0)
    caching.env["PREHEAT_CUDA_ROOT"] = str(caching.folder)
    with pytest.raises(AssertionError, match="found no NVRTC 12 for the shim"):
        plainly(caching, client)


@pytest.fixture
def copy(preheat):
    """The shim's folder in an installation of its own, which `preheat` then runs."""
    prefix = preheat.folder / "a 'new' 位置"
    shutil.copytree(BUILD / "lib" / "preheat", prefix / "lib" / "preheat")
    (prefix / "bin").mkdir()
    for program in ["preheat", "preheat-worker"]:
        shutil.copy(BUILD / "bin" / program, prefix / "bin")
    preheat.program = prefix / "bin" / "preheat"
    return prefix / "lib" / "preheat"


def test_a_function_newer_than_the_shim_finds_the_real_program_compiled(preheat, copy):
    shim = copy / "nvrtc" / "libnvrtc.so.13"
    shim.write_bytes(shim.read_bytes().replace(b"nvrtcGetPTX\0", b"nvrtcGetPTY\0"))
    lines, summary = served(preheat, build(preheat, "13.0", "-DDIRECT"))
    assert (lines, counts(summary)) == (["13.0 0 right"], (1, 0, 1))
    assert list(summary["reasons"]) == ["the program called nvrtcGetPTX, which preheat does not know"]


@pytest.mark.parametrize(
    ("missing", "words"),
    [
        ("libpreheat-hook.so", "NVRTC was not served: found no libpreheat-hook.so"),
        ("libpreheat-service.so", "could not be intercepted: the shim could not be loaded"),
        ("nvrtc/libnvrtc.so.13", "could not be intercepted: NVRTC 13.0 at"),
    ],
)
def test_with_a_part_missing_the_program_still_runs(preheat, copy, missing, words):
    (copy / missing).unlink()
    lines, summary = served(preheat, build(preheat, "13.0", "-DDIRECT"))
    assert (lines, counts(summary)) == (["13.0 0 right"], (0, 0, 0))
    assert [words in warning for warning in summary["warnings"]] == [True]


def test_a_program_with_the_compiler_inside_it_is_named(preheat):
    """NVIDIA's wheels have no static NVRTC, so this program only carries the library's bytes."""
    preheat.write("carry.c", f'__asm__(".data; .incbin \\"{library("12.6")}\\"; .text"); int main() {{}}')
    preheat.write("large.c", "char large[40 << 20] = {1}; int main() {}")
    for name in ["carry", "large"]:
        plainly(preheat, "cc", f"{name}.c", "-o", name)
    _, errors = preheat.text("exec", "--", "sh", "-c", "./large && ./carry")
    assert (
        errors
        == f"preheat: warning: a client could not be intercepted: {preheat.folder}/carry has NVRTC linked into it\n"
    )


def test_many_threads_load_and_compile_at_once(caching):
    with_builtins(caching, "13.0", "12.9")
    script = """
from concurrent.futures import ThreadPoolExecutor
def work(n):
    nvrtc = ctypes.CDLL(sys.argv[1 + n % 2])
    return compile(nvrtc, store(n // 4))
print(*ThreadPoolExecutor(16).map(work, range(16)))
"""
    lines, summary = served(caching, sys.executable, "-c", CLIENT + script, library("13.0"), library("12.9"))
    assert (lines[0].split(), counts(summary)) == ([str(424000 + n // 4) for n in range(16)], (8, 8, 0))
