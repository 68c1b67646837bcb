"""The figures that have no peer. Each report starts its own daemon."""

import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

from compare import figure, spread
from machine import Machine, wait_until
from rows import OURS, Work

KIB, MIB = 2**10, 2**20
ONCE = {"least": 1, "most": 1}


def host_cost(machine: Machine, shapes: tuple[str, ...], quick: bool) -> None:
    machine.start_daemon("null-worker")
    print("  us a task on a device that does nothing (target 0.5): elapsed, and CPU time")
    size = 2**16 if quick else 2**18
    for kind, batch, trial_batch in ("fresh", size, 512), ("again", 4096, 128):
        numbers, trial = {"size": size, "batch": batch}, {"size": 512, "batch": trial_batch}
        times = machine.measure(OURS, Work("host-cost", numbers, trial, shapes))
        for shape in shapes:
            client, worker = (figure(median(times[f"{shape}/{w}"])) for w in ("client", "worker"))
            elapsed = spread(times[f"{shape}/elapsed"])
            print(f"  {kind} {shape:12}{elapsed:22}client {client:8}worker {worker}")


def footprint(machine: Machine, variant: str = "") -> dict[str, float]:
    numbers = {"clients": 256, "size": 200_000, "milliseconds": 1000}
    trial = {"clients": 4, "size": 1000, "milliseconds": 10}
    samples = machine.measure(replace(OURS, variant=variant), Work("footprint", numbers, trial))
    return {name: values[0] for name, values in samples.items()}


def scale(machine: Machine, shapes: tuple[str, ...], quick: bool) -> None:
    machine.start_daemon()
    print(f"  us a task of {shapes[0]}, and the worker's peak resident memory so far")
    works = {
        f"10^{power} tasks": Work(
            "fresh",
            {"size": 10**power} | (ONCE if power > 5 else {}),
            {"size": 10 ** (power - 3)},
            shapes[:1],
        )
        for power in range(4, 7 if quick else 8)
    }
    crowd = {"clients": 256, "size": 1024, "batch": 1024}
    works["256 clients"] = Work("clients", crowd, {"clients": 4, "size": 64}, shapes[:1])
    for label, work in works.items():
        times = machine.measure(OURS, work)[shapes[0]]
        peak = footprint(machine)["worker-peak"] / MIB
        print(f"  {label:14}{spread(times):22}{peak:.1f} MiB")


def gpu_memory_used() -> int:
    """In MiB, of all GPUs."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query, timeout=20).split()))


def usage(machine: Machine, shapes: tuple[str, ...], quick: bool) -> None:
    def show(what: str, value: float, unit: str, bound: str) -> None:
        print(f"  {what:38}{figure(value):>7} {unit:6}({bound})")

    def in_new_worker(variant: str) -> dict[str, float]:
        found = footprint(machine, variant)
        process = Path(f"/proc/{found['worker-pid']:.0f}")
        wait_until(lambda: not process.exists(), "the idle worker to exit")
        return found

    machine.stop_daemon()
    before = 0 if machine.trial else gpu_memory_used()
    machine.start_daemon(idle_exit="100ms")
    idle = in_new_worker("idle")
    show("supervisor, resident", idle["supervisor"] / MIB, "MiB", "under 16")
    show("an idle client, in its worker", idle["idle-client"] / KIB, "KiB", "under 64")
    show("CPU of the idle supervisor", 100 * idle["supervisor-cpu"], "%", "none")
    show("CPU of the idle worker, CUDA's too", 100 * idle["worker-cpu"], "%", "none")
    waiting = in_new_worker("waiting")
    label = f"each of {waiting['waiting-tasks']:.0f} waiting tasks"
    show(label, waiting["waiting-task"], "bytes", "under 512")
    if not machine.trial:
        show("device memory once the worker exits", gpu_memory_used() - before, "MiB", "none")


REPORTS: dict[str, Callable[[Machine, tuple[str, ...], bool], None]] = {
    "scale": scale,
    "usage": usage,
    "host-cost": host_cost,
}
