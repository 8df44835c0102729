# SPDX-License-Identifier: GPL-2.0
"""Every documented tracepoint exists, fires, and is silent when off."""

import re

import lab
from diagnosis import only, records
from lab import smb

TRACING = "/sys/kernel/tracing"


def test_each_tracepoint_fires():
    documented = set(re.findall(r"^``(smbdirect_\w+)`` ",
                                (lab.ROOT / "Documentation/proc.rst").read_text(), re.MULTILINE))
    with lab.Guest(lab.build(lab.kernel("checked"))) as guest:
        smb.Server(guest)
        smb.keep_to_messages(guest)
        guest.run(f"mount -n -t tracefs tracefs {TRACING}")
        events = set(guest.out(f"ls {TRACING}/events/smbdirect").split()) - {"enable", "filter"}
        assert events == documented

        # With so few credits, a signed write has to wait for more.
        guest.run("echo 4 >/proc/fs/cifs/smbd_send_credit_target; "
                  f"echo 1 >{TRACING}/events/smbdirect/enable")
        ids = set()
        for options in ("", "sign"):
            with smb.mounted(guest, guest.address, options) as path:
                guest.run(f"head -c 256K /dev/zero >{path}/file")
                ids.add(only(records(guest, "connections"), role="client", state="connected")["id"])
        guest.run(f"echo 0 >{TRACING}/events/smbdirect/enable")
        trace = guest.out(f"cat {TRACING}/trace")
        assert set(re.findall(r" (smbdirect_\w+): ", trace)) == documented
        assert ids <= set(map(int, re.findall(r"smbdirect_negotiated: \D*(\d+)", trace)))

        with smb.mounted(guest, guest.address):
            assert guest.out(f"cat {TRACING}/trace") == trace
