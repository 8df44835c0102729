# SPDX-License-Identifier: GPL-2.0
"""fsx and large copies with RDMA transforms, on each kernel and driver: make test-transforms."""

import pytest

import lab
from lab import smb
from samba_scenario import fsx
from test_transforms import PROTECTIONS, inline, records, served


@pytest.mark.parametrize("driver", ["rxe", "siw"])
@pytest.mark.parametrize("kernel", ["fast", "lts"])
def test_copies_and_fsx(kernel, driver):
    with served(kernel, driver) as (client, server, _):
        for protection in PROTECTIONS:
            for options in (protection, f"{protection},cache=none"):
                with smb.mounted(client, server.address, options) as mount:
                    smb.copy_both_ways(client, server, mount)
                    assert inline(client) < 0.05 * 2 * smb.COPIED
                    fsx(client, mount, options)
                    assert [one["placed"] for one in records(client)] == [1]


def test_on_the_model_card():
    with lab.Guest(lab.build(lab.kernel("fast")), "card") as guest:
        smb.Server(guest)
        for protection in PROTECTIONS:
            with smb.mounted(guest, guest.address, protection) as mount:
                smb.copy_both_ways(guest, guest, mount)
                # Both ends are here, and each counts the messages.
                assert inline(guest) / 2 < 0.05 * 2 * smb.COPIED
                fsx(guest, mount, protection)
                assert [one["placed"] for one in records(guest)] == [1]
