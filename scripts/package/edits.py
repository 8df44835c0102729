# SPDX-License-Identifier: GPL-2.0
"""Apply self-checking edits to a copy of the kernel's source.

usage: edits.py [--required] TREE EDIT...

Prints a line for each edit: "applied NAME"; "skipped NAME: why", if the source
has no need of it; or "misfit NAME: why", if it fits in none of the ways that it
knows. If a required edit does not fit, no file changes and the run fails.
--required passes over the optional edits, as misfits.

An edit begins with its headers, if any:

    # Required: WHY           the module must not be built without it
    # Group: NAME             the edits of one group apply all, or none
    # No patch: WHY           it is of no use to the kernel's maintainers

Then comes prose: a title, the cause, and how to reproduce it. Then come the
shapes of source that it knows, of which the first that fits counts:

    == fault                  to be changed: probes, if any, and hunks
    == sound: WHY             to be left alone: probes only

    has PLACE PATTERN         a probe: the regular expression is found there
    lacks PLACE PATTERN       it is not; without a pattern, the place itself
    @@ PLACE                  a hunk: lines that begin with " ", "-" or "+"

A place is FILE, or FILE:FUNCTION. Probes do not see the source's comments. A
hunk's old lines must be there exactly once, however they are indented.
"-... DIGEST..." removes all up to the old line that follows it, if those lines
have one of the digests. A misfit names the digest that it found: read the lines
before you add it. Where the new lines of all hunks are there already, the fault
has been mended. Lines that begin with "#" are comments.
"""

import hashlib
import re
import sys
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

ELLIPSIS = "-..."
HEADERS = ("SPDX-License-Identifier", "Required", "Group", "No patch")
COMMENT_OR_LITERAL = re.compile(
    r"""/\*(?s:.*?)\*/|//.*|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""")


def bare(line: str) -> str:
    return " ".join(line.split()) + "\n"


def digest(lines: list[str]) -> str:
    return hashlib.sha256("".join(map(bare, lines)).encode()).hexdigest()[:12]


@cache
def without_comments(text: str) -> str:
    """Every line keeps its number."""
    return COMMENT_OR_LITERAL.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)


class Misfit(Exception):
    """The source is not as a shape describes it."""


@dataclass
class Place:
    lines: list[str]    # of the whole file
    code: list[str]     # the same, without comments
    span: slice


@dataclass
class Source:
    """A tree, with changes that stay in memory until they are saved."""

    tree: Path
    changed: dict[str, str] = field(default_factory=dict)

    def find(self, place: str) -> Place:
        name, _, function = place.partition(":")
        if not (self.tree / name).is_file():
            raise Misfit(f"there is no {name}")
        text = self.changed.get(name) or (self.tree / name).read_text("latin-1")
        code = without_comments(text)
        span = slice(0, None)
        if function:
            # In the kernel's style, only a definition has braces in the first column.
            found = re.search(rf"^(?:\w.*[ *])?{re.escape(function)}\([^;{{]*^{{(?s:.*?)^}}", code,
                              re.MULTILINE)
            if not found:
                raise Misfit(f"{name} has no {function}()")
            span = slice(code.count("\n", 0, found.start()), code.count("\n", 0, found.end()) + 1)
        return Place(text.split("\n"), code.split("\n"), span)

    def save(self) -> None:
        for name, text in self.changed.items():
            (self.tree / name).write_text(text, "latin-1")


@dataclass
class Probe:
    wanted: bool
    place: str
    pattern: str = ""

    def check(self, source: Source) -> None:
        try:
            place = source.find(self.place)
        except Misfit:
            # A missing place does not show that a fault is absent: it may have moved.
            if self.wanted or self.pattern:
                raise
            return
        text = "\n".join(place.code[place.span])
        if bool(re.search(self.pattern, text, re.MULTILINE)) != self.wanted:
            raise Misfit(f"{self.place} {'lacks' if self.wanted else 'has'} "
                         f"{self.pattern or 'text'}")


@dataclass
class Hunk:
    place: str
    lines: list[str] = field(default_factory=list)

    def matches(self, source: Source, without: str) -> list[tuple[int, list[int]]]:
        """Find the old lines, which are those without "+", or the new, without "-".

        Return where each match begins, and how many lines each of its ellipses stands for.
        """
        pattern = "".join(r"((?:.*\n)*?)" if line.startswith(ELLIPSIS) else
                          re.escape(bare(line[1:]))
                          for line in self.lines if not line.startswith(without))
        place = source.find(self.place)
        # Code that has been commented out matches nothing.
        text = "".join(bare(line) if code.strip() or re.match(r"\s*(/?\*|//|$)", line) else "\0\n"
                       for line, code in zip(place.lines[place.span], place.code[place.span]))
        return [(place.span.start + text.count("\n", 0, found.start()),
                 [gap.count("\n") for gap in found.groups()])
                for found in re.finditer(f"^(?={pattern})", text, re.MULTILINE)]

    def is_applied(self, source: Source) -> bool:
        adds = any(line.startswith("+") for line in self.lines)
        return bool(self.matches(source, "-")) and (adds or not self.matches(source, "+"))

    def check_start(self, place: Place, start: int) -> None:
        """Under a condition without braces, a new statement would displace the old one."""
        before = [line for line in place.code[:start] if line.strip() and line[0] != "#"]
        added, removed = (sum(line.count(";") for line in self.lines if line.startswith(sign))
                          for sign in "+-")
        if (before and re.search(r"^\s.*(\)|\belse)\s*$", before[-1]) and
                place.code[start].startswith(("\t", " ")) and added != removed):
            raise Misfit(f"{self.place} has a new condition before line {start + 1}")

    def apply(self, source: Source) -> None:
        found = self.matches(source, "+")
        if len(found) != 1:
            raise Misfit(f"{self.place} has the lines to change {len(found)} times")
        if self.is_applied(source):
            raise Misfit(f"{self.place} has a part of the change already")
        (start, gaps), = found
        place = source.find(self.place)
        self.check_start(place, start)
        result, rest = place.lines[:start], place.lines[start:]
        for line in self.lines:
            if line.startswith(ELLIPSIS):
                count = gaps.pop(0)
                if (cut := digest(rest[:count])) not in line.split():
                    raise Misfit(f"{self.place} has unknown lines to remove, with the digest {cut}")
                del rest[:count]
            elif line.startswith("+"):
                result.append(line[1:])
            elif line.startswith("-"):
                rest.pop(0)
            else:
                result.append(rest.pop(0))
        source.changed[self.place.partition(":")[0]] = "\n".join(result + rest)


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


class Edit:
    def __init__(self, path: Path) -> None:
        self.name = path.stem
        self.shapes = parse(path)
        prose = path.read_text("latin-1").partition("\n== ")[0]
        self.headers = dict(re.findall(r"^# ([\w -]+): *(.*)", prose, re.MULTILINE))
        if unknown := self.headers.keys() - set(HEADERS):
            sys.exit(f"smbdirect: {path}: there is no header '{unknown.pop()}'")
        self.required = "Required" in self.headers
        self.group = self.headers.get("Group", self.name)

    def apply(self, source: Source) -> str:
        """Change the source by the first shape that fits, and return the line for the log."""
        reasons = []
        for shape in self.shapes:
            trial = Source(source.tree, dict(source.changed))
            try:
                reason = shape.fit(trial)
            except Misfit as misfit:
                reasons += [str(misfit)] if shape.hunks else []
                continue
            source.changed = trial.changed
            return f"skipped {self.name}: {reason}" if reason else f"applied {self.name}"
        raise Misfit("; ".join(dict.fromkeys(reasons)) or "it knows no such source")


def apply(start: Source, edits: list[Edit], optional: bool = True) -> list[str]:
    """Return the log. Raise Misfit, with the source unchanged, if a required edit does not fit."""
    required = {edit.group for edit in edits if edit.required}
    misfits = {edit.name: "the module does not build with its optional edits"
               for edit in edits if not optional and edit.group not in required}
    while True:
        source, log = Source(start.tree, dict(start.changed)), []
        for edit in edits:
            try:
                log.append(f"misfit {edit.name}: {misfits[edit.name]}" if edit.name in misfits
                           else edit.apply(source))
            except Misfit as misfit:
                if edit.group in required:
                    raise Misfit(f"the edit {edit.name} does not fit this source: {misfit}")
                misfits |= {other.name: f"it goes with {edit.name}, which does not fit"
                            for other in edits if other.group == edit.group}
                misfits[edit.name] = str(misfit)
                # Start again, since others of its group may have been applied.
                break
        else:
            start.changed = source.changed
            return log


def main() -> None:
    optional = sys.argv[1:2] != ["--required"]
    paths = list(map(Path, sys.argv[1 if optional else 2:]))
    if not paths:
        sys.exit("usage: edits.py [--required] TREE EDIT...")
    source = Source(paths[0])
    try:
        log = apply(source, list(map(Edit, paths[1:])), optional)
    except Misfit as misfit:
        sys.exit(f"smbdirect: {misfit}")
    source.save()
    print(*log, sep="\n")


if __name__ == "__main__":
    main()
