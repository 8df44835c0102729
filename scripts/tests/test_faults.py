# SPDX-License-Identifier: GPL-2.0
"""The suites in kunit/faults/ that need one guest: a result for each case and driver."""

import re
from contextlib import ExitStack

import pytest

import fault_rig as rig
import lab

COMMON = ("nth", "order", "send", "region", "async", "card", "lifetime", "events", "failslab",
          "smp")
# crowd comes last, since lockdep watches no more after a report.
SETTINGS = {
    "rxe": ("audit", *COMMON, "hardware", "memory", "ports", "admission", "crowd"),
    "siw": (*COMMON, "iwarp", "crowd"),
    "card": ("drivers",),
    # force_mr makes RDMA Reads and Writes go through regions, as on some cards.
    "rxe_force_mr": ("nth", "card", "hardware"),
}
ONLY_ON = {"failslab": "checked", "smp": "smp"}
# Connecting, teardown and concurrent senders also run on two CPUs.
RACES = ("order", "send", "async", "lifetime", "events", "smp")

# siw's own faults, each with the case that provokes it.
CROWD = "fault_crowd.listener_restarts_under_a_crowd"
SIW_REPORTS = {
    # Its socket callbacks against TCP's, when a listener closes with a stream not yet accepted.
    CROWD: "SOFTIRQ-safe -> SOFTIRQ-unsafe lock order|possible irq lock inversion",
}
SIW_LEAKS = {
    # The iWARP connection manager drops a request that is on its way when the listener goes,
    # and siw waits for the answer for ever. None of our code runs beneath this function.
    CROWD: "siw_cm_work_handler",
    # siw_alloc_mr() loses its page list if a later allocation fails. The seam counts our regions.
    "fault_failslab.every_slab_allocation_fails_in_turn": "siw_pbl_alloc",
}
CASE_BY_CASE = {case.partition(".")[0] for case in (*SIW_REPORTS, *SIW_LEAKS)}
CLEAN = "nothing_is_left_behind"
CYCLES = 2000


def every_case():
    for kernel in dict.fromkeys((rig.KERNEL, "smp")):
        for setting, suites in SETTINGS.items():
            marks = [pytest.mark.smp, pytest.mark.xdist_group(f"faults-{kernel}-{setting}")]
            chosen = [suite for suite in suites if ONLY_ON.get(suite, kernel) == kernel
                      and (kernel == rig.KERNEL or suite in RACES)]
            for case in (*rig.cases(*chosen), CLEAN) if chosen else ():
                yield pytest.param(kernel, setting, case, marks=marks)


@pytest.mark.parametrize("kernel, setting, case", every_case())
def test_fault(runner, kernel, setting, case):
    driver = setting.partition("_")[0]
    args = ["ib_core.force_mr=1"] if "force_mr" in setting else []
    guest = runner.boot((kernel, setting), lambda: lab.Guest(rig.build(kernel), driver,
                                                             args=args, kmemleak=True))
    if case == CLEAN:
        guest.assert_clean()
        return
    siw = setting == "siw"
    with ExitStack() as allowances:
        if siw and case in SIW_REPORTS:
            allowances.enter_context(guest.allow(SIW_REPORTS[case]))
        if siw and case in SIW_LEAKS:
            allowances.enter_context(guest.allow_leak(SIW_LEAKS[case]))
        runner.check(rig.SUITES, case, alone=siw and case.partition(".")[0] in CASE_BY_CASE,
                     address=guest.address)


@pytest.mark.smp
@pytest.mark.parametrize("driver", ["rxe", "siw"])
def test_fault_2000_cycles_leave_nothing(driver):
    with lab.Guest(rig.build("fast" if rig.KERNEL == "checked" else rig.KERNEL), driver) as guest:
        orderly, rough = "fault_lifetime.orderly_cycles", "fault_lifetime.rough_cycles"
        rig.run(guest, orderly, cycles=CYCLES)[orderly].check()
        assert "smbdirect: " not in guest.log().replace("smbdirect: loading out-of-tree", "")
        rig.run(guest, rough, cycles=CYCLES)[rough].check()
        guest.assert_clean()


def test_fault_seam_misses_no_call():
    """A new allocation or verb in the transport has to be added to redirect.h."""
    root = rig.build().root
    symbols = lab.host.run("nm", "--undefined-only", *(root / path for path in rig.REDIRECTED))
    names = set(re.findall(r"U (\w+)", symbols))
    wrapped = (r"alloc(?!_size)|kv?free|memdup|strdup|create_|destroy_|dereg|drain|"
               r"^(ib_)?dma_|map_mr|ctx_init")
    assert "seam_post_send" in names
    assert {name for name in names if re.search(wrapped, name)
            and not re.match(r"seam_|smbdirect_|__asan_|kthread_create|shrinker_", name)
            and name not in ("dma_max_mapping_size", "vmalloc_to_page")} == set()


def test_fault_seam_is_not_in_the_product():
    assert "seam_" not in lab.host.run("nm", lab.build(lab.kernel("fast")).module("smbdirect"))


@pytest.mark.parametrize("driver", ["rxe", "siw"])
def test_fault_device_leaves_a_mount(driver):
    with lab.Guest(rig.build("fast"), driver) as guest:
        server = lab.smb.Server(guest)
        with lab.smb.mounted(guest, guest.address, "soft,cache=none") as path:
            writer = guest.start(f"while dd if=/dev/zero of={path}/f bs=1M count=8; do :; done")
            writer.expect("copied")
            guest.delete_link()
            assert "connected" not in [line["state"] for line in lab.smb.connections(guest)]
            writer.stop("KILL")
        server.stop()
        guest.unload(*guest.loaded())
