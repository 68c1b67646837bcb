"""A GPU covers a large range in quads, strides or tiles, and keeps elements in registers.

Each body here tempts that into a wrong result. The host has one way only, and checks the tests.
"""

import os
import time

import gputask
import numpy as np
import pytest

ON_GPU = os.environ.get("GPUTASK_TEST_DEVICE") == "cuda"
COUNT = 5_000_003 if ON_GPU else 5003  # Has a reducing block take a second turn.
TABLE = (2131, 1021) if ON_GPU else (37, 29)
CUBE = (67, 125, 123) if ON_GPU else (5, 7, 9)


def numbers(shape, dtype=np.float32, seed=0):
    """Small whole numbers, so that all arithmetic on them is exact."""
    return np.random.default_rng(seed).integers(0, 16, shape).astype(dtype)


def inside(values, outside):
    outside = outside.copy()
    outside[(slice(1, -1),) * outside.ndim] = values
    return outside


def laplacian(x):
    return x[:-2, 1:-1] + 2 * x[2:, 1:-1] + 3 * x[1:-1, :-2] + 4 * x[1:-1, 2:]


def shifted(x, step, axis):
    """Element n is x[n + step], or 0 outside."""
    padded = np.pad(x, [(abs(step),) * 2 if d == axis else (0, 0) for d in range(x.ndim)])
    return np.take(padded, np.arange(x.shape[axis]) + abs(step) + step, axis)


GUARD = "if (i > 0 && j > 0 && i < x.shape[0] - 1 && j < x.shape[1] - 1) "
STENCIL = "x[i - 1][j] + 2 * x[i + 1][j] + 3 * x[i][j - 1] + 4 * x[i][j + 1]"

# The shape, the type, the body, and what it makes of x and the old y.
BODIES = [
    (COUNT, "u1", "y[i] = x[i] + i % 3;", lambda x, y: x + np.arange(COUNT) % 3),
    (COUNT, "i1", "if (x[i] != 7) y[i] = x[i];", lambda x, y: np.where(x != 7, x, y)),
    (COUNT, "f2", "y[i] += 2 * x[i];", lambda x, y: y + 2 * x),
    (COUNT, "f8", "if (x[i] > 3) y[i] = x[i];", lambda x, y: np.where(x > 3, x, y)),
    (
        COUNT,
        "f4",
        "if (x[i] < 2) return; y[i] = 1; y[i] += y[i];",
        lambda x, y: np.where(x < 2, y, 2),
    ),
    (COUNT, "i4", "auto &r = y[i]; atomicAdd(&r, x[i]);", lambda x, y: x + y),
    (COUNT, "i4", "atomicAdd(&y[i], __ldg(&(x[i])));", lambda x, y: x + y),
    (COUNT, "f4", "y[i] = i ? x[i - 1] + x[i] : 0;", lambda x, y: np.append(0, x[1:] + x[:-1])),
    (COUNT, "f8", "y[i] = i ? x[i - 1] + x[i] : 0;", lambda x, y: np.append(0, x[1:] + x[:-1])),
    (COUNT, "u2", "*(y + i) += ((const short *)x)[i];", lambda x, y: x + y),
    (COUNT, "f4", "if (i) y[i - 1] = x[i];", lambda x, y: np.append(x[1:], y[-1])),
    (COUNT, "f4", "for (int n = 0; n < 3; n++) y[i] += x[i];", lambda x, y: y + 3 * x),
    (COUNT, "f4", "float s = x[i]; { long i = 5; s += x[i]; } y[i] = s;", lambda x, y: x + x[5]),
    (
        TABLE,
        "f4",
        "y[i][j] = x[i][j] + i - 2 * j;",
        lambda x, y: x + np.fromfunction(lambda i, j: i - 2 * j, TABLE),
    ),
    (TABLE, "f4", f"{GUARD} y[i][j] = {STENCIL};", lambda x, y: inside(laplacian(x), y)),
    (
        TABLE,
        "f8",
        f"{GUARD} for (int n = 0; n < 2; n++) y[i][j] = n * ({STENCIL});",
        lambda x, y: inside(laplacian(x), y),
    ),
    (TABLE, "f2", f"{GUARD} y[i][j] = {STENCIL};", lambda x, y: inside(laplacian(x), y)),
    (
        TABLE,
        "f8",
        "y[i][j] = (i > 8 ? x[i - 9][j] : 0) + (j + 7 < x.shape[1] ? x[i][j + 7] : 0) + x[i][j];",
        lambda x, y: shifted(x, -9, 0) + shifted(x, 7, 1) + x,
    ),
    (
        TABLE,
        "i2",
        "y[i][j] = x[(i + 1) % x.shape[0]][j] + x[i][max(j - 1, 0)];",
        lambda x, y: np.roll(x, -1, 0) + np.hstack([x[:, :1], x[:, :-1]]),
    ),
    (
        CUBE,
        "f4",
        "y[i][j][k] = (i ? x[i - 1][j][k] : 0) + 2 * (j ? x[i][j - 1][k] : 0) +"
        "(k + 1 < x.shape[2] ? x[i][j][k + 1] : 0);",
        lambda x, y: shifted(x, -1, 0) + 2 * shifted(x, -1, 1) + shifted(x, 1, 2),
    ),
]


@pytest.mark.parametrize(("shape", "dtype", "body", "expected"), BODIES, ids=range(len(BODIES)))
def test_a_large_map_gives_what_each_index_would(gpu, shape, dtype, body, expected):
    x, y = numbers(shape, dtype), numbers(shape, dtype, 1)
    for access in ("write", "rw") if ON_GPU else ("write",):
        result = gpu.array(y)
        gpu.map(body, x=gpu.array(x).read, y=getattr(result, access))
        assert np.array_equal(result.numpy(), expected(x, y))


def test_operands_may_be_one_buffer_in_some_runs(gpu):
    body = "y[i] += 1; y[i] += x[i];"
    start = numbers(COUNT)
    x, y = gpu.array(start), gpu.zeros(COUNT, np.float32)
    gpu.map(body, x=x.read, y=y.rw)
    gpu.map(body, x=x.read, y=x.rw)
    assert np.array_equal(y.numpy(), start + 1)
    assert np.array_equal(x.numpy(), 2 * start + 2)


@pytest.mark.parametrize("body", ["y[i] += 1; y[i] += x[i];", "*(y + i) += 1; y[i] += x[i];"])
def test_a_plan_may_bind_one_buffer_for_two(gpu, body):
    start = numbers(COUNT)
    x, y = gpu.array(start), gpu.zeros(COUNT, np.float32)
    with gpu.plan() as plan:
        gpu.map(body, x=x.read, y=y.rw)
    plan.run()
    plan.run({y: x})
    assert np.array_equal(y.numpy(), start + 1)
    assert np.array_equal(x.numpy(), 2 * start + 2)


def test_arrays_may_be_larger_or_smaller_than_the_range(gpu):
    rows, columns = TABLE
    body = "y[i][j] = (i < x.shape[0] ? x[i][j] : 99) + row[j] + column[i];"
    row, column = numbers(columns), numbers(rows)
    for x_shape in [TABLE, (rows + 1, columns), (rows, columns + 2), (rows - 5, columns)]:
        for y_shape in [TABLE, (rows + 1, columns), (rows + 1, columns + 3)]:
            x, y = numbers(x_shape), numbers(y_shape, seed=1)
            result = gpu.array(y)
            gpu.map(
                body,
                over=TABLE,
                x=gpu.array(x).read,
                row=gpu.array(row).read,
                column=gpu.array(column).read,
                y=result.write,
            )
            y[:rows, :columns] = 99
            y[: min(rows, len(x)), :columns] = x[:rows, :columns]
            y[:rows, :columns] += row + column[:, None]
            assert np.array_equal(result.numpy(), y)


def test_fused_maps_read_stencils_and_rows(gpu):
    rows, columns = TABLE
    u, w = numbers((rows + 2, columns + 1)), numbers(columns)
    x, row = gpu.array(u), gpu.array(w)
    expected = (u[2:, :-1] - u[:-2, 1:]) * w + u[1:-1, :-1] + columns
    before, deadline = gpu.stats()["fused_maps"], time.monotonic() + 60
    while gpu.stats()["fused_maps"] == before:
        assert time.monotonic() < deadline
        t, y = gpu.zeros(TABLE, np.float32), gpu.zeros(TABLE, np.float32)
        gpu.map("t[i][j] = (a[i + 2][j] - a[i][j + 1]) * b[j];", a=x.read, b=row.read, t=t.write)
        gpu.map(
            "y[i][j] = t[i][j] + b[i + 1][j] + a.shape[0];",
            a=row.read,
            b=x.read,
            t=t.read,
            y=y.write,
        )
        assert np.array_equal(y.numpy(), expected)


@pytest.mark.parametrize(
    ("shape", "dtype", "stored", "read"),
    [
        (TABLE, "f4", "ij", "ji"),
        (TABLE, "f8", "ji", "ij"),
        ((COUNT // 3, 3), "u1", "ij", "ji"),
        (CUBE, "f2", "ijk", "ikj"),
        (CUBE[::-1], "f4", "kji", "ijk"),
        (CUBE[::-1], "i8", "jik", "kji"),
    ],
)
def test_transposes(gpu, shape, dtype, stored, read):
    def element(indices):
        return "".join(f"[{index}]" for index in indices)

    x = numbers([shape["ijk".index(index)] for index in read], dtype)
    expected = np.einsum(f"{read}->{stored}", x)
    y = gpu.zeros(expected.shape, dtype)
    gpu.map(f"y{element(stored)} = x{element(read)};", over=shape, x=gpu.array(x).read, y=y.write)
    assert np.array_equal(y.numpy(), expected)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (5, 5)])
def test_a_transpose_leaves_zeros_where_it_does_not_store(gpu, shape):
    gpu.array(np.ones(shape)).numpy()  # Leaves ones in the memory that y may get.
    y = gpu.zeros(shape)
    gpu.map("y[j][i] = 2;", over=(3, 3) if shape == (3, 5) else (3, 5), y=y.write)
    expected = np.zeros(shape)
    expected[:, :3] = 2
    assert np.array_equal(y.numpy(), expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"if (j > 0 && i > 0 && j < x.shape[1] - 1) y[i][j] = {STENCIL};", f"{TABLE[0]} of 'x'"),
        ("if (i == 20) y[i][j] = x[i][j - 1];", "-1 of 'x' is out of range in dimension 1"),
    ],
)
def test_a_stencil_is_checked_at_the_edges(gpu, body, message):
    y = gpu.zeros(TABLE, np.float32)
    gpu.map(body, x=gpu.array(numbers(TABLE)).read, y=y.write)
    with pytest.raises(gputask.Error, match=message):
        y.numpy()


@pytest.mark.parametrize("shape", [(COUNT // 2, 2), (3 * TABLE[0], 3 * TABLE[1])])
def test_a_sum_has_the_same_bits_however_its_operands_are_read(gpu, shape):
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    x, turned = gpu.array(values), gpu.array(values.T.copy())
    totals = set()
    for body, operand in [
        ("s += x[i][j];", x),
        ("s += x[i][j];", x),  # Its blocks now run the other way.
        ("s += x[j][i];", turned),
        ("s += i < 0 ? x[i - 1][j + 1] : x[i][j];", x),
        ("for (long n = j; n <= j; n++) s += x[i][n];", x),
    ]:
        s = gpu.zeros((), np.float32)
        gpu.map(body, over=shape, x=operand.read, s=s.reduce("sum"))
        totals.add(float(s.numpy()))
    assert len(totals) == 1
    assert totals.pop() == pytest.approx(values.sum(dtype=np.float64), abs=0.01)


@pytest.mark.skipif(not ON_GPU, reason="the host's indices always have 64 bits")
def test_more_indices_than_31_bits_hold(gpu):
    side = 46_349
    x, y = gpu.zeros((side, side), np.uint8), gpu.zeros((side, side), np.uint8)
    right = gpu.zeros((), np.int64)
    gpu.map("x[i][j] = (3 * i + j) % 251;", x=x.write)
    for body, expected in [
        ("y[i][j] = x[j][i];", "(3 * j + i) % 251"),
        ("y[i][j] = i > 0 ? x[i - 1][j] : 0;", "i > 0 ? (3 * i - 3 + j) % 251 : 0"),
    ]:
        gpu.map(body, x=x.read, y=y.write)
        gpu.map(f"n += y[i][j] == ({expected});", y=y.read, n=right.reduce("sum"))
        assert right.numpy() == side * side > 2**31


@pytest.mark.parametrize("last", [(2, 3), (61, 127)] if ON_GPU else [(2, 3)])
def test_eight_dimensions(gpu, last):
    shape = (2, 3, 1, 5, 2, 3, *last)
    own = "".join(f"[gputask_index[{d}]]" for d in range(8))
    reverse = "".join(f"[gputask_index[{d}]]" for d in reversed(range(8)))
    x = numbers(shape[::-1], np.int64)
    y, total = gpu.zeros(shape, np.int64), gpu.zeros((), np.int64)
    gpu.map(
        f"long n = 0; for (int d = 0; d < 8; d++) n = n * y.shape[d] + gputask_index[d];"
        f"y{own} = 100 * n + x{reverse}; total += k + j * i;",
        x=gpu.array(x).read,
        y=y.write,
        total=total.reduce("sum"),
    )
    assert np.array_equal(y.numpy(), 100 * np.arange(x.size).reshape(shape) + x.T)
    assert total.numpy() == x.size // 2
    gpu.map(f"y{own} = x{reverse};", x=gpu.array(x).read, y=y.write)
    assert np.array_equal(y.numpy(), x.T)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y[i][j] = gputask_index[2];", r"no index 'gputask_index\[2\]', because it runs over 2"),
        ("y[i][j] = gputask_index[n];", "subscript 2 of 'gputask_index' is out of range"),
    ],
)
def test_an_index_that_the_map_lacks(gpu, body, message):
    y = gpu.zeros((2, 2))
    gpu.map(body, y=y.write, n=2)
    with pytest.raises(gputask.Error, match=message):
        y.numpy()
