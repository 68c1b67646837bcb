"""What the programs have in common: their inputs, their two forms, and how results are checked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from gputask import Client
    from libraries import Library

Shape = tuple[int, ...]
PERIODS = {1: (100_003,), 2: (61, 67)}


class WrongResult(Exception):
    pass


def gather(array: Any, indices: list[Any]) -> Any:
    """Takes the given indices along each axis, of an array of any library."""
    return array[indices[0]] if len(indices) == 1 else array[:, indices[1]][indices[0]]


@dataclass(frozen=True)
class Tiled:
    """An input that repeats a random block, whose sides are primes.

    So a device can make a large input at once, and NumPy can predict every element of a result
    from a small one.
    """

    block: Any
    shape: Shape

    def indices(self) -> list[Any]:
        """For each axis, the index in the block of each index."""
        return [np.arange(n) % side for n, side in zip(self.shape, self.block.shape, strict=True)]

    def counts(self, axis: int = 0) -> Any:
        """How often each index of the block comes along that axis."""
        side = self.block.shape[axis]
        whole, rest = divmod(self.shape[axis], side)
        return whole + (np.arange(side) < rest)

    def whole(self) -> Any:
        return gather(self.block, self.indices())


class Program:
    """One computation at one size, written for gputask and for the array libraries."""

    title: str
    on_host = False  # The inputs and the result are NumPy arrays, and copying them is timed.
    compiles = False  # Each run compiles new code.
    repeats = False  # It is a loop with a fixed count.

    def __init__(self, shape: Shape, dtype: type[np.floating[Any]]) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.name = f"{self.title}-{'x'.join(map(str, shape))}-f{8 * self.dtype.itemsize}"

    def random(self, seed: int = 0) -> Tiled:
        """Values from 0 up to 1."""
        sides = tuple(map(min, self.shape, PERIODS[len(self.shape)]))
        return Tiled(np.random.default_rng(seed).random(sides, self.dtype), self.shape)

    def inputs(self) -> list[Tiled]:
        return [self.random()]

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        """Adds the tasks, and returns the result's buffer."""
        raise NotImplementedError

    def peer(self, library: Library) -> Callable[..., Any]:
        """Returns a function from the inputs to the result."""
        raise NotImplementedError

    def check(self, found: Any) -> None:
        """Raises WrongResult unless this NumPy array is the result."""
        raise NotImplementedError

    def expect(self, found: Any, values: Any, indices: list[Any] | None = None) -> None:
        """`found` must be `values`, or what the indices gather from them, but for rounding."""
        shape = tuple(map(len, indices)) if indices else np.shape(values)
        if found.shape != shape:
            raise WrongResult(f"its shape is {found.shape}, not {shape}")
        allowed = np.abs(values).max() * (5e-5 if found.dtype == np.float32 else 1e-11)
        if indices and len(indices) == 2:
            # A row at a time, which keeps a large result's differences in the cache.
            wide = values.astype(found.dtype).take(indices[1], axis=1)
            pairs = zip(found, indices[0], strict=True)
            error = np.max([np.abs(row - wide[index]).max() for row, index in pairs])
        else:
            error = np.abs(found - (gather(values, indices) if indices else values)).max()
        if not error <= allowed:
            raise WrongResult(f"it is off by {error:.3g}, where rounding explains {allowed:.3g}")
