"""The custom operator of PyTorch that runs any fusion, which is how a fusion stands in a compiled graph.

Its `spec` argument states the whole fusion, so a graph from Inductor's cache runs in a process that never traced it.
"""

from __future__ import annotations

import functools
import json
from typing import Any

import torch

from . import _native
from ._allocation import allocate
from ._for_torch import _symbolic
from ._fusion import fuse


def make_spec(graph: _native.Graph) -> str:
    return json.dumps({"expression": str(graph), "inputs": graph.inputs})


@functools.cache
def _load(spec: str) -> _native.Fusion:
    """Returns the fusion that a spec states. It is never dropped, because a CUDA graph may hold one of its launches."""
    fields = json.loads(spec)
    fusion: _native.Fusion = fuse(fields["expression"], inputs=fields["inputs"])._native
    return fusion


def _run(tensors: list[Any], spec: str) -> list[Any]:
    return [*_load(spec).run(tuple(x.detach() if x.requires_grad else x for x in tensors), None, None, allocate)]


def _fake(tensors: list[Any], spec: str) -> list[Any]:
    types = _symbolic(_load(spec), tensors)
    return [tensors[0].new_empty(shape, dtype=getattr(torch, dtype, torch.uint8)) for dtype, shape in types]


# `torch.library.custom_op` would add several microseconds of Python to each call.
_library = torch.library.Library("preheat", "FRAGMENT")
_library.define("fused(Tensor[] tensors, str spec) -> Tensor[]", tags=[torch.Tag.pt2_compliant_tag])
_library.impl("fused", _run, "CompositeExplicitAutograd")
torch.library.register_fake("preheat::fused", _fake, lib=_library)
fused = torch.ops.preheat.fused.default
