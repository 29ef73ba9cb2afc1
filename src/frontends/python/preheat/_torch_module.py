"""`fuse` of a `torch.nn.Module`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import _native
from ._errors import invalid
from ._graph import Value
from ._tracing import make_graph, make_inputs

_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"


class _Tracer:
    """Runs a module on symbolic inputs. Each parameter and buffer that it reads becomes one more."""

    def __init__(self, module: Any) -> None:
        self.inputs = make_inputs(module.forward)
        self.arguments = [*self.inputs]
        self.paths: list[tuple[str, ...]] = []  # The attributes that lead from the module to each of those tensors.
        self.result = self._stand_in(module, ())(*map(Value._of_input, self.inputs.values()))

    def _stand_in(self, module: Any, path: tuple[str, ...]) -> Any:
        """Returns a copy whose tensors are values. The user's module is not touched, as another thread may be in it."""
        if any(getattr(module, hooks) for hooks in _HOOKS):
            raise invalid(f"the module {'.'.join(path) or type(module).__name__} has hooks, which a fusion cannot call")
        twin = object.__new__(type(module))  # `copy.copy` refuses a module that has a parametrization.
        vars(twin).update(
            vars(module),
            _compiled_call_impl=None,  # After `module.compile()`, this would call the original.
            _modules={name: each and self._stand_in(each, (*path, name)) for name, each in module._modules.items()},
            _parameters=_ValuesOnDemand(module._parameters, lambda name: self._add_input((*path, name))),
            _buffers=_ValuesOnDemand(module._buffers, lambda name: self._add_input((*path, name))),
        )
        return twin

    def _add_input(self, path: tuple[str, ...]) -> Value:
        name = "_".join(path)
        # A layer of a `Sequential` is named by a number, and `out` is a keyword of a fusion's calls.
        while name in self.inputs or name in ("out", "stream", "again") or not name.isidentifier():
            name = f"_{name}" if name.replace("_", "").isalnum() else f"tensor{len(self.inputs)}"
        self.inputs[name] = _native.Value.input(name)
        self.paths.append(path)
        return Value._of_input(self.inputs[name])


class _ValuesOnDemand(dict[str, Any]):
    """A module's table of tensors, in which each is replaced by a value when it is first read."""

    def __init__(self, tensors: dict[str, Any], make_value: Callable[[str], Value]) -> None:
        super().__init__(tensors)
        self._make_value = make_value

    def __getitem__(self, name: str) -> Any:
        if torch.is_tensor(super().__getitem__(name)):
            self[name] = self._make_value(name)
        return super().__getitem__(name)


class FusedModule(torch.nn.Module):  # type: ignore[misc]
    """Computes what a module does, as one kernel. It shares that module's tensors, under the same names."""

    def __init__(self, module: Any, make_fusion: Callable[[_native.Graph, bool], Any]) -> None:
        super().__init__()
        shared = "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set", "training"
        self.__dict__.update(
            {name: getattr(module, name) for name in shared}, _original=module, _make_fusion=make_fusion
        )
        self._trace()

    def __getattr__(self, name: str) -> Any:
        """Code around a module reads its attributes, such as `out_features`."""
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(self._original, name)

    def _trace(self) -> None:
        tracer = _Tracer(self._original)
        self.fusion = self._make_fusion(*make_graph(tracer.inputs, tracer.result))
        self._arguments, self._paths = tracer.arguments, tracer.paths

    def train(self, mode: bool = True) -> FusedModule:
        """What a module computes may depend on its mode, so it is traced again."""
        self.training = self._original.train(mode).training
        self._trace()
        return self

    def forward(self, *inputs: Any, **named: Any) -> Any:
        if len(inputs) + len(named) != len(self._arguments) or any(n not in self._arguments for n in named):
            raise invalid(f"the fused module takes {', '.join(self._arguments)}; other parameters keep their defaults")
        tensors = []
        for path in self._paths:
            found = self
            for name in path:
                found = getattr(found, name)
            tensors.append(found)
        return self.fusion(*inputs, *[named[name] for name in self._arguments[len(inputs) :]], *tensors)
