"""Device views: on the host device with NumPy as the consumer, and over a mock of the driver."""

import ctypes
import os
import weakref

import gputask
import numpy as np
import pytest
from gputask import _acquisition, _cuda
from numpy.testing import assert_array_equal
from rig import cell

SECOND_GPU = "GPU-f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff"


def capsule_words(capsule, name, count):
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return (ctypes.c_uint32 * count).from_address(
        get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    )


def elements(view, count):
    """Writable, unlike what older versions of NumPy make of a capsule."""
    capsule = view.__dlpack__()
    low, high = capsule_words(capsule, b"dltensor", 2)
    return (ctypes.c_int64 * count).from_address(low | high << 32)


@pytest.mark.parametrize("dtype", "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split())
@pytest.mark.parametrize("shape", [(), (2, 3, 4), (3, 0)])
def test_types_and_shapes(gpu, name, dtype, shape):
    data = np.arange(1, 1 + np.prod(shape), dtype=dtype).reshape(shape)
    with gpu.array(data, name=name).acquire_device("read") as view:
        found = np.from_dlpack(view)
        assert (found.dtype, found.shape) == (data.dtype, shape)
        assert_array_equal(found, data)


def test_the_versioned_form(gpu, name):
    buffer = gpu.zeros((2, 5), bool, name=name)
    for mode, read_only in ("read", 1), ("rw", 0):
        with buffer.acquire_device(mode) as view:
            capsule = view.__dlpack__(stream=None, max_version=(1, 2), dl_device=(1, 0), copy=False)
            words = capsule_words(capsule, b"dltensor_versioned", 14)
            assert (words[0], words[6]) == (1, read_only)
            assert words[10:] == [1, 0, 2, 6 | 8 << 8 | 1 << 16]  # CPU 0, rank 2, one 8-bit bool.
            for wish in {"copy": True}, {"dl_device": (2, 0)}:
                with pytest.raises(BufferError):
                    view.__dlpack__(**wish)


def test_it_is_the_buffers_own_memory_in_order_with_tasks(gpu, kernels, name):
    x = cell(gpu, 1, name=name)
    kernels.add[1, 1](x.write, x.read, np.int64(10))
    with x.acquire_device() as view:
        kernels.add[1, 1](x.write, x.read, np.int64(1000))
        with pytest.raises(TimeoutError):
            gpu.submit().result(0.05)
        array = np.from_dlpack(view)
        assert array == 11
        elements(view, 1)[0] *= 2
    assert x.item() == array == 1022
    with pytest.raises(gputask.ClosedError):
        np.from_dlpack(view)


def can_write(memory):
    """The kernel reports a bad address where a store would fault."""
    with open("/dev/zero", "rb", buffering=0) as zeros:
        try:
            return zeros.readinto(memory) > 0
        except OSError:
            return False


def assert_only_writers_write(buffer):
    with buffer.acquire_device("read") as view:
        first_read = elements(view, 1)
        assert not can_write(first_read)
    with buffer.acquire_device("rw") as view:
        assert not can_write(first_read)
        assert can_write(elements(view, 1))
        elements(view, 1)[0] = 5
    with buffer.acquire_device("read") as view:
        assert not can_write(elements(view, 1))
        assert elements(view, 1)[0] == first_read[0] == 5
    assert buffer.item() == 5


def test_a_reader_cannot_write(gpu, name):
    x = cell(gpu, 1, name=name)
    assert_only_writers_write(x)
    with x.acquire("read") as array:
        assert not can_write(ctypes.c_int64.from_address(array.ctypes.data))
    assert x.item() == 5


def test_a_view_follows_a_buffer_that_has_got_new_memory(gpu, socket, name):
    x = cell(gpu, 1, name=name)
    with x.acquire_device("read") as view:
        assert np.from_dlpack(view) == 1
    if (writer := os.fork()) == 0:
        held = gputask.connect(socket).open(name).acquire_device().result()
        os._exit(held is None)
    assert os.waitpid(writer, 0)[1] == 0
    x.fill(5)
    with x.acquire_device("read") as view:
        assert np.from_dlpack(view) == 5


def test_an_array_outlives_everything(gpu, socket, name):
    descriptors = len(os.listdir("/proc/self/fd"))
    with gputask.connect(socket) as owner:
        buffer = owner.array(np.arange(1000), name=name)
        buffer.acquire_device().result()
        with buffer.acquire_device("read") as view:
            array, view = np.from_dlpack(view), weakref.ref(view)
        owner.remove(name)
    del buffer, owner
    others = [gpu.array(np.full(1000, -1), name=f"{name}{i}") for i in range(10)]
    assert others[-1].numpy()[0] == -1
    assert_array_equal(array, np.arange(1000))
    del array
    assert view() is None
    assert len(os.listdir("/proc/self/fd")) == descriptors


class Driver:
    """The mock's variables, without their prefix."""

    def __init__(self, library):
        self.variable = lambda name: ctypes.c_int.in_dll(library, "mock_" + name)

    def __getitem__(self, name):
        return self.variable(name).value

    def resources(self):
        return [self[name] for name in ("allocations", "reservations", "mappings")]


@pytest.fixture
def driver(monkeypatch):
    """Passes the host device's memory off as that of the mock's second GPU."""
    if "GPUTASK_TEST_MOCK_CUDA" not in os.environ:
        pytest.skip("the mock needs the CUDA Toolkit's header")
    library, real = ctypes.CDLL(os.environ["GPUTASK_TEST_MOCK_CUDA"]), _acquisition.map_export
    monkeypatch.setattr(_cuda, "_driver", lambda: library)
    monkeypatch.setattr(
        _acquisition,
        "map_export",
        lambda fd, size, _, writable: real(fd, size, SECOND_GPU, writable),
    )
    driver = Driver(library)
    yield driver
    assert (driver["contexts_entered"], driver.resources()) == (0, [0, 0, 0])


def test_a_gpus_memory_is_mapped_once_and_synchronized_before_each_release(gpu, name, driver):
    with gpu.array([1, 2], name=name) as buffer:
        for _ in range(3):
            before = driver["synchronized"]
            with buffer.acquire_device() as view:
                assert view.__dlpack_device__() == (2, 1)
                elements(view, 2)[1] *= 10
                capsule = view.__dlpack__(stream=1, max_version=(1, 0))
            assert (driver["synchronized"], driver.resources()) == (before + 1, [1, 1, 1])
        assert_array_equal(buffer.numpy(), [1, 2000])
    del view
    assert driver.resources() == [1, 1, 1]
    del capsule


def test_a_gpus_memory_is_read_only_for_a_reader(gpu, name, driver):
    with cell(gpu, 1, name=name) as buffer:
        assert_only_writers_write(buffer)


def test_a_mapping_that_fails_leaves_nothing(gpu, name, driver):
    buffer = cell(gpu, 3, name=name)
    driver.variable("refuses_access").value = 1
    with pytest.raises(gputask.UnavailableError, match="cuMemSetAccess.*out of memory"):
        buffer.acquire_device().__enter__()
    driver.variable("refuses_access").value = 0
    assert buffer.item() == 3
    with pytest.raises(gputask.UnavailableError, match="GPU-0.*CUDA_VISIBLE_DEVICES"):
        _cuda.CudaMapping(-1, 0, "GPU-0", True)
