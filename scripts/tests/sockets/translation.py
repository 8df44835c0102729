# SPDX-License-Identifier: GPL-2.0
"""The SMB2 server mode, between a client and a server that are both written out by hand."""

import contextlib
import itertools
import os
import re
import select
import struct
from pathlib import Path

from . import (INVALIDATE, SOL, Region, child, counter, events, fails, frame, pair, status, take,
               until)

NEGOTIATE, LOGIN, READ, WRITE = 0, 1, 8, 9
SIGNED = 8


def header(command, number, status=0, flags=0, following=0):
    return struct.pack("<4sHHIHHIIQ32x", b"\xfeSMB", 64, 1, status, command, 1, flags, following,
                       number)


def channel(length, descriptors, kind):
    return struct.pack("<IIHH", kind, length, 112, len(descriptors))


def read(number, length, descriptors, kind=1, **more):
    return (header(READ, number, **more) + struct.pack("<HHI28x", 49, 0, length) +
            channel(0, descriptors, kind) + descriptors)


def write(number, length, descriptors, kind=1, **more):
    return (header(WRITE, number, **more) + struct.pack("<H30x", 49) +
            channel(length, descriptors, kind) + bytes(4) + descriptors)


def data(number, payload, **more):
    return header(READ, number, **more) + struct.pack("<HBxI8x", 17, 80, len(payload)) + payload


def logged_in():
    client, server = pair(translating=True)
    server.sendall(frame(header(LOGIN, 1) + bytes(9)))
    take(client)
    return client, server


def memory():
    return int(re.search(r" memory=(\d+)", status("budget"))[1])


def ends_with(server, words):
    with fails("ECONNABORTED", "EIO", "ECONNRESET"):
        while take(server) is not None:
            pass
    until(lambda: words in status("failures"))


def case_a_compound_is_rewritten_both_ways():
    client, server = logged_in()
    up, down = os.urandom(70001), os.urandom(50003)
    source, sink = Region(client, up), Region(client, bytes(60000))
    client.sendall(frame(write(2, len(up), source.descriptors, following=128) +
                         read(3, 60000, sink.descriptors, kind=2)))
    request = take(server)
    assert request[112:112 + len(up)] == up and len(request) == 70120 + 128
    assert request[70120 + 100:70120 + 112] == bytes(12)

    interim = header(READ, 3, status=0x103, flags=2) + bytes(9)
    server.sendall(frame(interim))
    assert client.recvmsg(1000, 100)[:2] == (frame(interim), [])
    written = header(WRITE, 2, following=80) + bytes(16)
    server.sendall(frame(written + data(3, down)))
    answer, controls, *_ = client.recvmsg(1000, 100)
    assert answer == frame(written + header(READ, 3) + struct.pack("<HBxII4x", 17, 80, 0, 50003))
    assert controls == [(SOL, INVALIDATE, struct.pack("I", sink.token))]
    assert sink.memory.raw == down.ljust(60000, b"\0")


def case_a_reused_frame_is_zeroed_once_and_then_given_back():
    client, server = logged_in()
    size = 300000
    source = Region(client, payload := os.urandom(size + 1000))
    for number in range(1, 21):
        client.sendall(frame(write(number + 1, size + number * 50, source.descriptors)))
        assert take(server)[112:] == payload[:size + number * 50]
    # A pause of a quarter of a second costs a new frame.
    assert size + 1000 <= counter(server, "zeroed_bytes") < 5 * size
    assert counter(server, "allocated_bytes") < 5 * size
    held = memory()
    until(lambda: memory() < held - size)


def case_an_error_moves_nothing_and_still_invalidates():
    client, server = logged_in()
    sink = Region(client, b"untouched")
    client.sendall(frame(read(2, 9, sink.descriptors, kind=2)))
    take(server)
    error = frame(header(READ, 2, status=0xc0000011) + b"\x09" + bytes(20))
    server.sendall(error)
    assert client.recvmsg(1000, 100)[:2] == (error, [(SOL, INVALIDATE,
                                                      struct.pack("I", sink.token))])
    assert sink.memory.raw == b"untouched"


def case_nothing_is_fetched_before_a_login():
    client, server = pair(translating=True)
    server.sendall(frame(header(LOGIN, 1, status=0xc000006d) + bytes(9)))
    before = re.findall(r"rdma_read_bytes=\d+", status("totals"))
    client.sendall(frame(write(2, 4, Region(client, b"data").descriptors)))
    ends_with(server, "a WRITE has RDMA descriptors before any login")
    assert re.findall(r"rdma_read_bytes=\d+", status("totals")) == before

    client, server = pair(translating=True)
    client.sendall(frame(bytes(262145)))
    ends_with(server, "262145 bytes came before any login")


def case_a_bad_request_ends_only_its_connection():
    bystander, its_server = logged_in()
    lie = struct.pack("<QII", 4096, 0x1234, 100)
    for words, *messages in (
            ("a signed request", read(2, 100, lie, flags=SIGNED)),
            ("a signed request", read(2, 100, lie, kind=3, flags=SIGNED)),
            ("MessageId is in use", read(2, 100, lie), read(2, 100, lie)),
            ("two parts", read(2, 1, lie, kind=2, following=128) + read(3, 1, lie, kind=2)),
            ("1 MiB of descriptors", *(read(2 + n, 1, lie * 4000) for n in range(17))),
            ("", write(2, 100, lie))):
        client, server = logged_in()
        before = status("totals")
        with child(lambda: [client.send(frame(message)) for message in messages]):
            ends_with(server, words)
        until(lambda: re.findall(r"failures=\d+", status("totals")) !=
              re.findall(r"failures=\d+", before))
    bystander.sendall(frame(b"still here"))
    assert take(its_server) == b"still here"


def case_an_invalid_request_is_left_for_the_server_to_refuse():
    """A server answers a StructureSize of 48 with STATUS_INVALID_PARAMETER."""
    for dialect in (0x300, 0x302):
        client, server = logged_in()
        server.sendall(frame(header(NEGOTIATE, 0) + struct.pack("<HHH58x", 65, 0, dialect)))
        take(client)
        region = Region(client, b"untouched")
        for number, (build, length, kind) in enumerate(itertools.product(
                (read, write), (9, 10, 1 << 30), (1, 2, 3)), 2):
            valid = length == 9 and (kind == 1 or (kind == 2 and dialect > 0x300))
            client.sendall(frame(build(number, length, region.descriptors, kind=kind)))
            request = take(server)
            assert request[64] == (49 if valid else 48), (dialect, build, length, kind)
            assert request.endswith(b"untouched") == (valid and build is write)
        client.sendall(frame(read(90, 10, region.descriptors, following=128) +
                             write(91, 9, region.descriptors)))
        request = take(server)
        assert (request[64], request[128 + 64], request[-9:]) == (48, 49, b"untouched")


def case_a_server_s_refusal_is_on_record_as_one():
    client, server = pair(translating=True)
    with fails("EMSGSIZE"):
        server.send(b"\x83\0\0\1\x81")
    until(lambda: "hosts allow" in status("failures"))


def case_a_signed_response_is_not_rewritten():
    client, server = logged_in()
    sink = Region(client, b"untouched")
    client.sendall(frame(read(2, 9, sink.descriptors)))
    take(server)
    with fails("EPROTO"):
        server.send(frame(data(2, b"overwrite", flags=SIGNED)))
    until(lambda: "it is signed" in status("failures"))
    assert sink.memory.raw == b"untouched"


def case_memory_is_bounded_and_a_dead_client_is_noticed():
    client, server = logged_in()
    source = Region(client, bytes(4 << 20))
    before = memory()
    client.sendall(b"".join(frame(write(2 + n, 4 << 20, source.descriptors)) for n in range(12)))
    until(lambda: memory() - before > 8 << 20)
    assert memory() - before < 20 << 20
    source.deregister()
    client.close()
    while events(server, select.POLLIN) == select.POLLIN:
        server.recv(1 << 20)
    assert events(server, select.POLLIN) & select.POLLHUP
    server.close()
    until(lambda: memory() < before)


@contextlib.contextmanager
def memory_used_up():
    limit = Path("/sys/module/smbdirect/parameters/max_memory")
    limit.write_text(str(memory()))
    try:
        yield
    finally:
        limit.write_text("0")


def case_requests_go_on_one_at_a_time_when_max_memory_is_used_up():
    client, server = logged_in()
    payload = os.urandom(1 << 20)
    source, sink = Region(client, payload), Region(client, bytes(len(payload)))
    before = memory()
    with memory_used_up():
        client.sendall(b"".join(frame(write(2 + n, len(payload), source.descriptors))
                                for n in range(6)))
        for _ in range(6):
            assert events(server, select.POLLIN, 20) and take(server)[112:] == payload
            assert memory() - before < 4 << 20
        for number in range(10, 13):
            client.sendall(frame(read(number, len(payload), sink.descriptors)))
            take(server)
        for number in range(10, 13):
            server.sendall(frame(data(number, payload)))
        assert [len(take(client)) for _ in range(3)] == [80] * 3 and sink.memory.raw == payload
        # As a signed or sealed message does, this passes untouched.
        with child(lambda: client.sendall(frame(payload) * 3)):
            assert [take(server) for _ in range(3)] == [payload] * 3


def case_reads_that_would_exhaust_memory_wait_for_answers():
    """smbd would allocate a buffer for each at once. Together they ask for all that there is."""
    client, server = logged_in()
    size, count = 8 << 20, 128
    client.sendall(b"".join(frame(read(2 + n, size, struct.pack("<QII", 4096, 1, size)))
                            for n in range(count)))
    answered = 0
    while answered < count:
        batch = [take(server)]
        while events(server, select.POLLIN, 0.1):
            batch.append(take(server))
        assert len(batch) <= count // 4
        for _ in batch:
            server.sendall(frame(header(READ, 2 + answered, status=0xc0000011) + bytes(9)))
            answered += 1


def case_a_client_that_leaves_while_memory_is_short_loses_nothing():
    client, server = logged_in()
    with memory_used_up():
        client.sendall(frame(b"last words" * 1000) * 5)
        client.close()
        until(lambda: "role=client" not in status("connections"))
        assert [take(server) for _ in range(6)] == [b"last words" * 1000] * 5 + [None]
