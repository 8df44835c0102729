# SPDX-License-Identifier: GPL-2.0
"""Mounts and selftest on the model card, where the module takes the path of a real one."""

import json

import pytest

import lab
from diagnosis import SHELL, only
from lab import card, samba, smb
from test_ctl_perf import serving

# Around the limits of one Send, of inline I/O, of a page, and of one request.
SIZES = {"fast": "1 1400 4095 4096 4097 65537 1048576 4194305",
         "checked": "1400 4097 600001", "smp": "1400 4097 4194305"}
OPTIONS = {"fast": ("cache=strict", "cache=none", "sign", "seal"),
           "checked": ("cache=strict", "seal"), "smp": ("cache=strict",)}
# The files go side by side, and the two directions have different ones: no cache helps.
EXCHANGE = """rm -rf /tmp/mine {share}/*; mkdir /tmp/mine; cd /tmp/mine
for size in {sizes}; do
    head -c $size /dev/urandom >up$size; head -c $size /dev/urandom >{share}/down$size
    dd if=up$size of={mount}/up$size bs=8M conv=fsync status=none &
    dd if={mount}/down$size of=down$size bs=8M status=none &
done
wait; diff -r . {share}"""


@pytest.fixture(scope="module", params=[
    pytest.param(kernel, marks=pytest.mark.xdist_group(f"card-{kernel}")) for kernel in SIZES])
def guest(request):
    with lab.Guest(lab.build(lab.kernel(request.param)), "card") as one:
        yield one
        one.assert_clean()


def totals(guest):
    return {name: sum(ends.values()) for name, ends in card.counts(guest, clear=True).items()}


@pytest.mark.parametrize("server", [smb.Server, samba.Server], ids=["ksmbd", "smbd"])
def test_card_carries_a_mount(guest, server):
    daemon = server(guest)
    sizes = SIZES[guest.kernel.name]
    try:
        for options in OPTIONS[guest.kernel.name]:
            with smb.mounted(guest, guest.address, options) as mount:
                before = smb.reconnects(guest)
                totals(guest)
                guest.run(EXCHANGE.format(share=smb.SHARE, mount=mount, sizes=sizes), 300)
                counts = totals(guest)
                assert smb.reconnects(guest) == before and not counts["faults"]
                assert counts["bytes"] >= 2 * sum(map(int, sizes.split()))
                placed = options.startswith("cache") or server is smb.Server
                assert bool(counts["reg_mr"]) == bool(counts["read"]) == placed
                # Unlike rxe, a card needs no second QP.
                assert not counts["create_qp"]
    finally:
        daemon.stop()


def test_card_passes_selftest(guest):
    guest.load("smbdirect_perf")
    with serving(guest, guest.address):
        assert "PASSED" in guest.out(f"{SHELL}smbdirectctl selftest {guest.address} -t 0.1 -W 60 "
                                     "-o /tmp/report", 300)
    report = json.loads(guest.out("cat /tmp/report"))
    assert {step["result"] for step in report["steps"]} == {"passed"}
    assert only(report["ports"]) and report["quirks"] == []
