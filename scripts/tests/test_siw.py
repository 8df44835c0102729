# SPDX-License-Identifier: GPL-2.0
"""siw on 7.3 and 6.12, where being made of TCP sockets shows: strangers, and namespaces."""

import re

import pytest

import lab
from lab import smb

STRANGER = """
import socket, struct, sys, time
kind, address = sys.argv[1], (sys.argv[2], 5445)
kept = []
if kind == "burst":
    kept = [socket.socket() for _ in range(200)]
    for stream in kept:
        stream.setblocking(False)
    for stream in kept:
        stream.connect_ex(address)
    time.sleep(0.5)
    for stream in kept:
        stream.close()
else:
    for _ in range(20):
        stream = socket.create_connection(address, 10)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if kind == "reset":
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if kind == "request":
            stream.send(b"GET / HTTP/1.0\\r\\nHost: server\\r\\n\\r\\n")
        if kind == "trickle":
            for _ in range(8):
                stream.send(b"M")
        if kind == "pause":
            time.sleep(0.02)
        if kind in ("trickle", "silence"):
            kept.append(stream)
        else:
            stream.close()
        time.sleep(0.02)
print("done", flush=True)
time.sleep(600)
"""


@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=pytest.mark.xdist_group(f"siw-{name}")) for name in ("fast", "lts")])
def site(request):
    # Poison turns a use after free into a report, and the traces show what is allocated.
    with lab.pair(lab.build(lab.kernel(request.param)), driver="siw",
                  args=["slab_debug=FZPU,kmalloc-*"]) as (client, server):
        client.run("cat >/tmp/stranger.py", input=STRANGER)
        yield client, server, smb.Server(server)


def objects_of_siw(guest):
    traces = guest.out("cat /sys/kernel/debug/slab/kmalloc-*/alloc_traces")
    return sum(map(int, re.findall(r"(?m)^ *(\d+) \S+ \[siw\]", traces)))


@pytest.mark.parametrize("kind", ["close", "reset", "pause", "request", "silence", "trickle",
                                  "burst"])
def test_listener_outlives_tcp_strangers(site, kind):
    client, server, ksmbd = site
    before = objects_of_siw(server)
    assert before
    stranger = client.start(f"exec python3 -I /tmp/stranger.py {kind} {server.address}")
    stranger.expect("^done")
    with smb.mounted(client, server.address) as mount:
        client.run(f"touch {mount}/{kind}")
    lab.wait_for(lambda: objects_of_siw(server) <= before, "siw to forget the strangers", 30)
    stranger.stop()
    ksmbd.stop()
    ksmbd.start()


def test_mount_in_a_namespace_outlives_a_server_restart(site):
    client, server, ksmbd = site
    client.load("cifs")
    client.delete_link()
    # vec0 cannot move, so it becomes the uplink of a switch that the namespace plugs into.
    client.run("ip address flush dev vec0; ip link add switch up arp off type bridge; "
               "ip link set vec0 master switch; ip netns add box; "
               "ip link add plug mtu 4200 type veth peer name eth0 mtu 4200 netns box; "
               "ip link set plug up arp off master switch")
    server.run("ip neighbour flush dev vec0")
    client.run("exec nsenter --net=/run/netns/box sh -e", input=f"""
        ip link set lo up; ip link set eth0 up; ip address add {client.address}/24 dev eth0
        rdma link add siw0 type siw netdev eth0
        mkdir -p {smb.MOUNT}
        mount.cifs //{server.address}/share {smb.MOUNT} \
            -o rdma,hard,user={smb.USER},pass={smb.PASSWORD}
    """)
    ksmbd.stop()
    ksmbd.start()
    client.run(f"until mkdir {smb.MOUNT}/after; do sleep 0.2; done; umount {smb.MOUNT}", 30)
    assert server.out(f"ls -d {smb.SHARE}/after")
    ksmbd.stop()
    server.assert_clean()
    client.unload("cifs", "smbdirect")
    client.run("nsenter --net=/run/netns/box rdma link delete siw0; ip netns delete box")
