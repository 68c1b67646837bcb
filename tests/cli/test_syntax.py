"""One job, however it is saved or typed, and what parameters and paths mean."""

import json

import numpy as np
import pytest

CLEAN = """\
name: café
buffers:
  x: {type: f64, shape: [2]}
tasks:
  - {call: fill, to: x, value: 1.5}
print: [x]
"""

AS_JSON = {
    "print": ["x"],
    "tasks": [{"call": "fill", "to": "x", "value": 1.5}],
    "buffers": {"x": {"type": "f64", "shape": [2]}},
    "name": "café",
}

FORMS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "utf-16le": ("\ufeff" + CLEAN).encode("utf-16le"),
    "utf-16be": ("\ufeff" + CLEAN).encode("utf-16be"),
    "markers": "%YAML 1.2\n---\nversion: 1\n" + CLEAN + "...\n---\n",
    "empty sections": CLEAN + "params:\nmodules:\noutputs:\n",
    "json": json.dumps(AS_JSON, indent="\t").encode(),
    "compact json": json.dumps(AS_JSON, separators=(",", ":")).encode(),
    "json with a comment": "# A note.\n" + json.dumps(AS_JSON),
    "tight values": CLEAN.replace("shape: [2]", "values: [0,1]"),
    "grouped values": CLEAN.replace(
        "tasks:", "  m: {type: u8, shape: 4, values: [1,0, 0,1]}\ntasks:"
    ),
    "exponent": CLEAN.replace("[2]", "[0.2e1]"),
    "capitals": CLEAN.replace("f64", "F64"),
    "numpy": CLEAN.replace("f64", "float64"),
    "no brackets": CLEAN.replace("[2]", "2").replace("[x]", "x").replace("- {", "{"),
    "printed twice": CLEAN.replace("[x]", "[x, x]"),
    "aliases": CLEAN.replace("  x: {", "  y: &v {").replace("tasks:", "  x: *v\ntasks:"),
    "merge": CLEAN.replace("{call: fill,", "{<<: {call: fill, value: 9},"),
    "like a later one": CLEAN.replace("  x: {", "  x: {like: y}\n  y: {like: z}\n  z: {"),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_result(gputask, form):
    report = gputask.run(FORMS[form])
    assert (report["name"], report["values"]) == ("café", {"x": [1.5, 1.5]})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("escaped", [True, False])
def test_json_that_libyaml_misreads(gputask, encoding, escaped):
    name = "\U0001f680 \x85 \u2028 \x7f\\"
    job = {"name": name, "buffers": {"x": {"type": "u64", "values": [2**64 - 1]}}}
    text = json.dumps(job | {"tasks": [], "print": "x"}, ensure_ascii=escaped)
    report = gputask.run(("\t" + text.replace('"tasks":', '"tasks"\n:')).encode(encoding))
    assert (report["name"], report["values"]) == (name, {"x": [2**64 - 1]})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_folding_is_seen_in_any_encoding(offline, encoding, newline):
    job = "name: é😀\ntasks:\n  map: &a >\n    a;\n\n    b; // ü\n    c;\n"
    error = offline.check(job.replace("\n", newline).encode(encoding), status=65).stderr
    assert "folds line 7" in error


@pytest.mark.parametrize(
    "body",
    [
        "|\n    a; // b\n    c;",
        ">\n    a;\n    c; // b\n\n",
        ">\n    a; // b\n\n    c;",
        'f("//");\n    /* // */ c;\n    d;',
        '"a; // b\\nc;"',
        '"a; // b\\\n    \\ still b\\nc;"',
        "'f(''a''); // b\n\n    c;'",
    ],
)
def test_comment_that_swallows_nothing(offline, body):
    assert "is valid" in offline.check("tasks:\n  map: " + body).stdout


def test_parameters(gputask):
    job = """
        params: {n: 2, a: 1.0, kind: i32, big: 1e6, label: "12"}
        name: $label
        buffers:
          x: {type: $kind, shape: [$n]}
          y: {type: f64, values: [$a, $big]}
        tasks: {call: fill, to: x, value: $big}
        print: [x, y]
    """
    assert gputask.values(job) == {"x": [10**6, 10**6], "y": [1, 1e6]}
    settings = ["n=5", "n=3e0", "a=-7", "kind=f32", "big=0.5", "label=$n=1"]
    report = gputask.run(job, *[f"--set={setting}" for setting in settings])
    assert report["values"] == {"x": [0.5] * 3, "y": [-7, 0.5]}
    assert report["name"] == "$n=1"


def test_a_parameter_may_be_true_or_false(gputask):
    job = """
        params: {clip: false}
        buffers: {x: {type: i32}, flag: {type: bool, values: $clip}}
        tasks: {map: "x = clip ? 1 : 2;", write: x}
        print: [x, flag]
    """
    assert gputask.values(job) == {"x": 2, "flag": False}
    assert gputask.values(job, "--set=clip=True") == {"x": 1, "flag": True}
    refusal = gputask.error(job, "--set=clip=banana", status=65)
    assert "'banana' does not fit the type bool" in refusal


def test_yes_in_quotes_is_a_name(gputask):
    job = "{buffers: {x: {type: u8, values: 7, shared: 'yes'}}, tasks: [], print: x}"
    assert gputask.values(job) == {"x": 7}
    gputask("buffers", "rm", "yes")


def test_a_numeric_parameter_is_a_name(gputask):
    job = "{params: {id: 1}, buffers: {x: {type: u8, shared: $id}}, tasks: [], print: x}"
    assert gputask.values(job) == {"x": 0}
    gputask("buffers", "rm", "1")


def test_paths_follow_the_file_and_settings_the_current_directory(gputask):
    job = """
        params: {source: in.npy, result: out.npy}
        buffers: {x: {from: $source}}
        tasks: []
        outputs: {x: $result}
    """
    path = gputask.write(job, "sub/job.yaml")
    np.save(gputask.folder / "sub/in.npy", 1)
    np.save(gputask.folder / "in.npy", 2)
    gputask("run", path)
    gputask("run", path, "--set", "source=in.npy", "--set", "result=out.npy")
    assert np.load(gputask.folder / "sub/out.npy") == 1
    assert np.load(gputask.folder / "out.npy") == 2


def test_only_tasks_is_required(gputask):
    report = gputask.run("tasks: []")
    assert (report["state"], report["tasks"], report["values"]) == ("COMPLETED", 0, {})
