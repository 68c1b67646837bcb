"""The calls that are made wholly in C behave as those on the general path do."""

import asyncio
import gc
import signal
import sys
import threading
import time
import weakref

import gputask
import numpy as np
import pytest
from rig import PATIENCE, blocked, cell


def python_calls(function):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        function()
    finally:
        sys.setprofile(None)
    return calls[1:]


def test_a_temporary_is_made_used_and_dropped_in_c(gpu, kernels):
    x, launch = cell(gpu), kernels.count[1, 1]

    def step():
        temporary = gpu.zeros((1,), np.int64)
        launch(temporary.rw)
        launch(x.rw)

    step()
    assert python_calls(step) == ["zeros"]
    assert x.item() == 2


@pytest.mark.parametrize("dtype", [float, int, bool, "f4", "uint16", np.float16, np.dtype(">i4")])
@pytest.mark.parametrize("shape", [(), 0, 3, (2, 0), (1,) * 8, [2, 3], np.int8(2), (np.int64(3),)])
def test_every_spelling_gives_numpys_layout(gpu, shape, dtype):
    cell(gpu)
    x, wanted = gpu.zeros(shape, dtype), np.zeros(shape, np.dtype(dtype).newbyteorder("="))
    assert (x.shape, x.dtype) == (wanted.shape, wanted.dtype)
    assert np.array_equal(x.numpy(), wanted)


@pytest.mark.parametrize("shape", [-1, (2, -1), 2**64, (1,) * 9, 1.0, (2**40, 2**40)])
def test_a_bad_shape_is_raised_once(gpu, shape):
    x = cell(gpu, 4)
    with pytest.raises(gputask.Error):
        gpu.zeros(shape, np.float32)
    gpu.sync()
    assert x.item() == 4


def test_arrays_that_are_not_plain_are_converted(gpu):
    data = np.arange(12.0).reshape(3, 4)
    for array in data.T, data[::2], data[::-1], data.astype(">f8"), data[1, 1, ...]:
        assert np.array_equal(gpu.array(array).numpy(), array)


@pytest.mark.parametrize("report", ["sync", "ticket"])
def test_a_good_read_keeps_the_failure_of_other_work(gpu, kernels, report):
    good, bad = cell(gpu, 7), cell(gpu)
    kernels.count[1, 1](good.rw)
    gpu.sync()
    kernels.count[1, 4096](bad.rw)
    assert [good.item() for _ in range(3)] == [8] * 3
    with pytest.raises(gputask.InvalidError, match="4096"):
        gpu.sync() if report == "sync" else gpu.submit().result()
    gpu.sync()


def test_a_ticket_covers_the_work_that_a_read_has_passed(gpu, kernels, socket, name):
    free = cell(gpu, 1)
    with blocked(socket, gpu, name) as (gate, acquisition):
        kernels.count[1, 1](gate.rw)
        assert free.item() == 1
        ticket = gpu.submit()
        assert not ticket.done()
        acquisition.release()
        ticket.result(PATIENCE)
        assert gate.item() == 1


@pytest.mark.parametrize("wait", ["read", "sync"])
def test_a_wait_goes_on_past_its_first_moments(gpu, kernels, socket, name, wait):
    with blocked(socket, gpu, name) as (gate, acquisition):
        gpu.sync()
        kernels.count[1, 1](gate.rw)
        timer = threading.Timer(0.1, acquisition.release)
        timer.start()
        if wait == "sync":
            gpu.sync()
            assert acquisition._lease.ended
        assert gate.item() == 1
        timer.join()


def test_a_closed_buffer_is_refused_once(gpu):
    x, closed = cell(gpu, 2), cell(gpu)
    closed.close()
    for unreadable in closed, gpu.token():
        with pytest.raises(gputask.InvalidError):
            unreadable.numpy()
    assert x.item() == 2
    gpu.sync()


def test_an_asyncio_task_does_not_add_to_its_threads_batch(gpu, kernels):
    x, y = cell(gpu), cell(gpu)

    async def fail():
        kernels.count[1, 4096](y.rw)

    async def succeed():
        kernels.count[1, 1](x.rw)
        await gpu.submit()

    async def main():
        await asyncio.gather(fail(), succeed(), fail())

    kernels.count[1, 1](x.rw)
    asyncio.run(main())
    kernels.count[1, 1](x.rw)
    gpu.submit().result()
    with pytest.raises(gputask.InvalidError, match="4096"):
        gpu.sync()
    assert x.item() == 3


def test_a_cycle_through_an_access_is_collected(socket):
    def leave_a_cycle():
        gpu = gputask.connect(socket)
        access = gpu.zeros(3).read
        gpu.trace(lambda _: access)
        return weakref.ref(gpu._session)

    session = leave_a_cycle()
    gc.collect()
    assert session() is None


def test_a_thread_that_reads_without_pause_starves_no_other(gpu):
    x, done = cell(gpu), threading.Event()

    def look():
        for _ in range(20):
            ticket.done()
        done.set()

    ticket = gpu.submit()
    threading.Thread(target=look).start()
    deadline = time.monotonic() + PATIENCE
    while not done.is_set():
        assert x.item() == 0 and time.monotonic() < deadline


def test_ctrl_c_ends_a_wait_for_another_threads_loop(gpu, kernels):
    x, recording, finish = cell(gpu), threading.Event(), threading.Event()

    def record():
        with gpu.repeat(2):
            kernels.count[1, 1](x.rw)
            recording.set()
            finish.wait(PATIENCE)

    recorder = threading.Thread(target=record)
    recorder.start()
    recording.wait(PATIENCE)
    threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        gpu.zeros()
    finish.set()
    recorder.join()
    assert x.item() == 2


@pytest.mark.parametrize("other", ["launch", "fill", "copy", "loop", "earlier"])
def test_a_read_does_not_wait_for_other_work_of_its_batch(
    gpu, kernels, socket, name, other, monkeypatch
):
    monkeypatch.setattr("gputask._session.SPIN_MS", 1000 * PATIENCE)
    x, y, count = cell(gpu), cell(gpu), kernels.count[1, 1]
    with blocked(socket, gpu, name) as (gate, _):
        count(x.rw)
        gpu.sync()
        assert x.item() == 1
        start = time.monotonic()
        if other == "launch":
            count(gate.rw)
        elif other == "fill":
            gate.fill(1)
        elif other == "copy":
            y.copy_from(gate)
        elif other == "loop":
            with gpu.repeat(2):
                count(gate.rw)
        else:
            count(y.rw, gate.read.also())
            assert x.item() == 1
            del y
        count(x.rw)
        assert x.item() == 2 and time.monotonic() - start < PATIENCE


def test_a_read_that_has_joined_a_failed_batch_has_its_own_outcome(gpu, kernels):
    x = cell(gpu)
    kernels.count[1, 1](x.rw)
    gpu.sync()
    kernels.count[1, 4096](x.rw)
    x.upload(5)
    assert x.item() == 5
    with pytest.raises(gputask.InvalidError, match="4096"):
        gpu.sync()
    kernels.count[1, 4096](x.rw)
    for _ in range(3):
        with pytest.raises(gputask.InvalidError, match="4096"):
            x.item()
    gpu.sync()
