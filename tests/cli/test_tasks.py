"""What each kind of task means, and how its failures are told."""

import json
import re
import time

import numpy as np
import pytest
from conftest import Command, serving


def test_ranges(gputask):
    job = """
        params: {n: 2, scale: 0.5, shape: 7, max: 3, note: text}
        buffers:
          cube: {type: f64, shape: [$n, 1, 3]}
          line: {type: i64, shape: 4}
          count: {type: i64}
          log: {token: true}
        tasks:
          - map: |
              if (k == 1)
                  return;
              cube[i][j][k] = 100 * cube.shape[0] + 10 * i + scale * k + sizeof i;
            write: [cube, log]
          - {map: "line[i] += 1;", over: 3, rw: line}
          - {map: "line[i] += 1;", over: [0], rw: line}
          - {map: "line[i] += 1;", over: line, rw: line}
          - {map: "count += max(line[0], line[3]);", read: line, write: count}
          - {map: "atomicAdd(&count, line[i]);", read: line, accumulate: count}
        print: [cube, line, count]
    """
    assert gputask.values(job) == {
        "cube": [[[208, 0, 209]], [[218, 0, 219]]],
        "line": [2, 2, 2, 1],
        "count": 9,
    }


def test_swap_between_steps(each_executor):
    job = """
        buffers: {u: {type: i32, values: [[0, 10], [20, 30]]}, v: {like: u}}
        tasks:
          - repeat: 5
            tasks:
              - {map: "v[i][j] = u[i][j] + 1;", read: u, write: v}
              - {call: swap, a: u, b: v}
        print: [u, v]
    """
    assert each_executor.values(job) == {"u": [[5, 15], [25, 35]], "v": [[4, 14], [24, 34]]}


def test_a_body_is_compiled_once(tmp_path):
    job = """
        params: {n: 2, a: 1.5%s}
        buffers: {x: {type: f64, shape: $n}}
        tasks:
          - {map: "x[i] += a; /* unused */", rw: x}
          %s
        print: x
    """
    again = job % (", unused: 1", '- {map: "x[i] += a; /* unused */", rw: x}')
    cache = tmp_path / "cache"
    with serving(XDG_CACHE_HOME=str(cache)) as socket:
        gputask = Command(tmp_path, socket)
        assert gputask.values(job % ("", "")) == {"x": [1.5, 1.5]}
        compiled = set(cache.rglob("*"))
        assert gputask.values(again, "--set=n=3", "--set=a=2") == {"x": [4, 4, 4]}
    assert compiled
    assert set(cache.rglob("*")) == compiled


def test_reductions(gputask):
    operations = ["sum", "product", "min", "max", "and", "or", "xor"]
    job = {
        "buffers": {"x": {"type": "i32", "values": [7, 13, 5]}}
        | {f"r_{name}": {"type": "i32", "values": 99} for name in operations},
        "tasks": {
            "map": "r_sum += x[i]; r_product *= x[i]; r_min = min(r_min, x[i]);"
            "r_max = max(r_max, x[i]); r_and &= x[i]; r_or |= x[i]; r_xor ^= x[i];",
            "read": "x",
            "reduce": {f"r_{name}": name for name in operations},
        },
        "print": [f"r_{name}" for name in operations],
    }
    assert list(gputask.values(job).values()) == [25, 455, 5, 13, 5, 15, 15]


@pytest.mark.parametrize(
    ("job", "line"),
    [
        ("tasks:\n  map: |\n    int a = 1;\n\n    a = oops;\n", 5),
        ("tasks:\n  map: >\n    int a = 1;\n    a = 2;\n    a = oops;\n", 5),
        ('\n\ntasks: {map: "int a = 1;\\n\\na = oops;"}', 3),
        (
            "tasks: {kernel: m.f, grid: 1}\nmodules:\n m:\n"
            "  source: |\n   __global__ void f()\n   { oops; }",
            6,
        ),
    ],
)
def test_compile_error_points_into_the_job(gputask, job, line):
    message = gputask.error(job.encode(), status=65)
    assert re.search(rf"job\.yaml[:(]{line}\b.*oops", message), message


def test_read_buffers_are_const(gputask):
    job = """
        buffers: {x: {type: f64, shape: 2}}
        tasks:
          - {map: "x[i] = 1;", write: x}
          - {map: "x[i] = 1;", read: x}
    """
    assert re.search(r"job\.yaml[:(]4\b.*error", gputask.error(job, status=65))


KERNELS = """
    #include "bias.h"
    template <typename T, int N> __global__ void step(T *x, short add)
    {
        int at = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
        if (at < 6)
            x[at] += N * SCALE + BIAS + add;
    }
"""


def kernel_job(gputask, **task):
    gputask.write(KERNELS, "kernels.cu")
    gputask.write("#define BIAS 100\n", "bias.h")
    return {
        "modules": {"mine": {"file": "kernels.cu", "options": "-DSCALE=4"}},
        "buffers": {"x": {"type": "f32", "shape": 6}, "log": {"token": True}},
        "tasks": {"kernel": "mine.step<float, 256>", "args": [{"rw": "x"}, {"i16": -24}]} | task,
        "print": "x",
    }


@pytest.mark.parametrize(
    ("geometry", "reached"),
    [
        ({"threads": "x"}, 6),
        ({"threads": 3, "block": 2, "rw": "log"}, 4),
        ({"grid": [1, 5, 1], "block": 1}, 5),
        ({"threads": [1, 2], "block": 1}, 2),
        ({"threads": 0}, 0),
        ({"grid": [1, 0]}, 0),
    ],
)
def test_kernel(gputask, geometry, reached):
    assert gputask.values(kernel_job(gputask, **geometry))["x"] == [1100] * reached + [0] * (
        6 - reached
    )


@pytest.mark.parametrize("args", [[{"rw": "x"}], [{"rw": "x"}, {"i64": 100000}]])
def test_wrong_arguments_name_the_task(gputask, args):
    message = gputask.error(kernel_job(gputask, name="bump", grid=1, args=args), status=65)
    assert "bump at job.yaml:1" in message
    assert "argument" in message


def test_inline_source_includes_from_beside_the_job(gputask):
    job = kernel_job(gputask, threads=6)
    job["modules"]["mine"] = {"source": KERNELS, "options": ["-DSCALE=0"]}
    assert gputask.values(job)["x"] == [76] * 6


def test_shared_memory_and_cooperative_launch(gputask):
    job = """
        modules:
          m:
            source: |
              #include <cooperative_groups.h>
              __global__ void f(int *x)
              {
                  extern __shared__ int spare[];
                  spare[0] = blockIdx.x + 1;
                  x[blockIdx.x] = spare[0];
                  cooperative_groups::this_grid().sync();
                  x[2 + blockIdx.x] = x[1 - blockIdx.x];
              }
        buffers: {x: {type: i32, shape: 4}}
        tasks: {kernel: m.f, grid: 2, block: 1, shared_memory: 4, cooperative: true, args: {rw: x}}
        print: x
    """
    if gputask.device == "host":
        assert "host" in gputask.error(job, status=65)
    else:
        assert gputask.values(job)["x"] == [1, 2, 2, 1]


COUNTDOWN = """
    params: {start: 3, limit: 3, then: fail}
    buffers: {go: {type: i32, values: $start}}
    tasks:
      - name: count down
        while: go
        limit: $limit
        on_limit: $then
        tasks: {map: "go -= 1;", rw: go}
    print: go
"""


def test_while(each_executor):
    assert each_executor.values(COUNTDOWN) == {"go": 0}
    assert each_executor.values(COUNTDOWN, "--set=start=0") == {"go": 0}
    assert each_executor.values(COUNTDOWN, "--set=limit=2", "--set=then=continue") == {"go": 1}
    assert "count down at job.yaml:4" in each_executor.error(COUNTDOWN, "--set=limit=2", status=1)
    assert each_executor.values(COUNTDOWN.replace("limit: $limit", "")) == {"go": 0}


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-4), ("f64", 1e-12)])
def test_linear_algebra(gputask, dtype, tolerance):
    random = np.random.default_rng(2)
    a, b, c, s, left, right = (
        random.random(shape) for shape in [(2, 3), (3, 4), (2, 4), (3, 3), (3, 2), (2, 3)]
    )
    lower = np.tril(random.random((3, 3))) + np.eye(3)
    arrays = {"a": a, "b": b, "c": c, "ab": c, "ba": c.T, "s": s, "left": left, "right": right}
    arrays["l"] = lower @ lower.T
    expected = {
        "ab": a @ b,
        "c": 2 * a @ b - c,
        "ba": b.T @ a.T,
        "s": np.tril(3 * a.T @ a + s) + np.triu(s, 1),
        "l": lower + np.triu(arrays["l"], 1),
        "left": 2 * np.linalg.inv(lower) @ left,
        "right": right @ np.linalg.inv(lower.T),
    }
    job = {
        "buffers": {name: {"type": dtype, "values": x.tolist()} for name, x in arrays.items()},
        "tasks": [
            {"call": "gemm", "a": "a", "b": "b", "c": "ab"},
            {"call": "gemm", "a": "a", "b": "b", "c": "c", "alpha": 2, "beta": -1},
            {
                "call": "gemm",
                "a": "b",
                "b": "a",
                "c": "ba",
                "transpose_a": True,
                "transpose_b": True,
            },
            {"call": "syrk", "a": "a", "c": "s", "alpha": 3, "beta": 1, "transpose_a": True},
            {"call": "potrf", "a": "l"},
            {"call": "trsm", "a": "l", "b": "left", "alpha": 2},
            {"call": "trsm", "a": "l", "b": "right", "side": "right", "transpose_a": True},
        ],
        "print": list(expected),
    }
    for name, value in gputask.values(job).items():
        np.testing.assert_allclose(value, expected[name], atol=tolerance, err_msg=name)


def test_a_map_may_list_more_buffers_than_it_sees(gputask):
    names = [f"b{i}" for i in range(4096)]
    job = {
        "buffers": {name: {"type": "i32", "values": i} for i, name in enumerate(names)},
        "tasks": {"map": "b0 += b4095;", "reduce": {"b0": "sum"}, "read": names[1:]},
        "print": "b0",
    }
    assert gputask.values(job) == {"b0": 4095}


def test_a_job_that_is_run_often_has_its_maps_fused(gputask):
    job = gputask.write("""
        buffers: {x: {type: i32, values: [1, 2, 3]}, t: {like: x}, total: {type: i32}}
        tasks:
          - {map: "t[i] = 5 * x[i];", read: x, write: t}
          - {map: "x[i] += t[i];", read: t, rw: x}
          - {map: "total += x[i];", read: x, reduce: {total: sum}}
        print: [x, total]
    """)
    deadline = time.monotonic() + 60
    while True:
        report = json.loads(gputask("run", job, "--json").stdout)
        assert (report["values"], report["tasks"]) == ({"x": [6, 12, 18], "total": 36}, 3)
        if report["stats"]["fused_maps"] == 3:
            break
        assert time.monotonic() < deadline
