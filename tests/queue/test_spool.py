"""The quota, retention, a full disk, and clients that misbehave."""

import os
import resource
import socket
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from lab import ENDLESS, FILL, Gate, as_root, eventually
from sessions import COMMIT, JOB, REFUSAL, SUBMIT, WATCH, field, frame, reply_to, session

COPY = {"buffers": {"x": {"from": "in.npy"}}, "tasks": [], "outputs": {"x": "out.npy"}}
WRITE = {key: FILL[key] for key in ("params", "buffers", "tasks")} | {"outputs": {"x": "out.npy"}}


def save_input(user, size):
    np.save(user.home / "in.npy", np.ones(size, np.uint8))


def test_quota(lab):
    lab.start("spool = 1M")
    me = lab.me
    save_input(me, 600_000)
    first = me.submit(COPY)
    me("wait", first)
    assert lab.files() == [f"{first}.log", f"{first}.result"]
    assert "spool limit is 1 MiB" in me.refusal("submit", "job.yaml", status=75)

    (me.home / "out.npy").unlink()
    large = me.submit(WRITE, "--set", "n=200000")
    assert "spool limit of 1 MiB" in me.refusal("wait", large, status=75)
    assert not (me.home / "out.npy").exists() and f"{large}.result" not in lab.files()

    gate = me.hold("1M")
    assert "not ended" in me.refusal("forget", first, gate.id, status=65)
    assert me.json("forget", "--finished") == {"forgotten": 2}
    assert lab.files() == [f"{gate.id}.log"]
    me("wait", me.submit(COPY))


def test_a_job_s_input_does_not_count_against_its_own_result(lab):
    """Or a job would fail only if it happened to be measured between its result and its end."""
    lab.start("spool = 1M")
    me = lab.me
    save_input(me, 600_000)
    buffers = ENDLESS["buffers"] | {"data": {"from": "in.npy"}}
    save = {"call": "save", "from": "data", "to": "out.npy"}
    job = me.submit(ENDLESS | {"buffers": buffers, "tasks": [save, *ENDLESS["tasks"]]})
    eventually(lambda: me.state(job) == "FAILED" or me.show(job)["spool_bytes"] > 1 << 20)
    assert me.state(job) == "RUNNING"
    me("cancel", job)


def test_a_log_past_the_quota_keeps_its_start_and_its_end(lab):
    lab.start("spool = 1M")
    me, gate = lab.me, Gate(lab)
    job = me.detach(["sh", "-c", f"seq 400000; {' '.join(gate.command)}; seq 400001 900000"])

    def is_shortened(last):
        parts = me("logs", job).stdout.split("\ngputask: a part of the log was dropped")
        return parts[-1].endswith(f"\n{last}\n") and len(parts) == 2 and parts

    eventually(lambda: is_shortened(400000))
    gate.open()
    me("wait", job)
    start, end = is_shortened(900000)
    whole = "".join(f"{n}\n" for n in range(1, 900001))
    end = end.partition("\n")[2]
    assert whole.startswith(start) and whole.endswith(end) and min(len(start), len(end)) > 30000
    assert me.show(job)["spool_bytes"] <= 1 << 20


def test_a_log_that_cannot_grow_says_so(me):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    job = int(me("exec", "--detach", "--memory=1M", "seq", 100000, preexec_fn=limit).stdout)
    me("wait", job)
    log = me("logs", job).stdout
    assert log.startswith("1\n2\n") and log.endswith("output was dropped here: File too large\n")


def test_one_job_past_the_quota_costs_the_others_nothing(lab):
    lab.start("spool = 1M")
    me, gate = lab.me, Gate(lab)
    me("wait", me.detach(["head", "-c", "2M", "/dev/zero"]))
    modest = me.detach(["sh", "-c", f"head -c 100000 /dev/zero; {' '.join(gate.command)}"])
    eventually(lambda: me.show(modest)["spool_bytes"] == 100_000)
    saving = {"repeat": 10**9, "tasks": [{"call": "save", "from": "x", "to": "x-{n}.npy"}]}
    me("wait", me.submit(FILL | {"tasks": [saving]}, "--set", "n=10000"), status=75)
    gate.open()
    me("wait", modest)
    assert len(me("logs", modest).stdout) == 100_000


def test_retention(lab, me):
    finished, gate = me.submit(), me.hold("1M")
    me("wait", finished)
    lab.reload(retention="100ms")
    eventually(lambda: lab.files() == [f"{gate.id}.log"])
    assert "retention" in me.refusal("wait", finished, status=66)
    gate.open()
    eventually(lambda: lab.files() == [])


def test_what_nobody_has_fetched_outlasts_retention(lab):
    lab.start(retention="1ms")
    me, gate = lab.me, Gate(lab)
    (me.home / "out").mkdir()
    result = me.submit(WRITE | {"outputs": {"x": "out/x.npy"}})
    (me.home / "out").rmdir()
    logged = me.detach(["sh", "-c", f"echo start; {' '.join(gate.command)}; echo end"])
    failed = me.detach(["false"])
    kept = {result: "COMPLETED", logged: "COMPLETED", failed: "FAILED"}

    def sweep():
        """A command in the foreground leaves nothing to fetch, and so is deleted."""
        job = int(me("exec", "--memory", "1M", "printenv", "GPUTASK_JOB_ID").stdout)
        eventually(lambda: job not in me.states())

    # None of these delivers all that the job has.
    eventually(lambda: me("logs", logged).stdout)
    gate.open()
    me("wait", logged)
    me("wait", result, status=73)
    me("logs", result)
    me.reaches(failed, "FAILED")
    sweep()
    lab.crash()
    lab.resume()
    sweep()
    assert me.states() == kept

    (me.home / "out").mkdir()
    me("wait", result)
    assert np.load(me.home / "out/x.npy").tolist() == [7, 7, 7]
    assert me("logs", logged).stdout == "start\nend\n"
    me("wait", failed, status=1)
    eventually(lambda: me.states() == {} and lab.files() == [])


@as_root
def test_an_administrator_s_look_fetches_nothing(lab):
    ann = lab.user(61001)
    lab.start(retention="1ms")
    job, other = ann.submit(), lab.me.submit()
    lab.me("wait", job, other)
    eventually(lambda: lab.me.states() == {})
    ann("wait", job)


def small_disk(lab, folder, size):
    folder.mkdir(exist_ok=True)
    if subprocess.run(["mount", "-ttmpfs", f"-osize={size},mode=755", "tmpfs", folder]).returncode:
        pytest.skip("nothing can be mounted here")
    lab.callback(subprocess.run, ["umount", "--lazy", folder], check=True)


def fill(folder):
    with suppress(OSError), open(folder / "filler", "ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    assert os.statvfs(folder).f_bavail == 0


@as_root
def test_a_full_disk_refuses_jobs_but_not_cancel(lab):
    small_disk(lab, lab.state, "8M")
    lab.start()
    me = lab.me
    me("drain")
    kept, cancelled = me.submit(), me.submit()
    save_input(me, 7 << 20)
    assert "is full" in me.refusal("submit", me.write(COPY), status=75)
    fill(lab.state)
    assert "is full" in me.refusal("submit", me.write(FILL), status=75)
    assert lab.files() == [f"{kept}.input", f"{cancelled}.input"]
    me("cancel", cancelled)
    assert not (lab.spool / "reserve").exists()

    # With the reserve gone too, nothing starts that is not on record.
    fill(lab.state)
    assert "full" in me.refusal("resume", status=75)
    assert lab.files() == [f"{kept}.input"]
    (lab.state / "filler").unlink()
    me("wait", kept)
    lab.crash()
    lab.resume()
    assert me.states() == {kept: "COMPLETED", cancelled: "CANCELLED"}
    assert (lab.spool / "reserve").exists()

    too_large = me.submit(WRITE, "--set", "n=4000000")
    assert "No space left" in me.refusal("wait", too_large, status=73)
    assert f"{too_large}.result" not in lab.files()


@as_root
@pytest.mark.parametrize("verb", ["cancel", "forget"])
@pytest.mark.parametrize(
    "count, size, step", [(3000, 1000, 1), (100, 40_000, 1), (3000, 1000, 4)], ids=str
)
def test_a_full_disk_takes_more_changes_than_the_reserve_holds(lab, verb, count, size, step):
    """Many records, large ones, and ones that each have a page of the database to rewrite."""
    small_disk(lab, lab.state, "24M")
    lab.start()
    me = lab.me
    me("drain")
    jobs = lab.multiply(me.submit(), count, field(999, bytes(size)))
    chosen = jobs[::step]
    if verb == "forget":
        me("cancel", *chosen)
    lab.stop()
    fill(lab.state)
    lab.resume()
    me(verb, *chosen)
    me("drain")
    lab.crash()
    lab.resume()
    expected = dict.fromkeys({1, *jobs} - {*chosen}, "PENDING")
    assert me.states() == expected | dict.fromkeys(chosen if verb == "cancel" else [], "CANCELLED")


@as_root
def test_a_full_disk_at_wait_leaves_no_half_file(lab, me):
    small_disk(lab, me.home, "1M")
    job = me.submit(WRITE, "--set", "n=100000")
    (me.home / "out.npy").write_text("older")
    fill(me.home)
    assert "No space left" in me.refusal("wait", job, status=73)
    assert sorted(os.listdir(me.home)) == ["filler", "job.yaml", "out.npy"]
    assert (me.home / "out.npy").read_text() == "older"
    (me.home / "filler").unlink()
    me("wait", job)
    assert np.load(me.home / "out.npy").sum() == 700_000


def test_links_fifos_and_scraps_in_the_spool(lab, me):
    me("drain")
    linked, piped, cut, overwriting = (me.submit() for _ in range(4))
    lab.stop()
    (lab.spool / f"{linked}.input").rename(lab.folder / "elsewhere")
    (lab.spool / f"{linked}.input").symlink_to(lab.folder / "elsewhere")
    (lab.spool / f"{piped}.input").unlink()
    os.mkfifo(lab.spool / f"{piped}.input")
    os.truncate(lab.spool / f"{cut}.input", 100)
    (lab.spool / f"{overwriting}.result").symlink_to(lab.folder / "victim")
    (lab.spool / "5.input").write_text("of a submission that was cut off")
    lab.resume()
    me("resume")
    assert "symbolic links" in me.refusal("wait", linked, status=69)
    assert "not a regular file" in me.refusal("wait", piped, status=69)
    assert "damaged" in me.refusal("wait", cut, status=65)
    assert "exists" in me.refusal("wait", overwriting, status=69)
    assert (lab.folder / "elsewhere").exists() and not (lab.folder / "victim").exists()
    me("wait", me.submit())


def test_a_spool_that_others_can_enter_is_not_used(lab, me):
    lab.spool.mkdir(parents=True)
    lab.spool.chmod(0o777)
    assert "can enter" in me.refusal("submit", me.write(FILL), status=69)


def test_bad_requests_leave_nothing(lab, me):
    me("drain")
    job = me.submit()
    descriptors = f"/proc/{lab.daemon.pid}/fd"
    with session(lab) as peer:
        before = len(os.listdir(descriptors)) - 1
        for request in (
            frame(99),
            frame(COMMIT),
            frame(SUBMIT),
            frame(SUBMIT, f7=65, f1=1),
            frame(SUBMIT, f7=1, f12=10, f99=1),
            frame(SUBMIT, f7=1, f12=2**64 - 1),
            struct.pack("<II", 2, WATCH) + b"\xff\xff",
        ):
            assert reply_to(peer, request) == REFUSAL
        assert reply_to(peer, frame(SUBMIT, f7=1, f12=10)) == JOB
        assert reply_to(peer, frame(COMMIT)) == REFUSAL
        assert me.states() == {job: "PENDING"}
    for request in struct.pack("<II", 1 << 30, SUBMIT), frame(WATCH, f1=job) * 2:
        with session(lab) as peer:
            assert reply_to(peer, request) is None
    eventually(lambda: lab.files() == [f"{job}.input"])
    eventually(lambda: len(os.listdir(descriptors)) <= before)


def test_a_submission_counts_from_its_start(lab):
    lab.start("jobs = 1")
    with session(lab) as peer:
        assert reply_to(peer, frame(SUBMIT, f7=1, f12=10)) == JOB
        assert "jobs limit" in lab.me.refusal("submit", lab.me.write(FILL), status=75)


def test_a_submission_does_not_outrun_a_failure_that_is_forgotten(lab, me):
    gate = me.hold("1M")
    with session(lab) as peer:
        assert reply_to(peer, frame(SUBMIT, f1=1, f7=1, f11=gate.id)) == JOB
        me("cancel", gate.id)
        me("forget", gate.id)
        assert reply_to(peer, frame(COMMIT)) == REFUSAL
    assert me.states() == {}


def test_a_descriptor_that_is_left_unread_keeps_its_connection_counted(lab, me):
    def connections():
        links = Path(f"/proc/{lab.daemon.pid}/fd").iterdir()
        return sum(link.is_socket() for link in links)

    with session(lab) as peer:
        before = connections()
        peer.sendall(frame(SUBMIT, f7=1, f12=10))
        eventually(lab.files)
        peer.shutdown(socket.SHUT_WR)
        eventually(lambda: not lab.files())
        assert connections() >= before
    eventually(lambda: connections() < before)


@as_root
def test_jobs_wait_for_a_disk_that_is_all_but_full(lab):
    small_disk(lab, lab.state, "8M")
    lab.start()
    me = lab.me
    me("drain")
    job = me.submit(WRITE, "--set", "n=100000")
    fill(lab.state)
    os.truncate(lab.state / "filler", (lab.state / "filler").stat().st_size - (400 << 10))
    me("resume")
    eventually(lambda: "is full" in me.show(job)["reason"])
    (lab.state / "filler").unlink()
    me("wait", job)
