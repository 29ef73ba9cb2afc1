"""A matmul and what follows it, as one kernel."""

from __future__ import annotations

import functools
import hashlib
import pickle
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Protocol, overload

from . import _native
from ._allocation import allocate, as_sequence
from ._calls import call, note_overwritten
from ._compiler import Compiler
from ._errors import invalid
from ._launchable import Launchable
from ._native import Artifact, FusionPlan
from ._tracing import trace
from ._tuner import Tuning

Executor = Literal["hopper", "collective", "portable"]


def _as_names(executors: Executor | Iterable[Executor]) -> list[str]:
    return [executors] if isinstance(executors, str) else list(executors)


class Fusion(Launchable):
    """A fused kernel, as `fuse` returns it. Call it with an array or a number for each of `inputs`. It pickles.

    `explain`, `compile` and `compile_all` also take inputs that are only described, such as "bf16[4096,4096]".
    """

    def __init__(self, graph: _native.Graph, gives_tuple: bool, options: tuple[Any, ...]) -> None:
        self._graph, self._gives_tuple, self._options = graph, gives_tuple, options
        self._native: _native.Fusion = _native.Fusion(graph, *options)
        self.inputs: tuple[str, ...] = tuple(graph.inputs)
        """The names of the arrays and numbers that a call passes, in order."""
        self.key: str = graph.key
        """A hash of what the fusion computes, which does not depend on the names of its inputs."""
        super().__init__(hashlib.sha256(pickle.dumps((self.key, self.inputs, options))).hexdigest())

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (str(self), self.inputs, self._gives_tuple, self._options)

    def __str__(self) -> str:
        return str(self._graph)

    def __repr__(self) -> str:
        return f"<Fusion of ({', '.join(self.inputs)}): {self}>"

    def __call__(self, /, *inputs: object, out: Any = None, stream: object = None, **named: object) -> Any:
        """Returns the outputs: `out`, or else new arrays in the library of the first array."""
        outputs = call(self, self._in_order(inputs, named), out, stream)
        return outputs if self._gives_tuple else outputs[0]

    def explain(self, /, *inputs: object, out: Any = None, **named: object) -> FusionPlan:
        """Asks every executor, and compiles nothing. Print it to see each answer."""
        return self._native.explain(self._in_order(inputs, named), as_sequence(out))

    def compile(self, /, *inputs: object, out: Any = None, **named: object) -> Artifact:
        """Compiles and returns the kernel that a call with these inputs would launch."""
        return self._native.compile(self._in_order(inputs, named), as_sequence(out))

    def compile_all(self, /, *inputs: object, **named: object) -> list[Artifact]:
        """Compiles every kernel that inputs of these dtypes and layouts can need, whatever their sizes."""
        return self._native.compile_all(self._in_order(inputs, named))

    def tune(
        self, /, *inputs: object, out: Any = None, stream: object = None, again: bool = False, **named: object
    ) -> Tuning[str]:
        """Times the schedules, or recalls the winner. From then on, calls with these sizes use it."""
        tuning = self._native.tune(self._in_order(inputs, named), as_sequence(out), stream, allocate, again)
        note_overwritten(out)
        return Tuning(tuning, [trial.name for trial in tuning.trials])

    def register_torch(self, name: str, *, numbers: Iterable[str] = ()) -> Callable[..., Any]:
        """Makes it the custom operator "namespace::name" of PyTorch. Its inputs are tensors, but for `numbers`."""
        from ._torch_library import define

        numbers = {numbers} if isinstance(numbers, str) else set(numbers)
        if unknown := numbers.difference(self.inputs):
            raise invalid(f"`numbers` has '{min(unknown)}', and the fusion's inputs are {', '.join(self.inputs)}")
        return define(name, self._define_for_torch(tuple(each in numbers for each in self.inputs)))

    def _define_for_torch(self, numbers: tuple[bool, ...]) -> Any:
        from ._for_torch import fusion_definition
        from ._torch_gradient import with_gradient

        return with_gradient(self._native, fusion_definition(self._native, self._graph, self._digest, numbers))

    def _in_order(self, inputs: tuple[object, ...], named: dict[str, object]) -> tuple[object, ...]:
        """Merges the positional and the named inputs, in the order of `self.inputs`."""
        if not named:
            return inputs
        rest = self.inputs[len(inputs) :]
        if named.keys() != set(rest):
            raise invalid(f"the fusion was given {', '.join(named)} by name, and expected {', '.join(rest) or 'none'}")
        return (*inputs, *(named[name] for name in rest))


def _restore(text: str, inputs: tuple[str, ...], gives_tuple: bool, options: tuple[Any, ...]) -> Fusion:
    """Unpickles a fusion. Stored pickles name this function, so it must keep its name and its parameters."""
    return Fusion(_native.Graph.parse(text, inputs), gives_tuple, options)


def _make_fusion(options: tuple[Any, ...], graph: _native.Graph, gives_tuple: bool) -> Fusion:
    if taken := {"out", "stream", "again"}.intersection(graph.inputs):
        raise invalid(f"an input cannot be named '{min(taken)}', which is a keyword of the fusion's calls")
    return Fusion(graph, gives_tuple, options)


class _Module(Protocol):
    """Stands for `torch.nn.Module` in annotations."""

    def named_buffers(self) -> Any: ...


@overload
def fuse(function: _Module, /, **options: Any) -> Any: ...


@overload
def fuse(
    function: Callable[..., object] | str,
    /,
    *,
    inputs: Sequence[str] = (),
    arch: str = "",
    enable: Executor | Iterable[Executor] = (),
    disable: Executor | Iterable[Executor] = (),
    force: Executor | None = None,
    schedule: str = "",
    fast_accumulation: bool = False,
    compile_in_background: bool = False,
    compiler: Compiler | None = None,
) -> Fusion: ...


def fuse(  # type: ignore[misc]  # The first overload does not repeat the options.
    function: Callable[..., object] | str | _Module,
    /,
    *,
    inputs: Sequence[str] = (),
    arch: str = "",
    enable: Executor | Iterable[Executor] = (),
    disable: Executor | Iterable[Executor] = (),
    force: Executor | None = None,
    schedule: str = "",
    fast_accumulation: bool = False,
    compile_in_background: bool = False,
    compiler: Compiler | None = None,
) -> Any:
    """Traces a function, or reads an expression: `fuse(lambda x, w, bias: preheat.silu(x @ w.T + bias))`.

    An expression's inputs are its names in the order that they appear, unless `inputs` lists them. For a module of
    PyTorch it returns another module, which shares that one's parameters.
    """
    executors = _as_names(enable), _as_names(disable), force
    options = arch, *executors, schedule, fast_accumulation, compiler, compile_in_background
    if isinstance(function, str):
        graph = _native.Graph.parse(function, inputs)
        return _make_fusion(options, graph, graph.output_count > 1)
    if not callable(function) or inputs:
        raise invalid(f"fuse takes a function, or an expression and its inputs, and was given {function!r}")
    if (torch := sys.modules.get("torch")) and isinstance(function, torch.nn.Module):
        from ._torch_module import FusedModule

        return FusedModule(function, functools.partial(_make_fusion, options))
    return _make_fusion(options, *trace(function))
