# SPDX-License-Identifier: GPL-2.0
"""KUnit suites in a guest, with one result for each case."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from unittest import SkipTest

from .guests import Guest
from .host import LabError

TIMEOUT = 600


@dataclass(frozen=True)
class Case:
    passed: bool
    skipped: bool
    log: str

    def check(self) -> None:
        """Make the calling test pass, fail or skip as this case did."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(self.log)
        if self.skipped:
            raise SkipTest(self.log)


def declared(*files: Path) -> list[str]:
    """Name the cases in C files as "suite.case", so that tests can be listed without a guest."""
    names = []
    for path in files:
        text = path.read_text()
        tables = dict(re.findall(r"struct kunit_case (\w+)\[\] = \{(.*?)^\};", text, re.S | re.M))
        for body in re.findall(r"struct kunit_suite \w+ = \{(.*?)^\};", text, re.S | re.M):
            suite = re.search(r'\.name\s*= "(.*?)"', body)
            table = re.search(r"\.test_cases\s*= (\w+)", body)
            if not suite or not table or table[1] not in tables:
                raise LabError(f"{path}: a suite has no plain .name or .test_cases")
            names += [f"{suite[1]}.{case}"
                      for case in re.findall(r"KUNIT_CASE\w*\(\s*(\w+)", tables[table[1]])]
    return names


def parse(ktap: str) -> dict[str, Case]:
    """Read suites' results. A parameterised case counts once, and fails if any row does."""
    cases = {}
    suite = ""
    log: list[str] = []
    for line in ktap.splitlines():
        log.append(line)
        if heading := re.fullmatch(r" {4}# Subtest: (\S+)", line):
            suite, log = heading[1], []
        elif result := re.fullmatch(r" {4}(ok|not ok) \d+ (\w+)( # SKIP.*)?", line):
            cases[f"{suite}.{result[2]}"] = Case(result[1] == "ok", bool(result[3]),
                                                 "\n".join(log))
            log = []
    return cases


def select(guest: Guest, pattern: str) -> None:
    """From now on run only a suite, or one "suite.case"."""
    guest.run(f"printf {pattern} >/sys/module/kunit/parameters/filter_glob")


def run(guest: Guest, module: str, timeout: float = TIMEOUT,
        **parameters: object) -> dict[str, Case]:
    """Load a module of suites, unload it again, and return its cases by "suite.case"."""
    guest.load(module, timeout, **parameters)
    ktap = guest.out("cat /sys/kernel/debug/kunit/*/results")
    guest.unload(module)
    if not (cases := parse(ktap)):
        raise LabError(f"{module} ran no case:\n{ktap}")
    return cases


class Runner:
    """Keeps one guest at a time, and runs each suite when its first case is asked for."""

    def __init__(self) -> None:
        self.setting: Hashable = None
        self.guest: Guest | None = None
        self.results: dict[str, dict[str, Case]] = {}

    def close(self) -> None:
        guest, self.guest = self.guest, None
        if guest:
            guest.close()

    def boot(self, setting: Hashable, new_guest: Callable[[], Guest]) -> Guest:
        """Return the present guest if it was made for this setting, or else a new one."""
        if not self.guest or self.setting != setting:
            self.close()
            self.setting, self.guest, self.results = setting, new_guest(), {}
        return self.guest

    def check(self, module: str, case: str, alone: bool = False, **parameters: object) -> None:
        """Pass, fail or skip as "suite.case" does, in its suite's run or in one of its own."""
        __tracebackhide__ = True
        assert self.guest
        chosen = case if alone else case.partition(".")[0]
        if chosen not in self.results:
            self.results[chosen] = {}
            select(self.guest, chosen)
            self.results[chosen] = run(self.guest, module, TIMEOUT, **parameters)
        assert case in self.results[chosen], f"{chosen} did not finish"
        self.results[chosen][case].check()
