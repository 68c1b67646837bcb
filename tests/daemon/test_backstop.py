"""The supervisor ends a worker that is stuck, which takes from 11 to 50 s."""

import time

from cast import IN_FLIGHT
from harness import eventually, is_gone
from wire import UNAVAILABLE, hello


def test_only_a_worker_that_shows_no_progress_is_killed(place):
    flags = ["--device", "host", *place.mock_worker("puppet")]
    daemon = place.daemon("[daemon]\ngrace = 0s\n[limits]\ntime = 10ms", flags)
    stuck, busy = daemon.puppet(), daemon.puppet(isolated=True)
    began = time.monotonic()
    stuck.act(IN_FLIGHT)

    def has_ended():
        busy.act(IN_FLIGHT)
        return is_gone(stuck.pid)

    eventually(has_ended)
    assert time.monotonic() - began > 11
    assert daemon.log().count("a kernel has outlived the time limit") == 1
    assert not is_gone(busy.pid)
    busy.client.socket.close()


def test_a_worker_that_never_opens_its_device_is_killed(place):
    flags = place.mock_worker("echo")
    daemon = place.daemon("", ["--device", "host", *flags])
    flags[1].write_text("#!/bin/sh\nexec sleep 200\n")
    peer = daemon.connect().send(hello())
    worker = eventually(daemon.workers)[0]["pid"]
    peer.socket.settimeout(120)
    peer.expect_goodbye(UNAVAILABLE, "50 s")
    eventually(lambda: is_gone(worker))
