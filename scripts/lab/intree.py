# SPDX-License-Identifier: GPL-2.0
"""Run the kernel's own kunit.py on a tree that has this checkout as its fs/smb/smbdirect."""

import shutil
import subprocess
import sys
from pathlib import Path

from . import builds, kernels
from .host import CACHE, JOBS, ROOT, LabError, digest, environment, locked, say

PLACE = Path("fs/smb/smbdirect")
# kunit.py finds the tree from its own real path, so it has to be a copy.
TOOL = Path("tools/testing/kunit")


def link_around(source: Path, tree: Path, folder: Path = Path()) -> None:
    """Make links to everything in the source, but for PLACE, TOOL and the folders above them."""
    (tree / folder).mkdir(parents=True, exist_ok=True)
    for link in (tree / folder).iterdir():
        if link.is_symlink() and not link.exists():
            link.unlink()
    for entry in (source / folder).iterdir():
        path = folder / entry.name
        if path in PLACE.parents or path in TOOL.parents:
            link_around(source, tree, path)
        elif path not in (PLACE, TOOL) and not (tree / path).is_symlink():
            (tree / path).symlink_to(entry)


def graft(source: Path, tree: Path) -> None:
    """Make or update a view of the source with the checkout in it. The source is only read."""
    if not (source / PLACE).is_dir():
        raise LabError(f"{source} has no {PLACE} to replace; that came with Linux 7.1")
    link_around(source, tree)
    shutil.copytree(source / TOOL, tree / TOOL, dirs_exist_ok=True)
    builds.mirror(tree / PLACE)


def command(tree: Path, verb: str, build: Path) -> list[str]:
    # The kernel's scripts would otherwise leave bytecode in the source.
    return ["env", "PYTHONDONTWRITEBYTECODE=1", sys.executable, str(tree / TOOL / "kunit.py"),
            verb, f"--kunitconfig={ROOT}/kunit", f"--build_dir={build}"]


def main(arguments: list[str]) -> int:
    source = kernels.source(kernels.CURRENT)
    home = CACHE / "kernels" / f"kunit-{digest(source)}"
    with locked(home):
        graft(source, home / "source")
        if not (home / "build/linux").exists():
            say(f"kunit.py builds a kernel in {home}, in silence: once only, "
                f"about {max(2, 12 // JOBS)} minutes on {JOBS} cores")
        return subprocess.call([*command(home / "source", "run", home / "build"),
                                f"--jobs={JOBS}", "--timeout=1800", *arguments], env=environment())


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except LabError as error:
        sys.exit(f"lab: {error}")
