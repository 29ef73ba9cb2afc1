"""Serving the NVRTC calls of other packages."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import warnings

from . import _native
from ._errors import PreheatWarning


class _Acceleration:
    """There is one for the process."""

    def __init__(self) -> None:
        self.run: _native.Interception | None = None
        self.summary = False
        self.pid = 0

    def join(self) -> list[bytes]:
        if self.run is None:
            self.run, self.pid = _native.Interception(), os.getpid()
            atexit.register(self.finish)
        os.environb.update({name.encode(): value for name, value in self.run.variables().items()})
        return self.run.intercept_this_process()

    def finish(self) -> None:
        run, self.run = self.run, None
        if run is None or os.getpid() != self.pid:
            return
        summary, troubles = run.summary()
        if self.summary:
            sys.stderr.write(summary)
        for warning in troubles:
            warnings.warn(warning, PreheatWarning, stacklevel=1)


_acceleration = _Acceleration()


def _module_at(path: str) -> str:
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") == path:
            return name
    return path or sys.executable


def _bound_by_ctypes() -> list[str]:
    """It keeps what it has looked up in objects, where the library cannot see it. They are treated as that treats code:
    one that can compile is named, and any other is brought over, or it would ask the real library for our results."""
    ctypes = sys.modules.get("ctypes")
    if ctypes is None:
        return []
    clients = []
    for library in [found for found in gc.get_objects() if issubclass(type(found), ctypes.CDLL)]:
        held = {name: function for name, function in vars(library).items() if name.startswith("nvrtc")}
        held = {name: function for name, function in held.items() if isinstance(function, library._FuncPtr)}
        slots = {name: ctypes.c_void_p.from_buffer(function) for name, function in held.items()}
        diverted = {name: ctypes.cast(library[name], ctypes.c_void_p).value for name in held}
        if "nvrtcCompileProgram" in held and slots["nvrtcCompileProgram"].value != diverted["nvrtcCompileProgram"]:
            clients.append(f"ctypes ({library._name})")
        else:
            for name, slot in slots.items():
                slot.value = diverted[name]
    return clients


def accelerate(*, summary: bool = False) -> list[str]:
    """Has preheat serve NVRTC's compiles from now on, as `preheat exec` does, in this process and those that it starts.

    Call it before the first compile. Returns, and warns of, the clients that had bound NVRTC's functions already: they
    go on compiling by themselves. With `summary`, what was served is printed at exit.
    """
    clients = sorted({*(_module_at(os.fsdecode(path)) for path in _acceleration.join()), *_bound_by_ctypes()})
    _acceleration.summary |= summary
    if clients:
        advice = "call preheat.accelerate() earlier, or use `preheat exec`"
        message = f"not accelerated, since NVRTC was bound already: {', '.join(clients)}; {advice}"
        warnings.warn(message, PreheatWarning, stacklevel=2)
    return clients
