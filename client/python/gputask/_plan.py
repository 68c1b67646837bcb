from collections.abc import Mapping
from typing import Any

from ._arguments import Variable
from ._buffer import Buffer
from ._errors import ArgumentError, InvalidError
from ._handle import Handle
from ._recording import Recording
from ._session import Session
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


def record_plan(session: Session) -> Recording[Plan]:
    plan, native = Plan(), session.native

    def begin() -> None:
        native.plan_begin()
        session.plan_savers = plan._savers

    def end() -> None:
        session.plan_savers = None
        plan._handle = Handle(session, native.plan_end(), native.plan_destroy)

    return Recording(session, begin, end, plan)
