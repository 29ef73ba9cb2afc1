"""`Program`, the usual way from a source to kernels that can be launched."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable
from typing import Any

from . import _native
from ._bundle import Bundle
from ._compiler import Compiler
from ._errors import invalid
from ._native import Artifact, Kernel
from ._spelling import expression
from ._values import Input, Path, Request, as_input


class Program:
    """A source whose kernels are compiled when they are first asked for, and then remembered. It pickles."""

    def __init__(self, request: Request, compiler: Compiler | None = None) -> None:
        self._native = _native.Program(request, compiler)
        self._request = copy.deepcopy(request)
        self._request.directory = os.path.abspath(request.directory)
        self._compiler = compiler

    @classmethod
    def from_file(cls, path: Path, *, compiler: Compiler | None = None, **changes: Any) -> Program:
        """Reads a source. The keywords are fields of `Request` and of `Options`: `arch="sm_90", defines={"N": 4}`."""
        return cls(Request.from_file(path, **changes), compiler)

    @classmethod
    def from_source(cls, source: str, *, compiler: Compiler | None = None, **changes: Any) -> Program:
        """Takes the source as text. The keywords are as for `from_file`."""
        return cls(Request(source).replace(**changes), compiler)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self._request, self._compiler)

    def linked_with(self, *dependencies: Bundle | Input | Artifact | Path) -> Program:
        """Returns a new program, whose kernels are also linked with these. A bundle brings its header too."""
        request = self._request
        for each in dependencies:
            if isinstance(each, Bundle):
                request = each.attach(request)
            else:
                request = request.replace(inputs=[*request.inputs, as_input(each)])
        return Program(request, self._compiler)

    def kernel(self, name: str, /, *template_arguments: object) -> Kernel:
        """Returns one kernel, in a module of its own: `kernel("merge_sort", torch.float32, 4)`."""
        return self._native.kernel(expression(name, *template_arguments))

    def kernels(self, expressions: Iterable[str]) -> list[Kernel]:
        """Returns several kernels from one compile. They share a module, and so their globals."""
        if isinstance(expressions, str):
            raise invalid("`kernels` takes a list of names; for one kernel, call `kernel`")
        return self._native.kernels([expression(name) for name in expressions])

    def request(self, name: str, /, *template_arguments: object, **changes: Any) -> Request:
        """Returns what `kernel` would compile, for a batch or a `Tuner`. `changes` are as for `Request.replace`."""
        return self._native.request(expression(name, *template_arguments)).replace(**changes)
