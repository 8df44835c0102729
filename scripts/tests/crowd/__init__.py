# SPDX-License-Identifier: GPL-2.0
"""What the tests of admission share: idle clients, and a server's limits and memory."""

import json
import re
from collections import Counter
from contextlib import contextmanager

import lab
from diagnosis import only, records
from lab import smb

MIB = 1 << 20
PARAMETERS = "/sys/module/smbdirect/parameters"
LIMITS = ("max_connections", "max_connections_per_peer", "max_memory")
REFUSED = "Connection refused"


class Ends:
    """A guest's connections and listeners, which stay idle until they are closed."""

    def __init__(self, guest):
        guest.load("smbdirect_perf")
        self.guest = guest
        self.calls = 0
        self.process = guest.start(f"PYTHONPATH={lab.ROOT}/scripts exec python3 "
                                   f"{lab.ROOT}/scripts/tests/crowd/ends.py", interactive=True)

    def call(self, *request):
        self.calls += 1
        self.process.write(json.dumps([self.calls, *request]) + "\n")
        return json.loads(self.process.expect(rf"^{self.calls} (.*)\n", 900)[1])

    def listen(self, address, port):
        """Listen with a backlog of 8, and never accept."""
        self.call("listen", address, port)

    def connect(self, address, sources, port=None, at_once=1):
        """Connect once from each source. Count those that got in, by source, and the errors."""
        return Counter(self.call("connect", address, port or self.guest.port, sources, at_once))

    def close(self):
        self.call("close")


def add_addresses(guest, count):
    """Give a guest more addresses on its network, and return them."""
    addresses = [f"192.0.2.{number}" for number in range(10, 10 + count)]
    guest.run("ip -batch -", input="".join(f"address add {address}/24 dev {guest.netdev}\n"
                                           for address in addresses))
    lab.wait_for(lambda: addresses[-1] in only(records(guest, "devices"))["addresses"].split(","),
                 "the device to have the addresses")
    return addresses


def write(guest, name, value, check=True):
    """Set a parameter, in one write."""
    return guest.run(f"dd of={PARAMETERS}/{name} bs=64k status=none", input=str(value),
                     check=check)


def read(guest, name):
    return guest.out(f"cat {PARAMETERS}/{name}")


def budget(guest):
    return only(records(guest, "budget"))


def await_empty(guest):
    def empty():
        now = budget(guest)
        return not any(now[key] for key in ("connections", "peers", "memory", "reserved"))
    lab.wait_for(empty, "the budget to come back", 300)


def refused(guest):
    return sum({one["id"]: one["refused"] for one in records(guest, "listeners")}.values())


def meminfo(guest, key):
    return int(re.search(rf"{key}: +(\d+)", guest.out("cat /proc/meminfo"))[1]) << 10


@contextmanager
def leaving(guest, available):
    """Take memory that cannot be reclaimed, until only so many bytes are available."""
    guest.run("mount -n -o remount,size=100% /tmp")
    guest.run(f"fallocate -l {meminfo(guest, 'MemAvailable') - available} /tmp/ballast")
    try:
        yield
    finally:
        guest.run("rm /tmp/ballast")


def assert_writable(client, path):
    client.run("head -c 4M /dev/urandom >/tmp/data; "
               f"dd if=/tmp/data of={path}/data bs=4M conv=fsync; "
               f"dd if={path}/data bs=4M iflag=direct | cmp - /tmp/data")


def assert_newcomer_mounts(client, server, source):
    peers = budget(server)["peers"]
    with smb.mounted(client, server.address, f"nosharesock,srcaddr={source}", "/mnt/new") as path:
        assert any(one["peer"].startswith(f"{source}:") for one in records(server, "connections"))
        assert_writable(client, path)
    lab.wait_for(lambda: budget(server)["peers"] <= peers, "the newcomer's room to be free again")
