"""A job reads what the jobs that it follows have written."""

import io
import os
import shlex

import numpy as np
import pytest
from lab import FILL, eventually, is_gone, kill

WRITE = FILL | {"outputs": {"x": "x.npy"}}
SEVENS = [7, 7, 7]


def reader(source="x.npy", **more):
    return {"buffers": {"x": {"from": source}}, "tasks": [], "print": "x"} | more


def result(me, job):
    return me.json("wait", job)["values"]["x"]


def shell(me, script, *flags):
    return me.detach(["sh", "-c", script], *flags)


def copier(me, values, path, *flags):
    """A command that writes an array."""
    np.save(me.home / "made.npy", values)
    return shell(me, f"cp made.npy {shlex.quote(path)}", *flags)


def keepers(lab):
    """The processes that wait to read a job's inputs."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/cmdline") as words:
                if "\0submit\0" in words.read() and lab.me.home.samefile(f"/proc/{pid}/cwd"):
                    found.append(int(pid))
        except OSError:
            pass
    return found


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("finished", [False, True])
def test_a_job_file_after_a_job_file(lab, me, exists, finished):
    if exists:
        np.save(me.home / "x.npy", [0.5])
    me("resume" if finished else "drain")
    first = me.submit(WRITE)
    if finished:
        me.reaches(first, "COMPLETED")
    (me.home / "link").symlink_to(".")
    path = me.write(reader("../link/x.npy"), "sub/job.yaml")
    second = int(me("submit", path, "--after", first).stdout)
    assert (me.show(second)["memory"], keepers(lab)) == (12, [])
    me("resume")
    assert result(me, second) == SEVENS
    assert (me.home / "x.npy").exists() == exists


def test_a_chain_of_job_files_outlasts_a_restart(lab, me):
    me("drain")
    saves = [
        {"call": "fill", "to": "x", "value": 5},
        {"call": "save", "from": "x", "to": "s{n}.npy"},
    ]
    job = me.submit(WRITE | {"tasks": [{"repeat": 2, "tasks": saves}, *FILL["tasks"]]})
    double = {"map": "x[i] *= 2;", "rw": "x"}
    for _ in range(2):
        job = me.submit(reader(tasks=double, outputs={"x": "x.npy"}), "--after", job)
    job = me.submit(FILL, "--after", job)
    last, snapshot, beyond = (
        me.submit(reader(name), "--after", job) for name in ("x.npy", "s00001.npy", "s00002.npy")
    )
    assert me.show(last)["memory"] == 12
    lab.stop()
    lab.resume()
    me("resume")
    assert (result(me, last), result(me, snapshot)) == ([28] * 3, [5] * 3)
    assert "job 1 did not write s00002.npy" in me.refusal("wait", beyond, status=66)


def test_what_is_known_is_checked_at_once(me):
    me("drain")
    first = me.submit(WRITE)
    me.write(reader("typo.npy"))
    assert "typo.npy" in me.refusal("submit", "job.yaml", "--after", first, status=66)
    me.write({"buffers": {"x": {"from": "x.npy", "type": "f64"}}, "tasks": []})
    assert "holds i32[3]" in me.refusal("submit", "job.yaml", "--after", first, status=65)


def test_a_result_is_kept_for_its_reader(lab):
    lab.start(retention="1ms")
    me, first = lab.me, lab.me.submit(WRITE)
    me.reaches(first, "COMPLETED")
    me("drain")
    second = me.submit(reader(), "--after", first)
    me("wait", first)
    (me.home / "x.npy").unlink()
    assert f"job {second} needs the result" in me.refusal("forget", first, status=65)
    assert me.json("forget", "--finished") == {"forgotten": 0}
    me("resume")
    assert result(me, second) == SEVENS
    eventually(lambda: me.states() == {})


@pytest.mark.parametrize("exists", [False, True])
def test_a_job_file_after_a_command(lab, me, exists):
    if exists:
        np.save(me.home / "x.npy", [0.5])
    gate = me.hold("1M")
    between = me.submit(FILL, "--after", copier(me, [1, 2], "x.npy", "--after", gate.id))
    second = me.submit(reader(outputs={"x": "y.npy"}), "--after", between)
    third = me.submit(reader("y.npy"), "--after", second)
    me.write("not: a job")
    lab.stop()
    lab.resume()
    gate.open()
    assert result(me, third) == [1, 2]
    assert me.show(second)["memory"] == 16
    eventually(lambda: not keepers(lab))


def test_modules_and_headers_that_a_command_writes(me):
    me.write("#define VALUE 1", "value.h")
    source = '#include "value.h"\n__global__ void set(int *x) { *x = VALUE; }'
    me.write(source, "template")
    gate = me.hold("1M")
    first = shell(me, "cp template made.cu; echo '#define VALUE 2' > value.h", "--after", gate.id)
    job = {"buffers": {"x": {"type": "i32"}}, "print": "x"}
    job["tasks"] = {"kernel": "m.set", "grid": 1, "block": 1, "args": {"write": "x"}}
    jobs = [
        me.submit(job | {"modules": {"m": module}}, "--after", first)
        for module in ("made.cu", {"source": source})
    ]
    gate.open()
    assert [result(me, job) for job in jobs] == [2, 2]


def test_an_input_that_never_comes(lab):
    lab.start("spool = 64K")
    me, gate = lab.me, lab.me.hold("1M")
    cancelled = me.submit(reader(), "--after", gate.id)
    me("cancel", cancelled)
    eventually(lambda: not keepers(lab))
    lost = me.submit(reader(), "--after", gate.id)
    (keeper,) = keepers(lab)
    kill(keeper)
    assert "read its inputs is gone" in me.reaches(lost, "LOST")["reason"]

    missing = me.submit(reader(), "--after", gate.id)
    maker = copier(me, np.zeros(10**4), "large.npy", "--after", gate.id)
    large = me.submit(reader("large.npy"), "--after", maker)
    waiting = keepers(lab)
    gate.open()
    assert "cannot read x.npy" in me.refusal("wait", missing, status=66)
    assert "spool limit" in me.refusal("wait", large, status=75)
    eventually(lambda: all(map(is_gone, waiting)))


@pytest.mark.parametrize("exists", [False, True])
def test_a_command_after_a_job_file(me, exists):
    if exists:
        np.save(me.home / "x.npy", [0.5])
    me("drain")
    between = me.submit(FILL, "--after", me.submit(WRITE))
    command = shell(me, "cp x.npy seen.npy", "--after", between)
    me("resume")
    me("wait", command)
    assert np.load(me.home / "seen.npy").tolist() == SEVENS


def test_a_commands_change_to_an_output_stays(me):
    me("drain")
    first = me.submit(WRITE)
    change = copier(me, [1, 2], "x.npy", "--after", first)
    last = me.submit(reader(), "--after", f"{first},{change}")
    me("resume")
    assert result(me, last) == [1, 2]
    words = ["exec", "--memory", "1M", "--after", first, "--", "cat", "x.npy"]
    seen = me.start(*words, encoding=None).communicate()[0]
    assert np.load(io.BytesIO(seen)).tolist() == [1, 2]


def test_wait_does_not_undo_a_commands_change(me):
    first, path = me.submit(WRITE), me.home / "x.npy"
    me("wait", shell(me, "true", "--after", first))
    assert "has changed" not in me("wait", first).stderr
    me("wait", copier(me, [1, 2], "x.npy", "--after", first))
    assert "x.npy has changed" in me("wait", first).stderr
    assert np.load(path).tolist() == [1, 2]
    path.unlink()
    me("wait", first)
    assert np.load(path).tolist() == SEVENS


@pytest.mark.parametrize("fetched", ["none", "first", "last", "removed"])
def test_a_command_gets_the_file_of_its_last_writer(me, fetched):
    first = me.submit(WRITE)
    last = me.submit(FILL | {"outputs": {"x": "./x.npy"}}, "--set", "v=8", "--after", first)
    for job in {"first": [first], "last": [last], "removed": [first, last]}.get(fetched, []):
        me("wait", job)
    if fetched == "removed":
        (me.home / "x.npy").unlink()
    me("wait", shell(me, "cp x.npy seen.npy", "--after", last))
    assert np.load(me.home / "seen.npy").tolist() == [8, 8, 8]


def test_a_command_does_not_run_without_its_inputs(me):
    (me.home / "out").mkdir()
    first = me.submit(FILL | {"outputs": {"x": "out/x.npy"}})
    (me.home / "out").rmdir()
    words = ["exec", "--memory", "1M", "--after", first, "--", "touch", "ran"]
    assert "the outputs of job 1: cannot write" in me.refusal(*words, status=73)
    assert me.state(2) == "FAILED"
    assert not (me.home / "ran").exists()


def test_a_job_that_fails_leaves_its_trace_and_its_snapshots(me):
    tasks = [{"call": "save", "from": "a", "to": "a.npy"}, {"call": "potrf", "a": "a"}]
    job = {"buffers": {"a": {"type": "f64", "values": [[-1]]}}, "tasks": tasks}
    failing = me.submit(job, "--trace", "trace.json")
    assert "positive definite" in me.refusal("wait", failing, status=1)
    assert sorted(os.listdir(me.home)) == ["a.npy.partial", "job.yaml", "trace.json"]
    assert "traceEvents" in (me.home / "trace.json").read_text()
    assert np.load(me.home / "a.npy.partial").tolist() == [[-1]]


@pytest.mark.parametrize(("end", "status"), [("cancel", 1), ("timeout", 124)])
def test_a_job_that_is_stopped_keeps_its_checkpoint(me, end, status):
    tasks = [
        {"map": "x[i] += 1;", "rw": "x"},
        {"call": "save", "from": "x", "to": "x.npy"},
        {"map": 'if (x[0] == 1000) printf("far\\n");', "read": "x"},
    ]
    job = {"buffers": {"x": {"type": "i64", "shape": 1}}, "tasks": {"repeat": 1e15, "tasks": tasks}}
    me("wait", me.submit(job | {"tasks": [tasks[0], tasks[2]]}))  # So the time-out has no compile.
    id = me.submit(job, *(["--timeout", "2s"] if end == "timeout" else []))
    if end == "cancel":
        eventually(lambda: me.state(id) == "RUNNING" and "far" in me("logs", id).stdout)
        me("cancel", id)
    me("wait", id, status=status)
    assert np.load(me.home / "x.npy.partial")[0] > 0
