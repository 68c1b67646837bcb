"""Maps that go along the rows of one matrix, and down the columns of another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from libraries import Function, Library
from program import Program

if TYPE_CHECKING:
    from gputask import Client


class Transpose(Program):
    title = "transpose"

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        t = gpu.zeros(self.shape[::-1], self.dtype)
        gpu.map("t[i][j] = m[j][i];", m=inputs[0].read, t=t.write)
        return t

    def peer(self, library: Library) -> Function:
        return library.compiled(lambda m: library.dense(m.T))

    def check(self, found: Any) -> None:
        m = self.random()
        self.expect(found, m.block.T, m.indices()[::-1])


class ScaledTranspose(Program):
    """Its indices run over the input."""

    title = "scaled"

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        t = gpu.zeros(self.shape[::-1], self.dtype)
        gpu.map("t[j][i] = 3 * m[i][j];", over=self.shape, m=inputs[0].read, t=t.write)
        return t

    def peer(self, library: Library) -> Function:
        return library.compiled(lambda m: library.dense(3 * m.T))

    def check(self, found: Any) -> None:
        m = self.random()
        self.expect(found, 3 * m.block.T, m.indices()[::-1])
