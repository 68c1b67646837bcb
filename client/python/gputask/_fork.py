"""What fork() does to the clients of this process.

The child gives them up, and takes private copies of the arrays that are acquired. The parent waits
for that, since it could otherwise release and reuse their memory first.
"""

import os
import threading
import weakref

from ._session import Session

_sessions: set[weakref.ref[Session]] = set()
_pipes: dict[int, tuple[int, int]] = {}  # Of the threads that are forking.


def register(session: Session) -> None:
    _sessions.add(weakref.ref(session, _sessions.discard))


def _live_sessions() -> list[Session]:
    return [session for reference in _sessions.copy() if (session := reference())]


def _before() -> None:
    if any(session.leases for session in _live_sessions()):
        _pipes[threading.get_ident()] = os.pipe()


def _in_parent() -> None:
    if pipe := _pipes.pop(threading.get_ident(), None):
        os.close(pipe[1])
        with open(pipe[0], "rb", buffering=0) as child:
            child.read(1)


def _in_child() -> None:
    try:
        for session in _live_sessions():
            session.close_in_child()
    finally:
        if pipe := _pipes.pop(threading.get_ident(), None):
            os.write(pipe[1], b"!")
            os.close(pipe[0])
            os.close(pipe[1])


os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
