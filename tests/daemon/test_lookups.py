"""A user database that hangs holds up only those whom it is asked about."""

import os
import select
import shutil
import signal
import subprocess

import pytest
from cast import ALICE, BOB, ME
from harness import as_root, eventually
from wire import PATIENCE, hello

pytestmark = as_root


@pytest.fixture
def hanging(place):
    (place.folder / "hanging").mkdir()
    return place.folder / "hanging"


@pytest.fixture
def server(place, hanging):
    library = shutil.copy(os.environ["GPUTASK_TEST_SLOW_USERS"], place.folder)
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    environment = {"GPUTASK_TEST_HANGING": str(hanging), "ASAN_OPTIONS": options}
    return place.server("[daemon]\ngrace = 0s", environment=environment | {"LD_PRELOAD": library})


def is_silent(peer):
    return not select.select([peer.socket], [], [], 0.1)[0]


@pytest.mark.parametrize("is_known", [False, True])
def test_only_that_users_connection_waits(server, hanging, is_known):
    if is_known:
        server.status_for(ALICE)
    (hanging / str(ALICE)).touch()
    alice = server.connect(ALICE).send(hello())
    server.client(BOB).run_task()
    assert [worker["uid"] for worker in server.workers()] == [BOB] and is_silent(alice)
    (hanging / str(ALICE)).unlink()
    alice.expect("WELCOME")
    alice.run_task()


def test_a_queued_job_waits_and_the_daemon_does_not(place, server, hanging):
    (hanging / str(ME)).touch()
    command = [os.environ["GPUTASK_TEST_COMMAND"], "exec", "--socket", server.socket]
    job = place.spawn([*command, "--memory", "1M", "true"], stderr=subprocess.DEVNULL)
    eventually(lambda: server.status()["queue"])
    server.client(BOB).run_task()
    assert job.poll() is None
    (hanging / str(ME)).unlink()
    assert job.wait(PATIENCE) == 0


def test_a_reload_waits_in_the_background(server, hanging):
    bob = server.client(BOB)
    for name in "root", str(BOB):
        (hanging / name).touch()
    server.config.write_text("[daemon]\ngrace = 0s\nadmins = @root\n[limits]\nclients = 3")
    server.process.send_signal(signal.SIGHUP)
    server.client(ALICE).run_task()
    assert "reloaded" not in server.log()
    (hanging / "root").unlink()
    eventually(lambda: server.user(BOB)["limits"]["clients"] == 3)
    bob.run_task()
    # The daemon stops in good order, although Bob's lookup never ends.
    server.stop()
