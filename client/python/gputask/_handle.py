"""Ties the lifetime of an object in the daemon to Python's references."""

from . import _native
from ._interrupts import completes
from ._session import Unique
from ._work import current_caller


class Handle(_native.Handle, Unique):
    """Something in the daemon, which is destroyed once nothing in Python refers to it.

    The finalizer is the base's. It calls close() unless it can destroy a buffer at once.
    """

    __slots__ = ()

    @completes
    def close(self) -> None:
        if destroy := self._destroy:
            garbage = current_caller(), destroy, self.id
            self._destroy = None
            self.session.garbage.append(garbage)
        self.session.try_destroy_garbage()
