"""Waiting for a batch, in a thread or in an event loop.

Every waiter watches the connection's descriptor and collects what comes. Whoever collects a batch
wakes those who wait for it.
"""

import math
import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from ._session import PAUSE, SPIN_MS, Session, growing_slices
from ._work import Batch

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future

LONGEST_SLEEP_MS = 1000  # In case an exception kept another thread from waking this one.


def deadline_of(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


def _left_ms(deadline: float, most: int) -> int:
    return math.ceil(max(0, min(most, (deadline - time.monotonic()) * 1000)))


@contextmanager
def _waking(session: Session, batch: Batch, wake: Callable[[], object]) -> Iterator[None]:
    with session.lock:
        batch.waiters.append(wake)
    try:
        yield
    finally:
        with (
            session.lock,
            suppress(ValueError),
        ):  # A batch drops its waiters once it has woken them.
            batch.waiters.remove(wake)


def _sleep(session: Session, batch: Batch, timeout_ms: int) -> None:
    def wake() -> None:
        if not alarm.closed:  # Ctrl-C can leave this among the batch's waiters.
            os.eventfd_write(alarm.fileno(), 1)

    with open(os.eventfd(0), "wb", buffering=0) as alarm, _waking(session, batch, wake):
        poll = select.poll()
        poll.register(alarm, select.POLLIN)
        poll.register(session.fd, select.POLLIN)
        if batch.outcome is None:
            poll.poll(timeout_ms)


def wait(
    session: Session, batch: Batch, deadline: float, check: Callable[[], None] = lambda: None
) -> bool:
    """Returns whether the batch has completed. `check` is called before a sleep, and may raise."""
    with session.lock:
        if batch.outcome is None and not session.shared:
            session.native.wait(batch, _left_ms(deadline, SPIN_MS), False)
        session.dispatch_results()
        if batch.outcome:
            return True
    slices = growing_slices()
    while True:
        with session.lock:
            # Only a wait in the library lets the daemon see a deadlock.
            may_deadlock = deadline == math.inf and session.may_deadlock(batch)
            if may_deadlock and batch.outcome is None:
                session.native.wait(batch, next(slices), True)
            session.collect()
            if batch.outcome or time.monotonic() >= deadline:
                return batch.outcome is not None
        check()
        if may_deadlock:
            time.sleep(PAUSE)
        else:
            _sleep(session, batch, _left_ms(deadline, LONGEST_SLEEP_MS))


class _Reader:
    """Collects for the waiters of one session in one event loop."""

    def __init__(self, loop: "AbstractEventLoop", session: Session) -> None:
        self.loop = loop
        self.session = session
        self.waiters: dict[Future[None], Batch] = {}
        self.fd = os.dup(session.fd)  # The original may be closed before the loop lets go of it.
        loop.add_reader(self.fd, self.collect)

    def collect(self) -> None:
        try:
            self.session.collect()
        except Exception as error:  # A receiver's.
            waiting = [done for done in self.waiters if not done.done()]
            if not waiting:
                raise
            max(waiting, key=lambda done: bool(self.waiters[done].savers)).set_exception(error)


_readers: dict[tuple["AbstractEventLoop", Session], _Reader] = {}


@contextmanager
def _reading(session: Session, batch: Batch, done: "Future[None]") -> Iterator[None]:
    key = done.get_loop(), session
    if not (reader := _readers.get(key)):
        reader = _readers[key] = _Reader(*key)
    reader.waiters[done] = batch
    try:
        yield
    finally:
        del reader.waiters[done]
        if not reader.waiters:
            del _readers[key]
            reader.loop.remove_reader(reader.fd)
            os.close(reader.fd)


async def wait_async(session: Session, batch: Batch) -> None:
    import asyncio  # It is slow to import, and most programs do without.

    loop = asyncio.get_running_loop()
    done: Future[None] = loop.create_future()

    def finish() -> None:
        if not done.done():
            done.set_result(None)

    def wake() -> None:
        with suppress(RuntimeError):  # The loop was closed with this still waiting.
            loop.call_soon_threadsafe(finish)

    with ExitStack() as stack:
        with session.lock:
            session.dispatch_results()
            if batch.outcome:
                return
            stack.enter_context(_waking(session, batch, wake))
            stack.enter_context(_reading(session, batch, done))
        await done
