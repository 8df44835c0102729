# SPDX-License-Identifier: GPL-2.0
"""Debian's unmodified Samba under the launcher. samba_scenario.py has the longer runs."""

from contextlib import contextmanager

import pytest

import lab
from diagnosis import doctor, log_lines, only, records
from lab import samba, smb
from test_mount import Site, exchange_files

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
