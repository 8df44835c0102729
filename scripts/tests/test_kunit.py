# SPDX-License-Identifier: GPL-2.0
"""The KUnit suites in kunit/, with one result for each case on each kernel and driver.

`make test T="test_live and rxe and smbdirect_rdma"` runs only the suites that it selects.
"""

import os

import pytest

import lab

MAIN = os.environ.get("SMBDIRECT_KERNEL", "checked")
PROTOCOL = lab.kunit.declared(*sorted(lab.ROOT.glob("kunit/protocol/*.c")))
LIVE = lab.kunit.declared(*sorted(lab.ROOT.glob("kunit/live/*.c")))

# Linux 6.12 has no <linux/smbdirect.h>, its rxe works in the first namespace only, and the
# lab builds it without tracepoints.
NOT_ON_LTS = ("smbdirect_mainline.", "smbdirect_memory.messages_allocate_nothing",
              "smbdirect_memory.steady_load_stops_allocating")
NOT_ON_LTS_RXE = ("smbdirect_network.second_namespace",)
ONLY_ON_CARD = ("smbdirect_model.",)
# Connecting, teardown and concurrent senders also run on two CPUs.
RACES = ("smbdirect_connect.", "smbdirect_lifetime.", "smbdirect_delivery.", "smbdirect_message.",
         "smbdirect_async.")
CLEAN = "nothing_is_left_behind"


def runs_on(kernel, driver, case):
    if case.startswith(ONLY_ON_CARD) and driver != "card":
        return False
    if kernel == "lts":
        return not case.startswith(NOT_ON_LTS + (NOT_ON_LTS_RXE if driver == "rxe" else ()))
    return kernel == MAIN or case.startswith(RACES)


def live_cases():
    for kernel in dict.fromkeys((MAIN, "lts", "smp")):
        for driver in ("rxe", "siw") if kernel == "lts" else ("rxe", "siw", "card"):
            marks = [pytest.mark.xdist_group(f"kunit-{kernel}-{driver}")]
            if kernel == MAIN:
                marks.append(pytest.mark.smp)
            for case in (*(case for case in LIVE if runs_on(kernel, driver, case)), CLEAN):
                yield pytest.param(kernel, driver, case, marks=marks)


def new_guest(kernel, driver):
    return lab.Guest(lab.build(lab.kernel(kernel), "kunit"), driver, kmemleak=bool(driver))


@pytest.mark.xdist_group("kunit-protocol")
@pytest.mark.parametrize("case", PROTOCOL)
def test_protocol(runner, case):
    runner.boot("protocol", lambda: new_guest(MAIN, None))
    runner.check("smbdirect_protocol_kunit", case)


@pytest.mark.parametrize("kernel, driver, case", live_cases())
def test_live(runner, kernel, driver, case):
    guest = runner.boot((kernel, driver), lambda: new_guest(kernel, driver))
    if case == CLEAN:
        guest.assert_clean()
    else:
        runner.check("smbdirect_live_kunit", case, address=guest.address, driver=driver)


def test_live_suites_make_their_own_link():
    """As they do under kunit.py, where nobody gives them an address."""
    with new_guest("fast", None) as guest:
        lab.kunit.select(guest, "smbdirect_readiness")
        cases = lab.kunit.run(guest, "smbdirect_live_kunit")
        assert [case.log for case in cases.values() if case.skipped or not case.passed] == []
        assert "kunit" not in guest.out("ip link; rdma link")
        guest.assert_clean()
