"""A named buffer's device memory, mapped into this process and offered through DLPack."""

import mmap
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from . import _native
from ._errors import ClosedError

if TYPE_CHECKING:
    from ._acquisition import DeviceLease
from ._values import DLPACK_CODES

DLPACK_CPU = 1


class Mapping(Protocol):
    """It lasts until it is collected, and keeps the memory even if the buffer is removed."""

    address: int
    device: tuple[int, int]  # As DLPack numbers it.

    def synchronize(self) -> None:
        """Waits for this process's own work on the device."""


class HostMapping:
    def __init__(self, fd: int, size: int, writable: bool) -> None:
        access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
        memory = mmap.mmap(fd, size, access=access) if size else bytearray(1)
        self._bytes = np.frombuffer(memory, np.uint8)
        self.address: int = self._bytes.ctypes.data
        self.device = DLPACK_CPU, 0

    def synchronize(self) -> None:
        pass


def map_export(fd: int, size: int, uuid: str, writable: bool) -> Mapping:
    """The descriptor stays the caller's."""
    if not uuid:
        return HostMapping(fd, size, writable)
    from ._cuda import CudaMapping  # Only these programs load the driver.

    return CudaMapping(fd, size, uuid, writable)


class DeviceView:
    """An acquired buffer for torch.from_dlpack(), cupy.from_dlpack() and their like."""

    def __init__(
        self,
        mapping: Mapping,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        lease: "DeviceLease",
        owner: object,
    ) -> None:
        self._dtype = dtype
        self._shape = shape
        self._mapping = mapping
        self._lease = lease
        self._owner = owner

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._mapping.device

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Earlier tasks have finished by now, so no stream has anything to wait for."""
        if self._lease.ended:
            raise ClosedError("the acquisition has been released")
        if copy or dl_device not in (None, self._mapping.device):
            raise BufferError("a device view is given in place: copy or move it afterwards")
        return _native.dlpack(
            self,
            self._mapping.address,
            self._mapping.device,
            (DLPACK_CODES[self.dtype], 8 * self.dtype.itemsize),
            self.shape,
            not self._lease.writable,
            max_version is not None and max_version[0] >= 1,
        )
