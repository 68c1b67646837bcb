"""PyTorch and CuPy on a GPU. Their own work is slow here, so that a missing wait would show."""

import gc
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rig import cell

SIZE = 2**24
SPIN = 'extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 2e8;); }'


class Torch:
    def __init__(self):
        self.torch = pytest.importorskip("torch")
        self.from_dlpack = self.torch.from_dlpack

    def delayed_stream(self):
        stream = self.torch.cuda.Stream()
        with self.torch.cuda.stream(stream):
            self.torch.cuda._sleep(200_000_000)
        return self.torch.cuda.stream(stream)

    def numpy(self, tensor):
        assert tensor.is_cuda
        return tensor.cpu().numpy()


class Cupy:
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.from_dlpack, self.numpy = self.cupy.from_dlpack, self.cupy.asnumpy

    def delayed_stream(self):
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            self.cupy.RawKernel(SPIN, "spin")((1,), (1,), ())
        return stream


@pytest.fixture(params=[Torch, Cupy])
def framework(request):
    return request.param()


def test_types_and_shapes(gpu, name, framework):
    for dtype in "i1 i2 i4 i8 u1 f2 f4 f8 ?".split():
        data = np.arange(24).reshape(2, 3, 4).astype(dtype)
        with gpu.array(data, name=name + dtype).acquire_device("read") as view:
            found = framework.numpy(framework.from_dlpack(view))
        assert found.dtype == data.dtype
        assert_array_equal(found, data)


def test_in_place_and_in_order_with_tasks(gpu, kernels, name, framework):
    x, seen = gpu.array([0, 0], np.int64, name=name), cell(gpu)
    for _ in range(2):  # The first pass loads the framework's kernel, which waits for the GPU.
        x.fill(1)
        with gpu.repeat(2000):
            kernels.count[1, 1](x.rw)
        with x.acquire_device() as view:
            kernels.add[1, 1](seen.write, x.read, np.int64(5))
            ticket = gpu.submit()
            tensor = framework.from_dlpack(view)
            with framework.delayed_stream():
                tensor *= 2
        ticket.result()
        assert seen.item() == 2 * 2001 + 5

    x.fill(9)
    gpu.sync()
    assert_array_equal(framework.numpy(tensor), [9, 9])


def test_a_tensor_outlives_its_buffer(gpu, name, framework):
    data = np.arange(SIZE, dtype=np.int32)
    with gpu.array(data, name=name) as buffer, buffer.acquire_device("read") as view:
        tensor = framework.from_dlpack(view)
    gpu.remove(name)
    del view
    gc.collect()
    others = [gpu.zeros(SIZE, np.int32, name=f"{name}{i}") for i in range(3)]
    for other in others:
        other.fill(-1)
    gpu.sync()
    assert_array_equal(framework.numpy(tensor), data)


WRITER = """
import sys, gputask, {module}
with gputask.connect(sys.argv[1]) as gpu:
    x = gpu.open(sys.argv[2])
    with x.acquire_device("rw") as view:
        kept = {module}.from_dlpack(view)
        kept += 1
    with x.acquire_device("read") as view:
        tensor = {module}.from_dlpack(view)
        print(int(tensor[0]), flush=True)
        tensor += 1
"""


def test_a_write_under_read_fails_only_the_writer(gpu, socket, name, framework):
    """A fault ends a process's CUDA context, so the writer is a process of its own."""
    x = gpu.array([1, 1], np.int64, name=name)
    program = WRITER.format(module=type(framework).__name__.lower())
    command = [sys.executable, "-c", program, socket, name]
    writer = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
    assert (writer.stdout, writer.returncode != 0) == ("2\n", True), writer.stderr
    assert_array_equal(x.numpy(), [2, 2])
