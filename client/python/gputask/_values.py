"""The enumerations of gputask.h, and NumPy's arrays and types as the library wants them."""

import inspect
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._errors import ArgumentError, InvalidError

Array = NDArray[Any]
ShapeLike = SupportsIndex | Sequence[SupportsIndex]

TOKEN = 0
DTYPES = [np.dtype(code) for code, _ in _native.types]
DLPACK_CODES = {np.dtype(code): number for code, number in _native.types}
MODES = {"read": 1, "write": 2, "rw": 3, "accumulate": 4, "reduce": 5}
REDUCTIONS = {"sum": 1, "product": 2, "min": 3, "max": 4, "and": 5, "or": 6, "xor": 7}
EXECUTORS = {"auto": 0, "stream": 1, "graph": 2}
PRIORITIES = {"low": -1, "normal": 0, "high": 1}
KIND_FIELD, KIND_ACCESS = 4, 5
TRANSPOSE_A, TRANSPOSE_B, RIGHT = 1, 2, 4

_TYPES = {(dtype.kind, dtype.itemsize): i for i, dtype in enumerate(DTYPES) if i != TOKEN}
# The usual ways to give each type, which need no call of NumPy.
USUAL_TYPES = {
    spelling: _TYPES[dtype.kind, dtype.itemsize]
    for spelling, dtype in [
        *((each, np.dtype(each)) for each in (bool, int, float)),
        *(
            (each, dtype)
            for dtype in DTYPES[TOKEN + 1 :]
            for each in (dtype, dtype.type, dtype.name, dtype.str[1:])
        ),
    ]
}


def choose(what: str, word: str, choices: Mapping[str, int]) -> int:
    if word not in choices:
        raise InvalidError(f"the {what} {word!r} is none of {', '.join(choices)}")
    return choices[word]


def check_receiver(receiver: object) -> None:
    """Nothing would await a coroutine, so its arrays would be lost."""
    if not callable(receiver) or inspect.iscoroutinefunction(receiver):
        raise ArgumentError(f"a receiver is a plain function of one argument, not {receiver!r}")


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
    if type(shape) is int:
        return (shape,)
    return tuple(shape) if type(shape) is tuple or np.iterable(shape) else (shape,)


def is_plain_array(data: object, dtype: object) -> TypeGuard[Array]:
    """Whether it can be sent as it is, to a buffer of that type, or with None of its own."""
    return (
        type(data) is np.ndarray
        and (data.dtype in USUAL_TYPES if dtype is None else data.dtype is dtype)
        and data.flags.c_contiguous
    )


def as_array(data: ArrayLike) -> Array:
    if isinstance(data, np.ndarray) and hasattr(data, "mask") and np.any(data.mask):
        raise ArgumentError("a buffer has no mask: say what masked elements become, with filled()")
    return np.asarray(data)


def _from_objects(given: Array, dtype: np.dtype[Any]) -> Array:
    for value in given.flat:
        if not isinstance(value, numbers.Real | np.bool_):
            raise ArgumentError(f"a buffer cannot hold {value!r}: it holds real numbers")
    if dtype.kind != "f":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        for value in given.flat:
            if not (abs(value) < math.inf and value % 1 == 0 and least <= int(value) <= most):
                raise InvalidError(f"{value} does not fit in {dtype}")
    try:
        return given.astype(dtype, order="C")
    except OverflowError as error:
        raise InvalidError(str(error)) from None


def converted(data: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """A row-major array of that type. Floats round; integers and bools take only exact values."""
    if is_plain_array(data, dtype):
        return data
    given = as_array(data)
    if given.dtype == dtype:
        return np.asarray(given, order="C")
    # NumPy makes floats of a list such as [2**63 + 1, 1], which loses digits.
    may_be_rounded = given.dtype.kind == "f" and dtype.kind in "iu" and isinstance(data, Sequence)
    if given.dtype.kind == "O" or (may_be_rounded and np.any(abs(given) >= np.float64(2**53))):
        return _from_objects(np.asarray(data, object), dtype)
    if given.dtype.kind != "f":  # A long double can be rounded too.
        type_of(given.dtype)
    with np.errstate(invalid="ignore"):
        array = given.astype(dtype, order="C")
    if dtype.kind != "f" and not np.array_equal(array, given):
        raise InvalidError(f"{given[array != given].flat[0]} does not fit in {dtype}")
    return array
