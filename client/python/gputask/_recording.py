"""The with block of a loop or a plan.

Python runs the block once, and the worker records its tasks. The block keeps the session's lock, so
that no other thread's tasks are recorded. At its end, _rebinding.py checks that the body did not
change a variable in a way that the recorded tasks cannot repeat.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, Generic, TypeVar

from ._errors import Error, InvalidError
from ._interrupts import on_exception
from ._rebinding import Rebinding, Snapshot
from ._session import Session

T = TypeVar("T")


class Recording(ABC, Generic[T]):
    """Other threads wait until the block ends, or their tasks would be recorded too."""

    def __init__(self, session: Session, value: T) -> None:
        self._session = session
        self._value = value
        self._snapshot: Snapshot | None = None
        self._first_call = 0  # In the session's log.
        self._first_site = 0
        self._lock: Any = None  # While it is held.
        self._outer_depth = 0
        self._outermost = False
        self._reason = "its loop or plan was interrupted while it was recorded"

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _end(self) -> None: ...

    @abstractmethod
    def _harmful(self, rebound: list[Rebinding]) -> list[Rebinding]:
        """The rebindings that would make the recorded tasks differ from the Python code."""

    def _stale_value(self, snapshot: Snapshot) -> str | None:
        """Why a later pass would have seen another value, if it would."""
        return None

    def _abandon(self) -> None:
        """Ends the recording so that none of its tasks runs."""
        session = self._session
        if self._lock and session.native.depth > self._outer_depth:
            session.note_raised(("cancelled", self._reason))
            with suppress(Error):
                session.native.refuse(self._reason)
        self._finish()

    def _finish(self) -> None:
        session, lock = self._session, self._lock
        if not lock:
            return
        if session.native.depth > self._outer_depth:
            with suppress(Error):  # The client has ended, which every other call says.
                self._end()
        if self._outermost:
            session.recorded = session.block = None
            session.sites.clear()
        self._snapshot = self._lock = None
        lock.release()

    def _check_variables(self) -> None:
        if not self._snapshot or self._snapshot.is_unchanged():
            return
        calls = (self._session.recorded or [])[self._first_call :]
        if harmful := self._harmful(self._snapshot.rebound(calls)):
            places = ", ".join([*dict.fromkeys(f"`{each.place}`" for each in harmful)][:4])
            self._reason = (
                f"the body assigns another buffer to {places}, but Python runs the body only once, "
                "so each pass would use the same buffers: exchange their contents with "
                "gpu.swap(a, b), or keep a result with a.copy_from(b)"
            )
            raise InvalidError(self._reason)
        if stale := self._stale_value(self._snapshot):
            self._reason = stale
            raise InvalidError(stale)

    def __enter__(self) -> T:
        """After an __enter__ that is guarded in C, Ctrl-C on Python 3.14 can skip __exit__."""
        try:
            return self._enter(sys._getframe(1))
        except BaseException:
            self._abandon()
            raise

    @on_exception(_abandon)
    def _enter(self, caller: FrameType) -> T:
        session = self._session
        with session.lock:
            session.dispatch_results()  # Otherwise saved arrays could pile up undelivered.
            self._outer_depth = session.native.depth
            self._outermost = session.recorded is None
            self._lock = session.lock
            session.lock.acquire()
            if self._outermost:
                session.begin_log()
            self._first_call = len(session.recorded or ())
            self._begin()
            self._first_site = len(session.sites)
            self._snapshot = Snapshot(caller)
            if self._outermost:
                session.block = self._snapshot.caller
        return self._value

    @on_exception(_abandon)
    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind:
            self._reason = f"{kind.__name__} was raised while its loop or plan was recorded"
            self._abandon()
            return
        self._check_variables()
        if self._outer_depth == 0:
            # A refusal that the body caught fails all its tasks, and the caller does not know that.
            self._session.open.raised = ()
        self._finish()


class Loop(Recording[None]):
    def __init__(
        self, session: Session, runs_once: bool, begin: Callable[..., None], *arguments: object
    ) -> None:
        super().__init__(session, None)
        self._runs_once = runs_once
        self._call = begin
        self._arguments = arguments

    def _begin(self) -> None:
        self._session.add(self._call, *self._arguments)

    def _end(self) -> None:
        self._session.native.loop_end()

    def _harmful(self, rebound: list[Rebinding]) -> list[Rebinding]:
        return [] if self._runs_once else rebound

    def _stale_value(self, snapshot: Snapshot) -> str | None:
        if self._runs_once:
            return None
        if stale := snapshot.stale_numbers(self._session.sites[self._first_site :]):
            return (
                f"the body changes the number `{stale[0]}` and its tasks depend on it, but Python "
                "runs the body only once, so each pass would use the same value: keep the number "
                "in a buffer, exchange buffers with gpu.swap(a, b), or use a for loop"
            )
        if name := snapshot.drawn_through():
            return (
                f"the body draws random numbers through `{name}`, but Python runs the body only "
                "once, so each pass would use the same ones: draw them all into a buffer before "
                "the loop, or use a for loop"
            )
        return None
