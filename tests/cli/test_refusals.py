"""What is wrong with a job is found without a daemon, and told with its place."""

import json
import os

import pytest

PRELUDE = """\
params: {n: 4, half: 0.5, word: text}
modules: {mine: {source: "__global__ void f() {}"}}
buffers:
  x: {type: f64, shape: [4]}
  wide: {type: f64, shape: [2, 3]}
  square: {type: f64, shape: [3, 3]}
  single: {type: f32, shape: [3, 3]}
  deep: {type: f64, shape: [1, 1, 1, 1]}
  total: {type: f64}
  count: {type: u8}
  log: {token: true}
  i: {type: i32}
  n: {type: i32}
  two words: {type: i32}
tasks:
  - """

# The ^ marks the place that the message must give.
TASKS = [
    ("^5", "expected a task, found '5'"),
    ("{^mpa: a}", "unknown key 'mpa'; did you mean 'map'?"),
    ("^{rw: x}", "a task needs one of"),
    ("{map: a, ^call: copy}", "both 'map' and 'call'"),
    ("{map: a, ^wirte: x}", "did you mean 'write'?"),
    ("{map: a, ^block: 1}", "unknown key 'block'"),
    ("{map: a, rw: x, ^rw: x}", "'rw' is repeated from line 16"),
    ("{name: sum up, map: a, rw: [x, ^totl]}", "task 'sum up': unknown buffer 'totl'; did you"),
    ("{map: ^[a]}", "expected code, found a list"),
    ("{map: a, write: [x, ^wide]}", "'x', f64[4], and 'wide', f64[2, 3], differ"),
    ("{map: a, write: x, rw: ^total}", "differ"),
    ("{map: a, read: [x, total, ^wide]}", "differ"),
    ("{map: a, write: [x, ^deep]}", "f64[1, 1, 1, 1], differ"),
    ("{map: a, over: ^[1, 2, 3, 4, 5, 6, 7, 8, 9]}", "limit of 8"),
    ("{map: a, over: ^log}", "is a token"),
    ("{map: a, over: ^$half}", "expected a whole number"),
    ("{map: a, over: ^$hlaf}", "unknown parameter 'hlaf'; did you mean 'half'?"),
    ("{map: a, read: ^i}", "are its indices"),
    ("{map: a, read: ^n}", "both a buffer and a parameter"),
    ("{map: a, read: ^two words}", "a name is letters, digits"),
    ("{map: a, over: [1, ^000]}", "write thousands without one"),
    ("{map: a, over: [^2*$n, 1]}", "there is no arithmetic"),
    ("{call: save, from: x, to: ^x.CSV}", ".npy or .png, not as .csv"),
    ("{call: save, from: x, to: ^'x-{i}.npy'}", "only {n} counts"),
    ("{call: save, from: x, to: ^'x-{n}-{n:03}.npy'}", "only {n} counts"),
    ("{call: save, from: x, to: ^x-%05d.npy}", "only {n} counts"),
    ("{call: save, from: x, to: ^x-%03i.npy}", "only {n} counts"),
    ("{call: save, from: x, to: ^x-%.5lu.npy}", "only {n} counts"),
    ("{call: save, from: x, to: ^x-%04dstep.npy}", "only {n} counts"),
    ("{map: a, reduce: {total: ^summ}}", "did you mean 'sum'?"),
    ("{map: a, reduce: {total: ^xor}}", "f64, which has no reduction by xor"),
    ("{map: a, read: x, reduce: {^x: sum}}", "no other access"),
    ("{map: a, read: total, reduce: {^total: sum}}", "no other access"),
    ("map: ^>\n      a; // b\n      c;", "folds line 18 into the // comment"),
    ("map: ^a;\n      // b\n      c;", "folds line 18 into the // comment"),
    ('map: ^"é; // b\n      c;"', "folds line 17 into the // comment"),
    ("map: ^'a; //\n      c;'", "folds line 17 into the // comment"),
    ("map: ^>\n      #define A 1\n      c;", "folds line 18 into the # directive"),
    ("{kernel: ^f, grid: 1}", "expected MODULE.KERNEL"),
    ("{kernel: ^mien.f, grid: 1}", "unknown module 'mien'; did you mean 'mine'?"),
    ("^{kernel: mine.f}", "either 'threads' or 'grid'"),
    ("^{kernel: mine.f, grid: 1, threads: 1}", "either 'threads' or 'grid'"),
    ("{kernel: mine.f, grid: 1, block: ^2048}", "limited to 1 to 1024"),
    ("{kernel: mine.f, grid: 1, block: ^0}", "limited to 1 to 1024"),
    ("{kernel: mine.f, grid: 1, block: ^[64, 32]}", "limited to 1024 threads"),
    ("{kernel: mine.f, grid: ^[1, 65536]}", "limited to 65535 blocks"),
    ("{kernel: mine.f, threads: ^1e15}", "limited to 2147483647 blocks"),
    ("{kernel: mine.f, grid: 1, cooperative: ^yes}", "expected true or false"),
    ("{kernel: mine.f, grid: 1, shared_memory: ^-1}", "does not fit"),
    ("{kernel: mine.f, grid: 1, args: [^5]}", "an argument is one pair"),
    ("{kernel: mine.f, grid: 1, args: [{^raed: x}]}", "did you mean 'read'?"),
    ("{kernel: mine.f, grid: 1, args: [{^i33: 1}]}", "did you mean 'i32'?"),
    ("{kernel: mine.f, grid: 1, args: [{i32: ^2147483648}]}", "does not fit the type i32"),
    ("{kernel: mine.f, grid: 1, args: [{f64: ^$word}]}", "'text' does not fit the type f64"),
    ("{kernel: mine.f, grid: 1, args: [{^float: 1}]}", "f32 in C and f64 in NumPy"),
    ("{call: ^gem}", "did you mean 'gemm'?"),
    ("^{call: copy, to: x}", "'from' is missing"),
    ("{call: copy, from: wide, to: ^x}", "'wide' is f64[2, 3] but 'x' is f64[4]"),
    ("{call: copy, from: single, to: ^square}", "one type"),
    ("{call: swap, a: wide, b: ^square}", "'wide' is f64[2, 3] but 'square' is f64[3, 3]"),
    ("{call: swap, a: x, b: ^log}", "is a token"),
    ("{call: fill, to: count, value: ^256}", "'256' does not fit the type u8"),
    ("{call: fill, to: ^log, value: 1}", "is a token"),
    ("{call: save, from: x, to: ^x.png}", "a picture is u8"),
    ("{call: gemm, a: square, b: ^wide, c: x}", "'wide' must be 3 x 3"),
    ("{call: gemm, a: wide, b: square, c: ^x}", "'x' must be 2 x 3"),
    ("{call: gemm, a: wide, b: square, c: ^wide}", "cannot be an input too"),
    ("{call: gemm, a: wide, b: ^single, c: x}", "the types differ"),
    ("{call: syrk, a: wide, c: ^square}", "must be 2 x 2"),
    ("{call: trsm, a: square, b: ^wide}", "must be 3 x 3"),
    ("{call: trsm, a: square, b: wide, side: ^rihgt}", "did you mean 'right'?"),
    ("{call: potrf, a: ^wide}", "must be 2 x 2"),
    ("{call: potrf, a: ^total}", "expected a matrix"),
    ("{call: potrf, a: square, ^alpha: 2}", "unknown key 'alpha'"),
    ("{repeat: ^-1, tasks: []}", "expected a whole number"),
    ("^{repeat: 1}", "'tasks' is missing"),
    ("{while: ^total, tasks: []}", "one integer or bool"),
    ("{while: count, on_limit: ^go, tasks: []}", "unknown on_limit"),
]

BUFFERS = [
    ("^f64", "expected a mapping"),
    ("^{shape: 3}", "'type' is missing"),
    ("{type: ^flaot32}", "did you mean 'float32'?"),
    ("{type: f64, shape: [^2.5]}", "found '2.5'"),
    ("{type: f64, shape: ^[1, 1, 1, 1, 1, 1, 1, 1, 1]}", "limit of 8"),
    ("{type: f64, shape: ^[1e10, 1e10]}", "size limit"),
    ("{type: f64, values: ^[[[[[[[[[1]]]]]]]]]}", "limit of 8"),
    ("{type: i32, values: [[1, 2], ^[3]]}", "this row has 1 values, and the first has 2"),
    ("{type: i32, values: [1, ^[2]]}", "expected a number, found a list"),
    ("{type: i32, shape: 3, values: ^[1, 2]}", "the values are i32[2], not i32[3]"),
    ("{type: i32, values: ^1.5}", "does not fit"),
    ("{type: i8, values: ^-129}", "does not fit"),
    ("{type: u64, values: ^18446744073709551616}", "does not fit"),
    ("{type: i64, values: ^-9223372036854775809}", "does not fit"),
    ("{type: i64, values: ^.nan}", "does not fit"),
    ("{type: bool, values: ^2}", "does not fit"),
    ("{type: f16, values: ^65520}", "does not fit"),
    ("{type: f32, values: ^1e39}", "does not fit"),
    ("{type: f64, values: ^1e309}", "does not fit"),
    ("{type: f64, values: ^'1,5'}", "does not fit"),
    ("{type: u8, shared: ^true}", "expected the name to share it under, found 'true'"),
    ("{type: u8, shared: ^No}", "in quotes"),
    ("{type: u8, shared: ^0}", "in quotes"),
    ("{like: ^y}", "unknown buffer 'y'; did you mean 'x'?"),
    ("{like: ^x}", "in a circle"),
    ("{like: x, type: ^f64}", "cannot be given with 'like'"),
    ("{token: true, shape: ^3}", "cannot be given with 'token'"),
]

FILES = [
    ("^", "expected a mapping with 'tasks', found nothing"),
    ("^name: a", "'tasks' is missing"),
    ("tasks: []\n^buffer: {}", "did you mean 'buffers'?"),
    ("version: ^2\nnew: 1", "version 1, not 2"),
    ("tasks: []\nprint: ^x", "unknown buffer 'x'; the job has none"),
    ("tasks: []\nparams: {n: ^[1]}", "parameter 'n': expected a number, a bool or text"),
    ("tasks: []\nparams: {n: ^9223372036854775808}", "does not fit the type i64"),
    ("tasks: {map: a}\nparams: {^k: 1}", "cannot be called 'k'"),
    ("buffers: {int: {type: u8}}\ntasks: {map: a, read: ^int}", "a reserved word"),
    ("tasks: {map: new}\nparams: {^new: 1}", "a reserved word"),
    ("tasks: {map: a}\nparams: {^a: '0.5'}", "the map on line 1 cannot see 'a'"),
    ("tasks: {map: a}\nparams:\n  ^a: 0,5", "'0,5' is text"),
    ("tasks: {map: a}\nparams: {^a: NaN}", "as .nan or .inf"),
    ("tasks: []\nmodules: {m: ^m.cpp}", "not a .cu, .ptx, .cubin or .fatbin"),
    ("tasks: []\nmodules: {m: ^{options: -DA}}", "either 'file' or 'source'"),
    (
        "tasks: []\nbuffers: {x: {type: u8}, y: {like: x}}\noutputs: {x: a, y: ^./a}",
        "line 3 writes",
    ),
    ("tasks: []\nbuffers: {x: {type: u8}}\noutputs: {x: ^false}", "expected a file's name"),
    ("tasks: []\nparams: {s: true}\nbuffers: {x: {type: u8, shared: ^$s}}", "in quotes"),
    ("tasks: []\n---\n^tasks: []", "this is a second"),
    ("tasks: [1\n^", "from line 1"),
    ("tasks:\n^\t- a", "this is a tab"),
    ("^```yaml\ntasks: []", "starts with `"),
    ("name:\u00a0a\ntasks^: []", "no-break space"),
    ("tasks:\n  map: x = a ? b ^: c;", "needs quotes"),
    ("tasks: {map: x^[i] = 1;}", "needs quotes"),
    ("tasks: ^*a", "has no anchor"),
    ("tasks: &a [^*a]", "inside its own anchor"),
    ("^[a]: 1", "a key must be text"),
    ("name: ^!!binary aGk=", "tag"),
    ('name: ^"a\\0b"', "NUL"),
    ('name: "\\u^d83d\\ude00"', "surrogate pair"),
    ('{"name": "\\ud83d^"}', "invalid Unicode"),
    ('{"name": "\\ud83d\\ude00",\n "tasks": [1,^]}', "unexpected token"),
    ('{"name": "\\"\\ud83d\\ude00", "params": {},\r\n\t"tasks": [{"call": ^"gem"}]}', "'gemm'?"),
    ("tasks: []\nname: é^\x1b", "control characters"),
    ('{\n  ^// A note.\n  "tasks": []\n}', "a comment starts with #"),
    ('^// A note.\n{"tasks": []}', "a comment starts with #"),
    ('^/* A note. */\n{"tasks": []}', "a comment starts with #"),
    ('{"name": "a", ^// Why: so.\n"tasks": []}', "a comment starts with #"),
    ('{"tasks": [] ^// A note.\n}', "a comment starts with #"),
    ('{"tasks": [ ^// A note.\n]}', "a comment starts with #"),
    ('{"tasks": []} ^// A note.', "a comment starts with #"),
    ("tasks:\n  repeat: ^4 // A note.\n  tasks: []", "a comment starts with #"),
    ('{"tasks": []\n^"name": "a"}', "flow mapping from line 1\n"),
    ("tasks:\n  map: ^“a;”", "curly quote"),
    ("tasks: []\n^\u200bname: a", "U+200B"),
    ("tasks: []^\u00a0", "may be invisible"),
    ("tasks: []\nbuffers: {x: {type: i8, values: ^\u22121}}", "U+2212"),
    ("tasks: []\nbuffers: {x: {^type:f64}}", "needs a space"),
    ("tasks: []\nbuffers: {x: {type: u8, shape: (2, ^3)}}", "lists as [2, 3]"),
    ("tasks: []\nbuffers: {x: {type: u8, shape: [$^{n}]}}", "without braces"),
    ("tasks: []\nbuffers: {x: {type: f32, values: [1,^000]}}", "thousands without one"),
    ("tasks: []\nbuffers: {x: {type: f32, values: [[1,^5, 2,5]]}}", "decimals with a point"),
    ("tasks: {repeat: 1,^000, tasks: []}", "write numbers as 1000.5"),
    ("tasks: []\nbuffers: {x: {from: ^~/x.npy}}", "only a shell expands"),
    ('tasks: []\nbuffers: {x: {from: "C:^\\data"}}', "a backslash is written"),
    (
        "tasks: []\nparams: {n: 1}\nbuffers: {x: {type: u8}}\noutputs: {x: ^x-$n.npy}",
        "not replaced",
    ),
]

CASES = (
    [(PRELUDE + task, cause) for task, cause in TASKS]
    + [("tasks: []\nbuffers:\n  x: " + buffer, cause) for buffer, cause in BUFFERS]
    + FILES
)


@pytest.mark.parametrize(("job", "cause"), CASES, ids=range(len(CASES)))
def test_place_and_cause(offline, job, cause):
    before = job[: job.index("^")].split("\n")
    result = offline.check(job.replace("^", "").encode(), status=65)
    assert result.stderr.startswith(f"gputask: job.yaml:{len(before)}:{len(before[-1]) + 1}: ")
    assert cause in result.stderr
    assert result.stdout == ""


def test_run_refuses_before_it_looks_for_a_daemon(offline):
    assert offline.run("tasks: 5", status=65) == {
        "state": "FAILED",
        "error": {"code": "invalid", "message": "job.yaml:1:8: expected a task, found '5'"},
    }


def test_a_job_cannot_overwrite_itself(offline):
    job = offline.write("{buffers: {x: {type: u8}}, tasks: [], outputs: {x: job}}", "job")
    assert "the job file itself" in offline("run", job, status=65).stderr
    job = offline.write({"tasks": []}, "job.json")
    assert "the job file itself" in offline("run", job, "--trace=./job.json", status=65).stderr


def test_bytes_that_are_not_utf8(offline):
    assert "job.yaml:2:" in offline.check(b"tasks: []\nname: caf\xe9 noir\n", status=65).stderr


@pytest.mark.parametrize(
    ("setting", "status", "cause"),
    [
        ("n=1.5", 65, "parameter 'n': '1.5' does not fit the type i64 (given with --set)"),
        ("a=much", 65, "does not fit the type f64"),
        ("n=", 65, "found nothing"),
        ("nn=1", 65, "did you mean 'n'?"),
        ("n", 64, "NAME=VALUE"),
    ],
)
def test_set(offline, setting, status, cause):
    job = "{params: {n: 1, a: 1.0}, tasks: []}"
    assert cause in offline.check(job, "--set", setting, status=status).stderr


@pytest.mark.parametrize("section", ["buffers: {x: {from: %s}}", "modules: {m: %s}"])
@pytest.mark.parametrize("make", [str, os.mkdir, os.mkfifo])
def test_input_that_is_no_file(offline, section, make):
    make(offline.folder / "input.cu")
    assert (
        "cannot read input.cu"
        in offline.check("tasks: []\n" + section % "input.cu", status=66).stderr
    )


def test_file_size_limit(offline):
    job = b"tasks: []\n#".ljust(32 << 20, b"-")
    offline.check(job)
    assert "32 MiB" in offline.check(job + b"-", status=65).stderr
    assert "32 MiB" in offline("check", "/dev/zero", status=65).stderr


def test_module_size_limit(offline):
    with open(offline.folder / "huge.ptx", "wb") as module:
        module.truncate((256 << 20) + 1)
    assert "256 MiB" in offline.check("{modules: {m: huge.ptx}, tasks: []}", status=65).stderr


def test_task_limit(offline):
    job = "buffers: {x: {type: i32}}\ntasks:\n- &a {call: copy, from: x, to: x}\n"
    job += "- *a\n" * 199_999
    assert json.loads(offline.check(job, "--json").stdout)["tasks"] == 200_000
    assert "200000 tasks" in offline.check(job + "- *a", status=65).stderr


def test_loop_depth_limit(offline):
    def nested(depth):
        return "tasks: " + "[{repeat: 1, tasks: " * depth + "[]" + "}]" * depth

    offline.check(nested(16))
    assert "depth of 16" in offline.check(nested(17), status=65).stderr


def test_access_limits(offline):
    def job(count, buffer, mentioned=0):
        names = [f"b{i}" for i in range(count)]
        task = {"map": "+".join(names[:mentioned]) + ";", "read": names}
        return {"buffers": dict.fromkeys(names, buffer), "tasks": task}

    offline.check(job(4096, {"token": True}))
    assert "4096 accesses" in offline.check(job(4097, {"token": True}), status=65).stderr
    assert "256 buffers" in offline.check(job(257, {"type": "u8"}, 257), status=65).stderr


@pytest.mark.parametrize("opening", ["[", "{a: ", "- "])
def test_nesting_limit(offline, opening):
    assert "depth of 64" in offline.check(opening * 100_000, status=65).stderr


def test_nesting_through_aliases(offline):
    lines = ["- &a0 []"] + [f"- &a{i + 1} [*a{i}]" for i in range(100)]
    assert "depth of 64" in offline.check("\n".join(lines), status=65).stderr


def test_alias_budget(offline):
    lines = ["- &a0 ha"] + [f"- &a{i + 1} [{f'*a{i}, ' * 10}]" for i in range(30)]
    assert "256 MiB" in offline.check("\n".join(lines), status=65).stderr
