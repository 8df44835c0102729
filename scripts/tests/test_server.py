# SPDX-License-Identifier: GPL-2.0
"""The ksmbd that we build, on 7.3 and 6.12, does over RDMA what it does over TCP."""

import itertools
import re
from contextlib import contextmanager

import pytest

import lab
from lab import host, smb

MULTICHANNEL = "server multi channel support = yes"
NEIGHBOUR = "203.0.113.7"
PLACES = (f"/mnt/{number}" for number in itertools.count())


@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=pytest.mark.xdist_group(f"server-{name}"))
    for name in ("fast", "lts")])
def guest(request):
    with lab.Guest(lab.build(lab.kernel(request.param), "scripts/tests/ip_limit")) as guest:
        guest.run(f"ip address add {NEIGHBOUR}/24 dev {guest.netdev}")
        guest.load("cifs")
        yield guest
        guest.assert_clean()


@contextmanager
def serving(guest, *settings):
    server = smb.Server(guest, settings)
    try:
        yield server
    finally:
        unmount(guest)
        server.stop()
        # It keeps its limits from one start to the next.
        guest.unload("ksmbd")


def admitted(guest, way, address=None, options=""):
    """Mount on a new connection, over "rdma" or "tcp", and tell whether that worked."""
    place = next(PLACES)
    options = f"nosharesock,user={smb.USER},pass={smb.PASSWORD},{options}"
    return not guest.run(f"mkdir {place}; mount.cifs //{address or guest.address}/share {place} "
                         f"-o {'rdma,' if way == 'rdma' else ''}{options}", check=False).returncode


def unmount(guest):
    guest.run("umount -a -t cifs")
    lab.wait_for(lambda: not re.search(r"^ksmbd:", guest.out("ps -eo comm="), re.MULTILINE),
                 "ksmbd to let its clients go")


@contextmanager
def refusal(guest, setting):
    """Go by the record: cifs tries again so fast that the log's rate limit can hide a refusal."""
    def recorded():
        return {line for line in guest.out("cat /proc/net/smbdirect/failures").splitlines()
                if f"ksmbd refused it, by its setting '{setting}'" in line}

    before = recorded()
    yield
    lab.wait_for(lambda: recorded() - before, "the refusal to be recorded")
    assert "aborted: ksmbd refused it" in guest.log()


def test_rdma_is_served_only_on_the_listed_interfaces(guest):
    guest.run("ip link add second up type dummy; ip address add 198.51.100.1/24 dev second; "
              "ip address add 2001:db8:1::1/64 dev second nodad; "
              "ip address add fe80::1/64 dev second nodad; "
              f"ip address add fe80::1/64 dev {guest.netdev} nodad; "
              "rdma link add siw0 type siw netdev second")
    addresses = {guest.netdev: (guest.address, guest.address6, f"fe80::1%{guest.netdev}"),
                 "second": ("198.51.100.1", "2001:db8:1::1")}
    try:
        for listed, other in itertools.permutations(addresses):
            with serving(guest, "bind interfaces only = yes", f"interfaces = {listed}"):
                assert all(admitted(guest, "rdma", address) for address in addresses[listed])
                with refusal(guest, "interfaces"):
                    assert not any(admitted(guest, "rdma", one) for one in addresses[other])
    finally:
        guest.run("rdma link delete siw0; ip link delete second")


@pytest.mark.parametrize("settings", [(), ("bind interfaces only = yes", "interfaces = second")],
                         ids=["all", "listed"])
def test_rdma_follows_tcp_when_interfaces_are_renamed(guest, settings):
    """With a list, the interface that takes over the name is not the one that is served."""
    def ways(address):
        return {way for way in ("rdma", "tcp") if admitted(guest, way, address)}

    guest.run("ip link add second up type dummy; ip address add 198.51.100.1/24 dev second; "
              "rdma link add siw0 type siw netdev second")
    try:
        with serving(guest, MULTICHANNEL, *settings):
            guest.run("ip link set second name storage")
            assert ways("198.51.100.1") == {"rdma", "tcp"}
            assert admitted(guest, "rdma", "198.51.100.1", "multichannel")
            assert "IPv4: 198.51.100.1" in guest.out("cat /proc/fs/cifs/DebugData")
            guest.run(f"ip link set {guest.netdev} name second")
            try:
                if settings:
                    assert not admitted(guest, "rdma")
                else:
                    assert ways(guest.address) == {"rdma", "tcp"}
            finally:
                guest.run(f"ip link set second name {guest.netdev}")
    finally:
        guest.run("rdma link delete siw0; ip link delete storage")


def test_rdma_and_tcp_share_max_connections(guest):
    with serving(guest, "max connections = 1"):
        assert admitted(guest, "rdma")
        with refusal(guest, "max connections"):
            assert not admitted(guest, "rdma")
        assert not admitted(guest, "tcp")
        unmount(guest)
        assert admitted(guest, "tcp")
        assert not admitted(guest, "rdma")
        unmount(guest)
        assert admitted(guest, "rdma")


def test_one_address_leaves_room_under_max_connections(guest):
    with serving(guest, "max connections = 5"):
        assert all(admitted(guest, "rdma") for _ in range(4))
        with refusal(guest, "max connections"):
            assert not admitted(guest, "rdma")
        assert admitted(guest, "rdma", NEIGHBOUR)


def test_rdma_and_tcp_share_max_ip_connections(guest):
    symbols = host.run("nm", guest.build.module("ksmbd"))
    offset = int(re.search(r"^(\w+) B server_conf$", symbols, re.MULTILINE)[1], 16)
    with serving(guest):
        start = int(guest.out("cat /sys/module/ksmbd/sections/.bss"), 16)
        guest.load("ip_limit", conf=start + offset, limit=2)
        guest.unload("ip_limit")
        assert admitted(guest, "rdma") and admitted(guest, "tcp")
        with refusal(guest, "max ip connections"):
            assert not admitted(guest, "rdma")
        assert not admitted(guest, "tcp")
        assert admitted(guest, "rdma", NEIGHBOUR)
        assert admitted(guest, "rdma", guest.address6)


def test_hosts_allow_sees_the_address_of_an_rdma_client(guest):
    with serving(guest, "[share]", "hosts allow = 192.0.2.9") as server:
        # The daemon names a host that it turns away only when it is verbose.
        command = server.daemon.command.replace("ksmbd.mountd", "stdbuf -oL ksmbd.mountd -v")
        server.stop()
        server.daemon = guest.start(command)
        lab.wait_for(lambda: ":445" in guest.out("cat /proc/net/smbdirect/listeners"), "ksmbd")
        assert not admitted(guest, "rdma", NEIGHBOUR)
        assert server.daemon.expect(r"Host denied: (\S*)")[1] == NEIGHBOUR


def test_name_with_both_families_mounts_over_ipv6(guest):
    guest.run("cat >/tmp/hosts; mount -n --bind /tmp/hosts /etc/hosts",
              input=f"{guest.address} nas\n{guest.address6} nas\n")
    with serving(guest):
        assert admitted(guest, "rdma", "nas")
        assert [one["local"] for one in smb.connections(guest)
                if one["role"] == "server"] == [f"[{guest.address6}]:445"]


def await_two_channels(client):
    lab.wait_for(lambda: client.out("cat /proc/fs/cifs/DebugData").count("[CONNECTED]") == 2
                 and sum(int(one["recv_messages"]) >= 3 for one in smb.connections(client)) == 2,
                 "a second channel to negotiate and log in")


def test_channel_is_taken_on_a_link_local_address():
    with lab.pair(lab.build(lab.kernel("fast"))) as (client, server):
        for guest in (client, server):
            guest.run(f"ip address del {guest.address6}/64 dev vec0; "
                      "while ip address show dev vec0 | grep -q tentative; do sleep 0.2; done")
        smb.Server(server, [MULTICHANNEL])
        smb.mount(client, server.address, "multichannel,max_channels=2")
        await_two_channels(client)
        assert any(one["peer"].startswith("[fe80:") for one in smb.connections(client))
        assert not client.out("cat /proc/net/smbdirect/failures")


# Opens the files of a folder. Then, for each line of input, reads them all or writes them all.
HOLDER = """
import os, sys
files = [os.open(f"{sys.argv[1]}/{name}", os.O_RDWR) for name in sorted(os.listdir(sys.argv[1]))]
for number, line in enumerate(sys.stdin):
    if line.strip():
        for fd in files:
            os.pwrite(fd, line.strip().encode(), 0)
            os.fsync(fd)
    print(number, *sorted({os.pread(fd, 3, 0).decode() for fd in files}), flush=True)
"""


def hold(guest, folder):
    """Return a function that writes a word to each file, if given one, and says what they hold."""
    guest.run("cat >/tmp/holder.py", input=HOLDER)
    process = guest.start(f"exec python3 -I /tmp/holder.py {folder}", interactive=True)
    numbers = itertools.count()

    def step(word=""):
        process.write(f"{word}\n")
        return process.expect(rf"^{next(numbers)} (.*)\n", 120)[1]
    return step


def test_client_drops_its_cache_when_another_writes(guest):
    """Unless it is told to grant leases, ksmbd grants oplocks."""
    with serving(guest):
        guest.run(f"mkdir -p {smb.SHARE}/both; echo old >{smb.SHARE}/both/file")
        places = [next(PLACES), next(PLACES)]
        for place in places:
            smb.mount(guest, guest.address, "nosharesock", place)
        try:
            reader = hold(guest, f"{places[0]}/both")
            assert reader() == "old"
            writer = hold(guest, f"{places[1]}/both")
            assert writer() == reader() == "old"
            assert writer("new") == "new"
            lab.wait_for(lambda: reader() == "new", "the reader to drop its cache", 20)
        finally:
            guest.run("pkill -f '[h]older.py'; while pgrep -f '[h]older.py'; do sleep 0.1; done")


@pytest.mark.parametrize("driver, stock", [("rxe", True), ("siw", False)],
                         ids=["rxe, unedited ksmbd", "siw"])
def test_break_arrives_by_another_channel_when_a_path_has_just_died(driver, stock):
    with lab.pair(lab.build(lab.kernel("fast"), stock=stock), driver=driver) as (client, server):
        smb.Server(server, [MULTICHANNEL, "smb2 leases = yes"])
        # cifs spreads its opens over the channels, and a break tries the open's channel first.
        server.run(f"for name in a b c d e; do echo old >{smb.SHARE}/$name; done")
        smb.mount(client, server.address, "hard,multichannel,max_channels=2")
        await_two_channels(client)
        reader = hold(client, smb.MOUNT)
        assert reader() == "old"
        # Now the reader caches only reads, and ksmbd will not wait for it to acknowledge.
        smb.mount(server, server.address)
        writer = hold(server, smb.MOUNT)
        assert writer() == reader() == "old"

        server.run(f"ip neighbour replace {client.address6} lladdr 02:00:00:00:00:99 dev vec0")
        assert writer("new") == "new"
        lab.wait_for(lambda: reader() == "new", "the reader to drop its cache", 40)


@pytest.mark.parametrize("kernel", ["checked", "lts"])
def test_host_with_a_mount_and_a_client_can_be_suspended(kernel):
    with lab.Guest(lab.build(lab.kernel(kernel))) as guest:
        smb.Server(guest)
        with smb.mounted(guest, guest.address) as mount:
            before = [one["id"] for one in smb.connections(guest)]
            guest.run("echo 0 >/sys/module/suspend/parameters/pm_test_delay; "
                      "echo freezer >/sys/power/pm_test; echo freeze >/sys/power/state")
            assert "Freezing remaining freezable tasks completed" in guest.log()
            guest.run(f"echo awake >{mount}/file; sync {mount}/file")
            assert [one["id"] for one in smb.connections(guest)] == before
        assert guest.out(f"cat {smb.SHARE}/file") == "awake"
