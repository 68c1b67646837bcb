"""Stands in for gputask-worker on a machine with two GPUs: mock_worker.py BEHAVIOUR [--list ...]"""

import json
import os
import signal
import socket
import struct
import sys

from wire import NUMBERS, UNAVAILABLE, Peer, frame, pack, report, unpack

behaviour = sys.argv[1]

if "--list" in sys.argv:
    if behaviour == "crash-in-driver":
        os.kill(os.getpid(), signal.SIGKILL)
    sizes = {"memory_total": 1000 << 20, "context_bytes": 10 << 20}
    gpus = [{"name": f"cuda:{n}", "uuid": f"GPU-{n}abc"} | sizes for n in (0, 1)]
    host = {"name": "host", "memory_total": 4000 << 20}
    os.write(3, pack("Devices", {"host": host, "gpus": gpus}))
    sys.exit()
if "--nvml-monitor" in sys.argv:
    os.execv(os.environ["GPUTASK_WORKER"], sys.argv[1:])

supervisor = Peer(socket.socket(fileno=3))


def order():
    header, descriptors, *_ = socket.recv_fds(supervisor.socket, 8, 1)
    if not header:
        sys.exit()
    size, number = struct.unpack("<II", header)
    return number, supervisor.read(size), descriptors


_, start, (account,) = order()
settings = vars(unpack("Start", start)) | vars(unpack("Limits", order()[1]))
if behaviour == "exit":
    sys.exit(3)
if behaviour == "die-restoring":
    supervisor.send(report("STATE"))
    while order()[0] != NUMBERS["ORDER_BEGIN"]:
        continue
    sys.exit(4)
if behaviour == "puppet":
    # Its first client, which is the test, gets the socket and the account and plays the worker.
    kept = 0
    while (received := order())[0] != NUMBERS["ORDER_CLIENT"]:
        kept += received[0] == NUMBERS["ORDER_RESTORE_BUFFER"]
        if received[0] in (NUMBERS["ORDER_RESTORE_BUFFER"], NUMBERS["ORDER_BEGIN"]):
            begun = received[0] == NUMBERS["ORDER_BEGIN"]
            supervisor.send(report("STATE", accepted=kept, begun=begun))
        if received[0] == NUMBERS["ORDER_RESTORE_BUFFER"]:
            os.close(*received[2])
    supervisor.send(report("STATE", accepted=kept + 1, clients=1, begun=True))
    with socket.socket(fileno=received[2][0]) as client:
        socket.send_fds(client, [b"%d" % os.getpid()], [3, account])
        client.setblocking(True)
        client.recv(1)
    sys.exit()
supervisor.send(
    {
        # Refuses the client, with the settings for a reason.
        "echo": report("FAILURE", "Answer", status=UNAVAILABLE, message=json.dumps(settings)),
        "junk": frame(NUMBERS["REPORT_STATE"], b"\xff"),
        "huge": b"\xff" * 8,
        "lie": report("STATE", accepted=5),
    }[behaviour]
)
while True:
    order()
