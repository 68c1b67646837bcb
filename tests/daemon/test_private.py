"""Which daemon the library uses, and the private one that it starts."""

import json
import os
import select
import signal
import socket
from pathlib import Path

import pytest
from harness import (
    NOBODY,
    as_root,
    eventually,
    is_gone,
    outcome,
    process_field,
    status_at,
    worker_of,
)
from wire import PATIENCE


def configure(place, lines=""):
    (place.folder / "private.conf").write_text("[daemon]\ndevices = host\n" + lines)
    place.environment["GPUTASK_CONFIG"] = str(place.folder / "private.conf")


@pytest.fixture(autouse=True)
def on_the_host(place):
    configure(place)


def daemon_pid(place, **environment):
    return json.loads(outcome(place.probe("status", **environment)).removeprefix("ok "))["pid"]


def test_20_clients_start_one_daemon(place):
    probes = [place.probe("task") for _ in range(20)]
    assert len({worker_of(probe) for probe in probes}) == 1
    assert len(place.private_sockets()) == 1
    assert place.private.stat().st_mode & 0o777 == 0o700


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_the_process_that_lists_the_devices_is_the_first_worker(place):
    worker = worker_of(place.probe("task"))
    assert b"--first" in Path(f"/proc/{worker}/cmdline").read_bytes()
    assert process_field(worker, "NoNewPrivs") == "1"
    assert os.readlink(f"/proc/{worker}/fd/0") == "/dev/null"
    assert os.readlink(f"/proc/{worker}/fd/2") == str(place.private / "log")


@pytest.mark.parametrize("killed", [False, True])
def test_that_process_ends_if_no_worker_is_wanted(place, killed):
    pid = daemon_pid(place)
    for lister in children_of(pid) if killed else []:
        os.kill(lister, signal.SIGKILL)
    eventually(lambda: not children_of(pid))
    worker_of(place.probe("task"))


def test_it_inherits_nothing_but_the_environment(place):
    def meddle():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGALRM])

    reader, writer = os.pipe2(os.O_NONBLOCK)
    popen = {"pass_fds": [writer], "preexec_fn": meddle, "cwd": place.folder}
    worker_of(place.probe("task", popen=popen, GPUTASK_CONFIG="private.conf"))
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""

    pid = status_at(place.private_sockets()[0])["pid"]
    assert os.getsid(pid) != os.getsid(0)
    assert os.readlink(f"/proc/{pid}/cwd") == "/"
    assert os.readlink(f"/proc/{pid}/fd/0") == "/dev/null"
    assert not int(process_field(pid, "SigIgn"), 16) & 1 << signal.SIGUSR2 - 1
    os.kill(pid, signal.SIGHUP)
    eventually(lambda: "reloaded" in (place.private / "log").read_text())


def test_ctrl_c_to_the_starter_spares_the_daemon(place):
    starter = place.probe("hold", popen={"start_new_session": True})
    assert starter.stdout.readline() == "ok opened\n"
    worker = worker_of(place.probe("task"))
    os.killpg(starter.pid, signal.SIGINT)
    starter.wait()
    assert worker_of(place.probe("task")) == worker


def test_each_set_of_gpus_and_each_slurm_job_has_its_own(place):
    place.environment.pop("CUDA_VISIBLE_DEVICES", None)
    settings = [{}, {"SLURM_JOB_ID": "1"}, {"SLURM_JOB_ID": "2"}]
    settings += [{"CUDA_VISIBLE_DEVICES": value} for value in ("", "1", "0,1", "1,0")]
    pids = [daemon_pid(place, **setting) for setting in settings]
    assert len(set(pids)) == len(settings)
    assert pids == [daemon_pid(place, **setting) for setting in settings]


def test_it_exits_once_it_holds_nothing(place):
    configure(place, "idle-exit = 1ms")
    for _ in range(3):
        for probe in [place.probe("task") for _ in range(5)]:
            worker_of(probe)
    pid = daemon_pid(place)
    eventually(lambda: is_gone(pid))
    eventually(lambda: os.listdir(place.private) == ["log"])


def test_a_named_buffer_keeps_it(place):
    configure(place, "idle-exit = 1ms")
    assert outcome(place.probe("hold")).endswith("ok acquired")
    assert len({worker_of(place.probe("task")) for _ in range(3)}) == 1


def test_a_killed_one_is_replaced(place):
    pid = daemon_pid(place)
    os.kill(pid, signal.SIGKILL)
    assert daemon_pid(place) != pid


def test_it_is_replaced_though_its_child_held_the_socket_a_moment_longer(place):
    pid = daemon_pid(place)
    (path,) = place.private_sockets()
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: is_gone(pid))
    path.unlink()
    with socket.socket(socket.AF_UNIX) as copy:
        copy.bind(str(path))
        copy.listen()
        probe = place.probe("task")
        assert select.select([copy], [], [], PATIENCE)[0]
    worker_of(probe)


@pytest.mark.parametrize("on_child", [signal.SIG_DFL, signal.SIG_IGN])
def test_why_it_did_not_start_reaches_the_caller(place, on_child):
    def start(**environment):
        popen = {"preexec_fn": lambda: signal.signal(signal.SIGCHLD, on_child)}
        return outcome(place.probe("task", popen=popen, **environment))

    assert "cannot run /nowhere/gputaskd" in start(GPUTASK_DAEMON="/nowhere/gputaskd")
    assert "cannot run /nowhere/worker" in start(GPUTASK_WORKER="/nowhere/worker")
    configure(place, "grace = long")
    assert "private.conf:3: grace: 'long' is not a time" in start()
    configure(place)
    assert start().startswith("ok host")


@pytest.mark.parametrize("flaw", ["open", "link", pytest.param("foreign", marks=as_root)])
def test_an_unsafe_directory_is_not_used(place, flaw):
    if flaw == "link":
        (place.folder / "elsewhere").mkdir(0o700)
        place.private.symlink_to("elsewhere")
    else:
        place.private.mkdir()
        place.private.chmod(0o755 if flaw == "open" else 0o700)
    if flaw == "foreign":
        os.chown(place.private, NOBODY, NOBODY)
    assert outcome(place.probe("task")).startswith(f"denied: {place.private} is not a directory")
    assert os.listdir(place.private) == []


def test_an_installed_system_daemon_is_used_or_missed(place):
    daemon = place.daemon()
    assert daemon_pid(place, GPUTASK_SYSTEM_DIR=place.folder) == daemon.pid
    daemon.stop()
    text = outcome(place.probe("task", GPUTASK_SYSTEM_DIR=place.folder))
    assert text.startswith("unavailable: the system daemon is installed but not running")
    assert not place.private.exists()
