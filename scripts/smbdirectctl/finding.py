# SPDX-License-Identifier: GPL-2.0
"""One result of doctor, and how it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .text import paragraph, printable

Level = Literal["ok", "skip", "warn", "fail"]
INDENT = " " * 20


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    summary: str
    advice: str = ""
    commands: Sequence[str] = ()        # to run here, as root, in order
    peer_commands: Sequence[str] = ()   # to run on the other host
    cause: str | None = None            # of a failed connection

    @property
    def label(self) -> str:
        """The check's name for people. Its name in the JSON cannot change."""
        return "modules" if self.check == "set" else self.check

    def lines(self) -> list[str]:
        level = self.level if self.level in ("ok", "skip") else self.level.upper()
        return [*paragraph(self.summary, f"{level:6}{self.label}".ljust(len(INDENT))),
                *self.remedy(INDENT)]

    def remedy(self, indent: str) -> list[str]:
        lines = paragraph(self.advice, indent)
        for where, commands in (("Run:", self.commands), ("On the peer, run:", self.peer_commands)):
            if commands:
                lines += [indent + where, *(f"{indent}  {printable(one)}" for one in commands)]
        return lines
