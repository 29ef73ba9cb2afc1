"""Estimates what fusing a region would gain over cuBLAS and Inductor's own kernels.

The matmul itself is taken to be as fast as cuBLAS's. Costs are in the bytes that a memory-bound kernel would move in
the same time. The constants are fitted to the kernels of Llama's and BERT's layers on Hopper GPUs.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from torch.fx import Node

from . import _fx_nodes as fx
from ._fx_regions import Region, operands_of

LAUNCH = 5e6  # One more kernel takes about 2 us, even in a CUDA graph.
# An epilogue's stores mostly overlap with the matmul. It waits for its loads, so those cost what they do elsewhere.
STORE = 0.4
# The buffers for more whole tensors than this take shared memory from the main loop, which doubles their cost.
CHEAP_LOADS = 2
# These two are for each element. The next tile's matmul hides only part of the arithmetic, whereas Inductor's kernel
# does all of it while it waits for memory.
INSTRUCTION = 0.05
REDUCTION = 1.7
CHEAP_INSTRUCTIONS = 25  # No part of those beyond is hidden, so they cost twice as much.
_INSTRUCTIONS = {"pow": 70, "log": 20, "tanh": 13, "erf": 12, "/": 5, "silu": 5, "exp": 4, "sigmoid": 4}
# With so few rows and so deep a product, cuBLAS splits K and adds the parts up in a second kernel. A fusion needs none.
FEW_ROWS, DEEP = 64, 2048


def gain_of(region: Region) -> float:
    """Returns the cost that is saved, which is negative if Inductor would do better."""
    # Inductor would do all the elementwise work and reductions in one more kernel, which reads the products back.
    read_back = [matmul for matmul in region.matmuls if any(_are_generated(matmul.users))]
    gain = sum(map(_cost_in_cublas, region.matmuls)) + sum(map(fx.example_bytes, read_back))
    gain += LAUNCH * bool(read_back) - LAUNCH - _cost_of_arithmetic(region)

    products = {region.members[matmul].name for matmul in region.matmuls}
    kernel_remains = False
    for name, nodes in region.stores().items():
        size = fx.example_bytes(nodes[0])
        generated = _are_generated(user for node in nodes for user in region.outside_users(node))
        gain -= STORE * size
        if any(generated):
            gain -= size
            kernel_remains = True
        if name not in products and not all(generated):
            gain += size  # Inductor's kernel would have written it too.
    gain += sum(_gain_of_load(region, load, kernel_remains) for load in region.loads) - LAUNCH * kernel_remains
    gain -= sum([fx.example_bytes(load) for load in region.loads if region.is_whole(load)][CHEAP_LOADS:])
    return round(gain, 1)


def _are_generated(users: Iterable[Node]) -> list[bool]:
    """Says for each node that reads memory through these users whether it is in a kernel of Inductor's making."""
    return [fx.is_generated(reader) for user in users for reader in fx.readers(user)]


def _cost_in_cublas(matmul: Node) -> float:
    *batch, rows, depth = (fx.example_size(size) or 0 for size in fx.value(operands_of(matmul)[0]).shape)
    splits = not batch and rows <= FEW_ROWS and depth >= DEEP
    return LAUNCH * (2 if splits else 1) + STORE * fx.example_bytes(matmul)


def _cost_of_arithmetic(region: Region) -> float:
    operations = re.findall(
        r"\w+(?=\()|(?<= )[-+*/<>=!]=?(?= )", " ".join(s.split("=", 1)[1] for s in region.statements)
    )
    # cuBLAS adds a bias as fast as a fusion does.
    free = sum(fx.operator_of(matmul) is fx.aten.addmm for matmul in region.matmuls)
    instructions = sum(_INSTRUCTIONS.get(each, 1) for each in operations) - free
    instructions += max(instructions - CHEAP_INSTRUCTIONS, 0)
    reductions = sum(member.is_reduction for member in region.members.values())
    elements = math.prod(fx.example_size(size) or 0 for size in region.shape)
    # A second kernel finishes the reductions.
    return elements * (INSTRUCTION * instructions + REDUCTION * reductions) + LAUNCH * bool(reductions)


def _gain_of_load(region: Region, load: Node, kernel_remains: bool) -> float:
    size = fx.example_bytes(load)
    if not fx.is_in_memory(load):
        return -2 * size - LAUNCH  # It has to be written for the epilogue's sake.
    if fx.is_generated(load) and load > region.matmuls[0]:
        return (
            -math.inf
        )  # Inductor computes it where it is used, as it does a dropout's mask, and at little cost there.
    return -size if kernel_remains and _is_read_later(region, load) else 0


def _is_read_later(region: Region, node: Node) -> bool:
    """Returns whether Inductor's kernel after the fusion still reads a node, perhaps to compute another again."""
    return any(
        _is_read_later(region, user)
        if user in region.others or user.target in fx.RESHAPES
        else fx.is_generated(user) and user > region.matmuls[0]
        for user in region.outside_users(node)
    )
