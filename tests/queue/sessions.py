"""The queue's protocol without the command, so that a test can send anything at all."""

import os
import socket
import struct

from lab import PATIENCE, varint

SUBMIT, COMMIT, WATCH = 1, 2, 3
REFUSAL, JOB = 1, 2


def field(number, value):
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    return varint(number << 3) + varint(value)


def frame(kind, **fields):
    """Fields are named by their numbers, as in f7=1. Bytes serve as a text or a packed list."""
    payload = b"".join(field(int(key[1:]), value) for key, value in fields.items())
    return struct.pack("<II", len(payload), kind) + payload


def reply_to(peer, request):
    peer.sendall(request)
    data, descriptors, _, _ = socket.recv_fds(peer, 1 << 16, 1)
    for descriptor in descriptors:
        os.close(descriptor)
    return struct.unpack_from("<II", data)[1] if data else None


def session(lab):
    peer = socket.socket(socket.AF_UNIX)
    peer.settimeout(PATIENCE)
    peer.connect(str(lab.socket))
    assert reply_to(peer, frame(1, f1=1, f8=1)) == 16
    return peer
