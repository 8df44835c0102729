# SPDX-License-Identifier: GPL-2.0
"""Mounts with default settings, on 7.3 and 6.12, while the network fails under them."""

import json
import time
from contextlib import contextmanager

import pytest

import lab
from lab import smb

DOCTOR = f"{lab.ROOT}/scripts/smbdirectctl/smbdirectctl doctor --json"
# The most that I/O may stall once there is a path, in seconds.
PATIENCE = {"rxe": 15, "siw": 30}
SUBNETS = ("192.0.2", "198.51.100")
WRITERS = "0123"
# Each thread prints its name for a block that reads back right, and X for one that does not.
LOAD = f"""
import os, sys, threading, time
def work(name, size):
    fd = os.open(f"{{sys.argv[1]}}/{{name}}", os.O_RDWR | os.O_CREAT | os.O_DIRECT)
    while True:
        time.sleep(0.05)
        data = os.urandom(size)
        try:
            os.pwrite(fd, data, 0)
            os.write(1, name.encode() if os.pread(fd, size, 0) == data else b"X")
        except OSError:
            pass
for name in "{WRITERS}":
    threading.Thread(target=work, args=(name, int(sys.argv[2]))).start()
"""


class Site:
    """Two hosts, each with two ports on one switch. Path N is on ethN, with its own subnet."""

    def __init__(self, client, server, driver):
        self.client, self.server, self.driver = client, server, driver
        for guest in (client, server):
            guest.run("ip address flush dev vec0; ip link add switch up arp off type bridge; "
                      "ip link set vec0 master switch; "
                      "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore")
            for path in (0, 1):
                guest.run(f"ip link add eth{path} mtu 4200 type veth peer name plug{path} mtu 4200;"
                          f"ip link set plug{path} up master switch; ip link set eth{path} up; "
                          f"ip address add {self.address(guest, path)}/24 dev eth{path}; "
                          f"rdma link add {driver}{path} type {driver} netdev eth{path}")
            guest.load("smbdirect")
            guest.baseline = guest.resources()
            guest.port = 5445 if driver == "siw" else 445
        self.ksmbd = smb.Server(server, ["server multi channel support = yes"])

    def address(self, guest, path=0):
        return f"{SUBNETS[path]}.{1 if guest is self.client else 2}"

    @contextmanager
    def mounted(self, options):
        with smb.mounted(self.client, self.address(self.server), options) as mount:
            yield mount
        self.await_quiet()

    def await_quiet(self):
        """A server that missed a client's leaving would keep it until the keepalive."""
        lab.wait_for(lambda: not smb.connections(self.client), "the client's connections to go")
        for line in smb.connections(self.server):
            self.server.run(f"echo {line['id']} >/proc/net/smbdirect/disconnect", check=False)
        lab.wait_for(lambda: not smb.connections(self.server), "the server's connections to go")

    @contextmanager
    def netem(self, fault, path=0):
        for guest in (self.client, self.server):
            guest.run(f"tc qdisc add dev eth{path} root netem limit 100000 {fault}")
        try:
            yield
        finally:
            for guest in (self.client, self.server):
                guest.run(f"tc qdisc delete dev eth{path} root")

    @contextmanager
    def loaded(self, options, size=3000):
        """Yield a function that waits until every thread has done more I/O."""
        def await_progress(timeout):
            seen = len(load.stdout)
            lab.wait_for(lambda: all(load.stdout[seen:].count(name) > 2 for name in WRITERS),
                         "every thread's I/O to go on", timeout)

        with self.mounted(options) as mount:
            load = self.client.start(f"exec python3 -I - {mount} {size}", input=LOAD)
            try:
                await_progress(60)
                yield await_progress
            finally:
                load.stop("KILL")
            assert "X" not in load.stdout

    def failures(self, guest):
        return guest.out("cat /proc/net/smbdirect/failures").splitlines()


SITES = [pytest.param((kernel, driver), id=f"{kernel}-{driver}",
                      marks=pytest.mark.xdist_group(f"network-{kernel}-{driver}"))
         for kernel in ("fast", "lts") for driver in PATIENCE]


@pytest.fixture(scope="module", params=SITES)
def site(request):
    kernel, driver = request.param
    with lab.pair(lab.build(lab.kernel(kernel)), driver=None) as guests:
        yield Site(*guests, driver)


@pytest.mark.parametrize("end", ["server", "client"])
def test_io_goes_on_when_an_address_comes_back(site, end):
    guest = getattr(site, end)
    address = f"{site.address(guest)}/24 dev eth0"
    with site.loaded("hard") as await_progress:
        guest.run(f"ip address delete {address}; sleep 4; ip address add {address}")
        await_progress(PATIENCE[site.driver])


def test_io_goes_on_when_one_channel_dies(site):
    def second_channels():
        return [line for line in smb.connections(site.client)
                if line["peer"].startswith(site.address(site.server, 1))
                and int(line["sent_messages"]) > 10]

    with site.loaded("hard,multichannel,max_channels=3") as await_progress:
        if site.client.kernel.name == "lts":
            # Built without DFS, as here, 6.12's cifs adds its channels only in a reconnect.
            site.ksmbd.stop()
            site.ksmbd.start()
        lab.wait_for(second_channels, "I/O on the second path")
        with site.netem("loss 100%", path=1):
            await_progress(PATIENCE[site.driver])
            lab.wait_for(lambda: not second_channels(), "the dead channel to go",
                         PATIENCE[site.driver])
        assert any("cause=packet-loss" in line for line in site.failures(site.client))
        lab.wait_for(second_channels, "I/O on the path that is back", 120)


def test_lost_packets_cost_no_connection(site):
    with site.loaded("hard", size=16384) as await_progress:
        before = smb.reconnects(site.client)
        with site.netem("loss 1%"):
            for _ in range(10):
                await_progress(60)
        assert smb.reconnects(site.client) == before
        assert smb.total(site.client, "registrations") > 200


@pytest.mark.parametrize("site", [one for one in SITES if one.id.startswith("fast")],
                         indirect=True)
def test_path_timeout_lets_a_busy_mount_outlast_an_outage(site):
    """The outage is longer than the default, and than rxe's usual retries."""
    def tune(value):
        for guest in (site.client, site.server):
            guest.run(f"echo {value} >/sys/module/smbdirect/parameters/path_timeout")

    tune(60)
    try:
        with site.loaded("hard") as await_progress:
            before = smb.reconnects(site.client)
            with site.netem("loss 100%"):
                time.sleep(14 if site.driver == "rxe" else 25)
            await_progress(60)
            assert smb.reconnects(site.client) == before
    finally:
        tune(0)


def test_unmounting_does_not_wait_for_a_server_that_has_gone(site):
    smb.mount(site.client, site.address(site.server), "soft")
    with site.netem("loss 100%"):
        site.client.run(f"umount {smb.MOUNT}", 30)
    site.await_quiet()


def test_wrong_mtu_is_named(site):
    """The switch's port takes less than the two ends think, and says nothing."""
    def new_failures():
        return [(guest, line) for guest, lines in known.items() for line in site.failures(guest)
                if line not in lines and "cause=packet-loss" in line]

    known = {guest: site.failures(guest) for guest in (site.client, site.server)}
    with site.mounted("hard") as mount:
        site.server.run("ip link set plug0 mtu 1500")
        try:
            copy = site.client.start(f"dd if=/dev/zero of={mount}/large bs=1M count=1 oflag=direct")
            guest, failure = lab.wait_for(new_failures, "the connection to fail",
                                          PATIENCE[site.driver])[0]
            assert "MTU and flow control" in failure
            findings = json.loads(guest.run(DOCTOR, check=False).stdout)["findings"]
            assert any("MTU" in finding["advice"] and "flow control" in finding["advice"]
                       for finding in findings if finding["level"] in ("warn", "fail"))
        finally:
            site.server.run("ip link set plug0 mtu 4200")
        copy.wait()


def test_the_network_left_nothing_behind(site):
    site.ksmbd.stop()
    site.client.assert_clean()
    site.server.assert_clean()
