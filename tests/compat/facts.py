"""The kinds of facts that a release records, each in a file of its name."""

import declared
import observed
import stored
from rig import new_site


def jobs(release):
    with new_site(release) as site, site.serving():
        yield from observed.jobs(site)


def commands(release):
    with new_site(release) as site, site.serving():
        yield from observed.commands(site, release)


def queue(release):
    with new_site(release) as site:
        yield from stored.queue(site, release)


KINDS = {
    "library": lambda _: declared.library(),
    "records": lambda _: declared.records(),
    "python": lambda _: declared.python(),
    "configuration": observed.configuration,
    "jobs": jobs,
    "commands": commands,
    "queue": queue,
}
