"""The few calls of the CUDA driver that map a worker's allocation into this process.

They use the device's primary context, which is the one that PyTorch, CuPy and JAX use.
"""

import ctypes
import functools
import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from uuid import UUID

from ._errors import Error, UnavailableError

DLPACK_CUDA = 2
ERROR_DEVICE_UNAVAILABLE = 46
HANDLE_POSIX_FILE_DESCRIPTOR = 1
LOCATION_DEVICE = 1
ACCESS_READ, ACCESS_READ_WRITE = 1, 3
NO_FLAGS = c_uint64(0)


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise UnavailableError(f"cannot load the CUDA driver: {error}") from None


def _call(name: str, *arguments: object) -> None:
    if result := getattr(_driver(), name)(*arguments):
        text = c_char_p(b"unknown error")
        _driver().cuGetErrorString(result, byref(text))
        reason = (text.value or b"").decode()
        if result == ERROR_DEVICE_UNAVAILABLE:
            reason += "; a GPU in exclusive-process mode admits the worker alone"
        raise UnavailableError(f"{name} failed in this process with error {result}: {reason}")


@functools.cache
def _find(uuid: str) -> tuple[int, c_void_p]:
    """The GPU's number in this process, and its context, which is kept for good."""
    count, device, context = c_int(), c_int(), c_void_p()
    found = ctypes.create_string_buffer(16)
    _call("cuInit", 0)
    _call("cuDeviceGetCount", byref(count))
    for number in range(count.value):
        _call("cuDeviceGet", byref(device), number)
        _call("cuDeviceGetUuid_v2", found, device)
        if uuid.endswith(str(UUID(bytes=found.raw))):  # It starts with GPU- or MIG-.
            _call("cuDevicePrimaryCtxRetain", byref(context), device)
            return number, context
    raise UnavailableError(f"the buffer is on {uuid}, which CUDA_VISIBLE_DEVICES hides")


@contextmanager
def _entered(context: c_void_p) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def _unmap(pid: int, context: c_void_p, undo: ExitStack) -> None:
    if os.getpid() == pid:  # A forked child must not use the driver.
        with suppress(Error), _entered(context), undo:
            _call("cuCtxSynchronize")  # Kernels may still use the memory.


class CudaMapping:
    def __init__(self, fd: int, size: int, uuid: str, writable: bool) -> None:
        number, self._context = _find(uuid)
        self.device = DLPACK_CUDA, number
        self.address = 0
        if size == 0:
            return
        allocation, address, length = c_uint64(), c_uint64(), c_size_t(size)
        access = (c_int * 3)(
            LOCATION_DEVICE, number, ACCESS_READ_WRITE if writable else ACCESS_READ
        )
        with _entered(self._context), ExitStack() as undo:
            _call(
                "cuMemImportFromShareableHandle",
                byref(allocation),
                c_void_p(fd),
                HANDLE_POSIX_FILE_DESCRIPTOR,
            )
            undo.callback(_call, "cuMemRelease", allocation)
            _call("cuMemAddressReserve", byref(address), length, c_size_t(0), c_uint64(0), NO_FLAGS)
            undo.callback(_call, "cuMemAddressFree", address, length)
            _call("cuMemMap", address, length, c_size_t(0), allocation, NO_FLAGS)
            undo.callback(_call, "cuMemUnmap", address, length)
            _call("cuMemSetAccess", address, length, access, c_size_t(1))
            finalizer = weakref.finalize(self, _unmap, os.getpid(), self._context, undo.pop_all())
        finalizer.atexit = False
        self.address = address.value

    def synchronize(self) -> None:
        with _entered(self._context):
            _call("cuCtxSynchronize")
