"""Records the tree as a release: record.py RELEASE. Run it as `ninja -C build record-release`."""

import sys

import stored
from facts import KINDS
from rig import HERE, new_site


def write(path, lines):
    text = "".join(line + "\n" for line in lines)
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def main():
    release = HERE / sys.argv[1]
    with new_site(release) as site:
        stored.record(site, release)
    for kind, gather in KINDS.items():
        write(release / "facts" / f"{kind}.txt", sorted(set(gather(release))))


if __name__ == "__main__":
    main()
