# SPDX-License-Identifier: GPL-2.0
"""RDMA on user memory, and who may do what."""

import fcntl
import mmap
import os
import resource
import select
import signal
import socket
import struct
from pathlib import Path

from . import (COLLECT, INVALIDATE, PEER_READS, READ, REGISTER, SOL, START_READ, START_WRITE, WRITE,
               Region, child, events, fails, frame, fresh, outcomes, pair, start, status, take,
               transfer, until)

NOBODY = 65534


def offer(client, server, *arguments):
    """Register, and send the message that makes it take effect."""
    region = Region(client, *arguments)
    client.sendall(frame(region.descriptors))
    assert take(server) == region.descriptors
    return region


def drop_privilege(group=NOBODY):
    os.setgroups([])
    os.setgid(group)
    os.setuid(NOBODY)


def pinned():
    # With several CPUs, each keeps its latest counts to itself.
    for refresh in Path("/proc/sys/vm").glob("stat_refresh"):
        refresh.read_text()
    counts = dict(map(str.split, Path("/proc/vmstat").read_text().splitlines()))
    return int(counts["nr_foll_pin_acquired"]) - int(counts["nr_foll_pin_released"])


def case_data_moves_both_ways_and_the_answer_invalidates():
    client, server = pair()
    first, second = os.urandom(300001), os.urandom(70000)
    region = offer(client, server, first)
    assert transfer(server, READ, bytes(len(first)), region.descriptors) == first
    transfer(server, WRITE, second, region.descriptors, 4097)
    with fails("ERANGE"):
        transfer(server, WRITE, b"x", region.descriptors, len(first))
    token = struct.pack("I", region.token)
    server.sendmsg([frame(b"done")], [(SOL, INVALIDATE, token)])
    assert client.recvmsg(100, 100)[:2] == (frame(b"done"), [(SOL, INVALIDATE, token)])
    region.deregister()
    assert region.memory.raw == first[:4097] + second + first[74097:]
    with fails("ENOENT"):
        region.deregister()


def case_the_peer_reaches_only_what_it_was_given():
    for deregister in (False, True):
        client, server = pair()
        region = offer(client, server, b"mine", 3 if deregister else PEER_READS)
        if deregister:
            region.deregister()
        # An iWARP Write completes before it is refused.
        with fails("EIO", "ECONNRESET", "EPIPE"):
            transfer(server, WRITE, b"ours", region.descriptors)
            transfer(server, READ, b"ours", region.descriptors)
        assert region.memory.raw == b"mine"


def case_only_the_callers_own_memory_can_be_registered():
    client, _ = pair()
    room = mmap.mmap(-1, 4096)
    text = int(Path("/proc/self/maps").read_text().split("-")[0], 16)
    for first, access in ((0, 1), (0xffff888000000000, 1), (2**64 - 8, 1), (text, 2)):
        with fails("EFAULT"):
            fcntl.ioctl(client, REGISTER, bytearray(struct.pack("3Q4I", first, 16, id(room), 1,
                                                                access, 0, 0)))
    assert " registrations=0 " in status("connections") and not pinned()


def case_pinned_pages_count_against_the_limit():
    client, _ = pair()

    def greedy():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (1 << 20, 1 << 20))
        drop_privilege()
        region = Region(client, bytes(700000))
        with fails("ENOMEM"):
            Region(client, bytes(700000))
        with fails("ENOMEM"):
            transfer(client, READ, bytes(700000), region.descriptors)
        region.deregister()
        Region(client, bytes(700000))
    with child(greedy):
        pass
    assert pinned()
    client.close()
    until(lambda: not pinned())


def case_opening_takes_privilege_or_the_group():
    def stranger():
        drop_privilege()
        with fails("EPERM"):
            fresh()

    def member():
        drop_privilege(77)
        with fails("EACCES"), fresh(socket.AF_INET6) as listener:
            listener.listen()
        pair()
    group = Path("/sys/module/smbdirect_socket/parameters/group")
    group.write_text("77")
    with child(stranger), child(member):
        pass
    group.write_text("-1")


def case_a_process_killed_in_a_transfer_leaves_nothing_pinned():
    client, server = pair()
    region = offer(client, server, bytes(2 << 20))

    def busy():
        while True:
            transfer(server, READ, bytes(2 << 20), region.descriptors)
    before = pinned()
    with child(busy) as pid:
        until(lambda: pinned() > before)
        os.kill(pid, signal.SIGKILL)
    assert pinned() == before
    client.close()
    until(lambda: not pinned())


def collect(sock, count):
    ended = []
    while len(ended) < count:
        assert events(sock, select.POLLPRI) & select.POLLPRI
        ended += outcomes(sock)
    assert not events(sock, select.POLLPRI, 0) & select.POLLPRI
    return sorted(ended)


def case_started_transfers_end_once_and_stay_pinned_until_collected():
    client, server = pair()
    data = os.urandom(32 * 10000)
    source, sink = offer(client, server, data), offer(client, server, bytes(len(data)))
    before = pinned()
    buffers = [start(server, START_READ, n, bytes(10000), source.descriptors, n * 10000)
               for n in range(32)]
    until(lambda: f" rdma_read_bytes={len(data)} " in status("connections"))
    assert pinned() >= before + 32 * 3
    with fails("EFAULT"):
        fcntl.ioctl(server, COLLECT, 0)
    with fails("ERANGE"):
        start(server, START_READ, 99, b"x", source.descriptors, len(data))
    assert collect(server, 32) == [(n, 0) for n in range(32)] and pinned() == before

    buffers = [start(server, START_WRITE, n, buffers[n].raw[:-1], sink.descriptors, n * 10000)
               for n in range(32)]
    assert collect(server, 32) == [(n, 0) for n in range(32)]
    server.sendall(frame(b"done"))
    assert take(client) == b"done" and sink.memory.raw == data


def case_started_transfers_are_limited_and_a_close_ends_them():
    client, server = pair()
    source = offer(client, server, bytes(100000))
    before = pinned()

    def greedy():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (150000, 150000))
        drop_privilege()
        kept = start(server, START_READ, 0, bytes(100000), source.descriptors)
        assert events(server, select.POLLPRI)
        with fails("ENOMEM"):
            start(server, START_READ, 1, kept.raw[:-1], source.descriptors)
        assert collect(server, 1) == [(0, 0)]
        start(server, START_READ, 1, bytes(100000), source.descriptors)
    with child(greedy):
        pass
    kept = [start(server, START_READ, n, bytes(100), source.descriptors) for n in range(1023)]
    with fails("ENOBUFS"):
        start(server, START_READ, len(kept), b"x", source.descriptors)
    server.close()
    assert pinned() == before
