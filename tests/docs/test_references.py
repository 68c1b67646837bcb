"""What the manual names exists, and what the library has is in the manual."""

import functools
import os
import re
import subprocess

import pytest
from pages import PAGES, ROOT, anchors, blocks, prose

HEADER = (ROOT / "include/gputask.h").read_text()
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@functools.cache
def flags_of(verb):
    command = [os.environ["GPUTASK_COMMAND"], verb, "--help"]
    return set(re.findall(r"--[\w-]+", subprocess.check_output(command, text=True)))


@each_page
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


@each_page
def test_commands_have_those_verbs_and_flags(page):
    """For the lines that cannot run here, since they need root, a GPU or the reader's program."""
    lines = [line for b in blocks(page) if b.language == "sh" for line in b.text.splitlines()]
    for line in lines + re.findall(r"`([^`\n]+)`", prose(page)):
        call = re.search(r"(?:^\s*|sudo |\$\(|bin/)gputask ([a-z]+)(.*?)(?: -- | #|$)", line)
        if call and call[1] != "help":
            assert set(re.findall(r"--[\w-]+", call[2])) <= flags_of(call[1]), line


@each_page
def test_fragments_of_c_are_from_an_example(page):
    examples = "".join(path.read_text() for path in ROOT.glob("examples/*.c"))
    for block in blocks(page):
        if block.language == "c" and not block.file:
            for call in re.findall(r"\bgputask_\w+\(", block.text):
                assert call in examples


@each_page
def test_named_calls_are_in_the_header(page):
    for name in re.findall(r"`(gputask_\w+)\(\)`", prose(page)):
        assert name + "(" in HEADER


def test_every_call_and_status_is_on_the_librarys_page():
    named = set(re.findall(r"`([\w-]+)`", prose(ROOT / "docs/library.md")))
    calls = re.findall(r"^(?!static|typedef)\w[\w ]* \*?gputask_(\w+)\(", HEADER, re.M)
    statuses = re.findall(r"GPUTASK_(\w+) =", HEADER.partition("} gputask_status;")[0])
    assert calls and statuses
    assert {*calls, *(status.lower().replace("_", "-") for status in statuses)} <= named
