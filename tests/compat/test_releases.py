"""A release's programs still work, and what it stored still opens. See docs/compatibility.md."""

import pytest
from facts import KINDS
from rig import RELEASES, new_site, output, program_of

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.mark.parametrize("kind", KINDS)
def test_its_facts_still_hold(release, kind):
    recorded = set((release / "facts" / f"{kind}.txt").read_text().splitlines())
    assert recorded
    broken = sorted(recorded - set(KINDS[kind](release)))
    assert not broken, "no longer true:\n" + "\n".join(broken)


def test_its_program_runs_with_todays_library(release):
    with new_site(release) as site, site.serving():
        output(program_of(release), env=site.env)
