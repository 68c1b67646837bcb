"""Runs the programs with one library, as the driver asks.

A request is a line of standard input, and its reply a line of JSON: a value, or an error.

    prepare ROW NAME   runs the program, so that its code is compiled
    time ROW NAME      replies with microseconds, or with none if the library has no part in it
    check              checks the last result that was timed, and frees it
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from catalog import CATALOG
from libraries import LIBRARIES, Function, Library
from program import Program, Tiled

TRIAL_SIDES = (23, 19)
# Fewer samples than the least will do once they have taken this long.
PATIENCE_SECONDS = 0.7
TILES = {
    1: "x[i] = block[i % block.shape[0]];",
    2: "x[i][j] = block[i % block.shape[0]][j % block.shape[1]];",
}


class Gputask(Library):
    def __init__(self) -> None:
        import gputask

        self.gpu = gputask.connect()

    def download(self, array: Any) -> Any:
        return array.numpy()

    def wait(self, array: Any) -> None:
        self.gpu.sync()

    def free_memory(self) -> None:
        self.gpu.sync()

    def tiled(self, source: Tiled) -> Any:
        block = self.gpu.array(source.block)
        if block.shape == source.shape:
            return block
        x = self.gpu.zeros(source.shape, block.dtype)
        self.gpu.map(TILES[x.ndim], x=x.write, block=block.read)
        return x


class Server:
    def __init__(self, library: Library, options: argparse.Namespace) -> None:
        self.library, self.options = library, options
        self.functions: dict[Program, Function] = {}
        self.timed: tuple[Program, Any] | None = None

    def find(self, row: str, name: str) -> Program:
        (program,) = (program for program in CATALOG[row] if program.name == name)
        if self.options.trial:
            program.shape = TRIAL_SIDES[: len(program.shape)]
        return program

    def function(self, program: Program) -> Function:
        library = self.library
        if isinstance(library, Gputask):
            return lambda *inputs: program.ours(library.gpu, *inputs)
        if program not in self.functions:
            self.functions[program] = program.peer(library)
        return self.functions[program]

    def runner(self, program: Program) -> Callable[[], Any]:
        """Makes the inputs. A run ends when its result is on the device, or a number here."""
        library, function = self.library, self.function(program)
        inputs = [x.whole() if program.on_host else library.tiled(x) for x in program.inputs()]

        def run() -> Any:
            result = function(*inputs)
            if program.on_host:
                return library.download(result)
            if result.ndim == 0:
                return program.dtype.type(result.item())
            library.wait(result)
            return result

        return run

    def prepare(self, row: str, name: str) -> None:
        program = self.find(row, name)
        if self.library.takes_part(program):
            self.runner(program)()
            self.library.free_memory()

    def time(self, row: str, name: str) -> list[float]:
        program, options = self.find(row, name), self.options
        if not self.library.takes_part(program):
            return []
        run, seconds = self.runner(program), options.milliseconds / 1000
        # A library may go on to better code as a program repeats.
        warm = time.perf_counter() + seconds / 2
        while not program.compiles and time.perf_counter() < warm:
            run()
        samples: list[float] = []
        while len(samples) < options.most and sum(samples) < (
            seconds if len(samples) >= options.least else PATIENCE_SECONDS
        ):
            self.timed = result = None
            start = time.perf_counter()
            result = run()
            samples.append(time.perf_counter() - start)
            self.timed = program, result
        return [sample * 1e6 for sample in samples]

    def check(self) -> None:
        if self.timed:
            (program, result), self.timed = self.timed, None
            is_here = isinstance(result, np.ndarray | np.generic)
            found = result if is_here else self.library.download(result)
            del result
            self.library.free_memory()
            program.check(found)


def serve(options: argparse.Namespace) -> None:
    # Whatever a library prints goes to standard error, and not among the replies.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    server = Server((LIBRARIES | {"gputask": Gputask})[options.library](), options)
    verbs: dict[str, Function] = {"prepare": server.prepare, "time": server.time}
    verbs["check"] = server.check
    for line in sys.stdin:
        verb, *words = line.split()
        try:
            reply = {"value": verbs[verb](*words)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", nargs="?", choices=["gputask", *LIBRARIES])
    parser.add_argument("--trial", action="store_true", help="make every size tiny")
    for number in "least", "most", "milliseconds":
        parser.add_argument("--" + number, type=int, default=0)
    options = parser.parse_args()
    if options.library:
        serve(options)
    else:
        print(json.dumps({row: [program.name for program in CATALOG[row]] for row in CATALOG}))


if __name__ == "__main__":
    main()
