# SPDX-License-Identifier: GPL-2.0
"""Listeners on a bond of RoCE ports, as its active port changes."""

import json

import pytest

import lab
from diagnosis import SHELL
from lab import smb

ADDRESS = "198.51.100.2"
PORT = 4445
# eth2 has no RDMA. A host reaches its own address inside rxe, even beneath a bond.
BOND = f"""
    ip link add bond9 type bond mode active-backup fail_over_mac $mac
    for n in 0 1 2; do
        ip link add eth$n type veth peer name far$n; ip link set far$n up
        ip link set eth$n master bond9
    done
    rdma link add rxe0 type rxe netdev eth0; rdma link add rxe1 type rxe netdev eth1
    ip link set bond9 up; ip address add {ADDRESS}/24 dev bond9
"""


@pytest.mark.parametrize("kernel, mac", [("fast", "none"), ("fast", "active"), ("lts", "none")])
def test_listeners_follow_a_bond(kernel, mac):
    """One listener has the bond's address, and ksmbd's a wildcard."""
    def devices(port):
        return {one["ifname"] for one in json.loads(guest.out("rdma -j resource show cm_id"))
                if one.get("state") == "LISTEN"
                and one["src-addr"] in (f"{ADDRESS}:{port}", f"0.0.0.0:{port}")}

    def served_by(device):
        lab.wait_for(lambda: devices(PORT) == {device} and device in devices(445),
                     f"both listeners to be on {device}", 30)
        guest.run(f"{SHELL}smbdirectctl ping -c 1 --port {PORT} {ADDRESS}")

    def fail_over(netdev):
        guest.run(f"ip link set bond9 type bond active_slave {netdev}")

    with lab.Guest(lab.build(lab.kernel(kernel)), None) as guest:
        guest.load("bonding")
        guest.load("smbdirect_perf")
        guest.run(f"mac={mac}{BOND}")
        smb.Server(guest)
        guest.start(f"{SHELL}exec smbdirectctl serve --port {PORT} {ADDRESS}").expect("Serving on")

        fail_over("eth1")
        served_by("rxe1")
        with smb.mounted(guest, ADDRESS):
            assert {one["device"] for one in smb.connections(guest)} == {"rxe1"}

        fail_over("eth2")
        lab.wait_for(lambda: not devices(PORT), "the address to leave rxe1", 30)
        fail_over("eth0")
        served_by("rxe0")

        # The bond has another card, so losing this one is not the end.
        guest.run("rdma link delete rxe0")
        fail_over("eth1")
        served_by("rxe1")
