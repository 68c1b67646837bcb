"""Gives Client a method for each routine in the library's table that it does not spell out."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _native
from ._buffer import id_of


class Routine(NamedTuple):
    """A row of common/ops/routines.def."""

    name: str
    help: str
    operands: tuple[str, ...]
    scalars: tuple[tuple[str, float], ...]  # With their defaults.
    flags: tuple[tuple[str, int], ...]  # With their bits.

    def signature(self) -> inspect.Signature:
        parameter = inspect.Parameter
        defaults = [*self.scalars, *((name, False) for name, _ in self.flags)]
        return inspect.Signature(
            [parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in ("self", *self.operands)]
            + [parameter(name, parameter.KEYWORD_ONLY, default=value) for name, value in defaults]
        )


ROUTINES = [Routine(*row) for row in _native.routines]


def method_for(routine: Routine) -> Callable[..., None]:
    signature = routine.signature()

    def method(*arguments: Any, **keywords: Any) -> None:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        given = bound.arguments
        client = given["self"]
        client._add(
            client._native.call,
            routine.name,
            sum(bit for name, bit in routine.flags if given[name]),
            tuple(given[name] for name, _ in routine.scalars),
            *(id_of(given[name]) for name in routine.operands),
        )

    method.__name__ = routine.name
    method.__qualname__ = f"Client.{routine.name}"
    method.__doc__ = routine.help
    method.__dict__["__signature__"] = signature
    return method


def add_missing_methods(client: type) -> None:
    for routine in ROUTINES:
        if not hasattr(client, routine.name):
            setattr(client, routine.name, method_for(routine))
