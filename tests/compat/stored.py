"""Makes a queue and its spool as a stopped daemon leaves them, and has today's daemon go on."""

import contextlib
import json
import os
import shutil
import sqlite3

from observed import results

# As long as the path of a site's folder, since the spool's files are full of offsets.
PLACE = b"/tmp/gputask-XXXXXXXX"
# The parts of a job's record that do not depend on who opens it, or when.
KEPT = ["state", "name", "kind", "command", "memory", "after", "exit_status", "tasks", "error"]


def copy_queue(source, target, old_place, new_place):
    assert len(old_place) == len(new_place)
    target.mkdir()
    for path in source.iterdir():
        if path.name != "reserve":
            (target / path.name).write_bytes(path.read_bytes().replace(old_place, new_place))


def record(site, release):
    with site.serving():
        site.shell("gputask wait $(gputask submit maps.yaml --name finished)")
        script = "sh -c 'echo out; echo err >&2; exit 3'"
        site.shell(f"gputask wait $(gputask exec --memory 1M --detach -- {script})", status=3)
        site.shell("gputask drain --wait")
        site.shell("gputask cancel $(gputask submit maps.yaml)")
        site.shell("gputask submit kernels.json --executor graph --timeout 1h")
        site.shell("gputask submit buffers.yaml --after 4 --set n=2 --set result=other.npy")
        site.shell("id=$(gputask submit maps.yaml); gputask cancel $id && gputask forget $id")
    shutil.rmtree(release / "queue", ignore_errors=True)
    copy_queue(site.state / "queue", release / "queue", bytes(site.folder), PLACE)


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def adopt(database):
    """Gives the jobs to whoever runs the test. Of a field that comes twice, the last counts."""
    owner = b"\x10" + varint(os.getuid()) + b"\x18" + varint(os.getgid())
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        for key, job in connection.execute("SELECT id, record FROM jobs").fetchall():
            connection.execute("UPDATE jobs SET record = ? WHERE id = ?", (job + owner, key))


def queue(site, release):
    site.state.mkdir(mode=0o711)
    copy_queue(release / "queue", site.state / "queue", PLACE, bytes(site.folder))
    (site.state / "queue").chmod(0o700)
    adopt(site.state / "queue/queue.db")
    # Only the spool has the jobs and their inputs now.
    shutil.rmtree(site.work)
    site.work.mkdir()
    with site.serving():
        for listed in json.loads(site.shell("gputask jobs --json").stdout):
            job = json.loads(site.shell(f"gputask show {listed['id']} --json").stdout)
            for key in KEPT & job.keys():
                value = job[key]["code"] if key == "error" else job[key]
                yield f"job {job['id']} has {key} {json.dumps(value)}"
        yield f"job 2 has the log {site.shell('gputask logs 2').stdout!r}"
        status = json.loads(site.shell("gputask status --json").stdout)
        yield f"the device is drained: {status['devices'][0]['drained']}"
        site.shell("gputask resume")
        for job in 1, 4, 5:
            yield from (f"job {job} {fact}" for fact in results(site, f"gputask wait {job} --json"))
        yield (
            "the next id is "
            + site.shell("gputask exec --memory 1M -- printenv GPUTASK_JOB_ID").stdout.strip()
        )
