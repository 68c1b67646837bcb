"""Ctrl-C at each point of a call leaves nothing acquired, half recorded or forgotten."""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import gputask
import numpy as np
import pytest
from rig import PATIENCE, blocked, cell, interrupted

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def at_each_point(prepare, least=4):
    """prepare() yields a call to interrupt, and goes on to check what that has left."""
    for point in itertools.count():
        trial = prepare()
        error = interrupted(point, next(trial))
        assert next(trial, None) is None
        if not error:
            assert point >= least
            return


@pytest.fixture
def other(socket):
    with gputask.connect(socket) as client:
        yield client


def use(acquisition):
    with acquisition:
        pass


@pytest.mark.parametrize("way", ["acquire", "acquire_device"])
@pytest.mark.parametrize("ending", ["release", "with", "close", "drop"])
def test_an_acquisition_ends(gpu, other, name, way, ending, monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)  # pytest's keeps the mappings.
    theirs = cell(other, name=name)

    def trial():
        x = gpu.open(name)
        held = [getattr(x, way)()]
        view = held[0].result()
        if ending == "drop":
            del view
        yield {
            "release": lambda: held[0].release(),
            "with": lambda: use(held[0]),
            "close": lambda: x.close(),
            "drop": lambda: held.clear(),
        }[ending]
        theirs.fill(1)
        assert theirs.numpy(PATIENCE) == 1

    descriptors = len(os.listdir("/proc/self/fd"))
    at_each_point(trial)
    assert len(os.listdir("/proc/self/fd")) == descriptors


def test_a_view_becomes_a_copy(gpu):
    x = cell(gpu)

    def trial():
        x.fill(1)
        acquisition = x.acquire()
        view = acquisition.result()
        yield acquisition.release
        with x.acquire() as later:
            later[...] = 2
        assert view == 1

    at_each_point(trial)


def test_an_acquisition_that_is_not_returned_is_withdrawn(gpu, other, name):
    x, theirs = cell(gpu, name=name), other.open(name)

    def trial():
        yield lambda: use(x.acquire())
        assert theirs.numpy(PATIENCE) == 0

    at_each_point(trial)


def test_a_request_is_withdrawn(gpu, socket, name):
    with blocked(socket, gpu, name) as (gate, _):

        def trial():
            acquisition = gate.acquire()
            yield acquisition.release
            assert acquisition.done()

        at_each_point(trial)


@pytest.mark.parametrize(("timeout", "points"), [(PATIENCE, 4), (None, 2)], ids=["general", "in C"])
def test_a_buffer_is_freed(gpu, timeout, points):
    def trial():
        before = gpu.stats()["memory_used"]
        x = gpu.zeros(2**17)
        x.fill(1)
        gpu.sync(timeout)
        yield x.close
        gpu.sync()
        assert gpu.stats()["memory_used"] <= before

    at_each_point(trial, points)


@pytest.mark.parametrize("ending", ["close", "with"])
def test_a_client_is_closed(socket, other, name, ending):
    theirs = cell(other, name=name)

    def trial():
        gpu = gputask.connect(socket)
        acquisition = gpu.open(name).acquire()
        acquisition.result()[...] = 3
        yield gpu.close if ending == "close" else lambda: gpu.__exit__(None, None, None)
        assert theirs.numpy(PATIENCE) == 3
        with pytest.raises(gputask.ClosedError):
            gpu.zeros()

    at_each_point(trial)


def test_the_next_ticket_covers_the_work(gpu, kernels):
    def trial():
        tickets = []
        kernels.set[1, 1]()
        yield lambda: tickets.append(gpu.submit())
        with pytest.raises(gputask.InvalidError, match="set"):
            (tickets[0] if tickets else gpu.submit()).result()

    at_each_point(trial)


@pytest.mark.parametrize("wait", ["result", "read", "sync"])
def test_a_wait_loses_no_failure(gpu, kernels, wait):
    def trial():
        x, caught = cell(gpu), []
        kernels.count[1, 4096](x.rw)
        call = gpu.submit().result if wait == "result" else x.numpy if wait == "read" else gpu.sync

        def catch():
            try:
                call()
            except gputask.InvalidError as error:
                caught.append(error)

        yield catch
        if not caught:
            with pytest.raises(gputask.InvalidError, match="4096"):
                gpu.sync()
        try:
            gpu.sync()
        except gputask.InvalidError:
            assert not caught

    at_each_point(trial)


def test_a_loop_runs_whole_or_not_at_all(gpu, kernels):
    count = kernels.count[1, 1]

    def trial():
        x = cell(gpu)

        def record():
            with gpu.repeat(3), gpu.repeat(2):
                count(x.rw)
                count(x.rw)

        yield record
        with ThreadPoolExecutor(1) as pool:
            error = (reading := pool.submit(x.item)).exception(PATIENCE)
        assert isinstance(error, gputask.CancelledError) or reading.result() in (0, 12)

    at_each_point(trial)


def test_closing_acquired_buffers_takes_a_fixed_number_of_steps_for_each(gpu):
    def steps_to_close(count):
        buffers = [gpu.zeros(1, np.int8) for _ in range(count)]
        acquisitions = [buffer.acquire() for buffer in buffers]
        for acquisition in acquisitions:
            acquisition.result()
        steps = itertools.count()

        def trace(*_):
            next(steps)
            return trace

        sys.settrace(trace)
        for buffer in buffers:
            buffer.close()
        sys.settrace(None)
        return next(steps)

    assert steps_to_close(1000) < 11 * steps_to_close(100)
