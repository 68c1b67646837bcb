"""A loop that runs as one kernel gives the bits that it gives step by step.

GPUTASK_TEST_SEEDS, as FIRST:COUNT, says which random loops to run.
"""

import contextlib
import os
import random

import gputask
import numpy as np
import pytest
from rig import DEVICE, FOREVER, PATIENCE, cell, wait_for

ON_GPU = DEVICE == "cuda"
# On a GPU: one warp, one block, a cluster, and cooperative grids with one and more turns.
SHAPES = [(3, 5), (29, 31), (61, 67), (130, 257), (509, 511)] if ON_GPU else [(13, 17)]
# Windows that wrap more than once, a tile for each block, and many tiles for each.
GRIDS = (
    [((11, 700), "f8", 101), ((127, 131), "f4", 100), ((2500, 2303), "f8", 107)]
    if ON_GPU
    else [(SHAPES[0], "f4", 100)]
)
FIRST, COUNT = map(int, os.environ.get("GPUTASK_TEST_SEEDS", f"0:{30 if ON_GPU else 2}").split(":"))

SMOOTH = """
if (i > 0 && j > 0 && i < u.shape[0] - 1 && j < u.shape[1] - 1)
    v[i][j] = 0.2f * (u[i][j] + u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]);
"""
# Each thread reads what a distant one has written.
MIRROR = "v[i][j] = 0.75f * u[u.shape[0] - 1 - i][n - 1 - j] + 0.1f * v[i][j] + 0.1f;"


def passes_in_kernels(gpu):
    return gpu.stats()["loop_kernel_passes"]


def contents(buffers):
    return [buffer.numpy().tobytes() for buffer in buffers]


def compare(socket, gpu, program, gives_up=False):
    """Runs it until a loop kernel has taken part, and then again."""
    with gputask.connect(socket, executor="stream") as plain:
        expected = contents(program(plain))
        assert passes_in_kernels(plain) == 0
        tasks = plain.stats()["tasks"]

    def took_part():
        before = gpu.stats()
        assert contents(program(gpu)) == expected
        assert gpu.stats()["tasks"] - before["tasks"] == tasks
        return passes_in_kernels(gpu) > before["loop_kernel_passes"]

    wait_for(took_part)
    assert took_part() or gives_up


def noise(gpu, shape, dtype=np.float32, seed=0):
    return gpu.array(np.random.default_rng(seed).random(shape).astype(dtype))


@pytest.mark.parametrize("executor", ["auto", "graph"])
@pytest.mark.parametrize("shape", SHAPES)
def test_swaps_leave_each_buffer_its_own_contents(socket, gpu, shape):
    for passes in 300, 301, 302:

        def program(gpu, passes=passes):
            a, b, c = (noise(gpu, shape, seed=seed) for seed in range(3))
            with gpu.repeat(passes):
                gpu.map(SMOOTH, u=a.read, v=b.write)
                gpu.swap(a, b)
                gpu.swap(b, c)
            return a, b, c

        compare(socket, gpu, program)


@pytest.mark.parametrize("dtype", [np.float64, np.float32] if ON_GPU else [np.float64])
@pytest.mark.parametrize("size", [rows * columns for rows, columns in SHAPES])
def test_conjugate_gradients(socket, gpu, size, dtype):
    def program(gpu):
        r, p = noise(gpu, size, dtype), noise(gpu, size, dtype)
        x, q = gpu.zeros(size, dtype), gpu.zeros(size, dtype)
        rr, new, pq = gpu.array(size / 3, dtype), gpu.zeros((), dtype), gpu.zeros((), dtype)
        go, done = gpu.array(True), cell(gpu)
        with gpu.while_(go, 1000):
            gpu.map(
                "q[i] = 2.01f * p[i] - (i > 0 ? p[i - 1] : 0) - (i < n - 1 ? p[i + 1] : 0);"
                "pq += p[i] * q[i];",
                p=p.read, q=q.write, pq=pq.reduce("sum"), n=size,
            )  # fmt: skip
            gpu.map(
                "x[i] += rr / pq * p[i]; r[i] -= rr / pq * q[i]; next += r[i] * r[i];",
                x=x.rw, r=r.rw, p=p.read, q=q.read, rr=rr.read, pq=pq.read, next=new.reduce("sum"),
            )  # fmt: skip
            gpu.map("p[i] = r[i] + next / rr * p[i];", p=p.rw, r=r.read, rr=rr.read, next=new.read)
            gpu.map("go = ++done < 90 && next > 1e-12;", go=go.write, done=done.rw, next=new.read)
            rr.copy_from(new)
        return x, r, p, q, rr, new, pq, go, done

    compare(socket, gpu, program)


@pytest.mark.parametrize("shape", SHAPES)
def test_reductions_of_every_kind_over_four_dimensions(socket, gpu, shape):
    kinds = [("f2", "sum"), ("f8", "product"), ("i1", "min"), ("u8", "xor"), ("?", "and")]
    body = """
        auto x = u[i][j][k][gputask_index[3]] += 0.01f + f / 8 + (c & 3) * 0.125f;
        a += x / 1024; b *= 1 + x * 1e-7; d = min(d, (int)x % 100); e ^= x * 4096 > 0 ? i : k;
        g &= x > 0.5f;"""

    def program(gpu):
        u = noise(gpu, (shape[0], 1, 2, shape[1] // 2))
        totals = [gpu.zeros((), dtype) for dtype, _ in kinds]
        reduced = [total.reduce(kind) for total, (_, kind) in zip(totals, kinds, strict=True)]
        with gpu.repeat(51):
            read = {"c": totals[3].read, "f": totals[4].read}
            gpu.map(body, u=u.rw, **read, **dict(zip("abdeg", reduced, strict=True)))
        return u, *totals

    compare(socket, gpu, program)


def relax(gpu, u, v, w):
    for colour in 0, 1:
        gpu.map(
            "if (i > 0 && j > 0 && i < u.shape[0] - 1 && j < u.shape[1] - 1 && (i + j & 1) == c)"
            "u[i][j] = (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]) / 4 + f[i][j] / 99;",
            u=u.rw, f=w.read, c=colour,
        )  # fmt: skip


def wave(gpu, u, v, w):
    gpu.map(
        "w[i][j] = 1.8f * u[i][j] - v[i][j] + 0.05f * (u[(i + 1) % m][j] + u[(i + m - 1) % m][j]"
        "+ u[i][(j + 1) % n] + u[i][(j + n - 1) % n]);",
        u=u.read, v=v.read, w=w.write, m=u.shape[0], n=u.shape[1],
    )  # fmt: skip
    gpu.swap(v, u)
    gpu.swap(u, w)


def wide(gpu, u, v, w):
    v.copy_from(w)
    gpu.map(
        "if (i > 1 && j < u.shape[1] - 2) v[i][j] = 0.7f * u[i - 2][j + 2] + tanhf(w[0][j] / n);",
        u=u.read, v=v.write, w=w.read, n=u.shape[1],
    )  # fmt: skip
    u.copy_from(v)


def shift(gpu, u, v, w):
    """Stores into a neighbour."""
    v.fill(0.25)
    gpu.map("if (j > 0) v[i][j - 1] = u[i][j] + w[i][j];", u=u.read, v=v.write, w=w.read)
    gpu.swap(u, v)


def stray(gpu, u, v, w):
    """Looks like a stencil, until its counter makes one point read from afar."""
    gpu.map(
        "v[i][j] = u[i][j] * 0.9f + u[i == 7 && j == 9 && w[i][j] > 9 ? 0 : i][j] * 0.05f;"
        "w[i][j] += 0.375f;",
        u=u.read, v=v.write, w=w.rw,
    )  # fmt: skip
    gpu.swap(u, v)


@pytest.mark.parametrize("stencil", [relax, wave, wide, shift, stray] if ON_GPU else [wide])
@pytest.mark.parametrize(("shape", "dtype", "passes"), GRIDS)
def test_stencils(socket, gpu, shape, dtype, passes, stencil):
    """A GPU runs them in tiles."""

    def program(gpu):
        grids = [noise(gpu, shape, dtype, seed) for seed in range(3)]
        with gpu.repeat(passes):
            stencil(gpu, *grids)
        return grids

    compare(socket, gpu, program, gives_up=stencil is stray)


def test_a_stencil_reads_f16_as_float(socket, gpu):
    def program(gpu):
        u, v, w = (noise(gpu, SHAPES[-1], np.float16, seed) for seed in range(3))
        with gpu.repeat(100):
            gpu.map(
                "auto a = u[i][j], b = w[max(i - 1, 0)][j]; a *= 0.3f; b *= 0.3f;"
                "v[i][j] = a + b + (j > 0 ? u[i][j - 1] / 3 : 0);",
                u=u.read, v=v.write, w=w.read,
            )  # fmt: skip
            gpu.swap(u, v)
        return u, v

    compare(socket, gpu, program)


@pytest.mark.parametrize("size", [5003, 3_000_001] if ON_GPU else [3001])
def test_a_stencil_of_one_dimension(socket, gpu, size):
    def program(gpu):
        u, v = noise(gpu, size), gpu.zeros(size, np.uint8)
        with gpu.repeat(211):
            gpu.map("v[i] = 99 * (u[i] + u[max(i - 1, 0)]);", u=u.read, v=v.write)
            gpu.map("u[i] = (v[i] ^ v[(i + 1) % n]) / 256.f;", u=u.write, v=v.read, n=size)
        return u, v

    compare(socket, gpu, program)


@pytest.mark.parametrize("shape", SHAPES[-2:])
def test_a_stencil_reports_a_bad_subscript(gpu, shape):
    def count(bad):
        u, v = gpu.zeros(shape, np.int32), gpu.zeros(shape, np.int32)
        with gpu.repeat(100):
            body = "v[i][j] = 1 + (j > 0 || u[i][j] == bad ? u[i][j - 1] : u[i][j]);"
            gpu.map(body, u=u.read, v=v.write, bad=bad)
            gpu.swap(u, v)
        return u.numpy()

    wait_for(lambda: (count(-1) == 100).all() and passes_in_kernels(gpu))
    with pytest.raises(gputask.Error, match="subscript -1 of 'u' is out of range in dimension 1"):
        count(60)


@pytest.mark.parametrize("size", [1, 37])
def test_what_is_constant_only_in_a_loop_kernel_is_not_rounded_otherwise(socket, gpu, size):
    def program(gpu):
        x, s = gpu.zeros(size, np.float32), gpu.zeros((), np.float32)
        results = gpu.zeros((size, 16), np.float32)
        with gpu.repeat(100):
            for k, value in enumerate([0.183, 0.702, 2.432, 5.027]):
                gpu.map(f"x[i] = {value}f;", x=x.write)
                gpu.map(f"s = {value}f;", s=s.write)
                cases = ["x[i]", "s", f"n * {value}f / 37", f"(i + x.shape[0]) * {value}f"]
                body = "".join(
                    f"y[i][{4 * k + at}] = rsqrtf({case}) + exp2f(-{case}) + cbrtf({case});"
                    for at, case in enumerate(cases)
                )
                gpu.map(body, x=x.read, s=s.read, y=results.write, n=size, over=size)
        return [results]

    compare(socket, gpu, program)


def random_steps(gpu, seed, grids, scalars, depth=0):
    rng = random.Random(seed)
    for _ in range(rng.randint(2, 6)):
        u, v = rng.sample(grids, 2)
        s, t = rng.choice(scalars), rng.choice(scalars)
        kind = rng.randrange(12)
        if kind == 0:
            gpu.map(SMOOTH, u=u.read, v=v.write)
        elif kind == 1:
            gpu.map(MIRROR, u=u.read, v=v.rw, n=u.shape[1])
        elif kind == 2:
            other = rng.choice(grids)
            gpu.map("v[i][j] = 0.6f * u[i][j] + 0.3f * sinf(s);", u=other.read, v=v.write, s=s.read)
        elif kind == 3:
            gpu.map(
                "s += u[i][j] * 1e-3f; t = max(t, u[i][j]);",
                u=u.read, s=scalars[0].reduce("sum"), t=scalars[1].reduce("max"),
            )  # fmt: skip
        elif kind == 4:
            gpu.map("s = cosf(s + t) + u[2][1];", s=s.rw, t=t.read, u=u.read, over=())
        elif kind == 5:
            gpu.map("v[1][2] = s; s = s / 2 + 1;", v=v.write, s=s.rw, over=())
        elif kind == 6:
            gpu.map("v[i][0] = u[i][1];", u=u.read, v=v.write, over=u.shape[0])
        elif kind == 7:
            v.copy_from(u)
            t.copy_from(s)
        elif kind == 8:
            rng.choice([v, s]).fill(rng.random())
        elif kind == 9 and depth == 0:
            inner = rng.random()
            with gpu.repeat(rng.randint(2, 3)):
                random_steps(gpu, inner, grids, scalars, 1)
        else:
            gpu.swap(*rng.choice([(u, v), (u, v), (u, v), (s, t)]))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_loops(socket, gpu, seed):
    def program(gpu):
        shape = SHAPES[seed % len(SHAPES)]
        grids = [noise(gpu, shape, seed=seed) for seed in range(3)]
        scalars = [gpu.array(value, np.float32) for value in (0.5, 1.5, 2.5)]
        trail, left = gpu.zeros(shape, np.float32), cell(gpu, 40 + seed % 7)
        with gpu.while_(left, 100) if seed % 2 else gpu.repeat(43):
            random_steps(gpu, seed, grids, scalars)
            # Keeps a wrong value of any pass from being overwritten.
            gpu.map("v[i][j] += u[i][j] * sinf(s);", v=trail.rw, u=grids[0].read, s=scalars[0].read)
            gpu.map("left--;", left=left.rw)
        return [*grids, *scalars, trail, left]

    compare(socket, gpu, program)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_condition_that_any_index_may_set(socket, gpu, shape):
    def program(gpu):
        x = gpu.array(np.arange(shape[0] * shape[1], dtype=np.int16) % 150)
        changed = gpu.array(True)
        with gpu.while_(changed, 1000):
            changed.fill(False)
            gpu.map(
                "if (x[i] > 0) { x[i]--; changed = true; }",
                x=x.rw,
                changed=changed.write,
                over=x.size,
            )
        return x, changed

    compare(socket, gpu, program)


def test_a_plan_binds_buffers_and_variables(socket, gpu):
    def program(gpu):
        a, b, c = (noise(gpu, SHAPES[-1], np.float16, seed) for seed in range(3))
        rate = gputask.Variable(0.5)
        with gpu.plan() as plan, gpu.repeat(101):
            gpu.map("v[i][j] = v[i][j] * rate + u[i][j] / 4;", u=a.read, v=b.rw, rate=rate)
            gpu.swap(a, b)
        plan.run()
        plan.run({a: c, rate: 0.75})
        plan.run({a: b, rate: 0.625})
        return a, b, c

    compare(socket, gpu, program)


def count_up(gpu, shape, loop, bad=-1):
    """Two maps that check subscripts. In pass `bad` some indices of the second meet a bad one."""
    u, v, done = gpu.zeros(shape, np.int32), gpu.zeros(shape, np.int32), cell(gpu)
    body = "v[i][j] = u[i][done == bad && i % 3 == 0 ? -7 : u.shape[1] - 1 - j] + 1;"
    with loop:
        gpu.map(body, u=u.read, v=v.write, done=done.read, bad=np.int64(-1))
        gpu.label("second")
        gpu.map(body, u=v.read, v=u.write, done=done.read, bad=np.int64(bad))
        gpu.map("done++;", done=done.rw)
    return u


def load_count_up(gpu, shape, make_loop):
    before = passes_in_kernels(gpu)
    wait_for(
        lambda: count_up(gpu, shape, make_loop()).numpy().any() and passes_in_kernels(gpu) > before
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_a_bad_subscript_fails_its_map_and_what_follows(gpu, shape):
    load_count_up(gpu, shape, lambda: gpu.repeat(100))
    for bad in 0, 57:
        u = count_up(gpu, shape, gpu.repeat(FOREVER), bad)
        after = gpu.zeros(shape, np.int32)
        after.copy_from(u)
        with pytest.raises(gputask.Error, match="second.*subscript -7 of 'u'"):
            gpu.submit().result(PATIENCE)
        with pytest.raises(gputask.Error, match="second"):
            after.numpy()
    assert (count_up(gpu, shape, gpu.repeat(100)).numpy() == 200).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_loop_takes_many_launches_and_can_be_cancelled(socket, gpu, shape):
    load_count_up(gpu, shape, lambda: gpu.repeat(100))
    assert (count_up(gpu, shape, gpu.repeat(20_001)).numpy() == 40_002).all()

    before = passes_in_kernels(gpu)
    count_up(gpu, shape, gpu.repeat(FOREVER))
    ticket = gpu.submit()
    wait_for(lambda: passes_in_kernels(gpu) > before)
    with gputask.connect(socket) as other:
        assert (count_up(other, shape, other.repeat(300)).numpy() == 600).all()
    ticket.cancel()
    with pytest.raises(gputask.CancelledError):
        ticket.result(PATIENCE)


def test_a_while_loop_keeps_to_its_limit(gpu):
    shape = SHAPES[-1]

    def loop(holds=1, **options):
        return gpu.while_(cell(gpu, holds), 100, **options)

    load_count_up(gpu, shape, lambda: loop(continue_on_limit=True))
    assert (count_up(gpu, shape, loop(continue_on_limit=True)).numpy() == 200).all()
    assert not count_up(gpu, shape, loop(0)).numpy().any()
    with pytest.raises(gputask.Error, match="limit of 100 passes"):
        count_up(gpu, shape, loop()).numpy()


def test_a_loop_with_any_other_task_runs_step_by_step(gpu):
    shape = SHAPES[0]
    load_count_up(gpu, shape, lambda: gpu.repeat(100))
    before, saved = passes_in_kernels(gpu), []

    @contextlib.contextmanager
    def saving():
        with gpu.repeat(100):
            yield
            unrelated.save(saved.append)

    unrelated = cell(gpu)
    assert (count_up(gpu, shape, saving()).numpy() == 200).all()
    gpu.sync()
    assert len(saved) == 100 and passes_in_kernels(gpu) == before
