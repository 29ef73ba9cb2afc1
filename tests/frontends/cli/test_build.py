import json
import os
import pty

import pytest
from harness import STORE


def test_paths_are_relative_to_the_jobs_file_and_a_line_beats_the_command(preheat):
    preheat.write("project/inc/h.h", "#define VALUE (A + B)\n")
    preheat.write("project/src/k.cu", "#include <h.h>\n" + STORE)
    job = {"file": "src/k.cu", "kernels": ["k"], "include_dirs": ["inc"], "emit": "ptx"}
    jobs = [job | {"output": "out/1"}, job | {"defines": {"B": 5}, "arch": "sm_80", "output": "out/2"}]
    results = preheat.all("build", preheat.jobs(jobs, "project/jobs.jsonl"), "--arch", "sm_90", "-DA=10", "-DB=1")
    assert [result["arch"] for result in results] == ["sm_90", "sm_80"]
    assert b", 11;" in preheat.read("project/out/1")
    assert b", 15;" in preheat.read("project/out/2")


def test_a_bad_job_fails_alone(preheat):
    preheat.write("k.cu", STORE)
    good = '{"file": "k.cu", "defines": {"VALUE": 1}, "output": "out"}'
    lines = {
        good: None,
        '{"file": "k.cu"': "one JSON object on each line",
        "[1]": "one JSON object on each line",
        "[" * 100_000: "nested too deeply",
        "{}": '"file" is missing',
        '{"file": "gone.cu"}': "gone.cu: No such file",
        '{"file": "k.cu", "kernel": "k"}': '"kernel" is not a field',
        '{"file": "k.cu", "kernels": [1]}': '"kernels" is 1',
        '{"file": "k.cu", "defines": ["A"]}': '"defines" is ["A"]',
        '{"file": "k.cu", "file": "j.cu"}': '"file" is given twice',
        '{"file": "k.cu", "arch": "volta"}': "'volta' is not a target",
        '{"file": "k.cu", "output": "./out"}': "already the output of line 1",
        '{"file": "k.cu", "output": "jobs.jsonl"}': "would overwrite",
        '{"file": "k.cu"}': '"VALUE" is undefined',
        '{"file": "k.cu", "defines": {"VALUE": true}, "kernels": "k", "output": null}': None,
    }
    results = preheat.all("build", preheat.write("jobs.jsonl", "\n".join(lines)), "--arch", "sm_90", status=1)
    assert [result["line"] for result in results] == list(range(1, len(lines) + 1))
    for result, cause in zip(results, lines.values(), strict=True):
        assert result["ok"] if cause is None else cause in result["error"]
    assert preheat.read("out").startswith(b"\x7fELF")


def test_too_many_jobs_are_refused_before_any_work(preheat):
    result = preheat.one("build", preheat.write("jobs.jsonl", '{"file": "k.cu"}\n' * 100_001), status=1)
    assert "the limit is 100000" in result["error"]


def test_a_terminal_gets_a_progress_bar(preheat):
    preheat.slow_header("slow", 12)
    screen, terminal = pty.openpty()
    preheat.start("build", preheat.jobs([{"file": "slow.h"}] * 2), "--arch", "sm_90", stderr=terminal).communicate()
    os.set_blocking(screen, False)
    assert b"] 0/2" in os.read(screen, 4096)


def test_no_job_overwrites_another_s_source(preheat):
    preheat.write("a.cu", "")
    preheat.write("b.cu", "// kept")
    jobs = preheat.jobs([{"file": "a.cu", "output": "b.cu"}, {"file": "b.cu"}])
    first, second = preheat.all("build", jobs, "--arch", "sm_90", status=1)
    assert "another job's source" in first["error"] and second["ok"]
    assert preheat.read("b.cu") == b"// kept"


def test_an_output_that_ends_in_so_is_a_library(preheat):
    preheat.write("f.cu", 'extern "C" int f() { return 1; }\n')
    jobs = preheat.jobs([{"file": "f.cu", "backend": "nvcc", "output": "f.so"}])
    assert preheat.one("build", jobs, "--arch", "sm_90")["emit"] == "library"
    assert preheat.one("build", jobs, "--arch", "sm_90", "--emit", "cubin")["emit"] == "cubin"


@pytest.mark.parametrize(
    ("write", "lines"),
    [
        (json.dumps, [1, 1]),
        (lambda jobs: json.dumps(jobs, indent=2), [2, 6]),
        (lambda jobs: "\n".join(json.dumps(job, indent=2) for job in jobs), [1, 5]),
    ],
)
def test_jobs_may_stand_in_an_array_or_on_several_lines(preheat, write, lines):
    preheat.write("k.cu", STORE)
    text = write([{"file": "k.cu", "flags": f"-O3 -DVALUE=1 -arch={arch}"} for arch in ("sm_80", "sm_90")])
    results = preheat.all("build", preheat.write("jobs.json", text))
    assert [(result["line"], result["arch"]) for result in results] == list(zip(lines, ["sm_80", "sm_90"], strict=True))
    assert "JSON" in preheat.all("build", preheat.write("cut.json", text[:-1]), status=1)[-1]["error"]


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "[]"])
def test_a_file_with_no_job_draws_a_warning(preheat, text):
    assert "jobs.jsonl has no jobs" in preheat.text("build", preheat.write("jobs.jsonl", text))[1]
