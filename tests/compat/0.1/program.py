"""Uses the package as release 0.1 has it. It needs a daemon, and prints "right"."""

import asyncio
import pickle

import gputask
import numpy as np

SOURCE = """
struct Step { double by; double *to; };
__global__ void add(Step step) { step.to[blockIdx.x * blockDim.x + threadIdx.x] += step.by; }
__global__ void put(double *to, double value) { *to = value; }
"""


def refusal(call, *arguments):
    try:
        call(*arguments)
    except gputask.Error as error:
        return pickle.loads(pickle.dumps(error))
    raise AssertionError(f"{call} was not refused")


def buffers(gpu):
    x = gpu.array([[1, 2, 3], [4, 5, 6]], np.int32, name="released")
    assert (x.name, x.shape, x.dtype) == ("released", (2, 3), np.int32)
    assert (x.ndim, x.size, x.nbytes) == (2, 6, 24)
    assert gpu.named()["released"] == (np.int32, (2, 3))
    assert refusal(lambda: gpu.zeros(name="released")).code == "exists"
    x.upload([7, 8], first=1)
    assert gpu.open("released").download(first=1, count=3).result(60).tolist() == [7, 8, 4]
    with gpu.zeros((2, 3), np.int32) as y:
        y.copy_from(x)
        x.fill(9)
        assert np.asarray(y).sum() == 31
    with x.acquire("rw") as array:
        array[0] = 0
    with x.acquire_device("read") as view:
        assert np.from_dlpack(view).sum() == 27
    gpu.remove("released")
    assert isinstance(refusal(gpu.open, "released"), gputask.NotFoundError)


def tasks(gpu):
    x, total, token = gpu.zeros(4), gpu.zeros(), gpu.token()
    with gpu.module(source=SOURCE) as module:
        step = np.array((0.5, 0), [("by", np.float64), ("to", np.uint64)])
        module.kernel("add")[2, 2](gputask.Struct(step, {"to": x.rw}))
        module.kernel("put").threads(1, block=1)(x.rw.at(3), 2.0, token.rw.also())
    gpu.map("total += a * x[i];", token.read.also(), x=x.read, total=total.reduce("sum"), a=2.0)
    assert total.item() == 7


def loops(gpu):
    x, other, go, seen = gpu.array([8.0]), gpu.array([1.0]), gpu.array(True), []
    rate = gputask.Variable(0.5)
    with gpu.plan() as plan, gpu.repeat(2):
        gpu.map("x[i] *= rate;", x=x.rw, rate=rate)
        x.save(lambda array: seen.append(array.item()))
    plan.run()
    plan.run({x: other, rate: 3.0})
    with gpu.while_(go, 100):
        gpu.map("x[0] += 1; go = x[0] < 5;", over=1, x=x.rw, go=go.write)
    gpu.sync()
    assert (seen, x.item()) == ([4, 2, 3, 9], 5)


def algebra(gpu):
    lower = np.array([[2.0, 0], [1, 3]])
    a, c, b = gpu.array(lower), gpu.zeros((2, 2)), gpu.zeros((2, 2))
    gpu.syrk(a, c)
    gpu.potrf(c)
    gpu.gemm(a, a, b, alpha=2, transpose_b=True)
    gpu.trsm(c, b)
    assert np.allclose(b.numpy(), 2 * lower.T)


async def awaiting(gpu):
    x, spans = gpu.zeros(2), []
    gpu.trace(spans.append)
    gpu.label("count")
    gpu.map("x[i] = i;", x=x.write)
    await gpu.submit()
    async with x.acquire("read") as array:
        assert array.tolist() == (await x.download()).tolist() == [0, 1]
    assert any(span.name == "count" and span.start_ns <= span.end_ns for span in spans)


with gputask.connect(device="host", executor="auto", priority="normal", time_limit=600) as client:
    for part in buffers, tasks, loops, algebra:
        part(client)
    asyncio.run(awaiting(client))
    assert client.device == gputask.daemon_status()["devices"][0]["name"]
    assert client.stats()["tasks"] > 0
print("right")
