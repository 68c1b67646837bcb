"""Ties the lifetime of an object in the daemon to Python's references."""

from collections.abc import Callable

from ._interrupts import completes
from ._session import Session, Unique
from ._work import current_caller


class Handle(Unique):
    """Something in the daemon, which is destroyed once nothing in Python refers to it."""

    _destroy: Callable[[int], None] | None = None

    def __init__(self, session: Session, id: int, destroy: Callable[[int], None]) -> None:
        self.session = session
        self.id = id
        self._destroy = destroy

    @completes
    def close(self) -> None:
        if destroy := self._destroy:
            garbage = current_caller(), destroy, self.id
            self._destroy = None
            self.session.garbage.append(garbage)
        self.session.try_destroy_garbage()

    __del__ = close
