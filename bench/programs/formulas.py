"""Formulas of two arrays: six maps, each into a new buffer, and a sum."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from libraries import Function, Library
from program import Program, Tiled

if TYPE_CHECKING:
    from gputask import Buffer, Client


def computed(gpu: Client, expression: str, **arrays: Buffer) -> Buffer:
    first = next(iter(arrays.values()))
    out = gpu.zeros(first.shape, first.dtype)
    operands = {name: array.read for name, array in arrays.items()}
    gpu.map(f"out[i] = {expression};", over=None, out=out.write, **operands)
    return out


def summed(gpu: Client, array: Buffer) -> Buffer:
    total = gpu.zeros((), array.dtype)
    gpu.map("total += a[i];", a=array.read, total=total.reduce("sum"))
    return total


class Formula(Program):
    def terms(self, xp: Any, x: Any, y: Any) -> Any:
        raise NotImplementedError

    def inputs(self) -> list[Tiled]:
        return [self.random(0), self.random(1)]

    def peer(self, library: Library) -> Function:
        terms = library.fused(lambda x, y: self.terms(library.xp, x, y))
        return library.compiled(lambda x, y: terms(x, y).sum())

    def check(self, found: Any) -> None:
        x, y = self.inputs()
        self.expect(found, self.terms(np, x.block.astype(np.float64), y.block) @ x.counts())


class Distance(Formula):
    """The distances of points from (1, 2)."""

    title = "distance"

    def terms(self, xp: Any, x: Any, y: Any) -> Any:
        dx, dy = x - 1, y - 2
        return xp.sqrt(dx * dx + dy * dy)

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        x, y = inputs
        dx, dy = computed(gpu, "a[i] - 1", a=x), computed(gpu, "a[i] - 2", a=y)
        xx, yy = computed(gpu, "a[i] * a[i]", a=dx), computed(gpu, "a[i] * a[i]", a=dy)
        squares = computed(gpu, "a[i] + b[i]", a=xx, b=yy)
        return summed(gpu, computed(gpu, "sqrt(a[i])", a=squares))


class Loss(Formula):
    """The squared error of a logistic model."""

    title = "loss"

    def terms(self, xp: Any, x: Any, y: Any) -> Any:
        error = 1 / (1 + xp.exp(1 - 3 * x)) - y
        return error * error

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        x, y = inputs
        t = computed(gpu, "1 - 3 * a[i]", a=x)
        t = computed(gpu, "exp(a[i])", a=t)
        t = computed(gpu, "1 + a[i]", a=t)
        t = computed(gpu, "1 / a[i]", a=t)
        t = computed(gpu, "a[i] - b[i]", a=t, b=y)
        return summed(gpu, computed(gpu, "a[i] * a[i]", a=t))


class Rosenbrock(Formula):
    title = "rosenbrock"

    def terms(self, xp: Any, x: Any, y: Any) -> Any:
        valley, rest = y - x * x, 1 - x
        return 100 * valley * valley + rest * rest

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        x, y = inputs
        valley = computed(gpu, "a[i] - b[i]", a=y, b=computed(gpu, "a[i] * a[i]", a=x))
        steep = computed(gpu, "100 * a[i] * a[i]", a=valley)
        gentle = computed(gpu, "a[i] * a[i]", a=computed(gpu, "1 - a[i]", a=x))
        return summed(gpu, computed(gpu, "a[i] + b[i]", a=steep, b=gentle))
