"""`pack`, and packs as the command meets them."""

import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from harness import BUILD, DATA, STORE, descendants, eventually, release_root

pytestmark = pytest.mark.quick

PREHEAT = BUILD / "bin" / "preheat"
GOLDEN = DATA / "golden"
TARGETS = ["--arch", "sm_80,sm_100a", "--arch", "sm_100f", "--ptx", "sm_80"]


@pytest.fixture(autouse=True)
def tree(caching):
    caching.write("tree/src/k.cu", '#include "h.h"\n' + STORE)
    caching.write("tree/inc/h.h", "#define VALUE N\n")
    jobs = [{"file": "src/k.cu", "kernels": ["k"], "defines": {"N": n}, "include_dirs": ["inc"]} for n in range(3)]
    caching.jobs(jobs, "tree/jobs.jsonl")


def build(preheat, pack, *words, jobs="tree/jobs.jsonl", status=0):
    return preheat.all("pack", "build", jobs, "-o", pack, *(words or ["--arch", "sm_90"]), status=status)[-1]


def ask(preheat, arch, *words, status=0):
    request = ["tree/src/k.cu", "-I", "tree/inc", "-DN=1", "--kernel", "k"]
    return preheat.one("compile", *request, "--arch", arch, *words, status=status)


def with_only_a_pack(preheat, pack):
    nowhere = "/dev/null/nowhere"
    preheat.env |= dict.fromkeys(["PREHEAT_CUDA_ROOT", "PREHEAT_WORKER", "PREHEAT_CACHE_DIR", "TMPDIR"], nowhere)
    preheat.env |= {"PREHEAT_PACK": str(pack), "PREHEAT_PACK_MODE": "required"}


def test_a_pack_serves_the_best_image_with_no_compiler_headers_or_directory(preheat):
    assert build(preheat, "k.pack", *TARGETS)["entries"] == 12
    ask(preheat, "sm_80", "-o", "compiled", "--no-cache")
    shutil.rmtree(preheat.folder / "tree/inc")
    with_only_a_pack(preheat, (preheat.folder / "k.pack").rename(preheat.folder / "moved ?%#: 包.pack"))
    served = {arch: ask(preheat, arch, "-o", arch) for arch in ["sm_80", "sm_89", "sm_90", "sm_100", "sm_103"]}
    assert {result["origin"] for result in served.values()} == {"pack"}
    assert [f"{result['arch']} {result['emit']}" for result in served.values()] == [
        *["sm_80 cubin", "sm_80 cubin", "sm_80 ptx", "sm_100a cubin", "sm_100f cubin"]
    ]
    assert preheat.read("sm_80") == preheat.read("compiled")
    assert "does not suit sm_75" in ask(preheat, "sm_75", status=1)["error"]
    assert "std (20 here, none there)" in ask(preheat, "sm_80", "--std", "20", status=1)["error"]
    preheat.env["PREHEAT_PACK_MODE"] = "off"
    assert ask(preheat, "sm_80", status=1)["kind"] == "toolchain"


def test_the_same_inputs_give_the_same_bytes_however_they_are_built(preheat):
    build(preheat, "whole.pack", *TARGETS, "--no-cache", "--pch", "off")
    shutil.copytree(preheat.folder / "tree", preheat.folder / "deeper/copy")
    build(preheat, "moved.pack", *TARGETS, jobs=preheat.folder / "deeper/copy/jobs.jsonl")
    assert preheat.read("moved.pack") == preheat.read("whole.pack")
    for first in [0, 1]:
        shards = [build(preheat, f"{i}.pack", *TARGETS, "--shard", f"{i}/5") for i in range(first, first + 5)]
        assert sum(shard["entries"] for shard in shards) == 12
        preheat.one("pack", "merge", *(shard["pack"] for shard in reversed(shards)), "1.pack", "-o", "merged.pack")
        assert preheat.read("merged.pack") == preheat.read("whole.pack")
    with closing(sqlite3.connect(preheat.folder / "whole.pack")) as database:
        assert database.execute("SELECT count(*) FROM requests").fetchone() == (3,)
    assert len(preheat.all("pack", "list", "whole.pack")) == 12


def test_a_failure_leaves_what_was_there(preheat):
    build(preheat, "old.pack")
    preheat.write("tree/inc/h.h", "#define VALUE -N\n")
    build(preheat, "new.pack")
    before = preheat.read("old.pack")
    error = preheat.one("pack", "merge", "old.pack", "new.pack", "-o", "old.pack", status=1)["error"]
    assert error.startswith("conflict: old.pack and new.pack")
    preheat.write("tree/inc/h.h", "#if N != 2\n#define VALUE N\n#endif\n")
    assert "1 of the jobs failed" in build(preheat, "old.pack", status=1)["error"]
    assert "status 3" in preheat.one("pack", "capture", "-o", "old.pack", "--", "sh", "-c", "exit 3", status=1)["error"]
    assert "not a pack" in build(preheat, "tree/jobs.jsonl", status=1)["error"]
    capture = preheat.start("pack", "capture", "-o", "old.pack", "--", "sleep", "100")
    eventually(lambda: descendants(capture.pid))
    capture.send_signal(signal.SIGTERM)
    assert "no pack was written" in capture.communicate()[1]
    assert preheat.read("old.pack") == before
    assert list(preheat.folder.glob(".*")) == []


def test_a_capture_takes_all_processes_hits_as_well_as_compiles(preheat):
    ask(preheat, "sm_90")
    script = f"cd tree; for n in 0 1 2; do '{PREHEAT}' compile src/k.cu -I inc -DN=$n -k k --arch sm_90 & done; wait"
    output = preheat.text("pack", "capture", "-o", "captured.pack", "--", "sh", "-c", script)[0]
    assert output.count("from disk") == 1
    preheat.env["PREHEAT_PACK"] = str(preheat.folder / "captured.pack")
    assert preheat.text("pack", "capture", "-o", "again.pack", "--", "sh", "-c", script)[0].count("from pack") == 3
    build(preheat, "built.pack")
    assert preheat.read("captured.pack") == preheat.read("again.pack") == preheat.read("built.pack")


def test_verify_reports_what_headers_have_outdated(preheat):
    build(preheat, "out/k.pack")
    assert preheat.one("pack", "verify", "out/k.pack")["unchecked"] == 0
    shadow = preheat.write("tree/src/h.h", "")
    assert "src/h.h is new" in preheat.one("pack", "verify", "out/k.pack", status=1)["error"]
    shadow.unlink()
    preheat.write("tree/inc/h.h", "#define VALUE -N\n")
    outdated = preheat.one("pack", "verify", "out/k.pack", "--root", "tree", status=1)["outdated"]
    assert [entry["reason"] for entry in outdated] == ["tree/inc/h.h changed"] * 3
    assert preheat.one("pack", "verify", "out/k.pack", "--root", "out")["unchecked"] == 3
    preheat.write("out/k.pack", preheat.read("out/k.pack")[:-1] + b"?")
    assert "damaged" in preheat.one("pack", "verify", "out/k.pack", status=1)["error"]


def test_lto_ir_too_new_for_the_linker_is_not_served(preheat):
    preheat.env["PREHEAT_CUDA_ROOT"] = str(release_root("13.5"))
    build(preheat, "k.pack", "--arch", "sm_90", "--emit", "ltoir")
    preheat.env |= {"PREHEAT_PACK": "k.pack", "PREHEAT_PACK_MODE": "required"}
    assert ask(preheat, "sm_90", "--emit", "ltoir")["origin"] == "pack"
    preheat.env["PREHEAT_CUDA_ROOT"] = str(release_root("13.0"))
    assert "from CUDA 13.5, and nvJitLink from 13.0" in ask(preheat, "sm_90", "--emit", "ltoir", status=1)["error"]


def test_the_timeout_covers_asking_the_linker_for_its_version(preheat):
    build(preheat, "k.pack", "--arch", "sm_90", "--emit", "ltoir")
    worker = preheat.folder / preheat.write("stopped_worker", "#!/bin/sh\nkill -STOP $$\n")
    worker.chmod(0o755)
    preheat.env |= {"PREHEAT_PACK": "k.pack", "PREHEAT_WORKER": str(worker)}
    assert "timed out after 0.2 s" in ask(preheat, "sm_90", "--emit", "ltoir", "--timeout", "0.2", status=1)["error"]


def test_the_golden_pack_of_version_1_hits(preheat):
    """It must never be made again: it stands for the packs that users have."""
    with_only_a_pack(preheat, GOLDEN / "v1.pack")
    words = ["-I", GOLDEN / "include", "-DSCALE=3", "--std", "20", "--kernel", "scale<float>", "-o", "out"]
    for arch, emit, start in [("sm_90", "cubin", b"\x7fELF"), ("sm_120", "ptx", b"//")]:
        result = preheat.one("compile", GOLDEN / "scale.cu", *words, "--arch", arch, "--", "--fmad=false")
        assert (result["origin"], result["emit"]) == ("pack", emit)
        assert result["kernels"] == {"scale<float>": "_Z5scaleIfEvPT_i"}
        assert result["log"].startswith(f"{GOLDEN}/include/factor.h(2): warning")
        assert preheat.read("out").startswith(start)
    assert preheat.one("pack", "verify", GOLDEN / "v1.pack")["unchecked"] == 0


def deploy_embedded(preheat):
    """With the library, and no worker."""
    shutil.copytree(BUILD / "lib", preheat.folder / "lib", symlinks=True)
    (preheat.folder / "bin").mkdir()
    return shutil.copy(BUILD / "bin" / "embedded", preheat.folder / "bin")


def test_a_program_carries_its_pack_inside_it(preheat):
    done = subprocess.run([deploy_embedded(preheat), "sm_90"], env={}, capture_output=True, text=True, check=True)
    assert "saxpy<float, 4> is _Z5saxpyIfLi4EEvT_PKS0_PS0_i, from the pack" in done.stdout


@pytest.mark.gpu
def test_an_embedded_pack_launches_with_no_worker(preheat, gpu):
    program = deploy_embedded(preheat)
    preheat.env["PREHEAT_CUDA_ROOT"] = "/dev/null/nowhere"
    assert "y[0] = 5" in subprocess.check_output([program], env=preheat.env, text=True)


def test_verify_does_not_pass_what_it_cannot_see(preheat):
    preheat.write("tree/inc/h.h", f'#include "{preheat.write("far.h", "#define VALUE 1")}"\n')
    capture = ["pack", "capture", "-o", preheat.folder / "k.pack", "--", PREHEAT, "compile", "--arch", "sm_90"]
    preheat.start(*capture, preheat.folder / "tree/src/k.cu", "-I", preheat.folder / "tree/inc", cwd="/").communicate()
    result = preheat.one("pack", "verify", "k.pack")
    assert (result["unchecked"], result["trees"]) == (1, [str(preheat.folder / "tree")])
    assert "no jobs" in build(preheat, "k.pack", jobs=preheat.write("empty.jsonl", ""), status=1)["error"]
