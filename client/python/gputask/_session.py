"""One connection, which threads and asyncio tasks share. Start here to read the package.

Client, Buffer and the rest call the C library through Session.add(). The library's client is
non-blocking, and is used only under the session's lock. A thread waits in short slices and gives
the lock up between them, so that another thread can always release a buffer or cancel work.

The library has one open batch, but each caller (a thread or an asyncio task) must get only its own
failures. So the session starts a new batch whenever the caller changes. _work.py keeps track of
whose each batch is, and _waiting.py waits for them.

The commonest cases are written in C, in the base class: a call that joins its caller's open batch,
and a read or a sync that soon succeeds.

Finalizers can run on any thread, in the middle of any call. Unless they may add to the open batch,
they queue what is to be destroyed in `garbage`, and the session destroys it when that is safe.
"""

import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from threading import get_ident
from types import CodeType, FrameType
from typing import Any, NoReturn, Protocol, TypeVar, TypeVarTuple

from . import _native
from ._bytecode import call_sites
from ._errors import Again, ArgumentError, Error, InvalidError, Outcome
from ._interrupts import RLock
from ._values import Array
from ._work import CANCELLED, Batch, CallerState, Identity, Saver, Work, current_caller

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

SPIN_MS = 10  # How long a wait stays in the library, which learns of a completion soonest.
SLICE_MS = 20  # How long a wait keeps the lock.
LONGEST_SLICE_MS = 1000
PAUSE = 0.0005  # Seconds between slices, in which another thread can take it.
COLLECT_EVERY = 64  # Batches. It bounds the results that pile up if nobody waits.
STREAMS = {2**64 - 1: "stdout", 2**64 - 2: "stderr"}  # The snapshot keys of what kernels print.


def growing_slices() -> Iterator[int]:
    """Ever longer waits, because a busy daemon may take a while to report a deadlock."""
    length = SLICE_MS
    while True:
        yield length
        length = min(2 * length, LONGEST_SLICE_MS)


class Lease(Protocol):
    """An acquisition that has been requested and not yet released."""

    batch: Batch
    ended: bool
    thread: int | None  # The thread that will release it, if that is known.

    def end(self) -> None: ...
    def forget(self) -> None: ...


class Unique:
    """An object that cannot be pickled or copied."""

    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            "a client and what it owns cannot be pickled or copied: "
            "connect in each process, and share buffers by name"
        )


class Session(_native.Session, Unique):
    open: Batch  # The latest batch. Once it is submitted, the next call starts one.
    # Who dropped it, a function that destroys it, and that function's argument:
    garbage: deque[tuple[object, Callable[[Any], None], object]]

    def __init__(self, native: _native.Connection) -> None:
        super().__init__(native, RLock(), deque(), Batch(0))
        self.fd = native.fd()
        self.shared = False  # Whether a second thread has added tasks.
        self.closed = False
        self.leases: dict[int, Lease] = {}  # By buffer.
        self._creator = get_ident()

        self._collected_at = 0
        self.unreported = Work()  # All work, minus the failures reported to any caller.
        self._caller_states: weakref.WeakKeyDictionary[object, CallerState] = (
            weakref.WeakKeyDictionary()
        )
        self._last_caller: tuple[object, CallerState] = None, CallerState()

        self.recorded: list[object] | None = None  # The arguments of a loop's or a plan's calls.
        self.sites: list[tuple[CodeType, int]] = []  # The user's calls that led to those.
        self.block: FrameType | None = None  # The frame that called the with block's function.
        self._recorder: object = None
        self.plan_savers: list[Saver] | None = None  # Of the plan being recorded.
        self._savers: weakref.WeakValueDictionary[int, Saver] = weakref.WeakValueDictionary()
        self._saves = 0
        self._saving = False
        self._saver_identity = Identity()  # Savers count as a caller of their own.
        self.saver_errors: list[tuple[Work, Exception]] = []
        self.deliveries = 0  # Calls of savers.
        self._tracer: Saver | None = None

    # Adding work

    def _prepare_and_add(self, call: Callable[[*Ts], T], arguments: tuple[*Ts]) -> T:
        """What add() does unless the open batch is this caller's, and the daemon has room."""
        while True:
            with self.lock:
                try:
                    if self._adding is not current_caller() or self.garbage:
                        self._prepare(arguments)
                    self._lose_trail()
                    try:
                        return call(*arguments)
                    except Error as error:
                        self.note_error(error)
                        raise
                except Again:
                    pass
            self.flush()

    def add_alone(self, works: tuple[Work, ...], call: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Makes a call in a batch of its own, which waits only for what that call needs."""

        def alone() -> T:
            if self.native.depth:
                return self.add(call, *arguments)
            self._housekeeping()
            self._start_batch(None)
            self._enter(works)
            try:
                return call(*arguments)
            except (Error, Again):
                for work in works:
                    del work.running[self.open]
                raise

        result = self._retry(alone)
        self._retry(self._submit_if_sealed)
        return result

    def _retry(self, call: Callable[[], T]) -> T:
        while True:
            with self.lock:
                try:
                    return call()
                except Again:
                    pass
            self.flush()

    def _caller(self) -> object:
        return self._saver_identity if self._saving else current_caller()

    def caller_state(self) -> CallerState:
        """The state of the thread or asyncio task that is calling."""
        with self.lock:
            return self._state_of(self._caller())

    def _state_of(self, caller: object) -> CallerState:
        if self._last_caller[0] is not caller:
            caller_state = self._caller_states.get(caller) or self._caller_states.setdefault(
                caller, CallerState()
            )
            self._last_caller = caller, caller_state
        return self._last_caller[1]

    def _prepare(self, arguments: object) -> None:
        """Gives the caller the open batch, or a new one."""
        caller = self._caller()
        if self.recorded is not None:
            if self.native.depth and caller is not self._recorder and not self.closed:
                raise InvalidError(
                    "another asyncio task is recording a loop or a plan: "
                    "it must not await inside that with block"
                )
            self._recorder = caller
            self.recorded.append(arguments)
            self.sites += call_sites(sys._getframe(), self.block)
            if self.native.depth:
                return
        self._housekeeping()
        if self.open.caller is not caller:
            self._start_batch(caller)
        caller_state = self._state_of(caller)
        self._enter((caller_state.unsubmitted, caller_state.unreported, self.unreported))
        if self.recorded is None and not self._saving:
            self._adding = caller

    def _housekeeping(self) -> None:
        self.shared |= get_ident() != self._creator
        if self.open.number >= self._collected_at + COLLECT_EVERY:
            self._collected_at = self.open.number
            self.collect()
        if self.garbage:
            self._destroy_garbage()

    def _start_batch(self, caller: object) -> None:
        self.seal()
        self._submit_if_sealed()
        batch = Batch(self.open.number + 1)
        batch.caller = caller
        self.open = batch

    def _enter(self, works: tuple[Work, ...]) -> None:
        try:
            for work in works:
                work.running[self.open] = None
        finally:
            self.open.works = works

    def _submit_if_sealed(self) -> None:
        batch = self.open
        if batch.caller is None and batch.number and not batch.submitted and not self.native.depth:
            self.native.submit(batch)

    def submit(self) -> int:
        """Submits all work, and returns the number of the last batch."""

        def submit_open() -> int:
            self.seal()
            self.native.submit(self.open)
            return self.open.number

        return self.add(submit_open)

    def read(self, buffer: _native.Buffer, array: Array) -> Batch | bool:
        """Fills the array and returns True, if that succeeds within a short wait.

        Otherwise it returns the batch of that read, or False if it has not begun one.
        """
        if self.shared or self.leases or self.recorded is not None:
            return False
        return self.add_tracked(self._read, buffer, array)

    def _read(self, buffer: _native.Buffer, array: Array) -> Batch | bool:
        if self.shared or self.open.savers:
            return False
        if not self._spare:
            self._spare = Batch(0)
        read: Batch | bool = self.read_now(buffer, array, SPIN_MS)
        return read

    def finish(self) -> Batch | bool:
        """Returns True if all work succeeds within a short wait, and no failure is left to raise.

        Otherwise it returns the batch that it has submitted, or False if it has submitted none.
        """
        return not (self.shared or self.leases or self.recorded is not None) and self.add(
            self._finish
        )

    def _finish(self) -> Batch | bool:
        if self.shared or self.open.savers or self.saver_errors or len(self.unreported.running) > 1:
            return False
        for work in self.open.works:
            if work.failures:
                return False
        return self.finish_now(SPIN_MS) or (self.open.submitted and self.open)

    def note_error(self, error: Error) -> None:
        self.note_raised((error.code, str(error)))

    def note_raised(self, failure: Outcome) -> None:
        """Notes a failure that a call has raised, so that its batch does not raise it again.

        A batch reports only its first failure, so later calls go to a new batch.
        """
        if failure not in self.open.raised:
            self.open.raised += (failure,)
        self.seal()

    def begin_log(self) -> None:
        """Keeps the arguments of later calls in `recorded`."""
        self._adding, self.recorded, self.sites = None, [], []

    def save(self, buffer: int, saver: Saver) -> None:
        def add_save(buffer: int) -> None:
            self._saves += 1
            self._savers[self._saves] = saver
            self.keep_savers([saver])
            self.native.save(buffer, self._saves)

        self.add(add_save, buffer)

    def trace(self, tracer: Saver) -> None:
        self._savers[0] = self._tracer = tracer
        self.add(self.native.trace, 0)

    def keep_savers(self, savers: list[Saver]) -> None:
        """A saver lives as long as the plans and batches that can run it."""
        (self.open.savers if self.plan_savers is None else self.plan_savers).extend(savers)

    # Garbage

    def try_destroy_garbage(self) -> None:
        """For finalizers, which run on any thread and between any two steps. It never waits."""
        have_lock = self.lock._is_owned
        if have_lock():
            return
        try:
            if self.lock.acquire(blocking=False):
                self._destroy_garbage()
        finally:
            try:  # noqa: SIM105 (Ctrl-C could strike inside suppress().)
                self.lock.release()
            except RuntimeError:
                pass  # Another thread has it, and will destroy the garbage.

    def _destroy_garbage(self) -> None:
        if self.native.depth or not self.garbage:
            return
        while self.garbage:
            caller, destroy, argument = entry = self.garbage[0]
            try:
                # A batch waits for the tasks on the buffers that it destroys.
                if self.open.caller is not caller and not self.closed:
                    self._start_batch(caller)
                    self._enter((self.unreported,))
            except Again:
                break
            except Error:
                pass  # The client has ended.
            try:
                del self.garbage[0]
                destroy(argument)
            except Again:
                self.garbage.appendleft(entry)
                break
            except Error:
                pass  # The client has ended, and all that it owned is gone.
        with suppress(Error):
            self.native.flush(0, False)

    # Completions

    def may_deadlock(self, awaited: Batch | None = None) -> bool:
        """Whether buffers are acquired, and no other thread could release any of them."""
        holders = (lease.thread for lease in self.leases.values() if lease.batch is not awaited)
        for first in holders:
            me = get_ident()
            return threading.active_count() == 1 or (
                first == me and all(holder == me for holder in holders)
            )
        return False

    def flush(self) -> None:
        """Waits until the daemon has taken every call so far."""
        slices = growing_slices()
        while True:
            with self.lock:
                if self.native.flush(0, False):
                    return
                may_deadlock = self.may_deadlock()
                if self.native.flush(next(slices) if may_deadlock else SLICE_MS, may_deadlock):
                    return
                self.collect()
            time.sleep(PAUSE)

    def collect(self) -> None:
        """Handles everything that has arrived, without waiting."""
        with self.lock:
            self._destroy_garbage()
            while self.native.poll():
                pass
            self.dispatch_results()

    def dispatch_if_due(self) -> None:
        if self.native.has_results:
            with self.lock:
                self.dispatch_results()

    def dispatch_results(self) -> None:
        """Delivers the saved arrays that have arrived, and then retires completed batches."""
        if self._saving:
            return  # A saver is using the client, and the next must wait its turn.
        completed = self.native.completed
        try:
            if not self.native.depth:  # Or a saver's tasks would be recorded too.
                while snapshot := self.native.snapshot():
                    self._deliver(*snapshot)
                while completed:
                    self._retire(batch := completed[-1])
                    if completed and completed[-1] is batch:  # Ctrl-C leaves it for next time.
                        del completed[-1]
        finally:
            # The descriptor will not become ready for those that are left, so wake their waiters.
            for batch in completed:
                batch.wake()

    def _deliver(self, key: int, data: bytearray) -> None:
        if key in STREAMS:
            stream = getattr(sys, STREAMS[key])
            print(data.decode(errors="replace"), end="", file=stream, flush=True)
        elif saver := self._savers.get(key):
            self.deliveries += 1
            try:
                self._adding, self._saving = None, True
                saver(data)
            except Exception as error:
                if not self._hand_over(saver, error):
                    raise
            finally:
                self._saving = False

    def _hand_over(self, saver: Saver, error: Exception) -> bool:
        """If a saver raised during another caller's wait, keeps that for its own ticket."""
        batch = next((batch for batch in self.unreported.running if saver in batch.savers), None)
        if not batch or self._state_of(current_caller()).unreported in batch.works:
            return False
        work = batch.works[0]
        self.saver_errors.append((work, error))
        for each in list(work.running):
            each.wake()
        return True

    def raise_saver_error(self, work: Work | None) -> None:
        """Raises the first saver's error that was kept for this work, or with None for any."""
        with self.lock:
            for i, (owner, _) in enumerate(self.saver_errors):
                if work in (None, owner):
                    raise self.saver_errors.pop(i)[1]

    def _retire(self, batch: Batch) -> None:
        for work in batch.works:
            work.finish(batch)
        batch.works = ()
        batch.savers.clear()
        batch.wake()
        batch.waiters.clear()

    def mark_reported(self, caller_state: CallerState, failures: Iterable[Outcome]) -> None:
        """sync() need not raise these failures for the work so far."""
        self.seal()
        for failure in failures:
            caller_state.unreported.dismiss(failure, self.open.number)
            self.unreported.dismiss(failure, self.open.number)

    def cancel(self, work: Work) -> None:
        """Cancels the work. Only its own ticket reports the cancellation."""
        with self.lock:
            for batch in list(work.running):
                if batch.outcome is None:
                    for other in batch.works:
                        if other is not work:
                            other.running[batch] = CANCELLED
                    self.native.cancel(batch)

    def cancel_all(self) -> None:
        """Cancels all work. Only the other callers' tickets and sync() report that."""
        with self.lock:
            caller_state = self.caller_state()
            self.native.cancel_all()
            self.mark_reported(caller_state, [CANCELLED])
            caller_state.unsubmitted.dismiss(CANCELLED, self.open.number)

    # Closing

    def release_all(self) -> None:
        with self.lock:
            for lease in list(self.leases.values()):
                lease.end()

    def close(self) -> None:
        with self.lock:
            with suppress(Error):
                self.release_all()
            self.closed = True
            self.native.close("closed", "the client is closed")
            self.dispatch_results()

    def close_in_child(self) -> None:
        """In a forked child, where the thread that had the lock does not exist."""
        self.lock = RLock()
        self.closed = True
        self.native.close("lost", "the client belongs to the parent of this process: connect anew")
        self.native.completed.clear()  # Their waiters are the parent's.
        while self.leases:
            self.leases.popitem()[1].forget()
