"""All that worked with a release still does. docs/compatibility.md has the promises."""

import conversation
import pytest
from facts import KINDS
from rig import RELEASES, new_site, output, program_of

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def is_raised(fact, facts):
    limit, words, least = fact.partition(" is at least ")
    values = [each.removeprefix(limit + words) for each in facts if each.startswith(limit + words)]
    return words and any(int(value) >= int(least) for value in values)


@pytest.mark.parametrize("kind", KINDS)
def test_its_facts_still_hold(release, kind):
    recorded = set((release / "facts" / f"{kind}.txt").read_text().splitlines())
    assert recorded
    facts = set(KINDS[kind](release))
    broken = sorted(fact for fact in recorded - facts if not is_raised(fact, facts))
    assert not broken, "no longer true:\n" + "\n".join(broken)


def test_its_program_runs_with_todays_library(release):
    with new_site(release) as site, site.serving():
        output(program_of(release), env=site.env)


def test_its_library_is_served_by_todays_daemon(release):
    with new_site(release) as site, site.serving():
        conversation.replay(site, (release / "conversation.txt").read_text().splitlines())
