"""The values of a function that `fuse` traces. They follow PyTorch's tensors in their dtypes and in-place updates."""

from __future__ import annotations

import copy
import functools
import numbers
from collections.abc import Callable
from typing import Any, NoReturn

from . import _native
from ._errors import invalid
from ._spelling import dtype_name
from ._torch_functions import FUNCTIONS, METHODS, call_by_name

_HALVES = "float16", "bfloat16"
_REDUCTIONS = "sum", "amax"
_COMPARISONS = "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"


class Value:
    """An argument of a function that `fuse` traces, or something computed from those."""

    __array_ufunc__ = None  # NumPy then leaves `scalar * value` to our `__rmul__`, and likewise the other operators.

    def __init__(self, native: _native.Value) -> None:
        self._native = native
        self._input: Value | None = None  # The input that this is, or is a view of.
        self._is_operand = False  # For an input, whether a matmul has taken it.
        # The dtype that the function has asked for with `to`, if any. It spreads to what is computed from the value.
        self._dtype = ""
        self._operation = ""  # The function that has computed it.
        self._is_condition = False  # As a tensor it would be bool, which promotes nothing.
        self._overlaps: list[Value] = []  # The values that might share its memory, if they were tensors.
        self._is_stale = False  # One of those has been changed in place.

    @classmethod
    def _of_input(cls, native: _native.Value) -> Value:
        value = cls(native)
        value._input = value
        return value

    def __add__(self, other: Value | float) -> Value:
        return call("add", self, other)

    def __radd__(self, other: float) -> Value:
        return call("add", other, self)

    def __sub__(self, other: Value | float) -> Value:
        return call("subtract", self, other)

    def __rsub__(self, other: float) -> Value:
        return call("subtract", other, self)

    def __mul__(self, other: Value | float) -> Value:
        return call("multiply", self, other)

    def __rmul__(self, other: float) -> Value:
        return call("multiply", other, self)

    def __truediv__(self, other: Value | float) -> Value:
        return call("divide", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return call("divide", other, self)

    def __iadd__(self, other: Value | float) -> Value:
        return self._update(self + other)

    def __isub__(self, other: Value | float) -> Value:
        return self._update(self - other)

    def __imul__(self, other: Value | float) -> Value:
        return self._update(self * other)

    def __itruediv__(self, other: Value | float) -> Value:
        return self._update(self / other)

    def __ipow__(self, exponent: Value | float) -> Value:
        return self._update(self**exponent)

    def __invert__(self) -> Value:
        return self == 0

    def __and__(self, other: Value) -> Value:
        return _as_condition((self != 0) * (other != 0))

    def __iand__(self, other: Value) -> Value:
        return self._update(self & other)

    def __or__(self, other: Value) -> Value:
        return _as_condition(call("maximum", self != 0, other != 0))

    def __ior__(self, other: Value) -> Value:
        return self._update(self | other)

    def __matmul__(self, other: Value) -> Value:
        return call("matmul", self, other)

    def __neg__(self) -> Value:
        return call("negate", self)

    def __abs__(self) -> Value:
        return call("abs", self)

    def __pow__(self, exponent: Value | float) -> Value:
        return call("pow", self, exponent)

    def __rpow__(self, base: float) -> Value:
        return call("pow", base, self)

    def __lt__(self, other: Value | float) -> Value:
        return call("less", self, other)

    def __le__(self, other: Value | float) -> Value:
        return call("less_equal", self, other)

    def __gt__(self, other: Value | float) -> Value:
        return call("greater", self, other)

    def __ge__(self, other: Value | float) -> Value:
        return call("greater_equal", self, other)

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        return call("equal", self, other)

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return call("not_equal", self, other)

    def __bool__(self) -> NoReturn:
        raise invalid("a traced function cannot branch on its values; use where, minimum, maximum or clamp")

    __hash__ = object.__hash__

    @property
    def T(self) -> Value:
        """The value with its last two dimensions swapped."""
        swapped = call("transpose", self)
        self._share_memory([swapped])
        return swapped

    mT = T

    def sum(self, axis: int = -1, keepdim: bool = True, *, dim: int | None = None) -> Value:
        """Sums along one of the last two axes. Unlike a tensor's, it takes the last by default, and keeps it."""
        result: Value = FUNCTIONS["sum"](self, axis if dim is None else dim, keepdim)
        return result

    def amax(self, axis: int = -1, keepdim: bool = True, *, dim: int | None = None) -> Value:
        """Takes the largest value along an axis, as `sum` does. The result of either can only be an output."""
        result: Value = FUNCTIONS["amax"](self, axis if dim is None else dim, keepdim)
        return result

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Value, ...]:
        """Splits the value into two halves. As in PyTorch, the axis is the first unless `dim` says otherwise."""
        halves = call_all("chunk", self, chunks, dim)
        self._share_memory(halves)
        return tuple(halves)

    def to(self, dtype: object) -> Value:
        """Converts as a tensor's `to` does. `dtype` may also be another value, or its `dtype`."""
        if isinstance(dtype, Value):
            source = dtype._input
            if not dtype._dtype and source is not None and not source._is_operand and self._input is None:
                raise invalid("a traced function knows only the dtype of a matmul's operand; name the dtype")
            name = dtype._dtype
        else:
            name = dtype_name(dtype)
        if not name and self._operation in _REDUCTIONS:
            raise invalid(f"{self._operation} gives f32, and the operands' dtype is not known yet; name the dtype")
        if name in ("", "float32"):
            # The epilogue is in f32, so nothing is rounded. An earlier cast must only not stay the last operation.
            result = self * 1 if self._dtype not in ("", "float32") else copy.copy(self)
        else:
            result = cast(self, name)
        result._dtype, result._overlaps, result._is_condition = name, [], False
        # A tensor's `to` returns that very tensor if it has the dtype already.
        if name == self._dtype or (name in _HALVES and not self._dtype):
            self._share_memory([result])
        return result

    type_as = to

    @property
    def dtype(self) -> Value:
        """Stands for the value's dtype, which is not known yet, as an argument of `to`."""
        return self

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Has the methods of PyTorch's tensors that a fusion can compute."""
        if dtype := {"float": "float32", "half": "float16", "bfloat16": "bfloat16"}.get(name):
            return functools.partial(self.to, dtype)
        if name not in METHODS:
            raise AttributeError(f"a traced value has no `{name}`")
        return functools.partial(call_by_name, METHODS, name, self)

    @classmethod
    def __torch_function__(cls, function: Any, _: object, arguments: Any = (), named: Any = None) -> Any:
        """PyTorch calls this in place of any of its functions that is given a value."""
        named = dict(named or {})
        first, *rest = arguments or [named.pop("condition" if "condition" in named else "input", None)]
        first = first if isinstance(first, Value) else Value(to_native(first))
        return call_by_name(FUNCTIONS, function.__name__, first, *rest, **named)

    def _apply(self, function: str, *others: object) -> Value:
        return call(function, self, *others)

    def _overwrite(self, result: Value) -> Value:
        if self._input is not None:
            raise invalid("a fusion cannot change its inputs in place")
        return self._update(result)

    def _update(self, result: Value) -> Value:
        """Gives this object a new value, as `+=` does. If it is an input, the caller's array stays as it is."""
        for other in self._overlaps:
            other._is_stale = True
        self._native, self._operation, self._input = result._native, result._operation, None
        return self

    def _view(self) -> Value:
        """Returns the same value, as an object that may or may not share its memory, like a contiguous copy."""
        view = copy.copy(self)
        self._share_memory([view])
        return view

    def _share_memory(self, parts: list[Value]) -> None:
        """Notes that each of `parts` would be a view of this value. They do not overlap each other."""
        others = [self, *self._overlaps]
        for part in parts:
            part._overlaps = [*others]
        for other in others:
            other._overlaps.extend(parts)


def to_native(value: object) -> _native.Value:
    if isinstance(value, Value):
        if value._is_stale:
            raise invalid("a value is used after a view of it, or what it is a view of, was changed in place")
        return value._native
    if isinstance(value, numbers.Real):
        return _native.Value(float(value))
    raise invalid(
        f"a traced function has a value of the type {type(value).__name__}; it can use only its arguments and numbers"
    )


def _as_condition(value: Value) -> Value:
    value._is_condition = True
    return value


def _dtype_of_result(function: str, values: list[Value]) -> str:
    """Promotes the dtypes that were asked for, as PyTorch would. An empty name stands for that of the operands."""
    dtypes = {each._dtype for each in values[1 if function == "where" else 0 :] if not each._is_condition}
    if function.startswith("to_") or function in _COMPARISONS:
        return ""
    if "float32" in dtypes or dtypes >= {*_HALVES}:
        return "float32"
    return dtypes.pop() if len(dtypes) == 1 and dtypes < {*_HALVES} and function not in _REDUCTIONS else ""


def call_all(function: str, *arguments: object) -> list[Value]:
    results = [*map(Value, _native.call(function, [*map(to_native, arguments)]))]
    values = [each for each in arguments if isinstance(each, Value)]
    for result in results:
        result._input = values[0]._input if function in ("transpose", "chunk") else None
        result._dtype, result._operation = _dtype_of_result(function, values), function
        result._is_condition = function in _COMPARISONS
    for each in values if function == "matmul" else ():
        if each._input is not None:
            each._input._is_operand = True
    return results


def call(function: str, *arguments: object) -> Value:
    return call_all(function, *arguments)[0]


def cast(x: Value, dtype: object) -> Value:
    """Rounds to `dtype`, of any library or as a name such as "bf16". As an output, it has that dtype."""
    result = Value(_native.cast(to_native(x), dtype_name(dtype)))
    result._operation = "cast"
    return result
