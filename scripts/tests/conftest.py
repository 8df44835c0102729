# SPDX-License-Identifier: GPL-2.0
"""Show the guests' logs when a test fails, and end the run with one line of totals."""

from contextlib import closing

import pytest

from lab.kunit import Runner
from lab.machine import Machine


@pytest.fixture(scope="module")
def runner():
    with closing(Runner()) as made:
        yield made


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    if report.failed and Machine.recent:
        report.sections.append(("kernel logs", Machine.recent_logs()))
    if call.when == "teardown":
        Machine.recent[:] = [machine for machine in Machine.recent if not machine.stopped]


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or hasattr(config, "workerinput") or config.option.collectonly:
        return

    def tests(*outcomes):
        return {report.nodeid for outcome in outcomes for report in reporter.stats.get(outcome, ())}

    failed = tests("failed", "error")
    skipped = tests("skipped", "xfailed") - failed
    totals = f"{len(tests('passed', 'xpassed') - failed)} passed, {len(failed)} failed"
    print(totals + (f", {len(skipped)} skipped" if skipped else ""))
