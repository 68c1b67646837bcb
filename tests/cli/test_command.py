"""The verbs and their flags."""

import json
import os
import pathlib
import pty
import re
import signal
import tempfile

import numpy as np
import pytest
from conftest import NASTY, Command, is_plain, serving, wait_for

FILL = "{buffers: {x: {type: i32}}, tasks: {call: fill, to: x, value: 7}, print: x}"
ENDLESS = """
    buffers: {x: {type: i32%s}}
    tasks: {map: "while (atomicAdd(&x, 0) == 0) {}", rw: x}
"""


def test_help_and_version(offline):
    overview = offline("--help").stdout
    for verb in ["run", "check", "buffers", "status"]:
        assert f"  {verb} " in overview
        assert offline(verb, "-h").stdout.startswith(f"Usage: gputask {verb} ")
    assert offline("help").stdout == overview
    assert offline("help", "run").stdout == offline("run", "--help").stdout
    assert "--timeout TIME" in offline("run", "--help").stdout
    assert re.fullmatch(r"gputask \d+\.\d+\.\d+\n", offline("--version").stdout)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "usage"),
        ("rnu", "did you mean 'run'?"),
        ("run", "usage: gputask run"),
        ("run a b", "usage: gputask run"),
        ("cancel --boxen", "did you mean '--socket'?"),
        ("run a --exectuor=graph", "did you mean '--executor'?"),
        ("run a --exe stream", "unknown flag '--exe'; did you mean '--executor'?"),
        ("run a --ex=stream", "did you mean '--executor'?"),
        ("run a --pri", "did you mean '--priority'?"),
        ("--iso run a", "did you mean '--isolated'?"),
        ("exec --mem=1M true", "did you mean '--memory'?"),
        ("run a -x", "unknown flag '-x'"),
        ("run a --executor fast", "auto, stream or graph"),
        ("run a --priority top", "low, normal or high"),
        ("run a --timeout soon", "500ms"),
        ("run a --timeout 0", "500ms"),
        ("run a --socket=", "needs a value"),
        ("run a --set", "needs a value"),
        ("run a --isolated=no", "takes no value"),
        ("status --isolated", "does not take --isolated"),
        ("buffers get x", "usage: gputask buffers"),
    ],
)
def test_usage(offline, line, cause):
    result = offline("--json", *line.split(), status=64)
    assert cause in result.stderr
    assert json.loads(result.stdout)["error"]["code"] == "usage"


def test_missing_job_and_missing_daemon(offline):
    assert "cannot read absent.yaml" in offline("run", "absent.yaml", status=66).stderr
    for words in [["run", offline.write(FILL)], ["status"], ["buffers"]]:
        assert "no-socket" in offline(*words, status=69).stderr


def test_missing_device(gputask):
    assert "cuda:63" in gputask.error(FILL, "--device=cuda:63", status=69)


def test_report(offline, daemon):
    report = offline.run(FILL, "--socket", daemon, "--device=host", "--priority=high", "--isolated")
    assert report.pop("seconds") > 0
    counters = {"edges", "joins", "graphs_built", "graphs_reused", "events_created", "evictions"}
    assert counters <= report.pop("stats").keys()
    assert report == {"state": "COMPLETED", "device": "host", "tasks": 1, "values": {"x": 7}}


def test_executor_reaches_the_daemon(gputask):
    job = ENDLESS % ", values: 1"
    assert gputask.run(job, "--executor=graph", "--isolated")["stats"]["graphs_built"] == 1
    assert gputask.run(job, "--executor=stream", "--isolated")["stats"]["graphs_built"] == 0


def test_results_alone_go_to_standard_output(gputask):
    result = gputask("run", gputask.write(FILL))
    assert result.stdout == "x = 7\n"
    assert re.fullmatch(r"COMPLETED: 1 task on host in [\d.]+ s\n", result.stderr)
    with open("/dev/full", "w") as full:
        assert "standard output" in gputask("run", "job.yaml", status=73, stdout=full).stderr


def test_progress_shows_on_a_terminal(gputask):
    job = """
        buffers: {x: {type: i64}}
        tasks: {repeat: 1e6, tasks: {repeat: 1e6, tasks: {map: "x += 1;", rw: x}}}
    """
    terminal, device = pty.openpty()
    process = gputask.start("run", gputask.write(job), "--isolated", stderr=device)
    os.close(device)
    seen = b""
    try:
        while not re.search(rb"Running on host for \d+ s: task [1-9]\d* of 10{12}\D", seen):
            seen += os.read(terminal, 100)
            assert len(seen) < 5000
    finally:
        process.send_signal(signal.SIGINT)
        gputask.finish(process, 130)
    with open(terminal, "rb", 0) as screen:
        while not seen.endswith(b"\r\x1b[Kgputask: interrupted\r\n"):
            seen += screen.read(100)


def status_of(gputask):
    return json.loads(gputask("status", "--json").stdout)


def busy_worker(gputask):
    return wait_for(lambda: [worker for worker in status_of(gputask)["workers"] if worker["busy"]])[
        0
    ]


@pytest.mark.parametrize(("buffer", "isolated"), [("", True), (", shared: spin", False)])
def test_timeout_isolates_unless_buffers_are_named(tmp_path, buffer, isolated):
    with serving() as socket:
        gputask = Command(tmp_path, socket)
        process = gputask.start("run", gputask.write(ENDLESS % buffer), "--json", "--timeout=1h")
        worker = busy_worker(gputask)
        os.kill(worker["pid"], signal.SIGKILL)
        assert json.loads(gputask.finish(process, 1).stdout)["state"] == "LOST"
    assert worker["isolated"] == isolated


def test_timeout_ends_a_kernel(gputask):
    gputask.run(ENDLESS % ", values: 1")
    result = gputask("run", gputask.write(ENDLESS % ""), "--timeout", "1.2", status=124)
    assert "Running" not in result.stderr


def test_status(gputask):
    gputask.run(FILL)
    status = status_of(gputask)
    assert [device["name"] for device in status["devices"]] == ["host"]
    assert status["workers"][0]["uid"] == os.getuid()
    table = gputask("status").stdout
    assert re.search(r"^Devices\nDEVICE .*TOTAL.*\nhost ", table, re.MULTILINE)
    assert re.search(r"^Workers\n *PID ", table, re.MULTILINE)


def test_private_daemon_says_that_it_has_no_gpu(offline):
    del offline.env["GPUTASK_SOCKET"]
    with tempfile.TemporaryDirectory() as runtime:
        offline.env |= {"XDG_RUNTIME_DIR": runtime, "CUDA_VISIBLE_DEVICES": ""}
        try:
            assert "no GPU" in offline("run", offline.write(FILL)).stderr
            assert "no GPU" not in offline("run", "job.yaml", "--device=host").stderr
        finally:
            os.kill(status_of(offline)["pid"], signal.SIGTERM)
            wait_for(lambda: not any(path.is_socket() for path in pathlib.Path(runtime).rglob("*")))


def test_named_buffers(gputask):
    def get():
        gputask("buffers", "get", "weights", "out.npy")
        return np.load(gputask.folder / "out.npy").tolist()

    job = """
        buffers: {w: {shared: weights%s}, sum: {like: w}}
        tasks:
          - {map: "sum[i] = w[i] += 1;", rw: w, write: sum}
        print: sum
    """
    np.save(gputask.folder / "w.npy", np.array([1, 2], "i4"))
    np.save(gputask.folder / "other.npy", np.zeros(3))
    assert "is valid" in gputask.check(job % "").stdout
    assert "weights" in gputask.error(job % "", status=66)
    assert gputask.values(job % ", from: w.npy") == {"sum": [2, 3]}
    assert gputask.values(job % ", from: w.npy") == {"sum": [3, 4]}
    assert gputask.values(job % "") == {"sum": [4, 5]}
    assert "job.yaml:1:11: buffer 'w'" in gputask.error(job % ", from: other.npy", status=65)
    assert "--isolated" in gputask.error(job % "", "--isolated", status=64)
    gputask("buffers", "put", "weights", "other.npy", status=65)
    assert get() == [4, 5]

    gputask("buffers", "put", "weights", "w.npy")
    assert get() == [1, 2]
    listed = json.loads(gputask("buffers", "--json").stdout)
    assert listed[0].pop("device").startswith(gputask.device)
    assert listed == [{"name": "weights", "type": "i32", "shape": [2], "bytes": 8}]
    gputask("buffers", "rm", "weights")
    assert gputask("buffers", "--json").stdout == "[]\n"
    gputask("buffers", "get", "weights", "out.npy", status=66)
    assert np.load(gputask.folder / "out.npy").tolist() == [1, 2]


@pytest.mark.parametrize("way_out", ["put", "rm"])
def test_a_named_buffer_whose_file_has_changed(gputask, way_out):
    job = "{buffers: {w: {shared: stale, %s}}, tasks: {map: 'w[i] += 1;', rw: w}, print: w}"
    np.save(gputask.folder / "old.npy", [1, 2])
    np.save(gputask.folder / "w.npy", [1, 2])
    assert gputask.values(job % "from: w.npy") == {"w": [2, 3]}
    np.save(gputask.folder / "w.npy", [10, 20])
    for contents in "from: w.npy", "type: i64, values: [10, 20]":
        error = gputask.error(job % contents, status=65)
        assert "gputask buffers put" in error
        assert "gputask buffers rm" in error
    assert gputask.values(job % "type: i64, values: [1, 2]") == {"w": [3, 4]}

    gputask("buffers", way_out, "stale", *["w.npy"] * (way_out == "put"))
    if way_out == "put":
        assert "other data" in gputask.error(job % "from: old.npy", status=65)
    assert gputask.values(job % "from: w.npy") == {"w": [11, 21]}
    assert gputask.values(job % "from: w.npy") == {"w": [12, 22]}
    gputask("buffers", "rm", "stale")


def test_buffer_names_stay_text(gputask):
    name = NASTY.encode() + b"\xff"
    np.save(gputask.folder / "x.npy", 1)
    gputask("buffers", "put", name, "x.npy")
    table, listed = gputask("buffers").stdout, gputask("buffers", "--json").stdout
    gputask("buffers", "rm", name)
    assert is_plain(table + listed + gputask("buffers", "rm", name, status=66).stderr)
    assert table.count("\n") == 2
    assert json.loads(listed)[0]["name"] == NASTY + "\\xff"


def test_names_in_a_job_stay_text(gputask):
    job = {
        "name": NASTY,
        "buffers": {NASTY: {"type": "f64", "values": [[1]]}},
        "tasks": [{"name": NASTY + "é" * 200, "call": "potrf", "a": NASTY}],
        "print": NASTY,
    }
    report = gputask.run(job)
    assert (report["name"], report["values"]) == (NASTY, {NASTY: [[1]]})
    printed = gputask("run", "job.yaml").stdout
    job["tasks"].insert(0, {"call": "fill", "to": NASTY, "value": -1})
    failed = gputask("run", gputask.write(job, NASTY), status=1).stderr
    refused = gputask.check(job | {NASTY: 1}, status=65).stderr
    for text in printed, failed, refused:
        assert 'a "quoted"\\x0aname\\x1b[31m' in text
        assert is_plain(text)
        assert text.count("\n") == 1


def test_file_name_stays_text_in_code(gputask):
    path = gputask.write(ENDLESS % ", values: 1", NASTY + "\\")
    assert "COMPLETED" in gputask("run", path).stderr
