# SPDX-License-Identifier: GPL-2.0
"""In the SMB2 server mode, long messages that need no rewriting bypass the socket's queues."""

import ctypes
import fcntl
import mmap
import os
import select
import socket
import struct
import termios
from concurrent.futures import ThreadPoolExecutor

from . import INVALIDATE, SOL, Region, counter, events, fails, frame, status, take, until
from .memory import pinned
from .translation import (SIGNED, WRITE, data, header, logged_in, memory, memory_used_up, read,
                          write)

LONG = 1 << 20
# A peer's window holds this much, so it can be sent while nobody reads.
FITS = 100000
later = ThreadPoolExecutor(4).submit


def sealed(size):
    return b"\xfdSMB" + os.urandom(size - 4)


def queued(sock, command):
    return struct.unpack("i", fcntl.ioctl(sock, command, bytes(4)))[0]


def arrived(size=FITS):
    """Return the two ends, and a frame that waits in the server's transport."""
    client, server = logged_in()
    client.sendall(stream := frame(sealed(size)))
    until(lambda: queued(server, termios.FIONREAD) == len(stream))
    return client, server, stream


def fill(sock, stream):
    """Write until the peer, which does not read, takes no more. Return how many bytes."""
    sent = 0
    while events(sock, select.POLLOUT, 0.3):
        sent += sock.send(stream[sent:], socket.MSG_DONTWAIT)
        assert sent < len(stream)
    return sent


def case_they_are_not_copied_wherever_they_are_cut():
    client, server = logged_in()
    signed = header(WRITE, 2, flags=SIGNED) + bytes(48) + os.urandom(LONG)
    pins = pinned()
    for sender, reader, long in ((client, server, signed),
                                 (server, client, data(2, os.urandom(LONG), flags=SIGNED))):
        messages = [b"before", long, sealed(65537), b"between", sealed(3 * LONG + 1), b"after"]
        stream = b"".join(map(frame, messages))
        steps = (11, 2, 1, 1, 110, 1, 1, 4095, 8112, 200000, len(stream))

        def cut(sock, at=0):
            for step in steps:
                sock.sendall(stream[at:at + step])
                at += step
        writing = later(cut, sender)
        got = b""
        for step in steps:
            got += reader.recv(min(step, len(stream) - len(got)), socket.MSG_WAITALL)
        writing.result(60)
        assert got == stream
    assert counter(server, "copied_bytes") < 1000 and pinned() == pins
    until(lambda: queued(server, termios.TIOCOUTQ) == 0)


def case_one_may_span_vectors_and_sendfile():
    client, server = logged_in()
    message = sealed(LONG)
    stream = frame(message)
    reading = later(lambda: [take(client), take(client)])
    assert server.sendmsg([stream[:4], b"", stream[4:200], b"", stream[200:9000],
                           stream[9000:]]) == len(stream)
    with open("/tmp/sent", "w+b") as file:
        file.write(stream)
        server.sendall(stream[:84])
        server.sendfile(file, 84)
    assert reading.result(60) == [message] * 2
    assert counter(server, "copied_bytes") < 1000


def case_one_that_needs_rewriting_still_gets_it():
    client, server = logged_in()
    up, down = os.urandom(5000), os.urandom(LONG)
    source, sink = Region(client, up), Region(client, bytes(LONG))
    first = (header(WRITE, 2, following=FITS) + bytes(FITS))[:FITS]
    client.sendall(frame(first + write(3, len(up), source.descriptors)))
    request = take(server)
    assert request.startswith(first) and request.endswith(up)
    client.sendall(frame(read(4, LONG, sink.descriptors) + bytes(FITS)))
    assert take(server)[100:112] == bytes(12)
    server.sendall(frame(first + data(4, down)))
    assert len(take(client)) == FITS + 80 and sink.memory.raw == down


def case_one_waits_for_an_earlier_request_s_data():
    client, server = logged_in()
    source, message = Region(client, up := os.urandom(8 * LONG)), sealed(FITS)
    # The second WRITE finds no room, so the message has arrived before its data is fetched.
    for number in (2, 3):
        client.sendall(frame(write(number, len(up), source.descriptors)))
    client.sendall(frame(message))
    until(lambda: not queued(client, termios.TIOCOUTQ))
    got = [take(server) for _ in range(3)]
    assert got[0][112:] == got[1][112:] == up and got[2] == message


def case_one_carries_a_token():
    ends = logged_in()
    for sender, reader in (ends, ends[::-1]):
        region, stream = Region(reader, b"exposed"), frame(sealed(FITS))
        reader.sendall(frame(b"now it is registered"))
        take(sender)
        token = [(SOL, INVALIDATE, struct.pack("I", region.token))]
        sender.sendmsg([stream, frame(b"next")], token)
        assert reader.recvmsg(2 * FITS, 100, socket.MSG_WAITALL)[:2] == (stream, token)
        assert reader.recvmsg(100, 100)[:2] == (frame(b"next"), [])


def case_a_reader_can_look_ahead():
    client, server, stream = arrived()
    assert server.recv(LONG, socket.MSG_PEEK | socket.MSG_DONTWAIT) == stream
    client.sendall(stream)
    assert server.recv(2 * len(stream), socket.MSG_PEEK | socket.MSG_WAITALL) == stream * 2
    assert server.recv(2 * len(stream), socket.MSG_WAITALL) == stream * 2

    client, server, stream = arrived()
    server.recv(1000, socket.MSG_TRUNC)
    assert server.recv(LONG) == stream[1000:]

    client, server, stream = arrived()
    client.sendall(frame(b"more"))
    assert not events(client, select.POLLIN, 0.1)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, len(stream) + 8)
    assert events(server, select.POLLIN, 20)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, len(stream) + 9)
    assert not events(server, select.POLLIN, 0.1)


def case_a_reader_that_stalls_still_grants_credits():
    """Windows gives up after 5 s without a credit, and smbd may be waiting for a disk."""
    client, server = logged_in()
    client.sendall(stream := frame(sealed(3 * LONG // 2)))
    until(lambda: not queued(client, termios.TIOCOUTQ))
    assert server.recv(len(stream), socket.MSG_WAITALL) == stream


def case_what_has_arrived_outlives_the_connection():
    for end in (lambda: client.close(), lambda: server.shutdown(socket.SHUT_WR)):
        client, server, stream = arrived()
        assert server.recv(5000) == stream[:5000]
        end()
        assert events(server, select.POLLRDHUP)
        assert server.recv(LONG, socket.MSG_WAITALL) == stream[5000:] and not server.recv(1)


def case_half_of_one_is_never_taken_for_the_whole():
    for end in (socket.socket.close, lambda sock: sock.shutdown(socket.SHUT_WR)):
        client, server = logged_in()
        server.sendall(frame(b"whole") + frame(sealed(FITS))[:-1])
        end(server)
        assert take(client) == b"whole"
        assert len(client.recv(LONG, socket.MSG_WAITALL)) < 4 + FITS
        with fails("ECONNRESET"):
            client.recv(1)

    client, server = logged_in()
    client.sendall(stream := frame(sealed(8 * LONG)))
    assert server.recv(5000, socket.MSG_WAITALL) == stream[:5000]
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
    client.close()
    rest = server.recv(len(stream), socket.MSG_WAITALL)
    assert len(rest) < len(stream) - 5000 and stream[5000:].startswith(rest)
    with fails("ECONNRESET"):
        server.recv(1)


def case_a_bad_address_in_the_middle_loses_nothing():
    libc = ctypes.CDLL(None, use_errno=True)
    good = 20 * mmap.PAGESIZE
    client, server, stream = arrived(good + 9000)
    area = mmap.mmap(-1, 2 * good)
    start = ctypes.addressof(ctypes.c_char.from_buffer(area))
    assert not libc.mprotect(ctypes.c_void_p(start + good), good, 0)
    pins = pinned()

    def runs_into_it(call):
        assert call(server.fileno(), ctypes.c_void_p(start), len(stream), 0) == good
        with fails("EFAULT"):
            assert call(server.fileno(), ctypes.c_void_p(start + good), 100, 0) == -1
            raise OSError(ctypes.get_errno(), "")
    runs_into_it(libc.recv)
    assert area[:good] + server.recv(LONG) == stream
    runs_into_it(libc.send)
    server.sendall(stream[good:])
    assert frame(take(client)) == stream and pinned() == pins


def case_a_writer_is_held_back_by_credits_and_not_by_memory():
    client, server = logged_in()
    stream, before = frame(sealed(15 * LONG)), memory()
    sent = fill(server, stream)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("2l", 0, 100000))
    with fails("EAGAIN"):
        while sent < len(stream):
            sent += server.send(stream[sent:])
    assert memory() - before < 8 * LONG
    until(lambda: queued(server, termios.TIOCOUTQ) == sent)
    edges = select.epoll()
    edges.register(server, select.EPOLLOUT | select.EPOLLET)
    reading = later(take, client)
    assert edges.poll(60)
    server.settimeout(60)
    server.sendall(stream[sent:])
    assert frame(reading.result(60)) == stream


def case_a_blocked_writer_learns_that_the_peer_has_gone():
    client, server = logged_in()
    stream = frame(sealed(15 * LONG))
    writing = later(server.sendall, stream[fill(server, stream):])
    client.close()
    with fails("EPIPE", "ECONNRESET"):
        writing.result(60)


def case_each_direction_goes_on_by_itself_even_with_no_memory():
    client, server = logged_in()
    message = sealed(4 * LONG)
    with memory_used_up():
        writing = later(client.sendall, frame(message) * 2)
        until(lambda: " recv_credits=0 " in status("connections") or
              " recv_credits=1 " in status("connections"))
        reading = later(take, client)
        later(server.sendall, frame(message)).result(60)
        assert reading.result(60) == message
        # The other way round: it reads while it has paused in the middle of a message.
        server.sendall(frame(message)[:FITS])
        assert later(take, server).result(100) == message
        reading, again = later(take, client), later(take, server)
        server.sendall(frame(message)[FITS:])
        assert reading.result(60) == again.result(60) == message
        writing.result(60)
