"""A ticket covers the work that its thread or asyncio task has added since its last submit()."""

import asyncio
import gc
import os
import random
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import gputask
import numpy as np
import pytest
from rig import PATIENCE, blocked, cell, interrupted

FIRST_SEED, SEED_COUNT = map(int, os.environ.get("GPUTASK_TEST_SEEDS", "1:6").split(":"))


def in_a_thread(call, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call, *arguments).result(PATIENCE)


def fail(gpu, kernels, label):
    """Adds a task that the daemon refuses, and returns the buffer that it spoils."""
    victim = cell(gpu)
    with gpu.repeat(1):  # No other thread's task can take the label.
        gpu.label(label)
        kernels.count[1, 4096](victim.rw)
    return victim


def test_each_asyncio_task_gets_its_own_results(gpu, kernels):
    async def request(mistake=None, submits=True):
        if mistake:
            fail(gpu, kernels, mistake)
        await asyncio.sleep(0)
        try:
            return submits and await gpu.submit()
        except gputask.InvalidError as error:
            return str(error).split()[0]

    async def main():
        fail(gpu, kernels, "parent")
        assert await asyncio.gather(request(), request("own"), request()) == [None, "own", None]
        await asyncio.create_task(request("left", submits=False))
        assert await asyncio.create_task(request()) is None
        assert await request() == "parent"

    asyncio.run(main())
    with pytest.raises(gputask.InvalidError, match="left"):
        gpu.sync()


def test_a_new_thread_inherits_nothing(gpu, kernels):
    in_a_thread(fail, gpu, kernels, "first")
    in_a_thread(fail, gpu, kernels, "second")
    in_a_thread(lambda: gpu.submit().result())
    with pytest.raises(gputask.InvalidError, match="first") as raised:
        gpu.sync()
    assert "second" in raised.value.__notes__[0]


@pytest.mark.parametrize("wait", ["submit", "sync"])
@pytest.mark.parametrize("sight", ["read", "sync"])
def test_a_failure_that_another_thread_saw_still_reaches_its_own(gpu, kernels, sight, wait):
    victim = fail(gpu, kernels, "mine")
    with pytest.raises(gputask.InvalidError, match="mine"):
        in_a_thread(victim.numpy if sight == "read" else gpu.sync)
    with pytest.raises(gputask.InvalidError, match="mine"):
        gpu.submit().result() if wait == "submit" else gpu.sync()


def test_each_ticket_whose_work_did_not_run_says_so(gpu, kernels):
    victim = fail(gpu, kernels, "cause")
    first = gpu.submit()
    kernels.count[1, 1](victim.rw)
    with pytest.raises(gputask.InvalidError, match="cause"):
        first.result()
    with pytest.raises(gputask.InvalidError, match="cause"):
        gpu.submit().result()


@pytest.mark.parametrize("wait", ["submit", "sync", "submit, then sync"])
def test_work_that_another_thread_cancels_does_not_succeed(gpu, socket, name, wait):
    with blocked(socket, gpu, name) as (gate, _):
        gpu.map("x = 1;", x=gate.write)
        if wait == "submit, then sync":
            gpu.submit()
        in_a_thread(lambda: (gpu.cancel_all(), gpu.sync()))
        with pytest.raises(gputask.CancelledError):
            gpu.submit().result() if wait == "submit" else gpu.sync()


def test_cancelling_everything_hides_no_other_failure(gpu, kernels):
    fail(gpu, kernels, "earlier")
    ticket = gpu.submit()
    while not ticket.done():
        pass
    gpu.cancel_all()
    with pytest.raises(gputask.InvalidError, match="earlier"):
        gpu.sync()


def test_a_read_that_is_cancelled_at_any_point_gives_no_array(gpu, socket, name, monkeypatch):
    """The cancel comes each time that the read lets go of the client."""
    lock, countdown = gpu._session.lock, [0]

    class CancellingLock:
        acquire, release, _is_owned = lock.acquire, lock.release, lock._is_owned
        __enter__ = lock.acquire

        def __exit__(self, *_):
            lock.release()
            if not lock._is_owned() and threading.current_thread() is threading.main_thread():
                countdown[0] -= 1
                if countdown[0] == 0:
                    in_a_thread(gpu.cancel_all)

    with blocked(socket, gpu, name) as (gate, _):
        monkeypatch.setattr(gpu._session, "lock", CancellingLock())
        for point in range(1, 6):
            countdown[0] = point
            with pytest.raises(gputask.CancelledError):
                gate.numpy(PATIENCE)


@pytest.mark.parametrize("beside", [False, True], ids=["alone", "beside unfinished work"])
def test_failures_that_were_caught_are_not_kept(gpu, kernels, socket, name, beside):
    def catch(count):
        for _ in range(count):
            x = cell(gpu)
            kernels.count[1, 4096](x.rw)
            with pytest.raises(gputask.InvalidError):
                x.numpy()

    with blocked(socket, gpu, name) as (gate, acquisition):
        if beside:
            gate.fill(1)
        catch(10)
        tracemalloc.start()
        catch(1000)
        acquisition.release()
        gpu.sync()
        gc.collect()
        kept, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert kept < 300_000 and most < 2_000_000


@pytest.mark.parametrize("wait", ["ticket", "await", "sync"])
def test_what_a_receiver_raises_goes_to_the_thread_that_saved(gpu, wait):
    async def awaited(ticket):
        await ticket

    x = cell(gpu, 4)
    x.save(lambda _: 1 / 0)
    ticket = gpu.submit()

    def read():
        x.fill(5)
        while not ticket.done():
            pass
        return x.item()

    assert in_a_thread(read) == 5
    with pytest.raises(ZeroDivisionError):
        asyncio.run(awaited(ticket)) if wait == "await" else {"sync": gpu.sync}.get(
            wait, ticket.result
        )()
    ticket.result()


def test_a_task_cannot_add_work_to_anothers_loop(gpu, kernels):
    async def record(x):
        with gpu.repeat(3):
            kernels.count[1, 1](x.rw)
            await asyncio.sleep(0)

    async def intrude(y):
        with pytest.raises(gputask.InvalidError, match="must not await"):
            kernels.count[1, 1](y.rw)

    async def main(x, y):
        await asyncio.gather(record(x), intrude(y))

    x, y = cell(gpu), cell(gpu)
    asyncio.run(main(x, y))
    assert (x.item(), y.item()) == (3, 0)


class Caller:
    """A random program, with a model of what each of its waits must give.

    Its steps are coroutines, so that a thread and an asyncio task can both run them.
    """

    def __init__(self, gpu, kernels, label, seed, cancels):
        self.gpu, self.kernels, self.label, self.cancels = gpu, kernels, label, cancels
        self.random = random.Random(f"{seed} {label}")
        self.cell, self.value = gpu.zeros((), np.int64), 0
        self.failed = False  # Whether its next ticket must fail.
        self.checked = 0

    def persist(self, call):
        """Makes a call, and makes it again if Ctrl-C has struck."""
        results = []
        point = self.random.randrange(40) if self.random.random() < 0.3 else -1
        interrupted(point, lambda: results.append(call()))
        return results[0] if results else call()

    async def wait(self, ticket):
        return self.persist(lambda: ticket.result(PATIENCE))

    async def pause(self):
        pass

    async def store(self):
        self.value = self.random.randrange(2**40)
        self.persist(lambda: self.cell.fill(self.value))

    async def acquire(self):
        value = self.random.randrange(2**40)
        acquisition = self.persist(self.cell.acquire)
        try:
            view = await self.wait(acquisition)
            assert view == self.value
            view[...] = self.value = value
        finally:
            interrupted(self.random.randrange(20), acquisition.release)

    async def read(self):
        assert await self.wait(self.persist(self.cell.download)) == self.value

    async def refused_call(self):
        with pytest.raises(gputask.InvalidError, match="must agree"):
            self.gpu.zeros(2).copy_from(self.gpu.zeros(3))

    async def failing_task(self):
        fail(self.gpu, self.kernels, self.label)
        self.failed = True

    async def failing_read(self):
        if not self.failed:
            ticket = fail(self.gpu, self.kernels, self.label).download()
            with pytest.raises(gputask.InvalidError, match=self.label):
                await self.wait(ticket)

    async def submit(self):
        ticket, failed = self.persist(self.gpu.submit), self.failed
        self.failed = False
        try:
            await self.wait(ticket)
        except gputask.InvalidError as error:
            assert self.label in str(error) and (failed or self.cancels)
            return
        assert not failed
        self.checked += 1

    async def confirm(self):
        """After a ticket has succeeded, only the read itself can still be cancelled."""
        await self.store()
        await self.pause()
        ticket, failed = self.gpu.submit(), self.failed
        self.failed = False
        try:
            await self.wait(ticket)
        except gputask.InvalidError:
            assert failed or self.cancels
            return
        for _ in range(100):
            try:
                return await self.read()
            except gputask.CancelledError:
                pass
        raise AssertionError("the ticket succeeded, but its fill was cancelled")

    async def run(self):
        steps = [self.store, self.acquire, self.read, self.refused_call, self.failing_task]
        steps += [self.failing_read, self.submit, self.confirm]
        for step in [*self.random.choices(steps, k=80), self.submit]:
            try:
                await step()
            except gputask.CancelledError:
                assert self.cancels
                self.failed = False  # It may have been cancelled first.
                await self.store()
            await self.pause()


class AsyncCaller(Caller):
    async def wait(self, ticket):
        """Gives up some awaits, which must leave the ticket good."""
        try:
            async with asyncio.timeout(self.random.choice([0, PATIENCE])):
                return await ticket
        except TimeoutError:
            return await ticket

    async def pause(self):
        await asyncio.sleep(0)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("cancels", [False, True])
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEED_COUNT))
def test_random_programs(gpu, kernels, seed, cancels):
    kernels.count[1, 1](cell(gpu).rw)
    threads = [Caller(gpu, kernels, f"thread-{i}", seed, cancels) for i in range(3)]
    tasks = [AsyncCaller(gpu, kernels, f"task-{i}", seed, cancels) for i in range(6)]
    gpu.sync()
    over = threading.Event()

    def run_in_thread(caller):
        with pytest.raises(StopIteration):
            caller.run().send(None)

    async def run_together(callers):
        await asyncio.gather(*(caller.run() for caller in callers))

    def cancel():
        pauses = random.Random(seed)
        while cancels and not over.wait(pauses.uniform(0, 0.005)):
            gpu.cancel_all()

    with ThreadPoolExecutor(6) as pool:
        cancelling = pool.submit(cancel)
        running = [pool.submit(run_in_thread, caller) for caller in threads]
        running += [pool.submit(asyncio.run, run_together(tasks[i::2])) for i in range(2)]
        try:
            for each in running:
                each.result(PATIENCE)
        finally:
            over.set()
        cancelling.result()
    assert sum(caller.checked for caller in threads + tasks) > 0
    assert not gpu._session.leases
    if cancels:
        gpu.close()  # Work that nobody waited for has failed.
