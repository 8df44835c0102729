# SPDX-License-Identifier: GPL-2.0
"""Our cifs places signed and sealed data, and uses none that fails its check."""

import base64
import json
from contextlib import contextmanager
from pathlib import Path

import pytest

import lab
from lab import smb
from smb2.relay import FAULT, LOG
from smbdirectctl import proc, transforms

FOLDER = Path(__file__).parent
PROTECTIONS = ("sign", "seal")
# Two requests, so that there is an earlier response to replay.
SMALL = "rsize=65536,wsize=65536,hard"
SIZE = 2 * 65536
MISMATCH = "does not match its tag"
# What the relay does to each READ response, and the cause that cifs has to give.
READ_FAULTS = {
    "data-bit": MISMATCH, "tag-bit": MISMATCH, "nonce-bit": MISMATCH, "replay": MISMATCH,
    "short-tag": "SignatureLength", "left-out": "leaves the transform out",
    "in-message": "has the data in it", "too-long": "DataRemaining",
    "unprotected": "wrong signature|not sealed", "renumber": "wrong signature",
}
# CMAC has no nonce, and only the key's owner can change the number of a sealed response.
IMPOSSIBLE = (("sign", "nonce-bit"), ("seal", "renumber"))


def records(client):
    return [proc.parse(line.encode()) for line in client.out(f"cat {transforms.FILE}").splitlines()]


def ctl(client, command):
    return json.loads(client.run(f"{client.build.tool} {command} --json", check=False).stdout)


def finding(client):
    (one,) = (one for one in ctl(client, "doctor")["findings"] if one["check"] == "transforms")
    return one["level"], one["summary"]


def inline(client):
    return smb.total(client, "sent_bytes") + smb.total(client, "recv_bytes")


@contextmanager
def served(kernel, driver="rxe", **options):
    with lab.pair(lab.build(lab.kernel(kernel)), driver=driver, **options) as (client, server):
        ksmbd = smb.Server(server, ["server multi channel support = yes"])
        yield client, server, ksmbd
        ksmbd.stop()
        client.assert_clean()
        server.assert_clean()


class Rig:
    """The relay runs in the client's guest, where RDMA's port is free."""

    def __init__(self, client, server, ksmbd):
        self.client, self.server, self.ksmbd = client, server, ksmbd
        nt_hash = base64.b64decode(server.out("cat /run/ksmbd.users").split(":")[1])[:16].hex()
        client.load("smbdirect_socket")
        server.run("echo Y >/sys/module/ksmbd/parameters/rdma_signing_over_tcp; "
                   f"head -c {SIZE} /dev/urandom >{server.shared}/data")
        self.sum = server.out(f"sha256sum <{server.shared}/data")
        (client.shared / "data").write_bytes((server.shared / "data").read_bytes())
        self.relay = client.start(f"PYTHONPATH={FOLDER} exec python3 -m smb2.relay "
                                  f"{client.address} {server.address} {nt_hash}")
        self.relay.expect("listening", 180)

    @contextmanager
    def relayed(self, protection, fault, options=SMALL):
        self.server.run(f"rm -f {smb.SHARE}/*; cp {self.server.shared}/data {smb.SHARE}/down")
        self.client.run(f"echo {fault} >{FAULT}; : >{LOG}")
        with smb.mounted(self.client, self.client.address, f"{protection},{options}"):
            yield
        assert not self.relay.stderr

    def read(self, flags=""):
        assert self.client.out(f"dd if={smb.MOUNT}/down bs=64k {flags} status=none | "
                               "sha256sum") == self.sum

    def write(self):
        self.client.run(f"dd if={self.client.shared}/data of={smb.MOUNT}/up bs=1M conv=fsync")
        assert self.server.out(f"sha256sum <{smb.SHARE}/up") == self.sum

    def logged(self, word):
        lines = self.client.out(f"cat {LOG}").splitlines()
        return [line for line in lines if line.startswith(word)]

    def assert_in_messages(self, cause):
        """The cause is on record, and nothing more is placed."""
        (record,) = records(self.client)
        assert (record["placed"], record["failed"]) == (0, 1)
        assert any(part in record["reason"] for part in cause.split("|")), record
        self.client.run(f": >{LOG}")
        self.read("iflag=direct")
        self.write()
        assert not self.logged(("READ", "WRITE"))
        assert smb.total(self.client, "regions_used") == 0


@pytest.fixture(scope="module", params=[
    pytest.param(kernel, marks=pytest.mark.xdist_group(f"transforms-{kernel}"))
    for kernel in ("checked", "lts")])
def rig(request):
    with served(request.param, kmemleak=True) as parts:
        made = Rig(*parts)
        yield made
        made.relay.stop()


@pytest.mark.parametrize("protection", PROTECTIONS)
def test_another_implementation_agrees_and_sees_no_nonce_twice(rig, protection):
    with rig.relayed(protection, ""):
        rig.read()
        rig.write()
        rig.write()
        assert [one["placed"] for one in records(rig.client)] == [1]
    assert len(rig.logged("READ")) >= 2 and len(rig.logged("WRITE")) == 4
    nonces = rig.logged("nonce")
    assert len(set(nonces)) == len(nonces) and bool(nonces) == (protection == "seal")


@pytest.mark.parametrize("protection, fault", [
    (protection, fault) for protection in PROTECTIONS for fault in READ_FAULTS
    if (protection, fault) not in IMPOSSIBLE])
def test_bad_read_is_refused_and_repeated_in_a_message(rig, protection, fault):
    before = smb.reconnects(rig.client) if "cifs" in rig.client.loaded() else 0
    with rig.relayed(protection, fault):
        rig.read("iflag=direct" if fault == "tag-bit" else "")
        # cifs itself hangs up on so long a response, unless it is sealed.
        hangs_up = (protection, fault) == ("sign", "in-message")
        rig.assert_in_messages("the connection ends" if hangs_up else READ_FAULTS[fault])
        assert (smb.reconnects(rig.client) > before) == hangs_up


@pytest.mark.parametrize("protection", PROTECTIONS)
def test_server_cannot_change_data_after_the_check(rig, protection):
    with rig.relayed(protection, "change-later", "rsize=262144,hard"):
        # The open file keeps its pages in the cache.
        reader = rig.client.start(
            "python3 -c 'import hashlib, mmap, sys; file = open(sys.argv[1]); "
            "pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ); pages[:]; "
            "print(\"read\", flush=True); input(); print(hashlib.sha256(pages).hexdigest())' "
            f"{smb.MOUNT}/down", interactive=True)
        reader.expect("read")
        rig.client.run(f": >{FAULT}")
        lab.wait_for(lambda: rig.logged(("ended", "changed")), "the relay's second Write")
        reader.write("\n")
        assert reader.wait().stdout.split()[1] == rig.sum.split()[0]
        assert rig.logged("changing") and not rig.logged("changed")


@pytest.mark.parametrize("protection", PROTECTIONS)
def test_refused_write_is_repeated_in_a_message(rig, protection):
    with rig.relayed(protection, "write-mismatch"):
        rig.write()
        nonces = rig.logged("nonce")
        assert len(set(nonces)) == len(nonces)
        rig.assert_in_messages("write's data " + MISMATCH)
        if protection == "seal":
            level, summary = finding(rig.client)
            assert level == "warn" and "in messages" in summary and MISMATCH in summary


def test_server_that_hangs_up_on_transforms_gets_messages(rig):
    with rig.relayed("seal", "hang-up"):
        rig.write()
        rig.assert_in_messages("the connection ends")


def test_cmac_signs_no_data_that_is_a_message(rig):
    with rig.relayed("sign", ""):
        rig.client.run(r"{ printf '\376SMB@'; head -c 65531 /dev/zero; } >/tmp/message; "
                       f"dd if=/tmp/message of={smb.MOUNT}/up bs=64k conv=fsync; "
                       f"cmp /tmp/message {smb.MOUNT}/up")
        assert not rig.logged("WRITE")


@pytest.mark.parametrize("protection", PROTECTIONS)
def test_both_channels_place_data(rig, protection):
    client, server = rig.client, rig.server
    with smb.mounted(client, server.address,
                     f"{protection},multichannel,max_channels=2,cache=none,{SMALL}") as mount:
        lab.wait_for(lambda: len(records(client)) == 2, "a second channel")
        client.run(f"head -c 1M /dev/urandom >/tmp/up; dd if=/tmp/up of={mount}/up bs=512k; "
                   f"dd if={mount}/up bs=512k | cmp - /tmp/up")
        assert server.out(f"sha256sum <{smb.SHARE}/up") == client.out("sha256sum </tmp/up")
        assert [one["placed"] for one in records(client)] == [1, 1]
        ends = [one for one in smb.connections(client) if one["role"] == "client"]
        assert len(ends) == 2
        assert all(int(one["readable_bytes"]) and int(one["writable_bytes"]) for one in ends)


@pytest.mark.xdist_group("transforms-fast")
class TestOnTheFastKernel:
    @pytest.fixture(scope="class")
    def site(self):
        with served("fast") as parts:
            yield parts

    @pytest.mark.parametrize("protection", PROTECTIONS)
    def test_a_megabyte_takes_one_message_each_way(self, site, protection):
        client, server, _ = site
        server.run(f"head -c 8M /dev/zero >{smb.SHARE}/file")
        with smb.mounted(client, server.address, f"{protection},cache=none") as mount:
            for way in (f"if={mount}/file of=/dev/null",
                        f"if=/dev/zero of={mount}/file conv=notrunc"):
                before = inline(client), smb.total(client, "sent_messages")
                client.run(f"dd {way} bs=1M count=8")
                # The rest opens and closes the file.
                assert smb.total(client, "sent_messages") - before[1] < 8 + 8
                assert inline(client) - before[0] < 8136
            (record,) = ctl(client, "status")["transforms"]
            assert record == {"share": f"\\\\{server.address}\\share", "peer": server.address,
                              "protection": protection, "placed": 1, "failed": 0, "reason": ""}

    @pytest.mark.parametrize("protection", PROTECTIONS)
    def test_reconnect_to_a_server_that_agrees_to_none_and_back(self, site, protection):
        client, server, ksmbd = site
        with smb.mounted(client, server.address, f"{protection},hard") as mount:
            for agrees in (False, True):
                ksmbd.stop()
                server.run(f"echo {int(agrees)} >/sys/module/ksmbd/parameters/rdma_transforms")
                ksmbd.start()
                lab.wait_for(lambda: not client.run(f"rm -f {mount}/up; touch {mount}/up",
                                                    check=False).returncode, "the reconnect")
                client.run("echo 3 >/proc/sys/vm/drop_caches")
                smb.copy_both_ways(client, server, mount)
                assert (inline(client) < smb.COPIED / 10) == agrees
                shown = " ".join(client.out(f"{client.build.tool} status").split())
                assert (f"{protection} direct" if agrees else "the server did not agree") in shown

    def test_tcp_mount_offers_nothing(self, site):
        client, server, _ = site
        client.load("cifs")
        path = client.shared / "tcp.pcap"
        tcpdump = client.start(f"exec tcpdump -i {client.netdev} -Z root -U -c 12 -w {path} "
                               "port 445")
        tcpdump.expect("listening on")
        client.run(f"mkdir -p /mnt/tcp; mount.cifs //{server.address}/share /mnt/tcp "
                   f"-o user={smb.USER},pass={smb.PASSWORD},seal")
        assert not records(client)
        client.run("umount /mnt/tcp")
        tcpdump.wait()
        kinds = lab.host.run("tshark", "-r", path, "-Tfields", "-esmb2.negotiate_context.type")
        assert "0x0002" in kinds and "0x0007" not in kinds
