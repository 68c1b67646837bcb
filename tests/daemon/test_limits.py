"""The supervisor's large limits, at their values and one past them."""

import os
import resource
import select
import signal
import socket
import struct

import pytest
from harness import descriptors, eventually, freeze
from wire import LIMIT, U8, hello, request

HAND_OVERS = 16  # Connections that are on their way to a worker, and so no longer wait.


def needs_files(count):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return pytest.mark.skipif(most < count, reason=f"it needs {count} open files")


@needs_files(2048)
def test_clients_by_default(daemon):
    peers = [daemon.client() for _ in range(1024)]
    daemon.connect().send(hello()).expect_goodbye(LIMIT, "clients limit of 1024")
    for peer in peers[0], peers[-1]:
        peer.run_task()


@needs_files(8192)
def test_connections_that_wait_and_the_status_of_that_many(place):
    daemon = place.daemon("[limits]\nclients = none")
    daemon.client().run_task()
    eventually(lambda: daemon.workers()[0]["clients"] == 1)
    worker = daemon.worker()
    freeze(worker)
    peers = [daemon.connect().send(hello()) for _ in range(HAND_OVERS + 4096)]
    daemon.connect().send(hello()).expect_goodbye(LIMIT, "4096 connections that wait")
    os.kill(worker, signal.SIGCONT)
    for peer in peers:
        peer.expect("WELCOME")
    eventually(lambda: daemon.workers()[0]["clients"] == 1 + len(peers))
    assert len(daemon.status()["clients"]) == 4096


@needs_files(8192)
def test_replies_that_are_not_read(place):
    daemon = place.daemon("[limits]\nclients = none")
    clients = [daemon.client() for _ in range(4096)]
    if clients[0].socket.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) > 212992:
        pytest.skip("a socket here could hold the whole status")
    eventually(lambda: len(daemon.status()["clients"]) == 4096)
    before = descriptors(daemon.pid)
    peers = [daemon.connect().send(hello(status=True)) for _ in range(40)]
    poll = select.poll()
    for peer in peers:
        poll.register(peer.socket, select.POLLRDHUP)
    eventually(lambda: len(poll.poll(0)) >= len(peers) - 16)
    assert descriptors(daemon.pid) <= before + 16
    sizes = [struct.unpack("<II", peer.read(8))[0] for peer in peers]
    whole = [len(peer.read(size)) == size for peer, size in zip(peers, sizes, strict=True)]
    assert sum(whole) <= 16
    assert len(daemon.status()["clients"]) == 4096


def test_holds_in_the_status(daemon):
    peer = daemon.client()
    for number in range(1, 258):
        peer.send(
            request("BUFFER_CREATE", id=number, type=U8),
            request("ACQUIRE", ticket=number, buffer=number, mode=1),
        )
        while (reply := peer.reply()).kind == "AREA":
            continue
        assert reply.kind == "DONE" and reply.status == 0
    eventually(lambda: len(daemon.workers()[0]["holds"]) == 256)
