"""Exceptions and warnings."""

from __future__ import annotations

import sys
import warnings
from types import FrameType

from ._native import Record


class Error(Exception):
    """Every failure that preheat reports. Its text is `message`, followed by the compiler's `log`.

    `kind` is one of invalid_argument, compile, link, pack, timeout, cancelled, crash, toolchain, driver and system.
    """

    def __init__(self, kind: str, message: str, log: str = "", record: Record | None = None) -> None:
        super().__init__(kind, message, log, record)
        self.kind = kind
        self.message = message
        self.log = log
        self.record = record

    def __str__(self) -> str:
        return f"{self.message}\n{self.log}".rstrip()


class InvalidArgumentError(Error, ValueError, TypeError):
    """A request, setting or launch that cannot be right."""


class CompileError(Error):
    """The compiler rejected the source."""


class LinkError(Error):
    """The linker rejected its inputs."""


class PackError(Error):
    """A pack is damaged or in conflict, or a required one lacks the request."""


class PreheatWarning(UserWarning):
    """Trouble that fails no request, such as a full disk or a dead server."""


class CompileWarning(PreheatWarning):
    """The warnings in the log of a compile that succeeded."""


_CLASSES = {"invalid_argument": InvalidArgumentError, "compile": CompileError, "link": LinkError, "pack": PackError}

for _class in [Error, PreheatWarning, CompileWarning, *_CLASSES.values()]:
    _class.__module__ = "preheat"  # Tracebacks and pickles then name the public module.


def make_error(kind: str, message: str, log: str = "", record: Record | None = None) -> Error:
    """Returns an exception of the class that suits `kind`. The native module calls this for each C++ `Error`."""
    return _CLASSES.get(kind, Error)(kind, message, log, record)


def invalid(message: str) -> Error:
    return make_error("invalid_argument", message)


def warn(message: str, category: type[Warning]) -> None:
    """Issues a warning that is attributed to the nearest caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message.rstrip(), category, stacklevel=level)
