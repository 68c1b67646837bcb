"""status, metrics and doctor: on a real daemon, and on a mock of a busy server with a GPU."""

import contextlib
import copy
import fcntl
import json
import os
import pathlib
import pty
import re
import shutil
import signal
import socketserver
import struct
import subprocess
import tempfile
import termios
import threading

import pytest
from conftest import NASTY, Command, is_plain, serving, wait_for

G = 1 << 30
REPLY_STATUS = 3
SHOWN = 'a "quoted"\\x0aname\\x1b[31m\\xc2\\x9b'
KEEP = "{buffers: {w: {shared: kept, type: u8, shape: 4096}}, tasks: {map: 'w[i] = 1;', write: w}}"


def rows(keys, *values):
    return [dict(zip(keys.split(), row, strict=True)) for row in values]


SERVER = {
    "version": "0.0.1",
    "pid": 700,
    "nvml_error": None,
    "devices": rows(
        "name model uuid memory_total memory_outside utilization drained",
        ("cuda:0", NASTY, "GPU-1", 80 * G, 50 * G, 97, True),
        ("cuda:1", "H100", "GPU-2", 80 * G + 1, 0, None, True),
    ),
    "users": rows(
        "uid user memory_charged device_seconds limits devices running pending",
        (1, "ann", G, 2.5, {}, [], 1, 0),
        (2, NASTY, 9 * G, 7300, {"memory": {"cuda:0": 40 * G}}, [{"name": "cuda:0"}], None, None),
        (3, "cy", None, None, {}, [], 0, 40),
    ),
    "workers": rows(
        "pid user responding holds", (800, "ann", False, [{"pid": 900, "buffer": NASTY}])
    ),
    "clients": rows("pid worker tasks", *((900 + i, 800, i) for i in range(30))),
    "processes": rows(
        "pid memory_used reservation command",
        (51, 3 * G, 50, NASTY),
        (52, 4 * G, 50, None),
        (60, 43 * G, None, None),
    ),
    "queue": rows(
        "id state devices memory memory_used name reason",
        (7, "RUNNING", ["cuda:0", "cuda:1"], 2 * G, 7 * G, NASTY, None),
        (8, "PENDING", [], 60 * G, None, None, "waits for memory"),
    ),
}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Reply(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(4096)
        text = json.dumps(self.server.status).encode()
        payload = b"\x0a" + varint(len(text)) + text
        self.request.sendall(struct.pack("<II", len(payload), REPLY_STATUS) + payload)


@pytest.fixture
def mocked(tmp_path):
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "socket")
        with socketserver.UnixStreamServer(str(path), Reply) as server:
            command = Command(tmp_path, path)
            command.status = server.status = copy.deepcopy(SERVER)
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            yield command
            server.shutdown()


def tables(text):
    """Each table by its title, as a list of rows."""
    assert is_plain(text)
    found = {}
    for part in text.split("\n\n")[1:]:
        title, *lines = part.splitlines()
        headings, *cells = (re.split("  +", line.strip()) for line in lines)
        found[title] = [dict(zip(headings, row, strict=False)) for row in cells]
    return found


def columns(table, headings):
    return [tuple(row.get(heading) for heading in headings.split()) for row in table]


def test_status_does_not_know_what_a_command_uses_of_the_cpu(mocked):
    mocked.status["queue"][0] |= {"devices": ["host:1"], "memory_used": 0}
    assert tables(mocked("status").stdout)["Queue"][0]["USES"] == "-"


def test_status_of_a_busy_server(mocked):
    text = mocked("status").stdout
    shown = tables(text)
    assert text.startswith("gputaskd 0.0.1, pid 700; jobs: 1 running, 40 pending\n")
    assert columns(shown["Devices"], "STATE BUSY OUTSIDE MODEL") == [
        ("drained", "97%", "50 GiB", SHOWN),
        ("drained", "-", "0 B", "H100"),
    ]
    assert columns(shown["Users"], "USER CHARGED TIME PENDING") == [
        (SHOWN, "9 GiB", "2h01m", "-"),
        ("ann", "1 GiB", "2.5s", "0"),
        ("cy", "-", "-", "40"),
    ]
    assert columns(shown["Workers"], "STATE") == [("not responding",)]
    assert columns(shown["Clients"], "PID HOLDS")[:2] == [("900", SHOWN), ("929", "-")]
    assert "and 10 more" in text
    assert columns(shown["Queue"], "DEVICES MEMORY USES NAME REASON") == [
        ("cuda:0, cuda:1", "2 GiB", "7 GiB", SHOWN, "-"),
        ("-", "60 GiB", "-", "-", "waits for memory"),
    ]
    assert shown["Other processes on the GPUs"][0]["PID"] == "60"

    as_json = mocked("status", "--json").stdout
    assert is_plain(as_json)
    assert json.loads(as_json)["queue"] == SERVER["queue"]


def test_use_that_is_unknown_is_not_shown_as_zero(mocked):
    mocked.status |= {"nvml_error": "no library", "processes": []}
    assert tables(mocked("status").stdout)["Queue"][0]["USES"] == "-"


@pytest.mark.parametrize("verb", ["status", "metrics", "doctor"])
def test_a_daemon_that_tells_less(mocked, verb):
    mocked.status.clear()
    mocked.status["users"] = [{}]
    assert "gputask" in mocked(verb).stdout


@contextlib.contextmanager
def watching(gputask, *flags, **options):
    process = gputask.start("status", "--watch", *flags, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        gputask.finish(process, 130)


def test_watch_follows_changes_and_outlasts_the_daemon(tmp_path):
    with contextlib.ExitStack() as outer:
        with serving() as socket:
            gputask = Command(tmp_path, socket)
            lines = outer.enter_context(watching(gputask, "--json")).stdout
            assert json.loads(lines.readline())["workers"] == []
            gputask.run(KEEP)
            wait_for(lambda: json.loads(lines.readline())["workers"])
        wait_for(lambda: "error" in json.loads(lines.readline()))
    gputask("status", "--watch", status=69)


def test_watch_keeps_within_a_terminal(mocked):
    terminal, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 10, 80, 0, 0))
    with open(terminal, "rb", 0) as screen, watching(mocked, stdout=device):
        os.close(device)
        seen = b""
        while seen.count(b"\x1b[H") < 2:
            seen += screen.read(4096)
    frame = seen.split(b"\x1b[H")[1]
    assert frame.count(b"\n") == 9
    assert b"cuda:1" in frame


def samples(text):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=text.encode(), capture_output=True
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, b"")
    assert is_plain(text)
    pairs = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs)
    return {series.removeprefix("gputask_"): float(value) for series, value in pairs}


def test_metrics_of_a_busy_server(mocked):
    found = samples(mocked("metrics").stdout)
    assert found['device_memory_bytes{device="cuda:1"}'] == 80 * G + 1
    assert found['device_utilization_ratio{device="cuda:0"}'] == 0.97
    assert 'device_utilization_ratio{device="cuda:1"}' not in found
    assert found['device_drained{device="cuda:0"}'] == 1
    assert found['user_jobs_pending{user="cy",uid="3"}'] == 40
    labels = f'user={json.dumps(SHOWN)},uid="2",device="cuda:0"'
    assert found[f"user_memory_limit_bytes{{{labels}}}"] == 40 * G
    assert (found["workers"], found["queue_broken"]) == (1, 0)


def test_real_usage_reaches_status_and_metrics(tmp_path):
    with serving("[limits]\nmemory = 1G\n") as socket:
        gputask = Command(tmp_path, socket)
        gputask.run(KEEP)
        shown = tables(gputask("status").stdout)
        assert gputask("metrics", "-o", "gputask.prom").stdout == ""
    (user,) = shown["Users"]
    assert "-" not in columns([user], "USER CLIENTS BUFFERS CHARGED HOST TIME WEIGHT")[0]
    assert columns(shown["Workers"], "USER NAMED") == [(user["USER"], "1")]

    text = (tmp_path / "gputask.prom").read_text()
    found = samples(text)
    labels = f'{{user="{user["USER"]}",uid="{os.getuid()}",device="host"}}'
    assert found["user_memory_used_bytes" + labels] >= 4096
    assert found["user_memory_limit_bytes" + labels] == G
    assert "user_device_seconds_total" + labels in found


def test_the_queue_reaches_status_and_metrics(tmp_path):
    with serving() as socket:
        gputask = Command(tmp_path, socket)
        flags = ["--memory=1M", f"--name={NASTY}"]
        first = gputask.start("exec", *flags, "--", "cat", stdin=subprocess.PIPE)
        try:
            wait_for(lambda: "1 running" in gputask("status").stdout)
            second = gputask("submit", gputask.write(KEEP), "--after=1", "--trace=t.json").stdout
            shown = tables(gputask("status").stdout)
            before = gputask("metrics").stdout
        finally:
            gputask.finish(first, 0)
        gputask("wait", second.strip())
        after = gputask("metrics").stdout
    assert columns(shown["Queue"], "ID STATE NAME")[0] == ("1", "RUNNING", SHOWN)
    assert columns(shown["Queue"], "ID STATE")[1] == ("2", "PENDING")
    assert shown["Queue"][1]["REASON"] != "-"
    assert columns(shown["Users"], "RUNNING PENDING") == [("1", "1")]
    assert columns(shown["Devices"], "RESERVED") == [("1 MiB",)]
    assert "map at job.yaml:1" in (tmp_path / "t.json").read_text()

    labels = f'{{user="{shown["Users"][0]["USER"]}",uid="{os.getuid()}"}}'
    assert samples(before)["user_jobs_pending" + labels] == 1
    assert samples(after)["user_jobs_completed_total" + labels] == 2
    # Every metric has a sample, so the daemon has every key that is asked for.
    sampled = {series.partition("{")[0] for series in samples(after)}
    assert set(re.findall(r"# TYPE gputask_(\w+)", after)) - sampled == {"device_utilization_ratio"}


def findings(gputask, status):
    report = json.loads(gputask("doctor", "--json", status=status).stdout)
    assert report["healthy"] == (status == 0)
    assert all("remedy" in item for item in report["findings"] if item["verdict"] != "ok")
    return [f"{item['verdict']}: {item['finding']}" for item in report["findings"]]


def test_doctor_tries_the_device(gputask):
    found = findings(gputask, 0)
    assert re.fullmatch(f"ok: {gputask.device}.* runs kernels, and linear algebra", found[-1])
    assert any("no GPU" in finding for finding in found) == (gputask.device == "host")
    assert ("told to serve only the CPU" in gputask("doctor").stdout) == (gputask.device == "host")


def test_doctor_without_a_daemon(offline):
    assert "no-socket" in findings(offline, 69)[0]
    assert "GPUTASK_SOCKET" in offline("doctor", status=69).stdout


def test_doctor_finds_a_missing_compiler(tmp_path):
    with serving(PATH=str(tmp_path)) as socket:
        found = findings(Command(tmp_path, socket), 1)
    assert found[-1].startswith("problem: host cannot run a kernel")


def test_doctor_finds_broken_linear_algebra(tmp_path):
    (tmp_path / "libopenblas.so.0").write_text("cut short")
    with serving(LD_LIBRARY_PATH=f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}") as socket:
        found = findings(Command(tmp_path, socket), 0)
    assert found[-1].startswith("warning: host runs kernels, but no linear algebra")
    assert "libopenblas" in found[-1]


def test_doctor_on_a_troubled_server(mocked):
    mocked.status |= {"nvml_error": NASTY, "queue_error": "the disk is full", "stopping": True}
    expected = [
        "ok: gputaskd 0.0.1 answers",
        "warning: this command has another version",
        "problem: the daemon is stopping",
        "problem: the queue is out of order: the disk is full",
        "warning: worker 800 of ann does not respond",
        "warning: the daemon cannot see what other programs use",
        "warning: programs outside gputask hold 50 GiB of cuda:0",
        "problem: cuda:0 is drained",
        "problem: cuda:1 is drained",
    ]
    for finding, start in zip(findings(mocked, 1), expected, strict=True):
        assert finding.startswith(start)
    assert is_plain(mocked("doctor", status=1).stdout)
