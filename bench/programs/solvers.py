"""Three ways to solve A x = b on a grid, each until its own test says to stop.

A is `diagonal` times a point, less its four neighbours. Points outside the grid are zero.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from libraries import Function, Library
from program import Program, WrongResult

if TYPE_CHECKING:
    from gputask import Client

LIMIT = 10_000


def neighbours(name: str) -> str:
    return f"""((i > 0 ? {name}[i - 1][j] : 0) + (i < {name}.shape[0] - 1 ? {name}[i + 1][j] : 0)
        + (j > 0 ? {name}[i][j - 1] : 0) + (j < {name}.shape[1] - 1 ? {name}[i][j + 1] : 0))"""


def neighbours_of(library: Library, array: Any) -> Any:
    padded = library.pad(array)
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]


class Solver(Program):
    diagonal = 4.25

    @property
    def tolerance(self) -> float:
        return 1e-4 if self.dtype == np.float32 else 1e-8

    @property
    def squares(self) -> float:
        """The sum of the residual's squares at which to stop."""
        return self.tolerance**2 * self.shape[0] * self.shape[1]

    def check(self, found: Any) -> None:
        x = found.astype(np.float64)
        residual = self.random().whole() - self.diagonal * x + neighbours_of(Library(), x)
        error = np.sqrt(np.mean(residual**2))
        if not error < self.diagonal * self.tolerance:
            raise WrongResult(f"the residual is {error:.3g}")


class ConjugateGradients(Solver):
    title = "cg"
    diagonal = 4.015625
    START = "r[i][j] = p[i][j] = b[i][j]; rr += b[i][j] * b[i][j];"
    MULTIPLY = f"q[i][j] = d * p[i][j] - {neighbours('p')}; pq += p[i][j] * q[i][j];"
    ADVANCE = """
        x[i][j] += rr / pq * p[i][j];
        r[i][j] -= rr / pq * q[i][j];
        next += r[i][j] * r[i][j];"""
    TURN = "p[i][j] = r[i][j] + next / rr * p[i][j];"
    DECIDE = "rr = next; go = rr > least;"

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        (b,), d = inputs, self.dtype.type(self.diagonal)
        x, r, p, q = (gpu.zeros(b.shape, b.dtype) for _ in range(4))
        rr, pq, new = (gpu.zeros((), b.dtype) for _ in range(3))
        go = gpu.array(True)
        gpu.map(self.START, b=b.read, r=r.write, p=p.write, rr=rr.reduce("sum"))
        with gpu.while_(go, limit=LIMIT):
            gpu.map(self.MULTIPLY, p=p.read, q=q.write, pq=pq.reduce("sum"), d=d)
            read = {"p": p.read, "q": q.read, "rr": rr.read, "pq": pq.read}
            gpu.map(self.ADVANCE, over=None, x=x.rw, r=r.rw, next=new.reduce("sum"), **read)
            gpu.map(self.TURN, p=p.rw, r=r.read, rr=rr.read, next=new.read)
            gpu.map(self.DECIDE, rr=rr.write, next=new.read, go=go.write, least=self.squares)
        return x

    def peer(self, library: Library) -> Function:
        diagonal = self.diagonal

        def start(b: Any) -> Any:
            return library.xp.zeros_like(b), b * 1, b * 1, (b * b).sum()

        def step(state: Any, b: Any) -> Any:
            x, r, p, rr = state
            q = diagonal * p - neighbours_of(library, p)
            alpha = rr / (p * q).sum()
            x, r = x + alpha * p, r - alpha * q
            new = (r * r).sum()
            return x, r, r + new / rr * p, new

        return library.iterated(start, step, self.squares)


class Jacobi(Solver):
    title = "jacobi"
    RELAX = f"""
        v[i][j] = (b[i][j] + {neighbours("u")}) * weight;
        change = max(change, fabs(v[i][j] - u[i][j]));"""

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        (b,), weight = inputs, self.dtype.type(1 / self.diagonal)
        u, v = gpu.zeros(b.shape, b.dtype), gpu.zeros(b.shape, b.dtype)
        change, go = gpu.zeros((), b.dtype), gpu.array(True)
        with gpu.while_(go, limit=LIMIT):
            top = change.reduce("max")
            gpu.map(self.RELAX, b=b.read, u=u.read, v=v.write, change=top, weight=weight)
            gpu.map("go = change > least;", change=change.read, go=go.write, least=self.tolerance)
            gpu.swap(u, v)
        return u

    def peer(self, library: Library) -> Function:
        weight = 1 / self.diagonal

        def start(b: Any) -> Any:
            return library.xp.zeros_like(b), b[0, 0] + 1

        def step(state: Any, b: Any) -> Any:
            v = (b + neighbours_of(library, state[0])) * weight
            return v, abs(v - state[0]).max()

        return library.iterated(start, step, self.tolerance)


class SteepestDescent(Solver):
    title = "descent"
    MULTIPLY = f"""
        q[i][j] = d * r[i][j] - {neighbours("r")};
        rr += r[i][j] * r[i][j];
        rq += r[i][j] * q[i][j];"""
    ADVANCE = "x[i][j] += rr / rq * r[i][j]; r[i][j] -= rr / rq * q[i][j];"

    def ours(self, gpu: Client, *inputs: Any) -> Any:
        (b,), d = inputs, self.dtype.type(self.diagonal)
        x, r, q = (gpu.zeros(b.shape, b.dtype) for _ in range(3))
        rr, rq, go = gpu.zeros((), b.dtype), gpu.zeros((), b.dtype), gpu.array(True)
        r.copy_from(b)
        with gpu.while_(go, limit=LIMIT):
            sums = {"rr": rr.reduce("sum"), "rq": rq.reduce("sum")}
            gpu.map(self.MULTIPLY, over=None, r=r.read, q=q.write, d=d, **sums)
            gpu.map(self.ADVANCE, x=x.rw, r=r.rw, q=q.read, rr=rr.read, rq=rq.read)
            gpu.map("go = rr > least;", rr=rr.read, go=go.write, least=self.squares)
        return x

    def peer(self, library: Library) -> Function:
        diagonal = self.diagonal

        def start(b: Any) -> Any:
            return library.xp.zeros_like(b), b * 1, (b * b).sum()

        def step(state: Any, b: Any) -> Any:
            x, r, _ = state
            q = diagonal * r - neighbours_of(library, r)
            rr = (r * r).sum()
            alpha = rr / (r * q).sum()
            return x + alpha * r, r - alpha * q, rr

        return library.iterated(start, step, self.squares)
