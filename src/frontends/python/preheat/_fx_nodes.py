"""What the nodes of Inductor's graphs mean: their shapes, their formulas, and what Inductor would do with them.

Sizes may be symbols. Nothing here adds a guard, so the back end never causes a recompile.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch._inductor import inductor_prims
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten, prims = torch.ops.aten, torch.ops.prims

FLOATS = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
MATMULS = {aten.mm, aten.addmm, aten.bmm}
OTHER_MATMULS = {aten.baddbmm, aten._int_mm, aten._scaled_mm, aten._grouped_mm}
RESHAPES = {aten.view.default, aten.reshape.default, aten._unsafe_view.default}

COMPARISONS = {aten.lt: "<", aten.le: "<=", aten.gt: ">", aten.ge: ">=", aten.eq: "==", aten.ne: "!="}
# The result of each of these may be one of its operand's elements, which its gradient finds by comparing.
_EXTREMES = {aten.amax, aten.amin, aten.aminmax, aten.max, aten.min, aten.median, aten.nanmedian}
_EXTREMES |= {aten.scatter_reduce, aten.index_reduce, aten.segment_reduce}
# Inductor has decomposed the other elementwise operators into these.
_FORMULAS = {
    aten.add: "{0} + {1}",
    aten.sub: "{0} - {1}",
    aten.mul: "{0} * {1}",
    aten.div: "{0} / {1}",
    aten.neg: "-{0}",
    aten.reciprocal: "1 / {0}",
    aten.pow: "pow({0}, {1})",
    aten.minimum: "minimum({0}, {1})",
    aten.maximum: "maximum({0}, {1})",
    aten.clamp_min: "maximum({0}, {1})",
    aten.clamp_max: "minimum({0}, {1})",
    aten.where: "where({0}, {1}, {2})",
    aten.clone: "{0}",
    aten.expand: "{0}",
    # Like Inductor, a fusion keeps f32 between operations, and rounds only what it stores.
    prims.convert_element_type: "{0}",
} | {
    getattr(aten, name): name + "({0})"
    for name in ("abs", "exp", "log", "sqrt", "rsqrt", "erf", "tanh", "sigmoid", "relu", "silu")
}
_POWERS = {1: "{0}", 2: "{0} * {0}", 3: "{0} * {0} * {0}", 0.5: "sqrt({0})", -0.5: "rsqrt({0})", -1: "1 / {0}"}
_LOGIC = {aten.logical_not: "{0} == 0", aten.logical_and: "({0} != 0) * ({1} != 0)", aten.bitwise_and: "{0} * {1}"}
# Inductor generates code for these too, though they have no tag that says so.
_ALSO_GENERATED = {prims.convert_element_type, aten.cat, aten.sum, aten.mean, aten.var_mean, aten.amax, aten.amin}
_ALSO_GENERATED |= {aten.full, inductor_prims.random.overloadpacket}


def value(node: Node) -> Any:
    """Returns the fake tensor that stands for the node's result."""
    return node.meta.get("val")


def operator_of(node: object) -> Any:
    """Returns the node's operator without its overload, such as `aten.add`, or None."""
    return getattr(node.target, "overloadpacket", None) if isinstance(node, Node) else None


def name_of(node: Node) -> str:
    name: str = getattr(operator_of(node) or node.target, "__name__", "")
    return "the graph's outputs" if node.op == "output" else "another fusion" if name == "fused" else name


def same(a: Any, b: Any) -> bool:
    """Returns whether two sizes are equal for every input of the graph."""
    return bool(statically_known_true(a == b))


def same_shape(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def example_size(size: Any) -> int | None:
    """Returns the size that the graph was traced with, or None for one that depends on a tensor's data."""
    hint: int | None = size if isinstance(size, int) else size.node.hint
    return hint


def example_bytes(node: Node) -> int:
    return math.prod(example_size(size) or 0 for size in value(node).shape) * int(value(node).dtype.itemsize)


def is_contiguous(shape: Sequence[Any], strides: Sequence[Any]) -> bool:
    return all(same(size, 1) or same(strides[i], math.prod(shape[i + 1 :])) for i, size in enumerate(shape))


def swap_last_two(items: Sequence[Any]) -> list[Any]:
    return [*items[:-2], items[-1], items[-2]]


def is_transpose(node: Node) -> bool:
    rank = value(node).dim()
    return operator_of(node) is aten.permute and [*node.args[1]] == swap_last_two(range(rank))


def same_value(a: Node, b: Node) -> bool:
    """Returns whether two nodes are equal reshapes or casts of one tensor. Graphs for inference repeat those."""
    if a is b or a.target is not b.target or a.args[1:] != b.args[1:]:
        return a is b
    return (a.target in RESHAPES or operator_of(a) is prims.convert_element_type) and same_value(a.args[0], b.args[0])


def constant_of(node: Node) -> float | None:
    """Returns the number that a tensor is filled with, if it is known."""
    if operator_of(node) is aten.full and isinstance(node.args[1], int | float):
        with torch.utils._python_dispatch._disable_current_modes():
            return float(torch.tensor(node.args[1], dtype=value(node).dtype, device="cpu"))
    return None


def _sigmoid_argument(node: object) -> Any:
    """Returns x if the node is `exp(-x) + 1`, to which `silu` and its gradient are decomposed, and otherwise None."""
    for expected, rest in (aten.add, (1,)), (aten.exp, ()), (aten.neg, ()):
        if not isinstance(node, Node) or operator_of(node) is not expected or node.args[1:] != rest or node.kwargs:
            return None
        node = node.args[0]
    return node


def _arithmetic(node: Node) -> tuple[str, Sequence[Any]] | None:
    op, args = operator_of(node), node.args
    if node.kwargs.keys() - {"alpha", "memory_format"} or op not in _FORMULAS:
        return None
    if "alpha" in node.kwargs:
        return _FORMULAS[op] + " * {2}", [*args, node.kwargs["alpha"]]
    if op is aten.pow and isinstance(args[1], int | float) and args[1] in _POWERS:
        return _POWERS[args[1]], args[:1]
    if op in (aten.reciprocal, aten.div) and (x := _sigmoid_argument(args[-1])) is not None:
        return ("sigmoid({0})", [x]) if op is aten.reciprocal else ("{0} * sigmoid({1})", [args[0], x])
    return _FORMULAS[op], args[: _FORMULAS[op].count("{")]


def formula_of(node: Node) -> tuple[str, Sequence[Any]] | None:
    """Returns an elementwise node's formula and its operands, or None if a fusion has no way to compute it."""
    op, dtype = operator_of(node), getattr(value(node), "dtype", None)
    if op in COMPARISONS:
        # Rounding decides a comparison, so it sees the values that it would see in eager mode.
        dtypes = {value(x).dtype for x in node.all_input_nodes if torch.is_tensor(value(x))}
        if len(dtypes) != 1 or not dtypes <= FLOATS.keys():
            return None
        side = "{%d}" if torch.float32 in dtypes else f"cast({{%d}}, {FLOATS[dtypes.pop()]})"
        return f"{side % 0} {COMPARISONS[op]} {side % 1}", node.args
    if dtype is torch.bool:
        return (_LOGIC[op], node.args) if op in _LOGIC else None
    found = _arithmetic(node) if dtype in FLOATS else None
    if found and dtype is not torch.float32 and torch._inductor.config.emulate_precision_casts:
        return f"cast({found[0]}, {FLOATS[dtype]})", found[1]
    return found


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    return node.target in RESHAPES or bool(getattr(node.target, "is_view", False))


def is_generated(node: Node) -> bool:
    """Returns whether Inductor computes the node in a kernel of its own making, together with its neighbours."""
    return torch.Tag.pointwise in getattr(node.target, "tags", ()) or operator_of(node) in _ALSO_GENERATED


def readers(user: Node) -> Iterator[Node]:
    """Yields `user`, or if that is only a view, the nodes that read memory through it."""
    if _is_view(user):
        for each in user.users:
            yield from readers(each)
    else:
        yield user


def is_in_memory(node: Node) -> bool:
    """Returns whether Inductor writes the node's result to memory, whatever a fusion does."""
    if _is_view(node):
        return is_in_memory(node.args[0])
    return not is_generated(node) or not all(is_generated(reader) for user in node.users for reader in readers(user))


def _reach(starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """Returns the nodes that `starts` lead to, without going on through a matmul."""
    found: set[Node] = set()
    waiting = [*starts]
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += [each for each in new if operator_of(each) not in MATMULS | OTHER_MATMULS]
    return found


def sources_of_compared_extremes(graph: Graph, is_training: bool) -> set[Node]:
    """Returns the nodes that lead to a maximum or a minimum which is then compared, as its gradient does.

    The comparison looks for the element that equals it, in values that Inductor computes again from the rounded
    product. It would find none if a fusion had computed the extreme, or its operand, with other roundings.
    """

    def is_compared(node: Node) -> bool:
        return is_training or any(operator_of(each) in COMPARISONS for each in _reach([node], lambda n: n.users))

    extremes = [node for node in graph.nodes if operator_of(node) in _EXTREMES and is_compared(node)]
    return _reach(extremes, lambda node: node.all_input_nodes)
