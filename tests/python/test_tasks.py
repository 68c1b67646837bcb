"""Arguments, modules, loops, plans, and how failures are reported."""

import inspect
import os
import pickle
import time

import gputask
import numpy as np
import pytest
from gputask import _routines
from numpy.testing import assert_array_equal
from rig import FOREVER, Kernels, blocked, cell, endless, serving

SCALE = '#include "factor.h"\ntemplate <int N> __global__ void scale(double *x) { *x *= N * F; }'


def test_scalars_keep_their_type(gpu, kernels):
    out = gpu.zeros(8)
    values = np.int8(-3), np.uint16(60000), np.int32(-7), np.uint64(2**63), np.float32(0.5)
    values += np.True_, np.int64(-(2**40)), 0.1
    kernels.widths[1, 1](out.write, *values)
    assert out.numpy().tolist() == [float(value) for value in values]


def test_geometry(gpu, kernels):
    for launch, threads in [
        (kernels.count[(2, 3), (4, 1, 2)], 48),
        (kernels.count[np.int64(2), 8, 0], 16),
        (kernels.count[(2, 0), 8], 0),
        (kernels.count.threads(9, block=4), 12),
    ]:
        total = cell(gpu)
        launch(total.rw)
        assert total.item() == threads


def test_offsets_and_named_fields(gpu, kernels):
    values = gpu.array([10, 20, 30])
    fields = [(f"cell{i}", "u8") for i in range(64)]
    sources = np.zeros((), [*fields, ("shift", "i8")])
    sources["shift"] = 5
    addresses = {field: values.read.at(1) for field, _ in fields}
    kernels.gather[1, 1](values.rw.at(2), gputask.Struct(sources, addresses))
    assert_array_equal(values.numpy(), [10, 20, 64 * 20 + 5])


@pytest.mark.parametrize(
    "misuse, words",
    [
        (lambda k, x: k.set[1, 1](x, 1.0), "argument 1 is of type Buffer.*x.read"),
        (lambda k, x: k.set[1, 1](x.write, np.zeros(3)), "argument 2 is of type ndarray"),
        (lambda k, x: k.set[1, 1](x.write, 1j), "argument 2 is of type complex"),
        (lambda k, x: k.set[1, 1](x.write, np.datetime64(1, "s")), "of type datetime64"),
        (lambda k, x: k.set[1, 1](x.write, 0.5), "argument 2 is the f64 0.5"),
        (lambda k, x: gputask.Variable(2**63), "does not fit in an int64"),
        (lambda k, x: k.set[1, 1](x.write), "set.*argument"),
        (lambda k, x: k.set[1, 1](x.write, x.read), "set.*argument 2"),
        (lambda k, x: k.set[1, 4096](x.write, np.int64(1)), "4096"),
        (lambda k, x: k.set[2**32, 1](x.write, 1), "4294967296 is not a whole number from"),
        (lambda k, x: k.set[(1,) * 4, 1](x.write, 1), "1 to 3 sizes"),
        (lambda k, x: k.set[[1], 1], "a number or a tuple"),
        (lambda k, x: k.set[1], r"kernel\[grid, block\]"),
        (lambda k, x: k.missing[1, 1](), "missing"),
        (lambda k, x: gputask.Struct(bytes(8), {"to": x.read}), "no field 'to'"),
        (lambda k, x: k.gather[1, 1](x.rw, gputask.Struct(bytes(8), {4: x.read})), "offset 4"),
    ],
)
def test_bad_launches_are_named(gpu, kernels, misuse, words):
    with pytest.raises(gputask.Error, match=words):
        misuse(kernels, cell(gpu))
        gpu.submit().result()


def test_a_module_from_text_with_headers_and_options(gpu):
    x = gpu.array(1.0)
    module = gpu.module(source=SCALE, headers={"factor.h": "#define F G"}, options=["-DG=7"])
    scale = module.kernel("scale<3>")
    scale[1, 1](x.rw)
    module.close()
    assert x.item() == 21
    with pytest.raises(gputask.InvalidError, match="stale"):
        scale[1, 1](x.read)
    with pytest.raises(gputask.NotFoundError, match="absent.cu"):
        gpu.module("absent.cu")
    with pytest.raises(gputask.InvalidError, match="as source="):
        gpu.module(SCALE)


def linked_module(folder, source, files):
    """Returns the path of app/m.cu, beside which `inc` is a link to lib/inc."""
    kernel = "__global__ void put(long long *out) { *out = V; }"
    for path, text in (files | {"app/m.cu": f"{source}\n{kernel}"}).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    (folder / "app/inc").symlink_to("../lib/inc")
    return folder / "app/m.cu"


def test_includes_follow_a_linked_folder(gpu, tmp_path):
    files = {
        "lib/inc/a.h": '#include "../c.h"\n#include "../inc/b.h"',
        "lib/inc/b.h": "",
        "lib/c.h": '#include "d.h"',
        "lib/d.h": "#define V 1",
        "app/d.h": "#define V 2",
    }
    out = cell(gpu)
    path = linked_module(tmp_path, '#include "inc/a.h"\n#include "inc/b.h"', files)
    gpu.module(path).kernel("put")[1, 1](out.write)
    assert out.item() == 1


@pytest.mark.parametrize("also", ["", '#include "d.h"'])
def test_a_header_behind_a_link_finds_one_beside_the_source(gpu, tmp_path, also):
    files = {
        "lib/inc/a.h": '#include "../c.h"',
        "lib/c.h": '#include "d.h"',
        "app/d.h": "#define V 2",
    }
    out = cell(gpu)
    path = linked_module(tmp_path, f'#include "inc/a.h"\n{also}', files)
    gpu.module(path).kernel("put")[1, 1](out.write)
    assert out.item() == 2


@pytest.mark.parametrize("places", [["app", "lib"], ["app"], ["lib"]])
def test_a_link_may_not_give_two_headers_one_name(gpu, tmp_path, places):
    files = {f"{place}/c.h": f"#ifndef V\n#define V '{place[0]}'\n#endif" for place in places}
    files["lib/inc/a.h"] = '#include "../c.h"'
    path = linked_module(tmp_path, '#include "inc/a.h"\n#include "c.h"', files)
    with pytest.raises(gputask.InvalidError, match=r"inc/\.\./c\.h.*symbolic link"):
        gpu.module(path)


def test_a_map_that_could_not_compile_is_tried_again(tmp_path, monkeypatch):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    with serving() as socket, gputask.connect(socket) as gpu:
        total = cell(gpu)
        temporary.rename(tmp_path / "gone")  # A compiler may have its folder there already.
        gpu.map("total += i;", over=5, total=total.reduce("sum"))
        with pytest.raises(gputask.FailedError, match="cannot make a directory"):
            gpu.submit().result()
        temporary.mkdir()
        gpu.map("total += i;", over=5, total=total.reduce("sum"))
        assert total.item() == 10


def test_waiting_tasks_of_a_map_share_each_try(tmp_path, monkeypatch):
    runs, gate, compiler = tmp_path / "runs", tmp_path / "gate", tmp_path / "g++"
    compiler.write_text(
        f"#!/bin/sh\necho >>{runs}\nuntil rm {gate}; do sleep 0.01; done 2>/dev/null\nexit 1\n"
    )
    compiler.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with serving() as socket, gputask.connect(socket) as gpu:
        for tries in 1, 2:
            x = cell(gpu)
            for _ in range(1000):
                gpu.map("x = 7;", x=x.write)
            batch = gpu.submit()
            gpu.stats()
            gate.touch()
            with pytest.raises(gputask.UnsupportedError, match="PATH"):
                batch.result()
            assert runs.read_text().count("\n") == tries

        # The rest of this batch comes after its try has failed.
        compiler.write_text(f"#!/bin/sh\necho >>{runs}\nexit 1\n")
        for _ in range(50):
            gpu.map("x = 7;", x=x.write)
            gpu.stats()
            time.sleep(0.01)
        with pytest.raises(gputask.UnsupportedError, match="PATH"):
            gpu.submit().result()
        assert runs.read_text().count("\n") == 3
        compiler.unlink()
        x = cell(gpu)
        gpu.map("x = 7;", x=x.write)
        assert x.item() == 7


def test_a_compile_error_reads_like_a_compilers(gpu):
    x = gpu.zeros(3)
    gpu.label("update")
    gpu.map("x[i] = 1;\nx[i] += missing_name;", x=x.rw)
    with pytest.raises(gputask.CompileError, match=r"(?s)update.*\b2\b.*missing_name") as failure:
        x.numpy()
    copy = pickle.loads(pickle.dumps(failure.value))
    assert (type(copy), str(copy), copy.code) == (failure.type, str(failure.value), "compile")


def test_a_compile_error_names_the_line_of_its_call(gpu):
    def fails_at(line):
        with pytest.raises(gputask.CompileError, match="missing_name") as failure:
            gpu.sync()
        assert f"{__file__}:{line}: " in str(failure.value)

    here, x, body = inspect.currentframe(), gpu.zeros(3), "x[i] = missing_name;"
    gpu.map(body, x=x.rw, missing_name=1.0)
    gpu.map(body, x=x.rw)
    fails_at(here.f_lineno - 1)
    with gpu.repeat(2):
        gpu.map(body, x=gpu.zeros(3).rw)
    fails_at(here.f_lineno - 1)
    module = gpu.module(source="__global__ void f() { missing_name; }")
    module.kernel("f")
    fails_at(here.f_lineno - 2)


def test_a_failure_that_was_caught_hides_no_other(gpu, kernels):
    kernels.set[1, 1](cell(gpu).write)
    with pytest.raises(gputask.InvalidError, match="must agree"):
        gpu.zeros(2).copy_from(gpu.zeros(3))
    with pytest.raises(gputask.InvalidError, match="set"):
        gpu.submit().result()

    with pytest.raises(gputask.InvalidError, match="must agree"):
        gpu.zeros(2).copy_from(gpu.zeros(3))
    kernels.add[1, 1](cell(gpu).write)
    ticket = gpu.submit()
    for _ in range(2):
        with pytest.raises(gputask.InvalidError, match="add"):
            ticket.result()


def test_leaving_the_block_finishes_work_and_raises_what_nobody_saw(socket, gpu, name):
    with pytest.raises(gputask.InvalidError, match="add"), gputask.connect(socket) as other:
        kernels = Kernels(other)
        kernels.add[1, 1]()
        other.submit()
        kernels.set[1, 1](cell(other, name=name).write, np.int64(9))
    assert gpu.open(name).item() == 9


def test_leaving_the_block_by_an_exception_drops_work(socket):
    with pytest.raises(KeyError), gputask.connect(socket, isolated=True) as other:
        endless(other, Kernels(other))
        ticket = other.submit()
        raise KeyError
    with pytest.raises(gputask.ClosedError):
        ticket.result()


def test_a_loop_and_its_limit(gpu, kernels):
    go, total = cell(gpu, 1), cell(gpu)
    with gpu.while_(go, 5, continue_on_limit=True):
        kernels.count[1, 1](total.rw)
        kernels.count[1, 1](gpu.zeros((), np.int64).rw)  # Collected inside the loop.
    assert total.item() == 5
    with gpu.while_(go, 5):
        kernels.count[1, 1](total.rw)
    with pytest.raises(gputask.FailedError, match="limit"):
        total.item()


def test_half_a_loop_never_runs(gpu, kernels):
    total, frames = cell(gpu), []
    with pytest.raises(KeyError), gpu.repeat(3), gpu.repeat(2):
        kernels.count[1, 1](total.rw)
        total.save(frames.append)
        raise KeyError
    gpu.submit().result()
    with pytest.raises(gputask.CancelledError, match="KeyError was raised"):
        total.item()
    assert frames == []
    with pytest.raises(gputask.InvalidError, match="inside a loop"), gpu.repeat(3):
        total.item()


def test_plans_with_bindings_and_saves(gpu, kernels):
    x, y, amount, frames = cell(gpu), cell(gpu, 100), gputask.Variable(1), []
    with gpu.plan() as plan, gpu.repeat(2):
        kernels.add[1, 1](x.write, x.read, amount)
        x.save(frames.append)
    plan.run()
    plan.run({x: y, amount: 10})
    plan.run({amount: np.int8(5)})
    with pytest.raises(gputask.InvalidError, match="0.5 does not fit"):
        plan.run({amount: 0.5})
    with pytest.raises(gputask.ArgumentError):
        plan.run({x: 1})
    del plan
    gpu.submit().result()
    assert frames == [1, 2, 110, 120, 7, 12]


def test_a_receiver_that_raises_loses_no_other_array(gpu, kernels):
    x, frames = cell(gpu), []
    with gpu.repeat(3):
        x.save(lambda frame: frames.append(6 // int(frame)))
        kernels.count[1, 1](x.rw)
    ticket = gpu.submit()
    with pytest.raises(ZeroDivisionError):
        ticket.result()
    ticket.result()
    assert frames == [6, 3]


def test_a_receiver_may_use_the_client(gpu, kernels):
    x, seen = cell(gpu), []
    with gpu.repeat(500):
        kernels.count[1, 1](x.rw)
        x.save(lambda array: seen.append(gpu.array(array).item()))
    gpu.sync()
    assert seen == list(range(1, 501))


def test_a_receivers_tasks_join_no_loop(gpu, kernels):
    x, calls = cell(gpu), cell(gpu)
    x.save(lambda _: kernels.count[1, 1](calls.rw))
    ticket = gpu.submit()
    with gpu.repeat(10):
        ticket.result()  # As a launch does that waits for room.
        kernels.count[1, 1](x.rw)
    ticket.result()
    assert (x.item(), calls.item()) == (10, 1)


def test_leaving_the_block_finishes_what_receivers_add(socket, gpu, name):
    with gputask.connect(socket) as other:
        x = cell(other, name=name)
        x.save(lambda _: x.save(lambda _: other.map("x = 5;", x=x.write)))
    assert gpu.open(name).item() == 5


def test_a_receiver_leaves_its_threads_tasks_to_that_threads_ticket(gpu, socket, name):
    cell(gpu).save(lambda _: gpu.submit())
    with blocked(socket, gpu, name) as (gate, _):
        saving = gpu.submit()
        gate.fill(1)
        saving.result()
        with pytest.raises(gputask.TimeoutError):
            gpu.submit().result(0.1)


def test_creating_a_named_buffer_hides_no_failure_of_a_receivers(gpu, socket, name, monkeypatch):
    x, singular = cell(gpu, name=name), gpu.zeros((1, 1))
    x.save(lambda _: gpu.potrf(singular))
    gpu.submit()
    with gputask.connect(socket) as other, other.open(name).acquire():
        monkeypatch.setattr("gputask._session.COLLECT_EVERY", 1)
    cell(gpu, name=name + "-next")
    with pytest.raises(gputask.Error, match="pivot"):
        gpu.sync()
        gpu.sync()  # The receiver may have run only in the first.


def test_threads_counts_with_any_integer(gpu, kernels):
    x = cell(gpu)
    for kind in int, np.int8, np.uint8, np.uint32, np.uint64:
        kernels.count.threads(kind(1), kind(1))(x.rw)
    assert x.item() == 5
    for count in -1, 2.0:
        with pytest.raises(gputask.ArgumentError, match=f"{count} is not a whole number"):
            kernels.count.threads(count)(x.rw)


def test_trace_and_priority(gpu, kernels):
    x, spans = cell(gpu), []
    gpu.trace(spans.append)
    gpu.set_priority("high")
    gpu.label("première")
    kernels.count[1, 1](x.rw)
    kernels.set[1, 1](x.rw, np.int64(4))
    gpu.sync()
    times = {span.name: span for span in spans}
    assert times["première"].start_ns <= times["première"].end_ns <= times["set"].end_ns


def test_cancel(gpu, kernels):
    counter = endless(gpu, kernels)
    ticket = gpu.submit()
    with pytest.raises(TimeoutError):
        ticket.result(0.05)
    assert not ticket.done()
    ticket.cancel()
    with pytest.raises(gputask.CancelledError):
        ticket.result()
    assert ticket.done()
    counter.fill(1)
    assert counter.item() == 1

    endless(gpu, kernels)
    ticket = gpu.submit()
    with gpu.repeat(FOREVER):
        kernels.count[1, 1](counter.rw)
    gpu.cancel_all()
    gpu.sync()
    with pytest.raises(gputask.CancelledError):
        ticket.result()


def test_a_time_limit_and_a_fault_end_the_client(socket):
    with pytest.raises(gputask.TimeLimitError):
        with gputask.connect(socket, isolated=True, time_limit=0.2) as gpu:
            endless(gpu, Kernels(gpu))
    with pytest.raises(gputask.FaultError), gputask.connect(socket, isolated=True) as gpu:
        Kernels(gpu).poke[1, 1](np.uint64(8))
    with pytest.raises(gputask.ClosedError):
        gpu.zeros()


def test_connecting(socket, tmp_path):
    with pytest.raises(gputask.UnavailableError, match="absent"):
        gputask.connect(tmp_path / "absent")
    with pytest.raises(gputask.UnavailableError, match="cuda:99"):
        gputask.connect(socket, device="cuda:99")
    with pytest.raises(gputask.InvalidError, match="'fast' is none of auto"):
        gputask.connect(socket, executor="fast")
    with gputask.connect(socket, priority="low") as gpu:
        assert gpu.device in [each["name"] for each in gputask.daemon_status(socket)["devices"]]


def test_falling_back_to_the_cpu_warns(socket, monkeypatch, recwarn):
    monkeypatch.setenv("GPUTASK_SYSTEM_DIR", os.path.dirname(socket))
    monkeypatch.delenv("GPUTASK_SOCKET", raising=False)
    gputask.connect(device="host").close()
    gputask.connect(socket).close()
    assert not recwarn
    with pytest.warns(RuntimeWarning, match="no GPU") as warned:
        gputask.connect().close()
    assert warned[0].filename == __file__


def test_every_use_after_close_raises(gpu, kernels, name):
    x, kernel = cell(gpu, name=name), kernels.count
    with gpu.plan() as plan:
        kernel[1, 1](x.rw)
    gpu.close()
    for use in [
        *(x.numpy, x.acquire, x.acquire_device, plan.run, gpu.token, gpu.named, gpu.stats),
        *(gpu.submit, gpu.sync, gpu.cancel_all, gpu.repeat(1).__enter__, gpu.plan().__enter__),
        lambda: x.upload(1),
        lambda: x.fill(1),
        lambda: x.save(print),
        lambda: kernel[1, 1](x.rw),
        lambda: kernels.set,
        lambda: gpu.map(";", x=x.rw),
        lambda: gpu.module(source=""),
        lambda: gpu.gemm(x, x, x),
        lambda: gpu.open(name),
        lambda: gpu.array([1], name=name),
        lambda: gpu.trace(print),
    ]:
        with pytest.raises(gputask.ClosedError, match="the client is closed"):
            use()
    for thing in x, plan, kernels.module, gpu:
        thing.close()


@pytest.mark.parametrize("routine", _routines.ROUTINES, ids=lambda routine: routine.name)
def test_a_routines_method_agrees_with_its_row(routine):
    def described(signature):
        return [(each.name, each.kind, each.default) for each in signature.parameters.values()]

    method = getattr(gputask.Client, routine.name)
    assert described(inspect.signature(method)) == described(routine.signature())
    assert method.__doc__ == routine.help


def test_a_method_is_made_from_a_routines_row(gpu):
    trsm = _routines.method_for(next(row for row in _routines.ROUTINES if row.name == "trsm"))
    a, b = gpu.array([[2.0, 0], [1, 4]]), gpu.array([[4.0, 8]])
    trsm(gpu, a, b=b, right=True)
    assert_array_equal(b.numpy(), [[1, 2]])
    trsm(gpu, a, b, alpha=8, transpose_a=True, right=True)
    assert_array_equal(b.numpy(), [[4, 3]])
    with pytest.raises(TypeError, match="beta"):
        trsm(gpu, a, b, beta=1)
