"""Finds variables that the body of a loop or a plan points to other buffers.

The body runs once in Python, so `a, b = b, a` or `x = step(x)` happens once, and every pass uses
the buffers of the first. To refuse that, a snapshot is taken as the with block begins: of the
caller's variables, and of the lists, dictionaries, objects and closures that they lead to. At the
end, a place is rebound if it held a buffer that the body has used, and now holds another.

A number that the body advances, as in `t += dt`, also changes only once. It is found if its value
leads to one of the calls that were recorded. Likewise a random number is drawn only once, which is
found by its generator's state.

All this takes longer than a short loop runs. So once a block has changed nothing, later
snapshots of it start only from the variables that its body names.
"""

import contextlib
import functools
import inspect
import itertools
import operator
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from ._arguments import Access, Struct
from ._buffer import Buffer
from ._bytecode import Stretch, names_in, reaches
from ._module import Kernel, Module
from ._randomness import global_generators, is_generator, state_of
from ._session import Unique

# These bound the cost of a with block. The nearest objects are looked at first.
MOST_OBJECTS = 256
MOST_MEMBERS = 4096
MOST_GENERATORS = 8
SHORT = 16  # A longer list that starts with a number, a text or an array is taken for data.
MOST_DEPTH = 6
MOST_BLOCKS = 256

SEQUENCES = (list, tuple, deque)
NUMBERS = (int, float, np.number, np.bool_)
DATA = (int, float, str, bytes, np.ndarray, np.generic)
LEAVES = (Unique, *DATA, type(None), np.dtype, Access, Struct, Kernel, Module)

Members = dict[Any, Any]

# For the code and the offset at which a with block starts: what it names, if that is certain.
_blocks: dict[tuple[CodeType, int], frozenset[str] | None] = {}


class Rebinding(NamedTuple):
    place: str
    old: tuple[int, ...]  # The ids of buffers.
    new: tuple[int, ...]
    exchanged: bool = False  # The new buffer was in another place that has been rebound.


def _buffers_in(value: Any) -> tuple[int, ...]:
    if issubclass(type(value), Buffer | Access):
        return (value._handle.id,)
    if issubclass(type(value), Struct):
        return tuple(field._handle.id for field in value._fields)
    return ()


def _ids_in(arguments: Iterable[Any]) -> Iterator[int]:
    """The buffers among the arguments of the library's calls, and some numbers that are none."""
    for argument in arguments:
        if type(argument) is int:
            yield argument
        elif type(argument) in (tuple, dict):
            yield from _ids_in(argument.values() if type(argument) is dict else argument)
        else:
            yield from _buffers_in(argument)


def _pick(namespace: Any, names: Iterable[str]) -> Members:
    return {name: namespace[name] for name in names if name in namespace}


def _variables(frame: FrameType, only: frozenset[str] | None) -> Members:
    code, local = frame.f_code, frame.f_locals
    names = names_in(code) if only is None else only
    if not code.co_flags & inspect.CO_OPTIMIZED:
        return _pick(frame.f_globals, names) | _pick(local, names)
    variables = _pick(frame.f_globals, names) | (
        dict(local) if only is None else _pick(local, only)
    )
    if sys.version_info < (3, 13):  # The frame keeps this copy, which would keep buffers alive.
        for name in code.co_varnames + code.co_cellvars + code.co_freevars:
            local.pop(name, None)
    return variables


def _members(value: Any, names: tuple[str, ...]) -> Members:
    """What `value` holds now. Of a module or a class, only these `names` are looked at."""
    kind = type(value)
    if issubclass(kind, SEQUENCES):
        if not value or (len(value) > SHORT and issubclass(type(value[0]), DATA)):
            return {}
        return dict(enumerate([*itertools.islice(value, MOST_MEMBERS)])) | {-1: value[-1]}
    if issubclass(kind, dict):
        return dict.copy(value) if len(value) <= MOST_MEMBERS else {}
    if value is np and "random" in names:
        return global_generators()
    if issubclass(kind, ModuleType | type):
        return _pick(vars(value), names)
    if kind is MethodType:
        return {"__self__": value.__self__, "__func__": value.__func__}
    if kind is BuiltinMethodType:
        return {"__self__": value.__self__} if is_generator(type(value.__self__)) else {}
    if kind is functools.partial:
        return {"func": value.func, "args": value.args}
    if kind is FunctionType:
        members = _pick(value.__globals__, names_in(value.__code__))
        members |= {"__defaults__": value.__defaults__}
        if "random" in names_in(value.__code__):
            members = global_generators() | members
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It is not yet assigned.
                members[name] = cell.cell_contents
        return members
    # This calls none of the object's own code.
    members = {"__class__": kind} if kind.__module__ != "builtins" else {}
    if kind.__dictoffset__:
        with contextlib.suppress(AttributeError):
            members |= object.__getattribute__(value, "__dict__")
    for base in kind.__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    members[name] = slot.__get__(value)
    return members


def _has_advanced(old: object, new: object) -> bool:
    return issubclass(type(old), NUMBERS) and issubclass(type(new), NUMBERS) and bool(old != new)


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    """The frame of the with block, and those of context managers that entered it on its behalf."""
    while frame:
        code = frame.f_code
        if frame.f_globals is not vars(contextlib):
            yield frame
            if not code.co_flags & inspect.CO_GENERATOR and code.co_name != "__enter__":
                return
        frame = frame.f_back


class Snapshot:
    def __init__(self, frame: FrameType) -> None:
        self._only = _blocks.get((frame.f_code, frame.f_lasti))
        self._frames = [
            (each, each.f_lasti, _variables(each, self._only)) for each in _callers(frame)
        ]
        self._names = sum((names_in(each.f_code) for each, _, _ in self._frames), ())
        self.caller = self._frames[-1][0].f_back
        self._objects: dict[int, tuple[object, Members]] = {}  # By id.
        self._generators: dict[int, tuple[object, object]] = {}  # With their states.
        self._room = MOST_MEMBERS
        level = [variables for _, _, variables in self._frames]
        for _ in range(MOST_DEPTH):
            if not level:
                break
            level = [members for each in level for members in self._take(each.values())]

    def _take(self, values: Iterable[object]) -> Iterator[Members]:
        for value in values:
            if len(self._objects) == MOST_OBJECTS or self._room < 0:
                return
            if issubclass(type(value), LEAVES) or id(value) in self._objects:
                continue
            if not is_generator(type(value)):
                members = _members(value, self._names)
                self._objects[id(value)] = value, members
                self._room -= len(members)
                yield members
            elif id(value) not in self._generators and len(self._generators) < MOST_GENERATORS:
                self._generators[id(value)] = value, state_of(value)

    def _remember_block(self) -> None:
        """One that a context manager has entered has other bodies at other times."""
        (frame, start, _), *others = self._frames
        if others or (frame.f_code, start) in _blocks:
            return
        if len(_blocks) >= MOST_BLOCKS:
            _blocks.clear()
        _blocks[frame.f_code, start] = Stretch(frame.f_code, start, frame.f_lasti).all_names()

    def is_unchanged(self) -> bool:
        """Call it as the block ends. If true, the methods below would find nothing."""
        unchanged = (
            all(_still_has(old, _variables(each, self._only)) for each, _, old in self._frames)
            and all(
                _still_has(old, _members(each, self._names)) for each, old in self._objects.values()
            )
            and all(state_of(each) == state for each, state in self._generators.values())
        )
        if unchanged:
            self._remember_block()
        return unchanged

    def _compare(
        self, place: str, old: object, new: object, seen: set[tuple[int, int]]
    ) -> Iterator[Rebinding]:
        if id(old) not in self._objects:
            if (before := _buffers_in(old)) and (after := _buffers_in(new)) and before != after:
                yield Rebinding(place, before, after)
        elif (id(old), id(new)) not in seen and not issubclass(type(new), LEAVES):
            seen.add((id(old), id(new)))
            members = _members(new, self._names)
            for key, member in self._objects[id(old)][1].items():
                if key in members and (member is not members[key] or id(member) in self._objects):
                    yield from self._compare(_name(place, old, key), member, members[key], seen)

    def rebound(self, calls: list[object]) -> list[Rebinding]:
        """`calls` has the arguments of each call in the block, starting with its own."""
        found: list[Rebinding] = []
        seen: set[tuple[int, int]] = set()
        for frame, start, variables in self._frames:
            now = _variables(frame, self._only)
            for name, old in variables.items():
                new = now.get(name)
                if old is new and id(old) not in self._objects:
                    continue
                changes = list(self._compare(name, old, new, seen))
                # A pass that starts by assigning a variable does not depend on it, unless that is
                # the loop's condition.
                if (
                    changes
                    and old is not new
                    and Stretch(frame.f_code, start, frame.f_lasti).assigns_first(name)
                ):
                    changes = _among(changes, calls[:1])
                found += changes
        given_up = {each.old for each in found}
        return [each._replace(exchanged=each.new in given_up) for each in _among(found, calls)]

    def _advanced(self) -> Iterator[tuple[str, bool]]:
        """The numbers that have changed, as t, .t or ['t'], and whether callees see them."""
        for frame, _, variables in self._frames:
            now = _variables(frame, self._only)
            yield from (
                (name, name not in frame.f_code.co_varnames)
                for name, old in variables.items()
                if _has_advanced(old, now.get(name))
            )
        for holder, members in self._objects.values():
            now = _members(holder, self._names)
            yield from (
                (_name("", holder, name), True)
                for name, old in members.items()
                if _has_advanced(old, now.get(name))
            )

    def _leads_to(self, value: object, ids: set[int], seen: set[int]) -> bool:
        if id(value) in seen or id(value) not in self._objects:
            return id(value) in ids
        seen.add(id(value))
        return any(self._leads_to(each, ids, seen) for each in self._objects[id(value)][1].values())

    def drawn_through(self) -> str | None:
        """A variable that the body uses, and that leads to a generator that has been drawn from."""
        drawn = {key for key, (each, state) in self._generators.items() if state_of(each) != state}
        seen: set[int] = set()
        for frame, start, variables in self._frames if drawn else ():
            names = Stretch(frame.f_code, start, frame.f_lasti).names()
            for name in sorted(names):
                # Other threads may draw from NumPy's generator while the body uses the rest of it.
                is_other_use = variables.get(name) is np and "random" not in names
                if not is_other_use and self._leads_to(variables.get(name), drawn, seen):
                    return name
        return None

    def stale_numbers(self, sites: list[tuple[CodeType, int]]) -> list[str]:
        """`sites` has the code and the offset of each call that led to a recorded one."""
        blocks = {
            frame.f_code: Stretch(frame.f_code, start, frame.f_lasti)
            for frame, start, _ in self._frames
        }
        found = []
        for name, is_shared in dict.fromkeys(self._advanced()):
            calls: dict[Stretch, set[int]] = {}
            for code, offset in set(sites):
                if code in blocks or (is_shared and name not in code.co_varnames):
                    stretch = blocks.get(code) or Stretch(code, -1, sys.maxsize)
                    calls.setdefault(stretch, set()).add(offset)
            assigned = [
                (stretch, place)
                for stretch in calls
                for place in stretch.places("STORE")
                if place == name or (name[0] in ".[" and place.endswith(name))
            ]
            if not any(stretch.assigns_first(place) for stretch, place in assigned):
                found += [
                    place
                    for _, place in assigned
                    if any(reaches(place, *each) for each in calls.items())
                ]
        return found


def _still_has(old: Members, new: Members) -> bool:
    return all(map(operator.is_, old.values(), map(new.get, old)))


def _among(rebound: list[Rebinding], calls: list[object]) -> list[Rebinding]:
    used = set(_ids_in(calls)) if rebound else set()
    return [each for each in rebound if used.intersection(each.old)]


def _name(place: str, holder: object, key: object) -> str:
    if type(holder) is FunctionType:
        return str(key)
    return f"{place}[{key!r}]" if issubclass(type(holder), (*SEQUENCES, dict)) else f"{place}.{key}"
