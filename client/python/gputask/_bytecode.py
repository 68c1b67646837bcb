"""Reads from the bytecode of a loop's body what it does with its Python variables.

The instructions are followed in the order in which they stand, whichever way their jumps lead.
"""

import dis
import functools
import itertools
import re
from collections.abc import Collection, Iterator
from types import CodeType, FrameType
from typing import NamedTuple

# What is done to an item, by the instruction or the operator that follows its key.
AFTER_KEY = {
    "BINARY_SUBSCR": ["LOAD"],
    "[]": ["LOAD"],
    "STORE_SUBSCR": ["STORE"],
    "COPY": ["LOAD", "STORE"],
}


class Step(NamedTuple):
    instruction: dis.Instruction
    end: int  # The offset of the next.
    accesses: list[tuple[str, str]]  # LOAD, STORE or DELETE, and a place: t, self.t or state['t'].


class Stretch(NamedTuple):
    """The instructions between two offsets."""

    code: CodeType
    start: int
    end: int

    def steps(self) -> Iterator[Step]:
        every = [each for each in dis.get_instructions(self.code) if each.opname != "EXTENDED_ARG"]
        previous, owner = "", ""
        for this, following in itertools.pairwise(every):
            then = following.argrepr if following.opname == "BINARY_OP" else following.opname
            accesses = _accesses(previous, this, then, owner)
            previous, owner = this.opname, accesses[-1][1] if accesses else owner
            if self.start < this.offset < self.end:
                yield Step(this, following.offset, accesses)

    def places(self, action: str) -> set[str]:
        return {place for step in self.steps() for each, place in step.accesses if each == action}

    def names(self) -> set[str]:
        """The variables and attributes that it reads, also in its comprehensions and lambdas."""
        found = {word for place in self.places("LOAD") for word in place.split(".")}
        for step in self.steps():
            if isinstance(step.instruction.argval, CodeType):
                found.update(names_in(step.instruction.argval))
        return found

    def all_names(self) -> frozenset[str] | None:
        """Those too that it assigns. None if it may also run instructions that stand elsewhere."""
        steps = [step.instruction for step in self.steps()]
        jumps = (each.argval for each in steps if each.opcode in dis.hasjrel)
        if any(not self.start < to <= self.end for to in jumps):
            return None
        return frozenset(self.names() | self.places("STORE") | self.places("DELETE"))

    def assigns_first(self, place: str) -> bool:
        """Whether it assigns the place before it reads it."""
        actions = (each for step in self.steps() for each, name in step.accesses if name == place)
        return next(actions, "LOAD") != "LOAD"


@functools.lru_cache(256)
def names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that it names, also in its comprehensions and lambdas."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return sum((names_in(each) for each in inner if each.co_name[0] == "<"), code.co_names)


def call_sites(frame: FrameType | None, end: FrameType | None) -> Iterator[tuple[CodeType, int]]:
    """Where each of the user's functions stands, from `frame` up to `end`. A label has none."""
    while frame and frame is not end:
        if frame.f_globals.get("__package__") != __package__:
            yield frame.f_code, frame.f_lasti
        elif frame.f_code.co_name == "label":
            return
        frame = frame.f_back


def _accesses(
    previous: str, this: dis.Instruction, following: str, owner: str
) -> list[tuple[str, str]]:
    """`owner` is the place that came last. An update such as `self.t += 1` counts at its start."""
    actions = re.findall("LOAD|STORE|DELETE", this.opname)  # One instruction may do two things.
    if re.search("FAST|NAME|GLOBAL|DEREF|CLOSURE", this.opname):
        names = this.argval if isinstance(this.argval, tuple) else (this.argval,)
        return list(zip(actions, names, strict=False))
    if this.opname.endswith("_ATTR") and previous != "SWAP":
        actions += ["STORE"] if previous == "COPY" else []
        return [(action, f"{owner}.{this.argval}") for action in actions]
    if this.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and isinstance(this.argval, str | int):
        return [(action, f"{owner}[{this.argval!r}]") for action in AFTER_KEY.get(following, ())]
    return []


def _start(step: dis.Instruction) -> tuple[int, int]:
    where = step.positions or dis.Positions()
    return where.lineno or 0, where.col_offset or 0


def reaches(name: str, stretch: Stretch, calls: Collection[int]) -> bool:
    """Whether the name's value goes into one of the calls at these offsets, or chooses it."""
    derived = {name}
    reads: list[tuple[int, int]] = []  # Where the current statement has read a derived value.
    chosen_until = 0  # The end of the branches that such a value chooses between.
    stored = False
    for step, following, accesses in stretch.steps():
        chosen = step.offset < chosen_until
        for action, each in accesses:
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
