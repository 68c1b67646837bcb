"""Programs of one map, whose time goes to all that surrounds it."""

from __future__ import annotations

import secrets
from typing import TYPE_CHECKING, Any

import numpy as np
from libraries import Function, Library
from program import Program

if TYPE_CHECKING:
    from gputask import Client


class Request(Program):
    """Uploads an array, and downloads what one operation makes of it."""

    on_host = True
    expression: str

    def operation(self, xp: Any, x: Any) -> Any:
        raise NotImplementedError

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        x, y = gpu.array(inputs[0]), gpu.zeros(self.shape, self.dtype)
        gpu.map(f"y[i] = {self.expression};", x=x.read, y=y.write)
        return y

    def peer(self, library: Library) -> Function:
        operation = library.compiled(lambda x: self.operation(library.xp, x))
        return lambda data: operation(library.upload(data))

    def check(self, found: Any) -> None:
        self.expect(found, self.operation(np, self.random().whole()))


class Triple(Request):
    title, expression = "triple", "3 * x[i]"

    def operation(self, xp: Any, x: Any) -> Any:
        return 3 * x


class Root(Request):
    title, expression = "root", "sqrt(x[i])"

    def operation(self, xp: Any, x: Any) -> Any:
        return xp.sqrt(x)


class Square(Request):
    title, expression = "square", "x[i] * x[i]"

    def operation(self, xp: Any, x: Any) -> Any:
        return x * x


class NewMap(Program):
    """Each run has a new constant in its code, so that no cache has the kernel."""

    compiles = True
    constant = 0.0
    body: str

    def draw(self) -> float:
        self.constant = 1 + secrets.randbelow(2**23) / 2**23
        return self.constant

    def code(self) -> str:
        return self.body.replace("C", repr(self.draw()) + ("f" if self.dtype == np.float32 else ""))

    def elements(self, xp: Any, x: Any, constant: float) -> Any:
        raise NotImplementedError

    def finish(self, elements: Any) -> Any:
        return elements

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        y = gpu.zeros(self.shape, self.dtype)
        gpu.map(self.code(), x=inputs[0].read, y=y.write)
        return y

    def peer(self, library: Library) -> Function:
        def run(given: Any) -> Any:
            constant = self.draw()
            elements = library.fused(lambda x: self.elements(library.xp, x, constant))
            return library.compiled(lambda x: self.finish(elements(x)))(given)

        return run

    def check(self, found: Any) -> None:
        self.expect(found, self.finish(self.elements(np, self.random().whole(), self.constant)))


class NewLine(NewMap):
    title, body = "line", "y[i] = C * x[i] + 1;"

    def elements(self, xp: Any, x: Any, constant: float) -> Any:
        return constant * x + 1


class NewWave(NewMap):
    title, body = "wave", "y[i][j] = exp(-x[i][j]) * sin(C * x[i][j]);"

    def elements(self, xp: Any, x: Any, constant: float) -> Any:
        return xp.exp(-x) * xp.sin(constant * x)


class NewSum(NewMap):
    title, body = "sum", "total += (x[i] - C) * (x[i] - C);"

    def elements(self, xp: Any, x: Any, constant: float) -> Any:
        return (x - constant) * (x - constant)

    def finish(self, elements: Any) -> Any:
        return elements.sum()

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        total = gpu.zeros((), self.dtype)
        gpu.map(self.code(), x=inputs[0].read, total=total.reduce("sum"))
        return total
