# SPDX-License-Identifier: GPL-2.0
"""ksmbd, against a real SMB2 client. The cases are in smb2/cases.py, and run inside one guest."""

import json
from pathlib import Path

import pytest

import lab
from lab import smb
from smb2.cases import CASES

FOLDER = Path(__file__).parent
# The cases move as much as one request can, and need no more than this to show it.
SETTINGS = ("server multi channel support = yes", "smb2 max read = 128K", "smb2 max write = 128K")


@pytest.fixture(scope="module", params=[
    pytest.param(kernel, marks=pytest.mark.xdist_group(f"smb2-{kernel}"))
    for kernel in ("checked", "lts")])
def guest(request):
    with lab.Guest(lab.build(lab.kernel(request.param)), kmemleak=True) as made:
        server = smb.Server(made, SETTINGS)
        made.load("smbdirect_socket")
        yield made
        server.stop()
        made.assert_clean()


@pytest.fixture(scope="module")
def outcomes(guest):
    return json.loads(guest.out(f"PYTHONPATH={FOLDER} python3 -m smb2.cases {guest.address}", 1200))


@pytest.mark.parametrize("name", CASES)
def test_ksmbd(outcomes, name):
    assert not outcomes[name], outcomes[name]
