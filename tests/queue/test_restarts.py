"""What outlasts the daemon."""

import os
import resource
import shutil
import signal
from pathlib import Path

import pytest
from lab import DAEMON, ENDLESS, FILL, Gate, Lab, eventually, is_gone, kill, stat_of
from sessions import JOB, SUBMIT, frame, reply_to, session


def has_begun(command):
    """Whether a gate's command is past the point where it needs the daemon."""
    return Path(f"/proc/{command}/comm").read_text() == "flock\n"


@pytest.mark.parametrize("end", [Lab.crash, Lab.stop])
def test_job_files(lab, end):
    lab.start("running = 1", grace="100ms")
    me = lab.me
    finished = me.submit(FILL, "--set", "v=1")
    me("wait", finished)
    running = me.submit(ENDLESS)
    queued, dependent = me.submit(FILL), me.submit(FILL, "--after", running)
    (runner,) = eventually(me.clients)
    waiter = me.start("wait", finished, queued)
    assert waiter.stdout.readline() == "x = [1, 1, 1]\n"
    end(lab)
    me.finish(waiter, 69)
    eventually(lambda: is_gone(runner))

    lab.resume()
    assert me("wait", finished, queued).stdout == "x = [1, 1, 1]\nx = [7, 7, 7]\n"
    assert me.json("wait", running, status=1)["state"] == "LOST"
    assert me.state(dependent) == "CANCELLED"


@pytest.mark.parametrize("end", [Lab.crash, Lab.stop])
def test_commands_and_their_reservations(lab, me, end):
    holder, ender, waiter = me.hold("600M"), me.hold("1M"), me.hold("600M")
    me.pid(holder.id)
    ending = me.pid(ender.id)
    end(lab)
    ender.open()
    eventually(lambda: is_gone(ending))

    lab.resume()
    me("wait", ender.id)
    assert "waiting for memory" in me.show(waiter.id)["reason"]
    holder.open()
    waiter.open()
    me("wait", holder.id, waiter.id)


def test_a_command_that_has_ended_meanwhile_does_not_time_out(lab, me):
    gate = me.hold("1M")
    command = me.pid(gate.id)
    eventually(lambda: has_begun(command))
    lab.stop()
    gate.open()
    eventually(lambda: is_gone(command))
    lab.start("time = 1ms")
    assert me.json("wait", gate.id, status=None)["state"] == "COMPLETED"


def test_commands_are_lost_with_the_machine(lab, me):
    gate = me.hold("600M")
    command = me.pid(gate.id)
    lab.crash()
    kill(int(stat_of(command)[1]), command)
    lab.resume()
    shown = me.show(gate.id)
    assert (shown["state"], shown["command"]) == ("LOST", " ".join(gate.command))
    me("exec", "--exclusive", "true")


def test_commands_are_not_lost_while_the_daemon_is_out_of_descriptors(lab, me):
    def sleeps():
        status = Path(f"/proc/{lab.daemon.pid}/status").read_text()
        return int(status.partition("\nvoluntary_ctxt_switches:")[2].split()[0])

    running, waiting = me.hold("1G"), me.hold("1G")
    command = me.pid(running.id)
    eventually(lambda: has_begun(command))
    limits = resource.prlimit(lab.daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(lab.daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    # It now wakes only to look at the commands.
    before = sleeps()
    eventually(lambda: sleeps() >= before + 3)
    resource.prlimit(lab.daemon.pid, resource.RLIMIT_NOFILE, limits)
    assert me.states() == {running.id: "RUNNING", waiting.id: "PENDING"}


def test_a_process_id_from_another_boot_means_nothing(lab, me):
    running, waiting = me.hold("600M"), me.hold("600M")
    command = me.pid(running.id)
    lab.stop()
    with open("/proc/sys/kernel/random/boot_id", "rb") as file, lab.database() as database:
        boot = file.read(36)
        for job, record in database.execute("SELECT * FROM jobs").fetchall():
            row = record.replace(boot, b"0" * 36), job
            database.execute("UPDATE jobs SET record = ? WHERE id = ?", row)
    lab.resume()
    assert me.states() == {running.id: "LOST", waiting.id: "LOST"}
    me("cancel", running.id)
    assert not is_gone(command)


def test_ids_are_never_used_again(lab, me):
    first = me.submit()
    me("wait", first)
    me("forget", first)
    lab.crash()
    lab.resume()
    assert me.submit() == first + 1


@pytest.mark.parametrize(
    "damage, message",
    [
        ("PRAGMA user_version = 2", "schema version 2"),
        ("UPDATE jobs SET record = x'ff'", "job 1 in the queue's database is damaged"),
        ("DROP TABLE drained; CREATE TABLE drained AS SELECT NULL AS device", "a drained device"),
    ],
)
def test_a_store_that_cannot_be_read_is_left_alone(lab, me, damage, message):
    me("wait", me.submit())
    lab.stop()
    with lab.database() as database:
        database.executescript(damage)
    before = {path.name: path.read_bytes() for path in lab.spool.glob("[1q]*")}
    lab.resume()
    assert message in me.refusal("submit", "job.yaml", status=69)
    assert message in me.json("status")["queue_error"]
    client = me.start("run", me.write(ENDLESS))
    eventually(me.clients)
    me("cancel", "--client", client.pid)
    me.finish(client, 1)
    assert {path.name: path.read_bytes() for path in lab.spool.glob("[1q]*")} == before


def contents(lab):
    """Of the queue's folder, but for the index that SQLite makes anew from its log."""
    paths = (path for path in lab.spool.iterdir() if path.name != "queue.db-shm")
    return {path.name: hash(path.read_bytes()) for path in paths}


def assert_refused_and_left_alone(lab, message):
    before = contents(lab)
    lab.resume()
    assert message in lab.me.refusal("jobs", status=69)
    assert message in lab.me.refusal("submit", "job.yaml", status=69)
    lab.stop()
    assert contents(lab) == before


@pytest.mark.parametrize(
    "damage, message",
    [("PRAGMA user_version = 2", "version 2"), ("UPDATE jobs SET record = x'ff'", "damaged")],
)
def test_a_store_that_cannot_be_read_is_left_alone_after_a_crash(lab, me, damage, message):
    me("wait", me.submit())
    lab.crash()
    with lab.database() as database:
        database.execute(damage)
        # Closing it would move the log into the database.
        shutil.copytree(lab.spool, lab.folder / "copy")
    shutil.rmtree(lab.spool)
    (lab.folder / "copy").rename(lab.spool)
    assert {"queue.db-wal", "reserve"} <= contents(lab).keys()
    assert_refused_and_left_alone(lab, message)


@pytest.mark.parametrize("end", [Lab.crash, Lab.stop])
@pytest.mark.parametrize("size", [None, 0, 1])
def test_a_database_that_is_gone_or_empty_is_not_taken_for_new(lab, me, end, size):
    me("drain")
    me.submit()
    end(lab)
    if size is None:
        (lab.spool / "queue.db").unlink()
    else:
        os.truncate(lab.spool / "queue.db", size)
    assert_refused_and_left_alone(lab, "knows nothing of job 1")


@pytest.mark.parametrize("is_young", [True, False])
def test_a_database_without_its_log_costs_no_result(lab, me, is_young):
    if not is_young:
        me("wait", me.submit())
        lab.stop()
        lab.resume()
    job = me.submit()
    me("wait", job)
    lab.crash()
    (lab.spool / "queue.db-wal").rename(lab.folder / "wal")
    assert_refused_and_left_alone(lab, f"knows nothing of job {job}")
    (lab.folder / "wal").rename(lab.spool / "queue.db-wal")
    lab.resume()
    me("wait", job)


@pytest.mark.parametrize("begun", ["", "PRAGMA journal_mode = WAL"])
def test_crashes_during_the_first_submission(lab, begun):
    lab.spool.mkdir(mode=0o700, parents=True)
    with lab.database() as database:
        database.execute(begun)
    lab.start()
    with session(lab) as peer:
        assert reply_to(peer, frame(SUBMIT, f7=1, f12=10)) == JOB
        lab.crash()
    assert lab.files() == ["1.input"]
    lab.resume()
    lab.me("wait", lab.me.submit())


@pytest.mark.parametrize(
    "failing, forgotten",
    [
        (["INSERT ON jobs WHEN new.id = 150"], None),
        (["INSERT ON jobs WHEN new.id = 150"], 1),
        (["INSERT ON jobs", "DELETE ON jobs WHEN old.id = 150"], "--finished"),
    ],
)
def test_changes_that_are_stored_in_part_leave_a_sound_queue(lab, me, failing, forgotten):
    me("drain")
    first = me.submit()
    lab.multiply(me.submit(FILL, "--after", first), 300)
    lab.stop()
    with lab.database() as database:
        for i, event in enumerate(failing):
            database.execute(
                f"CREATE TRIGGER t{i} BEFORE {event} BEGIN SELECT RAISE(FAIL, ''); END"
            )
    lab.resume()
    me("cancel", "--user", os.geteuid(), status=69)
    if forgotten:
        me("forget", forgotten, status=69)
    lab.crash()
    lab.resume()
    states = me.states()
    assert set(states.values()) == {states.get(first, "CANCELLED")}


def test_the_database_needs_no_shared_memory(lab, me):
    """Which a network file system cannot give."""
    me("wait", me.submit())
    assert "queue.db" not in Path(f"/proc/{lab.daemon.pid}/maps").read_text()
    assert not (lab.spool / "queue.db-shm").exists()


def test_two_daemons_do_not_share_a_queue(lab, me):
    me.submit()
    with Lab() as other:
        other.state = lab.state
        other.start()
        assert "another daemon" in other.me.refusal("jobs", status=69)


def test_the_private_daemon_stays_for_its_jobs_and_keeps_them(lab):
    me, gate = lab.me, Gate(lab)
    lab.configure(idle_exit="50ms")
    del lab.env["GPUTASK_SOCKET"]
    lab.env["GPUTASK_CONFIG"] = str(lab.folder / "config")
    assert me.json("jobs") == [] and not lab.state.exists()

    first = me.detach(["sh", "-c", f"sleep 0.5; touch slept; {' '.join(gate.command)}"])
    second = me.submit(FILL, "--after", first)
    daemon = me.json("status")["pid"]
    try:
        eventually((me.home / "slept").exists)
        assert not is_gone(daemon)
        gate.open()
        eventually(lambda: is_gone(daemon))
    finally:
        if not is_gone(daemon):
            os.kill(daemon, signal.SIGTERM)

    shutil.rmtree(lab.folder / "gputask")
    result = me("wait", second)
    assert result.stdout == "x = [7, 7, 7]\n" and "no GPU" in result.stderr
    daemon = me.json("status")["pid"]
    eventually(lambda: is_gone(daemon))


def test_a_stop_loses_no_job_that_has_not_begun(lab):
    slow = lab.folder / "slow-runner"
    gate = Gate(lab)
    slow.write_text(f'#!/bin/sh\n{" ".join(gate.command)}\nexec "{lab.command}" "$@"\n')
    slow.chmod(0o755)
    lab.env["GPUTASK_RUNNER"] = str(slow)
    lab.start(grace="100ms")
    job = lab.me.submit()
    eventually(lambda: f"{job}.log" in lab.files())
    lab.stop()
    gate.open()
    lab.resume()
    assert lab.me("wait", job).stdout == "x = [7, 7, 7]\n"


def test_jobs_wait_while_their_runner_is_missing(lab):
    runner = lab.folder / "runner"
    runner.symlink_to(lab.command)
    lab.env["GPUTASK_RUNNER"] = str(runner)
    lab.start()
    me = lab.me
    me("drain")
    job = me.submit()
    runner.unlink()
    assert "cannot run" in me.refusal("submit", "job.yaml", status=69)
    me("resume")
    eventually(lambda: "cannot run" in me.show(job)["reason"])
    runner.symlink_to(lab.command)
    me("wait", job)


def test_the_keeper_from_an_old_queue_ends_nothing_in_a_new_one(lab, me):
    gate = Gate(lab)
    old = me.start("exec", "--memory", "1M", *gate.command)
    eventually(me.states)
    me.pid(1)
    lab.stop()
    lab.spool.rename(lab.folder / "old")
    lab.resume()
    me.pid(me.hold("1M").id)
    gate.open()
    assert "another command" in me.finish(old).stderr
    assert me.states() == {1: "RUNNING"}


def test_the_keeper_from_an_old_queue_starts_nothing_in_a_new_one(lab, me):
    def suspended(word):
        me("drain")
        keeper = me.start("exec", "--memory", "1M", "echo", word)
        eventually(me.states)
        keeper.send_signal(signal.SIGSTOP)
        eventually(lambda: stat_of(keeper.pid)[0] == "T")
        return keeper

    old = suspended("old")
    lab.stop()
    lab.spool.rename(lab.folder / "old")
    lab.resume()
    new = suspended("new")
    me("resume")
    me.reaches(1, "RUNNING")
    old.send_signal(signal.SIGCONT)
    assert me.finish(old, None).stdout == ""
    new.send_signal(signal.SIGCONT)
    assert me.finish(new).stdout == "new\n"


@pytest.mark.parametrize("depth", [1, 120])
def test_a_daemon_with_a_relative_socket(lab, depth):
    folder = lab.folder / ("d" * depth)
    folder.mkdir()
    lab.configure()
    flags = "--socket", "socket", "--config", lab.folder / "config"
    lab.spawn([DAEMON, *flags], cwd=folder, env=lab.env)
    eventually((folder / "socket").exists)
    job = lab.me.home / lab.me.write(FILL)
    lab.me("submit", "--socket", "socket", job, cwd=folder)
    lab.me("wait", "--socket", "socket", 1, cwd=folder)
