"""Many one-block launches of a kernel may run as one launch, with the same results."""

import gputask
import numpy as np
import pytest

SOURCE = """
typedef unsigned long long u64;
struct odd { unsigned char bytes[3]; };
struct wide { double weight; short steps[5]; };

// Each thread reads what a thread of another warp wrote in the launch before.
__global__ void pass_on(char a, u64 *to, odd b, const u64 *from, short c, wide d, int n)
{
    int i = threadIdx.y * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    to[i] = from[(i + 37) % n] * 3 + a + b.bytes[2] + c + d.steps[i % 5] + (u64)d.weight;
}

__global__ void restricted(u64 *__restrict__ to, const u64 *__restrict__ from, int n)
{
    to[threadIdx.x] = from[(threadIdx.x + 37) % n] * 3 + 1;
}

__global__ void count(u64 *to, const u64 *from, u64 *seen)
{
    if (threadIdx.x == 0)
        *seen = *seen * 3 + *to;
    atomicAdd(to + 1, from[1] % 7 + 1);
    if (threadIdx.x == 0)
        atomicAdd(to, from[1]);
}

__global__ void swing(float *x, float a)
{
    x[threadIdx.x] = __sinf(x[threadIdx.x] * a) + sqrtf(threadIdx.x) * a / 3;
}

__global__ void blend(double *x, double a)
{
    x[threadIdx.x] = x[threadIdx.x] * 0.999 + a * threadIdx.x;
}
"""
WIDE = np.dtype([("weight", "f8"), ("steps", "i2", 5)], align=True)
ROUNDS = 6  # The first are timed on streams, and the later ones take the fastest way.


def graphs(gpu):
    stats = gpu.stats()
    return stats["graphs_built"] + stats["graphs_reused"] + stats["graphs_refilled"]


@pytest.mark.parametrize("block, n", [(1, 1), (64, 41), ((32, 32), 1000)])
@pytest.mark.parametrize("count", [8, 63, 1001])
def test_arguments_of_every_size_and_threads_that_return(gpu, block, n, count):
    kernel = gpu.module(source=SOURCE).kernel("pass_on")[1, block]
    expected = np.arange(n, dtype=np.uint64)
    x, y = gpu.array(expected), gpu.zeros(n, np.uint64)
    for _ in range(ROUNDS):
        for step in range(count):
            a, b, c = step % 100, step % 251, step
            wide = np.array((2.0 * step, np.arange(5) + step), WIDE)
            structs = gputask.Struct(bytes([0, 1, b])), gputask.Struct(wide.tobytes())
            kernel(a, y.write, structs[0], x.read, c, structs[1], n)
            x, y = y, x
            added = np.arange(n) % 5 + a + b + c + 3 * step
            expected = np.roll(expected, -37) * np.uint64(3) + added.astype(np.uint64)
        assert np.array_equal(x.numpy(), expected)


def test_only_a_kernel_that_reads_through_the_constant_cache_needs_graphs(socket):
    used = {}
    for name in "restricted", "count":
        with gputask.connect(socket) as gpu:
            kernel = gpu.module(source=SOURCE).kernel(name)[1, 96]
            x, y, seen = (gpu.array(np.ones(96, np.uint64)) for _ in range(3))
            for _ in range(ROUNDS):
                for _ in range(100):
                    last = 96 if name == "restricted" else seen.rw
                    kernel(y.rw, x.read, last)
                    kernel(x.rw, y.read, last)
                gpu.sync()
            used[name] = graphs(gpu)
    assert used["restricted"] > 0 and used["count"] == 0


def results(socket, executor, name, threads, blocks):
    with gputask.connect(socket, executor=executor) as gpu:
        kernel = gpu.module(source=SOURCE).kernel(name)
        dtype = {"swing": np.float32, "blend": np.float64}.get(name, np.uint64)
        x, y, z = (gpu.array(np.arange(96) + 1, dtype) for _ in range(3))
        for _ in range(ROUNDS):
            for step in range(500):
                launch = kernel[blocks(step), threads(step)]
                if name in ("swing", "blend"):
                    launch(x.rw, dtype(1 + step / 777))
                else:
                    launch(y.rw, x.read, 96 if name == "restricted" else z.rw)
                    x, y = y, x
            gpu.sync()
        return [buffer.numpy().tobytes() for buffer in (x, y, z)]


@pytest.mark.parametrize("name", ["restricted", "count", "swing", "blend"])
def test_the_bits_are_those_of_single_launches(socket, name):
    def threads(step):
        return 96 if step % 150 < 100 else 33

    def blocks(step):
        return 0 if step == 321 else 1

    assert results(socket, "auto", name, threads, blocks) == results(
        socket, "stream", name, threads, blocks
    )
