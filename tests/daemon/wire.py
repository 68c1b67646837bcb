"""The wire protocol without the library, so that a test can send anything at all."""

import os
import re
import socket
import struct
from pathlib import Path
from types import SimpleNamespace

PATIENCE = 30
SCHEMA = "".join(
    re.sub(r"//.*", "", (Path(os.environ["GPUTASK_TEST_PROTO"]) / name).read_text())
    for name in ("session.proto", "control.proto")
)
SCHEMA = re.sub(r"  enum \w+ \{.*?\}", "", SCHEMA, flags=re.S)
NUMBERS = {name: int(number) for name, number in re.findall(r"([A-Z_]+) = (\d+);", SCHEMA)}
REPLIES = {number: name[6:] for name, number in NUMBERS.items() if name.startswith("REPLY_")}
MESSAGES = {
    message: {
        name: (kind, int(number))
        for kind, name, number in re.findall(r"(\w+) (\w+) = (\d+);", body)
    }
    for message, body in re.findall(r"message (\w+) \{(.*?)\}", SCHEMA, flags=re.S)
}
FIXED = {"fixed32": (5, "<I"), "fixed64": (1, "<Q"), "double": (1, "<d")}

# From gputask.h.
TIMEOUT, INVALID, UNSUPPORTED, LIMIT, LOST, UNAVAILABLE, DENIED, PROTOCOL = (
    3,
    4,
    8,
    9,
    15,
    16,
    17,
    18,
)
NO_MEMORY = 10
U8, F64 = 5, 11


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def pack_field(kind, number, value):
    if kind in FIXED:
        return varint(number << 3 | FIXED[kind][0]) + struct.pack(FIXED[kind][1], value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value << 1 ^ value >> 31 if kind == "sint32" else value)
    if isinstance(value, dict):
        value = pack(kind, value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def pack(message, fields):
    return b"".join(
        pack_field(*MESSAGES[message][name], item)
        for name, value in fields.items()
        for item in (value if isinstance(value, list) else [value])
    )


def unpack(message, payload):
    """Knows only single numbers and strings."""
    data = iter(payload)

    def number():
        byte = next(data, 0)
        return byte if byte < 128 else byte & 127 | number() << 7

    found = {}
    while tag := number():
        value = number()
        found[tag >> 3] = bytes(next(data) for _ in range(value)) if tag & 7 == 2 else value
    return SimpleNamespace(
        **{
            name: found.get(field, b"").decode() if kind == "string" else found.get(field, 0)
            for name, (kind, field) in MESSAGES[message].items()
        }
    )


def frame(number, payload=b""):
    return struct.pack("<II", len(payload), number) + payload


def request(verb, message=None, /, **fields):
    """The message is that of the request's name unless one is given."""
    message = message or verb.title().replace("_", "")
    return frame(NUMBERS["REQUEST_" + verb], pack(message, fields))


def report(verb, message=None, /, **fields):
    return frame(NUMBERS["REPORT_" + verb], pack(message or verb.title(), fields))


def hello(**fields):
    return request("HELLO", **{"version": 2} | fields)


class Peer:
    def __init__(self, connected):
        self.socket = connected
        self.socket.settimeout(PATIENCE)

    @classmethod
    def connect(cls, path):
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(path))
        except OSError:
            connection.close()
            raise
        return cls(connection)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, *frames):
        """A peer that has hung up may still have left a reply."""
        try:
            self.socket.sendall(b"".join(frames))
        except ConnectionError:
            pass
        return self

    def read(self, size):
        data = b""
        try:
            while len(data) < size and (more := self.socket.recv(size - len(data))):
                data += more
        except ConnectionResetError:
            pass
        return data

    def receive(self):
        """A frame's number and payload, or None at the end."""
        header = self.read(8)
        if not header:
            return None
        size, number = struct.unpack("<II", header)
        return number, self.read(size)

    def reply(self):
        """The next reply but a credit. Its `kind` is "CLOSED" at the end."""
        while received := self.receive():
            kind = REPLIES[received[0]]
            if kind != "CREDIT":
                names = {"GOODBYE": "Answer", "STATUS": "Text", "AREA_GONE": "Id"}
                reply = unpack(names.get(kind, kind.title()), received[1])
                reply.kind = kind
                return reply
        return SimpleNamespace(kind="CLOSED")

    def expect(self, kind):
        reply = self.reply()
        assert reply.kind == kind, reply
        return reply

    def expect_goodbye(self, status, words=""):
        reply = self.expect("GOODBYE")
        assert reply.status == status and words in reply.message, reply
        self.expect("CLOSED")

    def run_task(self):
        self.send(
            request("BUFFER_CREATE", id=1, type=U8, shape=[3]),
            request("FILL", buffer=1, element=42),
            request("DOWNLOAD", "Transfer", buffer=1, size=3, id=1),
            request("BUFFER_DESTROY", "Id", id=1),
            request("SUBMIT", ticket=1),
        )
        assert self.expect("TRANSFERRED").data == bytes([42] * 3)
        assert self.expect("DONE").status == 0
