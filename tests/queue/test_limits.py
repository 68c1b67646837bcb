"""Each limit of the queue, at its value and one past it."""

import resource
from contextlib import ExitStack

import pytest
from lab import FILL, eventually, varint
from sessions import COMMIT, JOB, SUBMIT, frame, reply_to, session

COMMAND = {"f1": 1, "f7": 1}


def enqueue(peer, **fields):
    """A command that holds its place, and then its memory, without ever starting."""
    return (
        reply_to(peer, frame(SUBMIT, **COMMAND | fields)) == JOB
        and reply_to(peer, frame(COMMIT)) == JOB
    )


def allow_files(lab, count):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if count > most:
        pytest.skip(f"it needs {count} open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    resource.prlimit(lab.daemon.pid, resource.RLIMIT_NOFILE, (count, count))


def test_ids(lab):
    lab.start("jobs = none")
    me = lab.me
    me("drain")
    ids = [first := me.submit(), *lab.multiply(first, 9999)]
    last = me.submit(FILL, "--after", ",".join(map(str, ids)))
    assert me.show(last)["after"] == ids
    for words in (
        ["submit", "job.yaml", "--after", ",".join(map(str, ids)), "--after", last],
        ["cancel", *ids, last],
    ):
        assert "limit of 10000 ids" in me.refusal(*words, status=64)
    assert me.json("cancel", *ids) == {"cancelled": 10000}
    assert me.state(last) == "CANCELLED"


def test_gpus(lab):
    lab.start(devices=",".join(["host"] * 65))
    me = lab.me
    job = me.detach(["true"], "--gpus", 64)
    me("wait", job)
    assert len(set(me.show(job)["devices"])) == 64
    assert "1 to 64" in me.refusal("exec", "--gpus=65", "--memory=1M", "true", status=64)


def test_a_name(me):
    name = "é" * 127 + "n"
    assert me.show(me.submit(FILL, "--name", name))["name"] == name
    assert "255 bytes" in me.refusal("submit", "job.yaml", "--name", name + "n", status=64)


@pytest.mark.parametrize("size", [4096, 4097])
def test_a_command_line(me, size):
    word = "w" * (size - len("echo "))
    job = me.detach(["echo", word])
    me("wait", job)
    assert me("logs", job).stdout == word + "\n"
    shown = me.show(job)["command"]
    assert shown == ("echo " + word if size == 4096 else "echo " + word[:4088] + "...")


@pytest.mark.parametrize("verb", [["submit", "job.yaml"], ["exec", "--memory=1M", "true"]])
def test_a_long_device_name_is_just_unknown(me, verb):
    me.write(FILL)
    assert "no device 'ddd" in me.refusal("--device", "d" * 300, *verb, status=69)


@pytest.mark.parametrize(
    "number, most, words",
    [
        (2, 255, "name is past the limit of 255 bytes"),
        (3, 4096, "command line is past the limit of 4096 bytes"),
        (4, 4096, "directory is past the limit of 4096 bytes"),
        (11, 10000, "--after is past the limit of 10000 ids"),
    ],
)
def test_the_daemon_does_not_rely_on_the_command(lab, me, number, most, words):
    with session(lab) as peer:
        assert enqueue(peer)
        assert enqueue(peer, **{f"f{number}": b"\1" * most})
        peer.sendall(frame(SUBMIT, **COMMAND, **{f"f{number}": b"\1" * (most + 1)}))
        assert words.encode() in peer.recv(4096)


def test_jobs_that_are_considered(lab, me):
    me.hold("600M")
    with session(lab) as peer:
        for _ in range(127):
            assert enqueue(peer, f6=500 << 20)
        me("exec", "--memory=1M", "true")
        assert enqueue(peer, f6=500 << 20)
    beyond = me.submit()
    assert me.show(beyond)["reason"] == "waiting for its turn"
    me("cancel", beyond - 1)
    me("wait", beyond)


def test_records(lab, me):
    me("exec", "--memory=1M", "false", status=1)
    after, count = varint(1) * 10000, 0
    with session(lab) as peer:
        while enqueue(peer, f11=after):
            count += 1
            assert count < 1000
    # An id takes a byte in the record, and 16 in memory.
    assert count == pytest.approx((64 << 20) / (17 * 10000), abs=4)
    words = "submit", me.write(FILL), "--after", ",".join(["1"] * 10000)
    assert "limit of 64 MiB" in me.refusal(*words, status=75)
    me("forget", "--finished")
    me.submit(FILL, "--after", ",".join([str(me.submit())] * 10000))


@pytest.mark.parametrize("files, most", [(256, 32), (16400, 2048)])
def test_connections(lab, me, files, most):
    allow_files(lab, files)
    with ExitStack() as peers:
        for _ in range(most):
            peers.enter_context(session(lab))
        assert f"limit of {most} connections" in me.refusal("jobs", status=75)
        me("run", me.write(FILL))
    eventually(lambda: me("jobs", status=None).returncode == 0)


def test_commands_that_wait(lab, me):
    allow_files(lab, 256)
    me("drain")
    with session(lab) as peer:
        for _ in range(16):
            assert enqueue(peer)
    assert "limit of 16 commands" in me.refusal("exec", "--memory=1M", "true", status=75)
    me.submit()


def test_running_jobs_in_the_status(lab):
    lab.start("running = none")
    with session(lab) as peer:
        for _ in range(1001):
            assert enqueue(peer)
    eventually(lambda: lab.me.json("status")["users"][0]["running"] == 1001)
    assert len(lab.me.json("status")["queue"]) == 1000


@pytest.mark.parametrize("size", [64 << 10, (64 << 10) + 1])
def test_a_log_past_the_quota(lab, size):
    lab.start("spool = 1K")
    job = lab.me.detach(["head", "-c", size, "/dev/zero"])
    lab.me("wait", job)
    assert (lab.me("logs", job).stdout == "\0" * size) == (size == 64 << 10)
