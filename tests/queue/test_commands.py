"""exec, in the foreground and detached."""

import os
import pty
import signal
import subprocess
import sys

import pytest
from lab import Gate, eventually, is_gone, kill, stat_of

EXEC = "exec", "--memory", "600M"
# It prints each signal that it gets, and exits at the one that it is told of.
LISTENER = """
import signal, sys
signals = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
print("ready", flush=True)
while (name := signal.sigwait(signals).name) != sys.argv[1]:
    print(name, flush=True)
sys.exit(42)
"""


def listener(last):
    return sys.executable, "-Sc", LISTENER, last


def test_streams_environment_and_status_pass_through(me):
    script = 'cat; echo "[$CUDA_VISIBLE_DEVICES] $GPUTASK_JOB_ID $GPUTASK_MEMORY $1" >&2; exit 64'
    process = me.start(*EXEC, "sh", "-c", script, "sh", "--json", stdin=subprocess.PIPE)
    result = me.finish(process, 64, "in")
    assert (result.stdout, result.stderr) == ("in", f"[] 1 {600 << 20} --json\n")
    shown = me.show(1)
    assert (shown["state"], shown["exit_status"], shown["error"]["code"]) == (
        "FAILED",
        64,
        "failed",
    )
    assert "--detach" in me.refusal("logs", 1, status=66)
    me(*EXEC, "--", "sh", "-c", "kill -KILL $$", status=137)
    assert "cannot run ./absent" in me.refusal(*EXEC, "./absent", status=127)
    assert me(*EXEC, "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]


def test_signals_pass_through(me):
    process = me.start(*EXEC, *listener("SIGTERM"))
    assert process.stdout.readline() == "ready\n"
    for number in signal.SIGINT, signal.SIGHUP, signal.SIGUSR1:
        process.send_signal(number)
        assert process.stdout.readline() == number.name + "\n"
    process.terminate()
    me.finish(process, 42)


def test_ctrl_c_at_a_terminal_arrives_once(lab, me):
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", lab.command, *EXEC, *listener("SIGUSR1")]
    process = lab.spawn(command, env=lab.env, stdin=theirs, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGSTOP)
    os.write(ours, b"\x03")
    assert process.stdout.readline() == "SIGINT\n"
    process.send_signal(signal.SIGCONT)
    process.send_signal(signal.SIGUSR1)
    assert me.finish(process, 42).stdout == ""
    os.close(ours)
    os.close(theirs)


def test_a_waiting_command_can_be_interrupted_or_cancelled(me):
    me.hold("600M")
    interrupted = me.start(*EXEC, "touch", "ran")
    eventually(lambda: 2 in me.states())
    interrupted.send_signal(signal.SIGINT)
    me.finish(interrupted, 130)
    assert me.state(2) == "CANCELLED"

    cancelled = me.start(*EXEC, "touch", "ran")
    eventually(lambda: 3 in me.states())
    me("cancel", 3)
    assert "cancelled by" in me.finish(cancelled, 1).stderr
    assert not (me.home / "ran").exists()


def test_the_reservation_lasts_as_long_as_the_command(lab, me):
    gate = Gate(lab)
    keeper = me.start(*EXEC, *gate.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    eventually(me.states)
    command = me.pid(1)
    kill(keeper.pid)
    later = me.detach(["true"], memory="600M")
    me(*EXEC[:2], "1M", "sleep", "0.5")
    assert "waiting for memory" in me.show(later)["reason"]
    kill(command)
    me("wait", later)
    assert me.state(1) == "LOST"


def test_a_stopped_keeper_holds_no_memory(me):
    gate = me.hold("600M")
    keeper = int(stat_of(me.pid(gate.id))[1])
    os.kill(keeper, signal.SIGSTOP)
    try:
        gate.open()
        me(*EXEC, "true")
    finally:
        os.kill(keeper, signal.SIGCONT)
    me("wait", gate.id)


def test_a_detached_command_has_its_surroundings_and_a_log(lab, me):
    gate = Gate(lab)
    lab.env["FLAVOUR"] = "mint"
    script = f'cat; echo "$FLAVOUR $PWD"; {" ".join(gate.command)}; echo late >&2; exit 3'
    job = me.detach(["sh", "-c", script])
    follower = me.start("logs", "-f", job)
    assert follower.stdout.readline() == me("logs", job).stdout == f"mint {me.home}\n"
    assert os.getsid(me.pid(job)) != os.getsid(0)
    gate.open()
    assert me.finish(follower).stdout == "late\n"
    assert "exited with status 3" in me.refusal("wait", job, status=3)
    report = me.json("wait", job, status=3)
    assert (report["state"], report["exit_status"]) == ("FAILED", 3)


def test_a_log_is_appended_to_however_it_is_opened(me):
    job = me.detach(["sh", "-c", "echo 1; echo 2 >/dev/stderr; echo 3 | tee /dev/stdout; echo 4"])
    me("wait", job)
    assert me("logs", job).stdout == "1\n2\n3\n3\n4\n"


def test_what_python_prints_is_in_the_log_at_once(lab, me):
    lab.env.pop("PYTHONUNBUFFERED", None)
    script = "import os, sys; print('ready'); os.execvp(sys.argv[1], sys.argv[1:])"
    job = me.detach([sys.executable, "-Sc", script, *Gate(lab).command])
    assert eventually(lambda: me("logs", job).stdout.endswith("ready\n"))


def test_a_command_logs_on_after_its_keeper_is_killed(lab, me):
    gate = Gate(lab)
    job = me.detach(["sh", "-c", f"echo 1; {' '.join(gate.command)}; echo 2"])
    eventually(lambda: me("logs", job).stdout)
    kill(int(stat_of(me.pid(job))[1]))
    gate.open()
    eventually(lambda: me("logs", job).stdout == "1\n2\n")


def test_following_a_quiet_log_ends_with_its_reader(lab, me):
    job = me.detach(["sh", "-c", f"echo ready; {' '.join(Gate(lab).command)}"])
    pipeline = ["bash", "-o", "pipefail", "-c", f'"$0" logs -f {job} | grep -m1 ready', lab.command]
    me.finish(lab.spawn(pipeline, env=lab.env, stdout=subprocess.DEVNULL))
    assert me.state(job) == "RUNNING"


@pytest.mark.parametrize("trap, note", [("echo saved; exit", "saved\n"), ("", "")])
def test_cancel_reaches_descendants_and_then_insists(lab, trap, note):
    lab.start(grace="1h" if trap else "100ms")
    me, gate = lab.me, Gate(lab)
    inner = f"trap '{trap}' TERM; sh -c 'echo $$; exec {' '.join(gate.command)}' & wait"
    job = me.detach(["sh", "-c", 'sh -c "$0"; true', inner])
    grandchild = eventually(lambda: me("logs", job).stdout)
    me("cancel", job)
    assert me.state(job) == "CANCELLED" and is_gone(int(grandchild))
    eventually(lambda: "cancelled by" in me("logs", job).stdout)
    assert me("logs", job).stdout.startswith(grandchild + note + "gputask: cancelled by")


def test_timeout(lab, me):
    assert "--timeout" in me.refusal(*EXEC, "--timeout", "100ms", *Gate(lab).command, status=124)
    assert me.state(1) == "TIMEOUT"


def test_a_command_whose_id_cannot_be_printed_does_not_run(me):
    with open("/dev/full", "w") as full:
        assert "id of job 1" in me(*EXEC, "--detach", "touch", "ran", stdout=full, status=73).stderr
    me.reaches(1, "LOST")
    assert not (me.home / "ran").exists()


def test_a_flag_s_value_in_several_words_is_not_taken_for_the_command(me):
    run = "exec", "--detach", "--memory=1M"
    for words in [
        (*run, "--after", 1, 2, 3, "--", "true"),
        (*run, "--after", "1,", 2, "true"),
        ("exec", "--after=1", 2, "--memory=1M", "--", "true"),
        ("submit", "--after", 1, 2, me.write("tasks: []")),
    ]:
        assert "--after 1,2,3" in me.refusal(*words, status=64)
    for words in ("--name", "my", "first-run"), ("--timeout", 2, "hours"):
        refusal = me.refusal(*run, *words, "--", "true", status=64)
        assert f"'{words[2]}' comes before the --" in refusal
    assert me.states() == {}

    first = me.detach(["true"])
    for start in ["echo"], ["/bin/echo"], ["--", "echo"]:
        assert me("exec", "--memory=1M", "--after", first, *start, 2, "--", 3).stdout == "2 -- 3\n"


def test_wait_and_cancel_say_what_became_of_a_failed_command(me):
    job = me.detach(["false"])
    report = me.refusal("wait", job, status=1)
    assert f"job {job}: the command exited" in report and f"`gputask logs {job}`" in report
    assert me("cancel", job).stderr == "Nothing to cancel: the job had ended already\n"
