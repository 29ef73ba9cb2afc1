"""The pass that the back end adds to Inductor. It replaces each matmul that is worth it with a fusion."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch._inductor import custom_graph_pass
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, Node

from . import _fx_nodes as fx
from . import _native
from ._errors import InvalidArgumentError
from ._fusion import Fusion, fuse
from ._fx_gain import gain_of
from ._fx_nodes import aten, value
from ._fx_regions import Input, Region, UnfusableError, operands_of
from ._torch_ops import fused, make_spec
from ._torch_report import TorchDecision, open_reports

# Kernels compile here while Inductor works on the rest of the graph. A launch waits for its own kernel, and reports
# that kernel's error if there is one, so nobody needs these threads' results.
_compiling = ThreadPoolExecutor(32, "preheat")


def target_of(device: Any) -> str | None:
    """Returns the architecture of a device, or None if it is not NVIDIA's GPU."""
    if device.type != "cuda" or torch.version.hip:
        return None
    return "sm_{}{}".format(*torch.cuda.get_device_capability(device))


class FusionPass(CustomGraphPass):  # type: ignore[misc]
    """`after` is a pass of the user's own that has the same hook, and runs first."""

    def __init__(self, after: Any) -> None:
        self._after = after

    def __call__(self, graph: Graph) -> None:
        if self._after:
            self._after(graph)
        _Rewriter(graph).run()

    def uuid(self) -> object:
        """Inductor caches the compiled graph under this, and does not cache it if this is None."""
        theirs = self._after.uuid() if isinstance(self._after, CustomGraphPass) else None
        if open_reports or (self._after and theirs is None):
            return None
        sources = sorted(map(str, Path(__file__).parent.glob("_fx_*.py")))
        return get_hash_for_files(tuple(sources), _native.version), theirs


def with_fusion_pass(theirs: Any) -> Any:
    """Returns the value for a hook of Inductor's that runs what the user has put there, and then our pass."""
    if theirs and hasattr(custom_graph_pass, "get_custom_graph_passes"):  # Newer releases take a list.
        return [*custom_graph_pass.get_custom_graph_passes(theirs), FusionPass(None)]
    return FusionPass(theirs)


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._backward = any(node.name.startswith("tangents") for node in graph.find_nodes(op="placeholder"))
        is_training = self._backward or any(n.name.startswith("primals") for n in graph.find_nodes(op="placeholder"))
        self._must_be_exact = fx.sources_of_compared_extremes(graph, is_training)
        self._mutations = [node for node in graph.nodes if _mutates(node)]
        self._matmuls = [node for node in graph.nodes if fx.operator_of(node) in fx.MATMULS | fx.OTHER_MATMULS]
        self._fake_mode: Any = value(self._matmuls[0]).fake_mode if self._matmuls else None
        self._started: set[object] = set()

    def run(self) -> None:
        while self._matmuls:
            matmul = self._matmuls.pop(0)
            try:
                region, fusion = self._choose(matmul)
            except UnfusableError as error:
                self._report(matmul, reason=str(error))
                continue
            for each in region.matmuls:
                self._report(each, expression=str(fusion))
            self._matmuls = [each for each in self._matmuls if each not in region.matmuls]
            self._replace(region, fusion)

    def _choose(self, matmul: Node) -> tuple[Region, Fusion]:
        """Returns the region that gains most among those that an executor takes, and starts to compile its kernel."""
        target = target_of(value(matmul).device)
        if target is None:
            raise UnfusableError("it is not on NVIDIA's GPU")
        if fx.operator_of(matmul) in fx.OTHER_MATMULS or len(matmul.args) != 2 + (fx.operator_of(matmul) is aten.addmm):
            raise UnfusableError(f"the back end does not take {matmul.target}")
        if any(fx.example_size(size) is None for operand in operands_of(matmul) for size in value(operand).shape):
            raise UnfusableError("a size depends on a tensor's data")
        if value(matmul).dtype not in (torch.float16, torch.bfloat16):
            raise UnfusableError("a fusion's operands are f16 or bf16")
        if matmul in self._must_be_exact:
            raise UnfusableError("its result leads to a maximum or a minimum that may be searched for, bit for bit")
        alone = [*Region([matmul]).stages()]
        stages = [*alone, *self._paired_stages(matmul)]
        candidates = [each for each in stages if gain_of(each) > 0 and self._can_replace(each)]
        refusal = ""
        # The sort is stable, so of two regions that gain as much, the smaller comes first.
        for region in sorted(candidates, key=gain_of, reverse=True):
            try:
                return region, self._fusion_for(region, target)
            except UnfusableError as error:
                refusal = refusal or str(error)
        finding = (
            "fusing the work after it would save nothing" if len(alone) > 1 else "there is nothing to fuse it with"
        )
        raise UnfusableError(refusal or "; ".join(filter(None, [finding, alone[0].obstacle])))

    def _paired_stages(self, matmul: Node) -> Iterator[Region]:
        """Yields the regions in which a later matmul shares the first operand, as in a gated layer."""
        a, b = operands_of(matmul)
        for other in self._matmuls:
            if other.target is not matmul.target or not fx.same_value(a, operands_of(other)[0]):
                continue
            if other in self._must_be_exact:
                continue
            if fx.same_shape(value(b).shape, value(operands_of(other)[1]).shape):
                try:
                    yield from Region([matmul, other]).stages()
                except UnfusableError:
                    continue

    def _can_replace(self, region: Region) -> bool:
        # The fusion reads its inputs at another moment than the nodes did, so nothing may write to memory in between.
        computed = [*region.members, *(node for node in region.others if node not in region.loads)]
        first, last = min(computed), max(computed)
        return region.is_replaceable() and not any(first < node < last for node in self._mutations)

    def _fusion_for(self, region: Region, target: str) -> Fusion:
        names = tuple(each.name for each in region.inputs)
        described = tuple(map(_describe, region.inputs))
        try:
            fusion = _parse(region.expression(), names, target)
            plan = fusion.explain(*described)
        except InvalidArgumentError as error:
            raise UnfusableError(str(error)) from error
        if plan.executor is None:
            raise UnfusableError(f"no executor takes it; hopper says: {plan.reasons['hopper']}")
        if plan.executor == "portable":
            raise UnfusableError(f"`portable` is slower than cuBLAS, and hopper says: {plan.reasons['hopper']}")
        if (fusion.key, described) not in self._started:
            self._started.add((fusion.key, described))
            # The other thread has no context to learn the GPU's size from, so it is told the schedule.
            scheduled = fuse(str(fusion), inputs=names, arch=target, schedule=plan.schedule)
            _compiling.submit(scheduled.compile, *described)
        return fusion

    def _replace(self, region: Region, fusion: Fusion) -> None:
        graph, stores = self._graph, region.stores()
        with graph.inserting_before(region.position().next):
            tensors = [self._prepare(each, region) for each in region.inputs]
            spec = make_spec(fusion._graph)
            call = self._call(fused, tensors, spec)
            # Without this, Inductor is free to give the inputs other layouts than those that were explained.
            call.meta["eager_input_vals"] = ([*map(value, tensors)], spec), {}
            outputs = [self._call(operator.getitem, call, index) for index in range(len(stores))]
        for output, nodes in zip(outputs, stores.values(), strict=True):
            for node in nodes:
                sizes = region.members[node].sizes
                with graph.inserting_before(min(region.outside_users(node))):
                    reshaped = output if sizes is None else self._call(aten.reshape.default, output, sizes)
                for user in region.outside_users(node):
                    user.replace_input_with(node, reshaped)
        # What is dead must go now, or it would count as a user when the next matmul is looked at.
        for node in sorted(region.members, reverse=True):
            self._erase_if_unused(node)

    def _erase_if_unused(self, node: Node) -> None:
        if node.users or node._erased or node.op != "call_function" or node in self._matmuls or _mutates(node):
            return
        operands = node.all_input_nodes
        self._graph.erase_node(node)
        for operand in operands:
            if fx.formula_of(operand) or operand.target in fx.RESHAPES:
                self._erase_if_unused(operand)

    def _prepare(self, each: Input, region: Region) -> Node:
        shape = value(each.node).shape
        if each.transposed:
            return self._call(aten.permute.default, each.node, fx.swap_last_two(range(len(shape))))
        if fx.same_shape(shape, each.shape):
            return each.node
        if len(each.shape) == 1:
            return self._call(aten.reshape.default, each.node, [-1])
        # The rows are those of the matmul's first operand.
        a = operands_of(region.matmuls[0])[0]
        rows = [self._size(a, axis) for axis in range(len(each.shape) - 1)]
        return self._call(aten.reshape.default, each.node, [*rows, self._size(each.node, len(shape) - 1)])

    def _size(self, node: Node, axis: int) -> Any:
        size = value(node).shape[axis]
        return size if isinstance(size, int) else self._call(aten.sym_size.int, node, axis)

    def _call(self, target: Any, *arguments: Any) -> Node:
        """Adds a node, with the fake value that Inductor and the rest of this pass go by."""
        node = self._graph.call_function(target, arguments)
        with self._fake_mode:
            node.meta["val"] = target(*torch.fx.map_arg(arguments, value))
        return node

    def _report(self, matmul: Node, expression: str = "", reason: str = "") -> None:
        if not open_reports:
            return
        stack = matmul.meta.get("fwd_nn_module_stack") or matmul.meta.get("nn_module_stack") or {}
        module = _module_name([*stack.values()][-1][0]) if stack else ""
        skipped = fx.operator_of(matmul) in (aten.addmm, aten.baddbmm)
        a, b = map(value, matmul.args[skipped:][:2])
        operands = f"{str(a.dtype).removeprefix('torch.')}{[*a.shape]} @ {[*b.shape]}"
        for report in open_reports:
            report.decisions.append(TorchDecision(module, operands, self._backward, expression, reason))


@functools.lru_cache(256)
def _parse(expression: str, names: Sequence[str], target: str) -> Fusion:
    return fuse(expression, inputs=names, arch=target)


def _describe(each: Input) -> str:
    dtype = fx.FLOATS.get(value(each.node).dtype, "bool")
    return f"{dtype}{[*map(fx.example_size, each.shape)]}"


def _mutates(node: Node) -> bool:
    return bool(getattr(getattr(node.target, "_schema", None), "is_mutable", False))


def _module_name(path: str) -> str:
    """Turns Dynamo's "L['self']._modules['layers']._modules['0']" into "layers.0"."""
    dotted = re.sub(r"(?:\._modules)?\['?(\w+)'?\]", r".\1", path)
    # Dynamo calls the compiled module "self", or "fn" if it is one of PyTorch's own.
    return re.sub(r"^[LG]\.((self|fn)(\.|$))?", "", dotted)
