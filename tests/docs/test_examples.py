"""The manual's examples work. docs/contributing.md says what is done with each kind of block."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from pages import PAGES, ROOT, blocks

COMMAND = os.environ["GPUTASK_COMMAND"]
DAEMON = os.environ["GPUTASK_DAEMON"]
MARK = "\x1e"
# A command with its further lines, and its output.
TRANSCRIPT = re.compile(r"^\$ (.*(?:\n> .*)*)\n((?:(?!\$ ).*\n)*)", re.M)
# How a block that is a whole file is tried, unless the page names it and uses it itself.
TRIALS = {
    "yaml": "gputask run {} > /dev/null",
    "ini": "gputaskd --check-config --config {} > /dev/null",
    "python": "python3 {}",
}
# These need sbatch. tests/cli/test_slurm.py runs that page's example.
ELSEWHERE = {"slurm.md"}
# The programs that a page needs beyond those of the build. CI installs them.
NEEDS = {"notebooks.md": "jupyter-nbconvert"}
# Compilers and interpreters must match a sanitized library. Other programs must not be given it.
PRELUDE = f"""
cc() {{ command cc $GPUTASK_TEST_CFLAGS "$@"; }}
python3() {{ env $GPUTASK_TEST_PYTHON_ENV {shlex.quote(sys.executable)} -B "$@"; }}
"""


def steps(page, folder):
    """Writes the page's files, and yields each command with the output that the page shows."""
    found = blocks(page)
    outputs = {n - 1: block.text for n, block in enumerate(found) if block.language == "output"}
    for number, block in enumerate(found):
        if block.file:
            (folder / block.file).write_text(block.text)
        elif block.language in TRIALS:
            (folder / f"block-{number}").write_text(block.text)
            yield TRIALS[block.language].format(f"block-{number}"), outputs.pop(number, "")
        elif block.language == "console":
            for command, shown in TRANSCRIPT.findall(block.text):
                yield command.replace("\n> ", "\n"), shown
    assert not outputs, "an output block follows no program"


def run(commands, folder):
    """In one shell, as a reader would. Returns the status, output and error output of each."""
    end = f"\nprintf '{MARK}%s{MARK}' $?; printf '{MARK}' >&2\n"
    programs = f"{Path(COMMAND).parent}:{Path(DAEMON).parent}:{os.environ['PATH']}"
    defaults = {"GPUTASK_TEST_DEVICE": "host,host"}
    with tempfile.TemporaryFile("w+") as out, tempfile.NamedTemporaryFile("w+") as err:
        # Each page has a new daemon, so that its jobs count from 1. The daemon's log is not in err.
        script = f"exec 2>{shlex.quote(err.name)}" + PRELUDE + end.join(commands) + end
        shell = subprocess.Popen(
            ["sh", ROOT / "examples/with-daemon.sh", "bash", "-c", script],
            cwd=folder,
            env=defaults | os.environ | {"PATH": programs, "HOME": str(folder)},
            stdout=out,
            start_new_session=True,
        )
        try:
            assert shell.wait(timeout=240) == 0, "the daemon or the shell failed"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        out.seek(0)
        err.seek(0)
        parts = out.read().split(MARK)
        return zip(map(int, parts[1::2]), parts[:-1:2], err.read().split(MARK)[:-1], strict=True)


def has_steps(page):
    return any(block.language in (*TRIALS, "console") for block in blocks(page))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if has_steps(p) and p.name not in ELSEWHERE], ids=lambda p: p.name
)
def test_the_page_does_what_it_shows(page):
    if page.name in NEEDS and not shutil.which(NEEDS[page.name]):
        pytest.skip(f"{NEEDS[page.name]} is not installed")
    # Not pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(ROOT / "examples", folder / "examples")
        shutil.copy(ROOT / "examples/axpy.cu", folder)
        commands, outputs = zip(*steps(page, folder), strict=True)
        results = run(commands, folder)
    for command, shown, (status, out, err) in zip(commands, outputs, results, strict=True):
        # Of the error output, a page shows only failures.
        complains = shown.startswith("gputask: ")
        pattern = ".*".join(re.escape(part) for part in shown.split("..."))
        assert re.fullmatch(pattern, err + out if complains else out, re.S), (command, out, err)
        assert complains or status == 0, (command, err)
