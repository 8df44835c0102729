# SPDX-License-Identifier: GPL-2.0
"""Our cifs places signed and sealed data, and uses none that fails its check."""

import base64
import json
import os
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

import lab
from lab import smb
from smb2.relay import FAULT, LOG
from smbdirectctl import proc, transforms

FOLDER = Path(__file__).parent
PROTECTIONS = ("sign", "seal")
# make test-transforms sets this, and adds the slow repeats.
SLOW = bool(os.environ.get("SMBDIRECT_SLOW"))
KERNELS = [pytest.param(kernel, marks=pytest.mark.xdist_group(f"transforms-{kernel}"))
           for kernel in ("lts", "checked")]
checked_if_slow = pytest.mark.parametrize("rig", KERNELS[:1 + SLOW], indirect=True)
# Two requests, so that there is an earlier response to replay.
SMALL = "rsize=65536,wsize=65536,hard"
SIZE = 2 * 65536
MISMATCH = "does not match its tag"
# What the relay does to each READ response, and the cause that cifs has to give.
READ_FAULTS = {
    "data-bit": MISMATCH, "tag-bit": MISMATCH, "nonce-bit": MISMATCH, "replay": MISMATCH,
    "short-tag": "SignatureLength", "left-out": "leaves the transform out",
    "in-message": "has the data in it", "too-long": "DataRemaining",
    "unprotected": "wrong signature", "renumber": "wrong signature",
}
# CMAC has no nonce, and only the key's owner can change the number of a sealed response.
# The other two end the connection, and have tests of their own.
LEFT_OUT = (("sign", "nonce-bit"), ("seal", "renumber"), ("seal", "unprotected"),
            ("sign", "in-message"))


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
        server.run(f"head -c {SIZE} /dev/urandom >{server.shared}/data")
        self.sum = server.out(f"sha256sum <{server.shared}/data")
        (client.shared / "data").write_bytes((server.shared / "data").read_bytes())
        self.relay = client.start(f"PYTHONPATH={FOLDER} exec python3 -m smb2.relay "
                                  f"{client.address} {server.address} {nt_hash}")
        self.relay.expect("listening", 180)

    @contextmanager
    def relayed(self, protection, fault, options=SMALL):
        self.server.run(f"rm -f {smb.SHARE}/*; cp {self.server.shared}/data {smb.SHARE}/down")
        self.set_fault(fault)
        with smb.mounted(self.client, self.client.address, f"{protection},{options}"):
            yield
        assert not self.relay.stderr

    def set_fault(self, fault):
        self.client.run(f"echo {fault} >{FAULT}; : >{LOG}")

    def read(self, flags="iflag=direct"):
        assert self.client.out(f"dd if={smb.MOUNT}/down bs=64k {flags} status=none | "
                               "sha256sum") == self.sum

    def write(self, flags=""):
        self.client.run(f"dd if={self.client.shared}/data of={smb.MOUNT}/up bs=1M conv=fsync "
                        + flags)
        assert self.server.out(f"sha256sum <{smb.SHARE}/up") == self.sum

    def logged(self, word):
        lines = self.client.out(f"cat {LOG}").splitlines()
        return [line for line in lines if line.startswith(word)]

    def assert_repeated(self, cause):
        """The cause is on record, and the channel still places data."""
        (record,) = records(self.client)
        assert (record["placed"], record["failed"]) == (1, 0) and cause in record["reason"], record

    def assert_in_messages(self, cause):
        """The cause is on record, and nothing more is placed."""
        (record,) = records(self.client)
        assert (record["placed"], record["failed"]) == (0, 1) and cause in record["reason"], record
        self.set_fault("")
        self.read()
        self.write()
        assert not self.logged(("READ", "WRITE"))
        assert smb.total(self.client, "regions_used") == 0


@pytest.fixture(scope="module", params=KERNELS)
def rig(request):
    with served(request.param, kmemleak=True) as parts:
        made = Rig(*parts)
        yield made
        made.relay.stop()


@pytest.mark.parametrize("protection", PROTECTIONS)
def test_another_implementation_agrees_and_sees_no_nonce_twice(rig, protection):
    with rig.relayed(protection, ""):
        rig.read("")
        rig.write()
        rig.write()
        assert [(one["placed"], one["reason"]) for one in records(rig.client)] == [(1, "")]
    assert len(rig.logged("READ")) >= 2 and len(rig.logged("WRITE")) == 4
    nonces = rig.logged("nonce")
    assert len(set(nonces)) == len(nonces) and bool(nonces) == (protection == "seal")


@checked_if_slow
@pytest.mark.parametrize("protection, fault", [
    (protection, fault) for protection in PROTECTIONS for fault in READ_FAULTS
    if (protection, fault) not in LEFT_OUT])
def test_bad_read_is_refused_and_repeated_in_a_message(rig, protection, fault):
    with rig.relayed(protection, fault):
        before = smb.reconnects(rig.client)
        rig.read("iflag=direct" if fault == "tag-bit" else "")
        rig.assert_repeated(READ_FAULTS[fault])
        assert smb.reconnects(rig.client) == before


@pytest.mark.parametrize("fault, size", [
    ("clear-data", "64k"), ("clear-end", "64k"), ("clear-written", "64k"),
    ("clear-data", "16k"), ("clear-written", "16k")])
def test_sealed_request_takes_no_response_in_the_clear(rig, fault, size):
    with rig.relayed("seal", fault):
        if fault == "clear-written":
            rig.write(f"oflag=direct bs={size}")
        else:
            rig.read(f"iflag=direct bs={size}")
        assert rig.logged("forged")


@checked_if_slow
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
        rig.assert_repeated("write's data " + MISMATCH)


@pytest.mark.parametrize("protection, fault",
                         [("seal", "data-bit"), ("sign", "write-mismatch")][:1 + SLOW])
def test_only_eight_failures_in_a_row_end_placement(rig, protection, fault):
    two_requests = rig.read if fault == "data-bit" else rig.write
    with rig.relayed(protection, fault):
        two_requests()
        rig.set_fault("")
        two_requests()
        rig.set_fault(fault)
        for _ in range(4):
            rig.assert_repeated(MISMATCH)
            two_requests()
        rig.assert_in_messages(MISMATCH)
        if protection == "seal":
            level, summary = finding(rig.client)
            assert level == "warn" and "in messages" in summary and MISMATCH in summary


# cifs itself hangs up on a response as long as "in-message", unless it is sealed.
@checked_if_slow
@pytest.mark.parametrize("protection, fault",
                         [("seal", "hang-up"), ("sign", "in-message")][:1 + SLOW])
def test_connections_that_keep_ending_get_messages(rig, protection, fault):
    two_requests = partial(rig.write, "oflag=direct bs=64k") if fault == "hang-up" else rig.read
    with rig.relayed(protection, ""):
        # What worked on an earlier connection says nothing about the next server.
        two_requests()
        rig.set_fault(fault)
        two_requests()
        two_requests()
        rig.assert_in_messages("the connection ends")


@checked_if_slow
def test_cmac_signs_no_data_that_is_a_message(rig):
    with rig.relayed("sign", ""):
        rig.client.run(r"{ printf '\376SMB@'; head -c 65531 /dev/zero; } >/tmp/message; "
                       f"dd if=/tmp/message of={smb.MOUNT}/up bs=64k conv=fsync; "
                       f"cmp /tmp/message {smb.MOUNT}/up")
        assert not rig.logged("WRITE")


def test_file_that_looks_like_messages_does_not_end_placement(rig):
    """Only the third of its twelve pieces can be placed."""
    rig.server.run(r"for n in $(seq 12); do printf '\0\0\0\0'$([ $n = 3 ] || echo @) | "
                   f"dd bs=64k conv=sync; done >{smb.SHARE}/odd")
    with smb.mounted(rig.client, rig.server.address, f"sign,{SMALL}") as mount:
        assert (rig.client.out(f"dd if={mount}/odd bs=64k iflag=direct | sha256sum")
                == rig.server.out(f"sha256sum <{smb.SHARE}/odd"))
        rig.assert_repeated("CMAC")


@pytest.mark.parametrize("protection", PROTECTIONS)
def test_both_channels_place_data(rig, protection):
    client, server = rig.client, rig.server
    with smb.mounted(client, server.address,
                     f"{protection},multichannel,max_channels=2,cache=none,{SMALL}") as mount:
        # Built without DFS, as here, 6.12's cifs adds its channels only in a reconnect.
        if client.kernel.name == "lts":
            for one in smb.connections(client):
                client.run(f"echo {one['id']} >/proc/net/smbdirect/disconnect")
            lab.wait_for(lambda: not client.run(f"touch {mount}/up", check=False).returncode,
                         "the reconnect")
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

    @pytest.mark.parametrize("protection", PROTECTIONS[:1 + SLOW])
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
