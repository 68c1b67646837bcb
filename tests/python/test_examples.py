"""The examples check their own results."""

import importlib.util
import re

import pytest
from rig import DEVICE, HERE, finish, start_python

ROOT = HERE.parent.parent


@pytest.mark.parametrize("example", ["pool", "service", "shared_weights"])
def test_example(socket, example):
    if example == "shared_weights" and not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    path = ROOT / "examples/python" / f"{example}.py"
    program = f"os.execv(sys.executable, [sys.executable, '-B', {str(path)!r}])"
    assert "right" in finish(start_python(socket, program), may_warn=example == "shared_weights")


@pytest.mark.skipif(DEVICE != "host", reason="they ask for the host device")
@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/compat/*/program.py")), ids=str)
def test_the_program_of_a_release(socket, path):
    assert finish(start_python(socket, path.read_text())) == "right\n"


def test_the_manuals_first_program(socket):
    manual = (ROOT / "docs/python.md").read_text()
    program = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    assert finish(start_python(socket, program)) == "[ 0.  4.  8. 12.]\n"
