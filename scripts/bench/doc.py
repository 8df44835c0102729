# SPDX-License-Identifier: GPL-2.0
"""The figures of the performance page and the README, each between two comments that name it."""

import re
from collections.abc import Sequence

import lab
from lab.host import say

from . import plan, report
from .results import Results

PAGE = lab.ROOT / "Documentation/performance.rst"
README = lab.ROOT / "README.md"
RST_COMMENT, MARKDOWN_COMMENT = ".. {}", "<!-- {} -->"
# The parts that each table is made from.
TABLES = {**{part: [part] for part in (*plan.ON_THE_CARD, "mounts", "wan")},
          "links": list(plan.LINKS)}


def fill(page: str, name: str, text: str, comment: str = RST_COMMENT) -> str:
    begin, end = (comment.format(f"{word} {name}") for word in ("begin", "end"))
    page, count = re.subn(rf"(?<=^{re.escape(begin)}\n).*?(?=^{re.escape(end)}$)",
                          lambda _: f"\n{text}\n\n", page, flags=re.DOTALL | re.MULTILINE)
    if count != 1:
        raise lab.LabError(f"the manual needs the lines '{begin}' and '{end}' once")
    return page


def render(name: str, parts: Sequence[Results]) -> str:
    return report.links(parts) if name == "links" else report.render(parts[0], manual=True)


def write() -> None:
    page, readme = PAGE.read_text(), README.read_text()
    for name, parts in TABLES.items():
        saved = [results for results in map(Results.latest, parts) if results]
        if len(saved) < len(parts):
            say(f"{name}: no full run on a quiet host is saved; its table stays as it is")
            continue
        # The manual has today's figures alone, also from a run beside another commit.
        for runs in (runs for results in saved for runs in results.samples.values()):
            runs.pop(plan.BEFORE, None)
        say(f"{name}: taking the run of {saved[0].date}")
        page = fill(page, name, render(name, saved))
        if name == "card":
            readme = fill(readme, name, report.headlines(saved[0]), MARKDOWN_COMMENT)
    PAGE.write_text(page)
    README.write_text(readme)
