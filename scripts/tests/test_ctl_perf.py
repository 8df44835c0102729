# SPDX-License-Identifier: GPL-2.0
"""serve, ping and perf, between two guests, and within one on the checked kernel."""

import json
import struct
from contextlib import contextmanager

import pytest

import lab
from diagnosis import SHELL, apply, ctl, ctl_json, data, only, records, request, stranger
from smbdirectctl.driver import PORT

pytestmark = pytest.mark.xdist_group("ctl-perf")

MAGIC = 0x31465250
ECHO, SEND, READ, WRITE = range(4)


@pytest.fixture(scope="module", params=["rxe", "siw"])
def guests(request):
    with lab.pair(lab.build(lab.kernel("fast")), driver=request.param) as both:
        for guest in both:
            guest.load("smbdirect_perf")
        yield both
        for guest in both:
            guest.assert_clean()


@pytest.fixture(scope="module")
def checked():
    """One guest, as both client and server."""
    with lab.Guest(lab.build(lab.kernel("checked")), kmemleak=True) as guest:
        guest.load("smbdirect_perf")
        yield guest, guest
        guest.assert_clean()


@contextmanager
def serving(guest, address):
    process = guest.start(f"{SHELL}exec smbdirectctl serve {address}")
    process.expect("Serving on")
    try:
        yield process
    finally:
        process.stop()


def on_rxe(test):
    """For what does not depend on the fabric."""
    return pytest.mark.parametrize("guests", ["rxe"], indirect=True)(test)


def test_ping_and_perf_move_what_they_report(guests):
    client, server = guests
    with serving(server, server.address6) as process:
        ping = ctl_json(client, f"ping {server.address6} -c 20 -i 0 -s 64K")
        assert (ping["count"], ping["peer"]) == (20, f"[{server.address6}]:{PORT}")
        times = list(ping["latency_us"].values())
        assert times == sorted(times) and times[0] > 0
        assert f"{ping['local']} connected" in process.stdout

        def wire(way):
            return int(client.out(f"cat /sys/class/net/vec0/statistics/{way}_bytes"))

        before = wire("tx"), wire("rx")
        results = ctl_json(client, f"perf {server.address6} -t 0.3 -s 100001 -d 4")["results"]
        moved = {one["mode"]: one["operations"] * one["size"] for one in results}
        assert all(one["operations"] >= 4 for one in results)
        # Headers, acknowledgements and repeats come on top.
        assert wire("tx") - before[0] >= moved["send"] + moved["read"]
        assert wire("rx") - before[1] >= moved["write"]
        for one in results:
            assert one["bytes_per_second"] == round(moved[one["mode"]] / one["seconds"])
            assert 0 < one["latency_us"]["max"] <= one["seconds"] * 1.01e6
    assert process.wait().returncode == 0
    assert records(client, "failures") == records(server, "failures") == []


@on_rxe
def test_largest_size_and_depth(guests):
    client, server = guests
    with serving(server, server.address):
        assert "8.0 MiB" in ctl(client, f"perf {server.address} -t 0.1 -s 8M -d 1 -W 60").stdout
        assert "p99" in ctl(client, f"perf {server.address} -t 0.1 -s 1 -d 64").stdout


def test_serve_dies_with_its_command_under_load(guests):
    client, server = guests
    with serving(server, server.address) as process:
        load = client.start(f"{SHELL}smbdirectctl perf {server.address} -m read -s 64K -t 600")
        load.expect(r"^read .*/s$")
        process.stop("KILL")
        assert records(server, "listeners") == records(server, "connections") == []
        result = load.wait(check=False)
    assert result.returncode == 1 and "read failed" in result.stderr


@on_rxe
def test_interrupted_client_reports_and_leaves(guests):
    client, server = guests
    with serving(server, server.address):
        ping = client.start(f"{SHELL}exec smbdirectctl ping {server.address} -c 1000000 -i 0")
        ping.expect("^2: ")
        result = ping.stop("INT")
        assert result.returncode == 130 and "Round trips" in result.stdout
        lab.wait_for(lambda: not records(server, "connections"), "the server to let go")


@on_rxe
def test_ping_names_the_command_that_the_peer_must_run(guests):
    client, server = guests
    result = ctl(client, f"ping {server.address} -p 999 --json", 1)
    assert json.loads(result.stdout)["cause"] == "no-listener"
    process = server.start(SHELL + result.stderr.splitlines()[-1])
    process.expect("Serving on")
    assert ctl_json(client, f"ping {server.address} -p 999 -c 1 -s 0")["count"] == 1
    assert "in use" in ctl(server, f"serve {server.address} -p 999", 1).stderr
    process.stop()


@on_rxe
def test_serve_needs_root_and_one_local_address(guests):
    client, server = guests
    assert "wildcard" in ctl(server, "serve ::ffff:0.0.0.0", 2).stderr
    assert "not an address of this host" in ctl(server, f"serve {client.address}", 1).stderr
    assert server.out("stat -c '%a %U' /dev/smbdirect_perf") == "600 root"
    result = server.run(f"{SHELL}setpriv --bounding-set=-net_admin smbdirectctl serve "
                        f"{server.address}", check=False)
    assert result.returncode == 3 and "not permitted" in result.stderr


def test_module_checks_its_arguments(checked):
    client, server = checked
    script = f"""
import errno
from smbdirectctl.driver import *

def error(call, *arguments):
    try:
        call(*arguments)
    except OSError as caught:
        return errno.errorcode[caught.errno]

device = Driver()
print(error(device.accept), error(device.run, "echo", 1, 1, 0, 1))
print(*(error(device.listen, resolve(any, 1)) for any in ("0.0.0.0", "::", "::ffff:0.0.0.0")))
device.connect(b"", resolve("{server.address}", PORT))
print(error(device.listen, resolve("{client.address}", 1)))
print(*(error(device.run, *run) for run in (
    ("echo", MAX_ECHO + 1, 1, 0, 1), ("echo", 1, 2, 0, 1), ("read", MAX_SIZE + 1, 1, 0, 1),
    ("read", 0, 1, 0, 1), ("send", 1, MAX_DEPTH + 1, 0, 1), ("send", 1, 0, 0, 1),
    ("send", 1, 1, 61, 1), ("send", 1, 1, 0, 0), ("send", 1, 1, 0, 60))))

others = [Driver() for _ in range(8)]
for other in others:
    print(error(other.connect, b"", resolve("{server.address}", PORT)) or
          error(other.run, "echo", 1, 1, 0, 60))
"""
    with serving(server, server.address):
        words = client.run(f"PYTHONPATH={lab.ROOT}/scripts python3 -", input=script).stdout.split()
    assert words == ["EINVAL", "ENOTCONN", *["EDESTADDRREQ"] * 3, "EISCONN", *["EINVAL"] * 8,
                     *["None"] * 8, "ECONNRESET"]


def header(operation, size, magic=MAGIC):
    return struct.pack("<4I", magic, operation, size, 0)


def descriptor(length):
    return struct.pack("<Q2I", 4096, 0x1234, length)


def test_serve_drops_a_client_that_breaks_its_rules(checked):
    client, server = checked
    bad = [b"short", header(ECHO, 0, magic=1), header(6, 0), header(ECHO, 64) + b"less",
           header(SEND, 0) + b"more", header(WRITE, 16), header(WRITE, 16) + bytes(17),
           header(WRITE, 0) + descriptor(16), header(READ, 17) + descriptor(16),
           header(WRITE, (8 << 20) + 1) + descriptor(1 << 30), header(WRITE, 16) + descriptor(16)]
    good = header(ECHO, 4) + b"echo"
    with serving(server, server.address):
        # The good one shows that the others are dropped for what they say.
        output = stranger(client, "dial", server.address, PORT, request(), data(good), data(b"x"))
        assert good.hex() in output.wait().stdout
        for message in bad:
            process = stranger(client, "dial", server.address, PORT, request(), data(message))
            output = process.wait(30).stdout
            assert "DISCONNECTED" in output and struct.pack("<I", MAGIC).hex() not in output
        apply(client, [f"smbdirectctl ping {server.address} -c 1"])
        only(records(server, "listeners"))
