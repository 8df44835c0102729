# SPDX-License-Identifier: GPL-2.0
"""A region is deregistered, and its pages freed, while the peer moves data. KASAN is the judge."""

import contextlib
import ctypes
import fcntl
import mmap
import random
import socket
import struct
import threading
import time

from . import (DEREGISTER, PEER_READS, PEER_WRITES, READ, REGISTER, WRITE, frame, pair, take,
               transfer)

SIZE = 1 << 20
ROUNDS = 30


def move(server, command, descriptors, moving):
    with contextlib.suppress(OSError):
        while True:
            transfer(server, command, bytes(SIZE), descriptors)
            moving.set()


def revoke_during(command):
    for _ in range(ROUNDS):
        client, server = pair()
        memory, room = mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE), ctypes.create_string_buffer(64)
        argument = bytearray(struct.pack(
            "3Q4I", ctypes.addressof(ctypes.c_char.from_buffer(memory)), SIZE,
            ctypes.addressof(room), 4, PEER_READS | PEER_WRITES, 0, 0))
        fcntl.ioctl(client, REGISTER, argument)
        count, _, handle = struct.unpack_from("3I", argument, 24)
        client.sendall(frame(room.raw[:16 * count]))
        moving = threading.Event()
        peer = threading.Thread(target=move, args=(server, command, take(server), moving))
        peer.start()
        assert moving.wait(60)
        time.sleep(0.02 + random.random() / 20)
        memory.close()  # now only the region holds the pages
        fcntl.ioctl(client, DEREGISTER, struct.pack("I", handle))
        peer.join(0.1)
        server.shutdown(socket.SHUT_RDWR)
        peer.join()
        client.close(), server.close()


def case_during_reads():
    revoke_during(READ)


def case_during_writes():
    revoke_during(WRITE)
