# SPDX-License-Identifier: GPL-2.0
"""Copy the manual for reading without Sphinx: each page gets the text that it includes.

usage: flatten.py DIRECTORY
"""

import re
import sys
import textwrap
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
MANUAL = TOP / "Documentation"
DIRECTIVE = re.compile(r"^\.\. (literalinclude|kernel-doc):: (\S+)\n(?:   :.*\n)*", re.MULTILINE)


def included(directive: re.Match[str]) -> str:
    """A header is its own reference, and each file's first line is its licence."""
    path = (TOP if directive[1] == "kernel-doc" else MANUAL) / directive[2]
    return "::\n\n" + textwrap.indent(path.read_text("utf-8").partition("\n")[2].lstrip(), "\t")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for page in MANUAL.glob("*.rst"):
        (folder / page.name).write_text(DIRECTIVE.sub(included, page.read_text("utf-8")), "utf-8")
