"""PyTorch's functions and the methods of its tensors, in terms of a graph's own operations.

They are found by name, so this module never imports PyTorch. Each takes the arguments that PyTorch's does, and its
first is always a `Value`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from ._errors import invalid

Function = Callable[..., Any]


def _own(name: str) -> Function:
    return lambda x: x._apply(name)


def _infix(name: str) -> Function:
    return lambda x, other: getattr(operator, name)(x, other)


def _activation(compute: Function) -> Function:
    """Adds the parameter `inplace`, which modules such as `nn.ReLU` always pass."""

    def apply(x: Any, *arguments: Any, inplace: bool = False, **named: Any) -> Any:
        result = compute(x, *arguments, **named)
        return x._overwrite(result) if inplace else result

    return apply


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else factor * x


def _addmm(x: Any, mat1: Any, mat2: Any, *, beta: float = 1, alpha: float = 1) -> Any:
    product = _scaled(mat1 @ mat2, alpha)
    return product if beta == 0 else product + _scaled(x, beta)


def _linear(x: Any, weight: Any, bias: Any = None) -> Any:
    return x @ weight.T if bias is None else x @ weight.T + bias


def _transpose(x: Any, dim0: int, dim1: int) -> Any:
    if {dim0, dim1} != {-1, -2}:
        raise invalid(
            f"a fusion can swap only the dimensions -2 and -1, not {dim0} and {dim1}; a value has no rank yet"
        )
    return x.T


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else x._apply("maximum", min)
    return x if max is None else x._apply("minimum", max)


def _hardtanh(x: Any, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    """Unlike `clamp`, this has a gradient of 0 at its bounds."""
    return _select(x <= min_val, min_val, _select(x >= max_val, max_val, x))


def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate not in ("none", "tanh"):
        raise invalid(f"gelu's `approximate` is {approximate!r}; expected 'none' or 'tanh'")
    return x._apply("gelu" if approximate == "none" else "gelu_tanh")


def _select(condition: Any, x: Any, y: Any) -> Any:
    return condition._apply("where", x, y)


def _elu(x: Any, alpha: float = 1.0) -> Any:
    # The bound keeps the branch that is not taken finite, so that its gradient is not a NaN.
    return _select(x > 0, x, _scaled(_clamp(x, max=0)._apply("exp") - 1, alpha))


def _softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    scaled = _scaled(x, beta)
    power = _clamp(scaled, max=threshold)._apply("exp")
    # Adding 1 would round a small power away, and log(1 + p) is then as good as p.
    smooth = _select(scaled < -8, power, (power + 1)._apply("log"))
    return _select(scaled > threshold, x, _scaled(smooth, 1 / beta))


def _glu(x: Any, dim: int = -1) -> Any:
    values, gate = x.chunk(2, dim)
    return values * gate._apply("sigmoid")


def _dropout(x: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if training and p != 0:
        raise invalid("a fusion has no random numbers, so it takes dropout only in eval mode or with p=0")
    return x


def _reduction(name: str) -> Function:
    def apply(x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
        if not isinstance(dim, int) or not keepdim:
            raise invalid(f"a fusion takes torch.{name} along one `dim`, and with keepdim=True")
        return x._apply(name, dim)

    return apply


def _masked_fill(x: Any, mask: Any, value: Any) -> Any:
    return _select(mask, value, x)


FUNCTIONS: dict[str, Function] = {
    **{name: _own(name) for name in ("abs", "exp", "log", "sqrt", "rsqrt", "erf", "tanh", "sigmoid")},
    "minimum": lambda x, other: x._apply("minimum", other),
    "maximum": lambda x, other: x._apply("maximum", other),
    **{name: _infix(name) for name in ("lt", "le", "gt", "ge", "eq", "ne", "mul")},
    **dict.fromkeys(("matmul", "mm", "bmm"), operator.matmul),
    "add": lambda x, other, *, alpha=1: x + _scaled(other, alpha),
    "sub": lambda x, other, *, alpha=1: x - _scaled(other, alpha),
    "neg": operator.neg,
    "div": lambda x, other: x / other,
    "pow": lambda x, exponent: x**exponent,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "clamp": _clamp,
    "clip": _clamp,
    "clamp_min": lambda x, min: _clamp(x, min=min),
    "clamp_max": lambda x, max: _clamp(x, max=max),
    "masked_fill": _masked_fill,
    "addmm": _addmm,
    "baddbmm": _addmm,
    "linear": _linear,
    "t": lambda x: x.T,
    "transpose": _transpose,
    "chunk": lambda x, chunks, dim=0: x.chunk(chunks, dim),
    "sum": _reduction("sum"),
    "amax": _reduction("amax"),
    "relu": _activation(_own("relu")),
    "silu": _activation(_own("silu")),
    "gelu": _gelu,
    "glu": _glu,
    "leaky_relu": _activation(lambda x, negative_slope=0.01: _select(x > 0, x, x * negative_slope)),
    "hardtanh": _activation(_hardtanh),
    "relu6": _activation(lambda x: _hardtanh(x, 0, 6)),
    "hardsigmoid": _activation(lambda x: _hardtanh(x + 3, 0, 6) * (1 / 6)),
    "hardswish": _activation(lambda x: x * _hardtanh(x + 3, 0, 6) * (1 / 6)),
    "elu": _activation(_elu),
    "softplus": _softplus,
    "mish": _activation(lambda x: x * _softplus(x)._apply("tanh")),
    "exp2": lambda x: (x * math.log(2))._apply("exp"),
    "dropout": _dropout,
    "contiguous": lambda x: x._view(),
    "where": lambda condition, input, other: _select(condition, input, other),
}
# A tensor's own `where` has its condition second.
METHODS = FUNCTIONS | {"where": lambda x, condition, other: _select(condition, x, other)}


def call_by_name(table: dict[str, Function], name: str, *arguments: Any, **named: Any) -> Any:
    if name not in table:
        raise invalid(f"a fusion cannot compute PyTorch's `{name}`; it has {', '.join(sorted(table))}")
    try:
        return table[name](*arguments, **named)
    except TypeError as error:
        raise invalid(f"a fusion cannot compute `{name}` with these arguments: {error}") from error
