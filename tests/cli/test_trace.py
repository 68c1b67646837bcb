"""run --trace"""

import itertools
import json

from conftest import NASTY, is_plain

SPIN = "double v = x; for (int s = 0; s < %d; s++) v = sin(v) + 1; x = v;"
FILL = {"buffers": {"x": {"type": "i32"}}, "tasks": {"call": "fill", "to": "x", "value": 1}}


def traced(gputask, job, *flags, status=0):
    """The report, the steps in the order of their starts, and the names of the rows."""
    report = gputask.run(job, "--trace", "trace.json", *flags, status=status)
    text = (gputask.folder / "trace.json").read_text()
    assert is_plain(text)
    events = json.loads(text)["traceEvents"]
    steps = sorted((event for event in events if event["ph"] == "X"), key=lambda step: step["ts"])
    rows = {event.get("tid"): event["args"]["name"] for event in events if event["ph"] == "M"}
    return report, steps, rows


def named(steps, name):
    return [step for step in steps if step["name"] == f"{name} at job.yaml:1"]


def follows(earlier, later):
    """A GPU's clock for events counts in steps of up to a microsecond."""
    return earlier["ts"] + earlier["dur"] <= later["ts"] + 2


def test_each_pass_is_timed_in_order(gputask):
    body = [
        {"name": "long", "map": SPIN % 200000, "rw": "x"},
        {"name": "short", "map": SPIN % 1, "rw": "x"},
    ]
    job = {"name": "spin", "buffers": {"x": {"type": "f64"}}, "print": "x"}
    job["tasks"] = {"repeat": 5, "tasks": body}
    report, steps, rows = traced(gputask, job)
    long, short = named(steps, "long"), named(steps, "short")

    assert report["values"] == gputask.values(job)
    assert rows[None] == f"spin on {report['device']}"
    assert all(rows[step["tid"]] == "stream" for step in steps)
    assert len(long) == len(short) == 5
    assert all(
        follows(*pair) for pair in itertools.pairwise(sum(zip(long, short, strict=True), ()))
    )
    assert min(step["dur"] for step in short) * 5 < min(step["dur"] for step in long)
    assert max(step["ts"] + step["dur"] for step in steps) < report["seconds"] * 1e6


def test_independent_tasks_get_rows_of_their_own(gputask):
    tasks = [{"name": "part", "map": f"{name} = 1;", "write": name} for name in "abc"]
    tasks += [{"name": "sum", "map": "a += b + c;", "rw": "a", "read": ["b", "c"]}]
    # A loop starts once all of it is compiled, so its tasks are placed together.
    job = {"buffers": {name: {"type": "f64"} for name in "abc"}}
    job["tasks"] = {"repeat": 2, "tasks": tasks}
    _, steps, _ = traced(gputask, job, "--executor=graph")
    parts = named(steps, "part")
    assert len({step["tid"] for step in parts}) > 1
    assert all(follows(step, named(steps, "sum")[-1]) for step in parts)


def test_names_stay_text(gputask):
    name = NASTY + "\\"
    _, steps, rows = traced(gputask, FILL | {"name": name, "tasks": FILL["tasks"] | {"name": name}})
    shown = 'a "quoted"\\x0aname\\x1b[31m\\xc2\\x9b\\'
    assert rows[None].startswith(shown)
    assert named(steps, shown)


def test_a_trace_is_an_output(gputask):
    assert "no/trace.json" in gputask.error(FILL, "--trace=no/trace.json", status=73)
    both = FILL | {"outputs": {"x": "x.npy"}}
    assert "--trace writes x.npy too" in gputask.error(both, "--trace=./x.npy", status=65)
    assert gputask.files() == ["job.yaml"]


def test_a_job_that_fails_leaves_its_trace_and_no_output(gputask):
    tasks = [
        {"name": "first", "map": "a[i][j] = -1;", "write": "a"},
        {"call": "save", "from": "a", "to": "saved.npy"},
        {"call": "potrf", "a": "a"},
    ]
    job = {"buffers": {"a": {"type": "f64", "shape": [1, 1]}}, "tasks": tasks}
    report, steps, _ = traced(gputask, job | {"outputs": {"a": "a.npy"}}, status=1)
    assert "positive definite" in report["error"]["message"]
    assert len(named(steps, "first")) == 1
    assert gputask.files() == ["job.yaml", "saved.npy.partial", "trace.json"]
