"""submit, wait, show, jobs, cancel and --after."""

import json
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
from lab import ENDLESS, FILL, NASTY, eventually, is_gone

SCALE = """
name: scale
params: {a: 2.0, result: y.npy}
modules:
  filed: kernels/scale.cu
  inline: {source: "#include \\"one.h\\"\\n__global__ void inc(double *y) { y[0] += ONE; }"}
buffers:
  y: {from: ../data/y0.npy}
tasks:
  - {kernel: filed.scale, threads: 3, block: 3, args: [{f64: $a}, {rw: y}]}
  - {kernel: inline.inc, threads: 1, block: 1, args: [{rw: y}]}
  - repeat: 2
    tasks: [{call: save, from: y, to: "y-{n}.npy"}]
outputs: {y: $result}
print: [y]
"""


def test_a_job_runs_as_it_was_submitted(me):
    me.write(SCALE, "work/job.yaml")
    me.write("#define ONE 1", "work/one.h")
    me.write("#define AT threadIdx.x", "work/at.h")
    me.write('#include "../../at.h"', "work/kernels/more/index.h")
    source = '#include "more/index.h"\n__global__ void scale(double a, double *y) { y[AT] *= a; }'
    me.write(source, "work/kernels/scale.cu")
    (me.home / "data").mkdir()
    np.save(me.home / "data/y0.npy", [1.0, 2.0, 3.0])
    flags = ["work/job.yaml", "--set", "a=10", "--set", "result=out.npy", "--trace", "trace.json"]

    me("drain")
    assert me("submit", *flags).stdout == "1\n"
    shutil.rmtree(me.home / "work")
    np.save(me.home / "data/y0.npy", [0.0])
    me("resume")
    shown = me.reaches(1, "COMPLETED")
    assert (shown["name"], shown["memory"], shown["devices"]) == ("scale", 24, ["host"])
    assert not (me.home / "out.npy").exists()

    # All of the files, or none; and the result stays for another try.
    assert "work/y-00000.npy" in me.refusal("wait", 1, status=73)
    report = me.json("wait", 1, status=73)
    assert (report["id"], report["error"]["code"]) == (1, "cannot-write")
    assert not (me.home / "out.npy").exists()
    (me.home / "work").mkdir()
    result = me("wait", 1, cwd="/")
    assert result.stdout == "y = [11.0, 20.0, 30.0]\n"
    assert f"In {me.home}:\nWrote out.npy" in result.stderr
    for name in "out.npy", "work/y-00000.npy", "work/y-00001.npy":
        assert np.load(me.home / name).tolist() == [11, 20, 30]
    assert json.loads((me.home / "trace.json").read_text())["traceEvents"]


@pytest.mark.parametrize(
    "job, flags, status",
    [
        (FILL, ["--executor", "graph"], 0),
        (
            {
                "buffers": {"a": {"type": "f64", "shape": [1, 1]}},
                "tasks": [{"call": "potrf", "a": "a"}],
            },
            [],
            1,
        ),
        ({"buffers": {"x": {"type": "i32"}}, "tasks": [{"map": "x = y;", "rw": "x"}]}, [], 65),
        ({"buffers": {"x": {"shared": "absent"}}, "tasks": [], "print": "x"}, [], 66),
    ],
)
def test_wait_says_what_run_says(me, job, flags, status):
    queued = me.submit(job, *flags)
    ran, waited = (
        me.json("run", "job.yaml", *flags, status=status),
        me.json("wait", queued, status=status),
    )
    for report in ran, waited:
        report.pop("seconds", None)
        report.get("stats", {}).pop("events_created", None)
    assert waited == {"id": int(queued)} | ran
    shown = me.show(queued)
    assert (shown["state"], shown.get("error")) == (ran["state"], ran.get("error"))
    assert shown["exit_status"] == status


def test_a_job_may_come_from_a_pipe(me):
    process = me.start("submit", "/dev/stdin", "--json", stdin=subprocess.PIPE)
    queued = json.loads(me.finish(process, text=json.dumps(FILL)).stdout)["id"]
    assert me("wait", queued).stdout == "x = [7, 7, 7]\n"


def test_a_bad_job_is_not_queued(me):
    assert "job.yaml:1" in me.refusal("submit", me.write("task: []"), status=65)
    assert "job.yaml" in me.refusal("submit", me.write(""), status=65)
    assert "absent.yaml" in me.refusal("submit", "absent.yaml", status=66)
    me.refusal("submit", me.write(FILL | {"outputs": {"x": "absent/x.npy"}}), status=73)
    assert "cuda:7" in me.refusal("submit", me.write(FILL), "--device", "cuda:7", status=69)
    assert "no job 5" in me.refusal("submit", "job.yaml", "--after", 5, status=66)
    assert me.json("jobs") == []


@pytest.mark.parametrize(
    "words, message",
    [
        ("show 0", "not a job's id"),
        ("wait 1x", "not a job's id"),
        ("wait ,", "not a job's id"),
        ("logs 99999999999999999999", "not a job's id"),
        ("cancel", "takes ids"),
        ("cancel 1 --client 2", "takes ids"),
        ("forget", "--finished"),
        ("jobs --user no-such-user", "no user"),
        ("exec -- true", "--memory"),
        ("exec --memory lots -- true", "512M"),
        ("exec --memory 50% -- true", "512M"),
        ("exec --memory 1G --gpus 0 -- true", "number of GPUs"),
        (f"exec --memory 1G --name {'n' * 256} -- true", "255 bytes"),
    ],
)
def test_usage(lab, words, message):
    assert message in lab.me.refusal(*words.split(), status=64)


def test_wait_for_several(me):
    me("drain")
    first, second, third = (me.submit(FILL, "--set", f"v={v}") for v in (1, 2, 3))
    me("cancel", second)
    assert "no job 9" in me.refusal("wait", first, 9, status=66)
    me("resume")
    result = me("wait", f"{first}\n{second}", third, status=1)
    assert result.stdout == "x = [1, 1, 1]\nx = [3, 3, 3]\n"
    assert f"job {second}: cancelled by" in result.stderr


def test_each_line_of_wait_names_its_job(me):
    me("drain")
    jobs = [me.submit(FILL), me.submit(FILL), me.detach(["true"]), me.detach(["false"])]
    me("cancel", jobs[1])
    me("resume")
    lines = map(json.loads, me("wait", "--json", *jobs, status=1).stdout.splitlines())
    states = "COMPLETED", "CANCELLED", "COMPLETED", "FAILED"
    assert [(line["id"], line["state"]) for line in lines] == [
        *zip(map(int, jobs), states, strict=True)
    ]
    assert "id" not in me.json("wait", jobs[0], 99, status=66)


def test_after(me):
    gate = me.hold("1M")
    shared = {"x": {"shared": "passed", "type": "i32", "shape": [3]}}
    writer = me.submit(FILL | {"buffers": shared}, "--after", gate.id)
    reader = {"buffers": {"x": {"shared": "passed"}}, "tasks": [], "print": "x"}
    last = me.submit(reader, "--after", f"{gate.id},{writer}", "--after", writer)
    assert me.show(writer)["reason"] == f"waiting for job {gate.id}"
    gate.open()
    assert me.json("wait", last)["values"] == {"x": [7, 7, 7]}
    me("wait", me.submit(FILL, "--after", last))


def test_after_a_failure(me):
    gate = me.hold("1M")
    failing = me.detach(["false"], "--after", gate.id)
    second = me.submit(FILL, "--after", failing)
    third = me.detach(["touch", "ran"], "--after", second)
    gate.open()
    assert me.json("wait", third, status=1)["state"] == "CANCELLED"
    assert me.show(second)["reason"] == f"it waited for job {failing}, which ended as FAILED"
    assert me.state(me.submit(FILL, "--after", second)) == "CANCELLED"
    assert not (me.home / "ran").exists()


def test_cancel_a_running_job(me):
    queued = me.submit(ENDLESS)
    eventually(me.clients)
    waiter = me.start("wait", queued)
    me("cancel", queued)
    assert me.state(queued) == "CANCELLED"
    assert "cancelled by" in me.finish(waiter, 1).stderr
    assert "had ended" in me("cancel", queued).stderr
    eventually(lambda: not me.clients())


def test_interrupting_wait_leaves_the_job(me):
    gate = me.hold("1M")
    waiter = me.start("wait", me.detach(["echo", "hello"]), gate.id, "--json")
    assert "COMPLETED" in waiter.stdout.readline()
    waiter.send_signal(signal.SIGINT)
    report = json.loads(me.finish(waiter, 130).stdout)
    assert (report["state"], report["error"]["code"]) == ("FAILED", "interrupted")
    assert "id" not in report
    assert me.state(gate.id) == "RUNNING"


def test_cancel_a_client(me):
    client = me.start("run", me.write(ENDLESS), "--json")
    eventually(lambda: client.pid in me.clients())
    me("cancel", "--client", client.pid)
    assert json.loads(me.finish(client, 1).stdout)["state"] == "CANCELLED"
    eventually(lambda: not me.clients())
    assert "not a client" in me.refusal("cancel", "--client", client.pid, status=66)


def test_time_limits(lab):
    lab.start("time = 1s")
    jobs = lab.me.submit(ENDLESS, "--timeout", "200ms"), lab.me.hold("1M").id
    for job in jobs:
        assert lab.me.json("wait", job, status=124)["state"] == "TIMEOUT"
    assert "the time limit of 1 s" in lab.me.show(jobs[1])["reason"]


def test_a_timeout_past_the_time_limit_is_refused(lab):
    lab.start("time = 10m\nmemory = 64M\nrunning = 3")
    me, name = lab.me, lab.me.write(FILL)
    limits = me.json("status")["limits"]
    assert (limits["time"], limits["running"], limits["spool"]) == (600, 3, 20 << 30)
    assert "Your limits: time 600 s, memory 64 MiB on host," in me("status").stdout
    for verb, *words in ["run", name], ["submit", name], ["exec", "--memory=1M", "true"]:
        assert "time limit of 600 s" in me.refusal(verb, "--timeout=1h", *words, status=75)
    assert me.states() == {}

    me("run", name, "--timeout=10m")
    me("drain")
    job = me.submit(FILL, "--timeout=10m")
    lab.reload("time = 5m")
    me("resume")
    me("wait", job)


def test_a_cancelled_job_leaves_its_trace(me):
    job = me.submit(ENDLESS, "--trace", "trace.json")
    eventually(lambda: any(client["tasks"] for client in me.json("status")["clients"]))
    me("cancel", job)
    me("wait", job, status=1)
    assert "traceEvents" in json.loads((me.home / "trace.json").read_text())


def test_a_job_s_keys_and_times(me):
    job = me.submit()
    me("wait", job)
    (row,) = me.json("jobs")
    assert (row["id"], row["state"], row["reason"]) == (job, "COMPLETED", "")
    assert re.fullmatch(r"[-\d]{10}T[:\d]{8}[-+]\d\d:\d\d", row["submitted"])
    assert not re.search(r"\.\d{4}", me("show", "--json", job).stdout)


def test_names_stay_text(lab, me):
    me("drain")
    named = me.submit(FILL | {"name": NASTY})
    me.submit(FILL | {"name": "é" * 1000})
    command = me.detach(["./" + NASTY, "it's"], "--name", NASTY)
    assert me.show(named)["name"] == me.show(command)["name"] == NASTY
    assert me.show(command)["command"] == f"'./{NASTY}' 'it'\\''s'"
    assert me.json("jobs")[1]["name"] == "é" * 126 + "..."
    assert me.json("status")["queue"][0]["name"] == NASTY
    assert len(me("jobs").stdout.splitlines()) == 4
    me("resume")
    texts = [me("wait", command, status=127).stderr, lab.log()]
    for words in ["jobs"], ["show", named], ["show", command], ["logs", command], ["metrics"]:
        texts.append(me(*words).stdout)
    assert all(line.isprintable() for text in texts for line in text.split("\n"))


def test_cancelling_a_kernel_that_never_ends_spares_the_next_job(lab):
    lab.start("running = 1")
    me = lab.me
    spin = {"map": "for (;;) *(volatile int *)&x = 1;", "over": [1], "rw": "x"}
    stuck = me.submit({"buffers": {"x": {"type": "i32"}}, "tasks": [spin]})
    later = me.submit(ENDLESS)
    (client,) = eventually(lambda: [row for row in me.json("status")["clients"] if row["tasks"]])
    me("cancel", stuck)
    eventually(lambda: is_gone(client["worker"]))
    eventually(lambda: me.clients() or me.state(later) not in ("PENDING", "RUNNING"))
    assert me.state(later) == "RUNNING"
