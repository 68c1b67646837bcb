"""Who is held and who is charged, with workers that the test plays."""

import os
import signal
import time

import pytest
from cast import ALICE, BOB, CAROL, IN_FLIGHT, WAITING
from harness import as_root, eventually, freeze, wait_until_asleep


@pytest.fixture
def server(place):
    flags = ["--device", "host, host", *place.mock_worker("puppet")]
    return place.server("[daemon]\ngrace = 0s", flags)


def held_fraction(worker, seconds=0.3):
    """Keeps it at work for that long."""
    samples = []
    for _ in range(int(seconds * 500)):
        samples.append(worker.account.throttle)
        worker.act(WAITING if samples[-1] else IN_FLIGHT)
        time.sleep(0.002)
    return sum(samples) / len(samples)


def test_a_user_alone_is_never_held_and_then_the_supervisor_sleeps(server):
    worker, isolated = server.puppet(device="host"), server.puppet(device="host", isolated=True)
    began = time.monotonic()
    isolated.act(IN_FLIGHT)
    assert held_fraction(worker) == 0
    worker.act(0)
    isolated.act(0)
    lasted = time.monotonic() - began
    wait_until_asleep([server.pid], 0.1)
    assert not worker.account.watched
    assert 0 < server.status()["users"][0]["device_seconds"] < lasted + 0.03


@as_root
def test_users_of_different_devices_do_not_meet(server):
    server.puppet(ALICE, device="host:1").act(IN_FLIGHT)
    bob = server.puppet(BOB, device="host")
    assert held_fraction(bob) == 0 and not bob.account.contended
    server.puppet(ALICE, device="host")
    assert bob.account.contended


@as_root
def test_a_light_user_never_waits_for_heavy_ones(server):
    alice, bob, carol = (server.puppet(uid, device="host") for uid in (ALICE, BOB, CAROL))
    alice.act(IN_FLIGHT)
    eventually(lambda: held_fraction(bob, 0.1) > 0)
    for _ in range(5):
        began = time.monotonic()
        held = held_fraction(carol, 0.002) or carol.account.throttle
        carol.act(0)
        assert not held or time.monotonic() - began > 0.005
        held_fraction(bob, 0.1)


@as_root
@pytest.mark.parametrize("claim", [IN_FLIGHT, WAITING, 2**32 - 1])
def test_a_worker_that_lies_takes_no_more_than_its_share(server, claim):
    liar, honest = server.puppet(ALICE, device="host"), server.puppet(BOB, device="host")
    liar.act(claim)
    eventually(lambda: held_fraction(honest) < 0.6)
    eventually(lambda: held_fraction(honest, 0.01) == 0 and liar.account.throttle)


@as_root
def test_a_turn_waits_for_the_work_of_the_one_before_but_not_for_ever(server):
    alice, bob = server.puppet(ALICE, device="host"), server.puppet(BOB, device="host")

    def both_are_held():
        alice.act(IN_FLIGHT)
        bob.act(WAITING)
        return alice.account.throttle and bob.account.throttle

    eventually(both_are_held)
    eventually(lambda: not both_are_held() and not bob.account.throttle)


@as_root
def test_a_stopped_worker_holds_nobody(server):
    stopped, running = server.puppet(ALICE, device="host"), server.puppet(BOB, device="host")
    server.reload(f"[daemon]\ngrace = 0s\n[user {ALICE}]\nweight = 1000")
    stopped.act(IN_FLIGHT)
    eventually(lambda: held_fraction(running, 0.1) > 0.5)
    freeze(stopped.pid)
    eventually(lambda: held_fraction(running) == 0)
    os.kill(stopped.pid, signal.SIGCONT)
