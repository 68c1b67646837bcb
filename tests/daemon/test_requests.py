"""What a client that is not the library may send to its worker."""

import itertools
import random
import socket
import struct

import pytest
from harness import descriptors, eventually, is_sanitized, process_field, wait_until_asleep
from wire import F64, NUMBERS, U8, frame, hello, request, unpack

U32_MAX, U64_MAX = 2**32 - 1, 2**64 - 1
READ, WRITE = 1, 2
GEOMETRY = [1, 1, 1, 1, 1, 1, 0, 0]
NOT_PASSED = U32_MAX

# Buffers 1 and 2 hold 16 bytes. Kernel 1 and map 1 take one buffer.
SETTING = [
    request("BUFFER_CREATE", id=1, type=F64, shape=[2]),
    request("BUFFER_CREATE", id=2, type=U8, shape=[16]),
    request("MODULE_CREATE", id=1, name="m.cu", data="__global__ void k(double *x) { *x = 1; }"),
    request("KERNEL_GET", id=1, module=1, name="k"),
    request(
        "MAP_DEFINE",
        id=1,
        body="x[i] = 1;",
        rank=1,
        operands=[{"name": "x", "type": F64, "rank": 1, "mode": WRITE}],
    ),
]


def launch(**changes):
    good = {"kernel": 1, "geometry": GEOMETRY, "sizes": [8], "values": bytes(8)}
    return request("LAUNCH", **good | {"accesses": [1, WRITE, 0]} | changes)


def run_map(**changes):
    return request("MAP", **{"id": 1, "over": [2], "operands": [1]} | changes)


def define_and_run(operand, rank=1):
    good = {"name": "x", "type": F64, "rank": 1, "mode": WRITE}
    definition = request("MAP_DEFINE", id=2, body=";", rank=rank, operands=[good | operand])
    return definition + run_map(id=2, over=[2] * rank)


def transfer(verb, **changes):
    return request(verb, "Transfer", **{"buffer": 1, "size": 16, "id": 1} | changes)


def by_id(verb, number):
    return request(verb, "Id", id=number)


def bare(verb):
    return request(verb, "Empty")


PLAN = bare("PLAN_BEGIN") + launch() + by_id("PLAN_END", 1)

BAD = {
    "junk": b"GET / HTTP/1.1\r\n\r\n",
    "huge-length": struct.pack("<II", U32_MAX, NUMBERS["REQUEST_LAUNCH"]),
    "huge-module": struct.pack("<II", 2**30, NUMBERS["REQUEST_MODULE_CREATE"]),
    "request-0": frame(0),
    "request-63": frame(63),
    "request-max": frame(U32_MAX),
    "second-hello": hello(),
    "publish-nothing": bare("NAMED_PUBLISH"),
    "abandon-nothing": bare("NAMED_ABANDON"),
    "malformed": frame(NUMBERS["REQUEST_LAUNCH"], b"\xff" * 9),
    "bomb": frame(NUMBERS["REQUEST_MAP_DEFINE"], b"\x22\x00" * 1_000_000),
    "buffer-id-0": request("BUFFER_CREATE", id=0, type=F64),
    "buffer-id-max": request("BUFFER_CREATE", id=U32_MAX, type=F64),
    "buffer-id-taken": request("BUFFER_CREATE", id=1, type=F64),
    "buffer-type": request("BUFFER_CREATE", id=3, type=99),
    "buffer-rank": request("BUFFER_CREATE", id=3, type=F64, shape=[1] * 9),
    "buffer-overflow": request("BUFFER_CREATE", id=3, type=F64, shape=[2**32, 2**32]),
    "destroy-unknown": by_id("BUFFER_DESTROY", 9),
    "destroy-wide-id": by_id("BUFFER_DESTROY", 2**32 + 1),
    "destroyed": by_id("BUFFER_DESTROY", 1) + launch(),
    "module-unknown": by_id("MODULE_DESTROY", 9),
    "module-id-taken": request("MODULE_CREATE", id=1, name="m.cu"),
    "module-headers": request("MODULE_CREATE", id=2, name="m.cu", header_names=["a.h"]),
    "module-destroyed": by_id("MODULE_DESTROY", 1) + launch(),
    "kernel-module": request("KERNEL_GET", id=2, module=9, name="k"),
    "kernel-id-max": request("KERNEL_GET", id=U32_MAX, module=1, name="k"),
    "launch-kernel": launch(kernel=9),
    "launch-geometry": launch(geometry=[1]),
    "launch-block-0": launch(geometry=[1, 1, 1, 0, 1, 1, 0, 0]),
    "launch-block-overflow": launch(geometry=[1, 1, 1, 2**16, 2**16, 1, 0, 0]),
    "launch-short-values": launch(values=bytes(4)),
    "launch-sizes-overflow": launch(sizes=[U32_MAX, 9]),
    "launch-half-access": launch(accesses=[1, WRITE]),
    "launch-buffer": launch(accesses=[9, WRITE, 0]),
    "launch-mode": launch(accesses=[1, 77, 0]),
    "launch-position": launch(accesses=[1, WRITE, 1]),
    "launch-position-overflow": launch(accesses=[1, WRITE, U32_MAX - 3]),
    "launch-accesses": launch(accesses=[1, WRITE, 0] + [2, READ, NOT_PASSED] * 5000),
    "map-unknown": run_map(id=9),
    "map-id-max": request("MAP_DEFINE", id=U32_MAX, body=";"),
    "map-no-operand": run_map(operands=[]),
    "map-no-range": run_map(over=[]),
    "map-wrong-type": run_map(operands=[2]),
    "map-wide-id": run_map(operands=[2**32 + 1]),
    "map-rank": define_and_run({}, rank=9),
    "map-operand-type": define_and_run({"type": 99}),
    "map-operand-rank": define_and_run({"rank": 99}),
    "map-operand-mode": define_and_run({"mode": 99}),
    "copy-unknown": request("COPY", to=1, **{"from": 9}),
    "copy-types": request("COPY", to=1, **{"from": 2}),
    "fill-unknown": request("FILL", buffer=0),
    "upload-short": transfer("UPLOAD", data=bytes(8)),
    "upload-past-end": transfer("UPLOAD", offset=8, data=bytes(16)),
    "upload-overflow": transfer("UPLOAD", offset=U64_MAX - 7, data=bytes(16)),
    "upload-no-staging": transfer("UPLOAD", staged=True),
    "upload-past-staging": bare("STAGING")
    + transfer("UPLOAD", staged=True, staging_offset=U64_MAX - 7),
    "download-past-end": transfer("DOWNLOAD", size=24),
    "download-overflow": transfer("DOWNLOAD", offset=8, size=U64_MAX - 7),
    "save-unknown": request("SAVE", buffer=9, id=1),
    "call-routine": request("CALL", routine=99, buffers=[1]),
    "call-buffers": request("CALL", routine=1, buffers=[1]),
    "refuse-status": request("REFUSE", status=0, spoils=[9]),
    "loop-end": bare("LOOP_END"),
    "loop-condition": request("LOOP_BEGIN", count=1, condition=1) + bare("LOOP_END"),
    "loop-depth": request("LOOP_BEGIN", count=1) * 1000 + bare("LOOP_END") * 1000,
    "loop-open": request("LOOP_BEGIN", count=1),
    "plan-end": by_id("PLAN_END", 1),
    "plan-nested": bare("PLAN_BEGIN") + PLAN + by_id("PLAN_END", 2),
    "plan-unknown": request("PLAN_RUN", plan=9),
    "plan-half-binding": PLAN + request("PLAN_RUN", plan=1, buffers=[1]),
    "plan-binding-type": PLAN + request("PLAN_RUN", plan=1, buffers=[1, 2]),
    "plan-half-variable": PLAN + request("PLAN_RUN", plan=1, variables=[1]),
    "plan-variable-position": bare("PLAN_BEGIN")
    + launch(variables=[1, F64, 4])
    + by_id("PLAN_END", 1),
    "priority": request("PRIORITY", priority=7),
    "ticket-0": request("SUBMIT", ticket=0),
    "acquire-unknown": request("ACQUIRE", ticket=2, buffer=9, mode=READ),
    "acquire-mode": request("ACQUIRE", ticket=2, buffer=1, mode=99),
    "named-type": request("NAMED_OPEN", id=3, name="n", create=True, type=99),
    "named-id-taken": request("NAMED_OPEN", id=1, name="n", create=True, type=F64),
    "named-long": request("NAMED_OPEN", id=3, name="n" * 256, create=True, type=F64),
}


def failure_after(peer, data):
    """The first reply that tells of a failure, or None if the batch succeeds."""
    peer.send(*SETTING, data, request("SUBMIT", ticket=1))
    while (reply := peer.reply()).kind != "CLOSED":
        if getattr(reply, "status", 0):
            return reply
        if reply.kind == "DONE" and reply.ticket == 1:
            return None
    return reply


@pytest.fixture
def worker(daemon):
    """One that has run the good requests, and that must come through with nothing left open."""
    bystander = daemon.client()
    with daemon.client() as peer:
        good = bare("STAGING") + PLAN + launch() + run_map() + request("PLAN_RUN", plan=1)
        assert failure_after(peer, good + transfer("UPLOAD", data=bytes(16))) is None
    pid = daemon.worker()
    before = descriptors(pid)
    yield pid
    eventually(lambda: [w["clients"] for w in daemon.workers()] == [1])
    bystander.run_task()
    eventually(lambda: descriptors(pid) <= before)


def test_each_bad_request_gets_an_error(daemon, worker):
    wrong = {}
    for name, data in BAD.items():
        with daemon.client() as peer:
            reply = failure_after(peer, data)
        if not getattr(reply, "message", ""):
            wrong[name] = reply
        assert [w["pid"] for w in daemon.workers()] == [worker], f"{name}: {daemon.log()}"
    assert wrong == {}
    eventually(lambda: daemon.workers()[0]["memory_used"] == 0)


def test_a_client_may_vanish_at_any_byte(daemon, worker):
    data = request("LOOP_BEGIN", count=2) + launch() + bare("LOOP_END") + PLAN
    data += transfer("UPLOAD", size=8, data=bytes(8), whole=True)
    data += transfer("UPLOAD", offset=8, size=8, data=bytes(8), whole=True)
    data += transfer("DOWNLOAD") + request("ACQUIRE", ticket=1, buffer=1, mode=WRITE)
    for size in range(0, len(data) + 1):
        with daemon.client() as peer:
            peer.send(*SETTING, data[:size]).socket.shutdown(socket.SHUT_WR)
            while peer.receive():
                continue
    eventually(lambda: daemon.workers()[0]["memory_used"] == 0)


def test_requests_in_any_order(daemon, worker):
    vocabulary = [
        launch(),
        run_map(),
        request("FILL", buffer=2),
        transfer("UPLOAD", data=bytes(16)),
        transfer("UPLOAD", size=8, data=bytes(8), whole=True),
        transfer("DOWNLOAD"),
        request("SAVE", buffer=1, id=1),
        request("LOOP_BEGIN", count=2),
        request("PLAN_RUN", plan=1),
        request("REFUSE", status=4, message="no", spoils=[1]),
        request("LABEL", "Text", text="%s%n"),
        request("WAITING", what=1, id=1),
        request("WAITING", what=9),
        *(request("SUBMIT", ticket=ticket) for ticket in (1, 2, 3)),
        *(request("ACQUIRE", ticket=ticket, buffer=1, mode=WRITE) for ticket in (1, 4)),
        *map(bare, ["LOOP_END", "PLAN_BEGIN", "WITHDRAW", "SAVED", "STATS"]),
        *(by_id(verb, 1) for verb in ["PLAN_END", "PLAN_DESTROY", "RELEASE"]),
        request("NAMED_OPEN", id=3, name="x", create=True, type=U8, unpublished=True),
        *map(bare, ["NAMED_PUBLISH", "NAMED_ABANDON"]),
        *(by_id(verb, 1) for verb in ["BUFFER_DESTROY", "MODULE_DESTROY", "CANCEL"]),
        by_id("CANCEL", 0),
    ]
    for seed in range(400):
        with daemon.client() as peer:
            peer.send(*SETTING, *random.Random(seed).choices(vocabulary, k=8))
            peer.socket.shutdown(socket.SHUT_WR)
            while peer.receive():
                continue
        assert [w["pid"] for w in daemon.workers()] == [worker], f"seed {seed}: {daemon.log()}"
    eventually(lambda: daemon.workers()[0]["memory_used"] == 0)


FLOODS = {
    "submits": lambda n: request("FILL", buffer=1) + request("SUBMIT", ticket=n + 1),
    "downloads": lambda n: transfer("DOWNLOAD", size=32768, id=n + 1),
    "stats": lambda n: bare("STATS"),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_client_that_never_reads_is_stopped(daemon, flood):
    peer = daemon.connect().send(hello())
    credit = peer.expect("WELCOME").credit
    worker = daemon.worker()
    before = int(process_field(worker, "VmRSS"))
    requests = map(FLOODS[flood], itertools.count())

    allowed = bytearray(request("BUFFER_CREATE", id=1, type=U8, shape=[32768]))
    while len(allowed) < credit - 100:
        allowed += next(requests)
    peer.send(allowed)
    daemon.serves()
    wait_until_asleep([worker], 0.2)
    eventually(lambda: daemon.workers()[0]["clients"] == 1)

    # Past its credit, the worker may stop reading or hang up.
    peer.socket.settimeout(1)
    with pytest.raises((TimeoutError, ConnectionError)):
        for _ in range(5000):
            peer.socket.sendall(b"".join(itertools.islice(requests, 1000)))
    daemon.serves()
    assert daemon.worker() == worker
    assert is_sanitized(worker) or int(process_field(worker, "VmHWM")) - before < 128 << 10


def test_a_transfer_that_has_begun_gets_credit_to_end(daemon):
    """Else it would keep its buffer until the holder of the gate lets go, who may be waiting."""
    gate = request("NAMED_OPEN", id=1, name="gate", create=True, exist_ok=True, type=U8)
    holder = daemon.client()
    holder.send(gate).expect("NAMED")
    holder.send(request("ACQUIRE", ticket=1, buffer=1, mode=READ))
    while holder.reply().kind != "DONE":
        pass
    peer = daemon.connect().send(hello())
    credit, spent = peer.expect("WELCOME").credit, 0

    def send(data):
        nonlocal spent
        spent += len(data)
        peer.send(data)

    def receive(kind):
        while (received := peer.receive())[0] != NUMBERS["REPLY_" + kind.upper()]:
            pass
        return unpack(kind, received[1])

    def part(offset):
        fields = {"buffer": 2, "offset": offset, "size": 1, "staged": True, "more": offset == 0}
        return request("UPLOAD", "Transfer", id=offset, **fields)

    send(gate + request("BUFFER_CREATE", id=2, type=U8, shape=[2]))
    send(frame(NUMBERS["REQUEST_STAGING"]))
    assert receive("Staging").size > 0
    fill = request("FILL", buffer=1, element=1)
    assert len(fill) <= len(part(0))
    # Each credit ends in mid-transfer, until the held fills leave room for no other.
    while spent < credit:
        assert spent < 64 << 20
        send(fill * ((credit - spent - 1) // len(fill)) + part(0))
        credit = receive("Credit").limit
        send(part(1))
    holder.send(request("RELEASE", "Id", id=1))
    assert receive("Credit").limit > spent
    peer.send(request("SUBMIT", ticket=1))
    assert receive("Done").status == 0


def settle(peer):
    """Returns once the worker has served all that the peer has sent, and had no more to say."""
    peer.send(bare("STATS")).expect("STATS")


def open_named(number, name, **fields):
    return request("NAMED_OPEN", id=number, name=name, type=U8, shape=[4], **fields)


@pytest.mark.parametrize("last", ["opener", "maker"])
def test_an_open_is_part_of_a_cycle(daemon, last):
    opener, maker = daemon.client(), daemon.client()
    opener.send(open_named(1, "held", create=True)).expect("NAMED")
    opener.send(request("ACQUIRE", ticket=1, buffer=1, mode=READ)).expect("AREA")
    opener.expect("DONE")
    maker.send(open_named(1, "held")).expect("NAMED")
    maker.send(open_named(2, "new", create=True, unpublished=True)).expect("NAMED")
    maker.send(request("FILL", buffer=1), request("SUBMIT", ticket=1))
    waiting = request("WAITING", what=1, id=1)

    if last == "opener":
        settle(maker.send(waiting))
        assert "must release" in opener.send(open_named(2, "new")).expect("ANSWER").message
    else:
        settle(opener.send(open_named(2, "new")))
        assert "is filling" in maker.send(waiting).expect("DEADLOCK").message
        maker.send(bare("NAMED_ABANDON"))
        assert "no buffer is named" in opener.expect("ANSWER").message

    # The opener is awake, so that the same wait can end now.
    settle(maker.send(waiting))
    opener.send(by_id("RELEASE", 1))
    assert maker.expect("DONE").status == 0


@pytest.mark.parametrize(
    "name, words", [("map-rank", "past their limit"), ("map-operand-mode", "unknown mode 99")]
)
def test_a_bad_map_is_refused_where_it_is_defined(daemon, name, words):
    message = failure_after(daemon.client(), BAD[name]).message
    assert "MAP_DEFINE" in message and words in message
