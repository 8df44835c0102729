# SPDX-License-Identifier: GPL-2.0
"""A login by NTLMv2, or an anonymous one: [MS-NLMP] 2.2.1 and 3.3.2."""

import hmac
import os
import struct
import time
from dataclasses import dataclass

SIGNATURE = b"NTLMSSP\0"
# Unicode, the server's name, signing, NTLM, always sign, extended security, 128 bits.
FLAGS = 0x1 | 0x4 | 0x10 | 0x200 | 0x8000 | 0x80000 | 0x20000000
ANONYMOUS = 0x800
SECONDS_FROM_1601_TO_1970 = 11644473600


@dataclass(frozen=True)
class Login:
    user: str
    password: str
    domain: str = ""


def utf16(text: str) -> bytes:
    return text.encode("utf-16le", "surrogatepass")


def md4(data: bytes) -> bytes:
    """RFC 1320. OpenSSL 3 no longer gives it to hashlib."""
    rounds = (
        (0, (3, 7, 11, 19), range(16)),
        (0x5a827999, (3, 5, 9, 13), [n // 4 + n % 4 * 4 for n in range(16)]),
        (0x6ed9eba1, (3, 9, 11, 15), [int(f"{n:04b}"[::-1], 2) for n in range(16)]),
    )
    state = [0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476]
    padded = data + b"\x80" + bytes((55 - len(data)) % 64) + struct.pack("<Q", 8 * len(data))
    for words in struct.iter_unpack("<16I", padded):
        a, b, c, d = state
        for number, (constant, shifts, order) in enumerate(rounds):
            for step, index in enumerate(order):
                mixed = (b & c | ~b & d, b & c | b & d | c & d, b ^ c ^ d)[number]
                total, shift = (a + mixed + words[index] + constant) % 2**32, shifts[step % 4]
                a, b, c, d = d, (total << shift | total >> 32 - shift) % 2**32, b, c
        state = [(old + new) % 2**32 for old, new in zip(state, (a, b, c, d))]
    return struct.pack("<4I", *state)


def negotiate() -> bytes:
    return SIGNATURE + struct.pack("<II16x", 1, FLAGS)


def authenticate(challenge: bytes, login: Login | None) -> tuple[bytes, bytes]:
    """Answer the server's challenge. Return the message and the session's key."""
    fields, key = [b"\0", b"", b"", b""], b""
    if login:
        nonce, length, offset = struct.unpack_from("<24x8s8xH2xI", challenge)
        now = int((time.time() + SECONDS_FROM_1601_TO_1970) * 10**7)
        client = (struct.pack("<BB6xQ8s4x", 1, 1, now, os.urandom(8)) +
                  challenge[offset:offset + length] + bytes(4))
        secret = hmac.digest(md4(utf16(login.password)),
                             utf16(login.user.upper() + login.domain), "md5")
        proof = hmac.digest(secret, nonce + client, "md5")
        fields = [bytes(24), proof + client, utf16(login.domain), utf16(login.user)]
        key = hmac.digest(secret, proof, "md5")
    # There is no workstation's name, and no key to exchange.
    fields += [b"", b""]
    message, offset = SIGNATURE + struct.pack("<I", 3), 64
    for field in fields:
        message += struct.pack("<HHI", len(field), len(field), offset)
        offset += len(field)
    return message + struct.pack("<I", FLAGS | (0 if login else ANONYMOUS)) + b"".join(fields), key
