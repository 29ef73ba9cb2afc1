"""The compile that makes a PCH gives the code and the diagnostics of a plain compile."""

import json

import pytest
from features import AHEAD, DEFINES, FEATURES
from harness import release_root, sampled
from test_differential import OPTIONS, RELEASES_AND_OPTIONS


@pytest.mark.parametrize(("release", "options"), sampled(RELEASES_AND_OPTIONS, ("12.9", "ltoir")))
def test_language_features(preheat, release, options):
    preheat.env["PREHEAT_CUDA_ROOT"] = str(release_root(release))
    jobs = []
    for name, (header, source) in FEATURES.items():
        preheat.write(f"include/{name}.h", header + "\n")
        preheat.write(f"src/{name}.cu", f"{AHEAD}#include <{name}.h>\n{source}")
        kernel = "k<>" if name == "module_id" else "k"
        jobs.append({"file": f"src/{name}.cu", "kernels": [kernel], "defines": DEFINES, "include_dirs": ["include"]})

    def build(name, *flags):
        batch = preheat.jobs([job | {"output": f"{name}/{index}"} for index, job in enumerate(jobs)])
        process = preheat.start("build", batch, "--arch", "sm_90a", "--json", *flags, *OPTIONS[options])
        return [json.loads(line) for line in process.communicate(timeout=900)[0].splitlines()]

    without_pch = []
    for name, ours, plain in zip(FEATURES, build("first"), build("plain", "--pch", "off"), strict=True):
        assert (ours["ok"], ours["log"], ours["kernels"]) == (plain["ok"], plain["log"], plain["kernels"]), name
        assert not ours["ok"] or preheat.read(ours["output"]) == preheat.read(plain["output"]), name
        if ours["pch"] != "created":
            without_pch.append(name)
    assert without_pch == ["open_namespace"]
