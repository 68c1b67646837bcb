"""A queued job's input opens, in each version of its format, with all that `submit` was told."""

import os
import struct
import subprocess
from pathlib import Path

import pytest
from rig import HERE, PATIENCE, RELEASES, new_site

SAMPLES = HERE / "spool"
PRINT_INPUT = Path(os.environ["GPUTASK_TEST_PROGRAMS"], "print-input")
JOB = "params: {a: x, b: y}\nbuffers: {v: {type: i32}}\ntasks: []\nprint: [v]\n"

# Python writes \udcff as the byte 0xff, which is not UTF-8.
EVERY_FIELD = (
    "submit j\udcff --set a=\udcfe --set b= --trace t\udcfd --executor graph --priority low"
    " --timeout 90s --isolated",
    "path j\udcff|set a=\udcfe|set b=|trace t\udcfd|executor 2|priority -1|timeout 90000|flags 1",
)
# For each file that release 0.1 stored: the words after `gputask`, and what they meant.
VERSION_1 = {
    "plain": ("submit j", "path j"),
    "every-field": EVERY_FIELD,
    "equals": (
        "submit j --set=a=b=c --trace==t --executor=stream --priority=high --timeout=2m",
        "path j|set a=b=c|trace =t|executor 1|priority 1|timeout 120000",
    ),
    "flags-first": (
        "--isolated --set b=1 --name submit submit --json --set a=2 j",
        "path j|set b=1|set a=2|flags 1",
    ),
    "for-the-daemon": (
        "submit --socket ../socket --device host --after 1 j --name n --after=2,3 --device=host",
        "path j",
    ),
    "repeated": (
        "submit j --trace a --trace b --executor graph --executor auto --priority high"
        " --priority normal --timeout 1h --timeout None --isolated --isolated --set a=1 --set a=2",
        "path j|set a=1|set a=2|trace b|flags 1",
    ),
    "values-like-flags": (
        "submit --name -- --trace --isolated j --name -h --set b=--json",
        "path j|set b=--json|trace --isolated",
    ),
    "end-of-flags": ("submit --set a=1 -- --isolated", "path --isolated|set a=1"),
    "end-before-verb": ("--isolated -- submit --", "path --|flags 1"),
    "end-last": ("submit j --", "path j"),
    "file-named-dash": ("submit - --priority high", "path -|priority 1"),
    "file-named-submit": ("submit submit", "path submit"),
    "bare-seconds": ("submit j --timeout 1.5", "path j|timeout 1500"),
    "spaced-unit": ("submit j --timeout '250 MS'", "path j|timeout 250"),
    "days": ("submit j --timeout .5d", "path j|timeout 43200000"),
}


def read(archive, status=0):
    with archive.open("rb") as file:
        done = subprocess.run([PRINT_INPUT], stdin=file, stdout=subprocess.PIPE, timeout=PATIENCE)
    assert done.returncode == status, done.stdout
    return "|".join(os.fsdecode(done.stdout).splitlines())


@pytest.mark.parametrize("name", VERSION_1)
def test_version_1(name):
    assert read(SAMPLES / f"version-1/{name}.input") == VERSION_1[name][1]


def test_version_2():
    assert read(SAMPLES / "version-2/every-field.input") == EVERY_FIELD[1]


def test_todays_submit_stores_every_field_and_the_job_runs():
    with new_site(RELEASES[-1]) as site, site.serving():
        (site.work / "j\udcff").write_text(JOB)
        site.shell(f"gputask drain --wait && gputask {EVERY_FIELD[0]}")
        assert read(site.state / "queue/1.input") == EVERY_FIELD[1]
        assert site.shell("gputask resume >&2 && gputask wait 1 2>notes").stdout == "v = 0\n"
        assert (site.work / "t\udcfd").exists()


@pytest.mark.parametrize(
    "name, old, new",
    [
        ("equals", b"--trace=", b"--trice="),
        ("equals", b"=stream", b"=streak"),
        ("equals", b"=high", b"=huge"),
        ("equals", b"=2m", b"=2x"),
        ("plain", b"submit", b"remove"),
        ("plain", b"submit", b"--json"),
        ("end-of-flags", b"\x12\x02--", b"\x12\x02-x"),
    ],
)
def test_words_that_0_1_did_not_take_are_damage(tmp_path, name, old, new):
    stored = (SAMPLES / f"version-1/{name}.input").read_bytes()
    (tmp_path / "input").write_bytes(stored.replace(old, new))
    assert "is damaged" in read(tmp_path / "input", status=65)


def test_a_later_version_is_refused_by_its_number(tmp_path):
    index = b"\x08\x63"  # Only the version, as nothing else need be as it is today.
    (tmp_path / "input").write_bytes(index + struct.pack("<Q", len(index)))
    assert "has version 99, and this gputask reads" in read(tmp_path / "input", status=65)
