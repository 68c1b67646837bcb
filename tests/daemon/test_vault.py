"""Named buffers, from one worker to the next."""

import os
import resource
import signal
import socket

from cast import ME, MIB
from harness import WORKER, descriptors, eventually, is_gone, process_field
from wire import hello, report


def successor(daemon, pid):
    def find():
        return next((w["pid"] for w in daemon.workers() if w["pid"] != pid and w["responding"]), 0)

    return eventually(find)


def test_named_buffers_outlive_one_killed_worker_after_another(daemon):
    actor = daemon.actor()
    for n in range(40):
        actor.do(f"put b{n} {n} 1")
    for _ in range(2):
        worker = daemon.worker()
        os.kill(worker, signal.SIGKILL)
        successor(daemon, worker)
        assert daemon.user(ME)["memory_charged"] == 40 * MIB
        actor = daemon.actor()
        assert [actor.do(f"get b{n}") for n in range(40)] == list(range(40))


def test_a_worker_that_had_no_client_is_not_restarted_but_its_buffers_wait(place):
    daemon = place.daemon("[limits]\nmemory = 96M")
    daemon.actor().do("put kept 7 64")
    first = daemon.worker()
    os.kill(first, signal.SIGKILL)
    second = successor(daemon, first)
    os.kill(second, signal.SIGKILL)
    eventually(lambda: f"worker {second} " in daemon.log())
    user = daemon.user(ME)
    assert daemon.workers() == [] and (user["named_buffers"], user["memory_used"]) == (1, 64 * MIB)
    assert "limit of 96 MiB on host, uses " in daemon.actor(kind="isolated").attempt("take 64")
    assert daemon.actor().do("get kept") == 7


def test_removed_buffers_leave_no_descriptor_and_no_charge(place):
    daemon = place.daemon("[daemon]\nidle-exit = 1ms")
    daemon.serves()
    eventually(lambda: daemon.workers() == [])
    before = descriptors(daemon.pid)
    actor = daemon.actor()
    for n in range(20):
        actor.do(f"put b{n} 1 1")
        actor.do(f"remove b{n}")
    actor.leave()
    eventually(lambda: daemon.user(ME)["memory_charged"] == 0)
    eventually(lambda: descriptors(daemon.pid) <= before)


def test_the_successor_waits_until_the_old_process_has_exited(place):
    daemon = place.daemon("", ["--device", "host", *place.mock_worker("puppet")])
    old = daemon.puppet().state(named_buffers=1)
    old.socket.shutdown(socket.SHUT_WR)
    eventually(lambda: not any(worker["responding"] for worker in daemon.workers()))
    new = daemon.puppet()
    # It was killed for not exiting, and only then did the new one get a client.
    assert is_gone(old.pid) and "not exited in time" in daemon.log()
    new.client.socket.close()


def test_a_worker_that_reports_its_failure_hands_the_vault_on(place):
    daemon = place.daemon("", ["--device", "host", *place.mock_worker("puppet")])
    old = daemon.puppet().state(named_buffers=1)
    old.send(report("FAILURE", "Answer", message="a fault"))
    eventually(lambda: "a fault" in daemon.log())
    new = daemon.puppet()
    assert not is_gone(old.pid)
    old.send(report("REMOVE_BUFFER", "NamedAllocation", slot=0))
    eventually(lambda: is_gone(old.pid))
    assert "malformed report" in daemon.log() and not is_gone(new.pid)
    new.client.socket.close()


def test_buffers_that_kill_each_successor_are_dropped(place):
    wrapper = place.folder / "worker"
    wrapper.write_text(f'#!/bin/sh\nexec "{WORKER}" "$@"\n')
    wrapper.chmod(0o755)
    daemon = place.daemon("", ["--device", "host", "--worker", wrapper])
    daemon.actor().do("put poison 1 1")
    place.mock_worker("die-restoring")
    os.kill(daemon.worker(), signal.SIGKILL)
    eventually(lambda: "status 4" in daemon.log())
    for _ in range(2):
        assert daemon.user(ME)["named_buffers"] == 1
        daemon.connect().send(hello()).expect("GOODBYE")
    assert "dropping the named buffers" in daemon.log()
    assert daemon.user(ME)["memory_charged"] == 0


def test_what_a_worker_may_leave_with_the_supervisor_is_bounded(place):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    flags = ["--device", "host", *place.mock_worker("puppet")]
    daemon = place.daemon("[daemon]\ngrace = 0s", flags, preexec_fn=few_files)
    worker = daemon.puppet()
    before = descriptors(daemon.pid)
    with open(os.memfd_create("kept")) as memory:
        for slot in range(200):
            socket.send_fds(
                worker.socket,
                [report("ADD_BUFFER", "NamedAllocation", slot=slot)],
                [memory.fileno()],
            )
    eventually(lambda: daemon.log().count("past the limit of 192") == 8)
    eventually(lambda: descriptors(daemon.pid) <= before + 192)

    with open(daemon.config) as file:
        socket.send_fds(
            worker.socket, [report("ADD_BUFFER", "NamedAllocation", slot=0)], [file.fileno()]
        )
    eventually(lambda: is_gone(worker.pid))
    assert "malformed report" in daemon.log()


def test_the_threads_that_close_buffers_take_no_signal(place):
    """One that did would end the daemon while it stops, when the handlers are gone."""
    daemon = place.daemon()
    actor = daemon.actor()
    actor.do("put b 1 1")
    actor.do("remove b")
    others = eventually(lambda: set(os.listdir(f"/proc/{daemon.pid}/task")) - {str(daemon.pid)})
    # A round trip, since a thread that is still being made blocks everything.
    daemon.status()
    for thread in others:
        assert int(process_field(thread, "SigBlk"), 16) & 1 << signal.SIGTERM - 1
