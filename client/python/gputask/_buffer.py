"""Buffer: an array in the daemon, and the ways to use, read and write it."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._arguments import Access, Reduction, Scalar
from ._errors import ArgumentError, InvalidError
from ._handle import Handle
from ._interrupts import completes, on_exception
from ._session import Session, Unique
from ._ticket import Ticket
from ._values import (
    DTYPES,
    REDUCTIONS,
    TOKEN,
    USUAL_TYPES,
    Array,
    check_receiver,
    choose,
    converted,
)
from ._work import Batch, Work, current_caller

if TYPE_CHECKING:
    from ._acquisition import Acquisition
    from ._device import DeviceView, Mapping

Mode = Literal["read", "write", "rw"]


class Buffer(_native.Buffer, Unique):
    """A row-major array in the daemon, or a token. It is freed when it is closed or collected."""

    _handle: Handle
    _session: Session
    _name: str | None = None

    @cached_property
    def _mappings(self) -> "dict[bool, tuple[int, Mapping]]":
        """A reader's and a writer's, each with the id of its memory."""
        return {}

    def __repr__(self) -> str:
        what = "token" if self._type == TOKEN else f"{self.dtype} {self.shape}"
        return f"<gputask.Buffer {what}{f' {self.name!r}' if self.name else ''}>"

    def __bool__(self) -> bool:
        raise ArgumentError("a buffer is neither true nor false: use item(), or Client.while_()")

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def reduce(self, reduction: Reduction) -> Access:
        """A map combines into this scalar or array, and the result replaces it."""
        return self._reduction(choose("reduction", reduction, REDUCTIONS))

    def _converted(self, data: ArrayLike) -> Array:
        if self._type == TOKEN:
            raise InvalidError("a token has no data")
        return converted(data, self.dtype)

    def upload(self, data: ArrayLike, first: int | None = None) -> None:
        """Replaces the contents, or with `first` the elements from there on, counted flat.

        `data` may be changed as soon as this returns.
        """
        array = self._converted(data)
        if first is None and array.shape != self.shape:
            raise InvalidError(f"an array of shape {array.shape} cannot replace {self!r}")
        self._send(array, first or 0)

    def _send(self, array: Array, first: int) -> None:
        session = self._session
        if not session.add_tracked(session.native.upload, self._handle.id, first, array):
            session.flush()

    def download(self, first: int | None = None, count: int | None = None) -> Ticket[Array]:
        """Submits a copy to a new array: of everything, or of `count` elements, counted flat."""
        shape, start = self.shape, first or 0
        if first is not None or count is not None:
            shape = (self.size - start if count is None else count,)
            if not 0 <= start <= start + shape[0] <= self.size:
                raise InvalidError(f"elements {start} to {start + shape[0]} are not in {self!r}")
        array, session, work = np.empty(shape, self.dtype), self._session, Work()

        def add_download() -> Batch:
            session.native.download(self._handle.id, start, array)
            return session.open

        batch = session.add_alone((work, session.unreported), add_download)
        return Ticket(session, work, session.caller_state(), array, batch)

    def numpy(self, timeout: float | None = None) -> Array:
        """A copy of the contents. It waits only for the tasks that they depend on."""
        if timeout is not None:
            return self.download().result(timeout)
        array, session = np.empty(self.shape, self.dtype), self._session
        read = session.read(self, array)
        if read is True:
            session.dispatch_if_due()
            return array
        if read is False:
            return self.download().result()
        work = Work()
        work.running[read] = None
        return Ticket(session, work, session.caller_state(), array, read).result()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidError("a buffer cannot be an array without a copy: use acquire()")
        return np.asarray(self.numpy(), dtype)

    def item(self) -> Any:
        """The one element, as a Python number."""
        return self.numpy().item()

    def fill(self, value: Scalar) -> None:
        element = self._converted(value)
        if element.size != 1:
            raise InvalidError(f"a buffer is filled with one value, not {element.size}")
        self._session.add(self._session.native.fill, self._handle.id, element.tobytes())

    def copy_from(self, source: "Buffer") -> None:
        """`source` has the same type and number of elements."""
        self._session.add(self._session.native.copy, self._handle.id, id_of(source))

    def save(self, receiver: Callable[[Array], object]) -> None:
        """A download that may stand in a loop or a plan. Each run gives `receiver` a new array.

        It is called in order, before the ticket completes, by a thread that waits on the client.
        What it raises comes out of this caller's wait or ticket, which can then be repeated. It may
        use the client, but other threads cannot meanwhile. None is called while a body is recorded.
        """
        check_receiver(receiver)
        dtype, shape = self.dtype, self.shape

        def saver(data: bytearray) -> None:
            receiver(np.ndarray(shape, dtype, data))

        self._session.save(self._handle.id, saver)

    def acquire(self, mode: Mode = "rw", timeout: float | None = None) -> "Acquisition[Array]":
        """Asks for the contents in shared memory: `with x.acquire("read") as array:`."""
        from ._acquisition import Acquisition, HostLease

        return Acquisition(HostLease(self, mode), timeout)._begin()

    def acquire_device(
        self, mode: Mode = "rw", timeout: float | None = None
    ) -> "Acquisition[DeviceView]":
        """Asks for a named buffer's device memory, for torch.from_dlpack() and its like."""
        from ._acquisition import Acquisition, DeviceLease

        return Acquisition(DeviceLease(self, mode), timeout)._begin()

    @completes
    def close(self) -> None:
        """Tasks added earlier still finish. A named buffer loses only this handle."""
        session, handle = self._session, self._handle
        if not session.leases and not self._name and handle.try_close():
            return
        with session.lock:
            if lease := session.leases.get(handle.id):
                lease.end()
            self._mappings.clear()
            if (
                lease and lease.batch.outcome is None
            ):  # It cannot be destroyed while it is asked for.
                lease.batch.waiters.append(handle.close)
                return
        handle.close()

    def __enter__(self) -> Self:
        return self

    @on_exception(close)
    def __exit__(self, *exception: object) -> None:
        self.close()


def buffer_of(session: Session, id: int, name: str | None = None) -> Buffer:
    with session.lock:
        buffer = Buffer(session, id)
    buffer._name = name
    return buffer


def id_of(buffer: Buffer) -> int:
    if not isinstance(buffer, Buffer):
        raise ArgumentError(f"a Buffer is needed, not {type(buffer).__name__}")
    return buffer._handle.id


_native.register(Handle, Access, Buffer, current_caller, DTYPES, USUAL_TYPES)
