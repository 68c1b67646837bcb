"""What the header, the stored records and the Python package declare, as one fact on each line."""

import ast
import os
import re
import tempfile
from pathlib import Path

from rig import ROOT, output

CC = ["cc", "-std=c11", "-D_GNU_SOURCE", f"-I{ROOT}"]
# The caller says how large its own are, so these may grow at the end.
SIZED = {"gputask_options", "gputask_stats"}
# The parts of queue.proto that the queue's database and the spool hold.
STORED = {
    "Archive",
    "Entry",
    "Job",
    "Kind",
    "Outcome",
    "Process",
    "Role",
    "Spec",
    "State",
    "Submission",
}
# The Python classes that programs call. The package makes the others.
CONSTRUCTED = {"Struct", "Variable"}


def without_comments(path):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.S)


def members(body):
    body = re.sub(r"\[.*?\]|union \{|\};", "", body)
    return re.findall(r"(\w+)\s*[,;]", body)


def layouts(header):
    """Has the compiler measure each struct and constant."""
    text = without_comments(ROOT / header)
    lines = []
    for body in re.findall(r"enum \w* ?\{(.*?)\}", text, re.S):
        for name in re.findall(r"(\w+)(?:\s*=[^,]*)?", body):
            lines.append(f'printf("constant {name} = %d\\n", {name});')
    for name in re.findall(r"^#define (\w+) +(?:\d|\(?UINT)", text, re.M):
        lines.append(f'printf("constant {name} = %ju\\n", (uintmax_t){name});')
    for tag, body in re.findall(r"struct (\w+) \{\n(.*?)^\}", text, re.S | re.M):
        if tag not in SIZED:
            lines.append(f'printf("struct {tag} has %zu bytes\\n", sizeof(struct {tag}));')
        for name in members(body):
            measures = f"offsetof(struct {tag}, {name}), sizeof(((struct {tag} *)0)->{name})"
            lines.append(f'printf("struct {tag}.{name} at %zu has %zu bytes\\n", {measures});')
    includes = "".join(f"#include <{name}>\n" for name in ["stdio.h", "stddef.h", header])
    with tempfile.TemporaryDirectory() as folder:
        source = includes + "int main(void) {" + "\n".join(lines) + "}"
        output(*CC, "-x", "c", "-", "-o", f"{folder}/measure", input=source)
        return output(f"{folder}/measure").splitlines()


def prototypes():
    """Without the names of the parameters, which are no part of the interface."""
    header = without_comments(ROOT / "include/gputask.h")
    pattern = r"^((?:static inline |typedef )?\w[\w ]* \*?gputask_\w+)\((.*?)\)"
    for head, parameters in re.findall(pattern, header, re.S | re.M):
        types = [re.sub(r"(?<=[ *])\w+$", "", p.strip()).strip() for p in parameters.split(",")]
        yield f"function {head}({', '.join(types)})"


def macros():
    header = without_comments(ROOT / "include/gputask.h")
    defined = output(*CC, "-E", "-dM", ROOT / "include/gputask.h")
    yield from (f"macro {name}" for name in re.findall(r"#define (GPUTASK_(?!H\b)\w+)", defined))
    for name, kind in re.findall(r"^GPUTASK_DEFINE_SCALAR\((\w+), (\w+)", header, re.M):
        yield f"function gputask_{name}({kind})"


def library():
    path = os.environ["GPUTASK_TEST_LIBRARY"]
    yield "soname " + re.search(r"SONAME +(\S+)", output("objdump", "-p", path))[1]
    symbols = output("nm", "--dynamic", "--defined-only", "--format=just-symbols", path)
    # Once a symbol has a newer version, its old one has a single @.
    yield from ("symbol " + symbol.replace("@@", "@") for symbol in symbols.split())
    yield from prototypes()
    yield from macros()
    yield from layouts("include/gputask.h")


def records():
    scope = []
    for statement in re.findall(r"[^{};]*[{};]", without_comments(ROOT / "proto/queue.proto")):
        *words, end = re.findall(r"[^\s{};]+|[{};]", statement)
        if end == "{":
            scope.append(words[-1])
        elif end == "}":
            scope.pop()
        elif scope and scope[0] in STORED:
            yield f"queue {'.'.join(scope)}: {' '.join(words)}"


def parameters(owner, function):
    name, given = owner + function.name, function.args
    yield name
    positional = given.posonlyargs + given.args
    for position, parameter in enumerate(positional):
        if parameter.arg != "self":
            keyword = f" is {parameter.arg}" if parameter in given.args else ""
            yield f"{name}: parameter {position}{keyword}"
    yield from (f"{name}: keyword {parameter.arg}" for parameter in given.kwonlyargs)
    yield from [f"{name}: takes any further values"] * bool(given.vararg)
    yield from [f"{name}: takes any further keywords"] * bool(given.kwarg)
    # So that a new parameter which callers must give breaks a fact.
    needed = [
        p.arg for p, value in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not value
    ]
    most = len(positional) - bool(owner)
    for count in range(most - len(given.defaults), most + 1):
        yield " and ".join([f"{name}: can be called with {count}", *needed])
    defaults = [*zip(positional[::-1], given.defaults[::-1], strict=False)]
    for parameter, value in [*defaults, *zip(given.kwonlyargs, given.kw_defaults, strict=True)]:
        if value:
            yield f"{name}: {parameter.arg} defaults to {ast.unparse(value)}"


def members_of(owner):
    hidden = r"_[a-z]|__del__|__repr__" + ("" if owner.name in CONSTRUCTED else "|__init")
    fields = [member for member in owner.body if isinstance(member, ast.AnnAssign)]
    yield from (f"{owner.name}: field {i} is {field.target.id}" for i, field in enumerate(fields))
    for member in owner.body:
        if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
            if not re.match(hidden, member.name):
                yield from parameters(owner.name + ".", member)
        elif isinstance(member, ast.Assign) and not member.targets[0].id.startswith("_"):
            yield f"{owner.name}.{ast.unparse(member)}"


def python():
    package = Path(ROOT, "client/python/gputask")
    paths = [*package.glob("*.py"), package / "_native.pyi"]  # That has the base of Buffer.
    nodes = [node for path in paths for node in ast.parse(path.read_text()).body]
    listing = next(node for node in nodes if ast.unparse(node).startswith("__all__"))
    public = ast.literal_eval(listing.value)
    yield from public
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name in public:
            yield from parameters("", node)
        elif isinstance(node, ast.ClassDef) and node.name in public:
            if node.name.endswith("Error"):
                yield from (f"{node.name} is a {ast.unparse(base)}" for base in node.bases)
            yield from members_of(node)
