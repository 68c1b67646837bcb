"""Named buffers, from one daemon to the next."""

import fcntl
import os
import resource
import select
import signal
import socket
import struct
import subprocess

import numpy as np
import pytest
from cast import ALICE, BOB, ME, MIB
from harness import DEVICE, as_root, eventually, freeze, is_gone, outcome, status_at
from wire import PATIENCE

BLOCK, DATA_START = 512, 4097 * 512

on_host = pytest.mark.skipif(DEVICE != "host", reason="it is no different on a GPU")


def crash(daemon):
    workers = [worker["pid"] for worker in daemon.workers()]
    daemon.process.kill()
    daemon.process.wait(PATIENCE)
    eventually(lambda: all(map(is_gone, workers)))


def files(place):
    return sorted(place.folder.glob("*state/buffers/*"))


def save(place, *commands, **keywords):
    daemon = place.daemon(**keywords)
    actor = daemon.actor()
    for command in commands:
        actor.do(command)
    actor.leave()
    daemon.stop()


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def assert_lost(actor, name, why):
    answer = actor.attempt(f"get {name}")
    assert answer.startswith("lost: ") and f"'{name}'" in answer and why in answer, answer


def test_buffers_are_back_after_each_clean_stop(place):
    save(place, "count long 5 21", "put short 7 1", "make zeros 1", "make empty 0", "put gone 1 1")
    save(place, "remove gone", "put short 8 1", "put new 9 2")
    actor = place.daemon().actor()
    assert actor.do("list") == 5
    assert actor.do("verify long") == 5
    assert [actor.do(f"get {name}") for name in ("short", "zeros", "new")] == [8, 0, 9]
    assert actor.attempt("get gone").startswith("not-found")


def test_a_crash_is_told_and_the_older_copy_never_returns(place):
    save(place, "put used 1 1", "put untouched 2 1")
    daemon = place.daemon()
    actor = daemon.actor()
    actor.do("put used 3 1")
    actor.do("put fresh 4 1")
    crash(daemon)

    daemon = place.daemon()
    actor = daemon.actor()
    assert_lost(actor, "used", "the daemon ended without saving it")
    assert actor.do("get untouched") == 2
    actor.leave()
    daemon.stop()

    actor = place.daemon().actor()
    assert_lost(actor, "used", "lost")
    assert_lost(actor, "fresh", "the daemon ended without saving it")
    actor.do("remove used")
    assert actor.do("put fresh 5 1") == 5


@pytest.mark.parametrize("state", ["connected", "running", "stopped", "dead"])
def test_buffers_are_saved_whatever_their_worker_does(place, state):
    daemon = place.daemon("[daemon]\ngrace = 100ms")
    actor = daemon.actor()
    actor.do("put safe 7 1")
    actor.do("put written 1 1")
    if state == "running":
        actor.do("linger 1")
        actor.begin("linger 60000 written")
        eventually(lambda: daemon.user(ME)["device_seconds"] > 0.2)
    elif state == "stopped":
        freeze(daemon.worker())
    elif state == "dead":
        os.kill(first := daemon.worker(), signal.SIGKILL)
        eventually(lambda: [w for w in daemon.workers() if w["pid"] != first and w["responding"]])
        os.kill(daemon.worker(), signal.SIGKILL)
        eventually(lambda: daemon.workers() == [])
    daemon.stop()

    actor = place.daemon().actor()
    assert actor.do("get safe") == 7
    if state == "running":
        assert_lost(actor, "written", "before a write to it had succeeded")
    else:
        assert actor.do("get written") == 1


def test_a_buffer_that_cannot_be_saved_is_lost_and_the_others_are_kept(place):
    save(place, "put large 1 8")
    daemon = place.daemon()
    actor = daemon.actor()
    actor.do("put large 2 8")
    actor.do("put small 3 1")
    actor.leave()
    resource.prlimit(daemon.worker(), resource.RLIMIT_FSIZE, (4 * MIB, 4 * MIB))
    daemon.stop()
    assert "cannot save buffer 'large'" in daemon.log()

    actor = place.daemon().actor()
    assert_lost(actor, "large", "File too large")
    assert actor.do("get small") == 3


@on_host
def test_a_buffer_that_does_not_fit_stays_saved(place):
    save(place, "count large 3 40")
    daemon = place.daemon("[limits]\nmemory = 32M")
    answer = daemon.actor().attempt("get large")
    assert answer.startswith("no-memory") and "stays saved" in answer
    daemon.reload("")
    assert daemon.actor().do("verify large") == 3


@on_host
def test_saved_buffers_hold_no_memory_and_removing_them_leaves_no_file(place):
    save(place, "put a 1 8", "put b 2 1")
    daemon = place.daemon("[daemon]\nidle-exit = 1ms")
    actor = daemon.actor()
    assert actor.do("list") == 2
    actor.leave()
    eventually(lambda: daemon.workers() == [])
    actor = daemon.actor()
    actor.do("remove a")
    assert actor.do("get b") == 2
    actor.do("remove b")
    actor.leave()
    eventually(lambda: files(place) == [])


@on_host
@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_damaged_contents_are_never_returned(place, damage):
    save(place, "put first 1 1", "put second 2 1")
    (path,) = files(place)
    if damage == "flip":
        overwrite(path, DATA_START + MIB + 5000, b"\xff")
    else:
        os.truncate(path, DATA_START + MIB + 5000)
    actor = place.daemon().actor()
    assert actor.do("get first") == 1
    assert_lost(actor, "second", f"{path} is damaged")


@on_host
@pytest.mark.parametrize(
    ("offset", "data", "words"),
    [
        (0, b"x", "is damaged"),
        (16, struct.pack("<I", 2), "format version 2"),
        (BLOCK, b"x", "is damaged"),
        (2 * BLOCK, None, "is damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_and_left_alone(place, offset, data, words):
    save(place, "put first 1 1", "put second 2 1")
    (path,) = files(place)
    if data:
        overwrite(path, offset, data)
    else:
        os.truncate(path, offset)
    before = path.read_bytes()

    daemon = place.daemon()
    actor = daemon.actor()
    for command in "get second", "put other 1 1", "list", "remove first":
        answer = actor.attempt(command)
        assert words in answer and str(path) in answer, answer
    actor.do("take 1")
    assert path.read_bytes() == before
    path.unlink()
    assert actor.do("put other 3 1") == 3
    actor.leave()


@on_host
def test_a_daemon_waits_for_the_one_that_is_still_saving(place):
    save(place, "put kept 7 1")
    with open(files(place)[0]) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        daemon = place.daemon()
        actor = daemon.actor().begin("get kept")
        daemon.serves()
        assert not select.select([actor.process.stdout], [], [], 0.2)[0]
    assert actor.answer() == "ok 7"
    actor.leave()


@on_host
def test_a_client_goes_to_the_device_of_its_saved_buffers(place):
    flags = ["--device", "host,host"]
    daemon = place.daemon("", flags)
    actor = daemon.actor(device="host:1")
    actor.do("put kept 7 1")
    actor.leave()
    daemon.stop()
    actor = place.daemon("", flags).actor()
    assert actor.greeting == "ok host:1" and actor.do("get kept") == 7
    actor.leave()


def test_a_job_file_still_knows_what_its_buffer_was_made_from(place):
    def run():
        daemon = place.daemon()
        command = [os.environ["GPUTASK_TEST_COMMAND"], "run", "--socket", daemon.socket, job]
        process = place.spawn(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = outcome(process)
        daemon.stop()
        return process.returncode, output

    job = place.folder / "job.yaml"
    job.write_text("buffers: {w: {shared: w, from: w.npy}}\ntasks: []\nprint: w\n")
    np.save(place.folder / "w.npy", np.array([41, 42]))
    for status, output in run(), run():
        assert status == 0 and "w = [41, 42]" in output
    np.save(place.folder / "w.npy", np.array([43, 44]))
    status, output = run()
    assert status != 0 and "buffers rm" in output


@on_host
def test_the_service_manager_is_asked_to_wait_for_the_save(place):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(place.folder / "notify"))
        manager.settimeout(PATIENCE)
        save(place, "put kept 7 1", environment={"NOTIFY_SOCKET": manager.getsockname()})
        notices = [manager.recv(100) for _ in range(3)]
    assert notices == [b"READY=1", b"STOPPING=1", b"EXTEND_TIMEOUT_USEC=120000000"]


@as_root
def test_each_user_gets_back_only_their_own(place):
    daemon = place.server()
    for uid in ALICE, BOB:
        actor = daemon.actor(uid)
        actor.do(f"put same {uid} 1")
        actor.do(f"put only{uid} 1 1")
        actor.leave()
    daemon.stop()
    for path in files(place)[0].parent, *files(place):
        assert path.stat().st_uid == 0 and path.stat().st_mode & 0o077 == 0

    daemon = place.server()
    for uid, other in (ALICE, BOB), (BOB, ALICE):
        actor = daemon.actor(uid)
        assert actor.do("get same") == uid
        assert actor.attempt(f"get only{other}").startswith("not-found")
        actor.leave()


def test_a_private_daemon_keeps_them_outside_its_socket_folder(place):
    actor = place.actor("")
    actor.do("put kept 7 1")
    (path,) = place.private_sockets()
    os.kill(status_at(path)["pid"], signal.SIGTERM)
    eventually(lambda: not path.exists())
    # The old daemon is still in its grace period, and has saved nothing yet.
    later = place.actor("").begin("get kept")
    actor.leave()
    assert later.answer() == "ok 7"
    assert len(list(place.folder.glob("home/gputask/*.buffers/*"))) == 1
    later.leave()


@on_host
@pytest.mark.parametrize("cause", ["slurm", "no home"])
def test_a_private_daemon_keeps_them_beside_its_socket_where_home_will_not_do(place, cause):
    def end_daemon(number):
        (path,) = place.private_sockets()
        os.kill(pid := status_at(path)["pid"], number)
        eventually(lambda: is_gone(pid))

    home = place.folder / "home"
    if cause == "slurm":
        place.environment["SLURM_JOB_ID"] = "1"
    else:
        home.touch()
    actor = place.actor("")
    actor.do("put kept 7 1")
    actor.leave()
    end_daemon(signal.SIGTERM)
    assert not home.is_dir()
    home.unlink(missing_ok=True)

    actor = place.actor("")
    assert actor.do("get kept") == 7
    actor.leave()
    end_daemon(signal.SIGKILL)
    actor = place.actor("")
    assert_lost(actor, "kept", "the daemon ended without saving it")
    actor.leave()


@on_host
def test_buffers_are_refused_before_they_use_up_the_open_files(place):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    daemon = place.daemon(preexec_fn=few_files)
    actor = daemon.actor()
    for n in range(192):
        actor.do(f"put b{n} {n} 1")
    answer = actor.attempt("put more 1 1")
    assert answer.startswith("limit: ") and "192 named buffers" in answer and "open files" in answer
    actor.leave()

    os.kill(daemon.worker(), signal.SIGKILL)
    actor = daemon.actor()
    assert (actor.do("list"), actor.do("get b191"), actor.do("linger 1")) == (192, 191, 1)
    actor.do("remove b0")
    assert actor.do("put more 1 1") == 1
    actor.leave()
