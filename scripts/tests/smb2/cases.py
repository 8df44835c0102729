# SPDX-License-Identifier: GPL-2.0
"""What ksmbd must do over RDMA: python3 -m smb2.cases ADDRESS [NAME]..., in its own guest.

Prints, as JSON, each case's traceback or an empty text. A name that begins with "ms" has the
number of the case in Microsoft's server test suite that asks for the same behaviour.
"""

import itertools
import json
import os
import socket
import struct
import sys
import traceback
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import sockets

from . import client, wire
from .client import Connection, Gone
from .wire import CIPHERS, INVALID_PARAMETER, SIGNERS, V1, V1_INVALIDATE

SHARE = Path("/tmp/share")
CASES = {}
NAMES = (f"file-{number}" for number in itertools.count())


def case(*variants, ms=None):
    """Register a function once, or once for each variant. Microsoft's numbers rise from `ms`."""
    def register(function):
        for index, variant in enumerate(variants or [()]):
            words = variant if isinstance(variant, tuple) else (variant,)
            name = [*([f"ms{ms + index}"] if ms else []), function.__name__, *map(str, words)]
            CASES["-".join(name)] = partial(function, *words)
        return function
    return register


def connect(algorithm="plain", transforms=(), share="share", join=None, address=None, **how):
    protection = "seal" if algorithm in CIPHERS else "sign" if algorithm in SIGNERS else None
    if protection:
        how |= {"cipher": algorithm} if protection == "seal" else {"signers": [algorithm]}
    conn = Connection(address or sockets.address(), transforms=transforms, guid=join and join.guid,
                      **how)
    if protection == "sign" and conn.dialect == 0x311:
        assert wire.chosen(conn.contexts, wire.SIGNING_CONTEXT, 0) == SIGNERS[algorithm]
    return conn.log_in(protection, share, join)


@contextmanager
def opened(algorithm="plain", filled=True, **how):
    """Yield a connection, a file as long as the largest read, its path, and its bytes."""
    path = SHARE / next(NAMES)
    with connect(algorithm, **how) as conn:
        data = os.urandom(min(conn.max_read, conn.max_write))
        path.write_bytes(data if filled else b"")
        yield conn, conn.open(path.name), path, data
        assert len(set(conn.nonces)) == len(conn.nonces), "ksmbd has used a nonce twice"
    path.unlink()


def status_or_end(conn, message):
    try:
        return conn.call(message).status
    except Gone:
        return "gone"


def reads(algorithm, parts):
    with opened(algorithm) as (conn, file, _, data):
        step = len(data) // parts
        assert b"".join(conn.get(file, step, at) for at in range(0, len(data), step)) == data


def writes(algorithm, parts):
    with opened(algorithm, filled=False) as (conn, file, path, data):
        step = len(data) // parts
        for at in range(0, len(data), step):
            conn.put(file, data[at:at + step], at)
        assert path.read_bytes() == data == conn.get(file, len(data))


@case(("plain", 1), ms=43)
@case(("plain", 64), ms=45)
def read(algorithm, parts):
    reads(algorithm, parts)


@case(("plain", 1), ms=44)
@case(("plain", 64), ms=46)
def write(algorithm, parts):
    writes(algorithm, parts)


@case(ms=47)
def longest_list_of_descriptors():
    def cut(region, step):
        start, token, _ = struct.unpack("<QII", region.descriptors)
        return b"".join(struct.pack("<QII", start + step * index, token, step)
                        for index in range(4095))

    with opened(filled=False) as (conn, file, path, data):
        step = len(data) // 4095 + 1
        source, sink = conn.region(data.ljust(4095 * step)), conn.region(bytes(4095 * step))
        conn.must(client.placed_write(file, len(data), cut(source, step)))
        reply = conn.call(client.read(file, len(data), 0, cut(sink, step)))
        assert path.read_bytes() == data == conn.placed(reply, sink)


@case("offset", "length", "token", "deregistered", ms=48)
def bad_descriptor(fault):
    with opened() as (conn, file, _, data):
        region = conn.region(bytes(len(data) - (fault == "length")))
        start, token, _ = struct.unpack("<QII", region.descriptors)
        if fault == "deregistered":
            region.deregister()
        descriptor = struct.pack("<QII", len(data) + 1 if fault == "offset" else start,
                                 token + (fault == "token"), len(data))
        assert status_or_end(conn, client.read(file, len(data), 0, descriptor))
    reads("plain", 1)


@case(("WRITE", V1_INVALIDATE), ("READ", V1_INVALIDATE), ("WRITE", V1), ("READ", V1), ms=52)
def descriptor_used_twice(command, channel):
    with opened(filled=command == "READ", dialect=0x302) as (conn, file, path, data):
        region = conn.region(bytes(len(data)) if command == "READ" else data)
        message = (client.read(file, len(data), 0, region.descriptors, channel) if command == "READ"
                   else client.placed_write(file, len(data), region.descriptors, channel))
        conn.must(message)
        assert region.memory.raw == path.read_bytes() == data
        assert conn.invalidated == (None if channel == V1 else region.token)
        assert status_or_end(conn, message) == (0 if channel == V1 else "gone")


@case("WRITE", "READ", ms=56)
def dialect_3_0_cannot_invalidate(command):
    with opened(dialect=0x300) as (conn, file, _, data):
        conn.put(file, data)
        message, region = conn.offer(file, data, channel=V1_INVALIDATE)
        if command == "READ":
            message = client.read(file, len(data), 0, region.descriptors, V1_INVALIDATE)
        assert conn.call(message).status == INVALID_PARAMETER


@case("loopback", "same-interface", ms=58)
def rdma_channel_joins_tcp(way):
    address = "127.0.0.1" if way == "loopback" else None
    with opened(filled=False, rdma=False, dialect=0x300, address=address) as (tcp, file, _, data):
        tcp.must(client.write(file, data))
        reply = tcp.must(client.ioctl(0x1401fc))
        listed = reply.buffer(*reply.field("II", 32))
        capable = [socket.inet_ntoa(listed[at + 28:at + 32]) for at in range(0, len(listed), 152)
                   if listed[at + 8] & 2 and listed[at + 24] == socket.AF_INET]
        assert capable == [sockets.address()]
        with connect(dialect=0x300, join=tcp) as rdma:
            assert rdma.get(file, len(data)) == data


@case("AES-CMAC")
def signing_client_without_transforms(algorithm):
    with opened(algorithm, filled=False, transforms=()) as (conn, file, _, data):
        assert conn.agreed() is None
        conn.put(file, data)
        assert conn.get(file, len(data)) == data
        assert conn.must(client.read(file, len(data))).body[16:] == data


@case("plain", "AES-CMAC")
def odd_sizes_and_the_end_of_the_file(algorithm):
    with opened(algorithm, filled=False) as (conn, file, _, data):
        for size in (1, 15, 63, 64, 65, 4097, 70001):
            conn.put(file, data[:size], channel=V1_INVALIDATE)
            assert conn.get(file, size + 100, channel=V1_INVALIDATE) == data[:size]
        region = conn.region(bytes(100))
        reply = conn.call(client.read(file, 100, size, region.descriptors))
        assert reply.status == wire.END_OF_FILE


@case("rdma", "tcp")
def sealed_request_with_the_signed_flag(transport):
    with connect("AES-128-GCM", rdma=transport == "rdma") as conn:
        conn.must(replace(client.create(next(NAMES)), flags=wire.SIGNED))


@case()
def message_of_the_offered_size():
    with opened() as (conn, file, _, _):
        offered, *_ = struct.unpack("4I", conn.sock.getsockopt(sockets.SOL, sockets.INFO, 16))
        assert offered > 2 * conn.max_write
        assert conn.call(client.write(file, bytes(offered - 112))).status == INVALID_PARAMETER
        conn.must(client.echo())


@case()
def long_message_before_a_login():
    with Connection(sockets.address()) as conn:
        assert status_or_end(conn, client.write(client.SAME_FILE, bytes(20000))) == "gone"


def main():
    outcomes = dict.fromkeys(sys.argv[2:] or CASES, "")
    for name in outcomes:
        try:
            CASES[name]()
        except Exception:
            outcomes[name] = traceback.format_exc()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
