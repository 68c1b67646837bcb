"""All the processes of a command end with it."""

import os
import signal
import subprocess

import pytest
from lab import Gate, eventually, is_gone, kill, stat_of

EXEC = "exec", "--memory", "600M"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# Each way to leave a process behind. It writes its id, and then runs the script's arguments.
STRAY = """
stray='echo $$ >> strays; exec "$@"'
sh -c "$stray" sh "$@" &
(sh -c "$stray" sh "$@" &)
(setsid env -i sh -c "$stray" sh "$@" &)
(trap '' TERM; setsid sh -c "$stray" sh "$@" &)
until [ -e go ]; do sleep 0.02; done
exit 3
"""


def start_with_strays(lab, *flags):
    me, path = lab.me, lab.me.home / "strays"
    keeper = me.start(*EXEC, *flags, "sh", "-c", STRAY, "sh", *Gate(lab).command, **QUIET)
    eventually(lambda: path.exists() and len(path.read_text().split()) == 4)
    return keeper, [int(pid) for pid in path.read_text().split()]


@pytest.mark.parametrize("flags", [[], ["--detach"]])
@pytest.mark.parametrize(
    "end, state, status",
    [("cancel", "CANCELLED", 1), ("signal", "FAILED", 143), ("limit", "TIMEOUT", 124)]
    + [("exit", "FAILED", 3)],
)
def test_no_process_outlives_its_job(lab, flags, end, state, status):
    lab.start(grace="100ms")
    me = lab.me
    keeper, strays = start_with_strays(lab, *flags)
    if end == "cancel":
        me("cancel", 1)
    elif end == "signal":
        os.kill(int(stat_of(me.pid(1))[1]), signal.SIGTERM)
    elif end == "limit":
        lab.reload("time = 1ms", grace="100ms")
    else:
        (me.home / "go").touch()
    if not flags:
        me.finish(keeper, status)
        assert all(map(is_gone, strays))
    assert me.json("wait", 1, status=status)["state"] == state
    assert all(map(is_gone, strays))


def test_the_reservation_lasts_until_the_last_process_has_ended(lab):
    lab.start(grace="1h")
    me = lab.me
    keeper, strays = start_with_strays(lab)
    (me.home / "go").touch()
    eventually(lambda: sum(map(is_gone, strays)) == 3)
    later = me.detach(["true"], memory="600M")
    lab.crash()
    lab.resume()
    assert me.state(1) == "RUNNING" and "waiting for memory" in me.show(later)["reason"]
    lab.gates.close()
    me.finish(keeper, 3)
    me("wait", later)


def test_strays_are_still_found_once_the_keeper_is_killed(lab):
    lab.start(grace="100ms")
    me = lab.me
    keeper, strays = start_with_strays(lab)
    # The daemon looks at all commands when it times one out.
    me("exec", "--memory", "1M", "--timeout", "1ms", *Gate(lab).command, status=124)
    kill(keeper.pid)
    (me.home / "go").touch()
    me.reaches(1, "LOST")
    assert all(map(is_gone, strays))


def test_strays_end_though_the_daemon_has_gone(lab, me):
    keeper, strays = start_with_strays(lab)
    lab.stop()
    lab.spool.rename(lab.folder / "old")
    lab.resume()
    (me.home / "go").touch()
    me.finish(keeper, 3)
    assert all(map(is_gone, strays))


def test_a_job_that_a_command_detaches_outlives_it(lab, me):
    gate = Gate(lab)
    inner = me(*EXEC, lab.command, "exec", "--detach", "--memory", "1M", *gate.command).stdout
    me.pid(inner.strip())
    gate.open()
    me("wait", inner)


def test_what_the_shell_started_before_exec_is_not_the_job_s(lab, me):
    script = f'exec "$0" {" ".join(EXEC)} echo kept > >(cat; sleep 0.3; echo too)'
    shell = lab.spawn(["bash", "-c", script, lab.command], env=lab.env, stdout=subprocess.PIPE)
    assert me.finish(shell).stdout == b"kept\ntoo\n"
