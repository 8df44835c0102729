# SPDX-License-Identifier: GPL-2.0
"""Results as tables: in full for the terminal, and shorter for the manual."""

import statistics
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import plan
from .plan import AGAIN, FLOOR, KIB, MAINLINE, OURS, TCP
from .profiler import Profile
from .results import Results
from .rig import Sample

NAMES = {MAINLINE: "Mainline", OURS: "Ours", FLOOR: "Bare verbs", TCP: "TCP", AGAIN: "Noise"}
COSTS = {"packets": "Packets", "switches": "Context switches", "cpu_us": "CPU time, µs"}
# The workloads that the README repeats.
HEADLINES = ("small-1", "small-32", "inline-128k", "write-4k-32", "write-1m")

Runs = Mapping[str, Sequence[Sample]]
Rows = list[list[str]]


class Spread(NamedTuple):
    """The quartiles of a ratio."""

    low: float
    median: float
    high: float

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f}-{self.high:.2f})"


def ratio(runs: Runs, contender: str) -> Spread:
    """Compare each round's rate with mainline's in the same round."""
    ratios = [one["rate"] / base["rate"] for one, base in zip(runs[contender], runs[MAINLINE])]
    if len(ratios) == 1:
        ratios *= 2
    return Spread(*statistics.quantiles(ratios, method="inclusive"))


def median(samples: Sequence[Sample], key: str) -> float:
    return statistics.median(sample[key] for sample in samples)


def verdict(runs: Runs, least: float | None = None, packets: int | None = None) -> str:
    """Judge ours against a ratio or, without one, against the noise."""
    if not {MAINLINE, OURS} <= set(runs) or (not least and AGAIN not in runs):
        return "not judged"
    target = f"{least:g}" if least else "level"
    if not least:
        noise = ratio(runs, AGAIN)
        least = min(noise.low, 1 / noise.high)
    met = ratio(runs, OURS).median >= least
    if packets:
        target += f", {packets} packets"
        met &= median(runs[OURS], "packets") <= packets
    return f"{target}: {'met' if met else 'MISSED'}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def table(*rows: Sequence[str]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    rule = ["=" * width for width in widths]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip()
                     for row in (rule, rows[0], rule, *rows[1:], rule))


def contenders(results: Results) -> list[str]:
    first = next(iter(results.samples.values()))
    return [name for name in NAMES if name in first]


def speed(results: Results) -> Rows:
    """Return the rates and ratios. The last column is the verdict."""
    ran = contenders(results)
    base = MAINLINE if MAINLINE in ran else ran[0]
    compared = [name for name in ran if name != MAINLINE and base == MAINLINE]
    rows = [["Workload", f"{NAMES[base]}, op/s", *(NAMES[name] for name in compared), "Target"]]
    for name, runs in results.samples.items():
        load = plan.WORKLOADS[name] if results.part == "default" else None
        rows.append([plan.titles(results.part)[name], number(median(runs[base], "rate")),
                     *(str(ratio(runs, contender)) for contender in compared),
                     verdict(runs, load.ratio, load.packets) if load else verdict(runs)])
    return rows


def costs(results: Results) -> list[str]:
    ran = [name for name in contenders(results) if name != AGAIN]
    rows = [[plan.titles(results.part)[name],
             *(" / ".join(number(median(runs[one], key)) for one in ran) for key in COSTS)]
            for name, runs in results.samples.items()]
    return [f"For each operation ({' / '.join(NAMES[name].lower() for name in ran)}):",
            table(["Workload", *COSTS.values()], *rows)]


def growth(results: Results) -> str:
    few, many = (results.samples[name] for name in plan.SCALE_LOADS)
    factors = (f"{median(many[name], 'cpu_us') / median(few[name], 'cpu_us'):.2f} "
               f"({NAMES[name].lower()})" for name in contenders(results) if name != AGAIN)
    return ("From {} to {} connections, an operation's CPU time is multiplied by {}."
            .format(*plan.CONNECTION_COUNTS, ", ".join(factors)))


def memory(results: Results) -> Rows:
    """Return the sizes. The last column is the verdict."""
    ran = contenders(results)
    rows = [["Side", "Connections", *(f"{NAMES[name]}, KiB" for name in ran), "Target"]]
    for side in ("client", "server"):
        for count, runs in results.samples.items():
            judged = "not judged"
            if OURS in runs:
                met = median(runs[OURS], side) <= plan.IDLE_MEMORY_LIMIT
                judged = f"{plan.IDLE_MEMORY_LIMIT // KIB:,}: {'met' if met else 'MISSED'}"
            rows.append([side, count,
                         *(" + ".join(number(median(runs[name], key) / KIB)
                                      for key in (side, f"{side}_queues")) for name in ran),
                         judged])
    return rows


def caption(results: Results) -> str:
    """Say what was measured, on what and when."""
    length = ("The second figure of each sum is the driver's queues" if results.part == "memory"
              else f"{results.rounds} rounds of {results.seconds:g} s")
    return f"{plan.SETUPS[results.part].title}. {length}; {results.host}, {results.date}."


def paragraphs(*blocks: str) -> str:
    return "\n\n".join(block if "\n" in block else textwrap.fill(block, 80, break_on_hyphens=False)
                       for block in blocks)


def render(results: Results, manual: bool = False) -> str:
    """Tabulate a part. The manual has no verdicts, and the costs of the main part alone."""
    rows = memory(results) if results.part == "memory" else speed(results)
    blocks = [caption(results), table(*(row[:-1] if manual else row for row in rows))]
    if results.part == "default" or not (manual or results.part in ("files", "memory")):
        blocks += costs(results)
    if set(results.samples) == set(plan.SCALE_LOADS):
        blocks.append(growth(results))
    return paragraphs(*blocks)


def headlines(results: Results) -> str:
    """Tabulate a few ratios of the main part, in Markdown."""
    rows = (f"| {plan.WORKLOADS[name].title} | {ratio(results.samples[name], OURS).median:.2f} |"
            for name in HEADLINES)
    return paragraphs("\n".join(["| Workload | Rate, ours / mainline's |", "|---|---|", *rows]),
                      caption(results))


def shares(heading: str, profiles: Mapping[str, Profile], functions: int = 0) -> str:
    """Tabulate profiles side by side: by group, or for the busiest functions."""
    columns = []
    for profile in profiles.values():
        column: dict[str, float] = {}
        total = profile.total()
        for (group, function), count in profile.items():
            key = f"{function} [{group.partition(' (')[0]}]" if functions else group
            column[key] = column.get(key, 0) + 100 * count / total
        columns.append(column)
    keys = Counter({key: round(10 * max(column.get(key, 0) for column in columns))
                    for column in columns for key in column})
    return table([heading, *(f"{NAMES[name]}, %" for name in profiles)],
                 *([key, *(f"{column.get(key, 0):.1f}" for column in columns)]
                   for key, _ in keys.most_common(functions or None)))
