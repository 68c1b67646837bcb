"""Tells whether a random number generator of Python or NumPy has been drawn from."""

import pickle
import random
from typing import Any

import numpy as np


def is_generator(kind: type) -> bool:
    if issubclass(kind, random.Random):
        return True
    # NumPy loads its generators only when they are first asked for.
    return str(kind.__module__).startswith("numpy.random") and issubclass(
        kind, np.random.Generator | np.random.RandomState
    )


def state_of(generator: Any) -> object:
    """A value that changes with each draw."""
    if isinstance(generator, random.Random):
        return random.Random.getstate(generator)
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(generator.get_state(legacy=False))


def global_generators() -> dict[str, object]:
    """Those behind functions such as random.random() and np.random.rand()."""
    return {"random": random.random, "np.random": np.random.random}
