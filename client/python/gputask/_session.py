"""A connection that threads share: its lock, its batches, and what the collector leaves it.

The library's client is non-blocking, and is only used under the lock. No thread keeps the lock for
long while it waits, so another can always release or cancel.

The library has one open batch. So that each thread or asyncio task gets its own results, that
batch is *cut* (submitted behind the scenes) whenever another author comes to add to it, and a
ticket stands for all the batches of its author since the last one.
"""

import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import get_ident
from typing import NoReturn, Protocol, TypeVar, TypeVarTuple

from . import _native
from ._author import current_author, enter_lineage, is_ancestor, is_mine
from ._errors import Again, ArgumentError, Error, Outcome

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
Saver = Callable[[bytearray], None]

SLICE_MS = 20  # How long a wait keeps the lock.
LONGEST_SLICE_MS = 1000
PAUSE = 0.0005  # Seconds between slices, in which another thread can take it.
COLLECT_EVERY = 64  # Batches. It bounds the results that pile up if nobody waits.
OK = "ok"
ANY_FAILURE = ("", "")


def growing_slices() -> Iterator[int]:
    """For a wait that may be a deadlock: a busy daemon's verdict is lost if it misses the slice."""
    length = SLICE_MS
    while True:
        yield length
        length = min(2 * length, LONGEST_SLICE_MS)


class Batch(_native.Batch):
    def __init__(self) -> None:
        self.author: object = None  # None while it is empty.
        self.thread = 0  # Its author's.
        self.raised: set[Outcome] = set()  # Failures that its author has been told of already.
        self.number = 0  # Its place in program order.
        self.reported = False  # A wait that covered it has raised, so sync() need not.
        self.savers: list[Saver] = []
        self.waiters: list[Callable[[], object]] = []  # Called once it completes.

    @property
    def failure(self) -> Outcome | None:
        """Its failure, if that is news."""
        outcome = self.outcome
        if outcome and outcome[0] != OK and self.raised.isdisjoint((outcome, ANY_FAILURE)):
            return outcome
        return None

    def wake(self) -> None:
        for wake in self.waiters.copy():
            wake()


class Hold(Protocol):
    """An acquisition that is held or asked for."""

    batch: Batch
    buffer: int
    thread: int | None  # The one that will release it, if that is known.

    def end(self) -> None: ...
    def forget(self) -> None: ...


class Unique:
    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            "a client and what it owns cannot be pickled or copied: "
            "connect in each process, and share buffers by name"
        )


class Session(Unique):
    def __init__(self, native: _native.Connection) -> None:
        self.native = native
        self.lock = threading.RLock()
        self.fd = native.fd()
        self.shared = False  # Whether a second thread has added tasks.
        self.closed = False
        self.holds: set[Hold] = set()
        self._creator = get_ident()
        self._open = Batch()
        self._garbage: deque[Callable[[], None]] = deque()
        self._savers: weakref.WeakValueDictionary[int, Saver] = weakref.WeakValueDictionary()
        self._saves = 0
        self._saving = False
        self._savers_first = 0  # While a saver runs, the number of the first batch that is its own.
        self.deliveries = 0  # Calls of savers.
        self._tracer: Saver | None = None
        self.plan_savers: list[Saver] | None = None  # Of the plan being recorded.
        # Ordered sets of batches that are running, or whose failure nobody has seen:
        self._unclaimed: dict[Batch, None] = {}
        self._claimed: dict[Batch, None] = {}  # By a ticket.

    # Adding to the batch

    def add(self, call: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Makes a call in this author's batch, once the daemon has room for it."""
        while True:
            with self.lock:
                try:
                    batch = self._open
                    if batch.author != current_author() or batch.raised or self._garbage:
                        self._take_over()
                    return call(*arguments)
                except Again:
                    pass
                except Error as error:
                    # The library fails the batch too. That must neither be raised a second time
                    # nor hide a later failure, so the next call cuts the batch.
                    self._open.raised.add((error.code, str(error)))
                    raise
            self.flush()

    def add_apart(self, call: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """For a call that reports all its failures itself, but may fail its batch as well."""

        def apart() -> T:
            if not self.native.depth:
                while self._open.author is not None:  # A cut may run a saver, which adds more.
                    self._cut()
                self._open.raised.add(ANY_FAILURE)
            return call(*arguments)

        return self.add(apart)

    def _persist(self, call: Callable[[], T]) -> T:
        while True:
            with self.lock, suppress(Again):
                return call()
            self.flush()

    def _take_over(self) -> None:
        me = current_author()
        self.shared |= get_ident() != self._creator
        if not self.native.depth and (self._open.raised or self._open.author not in (None, me)):
            self._cut()
        self._open.author, self._open.thread = me, get_ident()
        enter_lineage(me)
        self._sweep()

    def _cut(self) -> None:
        batch, following = self._open, Batch()
        following.number = batch.number + 1
        try:
            self.native.submit(batch)
        finally:  # Ctrl-C arrives as the call returns.
            if batch.submitted:
                self._open = following
                self._unclaimed[batch] = None
        if following.number % COLLECT_EVERY == 0:
            self.collect()

    def _cut_if_used(self) -> None:
        if self._open.author is not None and not self.native.depth:
            self._cut()

    def _claim(self, batches: list[Batch]) -> list[Batch]:
        for batch in batches:
            if batch in self._unclaimed:
                self._claimed[batch] = self._unclaimed.pop(batch)
        return batches

    def submit(self) -> list[Batch]:
        """Returns this author's batches since its last submit, but for those known to be done.

        An asyncio task may have been started to wait for its parent's, so it gets those as well.
        A saver likewise gets, and does not claim, those of the author that it has interrupted.
        """

        def cut_and_claim() -> list[Batch]:
            self._cut()
            local = [batch for batch in self._unclaimed if batch.thread == get_ident()]
            mine = [batch for batch in local if is_mine(batch.author)]
            self._claim([batch for batch in mine if batch.number >= self._savers_first])
            inherited = [each for each in local if is_ancestor(each.author) and not each.reported]
            return sorted({*mine, *inherited}, key=lambda batch: batch.number)

        return self.add(cut_and_claim)

    def submit_all(self) -> list[Batch]:
        """Returns every batch that is running, or whose failure nobody has seen."""
        self.add(self._cut)
        with self.lock:
            batches = [each for each in (*self._claimed, *self._unclaimed) if not each.reported]
        return sorted(batches, key=lambda batch: batch.number)

    def submit_alone(self, call: Callable[[], None]) -> Batch:
        """Gives a task a batch of its own, which waits only for what that task needs."""

        def add_task() -> Batch:
            call()
            return self._open

        def finish() -> None:
            if not batch.submitted:
                self._cut()
            self._claim([batch])

        self._persist(self._cut_if_used)
        batch = self.add(add_task)
        self._persist(finish)
        return batch

    @contextmanager
    def recording(self, begin: Callable[[], None], end: Callable[[], None]) -> Iterator[None]:
        """Other threads wait meanwhile, or their tasks would be recorded too."""
        with self.lock:
            self.settle()  # Or a program that only ever waits for room in here would hoard arrays.
            outer = self.native.depth
            try:
                self.add(begin)
                yield
            except BaseException as error:
                if self.native.depth > outer:
                    self._abandon(
                        f"{type(error).__name__} was raised while its loop or plan was recorded"
                    )
                raise
            finally:
                try:
                    if self.native.depth > outer:
                        end()
                except Error:
                    pass  # The client has ended, which every other call says.

    def _abandon(self, reason: str) -> None:
        self._open.raised.add(("cancelled", reason))
        with suppress(Error):
            self.native.refuse(reason)

    def save(self, buffer: int, saver: Saver) -> None:
        def add_save() -> None:
            self._saves += 1
            self._savers[self._saves] = saver
            self.native.save(buffer, self._saves)
            self.keep_savers([saver])

        self.add(add_save)

    def trace(self, tracer: Saver) -> None:
        self._savers[0] = self._tracer = tracer
        self.add(self.native.trace, 0)

    def keep_savers(self, savers: list[Saver]) -> None:
        """A saver lives as long as the plans and batches that can run it."""
        (self._open.savers if self.plan_savers is None else self.plan_savers).extend(savers)

    # Garbage

    def discard(self, destroy: Callable[[], None]) -> None:
        """For finalizers, which run on any thread and between any two steps. It never waits."""
        self._garbage.append(destroy)
        have_lock = self.lock._is_owned  # type: ignore[attr-defined]
        if have_lock():
            return
        try:
            if self.lock.acquire(blocking=False):
                self._sweep()
        finally:
            if have_lock():
                self.lock.release()

    def _sweep(self) -> None:
        if self.native.depth or not self._garbage:
            return
        if self._open.author is None:
            self._open.author, self._open.thread = current_author(), get_ident()
        while self._garbage:
            destroy = self._garbage.popleft()
            try:
                destroy()
            except Again:
                self._garbage.appendleft(destroy)
                break
            except Error:
                pass  # The client has ended, and all that it owned is gone.
        with suppress(Error):
            self.native.flush(0, False)

    # Completions

    def holds_all(self, awaited: Batch | None = None) -> bool:
        """Whether there are acquisitions, and none can be released while this thread waits."""
        holders = {hold.thread for hold in self.holds if hold.batch is not awaited}
        return holders == {get_ident()} or (bool(holders) and threading.active_count() == 1)

    def flush(self) -> None:
        """Waits until the daemon has taken every call so far."""
        slices = growing_slices()
        while True:
            with self.lock:
                may_deadlock = bool(self.holds) and self.holds_all()
                if self.native.flush(next(slices) if may_deadlock else SLICE_MS, may_deadlock):
                    return
                self.collect()
            time.sleep(PAUSE)

    def collect(self) -> None:
        """Does all that the connection has ready, without waiting."""
        with self.lock:
            self._sweep()
            while self.native.poll():
                pass
            self.settle()

    def settle(self) -> None:
        """Passes on what the library's calls have brought: saved arrays first, then completions."""
        if self._saving:
            return  # A saver is using the client, and the next must wait its turn.
        completed = self.native.completed
        try:
            if not self.native.depth:  # Or a saver's tasks would be recorded too.
                while snapshot := self.native.snapshot():
                    self._deliver(*snapshot)
                while completed:
                    self._retire(completed.pop())
        finally:
            # The descriptor will not tell of what is left, so their waiters must settle it.
            for batch in completed:
                batch.wake()

    def _deliver(self, key: int, data: bytearray) -> None:
        if saver := self._savers.get(key):
            self.deliveries += 1
            try:
                self._saving = True
                self._savers_first = self._open.number + (self._open.author is not None)
                saver(data)
            finally:
                self._saving, self._savers_first = False, 0

    def _retire(self, batch: Batch) -> None:
        batch.savers.clear()
        if not batch.failure:
            self._unclaimed.pop(batch, None)
            self._claimed.pop(batch, None)
        batch.wake()

    def report(self, batches: list[Batch], failure: Outcome) -> None:
        """Notes that the user is told of a failure, which may have spread from another batch."""
        with self.lock:
            self.collect()
            for batch in self._open, *self._unclaimed:
                if batch.thread == get_ident() and is_mine(batch.author):
                    batch.raised.add(failure)
            for batch in batches + [each for each in self._claimed if each.outcome == failure]:
                batch.reported = True
                self._claimed.pop(batch, None)

    def cancel(self, batches: list[Batch]) -> None:
        """Only their own tickets then say that they were cancelled."""
        with self.lock:
            for batch in batches:
                if batch.outcome is None:
                    self._claimed.pop(batch, None)
                    self.native.cancel(batch)

    def cancel_all(self) -> None:
        with self.lock:
            self.native.cancel_all()
            self._open.raised.add(ANY_FAILURE)  # Cutting it now might have to wait for room.
            self._unclaimed.clear()
            self._claimed.clear()

    # The end

    def release_all(self) -> None:
        with self.lock:
            for hold in list(self.holds):
                hold.end()

    def close(self) -> None:
        with self.lock:
            try:
                with suppress(Error):
                    self.release_all()
            finally:
                self.closed = True
                self.native.close("closed", "the client is closed")
                self.settle()

    def disown(self) -> None:
        """In a forked child, where the thread that had the lock does not exist."""
        self.lock = threading.RLock()
        self.closed = True
        self.native.close("lost", "the client belongs to the parent of this process: connect anew")
        self.native.completed.clear()  # Their waiters are the parent's.
        while self.holds:
            self.holds.pop().forget()


class Handle(Unique):
    """Something in the daemon, which is destroyed once nothing in Python refers to it."""

    _destroy: Callable[[int], None] | None = None

    def __init__(self, session: Session, id: int, destroy: Callable[[int], None]) -> None:
        self.session = session
        self.id = id
        self._destroy = destroy

    def close(self) -> None:
        destroy, self._destroy = self._destroy, None
        if destroy:
            id = self.id
            self.session.discard(lambda: destroy(id))

    __del__ = close
