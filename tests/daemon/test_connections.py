"""The socket, and what may arrive on it before a welcome."""

import fcntl
import os
import resource
import signal
import socket
import struct
import subprocess
from contextlib import contextmanager, suppress

import pytest
from harness import (
    DAEMON,
    NOBODY,
    as_root,
    descriptors,
    eventually,
    freeze,
    outcome,
    process_field,
    worker_of,
)
from wire import (
    DENIED,
    INVALID,
    LIMIT,
    NUMBERS,
    PROTOCOL,
    UNSUPPORTED,
    Peer,
    frame,
    hello,
    pack,
    request,
)

HELLO = NUMBERS["REQUEST_HELLO"]


@contextmanager
def as_nobody(place):
    place.folder.chmod(0o777)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


def listen(place):
    listener = place.exits.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(str(place.folder / "socket"))
    listener.listen()
    listener.settimeout(30)
    return listener


def few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))


def test_a_dead_daemons_socket_is_replaced(place):
    dead = place.daemon()
    dead.process.kill()
    dead.process.wait()
    assert outcome(dead.probe("task")).startswith("unavailable: no daemon is running at")
    assert not place.private.exists()
    place.daemon().serves()


@pytest.mark.parametrize("lingering", ["lock", "socket"])
def test_a_start_outwaits_what_a_dead_daemons_child_still_holds(place, lingering):
    path = place.folder / "socket"
    with listen(place) as listener, open(f"{path}.lock", "w") as lock:
        if lingering == "lock":
            fcntl.flock(lock, fcntl.LOCK_EX)
            listener.close()
        command = [DAEMON, "--socket", path, "--device", "host"]
        daemon = place.spawn(command, stderr=subprocess.PIPE)
        # It sleeps between its tries.
        eventually(
            lambda: (
                daemon.poll() is not None
                or int(process_field(daemon.pid, "voluntary_ctxt_switches")) > 20
            )
        )
    assert daemon.stderr.readline() == f"gputaskd: serving host on {path}\n"
    worker_of(place.probe("task", GPUTASK_SOCKET=path))


def test_a_live_daemons_socket_is_left_alone(place, daemon):
    status, output = place.gputaskd("--socket", daemon.socket, "--device", "host")
    assert status == 69 and f"another daemon is serving {daemon.socket}" in output
    daemon.serves()
    daemon.stop()
    assert not list(place.folder.glob("socket*"))


def test_another_programs_socket_or_file_is_left_alone(place):
    listen(place)
    (place.folder / "file").write_text("precious")
    for name, expected, message in [
        ("socket", 69, "another program is listening"),
        ("file", 73, "is not a socket"),
        ("absent/socket", 73, "No such file"),
    ]:
        status, output = place.gputaskd("--socket", place.folder / name, "--device", "host")
        assert status == expected and message in output
    assert sorted(path.name for path in place.folder.iterdir()) == ["file", "socket"]
    assert (place.folder / "file").read_text() == "precious"


def test_a_long_path_is_not_cut_short(place):
    path = place.folder / ("x" * 108)
    assert "socket path limit" in outcome(place.probe("task", GPUTASK_SOCKET=path))


def test_a_bad_hello_ends_that_connection_alone(daemon):
    bystander = daemon.client()
    before = descriptors(daemon.pid)
    for data, status, words in [
        (b"GET / HTTP/1.1\r\n\r\n", PROTOCOL, "not a hello"),
        (request("SUBMIT", ticket=1), PROTOCOL, "not a hello"),
        (struct.pack("<II", 2**32 - 1, HELLO), LIMIT, "1024 bytes"),
        (frame(HELLO, b"\xff\xff\xff"), PROTOCOL, "malformed"),
        (frame(HELLO), PROTOCOL, "no version"),
        (hello(version=1), UNSUPPORTED, "has protocol version 1"),
        (hello(version=3), UNSUPPORTED, "needs protocol version 3"),
        (hello(executor=3), INVALID, "3 is not an executor"),
        (hello(priority=-2), INVALID, "-2 is not a priority"),
        (hello() + request("SUBMIT", ticket=1), PROTOCOL, "before the welcome"),
    ]:
        daemon.connect().send(data).expect_goodbye(status, words)
    for size in range(len(hello())):
        daemon.connect().send(hello()[:size]).socket.close()
    bystander.run_task()
    eventually(lambda: descriptors(daemon.pid) <= before)


def test_a_hello_may_come_in_pieces_and_with_newer_fields(daemon):
    peer = daemon.connect()
    for byte in frame(HELLO, hello()[8:] + b"\xf8\x07\x01"):
        peer.send(bytes([byte]))
        daemon.status()
    assert peer.expect("WELCOME").version == 2


@pytest.mark.parametrize("welcomed", [False, True])
def test_unasked_descriptors_are_not_kept(daemon, welcomed):
    peer = daemon.client() if welcomed else daemon.connect()
    data = request("SUBMIT", ticket=1) if welcomed else hello()
    reader, writer = os.pipe2(os.O_NONBLOCK)
    # Since Linux 6.16 the daemon has the kernel refuse them.
    with suppress(PermissionError):
        socket.send_fds(peer.socket, [data], [writer] * 100)
        assert peer.reply().kind in ("GOODBYE", "CLOSED")
    os.close(writer)
    with open(reader, "rb") as pipe:
        eventually(lambda: pipe.read() == b"")
    daemon.serves()


def test_silent_connections_are_bounded_and_expire(daemon):
    daemon.serves()
    before = descriptors(daemon.pid)
    count = min(5000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 100)
    silent = [daemon.connect() for _ in range(count)]
    silent[-1].send(hello()[:-1])
    daemon.serves()
    assert descriptors(daemon.pid) <= before + 1024 + 1
    silent[-1].expect("CLOSED")
    eventually(lambda: descriptors(daemon.pid) <= before)


def test_300_clients_in_the_same_instant(daemon):
    freeze(daemon.pid)
    peers = [daemon.connect().send(hello()) for _ in range(300)]
    os.kill(daemon.pid, signal.SIGCONT)
    for peer in peers:
        peer.expect("WELCOME")
        peer.run_task()
    assert [worker["clients"] for worker in daemon.workers()] == [300]


def test_the_supervisor_outlasts_a_want_of_descriptors(place):
    daemon = place.daemon(preexec_fn=few_files)
    bystander = daemon.client()
    worker = daemon.worker()
    freeze(worker)
    peers = [daemon.connect().send(hello()) for _ in range(150)]
    eventually(lambda: descriptors(daemon.pid) == 64)
    for peer in peers:
        peer.socket.close()
    os.kill(worker, signal.SIGCONT)
    assert worker_of(daemon.probe("task")) == worker
    bystander.run_task()


def test_a_worker_without_descriptors_refuses_only_the_newcomer(place):
    daemon = place.daemon(preexec_fn=few_files)
    peers = [daemon.client()]
    peers[0].run_task()
    while (reply := (peer := daemon.connect().send(hello())).reply()).kind == "WELCOME":
        peers.append(peer)
    assert reply.kind == "GOODBYE" and "open files" in reply.message
    daemon.connect().send(hello()).expect("GOODBYE")
    for peer in peers[2:]:
        peer.socket.close()
    peers[1].run_task()
    eventually(lambda: daemon.workers()[0]["clients"] == 2)
    daemon.serves()


@as_root
def test_a_private_daemon_denies_another_user(place):
    worker_of(place.probe("task"))
    (path,) = place.private_sockets()
    place.private.chmod(0o711)
    with as_nobody(place), Peer.connect(path) as peer:
        peer.send(hello()).expect_goodbye(DENIED, f"serves only uid 0, and you are uid {NOBODY}")


@as_root
def test_nothing_is_sent_to_another_users_listener(place):
    with as_nobody(place):
        listener = listen(place)
    text = outcome(place.probe("task", GPUTASK_SOCKET=place.folder / "socket"))
    assert text.startswith("denied: ") and f"uid {NOBODY}" in text
    with Peer(listener.accept()[0]) as peer:
        assert peer.read(1) == b""


def test_the_library_retries_a_dropped_hello_but_not_a_foreign_reply(place):
    listener = listen(place)
    probe = place.probe("task", GPUTASK_SOCKET=place.folder / "socket")
    for reply in b"", b"\x01\x00", b"HTTP/1.1 400 Bad Request\r\n":
        with Peer(listener.accept()[0]) as peer:
            assert peer.receive()[0] == HELLO
            peer.send(reply)
    assert "is not a gputask daemon" in outcome(probe)


def test_a_status_that_is_newer_than_the_library(place):
    listener = listen(place)
    probe = place.probe("task", GPUTASK_SOCKET=place.folder / "socket")
    with Peer(listener.accept()[0]) as peer:
        assert peer.receive()[0] == HELLO
        peer.send(frame(NUMBERS["REPLY_GOODBYE"], pack("Answer", {"status": 99, "message": "new"})))
    assert outcome(probe) == "failed: new"


def test_a_signal_interrupts_a_connect(place):
    listener = listen(place)
    probe = place.probe("task", GPUTASK_SOCKET=place.folder / "socket")
    with listener.accept()[0]:
        eventually(lambda: probe.send_signal(signal.SIGUSR1) or probe.poll() is not None)
    assert outcome(probe).startswith("interrupted: ")
