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
from .wire import (AUTH_TAG_MISMATCH, CIPHERS, ENCRYPTION, INVALID_PARAMETER, INVALID_SIGNATURE,
                   SIGNERS, SIGNING, V1, V1_INVALIDATE, flipped, padded)

SHARE = Path("/tmp/share")
PARAMETERS = Path("/sys/module/ksmbd/parameters")
BOTH = (ENCRYPTION, SIGNING)
ALGORITHMS = [*CIPHERS, *SIGNERS]
# One of each kind, and none.
KINDS = ("plain", "AES-128-GCM", "AES-CMAC", "AES-GMAC")
# A DCE/RPC bind to srvsvc 3.0, in NDR.
BIND = (struct.pack("<4BIHHI2HIB3xHBx", 5, 0, 11, 3, 0x10, 72, 0, 1, 4280, 4280, 0, 1, 0, 1)
        + bytes.fromhex("c84f324b7016d30112785a47bf6ee188 03000000"
                        "045d888aeb1cc9119fe808002b104860 02000000"))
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


def connect(algorithm="plain", transforms=BOTH, share="share", join=None, address=None, **how):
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


@contextmanager
def parameter(name, value):
    before = (PARAMETERS / name).read_text()
    (PARAMETERS / name).write_text(value)
    try:
        yield
    finally:
        (PARAMETERS / name).write_text(before)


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
@case(*((name, 1) for name in CIPHERS), ("AES-128-GCM", 64), ms=60)
@case(("AES-GMAC", 1), ("AES-CMAC", 1), ms=84)
@case(("AES-GMAC", 64))
def read(algorithm, parts):
    reads(algorithm, parts)


@case(("plain", 1), ms=44)
@case(("plain", 64), ms=46)
@case(*((name, 1) for name in CIPHERS), ("AES-128-CCM", 64), ms=65)
@case(("AES-GMAC", 1), ("AES-CMAC", 1), ms=86)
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


def resized(field, by):
    def change(transform):
        value = getattr(transform, field)
        return {"transform": replace(transform, **{field: (value + b"\0")[:len(value) + by]})}
    return change


def bit_of(field):
    return lambda transform: {
        "transform": replace(transform, **{field: flipped(getattr(transform, field), 2)})}


# What is wrong with a WRITE, as arguments for its transform's pack() and a few more.
WRONG = {
    "no-count": lambda _: {"count": 0},
    "twice": lambda one: {"count": 2, "entries": 2 * padded(one.entry())},
    "both-types": lambda one: {"count": 2, "entries": padded(one.entry())
                               + padded(replace(one, kind=SIGNING).entry())},
    "other-type": lambda one: {"transform": replace(one, kind=3 - one.kind)},
    "no-padding": lambda one: {"entries": one.entry()},
    "nested-channel": lambda _: {"channel": wire.TRANSFORM},
    "long-tag": resized("tag", 1), "short-tag": resized("tag", -1),
    "long-nonce": resized("nonce", 1), "short-nonce": resized("nonce", -1),
    "tag-bit": bit_of("tag"), "nonce-bit": bit_of("nonce"),
    "data-bit": lambda _: {}, "none-agreed": lambda _: {}, "other-agreed": lambda _: {},
    "request-sealed": lambda _: {}, "request-plain": lambda _: {},
}


@case(*(("AES-128-CCM", fault) for fault in ("none-agreed", "no-count", "twice", "both-types")),
      ("AES-128-GCM", "no-padding"), ("AES-128-GCM", "long-tag"),
      *((name, fault) for fault in ("long-nonce", "short-nonce") for name in CIPHERS), ms=70)
@case(("AES-GMAC", "request-sealed"), ("AES-GMAC", "other-agreed"), ("AES-CMAC", "tag-bit"),
      ("AES-GMAC", "none-agreed"), ("AES-CMAC", "no-count"), ms=88)
@case(*((name, fault) for name in ALGORITHMS for fault in ("data-bit", "tag-bit", "nonce-bit")
        if name != "AES-CMAC" or fault == "data-bit"),
      *((name, fault) for name in KINDS[1:] for fault in ("short-tag", "other-type",
                                                          "nested-channel")),
      ("AES-128-GCM", "request-plain"))
def refused_write(algorithm, fault):
    agreed = {"none-agreed": (), "other-agreed": [ENCRYPTION]}.get(fault, BOTH)
    with opened(algorithm, transforms=agreed) as (conn, file, path, data):
        guard = conn.sealer if algorithm in CIPHERS else conn.signer
        placed, transform = guard.protect(os.urandom(5000))
        how = {"transform": transform, "channel": V1} | WRONG[fault](transform)
        region = conn.region(flipped(placed, -1) if fault == "data-bit" else placed)
        conn.protection = {"request-sealed": "seal", "request-plain": None}.get(fault,
                                                                                conn.protection)
        info = how.pop("transform").pack(region.descriptors, **how)
        status = conn.call(client.placed_write(file, len(placed), info, wire.TRANSFORM)).status
        if fault.endswith(("-bit", "-tag", "-nonce")):
            assert status == (AUTH_TAG_MISMATCH if algorithm in CIPHERS else INVALID_SIGNATURE)
        else:
            assert status == INVALID_PARAMETER, hex(status)
        assert path.read_bytes() == data
        conn.must(client.write(file, b"The connection lives."))


@case(*KINDS[1:])
def write_without_its_transform(algorithm):
    with opened(algorithm) as (conn, file, path, data):
        region = conn.region(bytes(5000))
        reply = conn.call(client.placed_write(file, 5000, region.descriptors))
        assert (reply.status, path.read_bytes()) == (INVALID_PARAMETER, data)


@case(*KINDS[1:])
def earlier_data_is_placed_again(algorithm):
    with opened(algorithm) as (conn, file, path, data):
        _, earlier = conn.offer(file, os.urandom(5000))
        message, region = conn.offer(file, os.urandom(5000))
        region.memory.raw = earlier.memory.raw
        assert conn.call(message).status in (AUTH_TAG_MISMATCH, INVALID_SIGNATURE)
        assert path.read_bytes() == data


@case()
def sealed_data_is_never_placed_in_the_clear():
    with opened("AES-128-GCM", transforms=[SIGNING]) as (conn, file, path, data):
        region = conn.region(bytes(5000))
        for message in (client.read(file, 5000, 0, region.descriptors),
                        client.placed_write(file, 5000, region.descriptors)):
            assert conn.call(message).status == INVALID_PARAMETER
        assert (region.memory.raw, path.read_bytes()) == (bytes(5000), data)


@case()
def cmac_signs_no_data_that_is_a_message():
    with opened("AES-CMAC") as (conn, file, path, _):
        path.write_bytes(bytes(replace(client.echo(), flags=wire.SIGNED, session=conn.session)))
        region = conn.region(bytes(68))
        assert conn.call(client.read(file, 68, 0, region.descriptors)).status == wire.NOT_SUPPORTED
        assert conn.must(client.read(file, 68)).body[16:] == path.read_bytes()


@case(*SIGNERS)
def signing_client_without_transforms(algorithm):
    with opened(algorithm, filled=False, transforms=()) as (conn, file, _, data):
        assert conn.agreed() is None
        conn.put(file, data)
        assert conn.get(file, len(data)) == data
        assert conn.must(client.read(file, len(data))).body[16:] == data


@case(*KINDS)
def odd_sizes_and_the_end_of_the_file(algorithm):
    with opened(algorithm, filled=False) as (conn, file, _, data):
        for size in (1, 15, 63, 64, 65, 4097, 70001):
            conn.put(file, data[:size], channel=V1_INVALIDATE)
            assert conn.get(file, size + 100, channel=V1_INVALIDATE) == data[:size]
        region = conn.region(bytes(100))
        reply = conn.call(client.read(file, 100, size, region.descriptors))
        assert reply.status == wire.END_OF_FILE


@case(*KINDS)
def compound(algorithm):
    with opened(algorithm, filled=False) as (conn, file, _, data):
        message, _source = conn.offer(file, data[:5001])
        sinks = [conn.region(bytes(5001)) for _ in "ab"]
        conn.send(message, *(client.read(file, 5001, 0, sink.descriptors) for sink in sinks),
                  client.read(file, 5001), client.write(file, b"last"))
        assert not conn.receive().status
        assert [conn.placed(conn.receive(), sink) for sink in sinks] == [data[:5001]] * 2
        assert conn.receive().buffer(80, 5001) == data[:5001] and not conn.receive().status


@case(*KINDS[1:])
def bound_channel(algorithm):
    with opened(algorithm) as (first, file, _, data), connect(algorithm, join=first) as second:
        for one, other in ((first, second), (second, first)):
            data = data[::-1]
            one.put(file, data)
            assert other.get(file, len(data)) == data
        if algorithm in CIPHERS:
            assert not set(first.nonces) & set(second.nonces)


@case(*KINDS)
def named_pipe(algorithm):
    with connect(algorithm, share="IPC$") as conn:
        inline, placed = (conn.open("srvsvc", options=0) for _ in "ab")
        conn.must(client.write(inline, BIND))
        answer = conn.must(client.read(inline, 4280)).body[16:]
        conn.put(placed, BIND, channel=V1_INVALIDATE)
        # The group's id, at 20, differs.
        assert conn.get(placed, 4280, channel=V1_INVALIDATE)[:20] == answer[:20]
        assert answer[2] == 12


@case()
def named_pipe_refuses_bad_descriptors_and_data():
    with connect("AES-GMAC", share="IPC$") as conn:
        pipe = conn.open("srvsvc", options=0)
        message, region = conn.offer(pipe, BIND)
        region.memory.raw = flipped(BIND)
        assert conn.call(message).status == INVALID_SIGNATURE
        conn.put(pipe, BIND)
        short = conn.region(bytes(8))
        for descriptors in (short.descriptors[:9], short.descriptors):
            assert conn.call(client.read(pipe, 4280, 0, descriptors)).status == INVALID_PARAMETER
        conn.must(client.close(pipe))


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


@case()
def transforms_that_are_agreed():
    def agreed(transforms, **how):
        with Connection(sockets.address(), transforms=transforms, **how) as conn:
            return conn.negotiated.status or conn.agreed()

    assert agreed([9, SIGNING, ENCRYPTION]) == [ENCRYPTION, SIGNING]
    assert agreed(BOTH, cipher=None) == [SIGNING]
    assert agreed([9]) == agreed([SIGNING], rdma=False) == [0]
    assert agreed(BOTH, rdma=False) == [ENCRYPTION]
    with parameter("rdma_signing_over_tcp", "Y"):
        assert agreed(BOTH, rdma=False, signers=["AES-GMAC"]) == [ENCRYPTION, SIGNING]
        assert agreed(BOTH, rdma=False, signers=["AES-CMAC"]) == [ENCRYPTION]
    with parameter("rdma_transforms", "N"):
        assert agreed(BOTH) is None
    for transforms, data in ((BOTH, client.ids(BOTH, 6)), ((), client.ids((), 6)),
                             ((), client.ids(BOTH, 6)[:-1])):
        assert agreed(transforms, extra=[(wire.TRANSFORM_CONTEXT, data)]) == INVALID_PARAMETER


@case()
def signing_algorithm_that_is_agreed():
    def agreed(*signers):
        with Connection(sockets.address(), rdma=False, signers=signers) as conn:
            conn.log_in("sign").open(next(NAMES))
            return wire.chosen(conn.contexts, wire.SIGNING_CONTEXT, None)

    assert [agreed("AES-GMAC", "AES-CMAC"), agreed("AES-CMAC", "AES-GMAC")] == [2, 1]
    assert agreed() is None
    with parameter("gmac", "N"):
        assert agreed("AES-GMAC", "AES-CMAC") == 1


@case()
def gmac_refuses_a_changed_request():
    with opened("AES-GMAC") as (conn, file, path, data):
        conn.send_bytes(flipped(conn.encode(client.write(file, b"text")), -1))
        assert (conn.receive(checked=False).status, path.read_bytes()) == (wire.ACCESS_DENIED, data)


@case("alone", "in-a-compound")
def gmac_signs_no_second_response_to_one_id(where):
    with opened("AES-GMAC") as (conn, file, _, _):
        # A CANCEL names an id again, and may.
        conn.must(client.read(file, 10))
        conn.send_bytes(bytes(conn.signer.signed(replace(
            client.echo(), command=wire.CANCEL, id=conn.next_id - 1, session=conn.session))))
        conn.send(client.read(file, 10), client.read(file, 10))
        assert not conn.receive().status and not conn.receive().status
        conn.next_id -= 2 if where == "alone" else 1
        assert status_or_end(conn, client.read(file, 20)) == "gone"


@case(*itertools.product(SIGNERS, ("wrongly-signed", "replayed")))
def gmac_signs_nothing_before_a_binding_is_complete(algorithm, kind):
    """Every connection counts its ids from 0, so the session's key would meet them again."""
    with connect(algorithm, rdma=False) as first:
        owner = wire.Signer(SIGNERS["AES-GMAC"], first.signer.key)
        for _ in range(2):
            with Connection(first.address, rdma=False, signers=["AES-GMAC"],
                            guid=first.guid) as other:
                other.session, other.protection = first.session, "sign"
                other.signer = (owner if kind == "replayed"
                                else wire.Signer(SIGNERS["AES-GMAC"], bytes(16)))
                for token, status in ((client.NTLM_NEGOTIATE, wire.MORE_PROCESSING),
                                      (b"NTLMSSP\0" + bytes(24), INVALID_PARAMETER)):
                    other.send(client.session_setup(token, binds=True))
                    reply = other.receive(checked=False)
                    assert reply.status == status, hex(reply.status)
                    assert reply.signature != owner.signed(reply).signature
        first.open(next(NAMES))


@case()
def gmac_signs_a_new_login_on_a_bound_channel_with_its_own_key():
    how = {"algorithm": "AES-GMAC", "rdma": False, "cipher": None}
    with connect(**how) as first, connect(**how, join=first) as second:
        reply = second.call(client.session_setup(client.NTLM_NEGOTIATE))
        assert reply.status == wire.MORE_PROCESSING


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
