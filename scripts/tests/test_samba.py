# SPDX-License-Identifier: GPL-2.0
"""Debian's unmodified Samba under the launcher. samba_scenario.py has the longer runs."""

import re
from contextlib import contextmanager

import pytest

import lab
from diagnosis import ctl, ctl_json, doctor, log_lines, only, records
from lab import samba, smb
from test_mount import Site, exchange_files

PARAMETERS = "/sys/module/smbdirect/parameters"
OPTIONS = ("cache=strict", "cache=none", "sign", "seal")


@contextmanager
def samba_site(client_module, driver, kernel="fast", settings=(), suite=None):
    """The client is always 7.3; the kernel is the server's."""
    fast = lab.kernel("fast")
    build = lab.build(fast) if client_module == "ours" else lab.mainline(fast)
    with lab.pair(build, lab.build(lab.kernel(kernel)), driver) as (client, server):
        smbd = samba.Server(server, settings, suite=suite)
        client.load("cifs")
        yield Site(client, server, smbd, [server] + [client] * (client_module == "ours"))


def exchange(site, options, *sizes):
    # The kernel's own transport takes no longer message than this.
    small = options == "seal" and site.client not in site.ours
    exchange_files(site, options + ",rsize=131072" * small, *sizes)


def smbclient(guest, address, commands, rdma=True, check=True):
    return guest.run(f"{samba.command(guest, 'smbclient', rdma)} //{address}/share "
                     f"-U {smb.USER}%{smb.PASSWORD} -c '{commands}'", check=check)


def round_trip(client, server, rdma=True):
    client.run("head -c 9437201 /dev/urandom >/tmp/up")
    smbclient(client, server.address, "put /tmp/up file; get file /tmp/down", rdma)
    assert (client.out("md5sum </tmp/up") == client.out("md5sum </tmp/down") ==
            server.out(f"md5sum <{smb.SHARE}/file"))


def received(guest):
    return int(guest.out("grep -o ' recv_bytes=[0-9]*' /proc/net/smbdirect/totals | tail -1")[11:])


@pytest.mark.parametrize("client, driver, kernel", [
    ("ours", "rxe", "fast"), ("mainline", "siw", "fast"), ("ours", "siw", "lts")])
def test_cifs_mounts_smbd(client, driver, kernel):
    with samba_site(client, driver, kernel) as site:
        for options in OPTIONS:
            exchange(site, options, (0, 1, 4097, 132097, 5_000_001))
        site.assert_clean()


def test_a_byte_is_copied_once_between_smbd_and_the_card():
    """The transport copies each byte of a message once. The socket counts its own copies."""
    mib = 12
    with lab.Guest(lab.build(lab.kernel("fast")), "card") as guest:
        def counts():
            sock = only(records(guest, "sockets"))
            conn = only(records(guest, "connections"), role="server", state="connected")
            return (sock["copied_bytes"] + conn["sent_bytes"] + conn["recv_bytes"],
                    sock["zeroed_bytes"], sock["allocated_bytes"])

        samba.Server(guest)
        guest.run(f"head -c {mib}M /dev/urandom >/tmp/up")
        found = {}
        for options in ("cache=none", "cache=none,sign", "cache=none,seal"):
            with smb.mounted(guest, guest.address, options):
                for way, files in (("write", f"if=/tmp/up of={smb.MOUNT}/file"),
                                   ("read", f"if={smb.MOUNT}/file of=/tmp/down")):
                    before = counts()
                    guest.run(f"dd bs=1M {files}")
                    found[options, way] = [round((now - then) / (mib << 20), 2)
                                           for now, then in zip(counts(), before)]
            guest.run(f"cmp /tmp/up /tmp/down; rm /tmp/down {smb.SHARE}/file")
            lab.wait_for(lambda: not records(guest, "sockets"), "smbd to close")
        # A frame is made anew after a pause, which a busy host can cause.
        assert all(copied == 1 and zeroed < 0.5 and allocated < 0.5
                   for copied, zeroed, allocated in found.values()), str(found)


def test_smbclient_and_smbd_use_rdma_only_under_the_launcher():
    with samba_site("ours", "rxe") as site:
        client, server = site.client, site.server
        samba.configure(client)
        refused = smbclient(client, server.address, "ls", check=False)
        assert refused.returncode == 3 and "modprobe smbdirect_socket" in refused.stderr
        client.load("smbdirect_socket")
        round_trip(client, server, rdma=False)
        assert received(server) == 0
        round_trip(client, server)
        assert received(server) > 9437201
        assert only(doctor(server), check="listeners")["summary"].startswith("smbd listens on")

        site.daemon.stop()
        samba.Server(server, rdma=False)
        assert smbclient(client, server.address, "ls", check=False).returncode
        assert "smbdirectctl run" in only(doctor(server), check="listeners", level="fail")["advice"]


@pytest.mark.parametrize("driver", ["rxe", "siw"])
def test_smbclient_reaches_ksmbd(driver):
    with lab.pair(lab.build(lab.kernel("fast")), driver=driver) as (client, server):
        smb.Server(server)
        samba.configure(client)
        client.load("smbdirect_socket")
        round_trip(client, server)
        assert received(server) > 9437201


def test_smbd_serves_tcp_whatever_happens_to_rdma_and_rdma_when_it_can():
    with lab.Guest(lab.build(lab.kernel("fast")), "siw") as guest:
        def await_rdma():
            lab.wait_for(lambda: any(one["local"] == f"{guest.address}:5445"
                                     for one in records(guest, "listeners")), "RDMA to start")
            smbclient(guest, guest.address, "ls")

        holder = guest.start("exec python3 -c 'import socket, time; "
                             's = socket.create_server(("", 5445)); print("held", flush=True); '
                             "time.sleep(999)'")
        holder.expect("held")
        samba.Server(guest, [f"interfaces = lo {guest.address}/24", "bind interfaces only = yes"])
        smbclient(guest, guest.address, "ls", rdma=False)
        finding = only(doctor(guest), check="listeners", level="fail")
        assert "in use" in finding["summary"] and "python3" in finding["advice"]
        assert sum("cannot listen" in line for line in log_lines(guest)) == 1
        holder.stop()
        await_rdma()

        guest.delete_link()
        smbclient(guest, guest.address, "ls", rdma=False)
        guest.add_link()
        await_rdma()
        only(doctor(guest), check="listeners", level="ok")


def told_of_rdma(client, address):
    """Mount over TCP. Return the capabilities that the client was told for the address."""
    client.run(f"mkdir -p {smb.MOUNT}; mount.cifs //{address}/share {smb.MOUNT} -o multichannel,"
               f"user={smb.USER},pass={smb.PASSWORD}")
    told = client.out(f"cat /proc/fs/cifs/DebugData; umount {smb.MOUNT}")
    return set(re.search(rf"Capabilities:(.*)\s+IPv4: {address}\b", told)[1].split()) - {"None"}


def advertising_follows_the_listener(site, ask_doctor=True):
    client, server = site.client, site.server

    def becomes(told):
        lab.wait_for(lambda: told_of_rdma(client, server.address) == told, f"{told} to be told")
        if ask_doctor:
            assert ("rdma" in told) == any(one["summary"].startswith("clients are told of RDMA")
                                           for one in doctor(server))

    becomes({"rdma"})
    server.delete_link()
    becomes(set())
    server.add_link()
    becomes({"rdma"})
    for name, off, on in (("advertise", 0, 1), ("closed", "why", "")):
        server.run(f"echo {off} >{PARAMETERS}/{name}")
        assert told_of_rdma(client, server.address) == set()
        server.run(f"echo {on} >{PARAMETERS}/{name}")


def test_clients_are_told_of_rdma_while_smbd_listens_for_it():
    with samba_site("ours", "rxe") as site:
        advertising_follows_the_listener(site)


def test_advertising_and_smb_conf_cost_nothing():
    """RSS, the speed, TCP's channels and the class of RDMA's packets all stay."""
    settings = ['interfaces = "192.0.2.2/24;capability=RSS,speed=25000000000"',
                "socket options = IPTOS_LOWDELAY TCP_NODELAY"]
    with samba_site("ours", "rxe", settings=settings) as site:
        client, server = site.client, site.server
        assert told_of_rdma(client, server.address) == {"rdma", "rss"}
        client.run(f"mount.cifs //{server.address}/share {smb.MOUNT} -o multichannel,"
                   f"max_channels=4,user={smb.USER},pass={smb.PASSWORD}")
        lab.wait_for(lambda: len(client.out("ss -Htn state established dport = 445").splitlines())
                     == 4, "four TCP channels", 20)
        assert "25Gbps" in client.out("cat /proc/fs/cifs/DebugData")
        assert not smb.connections(server)
        client.run(f"umount {smb.MOUNT}")

        for tos in (0, 104):
            server.run(f"echo {tos} >{PARAMETERS}/tos")
            with smb.mounted(client, server.address):
                assert only(records(server, "connections"), state="connected")["tos"] == tos


def test_only_a_client_is_kept_from_tcp():
    with lab.Guest(lab.build(lab.kernel("fast"))) as guest:
        guest.start("exec python3 -c 'import socket, time; s = socket.create_server((\"\", 445)); "
                    "print(\"up\", flush=True); time.sleep(999)'").expect("up")
        guest.run("cat >/tmp/dial; chmod +x /tmp/dial; cp /tmp/dial /tmp/samba",
                  input=f"#!/bin/bash\nexec 3<>/dev/tcp/{guest.address}/445\n")

        def status(words):
            return guest.run(f"{guest.build.tool} run {words}", check=False).returncode
        # A server starts even without the socket's module.
        assert [status("-- /tmp/samba"), status("-- /tmp/dial")] == [0, 3]
        guest.load("smbdirect_socket")
        assert [status(words) for words in ("-- /tmp/samba", "--role server -- /tmp/dial",
                                            "-- /tmp/dial", "--role client -- /tmp/samba")
                ] == [0, 0, 1, 1]


def test_status_names_the_process_and_blames_it_when_it_is_frozen():
    with samba_site("ours", "rxe") as site, site.mounted("hard,cache=none") as mount:
        client, server = site.client, site.server
        pid = int(server.out(f"{samba.command(server, 'smbstatus')} -b | grep ipv4").split()[0])

        def look():
            return only(ctl_json(server, "status -w 0.5 -c 1")["connections"])
        assert [one["pid"] for one in look()["processes"]] == [pid]
        assert f" {pid}" in ctl(server, "status").stdout
        assert look()["bottleneck"] == "idle"
        server.run(f"kill -STOP {pid}")
        writer = client.start(f"echo waits >{mount}/file")
        try:
            lab.wait_for(lambda: look()["bottleneck"] == "reader", "smbd to get the blame", 20)
        finally:
            server.run(f"kill -CONT {pid}")
        writer.wait()
