"""Methods that Ctrl-C cannot leave half done.

Python runs a signal's handler only as a function starts, after a call returns from C, and as a loop
goes round. So an assignment and the call into C that follows it happen both or not at all. The
package relies on this to note a step just before it takes it, and can then repeat a method safely.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import _native

Method = TypeVar("Method", bound=Callable[..., object])


class _Guarded(_native.Guarded):
    """It has a __dict__, for the method's name and docstring."""


def on_exception(recover: Callable[[Any], object]) -> Callable[[Method], Method]:
    """If the method raises, wherever that is, recover(self) runs before the exception goes on."""

    def guard(method: Method) -> Method:
        return cast(Method, functools.update_wrapper(_Guarded(method, recover), method))

    return guard


def completes(method: Method) -> Method:
    """If the method is interrupted, it runs again before the exception goes on."""
    return on_exception(method)(method)


if sys.version_info < (3, 14):
    RLock = _native.Lock
else:

    class RLock(_native.Lock):
        """From 3.14 on, `with` handles signals after an __enter__ in C and before its block begins.

        The lock would then stay locked. No signal is handled after an __enter__ in Python.
        """

        def __enter__(self) -> None:
            depth = self._recursion_count()
            try:
                self.acquire()
            except BaseException:
                if self._recursion_count() > depth:
                    self.release()
                raise
