"""Files of saved named buffers, one for each version of the format, still open."""

import gzip
import json
import os

import numpy as np
from rig import HERE, RELEASES, new_site

WEIGHTS = np.array([[1.5, -2.0, 3.0], [4.0, 5.0, 6.25]], "f4")


def test_version_1():
    """It holds `weights`, made from that array; `zeros`; and `crashed`, which a crash took."""
    with new_site(RELEASES[-1]) as site:
        site.state.mkdir(mode=0o711)
        (site.state / "buffers").mkdir(mode=0o700)
        saved = gzip.decompress((HERE / "saved-buffers/version-1.gz").read_bytes())
        (site.state / f"buffers/{os.getuid()}-host").write_bytes(saved)
        np.save(site.work / "weights.npy", WEIGHTS)
        buffers = {
            "weights": {"shared": "weights", "from": "weights.npy"},
            "zeros": {"shared": "zeros", "type": "i64", "shape": [2]},
        }
        job = {"buffers": buffers, "tasks": [], "print": list(buffers)}
        (site.work / "read.json").write_text(json.dumps(job))
        with site.serving():
            listed = json.loads(site.shell("gputask buffers --json").stdout)
            assert {row["name"]: (row["type"], row["shape"]) for row in listed} == {
                "weights": ("f32", [2, 3]),
                "zeros": ("i64", [2]),
                "crashed": ("u8", [5]),
            }
            values = json.loads(site.shell("gputask run read.json --json").stdout)["values"]
            assert values == {"weights": WEIGHTS.tolist(), "zeros": [0, 0]}
            lost = site.shell("gputask buffers get crashed crashed.npy", status=None)
            assert lost.returncode != 0 and "ended without saving it" in lost.stderr
