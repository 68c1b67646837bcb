"""What the machine around a daemon may do to it: cleaners, unsafe folders and a file size limit."""

import os
import resource
import shutil
import signal
import subprocess
import time

import pytest
from cast import ALICE, MIB
from harness import as_root, eventually, freeze, is_gone, outcome, status_at, worker_of
from wire import PATIENCE


@pytest.fixture
def private(place):
    """The socket and the process id of a private daemon that has a named buffer."""
    (place.folder / "private.conf").write_text("[daemon]\ndevices = host\ngrace = 0s")
    place.environment["GPUTASK_CONFIG"] = str(place.folder / "private.conf")
    actor = place.actor("")
    actor.do("put kept 7 1")
    actor.leave()
    (socket,) = place.private_sockets()
    return socket, status_at(socket)["pid"]


@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="it needs systemd-tmpfiles")
def test_the_cleaner_spares_a_private_daemon(place, private):
    socket, pid = private
    (place.folder / "old").touch()
    rules = place.folder / "rules.conf"
    rules.write_text(f"e {place.folder} - - - 0\nx {place.folder}/*.conf\nx {place.folder}/home\n")
    before = sorted(place.private.iterdir())
    freeze(pid)
    subprocess.run(["systemd-tmpfiles", "--clean", rules], check=True)
    after = sorted(place.private.glob("*"))
    os.kill(pid, signal.SIGCONT)
    assert after == before and not (place.folder / "old").exists()
    with open("/proc/net/unix") as sockets:
        assert str(socket) in sockets.read().split()


@pytest.mark.parametrize("what", ["socket", "folder"])
def test_a_private_daemon_puts_its_socket_back(place, private, what):
    socket, pid = private
    for _ in range(2):
        socket.unlink() if what == "socket" else shutil.rmtree(place.private)
        assert place.actor("").do("get kept") == 7
        assert status_at(socket)["pid"] == pid
    assert place.private.stat().st_mode & 0o077 == 0


def test_any_daemon_puts_its_socket_back(daemon):
    daemon.socket.unlink()
    eventually(daemon.socket.exists)
    daemon.serves()


def test_a_daemon_that_has_lost_its_place_hands_its_buffers_on(place):
    old = place.daemon("[daemon]\ngrace = 0s")
    old.actor().do("put kept 7 1")
    freeze(old.pid)
    for path in old.socket, place.folder / "socket.lock":
        path.unlink()
    new = place.daemon()
    os.kill(old.pid, signal.SIGCONT)
    assert old.process.wait(PATIENCE) == 0
    actor = new.actor()
    assert actor.do("get kept") == 7
    actor.leave()


def test_a_signal_ends_the_wait_for_a_daemon_that_cannot_take_over(place, private):
    socket, pid = private
    freeze(pid)
    socket.unlink()
    command = place.spawn([os.environ["GPUTASK_TEST_COMMAND"], "jobs"], stderr=subprocess.DEVNULL)
    time.sleep(0.3)
    command.terminate()
    status = command.wait(5)
    os.kill(pid, signal.SIGCONT)
    assert status == 128 + signal.SIGTERM
    eventually(socket.exists)


@as_root
@pytest.mark.parametrize("which", ["socket", "state"])
@pytest.mark.parametrize("flaw", ["mode", "group", "owner", "link-to", "link-in", "sticky"])
def test_root_refuses_a_path_that_others_can_change(place, which, flaw):
    above, safe = place.folder / "above", place.folder / "safe"
    for folder in above / "in", safe / "in":
        folder.mkdir(parents=True)
    path, culprit = above / "in", above
    if flaw == "owner":
        os.chown(above, ALICE, 0)
    elif flaw == "group":
        os.chown(above, 0, ALICE)
    above.chmod({"owner": 0o755, "group": 0o775, "sticky": 0o1777}.get(flaw, 0o777))
    if flaw == "link-to":
        (safe / "link").symlink_to("../above/in")
        path = safe / "link"
    elif flaw in ("link-in", "sticky"):
        (above / "link").symlink_to(safe)
        path = above / "link/in"
    if flaw == "sticky":
        os.lchown(culprit := above / "link", ALICE, ALICE)

    places = {"socket": safe / "socket", "state": safe / "state"} | {which: path / which}
    status, output = place.gputaskd("--socket", places["socket"], "--state", places["state"])
    assert status == 73 and f"is not safe for the {which}" in output
    assert f"write to {culprit};" in output or f"{culprit} belongs to uid {ALICE}" in output
    assert list(path.iterdir()) == []


@as_root
def test_root_takes_its_state_folder_in_a_sticky_one_at_once(place):
    shared = place.folder / "shared"
    shared.mkdir()
    shared.chmod(0o1777)
    place.daemon("", ["--device", "host", "--state", shared / "state"]).serves()
    assert (shared / "state").stat().st_uid == 0


def limit_file_size(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


@pytest.mark.parametrize("limit", [MIB, 4 * MIB])
def test_past_a_file_size_limit_only_that_request_fails(place, limit):
    daemon = place.daemon("", ["--device", "host"], **limit_file_size(limit))
    actor = daemon.actor()
    worker = daemon.worker()
    assert "File too large" in actor.attempt("put large 1 8")
    actor.do("count small 3 1")
    assert actor.do("verify small") == 3
    actor.do("take 8")
    assert actor.do("recall 1") == 1 and actor.do("linger 1") == 1
    assert daemon.worker() == worker
    actor.leave()


@pytest.mark.parametrize("limit", [4 << 10, 12 << 10])
def test_a_compiler_past_a_file_size_limit_says_so(place, limit):
    place.environment["XDG_CACHE_HOME"] = str(place.folder / "cache")
    daemon = place.daemon("", ["--device", "host"])
    actor = daemon.actor()
    actor.do("take 1")
    actor.do("recall 1")
    worker, compiling = daemon.worker(), daemon.actor()
    resource.prlimit(worker, resource.RLIMIT_FSIZE, (limit, limit))
    answer = compiling.attempt("linger 1")
    assert "File too large" in answer
    assert actor.do("recall 1") == 1 and not is_gone(worker)


def test_a_command_under_a_file_size_limit_keeps_its_own_signals(place):
    daemon = place.daemon("", ["--device", "host"], **limit_file_size(MIB))
    command = [os.environ["GPUTASK_TEST_COMMAND"], "exec", "--socket", daemon.socket]
    script = "grep SigIgn /proc/self/status"
    process = place.spawn(
        [*command, "--memory", "1M", "--", "sh", "-c", script], stdout=subprocess.PIPE
    )
    ignored = int(outcome(process).split()[1], 16)
    assert process.returncode == 0 and not ignored & 1 << signal.SIGXFSZ - 1
    worker_of(daemon.probe("task"))
