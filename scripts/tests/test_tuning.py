# SPDX-License-Identifier: GPL-2.0
"""A setting that is accepted takes effect, on 7.3 and on 6.12. A bad one changes nothing."""

import json
from contextlib import ExitStack, contextmanager

import pytest

import lab
from diagnosis import SHELL, ctl, ctl_json, only, records
from lab import smb
from test_mount_capture import capturing, decode

PARAMETERS = "/sys/module/smbdirect/parameters"


@pytest.fixture(scope="module", params=[
    pytest.param(site, id="-".join(site), marks=pytest.mark.xdist_group(f"tuning-{site[0]}"))
    for site in (("fast", "rxe"), ("fast", "siw"), ("lts", "rxe"), ("lts", "siw"))])
def guests(request):
    kernel, driver = request.param
    with lab.pair(lab.build(lab.kernel(kernel)), driver=driver) as (client, server):
        server.ksmbd = smb.Server(server, ["server multi channel support = yes"])
        client.load("cifs")
        yield client, server
        server.ksmbd.stop()
        client.assert_clean()
        server.assert_clean()


@contextmanager
def tuned(guests, **values):
    def write(name, value):
        for guest in guests:
            guest.run(f"printf '{value}' >{PARAMETERS}/{name}")
    for name, value in values.items():
        write(name, value)
    try:
        yield
    finally:
        for name in values:
            write(name, int(name == "advertise"))


@contextmanager
def connected(guests, options=""):
    client, server = guests
    with smb.mounted(client, server.address, options):
        yield [only(records(guest, "connections"), state="connected") for guest in guests]
    lab.wait_for(lambda: not smb.connections(client) + smb.connections(server), "the close")


def mount_tcp(client, server, options):
    client.run(f"mkdir -p {smb.MOUNT}; mount.cifs //{server.address}/share {smb.MOUNT} "
               f"-o user={smb.USER},pass={smb.PASSWORD},{options}")


def test_parameters_shape_later_connections(guests):
    def shape(ends):
        return {tuple(end[key] for key in ("max_recv_credits", "send_size", "recv_size",
                                           "max_transfer_size", "keepalive_ms")) for end in ends}

    with tuned(guests, credits=" 40\\r\\n", message_size="1364", max_transfer_size="256 kib",
               keepalive="7"), connected(guests) as ends:
        assert shape(ends) == {(40, 1364, 1364, 256 << 10, 7000)}
        guests[0].run(f"head -c 1M /dev/urandom >/tmp/file; cp /tmp/file {smb.MOUNT}; sync")
        assert guests[0].out("md5sum </tmp/file") == guests[1].out(f"md5sum <{smb.SHARE}/file")
    with connected(guests) as ends:
        assert {one[:2] + one[4:] for one in shape(ends)} == {(255, 8136, 120000)}


def test_path_timeout_takes_seconds_or_off(guests):
    usual = 10000 if guests[0].driver == "rxe" else 22000
    for value, shown, limit in ((" OFF\\r\\n", "off", 0), ("45", "45", 45000), ("0", "0", usual)):
        with tuned(guests, path_timeout=value), connected(guests) as ends:
            assert guests[0].out(f"cat {PARAMETERS}/path_timeout") == shown
            assert [end["path_timeout_ms"] for end in ends] == [limit] * 2


def test_a_size_that_cifs_was_given_on_purpose_stands(guests):
    client = guests[0]
    size = "/proc/fs/cifs/smbd_max_send_size"
    client.run(f"cat {size} >/tmp/before; echo 1364 >{size}")
    with connected(guests) as ends:
        client.run(f"cat /tmp/before >{size}")
        assert ends[0]["send_size"] == 1364


def test_bad_values_change_nothing(guests):
    client = guests[0]
    for name, value, why in (("tos", "256", "too large"), ("credits", "1", "too small"),
                             ("message_size", "big", "not a whole number"),
                             ("max_transfer_size", "9M", "too large"),
                             ("keepalive", "-5", "negative"),
                             ("path_timeout", "offf", "not a whole number")):
        assert client.run(f"echo {value} >{PARAMETERS}/{name}", check=False).returncode
        assert client.out(f"cat {PARAMETERS}/{name}") == "0"
        assert any(f"{name} is unchanged" in line and why in line
                   for line in client.log().splitlines())


def test_type_of_service_is_on_the_wire(guests):
    client, server = guests
    path = client.shared / "tos.pcap"
    with tuned([client], tos=104), tuned([server], tos="0x48"):
        # An iWARP listener binds again.
        server.run("sleep 1")
        with capturing(client, server, path), connected(guests) as ends:
            shown = ctl(client, "status --verbose").stdout
    assert [end["tos"] for end in ends] == [104, 72] and "tos 104 (DSCP 26)" in shown
    assert ends[0]["path_mtu"] == (4096 if client.driver == "rxe" else 0)
    for guest, dscp in ((client, 26), (server, 18)):
        packets = decode(path, f"smb2 && ip.src == {guest.address}", "ip.dsfield.dscp")
        assert {packet["ip.dsfield.dscp"][0] for packet in packets} == {dscp}


def test_source_address_is_used(guests):
    client = guests[0]
    client.run("ip address add 192.0.2.77/24 dev vec0; sleep 1")
    with connected(guests, "srcaddr=192.0.2.77") as ends:
        assert ends[1]["peer"].startswith("192.0.2.77:")
    client.run("ip address delete 192.0.2.77/24 dev vec0")
    assert smb.mount(client, guests[1].address, "srcaddr=192.0.2.77", check=False).returncode


def test_options_that_cannot_work_are_refused(guests):
    client, server = guests
    assert smb.mount(client, server.address, "port=1445", check=False).returncode
    assert "leave out port=" in client.log()
    mount_tcp(client, server, "rw")
    refused = client.run(f"mount.cifs //{server.address}/share {smb.MOUNT} -o remount,rdma,"
                         f"user={smb.USER},pass={smb.PASSWORD}", check=False)
    client.run(f"umount {smb.MOUNT}")
    assert refused.returncode and "can not change to rdma" in client.log()


def test_advertising_can_be_turned_off(guests):
    client, server = guests

    def advertised():
        mount_tcp(client, server, "multichannel")
        text = client.out(f"cat /proc/fs/cifs/DebugData; umount {smb.MOUNT}")
        assert f"IPv4: {server.address}" in text
        return "Capabilities: rdma" in text

    assert advertised()
    with tuned([server], advertise=0):
        assert not advertised()
        with connected(guests):
            pass


def test_status_and_records_follow_a_renamed_device(guests):
    client = guests[0]
    with connected(guests) as ends:
        client.run(f"rdma dev set {client.device} name rocep1s0")
        assert only(records(client, "connections"))["device"] == "rocep1s0"
        ctl(client, f"disconnect {ends[0]['id']}")
        lab.wait_for(lambda: records(client, "failures")[-1:] and
                     records(client, "failures")[-1]["device"] == "rocep1s0", "the record")
        client.run(f"rdma dev set rocep1s0 name {client.device}")


def test_disconnect_needs_privilege_and_leaves_a_record(guests):
    client, server = guests
    with connected(guests, "hard") as ends:
        command = f"smbdirectctl disconnect {ends[1]['id']}"
        for prefix, status, words in (("setpriv --bounding-set=-net_admin", 3, "CAP_NET_ADMIN"),
                                      ("setpriv --reuid=65534", 3, "CAP_NET_ADMIN"),
                                      ("unshare -n", 1, "no connection")):
            result = server.run(f"{SHELL}{prefix} {command}", check=False)
            assert result.returncode == status and words in result.stderr
        assert "no connection 99999" in ctl(server, "disconnect 99999", 1).stderr
        assert only(records(server, "connections"), state="connected")["id"] == ends[1]["id"]

        assert json.loads(server.out(f"{SHELL}{command} --json")) == {"disconnected": ends[1]["id"]}
        lab.wait_for(lambda: [one for one in ctl_json(server, "status")["failures"]
                              if (one["id"], one["cause"]) == (ends[1]["id"], "disconnected")],
                     "the record")
        assert client.out(f"echo back >{smb.MOUNT}/file; cat {smb.MOUNT}/file") == "back"


def test_deadtime_ends_an_idle_connection():
    """Both kernels wait out the same minute."""
    with ExitStack() as stack:
        first = {}
        for kernel in ("fast", "lts"):
            guest = stack.enter_context(lab.Guest(lab.build(lab.kernel(kernel))))
            smb.Server(guest, ["deadtime = 1"])
            smb.mount(guest, guest.address, "echo_interval=600,nohandlecache")
            first[guest] = str(only(records(guest, "connections"), role="server")["id"])
        for guest, number in first.items():
            lab.wait_for(lambda: number not in [one["id"] for one in smb.connections(guest)],
                         "ksmbd to end it", 90)
