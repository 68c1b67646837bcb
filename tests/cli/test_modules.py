"""Kernels in job files: their arguments' types, their variables and what they print."""

import json

import pytest

SOURCE = r"""
__device__ int runs;
__global__ void count(int *x) { *x = ++runs; }
__global__ void scale(double *x, double by) { *x *= by; }
__global__ void say(int n) { printf("n is %d\n", n); assert(n > 0); }
"""


def job(kernel, args, type="i32"):
    return {
        "modules": {"m": {"source": SOURCE}},
        "buffers": {"x": {"type": type}},
        "tasks": [
            {"call": "fill", "to": "x", "value": 3},
            {"kernel": f"m.{kernel}", "threads": 1, "block": 1, "args": args},
        ],
        "print": "x",
    }


def test_arguments_are_converted_or_refused(gputask):
    args = [{"rw": "x"}, {"i64": 2}]
    assert gputask.values(job("scale", args, "f64")) == {"x": 6}
    message = gputask.error(job("scale", args, "f32"), status=65)
    assert "argument 1 is a buffer of f32, but the kernel takes double *" in message


@pytest.mark.parametrize("mode", ["write", "read"])
def test_each_run_has_its_own_variables(gputask, mode):
    assert [gputask.values(job("count", [{mode: "x"}])) for _ in range(2)] == [{"x": 1}] * 2


def test_printf_goes_to_the_output_and_leaves_json_valid(gputask):
    name = gputask.write(job("say", [{"i32": 4}]))
    assert gputask("run", name).stdout == "n is 4\nx = 3\n"
    done = gputask("run", "--json", name)
    assert json.loads(done.stdout)["values"] == {"x": 3}
    assert done.stderr == "n is 4\n"


def test_a_queued_job_prints_to_its_log(gputask):
    id = gputask("submit", gputask.write(job("say", [{"i32": -1}]))).stdout.strip()
    gputask("wait", id, status=1)
    log = gputask("logs", id).stdout
    assert "n is -1\n" in log and "assertion failed: n > 0\n" in log
