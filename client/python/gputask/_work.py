"""Who added which batches, and which of their failures are still to be raised.

A ticket covers the work that its thread or asyncio task has added since its last submit().

The library has one open batch, so the session submits that batch whenever another caller comes to
add work. One ticket can therefore stand for many batches. They are numbered in program order, and
each is forgotten when it completes: only its failure is kept, until that has been raised.
"""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from . import _native
from ._errors import Outcome

OK = "ok"
CANCELLED = ("cancelled", "")
Saver = Callable[[bytearray], None]


class Identity:
    """Identifies a thread as a caller. Its number would not do, because those are reused."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.identity = Identity()


_thread = _Thread()
_modules = sys.modules


def current_caller() -> object:
    """The asyncio task that is running, or else the thread."""
    if "asyncio" in _modules:  # It is slow to import, and most programs do without.
        asyncio = _modules["asyncio"]
        get_loop = getattr(asyncio, "_get_running_loop", None)  # It may be half imported.
        if get_loop and (loop := get_loop()):
            return asyncio.current_task(loop) or _thread.identity
    return _thread.identity


def cause_of(failure: Outcome) -> Outcome:
    """Batches that fail for one cause have one message, except that cancellations have several."""
    return CANCELLED if failure[0] == CANCELLED[0] else failure


class Batch(_native.Batch):
    def __init__(self, number: int) -> None:
        self.number = number
        self.caller: object = None  # Who may add to it.
        self.works: tuple[Work, ...] = ()  # The sets that it belongs to.
        self.raised: tuple[Outcome, ...] = ()  # Failures that its calls have raised already.
        self.savers: list[Saver] = []
        self.waiters: list[Callable[[], object]] = []  # Called once it completes.

    def wake(self) -> None:
        for wake in self.waiters.copy():
            wake()


class Failure(NamedTuple):
    first: int  # The numbers of the first and the last batch that have it.
    last: int
    outcome: Outcome


class Work:
    """A set of batches: those that have not completed, and the failures of those that have."""

    def __init__(self) -> None:
        # Oldest first. Each may have a cause of failure that is not to be reported for it.
        self.running: OrderedDict[Batch, Outcome | None] = OrderedDict()
        self.failures: dict[Outcome, Failure] = {}  # By cause.
        self.has_ticket = False
        # Causes that are not to be reported for the running batches up to a number:
        self._dismissed: OrderedDict[Outcome, int] = OrderedDict()

    def finish(self, batch: Batch) -> None:
        """Replaces a completed batch by its failure, if any."""
        outcome = batch.outcome
        if outcome is None or batch not in self.running:
            return
        if outcome[0] != OK and outcome not in batch.raised:
            cause, number = cause_of(outcome), batch.number
            if cause != self.running[batch] and number > self._dismissed.get(cause, -1):
                failure = Failure(number, number, outcome)
                known = self.failures.get(cause, failure)
                self.failures[cause] = min(known, failure)._replace(last=max(known.last, number))
        del self.running[batch]
        while self._dismissed:
            cause = next(iter(self._dismissed))
            if self._runs_up_to(self._dismissed[cause]):
                break
            del self._dismissed[cause]

    def dismiss(self, outcome: Outcome, number: int) -> None:
        """The batches up to `number` need not raise this failure, even if it comes later."""
        cause = cause_of(outcome)
        if cause in self.failures and self.failures[cause].last <= number:
            del self.failures[cause]
        if self._runs_up_to(number):
            self._dismissed[cause] = max(number, self._dismissed.pop(cause, number))

    def _runs_up_to(self, number: int) -> bool:
        return bool(self.running) and next(iter(self.running)).number <= number


class CallerState:
    """What a session keeps for one caller."""

    def __init__(self) -> None:
        self.unreported = Work()  # All its work, minus the failures reported to it.
        self._unsubmitted = Work()

    @property
    def unsubmitted(self) -> Work:
        """What its next ticket will cover."""
        if self._unsubmitted.has_ticket:
            self._unsubmitted = Work()
        return self._unsubmitted
