# SPDX-License-Identifier: GPL-2.0
"""Results as tables: in full for the terminal, and shorter for the manual."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from . import plan
from .plan import AGAIN, BEFORE, FLOOR, KIB, MAINLINE, OURS, TCP
from .profiler import Profile
from .results import Results
from .rig import Sample
from .stats import Runs, estimate, median

NAMES = {MAINLINE: "Mainline", OURS: "Ours", BEFORE: "Before", FLOOR: "Bare verbs", TCP: "TCP",
         AGAIN: "Noise"}
COSTS = {"packets": "Packets", "switches": "Context switches", "cpu_us": "CPU time, µs"}
# At both ends together.
CARD_COSTS = {"send_doorbells": "Doorbells", "interrupts": "Interrupts",
              "switches": "Context switches"}
MEAN = "Geometric mean of the eight loads"
# The workloads that the README repeats.
HEADLINES = ("small-1", "small-32", "inline-128k", "write-4k-32", "read-4k-32", "write-1m")
WIDE = 0.2

Rows = list[list[str]]


def verdict(loads: Sequence[Runs], share: float | None = None, packets: int | None = None) -> str:
    """Judge ours against a share of bare verbs or, without one, against mainline."""
    base = FLOOR if share else MAINLINE
    if not {base, OURS} <= set(loads[0]):
        return "not judged"
    target = f"{share:g}" if share else "level"
    judged = estimate(loads, OURS, base).judge(share or plan.LEVEL)
    if packets:
        target += f", {packets} packets"
        if median(loads[0][OURS], "packets") > packets:
            judged = "MISSED"
    return f"{target}: {judged}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def fine(value: float) -> str:
    return f"{value:.2f}" if value < 10 else number(value)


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
    base = next((name for name in (FLOOR, MAINLINE) if name in ran), ran[0])
    pairs = [(name, base) for name in (OURS, MAINLINE, TCP) if name in ran and name != base]
    heads = [NAMES[name] for name, _ in pairs]
    if {OURS, BEFORE} <= set(ran):
        pairs.append((OURS, BEFORE))
        heads.append("Ours / before")
    if {AGAIN, MAINLINE} <= set(ran):
        pairs.append((AGAIN, MAINLINE))
        heads.append(NAMES[AGAIN])
    main = results.part == "card"
    rows = [["Workload", f"{NAMES[base]}, op/s", *heads, "Target"]]
    for name, runs in results.samples.items():
        by_share = main or results.part == "rxe" or (results.part, name) in plan.JUDGED_BY_SHARE
        rows.append([plan.titles(results.part)[name], number(median(runs[base], "rate")),
                     *(str(estimate([runs], *pair)) for pair in pairs),
                     verdict([runs], plan.SHARE if by_share else None,
                             plan.WORKLOADS[name].packets if results.part == "rxe" else None)])
    if set(results.samples) == set(plan.WORKLOADS):
        loads = list(results.samples.values())
        rows.append([MEAN, "", *(str(estimate(loads, *pair)) for pair in pairs),
                     verdict(loads, plan.MEAN_SHARE if main else None)])
    if results.part == "rxe" and set(plan.SMALL_LOADS) <= set(results.samples):
        small = [results.samples[name] for name in plan.SMALL_LOADS]
        rows.append(["The five small loads together", "",
                     *(str(estimate(small, *pair)) for pair in pairs),
                     verdict(small, plan.SMALL_SHARE)])
    return rows


def host_time(results: Results) -> Rows:
    """Return microseconds, and ours divided by a base. The last column is the verdict."""
    ran = [name for name in NAMES if any(name in runs for runs in results.samples.values())]
    bases = [name for name in (FLOOR, BEFORE) if {name, OURS} <= set(ran)]
    rows = [["Time for", *(f"{NAMES[name]}, µs" for name in ran),
             *(f"Ours / {NAMES[name].lower()}" for name in bases), "Target"]]
    for name, runs in results.samples.items():
        judged = "not judged"
        if {FLOOR, OURS} <= set(runs):
            speed = estimate([runs], FLOOR, OURS, "host_us")
            judged = f"{plan.HOST_TIME}: {speed.judge(1 / plan.HOST_TIME)}"
        rows.append([plan.HOST_LOADS[name].title,
                     *(fine(median(runs[one], "host_us")) if one in runs else "" for one in ran),
                     *(str(estimate([runs], OURS, one, "host_us")) if one in runs else ""
                       for one in bases), judged])
    return rows


def comparison(results: Results) -> Rows:
    """Return shares of the first contender that ran. The last column is the verdict."""
    part = plan.COMPARISONS[results.part]
    base, *others = (name for name in part.columns if name in next(iter(results.samples.values())))
    counted = [name for name in part.sends if name in (base, *others)]
    rows = [["Workload", f"{part.columns[base]}, op/s", *map(part.columns.__getitem__, others),
             *(f"Sends, {part.columns[name].lower()}" for name in counted), "Target"]]
    for name, runs in results.samples.items():
        shares = [estimate([runs], other, base) for other in others]
        judged = name in part.judged and [base, *others][:2] == list(part.columns)[:2]
        rows.append([plan.titles(results.part)[name], number(median(runs[base], "rate")),
                     *map(str, shares), *(number(median(runs[one], "sends")) for one in counted),
                     f"{part.share}: {shares[0].judge(part.share)}" if judged else "not judged"])
    return rows


def figures(results: Results) -> Rows:
    """Return the figures of a part that has one of each. The last column is the verdict."""
    ran = contenders(results)
    rows = [["Measure", *(NAMES[name] for name in ran), "Target"]]
    for name, runs in results.samples.items():
        figure, judged = plan.FIGURES[results.part][name], "not judged"
        limit = figure.least or figure.most
        if OURS in runs and limit is not None:
            met = figure.allows(median(runs[OURS], "value"))
            judged = f"{limit:,g}: {'met' if met else 'MISSED'}"
        show = fine if results.part == "counts" else number
        rows.append([figure.title, *(show(median(runs[one], "value")) for one in ran), judged])
    return rows


def costs(results: Results) -> list[str]:
    def cost(samples: Sequence[Sample], key: str) -> str:
        parts = [key] if key in samples[0] else [f"client_{key}", f"server_{key}"]
        return number(sum(median(samples, part) for part in parts))

    ran = [name for name in contenders(results) if name != AGAIN]
    keys = CARD_COSTS if plan.SETUPS[results.part].driver == "card" else COSTS
    rows = [[plan.titles(results.part)[name],
             *(" / ".join(cost(runs[one], key) for one in ran) for key in keys)]
            for name, runs in results.samples.items()]
    return [f"For each operation ({' / '.join(NAMES[name].lower() for name in ran)}):",
            table(["Workload", *keys.values()], *rows)]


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
    length = f"{results.rounds} rounds of {results.seconds:g} s"
    if results.part == "memory":
        length = "The second figure of each sum is the driver's queues"
    elif results.part in plan.FIGURES:
        length = "One run"
    return f"{plan.SETUPS[results.part].title}. {length}; {results.host}, {results.date}."


def paragraphs(*blocks: str) -> str:
    return "\n\n".join(block if "\n" in block else textwrap.fill(block, 80, break_on_hyphens=False)
                       for block in blocks)


def render(results: Results, manual: bool = False) -> str:
    """Tabulate a part. The manual has no verdicts, and the costs of the main part alone."""
    kinds = {"memory": memory, "host": host_time, **dict.fromkeys(plan.FIGURES, figures),
             **dict.fromkeys(plan.COMPARISONS, comparison)}
    rows = kinds.get(results.part, speed)(results)
    blocks = [caption(results), table(*(row[:-1] if manual else row for row in rows))]
    if results.part == "card" or not (manual or results.part in ("files", *kinds)):
        blocks += costs(results)
    if set(results.samples) == set(plan.SCALE_LOADS):
        blocks.append(growth(results))
    return paragraphs(*blocks)


def links(parts: Sequence[Results]) -> str:
    """Tabulate the other links together, for the manual."""
    def share(runs: Runs, contender: str) -> str:
        low, value, high = estimate([runs], contender, FLOOR)
        return f"{'~' * (high - low > WIDE)}{value:.2f}"

    rows = ([load.title, *(" / ".join(share(part.samples[name], one) for one in (OURS, MAINLINE))
                           for part in parts)] for name, load in plan.WORKLOADS.items())
    runs = dict.fromkeys(f"{part.rounds} rounds of {part.seconds:g} s; {part.host}, {part.date}."
                         for part in parts)
    return paragraphs(f"Ours / mainline. A tilde marks an interval wider than {WIDE}. "
                      + " ".join(runs),
                      table(["Workload", *(plan.LINKS[part.part] for part in parts)], *rows))


def headlines(results: Results) -> str:
    """Tabulate a few ratios of the main part, in Markdown."""
    loads = {plan.WORKLOADS[name].title: [results.samples[name]] for name in HEADLINES}
    loads[MEAN] = list(results.samples.values())
    rows = (f"| {title} | " + " | ".join(f"{estimate(runs, one, FLOOR).value:.2f}"
                                         for one in (OURS, MAINLINE)) + " |"
            for title, runs in loads.items())
    return paragraphs("\n".join(["| Workload | Ours | Mainline |", "|---|---|---|", *rows]),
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
    return table([heading, *(f"{NAMES.get(name, name)}, %" for name in profiles)],
                 *([key, *(f"{column.get(key, 0):.1f}" for column in columns)]
                   for key, _ in keys.most_common(functions or None)))
