"""Plans: recording tasks once, and running them many times."""

from collections.abc import Mapping
from typing import Any

from ._arguments import Variable
from ._buffer import Buffer
from ._errors import ArgumentError, InvalidError
from ._handle import Handle
from ._rebinding import Rebinding
from ._recording import Recording
from ._values import converted
from ._work import Saver


class Plan:
    """Tasks that were recorded once, to be run many times."""

    def __init__(self) -> None:
        self._handle: Handle | None = None
        self._savers: list[Saver] = []

    def run(self, bindings: Mapping[Any, Any] | None = None) -> None:
        """Adds one run. `bindings` gives other buffers for recorded ones, and sets variables."""
        handle = self._handle
        if not handle:
            raise InvalidError("the plan cannot run before its with block has ended")
        pairs: list[object] = []
        for recorded, value in (bindings or {}).items():
            if isinstance(recorded, Buffer) and isinstance(value, Buffer):
                pairs += recorded.rw, value.rw
            elif isinstance(recorded, Variable) and not isinstance(value, Buffer):
                pairs += recorded, converted(value, recorded.dtype)
            else:
                raise ArgumentError("bind a Buffer to a Buffer, or a Variable to a number")

        def add_run() -> None:
            handle.session.keep_savers(self._savers)
            handle.session.native.plan_run(handle.id, tuple(pairs))

        handle.session.add(add_run)

    def close(self) -> None:
        """Runs added earlier still finish."""
        if self._handle:
            self._handle.close()


class PlanRecording(Recording[Plan]):
    def _begin(self) -> None:
        self._session.add(self._session.native.plan_begin)
        self._session.plan_savers = self._value._savers

    def _end(self) -> None:
        session, native = self._session, self._session.native
        session.plan_savers = None
        self._value._handle = Handle(session, native.plan_end(), native.plan_destroy)

    def _harmful(self, rebound: list[Rebinding]) -> list[Rebinding]:
        """Only exchanges. `x = layer(x)` is how a plan leads from its input to its output."""
        return [each for each in rebound if each.exchanged]
