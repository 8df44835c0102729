# SPDX-License-Identifier: GPL-2.0
"""Two guests on a cable that loses, delays and reorders packets, or is cut."""

from contextlib import nullcontext

import pytest

import fault_rig as rig
import lab
from lab.soak import RXE_REORDERED_READ

pytestmark = [pytest.mark.smp, pytest.mark.xdist_group("faults-network")]

TRAFFIC = "fault_loss.traffic_is_right_or_ends"
LINK_DOWN = "fault_loss.downed_link_is_noticed"
IWARP_PAGES = "fault_loss.deregistered_pages_are_not_sent"
# What netem does, and whether the connection has to live through it.
DAMAGE = {
    "light_loss": ("loss 0.1%", False),
    "heavy_loss": ("loss 5%", False),
    "reordering": ("delay 2ms reorder 25%", False),
    "slow": ("delay 10ms rate 50mbit", True),
}


@pytest.fixture(scope="module", params=["rxe", "siw"])
def guests(request):
    with lab.pair(rig.build(), driver=request.param, kmemleak=True) as (near, far):
        far.load(rig.ECHO)
        yield near, far


def run(guests, case):
    __tracebackhide__ = True
    near, far = guests
    result = rig.run(near, case, peer=far.address)[case]
    far.check()
    result.check()
    print(result.log)
    return result.log


@pytest.mark.parametrize("direction", ["outward", "inward"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_fault_damaged_network(guests, damage, direction):
    netem, harmless = DAMAGE[damage]
    sender = guests[direction == "inward"]
    sender.run(f"tc qdisc add dev {sender.netdev} root netem {netem}")
    try:
        # Reads are repeated after a loss too, and then their responses can overlap.
        with nullcontext() if harmless else guests[1].allow(RXE_REORDERED_READ):
            log = run(guests, TRAFFIC)
    finally:
        sender.run(f"tc qdisc delete dev {sender.netdev} root")
    assert not harmless or "still connected" in log


@pytest.mark.parametrize("case", [case for case in rig.cases("loss")
                                  if case not in (TRAFFIC, LINK_DOWN, IWARP_PAGES)])
def test_fault_cut_cable(guests, case):
    run(guests, case)


def test_fault_siw_sends_no_page_after_it_is_deregistered():
    with lab.pair(rig.build("fast"), driver="siw") as guests:
        guests[1].load(rig.ECHO)
        run(guests, IWARP_PAGES)


def test_fault_unload_with_live_peers(guests):
    far = guests[1]
    run(guests, "fault_loss.close_needs_no_answer")
    refusal = far.run("rmmod smbdirect", check=False)
    assert refusal.returncode and "in use" in refusal.stderr
    far.unload(rig.ECHO, "smbdirect")
    far.load("smbdirect")
    far.unload("smbdirect")
    far.load(rig.ECHO)
    assert "still connected" in run(guests, TRAFFIC)


# The cable can get neither its MTU nor its link back, so these two come last.
def test_fault_mismatched_mtus(guests):
    guests[1].run(f"ip link set {guests[1].netdev} mtu 1500")
    run(guests, TRAFFIC)


def test_fault_downed_link_is_noticed(guests):
    run(guests, LINK_DOWN)


def test_fault_network_left_nothing_behind(guests):
    for guest in guests:
        guest.assert_clean()
