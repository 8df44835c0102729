# SPDX-License-Identifier: GPL-2.0
"""The samples of one part of the benchmark, kept as JSON in the lab's cache."""

import json
import os
import re
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import lab
from lab.builds import WORKSPACE

from . import plan
from .rig import Sample

FOLDER = WORKSPACE / "bench"
BUSY_LIMIT = 0.25   # CPUs


def busy_cpus() -> float:
    """Return how many of the host's CPUs stay at work. A brief burst does not count."""
    def ticks() -> int:
        fields = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
        return sum(fields) - fields[3] - fields[4]

    def during(seconds: float) -> float:
        start = ticks()
        time.sleep(seconds)
        return (ticks() - start) / os.sysconf("SC_CLK_TCK") / seconds

    return min(during(0.2) for _ in range(3))


def describe_host(kernel: lab.Kernel) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    release = (kernel.path / "include/config/kernel.release").read_text().strip()
    return (f"Linux {release} guests on {len(os.sched_getaffinity(0))} CPUs "
            f"({model[1] if model else os.uname().machine})")


@dataclass
class Results:
    part: str
    host: str
    rounds: int
    seconds: float
    busy: float     # the most that other programs used of the host, before or after
    # By workload, then contender: one sample for each round.
    samples: dict[str, dict[str, list[Sample]]] = field(default_factory=dict)
    date: str = field(default_factory=lambda: time.strftime("%Y-%m-%d", time.gmtime()))

    def add(self, workload: str, contender: str, sample: Sample) -> None:
        self.samples.setdefault(workload, {}).setdefault(contender, []).append(sample)

    @property
    def publishable(self) -> bool:
        """Tell whether the whole part ran, at full length, on a quiet host."""
        setup = plan.SETUPS[self.part]
        return (self.busy <= BUSY_LIMIT and self.rounds >= setup.rounds
                and self.seconds >= setup.seconds
                and set(self.samples) == set(plan.titles(self.part))
                and all(name in ran for workload, ran in self.samples.items()
                        for name in plan.contenders(self.part)
                        if plan.takes_part(name, workload)))

    def save(self) -> Path:
        FOLDER.mkdir(parents=True, exist_ok=True)
        path = FOLDER / f"{self.part}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}.json"
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")
        return path

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a run, and date it by the file's name, which every saved run has."""
        day = time.strptime(path.name.split("-")[-2], "%Y%m%d")
        return cls(**json.loads(path.read_text()) | {"date": time.strftime("%Y-%m-%d", day)})

    @classmethod
    def latest(cls, part: str) -> Self | None:
        saved = map(cls.load, sorted(FOLDER.glob(f"{part}-[0-9]*.json"), reverse=True))
        return next((results for results in saved if results.publishable), None)
