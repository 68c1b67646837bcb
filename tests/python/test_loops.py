"""A loop or a plan gives what the same Python would give unrolled, or is refused."""

import contextlib
import dataclasses
import gc
import re
import textwrap
import threading
import types
import weakref

import gputask
import numpy as np
import pytest
from rig import FOREVER, PATIENCE, cell, wait_for


def step(gpu, source, target=None):
    target = gpu.zeros((), np.int64) if target is None else target
    gpu.map("b = a + 1;", a=source.read, b=target.write)
    return target


@contextlib.contextmanager
def three_times(gpu, kind):
    if kind == "plan":
        with gpu.plan() as plan:
            yield
        for _ in range(3):
            plan.run()
    else:
        loop = gpu.while_(cell(gpu, 1), 3, continue_on_limit=True)
        with gpu.repeat(3) if kind == "repeat" else loop:
            yield


@pytest.mark.parametrize("kind", ["repeat", "while", "plan"])
@pytest.mark.parametrize("data", [None, np.arange(3), np.arange(300_000), np.arange(0)])
def test_a_buffer_that_the_body_makes_starts_afresh(gpu, kind, data):
    with three_times(gpu, kind):
        t = gpu.zeros(1, np.int64) if data is None else gpu.array(data)
        gpu.map("t[i] += 1;", t=t.rw)
    assert np.array_equal(t.numpy(), [1] if data is None else data + 1)


@pytest.mark.parametrize("kind", ["repeat", "while", "plan"])
def test_nested_bodies_make_buffers(gpu, kernels, kind):
    total = cell(gpu)
    with three_times(gpu, kind):
        left, outer = cell(gpu, 4), gpu.zeros((), np.int64)
        with gpu.while_(left, 10):
            inner = gpu.zeros((), np.int64)
            kernels.count[1, 1](inner.rw)
            kernels.sum[1, 1](outer.write, outer.read, inner.read)
            kernels.add[1, 1](left.write, left.read, np.int64(-1))
        kernels.sum[1, 1](total.write, total.read, outer.read)
    assert (total.item(), outer.item(), inner.item()) == (12, 4, 1)


def test_the_data_of_a_body_is_freed_with_it(gpu):
    before = gpu.stats()["memory_used"]
    with gpu.plan() as plan:
        gpu.array(np.ones(2**17))
    plan.run()
    plan.close()
    gpu.sync()
    assert gpu.stats()["memory_used"] <= before


def test_making_a_buffer_leaves_the_label_to_the_next_task(gpu, kernels):
    with gpu.repeat(2):
        gpu.label("meant")
        kernels.count[1, 4096](gpu.zeros((), np.int64).rw)
    with pytest.raises(gputask.InvalidError, match="meant"):
        gpu.sync()


def test_what_a_body_cannot_repeat_is_refused(gpu, name):
    x = gpu.zeros(2)
    for call in [
        lambda: gpu.zeros(name=name),
        lambda: gpu.array(1, name=name),
        lambda: x.upload([1, 2]),
        lambda: gpu.zeros(2).upload([1], first=1),
    ]:
        with pytest.raises(gputask.InvalidError, match="inside a loop"), gpu.repeat(2):
            call()
    assert name not in gpu.named()


def test_a_loop_that_a_caught_refusal_has_failed_does_not_succeed(gpu):
    x = cell(gpu)
    with gpu.repeat(2):
        x.fill(1)
        with pytest.raises(gputask.InvalidError):
            x.item()
    with pytest.raises(gputask.InvalidError, match="inside a loop"):
        gpu.submit().result()


@pytest.mark.parametrize("kind", ["repeat", "while", "plan"])
def test_swap(gpu, kind):
    a, b = cell(gpu), cell(gpu)
    with three_times(gpu, kind):
        step(gpu, a, b)
        gpu.swap(a, b)
    assert (a.item(), b.item()) == (3, 2)
    with pytest.raises(gputask.InvalidError, match="swap"):
        gpu.swap(cell(gpu), gpu.zeros(2))


@dataclasses.dataclass(slots=True)
class Slots:
    a: gputask.Buffer
    b: gputask.Buffer

    def flip(self):
        self.a, self.b = self.b, self.a


def flipper(gpu, a, b):
    def advance():
        nonlocal a, b
        step(gpu, a, b)
        a, b = b, a

    return advance


def run(gpu, scope, before, block, body):
    """Runs a with block at the top of a module, or in a function. Returns its `a`."""
    text = "a, b, c, go = (cell(gpu, value) for value in (0, 0, 0, 1))\n"
    text += f"{before}\nwith {block}:\n{textwrap.indent(body, '    ')}\nresult.append(a)"
    if scope == "function":
        text = f"def main():\n{textwrap.indent(text, '    ')}\nmain()"
    result = []
    exec(text, globals() | {"gpu": gpu, "result": result, "Box": types.SimpleNamespace})
    return result[0]


EXCHANGES = {
    "a": ("", "step(gpu, a, b); a, b = b, a"),
    "c": ("", "step(gpu, c, c); a, b, c = b, c, a"),
    "s.a": ("s = Box(a=a, b=b)", "step(gpu, s.a, s.b); s.a, s.b = s.b, s.a"),
    "o.s.a": ("o = Box(s=Slots(a, b))", "step(gpu, o.s.a, o.s.b); o.s.flip()"),
    "p[0]": ("p = [a, b]", "step(gpu, *p); p.reverse()"),
    "t[0]": ("t = a, b", "step(gpu, *t); t = t[::-1]"),
    "d['x']": ("d = dict(x=a, y=b)", "step(gpu, *d.values()); d['x'], d['y'] = d['y'], d['x']"),
    "u": ("u, v = a.rw, b.rw", "gpu.map('b = a + 1;', a=u, b=v); u, v = v, u"),
    "b": ("", "c.copy_from(b); b, c = c, b"),
}
REPLACEMENTS = {
    "a": ("", "a = step(gpu, a)"),
    "x": ("x = a", "y = step(gpu, x); x = y"),
    "s.a": ("s = Slots(a, b)", "s = Slots(step(gpu, s.a), b)"),
    "h[-1]": ("h = [a]", "h.append(step(gpu, h[-1]))"),
    "b": ("advance = flipper(gpu, a, b)", "advance()"),
}
HARMLESS = [
    ("", "t = step(gpu, a); a.copy_from(t)"),
    ("t = step(gpu, a)", "t = step(gpu, a); gpu.swap(a, t)"),
    ("t = None", "t = step(gpu, a); a.copy_from(t)"),
    ("s = Box(t=b)", "s.t = step(gpu, a); a.copy_from(s.t)"),
    ("x = a", "for x in a, b:\n    step(gpu, x, x)"),
    ("x = a", "x = a; x = step(gpu, x); a.copy_from(x)"),
    ("", "step(gpu, a, b); a, b = b, a; a, b = b, a; a.copy_from(b)"),
    ("", "step(gpu, a, a); b, c = c, b"),
    ("kept = []", "kept.append(step(gpu, a)); a.copy_from(kept[-1])"),
]
scopes = pytest.mark.parametrize("scope", ["module", "function"])


def twice(cases):
    """What is remembered of a block must not change the verdict on it."""
    return [case for case in cases for _ in range(2)]


@scopes
@pytest.mark.parametrize(
    "block", ["gpu.repeat(10)", "gpu.while_(go, 9)", "three_times(gpu, 'repeat')", "gpu.plan()"]
)
def test_a_body_that_rebinds_its_buffers_is_refused(gpu, scope, block):
    cases = [*EXCHANGES.items(), *(REPLACEMENTS.items() if "plan" not in block else ())]
    for place, (before, body) in twice(cases):
        with pytest.raises(gputask.InvalidError, match=r"gpu\.swap") as refusal:
            run(gpu, scope, before, block, body)
        assert f"`{place}`" in str(refusal.value)


@scopes
def test_other_assignments_are_not_refused(gpu, scope):
    for before, body in twice(HARMLESS):
        assert run(gpu, scope, before, "gpu.repeat(10)", body).item() == 10
    assert run(gpu, scope, "", "gpu.repeat(1)", "a = step(gpu, a)").item() == 1


class Clock:
    def __init__(self):
        self.t = self.ticks = 0

    def tick(self, gpu, x):
        step(gpu, x, x)
        self.ticks += 1

    def record(self, x):
        x.fill(self.t)
        self.t += 1


ADVANCING = [
    ("t", "t = 0.0", "gpu.map('a += t;', a=a.rw, t=t); t += 0.5"),
    ("t", "t = np.int64(0)", "t += 1\nu = abs(t) * 2\na.fill(u)"),
    ("n", "n, p = 0, [a, b]", "step(gpu, p[n], p[1 - n]); n = 1 - n"),
    ("n", "n, p = 0, [a, b]", "x, y = p[n], p[1 - n]\nstep(gpu, x, y)\nn ^= 1"),
    ("on", "on = False", "if on:\n  step(gpu, a, b)\nelse:\n  step(gpu, b, a)\non = not on"),
    ("n", "n = 1", "for _ in range(n):\n  step(gpu, a, a)\nn += 1"),
    ("n", "n = 1", "with gpu.repeat(n):\n  step(gpu, a, a)\nn += 1"),
    ("s.t", "s = Box(t=0)", "a.fill(s.t); s.t += 1"),
    ("self.t", "s = Clock()", "s.record(a)"),
    ("s['t']", "s = dict(t=0)", "a.fill(s['t']); s['t'] += 1"),
    ("t[0]", "t = [0]", "a.fill(t[0]); t[0] += 1"),
    ("s.t[-1]", "s = Box(t=[5, 0])", "s.t[-1] = s.t[-1] + 1; a.fill(s.t[-1])"),
    ("s['t']", "s = dict(t=0)", "s['t'] = s['t'] + 1; a.fill(s['t'])"),
]
COUNTING = [
    ("n = 1", "n += 1; gpu.map('a += d;', a=a.rw, d=1)"),
    ("n = 0", "n += 1; print(n); gpu.label(f'step {n}'); step(gpu, a, a)"),
    ("n = 0", "n += step(gpu, a, a).size"),
    ("n = 0", "n += 1\nassert n < 9\nif n > 5:\n  print(n)\nstep(gpu, a, a)"),
    ("n = 7", "n = 0; n += 1; gpu.map('a += n;', a=a.rw, n=n)"),
    ("n = 7", "for n in 0, 1:\n  gpu.map('a += n;', a=a.rw, n=n)"),
    ("n = 0", "for _ in 'ab':\n  gpu.map('a += n;', a=a.rw, n=n); n = 1 - n"),
    ("s, o = Box(n=0), Box(n=1)", "s.n += 1; gpu.map('a += n;', a=a.rw, n=o.n)"),
    ("s, o = dict(n=0), dict(n=a)", "s['n'] += 1; step(gpu, o['n'], a)"),
    ("s = dict(n=0)", "s['n'] = 10; a.fill(s['n'])"),
    ("s = type('Proxy', (), {'__module__': property(id)})()", "step(gpu, a, a)"),
    ("n = [0, 1]", "n[0] += 1; gpu.map('a += n;', a=a.rw, n=n[1])"),
    ("n = [0]", "n.append(n[-1] + 1); step(gpu, a, a)"),
    ("rng = np.random.default_rng(); n = rng.integers(1, 2)", "gpu.map('a += n;', a=a.rw, n=n)"),
    ("np.random.rand()", "gpu.map('a += n;', a=a.rw, n=np.int8(1))"),
    ("", "rng = np.random.default_rng(1); gpu.map('a += n;', a=a.rw, n=rng.integers(1, 2))"),
    ("s = Clock()", "s.tick(gpu, a)"),
    ("s = Clock()", "s.t = 10; s.record(a)"),
]


@scopes
@pytest.mark.parametrize("block", ["gpu.repeat(10)", "gpu.while_(go, 9)"])
def test_a_body_that_advances_a_number_for_its_tasks_is_refused(gpu, scope, block):
    for name, before, body in twice(ADVANCING):
        with pytest.raises(gputask.InvalidError, match=re.escape(f"the number `{name}`")):
            run(gpu, scope, before, block, body)


@scopes
def test_other_numbers_may_change(gpu, scope):
    for before, body in twice(COUNTING):
        assert run(gpu, scope, before, "gpu.repeat(10)", body).item() == 10


DRAWING = [
    ("rng", "rng = np.random.default_rng()", "a.fill(rng.integers(9))"),
    ("rng", "rng = np.random.RandomState(1)", "a.copy_from(gpu.array(rng.randint(9)))"),
    ("s", "import random; s = Box(rng=random.Random())", "a.fill(s.rng.randrange(9))"),
    ("np", "", "a.fill(np.random.randint(9))"),
    ("random", "import random", "if random.random() < 2:\n  a.fill(1)"),
    ("draw", "from random import random as draw", "a.fill(int(draw()))"),
    ("randint", "from numpy.random import randint", "a.fill(randint(9))"),
    ("noise", "", "a.fill(noise())"),
    ("s", "s = Die()", "a.fill(s.roll())"),
    ("np", "", "a.fill(max([np.random.randint(9) for _ in 'ab']))"),
    ("f", "from functools import partial; f = partial(np.random.randint, 9)", "a.fill(f())"),
    ("f", "f = lambda rng=np.random.default_rng(): rng.integers(9)", "a.fill(f())"),
]


def noise():
    return np.random.randint(9)


class Die:
    def roll(self):
        return sum(np.random.randint(5) for _ in range(2))


def test_a_loop_is_not_refused_for_what_another_thread_draws(gpu):
    x, barrier = cell(gpu), threading.Barrier(2)
    threading.Thread(target=lambda: (barrier.wait(), np.random.rand(), barrier.wait())).start()
    with gpu.repeat(3):
        barrier.wait()
        barrier.wait()
        gpu.map("x += n;", x=x.rw, n=np.int8(1))
    assert x.item() == 3


@scopes
def test_a_loop_that_draws_random_numbers_is_refused(gpu, scope):
    for name, before, body in twice(DRAWING):
        with pytest.raises(gputask.InvalidError, match=f"random numbers through `{name}`"):
            run(gpu, scope, before, "gpu.repeat(10)", body)
        for once in "gpu.repeat(1)", "gpu.plan()":
            assert 0 <= run(gpu, scope, before, once, body).item() < 9


def test_a_block_that_has_passed_once_is_still_refused(gpu):
    def loop(body, early=False):
        a, b = cell(gpu), cell(gpu)
        pair = [cell(gpu), cell(gpu)]
        with gpu.repeat(2):
            if early:
                return
            step(gpu, *pair)
            body(pair)
            if body is reversed:
                step(gpu, a, b)
                a, b = b, a

    loop(len, early=True)
    loop(len)
    for body in list.reverse, reversed:
        with pytest.raises(gputask.InvalidError, match=r"gpu\.swap"):
            loop(body)


def test_a_block_that_rebinds_through_a_generator_is_refused_each_time(gpu):
    def exchanging(pair):
        step(gpu, *pair)
        yield pair.reverse()

    for _ in range(2):
        pair = [cell(gpu), cell(gpu)]
        steps = exchanging(pair)
        with pytest.raises(gputask.InvalidError, match=r"gpu\.swap"), gpu.repeat(2):
            next(steps)


def test_a_new_condition_is_refused_and_no_pass_runs(gpu):
    go, x = cell(gpu, 1), cell(gpu)
    with pytest.raises(gputask.InvalidError, match="`go`"), contextlib.ExitStack() as stack:
        stack.enter_context(gpu.while_(go, 5))
        step(gpu, x, x)
        go = cell(gpu)
    with pytest.raises(gputask.CancelledError, match=r"gpu\.swap"):
        x.item()


def test_a_plan_may_lead_from_its_input_to_its_output(gpu):
    x = first = cell(gpu)
    with gpu.plan() as plan:
        for _ in range(3):
            x = step(gpu, x)
    plan.run({first: cell(gpu, 10)})
    assert x.item() == 13


def test_a_block_keeps_no_variable_alive(gpu):
    x = cell(gpu)
    reference = weakref.ref(x)
    gc.disable()
    try:
        with gpu.repeat(2):
            x.fill(1)
        del x
        assert reference() is None
    finally:
        gc.enable()


@contextlib.contextmanager
def counted(gpu, kind, passes):
    """A loop of that many passes. That of a `while` ends within passes that were launched ahead."""
    left = cell(gpu, passes)
    with gpu.repeat(passes) if kind == "repeat" else gpu.while_(left, 1000):
        yield
        gpu.map("left--;", left=left.rw)


@pytest.mark.parametrize("kind", ["repeat", "while", "saving"])
@pytest.mark.parametrize("passes", [0, 1, 2, 5, 30, 301])
def test_swaps_leave_each_buffer_its_own_contents(gpu, kind, passes):
    """The arrays are too large for a loop kernel on the host, and a body with a loop has none."""
    values, saved = [np.full(5000, n) for n in range(4)], []
    a, b, c, d = buffers = [gpu.array(value) for value in values]
    with counted(gpu, kind, passes):
        gpu.map("for (int n = 0; n < 1; n++) y[i] = (3 * x[i] + y[i]) % 1009;", x=a.read, y=b.rw)
        gpu.swap(a, b)
        with gpu.repeat(3):
            gpu.swap(b, c)
            gpu.swap(d, d)
            gpu.swap(c, d)
        gpu.swap(d, b)
        if kind == "saving":
            a.save(saved.append)
    expected = []
    for _ in range(passes):
        first, second, third, fourth = values
        values = [(3 * first + second) % 1009, fourth, third, first]
        expected.append(values[0])
    assert np.array_equal([buffer.numpy() for buffer in buffers], values)
    assert kind != "saving" or np.array_equal(saved, expected)


def test_a_swap_follows_the_bindings_of_a_plan(gpu):
    a, b, c, total = (cell(gpu, value) for value in (1, 2, 3, 0))
    with gpu.plan() as plan, gpu.repeat(3):
        gpu.swap(a, b)
        gpu.map("total = 10 * total + c;", total=total.rw, c=c.read)
    plan.run({c: a})
    assert [each.item() for each in (a, b, c, total)] == [2, 1, 3, 212]
    plan.run({a: c})
    assert [each.item() for each in (a, b, c, total)] == [2, 3, 1, 212_131]


def test_a_loop_that_only_swaps_can_be_cancelled(gpu):
    a, b = gpu.zeros(2**20), gpu.zeros(2**20)
    with gpu.repeat(FOREVER):
        gpu.swap(a, b)
    ticket = gpu.submit()
    wait_for(lambda: gpu.stats()["tasks"] > 10_000)
    ticket.cancel()
    with pytest.raises(gputask.CancelledError):
        ticket.result(PATIENCE)
