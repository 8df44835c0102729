# SPDX-License-Identifier: GPL-2.0
"""Mounts over TCP and over RDMA between the same two guests, and what each keeps through a fault.

Each transport has an idle mount and a busy one, with a connection of its own. A rival on the
server's host, which no fault of the network touches, tries the locks and breaks the leases.
"""

import itertools
import json
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import lab
from lab import samba, smb

LOGIN = f"user={smb.USER},pass={smb.PASSWORD},hard,nosharesock"
RIVAL = "/mnt/rival"
PATIENCE = 150  # seconds; TCP's retransmissions can be two minutes apart after an outage
SUBNETS = ("192.0.2", "198.51.100")     # of each mount's first channel, and of its second
GOOD = {"lock during": "kept", "lock after": "kept", "lease": "broken", "progress": "goes on",
        "progress during": "goes on", "errors": [], "data": "right"}


@dataclass(frozen=True)
class Case:
    server: str
    fault: Callable     # of the site; a context manager
    seconds: int
    driver: str = "rxe"
    options: str = ""
    load: str = "2 100000 0.2"  # the holder's THREADS BLOCK PAUSE, on the busy mounts
    path_timeout: str = ""

    def __str__(self):
        return "-".join(filter(None, (
            self.server, self.driver, self.fault.__name__, f"{self.seconds}s", self.options,
            self.path_timeout and f"path_timeout={self.path_timeout}")))


def comes_true(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.5)
    return True


class Mount:
    def __init__(self, site, way, busy):
        self.client, self.server, self.busy = site.client, site.server, busy
        self.name = name = f"{way}-{'busy' if busy else 'idle'}"
        self.seen, self.serials = {}, itertools.count()
        options = [LOGIN, site.case.options, "rdma" * (way == "rdma"),
                   "multichannel,max_channels=2" * (site.case.fault is channel_cut)]
        self.server.run(f"cd {smb.SHARE}; printf old | tee {name}-locked >{name}-cached")
        self.client.run(f"mkdir /mnt/{name}; mount.cifs //{self.server.address}/share /mnt/{name} "
                        f"-o {','.join(filter(None, options))}")
        self.holder = self.client.start(
            f"exec python3 -I {Path(__file__).with_name('holder.py')} /mnt/{name}/{name} "
            f"{site.case.load if busy else '0 0 0'}", interactive=True)

    def ask(self, question):
        self.holder.write(f"{question}\n")
        return json.loads(self.holder.expect(rf"^{next(self.serials)} (.*)\n", PATIENCE)[1])

    def is_locked(self):
        """SMB's locks are mandatory. A read shows one, and cannot take it from its holder."""
        result = self.server.run(f"dd if={RIVAL}/{self.name}-locked iflag=direct", check=False)
        assert not result.returncode or "Permission denied" in result.stderr, result.stderr
        # ksmbd lets this read through, but has the lock on its own copy of the file.
        return bool(result.returncode) or not self.server.run(
            f'grep -q ":$(stat -c %i {smb.SHARE}/{self.name}-locked) " /proc/locks',
            check=False).returncode

    def goes_on(self):
        before = self.ask("rounds")
        return comes_true(
            lambda: all(now > then + 1 for now, then in zip(self.ask("rounds"), before)))

    def check_start(self):
        """The lock is on the server, and only a lease break can change what the holder reads."""
        assert self.ask("cached") == "old", self.name
        lab.wait_for(self.is_locked, f"the lock of {self.name}", 20)
        assert self.goes_on(), self.name
        self.server.run(f"printf odd 1<>{smb.SHARE}/{self.name}-cached")
        assert self.ask("cached") == "old"

    def break_lease(self):
        self.writer = self.server.start(f"printf new | dd of={RIVAL}/{self.name}-cached "
                                        "conv=notrunc oflag=direct")

    def look_back(self):
        self.seen["progress"] = "goes on" if self.goes_on() else "stuck"
        self.seen["lock after"] = "kept" if comes_true(self.is_locked) else "lost"
        self.writer.wait(PATIENCE)
        self.seen["lease"] = ("broken" if comes_true(lambda: self.ask("cached") == "new")
                              else "stale data")
        if self.seen["progress"] == "goes on":
            summary = self.ask("finish")
            self.seen["errors"] = summary["errors"]
            served = smb.checksums(self.server, smb.SHARE).items()
            self.seen["data"] = "right" if summary["checksums"].items() <= served else "wrong"


class Site:
    def __init__(self, case, client, server):
        self.case, self.client, self.server = case, client, server
        self.paths = ["vec0"]
        for guest in (client, server):
            if case.path_timeout:
                guest.load("smbdirect", path_timeout=case.path_timeout)
            guest.load("cifs")
        if case.fault is channel_cut:
            self.add_paths()
        if case.server == "ksmbd":
            smb.Server(server, ["smb2 leases = yes", "server multi channel support = yes"])
        else:
            samba.Server(server, [f'interfaces = "{SUBNETS[1]}.2/24;capability=RDMA,'
                                  'speed=10000000000"'] * (case.fault is channel_cut))
        server.run(f"mkdir {RIVAL}; mount.cifs //{server.address}/share {RIVAL} "
                   f"-o {LOGIN},nolease,nounix")
        self.mounts = [Mount(self, way, busy) for way in ("tcp", "rdma") for busy in (False, True)]

    def add_paths(self):
        """Give each host two ports on one switch. Faults then hit the second."""
        self.paths = ["eth1"]
        for number, guest in enumerate((self.client, self.server), 1):
            guest.delete_link()
            guest.run("ip address flush dev vec0; ip link add switch up arp off type bridge; "
                      "ip link set vec0 master switch; "
                      "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore; "
                      "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6")
            for path, subnet in enumerate(SUBNETS):
                guest.run(f"ip link add eth{path} mtu 4200 type veth peer name plug{path} mtu 4200;"
                          f"ip link set plug{path} up master switch; ip link set eth{path} up; "
                          f"ip address add {subnet}.{number}/24 dev eth{path}; "
                          f"rdma link add rdma{path} type {guest.driver} netdev eth{path}")

    def second_channels(self):
        """Count those that are up, over TCP and over RDMA."""
        tcp = self.client.out(f"ss -Htn state established dst {SUBNETS[1]}.2:445")
        return (len(tcp.splitlines()),
                sum(one["peer"].startswith(SUBNETS[1]) for one in smb.connections(self.client)))


@contextmanager
def outage(site):
    for guest, path in itertools.product((site.client, site.server), site.paths):
        guest.run(f"tc qdisc add dev {path} root netem loss 100%")
    yield
    for guest, path in itertools.product((site.client, site.server), site.paths):
        guest.run(f"tc qdisc delete dev {path} root")


@contextmanager
def channel_cut(site):
    lab.wait_for(lambda: site.second_channels() == (2, 2), "each mount's second channel")
    with outage(site):
        yield


@contextmanager
def client_frozen(site):
    with site.client.frozen():
        yield


@contextmanager
def server_frozen(site):
    with site.server.frozen():
        yield


@contextmanager
def short_memory(site):
    """Leave each guest 50 MiB. I/O has to go on meanwhile."""
    for guest in (site.client, site.server):
        available = int(guest.out("awk '/MemAvailable/ { print $2 }' /proc/meminfo")) >> 10
        guest.run(f"mkdir /mnt/ballast; mount -n -t tmpfs -o size=100% none /mnt/ballast; "
                  f"fallocate -l {available - 50}M /mnt/ballast/file")
    yield
    for mount in site.mounts:
        mount.seen["progress during"] = "goes on" if mount.goes_on() else "stuck"
    for guest in (site.client, site.server):
        guest.run("rm /mnt/ballast/file")


@contextmanager
def both_ways(site):
    """The load itself is the trial."""
    yield


def run(case):
    """Return what was seen on each mount, by its name."""
    with lab.pair(lab.build(lab.kernel("fast")), driver=case.driver) as guests:
        site = Site(case, *guests)
        for mount in site.mounts:
            mount.check_start()
        # A break makes the server wait for the client, so an idle mount gets its own afterwards.
        early = [mount for mount in site.mounts if case.fault is channel_cut
                 or mount.busy and case.fault is not server_frozen]
        with case.fault(site):
            for mount in early:
                mount.break_lease()
            time.sleep(case.seconds)
            for mount in site.mounts * (case.fault is not server_frozen):
                mount.seen["lock during"] = "kept" if mount.is_locked() else "lost"
        for mount in site.mounts:
            if mount not in early:
                mount.break_lease()
        for mount in site.mounts:
            mount.look_back()
        return {mount.name: mount.seen for mount in site.mounts}
