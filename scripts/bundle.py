"""Makes a relocatable tree from a finished build: bundle.py BUILD DIR

DIR/bin and DIR/lib are an installation with the libraries that it needs. DIR/build and DIR/source
hold what the tests, examples and benchmarks use, and DIR/tests.json says how to run each test.
"""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parent.parent
# The other machine has its own C and C++ run time, CUDA and BLAS.
LEFT_OUT = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|stdc\+\+|gcc_s|cu(da|blas|solver|sparse).*|nv.*"
    r"|openblas.*|lapacke?|blas|tmglib|gfortran|quadmath))\.so"
)
NOT_BUILT = shutil.ignore_patterns(
    *"*.p *.a *.o *.d *.ninja .* meson-* compile_commands.json __pycache__".split(),
    *"cache cccl prefix".split(),
)
PYTEST = ["pytest", "_pytest", "py", "pluggy", "iniconfig", "attr", "packaging"]
BENCH = """#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
exec python3 "$here/source/bench/driver" --build "$here/build" "$@"
"""


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def introspect(build: Path, what: str) -> Any:
    return json.loads(output("meson", "introspect", f"--{what}", build))


def is_program(path: Path) -> bool:
    """Whether it is an executable or shared library for the host, unlike a cubin."""
    if path.is_symlink() or not path.is_file() or not os.access(path, os.X_OK):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def libraries_of(program: Path) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/.*) \(0x", output("ldd", program))
    return {name: Path(path) for name, path in found if not LEFT_OUT.match(name)}


def relocate(program: Path, bundle: Path) -> None:
    """Strips the program and points it at the bundle's libraries, before any that it knew of."""
    known = output("patchelf", "--print-rpath", program).strip().split(":")
    ours = "$ORIGIN/" + os.path.relpath(bundle / "lib", program.parent)
    path = ":".join([ours, *(folder for folder in known if folder.startswith("/"))])
    output("strip", "--strip-debug", program)
    output("patchelf", "--set-rpath", path, program)


def copy_programs(build: Path, bundle: Path) -> None:
    shutil.copytree(build, bundle / "build", symlinks=True, ignore=NOT_BUILT)
    built = [path for path in (bundle / "build").rglob("*") if is_program(path)]
    originals = [build / path.relative_to(bundle / "build") for path in built]
    with ThreadPoolExecutor() as pool:
        libraries = {k: v for found in pool.map(libraries_of, originals) for k, v in found.items()}
        for name, path in libraries.items():
            copy(path, bundle / "lib" / name)
            (bundle / "lib" / name).chmod(0o755)
        for source, target in introspect(build, "installed").items():
            if Path(target).parent.name in ("bin", "include"):
                copy(Path(source), bundle.joinpath(*Path(target).parts[-2:]))
        programs = [*built, *bundle.glob("bin/*"), *bundle.glob("lib/*")]
        list(pool.map(lambda program: relocate(program, bundle), programs))
    for library in list(bundle.glob("lib/libgputask.so.*")):
        (bundle / "lib/libgputask.so").symlink_to(library.name)


def copy_sources(bundle: Path) -> None:
    listed = output("git", "-C", SOURCE, "ls-files", "-zco", "--exclude-standard")
    for name in listed.split("\0"):
        if (SOURCE / name).is_file() and not (SOURCE / name).is_relative_to(bundle):
            copy(SOURCE / name, bundle / "source" / name)
    shutil.copytree(bundle / "source/examples", bundle / "examples")
    for program in filter(is_program, bundle.glob("build/examples/*")):
        (bundle / "examples" / program.name).symlink_to(f"../build/examples/{program.name}")


def copy_pytest(bundle: Path) -> None:
    for name in PYTEST:
        spec = importlib.util.find_spec(name)
        if not spec or not spec.origin:
            sys.exit(f"bundle: {sys.executable} has no module {name}; install python3-pytest")
        if spec.submodule_search_locations:
            shutil.copytree(Path(spec.origin).parent, bundle / "python" / name, ignore=NOT_BUILT)
        else:
            copy(Path(spec.origin), bundle / "python" / f"{name}.py")


def copy_pkg_config(build: Path, bundle: Path) -> None:
    name = "meson-uninstalled/gputask-uninstalled.pc"
    copy(build / name, bundle / "build" / name)
    text = (build / name).read_text().replace(str(build), "${pcfiledir}/..")
    (bundle / "build" / name).write_text(text.replace(str(SOURCE), "${pcfiledir}/../../source"))


def describe_tests(build: Path, bundle: Path) -> None:
    def portable(text: str) -> str:
        if re.fullmatch(r"/.*/python3[\d.]*", text):
            return "@PYTHON@"
        text = text.replace(str(build), "@BUNDLE@/build")
        return text.replace(str(SOURCE), "@BUNDLE@/source")

    tests = [
        {
            "name": test["name"],
            "suites": [suite.partition(":")[2] for suite in test["suite"]],
            "command": [portable(word) for word in test["cmd"]],
            "environment": {name: portable(value) for name, value in test["env"].items()},
            "folder": portable(test["workdir"] or str(build)),
            "timeout": test["timeout"],
            "parallel": test["is_parallel"],
        }
        for test in sorted(introspect(build, "tests"), key=lambda test: -test["priority"])
        if "gputask:source" not in test["suite"]  # Those read the build's object files.
    ]
    (bundle / "tests.json").write_text(json.dumps(tests, indent=1))


def main() -> None:
    build, bundle = (Path(argument).resolve() for argument in sys.argv[1:])
    if (bundle / "tests.json").exists():
        shutil.rmtree(bundle)
    elif bundle.exists() and (not bundle.is_dir() or any(bundle.iterdir())):
        sys.exit(f"bundle: {bundle} is neither empty nor an earlier bundle")
    if bundle.is_relative_to(build):
        sys.exit(f"bundle: {bundle} is inside the build folder")
    bundle.mkdir(parents=True, exist_ok=True)
    describe_tests(build, bundle)
    copy_programs(build, bundle)
    copy_sources(bundle)
    copy_pytest(bundle)
    copy_pkg_config(build, bundle)
    copy(SOURCE / "scripts/run_tests.py", bundle / "run-tests")
    (bundle / "bench").write_text(BENCH)
    (bundle / "bench").chmod(0o755)
    size = sum(path.lstat().st_size for path in bundle.rglob("*"))
    print(f"{bundle}: {size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
