# SPDX-License-Identifier: GPL-2.0
"""Ratios between contenders, and how far they can be trusted."""

import random
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .rig import Sample

Runs = Mapping[str, Sequence[Sample]]

RESAMPLES = 2000
# With fewer rounds, resampling gives an interval that is too narrow.
LEAST_ROUNDS = 5


class Estimate(NamedTuple):
    """A ratio, and its 95% confidence interval."""

    low: float
    value: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f}-{self.high:.2f})"

    def judge(self, least: float) -> str:
        if self.low >= least:
            return "met"
        return "MISSED" if self.high < least else "inconclusive"


def estimate(loads: Sequence[Runs], contender: str, base: str, key: str = "rate") -> Estimate:
    """Return the geometric mean, over the loads, of the median of each round's ratio.

    The interval is a bootstrap's, which draws whole rounds, since they share the host's drift.
    """
    ratios = [[one[key] / other[key] for one, other in zip(runs[contender], runs[base])]
              for runs in loads]
    rounds = range(len(ratios[0]))

    def mean(chosen: Sequence[int]) -> float:
        return statistics.geometric_mean(statistics.median(load[turn] for turn in chosen)
                                         for load in ratios)

    if len(rounds) < LEAST_ROUNDS:
        return Estimate(0, mean(rounds), float("inf"))
    dice = random.Random(0)
    cuts = statistics.quantiles((mean(dice.choices(rounds, k=len(rounds)))
                                 for _ in range(RESAMPLES)), n=40)
    return Estimate(cuts[0], mean(rounds), cuts[-1])


def median(samples: Sequence[Sample], key: str) -> float:
    return statistics.median(sample[key] for sample in samples)
