"""connect() and Client, whose methods create buffers and add tasks."""

import math
import os
import struct
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _fork, _native, _routines
from ._arguments import Access, Argument
from ._buffer import Buffer, buffer_of, id_of
from ._errors import Again, ArgumentError, InvalidError
from ._handle import Handle
from ._interrupts import completes, on_exception
from ._module import Module
from ._session import Session, Unique
from ._ticket import Ticket, submit, sync
from ._values import (
    DTYPES,
    EXECUTORS,
    PRIORITIES,
    RIGHT,
    TOKEN,
    TRANSPOSE_A,
    TRANSPOSE_B,
    ShapeLike,
    as_array,
    check_receiver,
    choose,
    converted,
    is_plain_array,
    shape_of,
    type_of,
)

if TYPE_CHECKING:
    from ._plan import Plan

T = TypeVar("T")
Path = str | os.PathLike[str]
Priority = Literal["low", "normal", "high"]


class Layout(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Span(NamedTuple):
    """One step on the device. Times count from the start of the first."""

    name: str
    stream: int
    start_ns: int
    end_ns: int


def _retry_after_signal(call: Callable[..., T], *arguments: object) -> T:
    while True:
        with suppress(Again):  # A signal came, and its handler raised nothing.
            return call(*arguments)


def connect(
    socket: Path | None = None,
    *,
    device: str | None = None,
    executor: Literal["auto", "stream", "graph"] = "auto",
    priority: Priority = "normal",
    isolated: bool = False,
    shared: bool = False,
    time_limit: float | None = None,
) -> "Client":
    """Connects to `socket`, else $GPUTASK_SOCKET, else the system daemon, else a private one.

    `device` is "host", "cuda", "cuda:N", "GPU-<uuid>" or "MIG-<uuid>". An `isolated` client has a
    worker of its own, and no named buffers. A `shared` one uses the shared worker even under
    `gputask exec`. After `time_limit` seconds the client ends, kernels and all. It warns if it uses
    the CPU although neither a device nor a socket was given.
    """
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise InvalidError(f"the time limit is {time_limit}: it must be positive, or None")
    native = _retry_after_signal(
        _native.Connection,
        os.fsencode(socket or ""),
        device,
        choose("executor", executor, EXECUTORS),
        choose("priority", priority, PRIORITIES),
        math.ceil((time_limit or 0) * 1000),
        isolated,
        shared,
    )
    session = Session(native)
    _fork.register(session)
    client = Client(session)
    if client.device == "host" and not (device or socket or os.environ.get("GPUTASK_SOCKET")):
        message = (
            'no GPU is available, so this runs on the host\'s CPU: device="host" asks for that'
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return client


def daemon_status(socket: Path | None = None) -> dict[str, Any]:
    """What `gputask status --json` prints. It starts no worker."""
    import json

    status: dict[str, Any] = json.loads(
        _retry_after_signal(_native.daemon_status, os.fsencode(socket or ""))
    )
    return status


class Client(Unique):
    """One connection, from connect(). Its calls add tasks, and do not wait for the device.

    Leaving its with block normally waits for all work. Leaving it by an exception drops the work.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._native = session.native
        self._add = session.add
        self._device = session.native.device()

    @property
    def device(self) -> str:
        """Such as "cuda:0" or "host"."""
        return self._device

    def __repr__(self) -> str:
        return f"<gputask.Client on {self.device}>"

    # Buffers

    def zeros(
        self,
        shape: ShapeLike = (),
        dtype: DTypeLike = np.float64,
        *,
        name: str | None = None,
        exist_ok: bool = False,
    ) -> Buffer:
        """With a `name`, the buffer is shared by your clients, and is kept until it is removed."""
        if name is None and (buffer := self._session.try_zeros(shape, dtype)) is not None:
            return buffer
        layout = type_of(dtype), shape_of(shape)
        if name is None:
            return buffer_of(self._session, self._add(self._native.buffer_create, *layout))
        id = self._add(self._native.named_create, name, *layout, None, exist_ok)
        return buffer_of(self._session, id, name)

    def array(
        self,
        data: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        name: str | None = None,
        exist_ok: bool = False,
    ) -> Buffer:
        """A copy of `data`. With `exist_ok`, opens a buffer of that name that was made from it."""
        if name is None and is_plain_array(data, dtype):
            buffer = self.zeros(data.shape, data.dtype)
            buffer._send(data, 0)
            return buffer
        if dtype is None:
            data = as_array(data)
            dtype = data.dtype
        type = type_of(dtype)
        array = converted(data, DTYPES[type])
        if name is None:
            buffer = self.zeros(array.shape, array.dtype)
            buffer.upload(array)
            return buffer
        create = self._native.named_create
        id = self._session.add_alone((), create, name, type, array.shape, array.data, exist_ok)
        return buffer_of(self._session, id, name)

    def token(self) -> Buffer:
        """A buffer without data, which only orders tasks."""
        return buffer_of(self._session, self._add(self._native.buffer_create, TOKEN, ()))

    def open(self, name: str) -> Buffer:
        return buffer_of(self._session, self._add(self._native.named_open, name), name)

    def remove(self, name: str) -> None:
        """Frees the name at once, and the memory when the last handle is gone."""
        self._add(self._native.named_remove, name)

    def named(self) -> dict[str, Layout]:
        """Your named buffers on this device."""
        listed = self._add(self._native.named_list)
        return {name: Layout(DTYPES[type], shape) for name, (type, shape) in listed}

    # Tasks

    def map(
        self, body: str, /, *also: Access, over: ShapeLike | None = None, **operands: Argument
    ) -> None:
        """Runs `body`, which is CUDA C and sees the `operands`, once for each index i, j, k.

        The indices cover `over`, else the buffers that it writes, else the arrays that it reads.
        `gputask_index[d]` is the index along dimension d, of up to 8.
        """
        sizes = None if over is None else shape_of(over)
        if not self._session.try_map(body, sizes, also, operands):
            self._add(self._native.map, body, sizes, also, operands)

    def module(
        self,
        path: Path | None = None,
        *,
        source: str | bytes | None = None,
        options: Sequence[str] = (),
        headers: Mapping[str, str] | None = None,
    ) -> Module:
        """Reads a .cu, .ptx, .cubin or .fatbin file, or takes its contents as `source`.

        With both, `path` gives the format, stands in messages, and is where includes are sought.
        A `source` may instead be given its included files as `headers`, by name.
        """
        if source is None and (path is None or headers):
            raise ArgumentError("a module needs a path, or a source with or without headers")
        name = os.fsencode(path or "source.cu")
        if b"{" in name and b"__global__" in name and not os.path.exists(name):
            raise ArgumentError("a module's first argument is a path: give source text as source=")
        id = self._add(
            self._native.module_create,
            name,
            source,
            tuple(options.split() if isinstance(options, str) else options),
            tuple((headers or {}).items()),
        )
        handle = Handle(self._session, id, self._native.module_destroy)
        return Module(handle, is_source=name.lower().endswith(b".cu"))

    # These routines are spelled out for type checkers and editors. Any other gets its method from
    # its row in the library's table, at the end of this file.

    def gemm(
        self,
        a: Buffer,
        b: Buffer,
        c: Buffer,
        *,
        alpha: float = 1,
        beta: float = 0,
        transpose_a: bool = False,
        transpose_b: bool = False,
    ) -> None:
        """c = alpha op(a) op(b) + beta c"""
        flags = TRANSPOSE_A * transpose_a | TRANSPOSE_B * transpose_b
        self._add(self._native.call, "gemm", flags, (alpha, beta), id_of(a), id_of(b), id_of(c))

    def syrk(
        self, a: Buffer, c: Buffer, *, alpha: float = 1, beta: float = 0, transpose_a: bool = False
    ) -> None:
        """The lower triangle of c = alpha op(a) op(a)' + beta c"""
        self._add(
            self._native.call, "syrk", TRANSPOSE_A * transpose_a, (alpha, beta), id_of(a), id_of(c)
        )

    def trsm(
        self,
        a: Buffer,
        b: Buffer,
        *,
        alpha: float = 1,
        transpose_a: bool = False,
        right: bool = False,
    ) -> None:
        """b = alpha inverse(op(a)) b, or alpha b inverse(op(a)), for the lower triangle of a"""
        flags = TRANSPOSE_A * transpose_a | RIGHT * right
        self._add(self._native.call, "trsm", flags, (alpha,), id_of(a), id_of(b))

    def potrf(self, a: Buffer) -> None:
        """Replaces the lower triangle of a by its Cholesky factor, and leaves the rest."""
        self._add(self._native.call, "potrf", 0, (), id_of(a))

    def swap(self, a: Buffer, b: Buffer) -> None:
        """Exchanges the contents of two buffers of one type and shape. It may stand in a loop."""
        self._add(self._native.swap, id_of(a), id_of(b))

    def label(self, text: str) -> None:
        """Names the next task or loop, in errors and profiles."""
        self._add(self._native.label, text)

    def set_priority(self, priority: Priority) -> None:
        """Of the tasks added from now on."""
        self._add(self._native.priority_set, choose("priority", priority, PRIORITIES))

    # Loops and plans: the body of the with block runs once, and its tasks are recorded.

    def repeat(self, count: int) -> AbstractContextManager[None]:
        """The tasks of the with block run `count` times."""
        from ._recording import Loop

        return Loop(self._session, count == 1, self._native.repeat_begin, count)

    def while_(
        self, condition: Buffer, limit: int, *, continue_on_limit: bool = False
    ) -> AbstractContextManager[None]:
        """The tasks of the with block run while the one integer or bool `condition` is not zero.

        If it is still true after `limit` passes, the loop fails, unless `continue_on_limit`.
        """

        def begin(condition: Buffer) -> None:
            self._native.while_begin(id_of(condition), limit, continue_on_limit)

        from ._recording import Loop

        return Loop(self._session, False, begin, condition)

    def plan(self) -> AbstractContextManager["Plan"]:
        """The tasks of the with block become a plan, and do not run yet."""
        from ._plan import Plan, PlanRecording

        return PlanRecording(self._session, Plan())

    # Batches

    def submit(self) -> Ticket[None]:
        """Gives a ticket for what this thread or asyncio task has added since its last."""
        return submit(self._session)

    def sync(self, timeout: float | None = None) -> None:
        """Waits for all work. Raises an unseen failure: the caller's, or one nobody has seen."""
        sync(self._session, timeout)

    def cancel_all(self) -> None:
        """Like Ticket.cancel() for all work, submitted or not."""
        self._session.cancel_all()

    def stats(self) -> dict[str, int]:
        """The counters of gputask_stats, such as "tasks" and "memory_used"."""
        return self._add(self._native.stats)

    def trace(self, receiver: Callable[[Span], object]) -> None:
        """Times all later steps, which then run on streams. `receiver` is called as for save()."""
        check_receiver(receiver)
        numbers = struct.Struct("3Q")

        def tracer(data: bytearray) -> None:
            name = data[numbers.size :].decode(errors="backslashreplace")
            receiver(Span(name, *numbers.unpack_from(data)))

        self._session.trace(tracer)

    @completes
    def close(self) -> None:
        """Releases what is acquired, drops unfinished work, and frees all that the client owns."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    @on_exception(close)
    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None and not self._session.closed:
            self._session.release_all()
            deliveries = None
            while deliveries != self._session.deliveries:  # Receivers may have added work.
                deliveries = self._session.deliveries
                self.sync()
        self.close()


_routines.add_missing_methods(Client)
