"""Reductions into arrays, and `accumulate`, give what NumPy gives."""

import gputask
import numpy as np
import pytest
from rig import DEVICE

# A GPU needs more before it uses wide tiles and all its blocks.
LARGE = 1 << (23 if DEVICE == "cuda" else 17)
WAYS = {
    "sum": ("@ += %;", np.add),
    "product": ("@ *= %;", np.multiply),
    "min": ("@ = min(@, %);", np.fmin),
    "max": ("if (% > @) @ = %;", np.fmax),
    "and": ("@ &= %;", np.bitwise_and),
    "or": ("@ |= %;", np.bitwise_or),
    "xor": ("@ ^= %;", np.bitwise_xor),
}
RANDOM = np.random.default_rng(1)


def numbers(shape, dtype=np.float32, end=4):
    """Small whole numbers, whose sums are exact in any order."""
    return RANDOM.integers(0, end, shape).astype(dtype)


def junk(gpu, shape, dtype=np.float32):
    return gpu.array(np.full(shape, 77).astype(dtype))


def check(buffer, expected):
    np.testing.assert_array_equal(buffer.numpy(), expected)


def by_label(labels, values, shape):
    sums = np.zeros(shape, values.dtype)
    np.add.at(sums, labels, values)
    return sums


def start_of(way, dtype):
    kind = np.dtype(dtype).kind
    if kind == "f":
        low, high = -np.inf, np.inf
    else:
        low, high = (0, 1) if kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    ones = -1 if kind == "i" else high
    return np.array({"product": 1, "min": high, "max": low, "and": ones}.get(way, 0), dtype)


def test_rows_and_columns_of_any_shape(gpu):
    widths = [1, 2, 3, 17, 64, 129, 257, 1001, 4099, LARGE // 3, LARGE + 1]
    for shape in [(LARGE // n + 1, n) for n in widths] + [
        (1, 1),
        (5, 7),
        (300, 33),
        (0, 4),
        (4, 0),
    ]:
        data = numbers(shape, end=2)
        m, rows, columns = gpu.array(data), junk(gpu, shape[0]), junk(gpu, shape[1], np.int64)
        gpu.map("o[i] += m[i][j];", m=m.read, o=rows.reduce("sum"))
        gpu.map("o[j] += m[i][j];", m=m.read, o=columns.reduce("sum"))
        check(rows, data.sum(1))
        check(columns, data.sum(0))


def test_several_axes_and_scalars_in_one_map(gpu):
    for shape in [(3, 4, 5), (LARGE // 700, 70, 11), (2, 3, LARGE // 5), (2, 0, 3)]:
        data = numbers(shape, np.float64, 1000)
        a, b, c, d = (
            junk(gpu, s, float) for s in [shape[::-2], shape[1], (shape[0], 2), shape[1:]]
        )
        total = junk(gpu, (), float)
        gpu.map(
            """double x = m[i][j][k];
            a[k][i] += x; b[j] = fmax(b[j], x);
            c[i][0] += x; c[i][1]++; d[j][k] -= x; total += x;""",
            m=gpu.array(data).read,
            a=a.reduce("sum"),
            b=b.reduce("max"),
            c=c.reduce("sum"),
            d=d.reduce("sum"),
            total=total.reduce("sum"),
        )
        check(a, data.sum(1).T)
        check(b, data.max((0, 2), initial=-np.inf))
        check(c, np.stack([data.sum((1, 2)), np.full(shape[0], shape[1] * shape[2])], 1))
        check(d, -data.sum(0))
        check(total, data.sum())


def test_a_second_pass_counts_no_label_again(gpu):
    data = numbers((300, 70), np.int32)
    r, c, h = (junk(gpu, n, np.int32) for n in [300, 70, 5])
    gpu.map(
        "r[i] += m[i][j]; c[j] += m[i][j]; h[m[i][j]]++; h[m[i][j] + 1]++;",
        m=gpu.array(data).read,
        r=r.reduce("sum"),
        c=c.reduce("sum"),
        h=h.reduce("sum"),
    )
    check(r, data.sum(1))
    check(c, data.sum(0))
    check(h, np.bincount(np.ravel([data, data + 1])))


def test_no_dimensions_and_many(gpu):
    once = junk(gpu, 4)
    gpu.map("o[2] += 5;", o=once.reduce("sum"))
    check(once, [0, 0, 5, 0])
    data = numbers((3, 4, 5, 6, 7))
    o = junk(gpu, (6, 4))
    body = "o[gputask_index[3]][j] += m[i][j][k][gputask_index[3]][gputask_index[4]];"
    gpu.map(body, m=gpu.array(data).read, o=o.reduce("sum"))
    check(o, data.sum((0, 2, 4)).T)


@pytest.mark.skipif(DEVICE != "cuda", reason="the host always counts in 64 bits")
def test_more_indices_than_32_bits_hold(gpu):
    count = (1 << 31) + 3
    rows, bins = junk(gpu, 3, np.int64), junk(gpu, 2, np.int64)
    body = "rows[i] += j; bins[j % 2] += 1;"
    gpu.map(body, over=(3, count), rows=rows.reduce("sum"), bins=bins.reduce("sum"))
    check(rows, [count * (count - 1) // 2] * 3)
    check(bins, [3 * (count // 2 + 1), 3 * (count // 2)])


def test_a_map_that_writes_runs_once_for_each_index(gpu):
    data = numbers((LARGE // 100, 101))
    m, rows, columns = gpu.array(data), junk(gpu, len(data)), junk(gpu, 101)
    for seen in [gpu.array(data), m]:
        gpu.map(
            "m[i][j] += 1; r[i] += seen[i][j]; c[j] += seen[i][j];",
            m=m.rw,
            seen=seen.read,
            r=rows.reduce("sum"),
            c=columns.reduce("sum"),
        )
        check(rows, (data + 2 * (seen is m)).sum(1))
        check(columns, (data + 2 * (seen is m)).sum(0))
    check(m, data + 2)


EVERY_TYPE = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "?"]


@pytest.mark.parametrize("dtype", EVERY_TYPE if DEVICE == "cuda" else ["i1", "u8", "f2", "?"])
def test_every_reduction(gpu, dtype):
    kind = np.dtype(dtype).kind
    ways = list(WAYS)[2 * (kind == "b") : 4 if kind == "f" else None]
    body = "".join(
        WAYS[way][0].replace("@", element).replace("%", "x[i][j]")
        for way in ways
        for element in [f"row_{way}[i]", f"bin_{way}[label[i][j]]"]
    )
    for bins in [40, 300_001]:
        data = RANDOM.integers(-(1 << 62), 1 << 62, (100, 7)) | 1
        if kind in "fb":
            data = RANDOM.choice([0, 0.5, 1, 2, -1] if kind == "b" else [0.5, 1, 2, -1], data.shape)
        data, labels = data.astype(dtype), numbers(data.shape, np.int32, 39)
        rows, sums = ({way: junk(gpu, n, dtype) for way in ways} for n in [101, bins])
        operands = {f"row_{way}": rows[way].reduce(way) for way in ways}
        operands |= {f"bin_{way}": sums[way].reduce(way) for way in ways}
        gpu.map(body, x=gpu.array(data).read, label=gpu.array(labels).read, **operands)
        for way in ways:
            for buffer, places in [(rows[way], np.indices(data.shape)[0]), (sums[way], labels)]:
                expected = np.full(buffer.shape, start_of(way, dtype))
                WAYS[way][1].at(expected, places, data)
                check(buffer, expected)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"] if DEVICE == "cuda" else ["f4", "i8"])
def test_sums_by_label(gpu, dtype):
    values = numbers(LARGE + 5, dtype, 3) - 1
    x = gpu.array(values)
    for bins in [1, 16, 4097, 20_000, 50_000, LARGE * 2]:
        for order in [np.asarray, np.sort, lambda labels: labels * (labels % 3 == 0)]:
            labels = order(numbers(len(values), np.int32, bins))
            s = junk(gpu, bins, dtype)
            gpu.map("s[l[i]] += x[i];", l=gpu.array(labels).read, x=x.read, s=s.reduce("sum"))
            check(s, np.bincount(labels, values, bins))


def test_rows_by_label(gpu):
    for count, width, bins in [(LARGE // 16, 5, 9), (70, LARGE // 64 + 1, 3), (0, 2, 3)]:
        data, labels = numbers((count, width)), numbers(count, np.uint8, bins)
        sums, counts = junk(gpu, (bins, width)), junk(gpu, bins, np.int16)
        gpu.map(
            "s[l[i]][j] += x[i][j]; if (j == 0) for (int n = 0; n < 2; n++) ++c[n ? l[i] : 0];",
            over=data.shape,
            l=gpu.array(labels).read,
            x=gpu.array(data).read,
            s=sums.reduce("sum"),
            c=counts.reduce("sum"),
        )
        check(sums, by_label(labels, data, sums.shape))
        check(
            counts,
            (np.bincount(labels, minlength=bins) + np.eye(bins)[0] * count)
            .astype(int)
            .astype("i2"),
        )


def test_the_same_input_gives_the_same_bits(gpu):
    m = gpu.array(RANDOM.standard_normal((LARGE // 500, 999), np.float32))
    results = []
    for _ in range(3):
        r, c = gpu.zeros(m.shape[0], np.float32), gpu.zeros(999, np.float32)
        gpu.map("r[i] += m[i][j]; c[j] += m[i][j];", m=m.read, r=r.reduce("sum"), c=c.reduce("sum"))
        results.append(r.numpy().tobytes() + c.numpy().tobytes())
    assert len(set(results)) == 1
    np.testing.assert_allclose(c.numpy(), m.numpy().sum(0, float), atol=1e-3)


def test_subscripts_that_only_look_like_an_index(gpu):
    data = numbers((9, 9), np.int32, 100)
    o = {
        name: junk(gpu, (9, 9) if name == "diagonal" else 9, np.int32)
        for name in ["before", "both", "diagonal", "inner"]
    }
    gpu.map(
        """int x = m[i][j];
        if (i > 0) before[i - 1] += x;
        both[i] += x, both[j] += 1;
        diagonal[i][i] += x;
        { int j = 2; inner[j] += x; }""",
        m=gpu.array(data).read,
        **{name: buffer.reduce("sum") for name, buffer in o.items()},
    )
    check(o["before"], [*data.sum(1)[1:], 0])
    check(o["both"], data.sum(1) + 9)
    check(o["diagonal"], np.diag(data.sum(1)))
    check(o["inner"], np.eye(9)[2] * data.sum())


def test_an_array_that_is_also_read_in_a_loop_and_a_plan(gpu):
    data = numbers((300, 300), np.int64, 1000)
    m, x, y = gpu.array(data), gpu.array(data[0]), gpu.zeros(300, np.int64)

    def multiply(to, scale):
        body = "y[i] += a * m[i][j] * x[j];"
        gpu.map(body, over=m.shape, m=m.read, x=x.read, y=to.reduce("sum"), a=scale)

    scale = gputask.Variable(1)
    with gpu.repeat(2):
        multiply(x, 1)
    check(x, data @ data @ data[0])
    with gpu.plan() as plan:
        multiply(y, scale)
    x.upload(data[1])
    plan.run({scale: 2})
    check(y, 2 * data @ data[1])
    plan.run({y: x})
    check(x, data @ data[1])


@pytest.mark.parametrize("access", ["reduce", "accumulate"])
def test_a_bad_subscript_fails_only_its_task(gpu, access):
    labels = np.zeros(LARGE, np.int32)
    for bad, shape, place in [
        (8, (8, 2), "8 of 'h'.*dimension 0"),
        (-1, (LARGE, 2), "-1 of 'h'"),
        (0, (8, 1), "1 of 'h'.*dimension 1"),
    ]:
        labels[LARGE // 3] = bad
        h, total = gpu.zeros(shape, np.int32), gpu.zeros((), np.int32)
        gpu.map(
            "atomicAdd(&h[l[i]][i % 2], 0); total += 1;",
            total=total.reduce("sum"),
            l=gpu.array(labels).read,
            h=h.reduce("sum") if access == "reduce" else h.accumulate,
        )
        with pytest.raises(gputask.Error, match=f"task .*subscript {place}"):
            gpu.sync()
        for spoiled in [h, total]:
            with pytest.raises(gputask.Error, match=place):
                spoiled.numpy()


def test_an_array_that_is_shorter_than_the_range(gpu):
    o = junk(gpu, 3)
    for limit in [4, 3]:  # The second replaces what the first has spoiled.
        gpu.map("if (i < n) o[i] += j;", over=(5000, 4), n=limit, o=o.reduce("sum"))
        if limit == 4:
            with pytest.raises(gputask.Error, match="subscript 3 of 'o'"):
                gpu.sync()
    check(o, [6, 6, 6])


def test_a_value_cannot_be_lost_through_a_variable(gpu):
    gpu.map("auto x = o[i];\nx += 1;", over=3, o=junk(gpu, 3).reduce("sum"))
    with pytest.raises(gputask.CompileError, match="map:2"):
        gpu.sync()


def test_accumulate_keeps_what_was_there(gpu):
    for count, bins in [(100, 7), (LARGE // 4, 7), (LARGE // 4, LARGE)]:
        data, labels = numbers((count, 3), np.float32, 3), numbers(count, np.int32, bins)
        sums, counts = junk(gpu, (bins, 3)), junk(gpu, bins, np.uint8)
        low, total = junk(gpu, 3, np.int64), junk(gpu, (), float)
        x, label = gpu.array(data), gpu.array(labels)
        for _ in range(2):
            gpu.map(
                """atomicAdd(&s[l[i]][j], x[i][j]);
                if (j == 0) atomicAdd(c + l[i] + 1 - 1, 1); else { atomicAdd(&total, x[i][j]); }
                atomicMin(&low[j], 100 * j - i % 50);""",
                over=data.shape,
                x=x.read,
                l=label.read,
                s=sums.accumulate,
                c=counts.accumulate,
                low=low.accumulate,
                total=total.accumulate,
            )
        check(sums, 77 + 2 * by_label(labels, data, sums.shape))
        check(counts, (77 + 2 * np.bincount(labels, minlength=bins)) % 256)
        check(low, [-49, 51, 77])
        check(total, 77 + 2 * data[:, 1:].sum())


def test_accumulate_whose_updates_are_seen(gpu):
    count = 20_000
    y, h = gpu.zeros(count, np.int32), {name: gpu.zeros(1, np.int32) for name in "abcde"}
    gpu.map(
        """y[i] = (int)atomicAdd(&a[0], 1);
        for (int n = 0; atomicAdd(&b[0], n) < 0;) {}
        atomicAdd(&c[0], 1); if (*(volatile int *)&c[0] == 0) y[i] = -1;
        atomicAdd(&d[0], 1); atomicMax(&d[0], 0);
        for (; atomicAdd(&e[0], 0);) {}""",
        y=y.write,
        **{name: buffer.accumulate for name, buffer in h.items()},
    )
    assert sorted(y.numpy()) == list(range(count))
    check(h["d"], [count])


def test_accumulate_that_is_seen_through_another_operand(gpu):
    y, h, other = gpu.zeros(20_000, np.int32), gpu.zeros(1, np.int32), gpu.zeros(1, np.int32)

    def run(seen):
        body = "for (int n = 0; n < 2; n++) { y[i] = atomicOr(&seen[0], 0); atomicOr(&h[0], 1); }"
        gpu.map(body, y=y.write, h=h.accumulate, seen=seen.accumulate)

    run(h)
    assert y.numpy().all()
    with gpu.plan() as plan:
        run(other)
    h.fill(0)
    plan.run({other: h})
    assert y.numpy().all()
