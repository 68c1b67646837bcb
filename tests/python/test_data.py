"""Arrays in and out, named buffers, and acquired views."""

import asyncio
import copy
import gc
import pickle
import subprocess
import sys
from fractions import Fraction

import gputask
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rig import blocked, cell, wait_for

GRID = np.arange(24).reshape(2, 3, 4)
ARRAYS = {
    **{code: GRID.astype(code) for code in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 ? q Q".split()},
    "big-endian": GRID.astype(">f4"),
    "strided": GRID[:, ::2, ::-1],
    "transposed": GRID.T,
    "broadcast": np.broadcast_to(GRID[0, 0], (5, 4)),
    "unaligned": np.frombuffer(bytes(range(33)), np.int64, offset=1),
    "field": np.array([(1, 2.5), (3, 4.5)], "i1,f8")["f1"],
    "scalar": np.float32(2.5),
    "empty": np.zeros((3, 0)),
    "eight dimensions": np.ones((2,) * 8),
    "large": np.arange(3_000_000)[::3],
    "list": [[1.5, 2], [3, 4]],
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("kind", ARRAYS)
def test_any_array_goes_in_and_comes_back(gpu, name, kind, named):
    expected = np.asarray(ARRAYS[kind])
    buffer = gpu.array(ARRAYS[kind], name=name if named else None)
    with buffer.acquire("read") as view:
        for found in view, buffer.numpy():
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype.newbyteorder("="))
            assert_array_equal(found, expected)
    if named:
        gpu.remove(name)


@pytest.mark.parametrize("dtype", ["c16", "O", "U3", "i4,f4", "M8[s]", np.longdouble])
def test_other_types_are_refused_by_name(gpu, dtype):
    with pytest.raises(gputask.ArgumentError) as refusal:
        gpu.array(np.zeros(2, dtype))
    assert str(np.dtype(dtype)) in str(refusal.value)


@pytest.mark.parametrize(
    "misuse, words",
    [
        (lambda gpu: gpu.zeros(-1), "-1 is not a whole number"),
        (lambda gpu: gpu.zeros((2, 1.5)), "1.5 is not a whole number"),
        (lambda gpu: gpu.zeros(2**64), "not a whole number from 0 to"),
        (lambda gpu: gpu.zeros((1,) * 9), "limit of 8"),
        (lambda gpu: gpu.zeros(2**60), "limit"),
        (lambda gpu: gpu.zeros(2, "f64"), "cannot hold f64"),
        (lambda gpu: gpu.zeros(4).upload(np.zeros((2, 2))), r"shape \(2, 2\) cannot replace"),
        (lambda gpu: gpu.zeros(4).upload([1, 2], first=3), "past the end"),
        (lambda gpu: gpu.zeros(4).download(3, 2), "3 to 5 are not in"),
        (lambda gpu: gpu.zeros(1, "u1").upload([256]), "256 does not fit in uint8"),
        (lambda gpu: gpu.zeros(1, "i4").fill(1.5), "1.5 does not fit in int32"),
        (lambda gpu: gpu.array(np.array([1, 300]), "u1"), "300 does not fit in uint8"),
        (lambda gpu: gpu.array([1.5], "i4"), "1.5 does not fit in int32"),
        (lambda gpu: gpu.array([2**63, -1], "u8"), "-1 does not fit in uint64"),
        (lambda gpu: gpu.array([2**63, np.nan], "u8"), "nan does not fit in uint64"),
        (lambda gpu: gpu.array([2**64], "u8"), "18446744073709551616 does not fit in uint64"),
        (lambda gpu: gpu.array([2**64], bool), "18446744073709551616 does not fit in bool"),
        (lambda gpu: gpu.array([10**400], "i8"), "0 does not fit in int64"),
        (lambda gpu: gpu.array([10**400], "f8"), "too large"),
        (lambda gpu: gpu.array([1, None], "f8"), "cannot hold None"),
        (lambda gpu: gpu.array(np.array([1j]), "f8"), "cannot hold complex128"),
        (lambda gpu: gpu.array([1], "f64"), "cannot hold f64"),
        (lambda gpu: gpu.zeros(2).save("x.npy"), "a plain function"),
        (lambda gpu: gpu.zeros(2).save(asyncio.Queue().put), "a plain function"),
        (lambda gpu: gpu.trace("trace.json"), "a plain function"),
        (lambda gpu: gpu.zeros(2).fill([1, 2]), "one value"),
        (lambda gpu: gpu.zeros(2).copy_from(np.zeros(2)), "not ndarray"),
        (lambda gpu: gpu.zeros(2).copy_from(gpu.zeros(3)), "must agree"),
        (lambda gpu: gpu.zeros().reduce("mean"), "'mean' is none of sum"),
        (lambda gpu: gpu.zeros().acquire("r"), "'r' is none of read"),
        (lambda gpu: gpu.zeros().acquire_device(), "named"),
        (lambda gpu: gpu.token().numpy(), "token has no data"),
        (lambda gpu: gpu.token().fill(1), "token has no data"),
        (lambda gpu: gpu.open("no such name"), "no such name"),
        (lambda gpu: gpu.open("cut\0short"), "null"),
        (lambda gpu: gpu.array(np.ma.masked_less([1, 2], 2)), "no mask"),
        (lambda gpu: gpu.zeros(2).upload(np.ma.masked_less([1, 2], 2)), "no mask"),
        (lambda gpu: bool(gpu.zeros()), "neither true nor false"),
        (lambda gpu: copy.copy(gpu.zeros()), "or copied"),
        (lambda gpu: pickle.dumps(gpu), "share buffers by name"),
        (lambda gpu: pickle.dumps(gpu.zeros()), "share buffers by name"),
    ],
)
def test_misuse_is_named_and_raised_once(gpu, misuse, words):
    with pytest.raises((gputask.Error, ValueError), match=words):
        misuse(gpu)
    gpu.submit().result()
    assert cell(gpu, 3).item() == 3


@pytest.mark.parametrize("attribute, value", [("shape", (2,)), ("dtype", np.dtype(np.int64))])
def test_a_layout_cannot_be_changed(gpu, name, attribute, value):
    x = gpu.array(np.arange(6.0), name=name)
    with x.acquire_device("read") as view:
        for each in x, view:
            with pytest.raises(AttributeError):
                setattr(each, attribute, value)
    assert x.numpy().tolist() == [0, 1, 2, 3, 4, 5]
    gpu.remove(name)


def test_an_array_may_change_once_it_is_uploaded(gpu):
    data = np.arange(10_000_000.0)
    buffer = gpu.array(data)
    data[:] = -1
    assert_array_equal(buffer.numpy(), np.arange(10_000_000.0))


def test_parts_fills_and_conversions(gpu):
    buffer = gpu.zeros((2, 3), np.float32)
    buffer.fill(7)
    buffer.upload([1, 2], first=2)
    assert_array_equal(np.asarray(buffer), [[7, 7, 1], [2, 7, 7]])
    assert_array_equal(buffer.download(1, 3).result(), [7, 1, 2])
    assert_array_equal(buffer.download(4).result(), [7, 7])
    assert (buffer.ndim, buffer.size, buffer.nbytes) == (2, 6, 24)


@pytest.mark.parametrize(
    "data, dtype",
    [
        (np.array([0.1]), "f2"),
        ([True, False], "f4"),
        ([1, 0.0], "?"),
        ([2**70, 1], "f8"),
        ([Fraction(1, 3), np.True_], "f4"),
        (np.array([1, 2.0, np.True_], object), "i2"),
        (np.ones(2, np.longdouble), "f8"),
        (range(2**63 - 1, 2**63 + 1), "u8"),
    ],
)
def test_numbers_convert_as_in_numpy(gpu, data, dtype):
    assert gpu.array(data, dtype).numpy().tolist() == np.array(data, dtype).tolist()


@pytest.mark.parametrize("dtype, values", [("u8", [2**63 + 1, 1]), ("i8", [2**53 + 1, 1.0])])
def test_whole_numbers_in_a_list_stay_exact(gpu, dtype, values):
    uploaded = gpu.zeros(2, dtype)
    uploaded.upload(values)
    assert uploaded.numpy().tolist() == gpu.array(values, dtype).numpy().tolist() == values


def test_a_dropped_download_still_has_its_memory(gpu, socket, name):
    with blocked(socket, gpu, name) as (gate, acquisition):
        gate.download()
        bystanders = [np.array(-1) for _ in range(100)]
        acquisition.release()
        gpu.sync()
    assert bystanders == [-1] * 100


def test_collection_frees_buffers_without_another_call(gpu, socket):
    with gputask.connect(socket) as observer:
        plain, cycle = gpu.zeros(2**20), [gpu.zeros(2**20)]
        cycle.append(cycle)
        plain.fill(1)
        cycle[0].fill(1)
        access = plain.read
        gpu.sync()
        before = observer.stats()["memory_used"]
        del plain, access, cycle
        gc.collect()
        wait_for(lambda: observer.stats()["memory_used"] <= before - 2**24)


def test_collection_ends_a_client(gpu, socket):
    def clients():
        return sum(worker["clients"] for worker in gputask.daemon_status(socket)["workers"])

    wait_for(lambda: clients() == 1)
    buffer = cell(gputask.connect(socket), 5)
    assert buffer.item() == 5
    wait_for(lambda: clients() == 2)
    del buffer
    wait_for(lambda: clients() == 1)


def test_any_byte_but_zero_is_true(gpu, name):
    def count_true(x):
        count = gpu.zeros((), np.int64)
        gpu.map("count += x[i];", x=x.read, count=count.reduce("sum"))
        return count.item()

    mask = np.array([0, 255, 255], "u1").view(bool)
    x = gpu.array(mask)
    assert count_true(x) == count_true(gpu.array(mask, name=name)) == 2
    gpu.array([False, True, True], name=name, exist_ok=True)
    x.fill(mask[1:2])
    assert count_true(x) == 3
    with x.acquire("write") as array:
        array.view("u1")[:] = 0, 0, 9
    assert count_true(x) == 1


def test_named_buffers(gpu, socket, name):
    with gputask.connect(socket) as maker:
        maker.array(GRID, name=name)
    assert gpu.named()[name] == (GRID.dtype, GRID.shape)
    assert_array_equal(gpu.array(GRID, name=name, exist_ok=True).numpy(), GRID)
    with pytest.raises(gputask.ExistsError, match="made from other data"):
        gpu.array(GRID * 0, name=name, exist_ok=True)
    with pytest.raises(gputask.ExistsError):
        gpu.zeros(GRID.shape, GRID.dtype, name=name)
    opened = gpu.open(name)
    gpu.remove(name)
    assert_array_equal(opened.numpy(), GRID)
    with pytest.raises(gputask.NotFoundError):
        gpu.open(name)


def test_an_acquisition_is_ordered_like_a_task(gpu, kernels):
    x = cell(gpu, 1)
    kernels.add[1, 1](x.write, x.read, np.int64(10))
    with x.acquire() as view:
        kernels.add[1, 1](x.write, x.read, np.int64(1000))
        ticket = gpu.submit()
        with pytest.raises(TimeoutError):
            ticket.result(0.05)
        assert view == 11
        view *= 2
    assert x.item() == 1022
    with x.acquire("read") as view, pytest.raises(ValueError, match="read-only"):
        view += 1


@pytest.mark.parametrize("ending", ["release", "close the buffer", "close the client"])
def test_a_view_that_outlives_its_acquisition_is_a_copy(gpu, socket, ending):
    with gputask.connect(socket) as owner:
        buffer = owner.array(np.arange(5000))
        acquisition = buffer.acquire()
        part = acquisition.result()[1000::2]
        {"release": acquisition.release, "close the buffer": buffer.close}.get(
            ending, owner.close
        )()
        buffer.close()
        with pytest.raises(gputask.ClosedError):
            acquisition.result()
    others = [gpu.zeros(5000, np.int64).acquire() for _ in range(20)]
    for other in others:
        other.result()[:] = -1
    assert_array_equal(part, np.arange(1000, 5000, 2))
    part[:] = 7
    assert all((other.result() == -1).all() for other in others)
    for other in others:
        other.release()


def test_a_view_holds_its_acquisition_until_it_is_collected(gpu):
    x = gpu.zeros(3)
    view = x.acquire().result()
    view[:] = 5
    ticket = x.download()
    with pytest.raises(TimeoutError):
        ticket.result(0.05)
    del view
    assert_array_equal(ticket.result(), [5, 5, 5])


def test_an_acquisition_that_times_out_is_withdrawn(gpu, socket, name):
    with blocked(socket, gpu, name) as (gate, acquisition):
        with pytest.raises(gputask.TimeoutError), gate.acquire(timeout=0.05):
            pass
        acquisition.result()[...] = 4
    with gate.acquire("read") as view:
        assert view == 4


def test_numpy_waits_only_for_what_it_needs(gpu, kernels):
    held, free = cell(gpu), cell(gpu)
    with held.acquire():
        kernels.set[1, 1](held.write, np.int64(1))
        kernels.set[1, 1](free.write, np.int64(2))
        assert free.item() == 2
    assert held.item() == 1


def test_waiting_for_ones_own_acquisition_is_an_error(gpu, kernels, monkeypatch):
    # Too short for the daemon to search a full queue, as the real slice is on a busy machine.
    monkeypatch.setattr(gputask._session, "SLICE_MS", 1)
    x, launch = cell(gpu), kernels.count[1, 1]
    count = 0
    with x.acquire():
        with pytest.raises(gputask.DeadlockError):
            x.numpy()
        with pytest.raises(gputask.DeadlockError):
            while True:
                launch(x.rw)
                count += 1
    assert x.item() == count


@pytest.mark.parametrize("size", [3, 300_000])
@pytest.mark.parametrize("way", ["array", "named", "upload", "part", "acquire", "in a loop"])
def test_any_byte_but_zero_is_one_true(gpu, name, way, size):
    bits = np.resize(np.array([0, 255, 2], "u1"), size).view(bool)
    x, count = gpu.zeros(size, bool), cell(gpu)
    if way in ("array", "named"):
        x = gpu.array(bits, name=name if way == "named" else None)
    elif way in ("upload", "part"):
        x.upload(bits) if way == "upload" else x.upload(bits[1:], first=1)
    elif way == "acquire":
        with x.acquire("write") as view:
            view.view("u1")[:] = bits.view("u1")
    else:
        with gpu.repeat(2):
            x = gpu.array(bits)
    gpu.map("count += x[i];", x=x.read, count=count.reduce("sum"))
    assert count.item() == x.numpy().view("u1").sum() == size // 3 * 2
    assert bits.view("u1")[1] == 255


def test_a_scalar_of_any_byte_but_zero_is_one_true(gpu):
    true = np.array(255, "u1").view(bool)
    x, count, variable = gpu.zeros((), bool), cell(gpu), gputask.Variable(False)
    x.fill(true)
    with gpu.plan() as plan:
        gpu.map("count = x + s + v;", x=x.read, s=true, v=variable, count=count.write)
    plan.run({variable: true})
    assert count.item() == 3


def test_rarely_used_parts_are_imported_at_first_use():
    program = """
import sys
import gputask

parts = {"gputask._" + name for name in ("acquisition", "device", "plan", "rebinding", "recording")}
assert not parts & set(sys.modules)
assert set(gputask.__all__) <= set(dir(gputask))
assert not hasattr(gputask, "Planet")
from gputask import *
assert parts <= set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
