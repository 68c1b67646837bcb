#!/usr/bin/env python3
"""Write a C list of embedded files: embed.py OUTPUT VARIABLE FILE...

Each file is named by its path below the directory called `headers`.
"""

import sys
from pathlib import Path


def entry(path: str) -> str:
    name = path.rpartition("/headers/")[2]
    text = "".join(f"\\{byte:o}" for byte in Path(path).read_bytes())
    return f'    {{"{name}", "{text}"}},\n'


def main(output: str, variable: str, *paths: str) -> None:
    Path(output).write_text(
        '#include "daemon/compile/compiler.h"\n\n'
        f"const struct embedded_file {variable}[] = {{\n"
        f"{''.join(map(entry, paths))}    {{NULL, NULL}},\n}};\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
