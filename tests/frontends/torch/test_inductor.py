"""The back end with the whole of Inductor behind it: its entry point, options, caches, CUDA graphs and packs."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from compiling import check, random
from harness import BUILD, ROOT
from torch._dynamo.utils import counters
from torch.nn import functional

import preheat
from preheat import _fx_pass
from preheat._torch_ops import fused, make_spec

SHAPES = (2, 24, 64), (96, 64), (96,), (2, 24, 96)


def layer(x, w, bias, r):
    return functional.silu(functional.linear(x, w, bias)) * r


def kernels_of(function, *inputs):
    with torch.profiler.profile() as profile:
        function(*inputs)
    return [event.name for event in profile.events()]


def test_the_entry_point(tmp_path):
    table = re.search(r"\[project\.entry-points\.(\w+)\]\n(.*)", (ROOT / "pyproject.toml").read_text())
    (folder := tmp_path / "preheat-0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: preheat\nVersion: 0\n")
    (folder / "entry_points.txt").write_text(f"[{table[1]}]\n{table[2].replace(chr(34), '')}\n")
    script = "import torch._dynamo, preheat; assert torch._dynamo.lookup_backend('preheat') is preheat.torch_backend"
    path = f"{tmp_path}:{BUILD / 'python'}"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}, check=True)


def test_a_cached_graph_still_has_its_fusion_and_is_not_inductors_own(device):
    inputs = random(device, *SHAPES)
    counters.clear()
    for hits in 0, 1:
        torch.compiler.reset()
        candidate = torch.compile(layer, backend=preheat.torch_backend, fullgraph=True, dynamic=True)
        check(layer, candidate, inputs)
        assert counters["inductor"]["fxgraph_cache_hit"] == hits
        assert "preheat::fused" in kernels_of(candidate, *inputs)

    torch.compiler.reset()
    with preheat.TorchReport() as report:
        torch.compile(layer, backend=preheat.torch_backend, dynamic=True)(*inputs)
    assert len(report.decisions) == 1, "a report looks at the graph again"

    if device == "cuda":  # On the CPU, Inductor's own kernel would take seconds to build.
        torch.compiler.reset()
        assert "preheat::fused" not in kernels_of(torch.compile(layer, dynamic=True), *inputs)


def test_options_are_inductors(cpu):
    seen = []
    options = {"post_grad_custom_pre_pass": lambda graph: seen.extend(str(node.target) for node in graph.nodes)}
    with preheat.TorchReport() as report:
        torch.compile(layer, backend=preheat.torch_backend, options=options)(*random(cpu, *SHAPES))
    assert "aten.addmm.default" in seen
    assert report.decisions[0].expression

    torch.compiler.reset()
    with pytest.raises(Exception, match="has none named 'max_autotun'"):
        torch.compile(layer, backend=preheat.torch_backend, options={"max-autotun": True})(*random(cpu, *SHAPES))


def test_another_device_is_left_alone():
    with preheat.TorchReport() as report:
        torch.compile(torch.mm, backend=preheat.torch_backend)(*random("cpu", (8, 8), (8, 8)))
    assert [each.reason for each in report.decisions] == ["it is not on NVIDIA's GPU"]


def test_the_operator_passes_opcheck(device):
    spec = make_spec(preheat.fuse("h = x @ w.T; where(keep != 0, h, 0), cast(h, f32)")._graph)
    x, w, noise = random(device, (48, 64), (96, 64), (48, 96))
    torch.library.opcheck(fused, ([x, w, noise > 0], spec))


def test_kernels_compile_while_the_graph_does(cpu, monkeypatch, tmp_path):
    with preheat.PackCapture(tmp_path / "model.pack") as capture, ThreadPoolExecutor() as threads:
        monkeypatch.setattr(_fx_pass, "_compiling", threads)
        with preheat.TorchReport():
            torch.compile(layer, backend=preheat.torch_backend)(*random(cpu, *SHAPES))
    assert capture.entries == 1


@pytest.mark.gpu
def test_a_pack_holds_a_models_kernels(cuda, tmp_path):
    def function(x, w, bias, r):
        return functional.linear(layer(x, w, bias, r) + 0.125, w.T)

    inputs = random(cuda, *SHAPES, requires_grad=True)
    with preheat.PackCapture(tmp_path / "model.pack") as capture, preheat.TorchReport() as report:
        check(function, torch.compile(function, backend=preheat.torch_backend), inputs)
    assert capture.entries == sum(bool(each.expression) for each in report.decisions) > 1
    torch.compiler.reset()
    preheat._torch_ops._load.cache_clear()
    with preheat.PackScope(tmp_path / "model.pack", "required"):
        check(function, torch.compile(function, backend=preheat.torch_backend), inputs)


@pytest.mark.gpu
def test_cuda_graphs(cuda):
    def function(x, w, bias, r):
        return functional.linear(layer(x, w, bias, r), w.T)

    counters.clear()
    candidate = torch.compile(function, backend=preheat.torch_backend, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):  # It warms up, records, and then replays.
        torch.compiler.cudagraph_mark_step_begin()
        inputs = random(cuda, *SHAPES, requires_grad=True)
        check(function, candidate, inputs)
    assert not counters["inductor"]["cudagraph_skips"]
    assert "cudaGraphLaunch" in kernels_of(candidate, *inputs)
