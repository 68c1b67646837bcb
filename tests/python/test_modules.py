"""Arguments' types, undeclared writes, device variables, printing and unloading."""

import pathlib
import threading

import gputask
import numpy as np
import pytest
from rig import DEVICE, cell, serving, wait_for

SOURCE = """
#include <cuda_fp16.h>
struct span { const double *from; double *to; };
struct point { float x, y; };
extern "C" __global__ void scale(double *x, double by) { *x *= by; }
template <class T> __global__ void put(T *x, T value) { *x = value; }
__global__ void mixed(int a, double *out, float b, const double *maybe, bool c, short d, __half e,
                      unsigned f)
{
    double all[] = {(double)a, b, maybe ? *maybe : -1, (double)c, (double)d, __half2float(e),
                    (double)f};
    for (int i = 0; i < 7; i++)
        out[i] = all[i];
}
__global__ void loose(void *a, const char *b, float4 *c, point *d, unsigned *e, double *f)
{
    *(float *)a = b[0] + c->w + d->y + *e + *f;
}
__global__ void move(span s) { *s.to = *s.from; }
__global__ void bump(long long *x) { ++*x; }
__global__ void sneak(const long long *x) { ++*(long long *)x; }
__global__ void copy(long long *y, const long long *x) { *y = *x; }
__global__ void lax_copy(long long *y, long long *x) { *y = *x; }
"""
NAMES = "scale put<float> put<int> mixed loose move bump sneak copy lax_copy".split()
COUNTERS = {
    "device": "__device__ int n; __global__ void count(long long *x) { *x = ++n; }",
    "static": "__global__ void count(long long *x) { static int n; *x = ++n; }",
}
TALKER = r"""
__global__ void say(int n, const char *text)
{
    printf("%d %5.2f|%-4s|%c%%%lld %#x %.*s %*d %zu\n", n, 1.5f, "ab", 'z', -1LL << 40, 255, 2,
           text, 3, 7, sizeof(int));
}
__global__ void chatter(int n) { printf("line %d\n", n + blockIdx.x * blockDim.x + threadIdx.x); }
__global__ void insist(int n) { printf("checking\n"); assert(n > 0); }
"""


class Kernels(dict):
    def __init__(self, gpu, source=SOURCE, names=NAMES):
        module = gpu.module(source=source)
        super().__init__({name: module.kernel(name)[1, 1] for name in names})


@pytest.fixture(params=["loading", "loaded"])
def run(gpu, request):
    """A new client's kernels load while its first tasks wait, unless it waits for them first."""
    kernels = Kernels(gpu)
    if request.param == "loaded":
        gpu.sync()
    return kernels


def span(source, target):
    return gputask.Struct(bytes(16), {0: source, 8: target})


def refused(gpu, *words):
    with pytest.raises(gputask.InvalidError) as raised:
        gpu.sync()
    assert all(word in str(raised.value) for word in words), raised.value


WRONG = [
    ("scale", lambda b: (b("f8"), np.int64(2**53 + 1)), ["argument 2", "i64", "double"]),
    ("scale", lambda b: (b("f4"), 2.0), ["argument 1", "f32", "double *"]),
    ("scale", lambda b: (b("i8"), 2.0), ["argument 1", "i64", "double *"]),
    ("scale", lambda b: (8, 2.0), ["argument 1", "scalar i64", "double *"]),
    ("scale", lambda b: (b("f8"), b("f8")), ["argument 2", "buffer of f64", "double"]),
    ("put<float>", lambda b: (b("i4"), 1.0), ["argument 1", "i32", "float *"]),
    ("put<float>", lambda b: (b("f4"), 0.1), ["argument 2", "f64 0.1", "float"]),
    ("put<int>", lambda b: (b("i4"), 2.5), ["argument 2", "f64 2.5", "int"]),
    ("put<int>", lambda b: (b("i4"), 2**31), ["argument 2", "i64 2147483648", "int"]),
    ("put<int>", lambda b: (b("i4"), np.float32("nan")), ["argument 2", "f32", "int"]),
    ("move", lambda b: (span(b("f8"), b("f4")),), ["offset 8 of argument 1", "f32", "double *"]),
    ("loose", lambda b: [b(t) for t in "f4 u1 f8 f4 u4 f8".split()], ["argument 3", "f64"]),
    ("loose", lambda b: [b(t) for t in "f4 u1 f4 i4 u4 f8".split()], ["argument 4", "i32"]),
]


@pytest.mark.parametrize(("kernel", "arguments", "words"), WRONG)
def test_a_wrong_type_is_refused(gpu, run, kernel, arguments, words):
    run[kernel](*arguments(lambda dtype: gpu.zeros(4, dtype).rw))
    refused(gpu, kernel, *words)


def test_a_number_is_converted_if_that_is_exact(gpu, run):
    out, nine = gpu.zeros(7), gpu.array(9.0)
    run["mixed"](-7, out.write, 0.5, nine.read, 1, np.int8(-3), 2**-24, np.int32(-1))
    assert out.numpy().tolist() == [-7, 0.5, 9, 1, -3, 2**-24, 2**32 - 1]
    run["mixed"](True, out.write, np.float16(-2), 0, False, 4.0, -65504, np.uint8(200))
    assert out.numpy().tolist() == [1, -2, -1, 0, 4, -65504, 200]


def test_what_c_programmers_do_on_purpose_is_accepted(gpu, run):
    out, floats = gpu.zeros(1, "f4"), gpu.array([1, 2, 3, 4], "f4")
    others = gpu.array([5], "i8"), floats, floats, gpu.array([6], "i4")
    run["loose"](out.write, *(x.read for x in others), gpu.array(np.ones(1).view("u1")).read)
    assert out.item() == 5 + 4 + 2 + 6 + 1


@pytest.mark.parametrize("executor", ["stream", "graph"])
def test_a_plans_variable_is_converted_for_each_run(gpu, run):
    out, a, b = gpu.zeros(7), gputask.Variable(1), gputask.Variable(np.int8(2))
    with gpu.plan() as plan, gpu.repeat(2):
        run["mixed"](a, out.write, b, 0, False, a, 0, 0)
    plan.run({a: -5, b: np.int8(-6)})
    assert out.numpy().tolist() == [-5, -6, -1, 0, -5, 0, 0]
    plan.run()
    assert out.numpy().tolist() == [1, 2, -1, 0, 1, 0, 0]
    plan.run({a: 2**15})
    refused(gpu, "variable", "i64 32768", "short")


@pytest.mark.parametrize("executor", ["auto", "stream", "graph"])
@pytest.mark.parametrize("kernel", ["bump", "sneak"])
def test_a_store_into_a_read_buffer_counts(gpu, run, kernel):
    x, other, seen = cell(gpu, 10), cell(gpu, 20), [cell(gpu) for _ in range(3)]
    for each in seen:
        run[kernel](x.read)
        run["copy"](each.write, x.read)
    with gpu.plan() as plan, gpu.repeat(2):
        run[kernel](x.read)
    plan.run()
    plan.run({x: other})
    assert [each.item() for each in (*seen, x, other)] == [11, 12, 13, 15, 22]
    # Now the host has a copy, which the next store makes stale.
    for expected in 15, 16, 18:
        with x.acquire("read") as value:
            assert value == expected
        run[kernel](x.read) if expected == 15 else plan.run()


@pytest.mark.parametrize(
    "body",
    [
        "((double *)&x[i])[0] = 7;",
        "const_cast<double &>(x[i]) = 7; total += x[i];",
        "*const_cast<double *>(x + i) = 7;",
        "double seven = 7; memcpy((void *)(x + i), &seven, 8);",
        "const double *p = x; (double &)p[i] = 7;",
    ],
)
def test_a_maps_store_through_a_cast_counts(gpu, body):
    x, total = gpu.array([1.0, 2.0]), gpu.zeros(())
    with x.acquire("read") as values:
        assert values.tolist() == [1, 2]
    gpu.map(body, over=2, x=x.read, total=total.reduce("sum"))
    with x.acquire("read") as values:
        assert values.tolist() == [7, 7]


def test_a_store_through_a_field_counts(gpu, run):
    x, y = gpu.array(3.0), gpu.array(4.0)
    with y.acquire("read") as value:
        assert value == 4
    run["move"](span(x.read, y.read))
    with y.acquire("read") as value:
        assert value == 3


@pytest.mark.parametrize("kernel", ["copy", "lax_copy"])
def test_a_kernel_that_only_reads_runs_beside_another_reader(gpu, kernel):
    x, y, z = cell(gpu, 5), cell(gpu), cell(gpu)
    with x.acquire("read"):
        launch = Kernels(gpu, f"// {id(gpu)} {kernel}" + SOURCE, [kernel])[kernel]
        launch(y.write, x.read)
        with gpu.repeat(2):
            launch(z.write, x.read)
        assert (y.item(), z.item()) == (5, 5)


def test_a_hidden_store_cannot_wait_for_its_own_reader(gpu):
    x = cell(gpu, 5)
    with x.acquire("read") as value:
        Kernels(gpu, "// held" + SOURCE, ["bump"])["bump"](x.read)
        with pytest.raises(gputask.DeadlockError):
            gpu.sync()
        assert value == 5
    assert x.item() == 6


def test_a_failure_does_not_spoil_what_was_declared_read(gpu, run):
    x, spoiled = cell(gpu, 5), cell(gpu)
    run["bump"](spoiled.rw, 1)
    with gpu.repeat(1):
        run["bump"](x.read)
        run["bump"](spoiled.rw)
    run["bump"](x.read, spoiled.read.also())
    refused(gpu, "arguments")
    assert x.item() in (5, 6)


@pytest.mark.parametrize("kind", COUNTERS)
def test_each_client_has_its_own_variables(socket, kind):
    def count(gpu):
        x = cell(gpu)
        with gpu.module(source=COUNTERS[kind]) as module:
            module.kernel("count")[1, 1](x.write)
        return x

    with gputask.connect(socket) as first, gputask.connect(socket) as second:
        counts = [count(first), count(second)]
        first.submit()
        assert [x.item() for x in reversed(counts)] == [1, 1]
        assert count(first).item() == 2
        with gputask.connect(socket) as third:
            assert count(third).item() == 1


def test_a_maps_static_variable_is_the_clients_own(socket, gpu):
    for _ in range(2):
        with gputask.connect(socket) as client:
            x = cell(client)
            client.map("static int n; x = ++n;", x=x.write)
            assert x.item() == 1


def test_printf_is_in_the_output_when_the_wait_returns(gpu, capsys):
    say = Kernels(gpu, TALKER, ["say"])["say"]
    for n in range(3):
        say(n, gpu.array(np.frombuffer(b"xy", "u1")).read)
        gpu.sync()
        assert capsys.readouterr() == (f"{n}  1.50|ab  |z%-1099511627776 0xff xy   7 4\n", "")
    gpu.map('printf("%lld of %g\\n", i, x);', over=1, x=2.5)
    gpu.sync()
    assert capsys.readouterr().out == "0 of 2.5\n"


def test_each_client_gets_all_its_own_lines_and_no_others(socket, monkeypatch):
    count, printed = 2**17, {}

    class Output:
        def write(self, text):
            printed[threading.current_thread()] += text

        def flush(self):
            pass

    def chatter(first):
        with gputask.connect(socket) as gpu:
            gpu.module(source=TALKER).kernel("chatter").threads(count)(first)
            gpu.sync()

    monkeypatch.setattr("sys.stdout", Output())
    printed = {threading.Thread(target=chatter, args=[n * count]): "" for n in range(2)}
    for thread in printed:
        thread.start()
    for n, thread in enumerate(list(printed)):
        thread.join()
        assert sorted(printed[thread].splitlines()) == sorted(
            f"line {i}" for i in range(n * count, (n + 1) * count)
        )


def test_a_failed_assert_is_told_to_its_client_alone(capfd):
    with serving() as socket:
        other, gpu = gputask.connect(socket), gputask.connect(socket)
        Kernels(other, TALKER, ["insist"])
        other.sync()
        gpu.module(source=TALKER).kernel("insist")[1, 1](0)
        for client in gpu, other:
            with pytest.raises(gputask.FaultError), client:
                client.sync()
    out, err = capfd.readouterr()
    assert out == "checking\n"
    assert err.count("n > 0") == 1
    assert "source.cu:8: block [0,0,0], thread [0,0,0]: assertion failed: n > 0\n" in err


def loaded_modules(gpu):
    """On the host, each is a file of its own."""
    lines = pathlib.Path(f"/proc/{gpu.stats()['worker_pid']}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "gputask-module" in line}


on_the_host = pytest.mark.skipif(DEVICE != "host", reason="only there can modules be counted")


@on_the_host
def test_a_clients_private_modules_go_with_it_and_shared_ones_stay():
    with serving() as socket, gputask.connect(socket) as watcher:
        for _ in range(2):
            with gputask.connect(socket) as gpu:
                Kernels(gpu)
                gpu.sync()
                shared = loaded_modules(gpu)
                Kernels(gpu, COUNTERS["device"], ["count"])
                Kernels(gpu, TALKER, ["say"])
                gpu.sync()
                assert (len(shared), len(loaded_modules(gpu))) == (1, 3)
            wait_for(lambda kept=shared: loaded_modules(watcher) == kept)


def test_unused_maps_and_modules_are_unloaded():
    """Graphs, chains and plans that ran before an unload give the right results after it."""
    count = 80
    with serving() as socket, gputask.connect(socket) as gpu:
        x, counted = cell(gpu), cell(gpu)
        counter = gpu.module(source=COUNTERS["device"]).kernel("count")[1, 1]
        with gpu.plan() as plan:
            counter(counted.write)
            gpu.map("x -= 1;", x=x.rw)
        for n in range(count):
            with gpu.repeat(40):
                gpu.map(f"x += {n};", x=x.rw)
            plan.run()
            if n % 8 == 7:
                gpu.sync()
        if DEVICE == "host":
            wait_for(lambda: len(loaded_modules(gpu)) <= 70)
        for n in 0, 1, count - 1:
            gpu.map(f"x += {n};", x=x.rw)
        assert (x.item(), counted.item()) == (40 * sum(range(count)), count)
