"""Short batches that come often are launched as small graphs, which must be kept up to date."""

import random

import numpy as np
from rig import Kernels, cell


def add_step(kind, kernels, cells, model, to, value):
    source = to - 1
    if kind == "set":
        kernels.set[1, 1](cells[to].write, np.int64(value))
    elif kind == "count":
        kernels.count[1, 1](cells[to].rw)
        value = model[to] + 1
    elif kind == "copy":
        cells[to].copy_from(cells[source])
        value = model[source]
    else:
        getattr(cells[to], kind)(value)
    model[to] = value


def test_bursts_with_changing_arguments(gpu):
    """There are more patterns than a stream keeps, and the module is replaced half way."""
    draw = random.Random(1)
    kinds = ["set", "count", "copy", "fill", "upload"]
    cells, model = [cell(gpu) for _ in range(3)], [0] * 3
    for _ in range(2):
        kernels = Kernels(gpu)
        for _ in range(40):
            pattern = draw.choices(kinds, k=draw.randint(1, 7))
            for _ in range(30):
                to = draw.randrange(3)  # Steps on one buffer stay on one stream.
                for kind in pattern:
                    add_step(kind, kernels, cells, model, to, draw.randrange(2**40))
                if draw.random() < 0.25:
                    gpu.submit()
                else:
                    assert cells[to].item() == model[to]
            assert [each.item() for each in cells] == model
        kernels.module.close()
