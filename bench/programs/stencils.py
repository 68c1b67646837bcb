"""Stencils that read the nearest neighbours, each with its own kind of edge."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from libraries import Function, Library
from program import Program, Tiled

if TYPE_CHECKING:
    from gputask import Client

PASSES = 200


def shortened(length: int, period: int) -> tuple[int, Any]:
    """Cuts whole periods out of an axis, where the edges cannot be felt after all the passes.

    Returns the new length, and for each old index a new one that has the same result.
    """
    margin = PASSES + 1
    cut = max((length - 2 * margin) // period - 1, 0) * period
    index = np.arange(length)
    middle = np.where(index < margin, index, margin + (index - margin) % period)
    return length - cut, np.where(index >= margin + cut, index - cut, middle)


class Stencil(Program):
    repeats = True
    body: str

    def start(self, library: Library, given: Any) -> Any:
        return given

    def step(self, library: Library, u: Any, given: Any) -> Any:
        raise NotImplementedError

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        u, v = gpu.zeros(self.shape, self.dtype), gpu.zeros(self.shape, self.dtype)
        u.copy_from(inputs[0])
        with gpu.repeat(PASSES):
            gpu.map(self.body, u=u.read, v=v.write)
            gpu.swap(u, v)
        return u

    def peer(self, library: Library) -> Function:
        def step(u: Any, given: Any) -> Any:
            return self.step(library, u, given)

        return library.repeated(PASSES, partial(self.start, library), step)

    def check(self, found: Any) -> None:
        block = self.random().block
        lengths, indices = zip(*map(shortened, self.shape, block.shape), strict=True)
        self.expect(found, self.peer(Library())(Tiled(block, lengths).whole()), list(indices))


class Heat(Stencil):
    """Five points, and a cold edge."""

    title = "heat"
    body = """
        bool edge = i == 0 || j == 0 || i == u.shape[0] - 1 || j == u.shape[1] - 1;
        v[i][j] = edge ? 0 : (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]) / 4;"""

    def step(self, library: Library, u: Any, given: Any) -> Any:
        return library.pad((u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4)


class Advection(Stencil):
    """Three points, upwind, on a grid that wraps around."""

    title = "advection"
    body = """
        auto up = i > 0 ? i - 1 : u.shape[0] - 1, left = j > 0 ? j - 1 : u.shape[1] - 1;
        v[i][j] = 0.625f * u[i][j] + 0.25f * u[up][j] + 0.125f * u[i][left];"""

    def step(self, library: Library, u: Any, given: Any) -> Any:
        return 0.625 * u + 0.25 * library.xp.roll(u, 1, 0) + 0.125 * library.xp.roll(u, 1, 1)


class Poisson(Stencil):
    """Nine points and a source. The edge is never written."""

    title = "poisson"
    body = """
        if (i == 0 || j == 0 || i == u.shape[0] - 1 || j == u.shape[1] - 1)
            return;
        auto sides = u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1];
        auto corners = u[i - 1][j - 1] + u[i - 1][j + 1] + u[i + 1][j - 1] + u[i + 1][j + 1];
        v[i][j] = 0.1875f * sides + 0.0625f * corners + f[i][j];"""

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        u, v = gpu.zeros(self.shape, self.dtype), gpu.zeros(self.shape, self.dtype)
        with gpu.repeat(PASSES // 2):
            gpu.map(self.body, u=u.read, v=v.write, f=inputs[0].read)
            gpu.map(self.body, u=v.read, v=u.write, f=inputs[0].read)
        return u

    def start(self, library: Library, given: Any) -> Any:
        return library.xp.zeros_like(given)

    def step(self, library: Library, u: Any, given: Any) -> Any:
        sides = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        corners = u[:-2, :-2] + u[:-2, 2:] + u[2:, :-2] + u[2:, 2:]
        return library.pad(0.1875 * sides + 0.0625 * corners + given[1:-1, 1:-1])
