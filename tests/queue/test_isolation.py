"""Each job's worker and reservation, and gputask inside a command."""

import json
import os
import signal

import pytest
from lab import ENDLESS, FILL, Gate, eventually, is_gone, kill

SPIN = {"map": "for (;;) *(volatile int *)&x = 1;", "over": [1], "rw": "x"}
NAMED = {"x": {"shared": "x", "type": "i32", "shape": [3]}}


def filling(*sizes, named=False):
    """A job that fills buffers of so many MiB."""
    buffers = {f"b{i}": {"type": "u8", "shape": [size << 20]} for i, size in enumerate(sizes)}
    tasks = [{"call": "fill", "to": name, "value": 1} for name in buffers]
    return {"buffers": buffers | (NAMED if named else {}), "tasks": tasks}


def endless(job):
    return ENDLESS | {
        "buffers": ENDLESS["buffers"] | job["buffers"],
        "tasks": job["tasks"] + ENDLESS["tasks"],
    }


def working(me, count):
    """The clients, once so many have run a task."""

    def clients():
        rows = [row for row in me.json("status")["clients"] if row["tasks"]]
        return len(rows) == count and rows

    return eventually(clients)


@pytest.mark.parametrize("end", ["cancel", "crash"])
@pytest.mark.parametrize("is_command", [False, True])
def test_one_job_s_end_in_mid_kernel_spares_the_others(lab, end, is_command):
    lab.start(grace="100ms")
    me = lab.me
    other, client = me.submit(ENDLESS), me.start("run", "job.yaml")
    others = working(me, 2)
    name = me.write({"buffers": {"x": {"type": "i32"}}, "tasks": [SPIN]}, "spin.yaml")
    job = me.detach([lab.command, "run", name]) if is_command else int(me("submit", name).stdout)
    workers = {row["worker"] for row in others}
    (worker,) = eventually(lambda: {row["pid"] for row in me.json("status")["workers"]} - workers)
    eventually(
        lambda: any(row["busy"] and row["pid"] == worker for row in me.json("status")["workers"])
    )
    me("cancel", job) if end == "cancel" else kill(worker)
    me("wait", job, status=1)
    eventually(lambda: is_gone(worker))
    assert {row["worker"] for row in working(me, 2)} == workers
    assert me.state(other) == "RUNNING" and client.poll() is None


def test_no_client_takes_what_a_job_has_reserved(lab):
    lab.start(device_memory="64M")
    me = lab.me
    me.submit(ENDLESS, "--set", f"n={40 << 20}")
    working(me, 1)
    me("run", me.write(filling(30)), status=75)
    me("run", me.write(filling(20)))


def test_a_job_that_evicts_starts_beside_named_buffers(lab):
    lab.start("memory = 16M")
    me = lab.me
    me("run", me.write(FILL | {"buffers": NAMED}))
    assert me.json("wait", me.submit(filling(6, 6, 6)))["stats"]["evictions"] > 0


def test_a_command_reaches_the_private_daemon_that_runs_it(lab):
    me = lab.me
    lab.configure(idle_exit="1h")
    del lab.env["GPUTASK_SOCKET"]
    lab.env["GPUTASK_CONFIG"] = str(lab.folder / "config")
    daemon = me.json("status")["pid"]
    try:
        inner = me("exec", "--exclusive", lab.command, "status", "--json").stdout
        assert json.loads(inner)["pid"] == daemon
    finally:
        os.kill(daemon, signal.SIGTERM)
        eventually(lambda: is_gone(daemon))


def test_a_command_reaches_a_daemon_that_a_flag_named(lab, me):
    del lab.env["GPUTASK_SOCKET"]
    script = "sh", "-c", 'cd / && "$0" status --json', lab.command
    inner = me("exec", "--socket", "../socket", "--memory", "1M", *script).stdout
    assert json.loads(inner)["pid"] == lab.daemon.pid


def test_a_command_does_not_wait_for_its_own_memory(lab, me):
    for outer, inner in ("--exclusive", "--memory=1M"), ("--memory=600M", "--memory=600M"):
        words = "exec", outer, lab.command, "exec", inner, "true"
        assert "runs inside job" in me.refusal(*words, status=75)
    me("exec", "--memory=400M", lab.command, "exec", "--memory=400M", "true")


def test_a_command_does_not_wait_for_a_job_that_it_keeps_out(lab, me):
    script = "sh", "-c", '"$0" wait $("$0" submit job.yaml)', lab.command
    me.write(FILL)
    assert "runs inside job 1" in me.refusal("exec", "--exclusive", *script, status=75)
    me("wait", 2)
    assert "x = [7, 7, 7]" in me("exec", "--memory=1M", *script).stdout


@pytest.mark.parametrize("home", ["host", "host:1"])
def test_a_command_prefers_the_device_of_its_user_s_named_buffers(lab, home):
    lab.start(devices="host, host")
    me = lab.me
    me("run", me.write(FILL | {"buffers": NAMED}), "--device", home)
    me.write({"buffers": NAMED, "tasks": [], "print": "x"})
    assert "x = [7, 7, 7]" in me("exec", "--memory=8M", lab.command, "run", "job.yaml").stdout


# With a named buffer, the program is a client of the shared worker, like any that is not isolated.
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("flag", ["--exclusive", "--memory=60M"])
def test_a_program_gets_its_command_s_device_and_memory(lab, named, flag):
    lab.start(devices="host, host", device_memory="64M")
    me = lab.me
    # It is found though it has lost its parent and its variables.
    script = '(env -u GPUTASK_MEMORY setsid "$0" run --json job.yaml &) | cat'
    me.write(filling(50, named=named))
    report = me("exec", flag, "--device", "host:1", "sh", "-c", script, lab.command).stdout
    assert (json.loads(report)["state"], json.loads(report)["device"]) == ("COMPLETED", "host:1")


@pytest.mark.parametrize("named", [False, True])
def test_a_program_stays_within_its_command_s_reservation(lab, me, named):
    run = "exec", "--memory=8M", lab.command, "run", "--json"
    me("run", me.write(filling(12)))
    assert "larger --memory" in me(*run, me.write(filling(12, named=named)), status=75).stderr
    report = json.loads(me(*run, me.write(filling(5, 5, named=named))).stdout)
    assert report["stats"]["evictions"] > 0
    me("run", me.write(filling(12)))


@pytest.mark.parametrize("named", [False, True])
def test_an_exclusive_command_s_program_lets_nobody_in(lab, me, named):
    name = me.write(endless(filling(10, named=named)), "endless.yaml")
    me("exec", "--detach", "--exclusive", lab.command, "run", name)
    working(me, 1)
    assert me.json("status")["users"][0]["memory_charged"] == 1 << 30
    me("run", me.write(FILL), status=75)


def test_a_program_keeps_to_its_command_s_device_though_that_is_drained(lab):
    lab.start(devices="host, host")
    me, gate = lab.me, Gate(lab)
    script = f'{" ".join(gate.command)}; "$0" run job.yaml && "$0" run --device host job.yaml'
    me.write(FILL)
    job = me.detach(["sh", "-c", script, lab.command], "--device", "host:1")
    me.pid(job)
    me("drain", "--device", "host:1")
    gate.open()
    me("wait", job, status=69)
    log = me("logs", job).stdout
    assert "x = [7, 7, 7]" in log and "was given host:1 and not host" in log
