# SPDX-License-Identifier: GPL-2.0
"""Apply self-checking edits to a copy of the kernel's source.

usage: edits.py TREE EDIT...

Prints "applied NAME" or "skipped NAME: why" for each. An edit that fits the
source in none of the ways that it knows changes nothing, and ends the run.

An edit begins with prose: a title, the cause, and how to reproduce it. Then
come the shapes of source that it knows, of which the first that fits counts:

    == fault                  to be changed: probes, if any, and hunks
    == sound: WHY             to be left alone: probes only

    has PLACE PATTERN         a probe: the regular expression is found there
    lacks PLACE PATTERN       it is not; without a pattern, the place itself
    @@ PLACE                  a hunk: lines that begin with " ", "-" or "+"

A place is FILE, or FILE:FUNCTION. A hunk's old lines must be there exactly
once, however they are indented; "-..." removes all up to the old line that
follows it. Where the new lines of all hunks are there already, the fault has
been mended. Lines that begin with "#" are comments.
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

ELLIPSIS = "-..."


def bare(line: str) -> str:
    return " ".join(line.split()) + "\n"


class Misfit(Exception):
    """The source is not as a shape describes it."""


class Source:
    """A tree, with changes that stay in memory until they are saved."""

    def __init__(self, tree: Path) -> None:
        self.tree = tree
        self.changed: dict[str, list[str]] = {}

    def find(self, place: str) -> tuple[list[str], range]:
        """Return a file's lines, and which of them the place covers."""
        name, _, function = place.partition(":")
        if not (self.tree / name).is_file():
            raise Misfit(f"there is no {name}")
        lines = self.changed.get(name) or (self.tree / name).read_text("latin-1").split("\n")
        if not function:
            return lines, range(len(lines))
        # In the kernel's style, only a definition has braces in the first column.
        text = "\n".join(lines)
        found = re.search(rf"^(?:\w.*[ *])?{re.escape(function)}\([^;{{]*^{{(?s:.*?)^}}", text,
                          re.MULTILINE)
        if not found:
            raise Misfit(f"{name} has no {function}()")
        return lines, range(text.count("\n", 0, found.start()),
                            text.count("\n", 0, found.end()) + 1)

    def save(self) -> None:
        for name, lines in self.changed.items():
            (self.tree / name).write_text("\n".join(lines), "latin-1")


@dataclass
class Probe:
    wanted: bool
    place: str
    pattern: str = ""

    def check(self, source: Source) -> None:
        try:
            lines, span = source.find(self.place)
        except Misfit:
            # A missing place does not show that a fault is absent: it may have moved.
            if self.wanted or self.pattern:
                raise
            return
        text = "\n".join(lines[span.start:span.stop])
        if bool(re.search(self.pattern, text, re.MULTILINE)) != self.wanted:
            raise Misfit(f"{self.place} {'lacks' if self.wanted else 'has'} "
                         f"{self.pattern or 'text'}")


@dataclass
class Hunk:
    place: str
    lines: list[str] = field(default_factory=list)

    def matches(self, source: Source, without: str) -> list[int]:
        """Find the old lines, which are those without "+", or the new, without "-"."""
        pattern = "".join(r"(?:.*\n)*?" if line == ELLIPSIS else re.escape(bare(line[1:]))
                          for line in self.lines if not line.startswith(without))
        lines, span = source.find(self.place)
        text = "".join(map(bare, lines[span.start:span.stop]))
        return [span.start + text.count("\n", 0, found.start())
                for found in re.finditer(f"^(?={pattern})", text, re.MULTILINE)]

    def is_applied(self, source: Source) -> bool:
        adds = any(line.startswith("+") for line in self.lines)
        return bool(self.matches(source, "-")) and (adds or not self.matches(source, "+"))

    def apply(self, source: Source) -> None:
        found = self.matches(source, "+")
        if len(found) != 1:
            raise Misfit(f"{self.place} has the lines to change {len(found)} times")
        if self.is_applied(source):
            raise Misfit(f"{self.place} has a part of the change already")
        lines, _ = source.find(self.place)
        result, rest = lines[:found[0]], lines[found[0]:]
        for number, line in enumerate(self.lines):
            if line == ELLIPSIS:
                rest = rest[list(map(bare, rest)).index(bare(self.lines[number + 1][1:])):]
            elif line.startswith("+"):
                result.append(line[1:])
            elif line.startswith("-"):
                rest.pop(0)
            else:
                result.append(rest.pop(0))
        source.changed[self.place.partition(":")[0]] = result + rest


@dataclass
class Shape:
    sound: str
    probes: list[Probe] = field(default_factory=list)
    hunks: list[Hunk] = field(default_factory=list)

    def fit(self, source: Source) -> str:
        """Change the source, or return why there is no need."""
        if self.hunks and all(hunk.is_applied(source) for hunk in self.hunks):
            return "already mended"
        for probe in self.probes:
            probe.check(source)
        for hunk in self.hunks:
            hunk.apply(source)
        return self.sound


def parse(edit: Path) -> list[Shape]:
    shapes: list[Shape] = []
    hunk = None
    for number, line in enumerate(edit.read_text("latin-1").splitlines(), 1):
        if heading := re.fullmatch(r"== (?:fault|sound: (.+))", line):
            shapes.append(Shape(heading[1] or ""))
            hunk = None
        elif not shapes or line.startswith("#") or not (line or hunk):
            continue
        elif probe := re.fullmatch(r"(has|lacks) (\S+) *(.*)", line):
            shapes[-1].probes.append(Probe(probe[1] == "has", probe[2], probe[3]))
            hunk = None
        elif line.startswith("@@ "):
            hunk = Hunk(line[3:].strip())
            shapes[-1].hunks.append(hunk)
        elif hunk and line[:1] in ("", " ", "\t", "-", "+"):
            hunk.lines.append(" " + line if line.startswith("\t") else line)
        else:
            sys.exit(f"smbdirect: {edit}:{number}: this is no heading, probe or hunk")
    for shape in shapes:
        if bool(shape.sound) == bool(shape.hunks) or not (shape.hunks or shape.probes):
            sys.exit(f"smbdirect: {edit}: a fault takes hunks, and a sound shape only probes")
        for hunk in shape.hunks:
            while hunk.lines and not hunk.lines[-1]:
                hunk.lines.pop()
    return shapes


def apply(tree: Path, edit: Path) -> str:
    misfits = []
    for shape in parse(edit):
        source = Source(tree)
        try:
            reason = shape.fit(source)
        except Misfit as misfit:
            misfits.append(f"smbdirect:   {misfit}")
            continue
        source.save()
        return f"skipped {edit.stem}: {reason}" if reason else f"applied {edit.stem}"
    sys.exit("\n".join([f"smbdirect: The edit {edit.stem} does not fit this source:", *misfits]))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: edits.py TREE EDIT...")
    for argument in sys.argv[2:]:
        print(apply(Path(sys.argv[1]), Path(argument)))
