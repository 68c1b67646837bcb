#!/usr/bin/env python3
"""Runs a bundle's tests, with the Python that runs this, which needs NumPy."""

import argparse
import contextlib
import ctypes
import fnmatch
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
SKIP_STATUS = 77
# Workers that start together wait for each other in the driver, and more tests would time out.
AT_ONCE = 4


@dataclass
class Test:
    name: str
    suites: list[str]
    command: list[str]
    environment: dict[str, str]
    folder: str
    timeout: float
    parallel: bool

    @property
    def title(self) -> str:
        return ":".join([*filter(None, self.suites), self.name])


def expand(text: str) -> str:
    return text.replace("@BUNDLE@", str(BUNDLE)).replace("@PYTHON@", sys.executable)


def environment_of(test: Test) -> dict[str, str]:
    # The bundle's pytest may be older than this machine's plugins, and than its Python.
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONUNBUFFERED": "1"}
    environment["PYTEST_ADDOPTS"] = "--disable-warnings " + os.environ.get("PYTEST_ADDOPTS", "")
    own = {name: expand(value) for name, value in test.environment.items()}
    own["PYTHONPATH"] = ":".join(filter(None, [str(BUNDLE / "python"), own.get("PYTHONPATH")]))
    for name, value in own.items():
        inherited = name in ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH") and environment.get(name)
        environment[name] = f"{value}:{inherited}" if inherited else value
    return environment


def execute(test: Test, log: Path, timeout: float) -> str:
    with log.open("w") as file:
        try:
            process = subprocess.Popen(
                [expand(word) for word in test.command],
                env=environment_of(test),
                cwd=expand(test.folder),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        except OSError as error:
            print(error, file=file)
            return "FAIL"
    try:
        return {0: "ok", SKIP_STATUS: "skip"}.get(process.wait(timeout), "FAIL")
    except subprocess.TimeoutExpired:
        # check passes SIGTERM on to its running case, which has a process group of its own.
        for number in signal.SIGTERM, signal.SIGKILL:
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(2)
        return "TIMEOUT"


def run(test: Test, logs: Path, options: argparse.Namespace) -> str:
    log = logs / (re.sub(r"[^\w.-]+", "-", test.title) + ".log")
    start = time.monotonic()
    verdict = execute(test, log, options.timeout or test.timeout)
    lines = [f"{verdict:8}{time.monotonic() - start:6.1f} s  {test.title}"]
    if verdict.isupper():
        tail = log.read_text(errors="replace").splitlines()[-options.tail :]
        lines += [f"    {line[:300]}" for line in tail]
    print("\n".join(lines) + "\n", end="", flush=True)
    return verdict


def show_older_driver(version: str, folder: Path) -> None:
    """Puts the stand-in of tests/driver/ in front of this machine's driver, for all tests."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"run-tests: --driver needs a real driver: {error}")
    real = re.findall(r"/.*/libcuda[^/]*\.so.*", Path("/proc/self/maps").read_text())[0]
    folder.chmod(0o755)  # Some tests act as other users.
    (folder / "libcuda-real.so.1").symlink_to(real)
    shutil.copy(BUNDLE / "build/tests/driver/libstand-in-driver.so", folder / "libcuda.so.1")
    os.environ["GPUTASK_TEST_DRIVER"] = version
    path = [str(folder), os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, path))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a test's name, or a pattern")
    parser.add_argument("--suite", help="only this suite, such as gpu")
    parser.add_argument("--no-suite", metavar="SUITE", help="all but this suite")
    parser.add_argument("-j", type=int, default=AT_ONCE, metavar="N", help="tests at once")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep each test's output here")
    parser.add_argument("--tail", type=int, default=15, metavar="N", help="lines of a failure")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="in place of each test's")
    parser.add_argument("--driver", metavar="CUDA", help="show gputask an older one, such as 12.4")
    parser.add_argument("--list", action="store_true", help="name the tests, and run none")
    return parser.parse_args()


def choose(options: argparse.Namespace) -> list[Test]:
    tests = [Test(**fields) for fields in json.loads((BUNDLE / "tests.json").read_text())]
    tests = [test for test in tests if options.no_suite not in test.suites]
    tests = [test for test in tests if options.suite in (None, *test.suites)]
    chosen: list[Test] = []
    for pattern in options.names or ["*"]:
        found = [test for test in tests if fnmatch.filter([test.name, test.title], pattern)]
        if not found:
            sys.exit(f"run-tests: no test matches {pattern}; --list names them")
        chosen += [test for test in found if test not in chosen]
    return chosen


def main() -> int:
    options = parse_options()
    tests = choose(options)
    if options.list:
        print("\n".join(test.title for test in tests))
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        if options.driver:
            show_older_driver(options.driver, Path(scratch))
        logs = options.logs or Path(scratch)
        logs.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(options.j) as pool:
            together = [test for test in tests if test.parallel]
            verdicts = list(pool.map(lambda test: run(test, logs, options), together))
        verdicts += [run(test, logs, options) for test in tests if not test.parallel]
    passed, skipped = verdicts.count("ok"), verdicts.count("skip")
    failed = len(verdicts) - passed - skipped
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
