# SPDX-License-Identifier: GPL-2.0
"""Write the edits that a kernel's source needs as patches for its maintainers.

usage: python3 -m package.patches SOURCE DIRECTORY

The patches apply in the order of their numbers. They have no author or sign-off:
those are for whoever sends them.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from . import edits

EDITS = Path(__file__).resolve().parents[2] / "smbdirect/consumers/edits"
PARTS = ("fs/smb", "drivers/infiniband/sw")


def git(tree: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", str(tree), *arguments], check=True, encoding="latin-1",
                          env={"GIT_CONFIG_NOSYSTEM": "1"}, stdout=subprocess.PIPE).stdout


def message(edit: Path) -> str:
    prose = edit.read_text("latin-1").partition("\n== ")[0]
    title, *paragraphs = re.sub(r"(?m)^#.*\n", "", prose).strip().split("\n\n")
    filled = (textwrap.fill(text, 72, break_on_hyphens=False) for text in paragraphs)
    return "\n\n".join([f"Subject: [PATCH] {title}", *filled]) + "\n"


def write(source: Path, tree: Path, folder: Path) -> None:
    for part in PARTS:
        shutil.copytree(source / part, tree / part)
    git(tree, "init", "-q")
    git(tree, "add", "-A")
    number = 0
    for edit in sorted(EDITS.glob("*.edit")):
        if reason := edits.Edit(edit).headers.get("No patch"):
            print(f"left out {edit.stem}: {reason}")
            continue
        source_files = edits.Source(tree)
        try:
            outcome = edits.Edit(edit).apply(source_files)
        except edits.Misfit:
            outcome = f"left out {edit.stem}: it does not fit this source"
        source_files.save()
        if diff := git(tree, "diff", "--patch-with-stat", "--stat-width=72"):
            number += 1
            path = folder / f"{number:04}-{edit.stem}.patch"
            path.write_text(f"{message(edit)}---\n{diff}", "latin-1")
            git(tree, "add", "-u")
            outcome = f"wrote {path}"
        print(outcome)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("usage: python3 -m package.patches SOURCE DIRECTORY")
    source, folder = map(Path, sys.argv[1:])
    if not all((source / part).is_dir() for part in PARTS):
        sys.exit(f"smbdirect: '{sys.argv[1]}' is no Linux source tree. Set KERNEL_SOURCE to one.")
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("[0-9][0-9][0-9][0-9]-*.patch"):
        old.unlink()
    with tempfile.TemporaryDirectory() as tree:
        write(source, Path(tree), folder)


if __name__ == "__main__":
    main()
