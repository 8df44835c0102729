# SPDX-License-Identifier: GPL-2.0
"""Doctor's verdict agrees with a real mount, and a remedy that it prints makes the mount work.

make test runs every fifth of SETUPS. make test-doctor runs them all, and SITES.
"""

import json
import os
import re
from dataclasses import dataclass

import pytest

import lab
from diagnosis import SHELL, apply, ctl, doctor, install, only, rewire
from lab import samba, smb

CONFIG = "/etc/ksmbd/ksmbd.conf"
ON = "server multi channel support = yes\n"
SHARE = f"[share]\npath = {smb.SHARE}\nread only = no\n"
GOOD = f"[global]\n{ON}{SHARE}"
PARAMETERS = "/sys/module/smbdirect/parameters"
START = "ksmbd.mountd"
ADDRESS = "192.0.2.1"
HOLD = ("ln -s /usr/bin/python3 /tmp/broker; setsid -f /tmp/broker -Ic \"import socket, time; "
        "s = socket.create_server(('', {})); time.sleep(999)\" >/dev/null 2>&1; "
        "until ss -Hltp | grep -q broker; do sleep 0.1; done")
OFFICE = "ip link add office up type dummy; ip address add 198.51.100.1/24 dev office"
SLOW = os.environ.get("SMBDIRECT_SLOW")


def slow(test):
    """Leave a test to make test-doctor."""
    return test if SLOW else None


@dataclass
class Setup:
    fault: str = ""         # the check that must complain; none if it works
    words: str = ""         # which it must say
    config: str = GOOD
    before: str = ":"
    start: str = START
    after: str = ":"
    driver: str = "rxe"
    address: str = ADDRESS
    kernel: str = "fast"
    remedy: bool = True     # has commands, which fix it


def limited(line, **more):
    return Setup(config=f"[global]\n{ON}{line}\n{SHARE}", **more)


SETUPS = {
    "healthy": Setup(),
    "healthy on siw": Setup(driver="siw"),
    "healthy on 6.12": Setup(kernel="lts"),
    "by IPv6": Setup(address="2001:db8::1"),
    "link-local IPv4": Setup(before="ip -4 address flush dev dummy0; ip -6 address flush dev dummy0"
                             "; ip address add 169.254.7.1/16 dev dummy0", address="169.254.7.1"),
    "spelled enable": Setup(config=GOOD.replace("yes", "enable")),
    "another letter case": Setup(config=GOOD.replace("server multi", "Server Multi")
                                 .replace("global", "GLOBAL").replace("path", "Path")),
    "relative path": Setup(start=f"cd /etc; {START} -c ksmbd/ksmbd.conf"),
    "another TCP port": limited("tcp port = 1445"),
    "bound to the RDMA interface": limited("interfaces = dummy0\nbind interfaces only = yes",
                                           before=OFFICE),
    "SMB 3.1.1 at least": limited("server min protocol = SMB3_11"),
    "allow covers the subnet": Setup(after=f"echo 192.0.2.0/24 >{PARAMETERS}/allow"),
    "a device of another namespace": Setup(
        after="ip netns add box; ip -n box link add in up type dummy; "
              "ip netns exec box rdma link add rxe7 type rxe netdev in"),
    "multichannel off": Setup("multichannel", config=f"[global]\n{SHARE}"),
    "multichannel off, and no [global]": Setup("multichannel", config=SHARE),
    "no, then yes": Setup("multichannel", config=GOOD.replace(ON, ON.replace("yes", "no") + ON)),
    "turned on, and not restarted": Setup("multichannel", config=f"[global]\n{SHARE}",
                                          after=f"sed -i '1a {ON.strip()}' {CONFIG}"),
    "off, in a relative path": Setup("multichannel", config=f"[global]\n{SHARE}",
                                     start=f"cd /etc; {START} --config=ksmbd/ksmbd.conf"),
    "byte-order mark": Setup("config", "byte-order", config="\ufeff" + GOOD),
    "Windows line ends": Setup("config", "line ends", config=GOOD.replace("\n", "\r\n")),
    "no share": Setup("shares", config=f"[global]\n{ON}", remedy=False),
    "the folder is gone": Setup("shares", smb.SHARE, before=f"rmdir {smb.SHARE}", remedy=False),
    "no user": Setup("users", before=": >/etc/ksmbd/ksmbdpwd.db", remedy=False),
    "SMB 2 at most": limited("server max protocol = SMB2_10", fault="protocol"),
    "bound elsewhere": limited("interfaces = office\nbind interfaces only = yes", before=OFFICE,
                               fault="interfaces", words="dummy0", remedy=False),
    "bound elsewhere on 6.12": limited("interfaces = office\nbind interfaces only = yes",
                                       before=OFFICE, fault="failure", words="'interfaces'",
                                       kernel="lts", remedy=False),
    "never started": Setup("listeners", "not running", start=":"),
    "daemon killed": Setup("listeners", "nobody can log in", after=f"pkill -KILL {START}"),
    "daemon without its module": Setup("listeners", "module|not running", before="rmmod ksmbd"),
    "5445 is taken": Setup("listeners", "broker", before=HOLD.format(5445), driver="siw",
                           remedy=False),
    "no device": Setup("device", before="rdma link delete rxe0"),
    "interface down": Setup("port", after="ip link set dummy0 down", driver="siw"),
    "allow leaves the client out": Setup("failure", "not-allowed",
                                         after=f"echo 203.0.113.0/24 >{PARAMETERS}/allow"),
    "no memory to spare": Setup("failure", "max-memory", remedy=False,
                                after=f"echo 1K >{PARAMETERS}/max_memory"),
    "dual_stack off": Setup("ipv6", before=f"echo 0 >{PARAMETERS}/dual_stack",
                            address="2001:db8::1"),
    "localhost": Setup("failure", re.escape(ADDRESS), address="127.0.0.1", remedy=False),
    "spaces and tabs": Setup(config=GOOD.replace(" = ", "\t=  ").replace("\n", "\n \t")),
    "Windows line ends, and an empty line": Setup(
        "config", "line ends", config=f"[global]\n{ON}\n{SHARE}".replace("\n", "\r\n")),
    "one Windows line end": Setup("config", "line ends",
                                  config=f"{GOOD}valid users = {smb.USER}\r\n"),
    "a space after the path": Setup("shares", "ends with a space",
                                    config=GOOD.replace(smb.SHARE, f"{smb.SHARE} ")),
    "no line end after the path": Setup(
        "shares", "last line", config=f"[global]\n{ON}[share]\nread only = no\npath = {smb.SHARE}"),
    "no user, and no guests": Setup("users", config=f"{GOOD}Guest OK = no\n", remedy=False,
                                    before=": >/etc/ksmbd/ksmbdpwd.db"),
    "daemon stopped": Setup("listeners", "frozen", after=f"pkill -STOP {START}"),
    # Like a freezer or a dead NFS server, this leaves it asleep and not stopped.
    "daemon stuck": Setup("login", "does not answer", remedy=False, after=(
        f"mv {CONFIG} /tmp/conf; mkfifo {CONFIG}; ksmbd.control --reload; "
        f"sleep 0.5; mount.cifs //{ADDRESS}/share /mnt/s -o guest || :; mv /tmp/conf {CONFIG}")),
}
CHOSEN = list(SETUPS)[::1 if SLOW else 5]


@dataclass
class Site:
    """A server, and a client on another host."""

    words: str = ""         # which a complaint on the server must have; none if it works
    smbd: tuple = ()        # lines of smb.conf; with none, the server is ksmbd
    launcher: bool = True
    server: str = ":"       # run before it starts, with its address and device on eth0
    client: str = ":"
    driver: str = "rxe"
    address: str = "192.0.2.2"


VLAN = ("ip address flush dev eth0; ip link add link eth0 name storage up type vlan id 20; "
        "ip address add 203.0.113.{}/24 dev storage")
SITES = {
    "smbd bound to a VLAN of a port with no address": Site(
        smbd=("interfaces = lo storage", "bind interfaces only = yes"), address="203.0.113.2",
        server=f"{OFFICE}; {VLAN.format(2)}", client=VLAN.format(1)),
    "smbd hardened, for one client": Site(smbd=(
        "server min protocol = SMB3_11", "server signing = mandatory", "restrict anonymous = 2",
        "hosts allow = 192.0.2.1")),
    "smbd on iWARP, with encryption and a third port": Site(
        smbd=("server smb encrypt = desired", "smb ports = 1445 445 139"), driver="siw"),
    "allow names one client, and not the server": Site(
        server=f"echo 192.0.2.1 >{PARAMETERS}/allow; "
               f"echo 4 >{PARAMETERS}/max_connections_per_peer"),
    "a device on a bond": Site(server=(
        "rdma link delete rxe0; ip address flush dev eth0; ip link set eth0 down; "
        "ip link add bond9 mtu 4200 type bond mode active-backup; ip link set eth0 master bond9; "
        "ip link set bond9 up; ip address add 192.0.2.2/24 dev bond9; "
        "rdma link add rxe0 type rxe netdev bond9")),
    "smbd without the launcher": Site("smbdirectctl run|rdma.conf", launcher=False,
                                      smbd=("workgroup = OFFICE",)),
    "hosts allow has only the office": Site("hosts allow", server=OFFICE,
                                            smbd=("hosts allow = 127. 198.51.100.",)),
    "smbd moved off port 445": Site("smb ports", smbd=("smb ports = 1445 139",)),
    "the address moved to a bridge, and the device did not": Site("vmbr0", server=(
        "ip address flush dev eth0; ip link add vmbr0 up type bridge; "
        "ip link set eth0 master vmbr0; ip address add 192.0.2.2/24 dev vmbr0")),
    "jumbo frames on the client only": Site("MTU", server="ip link set eth0 mtu 1500"),
}


def prepare(guest, config=GOOD):
    install(guest)
    guest.load("cifs")
    guest.load("ksmbd")
    guest.run(f"mount -n -t tmpfs tmpfs /etc/ksmbd; mkdir -p {smb.SHARE} /mnt/s; "
              f": >/etc/ksmbd/ksmbdpwd.db; ksmbd.adduser -a {smb.USER} -p {smb.PASSWORD}; "
              f"cat >{CONFIG}",
              input=config)


def mounts(guest, address, options="rdma", then="echo >/mnt/s/file"):
    return not guest.run(f"timeout 20 mount.cifs //{address}/share /mnt/s -o {options},user="
                         f"{smb.USER},pass={smb.PASSWORD}; trap 'umount /mnt/s' EXIT; {then}",
                         check=False).returncode


def works(guest, setup):
    if setup.fault != "multichannel":
        return mounts(guest, setup.address, "rdma,vers=3")
    # As Windows does, ask over TCP.
    refusals = guest.log().count("no multichannel support")
    assert mounts(guest, setup.address, "multichannel")
    return guest.log().count("no multichannel support") == refusals


def settle(guest):
    guest.run("for n in $(seq 30); do pgrep ksmbd- >/dev/null && break; sleep 0.1; done; sleep 0.3")


def complaints(guest):
    return [one for one in doctor(guest) if one["level"] in ("warn", "fail")]


@pytest.mark.parametrize("name", CHOSEN)
def test_verdict_agrees_with_the_mount(name):
    setup = SETUPS[name]
    with lab.Guest(lab.build(lab.kernel(setup.kernel)), setup.driver) as guest:
        prepare(guest, setup.config)
        guest.run(f"{setup.before}; {setup.start}")
        settle(guest)
        guest.run(setup.after)
        assert works(guest, setup) == (not setup.fault)
        said = complaints(guest)
        if not setup.fault:
            assert said == []
            return
        finding = only([one for one in said if re.search(setup.words, str(one))], check=setup.fault)
        if setup.remedy:
            apply(guest, finding["commands"])
            # If the daemon has given up by then, starting it is a finding of its own.
            for one in complaints(guest) if setup.fault == "config" else ():
                if one["check"] == "listeners":
                    apply(guest, one["commands"])
            settle(guest)
            assert works(guest, setup)


@slow
@pytest.mark.parametrize("name", SITES)
def test_verdict_agrees_with_another_host(name):
    site = SITES[name]
    with lab.pair(lab.build(lab.kernel("fast")), driver=site.driver) as (client, server):
        for guest in (client, server):
            rewire(guest)
            prepare(guest)
        server.load("smbdirect_socket")
        if "bond" in site.server:
            server.load("bonding")
        client.run(site.client)
        server.run(site.server)
        if site.smbd:
            server.unload("ksmbd")
            samba.Server(server, site.smbd, rdma=site.launcher)
        else:
            server.run(START)
            settle(server)
        before = complaints(server)
        worked = mounts(client, site.address, then=(
            "timeout -s KILL 15 dd if=/dev/zero of=/mnt/s/file bs=64K count=1 oflag=direct"))
        said = complaints(server)
        assert worked == (not site.words)
        if worked:
            assert before == said == []
        else:
            assert re.search(site.words, str(said))


def test_two_ports_in_one_subnet():
    with lab.pair(lab.build(lab.kernel("fast")), driver=None) as (client, server):
        client.run("rdma link add rxe0 type rxe netdev vec0")
        server.run("ip address flush dev vec0; ip link add wire up arp off type bridge; "
                   "ip link set vec0 master wire")
        for n in (2, 3):
            server.run(f"ip link add eth{n} mtu 4200 type veth peer name plug{n} mtu 4200; "
                       f"ip link set plug{n} up arp off master wire; ip link set eth{n} up; "
                       f"ip address add 192.0.2.{n}/24 dev eth{n}; "
                       f"rdma link add rxe{n} type rxe netdev eth{n}")
        for guest in (client, server):
            prepare(guest)
        server.run(START)
        settle(server)
        finding = only(complaints(server), check="arp")
        apply(server, finding["commands"])
        apply(client, finding["peer_commands"])
        assert mounts(client, "192.0.2.2") and mounts(client, "192.0.2.3")
        assert complaints(server) == []


@slow
@pytest.mark.parametrize("default_route", [False, True])
def test_a_server_with_no_route_back(default_route):
    """With a default route through another interface, the server has a route, but not for RDMA."""
    with lab.pair(lab.build(lab.kernel("fast"))) as (client, server):
        client.run("ip -4 address flush dev vec0; ip address add 192.0.3.1/16 dev vec0")
        for guest in (client, server):
            prepare(guest)
        if default_route:
            server.run(f"{OFFICE}; ip route add default via 198.51.100.254")
        server.run(START)
        settle(server)
        assert "only to clients in 192.0.2.0/24" in only(doctor(server), check="route")["summary"]
        assert not mounts(client, server.address)
        assert "route back" in only(complaints(client), check="failure")["advice"]
        finding = only(complaints(server), check="route")
        assert "192.0.3.1" in finding["summary"]
        apply(server, finding["commands"])
        assert mounts(client, server.address)
        assert complaints(server) == []


@slow
@pytest.mark.parametrize("driver", ["rxe", "siw"])
@pytest.mark.parametrize("kind", ["veth", "vlan"])
def test_a_container_that_sees_only_the_hosts_device(kind, driver):
    """Its interface has the same name as the host's, as two called eth0 often do."""
    with lab.pair(lab.build(lab.kernel("fast")), driver=driver) as (client, server):
        for guest in (client, server):
            prepare(guest)
        client.run("ip netns add box; ip -n box link set lo up")
        if kind == "vlan":
            client.run("ip link add link vec0 name inner netns box type vlan id 7")
            server.run("ip link add link vec0 name seven up type vlan id 7; "
                       "ip address add 198.51.100.2/24 dev seven")
        else:
            client.run("ip link add outer up type veth peer name inner netns box; "
                       "ip address add 198.51.100.254/24 dev outer; "
                       "echo 1 >/proc/sys/net/ipv4/ip_forward")
            server.run(f"ip route add 198.51.100.0/24 via {client.address}")
        client.run("ip -n box link set inner name vec0; ip -n box link set vec0 up; "
                   "ip -n box address add 198.51.100.1/24 dev vec0; "
                   "ip -n box route add default via 198.51.100.254")
        server.run(START)
        settle(server)

        def mounts_inside(options):
            address = "198.51.100.2" if kind == "vlan" else server.address
            return not client.run(
                f"ip netns exec box timeout 10 sh -c 'mount.cifs //{address}/share /mnt/s -o "
                f"{options},user={smb.USER},pass={smb.PASSWORD} && umount /mnt/s'",
                check=False).returncode

        said = json.loads(client.run(f"{SHELL}ip netns exec box smbdirectctl doctor --json",
                                     check=False).stdout)
        assert mounts_inside("vers=3")
        assert said["ok"] == mounts_inside("rdma")
        if not said["ok"]:
            summary = only(said["findings"], level="fail")["summary"]
            assert f"{client.device} belongs to another network namespace" in summary


def test_all_is_well_says_what_was_tried_and_what_was_not():
    with lab.Guest(lab.build(lab.kernel("fast"))) as guest:
        def verdict():
            return " ".join(ctl(guest, "doctor").stdout.partition("All is well.")[2].split())

        prepare(guest)
        guest.run(START)
        settle(guest)
        tried, _, untried = verdict().partition("Not tried")
        assert f"TCP to {ADDRESS}" in tried and "RDMA to" not in tried
        assert f"RDMA to {ADDRESS}" in untried and "login" in untried
        guest.load("smbdirect_socket")
        tried, _, untried = verdict().partition("Not tried")
        assert f"RDMA to {ADDRESS}" in tried and "RDMA to" not in untried


MASS_CLOSE = """
import resource
from sockets import *
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
listener = listening()
def connected():
    client = fresh()
    client.connect(listener.getsockname())
    return client, listener.accept()[0]
pairs = [connected() for _ in range(500)]
for client, server in pairs:
    client.sendall(frame(b"last words"))
    take(server)
for client, server in pairs:
    server.close()
    if sys.argv[2] == "both":
        client.close()
until(lambda: not status("connections"))
assert not status("failures"), status("failures")[:300]
"""


@slow
@pytest.mark.parametrize("ends", ["one", "both"])
def test_closing_many_connections_at_once_is_no_failure(ends):
    """The peer must hear of each close, though the MAD layer lets only 128 DREQs await a reply."""
    with lab.Guest(lab.build(lab.kernel("fast")), memory="2G") as guest:
        guest.load("smbdirect_socket")
        guest.run(f"PYTHONPATH={lab.ROOT}/scripts/tests python3 - {guest.address} {ends}", 240,
                  input=MASS_CLOSE)


def test_a_flapping_link_is_not_hidden_by_a_connection_that_is_up():
    with lab.pair(lab.build(lab.kernel("fast"))) as (client, server):
        smb.Server(server)
        with smb.mounted(client, server.address, "hard") as mount:
            for turn in range(2):
                assert only(doctor(client), check="failure")["level"] == "ok"
                client.delete_link()
                client.add_link()
                client.run(f"until mkdir -p {mount}/{turn}; do sleep 0.2; done")
            assert "2 times" in only(doctor(client), cause="device-removed")["summary"]


def test_remedies_suit_a_namespace():
    with lab.Guest(lab.build(lab.kernel("fast"))) as guest:
        prepare(guest)
        guest.run(f"{START}; ip netns add box; ip -n box link add in up type dummy; "
                  "ip -n box address add 198.51.100.1/24 dev in")
        inside = f"{SHELL}ip netns exec box smbdirectctl doctor"
        apply(guest, re.findall(r"ip netns exec box .*", guest.run(inside, check=False).stdout))
        assert "All is well" in guest.out(inside)
