"""Keeps includes and calls running one way. docs/architecture.md explains the layers."""

import graphlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(os.environ["GPUTASK_TEST_ROOT"])
BUILD = Path(os.environ["GPUTASK_TEST_BUILD"])

# What the files of each folder may include, beside the folder's own headers and `SHARED`. An entry
# is a header, or a folder's name and a slash. A folder without a row has that of the one above it.
SHARED = ["common/", "proto/"]
MAY_INCLUDE = {
    "common": [],
    "proto": [],
    "client/lib": [],
    "client/job": [],
    "client/python": [],
    "client/runner": ["client/job/", "client/lib/"],
    "client/cli": ["client/job/", "client/runner/"],
    "daemon/device": [],
    "daemon/compile": ["daemon/device/", "daemon/engine/code.h"],
    "daemon/engine/deps": ["daemon/engine/support.h"],
    "daemon/engine/exec": ["daemon/engine/deps/deps.h"],
    "daemon/engine/memory": ["daemon/engine/exec/exec.h"],
    "daemon/engine/sched": ["daemon/engine/memory/memory.h"],
    "daemon/engine/task": ["daemon/engine/sched/sched.h"],
    "daemon/engine": ["daemon/device/", "daemon/engine/task/task.h"],
    "daemon/worker": ["daemon/compile/", "daemon/device/device.h", "daemon/engine/engine.h"],
    "daemon/supervisor/base": [],
    "daemon/supervisor/accounting": ["daemon/supervisor/base/base.h"],
    "daemon/supervisor/workers": ["daemon/supervisor/accounting/accounting.h"],
    "daemon/supervisor/jobs": [
        "daemon/supervisor/base/base.h",
        "daemon/supervisor/workers/workers.h",
    ],
    "daemon/supervisor": [
        "daemon/supervisor/base/base.h",
        "daemon/supervisor/workers/workers.h",
        "daemon/supervisor/jobs/jobs.h",
    ],
}
# The programs in which no files may call each other in a circle.
WITHOUT_CYCLES = {
    "worker": ("daemon/worker/", "daemon/engine/", "daemon/compile/", "daemon/device/"),
    "supervisor": ("daemon/supervisor/",),
    "command": ("client/cli/", "client/runner/", "client/job/"),
    "library": ("client/lib/",),
}


def layer_of(path):
    return next((str(above) for above in Path(path).parents if str(above) in MAY_INCLUDE), None)


def wrong_includes(path, text):
    layer = layer_of(path)
    assert layer, f"{path} is in no layer"
    allowed = tuple(SHARED + MAY_INCLUDE[layer])
    return [
        f"{path} includes {header}"
        for header in re.findall(r'^#\s*include "([^"]+)"', text, re.MULTILINE)
        if (header.startswith("../") or layer_of(header) not in (None, layer))
        and not header.startswith(allowed)
    ]


def test_includes_point_down():
    tops = ["client", "common", "daemon", "proto"]
    files = [path for top in tops for path in (ROOT / top).rglob("*.[ch]")]
    assert len(files) > 100
    assert [
        wrong
        for path in files
        for wrong in wrong_includes(path.relative_to(ROOT), path.read_text())
    ] == []


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("daemon/engine/exec/graph.c", "daemon/engine/sched/sched.h"),
        ("daemon/engine/task/plan.c", "daemon/engine/sched/internal.h"),
        ("daemon/engine/engine.c", "daemon/engine/exec/internal.h"),
        ("daemon/supervisor/workers/worker.c", "daemon/supervisor/jobs/jobs.h"),
        ("client/runner/runner.c", "../cli/flags.h"),
    ],
)
def test_an_include_against_the_layers_is_found(path, header):
    assert wrong_includes(path, f'#include "{header}"\n') == [f"{path} includes {header}"]


def symbols(compiled):
    listing = subprocess.check_output(["nm", "--portability", compiled], text=True)
    return [line.split()[:2] for line in listing.splitlines()]


@pytest.mark.parametrize("program", WITHOUT_CYCLES)
def test_no_files_call_each_other_in_a_circle(program):
    home, wanted = {}, {}
    for command in json.loads((BUILD / "compile_commands.json").read_text()):
        source = os.path.relpath(BUILD / command["file"], ROOT)
        compiled = BUILD / command["output"]
        if source.startswith(WITHOUT_CYCLES[program]) and not command["output"].startswith("tests"):
            listed = symbols(compiled) if compiled.exists() else []
            home |= {name: source for name, kind in listed if kind == "T"}
            wanted[source] = [name for name, kind in listed if kind == "U"]
    calls = {file: {home[name] for name in names if name in home} for file, names in wanted.items()}
    assert sum(map(len, calls.values())) > 50
    graphlib.TopologicalSorter(calls).prepare()  # Its error lists a circle.
