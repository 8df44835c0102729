# SPDX-License-Identifier: GPL-2.0
"""FAULTS.rst names, for each kind of fault, tests that exist."""

import re
import sys

import lab


def test_fault_kinds_name_real_tests():
    page = (lab.ROOT / "scripts/tests/FAULTS.rst").read_text()
    rows = re.findall(r"^   \* - (\d+)\n((?:     .*\n)+)", page, re.MULTILINE)
    assert len(rows) >= 40
    assert [int(number) for number, _ in rows] == list(range(1, len(rows) + 1))

    listing = lab.host.run(sys.executable, "-m", "pytest", "-c", "scripts/pytest.ini",
                           "--collect-only", "--verbosity=-1", "scripts/tests", cwd=lab.ROOT)
    tests = "\n".join(re.findall(r"\.py::(.*)", listing))
    for number, row in rows:
        names = re.findall(r"``(\w+)``", row)
        assert names and [name for name in names if name not in tests] == [], f"kind {number}"
