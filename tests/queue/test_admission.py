"""Memory, devices, limits, backfill and drain, for one user."""

import pytest
from lab import ENDLESS, FILL, eventually


def test_a_job_that_can_never_fit_is_refused(lab):
    lab.start("memory = 512M")
    refusal = lab.me.refusal("exec", "--detach", "--memory", "513M", "true", status=75)
    assert "513 MiB" in refusal and "512 MiB" in refusal
    assert "whole device" in lab.me.refusal("exec", "--exclusive", "true", status=75)
    assert "2 devices" in lab.me.refusal("exec", "--memory=1M", "--gpus=2", "true", status=75)
    assert lab.me.json("jobs") == [] and lab.files() == []


def test_a_job_file_asks_for_its_buffers_or_the_whole_quota(lab):
    lab.start("memory = 64M")
    me = lab.me
    gate = me.hold("40M")
    buffers = {name: {"type": "u8", "shape": [24 << 20]} for name in "abcd"}
    tasks = [{"call": "fill", "to": name, "value": 1} for name in buffers]
    large = me.submit({"buffers": buffers, "tasks": tasks})
    me("wait", me.submit(FILL))
    assert "waiting for memory" in me.show(large)["reason"]
    gate.open()
    assert me.json("wait", large)["stats"]["evictions"] > 0
    assert me.show(large)["memory"] == 64 << 20


@pytest.mark.parametrize("flags", [[], ["--exclusive"]])
def test_smaller_jobs_pass_but_starve_nobody(me, flags):
    small = me.hold("400M")
    large = me.hold("800M", *flags)
    passes = 0
    # They overlap, so the memory is never free by itself.
    while me.state((later := me.hold("400M")).id) == "RUNNING":
        small.open()
        me("wait", small.id)
        small, passes = later, passes + 1
        assert passes <= 8
    assert passes == 8
    assert f"kept for job {large.id}" in me.show(later.id)["reason"]
    # What it will not need can still be used.
    assert me.state(me.hold("100M").id) == ("PENDING" if flags else "RUNNING")
    small.open()
    me.reaches(large.id, "RUNNING")
    large.open()
    me.reaches(later.id, "RUNNING")


def test_a_job_on_several_devices_passes_those_that_wait_for_any(lab):
    lab.start(devices="host, host")
    me = lab.me
    me.hold("500M", "--device", "host:1")
    large = me.hold("1G", "--device", "host:1")
    for _ in range(8):
        me("exec", "--gpus", 2, "--memory", "1M", "true")
    assert f"kept for job {large.id}" in me.show(me.hold("1M", "--gpus", 2).id)["reason"]


def test_a_job_that_waits_for_a_client_holds_up_nobody(me):
    me.write({"buffers": {"x": {"shared": "kept", "type": "u8", "shape": [1]}}, "tasks": []})
    me("run", "job.yaml")
    whole = me.hold("1M", "--exclusive")
    for _ in range(10):
        me("exec", "--memory", "400M", "true")
    assert "named buffers" in me.show(whole.id)["reason"]
    # The idle worker then makes way, long before its idle-exit.
    me("buffers", "rm", "kept")
    me.reaches(whole.id, "RUNNING")
    me("run", me.write(FILL), status=75)


def test_each_job_is_listed_with_its_own_reason(me):
    gate = me.hold("600M")
    for memory, *flags in ["500M"], ["500M"], ["700M"], ["700M", "--after", gate.id], ["700M"]:
        me.hold(memory, *flags)
    rows = me.json("jobs")
    assert [row["reason"] for row in rows] == [me.show(row["id"])["reason"] for row in rows]
    assert len({row["reason"] for row in rows}) == 4


def test_limits_on_the_number_of_jobs(lab):
    lab.start("running = 1\njobs = 2")
    me = lab.me
    gate = me.hold("1M")
    queued = me.submit(), me.submit()
    assert "jobs limit is 2" in me.refusal("submit", "job.yaml", status=75)
    assert "running limit of 1" in me.show(queued[0])["reason"]
    lab.reload("running = 2")
    me("wait", *queued)
    assert me.state(gate.id) == "RUNNING"


def test_several_devices(lab):
    lab.start(devices="host, host")
    me = lab.me
    gates = me.hold("1M"), me.hold("1M")
    assert [me.show(gate.id)["devices"] for gate in gates] == [["host"], ["host:1"]]
    both = me.detach(["true"], "--gpus", 2, memory="1G")
    gates[0].open()
    me("wait", gates[0].id)
    assert me.state(both) == "PENDING"

    # A job goes to its named buffers, though the other device is free.
    named = FILL | {"buffers": {"x": {"shared": "x", "type": "i32", "shape": [3]}}}
    me("run", me.write(named), "--device", "host:1")
    assert me.json("wait", me.submit(named))["device"] == "host:1"
    assert me.json("wait", me.submit(FILL))["device"] == "host"
    me("buffers", "rm", "x")
    gates[1].open()
    me("wait", both)
    assert sorted(me.show(both)["devices"]) == ["host", "host:1"]


def test_drain_lets_work_finish_and_lasts(lab, me):
    gate = me.hold("1M")
    assert me.json("drain") == {"drained": True, "in_use": 1}
    waiter = me.start("drain", "--wait")
    queued = me.submit()
    assert "drain" in me.refusal("run", "job.yaml", status=75)
    assert waiter.poll() is None
    gate.open()
    me.finish(waiter)
    lab.crash()
    lab.resume()
    assert me.show(queued)["reason"] == "host is drained"
    assert me.json("status")["devices"][0]["drained"]
    me("resume")
    me("wait", queued)


def test_a_device_drained_by_name_outlasts_a_drain_of_all(lab):
    lab.start(devices="host, host")
    me = lab.me

    def drained():
        return [device["drained"] for device in me.json("status")["devices"]]

    me("drain", "--device", "host:1")
    me("drain")
    lab.crash()
    lab.resume()
    me("drain", "--wait")
    result = me("resume", "--json")
    assert (
        "host:1 stays drained" in result.stderr and '"still_drained": ["host:1"]' in result.stdout
    )
    assert drained() == [False, True]
    me("drain")
    assert "host stays drained" in me("resume", "--device", "host:1").stderr
    assert drained() == [True, False]
    me("resume")
    me("drain", "--device", "host:1")
    assert me("resume").stderr == "Resumed\n" and drained() == [False, False]


def test_a_drain_names_what_it_waits_for(me):
    me("run", me.write(FILL | {"buffers": {"x": {"shared": "weights", "type": "i32"}}}))
    gate, client = me.hold("1M"), me.start("run", me.write(ENDLESS))
    eventually(lambda: client.pid in me.clients())
    waiter = me.start("drain", "--wait")
    user = me.show(gate.id)["user"]
    for what in f"job {gate.id}", "the named buffer 'weights'", f"client {client.pid}":
        assert waiter.stderr.readline() == f"Waiting for {what} of {user} on host\n"
    me("drain", "--force")
    me.finish(waiter)


def test_an_absent_device_stays_drained(lab):
    lab.start(devices="host, host")
    lab.me("drain")
    lab.stop()
    lab.start(devices="host")
    lab.me("resume", "--device", "host")
    lab.stop()
    lab.start(devices="host, host")
    assert [device["drained"] for device in lab.me.json("status")["devices"]] == [False, True]


def test_named_buffers_can_be_taken_off_a_drained_device(me):
    me("run", me.write(FILL | {"buffers": {"x": {"shared": "x", "type": "i32", "shape": [3]}}}))
    assert me.json("drain")["in_use"] == 1
    waiter = me.start("drain", "--wait")
    me("buffers", "get", "x", "x.npy")
    me.refusal("buffers", "put", "x", "x.npy", status=75)
    me.refusal("run", "job.yaml", status=75)
    assert [row["name"] for row in me.json("buffers")] == ["x"]
    me("buffers", "rm", "x")
    me.finish(waiter)
    assert me.json("buffers") == me.json("buffers", "--device", "host") == []
    me.refusal("buffers", "rm", "x", status=66)
    assert me.json("status")["workers"] == []


def sharing(name, value=7):
    buffers = {"x": {"shared": name, "type": "i32", "shape": [3]}}
    return FILL | {"buffers": buffers, "params": {"v": value}}


def test_a_refusal_says_that_named_buffers_chose_the_drained_device(lab):
    lab.start(devices="host, host:1")
    me = lab.me
    me("run", me.write(sharing("x")), "--device", "host:1")
    me("drain", "--device", "host:1")
    refusal = me.refusal("run", me.write(FILL), status=75)
    assert "host:1 is drained" in refusal and "because your named buffers are there" in refusal
    assert "because" not in me.refusal("run", "job.yaml", "--device", "host:1", status=75)
    assert "needs the named buffers there" in me.show(me.submit(sharing("x")))["reason"]
    me("buffers", "get", "x", "x.npy")
    me("buffers", "rm", "x")
    me("buffers", "put", "x", "x.npy")
    assert [row["device"] for row in me.json("buffers")] == ["host"]


def test_named_buffers_are_found_on_every_device(lab):
    def listed(*flags):
        return sorted(f"{row['device']} {row['name']}" for row in me.json("buffers", *flags))

    lab.start(devices="host, host, host")
    me = lab.me
    for device, name in ("host", "a"), ("host:1", "b"), ("host:1", "c"), ("host:2", "c"):
        me("run", me.write(sharing(name)), "--device", device)
    assert listed() == ["host a", "host:1 b", "host:1 c", "host:2 c"]
    assert listed("--device", "host:0") == ["host a"]
    assert me("buffers").stdout.split()[:2] == ["DEVICE", "NAME"]
    assert "serves host, host:1" in me.refusal("buffers", "--device", "host:3", status=69)
    inside = me("exec", "--memory=8M", "--device=host", lab.command, "buffers", "--json")
    assert inside.stdout.count('"name"') == 4

    assert "--device" in me.refusal("buffers", "rm", "c", status=64)
    assert "'b' on host" in me.refusal("buffers", "rm", "b", "--device", "host", status=66)
    me("buffers", "get", "b", "b.npy")
    me("buffers", "rm", "b")
    me("buffers", "rm", "c", "--device", "host:2")
    lab.stop()
    lab.start(devices="host, host, host")
    assert listed() == ["host a", "host:1 c"]


@pytest.mark.parametrize(
    ("devices", "names"),
    [
        ("host:1", ["host:1"]),
        ("host:1, host, host", ["host:1", "host", "host:2"]),
        ("host, host:0, host, host:1", ["host", "host:1"]),
    ],
)
def test_host_devices_may_be_listed_by_their_names(lab, devices, names):
    lab.start(devices=devices)
    assert [device["name"] for device in lab.me.json("status")["devices"]] == names
    assert lab.me.json("run", lab.me.write(FILL), "--device", "host:1")["device"] == "host:1"


def test_drain_by_force_spares_other_devices(lab):
    lab.start(devices="host, host")
    me = lab.me
    spared, command = me.hold("1M"), me.hold("1M")
    job = me.submit(ENDLESS, "--device", "host:1")
    client = me.start("run", "job.yaml", "--device", "host:1")
    eventually(lambda: len(me.clients()) == 2)
    me("drain", "--device", "host:1", "--force", "--wait")
    assert me.json("status")["workers"] == []
    assert me.states() == {spared.id: "RUNNING", command.id: "CANCELLED", job: "CANCELLED"}
    assert "by force" in me.finish(client, 1).stderr
    assert me.json("wait", me.submit())["device"] == "host"


def test_a_task_that_can_never_fit_is_refused(lab):
    lab.start("memory = 4M")
    buffers = {name: {"type": "u8", "shape": [3 << 20]} for name in "ab"}
    copy = {"call": "copy", "from": "a", "to": "b"}
    lab.me.write({"buffers": buffers, "tasks": [{"repeat": 2, "tasks": [copy]}]})
    assert "tasks take 6 MiB" in lab.me.refusal("submit", "job.yaml", status=75)
    never = {"repeat": 0, "tasks": [{"repeat": 2, "tasks": [copy]}, copy]}
    lab.me("wait", lab.me.submit({"buffers": buffers, "tasks": [never, copy | {"to": "a"}]}))
