"""Files appear whole and together. A failed job leaves only snapshots, under other names."""

import json
import os
import resource
import signal

import numpy as np
import pytest
from conftest import wait_for

JOB = """
    params: {passes: 3, corner: 4, size: 2, result: x.npy, snapshot: "x-{n}.npy"}
    buffers:
      x: {type: i32, shape: $size}
      a: {type: f64, values: [[$corner]]}
    tasks:
      - repeat: $passes
        tasks:
          - {map: "x[i] += 1;", rw: x}
          - {call: save, from: x, to: $snapshot}
      - {call: potrf, a: a}
    outputs: {a: a.npy, x: $result}
"""


@pytest.fixture
def older(gputask):
    """Checks afterwards that the job left the folder as it was, but for its snapshots."""
    names = ["a.npy", "x-00000.npy", "x.npy"]
    for name in names:
        gputask.write("older", name)
    gputask.snapshots = []
    yield gputask
    assert gputask.files() == sorted([*names, "job.yaml", *gputask.snapshots])
    assert all((gputask.folder / name).read_text() == "older" for name in names)


def expect_snapshots(older, count=None):
    """Without a count, those of an unknown number of passes."""
    count = count or sum(name.endswith(".partial") for name in older.files())
    older.snapshots = [f"x-{n:05}.npy.partial" for n in range(count)]
    for n, name in enumerate(older.snapshots):
        assert np.load(older.folder / name).tolist() == [n + 1] * 2
    return count


def test_snapshots(each_executor):
    each_executor.run(JOB)
    snapshots = ["x-00000.npy", "x-00001.npy", "x-00002.npy"]
    assert each_executor.files() == ["a.npy", "job.yaml", *snapshots, "x.npy"]
    arrays = [np.load(each_executor.folder / name).tolist() for name in [*snapshots, "x.npy"]]
    assert arrays == [[1, 1], [2, 2], [3, 3], [3, 3]]


def test_snapshot_without_a_counter_keeps_the_last(gputask):
    gputask.run(JOB, "--set=snapshot=last.npy")
    assert gputask.files() == ["a.npy", "job.yaml", "last.npy", "x.npy"]
    assert np.load(gputask.folder / "last.npy").tolist() == [3, 3]


def test_check_writes_nothing(older):
    older.check(JOB)


def test_failed_job(older):
    assert older.run(JOB, "--set=corner=-1", status=1)["state"] == "FAILED"
    expect_snapshots(older, 3)


def test_a_failed_job_keeps_its_checkpoint_and_can_go_on_from_it(older):
    older.run(JOB, "--set=corner=-1", "--set=snapshot=x-00000.npy", status=1)
    older.snapshots = ["x-00000.npy.partial"]
    job = {"buffers": {"x": {"from": older.snapshots[0]}}, "tasks": [], "print": "x"}
    assert older.values(job) == {"x": [3, 3]}


@pytest.mark.parametrize("passes", [0, 3])
def test_no_room(older, passes):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    report = older.run(
        JOB, "--set=size=5000", f"--set=passes={passes}", status=73, preexec_fn=limit
    )
    assert report["error"]["code"] == "cannot-write"
    assert ("x-00000.npy" if passes else "x.npy") in report["error"]["message"]


def test_output_too_large_for_the_host(older):
    older.env["ASAN_OPTIONS"] = older.env.get("ASAN_OPTIONS", "") + ":allocator_may_return_null=1"
    job = "{buffers: {x: {type: u8, shape: 2e14}}, tasks: [], outputs: {x: x.npy}}"
    assert "200000000000000" in older.error(job, status=75)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal(older, number):
    process = older.start("run", older.write(JOB), "--json", "--set=passes=1e15")
    wait_for(lambda: sum(name.startswith(".") for name in older.files()) > 1)
    process.send_signal(number)
    assert json.loads(older.finish(process, 128 + number).stdout)["state"] == "CANCELLED"
    assert expect_snapshots(older) > 0
    assert older.run("tasks: []")["state"] == "COMPLETED"


def test_timeout(older):
    assert older.run(JOB, "--set=passes=1e15", "--timeout=300ms", status=124)["state"] == "TIMEOUT"
    expect_snapshots(older)


@pytest.mark.parametrize("setting", ["result", "snapshot"])
@pytest.mark.parametrize("path", ["missing/x", "job.yaml/x", "folder", "fifo", "new/", "n" * 300])
def test_unwritable_path_is_found_before_running(offline, setting, path):
    os.mkdir(offline.folder / "folder")
    os.mkfifo(offline.folder / "fifo")
    assert f"cannot write {path}" in offline.error(JOB, f"--set={setting}={path}", status=73)
    assert offline.files() == ["fifo", "folder", "job.yaml"]


def test_links_and_permissions_are_kept(gputask):
    target = gputask.folder / gputask.write("older", "store/x.npy")
    target.chmod(0o604)
    (gputask.folder / "x.npy").symlink_to(target)
    gputask.run(JOB, umask=0o027)
    assert (gputask.folder / "x.npy").is_symlink()
    assert np.load(target).tolist() == [3, 3]
    assert target.stat().st_mode & 0o777 == 0o604
    assert (gputask.folder / "a.npy").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", ["5%damping-{n}.npy", "50%.npy", "my%20data.npy", "{a}/x-{n}.npy"])
def test_what_is_no_counter_stays_in_a_snapshots_name(gputask, tmp_path, name):
    (tmp_path / "{a}").mkdir()
    job = """
        params: {to: x.npy}
        buffers: {x: {type: i32}}
        tasks: {call: save, from: x, to: $to}
    """
    gputask("run", gputask.write(job), f"--set=to={name}")
    assert np.load(tmp_path / name.replace("{n}", "00000")) == 0
    assert "only {n} counts" in gputask("check", "job.yaml", "--set=to={i}.npy", status=65).stderr
