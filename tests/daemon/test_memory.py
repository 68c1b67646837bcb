"""The ledger, with workers that the test plays. Two mock GPUs have 1000 MiB; a context takes 10."""

import os
from pathlib import Path

import pytest
from cast import ALICE, BOB, CAROL, DEVICE_MEMORY, HOST_MEMORY, MIB
from harness import as_root, eventually, is_gone
from wire import NO_MEMORY, hello, report


class Gpus:
    """What the mock NVML says."""

    def __init__(self, place):
        self.place = place
        self.show(0, free=1000)
        self.show(1, free=1000)

    def path(self, index):
        return self.place.folder / f"GPU-{index}abc"

    def show(self, index, free, processes=()):
        fresh = self.place.folder / "fresh"
        fresh.write_text(" ".join([str(free * MIB), *(f"{p} {m * MIB}" for p, m in processes)]))
        fresh.replace(self.path(index))

    def serve(self, config=""):
        libraries = Path(os.environ["GPUTASK_TEST_NVML"]).parent
        environment = {
            "GPUTASK_TEST_GPUS": str(self.place.folder),
            "LD_LIBRARY_PATH": f"{self.place.public.environment['LD_LIBRARY_PATH']}:{libraries}",
        }
        config = "[daemon]\ngrace = 0s\n" + config
        return self.place.server(config, self.place.mock_worker("puppet"), environment)


@pytest.fixture
def gpus(place):
    return Gpus(place)


def device(server, index=0):
    return server.status()["devices"][index]


def test_contexts_count_against_the_quota(gpus):
    server = gpus.serve("[limits]\nmemory = 100M")
    first, second = (server.puppet(device="cuda:0", isolated=True) for _ in range(2))
    assert first.use(50 * MIB) == "" and second.use(25 * MIB) == ""
    assert "memory limit of 100 MiB on cuda:0, uses 95 MiB, and asks for 6 MiB" in second.use(
        6 * MIB
    )
    assert first.use(5 * MIB) == ""
    server.connect().send(hello(device="cuda:0")).expect_goodbye(
        NO_MEMORY, "limit of 100 MiB on cuda:0, uses 100 MiB, and asks for 10 MiB more"
    )
    assert server.puppet(device="cuda:1").use(90 * MIB) == ""

    first.client.socket.close()
    eventually(lambda: is_gone(first.pid))
    eventually(lambda: second.use(65 * MIB) == "")


@as_root
def test_an_idle_worker_makes_way_for_a_user_within_their_quota(gpus):
    server = gpus.serve(f"[user {CAROL}]\nmemory = 100M")
    idle = server.puppet(ALICE, device="cuda:0").state(clients=0)
    eventually(lambda: server.workers()[0]["clients"] == 0)
    carol = server.puppet(CAROL, device="cuda:0")
    assert carol.use(95 * MIB) != "" and len(server.workers()) == 2

    bob = server.puppet(BOB, device="cuda:0")
    bob.account.spare[DEVICE_MEMORY], spare = 0, bob.account.spare[DEVICE_MEMORY]
    bob.send(report("NEED", bytes=880 * MIB - spare))
    while idle.receive():
        continue
    idle.client.socket.close()
    assert bob.order("GRANT").refusal == ""


def test_host_memory_is_one_quota_for_all_devices(gpus):
    server = gpus.serve("[limits]\nhost-memory = 100M")
    first, second = server.puppet(device="cuda:0"), server.puppet(device="cuda:1")
    assert first.use(10 * MIB, HOST_MEMORY) == "" and second.use(90 * MIB, HOST_MEMORY) == ""
    assert "host-memory limit of 100 MiB, uses 100 MiB, and asks for 1 B" in first.use(
        1, HOST_MEMORY
    )


@as_root
@pytest.mark.parametrize(("config", "total"), [("", 3000), ("host-memory = 25%", 1000)])
def test_host_memory_has_one_limit_for_all_users(gpus, config, total):
    server = gpus.serve(config)
    alice, bob = server.puppet(ALICE, device="cuda:0"), server.puppet(BOB, device="cuda:1")
    assert alice.use((total - 900) * MIB, HOST_MEMORY) == ""
    refusal = bob.use(901 * MIB, HOST_MEMORY)
    assert "all users together have a host-memory limit" in refusal and "901 MiB more" in refusal
    assert bob.use(900 * MIB, HOST_MEMORY) == ""
    assert alice.use(1, HOST_MEMORY) != ""
    bob.account.spare[HOST_MEMORY] += 900 * MIB
    assert alice.use(900 * MIB, HOST_MEMORY) == ""


def test_a_users_own_higher_host_memory_limit_holds(gpus):
    server = gpus.serve("[limits]\nhost-memory = 90%")
    assert server.puppet(device="cuda:0").use(3600 * MIB, HOST_MEMORY) == ""


@as_root
def test_what_one_user_does_not_use_goes_to_another(gpus):
    server = gpus.serve()
    alice, bob = server.puppet(ALICE, device="cuda:0"), server.puppet(BOB, device="cuda:0")
    assert alice.account.spare[DEVICE_MEMORY] > 400 * MIB
    assert alice.use(100 * MIB) == "" and bob.use(780 * MIB) == ""
    alice.order("TRIM", "Empty")
    refusal = alice.use(MIB)
    assert f"limit of 900 MiB; user {ALICE} uses 110 MiB, other users 790 MiB" in refusal

    # More than it was ever given.
    bob.account.spare[DEVICE_MEMORY] = 2**64 - 1
    assert alice.use(781 * MIB) != "" and alice.use(780 * MIB) == ""


def test_a_grant_that_is_not_yet_read_holds_only_what_was_asked(gpus):
    server = gpus.serve()
    slow, other = (server.puppet(device="cuda:0", isolated=True) for _ in range(2))
    slow.send(report("NEED", bytes=MIB))
    assert slow.order("GRANT").bytes == MIB
    assert other.use(879 * MIB) == ""


def test_a_reload_changes_the_limits_of_a_running_worker(gpus):
    server = gpus.serve()
    worker = server.puppet()
    server.reload("[daemon]\ngrace = 0s\n[limits]\nmemory = 50M\ntime = 3s")
    limits = worker.order("LIMITS")
    assert (limits.memory, limits.kernel_ms) == (40 * MIB, 3000)
    assert "limit of 50 MiB" in worker.use(41 * MIB)


def test_programs_outside_are_seen_and_allowed_for(gpus):
    gpus.show(0, free=200, processes=[(os.getpid(), 700), (2**30, 100)])
    server = gpus.serve()
    status = eventually(lambda: (found := server.status())["processes"] and found)
    assert [status["devices"][0][key] for key in ("memory_outside", "utilization")] == [
        800 * MIB,
        37,
    ]
    ours, foreign = status["processes"]
    assert (ours["pid"], ours["uid"], ours["memory_used"]) == (os.getpid(), os.getuid(), 700 * MIB)
    assert ours["command"] == Path("/proc/self/comm").read_text().strip()
    assert foreign["uid"] is None
    assert "libnvidia-ml" not in Path(f"/proc/{server.pid}/maps").read_text()
    if os.geteuid() == 0:
        assert server.status_for(BOB)["processes"][0]["command"] is None

    server.puppet()
    assert [worker["device"] for worker in server.workers()] == ["cuda:1"]
    worker = server.puppet(device="cuda:0")
    assert "programs outside gputask" in worker.use(300 * MIB)
    gpus.show(0, free=990, processes=[(worker.pid, 10)])
    eventually(lambda: worker.use(300 * MIB) == "")
    assert server.status()["processes"] == []


def test_a_full_gpu_refuses_a_new_worker(gpus):
    gpus.show(0, free=5)
    server = gpus.serve()
    eventually(lambda: device(server)["memory_outside"])
    server.connect().send(hello(device="cuda:0")).expect_goodbye(
        NO_MEMORY, "programs outside gputask 995 MiB; 10 MiB more"
    )


def test_a_gpu_that_nvml_cannot_read_is_still_served(gpus):
    gpus.path(0).unlink()
    server = gpus.serve()
    assert "GPU-0abc: Not Found" in eventually(lambda: server.status()["nvml_error"])
    assert device(server, 1)["utilization"] == 37
    assert server.puppet(device="cuda:0").use(800 * MIB) == ""


def test_a_driver_that_hangs_stops_nobody(gpus):
    gpus.path(0).unlink()
    os.mkfifo(gpus.path(0))
    server = gpus.serve()
    assert server.puppet().use(800 * MIB) == ""
    assert device(server)["utilization"] is None


def test_nonsense_ends_only_the_worker_that_talks_it(place):
    server = place.server("", ["--device", "host", *place.mock_worker("puppet")])
    bystander = server.puppet(isolated=True)
    for nonsense in [
        report("NEED", kind=2, bytes=1),
        report("NEED", bytes=0),
        report("STATE", accepted=2),
        report("STATE", client_pids=[1]),
        report("STATUS_REPLY", "StatusReply", serial=1 << 40),
        report("ADD_BUFFER", "NamedAllocation", slot=1),
        report("NONE", "Empty"),
    ]:
        worker = server.puppet().send(nonsense)
        eventually(lambda worker=worker: is_gone(worker.pid))
    assert server.log().count("malformed report") == 7
    assert bystander.use(MIB) == ""
    bystander.client.socket.close()
