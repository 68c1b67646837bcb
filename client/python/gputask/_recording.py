"""The with block of a loop or a plan."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from ._errors import Error
from ._interrupts import on_exception
from ._session import Session

T = TypeVar("T")


class Recording(Generic[T]):
    """Other threads wait until the block ends, or their tasks would be recorded too."""

    def __init__(
        self, session: Session, begin: Callable[[], None], end: Callable[[], None], value: T
    ) -> None:
        self._session = session
        self._begin = begin
        self._end = end
        self._value = value
        self._lock: Any = None  # While it is held.
        self._outer_depth = 0
        self._outermost = False
        self._reason = "its loop or plan was interrupted while it was recorded"

    def _abandon(self) -> None:
        """None of the tasks runs."""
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
            session.recorded = None
        self._lock = None
        lock.release()

    @on_exception(_abandon)
    def __enter__(self) -> T:
        session = self._session
        with session.lock:
            session.settle()  # Or a program that only waits for room in here would hoard arrays.
            self._outer_depth = session.native.depth
            self._outermost = session.recorded is None
            self._lock = session.lock
            session.lock.acquire()
            if self._outermost:
                session.begin_log()
            session.add(self._begin)
        return self._value

    @on_exception(_abandon)
    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind:
            self._reason = f"{kind.__name__} was raised while its loop or plan was recorded"
            self._abandon()
            return
        if self._outer_depth == 0:
            # A refusal that the body caught fails all its tasks, and the caller does not know that.
            self._session.open.raised = ()
        self._finish()
