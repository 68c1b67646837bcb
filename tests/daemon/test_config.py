"""Flags, the configuration file, and the devices and limits that they give."""

import json
import signal
import subprocess

import pytest
from harness import DAEMON, as_root, eventually, status_at
from wire import UNAVAILABLE, Peer, hello

CLEAN = """\
[daemon]
socket = /nowhere/socket
state = /nowhere/state
devices = cuda:0, host
device-memory = 80%
idle-exit = 90000ms
grace = 1500ms
retention = 172800000ms
allow = @root, 1001
[limits]
memory = 1610612736
host-memory = 2147483648
clients = none
jobs = 10000
running = 2
spool = 21474836480
time = 7200000ms
weight = 1
[user 1001]
weight = 2.5
[group root]
memory = 50%
"""
TYPED = """\
# Limits for the café

  [Daemon]   ; indented
  socket=/nowhere/socket
  Devices = cuda:0, host   # two
\tdevice-memory = 80 %
  idle-exit = 1.5m
  grace\xa0=\xa01.5 S
  state = /nowhere/state
  retention = 2d
  allow = @root, 1001 ; the lab
[ user 1001 ]
Weight = 2.50
\ufeff[limits]
\u200bhost-memory = 2 gb
clients = None
running = 02
time = 2h
memory = 1.5GiB
[group root]
memory = 50%"""


def check(place, content):
    path = place.folder / "test.conf"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return place.gputaskd("--config", path, "--check-config")


def settings(daemon, **fields):
    return json.loads(daemon.connect().send(hello(**fields)).expect("GOODBYE").message)


@pytest.mark.parametrize(
    "content",
    [CLEAN, TYPED, "\ufeff" + CLEAN.replace("\n", "\r\n"), "#" * 1000 + "\n" + CLEAN],
    ids=["clean", "typed", "windows", "long-comment"],
)
def test_a_file_as_people_save_it(place, content):
    assert check(place, content) == (0, CLEAN)


@pytest.mark.parametrize(
    "content, message",
    [
        ("[limits]\n\nmemroy = 1G", "3: unknown key 'memroy' in [limits]; its keys are memory,"),
        ("[daemon]\nmemory = 1G", "2: unknown key 'memory' in [daemon]"),
        ("[daemon]\n[limit]", "2: unknown section [limit]"),
        ("grace = 1s", "1: 'grace' stands before any [section]"),
        ("[daemon] grace = 1s", "1: a heading must stand alone"),
        ("[daemon]\ngrace\ngrace = x", "2: expected 'key = value'"),
        ("[daemon]\ngrace = 1s\ngrace = 2s", "3: grace was already set on line 2"),
        ("[daemon]\ngrace = 5", "2: grace: '5' is not a time"),
        ("[daemon]\ngrace = -5s", "2: grace: '-5s' is not a time"),
        ("[daemon]\nretention = 3 M", "2: retention: '3 M' could be minutes or months"),
        ("[daemon]\nsocket = here", "2: socket: 'here' is not an absolute path"),
        ("[daemon]\nsocket = /" + "x" * 200, "socket path limit of 106 bytes"),
        ("[daemon]\ndevices = cuda:x", "2: devices: 'cuda:x' is not host, host:N, cuda"),
        ("[daemon]\ndevices =", "2: devices: '' is not"),
        ("[limits]\nmemory = 1,5G", "2: memory: '1,5G' is not a size"),
        ("[limits]\nmemory = 0x10", "2: memory: '0x10' is not a size"),
        ("[limits]\nmemory = 0", "2: memory: '0' is too small"),
        ("[limits]\nmemory = 99999999T", "2: memory: '99999999T' is too large"),
        ("[limits]\nmemory = 8", "2: memory: '8' needs a unit"),
        ("[daemon]\ndevice-memory = 0.9", "2: device-memory: '0.9' needs a unit"),
        ("[daemon]\ncontext-memory = none", "2: context-memory: 'none' would charge"),
        ("[daemon]\nallow = [root, 7]", "2: allow: no name has a ["),
        ("[daemon]\nallow = root; the owner", "2: allow: no name has a ;"),
        ("[daemon]\nadmins =# root", "2: admins: no name has a #"),
        ("[daemon]\nallow = 7,# root", "2: allow: no name has a #"),
        ("[group root#staff]", "1: no name has a #"),
        ('[user "root"]', '1: no name has a "'),
        ("[limits]\nmemory = 0.00001%", "at least 0.001%"),
        ("[limits]\nmemory = 101%", "at most 100%"),
        ("[limits]\nclients = -1", "2: clients: '-1' is not a whole number"),
        ("[limits]\nclients = 1,024", "2: clients: '1,024' is not a whole number"),
        ("[limits]\nweight = 0", "2: weight: '0' is not a number from"),
        ("[limits]\nweight = nan", "2: weight: 'nan' is not a number from"),
        ("[limits]\ntime = 0s", "2: time: '0s' is too short"),
        ("[daemon]\nallow = ,", "2: allow: name users or @groups"),
        ("[daemon]\nstate = here", "2: state: 'here' is not an absolute path"),
        ("[user]", "1: unknown section [user]"),
        ("[user 1, 2]", "1: [user 1, 2] must name one user"),
        ("[user 0]\n[user root]", "2: [user root] repeats [user 0]"),
        ("[user 7]\ngrace = 1s", "2: unknown key 'grace' in [user 7]; its keys are memory,"),
        ("#" * 5000, "1: past the line length limit"),
        (CLEAN.replace("\n", "\r"), "1: lines must end in LF or CRLF"),
        (CLEAN.encode("utf-16"), "1: this is not UTF-8"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_bad_file_is_refused_with_its_line(place, content, message):
    status, output = check(place, content)
    assert status == 78 and "test.conf:" in output and message in output


@pytest.mark.parametrize(
    "line, at, past, message",
    [
        ("[daemon]\nsocket = /", "x" * 105, "x" * 106, "limit of 106 bytes"),
        ("[daemon]\nstate = /", "x" * 4086, "x" * 4087, "limit of 4095"),
        ("[limits]\nweight = ", "0.001", "0.00099", "from 0.001"),
        ("[limits]\nweight = ", "1000000", "1000001", "to 1000000"),
        ("[limits]\njobs = ", "2147483647", "2147483648", "to 2147483647"),
        ("[limits]\nmemory = ", "1048576", "1048575", "needs a unit"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_values_at_and_past_their_limits(place, line, at, past, message):
    status, output = check(place, line + at)
    assert status == 0 and (line + at).split("\n")[1] in output.splitlines()
    status, output = check(place, line + past)
    assert status == 78 and message in output


def test_the_longest_socket_path_is_served(place):
    path = place.folder / ("s" * (106 - len(f"{place.folder}/")))
    daemon = place.spawn([DAEMON, "--socket", path, "--device", "host"])
    eventually(path.exists)
    assert status_at(path)["pid"] == daemon.pid


def test_a_check_without_a_file_says_so(place):
    status, output = place.gputaskd("--check-config")
    assert status == 0 and "no file was checked" in output and "--config" in output


@as_root
@pytest.mark.parametrize(
    "limits, total",
    [
        ({"a/b": 1000 << 20}, 1000),
        ({"a/b": "max", "a": 1200 << 20, ".": 2000 << 20}, 1200),
        ({".": 2000 << 20, "other": 1 << 20}, 2000),
        ({"a/b": "max", "a": 1 << 40}, 4000),
    ],
)
def test_the_hosts_memory_is_what_the_cgroup_allows(place, limits, total):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("nothing can be mounted here")
    for group, limit in limits.items():
        (place.folder / "groups" / group).mkdir(parents=True, exist_ok=True)
        (place.folder / "groups" / group / "memory.max").write_text(f"{limit}\n")
    (place.folder / "membership").write_text("1:name=old:/other\n0::/a/b\n")
    mocks = "mount --bind groups /sys/fs/cgroup && mount --bind membership /proc/$$/cgroup"
    path = place.folder / "socket"
    command = [DAEMON, "--socket", path, "--device", "host", *place.mock_worker("echo")]
    script = f'cd {place.folder} && {mocks} && exec "$@"'
    place.spawn(["unshare", "--mount", "sh", "-c", script, "sh", *command])
    eventually(path.exists)
    with Peer.connect(path) as peer:
        start = json.loads(peer.send(hello()).expect("GOODBYE").message)
    assert (start["memory"] >> 20, start["host_memory"] >> 20) == (total * 0.9, total * 0.75)


def test_an_unknown_name_is_a_warning_with_its_line(place):
    status, output = check(place, "[daemon]\nallow = @no-such-lab\n[user no-such-one]")
    assert status == 0
    assert "test.conf:2: there is no group 'no-such-lab'" in output
    assert "test.conf:3: there is no user 'no-such-one'" in output


def test_a_file_that_cannot_be_read(place):
    for path, cause in (place.folder / "absent", "No such file"), (place.folder, "Is a directory"):
        status, output = place.gputaskd("--check-config", GPUTASK_CONFIG=path)
        assert status == 78 and str(path) in output and cause in output


@pytest.mark.parametrize(
    "flags",
    [["--devise"], ["extra"], ["--device", "gpu"], ["--socket", ""], ["--dev", "host"], ["--che"]],
)
def test_bad_flags(place, flags):
    status, output = place.gputaskd("--check-config", *flags)
    assert status == 64 and "--help" in output


def test_flags_override_the_file(place):
    daemon = place.daemon(CLEAN, ["--device", "cuda:1", *place.mock_worker("echo")])
    assert [device["name"] for device in daemon.status()["devices"]] == ["cuda:1"]


def test_a_client_names_its_device(place):
    daemon = place.daemon("[daemon]\ndevices = GPU-1ABC, host, cuda", place.mock_worker("echo"))
    meanings = {"": "cuda:1", "cuda": "cuda:1", "GPU-0abc": "cuda:0", "host": "host"}
    for name, meaning in meanings.items():
        assert settings(daemon, device=name)["device"] == meaning
        eventually(lambda: daemon.status()["users"][0]["memory_charged"] == 0)
    daemon.connect().send(hello(device="cuda:2")).expect_goodbye(
        UNAVAILABLE, "no device 'cuda:2': the daemon serves cuda:1, host, cuda:0"
    )


def test_the_default_is_every_gpu(place):
    daemon = place.daemon("", place.mock_worker("echo"))
    assert [device["name"] for device in daemon.status()["devices"]] == ["cuda:0", "cuda:1"]


def test_the_default_without_a_gpu_is_the_host(place):
    daemon = place.daemon("", [], environment={"CUDA_VISIBLE_DEVICES": ""})
    assert [device["name"] for device in daemon.status()["devices"]] == ["host"]
    assert "no GPU: " in daemon.log()
    daemon.connect().send(hello(device="cuda")).expect_goodbye(UNAVAILABLE, "serves host (")


@pytest.mark.parametrize(
    "devices, worker, message",
    [
        ("cuda", None, "cannot serve cuda: "),
        ("host, cuda:0", None, "cannot serve cuda:0: "),
        ("cuda:2", "echo", "cannot serve cuda:2: CUDA sees no such GPU"),
        ("cuda", "crash-in-driver", "check the GPU driver"),
    ],
)
def test_the_host_never_stands_in_for_a_gpu(place, devices, worker, message):
    flags = ["--socket", place.folder / "socket", "--device", devices]
    flags += place.mock_worker(worker) if worker else []
    status, output = place.gputaskd(*flags, CUDA_VISIBLE_DEVICES="")
    assert status == 69 and message in output
    assert not list(place.folder.glob("socket*"))


def test_a_reload_gives_new_workers_new_limits_unless_it_is_bad(place):
    daemon = place.daemon("", place.mock_worker("echo"))

    def limits():
        start = settings(daemon)
        return start["memory"] >> 20, start["host_memory"] >> 20, start["grace_ms"]

    def reload(content, message):
        daemon.config.write_text(content)
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: message in daemon.log())

    # Less the context.
    assert limits() == (890, 3000, 5000)
    reload("[daemon]\ngrace = 2s\n[limits]\nmemory = 25%\nhost-memory = 1G", "reloaded")
    assert limits() == (240, 1024, 2000)
    reload("[limits]\nmemory = 50%\nhost-memory = lots", "gputask.conf:3: host-memory")
    assert limits() == (240, 1024, 2000)
    assert all(line.startswith("gputaskd: ") for line in daemon.log().splitlines())
