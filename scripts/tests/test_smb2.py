# SPDX-License-Identifier: GPL-2.0
"""ksmbd, against real SMB2 clients. Most cases are in smb2/cases.py, and run inside one guest."""

import json
from pathlib import Path

import pytest

import lab
from lab import samba, smb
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


def test_every_case_of_microsofts_about_smb2_is_here():
    assert sorted(name[:4] for name in CASES if name.startswith("ms")) == [
        f"ms{number}" for number in range(43, 93)]


@pytest.mark.parametrize("algorithm", ["AES-128-GMAC", "AES-128-CMAC"])
def test_smbclient_signs_over_tcp(guest, algorithm):
    samba.configure(guest, [f"client smb3 signing algorithms = {algorithm}"])
    # Debian 12's has no AES-GMAC.
    smbclient = samba.command(guest, "smbclient", suite="trixie")
    done = guest.run(f"cd /tmp; head -c 300001 /dev/urandom >up; {smbclient} "
                     f"//{guest.address}/share -U {smb.USER}%{smb.PASSWORD} -d 5 --debug-stdout "
                     "--client-protection=sign -c 'put up; ls; get up down; rm up'; cmp up down")
    assert f"sign_algo_id={2 if 'GMAC' in algorithm else 1}" in done.stdout + done.stderr
