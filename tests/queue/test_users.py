"""Several users, with real uids."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest
from lab import ENDLESS, FILL, Gate, as_root, eventually, is_gone

pytestmark = as_root
ANN, BOB = 61001, 61002


@pytest.fixture
def ann(lab):
    return lab.user(ANN)


@pytest.fixture
def bob(lab):
    return lab.user(BOB)


def test_a_job_is_its_user_s(lab, ann, bob):
    lab.start()
    done = ann.submit(FILL | {"name": "secret", "outputs": {"x": "x.npy"}})
    ann.reaches(done, "COMPLETED")
    job = ann.submit(ENDLESS | {"name": "secret"})
    (runner,) = eventually(ann.clients)
    assert os.stat(f"/proc/{runner}/task").st_uid == ANN

    for verb in "show", "wait", "logs", "cancel", "forget":
        assert "another user" in bob.refusal(verb, done, status=77)
    bob.refusal("submit", bob.write(FILL), "--after", job, status=77)
    for words in f"jobs --user {ANN}", "jobs --all", f"cancel --user {ANN}", "drain", "resume":
        assert "administrator" in bob.refusal(*words.split(), status=77)
    bob.refusal("cancel", "--client", runner, status=66)
    assert bob.json("jobs") == []
    assert [row["id"] for row in bob.json("status")["queue"]] == [job]
    assert "secret" not in bob("status", "--json").stdout + bob("metrics").stdout
    assert ann.json("status")["queue"][0]["name"] == "secret"

    assert "no file was written" in lab.me("wait", done).stderr
    assert not (ann.home / "x.npy").exists()
    ann("wait", done)
    assert (ann.home / "x.npy").stat().st_uid == ANN


def test_an_administrator_ends_a_user_s_work(lab, ann, bob):
    lab.start(admins=BOB)
    own, command = bob.hold("1M"), ann.hold("1G")
    client = ann.start("run", ann.write(ENDLESS))
    running = ann.hold("1M")
    ann.pid(running.id)
    eventually(ann.clients)
    assert [job["id"] for job in bob.json("jobs", "--user", ANN)] == [command.id, running.id]
    assert len(bob.json("jobs", "--all")) == 3
    assert bob.json("cancel", "--user", ANN) == {"cancelled": 2}
    assert f"cancelled by {BOB}" in ann.finish(client, 1).stderr
    eventually(lambda: set(ann.states().values()) == {"CANCELLED"})
    assert bob.state(own.id) == "RUNNING"


def test_the_jobs_of_a_user_who_lost_access_do_not_start(lab, ann, bob):
    lab.start()
    lab.me("drain")
    job = ann.submit()
    lab.stop()
    lab.start(allow=BOB)
    lab.me("resume")
    bob("wait", bob.submit())
    assert "no longer allowed" in lab.me.show(job)["reason"]
    lab.reload()
    ann("wait", job)


def test_a_job_is_refused_if_the_user_database_would_never_let_it_start(lab, ann):
    nobody = lab.user(pwd.getpwnam("nobody").pw_uid)
    for user in ann, nobody:
        user.identity["extra_groups"] = [62001]
    lab.start(allow="@62001")
    nobody("run", nobody.write(FILL))
    for words in "submit job.yaml", "exec --detach --memory 1M true":
        assert "user database" in nobody.refusal(*words.split(), status=77)
    # The database does not know her, so her process's groups stand.
    ann("exec", "--memory", "1M", "true")


def test_slots_go_by_weight_not_by_arrival(lab, ann, bob):
    lab.start(f"[user {ANN}]\nweight = 2")
    lab.me("drain")
    for user in bob, ann:
        for _ in range(6):
            user.hold("170M")
    lab.me("resume")
    assert [list(user.states().values()).count("RUNNING") for user in (ann, bob)] == [4, 2]


def test_a_newcomer_goes_before_a_long_queue(lab, ann, bob):
    lab.start()
    first, second = ann.hold("1G"), ann.hold("1G")
    newcomer = bob.hold("1G")
    first.open()
    bob.reaches(newcomer.id, "RUNNING")
    assert ann.state(second.id) == "PENDING"


def test_another_user_s_stream_of_small_jobs_starves_nobody(lab, ann, bob):
    lab.start()
    small = ann.hold("400M")
    large = bob.submit(ENDLESS, "--set", f"n={800 << 20}")
    for _ in range(8):
        later = ann.hold("400M")
        small.open()
        ann("wait", small.id)
        small = later
    assert f"kept for job {large}" in ann.show(ann.hold("400M").id)["reason"]
    small.open()
    bob.reaches(large, "RUNNING")
    bob("cancel", large)


def test_room_is_kept_again_for_a_user_whose_access_returns(lab, ann, bob):
    lab.start()
    lab.me("drain")
    large = ann.submit(ENDLESS, "--set", f"n={800 << 20}")
    lab.reload(allow=BOB)
    lab.me("resume")
    eventually(lambda: "no longer allowed" in lab.me.show(large)["reason"])
    bob.hold("400M")
    lab.reload()
    eventually(lambda: "waiting for memory" in ann.show(large)["reason"])
    for _ in range(8):
        bob("exec", "--memory", "1M", "true")
    assert f"kept for job {large}" in bob.show(bob.hold("400M").id)["reason"]


def test_cancel_ends_roots_command_under_any_user(lab, ann):
    lab.start()
    job = lab.me.detach(["setpriv", f"--reuid={ANN}", *Gate(lab).command])
    pid = lab.me.pid(job)
    eventually(lambda: os.stat(f"/proc/{pid}").st_uid == ANN)
    lab.me("cancel", job)
    assert is_gone(pid)


def test_cancel_returns_though_a_command_has_become_another_user(lab, ann):
    switch = shutil.copy(shutil.which("setpriv"), ann.home)
    os.chown(switch, BOB, BOB)
    os.chmod(switch, 0o4755)
    if os.statvfs(switch).f_flag & os.ST_NOSUID:
        pytest.skip("set-user-ID programs do not work there")
    lab.start(grace="100ms")
    job = ann.detach([switch, f"--reuid={BOB}", *Gate(lab).command])
    pid = ann.pid(job)
    eventually(lambda: f"Uid:\t{BOB}" in Path(f"/proc/{pid}/status").read_text())
    ann("cancel", job)
    assert "may still be running" in ann.show(job)["error"]["message"] and not is_gone(pid)


def test_no_room_is_kept_while_a_user_is_at_the_running_limit(lab, ann, bob):
    lab.start(f"[user {ANN}]\nrunning = 2")
    ann.hold("600M")
    large = ann.hold("800M")
    for _ in range(8):
        bob("exec", "--memory", "1M", "true")
    later = bob.hold("400M")
    assert f"kept for job {large.id}" in bob.show(later.id)["reason"]
    second = ann.hold("1M")
    bob.reaches(later.id, "RUNNING")
    second.open()
    ann("wait", second.id)
    assert f"kept for job {large.id}" in bob.show(bob.hold("1M").id)["reason"]


def test_a_detached_command_can_open_its_own_output(lab, ann):
    lab.start()
    job = ann.detach(["sh", "-c", "echo one >/dev/stderr; echo two >>/dev/stdout; echo three"])
    ann("wait", job)
    assert ann("logs", job).stdout == "one\ntwo\nthree\n"


def test_a_user_who_only_waits_has_a_whole_row(lab, ann, bob):
    lab.start()
    bob("run", bob.write(FILL))
    lab.me("drain")
    job = ann.submit()
    users = {user["uid"]: user for user in lab.me.json("status")["users"]}
    assert {uid: user["pending"] for uid, user in users.items()} == {ANN: 1, BOB: 0}
    assert users[ANN].keys() == users[BOB].keys()
    assert f"belongs to {ANN}" in lab.me.refusal("cancel", job, "--user", BOB, status=66)
    lab.me("cancel", job, "--user", ANN)


def test_a_private_socket_avoids_the_folder_that_a_logout_removes(lab):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("nothing can be mounted here")
    uid = 1_000_000 + os.getpid()
    lab.user(uid)
    lab.callback(shutil.rmtree, f"/tmp/gputask-{uid}", ignore_errors=True)
    daemon = lab.folder / "daemon"
    daemon.write_text('#!/bin/sh\necho "$@" >&2; exit 1\n')
    daemon.chmod(0o755)
    lab.env |= {"XDG_RUNTIME_DIR": f"/run/user/{uid}", "GPUTASK_DAEMON": str(daemon)}
    del lab.env["GPUTASK_SOCKET"]
    login = f"""mount -t tmpfs tmpfs /run && install -d -m 700 -o {uid} "$XDG_RUNTIME_DIR" &&
        setpriv --reuid {uid} {lab.command} jobs"""
    command = ["unshare", "--mount", "sh", "-c", login]
    result = subprocess.run(command, env=lab.env, capture_output=True, text=True)
    assert f"--socket /tmp/gputask-{uid}/" in result.stderr


def test_doctor_tells_a_user_who_is_refused(lab, ann):
    lab.start(allow=BOB)
    (finding,) = ann.json("doctor", status=77)["findings"]
    assert "not allowed" in finding["finding"] and "`allow`" in finding["remedy"]
