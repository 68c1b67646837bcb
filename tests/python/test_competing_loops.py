"""while loops in several workers that take turns on one device.

GPUTASK_TEST_SECONDS says for how long. On a GPU, run it for minutes after changing how loops or
graphs are launched.
"""

import concurrent.futures
import os
import random
import time

import gputask
import numpy as np
import pytest
from rig import FOREVER, PATIENCE, cell

SECONDS = float(os.environ.get("GPUTASK_TEST_SECONDS", "1"))
SOURCE = """
__global__ void step(unsigned long long *x) { *x = 3 * *x + 1; }
__global__ void count_down(long long *left) { --*left; }
"""


def stepped(times):
    """What `step` makes of 0."""
    return (pow(3, times, 2**65) - 1) // 2


def chain(gpu, step, count_down, rng):
    passes = rng.randrange(3000)
    x, left = gpu.zeros((), np.uint64), cell(gpu, passes)
    with gpu.while_(left, FOREVER):
        step(x.rw, left.read.also())
        count_down(left.rw)
    assert x.item() == stepped(passes)


def nested_branches(gpu, step, count_down, rng):
    passes = rng.randrange(20)
    x, y = gpu.zeros((), np.uint64), gpu.zeros((), np.uint64)
    left, inner = cell(gpu, passes), cell(gpu)
    with gpu.while_(left, FOREVER):
        inner.copy_from(left)
        with gpu.while_(inner, FOREVER):
            step(x.rw)
            with gpu.repeat(3):
                step(y.rw)
            count_down(inner.rw)
        count_down(left.rw)
    total = passes * (passes + 1) // 2
    assert (x.item(), y.item()) == (stepped(total), stepped(3 * total))


def reduction(gpu, step, count_down, rng):
    size, bound = rng.randrange(1, 100_000), rng.randrange(1, 100)
    x, total, go = gpu.zeros(size, np.int64), cell(gpu), cell(gpu, 1)
    with gpu.while_(go, FOREVER):
        gpu.map("total += ++x[i];", x=x.rw, total=total.reduce("sum"))
        gpu.map("go = total < most;", go=go.write, total=total.read, most=size * bound)
    assert total.item() == size * bound


def cancelled(gpu, step, count_down, rng):
    x, go = gpu.zeros((), np.uint64), cell(gpu, 1)
    with gpu.while_(go, FOREVER):
        step(x.rw)
    ticket = gpu.submit()
    time.sleep(rng.random() / 20)
    ticket.cancel()
    with pytest.raises(gputask.CancelledError):
        ticket.result(PATIENCE)


def compete(socket, executor):
    rng = random.Random(executor)
    with gputask.connect(socket, executor=executor, isolated=True) as gpu:
        module = gpu.module(source=SOURCE)
        kernels = [module.kernel(name)[1, 1] for name in ("step", "count_down")]
        rounds, end = 0, time.monotonic() + SECONDS
        while rounds == 0 or time.monotonic() < end:
            for program in chain, nested_branches, reduction, cancelled:
                program(gpu, *kernels, rng)
            rounds += 1
        return f"{executor}: {rounds} rounds, {gpu.stats()['tasks']} tasks"


def test_loops_are_right_beside_other_processes(socket):
    executors = "auto", "graph", "stream"
    with concurrent.futures.ThreadPoolExecutor(len(executors)) as pool:
        print(*pool.map(lambda executor: compete(socket, executor), executors), sep="\n")
