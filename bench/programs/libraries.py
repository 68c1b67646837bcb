"""The array libraries, behind one interface, so that each program is written once for them all.

NumPy is here too. It predicts the results.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from program import Program, Tiled, gather

Function = Callable[..., Any]


class Library:
    """NumPy, and whatever else an eager library does in NumPy's way."""

    xp: Any = np

    def takes_part(self, program: Program) -> bool:
        return True

    def upload(self, data: Any) -> Any:
        return self.xp.asarray(data)

    def download(self, array: Any) -> Any:
        return np.asarray(array)

    def wait(self, array: Any) -> None:
        pass

    def free_memory(self) -> None:
        pass

    def tiled(self, source: Tiled) -> Any:
        if len(source.shape) == 1:
            copies = -(-source.shape[0] // len(source.block))
            return self.xp.tile(self.upload(source.block), (copies,))[: source.shape[0]]
        indices = [self.upload(index) for index in source.indices()]
        return self.dense(gather(self.upload(source.block), indices))

    def compiled(self, function: Function) -> Function:
        return function

    def fused(self, function: Function) -> Function:
        """For an elementwise function that a compiled one calls."""
        return function

    def repeated(self, count: int, start: Function, step: Function) -> Function:
        """Returns a function of x that makes start(x), and applies step(u, x) `count` times."""
        step = self.compiled(step)

        def run(given: Any) -> Any:
            state = start(given)
            for _ in range(count):
                state = step(state, given)
            return state

        return run

    def iterated(self, start: Function, step: Function, limit: float) -> Function:
        """Like repeated(), for a tuple that ends in an error, while that is above the limit."""
        start, step = self.compiled(start), self.compiled(step)

        def run(given: Any) -> Any:
            state = step(start(given), given)
            while state[-1].item() > limit:
                state = step(state, given)
            return state[0]

        return run

    def pad(self, array: Any) -> Any:
        """Puts a border of zeros around a matrix."""
        return self.xp.pad(array, 1)

    def dense(self, array: Any) -> Any:
        """Lays a view out in rows."""
        return self.xp.ascontiguousarray(array)

    def histogram(self, values: Any, bins: int) -> Any:
        return self.xp.bincount((values * bins).astype(np.int32), minlength=bins)

    def sum_by(self, labels: Any, values: Any, bins: int) -> Any:
        return self.xp.bincount(labels, values, minlength=bins)


class Cupy(Library):
    def __init__(self) -> None:
        import cupy

        self.xp = cupy

    def download(self, array: Any) -> Any:
        return array.get()

    def wait(self, array: Any) -> None:
        self.xp.cuda.runtime.deviceSynchronize()

    def free_memory(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()

    def fused(self, function: Function) -> Function:
        fused: Function = self.xp.fuse(kernel_name="fused")(function)
        return fused


class Torch(Library):
    def __init__(self, device: str = "cuda") -> None:
        import torch

        self.xp, self.device = torch, torch.device(device)

    def takes_part(self, program: Program) -> bool:
        return not program.compiles

    def upload(self, data: Any) -> Any:
        return self.xp.from_numpy(data).to(self.device)

    def download(self, array: Any) -> Any:
        return array.cpu().numpy()

    def wait(self, array: Any) -> None:
        self.xp.cuda.synchronize()

    def free_memory(self) -> None:
        self.xp.cuda.empty_cache()

    def pad(self, array: Any) -> Any:
        return self.xp.nn.functional.pad(array, (1, 1, 1, 1))

    def dense(self, array: Any) -> Any:
        return array.contiguous()

    def histogram(self, values: Any, bins: int) -> Any:
        return self.xp.histc(values, bins, 0, 1)


class CompiledTorch(Torch):
    def __init__(self, device: str = "cuda") -> None:
        super().__init__(device)
        import torch._dynamo

        # One function serves several sizes, and each counts as a recompile.
        torch._dynamo.config.recompile_limit = 256

    def takes_part(self, program: Program) -> bool:
        return True

    def compiled(self, function: Function) -> Function:
        compiled: Function = self.xp.compile(function, dynamic=False, fullgraph=True)
        return compiled

    # The compiler has no kernels of its own for histc and bincount, so these try another way.
    def histogram(self, values: Any, bins: int) -> Any:
        labels = (values * bins).int()
        return self.sum_by(labels, self.xp.ones_like(labels), bins)

    def sum_by(self, labels: Any, values: Any, bins: int) -> Any:
        return values.new_zeros(bins).index_add(0, labels, values)


class Jax(Library):
    unroll = 1

    def __init__(self) -> None:
        import jax

        jax.config.update("jax_enable_x64", True)
        self.jax, self.xp = jax, jax.numpy

    def upload(self, data: Any) -> Any:
        return self.jax.device_put(data)

    def wait(self, array: Any) -> None:
        array.block_until_ready()

    def compiled(self, function: Function) -> Function:
        compiled: Function = self.jax.jit(function)
        return compiled

    def repeated(self, count: int, start: Function, step: Function) -> Function:
        def run(given: Any) -> Any:
            return self.jax.lax.fori_loop(
                0, count, lambda _, state: step(state, given), start(given), unroll=self.unroll
            )

        return self.compiled(run)

    def iterated(self, start: Function, step: Function, limit: float) -> Function:
        def run(given: Any) -> Any:
            return self.jax.lax.while_loop(
                lambda state: state[-1] > limit, lambda state: step(state, given), start(given)
            )[0]

        return self.compiled(run)

    def dense(self, array: Any) -> Any:
        return array

    def histogram(self, values: Any, bins: int) -> Any:
        return self.xp.zeros(bins, np.int32).at[(values * bins).astype(np.int32)].add(1)

    def sum_by(self, labels: Any, values: Any, bins: int) -> Any:
        return self.jax.ops.segment_sum(values, labels, bins)


class UnrolledJax(Jax):
    """Several passes in a loop's body become one CUDA graph, and need no copies between them."""

    unroll = 10

    def takes_part(self, program: Program) -> bool:
        return program.repeats


LIBRARIES: dict[str, Callable[[], Library]] = {
    "cupy": Cupy,
    "torch": Torch,
    "torch.compile": CompiledTorch,
    "jax": Jax,
    "jax.unrolled": UnrolledJax,
}
