# SPDX-License-Identifier: GPL-2.0
"""Linux 6.12's cifs and ksmbd, rebuilt with the glue in smbdirect/consumers."""

import re
import shutil
from contextlib import contextmanager

import pytest

import lab
import lint
from lab import consumers, host, smb

pytestmark = pytest.mark.xdist_group("lts")

GLUE = ("client/smbdirect", "server/transport_rdma")
# Two buffers with a gap inside a page, which one descriptor cannot cover.
GAPPED_IO = """
import mmap, os, sys
data = os.urandom(30000)
memory = memoryview(mmap.mmap(-1, 65536))
parts = [memory[100:10100], memory[20001:40001]]
parts[0][:], parts[1][:] = data[:10000], data[10000:]
fd = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT | os.O_DIRECT)
assert os.pwritev(fd, parts, 0) == len(data)
assert open(sys.argv[2], "rb").read() == data
memory[:] = bytes(65536)
assert os.preadv(fd, parts, 0) == len(data)
assert b"".join(parts) == data
"""


@pytest.fixture(scope="module")
def ours():
    return lab.build(lab.kernel("lts"))


@pytest.fixture(scope="module")
def shared_guest(ours):
    with lab.Guest(ours) as guest:
        yield guest
        guest.assert_clean()


@contextmanager
def serving(guest, *settings):
    server = smb.Server(guest, settings)
    try:
        yield server
    finally:
        server.stop()


@pytest.fixture
def guest(shared_guest):
    """A guest whose last connection has gone."""
    shared_guest.load("cifs")
    lab.wait_for(lambda: not smb.connections(shared_guest), "the last test's connections to go")
    return shared_guest


@pytest.mark.parametrize("driver", ["rxe", "siw"])
@pytest.mark.parametrize("other", ["mainline-7.3", "built-in-6.12", "ours-7.3"])
def test_lts_client_and_server_interoperate(ours, other, driver):
    kernel = lab.kernel("lts" if other == "built-in-6.12" else "fast")
    both_ours = other == "ours-7.3"
    build = lab.build(kernel) if both_ours else lab.mainline(kernel)
    with lab.pair(ours, build, driver) as (lts, peer):
        for client, server in ((lts, peer), (peer, lts)):
            with serving(server):
                # The kernel's own clients cannot carry a sealed mount, nor can 6.12's server.
                seals = both_ours or (client is lts and other == "mainline-7.3")
                for way in ("", "sign", "seal") if seals else ("", "sign"):
                    with smb.mounted(client, server.address, way) as path:
                        smb.copy_both_ways(client, server, path)
                        # Of the kernel's own, only 7.3's ksmbd has a transform: encryption.
                        placed = both_ours or way != "sign"
                        counters = (("sent_bytes", "recv_bytes") if not placed else
                                    ("readable_bytes", "writable_bytes") if client is lts else
                                    ("rdma_read_bytes", "rdma_write_bytes"))
                        tail = smb.SMALLEST_TRANSFORM if way and placed else 4096
                        assert all(smb.total(lts, name) >= smb.COPIED - tail for name in counters)
                    lab.wait_for(lambda: not smb.connections(lts), "the connection to go")
        assert peer.run("test -e /proc/net/smbdirect", check=False).returncode == (not both_ours)
        lts.assert_clean()


def test_lts_consumers_name_our_version(ours):
    version = host.run("modinfo", "-F", "version", ours.module("smbdirect"))
    for name in ("cifs", "ksmbd"):
        assert host.run("modinfo", "-F", "smbdirect", ours.module(name)) == version != ""
        assert not host.run("modinfo", "-F", "smbdirect", lab.mainline(ours.kernel).module(name))


@pytest.mark.parametrize("file, name, complaint, built", [
    ("server/connection.h", "rdma_write", "left out ksmbd: .*no member named .rdma_write.", "cifs"),
    ("client/connect.c", "smbd_conn", "left out cifs: the edit cifs-connection does not", "ksmbd"),
], ids=["glue", "edit"])
def test_lts_source_that_does_not_fit_costs_one_module(ours, tmp_path, file, name, complaint,
                                                       built):
    source, out = tmp_path / "linux", tmp_path / "out"
    for part in ("fs/smb", "fs/nls"):
        shutil.copytree(ours.kernel.source / part, source / part)
    for part in ("include", "scripts"):
        (source / part).symlink_to(ours.kernel.source / part)
    changed = source / "fs/smb" / file
    changed.write_text(re.sub(rf"\b{name}\b", "renamed", changed.read_text()))
    # The rest is slow to compile, so the modules have symbols that nothing defines.
    for folder, module, part in (("client", "cifs", ""), ("server", "ksmbd", "transport_rdma.o")):
        (source / f"fs/smb/{folder}/Makefile").write_text(f"obj-m := {module}.o\n"
                                                          f"{module}-y := {part} licence.o\n")
        (source / f"fs/smb/{folder}/licence.c").write_text(
            '#include <linux/module.h>\nMODULE_LICENSE("GPL");\n')
    host.run(ours.root / "scripts/package/build-consumers", ours.kernel.path, source, ours.root,
             out, "ARCH=um", "KBUILD_MODPOST_WARN=1")
    assert re.search(complaint, (out / "edits.log").read_text())
    assert [path.stem for path in tmp_path.rglob("*.ko")] == [built]
    assert (out / "modules.list").read_text().endswith(f"/{built}.ko\n")


def test_lts_glue_passes_sparse_and_has_no_warning(ours):
    out = consumers.folder(ours.kernel)
    settings = lint.SPARSE | {"SMBDIRECT_ROOT": ours.root}
    settings |= {f"CFLAGS_{name.split('/')[1]}.o": "-Wextra -Wno-unused-parameter "
                 "-Wno-sign-compare -Wno-type-limits -Wunused-but-set-variable" for name in GLUE}
    with host.locked(out):
        consumers.compile_against(ours.kernel, ours.root)
        for name in GLUE:
            (out / f"fs/smb/{name}.o").unlink()
        output = consumers.compile_against(ours.kernel, ours.root,
                                           *(f"{k}={v}" for k, v in settings.items()))
    for name in GLUE:
        assert re.search(rf"CHECK .*{name}\.c", output)
    assert not re.search(r"(?i)(?<![\w-])(warning|error):", output)


@pytest.mark.parametrize("options", ["seal", "vers=3.0", "cache=none"])
def test_lts_mount(guest, options):
    with serving(guest), smb.mounted(guest, guest.address, options) as path:
        smb.copy_both_ways(guest, guest, path)
        assert smb.total(guest, "regions_used") == 0
        assert re.search(r"^SMBDirect .*status: connected$",
                         guest.out("cat /proc/fs/cifs/DebugData"), re.MULTILINE)


def test_lts_direct_io_with_gaps(guest):
    with serving(guest), smb.mounted(guest, guest.address) as path:
        guest.run(f"python3 - {path}/gaps {smb.SHARE}/gaps", input=GAPPED_IO)
        assert smb.total(guest, "rdma_read_bytes") == smb.total(guest, "rdma_write_bytes") == 30000


def test_lts_serves_both_fabrics_and_families_at_once(ours):
    with lab.Guest(ours) as guest, serving(guest):
        guest.run("ip link add second up type dummy; ip address add 198.51.100.1/24 dev second; "
                  "ip address add 2001:db8:1::1/64 dev second nodad; "
                  "rdma link add siw0 type siw netdev second")
        addresses = (guest.address, guest.address6, "198.51.100.1", "2001:db8:1::1")
        for number, address in enumerate(addresses):
            smb.mount(guest, address, where=f"/mnt/{number}")
            smb.copy_both_ways(guest, guest, f"/mnt/{number}")
        assert {(each["local"], each["fabric"]) for each in smb.connections(guest)
                if each["role"] == "server"} == {
            ("192.0.2.1:445", "ib"), ("[2001:db8::1]:445", "ib"),
            ("198.51.100.1:5445", "iwarp"), ("[2001:db8:1::1]:5445", "iwarp")}
        guest.run("umount /mnt/[0-3]")


def test_lts_client_finds_roce_on_the_port_of_iwarp(ours):
    """That is where 6.12's own ksmbd listens once it has any iWARP device."""
    with lab.pair(ours, lab.mainline(ours.kernel)) as (client, server):
        server.run("ip link add second up type dummy; rdma link add siw0 type siw netdev second")
        server.port = 5445
        with serving(server), smb.mounted(client, server.address) as path:
            smb.copy_both_ways(client, server, path)
            (connection,) = smb.connections(client)
            assert (connection["peer"], connection["fabric"]) == (f"{server.address}:5445", "ib")


def test_lts_hard_mount_writes_through_a_server_restart(guest):
    with serving(guest) as server, smb.mounted(guest, guest.address, "hard") as path:
        guest.run(f"head -c {4 * smb.COPIED} /dev/urandom >/tmp/data")
        copy = guest.start(f"while [ ! -e /tmp/enough ]; do dd if=/tmp/data of={path}/big bs=1M "
                           "conv=fsync,notrunc 2>/dev/null || :; done")
        lab.wait_for(lambda: smb.total(guest, "rdma_read_bytes"), "the copy to start")
        server.stop()
        assert "SMBDirect" in guest.out("cat /proc/fs/cifs/DebugData")
        server.start()
        guest.run("touch /tmp/enough")
        copy.wait(300)
        guest.run(f"rm {path}/big", 300)
        smb.copy_both_ways(guest, guest, path)
        assert smb.total(guest, "regions_used") == 0
