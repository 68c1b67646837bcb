"""Drawings, as Graphviz itself reads them."""

import itertools
import json
import random
import re
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import NASTY, is_plain

pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def texts(item):
    return [step["text"].strip() for step in item.get("_ldraw_", []) if step["op"] == "T"]


class Drawing:
    def __init__(self, gputask, job, *flags):
        source = gputask("graph", gputask.write(job), *flags).stdout
        assert is_plain(source)
        laid_out = subprocess.run(["dot", "-Tjson"], input=source.encode(), capture_output=True)
        assert (laid_out.returncode, laid_out.stderr) == (0, b"")
        graph = json.loads(laid_out.stdout)
        objects = graph.get("objects", [])
        title = [texts(item)[0] for item in objects]
        self.caption = texts(graph)[1]
        self.boxes = [texts(item) for item in objects if not item["name"].startswith("cluster")]
        self.loops = {
            texts(item)[0]: {title[node] for node in item["nodes"]}
            for item in objects
            if item["name"].startswith("cluster")
        }
        self.arrows = {}
        for edge in graph.get("edges", []):
            ends = title[edge["tail"]], title[edge["head"]]
            if edge.get("dir") == "back":
                self.arrows[ends[1], ends[0], "next pass"] = "".join(texts(edge))
            else:
                self.arrows[*ends, edge["style"]] = "".join(texts(edge))


def task(name, **accesses):
    return {"name": name, "map": ";", "over": [1], **accesses}


def scalars(*names):
    return {name: {"type": "i32"} for name in names}


def test_buffers_and_kinds_of_arrows(offline):
    job = {
        "buffers": {"x": {"type": "f64", "values": [1, 2]}, "t": {"token": True}} | scalars("y"),
        "tasks": [
            task("first", read="x", write="y"),
            task("left", read="y"),
            task("right", read="y", rw="t"),
            task("clear", write="y"),
            task("after", read="t"),
        ],
        "outputs": {"y": "y.npy"},
    }
    drawing = Drawing(offline, job)
    assert drawing.boxes[0] == ["x", "f64[2], values"]
    assert drawing.boxes[-1] == ["y", "i32, y.npy"]
    assert drawing.arrows == {
        ("x", "first", "solid"): "",
        ("first", "left", "solid"): "y",
        ("first", "right", "solid"): "y",
        ("left", "clear", "dashed"): "",
        ("right", "clear", "dashed"): "",
        ("right", "after", "solid"): "t",
        ("clear", "y", "solid"): "",
    }


def test_loops(offline):
    inner = [task("step", read="u", write="v"), {"call": "copy", "from": "v", "to": "u"}]
    body = [{"repeat": "$n", "tasks": inner}, task("decide", read="u", write="go")]
    job = {
        "params": {"n": 1},
        "buffers": scalars("u", "v", "go"),
        "tasks": [{"name": "solve", "while": "go", "limit": 9, "tasks": body}],
    }
    drawing = Drawing(offline, job, "--set", "n=7")
    assert drawing.loops == {
        "while go, limit 9: solve": {"go?", "step", "copy", "decide"},
        "repeat 7": {"step", "copy"},
    }
    carried = {ends[:2]: name for ends, name in drawing.arrows.items() if ends[2] == "next pass"}
    assert carried == {("copy", "step"): "u", ("decide", "go?"): "go"}
    assert ("go?", "step", "dashed") in drawing.arrows


def closure(pairs, names):
    reached = set(pairs)
    for middle, tail, head in itertools.product(names, repeat=3):
        if (tail, middle) in reached and (middle, head) in reached:
            reached.add((tail, head))
    return reached


@pytest.mark.parametrize("seed", range(10))
def test_paths_are_exactly_the_conflicts(offline, seed):
    choose = random.Random(seed)
    modes = ["read", "read", "write", "rw", "accumulate", "accumulate"]
    uses = {
        f"t{i}": {buffer: choose.choice(modes) for buffer in choose.sample("abcdef", 2)}
        for i in range(20)
    }
    tasks = [
        task(name, **{mode: [buffer for buffer in use if use[buffer] == mode] for mode in modes})
        for name, use in uses.items()
    ]
    conflicts = {
        (first, second)
        for first, second in itertools.combinations(uses, 2)
        for buffer in uses[first].keys() & uses[second].keys()
        if {uses[first][buffer], uses[second][buffer]} not in ({"read"}, {"accumulate"})
    }
    drawing = Drawing(offline, {"buffers": scalars(*"abcdef"), "tasks": tasks})
    drawn = {ends[:2] for ends in drawing.arrows if ends[0] in uses}
    assert closure(drawn, uses) == closure(conflicts, uses)


def test_wide_jobs_fold_by_step(offline):
    names = [f"x{i}" for i in range(64)]
    tasks = [task(f"write {name}", write=name) for name in names]
    tasks += [task(f"read {i}", read=names) for i in range(64)]
    job = {"buffers": scalars(*names), "tasks": tasks}
    drawing = Drawing(offline, job)
    assert drawing.boxes == [["write x#", "64 tasks"], ["read #", "64 tasks"]]
    assert drawing.arrows == {("write x#", "read #", "solid"): "x0, x1, x2, …"}
    assert offline("graph", "job.yaml", "--boxes=128").stdout.count("->") == 64 * 64


def test_long_jobs_fold_by_name(offline):
    tasks = [task("there", read="u", write="v"), task("back", read="v", write="u")] * 5000
    drawing = Drawing(offline, {"buffers": scalars("u", "v"), "tasks": tasks})
    assert drawing.boxes[1:] == [["there", "5000 tasks"], ["back", "5000 tasks"]]
    assert drawing.arrows["back", "there", "solid"] == "u"


@pytest.mark.parametrize("most", [3, 60])
def test_any_job_folds_into_runs(offline, most):
    tasks = [{"while": "u", "tasks": task("step", rw="u")}] * 1000
    job = {"buffers": scalars("u"), "tasks": tasks, "print": "u"}
    drawing = Drawing(offline, job, f"--boxes={most}")
    assert "loops are not shown" in drawing.caption
    assert 3 <= len(drawing.boxes) <= most
    assert sum(int(box[0].split()[0]) for box in drawing.boxes[1:-1]) == 1000


def test_empty_jobs_and_loops(offline):
    assert Drawing(offline, {"tasks": []}).boxes == []
    assert Drawing(offline, {"tasks": [{"repeat": 3, "tasks": []}]}).boxes == []


@pytest.mark.parametrize("name", [NASTY, "<b>&amp;</b>]]>", "\\N\\G\\l\\", "a\uffffb\u202e", " "])
def test_names_stay_text(offline, name):
    fill = {"name": name, "call": "fill", "to": name, "value": 1}
    save = {"call": "save", "from": name, "to": "x.npy"}
    loop = {"name": name, "repeat": 2, "tasks": [fill, save]}
    job = {"name": name, "buffers": scalars(name), "tasks": [loop], "print": name}
    offline("graph", offline.write(job), "-o", "job.svg")
    picture = ElementTree.parse(offline.folder / "job.svg")
    shown = [text.text.strip() for text in picture.iterfind(".//{*}text")]
    expected = "".join(
        c if c.isprintable() else "".join(f"\\x{byte:02x}" for byte in c.encode()) for c in name
    ).strip()
    assert shown.count(expected) == 4
    assert f"repeat 2: {expected}".strip() in shown


def test_files(offline):
    job = offline.write({"tasks": [task("only")]})
    for name, start in ("a.svg", b"<?xml"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"):
        assert offline("graph", job, "-o", name).stdout == ""
        assert (offline.folder / name).read_bytes().startswith(start)
    assert ".svg, .png" in offline("graph", job, "-o", "a.jpg", status=64).stderr
    assert "no/a.svg" in offline("graph", job, "-o", "no/a.svg", status=73).stderr
    assert re.search(r"from 3 to \d+", offline("graph", job, "--boxes=2", status=64).stderr)

    offline.env["PATH"] = str(offline.folder)
    assert "graphviz" in offline("graph", job, "-o", "b.svg", status=69).stderr
    offline("graph", job, "-o", "a.dot")
    assert (offline.folder / "a.dot").read_text() == offline("graph", job).stdout
    assert offline.files() == ["a.PNG", "a.dot", "a.pdf", "a.svg", "job.yaml"]


def test_graphviz_is_judged_even_if_sigchld_is_ignored(offline):
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    job = offline.write({"tasks": [task("only")]})
    offline.env["PATH"] = str(offline.folder)
    for verdict, status in (0, 0), (1, 73):
        (offline.folder / offline.write(f"#!/bin/sh\nexit {verdict}\n", "dot")).chmod(0o755)
        offline("graph", job, "-o", "a.svg", status=status, preexec_fn=ignore)


def test_maps_that_can_be_fused_share_a_frame(gputask):
    job = {
        "buffers": {name: {"type": "f32", "shape": [8]} for name in "abcd"},
        "tasks": [
            {"name": "start", "map": "a[i] = i;", "write": "a"},
            {"name": "double", "map": "b[i] = 2 * a[i];", "read": "a", "write": "b"},
            {"name": "first", "map": "c[i] = b[0];", "read": "b", "write": "c"},
            {"name": "reverse", "map": "d[i] = a[7 - i];", "read": "a", "write": "d"},
        ],
    }
    assert Drawing(gputask, job).loops == {"fused": {"start", "double"}}
