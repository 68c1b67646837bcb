"""Acquiring a buffer, which gives the program direct access to its memory.

The user keeps an Acquisition, and the session keeps its Lease. They are separate objects so that
the Acquisition can be garbage collected, which releases the buffer, while the session can still end
every lease when it closes.
"""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import suppress
from threading import get_ident
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

from . import _native
from ._device import DeviceView, Mapping, map_export
from ._errors import CancelledError, ClosedError, Error
from ._interrupts import completes, on_exception
from ._ticket import Ticket
from ._values import MODES, Array, choose
from ._waiting import deadline_of, wait
from ._work import OK, Batch, Work, current_caller

if TYPE_CHECKING:
    from ._buffer import Buffer

T = TypeVar("T")

ACQUIRE_MODES = {name: MODES[name] for name in ("read", "write", "rw")}
WITHDRAWAL_SECONDS = 1.0  # A withdrawal that takes longer finishes in later calls.


class Lease(ABC, Generic[T]):
    on_device: bool

    def __init__(self, source: "Buffer", mode: str) -> None:
        self.mode = choose("mode", mode, ACQUIRE_MODES)
        self.writable = mode != "read"
        self.source = source
        self.session = source._session
        self.buffer = source._handle.id
        self.batch = Batch(0)
        self.work = Work()
        self.thread: int | None = None
        self.ended = False

    @abstractmethod
    def view(self, owner: object) -> T:
        """The granted memory. `owner` lives as long as the view."""

    @abstractmethod
    def finish(self) -> None:
        """Makes the views safe for the time after the release."""

    @property
    def granted(self) -> bool:
        return bool(self.batch.outcome and self.batch.outcome[0] == OK)

    def begin(self) -> None:
        session, batch = self.session, self.batch

        def acquire() -> None:
            batch.number = session.open.number
            self.work.running[batch] = None
            try:
                session.native.acquire(batch, self.buffer, self.mode, self.on_device)
            finally:  # Ctrl-C arrives as the call returns.
                if batch.submitted:
                    session.leases[self.buffer] = self

        if (earlier := session.leases.get(self.buffer)) and earlier.ended:
            earlier.end()  # Its withdrawal may be unfinished.
        session.add(acquire)

    @completes
    def end(self) -> None:
        session, batch = self.session, self.batch
        with session.lock:
            self.ended = True
            if session.leases.get(self.buffer) is not self:
                return
            if waiting := batch.outcome is None:
                # It may be granted before the cancel arrives.
                batch.waiters.append(self._release_quietly)
                with suppress(Error):
                    session.native.cancel(batch)
        if waiting:
            wait(session, batch, deadline_of(WITHDRAWAL_SECONDS))
        if batch.outcome:
            self._release()

    def _release(self) -> None:
        try:
            if self.granted:
                self.finish()
        except (Error, MemoryError):
            self._release_buffer()
            raise
        self._release_buffer()

    def _release_buffer(self) -> None:
        session, granted = self.session, self.granted
        with session.lock:
            if session.leases.get(self.buffer) is self:
                del session.leases[self.buffer]
                if granted:
                    session.native.release(self.buffer)

    def _release_quietly(self) -> None:
        with suppress(Error):
            self._release()

    def forget(self) -> None:
        """In a forked child, to which the acquisition does not belong."""
        self.ended = True


class Region(_native.Region):
    owner: object


class HostLease(Lease[Array]):
    on_device = False
    _region: "weakref.ref[Region] | None" = None

    def view(self, owner: object) -> Array:
        source = self.source
        if source.nbytes == 0:
            return np.empty(source.shape, source.dtype)
        region = self._region and self._region()
        if not region:
            region = Region(self.batch, source.nbytes, self.writable)
            region.owner = owner
            self._region = weakref.ref(region)
        return np.frombuffer(memoryview(region), source.dtype).reshape(source.shape)

    def finish(self) -> None:
        if region := self._region and self._region():
            self._region = None
            region.detach()

    def forget(self) -> None:
        super().forget()
        self.finish()


class DeviceLease(Lease[DeviceView]):
    on_device = True
    _mapping: Mapping | None = None
    _exported = True

    def view(self, owner: object) -> DeviceView:
        source = self.source
        fd, size, uuid, memory = self.batch.export
        known, mapping = source._mappings.get(self.writable, (None, None))
        if not mapping or known != memory:
            mapping = map_export(fd, size, uuid, self.writable)
            source._mappings[self.writable] = memory, mapping
        self._mapping = mapping
        return DeviceView(self._mapping, source.dtype, source.shape, self, owner)

    def finish(self) -> None:
        self._close_export()
        if self._mapping:
            self._mapping.synchronize()

    def forget(self) -> None:
        if self.granted:
            self._close_export()
        super().forget()

    def _close_export(self) -> None:
        if self._exported and (fd := self.batch.export[0]) >= 0:
            self._exported = False
            os.close(fd)


class Acquisition(Generic[T]):
    """A turn at a buffer's memory, after the tasks added before it and before those added later.

    `with` or `async with` waits for it, gives the view, and releases it. Otherwise get the view by
    result() or await; it is then held until release(), or until this and its views are collected.
    """

    def __init__(self, lease: Lease[T], timeout: float | None) -> None:
        self._lease = lease
        self._timeout = timeout
        self._ticket = Ticket(
            lease.session, lease.work, lease.session.caller_state(), None, lease.batch
        )

    def _view(self) -> T:
        with self._lease.session.lock:
            if self._lease.ended:
                raise ClosedError("the acquisition has been released")
            return self._lease.view(self)

    def result(self, timeout: float | None = None) -> T:
        """Waits for the view. After a TimeoutError, the buffer is still being asked for."""
        try:
            self._ticket.result(self._timeout if timeout is None else timeout)
        except CancelledError:
            if not self._lease.ended:
                raise
        return self._view()

    async def _result_async(self) -> T:
        import asyncio  # As in wait_async().

        with suppress(TimeoutError, Error):  # result() says what became of it.
            async with asyncio.timeout(self._timeout):
                await self._ticket
        return self.result(0)

    def __await__(self) -> Generator[Any, None, T]:
        return self._result_async().__await__()

    def done(self) -> bool:
        """Whether result() would not wait."""
        return self._ticket.done()

    @completes
    def release(self) -> None:
        """Lets later tasks go on, or withdraws the request."""
        self._lease.end()

    @on_exception(release)
    def _begin(self) -> Self:
        self._lease.begin()
        return self

    @on_exception(release)
    def __enter__(self) -> T:
        self._lease.thread = get_ident()
        return self.result()

    @on_exception(release)
    def __exit__(self, *exception: object) -> None:
        self._lease.end()

    async def __aenter__(self) -> T:
        self._lease.thread = get_ident()
        try:
            return await self
        except BaseException:
            self.release()
            raise

    async def __aexit__(self, *exception: object) -> None:
        self.release()

    @completes
    def __del__(self) -> None:
        if (lease := getattr(self, "_lease", None)) and not lease.ended:
            lease.session.garbage.append((current_caller(), Lease.end, lease))
            lease.session.try_destroy_garbage()
