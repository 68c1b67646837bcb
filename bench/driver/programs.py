"""Measures the rows of whole programs, which `bench/programs/` holds.

Compiling takes the peers far longer than running. So each library gets several processes, which
share out the programs and prepare them all at once. Then one process at a time is timed, and they
check their results together.
"""

import fnmatch
import importlib.util
import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from compare import describe, spread
from machine import Failure, Machine, Samples, kill_group, last_lines

SERVE = [sys.executable, str(Path(__file__).resolve().parent.parent / "programs/serve.py")]
OURS = "gputask"
# For each side, its name in serve.py and its share of 16 cores.
SIDES = {
    OURS: ("gputask", 2),
    "CuPy": ("cupy", 3),
    "PyTorch": ("torch", 1),
    "JAX": ("jax", 3),
    "JAX unrolled": ("jax.unrolled", 1),
    "torch.compile": ("torch.compile", 7),
}
PEERS = [label for label in SIDES if label != OURS]
PEER_VARIABLES = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_PLATFORMS": "cuda",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}
# A program's sample can be as short as a few microseconds.
MOST_SAMPLES = 1000


class Server:
    """A process of serve.py. One that dies or stalls fails all that is asked of it afterwards."""

    def __init__(self, machine: Machine, label: str, number: int) -> None:
        effort = machine.effort
        if not machine.trial:
            effort = effort | {"most": MOST_SAMPLES, "milliseconds": effort["milliseconds"] // 3}
        command = [*SERVE, SIDES[label][0], *(f"--{name}={n}" for name, n in effort.items())]
        command += ["--trial"] if machine.trial else []
        machine.show(command)
        variables = machine.client_variables(python=True) if label == OURS else PEER_VARIABLES
        self.errors, self.lost = machine.scratch / f"{label}-{number}.log", ""
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                command,
                bufsize=0,
                env=os.environ | variables | {"OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )

    def send(self, *words: str) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(" ".join(words).encode() + b"\n")
        except BrokenPipeError:
            pass  # receive() says why.

    def receive(self, deadline: float) -> Any:
        replies = self.process.stdout
        assert replies
        if not self.lost:
            in_time = select.select([replies], [], [], max(deadline - time.monotonic(), 0))[0]
            if in_time and (line := replies.readline()):
                reply = json.loads(line)
                if "error" in reply:
                    raise Failure(" ".join(reply["error"].split())[:600])
                return reply["value"]
            kill_group(self.process)
            self.lost = f"it ended: {last_lines(self.errors)}" if in_time else "it timed out"
        raise Failure(self.lost)


@dataclass
class Case:
    """One program, and the sides that have not failed it."""

    row: str
    name: str
    servers: dict[str, Server] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def receive(self, label: str, deadline: float) -> Any:
        try:
            return self.servers[label].receive(deadline)
        except Failure as failure:
            self.failures[label] = str(failure)
            del self.servers[label]
            return None

    def measure(self, deadline: float) -> Samples:
        times = {}
        for label, server in list(self.servers.items()):
            server.send("time", self.row, self.name)
            # A peer that stalls must leave time for the others.
            limit = deadline if label == OURS else (2 * time.monotonic() + deadline) / 3
            times[label] = self.receive(label, limit)
        for server in self.servers.values():
            server.send("check")
        for label in list(self.servers):
            self.receive(label, deadline)
        return {label: times[label] for label in self.servers if times[label]}


def choose(rows: list[str], pattern: str | None, trial: bool) -> list[Case]:
    """Without a pattern, a trial takes only the first program of each row."""
    catalog = json.loads(subprocess.check_output(SERVE))
    return [
        Case(row, name)
        for row in rows
        for name in catalog[row][: 1 if trial and not pattern else None]
        if fnmatch.fnmatch(name, f"*{pattern or ''}*")
    ]


def present_sides(peers: list[str]) -> list[str]:
    labels = [OURS]
    for label in peers:
        if importlib.util.find_spec(SIDES[label][0].partition(".")[0]):
            labels.append(label)
        else:
            print(f"  {label}: not installed")
    return labels


@contextmanager
def prepared(machine: Machine, cases: list[Case], peers: list[str]) -> Iterator[None]:
    """Gives each case its servers, which have compiled its code."""
    started: list[Server] = []
    cores = min(len(os.sched_getaffinity(0)), 16)
    labels, start = present_sides(peers), time.monotonic()
    try:
        for label in labels:
            count = min(max(SIDES[label][1] * cores // 16, 1), len(cases))
            started += (Server(machine, label, number) for number in range(count))
            for number, case in enumerate(cases):
                case.servers[label] = started[-1 - number % count]
                case.servers[label].send("prepare", case.row, case.name)
        for label in labels:
            for case in cases:
                case.receive(label, machine.deadline)
            print(f"  {label}: by {time.monotonic() - start:.1f} s", flush=True)
        yield
    finally:
        for server in started:
            kill_group(server.process)


def ratio_of(times: Samples) -> float | None:
    """The fastest peer's time over gputask's."""
    peers = [median(samples) for label, samples in times.items() if label != OURS]
    return min(peers) / median(times[OURS]) if peers else None


def measure_row(machine: Machine, cases: list[Case], results: dict[str, Samples]) -> float | None:
    """Puts each program's microseconds into `results`, and returns the worst ratio."""
    for case in cases:
        times = case.measure(machine.deadline)
        if OURS in times:
            results[case.name] = times
            peers = {label: samples for label, samples in times.items() if label != OURS}
            print(f"  {case.name:32}{describe(times[OURS], peers, {})}")
        elif times:
            print(f"  {case.name:32}" + "; ".join(f"{k} {spread(times[k])}" for k in times))
        for label, reason in case.failures.items():
            print(f"  {case.name:32}{label} FAILED: {reason}")
    if failed := [case.name for case in cases if OURS in case.failures]:
        raise Failure("gputask failed " + ", ".join(failed))
    ratios = [ratio_of(times) for times in results.values()]
    known = [ratio for ratio in ratios if ratio]
    if known and len(known) < len(ratios):
        raise Failure("a program has no peer that works")
    return min(known, default=None)
