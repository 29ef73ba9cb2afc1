"""Jobs as futures."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import threading
import time
from collections.abc import Generator
from concurrent.futures import Future
from typing import Any

from . import _native


class Job(Future[_native.Artifact]):
    """A request under way: a `concurrent.futures.Future` that can also be awaited.

    Cancelling it stops its compile, and so does Ctrl-C in `result` or `exception`. It can be cancelled to the last, and
    so is never `running`.
    """

    def __init__(self, native: _native.Job, compiler: _native.Compiler) -> None:
        super().__init__()
        self._native = native
        self._compiler: _native.Compiler | None = compiler  # Its jobs would be cancelled if it went.
        self._unsettled = [True]  # Whoever takes this out settles the future.
        if native.done():
            self._settle()
        else:
            _courier.watch(self)

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        self._native.cancel()
        return True

    def result(self, timeout: float | None = None) -> _native.Artifact:
        return super().result(self._wait(timeout))

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return super().exception(self._wait(timeout))

    def __await__(self) -> Generator[Any, None, _native.Artifact]:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def _wait(self, timeout: float | None) -> float | None:
        """Returns the time-out that is left. It does not count on the courier, whose callback may be the caller."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        try:
            while not self._native.wait_for(max(0, min(deadline - time.monotonic(), 0.05))):
                if self.cancelled() or time.monotonic() >= deadline:
                    return 0
        except KeyboardInterrupt:
            self.cancel()
            raise
        self._settle()
        return None

    def _settle(self) -> None:
        try:
            self._unsettled.pop()
        except IndexError:
            return
        # Only this tells `wait` and `as_completed` of a cancellation. Otherwise it rules one out.
        if self.set_running_or_notify_cancel():
            try:
                artifact = self._native.get()
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(artifact)
        self._compiler = None


class _Courier:
    """Settles the futures of finished jobs, on a thread that lasts as long as any is unfinished."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._mailbox = _native.Mailbox()
        self._tickets = itertools.count()
        self._pending: dict[int, Job] = {}

    def watch(self, job: Job) -> None:
        with self._lock:
            if not self._pending:
                threading.Thread(target=self._run, name="preheat", daemon=True).start()
            ticket = next(self._tickets)
            self._pending[ticket] = job
            self._mailbox.watch(job._native, ticket)

    def _run(self) -> None:
        busy = True
        while busy:
            tickets = self._mailbox.take()
            with self._lock:
                finished = [self._pending.pop(ticket) for ticket in tickets]
                busy = bool(self._pending)
            for job in finished:
                with contextlib.suppress(SystemExit):  # A callback's must not strand the other jobs.
                    job._settle()


def _start_afresh() -> None:
    """In a forked child. An inherited job fails only when it is asked, so that `fork` runs no callbacks."""
    global _courier
    _courier = _Courier()


_courier = _Courier()
os.register_at_fork(after_in_child=_start_afresh)
