"""Times a new process that finds no daemon, and so starts a private one."""

import json
import os
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

from machine import SOURCE, Failure, Machine, Samples, kill_group, last_lines


def stop_private_daemon(machine: Machine, folder: Path) -> None:
    """Returns once the daemon that listens in the folder has exited, after its worker."""
    for path in filter(Path.is_socket, list(folder.rglob("*"))):
        status = [machine.program("command"), "status", "--json", "--socket", str(path)]
        daemon = os.pidfd_open(json.loads(subprocess.check_output(status, timeout=15))["pid"])
        signal.pidfd_send_signal(daemon, signal.SIGTERM)
        ended = select.select([daemon], [], [], 15)[0]
        os.close(daemon)
        if not ended:
            raise Failure("the private daemon did not exit")


def first_result(machine: Machine) -> float:
    """Microseconds."""
    folder, errors = machine.scratch / "private", machine.scratch / "errors"
    folder.mkdir(mode=0o700, exist_ok=True)
    variables = {name: value for name, value in os.environ.items() if name != "GPUTASK_SOCKET"}
    variables |= {
        "XDG_RUNTIME_DIR": str(folder),
        "XDG_STATE_HOME": str(machine.scratch / "state"),
        "GPUTASK_SYSTEM_DIR": str(folder / "absent"),
        "GPUTASK_DAEMON": machine.program("daemon"),
        "GPUTASK_WORKER": machine.program("worker"),
    }
    command = [machine.program("ours"), "first", "--kernels", str(SOURCE)]
    machine.show(command)
    answer, stdout = socket.socketpair()
    with answer, stdout, errors.open("w") as stderr:
        start = time.perf_counter()
        with subprocess.Popen(
            command, env=variables, stdout=stdout.fileno(), stderr=stderr, start_new_session=True
        ) as process:
            try:
                stdout.close()
                select.select([answer], [], [], machine.seconds_left())
                elapsed = time.perf_counter() - start
                if process.wait(machine.seconds_left()) != 0:
                    raise Failure(f"status {process.returncode}: {last_lines(errors)}")
            finally:
                kill_group(process)
                stop_private_daemon(machine, folder)
    return elapsed * 1e6


def measure_unserved(machine: Machine) -> Samples:
    machine.stop_daemon()
    if not machine.trial:
        first_result(machine)  # Fills the compile cache.
    return {"process": [first_result(machine) for _ in range(machine.effort["least"])]}
