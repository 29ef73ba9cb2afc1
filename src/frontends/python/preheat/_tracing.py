"""Runs a function on symbolic inputs, and makes a graph of what it returns."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator

from . import _native
from ._errors import invalid
from ._graph import Value, cast, to_native


def _flatten(result: object) -> Iterator[_native.Value]:
    if isinstance(result, tuple | list):
        for item in result:
            yield from _flatten(item)
    else:
        if isinstance(result, Value) and result._dtype and (result._dtype == "float32" or result._operation != "cast"):
            result = cast(result, result._dtype)
        yield to_native(result)


def make_inputs(function: Callable[..., object]) -> dict[str, _native.Value]:
    """A parameter that has a default is not an input: it keeps that value, as a constant."""
    inputs = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.default is not parameter.empty:
            continue
        if parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
            raise invalid(f"a traced function's inputs must be named and positional, and '{name}' is not")
        inputs[name] = _native.Value.input(name)
    return inputs


def make_graph(inputs: dict[str, _native.Value], result: object) -> tuple[_native.Graph, bool]:
    """Returns the graph of what a traced function has returned, and whether that is a sequence."""
    return _native.Graph([*inputs.values()], [*_flatten(result)]), isinstance(result, tuple | list)


def trace(function: Callable[..., object]) -> tuple[_native.Graph, bool]:
    """Calls `function` on symbolic inputs, and returns what `make_graph` does."""
    inputs = make_inputs(function)
    return make_graph(inputs, function(*map(Value._of_input, inputs.values())))
