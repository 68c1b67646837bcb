"""Fused maps give what they give one by one. A traced client never fuses, and so shows that."""

import contextlib
import functools
import os
import random
import time

import gputask
import numpy as np
import pytest
from rig import DEVICE

ON_GPU = DEVICE == "cuda"
N = 1001
LARGE = (1 << 22) + 5  # Too much for a loop kernel.


@pytest.fixture
def unfused(socket):
    with gputask.connect(socket) as client:
        client.trace(lambda span: None)
        yield client
        assert client.stats()["fused_maps"] == 0


def fused_by(gpu, program):
    before = gpu.stats()["fused_maps"]
    results = program()
    gpu.sync()
    del results  # Not before, or they would be temporaries.
    return gpu.stats()["fused_maps"] - before


def until_fused(gpu, program, maps):
    """Runs a program again and again, until so many of its maps are fused."""
    deadline = time.monotonic() + 30
    while (fused := fused_by(gpu, program)) < maps:
        assert time.monotonic() < deadline, f"only {fused} of {maps} maps were fused"
        time.sleep(0.02)
    assert fused == maps


def chain(gpu, x, y, other):
    """y from x through a temporary, and beside them `other` from itself."""
    t = gpu.zeros(x.shape)
    gpu.map("t[i] = x[i] * 3;", t=t.write, x=x.read)
    gpu.map("o[i] += 1;", o=other.rw)
    gpu.map("y[i] = t[i] + 0.1;", y=y.write, t=t.read)


@pytest.fixture
def warm(gpu):
    x, y, other = gpu.array(np.arange(N) / 7), gpu.zeros(N), gpu.zeros(N)
    until_fused(gpu, lambda: chain(gpu, x, y, other), 3)
    other.fill(0)
    gpu.sync()
    return x, y, other


def test_a_product_is_rounded_before_the_next_map_adds_to_it(gpu, warm):
    x, y, other = warm
    assert fused_by(gpu, lambda: chain(gpu, x, y, other)) == 3
    assert np.array_equal(y.numpy(), np.arange(N) / 7 * 3 + 0.1)
    assert np.array_equal(other.numpy(), np.ones(N))


def test_temporaries_get_no_memory(socket):
    with gputask.connect(socket, isolated=True) as gpu:

        def total_of(size):
            a, b, total = (
                gpu.zeros(size, np.int64),
                gpu.zeros(size, np.int64),
                gpu.zeros((), np.int64),
            )
            gpu.map("if (i % 2) a[i] = i;", a=a.write)
            gpu.map("b[i] = a[i] + a.shape[0];", a=a.read, b=b.write)
            gpu.map("total += b[i];", b=b.read, total=total.reduce("sum"))
            return total

        until_fused(gpu, lambda: total_of(1 << 23), 3)
        pooled, size = gpu.stats()["memory_pooled"], 1 << 26
        assert total_of(size).item() == (size // 2) ** 2 + size * size
        assert gpu.stats()["memory_pooled"] <= pooled < 8 * size


def test_a_buffer_that_is_still_held_is_stored_when_its_batch_completes(socket):
    with gputask.connect(socket, isolated=True) as gpu:
        values = np.arange(LARGE) % 11
        x = gpu.array(values)

        def program():
            held, total = gpu.zeros(LARGE, int), gpu.zeros((), int)
            gpu.map("if (i % 2) h[i] = x[i] + 1;", h=held.write, x=x.read)
            gpu.map("total += h[i];", h=held.read, total=total.reduce("sum"))
            return held, total

        until_fused(gpu, program, 2)
        held, total = program()
        expected = np.arange(LARGE) % 2 * (values + 1)
        assert total.item() == expected.sum()
        assert gpu.stats()["memory_used"] >= 2 * values.nbytes
        x.fill(0)
        assert np.array_equal(held.numpy(), expected)


def test_a_spoiled_input_fails_only_the_maps_that_need_it(gpu, warm):
    x, y, other = warm
    with pytest.raises(gputask.Error, match="out of range"):
        gpu.map("x[i + n] = 0;", x=x.write, n=1)
        gpu.sync()
    with pytest.raises(gputask.Error, match="out of range"):
        chain(gpu, x, y, other)
        gpu.sync()
    assert np.array_equal(other.numpy(), np.ones(N))
    with pytest.raises(gputask.Error, match="out of range"):
        y.numpy()


def test_a_spoiled_temporary_fails_a_loop(gpu):
    y = gpu.zeros(LARGE, "i4")

    def program(last):
        t = gpu.zeros(LARGE, "i4")
        gpu.map("t[n] = 1;", t=t.write, n=last, over=1)
        with contextlib.suppress(gputask.FailedError):
            gpu.sync()
        with gpu.repeat(2):
            gpu.map("t[i] = i;", t=t.write)
            gpu.map("y[i] += t[i];", y=y.rw, t=t.read)
        t.close()

    until_fused(gpu, lambda: program(0), 4)
    with pytest.raises(gputask.FailedError, match="out of range"):
        program(LARGE)
        gpu.sync()


def test_a_failure_that_shows_later_is_traced_through_fused_maps(gpu, warm):
    x, y, other = warm

    def program(shift):
        gpu.map("x[i + n] = 1;", x=x.write, n=shift)
        chain(gpu, x, y, other)

    until_fused(gpu, lambda: program(0), 3)
    other.fill(0)
    before = gpu.stats()["fused_maps"]
    with pytest.raises(gputask.Error, match="out of range"):
        program(1)
        gpu.sync()
    assert gpu.stats()["fused_maps"] == before + 3
    assert np.array_equal(other.numpy(), np.ones(N))
    with pytest.raises(gputask.Error, match="out of range"):
        y.numpy()


@pytest.mark.parametrize(("in_loop", "size"), [(False, N), (False, LARGE), (True, LARGE)])
def test_a_bad_subscript_in_the_first_fused_map_fails_it_and_what_follows(gpu, in_loop, size):
    values = np.arange(size) % 17
    x = gpu.array(values)

    def program(last):
        t, y, other = gpu.zeros(size, int), gpu.zeros(size, int), gpu.zeros(size, int)
        with gpu.repeat(2) if in_loop else contextlib.nullcontext():
            gpu.label("stencil")
            gpu.map("t[i] = x[i] + near[min(i + 1, n)];", t=t.write, x=y.read, near=x.read, n=last)
            gpu.map("y[i] = 2 * t[i];", y=y.write, t=t.read)
            gpu.map("o[i] = x[i];", o=other.write, x=x.read)
        return y, other

    until_fused(gpu, lambda: program(size - 1), 4 if in_loop else 2)
    shifted = np.append(values[1:], values[-1])
    assert np.array_equal(program(size - 1)[0].numpy(), (6 if in_loop else 2) * shifted)

    before = gpu.stats()["fused_maps"]
    with pytest.raises(gputask.Error, match=f"stencil.*subscript {size} of 'near' is out of range"):
        y, other = program(size)
        gpu.sync()
    assert gpu.stats()["fused_maps"] > before
    with pytest.raises(gputask.Error, match="out of range"):
        y.numpy()
    if not in_loop:
        assert np.array_equal(other.numpy(), values)


def test_a_constant_gives_the_same_bits_as_a_stored_value(gpu, unfused):
    """A compiler that works these out itself gets other bits than the device."""
    calls = ["rsqrtf", "exp2f", "tanhf", "atanf", "cbrtf", "__expf", "__sinf", "__logf", "sinhf"]

    def program(client, constant):
        t = client.zeros(N, "f4")
        results = [client.zeros(N, "f4") for _ in calls]
        client.map(f"t[i] = {constant};", t=t.write)
        body = "".join(f"y{n}[i] = {call}(t[i]);" for n, call in enumerate(calls))
        client.map(body, t=t.read, **{f"y{n}": y.write for n, y in enumerate(results)})
        del t
        return [y.numpy().tobytes() for y in results]

    for constant in ["0.3f", "1.7f", "2.9f"]:
        until_fused(gpu, functools.partial(program, gpu, constant), 2)
        assert program(gpu, constant) == program(unfused, constant)


@pytest.mark.parametrize(
    ("body", "fused"),
    [
        ("[=]() mutable { t[i] = 7; }();", 2),
        ("int table[] = {7}; t[i] = t[i][table];", 3),
    ],
)
def test_a_body_means_the_same_beside_others(gpu, body, fused):
    t, y = gpu.zeros(N, "i4"), gpu.zeros(N, "i4")

    def program():
        t.fill(0)
        gpu.map(body, t=t.rw)
        gpu.map("y[i] = t[i];", y=y.write, t=t.read)
        gpu.map("y[i] += 1;", y=y.rw)

    until_fused(gpu, program, fused)
    assert np.array_equal(y.numpy(), np.full(N, 8))


def test_a_map_does_not_wait_for_what_its_neighbour_waits_for(gpu, warm):
    x, y, other = warm
    with y.acquire("rw") as held:
        chain(gpu, x, y, other)
        ticket = gpu.submit()
        assert np.array_equal(other.numpy(), np.ones(N))
        held[:] = -1
    ticket.result()
    assert np.array_equal(y.numpy(), np.arange(N) / 7 * 3 + 0.1)


def test_tasks_keep_their_numbers_and_their_count(gpu, warm):
    def number_of_a_failure():
        with pytest.raises(gputask.Error, match=r"task \d+") as failure:
            gpu.map("z[n] = 0;", z=gpu.zeros(1).write, n=1)
            gpu.sync()
        return int(str(failure.value).split("task ")[1].split()[0])

    first, tasks = number_of_a_failure(), gpu.stats()["tasks"]
    assert fused_by(gpu, lambda: chain(gpu, *warm)) == 3
    assert gpu.stats()["tasks"] == tasks + 3
    assert number_of_a_failure() == first + 4


@pytest.mark.parametrize("kind", ["repeat", "while"])
def test_large_maps_are_fused_in_loops(gpu, kind):
    size = LARGE
    x, y = gpu.zeros(size, "i4"), gpu.zeros(size, "i4")
    top, more = gpu.zeros((), "i4"), gpu.zeros((), "i4")

    def program():
        x.fill(0)
        more.fill(1)
        with gpu.repeat(5) if kind == "repeat" else gpu.while_(more, 100):
            gpu.map("x[i] += i % 3;", x=x.rw)
            gpu.map("y[i] = x[i] + 1;", x=x.read, y=y.write)
            gpu.map("top = max(top, y[i]);", y=y.read, top=top.reduce("max"))
            gpu.map("more = top < 11;", top=top.read, more=more.write)
        assert top.item() == 11
        assert np.array_equal(y.numpy(), np.arange(size) % 3 * 5 + 1)

    until_fused(gpu, program, 15)


@pytest.mark.parametrize("kind", ["repeat", "while"])
def test_buffers_that_are_made_in_a_loop_start_as_zeros_in_each_pass(gpu, kind):
    size = LARGE
    x, left = gpu.zeros(size, "i4"), gpu.zeros((), "i4")

    def one_pass(carried):
        whole, half = gpu.zeros(size, "i4"), gpu.zeros(size, "i4")
        gpu.map("w[i] = x[i] + 1;", w=whole.write, x=x.read)
        gpu.map("if (i % 2) h[i] += w[i];", h=half.rw, w=whole.read)
        gpu.map("c[i] += h[i];", c=carried.rw, h=half.read)
        last = gpu.zeros(size, "i4")
        gpu.map("l[i] = c[i];", l=last.write, c=carried.read)
        gpu.map("x[i] = l[i];", x=x.write, l=last.read)
        gpu.map("left -= 1;", left=left.rw)

    def program():
        x.fill(0)
        left.fill(4)
        gpu.sync()
        before, carried = gpu.stats()["tasks"], gpu.zeros(size, "i4")
        with gpu.repeat(4) if kind == "repeat" else gpu.while_(left, 100):
            one_pass(carried)
        del carried
        gpu.sync()
        assert gpu.stats()["tasks"] == before + 4 * 9
        assert np.array_equal(x.numpy(), np.arange(size) % 2 * 15)

    until_fused(gpu, program, 4 * 5)


# Whether each of these stores into all of y decides whether y is zeroed first.
PARTIAL_STORES = [
    ("y[i] = 1;", lambda i: 1),
    ("if (i % 2) y[i] = 1; else { int v = 2; y[i] = v; }", lambda i: 2 - i % 2),
    ("if (i % 2) { y[i] = 1; return; } y[i] = 2;", lambda i: 2 - i % 2),
    ("if (i % 2) y[i] = 1;", lambda i: i % 2),
    ("if (i % 2 == 0) return; y[i] = 1;", lambda i: i % 2),
    ("if (i % 2) if (i % 3) y[i] = 1; else y[i] = 1;", lambda i: i % 2),
    ("if (i % 2) do i; while (0); else y[i] = 1;", lambda i: 1 - i % 2),
    ("for (int n = 0; n < i % 2; n++) y[i] = 1;", lambda i: i % 2),
    ("switch (i % 2) { case 0: y[i] = 5; case 1: y[i] += 1; }", lambda i: 6 - i % 2 * 5),
    ("if (i % 2 == 0) goto end; y[i] = 1; end:;", lambda i: i % 2),
    ("y[i] = y[i] + 1;", lambda i: 1),
    ("int old = y[i]; y[i] = old + 1;", lambda i: 1),
    ("y[i] == 1;", lambda i: 0),
    ("int table[100]; y[i][table] = 1;", lambda i: 0),
    ("i % 2 && (y[i] = 1);", lambda i: i % 2),
    ("{ const int i = 0; y[i] = 1; }", lambda i: i == 0),
    ("y[i] = same[i] + 1;", lambda i: 1),
]


def test_only_what_is_wholly_overwritten_is_not_zeroed(gpu):
    def fresh():
        dirty = gpu.zeros(N, "i4")
        dirty.fill(77)
        dirty.close()
        gpu.sync()
        return gpu.zeros(N, "i4")

    for body, _ in PARTIAL_STORES:
        y = gpu.zeros(N, "i4")
        gpu.map(body, y=y.write, **({"same": y.read} if "same" in body else {}))
    for body, expected in PARTIAL_STORES:
        y = fresh()
        gpu.map(body, y=y.write, **({"same": y.read} if "same" in body else {}))
        assert np.array_equal(y.numpy(), np.broadcast_to(expected(np.arange(N)), N)), body
    y = fresh()
    gpu.map("y[i] = 1;", y=y.write, over=N - 1)
    assert y.numpy()[-2:].tolist() == [1, 0]


# `@` stands for a map's own element, `#` for one that the shapes prove, and `%` for one to check.
ELEMENTWISE = [
    "y@ = a@ * b@;",
    "y@ = a@ + s;",
    "y@ += a@ * s - b@;",
    "if (a@ > 0.5) y@ = b@;",
    "if (i % 3 == 0) return; y@ = s;",
    "y@ = 0.7f;",
    "y@ = sin(a@) + pow(fabs(b@) + 1, a@ * a@ / (1 + a@ * a@));",
    "y@ = s; y@ += a@ / y.shape[0];",
    "auto b = a@; b += 1; y@ = b / 3;",
]
SCATTERED = ["y@ = c# - a@;", "y@ = c% + 1;", "y@ = a@ * total;"]
REDUCING = [("total += a@ * b@;", "sum"), ("total = max(total, a@);", "max")]


def random_program(seed, types, shapes):
    """Returns a function that runs it for a client, and gives the bytes of all that it leaves."""
    chance = random.Random(seed)
    dtype, shape = chance.choice(types), chance.choice(shapes)
    own = "".join(f"[{index}]" for index in "ijk"[: len(shape)])
    inputs = np.random.default_rng(seed).random((2, *shape)).astype(dtype)

    def run(gpu):
        chance = random.Random(seed)
        live = [gpu.array(values) for values in inputs]
        totals = [gpu.array(np.array(2, dtype))]
        for _ in range(chance.randint(4, 9 if seed % 4 else 40)):
            kind = chance.choices([ELEMENTWISE, SCATTERED, REDUCING], [10, 2, 2])[0]
            operands = {"a": live[-1].read, "b": chance.choice(live).read, "s": chance.random()}
            if kind is REDUCING:
                body, reduction = chance.choice(kind)
                totals.append(gpu.zeros((), dtype))
                operands["total"] = totals[-1].reduce(reduction)
            else:
                body, source = chance.choice(kind), chance.choice(live)
                y = chance.choice(live)
                if y is source or chance.random() < 0.7:
                    live.append(y := gpu.zeros(shape, dtype))
                operands["y"] = y.rw if "+=" in body else y.write
                if kind is SCATTERED:
                    operands |= {"c": source.read, "total": totals[-1].read}
            body = body.replace("#", "[0]" + own[3:]).replace("c%", "c[max(i - 1, 0)]" + own[3:])
            gpu.map(body.replace("@", own), over=shape, **operands)
            if len(live) > 2 and chance.random() < 0.6:
                live.pop(chance.randrange(len(live) - 1)).close()
        return [buffer.numpy().tobytes() for buffer in live + totals]

    return run


def test_random_programs(gpu, unfused):
    first, count = map(int, os.environ.get("GPUTASK_TEST_SEEDS", "1:0").split(":"))
    seeds = range(first, first + (count or (24 if ON_GPU else 5)))
    types, shapes = ["f4"], [(N,), (1 << 18,)]
    if ON_GPU or count:
        types += ["f8", "f2"]
        shapes += [(1 << 21,), (1 << 21 | 3,), (37, 53), (1031, 1028), (3, 5, 7)]
    programs = {seed: random_program(seed, types, shapes) for seed in seeds}
    expected = {seed: program(unfused) for seed, program in programs.items()}

    def run_all():
        for seed, program in programs.items():
            assert program(gpu) == expected[seed], f"seed {seed}"

    # Until most maps are fused, and a few rounds have brought no more.
    tasks, deadline, counts = unfused.stats()["tasks"], time.monotonic() + 400, []
    while len(counts) < 5 or counts[-1] < tasks / 2 or counts[-1] > counts[-5]:
        assert time.monotonic() < deadline, f"only {counts[-1]} of {tasks} maps were fused"
        counts.append(fused_by(gpu, run_all))
        time.sleep(0.2)
