"""Reads from the bytecode of a loop's body what it does with its Python variables.

The instructions are followed in the order in which they stand, whichever way their jumps lead.
"""

import dis
import itertools
import re
from collections.abc import Collection, Iterator
from types import CodeType, FrameType
from typing import NamedTuple


class Stretch(NamedTuple):
    """The instructions between two offsets."""

    code: CodeType
    start: int
    end: int

    def steps(self) -> Iterator[tuple[dis.Instruction, int]]:
        """Each instruction, and the offset of the next."""
        for step, following in itertools.pairwise(dis.get_instructions(self.code)):
            if self.start < step.offset < self.end:
                yield step, following.offset


def call_sites(frame: FrameType | None, end: FrameType | None) -> Iterator[tuple[CodeType, int]]:
    """Where each of the user's functions stands, from `frame` up to `end`. A label has none."""
    while frame and frame is not end:
        if frame.f_globals.get("__package__") != __package__:
            yield frame.f_code, frame.f_lasti
        elif frame.f_code.co_name == "label":
            return
        frame = frame.f_back


def _accesses(step: dis.Instruction) -> Iterator[tuple[str, str]]:
    """Gives LOAD, STORE or DELETE, and the name. That of an attribute starts with a dot."""
    if re.search("FAST|NAME|GLOBAL|DEREF|CLOSURE|ATTR", step.opname):
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        actions = re.findall("LOAD|STORE|DELETE", step.opname)  # One step may do two things.
        for action, name in zip(actions, names, strict=False):
            yield action, f".{name}" if "ATTR" in step.opname else name


def actions_on(name: str, stretch: Stretch) -> list[str]:
    return [
        action for step, _ in stretch.steps() for action, each in _accesses(step) if each == name
    ]


def _start(step: dis.Instruction) -> tuple[int, int]:
    where = step.positions or dis.Positions()
    return where.lineno or 0, where.col_offset or 0


def reaches(name: str, stretch: Stretch, calls: Collection[int]) -> bool:
    """Whether the name's value goes into one of the calls at these offsets, or chooses it."""
    derived = {name}
    reads: list[tuple[int, int]] = []  # Where the current statement has read a derived value.
    chosen_until = 0  # The end of the branches that such a value chooses between.
    stored = False
    for step, following in stretch.steps():
        chosen = step.offset < chosen_until
        for action, each in _accesses(step):
            if action == "STORE":
                (derived.add if reads or chosen or each == name else derived.discard)(each)
            elif stored:
                reads = []
            stored = action == "STORE"
            if action == "LOAD" and each in derived:
                reads.append(_start(step))
        is_call = any(step.offset <= call < following for call in calls)
        if is_call and (chosen or any(read >= _start(step) for read in reads)):
            return True
        is_test = reads and not stored and re.match("POP_JUMP|FOR_ITER", step.opname)
        if is_test or (step.opname == "JUMP_FORWARD" and following == chosen_until):
            chosen_until = max(chosen_until, step.argval)
        if is_test or step.opname in ("POP_TOP", "RAISE_VARARGS", "RETURN_VALUE", "STORE_SUBSCR"):
            reads = []
    return False
