"""Runs the benchmark programs, and the daemons that they need."""

import contextlib
import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rows import Side, Work

SOURCE = Path(__file__).resolve().parent.parent / "kernels/kernels.cu"
PYTHON_MEASURE = Path(__file__).resolve().parent.parent / "python/measure.py"
MPS_CONTROL = "nvidia-cuda-mps-control"

Samples = dict[str, list[float]]


class Failure(Exception):
    """Ends one row, and no other."""


def wait_until(done: Callable[[], bool], what: str, seconds: float = 15) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(0.005)


def kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def last_lines(path: Path) -> str:
    return " | ".join(path.read_text(errors="replace").splitlines()[-3:])[-600:]


@dataclass
class Machine:
    build: Path
    scratch: Path
    trial: bool
    effort: dict[str, int]  # The harness's least, most and milliseconds.
    verbose: bool
    deadline: float = 0  # Of the present row.
    daemon: subprocess.Popen[bytes] | None = None

    def find(self, name: str) -> Path | None:
        lines = (self.build / "bench/programs.txt").read_text().splitlines()
        place = dict(line.split(" ", 1) for line in lines).get(name)
        return self.build / place if place and (self.build / place).exists() else None

    def has(self, side: Side) -> bool:
        if side.program == "python":
            return bool(importlib.util.find_spec(side.variant))
        return bool(self.find(side.program))

    def program(self, name: str) -> str:
        path = self.find(name)
        if not path:
            raise Failure(f"{name} is not built")
        return str(path)

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def show(self, command: list[str]) -> None:
        if self.verbose:
            print("$", shlex.join(command), flush=True)

    def start_daemon(self, worker: str = "worker", idle_exit: str = "1h") -> None:
        self.stop_daemon()
        socket, config = self.scratch / "socket", self.scratch / "gputask.conf"
        socket.unlink(missing_ok=True)
        config.write_text(f"[daemon]\nidle-exit = {idle_exit}\ngrace = 1s\n")
        device = "cuda" if worker == "worker" and not self.trial else "host"
        command = [self.program("daemon"), "--socket", str(socket), "--config", str(config)]
        command += ["--device", device, "--worker", self.program(worker)]
        self.show(command)
        with (self.scratch / "daemon.log").open("w") as log:
            daemon = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        self.daemon = daemon
        wait_until(lambda: socket.exists() or daemon.poll() is not None, "the daemon")
        if daemon.poll() is not None:
            raise Failure("the daemon did not start")

    def stop_daemon(self) -> int:
        """Returns its exit status."""
        daemon, self.daemon = self.daemon, None
        if not daemon:
            return 0
        daemon.terminate()
        try:
            daemon.wait(5)
        except subprocess.TimeoutExpired:
            kill_group(daemon)
        return daemon.returncode

    def daemon_log(self) -> str:
        return last_lines(self.scratch / "daemon.log") if self.daemon else ""

    @contextlib.contextmanager
    def mps(self) -> Iterator[dict[str, str]]:
        """Gives the variables that put a process under an MPS server of our own."""
        if not shutil.which(MPS_CONTROL):
            raise Failure(f"{MPS_CONTROL} is not on PATH")
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        variables = {"CUDA_MPS_PIPE_DIRECTORY": str(folder), "CUDA_MPS_LOG_DIRECTORY": str(folder)}

        def control(request: str, *flags: str) -> str:
            # To a file, since the daemon would keep a pipe open.
            with (folder / "reply").open("w") as reply:
                subprocess.run(
                    [MPS_CONTROL, *flags],
                    input=request.encode(),
                    stdout=reply,
                    stderr=reply,
                    env=os.environ | variables,
                    start_new_session=True,
                    timeout=30,
                    check=True,
                )
            return (folder / "reply").read_text().strip()

        control("", "-d")
        try:
            yield variables
            if not control("get_server_list\n")[:1].isdigit():
                raise Failure("the processes did not run under MPS")
        finally:
            control("quit\n")

    def execute(self, command: list[str], variables: dict[str, str], killable: bool) -> Samples:
        self.show(command)
        output, errors = self.scratch / "output", self.scratch / "errors"
        with output.open("w") as stdout, errors.open("w") as stderr:
            process = subprocess.Popen(
                command,
                env=os.environ | variables,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            if process.wait(self.seconds_left()) != 0:
                raise Failure(f"status {process.returncode}: {last_lines(errors)}")
        except subprocess.TimeoutExpired:
            raise Failure(f"timed out after: {last_lines(output) or 'no sample'}") from None
        finally:
            if killable and process.returncode != 0:
                kill_group(process)
        samples: Samples = {}
        for line in output.read_text().splitlines():
            case, value = line.split()
            samples.setdefault(case, []).append(float(value))
        return samples

    def client_variables(self, python: bool) -> dict[str, str]:
        """What a client needs to reach our daemon, which this starts if need be."""
        if not self.daemon:
            self.start_daemon()
        variables = {"GPUTASK_SOCKET": str(self.scratch / "socket")}
        if python:
            variables["PYTHONPATH"] = str(Path(self.program("python-package")).parent.parent)
            if runtime := self.find("python-sanitizer"):
                variables |= {"LD_PRELOAD": str(runtime), "ASAN_OPTIONS": "detect_leaks=0"}
        return variables

    def measure(self, side: Side, work: Work) -> Samples:
        numbers = self.effort | work.numbers | side.numbers | (work.trial if self.trial else {})
        ours, python = side.label == "gputask", side.program == "python"
        if python:
            command = [sys.executable, str(PYTHON_MEASURE), work.measure]
        else:
            command = [self.program(side.program), work.measure, "--shapes", ",".join(work.shapes)]
            command += ["--kernels", str(SOURCE) if ours else self.program(side.kernels)]
        command += [f"--{name}={number}" for name, number in numbers.items()]
        command += [f"--variant={side.variant}"] if side.variant else []
        if ours:
            return self.execute(command, self.client_variables(python), killable=True)
        if side.mps:
            # Killing a process under MPS can harm the GPU. Its kernels are finite, so it ends.
            with self.mps() as variables:
                return self.execute(command, side.environment | variables, killable=False)
        return self.execute(command, side.environment, killable=True)
