"""What tasks take beside plain numbers."""

import itertools
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from . import _native
from ._errors import ArgumentError, InvalidError
from ._values import KIND_ACCESS, KIND_FIELD

Reduction = Literal["sum", "product", "min", "max", "and", "or", "xor"]
Scalar = bool | int | float | np.bool_ | np.integer[Any] | np.floating[Any]


class Access(_native.Argument):
    """A buffer and what a task does with it: x.read, x.write, x.rw, x.accumulate, x.reduce()."""

    __slots__ = ()

    def at(self, first: int) -> "Access":
        """Passes a kernel the address of that element. The access covers the whole buffer."""
        return Access(self._handle, self._mode, first=first)

    def also(self) -> "Access":
        """Declares the access without passing the buffer."""
        return Access(self._handle, self._mode, kind=KIND_ACCESS)

    def _as_field(self, offset: int) -> "Access":
        return Access(self._handle, self._mode, first=self._first, kind=KIND_FIELD, offset=offset)


class Struct(_native.Argument):
    """A struct that a kernel takes by value, from bytes or one element of a structured array.

    `addresses` puts buffers' addresses into it, each at an offset or in the field of that name.
    """

    __slots__ = ("_fields",)

    def __init__(
        self,
        value: bytes | np.void | np.ndarray[Any, Any],
        addresses: Mapping[Any, Access] | None = None,
    ) -> None:
        layout = getattr(getattr(value, "dtype", None), "fields", None) or {}
        fields = []
        for place, access in (addresses or {}).items():
            if isinstance(place, str) and place not in layout:
                raise InvalidError(f"the struct has no field {place!r}")
            if not isinstance(access, Access):
                raise ArgumentError(f"field {place!r} needs a buffer's access, such as x.read")
            fields.append(access._as_field(layout[place][1] if place in layout else place))
        data = value.tobytes() if isinstance(value, np.generic | np.ndarray) else value
        self._fields = tuple(fields)
        super().__init__(data, fields=self._fields)


class Variable(_native.Argument):
    """A scalar that each run of a plan may set. Elsewhere it stands for `default`."""

    __slots__ = ("_dtype",)
    _numbers = itertools.count()

    def __init__(self, default: Scalar) -> None:
        super().__init__(default, variable=next(self._numbers) % (2**32 - 1) + 1)
        self._dtype = np.dtype(np.int64) if type(default) is int else np.asarray(default).dtype

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype


Argument = Access | Struct | Variable | Scalar
