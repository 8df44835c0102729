# SPDX-License-Identifier: GPL-2.0
"""What `make lint` runs."""

import re

import pytest

import lint
from lab.host import run
from lint import storeys


@pytest.mark.parametrize("check", lint.CHECKS)
def test_lint(check):
    lint.CHECKS[check]()


def calling(*names):
    return "".join(f"void {name}(void); void to_{name}(void) {{ {name}(); }}" for name in names)


def defining(name, exported=False):
    return f"void {name}(void) {{}}" + f'asm("__export_symbol_{name}:");' * exported


PLANS = {
    "down and sideways": ({"main.c": calling("a"), "data/a.c": defining("a") + calling("b", "c"),
                           "data/b.c": defining("b"), "core/c.c": defining("c")}, None),
    "ring": ({"data/a.c": defining("a") + calling("b"), "data/b.c": defining("b") + calling("c"),
              "data/c.c": defining("c") + calling("a")},
             "a ring: .*data/b.c calls c in data/c.c"),
    "upward call": ({"setup/a.c": defining("a"), "data/b.c": calling("a")},
                    "data/b.c calls upwards: a is in setup/a.c"),
    "upward pointer": ({"data/a.c": defining("a"), "core/b.c": "void a(void), (*p)(void) = a;"},
                       "core/b.c calls upwards"),
    "upward variable": ({"main.c": "int a;", "core/b.c": "extern int a; int b(void) {return a;}"},
                        "core/b.c calls upwards"),
    "adapter on the API": ({"mainline/a.c": calling("api", "b"), "mainline/b.c": defining("b"),
                            "data/c.c": defining("api", exported=True)}, None),
    "adapter on a private symbol": ({"mainline/a.c": calling("api"), "data/b.c": defining("api")},
                                    "mainline/a.c goes behind the public API"),
    "adapter on a private export": ({"mainline/a.c": calling("b"),
                                     "data/b.c": defining("b", exported=True)},
                                    "mainline/a.c goes behind the public API"),
    "no storey": ({"attic/a.c": defining("a")}, "attic/a.c is in no storey"),
}


@pytest.mark.parametrize("plan", PLANS)
def test_the_check_of_the_storeys_can_fail(tmp_path, plan):
    files, expected = PLANS[plan]
    for name, code in files.items():
        source = tmp_path / name
        source.parent.mkdir(exist_ok=True)
        source.write_text(code)
        run("gcc", "-c", source, cwd=source.parent)
    found = list(storeys.misplaced_calls(tmp_path, tmp_path.rglob("*.o"), "void api(void);"))
    assert len(found) == bool(expected) and all(re.match(expected, line) for line in found), found


def test_only_the_quirks_may_ask_for_the_driver(tmp_path):
    (tmp_path / "smbdirect/core").mkdir(parents=True)
    for name in ("quirks.c", "conn.h"):
        (tmp_path / "smbdirect/core" / name).write_text(
            "by_netdev(netdev, RDMA_DRIVER_UNKNOWN);\nid = ops.driver_id;\ncase RDMA_DRIVER_SIW:\n")
    assert [line.split(": ")[0] for line in storeys.driver_tests(tmp_path)] == \
        ["smbdirect/core/conn.h:2", "smbdirect/core/conn.h:3"]
