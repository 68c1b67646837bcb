"""Programs under `gputask exec` have their job's worker, unless they use named buffers."""

import contextlib
import os
import subprocess
import sys
import textwrap

import gputask
import pytest
from rig import DEVICE, HERE, cell, finish, serving, wait_for

START = """
from rig import *
def worker(client):
    return client.stats()["worker_pid"]
"""


def queue(socket, *command, memory="64M"):
    words = [os.environ["GPUTASK_COMMAND"], "exec", "--socket", socket, "--memory", memory]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*words, "--", *command], cwd=HERE, text=True, **pipes)


def queue_python(socket, program, **options):
    text = START + textwrap.dedent(program)
    return queue(socket, sys.executable, "-B", "-u", "-c", text, **options)


def workers(socket):
    return {row["pid"] for row in gputask.daemon_status(socket)["workers"]}


WAITER = """
    gpu = gputask.connect()
    x = cell(gpu, 41)
    print(worker(gpu))
    sys.stdin.read()
    gpu.map("x += 1;", x=x.rw)
    print(x.item())"""


def test_a_fault_ends_no_other_job_and_no_client(socket, gpu, name):
    mine = cell(gpu, 7, name=name)
    other = queue_python(socket, WAITER)
    assert int(other.stdout.readline()) != gpu.stats()["worker_pid"]
    culprit = """
        try:
            with gputask.connect() as gpu:
                Kernels(gpu).poke[1, 1](np.uint64(8))
        except gputask.FaultError:
            print("fault")"""
    assert finish(queue_python(socket, culprit)) == "fault\n"
    assert finish(other) == "42\n"
    assert mine.item() == 7


def test_the_clients_of_one_job_have_one_worker_which_ends_with_it(socket):
    program = """
        with gputask.connect() as a, gputask.connect() as b, gputask.connect(isolated=True) as c:
            first = worker(a)
            assert first == worker(b) != worker(c)
        time.sleep(0.2)
        with gputask.connect() as later:
            assert worker(later) == first
        print(first)"""
    worker = int(finish(queue_python(socket, program)))
    wait_for(lambda: worker not in workers(socket))


def test_one_client_s_time_limit_spares_the_rest_of_its_job():
    program = """
        stays, limited = gputask.connect(), gputask.connect(time_limit=0.1)
        x = cell(stays, 3)
        time.sleep(2)
        print(x.item())"""
    with serving(grace="100ms") as socket:
        assert finish(queue_python(socket, program)) == "3\n"


@pytest.mark.parametrize(
    "first_use",
    ["gpu.open(NAME)", "gpu.named()", "gpu.zeros(1, name=NAME + '+'), gpu.remove(NAME + '+')"],
)
def test_a_program_moves_to_the_named_buffers_with_what_it_has_defined(
    socket, gpu, name, first_use
):
    shared = cell(gpu, 5, name=name)
    program = f"""
        import asyncio
        NAME = {name!r}
        async def main():
            gpu = gputask.connect()
            steps = []
            gpu.trace(lambda *step: steps.append(step))
            gpu.zeros(3).close()
            own, add = gpu.zeros((), np.int64), Kernels(gpu).add
            # More than a worker takes without granting credit.
            text = "__global__ void k(long long *p) {{ *p *= 2; }}" + " " * 2**23
            padded = gpu.module(source=text)
            double, before = padded.kernel("k"), worker(gpu)
            {first_use}
            add[1, 1](own.write, gpu.open(NAME).read, 1)
            double[1, 1](own.rw)
            gpu.open(NAME).copy_from(own)
            await gpu.submit()
            assert worker(gpu) != before and steps
            print(worker(gpu))
        asyncio.run(main())"""
    assert int(finish(queue_python(socket, program))) == gpu.stats()["worker_pid"]
    assert shared.item() == 12


@pytest.mark.parametrize(
    "steps",
    [
        "gpu.array(np.ones(1 << 20), name=NAME + '+'); gpu.remove(NAME + '+')",
        "gpu.sync()",
        "ticket = gpu.submit(); gpu.named(); ticket.result()",
        "import threading; t = threading.Thread(target=gpu.named); t.start(); t.join()",
        "with gpu.repeat(1), gpu.repeat(2):\n  gpu.open(NAME).fill(5)",
        "with gpu.plan() as plan:\n  gpu.open(NAME).fill(5)\nplan.run()",
        "os.chdir('/'); os.environ['GPUTASK_SOCKET'] = 'gone'",
    ],
)
def test_a_program_without_a_task_can_always_move(socket, gpu, name, steps):
    cell(gpu, 5, name=name)
    program = f"""
NAME = {name!r}
os.chdir({os.path.dirname(socket)!r})
gpu = gputask.connect("socket")
own = gpu.zeros((), np.int64)
{steps}
own.copy_from(gpu.open(NAME))
print(own.item())"""
    assert finish(queue_python(socket, program)) == "5\n"


@pytest.mark.parametrize("order", ["False, True", "True, False"])
def test_a_job_s_two_workers_share_its_reservation(order):
    program = f"""
        first, second = (gputask.connect(shared=shared) for shared in ({order}))
        x = first.zeros(40 << 20, np.uint8)
        x.fill(1)
        first.sync()
        with second:
            try:
                second.zeros(40 << 20, np.uint8).fill(1)
                second.sync()
            except gputask.NoMemoryError as error:
                print("larger --memory" in str(error))"""
    with serving() as socket:
        assert finish(queue_python(socket, program)) == "True\n"


def test_a_time_limit_holds_over_the_move(socket):
    program = """
        with gputask.connect(time_limit=3) as gpu:
            time.sleep(2)
            gpu.named()
            time.sleep(1.5)
            gpu.named()"""
    process = queue_python(socket, program)
    assert "the time limit of" in process.communicate()[1] and process.returncode == 1


@pytest.mark.parametrize("work", ["x.fill(2)", "x = gpu.array(np.full(1 << 18, 2.0))"])
def test_a_program_that_has_sent_work_is_told_how_to_get_named_buffers(socket, gpu, name, work):
    cell(gpu, 5, name=name)
    program = f"""
        for shared in False, True:
            with gputask.connect(shared=shared) as gpu:
                x = gpu.zeros(1)
                {work}
                try:
                    print(gpu.open({name!r}).item())
                except gputask.UnsupportedError as error:
                    print("shared=True" in str(error))
                assert x.numpy()[0] == 2"""
    assert finish(queue_python(socket, program)) == "True\n5\n"


def test_a_client_cannot_be_isolated_and_shared(socket):
    with pytest.raises(gputask.InvalidError, match="both isolated and shared"):
        gputask.connect(socket, isolated=True, shared=True)


def test_the_move_needs_no_room_for_a_second_client():
    with serving("[limits]\nclients = 1\n") as socket:
        assert finish(queue_python(socket, "print(len(gputask.connect().named()))")) == "0\n"


def test_a_c_program_moves_too(socket):
    finish(queue(socket, os.environ["GPUTASK_TEST_PIPELINE"]))


@pytest.mark.skipif(DEVICE != "host", reason="it would fill a GPU with contexts")
def test_past_the_limit_of_isolated_workers_a_job_shares_one():
    with serving() as socket, contextlib.ExitStack() as stack:
        shared = stack.enter_context(gputask.connect(socket))
        for _ in range(24):
            stack.enter_context(gputask.connect(socket, isolated=True))
        worker, result = finish(queue_python(socket, WAITER)).split()
        assert (int(worker), result) == (shared.stats()["worker_pid"], "42")
