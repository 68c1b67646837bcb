"""Measures gputask beside its peers on this machine's first GPU.

Times are in microseconds, for one task where there are many: the median, then the least and the
most. A ratio is the peer's time over gputask's. Without a GPU, only host-cost runs.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import programs
import publish
from compare import compare, figure, verdict
from machine import Failure, Machine, Samples
from programs import PEERS
from reports import REPORTS
from rows import PROGRAM_ROWS, ROWS, SHAPES, TARGETS, Row

FULL = {"least": 3, "most": 25, "milliseconds": 300}
QUICK = {"least": 1, "most": 9, "milliseconds": 100}
TRIAL = {"least": 1, "most": 1}
NAMED_ROWS = {row.name: row for row in ROWS}
GROUPS = {"tasks": list(NAMED_ROWS), "programs": [row.name for row in PROGRAM_ROWS]}
NAMES = [*TARGETS, *REPORTS]
# Preparing all the programs may take as long as this many rows.
PREPARATION_ROWS = 2


@dataclass
class Results:
    ratios: dict[str, float] = field(default_factory=dict)
    programs: dict[str, dict[str, Samples]] = field(default_factory=dict)  # By row, then by name.
    failed: list[str] = field(default_factory=list)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench", description=__doc__, epilog="Names: " + ", ".join([*GROUPS, *NAMES])
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="groups, rows and reports to run (default: all)")
    add("--build", type=Path, required=True, metavar="DIR", help="the build folder")
    add("--quick", action="store_true", help="fewer repetitions, and nothing that is only shown")
    add("--no-peers", action="store_true", help="time gputask alone")
    add("--shapes", default=",".join(SHAPES), metavar="LIST", help="default: %(default)s")
    add("--programs", metavar="TEXT", help="only the programs whose names contain this")
    add(
        "--peers",
        default=",".join(PEERS),
        metavar="LIST",
        help="of the programs; default: %(default)s",
    )
    add("--tile", type=int, metavar="ROWS", help="gputask's tile size in cholesky")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="of each row (default: 60)")
    add("--json", type=Path, metavar="FILE", help="write the ratios")
    add("--svg", type=Path, metavar="FILE", help="draw the ratios")
    add("--page", type=Path, metavar="FILE", help="replace the tables in that Markdown file")
    add("--save", type=Path, metavar="FILE", help="write the ratios and the programs' times")
    add(
        "--from",
        type=Path,
        action="append",
        dest="saved",
        metavar="FILE",
        help="run nothing, and show what --save wrote; a later file replaces an earlier one's rows",
    )
    add("--trial", action="store_true", help="check gputask's side, tiny, on the host device")
    add("-v", "--verbose", action="store_true", help="show each command")
    options = parser.parse_intermixed_args()
    options.shapes = tuple(options.shapes.split(","))
    options.peers = options.peers.split(",")
    options.names = [name for word in options.names for name in GROUPS.get(word, [word])]
    options.with_peers = not (options.no_peers or options.trial)
    for words, known in (options.names, NAMES), (options.shapes, SHAPES), (options.peers, PEERS):
        for word in set(words) - set(known):
            parser.error(f"{word!r} is none of {', '.join(known)}")
    has_gpu = Path("/dev/nvidiactl").exists()
    options.names = options.names or (NAMES if has_gpu or options.trial else ["host-cost"])
    if not (has_gpu or options.trial or options.saved or options.names == ["host-cost"]):
        parser.error("there is no GPU, so only host-cost and --trial can run")
    return options


def adjusted(row: Row, options: argparse.Namespace) -> Row:
    if row.work.shapes == SHAPES:
        row = replace(row, work=replace(row.work, shapes=options.shapes))
    if options.tile:
        row = replace(row, ours=replace(row.ours, numbers={"tile": options.tile}))
    return replace(row, shown=()) if options.quick else row


def run_report(machine: Machine, name: str, options: argparse.Namespace) -> None:
    REPORTS[name](machine, options.shapes, options.quick)
    if status := machine.stop_daemon():
        raise Failure(f"the daemon ended with status {status}")


def run_one(
    machine: Machine,
    name: str,
    options: argparse.Namespace,
    results: Results,
    measure: Callable[[], float | None],
) -> None:
    print(name)
    start = time.monotonic()
    machine.deadline = start + options.timeout
    outcome = "done"
    try:
        if ratio := measure():
            results.ratios[name] = float(f"{ratio:.4g}")
            row = TARGETS[name]
            outcome = f"{figure(ratio)}: {verdict(row, ratio)} ({row.must:g}, {row.aim:g})"
    except (Failure, OSError, subprocess.SubprocessError) as failure:
        print(f"  {failure}\n  daemon: {machine.daemon_log()}")
        if name not in GROUPS["programs"]:  # Those of the next row are connected already.
            machine.stop_daemon()
        results.failed.append(name)
        outcome = "FAILED"
    print(f"  => {outcome}, in {time.monotonic() - start:.1f} s", flush=True)
    if options.json:
        options.json.write_text(json.dumps(results.ratios, indent=1) + "\n")
    if options.save:
        options.save.write_text(json.dumps(asdict(results)) + "\n")


def run_programs(
    machine: Machine, rows: list[str], options: argparse.Namespace, results: Results
) -> None:
    cases = programs.choose(rows, options.programs, options.trial)
    print(f"preparing {len(cases)} programs", flush=True)
    machine.deadline = time.monotonic() + PREPARATION_ROWS * options.timeout
    with programs.prepared(machine, cases, options.peers if options.with_peers else []):
        for row, group in groupby(cases, lambda case: case.row):
            times = results.programs.setdefault(row, {})
            measure = partial(programs.measure_row, machine, list(group), times)
            run_one(machine, row, options, results, measure)
    for case in cases:
        peers = case.failures.keys() - {programs.OURS}
        results.failed += (f"{peer} in {case.name}" for peer in sorted(peers))


def run_all(machine: Machine, options: argparse.Namespace, results: Results) -> None:
    if options.trial:
        print("A trial: every size is tiny, whatever its label, and the times mean nothing.")
    for name in options.names:
        if name in NAMED_ROWS:
            row = adjusted(NAMED_ROWS[name], options)
            measure = partial(compare, machine, row, options.with_peers)
            run_one(machine, name, options, results, measure)
        elif name in REPORTS:
            run_one(machine, name, options, results, partial(run_report, machine, name, options))
    if rows := [name for name in options.names if name in GROUPS["programs"]]:
        run_programs(machine, rows, options, results)


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    results = Results()
    if options.saved:
        for path in options.saved:
            saved = Results(**json.loads(path.read_text()))
            results.ratios |= saved.ratios
            results.programs |= saved.programs
    else:
        effort = TRIAL if options.trial else QUICK if options.quick else FULL
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            build = options.build.resolve()
            machine = Machine(build, Path(scratch), options.trial, effort, options.verbose)
            try:
                run_all(machine, options, results)
            except Failure as failure:
                results.failed.append(str(failure))
            finally:
                machine.stop_daemon()
    tables = [publish.program_table(results.programs), publish.table(results.ratios)]
    tables = [table for table in tables if table and results.ratios]
    for table in tables:
        print("\n" + table)
    if options.page:
        publish.update_page(options.page, tables)
    if options.svg:
        options.svg.write_text(publish.chart(results.ratios), encoding="utf-8")
    if results.failed:
        sys.exit("failed: " + ", ".join(results.failed))


if __name__ == "__main__":
    main()
