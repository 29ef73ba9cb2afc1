import json
import os
import subprocess

import pytest
from harness import BUILD, KERNELS, STORE

ENCODINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "latin-1": lambda text: text.encode("latin-1"),
}


def test_a_result_has_all_its_fields(preheat):
    result = preheat.compile(KERNELS / "saxpy.cu", "--kernel", "saxpy<float, 4>", "-o", "new/out.cubin", "--no-cache")
    assert result["ok"] is True
    assert (result["origin"], result["pch"], result["pch_bytes"], result["log"]) == ("compiler", "skipped", 0, "")
    assert result["kernels"] == {"saxpy<float, 4>": "_Z5saxpyIfLi4EEvT_PKS0_PS0_i"}
    assert 0 < result["ms"]["compile"] < result["ms"]["total"]
    assert preheat.read("new/out.cubin").startswith(b"\x7fELF")
    assert len(preheat.read("new/out.cubin")) == result["bytes"]


def test_flags_reach_the_compiler(preheat):
    preheat.write("inc/h.h", "#define VALUE (A + B + C + __cplusplus / 100)\n")
    preheat.write("k.cu", "#include <h.h>\n" + STORE)
    flags = ["-D", "A=100", "-DB", "-I", "inc", "--std", "20", "--emit", "ptx", "-o", "-", "--", "-DC=10", "-lineinfo"]
    ptx, summary = preheat.text("compile", "k.cu", "--arch", "sm_90a", *flags)
    assert ", 2131;" in ptx
    assert ".loc" in ptx
    assert "ptx for sm_90a" in summary


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_any_encoding_gives_the_result_of_the_clean_file(preheat, encode):
    files = {
        "hé.h": '// Café\n#define VALUE \\\n sizeof("é")\n',
        "k.cu": '// Café\n#include "hé.h"\n' + STORE,
        "jobs.jsonl": '{"file": "k.cu", "output": "é1"}\n\n{"file": "k.cu", "output": "é2"}\n',
    }
    outputs = []
    for save, pch in [(str.encode, "off"), (encode, "off"), (encode, "auto")]:
        for name, text in files.items():
            preheat.write(name, save(text))
        preheat.all("build", "jobs.jsonl", "--arch", "sm_90", "--emit", "ptx", "--pch", pch)
        outputs += [preheat.read("é1"), preheat.read("é2")]
    assert b", 3;" in outputs[0]
    assert len(set(outputs)) == 1


def test_odd_paths_everywhere(preheat):
    odd = preheat.folder / "a b 'c' \"d\" 核,=$"
    preheat.write(odd / "inc" / "h.h", "#define VALUE 42\n")
    preheat.write(odd / "k.cu", "#include <h.h>\n" + STORE)
    (odd / "tmp").mkdir()
    preheat.env |= {"PREHEAT_CACHE_DIR": str(odd / "cache"), "TMPDIR": str(odd / "tmp")}
    flags = [odd / "k.cu", "-I", odd / "inc", "--emit", "ptx", "-o", odd / "out"]
    assert [preheat.compile(*flags)["pch"] for _ in range(3)] == ["created", "hit", "hit"]
    assert b", 42;" in preheat.read(odd / "out")
    assert preheat.compile(*flags, "--pch", "process", "--reuse-preamble")["pch"] == "created"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.cu"], "missing.cu: No such file"),
        (["."], "Is a directory"),
        ([BUILD / "bin" / "preheat"], "is a shared library or a program"),
        (["nul.cu"], "is not text"),
        (["huge.cu"], "limit of 64 MiB"),
        (["k.cu"], 'k.cu(1): error: identifier "VALUE" is undefined'),
        (["k.cu", "-DVALUE", "-o", "k.cu"], "would overwrite the source"),
        (["k.cu", "-DVALUE", "-o", "/dev/full"], "No space left"),
        (["k.cu", "-DVALUE", "-k", "j"], "has no kernel 'j'"),
        (["slow.h", "--timeout", "0.3"], "timed out after 0.3 s"),
    ],
)
def test_failed_work_exits_with_1_and_names_its_cause(preheat, words, cause):
    preheat.write("k.cu", STORE)
    preheat.write("nul.cu", "int a;\0int b;")
    preheat.slow_header("slow", 40)
    os.truncate(preheat.write("huge.cu", ""), 1 << 30)
    result = preheat.compile(*words, status=1)
    assert result["ok"] is False
    assert cause in result["error"]
    assert preheat.read("k.cu") == STORE.encode()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "expected a command"),
        (["frobnicate"], "frobnicate"),
        (["compile"], "FILE is required"),
        (["compile", "k.cu", "--arch", "hopper"], "'hopper' is not a target"),
        (["compile", "k.cu", "--emit", "sass"], "--emit is 'sass'"),
        (["compile", "k.cu", "--pch", "on"], "--pch is 'on'"),
        (["compile", "k.cu", "--timeout", "0"], "--timeout is 0"),
        (["compile", "k.cu", "--std", "98"], "'98' is not a C++ standard"),
        (["build", "jobs.jsonl", "-j", "0"], "--jobs"),
        (["coop", "block.reduce:type=f32,threads=32", "-o", "-"], "only compile and link write to standard output"),
        (["run", "k.cu", "--kernel", "k", "--grid", "1,2,3,4", "--block", "1"], "--grid is '1,2,3,4'"),
    ],
)
def test_wrong_usage_exits_with_2(preheat, words, cause):
    assert cause in preheat.text(*words, status=2)[1]
    assert cause in json.loads(preheat.text(*words, "--json", status=2)[0])["error"]


def test_flags_for_the_compiler_are_never_dropped(preheat):
    assert "cache takes no flags for the compiler" in preheat.text("cache", "stats", "--", "-G", status=2)[1]


@pytest.mark.parametrize("command", ["exec", "compile", "build", "run", "precompile", "doctor"])
def test_help_shows_an_example(preheat, command):
    assert f"Example:\n  preheat {command}" in preheat.text(command, "--help")[0]


def test_with_no_target_and_no_gpu_nothing_is_guessed(preheat):
    preheat.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "--arch" in preheat.one("compile", KERNELS / "saxpy.cu", status=1)["error"]


def test_a_trace_gathers_several_processes_and_spares_other_files(preheat):
    preheat.write("h.h", "#define VALUE 1\n")
    preheat.write("k.cu", '#include "h.h"\n' + STORE)
    preheat.env["PREHEAT_TRACE"] = "trace.json"
    preheat.compile("k.cu")
    preheat.compile("k.cu")
    events = json.loads(preheat.read("trace.json"))["traceEvents"]
    assert len({event["pid"] for event in events}) == 2
    assert {"pch_lookup", "pch_create", "compile"} <= {event["name"] for event in events if event.get("dur")}
    assert [event["args"]["pch"] for event in events if "pch" in event["args"]] == ["created", "hit"]
    assert sum(event["ph"] == "b" for event in events) == sum(event["ph"] == "e" for event in events)

    preheat.env["PREHEAT_TRACE"] = "h.h"
    assert "is left as it is" in preheat.text("compile", "k.cu", "--arch", "sm_90")[1]
    assert preheat.read("h.h") == b"#define VALUE 1\n"


def test_nothing_is_written_outside_the_cache(preheat):
    preheat.write("work/h.h", "#define VALUE 1\n")
    source = preheat.write("work/k.cu", '#include "h.h"\n' + STORE)
    del preheat.env["PREHEAT_CACHE_DIR"]
    preheat.env |= {"HOME": str(preheat.folder / "home"), "XDG_CACHE_HOME": ""}
    assert preheat.compile(source, "--reuse-preamble")["pch"] == "created"
    files = {path.relative_to(preheat.folder) for path in preheat.folder.rglob("*") if path.is_file()}
    assert {str(path) for path in files if path.parts[:3] != ("home", ".cache", "preheat")} == {"work/h.h", "work/k.cu"}


def test_with_no_home_it_works_with_one_warning(preheat):
    preheat.write("h.h", "#define VALUE 1\n")
    jobs = preheat.jobs([{"file": preheat.write("k.cu", '#include "h.h"\n' + STORE)}] * 3)
    for name in ["PREHEAT_CACHE_DIR", "HOME", "XDG_CACHE_HOME"]:
        preheat.env.pop(name, None)
    output, warnings = preheat.text("build", jobs, "--arch", "sm_90")
    assert output.count("PCH hit") == 2
    assert warnings.count("warning") == 1


@pytest.mark.full  # The test of the installed CMake package does the same in `make test`.
def test_the_demo_uses_an_earlier_process_s_pch(preheat):
    demo = [BUILD / "bin" / "demo", KERNELS]
    assert subprocess.check_output([*demo, "--precompile"], env=preheat.env, text=True).count("PCH created") == 2
    assert subprocess.check_output(demo, env=preheat.env, text=True).count("PCH hit") == 18
