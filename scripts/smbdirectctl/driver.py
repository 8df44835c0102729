# SPDX-License-Identifier: GPL-2.0
"""The device of smbdirect_perf.ko. The layouts follow smbdirect/perf/ioctl.h."""

import ctypes
import errno
import fcntl
import os
import socket
import struct
import sys

from . import UNAVAILABLE, Error
from .host import tool

DEVICE = "/dev/smbdirect_perf"
PORT = 15445
MAX_ECHO = 64 << 10
MAX_SIZE = 8 << 20
MAX_DEPTH = 64
MAX_PIECES = 64
BUCKET_BITS = 6
BUCKETS = 2000
OPERATIONS = ("echo", "send", "read", "write", "hash", "mirror", "stale")
LOADS = OPERATIONS[1:4]

Sockaddr = ctypes.c_ubyte * 128


class Ends(ctypes.Structure):
    _fields_ = [("local", Sockaddr), ("peer", Sockaddr)]


class Run(ctypes.Structure):
    _fields_ = [("operation", ctypes.c_uint32), ("size", ctypes.c_uint32),
                ("depth", ctypes.c_uint32), ("duration_ms", ctypes.c_uint32),
                ("timeout_ms", ctypes.c_uint32), ("pieces", ctypes.c_uint32),
                ("completed", ctypes.c_uint64), ("elapsed_ns", ctypes.c_uint64),
                ("latency", ctypes.c_uint32 * BUCKETS)]


LISTEN, ACCEPT, CONNECT, RUN = range(0xc0, 0xc4)


def bucket_ns(index: int) -> int:
    """Return the middle of a bucket of Run.latency."""
    shift = max((index >> BUCKET_BITS) - 1, 0)
    return ((index - (shift << BUCKET_BITS)) << shift) + (1 << shift >> 1)


def resolve(name: str, port: int) -> bytes:
    """Make a struct sockaddr of a host's first address."""
    try:
        family, *_, address = socket.getaddrinfo(name.strip("[]"), port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise Error(f"cannot resolve {name!r}: {getattr(error, 'strerror', error)}") from None
    head = struct.pack("=H", family) + struct.pack("!H", port)
    packed = socket.inet_pton(family, str(address[0]).partition("%")[0])
    if len(address) == 4:
        return head + bytes(4) + packed + struct.pack("=I", address[-1])
    return head + packed


def address_of(sockaddr: bytes) -> tuple[str, int]:
    family = int.from_bytes(sockaddr[:2], sys.byteorder)
    packed = sockaddr[8:24] if family == socket.AF_INET6 else sockaddr[4:8]
    return socket.inet_ntop(family, packed), int.from_bytes(sockaddr[2:4], "big")


def open_device() -> int:
    if os.geteuid():
        raise Error("this command needs root", UNAVAILABLE)
    if not os.path.exists(DEVICE) and (loading := tool("modprobe", "smbdirect_perf")).returncode:
        raise Error(f"cannot load smbdirect_perf.ko: {loading.stderr.strip()}\n"
                    "To see why, run: smbdirectctl doctor", UNAVAILABLE)
    try:
        return os.open(DEVICE, os.O_RDWR)
    except OSError as error:
        raise Error(f"cannot open {DEVICE}: {error.strerror}", UNAVAILABLE) from None


class Driver:
    """One listener or one connection, which the kernel ends when this process does."""

    def __init__(self) -> None:
        self.fd = open_device()

    def close(self) -> None:
        os.close(self.fd)

    def call(self, number: int, argument: ctypes.Structure) -> None:
        # _IOWR(), which every architecture encodes alike for sizes below 8 KiB.
        request = 3 << 30 | ctypes.sizeof(argument) << 16 | 0xcf << 8 | number
        try:
            fcntl.ioctl(self.fd, request, argument)
        except OSError as error:
            if error.errno == errno.ENOTTY:
                raise Error("smbdirect_perf.ko is from another release: run `rmmod smbdirect_perf` "
                            "and try again", UNAVAILABLE) from None
            raise

    def listen(self, local: bytes) -> None:
        self.call(LISTEN, Ends(local=Sockaddr(*local)))

    def accept(self) -> bytes:
        """Wait for a client, which the kernel then serves; return its address."""
        ends = Ends()
        self.call(ACCEPT, ends)
        return bytes(ends.peer)

    def connect(self, local: bytes, peer: bytes) -> bytes:
        """Connect, and return the local address."""
        ends = Ends(Sockaddr(*local), Sockaddr(*peer))
        self.call(CONNECT, ends)
        return bytes(ends.local)

    def run(self, operation: str, size: int, depth: int, seconds: float, timeout: float,
            pieces: int = 0) -> Run:
        """Keep `depth` operations in flight for a time, or do just that many if it is 0."""
        run = Run(OPERATIONS.index(operation), size, depth, round(seconds * 1000),
                  round(timeout * 1000), pieces)
        self.call(RUN, run)
        return run
