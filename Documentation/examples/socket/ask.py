# SPDX-License-Identifier: GPL-2.0
"""A client, which has the server reverse a text in place: ask.py ADDRESS TEXT."""

import ctypes
import fcntl
import socket
import struct
import sys

IPPROTO_SMBDIRECT = 257
IOC_REGISTER, IOC_DEREGISTER = 0xc028cfd0, 0x4004cfd1
PEER_READS_AND_WRITES = 3

text = ctypes.create_string_buffer(sys.argv[2].encode())
descriptor = ctypes.create_string_buffer(16)
region = bytearray(struct.pack("3Q4I", ctypes.addressof(text), len(text.value),
                               ctypes.addressof(descriptor), 1, PEER_READS_AND_WRITES, 0, 0))

with socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_SMBDIRECT) as server:
    server.connect((sys.argv[1], 7445))
    fcntl.ioctl(server, IOC_REGISTER, region)
    server.sendall(struct.pack(">I", len(descriptor)) + descriptor.raw)
    if server.recv(8, socket.MSG_WAITALL) != b"\0\0\0\4done":
        sys.exit("the server hung up")
    fcntl.ioctl(server, IOC_DEREGISTER, bytes(region[32:36]))
print(text.value.decode())
