"""Run GPU tasks through the gputask daemon, with no CUDA context of your own.

with gputask.connect() as gpu:
    x = gpu.array(np.arange(1000.0))
    gpu.map("x[i] *= a;", x=x.rw, a=2.0)
    print(x.numpy())
"""

import importlib as _importlib
import typing as _typing

from ._arguments import Access, Struct, Variable
from ._buffer import Buffer
from ._client import Client, Layout, Span, connect, daemon_status
from ._errors import (
    ArgumentError,
    CancelledError,
    ClosedError,
    CompileError,
    DeadlockError,
    DeniedError,
    Error,
    ExistsError,
    FailedError,
    FaultError,
    InvalidError,
    LimitError,
    LostError,
    NoMemoryError,
    NotFoundError,
    ProtocolError,
    TimeLimitError,
    TimeoutError,
    UnavailableError,
    UnsupportedError,
)
from ._module import Kernel, Module
from ._native import version as __version__
from ._ticket import Ticket

# Acquisitions, loops and plans are a third of the package, and a short process can spend longer on
# imports than on its work. So their modules are imported at first use, here and in the methods.
_DEFERRED = {"Acquisition": "._acquisition", "DeviceView": "._device", "Plan": "._plan"}

if _typing.TYPE_CHECKING:
    from ._acquisition import Acquisition
    from ._device import DeviceView
    from ._plan import Plan
else:

    def __getattr__(name: str) -> object:
        if name not in _DEFERRED:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(_DEFERRED[name], __name__), name)

    def __dir__() -> list[str]:
        return [*globals(), *_DEFERRED]


__all__ = [
    "Access",
    "Acquisition",
    "ArgumentError",
    "Buffer",
    "CancelledError",
    "Client",
    "ClosedError",
    "CompileError",
    "DeadlockError",
    "DeniedError",
    "DeviceView",
    "Error",
    "ExistsError",
    "FailedError",
    "FaultError",
    "InvalidError",
    "Kernel",
    "Layout",
    "LimitError",
    "LostError",
    "Module",
    "NoMemoryError",
    "NotFoundError",
    "Plan",
    "ProtocolError",
    "Span",
    "Struct",
    "Ticket",
    "TimeLimitError",
    "TimeoutError",
    "UnavailableError",
    "UnsupportedError",
    "Variable",
    "__version__",
    "connect",
    "daemon_status",
]
