"""Tickets and sync(): waiting for submitted work, and raising its failures.

A ticket raises its failure each time that it is asked. sync() raises only the failures that have
not been reported yet, so whatever raises a failure also marks it as reported.
"""

from collections.abc import Generator, Iterable
from typing import Any, Generic, TypeVar

from ._errors import Outcome, TimeoutError, error_of
from ._session import Session
from ._waiting import deadline_of, wait, wait_async
from ._work import Batch, CallerState, Failure, Work

T = TypeVar("T")

MOST_NOTES = 5


def _wait_for_all(
    session: Session, work: Work | None, batches: list[Batch], timeout: float | None
) -> None:
    deadline = deadline_of(timeout)

    def check() -> None:
        if session.saver_errors:
            session.raise_saver_error(work)

    for batch in reversed(batches):
        if not wait(session, batch, deadline, check):
            raise TimeoutError(f"the work is not complete after {timeout} s")
    check()


def _first_error(failures: Iterable[Failure]) -> Exception:
    first, *later = dict.fromkeys(failure.outcome for failure in sorted(failures))
    error = error_of(first)
    for _, message in later[:MOST_NOTES]:
        error.add_note(f"Later work failed too: {message}")
    return error


def _report(
    session: Session, caller_state: CallerState, failures: dict[Outcome, Failure], read: int | None
) -> Exception:
    """Returns the exception to raise, and marks these failures as reported.

    After a failed read, the next ticket does not raise them either for the batches up to number
    `read`, which contain the task that spoiled the buffer.
    """
    error = _first_error(failures.values())
    try:
        with session.lock:
            session.mark_reported(caller_state, failures)
            if read is not None:
                for cause in failures:
                    caller_state.unsubmitted.dismiss(cause, read)
    except BaseException:  # Ctrl-C is raised in their place.
        session.unreported.failures.update(failures)
        raise
    return error


class Ticket(Generic[T]):
    """Reports the end of submitted work, by result() or by await, as often as it is asked."""

    def __init__(
        self,
        session: Session,
        work: Work,
        caller_state: CallerState,
        value: T,
        read: Batch | None = None,
    ) -> None:
        """`read` is the one batch of a download or an acquisition."""
        self._session = session
        self._work = work
        self._caller_state = caller_state
        self._value = value
        self._read = read
        self._reported = False

    def _running(self) -> list[Batch]:
        with self._session.lock:
            if not self._work.running:
                self._session.dispatch_results()
            return list(self._work.running)

    def result(self, timeout: float | None = None) -> T:
        """Waits, and raises the first failure in program order, if any.

        After a TimeoutError, a DeadlockError or Ctrl-C, the work goes on and the ticket is good.
        """
        session, work, batches = self._session, self._work, self._running()
        _wait_for_all(session, work, batches, timeout)
        with session.lock:
            for batch in batches:
                work.finish(batch)
            if not work.failures:
                return self._value
        if self._reported:
            raise _first_error(work.failures.values())
        read = self._read.number if self._read else None
        error = _report(session, self._caller_state, work.failures, read)
        self._reported = True
        try:
            raise error
        finally:
            del error  # Its traceback refers to this frame.

    def __await__(self) -> Generator[Any, None, T]:
        for batch in reversed(self._running()):
            while batch.outcome is None:
                self._session.raise_saver_error(self._work)
                yield from wait_async(self._session, batch).__await__()
        return self.result()

    def done(self) -> bool:
        """Whether result() would not wait."""
        with self._session.lock:
            self._session.collect()
            return all(batch.outcome for batch in self._work.running)

    def cancel(self) -> None:
        """Drops the tasks that have not reached the device, and stops loops. It does not wait."""
        self._session.cancel(self._work)


def submit(session: Session) -> Ticket[None]:
    session.submit()
    caller_state = session.caller_state()
    work = caller_state.unsubmitted
    ticket = Ticket(session, work, caller_state, None)
    work.has_ticket = True  # Last, so that Ctrl-C leaves the work to the next ticket.
    return ticket


def sync(session: Session, timeout: float | None) -> None:
    """Raises the failures reported to nobody, and the caller's own not yet reported to it."""
    submitted = timeout is None and session.finish()
    if submitted is True:
        session.dispatch_if_due()
        return
    last = submitted.number if submitted else session.submit()
    with session.lock:
        batches = [batch for batch in session.unreported.running if batch.number <= last]
    _wait_for_all(session, None, batches, timeout)
    with session.lock:
        caller_state = session.caller_state()
        failures: dict[Outcome, Failure] = {}
        for work in session.unreported, caller_state.unreported:
            for batch in batches:
                work.finish(batch)
            failures |= {cause: each for cause, each in work.failures.items() if each.first <= last}
        if not failures:
            caller_state.unsubmitted.has_ticket = True
            return
    raise _report(session, caller_state, failures, last)
