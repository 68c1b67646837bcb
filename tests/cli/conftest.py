"""Runs the gputask command in a scratch folder, against a daemon of the test's own."""

import contextlib
import json
import os
import pathlib
import re
import subprocess
import tempfile
import textwrap
import time

import pytest

DEVICE = os.environ.get("GPUTASK_TEST_DEVICE", "host")
PATIENCE = 240
NASTY = 'a "quoted"\nname\x1b[31m\x9b'


def pytest_sessionstart():
    if DEVICE == "cuda" and not os.path.exists("/dev/nvidiactl"):
        pytest.exit("there is no GPU", returncode=77)


def is_plain(text):
    return all(line.isprintable() for line in text.split("\n"))


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def serving(config="", device=DEVICE, **env):
    """Yields the socket of a new daemon. Its folder has a short path, as a socket needs."""
    with tempfile.TemporaryDirectory() as folder:
        socket = pathlib.Path(folder, "socket")
        settings = pathlib.Path(folder, "gputask.conf")
        settings.write_text("[daemon]\ngrace = 100ms\n" + config)
        command = [os.environ["GPUTASK_DAEMON"], "--socket", socket]
        command += ["--device", device] if device else []
        command += ["--state", pathlib.Path(folder, "state")]
        env["GPUTASK_RUNNER"] = os.environ["GPUTASK_COMMAND"]
        with subprocess.Popen([*command, "--config", settings], env=os.environ | env) as process:
            try:
                wait_for(lambda: socket.exists() or process.poll() is not None)
                yield socket
            finally:
                process.terminate()
        assert process.returncode == 0


class Command:
    device = DEVICE

    def __init__(self, folder, socket):
        self.folder = folder
        self.flags = []
        self.env = os.environ | {
            "GPUTASK_SOCKET": str(socket),
            "GPUTASK_SYSTEM_DIR": str(folder / "no-system-daemon"),
            "XDG_RUNTIME_DIR": str(folder),
        }

    def start(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [os.environ["GPUTASK_COMMAND"], *words]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, encoding="utf-8", **options)

    def finish(self, process, status):
        try:
            out, err = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
        assert process.returncode == status, err
        assert not re.search(r"ERROR: \w+Sanitizer|runtime error", err or ""), err
        return subprocess.CompletedProcess(process.args, status, out, err)

    def __call__(self, *words, status=0, **options):
        return self.finish(self.start(*words, **options), status)

    def write(self, job, name="job.yaml"):
        """Takes bytes, text or a dictionary. Text starts on the line after its opening quotes."""
        if isinstance(job, dict):
            job = json.dumps(job)
        if isinstance(job, str):
            job = textwrap.dedent(job).lstrip("\n").encode()
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(job)
        return name

    def check(self, job, *flags, status=0):
        return self("check", self.write(job), *flags, status=status)

    def run(self, job, *flags, status=0, **options):
        words = ["run", "--json", self.write(job), *self.flags, *flags]
        return json.loads(self(*words, status=status, **options).stdout)

    def values(self, job, *flags):
        return self.run(job, *flags)["values"]

    def error(self, job, *flags, status, **options):
        return self.run(job, *flags, status=status, **options)["error"]["message"]

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())


@pytest.fixture(scope="session")
def daemon():
    with serving() as socket:
        yield socket


@pytest.fixture
def gputask(tmp_path, daemon):
    return Command(tmp_path, daemon)


@pytest.fixture
def offline(tmp_path):
    """The command, with no daemon to reach."""
    return Command(tmp_path, tmp_path / "no-socket")


@pytest.fixture(params=["auto", "stream", "graph"])
def each_executor(gputask, request):
    gputask.flags = ["--executor", request.param]
    return gputask
