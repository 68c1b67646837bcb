"""Threads, asyncio, signals and processes."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gputask
import numpy as np
import pytest
from rig import PATIENCE, Kernels, blocked, cell, endless, finish, start_python


def test_threads_share_a_client(gpu, kernels):
    total, count, add = cell(gpu), kernels.count[1, 1], kernels.add[1, 1]

    def work(number):
        for _ in range(25):
            own = cell(gpu, number)
            count(total.rw)
            with gpu.repeat(3):
                add(own.write, own.read, np.int64(1))
            with own.acquire() as view:
                view *= 2
            gpu.submit().result()
            assert own.item() == 2 * (number + 3)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert total.item() == 200


def test_each_thread_gets_its_own_results(gpu, kernels, socket, name):
    with blocked(socket, gpu, name) as (gate, acquisition), ThreadPoolExecutor(1) as other:
        other.submit(kernels.count[1, 1], gate.rw).result()
        other.submit(kernels.set[1, 1]).result()
        kernels.count[1, 1](cell(gpu).rw)
        gpu.submit().result()
        with pytest.raises(TimeoutError):
            gpu.sync(0)
        theirs = other.submit(gpu.submit).result()
        assert not theirs.done()
        acquisition.release()
        with pytest.raises(gputask.InvalidError, match="set"):
            theirs.result()


@pytest.mark.parametrize("way", ["release", "cancel", "close"])
def test_another_thread_can_end_a_wait(gpu, way):
    x = cell(gpu, 6)
    acquisition = x.acquire()
    acquisition.result()
    ticket = x.download()
    with ThreadPoolExecutor(3) as pool:
        waits = [pool.submit(ticket.result) for _ in range(3)]
        time.sleep(0.05)
        assert cell(gpu, 1).item() == 1
        {"release": acquisition.release, "cancel": ticket.cancel, "close": gpu.close}[way]()
        for wait in waits:
            error = wait.exception(PATIENCE)
            if way == "release":
                assert wait.result() == 6
            else:
                assert error.code == {"cancel": "cancelled", "close": "closed"}[way]
    acquisition.release()


def test_a_thread_without_credit_lets_another_release(gpu, kernels):
    x, launched = cell(gpu), [0]
    acquisition = x.acquire()
    acquisition.result()
    stop = threading.Event()

    def flood():
        launch = kernels.count[1, 1]
        while not stop.is_set():
            launch(x.rw)
            launched[0] += 1

    with ThreadPoolExecutor(1) as pool:
        flooding, before = pool.submit(flood), 0
        while not before or before != launched[0]:
            before = launched[0]
            time.sleep(0.1)
        stop.set()
        acquisition.release()
        flooding.result(PATIENCE)
    assert x.item() == launched[0]


def test_cancelling_everything_without_credit(gpu, kernels):
    x = cell(gpu)
    with x.acquire():
        with pytest.raises(gputask.DeadlockError):
            while True:
                kernels.count[1, 1](x.rw)
        gpu.cancel_all()
    gpu.sync()
    with pytest.raises(gputask.CancelledError):
        x.item()


def test_closing_under_busy_threads(socket):
    def work(gpu):
        with pytest.raises(gputask.ClosedError):
            while True:
                x = gpu.array(np.ones(20_000))
                with x.acquire() as view:
                    assert view.sum() == 20_000
                assert x.numpy().sum() == 20_000

    with ThreadPoolExecutor(4) as pool:
        for i in range(10):
            gpu = gputask.connect(socket)
            working = [pool.submit(work, gpu) for _ in range(4)]
            time.sleep(0.003 * i)
            gpu.close()
            for each in working:
                each.result(PATIENCE)


def test_two_clients_that_acquire_each_others_buffers(socket, gpu, name):
    names, barrier = [name + "a", name + "b"], threading.Barrier(2)
    for each in names:
        cell(gpu, name=each)

    def cross(first, second):
        with gputask.connect(socket) as own, own.open(first).acquire():
            barrier.wait()
            with own.open(second).acquire():
                pass

    with ThreadPoolExecutor(2) as pool:
        crossing = pool.submit(cross, *names), pool.submit(cross, *reversed(names))
        errors = {type(each.exception(PATIENCE)) for each in crossing}
    assert errors - {type(None)} == {gputask.DeadlockError}


def test_asyncio(gpu, kernels, socket, name):
    async def job(number):
        x = cell(gpu, number)
        kernels.add[1, 1](x.write, x.read, np.int64(1))
        await gpu.submit()
        async with x.acquire() as view:
            view *= 2
        return await x.download()

    async def main(gate, acquisition):
        held = asyncio.ensure_future(gate.download())
        assert await asyncio.gather(*map(job, range(300))) == [2 * (i + 1) for i in range(300)]
        with pytest.raises(gputask.TimeoutError):
            async with gate.acquire(timeout=0.02):
                pass
        ticket = gate.download()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ticket, 0.02)
        assert not held.done()
        acquisition.result()[...] = 8
        acquisition.release()
        assert [await held, await ticket] == [8, 8]

        kernels.set[1, 1]()
        with pytest.raises(gputask.InvalidError):
            await gpu.submit()

    with blocked(socket, gpu, name) as gate:
        descriptors = len(os.listdir("/proc/self/fd"))
        asyncio.run(main(*gate))
        assert len(os.listdir("/proc/self/fd")) == descriptors


def test_what_a_receiver_raises_comes_out_of_an_await(gpu, kernels, socket, name):
    seen = []

    def receive(array):
        seen.append(array.item())
        if array == 2:
            raise KeyError

    async def main(gate, acquisition):
        bystander = asyncio.ensure_future(gate.download())
        await asyncio.sleep(0)
        with gpu.repeat(3):
            kernels.count[1, 1](gate.rw)
            gate.save(receive)
        ticket = gpu.submit()
        asyncio.get_running_loop().call_soon(acquisition.release)
        async with asyncio.timeout(PATIENCE):
            with pytest.raises(KeyError):
                await ticket
            assert await bystander == 0
            await ticket

    with blocked(socket, gpu, name) as gate:
        asyncio.run(main(*gate))
    assert seen == [1, 2, 3]


def fail_after(buffer):
    """A receiver that raises once all the work on `buffer` has been collected."""

    def receive(_):
        ticket = buffer.download()
        ticket.result()
        ticket.done()
        raise KeyError

    return receive


def test_a_receiver_that_raises_in_a_blocking_call_leaves_no_await_hanging(gpu, socket, name):
    async def main(gate, acquisition):
        gate.save(fail_after(gate))
        gate.fill(1)
        bystander = asyncio.ensure_future(gate.download())
        await asyncio.sleep(0)
        gate.fill(2)
        acquisition.release()
        with pytest.raises(KeyError):
            gpu.sync()
        async with asyncio.timeout(PATIENCE):
            assert await bystander == 1

    with blocked(socket, gpu, name) as gate:
        asyncio.run(main(*gate))


def test_each_failure_of_a_receiver_comes_out_of_an_await(gpu, socket, name):
    async def main(gate, acquisition):
        with gpu.repeat(3):
            gate.save(fail_after(gate))
        ticket = gpu.submit()
        asyncio.get_running_loop().call_soon(acquisition.release)
        for _ in range(3):
            with pytest.raises(KeyError):
                await ticket
        await ticket

    with blocked(socket, gpu, name) as gate:
        asyncio.run(main(*gate))


def test_receivers_that_use_the_client_keep_their_order_among_threads(gpu, kernels):
    def work(_):
        x, seen = cell(gpu), []
        with gpu.repeat(50):
            kernels.count[1, 1](x.rw)
            x.save(lambda array: seen.append(gpu.array(array).item()))
        gpu.submit().result(PATIENCE)
        return seen.copy()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [list(range(1, 51))] * 8


def test_closing_wakes_an_event_loop(socket):
    async def main():
        gpu = gputask.connect(socket, isolated=True)
        endless(gpu, Kernels(gpu))
        asyncio.get_running_loop().call_later(0.02, gpu.close)
        await gpu.submit()

    with pytest.raises(gputask.ClosedError):
        asyncio.run(main())


def test_ctrl_c_interrupts_each_wait(socket, gpu, name):
    program = f"""
        def flood():
            while True:
                gate.fill(1)

        def acquire():
            with gate.acquire():
                pass

        with gputask.connect() as gpu:
            gate = gpu.open("{name}")
            ticket = gate.download()
            for wait in ticket.result, gpu.sync, acquire, flood:
                try:
                    print("waiting")
                    wait()
                except KeyboardInterrupt:
                    print("interrupted")
            print(ticket.result(), gate.item())
    """
    with blocked(socket, gpu, name) as (_, acquisition):
        process = start_python(socket, program)
        for pause in 0.05, 0.05, 0.05, 1:
            assert process.stdout.readline() == "waiting\n"
            time.sleep(pause)
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "interrupted\n"
        acquisition.release()
        assert finish(process) == "0 1\n"


@pytest.mark.parametrize("raises", [True, False])
def test_ctrl_c_interrupts_the_creation_of_a_named_buffer(socket, name, raises):
    program = f"""
        import signal, threading

        def interrupt(*_):
            signal.signal(signal.SIGINT, lambda *_: None)
            stop.set()
            held.release()
            if {raises}:
                raise KeyboardInterrupt

        def keep_pressing():
            while not stop.wait(0.2):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        stop, data = threading.Event(), np.arange(100_000)
        with gputask.connect() as other, gputask.connect() as gpu:
            held = other.zeros(2**22, name="{name}-gate").acquire()
            held.result()
            gpu.open("{name}-gate").upload(np.ones(2**22))  # It takes all the staging memory.
            cell(gpu).fill(1)
            signal.signal(signal.SIGINT, interrupt)
            try:
                threading.Thread(target=keep_pressing).start()
                gpu.array(data, name="{name}")
            except KeyboardInterrupt:
                print("interrupted")
                gpu.array(data, name="{name}", exist_ok=True)
            gpu.submit().result()
            print(np.array_equal(other.open("{name}").numpy(), data))
            gpu.remove("{name}-gate")
    """
    assert finish(start_python(socket, program)) == "interrupted\n" * raises + "True\n"


def square_sum(socket, name, number):
    with gputask.connect(socket) as gpu:
        Kernels(gpu).add[1, 1](gpu.open(name).write, gpu.open(name).read, np.int64(number**2))
    return os.getpid()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_process_pools(gpu, socket, name, method):
    total = cell(gpu, name=name)
    with multiprocessing.get_context(method).Pool(2) as pool:
        pids = pool.starmap(square_sum, [(socket, name, number) for number in range(20)])
        with pytest.raises(gputask.NotFoundError):
            pool.apply(square_sum, (socket, "absent", 0))
    assert os.getpid() not in pids
    assert total.item() == sum(number**2 for number in range(20))


def test_a_forked_child_keeps_its_views_and_loses_the_client(socket):
    program = """
        import threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        gpu = gputask.connect()
        x = cell(gpu, 5)
        with x.acquire() as view:
            ticket = x.download()
            recording, forked = threading.Event(), threading.Event()

            def keep_the_lock():
                with gpu.repeat(1):
                    recording.set()
                    forked.wait()

            threading.Thread(target=keep_the_lock).start()
            recording.wait()
            if os.fork() == 0:
                view += 1
                for use in x.numpy, ticket.result, gpu.submit:
                    try:
                        use()
                    except gputask.LostError:
                        print("lost")
                print(view, cell(gputask.connect(), 9).item())
                sys.exit()
            forked.set()
            assert os.wait()[1] == 0
        print(ticket.result())
    """
    assert finish(start_python(socket, program)) == "lost\nlost\nlost\n6 9\n5\n"


def test_a_forked_child_never_sees_what_the_parent_does_next(socket):
    program = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with gputask.connect() as gpu, gpu.zeros(2**20).acquire() as view:
            for _ in range(10):
                if os.fork() == 0:
                    os._exit(int(view[-1]))
                view[-1] = 1
                print(os.wait()[1], end="")
                view[-1] = 0
    """
    assert finish(start_python(socket, program)) == "0" * 10


def test_signals_that_raise_nothing_disturb_nothing(socket, name):
    program = f"""
        import signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        data = np.arange(10_000_000)
        with gputask.connect(isolated=True) as other, gputask.connect() as gpu:
            for buffer in other.array(data), gpu.array(data, name="{name}"):
                print(np.array_equal(buffer.numpy(), data))
            gpu.remove("{name}")
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert finish(start_python(socket, program)) == "True\nTrue\n"


def test_a_program_may_end_with_everything_open(socket, name):
    program = f"""
        gpu = gputask.connect()
        x, y = cell(gpu), cell(gpu, name="{name}")
        view, waiting = x.acquire().result(), x.download()
        capsule = y.acquire_device().result().__dlpack__()
        pending = gpu.open("{name}").acquire()
        print("done")
    """
    assert finish(start_python(socket, program)) == "done\n"
