# SPDX-License-Identifier: GPL-2.0
"""The floor plan of smbdirect.ko: calls go down, or sideways without a ring.

It is read from the objects' symbols, so a function's address, or a variable, counts as a call.
"""

import graphlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import lab
from lab.host import ROOT, LabError, run

# From the top down: what lies directly in smbdirect/.
STOREYS = (("main.c", "mainline"), ("status",), ("setup",), ("data",), ("core",), ("protocol",))
DEPTH = {name: depth for depth, names in enumerate(STOREYS) for name in names}
# It is a consumer like any other, which happens to be linked in.
ADAPTER = "mainline"
QUIRKS = Path("smbdirect/core/quirks.c")
# To look a device up with RDMA_DRIVER_UNKNOWN is to take any driver.
DRIVER_TEST = re.compile(r"\bdriver_id\b|\bRDMA_DRIVER_(?!UNKNOWN\b)")


def misplaced_calls(folder: Path, objects: Iterable[Path], api: str) -> Iterator[str]:
    """Describe what breaks the plan. The objects lie under folder; api is the public header."""
    needs: dict[Path, list[str]] = {}
    owners: dict[str, Path] = {}
    exported = set()
    for path in objects:
        file = path.relative_to(folder).with_suffix(".c")
        if file.parts[0] not in DEPTH:
            yield f"{file} is in no storey"
            continue
        needs[file] = []
        for name, kind in re.findall(r"^(\S+) (\w)", run("nm", "--portability", path), re.M):
            if kind in "Uvw":
                needs[file].append(name)
            elif name.startswith("__export_symbol_"):
                exported.add(name.removeprefix("__export_symbol_"))
            elif kind.isupper():
                owners[name] = file
    public = exported & set(re.findall(r"(\w+)\(", api))

    calls: dict[Path, dict[Path, str]] = {file: {} for file in needs}
    for file, names in needs.items():
        for name in filter(owners.__contains__, names):
            owner = owners[name]
            calls[file][owner] = name
            if DEPTH[owner.parts[0]] < DEPTH[file.parts[0]]:
                yield f"{file} calls upwards: {name} is in {owner}"
            elif file.parts[0] == ADAPTER != owner.parts[0] and name not in public:
                yield f"{file} goes behind the public API: {name} is in {owner}"
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        ring = error.args[1][::-1]
        yield "a ring: " + "; ".join(f"{file} calls {calls[file][owner]} in {owner}"
                                     for file, owner in zip(ring, ring[1:]))


def driver_tests(root: Path) -> Iterator[str]:
    """Name the lines that ask which driver they are on, outside the table of quirks."""
    for path in sorted([*root.glob("smbdirect/**/*.[ch]"), *root.glob("include/**/*.h")]):
        file = path.relative_to(root)
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if file != QUIRKS and DRIVER_TEST.search(line):
                yield f"{file}:{number}: only {QUIRKS} may ask which driver this is"


def check() -> None:
    # The kernel that has tracepoints, whose symbols count too.
    root = lab.build(lab.kernel("checked")).root
    objects = [root / name for name in (root / "smbdirect.mod").read_text().split()]
    api = (ROOT / "include/smbdirect/smbdirect.h").read_text()
    if findings := [*misplaced_calls(root / "smbdirect", objects, api), *driver_tests(ROOT)]:
        raise LabError("\n".join(findings))
