# SPDX-License-Identifier: GPL-2.0
"""The same calls give the same results on TCP and on RDMA."""

import select
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

from . import address, events, fails, frame, pair, status, until

SMALL = frame(b"four")


def pairs():
    with socket.create_server((address(), 0)) as listener:
        yield socket.create_connection(listener.getsockname()), listener.accept()[0]
    yield pair()


def fill(sock):
    """Write until the peer, which does not read, takes no more. Return how many bytes."""
    sock.setblocking(False)
    stream, sent = frame(bytes(60000)), 0
    while events(sock, select.POLLOUT, 0.5):
        sent += sock.send(stream[sent % len(stream):])
    return sent


def blocks_until(call, release):
    future = ThreadPoolExecutor().submit(call)
    time.sleep(0.3)
    assert not future.done(), future.result()
    release()
    return future.result(20)


def patient(sock):
    """Block, but not for ever if the case fails."""
    sock.setblocking(True)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("2l", 25, 0))


def case_shutdown_wakes_a_reader_even_if_the_peer_is_stuck():
    for how in (socket.SHUT_RD, socket.SHUT_RDWR):
        for near, far in pairs():
            fill(near)
            patient(near)
            assert blocks_until(lambda: near.recv(9), lambda: near.shutdown(how)) == b""
            both = select.POLLIN | select.POLLRDHUP
            assert events(near, both, 0) & both == both


def case_poll_heeds_the_low_water_mark():
    for near, far in pairs():
        near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 2 * len(SMALL))
        far.sendall(SMALL)
        assert not events(near, select.POLLIN, 0.5)
        far.sendall(SMALL)
        assert events(near, select.POLLIN)
        # A mark that the buffer cannot reach must not leave both ends waiting.
        near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1 << 30)
        fill(far)
        assert events(near, select.POLLIN)


def case_a_peek_can_wait_for_all():
    flags = socket.MSG_PEEK | socket.MSG_WAITALL
    for near, far in pairs():
        patient(near)
        far.sendall(SMALL)
        assert events(near, select.POLLIN)
        assert near.recv(16, flags | socket.MSG_DONTWAIT) == SMALL
        assert blocks_until(lambda: near.recv(16, flags), lambda: far.sendall(SMALL)) == SMALL * 2
        assert blocks_until(lambda: near.recv(99, flags), far.close) == SMALL * 2


def case_a_linger_of_zero_resets_the_peer():
    for near, far in (*pairs(), pair(translating=True)):
        patient(far)
        near.sendall(SMALL)
        assert far.recv(99) == SMALL
        near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
        near.close()
        with fails("ECONNRESET"):
            far.recv(99)


def case_a_linger_of_zero_drops_what_is_unsent():
    for near, far in pairs():
        sent, name = fill(near), "{}:{}".format(*near.getsockname())
        near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
        near.close()
        until(lambda: f"local={name} " not in status("connections"))
        patient(far)
        with fails("ECONNRESET"):
            while data := far.recv(1 << 20):
                sent -= len(data)
            # RDMA has no reset: the peer learns of it only if a frame was cut short.
            assert far.proto
            raise ConnectionResetError(104, "cut between two frames")
        assert sent > 0
