"""Host tasks. An Acquisition is what the user keeps; its hold is what the session keeps."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import suppress
from threading import get_ident
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from . import _native
from ._device import DeviceView, Mapping, map_export
from ._errors import CancelledError, ClosedError, Error
from ._session import OK, Batch
from ._ticket import Ticket
from ._values import MODES, Array, choose
from ._waiting import deadline_of, wait

if TYPE_CHECKING:
    from ._buffer import Buffer

T = TypeVar("T")

ACQUIRE_MODES = {name: MODES[name] for name in ("read", "write", "rw")}
WITHDRAWAL_SECONDS = 1.0  # A withdrawal that takes longer finishes in later calls.


class Hold(ABC, Generic[T]):
    on_device: bool

    def __init__(self, source: "Buffer", mode: str) -> None:
        self.mode = choose("mode", mode, ACQUIRE_MODES)
        self.writable = mode != "read"
        self.source = source
        self.session = source._session
        self.buffer = source._handle.id
        self.batch = Batch()
        self.thread: int | None = None
        self.ended = False

    @abstractmethod
    def view(self, owner: object) -> T:
        """The granted memory. `owner` lives as long as the view."""

    @abstractmethod
    def finish(self) -> None:
        """Makes the views safe for the time after the release."""

    def begin(self) -> None:
        self.session.holds.add(self)
        self.session.native.acquire(self.batch, self.buffer, self.mode, self.on_device)

    def end(self) -> None:
        with self.session.lock:
            if self.ended:
                return
            self.ended = True
            waiting = self.batch.submitted and self.batch.outcome is None
            if waiting:
                # It may be granted before the cancel arrives.
                self.batch.waiters.append(self._release_quietly)
                with suppress(Error):
                    self.session.native.cancel(self.batch)
        if waiting:
            wait(self.session, self.batch, deadline_of(WITHDRAWAL_SECONDS))
        else:
            self._release()

    def _release(self) -> None:
        granted = self.batch.outcome and self.batch.outcome[0] == OK
        try:
            if granted:
                self.finish()
        finally:
            with self.session.lock:
                self.session.holds.discard(self)
                if granted:
                    self.session.native.release(self.buffer)

    def _release_quietly(self) -> None:
        self.batch.waiters.remove(self._release_quietly)
        with suppress(Error):
            self._release()

    def forget(self) -> None:
        """In a forked child, to which the acquisition does not belong."""
        self.ended = True


class Region(_native.Region):
    owner: object


class HostHold(Hold[Array]):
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
            region.detach()

    def forget(self) -> None:
        super().forget()
        self.finish()


class DeviceHold(Hold[DeviceView]):
    on_device = True
    _mapping: Mapping | None = None

    def view(self, owner: object) -> DeviceView:
        source = self.source
        fd, size, uuid, memory = self.batch.export
        key = 2 * memory + self.writable  # A reader and a writer never share a mapping.
        if not source._mapping or source._mapping[0] != key:
            source._mapping = key, map_export(fd, size, uuid, self.writable)
        self._mapping = source._mapping[1]
        return DeviceView(self._mapping, source.dtype, source.shape, self, owner)

    def finish(self) -> None:
        self._close_export()
        if self._mapping:
            self._mapping.synchronize()

    def forget(self) -> None:
        if not self.ended and self.batch.outcome and self.batch.outcome[0] == OK:
            self._close_export()
        super().forget()

    def _close_export(self) -> None:
        if (fd := self.batch.export[0]) >= 0:
            os.close(fd)


class Acquisition(Generic[T]):
    """A turn at a buffer's memory, after the tasks added before it and before those added later.

    `with` or `async with` waits for it, gives the view, and releases it. Otherwise get the view by
    result() or await; it is then held until release(), or until this and its views are collected.
    """

    def __init__(self, hold: Hold[T], timeout: float | None) -> None:
        self._hold = hold
        self._timeout = timeout
        self._ticket = Ticket(hold.session, [hold.batch], None)
        try:
            hold.session.add(hold.begin)
        except BaseException:
            hold.end()
            raise

    def _view(self) -> T:
        with self._hold.session.lock:
            if self._hold.ended:
                raise ClosedError("the acquisition has been released")
            return self._hold.view(self)

    def result(self, timeout: float | None = None) -> T:
        """Waits for the view. After a TimeoutError, the buffer is still being asked for."""
        try:
            self._ticket.result(self._timeout if timeout is None else timeout)
        except CancelledError:
            if not self._hold.ended:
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

    def release(self) -> None:
        """Lets later tasks go on, or withdraws the request."""
        self._hold.end()

    def __enter__(self) -> T:
        self._hold.thread = get_ident()
        try:
            return self.result()
        except BaseException:
            self.release()
            raise

    def __exit__(self, *exception: object) -> None:
        self.release()

    async def __aenter__(self) -> T:
        self._hold.thread = get_ident()
        try:
            return await self
        except BaseException:
            self.release()
            raise

    async def __aexit__(self, *exception: object) -> None:
        self.release()

    def __del__(self) -> None:
        if hasattr(self, "_hold") and not self._hold.ended:
            self._hold.session.discard(self._hold.end)
