"""A progress bar for work that turns out to take a while."""

from __future__ import annotations

import sys
import time
from typing import Any

# The bar appears only after this long. Cache hits end sooner, and so never pay for importing tqdm.
_DELAY_SECONDS = 0.25


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _open_bar(total: int) -> Any:
    import importlib.util

    import tqdm

    if "ipykernel" in sys.modules and importlib.util.find_spec("ipywidgets") is not None:
        import tqdm.auto

        return tqdm.auto.tqdm(total=total, desc="compiling", unit="kernel", leave=False)
    return tqdm.tqdm(total=total, desc="compiling", unit="kernel", leave=False)


class Progress:
    """A context manager for one bar. If `shown` is None, the bar is shown only on a terminal or in a notebook."""

    def __init__(self, total: int, shown: bool | None) -> None:
        self._total = total
        self._shown = shown
        self._due = time.monotonic() + _DELAY_SECONDS
        self._bar: Any = None

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def report(self, done: int) -> None:
        if self._bar is None and time.monotonic() >= self._due:
            self._shown = _is_interactive() if self._shown is None else self._shown
            self._bar = _open_bar(self._total) if self._shown else None
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
