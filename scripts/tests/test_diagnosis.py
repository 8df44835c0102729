# SPDX-License-Identifier: GPL-2.0
"""Each way for a mount to fail has its own cause, one log line, and a remedy that works."""

import os
import re
from contextlib import contextmanager
from dataclasses import replace

import pytest

import lab
from diagnosis import (apply, await_listener, configure_ksmbd, doctor, install, log_lines,
                       mount_works, only, records, response, rewire, stranger,
                       without_smb_direct)
from lab import smb

STATUS_NOT_SUPPORTED = 0xc00000bb
both_fabrics = pytest.mark.parametrize("driver", ["rxe", "siw"])


@pytest.fixture(scope="module")
def build():
    return lab.build(lab.kernel("fast"))


@contextmanager
def hosts(build, driver="rxe", serving=True):
    with lab.pair(build, driver=driver) as (client, server):
        client.load("cifs")
        if serving:
            smb.Server(server)
        else:
            server.load("smbdirect")
            install(server)
            configure_ksmbd(server)
        yield client, server


def diagnosed(guest, cause, peer):
    """Check the one failure that the guest has had, and return what doctor makes of it."""
    failure = only(lab.wait_for(lambda: records(guest, "failures"), "a failure"))
    assert failure["cause"] == cause
    assert failure["peer"].startswith(f"{peer}:")
    line, = lab.wait_for(lambda: log_lines(guest), "a log line")
    assert failure["reason"] in line and peer in line
    finding = only(doctor(guest), check="failure")
    assert finding["cause"] == cause and failure["reason"] in finding["summary"]
    return finding


def mount_fails(client, address, cause):
    assert smb.mount(client, address.strip("[]"), check=False).returncode
    return diagnosed(client, cause, address)


def follow_doctor(guest, check):
    apply(guest, only([one for one in doctor(guest) if one["level"] != "ok"],
                      check=check)["commands"])


def follow_on_peer(finding, peer, check):
    assert finding["peer_commands"] == ["smbdirectctl doctor"]
    follow_doctor(peer, check)


def stop_the_program(finding, peer, process):
    """Find the stranger as the remedy says, and stop it."""
    pid = re.search(r"pid (\d+) comm stranger", apply(peer, finding["peer_commands"]))[1]
    peer.run(f"kill {pid}")
    process.wait(check=False)


@both_fabrics
def test_a_normal_mount_logs_nothing(build, driver):
    with hosts(build, driver) as (client, server):
        mount_works(client, server.address)
        for guest in (client, server):
            lab.wait_for(lambda: not records(guest, "connections"), "the connection to go")
            assert records(guest, "failures") == []
            assert log_lines(guest) == []


def test_no_device(build):
    with hosts(build) as (client, server):
        client.delete_link()
        finding = mount_fails(client, server.address, "no-device")
        apply(client, finding["commands"])
        mount_works(client, server.address)


def test_no_device_on_the_route(build):
    with hosts(build) as (client, server):
        client.delete_link()
        client.run("ip link add other up type dummy; rdma link add rxe0 type rxe netdev other")
        finding = mount_fails(client, server.address, "no-device")
        apply(client, finding["commands"])
        mount_works(client, server.address)


@both_fabrics
def test_link_down(build, driver):
    with hosts(build, driver) as (client, server):
        rewire(client)
        client.run(f"ip link set {client.netdev} down")
        finding = mount_fails(client, server.address, "link-down")
        apply(client, finding["commands"])
        mount_works(client, server.address)


def test_no_route(build):
    with hosts(build) as (client, server):
        server.run(f"ip address add 198.51.100.2/24 dev {server.netdev}")
        finding = mount_fails(client, "198.51.100.2", "no-route")
        apply(client, finding["commands"])
        mount_works(client, "198.51.100.2")


@both_fabrics
def test_no_listener(build, driver):
    with hosts(build, driver, serving=False) as (client, server):
        finding = mount_fails(client, server.address, "no-listener")
        follow_on_peer(finding, server, "listeners")
        await_listener(server)
        mount_works(client, server.address)


@both_fabrics
def test_unreachable_address(build, driver):
    with hosts(build, driver) as (client, server):
        server.run(f"ip address flush dev {server.netdev}")
        finding = mount_fails(client, server.address, "unreachable")
        assert finding["peer_commands"] == ["smbdirectctl doctor"]
        commands = only(doctor(server), check="address", level="fail")["commands"]
        apply(server, [one.replace("ADDRESS/PREFIX", f"{server.address}/24") for one in commands])
        mount_works(client, server.address)


def test_peer_without_rdma_is_unreachable(build):
    with hosts(build) as (client, server):
        server.delete_link()
        finding = mount_fails(client, server.address, "unreachable")
        follow_on_peer(finding, server, "device")
        mount_works(client, server.address)


STRANGERS = {
    "version": ([response(status=STATUS_NOT_SUPPORTED)], "version"),
    "protocol": ([response(credits=0)], "CreditsGranted"),
}
# cifs waits two minutes, and has no setting for it.
if os.environ.get("SMBDIRECT_SLOW"):
    STRANGERS["negotiate-timeout"] = ([], "Negotiate Response")


@pytest.mark.parametrize("cause", STRANGERS)
def test_bad_server(build, cause):
    messages, words = STRANGERS[cause]
    with hosts(build, serving=False) as (client, server):
        process = stranger(server, "listen", server.address, server.port, *messages)
        assert client.run(f"mount.cifs //{server.address}/share /mnt -o rdma,guest", 300,
                          check=False).returncode
        finding = diagnosed(client, cause, server.address)
        assert words in records(client, "failures")[0]["reason"]
        stop_the_program(finding, server, process)
        follow_doctor(server, "listeners")
        await_listener(server)
        mount_works(client, server.address)


def test_negotiate_timeout_at_the_server(build):
    with hosts(build) as (client, server):
        process = stranger(client, "dial", server.address, server.port)
        process.signal("STOP")
        finding = diagnosed(server, "negotiate-timeout", client.address)
        pid = re.search(r"pid (\d+) comm stranger", apply(client, finding["peer_commands"]))[1]
        client.run(f"kill -KILL {pid}")
        mount_works(client, server.address)


@both_fabrics
def test_keepalive_timeout(build, driver):
    with hosts(build, driver) as (client, server):
        rewire(server)
        client.run("echo 1 >/proc/fs/cifs/smbd_keep_alive_interval")
        with smb.mounted(client, server.address, "hard") as path:
            conn = only(records(client, "connections"))
            server.run(f"ip link set {server.netdev} down")
            failure = lab.wait_for(lambda: records(client, "failures"), "the time-out")[0]
            assert (failure["id"], failure["cause"]) == (conn["id"], "keepalive-timeout")
            finding = only(doctor(client), cause="keepalive-timeout")
            follow_on_peer(finding, server, "port")
            assert client.out(f"echo back >{path}/file; cat {path}/file") == "back"
            # Attempts to reconnect have lines of their own.
            assert sum(failure["reason"] in line for line in log_lines(client)) == 1
            assert only(doctor(client), check="failure")["level"] == "ok"


def test_consumers_built_without_smb_direct(build):
    stock = replace(build, modules={**build.modules, **without_smb_direct(build.kernel)})
    with lab.Guest(stock) as guest:
        install(guest)
        configure_ksmbd(guest)
        assert smb.mount(guest, guest.address, check=False).returncode
        assert guest.log().count("CONFIG_CIFS_SMB_DIRECT is not enabled") == 1
        findings = doctor(guest)
        for name, state in (("cifs", "running"), ("ksmbd", "installed")):
            finding = only(findings, check=name, level="fail")
            assert finding["summary"] == f"the {state} {name} was built without SMB Direct"
            assert finding["commands"] == ["apt install ./build/smbdirect-dkms_*.deb"]

        # What the package does for the disk; its own tests install it in earnest.
        guest.load("ksmbd")
        install(guest, build.modules)
        findings = doctor(guest)
        for name in ("cifs", "ksmbd"):
            apply(guest, only(findings, check=name, level="fail")["commands"])
        apply(guest, only(findings, check="listeners")["commands"])
        await_listener(guest)
        mount_works(guest, guest.address)


def test_doctor_replaces_the_kernels_own_module(build):
    with lab.Guest(lab.mainline(build.kernel)) as guest:
        guest.load("cifs")
        install(guest)
        findings = doctor(guest)
        assert only(findings, check="address")["summary"] == \
            f"rxe0/1 has {guest.address}, {guest.address6}"
        assert "apt install" in only(findings, check="smbdirect", level="warn")["commands"][0]

        install(guest, build.modules)
        follow_doctor(guest, "smbdirect")
        findings = doctor(guest)
        assert only(findings, check="smbdirect")["level"] == "ok"
        assert only(findings, check="cifs")["level"] == "ok"


def test_doctor_turns_multichannel_on(build):
    with lab.Guest(build) as guest:
        install(guest)
        smb.Server(guest, ["Server Multi Channel Support = no"])
        guest.load("cifs")

        def offered():
            """Ask over TCP, as Windows does, for multichannel and an RDMA interface."""
            refusals = guest.log().count("no multichannel support")
            guest.run(f"mount.cifs //{guest.address}/share /mnt "
                      f"-o multichannel,user={smb.USER},pass={smb.PASSWORD}")
            assert "Capabilities: rdma" in guest.out("cat /proc/fs/cifs/DebugData; umount /mnt")
            return guest.log().count("no multichannel support") == refusals

        assert not offered()
        follow_doctor(guest, "multichannel")
        await_listener(guest)
        assert offered()
        assert only(doctor(guest), check="multichannel")["level"] == "ok"


@both_fabrics
def test_ipv6_mount_fails_with_dual_stack_off(build, driver):
    with lab.pair(build, driver=driver) as (client, server):
        server.load("smbdirect", dual_stack=0)
        smb.Server(server)
        # RoCE finds the port before it looks at the address.
        finding = mount_fails(client, f"[{server.address6}]",
                              "refused" if driver == "rxe" else "no-listener")
        follow_on_peer(finding, server, "ipv6")
        assert server.out("cat /sys/module/smbdirect/parameters/dual_stack") == "Y"
        await_listener(server)
        with smb.mounted(client, server.address6) as path:
            client.run(f"head -c 2M /dev/urandom >/tmp/file; cp /tmp/file {path}")
            assert only(records(server, "connections"))["peer"].startswith(f"[{client.address6}]:")
        assert client.out("md5sum </tmp/file") == server.out(f"md5sum <{smb.SHARE}/file")
        mount_works(client, server.address)
