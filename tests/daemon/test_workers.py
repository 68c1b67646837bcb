"""How workers start and end, and what status says of them."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import (
    descriptors,
    eventually,
    freeze,
    is_gone,
    is_sanitized,
    outcome,
    process_field,
    wait_until_asleep,
    worker_of,
)
from wire import LIMIT, LOST, PATIENCE, TIMEOUT, U8, UNAVAILABLE, hello, request

EAGER = "[daemon]\nidle-exit = 1ms\n"


def holder_and_waiter(daemon):
    holder = daemon.probe("hold")
    assert [holder.stdout.readline() for _ in range(2)] == ["ok opened\n", "ok acquired\n"]
    waiter = daemon.probe("hold")
    assert waiter.stdout.readline() == "ok opened\n"
    return holder, waiter


def test_status_starts_no_worker_and_then_counts_what_they_hold(daemon):
    assert daemon.workers() == [] and daemon.status()["users"] == []
    for peer in daemon.client(), daemon.client(), daemon.client(isolated=True):
        peer.send(
            request("BUFFER_CREATE", id=1, type=U8, shape=[1 << 20]),
            request("FILL", buffer=1, element=1),
            request("SUBMIT", ticket=1),
        ).expect("DONE")
    status = daemon.status()
    assert [(w["clients"], w["memory_used"], w["isolated"]) for w in status["workers"]] == [
        (2, 2 << 20, False),
        (1, 1 << 20, True),
    ]
    (user,) = status["users"]
    assert (user["uid"], user["clients"], user["memory_used"]) == (os.geteuid(), 3, 3 << 20)
    assert [client["pid"] for client in status["clients"]] == [os.getpid()] * 3
    assert status["devices"][0]["memory_total"] > status["devices"][0]["memory_used"] == 3 << 20


def test_status_says_who_holds_a_buffer(daemon):
    holder, waiter = holder_and_waiter(daemon)
    (hold,) = daemon.workers()[0]["holds"]
    assert hold["pid"] == holder.pid and 'the "cell"' in hold["buffer"]
    assert outcome(holder) == "" and outcome(waiter) == "ok acquired"
    assert daemon.workers()[0]["holds"] == []


@pytest.mark.parametrize("victim", ["worker", "daemon"])
def test_a_killed_process_fails_every_waiting_call(daemon, victim):
    holder, waiter = holder_and_waiter(daemon)
    worker = daemon.worker()
    os.kill(worker if victim == "worker" else daemon.pid, signal.SIGKILL)
    assert outcome(waiter).startswith("lost: ")
    assert outcome(holder).startswith("lost: ")
    eventually(lambda: is_gone(worker))
    if victim == "worker":
        assert worker_of(daemon.probe("task")) != worker
        eventually(lambda: f"worker {worker} " in daemon.log())
    else:
        daemon.process.wait()


def test_a_stopped_worker_dies_with_the_daemon(daemon):
    peer = daemon.client()
    freeze(daemon.worker())
    daemon.process.kill()
    peer.expect("CLOSED")
    daemon.process.wait()


def test_a_stopped_worker_delays_only_its_own_clients(daemon):
    daemon.serves()
    worker = daemon.worker()
    freeze(worker)
    before = descriptors(daemon.pid)
    peers = [daemon.connect().send(hello()) for _ in range(100)]
    assert [w["responding"] for w in daemon.workers()] == [False]
    # The supervisor keeps all but 16. Either count may include a status request.
    assert descriptors(daemon.pid) - before == pytest.approx(100 - 16, abs=1)
    daemon.client(isolated=True).run_task()

    os.kill(worker, signal.SIGCONT)
    for peer in peers:
        peer.expect("WELCOME")
    assert daemon.workers()[0]["responding"]


def test_a_client_on_its_way_to_a_dying_worker_gets_the_next(daemon):
    daemon.serves()
    worker = daemon.worker()
    freeze(worker)
    probe = daemon.probe("task")
    time.sleep(0.2)
    os.kill(worker, signal.SIGKILL)
    assert worker_of(probe) != worker


@pytest.mark.parametrize("behaviour", ["exit", "junk", "huge", "lie"])
def test_a_worker_that_does_not_start_is_reported(place, behaviour):
    daemon = place.daemon("", ["--device", "host", *place.mock_worker(behaviour)])
    before = descriptors(daemon.pid)
    cause = "exited with status 3" if behaviour == "exit" else "it has sent a malformed report"
    for peer in [daemon.connect().send(hello()) for _ in range(3)]:
        peer.expect_goodbye(UNAVAILABLE, f"the worker for host did not start: {cause}")
    assert cause in daemon.log()
    # The loop opens a descriptor of its own with the first child.
    eventually(lambda: descriptors(daemon.pid) <= before + 1)


def test_a_device_that_cannot_be_opened_is_reported(place):
    flags = place.mock_worker("echo")
    daemon = place.daemon("", flags, environment={"CUDA_VISIBLE_DEVICES": ""})
    flags[1].chmod(0o644)
    assert "did not start: exited with status 126" in outcome(daemon.probe("task"))
    assert f"{flags[1]} cannot be run: Permission denied" in daemon.log()
    flags[1].chmod(0o755)
    flags[1].write_text('#!/bin/sh\nexec "$GPUTASK_WORKER" "$@"\n')
    assert outcome(daemon.probe("task")).startswith("unavailable: cannot open cuda:")


def test_an_isolated_worker_ends_with_its_client(daemon):
    first, _ = daemon.client(isolated=True), daemon.client(isolated=True)
    leaving, staying = (worker["pid"] for worker in daemon.workers())
    assert worker_of(daemon.probe("task")) not in (leaving, staying)
    first.socket.close()
    eventually(lambda: is_gone(leaving))
    assert not is_gone(staying)


def test_isolated_workers_are_bounded_on_each_device(place):
    flags = place.mock_worker("echo")
    daemon = place.daemon("[daemon]\ngrace = 0s\ndevices = cuda:0, cuda:1", flags)
    flags[1].write_text("#!/bin/sh\nexec sleep 60\n")

    def ask(device):
        return daemon.connect().send(hello(isolated=True, device=device))

    for _ in range(24):
        ask("cuda:0")
    eventually(lambda: len(daemon.workers()) == 24)
    ask("cuda:0").expect_goodbye(LIMIT, "limit of 24 isolated workers on cuda:0")
    for _ in range(24):
        ask("cuda")
    eventually(lambda: len(daemon.workers()) == 48)
    assert sum(worker["device"] == "cuda:1" for worker in daemon.workers()) == 24
    ask("cuda").expect_goodbye(LIMIT, "limit of 24 isolated workers")
    for worker in daemon.workers():
        os.kill(worker["pid"], signal.SIGKILL)


def test_a_time_limit_is_told_to_the_client(daemon):
    daemon.client(isolated=True, time_limit_ms=50).expect_goodbye(TIMEOUT)
    daemon.client(isolated=True, time_limit_ms=2**64 - 1).run_task()


def test_the_supervisor_enforces_a_time_limit_that_the_worker_does_not(place):
    daemon = place.daemon("[daemon]\ngrace = 0s")
    peer = daemon.client(isolated=True, time_limit_ms=1500)
    freeze(daemon.worker())
    while peer.reply().kind != "CLOSED":
        continue
    assert "outlived its time limit" in daemon.log()


def test_every_connection_that_races_with_idle_exit_is_served(place):
    daemon = place.daemon(EAGER)
    # These do not retry.
    for attempt in range(60):
        daemon.serves()
        time.sleep(attempt % 6 * 0.0005)
    eventually(lambda: daemon.workers() == [])
    assert "worker" not in daemon.log()


def test_a_client_or_a_named_buffer_keeps_the_worker(place):
    daemon = place.daemon(EAGER)
    with daemon.client() as peer:
        worker = daemon.worker()
        time.sleep(0.1)
        peer.send(request("NAMED_OPEN", id=1, name="kept", create=True, type=U8)).expect("NAMED")
    eventually(lambda: daemon.workers()[0]["clients"] == 0)
    time.sleep(0.1)
    with daemon.client() as peer:
        assert daemon.worker() == worker
        assert peer.send(request("NAMED_REMOVE", "Text", text="kept")).expect("ANSWER").status == 0
    eventually(lambda: is_gone(worker))


def test_sigterm_lets_clients_finish(place):
    daemon = place.daemon("[daemon]\ngrace = 1h")
    with daemon.client() as peer:
        daemon.process.terminate()
        eventually(lambda: not daemon.socket.exists())
        peer.run_task()
    assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("grace", ["50ms", "none"])
def test_sigterm_waits_only_for_the_grace_or_a_second_signal(place, grace):
    daemon = place.daemon(f"[daemon]\ngrace = {grace}")
    peer = daemon.client()
    daemon.process.terminate()
    if grace == "none":
        daemon.process.send_signal(signal.SIGINT)
    peer.expect_goodbye(LOST, "the daemon has stopped")
    assert daemon.process.wait(PATIENCE) == 0


def test_sigterm_does_not_wait_for_ever_for_a_stopped_worker(daemon):
    daemon.serves()
    worker = daemon.worker()
    eventually(lambda: daemon.workers()[0]["clients"] == 0)
    freeze(worker)
    daemon.stop()
    assert is_gone(worker)


def test_an_idle_daemon_never_wakes(daemon):
    daemon.client().run_task()
    wait_until_asleep([daemon.pid, daemon.worker()], 1.2)


def test_the_supervisor_stays_small(daemon):
    if is_sanitized(daemon.pid):
        pytest.skip("the sanitizer's own memory would be counted")
    for peer in [daemon.connect().send(hello()) for _ in range(1024)]:
        peer.expect("WELCOME")
    for _ in range(1000):
        daemon.status()
    assert int(process_field(daemon.pid, "VmHWM")) < 16 << 10
    assert "libcuda" not in Path(f"/proc/{daemon.pid}/maps").read_text()
