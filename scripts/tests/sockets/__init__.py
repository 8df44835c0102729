# SPDX-License-Identifier: GPL-2.0
"""Cases for the socket, which run inside a guest: python3 -m sockets ADDRESS MODULE.CASE."""

import contextlib
import ctypes
import errno
import fcntl
import itertools
import os
import re
import select
import socket
import struct
import sys
import time

IPPROTO, SOL = 257, 289
SMB2_SERVER, TCP_LISTENER, INVALIDATE, INFO = range(0x1000, 0x1004)
REGISTER, DEREGISTER, READ, WRITE = 0xc028cfd0, 0x4004cfd1, 0x4028cfd2, 0x4028cfd3
START_READ, START_WRITE, COLLECT = 0x4030cfd4, 0x4030cfd5, 0x8010cfd6
PEER_READS, PEER_WRITES = 1, 2
PATIENCE = 60
PORTS = itertools.count(10000 + os.getpid() % 1000 * 20)


def address():
    return sys.argv[1]


def fresh(family=socket.AF_INET):
    return socket.socket(family, socket.SOCK_STREAM, IPPROTO)


def listening(translating=False):
    listener = fresh()
    listener.setsockopt(SOL, SMB2_SERVER, translating)
    listener.bind((address(), next(PORTS)))
    listener.listen()
    return listener


def pair(translating=False):
    with listening(translating) as listener:
        client = fresh()
        client.connect(listener.getsockname())
        return client, listener.accept()[0]


def frame(payload):
    return struct.pack(">I", len(payload)) + payload


def take(sock):
    """Return the next message, or None at the end."""
    prefix = sock.recv(4, socket.MSG_WAITALL)
    return sock.recv(int.from_bytes(prefix, "big"), socket.MSG_WAITALL) if prefix else None


@contextlib.contextmanager
def fails(*names):
    try:
        yield
    except OSError as error:
        assert errno.errorcode[error.errno] in names, error
    else:
        raise AssertionError(f"no {names}")


def events(sock, mask, seconds=PATIENCE):
    poller = select.poll()
    poller.register(sock, mask)
    return dict(poller.poll(seconds * 1000)).get(sock.fileno(), 0)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def status(name):
    with open(f"/proc/net/smbdirect/{name}") as file:
        return file.read()


def counter(sock, name):
    inode = os.fstat(sock.fileno()).st_ino
    return int(re.search(rf" inode={inode}\b.* {name}=(\d+)", status("sockets"))[1])


@contextlib.contextmanager
def child(work):
    """Run a function in another process, which must succeed unless it is killed."""
    if not (pid := os.fork()):
        try:
            work()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    yield pid
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) in (0, -9)


class Region:
    def __init__(self, sock, data, access=PEER_READS | PEER_WRITES):
        self.sock, self.memory = sock, ctypes.create_string_buffer(data, len(data))
        room = ctypes.create_string_buffer(16 * 64)
        argument = bytearray(struct.pack("3Q4I", ctypes.addressof(self.memory), len(data),
                                         ctypes.addressof(room), 64, access, 0, 0))
        fcntl.ioctl(sock, REGISTER, argument)
        count, _, self.handle = struct.unpack_from("3I", argument, 24)
        self.descriptors = room.raw[:16 * count]
        self.token = int.from_bytes(room.raw[8:12], "little")

    def deregister(self):
        fcntl.ioctl(self.sock, DEREGISTER, struct.pack("I", self.handle))


def transfer(sock, command, data, descriptors, offset=0):
    memory, remote = map(ctypes.create_string_buffer, (data, descriptors))
    fcntl.ioctl(sock, command, bytearray(struct.pack(
        "4Q2I", ctypes.addressof(memory), len(data), ctypes.addressof(remote), offset,
        len(descriptors) // 16, 0)))
    return memory.raw[:-1]


def start(sock, command, cookie, data, descriptors, offset=0):
    """Return the buffer, which the caller keeps until it has collected the outcome."""
    memory, remote = map(ctypes.create_string_buffer, (data, descriptors))
    fcntl.ioctl(sock, command, bytearray(struct.pack(
        "4Q2IQ", ctypes.addressof(memory), len(data), ctypes.addressof(remote), offset,
        len(descriptors) // 16, 0, cookie)))
    return memory


def outcomes(sock):
    """Yield the cookie and the errno of each transfer that has ended."""
    with contextlib.suppress(BlockingIOError):
        while True:
            yield struct.unpack("QI4x", fcntl.ioctl(sock, COLLECT, bytes(16)))
