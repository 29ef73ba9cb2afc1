"""`preheat.accelerate`, which puts the NVRTC shim into a running process. See src/frontends/shim/service.hpp."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import warnings

from . import _native
from ._errors import PreheatWarning


class _Acceleration:
    """The state that all calls of `accelerate` in one process share: one journal, which is summed up at exit."""

    def __init__(self) -> None:
        self.interception: _native.Interception | None = None
        self.summary = False
        self.pid = 0

    def intercept(self) -> list[bytes]:
        """Installs the shim. Returns the paths of the native libraries that had bound NVRTC too early for it."""
        if self.interception is None:
            self.interception, self.pid = _native.Interception(), os.getpid()
            atexit.register(self.finish)
        # `os.environ` is a copy, which would not see the variables that the native code sets.
        os.environb.update({name.encode(): value for name, value in self.interception.variables().items()})
        return self.interception.intercept_this_process()

    def finish(self) -> None:
        """Prints the summary and the warnings. A forked child inherits this exit handler, and prints nothing."""
        interception, self.interception = self.interception, None
        if interception is None or os.getpid() != self.pid:
            return
        summary, messages = interception.summary()
        if self.summary:
            sys.stderr.write(summary)
        for message in messages:
            warnings.warn(message, PreheatWarning, stacklevel=1)


_acceleration = _Acceleration()


def _module_at(path: str) -> str:
    """Returns the name of the extension module at `path`, or else the path. An empty path means the interpreter."""
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") == path:
            return name
    return path or sys.executable


def _redirect_ctypes_clients() -> list[str]:
    """Redirects the NVRTC functions that ctypes has looked up already. Returns the clients that are left as they are.

    A `CDLL` keeps each function that it has looked up, with its address, on the heap, where the shim cannot find it.
    Suppose that one has `nvrtcGetPTX`, and looks up `nvrtcCompileProgram` only now. It would compile through the shim,
    and then ask the real library for PTX that the library never made. So this applies the shim's rule for native code:
    a client that holds the real `nvrtcCompileProgram` is left alone and named, and any other gets the shim's addresses.

    Walking the garbage collector's objects is the only way to find them all:

    - ctypes has no list of its `CDLL`s. `ctypes.cdll` remembers only those that were loaded as its attributes.
    - The globals of modules do not lead to one that is held by an instance, a closure or a `functools.cache`.
    - An audit hook for `ctypes.dlsym`, or a wrapper of `CDLL`, sees only later look-ups, and those need no help.
    - The loader knows which libraries are open, but not who holds their addresses.

    The walk cannot see a function that was looked up as `library["name"]`, or a `CDLL` that `gc.freeze` has hidden.
    """
    ctypes = sys.modules.get("ctypes")
    if ctypes is None:
        return []
    clients = []
    # `isinstance` would read `__class__`, and so run the code of any lazy proxy among the objects.
    for library in [found for found in gc.get_objects() if issubclass(type(found), ctypes.CDLL)]:
        held = {name: function for name, function in vars(library).items() if name.startswith("nvrtc")}
        held = {name: function for name, function in held.items() if isinstance(function, library._FuncPtr)}
        # The buffer of a function is its address. Changing that in place keeps its `argtypes` and all references to it.
        slots = {name: ctypes.c_void_p.from_buffer(function) for name, function in held.items()}
        # Indexing calls `dlsym` afresh, which now finds the shim.
        in_shim = {name: ctypes.cast(library[name], ctypes.c_void_p).value for name in held}
        if "nvrtcCompileProgram" in held and slots["nvrtcCompileProgram"].value != in_shim["nvrtcCompileProgram"]:
            clients.append(f"ctypes ({library._name})")
        else:
            for name, slot in slots.items():
                slot.value = in_shim[name]
    return clients


def accelerate(*, summary: bool = False) -> list[str]:
    """Has preheat serve NVRTC's compiles from now on, as `preheat exec` does, in this process and those that it starts.

    Call it before the first compile. Returns, and warns of, the clients that had bound NVRTC's functions already: they
    go on compiling by themselves. With `summary`, what was served is printed at exit.
    """
    native_clients = [_module_at(os.fsdecode(path)) for path in _acceleration.intercept()]
    clients = sorted({*native_clients, *_redirect_ctypes_clients()})
    _acceleration.summary |= summary
    if clients:
        advice = "call preheat.accelerate() earlier, or use `preheat exec`"
        message = f"not accelerated, since NVRTC was bound already: {', '.join(clients)}; {advice}"
        warnings.warn(message, PreheatWarning, stacklevel=2)
    return clients
