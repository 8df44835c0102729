# SPDX-License-Identifier: GPL-2.0
"""Output for people and programs. Names from outside never act on a terminal or a shell."""

import json
import os
import shlex
import shutil
import textwrap
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Write whatever does not print as octal escapes."""
    return "".join(char if char.isprintable() else
                   "".join(f"\\{byte:03o}" for byte in os.fsencode(char)) for char in text)


def shell_word(text: str) -> str:
    """Quote text as one word for a POSIX shell, using only characters that print."""
    if text.isprintable():
        return shlex.quote(text)
    octal = "".join(chr(byte) if bytes([byte]).isalpha() else f"\\{byte:03o}"
                    for byte in os.fsencode(text))
    return f"\"$(printf '{octal}')\""


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if count < 1024 or unit == "PiB":
            break
        count /= 1024
    return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"


def age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def duration(us: float) -> str:
    for unit, length in (("s", 1e6), ("ms", 1e3)):
        if us >= length:
            return f"{us / length:.1f} {unit}"
    return f"{us:.0f} us"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Lay out columns. A heading that starts with > aligns its column to the right."""
    cells = [[heading.lstrip(">") for heading in headings]]
    cells += [[printable(str(cell)) or "-" for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  " + "  ".join(cell.rjust(width) if heading.startswith(">") else cell.ljust(width)
                             for heading, width, cell in zip(headings, widths, row)).rstrip()
            for row in cells]


def paragraph(text: str, first: str, rest: str | None = None) -> list[str]:
    """Wrap text behind a prefix."""
    width = max(min(shutil.get_terminal_size().columns, 100), 60) - 1
    return textwrap.wrap(printable(text), width, initial_indent=first,
                         subsequent_indent=" " * len(first) if rest is None else rest,
                         break_long_words=False, break_on_hyphens=False)


def emit(document: object) -> None:
    """Print one JSON document on one line."""
    print(json.dumps(document), flush=True)
