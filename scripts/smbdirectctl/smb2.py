# SPDX-License-Identifier: GPL-2.0
"""Ask this host's own SMB server what it offers, as a client does: [MS-SMB2] 2.2.3 and 2.2.4."""

import os
import socket
import struct
from dataclasses import dataclass

DIALECTS = (0x202, 0x210, 0x300, 0x302, 0x311)
SMB3 = 0x300
MULTI_CHANNEL = 0x8
HEADER = 64
TIMEOUT = 3


@dataclass(frozen=True)
class Offer:
    dialect: int    # 0 if it took none of ours
    multichannel: bool


def request() -> bytes:
    header = b"\xfeSMB" + struct.pack("<HHIHH", HEADER, 0, 0, 0, 1).ljust(HEADER - 4, b"\0")
    fixed = 36
    dialects = struct.pack(f"<{len(DIALECTS)}H", *DIALECTS)
    dialects += bytes(-(fixed + len(dialects)) % 8)
    body = struct.pack("<4HI16sIHH", fixed, len(DIALECTS), 1, 0, MULTI_CHANNEL, os.urandom(16),
                       HEADER + fixed + len(dialects), 1, 0)
    # 3.1.1 needs this context: SHA-512, and a salt.
    preauth = struct.pack("<HHI3H32s", 1, 38, 0, 1, 32, 1, os.urandom(32))
    message = header + body + dialects + preauth
    return struct.pack(">I", len(message)) + message


def ask(address: str, port: int) -> Offer | None:
    """Return None if nothing there speaks SMB2. No login is tried."""
    try:
        with socket.create_connection((address, port), TIMEOUT) as server:
            server.sendall(request())
            with server.makefile("rb") as stream:
                length = int.from_bytes(stream.read(4), "big")
                answer = stream.read(min(length, 4096))
    except OSError:
        return None
    if not answer.startswith(b"\xfeSMB"):
        return None
    if any(answer[8:12]) or len(answer) < HEADER + 28:
        return Offer(0, False)
    dialect, capabilities = struct.unpack_from("<4xH18xI", answer, HEADER)
    return Offer(dialect, bool(capabilities & MULTI_CHANNEL))
