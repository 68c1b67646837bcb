"""Fails each allocation of each process in turn: that one alone, and all from that one on."""

import json
import os
import re
import shutil
import subprocess

import pytest
from stage import FOR_GOOD, HERE, eventually, succeeds

# Unless this is 0, a test tries only so many allocations, evenly spread.
SAMPLES = int(os.environ["GPUTASK_TEST_SAMPLES"])
PRINTED = "x = [3.0, 6.0, 9.0, 12.0]\ntotal = 30.0\n"
NAMES_THE_CAUSE = re.compile(r"memory|allocate|no room", re.IGNORECASE)

pytestmark = pytest.mark.parametrize("lasting", [False, True], ids=["once", "lasting"])


def sweep(stage, role, lasting, suffer, recover=lambda: None):
    """Calls `suffer` while an allocation fails, and `recover` once none does."""

    def trial(first, last):
        with stage.scarcity(role, first, last) as seen:
            suffer()
            count = seen()
        recover()
        return count

    count = trial(0, 0)
    assert count > 0, f"{role} allocated nothing"
    step = -(-count // SAMPLES) if SAMPLES else 1
    faults = []
    for number in range(1 + lasting * (step // 2), count + 1, step):
        try:
            trial(number, FOR_GOOD if lasting else number)
        except (AssertionError, subprocess.TimeoutExpired) as fault:
            faults.append(number)
            print(f"{role}, allocation {number} of {count}, in {stage.place()}:\n{fault}")
            if role in ("gputask", "gputask-tour"):
                continue
            stage.daemon.kill()
            stage.daemon.wait()
            (stage.folder / "log").unlink(missing_ok=True)
            assert stage.start()
    assert not faults


def blames_memory(result):
    """Whether it failed. If so, it has to name the cause."""
    assert result.returncode == 0 or NAMES_THE_CAUSE.search(result.stderr + result.stdout), result
    return result.returncode != 0


@pytest.fixture
def served(stage):
    """With the job and the tour compiled."""
    shutil.copy(HERE / "job.yaml", stage.folder)
    assert stage.start()
    assert succeeds(stage.gputask("run", "job.yaml")) == PRINTED
    succeeds(stage.tour())
    yield stage
    assert stage.stop()[0] == 0


def test_library(served, lasting):
    sweep(served, "gputask-tour", lasting, lambda: blames_memory(served.tour()))


def without_times(text):
    return re.sub(r'"(seconds|ts|dur)": ?[\d.e-]+|"stats": ?{.*?}', "", text)


@pytest.mark.parametrize(
    "words",
    [
        "run job.yaml --set step=0.5",
        "run job.yaml --json --trace trace.json",
        "graph job.yaml",
        "buffers put kept x.npy",
        "buffers",
        "buffers get kept got.npy",
        "exec --memory 1M -- echo ran",
        "show 1",
        "jobs",
        "jobs --json",
        "wait 1",
    ],
)
def test_command_gives_all_or_a_reason(served, lasting, words):
    succeeds(served.gputask("buffers", "put", "kept", "x.npy"))
    succeeds(served.gputask("wait", succeeds(served.gputask("submit", "job.yaml")).strip()))
    expected = succeeds(served.gputask(*words.split()))
    files = {path: path.read_bytes() for path in served.folder.glob("*.npy")}

    def suffer():
        result = served.gputask(*words.split())
        assert blames_memory(result) or without_times(result.stdout) == without_times(expected)
        assert {path: path.read_bytes() for path in served.folder.glob("*.npy")} == files

    sweep(served, "gputask", lasting, suffer)


@pytest.mark.parametrize("words", ["status", "status --json", "metrics", "submit job.yaml"])
def test_command_with_changing_output(served, lasting, words):
    def suffer():
        result = served.gputask(*words.split())
        assert blames_memory(result) or result.stdout.endswith("\n"), result

    sweep(served, "gputask", lasting, suffer)


def test_worker(served, lasting):
    def suffer():
        assert served.stop()[0] == 0
        if served.start():
            served.tour()

    def all_respond():
        status = json.loads(succeeds(served.gputask("status", "--json")))
        return all(worker["responding"] for worker in status["workers"])

    def recover():
        if not served.is_running():
            assert served.stop()[1]
            assert served.start()
        # A worker that leaves a named buffer gets a successor, which may have run short too.
        eventually(all_respond)
        succeeds(served.tour())

    sweep(served, "gputask-worker", lasting, suffer, recover)


def test_compiler(served, lasting):
    """What it leaves in the cache has to be good, too."""
    cache = served.folder / "cache"
    served.env["XDG_CACHE_HOME"] = str(cache)

    def run_anew():
        assert served.stop()[0] == 0
        assert served.start()
        return served.gputask("run", "map.yaml")

    def suffer():
        shutil.rmtree(cache, ignore_errors=True)
        result = run_anew()
        assert blames_memory(result) or result.stdout == "x = 7\n", result

    def recover():
        assert succeeds(run_anew()) == "x = 7\n"

    job = {"buffers": {"x": {"type": "i32"}}, "tasks": [{"map": "x = 7;", "write": "x"}]}
    (served.folder / "map.yaml").write_text(json.dumps(job | {"print": "x"}))
    sweep(served, "gputask-worker--compile", lasting, suffer, recover)


def test_supervisor(served, lasting):
    """It may end, saying why. A job that it has taken keeps its record and any result."""
    fill = {"buffers": {"x": {"type": "i32"}}, "tasks": [{"call": "fill", "to": "x", "value": 7}]}
    (served.folder / "fill.yaml").write_text(json.dumps(fill | {"print": "x"}))
    taken = []

    def suffer():
        served.daemon.terminate()
        served.daemon.wait()
        if not served.start():
            return
        served.tour()
        result = served.gputask("submit", "fill.yaml")
        if result.returncode == 0:
            taken.append(int(result.stdout))
        served.gputask("jobs")

    def recover():
        # It may be on its way out.
        if served.gputask("status").returncode != 0:
            status, log = served.stop()
            assert status != 0 and NAMES_THE_CAUSE.search(log), log
            assert served.start()
        for job in taken:
            result = served.gputask("wait", job)
            lost = "the daemon stopped while the job was running" in result.stderr
            assert lost or blames_memory(result) or result.stdout == "x = 7\n", result
            succeeds(served.gputask("show", job))
        for job in taken[:-1]:
            succeeds(served.gputask("forget", job))
        del taken[:-1]
        assert served.stop()[0] == 0
        assert served.start()

    sweep(served, "gputaskd", lasting, suffer, recover)
