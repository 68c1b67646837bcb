"""Modules, and launching their kernels."""

from collections.abc import Callable
from typing import Self

import numpy as np

from . import _native
from ._errors import ArgumentError
from ._handle import Handle

Sizes = int | tuple[int, ...]


class Kernel:
    """Launched as `kernel[grid, block](*arguments)`, or `kernel[grid, block, shared_memory]`."""

    def __init__(self, module: Handle, id: int, name: str, has_types: bool) -> None:
        self._has_types = has_types
        self._name = name
        self._module = module
        self._id = id
        self._last: dict[object, Callable[..., None]] = {}  # Spares a loop the set-up.

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<gputask.Kernel {self.name}>"

    def __getitem__(
        self, geometry: tuple[Sizes, Sizes] | tuple[Sizes, Sizes, int]
    ) -> Callable[..., None]:
        try:
            return self._last[geometry]
        except KeyError:
            pass
        except TypeError:
            raise ArgumentError("a grid or a block is a number or a tuple") from None
        if not isinstance(geometry, tuple) or not 2 <= len(geometry) <= 3:
            raise ArgumentError("write kernel[grid, block] or kernel[grid, block, shared_memory]")
        launch = self.configure(*geometry)
        self._last = {geometry: launch}
        return launch

    def configure(
        self, grid: Sizes, block: Sizes, shared_memory: int = 0, *, cooperative: bool = False
    ) -> Callable[..., None]:
        """Gives a function that adds a launch. Only cooperative blocks may wait for each other."""
        return _native.Launch(
            self._module, self._id, self._has_types, grid, block, shared_memory, cooperative
        )

    def threads(self, count: int, block: int = 256) -> Callable[..., None]:
        """Likewise, with enough blocks for `count` threads."""
        for size in count, block:
            if not isinstance(size, int | np.integer) or size < 0:
                raise ArgumentError(f"{size} is not a whole number of threads")
        return self.configure(-(-int(count) // max(int(block), 1)), block)


class Module:
    """CUDA source or compiled code. It lasts while it or one of its kernels is in use."""

    def __init__(self, handle: Handle, is_source: bool) -> None:
        self._is_source = is_source
        self._handle = handle
        self._kernels: dict[str, Kernel] = {}

    def kernel(self, name: str) -> Kernel:
        """`name` is a C++ name such as "step<float, 256>" for source, else the exact symbol.

        It compiles in the background, so a CompileError comes from the next wait.
        """
        if name not in self._kernels:
            session = self._handle.session
            id = session.add(session.native.kernel_get, self._handle.id, name)
            has_types = self._is_source or name.startswith("_Z")
            self._kernels[name] = Kernel(self._handle, id, name, has_types)
        return self._kernels[name]

    def close(self) -> None:
        """Ends its kernels too. Tasks added earlier still finish."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
