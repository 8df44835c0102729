# SPDX-License-Identifier: GPL-2.0
"""The lab's own promises. Every other test relies on these checks being able to fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import lab
from lab import kernels

FAULTY = "scripts/tests/lab_faults"


def faulty(kernel):
    return lab.build(lab.kernel(kernel), FAULTY)


def test_commands():
    with lab.Guest(lab.kernel()) as guest:
        assert guest.run("cat; echo b >&2; exit 3", input="a", check=False) == \
            lab.Result(3, "a", "b\n")
        with pytest.raises(lab.GuestError, match="exited with 1"):
            guest.run("false; true")
        with pytest.raises(lab.GuestError, match="did not finish"):
            guest.run("sleep 100", timeout=0.5)
        assert guest.run(f"touch {lab.ROOT}/written", check=False).returncode

        process = guest.start("cat", interactive=True)
        process.write("hello\n")
        process.expect("^hello$")
        assert process.stop().returncode


@pytest.mark.parametrize("kernel, fault, report", [
    ("fast", "warn", "WARNING"),
    ("lts", "warn", "WARNING"),
    ("fast", "panic", "Kernel panic"),
    ("checked", "overrun", "KASAN"),
    ("checked", "inversion", "circular locking"),
    ("checked", "shift", "UBSAN"),
])
def test_a_kernel_report_fails_the_test(kernel, fault, report):
    with pytest.raises(lab.GuestError, match=report), lab.Guest(faulty(kernel)) as guest:
        guest.load("lab_faults", fault=fault)


def test_lockdep_still_watches_a_pair():
    with lab.pair(faulty("checked")) as (first, second):
        with pytest.raises(lab.GuestError, match="circular locking"):
            first.load("lab_faults", fault="inversion")
        assert second.out("grep debug_locks: /proc/lockdep_stats").split()[1] == "1"


def test_an_allowance_ends_with_its_block():
    with lab.Guest(faulty("fast")) as guest:
        with guest.allow("lab_faults"):
            guest.load("lab_faults", fault="warn")
        guest.unload("lab_faults")
        with pytest.raises(lab.GuestError, match="WARNING"):
            guest.load("lab_faults", fault="warn")


def test_the_warning_at_boot_is_allowed_only_then():
    with lab.Guest(lab.kernel()) as guest:
        with pytest.raises(lab.GuestError, match="virtio_pcidev"):
            guest.run("echo 'WARNING: arch/um/drivers/virtio_pcidev.c:1' >/dev/kmsg")


def test_leaked_memory_is_not_clean_unless_allowed_at_the_time():
    with lab.Guest(faulty("checked"), kmemleak=True) as guest:
        with guest.allow_leak("do_one_initcall"):
            guest.load("lab_faults", fault="leak")
        guest.assert_clean()
        guest.load("lab_faults", fault="leak")
        with pytest.raises(lab.GuestError, match="leaked memory"):
            guest.assert_clean()


def test_a_stray_rdma_object_is_not_clean():
    with lab.Guest(lab.kernel()) as guest:
        guest.run("rdma link add rxe1 type rxe netdev lo")
        with pytest.raises(lab.GuestError, match="RDMA objects went from"):
            guest.assert_clean(timeout=1)


def test_a_guest_dies_with_its_parent():
    script = ("import lab; guest = lab.Guest(lab.kernel()); guest.start('sleep 1000'); "
              "print(guest.shared, flush=True); input()")
    with subprocess.Popen([sys.executable, "-c", script], cwd=lab.ROOT / "scripts", text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        shared = parent.stdout.readline().strip()

        def processes():
            return [cwd for cwd in Path("/proc").glob("[0-9]*/cwd")
                    if os.path.realpath(cwd).startswith(shared)]

        assert shared and processes()
        parent.kill()
    lab.wait_for(lambda: not processes() and not os.path.exists(shared), "the guest to go")


def test_an_option_that_does_not_stick_is_named(tmp_path):
    kernel = lab.Kernel("scratch", lab.kernel().source, tmp_path)
    with pytest.raises(lab.LabError, match="did not accept CONFIG_RDMA_RXE=y$"):
        kernels.configure(kernel, "CONFIG_NET=y\nCONFIG_RDMA_RXE=y\n")


def test_kunit_results():
    cases = lab.kunit.parse("    # Subtest: suite\n    ok 1 good\n"
                            "        # Subtest: table\n        not ok 1 row\n    not ok 2 table\n"
                            "    ok 3 absent # SKIP no device\nnot ok 1 suite\n")
    assert {name: (case.passed, case.skipped) for name, case in cases.items()} == {
        "suite.good": (True, False), "suite.table": (False, False), "suite.absent": (True, True)}
    with pytest.raises(AssertionError, match="not ok 1 row"):
        cases["suite.table"].check()


def test_the_source_follows_the_archive_when_backports_moves_on():
    offers = {version: f"linux={version}-1" for version in ("6.12.9", "6.12.10", "7.30.1")}
    assert lab.kernels.choose(lab.kernels.LTS, offers) == "linux=6.12.10-1"
    assert lab.kernels.choose(lab.kernels.CURRENT, offers) == "linux=7.30.1-1"
    with pytest.raises(lab.LabError, match="does not have it"):
        lab.kernels.choose(lab.kernels.Series("6.12.1"), offers)
