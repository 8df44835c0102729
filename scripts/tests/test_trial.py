# SPDX-License-Identifier: GPL-2.0
"""Doctor's real connections: it names the first of Windows's steps that fails."""

import json
import os
import re
from contextlib import ExitStack

import pytest

import lab
from diagnosis import SHELL, apply, ctl, doctor, only, records
from lab import samba, smb
from smbdirectctl import ntlm

pytestmark = pytest.mark.xdist_group("trial")

PARAMETERS = "/sys/module/smbdirect/parameters"
MULTICHANNEL = "server multi channel support = yes"


@pytest.fixture(scope="module")
def guest():
    with lab.Guest(lab.build(lab.kernel("fast"))) as guest:
        guest.load("smbdirect_socket")
        guest.run(f"mkdir {smb.SHARE}; head -c 100000 /dev/urandom >{smb.SHARE}/file")
        yield guest


@pytest.fixture
def start_smbd(guest):
    with ExitStack() as stack:
        yield lambda *settings: stack.callback(
            samba.Server(guest, [f"interfaces = {guest.address}/24", *settings]).stop)


def walk(guest, share="share", password=smb.PASSWORD, server=None):
    """Return the step that fails, or else the summary of the last one."""
    result = guest.run(f"{SHELL}PASSWD={password} smbdirectctl doctor --json -U {smb.USER} "
                       f"//{(server or guest).address}/{share}", check=False)
    assert result.stdout, result.stderr
    findings = json.loads(result.stdout)["findings"]
    failed = [one["check"] for one in findings if one["level"] == "fail"]
    assert result.returncode == bool(failed)
    return failed[0] if failed else findings[-1]["summary"]


def sent_by_rdma(guest):
    return only(records(guest, "totals"), role="server")["sent_bytes"]


def assert_reads_by_rdma(guest):
    before = sent_by_rdma(guest)
    assert walk(guest).startswith(f"64.0 KiB of file through {guest.address}")
    assert sent_by_rdma(guest) - before > 65536


def complaints(guest):
    return {one["check"]: one for one in doctor(guest) if one["level"] in ("warn", "fail")}


def test_md4_gives_the_results_of_rfc_1320():
    assert ntlm.md4(b"").hex() == "31d6cfe0d16ae931b73c59d7e0c089c0"
    assert ntlm.md4(b"1234567890" * 8).hex() == "e33b4ddc9c38f2199c3e7b164fcc0536"


def test_smbd_step_by_step(guest, start_smbd):
    assert walk(guest) == "tcp"
    start_smbd()
    assert_reads_by_rdma(guest)
    assert only(doctor(guest), check="connect")["level"] == "ok"
    assert walk(guest, password="wrong") == "login"
    assert walk(guest, "absent") == walk(guest, "share/absent") == "share"
    for name, value, default, step in (("advertise", 0, 1, "interfaces"),
                                       ("allow", "203.0.113.1", "", "rdma")):
        guest.run(f"echo {value} >{PARAMETERS}/{name}")
        assert walk(guest) == step
        guest.run(f"echo {default} >{PARAMETERS}/{name}")
    guest.run("pkill -STOP -f 'bin/smbd[ ]'")
    said = complaints(guest)
    guest.run("pkill -CONT -f 'bin/smbd[ ]'")
    assert said["tcp"]["level"] == "fail"


@pytest.mark.parametrize("setting, step", [
    ("server smb encrypt = desired", None),
    ("server smb encrypt = desired\nserver max protocol = SMB3_00", None),
    ("server smb encrypt = required", "channel"),
    ("server multi channel support = no", "multichannel")])
def test_smbd_s_settings(guest, start_smbd, setting, step):
    start_smbd(setting)
    if step:
        assert walk(guest) == step
    else:
        assert_reads_by_rdma(guest)


INTERFACES = {
    "no quotes": "interfaces = dummy0;capability=RDMA",
    "not the RDMA interface": "interfaces = lo",
    "quoted": 'interfaces = "dummy0;capability=RDMA"',
    "another letter case, CRLF": 'INTERFACES = "dummy0;capability=rdma"\r',
    "in an included file": "include = /run/extra.conf",
    "single quotes": "interfaces = 'dummy0;capability=RDMA'",
    "a space after the semicolon": 'interfaces = "dummy0; capability=RDMA"',
    "two capabilities in one key": 'interfaces = "dummy0;capability=RSS,RDMA"',
    "an interface that is gone": 'interfaces = "eth7;capability=RDMA" dummy0',
    "only RSS": 'interfaces = "dummy0;capability=RSS" rdma0',
}


@pytest.mark.parametrize("form", list(INTERFACES)[:None if os.environ.get("SMBDIRECT_SLOW") else 1])
def test_verdict_on_smbd_s_interfaces_agrees_with_cifs(guest, start_smbd, form):
    guest.run("cat >/run/extra.conf", input=INTERFACES["quoted"] + "\n")
    start_smbd(INTERFACES[form])
    guest.load("cifs")
    offers = guest.out(f"mount.cifs //{guest.address}/share /mnt -o multichannel,user={smb.USER},"
                       f"pass={smb.PASSWORD}; cat /proc/fs/cifs/DebugData; umount /mnt")
    told = re.search(rf"Capabilities:.*rdma.*\n\s*IPv4: {guest.address}", offers)
    assert only(doctor(guest), check="multichannel")["level"] == ("ok" if told else "warn")


def test_ksmbd_and_faults_that_no_file_shows(guest):
    ksmbd = smb.Server(guest, [MULTICHANNEL])
    assert_reads_by_rdma(guest)
    assert only(doctor(guest), check="connect")["level"] == "ok"

    guest.run("pkill -STOP ksmbd.mountd")
    apply(guest, complaints(guest)["listeners"]["commands"])
    guest.run(f"echo 4096 >{PARAMETERS}/max_memory")
    said = complaints(guest)
    assert said["connect"]["level"] == "fail"
    apply(guest, said["limits"]["commands"])
    assert_reads_by_rdma(guest)
    assert "is not a share" in ctl(guest, "doctor server", 2).stderr

    # A list that this release of ksmbd-tools gets wrong must be named.
    ksmbd.stop()
    guest.run(f"echo 'hosts deny = {guest.address}' >>/run/ksmbd.conf")
    ksmbd.start()
    assert ("hosts" in complaints(guest)) == (walk(guest) != "share")
    ksmbd.stop()


def test_ports_whose_subnets_overlap(guest):
    guest.run("ip link add other up type dummy")
    for address, overlaps in (("192.0.2.130/25", True), ("192.0.3.1/16", True),
                              ("192.0.3.1/24", False)):
        guest.run(f"ip -4 address flush dev other; ip address add {address} dev other")
        assert ("arp" in complaints(guest)) == overlaps, address
    guest.run("ip link delete other")
