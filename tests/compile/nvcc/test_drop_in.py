"""The drop-in's spellings, its cache, and its place under `exec` and in packs."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from drop_in import DropIn, without_ids
from harness import BUILD, DATA, sampled
from servers import redis

KERNEL = '#include "value.h"\n__global__ void k(int* p) { *p = VALUE; }\n'


@pytest.fixture
def nvcc(cached_nvcc):
    cached_nvcc.write("k.cu", KERNEL)
    cached_nvcc.write("late/value.h", "#define VALUE 1\n")
    cached_nvcc.flags += ["-Iearly", "-Ilate"]
    return cached_nvcc


@pytest.mark.quick
def test_each_spelling_shares_one_result(nvcc):
    expected = nvcc.plain("-c", "k.cu", "-MD")
    assert nvcc.ours("-c", "k.cu", "-MD") == expected and nvcc.way() == "off"
    # A link named nvcc, ahead of the real one on PATH, must not make the drop-in start itself.
    link = nvcc.preheat.folder / "bin/nvcc"
    link.parent.mkdir()
    link.symlink_to(BUILD / "bin/preheat-nvcc")
    del nvcc.env["PREHEAT_NVCC"]
    nvcc.env["PATH"] = f"{link.parent}:{nvcc.nvcc.parent}:{nvcc.env['PATH']}"
    for program in [nvcc.preheat.program, nvcc.nvcc], [BUILD / "bin/preheat-nvcc"], [link]:
        os.remove(nvcc.env["PREHEAT_TRACE"])
        assert nvcc.outcome(program, ["-c", "k.cu", "-MD"], ".") == expected
        assert nvcc.way() == "disk"
    assert nvcc.same("-c", "k.cu", "-MD", "-o", "other name.obj") == "disk"


@pytest.mark.parametrize(
    "command", ["--version", "-E k.cu", "-M k.cu", "-c missing.cu", "-c k.cu --no-such-flag", "-c k.cu -arch=sm_1"]
)
def test_what_is_not_understood_goes_to_nvcc(nvcc, command):
    assert nvcc.same(*command.split(), status=command.startswith("-c")) == "nvcc"


@pytest.mark.parametrize("names", ["-o a.ptx -o b.ptx", "-MD -MT a -MT b", "-MD -o .hidden"])
def test_names_that_nvcc_has_its_own_way_with_go_to_nvcc(nvcc, names):
    assert nvcc.same("-ptx", "k.cu", *names.split()) == "nvcc"


# Each is spelled as that tool spells its commands.
TOOLS = {
    "CMake": "-forward-unknown-to-host-compiler -O3 --generate-code=arch=compute_90,code=[compute_90,sm_90] -Wall "
    "-Xcompiler=-fPIC -MD -MT k.cu.o -MF k.cu.o.d -x cu -c k.cu -o k.cu.o",
    "PyTorch": '--generate-dependencies-with-compile --dependency-output k.o.d -DTYPE="_gcc" -isystem late '
    "--expt-relaxed-constexpr -gencode=arch=compute_90,code=sm_90 --compiler-options '-fPIC' -c k.cu -o k.o",
    "FlashInfer": "--generate-dependencies-with-compile -MF k.o.d --compiler-options=-fPIC --threads=2 -use_fast_math "
    "-static-global-template-stub=false -Xfatbin=-compress-all -c k.cu -o k.o",
    "DeepGEMM": "k.cu -cubin -o k.cubin -std=c++20 --diag-suppress=39,161 --ptxas-options=--register-usage-level=10 "
    "--gpu-architecture=sm_90a --compiler-options=-fPIC,-O3,-fconcepts,-Wno-abi",
}


@pytest.mark.parametrize("tool", TOOLS)
def test_the_commands_of_other_tools_are_served(nvcc, tool):
    assert nvcc.same(*TOOLS[tool].split()) == "off"
    assert nvcc.ours(*TOOLS[tool].split()).status == 0 and nvcc.way() == "disk"


def put_on_path(nvcc, name, script=None, target=None):
    path = nvcc.preheat.folder / "bin" / name
    if target:
        path.parent.mkdir(exist_ok=True)
        path.symlink_to(target)
    else:
        nvcc.preheat.write(path, f"#!/bin/sh\n# A wrapper.\n{script}\n").chmod(0o755)
    nvcc.env.pop("PREHEAT_NVCC", None)
    nvcc.env["PATH"] = f"{path.parent}:{nvcc.nvcc.parent}:{nvcc.env['PATH']}"
    return path


WRAPPERS = {
    "only forwards": 'exec {nvcc} "$@"',
    "adds a flag": 'exec {nvcc} -DVALUE_H -DVALUE=7 "$@"',
    "goes on afterwards": 'export NVCC_APPEND_FLAGS="-DVALUE_H -DVALUE=8"\n{nvcc} "$@" && echo done',
    "starts the drop-in": 'exec {preheat} nvcc -DVALUE_H -DVALUE=9 "$@"',
    "starts the drop-in by a variable": 'program={preheat}\nexec $program nvcc "$@"',
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_script_in_place_of_nvcc_is_obeyed_and_served(nvcc, kind):
    nvcc.write("late/value.h", "#ifndef VALUE_H\n#define VALUE 1\n#endif\n")
    script = put_on_path(nvcc, "nvcc", WRAPPERS[kind].format(nvcc=nvcc.nvcc, preheat=nvcc.preheat.program))
    if "drop-in" not in kind:
        nvcc.nvcc = script
    assert [nvcc.same("-ptx", "k.cu") for _ in range(2)] == ["off", "disk"]
    assert nvcc.same("--version") == "nvcc"


@pytest.mark.parametrize("kind", ["script", "program"])
def test_the_launcher_takes_a_wrapper_of_any_name(nvcc, kind):
    script = put_on_path(nvcc, "nvcc_wrapper", f'exec {nvcc.nvcc} -w "$@"')
    wrapper = [script] if kind == "script" else [shutil.which("nice"), nvcc.nvcc]
    assert nvcc.outcome([nvcc.preheat.program, *wrapper], ["-ptx", "k.cu"], ".") == nvcc.plain("-ptx", "k.cu")
    assert nvcc.way() == "off"


@pytest.mark.skipif(shutil.which("ccache") is None, reason="ccache is not installed")
def test_a_host_compiler_that_is_a_link_to_ccache_goes_to_nvcc_unless_the_real_one_is_named(nvcc):
    real = shutil.which("g++")
    put_on_path(nvcc, "gcc", target=shutil.which("ccache"))
    nvcc.env["CCACHE_DIR"] = str(nvcc.preheat.folder / "ccache")
    assert nvcc.same("-ptx", "k.cu") == "nvcc"
    nvcc.env["NVCC_CCBIN"] = real
    assert nvcc.same("-ptx", "k.cu") == "off"


def test_a_missing_nvcc_is_named(nvcc):
    nvcc.env["PREHEAT_NVCC"] = str(nvcc.folder / "nothing")
    outcome = nvcc.ours("-c", "k.cu")
    assert outcome.status == 1 and b"PREHEAT_NVCC is " in outcome.err


@pytest.mark.skipif(shutil.which("clang++") is None, reason="clang++ is not installed")
def test_another_host_compiler_goes_to_nvcc(nvcc):
    assert nvcc.same("-ptx", "k.cu", "-ccbin", "clang++", "-allow-unsupported-compiler") == "nvcc"


UNCACHED = ["-c k.cu second.cu", "-c k.cu --keep", "-c k.cu -odir .", "-c k.cu -Xcompiler=-march=native"]
UNCACHED += ["-c k.cu -Xcudafe --error_output=errors"]


@pytest.mark.parametrize("command", sampled(UNCACHED, *UNCACHED[:2]))
def test_commands_that_are_run_but_not_cached(nvcc, command):
    nvcc.write("second.cu", "int f() { return 2; }\n")
    nvcc.ours(*command.split())
    assert nvcc.same(*command.split()) == "off"


def test_whatever_the_preprocessor_saw_is_checked(nvcc):
    def changed():
        ways = [nvcc.same("-ptx", "k.cu", "-MD", "--options-file", "flags")]
        nvcc.ours("-ptx", "k.cu", "-MD", "--options-file", "flags")
        return [*ways, nvcc.way()] == ["off", "disk"]

    nvcc.write("flags", "-DFLAG=1")
    assert changed()
    nvcc.write("flags", '-DFLAG=2 -isystem "a system"')
    assert changed()
    nvcc.write(
        "late/value.h",
        "#define NAME <more.h>\n#if __has_include(NAME)\n#define VALUE 5\n#else\n#define VALUE 6\n#endif\n",
    )
    assert changed()
    nvcc.write("a system/more.h", "")  # Not even its directory was there.
    assert changed()
    nvcc.write("early/value.h", "#define VALUE 7\n")
    assert changed()
    nvcc.env["NVCC_APPEND_FLAGS"] = "-use_fast_math"
    assert changed()


def test_the_time_and_failures_are_not_cached(nvcc):
    for value in "__DATE__[0]", "undeclared":
        nvcc.write("late/value.h", f"#define VALUE {value}\n")
        nvcc.ours("-ptx", "k.cu")
        assert nvcc.same("-ptx", "k.cu", status=value == "undeclared") == "off"


CHECKOUTS = [
    ("1", "-c", "disk"),
    ("sizeof(__FILE__)", "-ptx", "off"),
    ("__builtin_FILE()[*p]", "-cubin", "off"),
    ("1; constexpr int length = __builtin_strlen(__builtin_FILE()); *p = length", "-ptx", "off"),
    ("__FILE__[*p]", "-ptx -Xcompiler=-fmacro-prefix-map=/=", "off"),
    ("1; int source_location = *p; p[1] = source_location", "-ptx", "disk"),
    ("1", "-cubin -lineinfo", "off"),
    ("1; int warns", "-ptx", "off"),
]


@pytest.mark.parametrize(("value", "flags", "way"), CHECKOUTS)
def test_another_checkout_hits_unless_its_paths_reach_the_result(nvcc, value, flags, way):
    nvcc.write("one/src/k.cu", KERNEL)
    nvcc.write("one/include/value.h", f"#define VALUE {value}\n")
    nvcc.copy("one", "another")

    def words(tree):
        return [nvcc.folder / tree / "src/k.cu", f"-I{nvcc.folder / tree}/include", *flags.split(), "-MD"]

    nvcc.ours(*words("one"), folder="one")
    assert nvcc.same(*words("another"), folder="another") == way
    nvcc.write("another/include/value.h", "#define VALUE 2\n")
    assert nvcc.same(*words("another"), folder="another") == "off"


def test_a_header_that_is_named_in_full_does_not_move_with_the_checkout(nvcc):
    nvcc.write("one/k.cu", KERNEL.replace("value.h", f"{nvcc.folder}/one/value.h"))
    nvcc.write("one/value.h", "#define VALUE 1\n")
    nvcc.copy("one", "another")
    nvcc.ours("-ptx", nvcc.folder / "one/k.cu")
    nvcc.write("one/value.h", "#define VALUE 2\n")
    assert nvcc.same("-ptx", nvcc.folder / "another/k.cu") == "off"


def test_line_tables_follow_the_times_of_files(nvcc):
    nvcc.ours("-cubin", "-lineinfo", "k.cu")
    os.utime(nvcc.folder / "k.cu", (1e9, 1e9))
    assert nvcc.same("-cubin", "-lineinfo", "k.cu") == "off"


def test_line_tables_follow_a_file_that_only_a_line_directive_names(nvcc):
    nvcc.write("k.cu", '#line 1 "template.in"\n__global__ void k(int* p) { *p = 1; }\n')
    for text in "first\n", "second\n":
        nvcc.write("template.in", text)
        nvcc.same("-ptx", "-lineinfo", "-src-in-ptx", "k.cu")


@pytest.mark.parametrize("flags", ["-c -g", "-dc -dlto -arch=sm_90"])
def test_debug_information_and_lto_ir_name_the_directory_as_the_shell_does(nvcc, flags):
    (link := nvcc.preheat.folder / "link").symlink_to(nvcc.folder)
    for folder in nvcc.folder, link:
        nvcc.env["PWD"] = str(folder)
        assert nvcc.same(*flags.split(), "k.cu") == "off"


def test_objects_with_no_external_definition_stay_apart(nvcc):
    nvcc.write("k.cu", "namespace { int f() { return 1; } int x = f(); }\n")
    objects = [nvcc.preheat.write(name, nvcc.ours("-dc", "k.cu", "-o", name).files[name]) for name in ["a.o", "b.o"]]
    subprocess.run(["ld", "-r", *objects, "-o", nvcc.preheat.folder / "all.o"], check=True)


def test_a_fleet_shares_results(nvcc):
    with redis(nvcc.preheat.folder) as (nvcc.env["PREHEAT_REMOTE"], _):
        nvcc.ours("-cubin", "k.cu")
        nvcc.env["PREHEAT_CACHE_DIR"] += "-elsewhere"
        assert nvcc.same("-cubin", "k.cu") == "remote"


def served(nvcc, script):
    """Returns the summary of nvcc's commands in a shell script under `exec`."""
    nvcc.env["FLAGS"] = " ".join(nvcc.flags)
    process = nvcc.preheat.start("exec", "--json", "--", "sh", "-ec", script, cwd=nvcc.folder)
    summary = json.loads(process.communicate(timeout=600)[0].splitlines()[-1])
    assert (summary["ok"], summary["calls"], summary["warnings"]) == (True, 0, [])
    return summary["nvcc"]


def test_many_askers_under_exec_share_one_compile(nvcc):
    compiles = "".join(f"{nvcc.nvcc} -cubin k.cu -o {n}.cubin $FLAGS & " for n in range(4))
    summary = served(nvcc, f"{compiles} wait; cd {nvcc.nvcc.parent}; ./nvcc --version")
    assert [summary[name] for name in ["calls", "compiles", "hits", "passed_through"]] == [5, 1, 3, 1]
    assert summary["reasons"] == {"it has --version": 1}
    assert {(nvcc.folder / f"{n}.cubin").read_bytes() for n in range(4)} == {
        nvcc.plain("-cubin", "k.cu").files["k.cubin"]
    }


def test_relative_settings_hold_wherever_the_command_goes(nvcc):
    script = f"cd late; cp ../k.cu .; {nvcc.nvcc} -ptx k.cu $FLAGS"
    nvcc.env |= {"FLAGS": " ".join(nvcc.flags), "PREHEAT_CACHE_DIR": "relative"}
    assert nvcc.preheat.start("pack", "capture", "-o", "k.pack", "--", "sh", "-ec", script, cwd=nvcc.folder).wait() == 0
    assert [*nvcc.folder.rglob("relative")] == [nvcc.folder / "relative"]
    nvcc.env |= {"PREHEAT_PACK": "k.pack", "PREHEAT_CACHE": "off"}
    assert served(nvcc, script)["origins"] == {"pack": 1}


def test_a_required_pack_that_is_missing_is_warned_of(nvcc):
    nvcc.env |= {"PREHEAT_PACK": "missing.pack", "PREHEAT_PACK_MODE": "required"}
    outcome = nvcc.ours("-ptx", "k.cu")
    assert (outcome.status, [*outcome.files]) == (0, ["k.ptx"]) and b"missing.pack" in outcome.err


def test_accelerate_serves_the_nvcc_that_a_program_starts(nvcc):
    command = [str(nvcc.nvcc), "-ptx", "k.cu", *nvcc.flags]
    script = f"import preheat, subprocess; preheat.accelerate(summary=True); subprocess.run({command}, check=True)"
    env = nvcc.env | {"PYTHONPATH": str(BUILD / "python")}
    done = subprocess.run([sys.executable, "-c", script], cwd=nvcc.folder, env=env, capture_output=True, text=True)
    assert "1 command of nvcc" in done.stderr and (nvcc.folder / "k.ptx").exists()


def test_a_packed_command_is_checked_against_its_headers_and_may_miss(nvcc):
    for n in 1, 2:
        nvcc.write(f"module{n}/k.cu", KERNEL)
        nvcc.write(f"module{n}/value.h", f"#define VALUE {n}\n")
    script = "".join(f"{nvcc.nvcc} -c {nvcc.folder}/module{n}/k.cu -o {n}.o $FLAGS;" for n in [1, 2, 1])
    nvcc.env["FLAGS"] = " ".join(nvcc.flags)
    capture = nvcc.preheat.start("pack", "capture", "-o", "../k.pack", "--", "sh", "-ec", script, cwd=nvcc.folder)
    assert capture.wait(600) == 0, capture.communicate()
    assert nvcc.preheat.text("pack", "list", "k.pack")[0].count("k.cu") == 2
    nvcc.preheat.text("pack", "verify", "k.pack")

    nvcc.env |= {"PREHEAT_PACK": str(nvcc.preheat.folder / "k.pack"), "PREHEAT_PACK_MODE": "required"}
    nvcc.env["PREHEAT_CACHE"] = "off"
    for n in 1, 2:
        assert nvcc.same("-c", nvcc.folder / f"module{n}/k.cu") == "pack"
    nvcc.write("module1/value.h", "#define VALUE 3\n")
    assert nvcc.same("-c", nvcc.folder / "module1/k.cu") == "off"


def test_the_golden_pack_of_a_command_is_served(preheat):
    pack = DATA / "golden/nvcc.pack"
    assert "k.cu" in preheat.text("pack", "list", pack)[0]
    preheat.text("pack", "verify", pack)
    nvcc = DropIn(preheat, Path("/usr/local/cuda-13.0/bin/nvcc"))
    versions = subprocess.getoutput(f"{nvcc.nvcc} --version; /usr/bin/gcc --version")
    if "V13.0.88" not in versions or "(Debian 12.2.0-14+deb12u1)" not in versions:
        pytest.skip("a packed command serves only the builds of nvcc and GCC that it was made with")
    for name in [name for name in nvcc.env if not name.startswith(("PREHEAT_", "TMPDIR"))]:
        del nvcc.env[name]
    nvcc.env |= {"PATH": "/usr/bin:/bin", "PREHEAT_PACK": str(pack)}
    nvcc.write("include/cuda_runtime.h", "#define VALUE 42\n")  # So no header of the system's is in the pack.
    nvcc.write("k.cu", "__attribute__((global)) void k(int* p) { int unused; *p = VALUE; }\n")
    assert nvcc.same("-ptx", "k.cu", "-Iinclude", "-Xcompiler=-nostdinc", "-MD") == "pack"


@pytest.mark.parametrize("phase", ["-cubin", "-ptx", "-c"])
def test_a_hit_is_written_into_a_file_that_the_caller_holds_open(nvcc, phase):
    expected = nvcc.ours(phase, "k.cu", "-o", "out").files["out"]
    with open(nvcc.folder / "out", "w+b") as held:
        nvcc.ours(phase, "k.cu", "-o", "out")
        assert (nvcc.way(), without_ids(held.read())) == ("disk", expected)


def test_a_path_that_names_a_descriptor_goes_to_nvcc(nvcc):
    command = [nvcc.preheat.program, "nvcc", "-ptx", "-x", "cu", "/proc/self/fd/0", "-o", "k.ptx", *nvcc.flags]
    with open(nvcc.folder / "k.cu") as source:
        subprocess.run(command, cwd=nvcc.folder, env=nvcc.env, stdin=source, check=True)
    assert ".entry" in (nvcc.folder / "k.ptx").read_text()
    assert nvcc.same("-ptx", "k.cu", "-o", "/proc/self/fd/1") == "nvcc"


def test_a_file_that_the_assembler_reads_is_served_stale_by_neither_cache_nor_pack(nvcc):
    nvcc.write("blob.cu", r'asm(".section .rodata\n.incbin \"blob.bin\"\n.text");')
    nvcc.write("blob.bin", "the first blob")
    command = ["pack", "capture", "-o", "../k.pack", "--", nvcc.nvcc, "-c", "blob.cu", "-o", "first.o", *nvcc.flags]
    assert nvcc.preheat.start(*command, cwd=nvcc.folder).wait(600) == 0
    nvcc.write("blob.bin", "the second blob")
    nvcc.env["PREHEAT_PACK"] = str(nvcc.preheat.folder / "k.pack")
    assert b"the second blob" in nvcc.ours("-c", "blob.cu").files["blob.o"]


def test_under_exec_a_wrong_setting_does_not_stop_nvcc(nvcc):
    assert "release" in nvcc.preheat.text("exec", "--", "env", "PREHEAT_JOBS=abc", nvcc.nvcc, "--version")[0]


def test_the_back_end_does_not_take_a_link_to_the_drop_in_for_nvcc(nvcc):
    link = nvcc.preheat.folder / "nvcc"
    link.symlink_to(BUILD / "bin/preheat-nvcc")
    nvcc.env["PREHEAT_NVCC"] = str(link)
    result = nvcc.preheat.one("compile", "work/k.cu", "--backend", "nvcc", "--arch", "sm_90", status=1)
    assert "which is not nvcc" in result["error"]


def test_an_output_that_is_a_link_to_a_file_with_no_name_is_written_through(preheat):
    preheat.write("k.cu", "__global__ void k() {}")
    (preheat.folder / "out.ptx").symlink_to("/proc/self/fd/1")
    with tempfile.TemporaryFile() as unnamed:
        command = [preheat.program, "compile", "k.cu", "--arch", "sm_90", "--emit", "ptx", "-o", "out.ptx"]
        subprocess.run(command, cwd=preheat.folder, env=preheat.env, stdout=unnamed, check=True)
        unnamed.seek(0)
        assert b".entry" in unnamed.read() and (preheat.folder / "out.ptx").is_symlink()


def test_doctor_says_when_the_drop_in_has_another_nvcc_than_the_back_end(nvcc):
    other = nvcc.write("bin/nvcc", f'#!/bin/sh\nexec {nvcc.nvcc} -w "$@"\n')
    other.chmod(0o755)
    del nvcc.env["PREHEAT_NVCC"]
    nvcc.env |= {"PATH": f"{other.parent}:{nvcc.env['PATH']}", "PREHEAT_PCH": "off"}
    nvcc.env["PREHEAT_CUDA_ROOT"] = str(Path(nvcc.nvcc).parent.parent)
    (check,) = (check for check in nvcc.preheat.one("doctor")["checks"] if check["subject"] == "nvcc")
    assert check["path"] == str(Path(nvcc.nvcc).resolve())
    assert f"`preheat nvcc` runs {other} instead" in check["detail"]
