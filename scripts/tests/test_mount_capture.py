# SPDX-License-Identifier: GPL-2.0
"""What a mount looks like on the wire, as judged by tshark."""

import subprocess
from contextlib import contextmanager

import pytest

import lab
from lab import smb

PATTERN = "the-secret-pattern"
LAST_PACKET = "end-of-capture"


@pytest.fixture(scope="module", params=[
    pytest.param(driver, marks=pytest.mark.xdist_group(f"capture-{driver}"))
    for driver in ("rxe", "siw")])
def guests(request):
    with lab.pair(lab.build(lab.kernel()), driver=request.param) as (client, server):
        smb.Server(server)
        client.run(f"yes {PATTERN} | head -c 600000 >/tmp/file")
        yield client, server


@contextmanager
def capturing(guest, peer, path):
    tcpdump = guest.start(f"exec tcpdump -i {guest.netdev} -Z root -U -B 65536 -w {path}")
    tcpdump.expect("listening on")
    yield
    guest.run(f"bash -c 'echo {LAST_PACKET} >/dev/udp/{peer.address}/9'")
    lab.wait_for(lambda: LAST_PACKET.encode() in path.read_bytes(), "the capture to catch up")
    assert "\n0 packets dropped by kernel" in tcpdump.stop("INT").stderr


def capture_mount(guests, options, transforms=True):
    """Copy the file there and back; return the capture and both ends' view of the connection."""
    client, server = guests
    path = client.shared / f"{options}-{transforms}.pcap"
    client.load("cifs")
    client.run(f"echo {int(transforms)} >/sys/module/cifs/parameters/rdma_transforms")
    with capturing(client, server, path), \
            smb.mounted(client, server.address, f"cache=none,{options}") as mount:
        client.run(f"dd if=/tmp/file of={mount}/file bs=1M; "
                   f"dd if={mount}/file bs=1M | cmp - /tmp/file")
        ends = [smb.connections(guest)[-1] for guest in guests]
    return path, *ends


def decode(path, wanted, *fields):
    """Return one dictionary for each matching packet, of the lists of each field's values."""
    # The Artemis dissector claims TCP port 5445 unless it is turned off.
    output = subprocess.run(
        ["tshark", "-n", "-r", path, "--disable-protocol", "artemis", "-Y", wanted, "-Tfields",
         *(f"-e{field}" for field in fields)], capture_output=True, text=True, check=True).stdout
    return [{field: [int(value, 0) for value in column.split(",") if value]
             for field, column in zip(fields, line.split("\t"))} for line in output.splitlines()]


def the_message(path, kind, *fields):
    (packet,) = decode(path, f"smb_direct.{kind}", *(f"smb_direct.{name}" for name in fields))
    return {name: packet[f"smb_direct.{name}"][0] for name in fields}


def test_tshark_decodes_what_we_meant(guests):
    path, client, server = capture_mount(guests, "sign", transforms=False)

    both = {"version.min": 0x100, "version.max": 0x100, "preferred_send_size": 8136}
    request = both | {"credits.requested": 255, "max_receive_size": 8192,
                      "max_fragmented_size": int(client["max_recv_message"])}
    assert the_message(path, "negotiate_request", *request) == request
    response = both | {"version.negotiated": 0x100, "status": 0, "credits.requested": 255,
                       "max_receive_size": 8136, "max_read_write_size": 8 << 20,
                       "max_fragmented_size": int(server["max_recv_message"])}
    assert the_message(path, "negotiate_response", *response) == response
    assert client["max_send_message"] == server["max_recv_message"]
    assert client["send_size"] == server["send_size"] == "8136"

    fields = [f"smb_direct.{name}" for name in
              ("data_offset", "data_length", "remaining_length", "credits.requested")]
    for guest in guests:
        packets = decode(path, f"smb_direct.data_message && ip.src == {guest.address}", *fields)
        headers = [header for packet in packets for header in zip(*packet.values())]
        owed = 0
        for offset, length, remaining, requested in headers:
            assert offset == (24 if length else 0) and requested > 0
            assert not remaining or length == 8136 - 24, "a fragment was not packed full"
            assert not owed or length + remaining == owed
            owed = remaining
        assert max(length + remaining for _, length, remaining, _ in headers) > 600_000

    commands = {command for packet in decode(path, "smb_direct && smb2", "smb2.cmd")
                for command in packet["smb2.cmd"]}
    assert commands >= {0, 1, 3, 5, 8, 9}, "NEGOTIATE, SESSION_SETUP, TREE_CONNECT, CREATE, I/O"


@pytest.mark.parametrize("options, transforms", [("vers=3.1.1", True), ("sign", True),
                                                 ("seal", True), ("seal", False)])
def test_only_seal_hides_the_data(guests, options, transforms):
    path, _, server = capture_mount(guests, options, transforms)
    wire = path.read_bytes()
    assert len(wire) > 2 * 600_000
    if options == "seal":
        assert PATTERN.encode() not in wire
    else:
        assert wire.count(PATTERN.encode()) * len(PATTERN) > 600_000
    placed = int(server["rdma_read_bytes"]) + int(server["rdma_write_bytes"])
    assert bool(placed) == transforms
