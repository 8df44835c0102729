# SPDX-License-Identifier: GPL-2.0
"""The figures of the performance page and the README, each between two comments that name it."""

import re

import lab
from lab.host import say

from . import plan, report
from .results import Results

PAGE = lab.ROOT / "Documentation/performance.rst"
README = lab.ROOT / "README.md"
RST_COMMENT, MARKDOWN_COMMENT = ".. {}", "<!-- {} -->"


def fill(page: str, name: str, text: str, comment: str = RST_COMMENT) -> str:
    begin, end = (comment.format(f"{word} {name}") for word in ("begin", "end"))
    page, count = re.subn(rf"(?<=^{re.escape(begin)}\n).*?(?=^{re.escape(end)}$)",
                          lambda _: f"\n{text}\n\n", page, flags=re.DOTALL | re.MULTILINE)
    if count != 1:
        raise lab.LabError(f"the manual needs the lines '{begin}' and '{end}' once")
    return page


def write() -> None:
    page, readme = PAGE.read_text(), README.read_text()
    for part in plan.SETUPS:
        results = Results.latest(part)
        if not results:
            say(f"{part}: no full run on a quiet host is saved; its table stays as it is")
            continue
        say(f"{part}: taking the run of {results.date}")
        page = fill(page, part, report.render(results, manual=True))
        if part == "default":
            readme = fill(readme, part, report.headlines(results), MARKDOWN_COMMENT)
    PAGE.write_text(page)
    README.write_text(readme)
