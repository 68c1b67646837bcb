"""The example jobs do what they say."""

import json
import os
import pathlib
import struct
import zlib

import numpy as np
from pytest import approx


def run_example(gputask, name, *settings):
    path = pathlib.Path(os.environ["GPUTASK_EXAMPLE_JOBS"], name)
    flags = [f"--set={setting}" for setting in settings]
    return json.loads(gputask("run", path, "--json", *gputask.flags, *flags).stdout)["values"]


def read_png(path):
    """Reads the 8-bit grey and RGB pictures that jobs write."""
    file = path.read_bytes()
    width, height = struct.unpack(">II", file[16:24])
    packed, at = b"", 8
    while at < len(file):
        length, kind = struct.unpack(">I4s", file[at : at + 8])
        packed += file[at + 8 : at + 8 + length] if kind == b"IDAT" else b""
        at += length + 12
    rows = np.frombuffer(zlib.decompress(packed), "u1").astype(int).reshape(height, -1)
    deltas = rows[:, 1:].reshape(height, width, -1)
    image = np.zeros((height + 1, width + 1, deltas.shape[2]), int)
    for (y, x, c), delta in np.ndenumerate(deltas):
        left, up, corner = image[y + 1, x, c], image[y, x + 1, c], image[y, x, c]
        _, paeth = min(enumerate([left, up, corner]), key=lambda p: abs(left + up - corner - p[1]))
        image[y + 1, x + 1, c] = (delta + [0, left, up, (left + up) // 2, paeth][rows[y, 0]]) % 256
    return image[1:, 1:]


def test_axpy(each_executor):
    i = np.arange(16)
    assert run_example(each_executor, "axpy.yaml")["y"] == approx(np.cos(i) + 3.14 * np.sin(i))


def test_diffusion(each_executor):
    assert run_example(each_executor, "diffusion.yaml") == {
        "around_start": approx([0.055952459162, 0.056518814886, 0.055952459162], abs=1e-12),
        "total": approx(1, abs=1e-12),
    }


def test_kmeans(each_executor):
    values = run_example(each_executor, "kmeans.yaml")
    assert values["counts"] == [1000] * 3
    assert np.ravel(values["centres"]) == approx([0, 0, 4, 8, 8, 0], abs=0.01)


def test_conjugate_gradients(each_executor):
    n = 64
    matrix = 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    b = np.sin(0.1 * np.arange(n)) + 1
    r, p, passes = b, b, 0
    while np.linalg.norm(r) > 1:
        following = r - r @ r / (p @ matrix @ p) * matrix @ p
        r, p, passes = following, following + following @ following / (r @ r) * p, passes + 1

    values = run_example(each_executor, "cg.yaml", f"n={n}", "tolerance=1", "solution=x.npy")
    assert values == {"passes": passes, "residual": approx(np.linalg.norm(r))}
    assert run_example(each_executor, "cg.yaml", f"n={n}", "solution=x.npy")["residual"] <= 1e-8
    assert np.load(each_executor.folder / "x.npy") == approx(np.linalg.solve(matrix, b))


def test_heat(each_executor):
    n, steps = 48, 10
    y, x = (np.indices((n, n)) + 0.5) / n
    ring = abs(np.hypot(x - 0.45, y - 0.55) - 0.27) < 0.03
    u = (ring | (np.hypot(x - 0.75, y - 0.25) < 0.08)).astype(float)
    for _ in range(steps):
        u = np.pad(
            0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]), 1
        )

    values = run_example(each_executor, "heat.yaml", f"n={n}", f"steps={steps}", "picture=heat.png")
    assert values["hottest"] == approx(u.max(), rel=1e-5)
    colours = 255 * np.clip(3 * u[..., None] / u.max() - np.arange(3), 0, 1)
    assert abs(read_png(each_executor.folder / "heat.png") - colours).max() < 1.01


def test_grey_picture(gputask):
    pixels = [[0, 128, 255], [7, 8, 9]]
    job = {"buffers": {"x": {"type": "u8", "values": pixels}}, "tasks": []}
    gputask.run(job | {"outputs": {"x": "x.png"}})
    assert read_png(gputask.folder / "x.png")[..., 0].tolist() == pixels
