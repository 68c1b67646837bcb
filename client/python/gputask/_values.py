"""The enumerations of gputask.h, and NumPy's arrays and types as the library wants them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._errors import ArgumentError, InvalidError

Array = NDArray[Any]
ShapeLike = SupportsIndex | Sequence[SupportsIndex]

TOKEN = 0
DTYPES = [np.dtype(name) for name in "V0 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 ?".split()]
MODES = {"read": 1, "write": 2, "rw": 3, "accumulate": 4, "reduce": 5}
REDUCTIONS = {"sum": 1, "product": 2, "min": 3, "max": 4, "and": 5, "or": 6, "xor": 7}
EXECUTORS = {"auto": 0, "stream": 1, "graph": 2}
PRIORITIES = {"low": -1, "normal": 0, "high": 1}
KIND_FIELD, KIND_ACCESS = 4, 5
TRANSPOSE_A, TRANSPOSE_B, RIGHT = 1, 2, 4

_TYPES = {(dtype.kind, dtype.itemsize): i for i, dtype in enumerate(DTYPES) if i != TOKEN}


def choose(what: str, word: str, choices: Mapping[str, int]) -> int:
    if word not in choices:
        raise InvalidError(f"the {what} {word!r} is none of {', '.join(choices)}")
    return choices[word]


def type_of(dtype: DTypeLike) -> int:
    """Byte order makes no difference."""
    try:
        known = np.dtype(dtype)
        return _TYPES[known.kind, known.itemsize]
    except (KeyError, TypeError):
        raise ArgumentError(
            f"a buffer cannot hold {dtype}: it holds bool, integers, or floats of up to 64 bits"
        ) from None


def shape_of(shape: Any) -> tuple[int, ...]:
    return tuple(shape) if np.iterable(shape) else (shape,)


def as_array(data: ArrayLike) -> Array:
    if isinstance(data, np.ndarray) and np.any(getattr(data, "mask", False)):
        raise ArgumentError("a buffer has no mask: say what masked elements become, with filled()")
    return np.asarray(data)


def _whole_numbers(data: Sequence[Any], dtype: np.dtype[Any]) -> Array:
    """NumPy makes floats of a list such as [2**63 + 1, 1], which loses digits."""
    given, limits = np.asarray(data, object), np.iinfo(dtype)
    for value in given.flat:
        if not (math.isfinite(value) and limits.min <= int(value) <= limits.max and value % 1 == 0):
            raise InvalidError(f"{value} does not fit in {dtype}")
    return given.astype(dtype, order="C")


def converted(data: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """A row-major array of that type. Floats may be rounded; whole numbers must stay exact."""
    given = as_array(data)
    if given.dtype == dtype:
        return np.asarray(given, order="C")
    may_be_rounded = given.dtype.kind == "f" and dtype.kind in "iu"
    if may_be_rounded and isinstance(data, list | tuple) and np.any(abs(given) >= 2**53):
        return _whole_numbers(data, dtype)
    type_of(given.dtype)
    with np.errstate(invalid="ignore"):
        array = given.astype(dtype, order="C")
    if dtype.kind != "f" and not np.array_equal(array, given):
        raise InvalidError(f"{given[array != given].flat[0]} does not fit in {dtype}")
    return array
