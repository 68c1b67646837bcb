"""Those who take part in a test of several users: real clients, and workers that the test plays."""

import ctypes
import mmap
import os
import select
import socket
from contextlib import contextmanager

from wire import NUMBERS, PATIENCE, Peer, hello, report, unpack

ALICE, BOB, CAROL = 61001, 61002, 61003  # No user database lists them.
ME = os.geteuid()
MIB = 1 << 20
DEVICE_MEMORY, HOST_MEMORY = 0, 1
IN_FLIGHT, WAITING = 1, 2


@contextmanager
def acting_as(uid, groups=()):
    """What is connected meanwhile is that user's."""
    if uid == ME:
        yield
        return
    gid, others = os.getegid(), os.getgroups()
    os.setgroups(groups)
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(ME)
        os.setegid(gid)
        os.setgroups(others)


class Actor:
    """Drives actor.c."""

    def __init__(self, process):
        self.process = process
        self.greeting = self.answer()

    def answer(self):
        assert select.select([self.process.stdout], [], [], 2 * PATIENCE)[0], "no answer"
        line = b""
        while not line.endswith(b"\n"):
            byte = os.read(self.process.stdout.fileno(), 1)
            assert byte, line
            line += byte
        return line.decode().strip()

    def begin(self, command):
        print(command, file=self.process.stdin, flush=True)
        return self

    def attempt(self, command):
        return self.begin(command).answer()

    def do(self, command):
        return self.number(self.attempt(command))

    def number(self, answer):
        assert answer.startswith("ok "), answer
        return int(answer[3:])

    def stop_churning(self):
        """How many kernels it ran."""
        count = self.do("idle")
        self.answer()
        return count

    def leave(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0


class Account(ctypes.Structure):
    _fields_ = [
        ("spare", ctypes.c_uint64 * 2),
        ("activity", ctypes.c_uint32),
        ("progress", ctypes.c_uint64),
        ("contended", ctypes.c_uint32),
        ("throttle", ctypes.c_uint32),
        ("watched", ctypes.c_uint32),
    ]


class Puppet(Peer):
    """A worker's end of the control socket, which mock_worker.py has passed to its client."""

    def __init__(self, client, **fields):
        self.client = client.send(hello(**fields))
        pid, (control, account), *_ = socket.recv_fds(client.socket, 32, 2)
        super().__init__(socket.socket(fileno=control))
        self.pid = int(pid)
        self.account = Account.from_buffer(mmap.mmap(account, 0))
        os.close(account)

    def order(self, verb, message=None):
        """The next of that kind."""
        while (received := self.receive())[0] != NUMBERS["ORDER_" + verb]:
            continue
        return unpack(message or verb.title(), received[1])

    def state(self, **fields):
        return self.send(report("STATE", **{"accepted": 1, "clients": 1, "begun": True} | fields))

    def use(self, size, kind=DEVICE_MEMORY):
        """Takes memory as a worker does. Gives the refusal, or "" if there is none."""
        spare, self.account.spare[kind] = self.account.spare[kind], 0
        refusal = ""
        if spare < size:
            grant = self.send(report("NEED", kind=kind, bytes=size - spare, gathered=spare)).order(
                "GRANT"
            )
            spare, refusal = spare + grant.bytes, grant.refusal
        assert bool(refusal) == (spare < size)
        self.account.spare[kind] += spare if refusal else spare - size
        return refusal

    def act(self, activity):
        self.account.progress += 1
        self.account.activity = activity
        if activity and not self.account.watched:
            self.account.watched = 1
            self.state()
