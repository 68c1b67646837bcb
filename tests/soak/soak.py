#!/usr/bin/env python3
"""Runs checked random programs in many clients, while clients and workers are killed.

It fails on a wrong result, a hang, an error that no kill of the same user's explains, too little
work, or a daemon that grows.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from crowd import Crowd, User
from server import Failure, Server, Usage

FIRST_UID = 61001
SKIP_STATUS = 77
# The parts of the time. The first user's worker is killed only in the first, so that it is warm
# after the second, and any growth in the others shows.
ROUNDS = 0.15, 0.25, 0.3, 0.3
# A worker lets go of what it has spare after a second without work.
QUIET_SECONDS = 1.2
# What a process may gain, beside a tenth. Pools and heaps keep the most that was ever needed.
SLACK = {"supervisor": Usage(1, 0), "worker": Usage(24, 8)}


class Soak:
    def __init__(self, crowd: Crowd, options: argparse.Namespace) -> None:
        self.crowd = crowd
        self.server = crowd.server
        self.users = crowd.users
        self.options = options
        self.start = time.monotonic()

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self.start:6.0f} s  {text}", flush=True)

    def play(self, seconds: float, targets: list[User]) -> None:
        """Goes on past its time, up to the patience, for work or a kill that is still lacking."""
        crowd, options = self.crowd, self.options
        end = time.monotonic() + seconds
        before = {user.uid: user.counts.copy() for user in self.users}
        least = crowd.seats_each * max(options.rate * seconds / 60, 1)
        # A worker is killed no sooner than it has run a program for each seat.
        ripe = {user.uid: user.counts["programs"] + crowd.seats_each for user in self.users}
        next_kill = time.monotonic()

        def gained(user: User, what: str) -> int:
            return user.counts[what] - before[user.uid][what]

        def lacking() -> str | None:
            for user in self.users:
                if (programs := gained(user, "programs")) < least:
                    return f"user {user.uid} ran {programs} programs, and not {least:.0f}"
            if targets and not any(gained(user, "workers killed") for user in targets):
                return "no worker did enough to be killed"
            return next((f"no {x}" for x in ("clients killed", "evictions") if not total[x]), None)

        while (now := time.monotonic()) < end + options.patience:
            total = crowd.total()
            if now > end and not lacking():
                return
            crowd.fill(crowd.seats)
            crowd.listen(options.patience)
            due = [x for x in targets if x.worker and x.counts["programs"] >= ripe[x.uid]]
            if due and now > next_kill:
                victim = crowd.random.choice(due)
                crowd.kill_worker(victim)
                ripe[victim.uid] = victim.counts["programs"] + crowd.seats_each
                next_kill = now + crowd.random.uniform(0, 2 * options.worker_kills)
        raise Failure(f"too little work: {lacking()}")

    def rest(self) -> dict[str, Usage]:
        """Waits until the daemon holds only the tallies, and measures it."""
        self.crowd.dismiss(self.options.patience)
        deadline = time.monotonic() + self.options.patience
        tallies = self.crowd.seats_each * self.server.tally_size
        while True:
            workers = self.server.status()["workers"]
            if len(workers) == len(self.users) and all(
                each["responding"]
                and not (each["clients"] or each["busy"])
                and each["memory_used"] <= tallies
                for each in workers
            ):
                break
            if time.monotonic() > deadline:
                raise Failure(f"the workers do not come to rest: {workers}")
            time.sleep(0.05)
        time.sleep(QUIET_SECONDS)
        pids = {each["uid"]: each["pid"] for each in workers}
        for user in self.users:
            if user.worker not in (None, pids[user.uid]):
                raise Failure(f"worker {user.worker} ended, and nobody killed it")
        first = pids[self.users[0].uid]
        return {"supervisor": Usage.of(self.server.process.pid), "worker": Usage.of(first)}

    def growth(self, before: dict[str, Usage], after: dict[str, Usage]) -> str | None:
        for name, slack in SLACK.items():
            old, new = before[name], after[name]
            if new.descriptors > old.descriptors + slack.descriptors:
                return f"the {name} grew from {old.descriptors} to {new.descriptors} descriptors"
            # The sanitizer keeps freed memory, and reports leaks itself.
            if new.mib > 1.1 * old.mib + slack.mib and not self.server.is_sanitized():
                return f"the {name} grew from {old.mib:.1f} to {new.mib:.1f} MiB"
        return None

    def run(self) -> None:
        rests = []
        for number, part in enumerate(ROUNDS):
            self.play(part * self.options.seconds, self.users[1:] if number else self.users)
            if number:
                rests.append(self.rest())
            self.say(f"round {number + 1}: {self.crowd.total()['programs']:,} programs")
        # A busy machine may be late in letting go.
        deadline = time.monotonic() + 5
        while (growth := self.growth(rests[0], rests[-1])) and time.monotonic() < deadline:
            rests[-1] = self.rest()
        for name in SLACK:
            mib = ", ".join(f"{rest[name].mib:.1f}" for rest in rests)
            descriptors = ", ".join(str(rest[name].descriptors) for rest in rests)
            self.say(f"{name} at rest: {mib} MiB; {descriptors} descriptors")
        if growth:
            raise Failure(growth)
        self.server.stop(self.options.patience)

    def summarize(self) -> None:
        total = self.crowd.total()
        each = ", ".join(f"{user.counts['programs']:,}" for user in self.users)
        self.say(
            f"{total['programs']:,} programs ({each} by user), {total['tasks']:,} tasks, "
            f"{total['evictions']:,} evictions"
        )
        self.say(
            f"{total['clients']:,} clients: {total['clients killed']:,} killed, and "
            f"{total['clients lost']:,} lost with {total['workers killed']:,} killed workers"
        )
        self.say(f"named buffers: {total['exact']:,} times exact, {total['spoiled']:,} spoiled")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("build", type=Path, help="a build folder, or that of a bundle")
    add("--seconds", type=float, default=1200, help="how long to run")
    add("--device", default="host", help="host, or such as cuda:0")
    add("--clients", type=int, default=64, help="at once")
    add("--users", type=int, default=4, help="who share the clients; one unless run by root")
    add("--worker-kills", type=float, default=5, metavar="SECONDS", help="the mean time between")
    add("--patience", type=float, default=120, metavar="SECONDS", help="the silence of a hang")
    add("--rate", type=float, default=1, help="the fewest programs for each client and minute")
    add("--worker", type=Path, help="another worker program")
    add("--seed", type=int, default=random.randrange(10**6), help="of programs and kills")
    options = parser.parse_args()
    if options.users < 1 or options.clients < options.users or options.clients % options.users:
        parser.error("--clients is not a multiple of --users")
    if os.geteuid() != 0:
        options.users = 1
    return options


def main() -> int:
    options = parse_options()
    if options.device != "host" and not Path("/dev/nvidiactl").exists():
        print("there is no GPU")
        return SKIP_STATUS
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    build, seats = options.build.resolve(), options.clients // options.users
    worker = options.worker or build / "daemon/worker/gputask-worker"
    first_uid = FIRST_UID if options.users > 1 else os.geteuid()
    users = [User(first_uid + number) for number in range(options.users)]

    with ExitStack() as exits:
        # Not under TMPDIR, which may be too long for a socket's path.
        folder = exits.enter_context(tempfile.TemporaryDirectory(prefix="gputask-", dir="/tmp"))
        server = Server(Path(folder), build, worker, options.device, seats)
        exits.enter_context(server.process)
        exits.callback(server.process.kill)
        crowd = Crowd(server, build / "tests/soak/soak-client", users, seats, options.seed)
        exits.callback(crowd.close)
        soak = Soak(crowd, options)
        soak.say(
            f"{options.clients} clients of {options.users} user(s) on {options.device}, "
            f"seed {options.seed}, in {folder}"
        )
        try:
            server.wait_until_ready()
            soak.run()
        except Failure as failure:
            print(*server.log.read_text(errors="replace").splitlines()[-15:], sep="\n")
            soak.summarize()
            soak.say(f"FAILED: {failure}")
            return 1
        soak.summarize()
        soak.say("passed")
        return 0


if __name__ == "__main__":
    sys.exit(main())
