"""Reductions into arrays: along an axis of a matrix, and by a label."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from libraries import Function, Library
from program import Program, Shape, Tiled

if TYPE_CHECKING:
    from gputask import Client


def in_sixteenths(values: Tiled) -> Tiled:
    """A million of these add up exactly in f32, in whatever order a library takes them."""
    return Tiled(np.floor(values.block * 16) / 16, values.shape)


class Sums(Program):
    axis: int  # The one that is reduced.
    body: str

    def inputs(self) -> list[Tiled]:
        return [in_sixteenths(self.random())]

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        out = gpu.zeros(self.shape[1 - self.axis], self.dtype)
        gpu.map(self.body, m=inputs[0].read, o=out.reduce("sum"))
        return out

    def peer(self, library: Library) -> Function:
        return library.compiled(lambda m: m.sum(self.axis))

    def check(self, found: Any) -> None:
        (m,) = self.inputs()
        sums = np.tensordot(m.block, m.counts(self.axis), (self.axis, 0))
        self.expect(found, sums, [m.indices()[1 - self.axis]])


class RowSums(Sums):
    title, axis, body = "row-sums", 1, "o[i] += m[i][j];"


class ColumnSums(Sums):
    title, axis, body = "column-sums", 0, "o[j] += m[i][j];"


class Maxima(Program):
    axis: int
    body: str

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        out = gpu.zeros(self.shape[1 - self.axis], self.dtype)
        gpu.map(self.body, m=inputs[0].read, o=out.reduce("max"))
        return out

    def peer(self, library: Library) -> Function:
        return library.compiled(lambda m: library.xp.amax(m, self.axis))

    def check(self, found: Any) -> None:
        m = self.random()
        self.expect(found, m.block.max(self.axis), [m.indices()[1 - self.axis]])


class RowMaxima(Maxima):
    title, axis, body = "row-maxima", 1, "o[i] = max(o[i], m[i][j]);"


class ColumnMaxima(Maxima):
    title, axis, body = "column-maxima", 0, "o[j] = max(o[j], m[i][j]);"


class Scatter(Program):
    kind: str

    def __init__(self, shape: Shape, dtype: type[np.floating[Any]], bins: int) -> None:
        self.title, self.bins = f"{self.kind}{bins}", bins
        super().__init__(shape, dtype)


class Histogram(Scatter):
    kind = "histogram"

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        counts = gpu.zeros(self.bins, np.int32)
        body = "atomicAdd(&h[(int)(x[i] * bins)], 1);"
        gpu.map(body, x=inputs[0].read, h=counts.accumulate, bins=self.dtype.type(self.bins))
        return counts

    def peer(self, library: Library) -> Function:
        return library.compiled(lambda x: library.histogram(x, self.bins))

    def check(self, found: Any) -> None:
        x = self.random()
        counts = np.bincount((x.block * self.bins).astype(int), x.counts(), self.bins)
        self.expect(found.astype(np.int64), counts)


class SumsByLabel(Scatter):
    kind = "sums"

    def inputs(self) -> list[Tiled]:
        labels = (self.random(1).block * self.bins).astype(np.int32)
        return [Tiled(labels, self.shape), in_sixteenths(self.random())]

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        (labels, x), sums = inputs, gpu.zeros(self.bins, self.dtype)
        gpu.map("s[label[i]] += x[i];", label=labels.read, x=x.read, s=sums.reduce("sum"))
        return sums

    def peer(self, library: Library) -> Function:
        return library.compiled(lambda labels, x: library.sum_by(labels, x, self.bins))

    def check(self, found: Any) -> None:
        labels, x = self.inputs()
        self.expect(found, np.bincount(labels.block, x.block * x.counts(), self.bins))
