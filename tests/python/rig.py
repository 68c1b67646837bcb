"""Daemons of the tests' own, and the kernels that they run."""

import contextlib
import itertools
import os
import pathlib
import subprocess
import sys
import tempfile
import textwrap
import time

import gputask
import numpy as np

DEVICE = os.environ.get("GPUTASK_TEST_DEVICE", "host")
HERE = pathlib.Path(__file__).parent
PATIENCE = 120
FOREVER = 2**62


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextlib.contextmanager
def serving(config="", grace="5s"):
    """Yields the socket of a new daemon. Its folder has a short path, as a socket needs."""
    # A sanitized package needs these in Python, but they are not meant for the daemon.
    env = {k: v for k, v in os.environ.items() if k not in ("LD_PRELOAD", "ASAN_OPTIONS")}
    with tempfile.TemporaryDirectory() as folder:
        socket, settings = pathlib.Path(folder, "socket"), pathlib.Path(folder, "gputask.conf")
        settings.write_text(f"[daemon]\ngrace = {grace}\n{config}")
        command = [os.environ["GPUTASK_DAEMON"], "--socket", socket, "--device", DEVICE]
        command += ["--config", settings, "--state", pathlib.Path(folder, "state")]
        with subprocess.Popen(command, env=env) as process:
            try:
                wait_for(lambda: socket.exists() or process.poll() is not None)
                yield str(socket)
            finally:
                process.terminate()
        assert process.returncode == 0


class Kernels:
    """kernels.axpy is the kernel of that name."""

    def __init__(self, gpu):
        self.module = gpu.module(HERE / "kernels.cu")

    def __getattr__(self, name):
        return self.module.kernel(name)


def cell(gpu, value=0, **options):
    return gpu.array(value, np.int64, **options)


def endless(gpu, kernels):
    """Adds work that only a cancel ends, and returns what it writes."""
    counter = cell(gpu)
    with gpu.while_(cell(gpu, 1), FOREVER):
        kernels.count[1, 1](counter.rw)
    return counter


@contextlib.contextmanager
def blocked(socket, gpu, name):
    """Yields a named buffer, which another client has acquired, and that acquisition."""
    with gputask.connect(socket) as other:
        acquisition = cell(other, name=name).acquire()
        acquisition.result()
        yield gpu.open(name), acquisition


def interrupted(point, call):
    """Raises KeyboardInterrupt in `call`, at one of the points where Python handles signals.

    Returns that exception, which keeps its frames alive as a notebook does. Returns None if the
    call has fewer points.
    """
    points = itertools.count()

    def profile(frame, event, _):
        if event not in ("call", "c_return") or frame.f_code.co_filename.startswith(str(HERE)):
            return
        if next(points) == point:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        call()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
    # Python drops an exception that is raised in a finalizer.
    return KeyboardInterrupt() if next(points) > point else None


def start_python(socket, program):
    """The program starts with gputask, np and this module's names."""
    text = "from rig import *\n" + textwrap.dedent(program)
    return subprocess.Popen(
        [sys.executable, "-B", "-u", "-c", text],
        cwd=HERE,
        env=os.environ | {"GPUTASK_SOCKET": socket},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, may_warn=False):
    try:
        out, err = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 0 and (may_warn or not err), err
    return out
