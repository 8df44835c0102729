# SPDX-License-Identifier: GPL-2.0
"""Linux 7.3's cifs mounts its ksmbd, between two guests.

A guest has our whole set ("ours"), our module under the kernel's unmodified cifs and ksmbd
("stock"), or nothing of ours ("mainline").
"""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

import lab
from lab import smb, soak

SIZES = (0, 1, 1339, 4095, 4097, 132097, 9_437_201)
DRIVERS = ("rxe", "siw")
OPTIONS = ("cache=strict", "cache=none", "vers=3.0", "sign")
PAIRINGS = (("ours", "ours"), ("stock", "stock"), ("ours", "mainline"), ("mainline", "ours"))


@dataclass
class Site:
    client: lab.Guest
    server: lab.Guest
    daemon: object
    ours: list
    transforms: tuple = ()  # the options under which protected data is placed

    @contextmanager
    def mounted(self, options):
        self.server.run(f"rm -rf {smb.SHARE}/*")
        with smb.mounted(self.client, self.server.address, options) as mount:
            yield mount
        for guest in self.ours:
            lab.wait_for(lambda: not smb.connections(guest), "the connection to close")

    def assert_clean(self):
        self.daemon.stop()
        for guest in (self.client, self.server):
            assert "smbdirect" in guest.loaded()
            guest.assert_clean()


@contextmanager
def site_of(client_module, server_module, driver, kernel="fast"):
    kernel = lab.kernel(kernel)
    builds = {"ours": lab.build(kernel), "stock": lab.build(kernel, stock=True),
              "mainline": lab.mainline(kernel)}
    with lab.pair(builds[client_module], builds[server_module], driver) as guests:
        client, server = guests
        ksmbd = smb.Server(server)
        client.load("cifs")
        ours = []
        for guest, module in zip(guests, (client_module, server_module)):
            out_of_tree = "O" in guest.out("cat /sys/module/smbdirect/taint")
            has_status = "smbdirect" in guest.out("ls /proc/net").split()
            assert out_of_tree == has_status == (module != "mainline")
            consumer = "cifs" if guest is client else "ksmbd"
            assert ("O" in guest.out(f"cat /sys/module/{consumer}/taint")) == (module == "ours")
            ours += [guest] * out_of_tree
        transforms = ("seal", "sign") if server_module == "ours" else ("seal",)
        yield Site(client, server, ksmbd, ours, transforms * (client_module == "ours"))


def make_files(guest, folder, sizes):
    guest.run(f"rm -rf {folder}; mkdir {folder}; for size in {' '.join(map(str, sizes))}; do "
              f"head -c $size /dev/urandom >{folder}/$size; done")
    sums = smb.checksums(guest, folder)
    assert len(sums) == len(sizes)
    return sums


def copy(guest, source, target):
    guest.run(f"rm -rf {target}; mkdir {target}; cd {source}; for file in *; do "
              f"dd if=$file of={target}/$file bs=16M conv=fsync status=none; done", 300)


def exchange_files(site, options, sizes=SIZES):
    """Send files each way, and check how they travelled. The two sets differ: no cache helps."""
    client, server = site.client, site.server
    with site.mounted(options) as mount:
        before = smb.reconnects(client)
        sent = make_files(client, "/tmp/up", sizes)
        copy(client, "/tmp/up", f"{mount}/up")
        assert smb.checksums(server, f"{smb.SHARE}/up") == sent

        offered = make_files(server, f"{smb.SHARE}/down", sizes)
        copy(client, f"{mount}/down", "/tmp/down")
        assert smb.checksums(client, "/tmp/down") == offered

        assert smb.reconnects(client) == before
        assert not client.out("ss -Htn dport = 445"), "SMB went over plain TCP"
        protected = options.startswith(("sign", "seal"))
        for guest in site.ours:
            (connection,) = smb.connections(guest)
            assert connection["device"] == guest.device
            inline = [int(connection[key]) for key in ("sent_bytes", "recv_bytes")]
            placed = [int(connection[key]) for key in (
                ("readable_bytes", "writable_bytes") if guest is client
                else ("rdma_read_bytes", "rdma_write_bytes"))]
            if protected and not options.startswith(site.transforms):
                assert min(inline) >= sum(sizes) and placed == [0, 0]
            elif protected:
                least = smb.SMALLEST_TRANSFORM
                assert min(placed) >= sum(size - size % least for size in sizes) - least
                assert max(inline) < 200_000
            else:
                # cifs sends a file's tail in a message if it is shorter than a page.
                assert min(placed) >= sum(size - size % 4096 for size in sizes)
                assert max(inline) < 200_000


def sites(pairings):
    return [pytest.param((*pairing, driver), id=f"{'-to-'.join(pairing)}-{driver}",
                         marks=pytest.mark.xdist_group(f"mount-{'-'.join(pairing)}-{driver}"))
            for pairing in pairings for driver in DRIVERS]


class TestPairings:
    @pytest.fixture(scope="class", params=sites(PAIRINGS))
    def site(self, request):
        with site_of(*request.param) as site:
            yield site

    @pytest.mark.parametrize("options", OPTIONS)
    def test_files_arrive_intact(self, site, options):
        exchange_files(site, options)

    def test_seal_with_default_sizes(self, site):
        if site.client in site.ours:
            exchange_files(site, "seal")
        else:
            # Mainline's client reads more at once than it lets a server send.
            exchange_files(site, "seal", sizes=(1339, 132097))

    def test_unloading_leaves_nothing(self, site):
        with site.mounted("") as mount:
            site.client.run(f"head -c 1M /dev/zero >{mount}/file")
            for guest in (site.client, site.server):
                assert guest.resources()["qp"] == guest.baseline["qp"] + 1
        site.assert_clean()


class TestOursWithOurs:
    @pytest.fixture(scope="class", params=sites(PAIRINGS[:1]))
    def site(self, request):
        with site_of(*request.param) as site:
            yield site

    @pytest.mark.parametrize("options", ["cache=strict", "sign"])
    def test_direct_io_with_unaligned_and_gapped_buffers(self, site, options):
        script = Path(__file__).with_name("mount_vectored_io.py")
        with site.mounted(options) as mount:
            before = smb.reconnects(site.client)
            lines = site.client.out(f"python3 -I {script} {mount}", 300).splitlines()
            assert lines and smb.checksums(site.server, smb.SHARE) == dict(map(str.split, lines))
            assert smb.reconnects(site.client) == before

    def test_server_restarts_under_io(self, site):
        with site.mounted("hard") as mount:
            before = smb.reconnects(site.client)
            traffic = soak.Traffic(site.client, site.server, mount, "hard")
            for failed_attempts in (0, 1):
                traffic.await_progress()
                site.daemon.stop()
                refusals = site.client.out("cat /proc/net/smbdirect/failures")
                if failed_attempts:
                    lab.wait_for(lambda: site.client.out("cat /proc/net/smbdirect/failures")
                                 != refusals, "a reconnect to fail")
                site.daemon.start()
            traffic.await_progress()
            traffic.finish()
            assert smb.reconnects(site.client) >= before + 2


def test_mainline_cannot_seal_a_large_write():
    """The manual says so. If this fails, mainline has been mended and the manual is stale."""
    with site_of("mainline", "mainline", "rxe") as site:
        smb.mount(site.client, site.server.address, "seal")
        write = f"dd if=/dev/zero of={smb.MOUNT}/file count=1 oflag=direct bs="
        site.client.run(write + "4k")
        assert site.client.run(write + "1M", check=False).returncode


def test_mount_on_the_checked_kernel():
    with site_of("ours", "ours", "rxe", "checked") as site:
        for options in ("cache=strict", "seal"):
            exchange_files(site, options, sizes=(1339, 600_001))
        site.assert_clean()
