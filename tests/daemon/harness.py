"""Daemons and clients that live in one test's own folder."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from cast import ME, Actor, Puppet, acting_as
from wire import PATIENCE, Peer, hello

DAEMON = os.environ["GPUTASK_DAEMON"]
PROBE = os.environ["GPUTASK_TEST_PROBE"]
WORKER = Path(os.environ["GPUTASK_WORKER"])
ACTOR = Path(PROBE).with_name("actor")
DEVICE = os.environ.get("GPUTASK_TEST_DEVICE", "host")
NOBODY = 65534

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def process_field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(name + ":"))


def is_gone(pid):
    try:
        return process_field(pid, "State") == "Z"
    except OSError:
        return True


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: process_field(pid, "State") == "T")


def wait_until_asleep(pids, seconds):
    """Until no thread of theirs has run for that long."""

    def activity():
        fields = "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches", "State"
        threads = [thread for pid in pids for thread in os.listdir(f"/proc/{pid}/task")]
        return [process_field(thread, field) for thread in threads for field in fields]

    def sleeps():
        before = activity()
        time.sleep(seconds)
        return "R" not in before and activity() == before

    eventually(sleeps)


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def is_sanitized(pid):
    return "libasan" in Path(f"/proc/{pid}/maps").read_text()


def status_at(path):
    with Peer.connect(path) as peer:
        return json.loads(peer.send(hello(status=True)).expect("STATUS").text)


class Daemon:
    def __init__(self, place, config="", flags=("--device", DEVICE), **popen):
        self.place = place
        self.socket = place.folder / "socket"
        self.config = place.folder / "gputask.conf"
        self.config.write_text(config)
        with open(place.folder / "log", "a") as log:
            command = [DAEMON, "--socket", self.socket, "--config", self.config, *flags]
            self.process = place.spawn(command, stderr=log, **popen)
        self.pid = self.process.pid
        eventually(self.is_serving)
        place.exits.callback(self.stop)

    def is_serving(self):
        assert self.process.poll() is None, self.log()
        with suppress(FileNotFoundError, ConnectionRefusedError):
            return self.status()["pid"] == self.pid

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(PATIENCE) == 0, self.log()

    def log(self):
        return (self.place.folder / "log").read_text()

    def status(self):
        return status_at(self.socket)

    def workers(self):
        return self.status()["workers"]

    def worker(self):
        (only,) = self.workers()
        return only["pid"]

    def user(self, uid):
        return next(user for user in self.status()["users"] if user["uid"] == uid)

    def worker_of(self, uid):
        (only,) = (worker["pid"] for worker in self.workers() if worker["uid"] == uid)
        return only

    def reload(self, config):
        reloads = self.log().count("reloaded")
        self.config.write_text(config)
        self.process.send_signal(signal.SIGHUP)
        eventually(lambda: self.log().count("reloaded") > reloads)

    def connect(self, uid=ME, groups=()):
        with acting_as(uid, groups):
            return self.place.exits.enter_context(Peer.connect(self.socket))

    def status_for(self, uid, groups=()):
        return json.loads(self.connect(uid, groups).send(hello(status=True)).expect("STATUS").text)

    def actor(self, *arguments, **keywords):
        return self.place.actor(self.socket, *arguments, **keywords)

    def puppet(self, uid=ME, **fields):
        return self.place.exits.enter_context(Puppet(self.connect(uid), **fields))

    def client(self, uid=ME, groups=(), **fields):
        peer = self.connect(uid, groups).send(hello(**fields))
        peer.expect("WELCOME")
        return peer

    def serves(self):
        with self.client() as peer:
            peer.run_task()

    def probe(self, *arguments):
        return self.place.probe(*arguments, GPUTASK_SOCKET=self.socket)


class Public:
    """Copies of what a worker needs, where every user can reach them, and the users' caches."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "cache").mkdir()
        linked = subprocess.run(["ldd", WORKER], capture_output=True, text=True, check=True).stdout
        bundled = re.findall(r"=> (/(?!lib|usr/)\S+)", linked)
        schema = Path(os.environ["GPUTASK_TEST_PROTO"]).glob("*.proto")
        mock = (Path(__file__).with_name(name) for name in ("mock_worker.py", "wire.py"))
        for path in WORKER, *bundled, *schema, *mock:
            shutil.copy(path, folder)
        for path in folder, *folder.iterdir():
            path.chmod(0o755)
        libraries = [str(folder), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        self.environment = {
            "GPUTASK_WORKER": str(folder / WORKER.name),
            "GPUTASK_TEST_PROTO": str(folder),
            "LD_LIBRARY_PATH": ":".join(libraries),
        }


class Place:
    def __init__(self, folder, public):
        self.folder = folder
        self.public = public
        self.exits = ExitStack()
        self.private = folder / "gputask"
        unset = ("GPUTASK_SOCKET", "GPUTASK_CONFIG", "SLURM_JOB_ID")
        self.environment = {name: text for name, text in os.environ.items() if name not in unset}
        self.environment["XDG_RUNTIME_DIR"] = str(folder)
        self.environment["XDG_STATE_HOME"] = str(folder / "home")
        self.environment["GPUTASK_SYSTEM_DIR"] = str(folder / "system")

    def spawn(self, command, environment=None, **popen):
        environment = self.environment | (environment or {})
        process = subprocess.Popen(command, env=environment, text=True, **popen)
        self.exits.enter_context(process)
        self.exits.callback(process.kill)
        return process

    def daemon(self, *arguments, **keywords):
        return Daemon(self, *arguments, **keywords)

    def server(self, config="", flags=("--device", DEVICE), environment=None, **popen):
        """A daemon that other users can use. Their caches last from test to test."""
        state = self.folder / "state"
        state.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            (state / "cache").symlink_to(self.public.folder / "cache")
        for path in self.folder, state:
            path.chmod(0o711)
        environment = self.public.environment | (environment or {})
        return Daemon(self, config, ["--state", state, *flags], environment=environment, **popen)

    def gputaskd(self, *flags, **environment):
        """Runs it to its end, and gives its exit status and all that it wrote."""
        process = self.spawn(
            [DAEMON, *flags], environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        output = process.communicate(timeout=PATIENCE)[0]
        return process.returncode, output

    def probe(self, *arguments, popen=None, **environment):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return self.spawn([PROBE, *arguments], environment, **pipes, **popen or {})

    def actor(self, path, uid=ME, device="", kind="shared"):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return Actor(self.spawn([ACTOR, str(uid), device, kind], {"GPUTASK_SOCKET": path}, **pipes))

    def mock_worker(self, behaviour):
        """Flags for a daemon whose worker is mock_worker.py."""
        path = self.folder / "worker"
        script = self.public.folder / "mock_worker.py"
        path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -BS "{script}" {behaviour} "$@"\n')
        path.chmod(0o755)
        return ["--worker", path]

    def private_sockets(self):
        return sorted(path for path in self.private.glob("*") if path.is_socket())

    def close(self):
        self.exits.close()
        for path in self.private_sockets():
            with suppress(OSError, AssertionError):
                pid = status_at(path)["pid"]
                os.kill(pid, signal.SIGTERM)
                eventually(lambda pid=pid: is_gone(pid))
        for log in self.folder.rglob("log"):
            text = log.read_text()
            assert "Sanitizer" not in text and "runtime error" not in text, text


def outcome(probe):
    """The rest of a probe's output, once nothing holds its pipe open."""
    return probe.communicate(timeout=PATIENCE)[0].strip()


def worker_of(probe):
    text = outcome(probe)
    assert probe.returncode == 0 and text.startswith("ok "), text
    return int(text.split()[2])
