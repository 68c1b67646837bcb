"""Who is served, what their workers are left with, and what they can see of each other."""

import os
import pwd
import resource
import signal
import stat
from pathlib import Path

import pytest
from cast import ALICE, BOB, CAROL
from harness import NOBODY, as_root, descriptors, eventually, freeze, is_gone
from wire import DENIED, LIMIT, TIMEOUT, U8, hello, request

pytestmark = as_root
LAB, STAFF = 62001, 62002


def credentials(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: rest.split() for name, _, rest in (line.partition(":") for line in lines)}


def test_allow_goes_by_the_peers_user_and_groups(place):
    server = place.server(f"[daemon]\nallow = {ALICE}, @{LAB}\nadmins = @{STAFF}")
    server.client(ALICE).run_task()
    server.client(BOB, [*range(100, 200), LAB]).run_task()
    for fields in {}, {"status": True}:
        server.connect(BOB).send(hello(**fields)).expect_goodbye(DENIED, f"allow = {ALICE}, @{LAB}")
    assert server.status_for(CAROL, [STAFF])["admin"] and not server.status_for(ALICE)["admin"]

    server.reload(f"[daemon]\nallow = {BOB}")
    server.connect(ALICE).send(hello()).expect_goodbye(DENIED)
    server.client(BOB).run_task()


@pytest.mark.parametrize("uid", [ALICE, NOBODY, 0])
def test_a_worker_has_its_users_credentials_and_no_more(place, uid):
    server = place.server(extra_groups=[STAFF] if uid else None)
    server.client(uid, [LAB]).run_task()
    found = credentials(server.worker())
    if uid == ALICE:
        gid, groups = ALICE, [LAB]
    else:
        entry = pwd.getpwuid(uid)
        gid, groups = entry.pw_gid, os.getgrouplist(entry.pw_name, entry.pw_gid)
    assert found["Uid"] == [str(uid)] * 4 and found["Gid"] == [str(gid)] * 4
    assert not uid or sorted(map(int, found["Groups"])) == sorted(groups)
    assert {int(found["Cap" + name][0], 16) for name in ("Inh", "Prm", "Eff", "Amb")} == {0}
    assert found["NoNewPrivs"] == ["1"] and found["Name"] == ["gputask-worker"]


def test_a_worker_inherits_nothing_of_the_daemons(place):
    server = place.server(environment={"SECRET": "1", "CUDA_MODULE_LOADING": "LAZY"})
    others = [server.client(BOB), server.connect()]
    server.client(ALICE)
    worker = Path(f"/proc/{server.worker_of(ALICE)}")
    environment = dict(
        line.split("=", 1) for line in (worker / "environ").read_text().split("\0") if line
    )
    names = {name for name in environment if not name.startswith(("CUDA_", "GPUTASK_"))}
    assert names == {"PATH", "LD_LIBRARY_PATH", "HOME", "XDG_CACHE_HOME"}
    assert environment["CUDA_MODULE_LOADING"] == "LAZY" and os.readlink(worker / "cwd") == "/"

    def files(process):
        paths = Path(process).glob("fd/*")
        return {os.readlink(path) for path in paths if path.exists()}

    ours = {name for name in files(worker) if not name.startswith(("anon_inode:", "/memfd:"))}
    assert all(name.startswith(("socket:", "pipe:", "/dev/null")) for name in ours)
    # The one pipe that carries its output.
    assert ours & files(f"/proc/{server.pid}") <= {"/dev/null", os.readlink(worker / "fd/2")}
    others[0].run_task()


def test_root_has_a_cache_without_a_home(place):
    for name in "HOME", "XDG_CACHE_HOME":
        place.environment.pop(name, None)
    server = place.server()
    server.client(0)
    variables = Path(f"/proc/{server.worker()}/environ").read_text().split("\0")
    cache = place.folder / "state/cache/0"
    assert f"XDG_CACHE_HOME={cache}" in variables and cache.is_dir()


def test_each_user_has_a_cache_that_root_never_enters(place):
    place.folder.chmod(0o711)
    state = place.folder / "new/state"
    flags = ["--device", "host", "--state", state]
    server = place.daemon("", flags, environment=place.public.environment, umask=0o077)
    assert server.actor(ALICE).do("linger 1") == 1
    cache = state / "cache" / str(ALICE)
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    assert {path.stat().st_uid for path in [cache, *cache.rglob("*")]} == {ALICE}
    assert any(path.is_file() for path in cache.rglob("*"))


@pytest.mark.parametrize("flaw", ["owner", "mode", "link"])
def test_root_keeps_no_state_where_a_user_can_write(place, flaw):
    state = place.folder / "state"
    if flaw == "link":
        state.symlink_to(place.folder)
    else:
        state.mkdir()
    if flaw == "mode":
        state.chmod(0o1777)
    else:
        os.lchown(state, ALICE, ALICE)
    status, output = place.gputaskd("--socket", place.folder / "socket", "--state", state)
    assert status == 73 and f"{state} must belong to uid 0" in output


def test_a_users_link_in_place_of_the_caches_is_not_followed(place):
    server = place.server()
    link = place.folder / "state/cache"
    link.unlink()
    link.symlink_to(place.folder)
    os.lchown(link, BOB, BOB)
    server.client(ALICE).run_task()
    assert not (place.folder / str(ALICE)).exists() and f"{ALICE} has no cache" in server.log()


def test_a_users_worker_dies_with_the_daemon_even_if_stopped(place):
    server = place.server()
    server.client(ALICE)
    worker = server.worker()
    freeze(worker)
    server.process.kill()
    eventually(lambda: is_gone(worker))
    server.process.wait()


def test_names_are_private_and_usage_is_not(place):
    server = place.server(f"[daemon]\nadmins = {CAROL}")
    alice = server.actor(ALICE)
    alice.do("put secret 1 1")
    alice.do("hold secret")
    assert server.actor(BOB).attempt("get secret").startswith("not")
    for viewer, sees in (ALICE, True), (BOB, False), (CAROL, True), (0, True):
        status = server.status_for(viewer)
        assert ("secret" in str(status)) == sees
        assert status["workers"][0]["holds"][0]["pid"] == alice.process.pid
        assert status["workers"][0]["memory_used"] == 1 << 20


def test_a_user_beats_a_group_which_beats_the_default(place):
    server = place.server(
        f"[user {ALICE}]\nweight = 4\n[group {LAB}]\nweight = 2\nclients = 7\n"
        f"[group {STAFF}]\nweight = 3\n[limits]\nclients = 9\ntime = 1m"
    )
    for uid, groups, expected in [
        (ALICE, [LAB], (4, 7, 60)),
        (BOB, [STAFF, LAB], (3, 7, 60)),
        (CAROL, [], (1, 9, 60)),
    ]:
        server.client(uid, groups)
        user = server.user(uid)
        assert (user["weight"], user["limits"]["clients"], user["limits"]["time"]) == expected


def test_clients_count_across_workers_and_devices(place):
    server = place.server("[limits]\nclients = 3", ["--device", "host, host"])
    server.client(ALICE, isolated=True)
    server.client(ALICE, device="host:1")
    for _ in range(20):
        server.client(ALICE, device="host").socket.close()
    server.client(ALICE)
    server.connect(ALICE).send(hello()).expect_goodbye(LIMIT, "clients limit of 3, has 3")
    server.client(BOB).run_task()


def test_a_client_joins_its_users_work_or_gets_the_most_room(place):
    server = place.server("", ["--device", "host, host"])
    bob = server.actor(BOB, "host:0")
    bob.do("take 8")
    first = server.actor(ALICE)
    first.do("take 16")
    assert (bob.greeting, first.greeting) == ("ok host", "ok host:1")
    assert server.actor(ALICE, kind="isolated").greeting == "ok host"
    second = server.actor(ALICE)
    assert second.greeting == "ok host:1"

    second.do("put kept 5 16")
    first.leave()
    second.leave()
    assert server.actor(ALICE, "host").greeting == "ok host"
    assert server.actor(ALICE).do("get kept") == 5
    assert server.actor(CAROL).greeting == "ok host"


def test_one_users_flood_and_stopped_worker_delay_nobody_else(place):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))

    server = place.server(preexec_fn=few_files)
    server.client(ALICE)
    worker = server.worker()
    freeze(worker)
    count = min(2500, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3)
    for greeting in b"", hello():
        flood = [server.connect(ALICE).send(greeting) for _ in range(count)]
    flood[-1].expect_goodbye(LIMIT, "128 connections that wait")
    assert descriptors(server.pid) < 256
    server.client(CAROL).run_task()
    os.kill(worker, signal.SIGKILL)


def test_a_users_log_lines_are_bounded_and_stay_text(place):
    flags = place.mock_worker("echo")
    server = place.server("", ["--device", "host", *flags])
    flags[1].write_text("#!/bin/sh\nprintf 'a\\033[2Jb\\n'; seq 5000 >&2; exit 1\n")
    for uid in ALICE, ALICE, BOB:
        server.connect(uid).send(hello()).expect("GOODBYE")
    lines = server.log().splitlines()
    assert sum(f"uid {ALICE}" in line for line in lines) == 100
    assert sum(line.endswith("says: a [2Jb") for line in lines) == 2


def test_one_quota_covers_all_of_a_users_workers(place):
    server = place.server("[limits]\nmemory = 96M")
    alice = server.actor(ALICE)
    alice.do("put pinned 1 64")
    refusal = server.actor(ALICE, kind="isolated").attempt("take 64")
    assert "memory limit of 96 MiB on host, uses " in refusal
    server.actor(BOB).do("take 64")
    assert alice.do("get pinned") == 1


def test_the_time_limit_binds_a_job_but_not_any_client(place):
    server = place.server("[limits]\ntime = 50ms")
    program = server.client(ALICE)
    for asked in 0, 50:
        server.client(ALICE, job=True, time_limit_ms=asked).expect_goodbye(TIMEOUT)
    server.connect(ALICE).send(hello(job=True, time_limit_ms=51)).expect_goodbye(LIMIT)
    program.run_task()


def test_the_time_limit_ends_one_users_kernel(place):
    server = place.server(f"[daemon]\ngrace = 0s\n[user {ALICE}]\ntime = 100ms")
    bob = server.client(BOB)
    bob.send(request("NAMED_OPEN", id=2, name="b", create=True, type=U8)).expect("NAMED")
    answer = server.actor(ALICE).attempt("linger 1000000")
    assert answer.startswith("timeout: ") and "time" in answer[9:]
    bob.run_task()
