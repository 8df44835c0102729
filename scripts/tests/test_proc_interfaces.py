# SPDX-License-Identifier: GPL-2.0
"""Which interfaces count as RDMA-capable, beside whether a connection to them works."""

import pytest

import lab
from diagnosis import SHELL, apply, doctor, mount_works, only, records, rewire
from lab import smb

BRIDGE = "ip link add br0 up type bridge; ip link set {} master br0"
BOND = ("ip link add bond9 type bond mode active-backup; ip link set {0} down; "
        "ip link set {0} master bond9; ip link set bond9 up")
VLAN = "ip link add link {} name vlan7 up type vlan id 7"
ADDRESS, PEER = "198.51.100.2", "198.51.100.1"
MISPLACED = "but not a bridge, a bond or the like"

# How to build each stack on an interface, and the name of its top.
STACKS = {
    "vlan": ([VLAN], "vlan7"),
    "vlan-on-vlan": ([VLAN, "ip link add link vlan7 name vlan8 up type vlan id 8"], "vlan8"),
    "bridge-on-vlan": ([VLAN, BRIDGE.format("vlan7")], "br0"),
    "bridge": ([BRIDGE], "br0"),
    "bond": ([BOND], "bond9"),
    "vlan-on-bond": ([BOND, VLAN.format("bond9")], "vlan7"),
    "bridge-on-vlan-on-bond": ([BOND, VLAN.format("bond9"), BRIDGE.format("vlan7")], "br0"),
}


@pytest.fixture(scope="module")
def build():
    return lab.build(lab.kernel("fast"), "scripts/tests/fake_ipoib", "scripts/tests/fake_card")


def answer(guest, netdev):
    return only(records(guest, "interfaces"), netdev=netdev)


def connects(client, server, address):
    serve = server.start(f"{SHELL}exec smbdirectctl serve {address}")
    try:
        if serve.expect("Serving on|cannot serve")[0] != "Serving on":
            return False
        return not client.run(f"{SHELL}smbdirectctl ping -c 1 {address}", check=False).returncode
    finally:
        serve.stop()


@pytest.mark.parametrize("driver", ["rxe", "siw"])
def test_stacks_are_seen_through(build, driver):
    """A RoCE card serves every interface above it; rxe and all iWARP, only their VLANs."""
    def expect(netdev, works):
        found = answer(guest, netdev)
        assert (found["rdma"], found["device"]) == ("yes" if works else "no", "rdma0"), netdev
        assert found["reason"] == "" if works else MISPLACED in found["reason"]

    def expect_top(works):
        expect(top, works)
        assert (ADDRESS in only(records(guest, "devices"))["addresses"]) == works

    with lab.Guest(build, None) as guest:
        guest.load("bonding")
        guest.load("smbdirect")
        guest.run("ip link add eth0 up type veth peer name unrelated; "
                  f"rdma link add rdma0 type {driver} netdev eth0")
        for stack, (steps, top) in STACKS.items():
            guest.run("; ".join(steps).format("eth0"))
            guest.run(f"ip address add {ADDRESS}/24 dev {top}")
            only_vlans = stack in ("vlan", "vlan-on-vlan")
            expect_top(only_vlans)
            expect("eth0", steps[0] == VLAN)
            guest.load("fake_card", netdev="eth0")
            expect_top(only_vlans or driver == "rxe")
            guest.run("rmmod fake_card; "
                      "for link in br0 vlan7 bond9; do ip link delete $link || :; done; "
                      "ip link set eth0 up")
        expect("eth0", True)
        if driver == "siw":     # which, unlike rxe, can be put on a VLAN
            guest.run(f"rdma link delete rdma0; {'; '.join(STACKS['vlan-on-vlan'][0])}; "
                      "rdma link add rdma0 type siw netdev vlan7".format("eth0"))
            expect("vlan7", True)
            expect("vlan8", False)

        guest.run(BRIDGE.format("unrelated"))
        for name in ("unrelated", "br0", "lo"):
            assert answer(guest, name)["rdma"] == "no" and answer(guest, name)["reason"]


def misplaced(guest):
    return [finding for finding in doctor(guest) if finding["check"] == "interface"]


def stack_up(client, server, stack):
    steps, top = STACKS[stack]
    server.load("bonding")
    rewire(server)
    server.run("; ".join([*steps, f"ip address add {ADDRESS}/24 dev {top}"]).format("eth0"))
    if "vlan" in stack:
        client.run(VLAN.format("vec0"))
    client.run(f"ip address add {PEER}/24 dev {'vlan7' if 'vlan' in stack else 'vec0'}")
    return top


@pytest.mark.parametrize("driver, stack", [
    ("rxe", "vlan"), ("siw", "vlan"), ("siw", "bridge"), ("rxe", "vlan-on-bond")])
def test_answer_beside_a_real_connection(build, driver, stack):
    """rxe and siw work under a VLAN alone. Under anything else, doctor must move them."""
    with lab.pair(build, driver=driver) as (client, server):
        client.load("smbdirect_perf")
        server.load("smbdirect_perf")
        top = stack_up(client, server, stack)

        faults = misplaced(server)
        assert (connects(client, server, ADDRESS) == (answer(server, top)["rdma"] == "yes") ==
                (not faults) == (stack == "vlan"))
        if not faults:
            smb.Server(server)
            mount_works(client, ADDRESS)
        else:
            assert not connects(server, client, PEER)
            failure = only(records(server, "failures"), role="client")
            assert failure["cause"] == "no-device"
            assert top in failure["reason"] and MISPLACED in failure["reason"]
            advised = only(doctor(server), check="failure", cause="no-device")
            assert advised["commands"] == only(faults)["commands"]

            if driver == "siw":
                server.load("fake_card", netdev="eth0")
                assert not connects(client, server, ADDRESS)
                server.run("rmmod fake_card")

            apply(server, only(faults, level="fail")["commands"])
            assert answer(server, top)["rdma"] == "yes"
            assert connects(client, server, ADDRESS)


def test_doctor_keeps_a_device_that_is_in_use(build):
    with lab.pair(build) as (client, server):
        client.load("smbdirect_perf")
        server.load("smbdirect_perf")
        rewire(server)
        server.run(f"{VLAN.format('eth0')}; {BRIDGE.format('vlan7')}")
        client.run(f"{VLAN.format('vec0')}; ip address add {PEER}/24 dev vlan7")
        assert not misplaced(server)
        server.run(f"ip address add {ADDRESS}/24 dev br0")
        add, *renew = only(misplaced(server), level="warn")["commands"]
        # The older device beneath would still be chosen.
        apply(server, [add])
        assert only(misplaced(server))["commands"] == renew
        apply(server, renew)
        assert not misplaced(server)
        assert connects(server, client, PEER) and connects(server, client, client.address)


def test_unrelated_veth_does_not_connect(build):
    with lab.Guest(build) as guest:
        guest.load("smbdirect_perf")
        guest.run("ip link add eth0 up type veth; ip address add 198.51.100.2/24 dev eth0")
        assert answer(guest, "eth0")["rdma"] == "no"
        assert not connects(guest, guest, "198.51.100.2")


def test_ipoib_is_matched_by_its_gid(build):
    with lab.Guest(build) as guest:
        guest.load("smbdirect")
        guest.load("fake_ipoib")
        gid = bytes.fromhex(guest.out("tr -d : </sys/class/infiniband/rxe0/ports/1/gids/0"))
        # The prefix is the subnet's, and may differ.
        for guid, expected in ((gid[8:], "yes"), (gid[8:15] + bytes([gid[15] ^ 1]), "no")):
            guest.run(f"ip link set ib0 address {(bytes(range(12)) + guid).hex(':')}")
            assert answer(guest, "ib0")["rdma"] == expected
