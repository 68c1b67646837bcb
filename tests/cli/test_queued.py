"""The queue's verbs as commands. tests/queue/ has the queue itself."""

import json
import os
import re

import numpy as np
import pytest
from conftest import Command, is_plain, serving

FILL = {
    "buffers": {"x": {"type": "i32"}},
    "tasks": {"call": "fill", "to": "x", "value": 7},
    "print": "x",
}


def submit(gputask, job):
    return gputask("submit", gputask.write(job)).stdout.strip()


def test_a_checkpoint_takes_its_room_in_the_spool_once(tmp_path):
    job = """
        buffers: {x: {type: i32, shape: 100000}, y: {type: i32}}
        tasks:
          - repeat: 5
            tasks:
              - {call: fill, to: x, value: 1}
              - {call: save, from: x, to: x.npy}
              - {repeat: 0, tasks: {call: save, from: x, to: never.npy}}
              - {repeat: 2, tasks: [{map: "y += 1;", rw: y}, {call: save, from: y, to: y.npy}]}
          - {call: fill, to: x, value: 2}
    """
    with serving("[limits]\nspool = 600K\n") as socket:
        gputask = Command(tmp_path, socket)
        gputask("wait", submit(gputask, job))
    assert gputask.files() == ["job.yaml", "x.npy", "y.npy"]
    assert np.load(tmp_path / "x.npy").tolist() == [1] * 100000
    assert np.load(tmp_path / "y.npy") == 10


def test_closed_standard_output_is_a_failure_to_write(gputask):
    job = submit(gputask, FILL)
    detach = "exec --detach --memory 1M true"
    for line in "run job.yaml", "submit job.yaml", f"wait {job}", detach:
        result = gputask(*line.split(), status=73, preexec_fn=lambda: os.close(1))
        assert "standard output: Bad file descriptor" in result.stderr


def test_closed_standard_error_costs_no_result(gputask):
    jobs = [submit(gputask, FILL)] * 2
    assert gputask("wait", *jobs, preexec_fn=lambda: os.close(2)).stdout == "x = 7\n" * 2


def test_a_long_name_does_not_widen_the_tables(tmp_path):
    with serving() as socket:
        gputask = Command(tmp_path, socket)
        gputask("drain")
        for name in "a" + "é" * 126 + "z", "n" * 255, "w" * 40:
            submit(gputask, FILL | {"name": name})
        for verb in "jobs", "status":
            words = gputask(verb).stdout.split()
            assert {f"a{'é' * 17}...{'é' * 18}z", f"{'n' * 18}...{'n' * 19}", "w" * 40} <= {*words}


def test_json_escapes_every_control_character(gputask):
    name = "".join(map(chr, range(1, 0xA0)))
    job = {"name": name, "buffers": {name: {"type": "i32"}}, "tasks": [], "print": name}
    for words in ["wait", submit(gputask, job)], ["run", "job.yaml"]:
        text = gputask(*words, "--json").stdout
        report = json.loads(text)
        assert (report["name"], report["values"]) == (name, {name: 0})
        assert is_plain(text)


@pytest.mark.parametrize("verb", ["show", "wait", "logs"])
def test_user_is_checked(gputask, verb):
    job = submit(gputask, FILL)
    assert "belongs to" in gputask(verb, job, f"--user={os.geteuid() + 1}", status=66).stderr
    assert "no user" in gputask(verb, job, "--user=no-such-user", status=64).stderr
    gputask(verb, job, f"--user={os.geteuid()}")


def test_tables_line_up_names_in_any_script(tmp_path):
    widths = {"café": 4, "run-日本": 8, "e\u0301": 1}
    np.save(tmp_path / "x.npy", np.int8(0))
    with serving() as socket:
        gputask = Command(tmp_path, socket)
        gputask.env["LC_ALL"] = "C"
        for name in widths:
            gputask("buffers", "put", name, "x.npy")
        tables = [gputask("buffers").stdout]
        gputask("drain")
        for name in widths:
            submit(gputask, FILL | {"name": name})
        tables += [gputask(verb).stdout for verb in ("jobs", "status")]
    for name, width in widths.items():
        assert all(re.search(f"{name} {{{10 - width}}}[^ ]", table) for table in tables)
