# SPDX-License-Identifier: GPL-2.0
"""Crowds against ksmbd, with the module's default limits. `make test-crowd` runs these."""

import os
import time
from contextlib import contextmanager

import pytest

import crowd
import lab
from crowd import MIB, REFUSED
from diagnosis import log_lines, records
from lab import smb

KERNEL = os.environ.get("SMBDIRECT_KERNEL", "fast")
NO_KSMBD_LIMIT = ["max connections = 65536"]


@contextmanager
def hosts(memory, settings=()):
    with lab.pair(lab.build(lab.kernel(KERNEL)), memory=memory) as (client, server):
        smb.Server(server, settings)
        ends = crowd.Ends(client)
        began = time.monotonic()
        with smb.mounted(client, server.address) as path:
            before = [one["id"] for one in records(client, "connections")]
            yield client, server, ends
            crowd.assert_writable(client, path)
            assert records(client, "connections")[0]["id"] in before, "the mount reconnected"
        assert "Out of memory" not in server.log() and "oom-killer" not in server.log()
        # What ksmbd turns away is logged at the kernel's usual rate, as it is for TCP.
        lines, seconds = log_lines(server), time.monotonic() - began
        by_ksmbd = sum("ksmbd refused it" in line or "suppressed" in line for line in lines)
        assert by_ksmbd <= 11 * (1 + seconds // 5)
        assert len(lines) - by_ksmbd <= 10 * (1 + seconds // 60)
        ends.close()
        crowd.await_empty(server)


def tell(server, outcome):
    print(f"\n{outcome.total() - outcome[REFUSED]} got in and {outcome[REFUSED]} were refused;",
          f"{crowd.budget(server)['memory'] // MIB} MiB held,",
          f"{crowd.meminfo(server, 'MemAvailable') // MIB} MiB still available;",
          f"{len(log_lines(server))} lines logged")
    assert crowd.refused(server) == outcome[REFUSED]


@pytest.mark.parametrize("memory", ["1G", "2G"])
def test_1000_from_one_address_leave_room_for_others(memory):
    with hosts(memory) as (client, server, ends):
        stranger, newcomer = crowd.add_addresses(client, 2)
        with crowd.leaving(server, 400 * MIB):
            outcome = ends.connect(server.address, [stranger] * 1000, at_once=8)
            tell(server, outcome)
            # Those past its own limit, ksmbd ends as soon as they are up.
            assert set(outcome) <= {stranger, REFUSED, "Connection reset by peer"}
            assert 50 < crowd.budget(server)["connections"] < 200
            crowd.assert_writable(client, smb.MOUNT)
            crowd.assert_newcomer_mounts(client, server, newcomer)


def test_200_addresses_are_refused_before_memory_runs_out():
    with hosts("2G", NO_KSMBD_LIMIT) as (client, server, ends):
        strangers = crowd.add_addresses(client, 200)
        with crowd.leaving(server, 400 * MIB):
            outcome = ends.connect(server.address, strangers * 5, at_once=8)
            tell(server, outcome)
            assert REFUSED in outcome and set(outcome) <= {*strangers, REFUSED}
            assert crowd.meminfo(server, "MemAvailable") > 64 * MIB
            crowd.assert_writable(client, smb.MOUNT)


# AGENT_LISTEN on two ports, each with the largest backlog.
LISTENERS = """
import fcntl, os, signal, struct
for port in (2000, 2001):
    fcntl.ioctl(os.open("/sys/kernel/debug/smbdirect_agent", os.O_RDWR), 0x40346101,
                struct.pack("13I", 0, port, 1024, *[0] * 10))
print("listening", flush=True)
signal.pause()
"""


def test_a_host_with_room_holds_2000_at_once():
    with lab.pair(lab.build(lab.kernel(KERNEL), "scripts/tests/agent"), memory="8G") as pair:
        client, server = pair
        server.load("smbdirect_agent")
        server.start("exec python3 -", LISTENERS).expect("listening")
        ends = crowd.Ends(client)
        outcome = ends.connect(server.address, [client.address] * 1000, 2000, at_once=8)
        outcome += ends.connect(server.address, [client.address] * 1000, 2001, at_once=8)
        tell(server, outcome)
        assert records(client, "failures") == records(server, "failures") == []
        assert outcome == {client.address: 2000}
        assert crowd.budget(server)["connections"] == 2000


def test_ksmbd_with_room_takes_2000():
    """They need not all be there at the end: 7.3's ksmbd allows 45 s for a login."""
    with hosts("8G", NO_KSMBD_LIMIT) as (client, server, ends):
        outcome = ends.connect(server.address, [client.address] * 2000, at_once=8)
        tell(server, outcome)
        assert outcome == {client.address: 2000}
