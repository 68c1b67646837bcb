"""Measures a row's sides, and works out its ratio."""

from statistics import median

from machine import Failure, Machine, Samples
from rows import Row, Side, Target
from unserved import measure_unserved


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:.3g}"


def spread(samples: list[float]) -> str:
    return f"{figure(median(samples))} ({figure(min(samples))}-{figure(max(samples))})"


def verdict(row: Target, ratio: float) -> str:
    return "aim" if ratio >= row.aim else "must" if ratio >= row.must else "MISSED"


def describe(ours: list[float], peers: Samples, shown: Samples) -> str:
    """One case's microseconds: gputask's, the fastest peer's with the ratio, then the others'."""
    line, others = f"gputask {spread(ours):21} ", peers | shown
    if peers:
        best = min(peers, key=lambda label: median(peers[label]))
        ratio = median(peers[best]) / median(ours)
        line += f"x{figure(ratio):5} {best} {spread(others.pop(best))}"
    line += "".join(f"; {label} {figure(median(times))}" for label, times in others.items())
    return line.rstrip()


def measure_peers(
    machine: Machine, row: Row, sides: tuple[Side, ...], problems: list[str]
) -> dict[str, Samples]:
    results = {}
    for side in sides:
        if not machine.has(side):
            print(f"  {side.label}: not built or not installed")
            continue
        try:
            results[side.label] = machine.measure(side, row.work)
        except Failure as failure:
            problems.append(f"{side.label}: {failure}")
    return results


def compare(machine: Machine, row: Row, with_peers: bool) -> float | None:
    """Prints each case's microseconds, even if a peer then fails the row."""
    if row.memory:
        machine.stop_daemon()  # So that the worker's context counts.
    ours = measure_unserved(machine) if row.unserved else machine.measure(row.ours, row.work)
    problems: list[str] = []
    peers = measure_peers(machine, row, row.peers if with_peers else (), problems)
    shown = measure_peers(machine, row, row.shown if with_peers else (), problems)
    if row.memory:
        sides = {"gputask": ours} | peers
        used = [f"{label} {sides[label].pop('device-MiB')[0]:.0f} MiB" for label in sides]
        print("  device memory: " + ", ".join(used))
    pairs = []
    for case, samples in ours.items():
        counted, others = ({label: of[label][case] for label in of} for of in (peers, shown))
        print(f"  {case:12}{describe(samples, counted, others)}")
        if peers:
            pairs.append((min(map(median, counted.values())), median(samples)))
    if problems:
        raise Failure("\n  ".join(problems))
    if not pairs:
        return None
    if row.summed:
        return sum(peer for peer, _ in pairs) / sum(own for _, own in pairs)
    return min(peer / own for peer, own in pairs)
