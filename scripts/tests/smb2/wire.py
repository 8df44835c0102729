# SPDX-License-Identifier: GPL-2.0
"""Messages, their keys, and the RDMA transforms. The numbers are sections of [MS-SMB2]."""

import hashlib
import hmac
import os
import struct
from dataclasses import dataclass, replace

from cryptography.hazmat.primitives.ciphers.aead import AESCCM, AESGCM
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC

NEGOTIATE, SESSION_SETUP, TREE_CONNECT, CREATE, CLOSE = 0, 1, 3, 5, 6
READ, WRITE, IOCTL, CANCEL, ECHO = 8, 9, 11, 12, 13
FROM_SERVER, RELATED, SIGNED = 1, 4, 8
V1, V1_INVALIDATE, TRANSFORM = 1, 2, 3
ENCRYPTION, SIGNING = 1, 2
PREAUTH_CONTEXT, CIPHER_CONTEXT, TRANSFORM_CONTEXT, SIGNING_CONTEXT = 1, 2, 7, 8
CIPHERS = {"AES-128-CCM": 1, "AES-128-GCM": 2, "AES-256-CCM": 3, "AES-256-GCM": 4}
SIGNERS = {"AES-CMAC": 1, "AES-GMAC": 2}
PENDING, INVALID_PARAMETER, END_OF_FILE = 0x103, 0xc000000d, 0xc0000011
MORE_PROCESSING, ACCESS_DENIED, NOT_SUPPORTED = 0xc0000016, 0xc0000022, 0xc00000bb
INVALID_SIGNATURE, AUTH_TAG_MISMATCH = 0xc000a000, 0xc000a002
HEADER = struct.Struct("<4sHHIHHIIQIIQ16s")


def padded(data):
    return data + bytes(-len(data) % 8)


def flipped(data, at=0):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


@dataclass
class Message:
    """One request or response (2.2.1). Offsets in a body count from the header's start."""

    charge: int = 1
    status: int = 0
    command: int = 0
    credits: int = 256
    flags: int = 0
    following: int = 0
    id: int = 0
    process: int = 0
    tree: int = 0
    session: int = 0
    signature: bytes = bytes(16)
    body: bytes = b""

    def __bytes__(self):
        *header, body = vars(self).values()
        return HEADER.pack(b"\xfeSMB", 64, *header) + body

    def field(self, form, at):
        """Unpack from the body."""
        values = struct.unpack_from(f"<{form}", self.body, at)
        return values if len(values) > 1 else values[0]

    def buffer(self, offset, length):
        return self.body[offset - 64:offset - 64 + length]

    def contexts(self):
        """Return the data of a NEGOTIATE response's contexts, by type."""
        found, at = {}, self.field("I", 60)
        for _ in range(self.field("H", 6)):
            kind, length = self.field("HH", at - 64)
            assert at % 8 == 0 and kind not in found and at + 8 + length <= 64 + len(self.body)
            found[kind] = self.buffer(at + 8, length)
            at += 8 + length + -length % 8
        return found


def split(data):
    """Return the parts of a compound."""
    parts = []
    while data:
        part = Message(*HEADER.unpack_from(data)[2:])
        size = part.following or len(data)
        part.body, data = data[64:size], data[size:]
        parts.append(part)
    return parts


def hashed(preauth, data):
    return hashlib.sha512(preauth + data).digest()


def derive(key, label, context, bits=128):
    """SP 800-108 in counter mode (3.1.4.2)."""
    text = struct.pack(">I", 1) + label + b"\0\0" + context + struct.pack(">I", bits)
    return hmac.digest(key, text, "sha256")[:bits // 8]


def ntlm_key(nt_hash, user, domain=""):
    """NTOWFv2 of [MS-NLMP] 3.3.2."""
    return hmac.digest(nt_hash, (user.upper() + domain).encode("utf-16le"), "md5")


@dataclass
class Transform:
    """2.2.43, with one 2.2.43.1."""

    kind: int
    tag: bytes
    nonce: bytes

    def entry(self):
        sizes = struct.pack("<3H2x", self.kind, len(self.tag), len(self.nonce))
        return sizes + self.tag + self.nonce

    def pack(self, descriptors=b"", channel=0, count=1, entries=None):
        entries = entries or padded(self.entry())
        return struct.pack("<HHIH6x", 16 + len(entries) if descriptors else 0, len(descriptors),
                           channel, count) + entries + descriptors

    @classmethod
    def unpack(cls, data):
        """Return it, and the descriptors."""
        at, length, _, count, kind, tag, nonce = struct.unpack_from("<HHIH6x3H", data)
        assert count == 1 and tag == 16
        return cls(kind, data[24:40], data[40:40 + nonce]), data[at:at + length]


class Signer:
    """A channel's signing key (3.1.4.1)."""

    kind = SIGNING

    def __init__(self, algorithm, key):
        self.key, self.nonce_size = key, 12 * (algorithm == SIGNERS["AES-GMAC"])

    def tag(self, data, nonce):
        if self.nonce_size:
            return AESGCM(self.key).encrypt(nonce, b"", data)
        mac = CMAC(AES(self.key))
        mac.update(data)
        return mac.finalize()

    @staticmethod
    def nonce_of(message):
        return struct.pack("<QI", message.id,
                           message.flags & FROM_SERVER | 2 * (message.command == CANCEL))

    def signed(self, message):
        blank = replace(message, flags=message.flags | SIGNED, signature=bytes(16))
        return replace(blank, signature=self.tag(bytes(blank), self.nonce_of(blank)))

    def protect(self, data):
        nonce = os.urandom(self.nonce_size)
        return data, Transform(SIGNING, self.tag(data, nonce), nonce)

    def verify(self, data, transform):
        assert (transform.kind, len(transform.nonce)) == (SIGNING, self.nonce_size)
        assert transform.tag == self.tag(data, transform.nonce)
        return data


class Sealer:
    """A session's key for one direction (3.1.4.3)."""

    kind = ENCRYPTION

    def __init__(self, cipher, session_key, label, preauth):
        key = derive(session_key, label, preauth, 256 if cipher > 2 else 128)
        self.aead, self.nonce_size = (AESCCM(key), 11) if cipher % 2 else (AESGCM(key), 12)

    def seal(self, data, session):
        nonce = os.urandom(self.nonce_size)
        header = struct.pack("<16sI2xHQ", nonce, len(data), 1, session)
        sealed = self.aead.encrypt(nonce, data, header)
        return b"\xfdSMB" + sealed[-16:] + header + sealed[:-16]

    def unseal(self, data):
        return self.aead.decrypt(data[20:20 + self.nonce_size], data[52:] + data[4:20], data[20:52])

    def protect(self, data):
        nonce = os.urandom(self.nonce_size)
        sealed = self.aead.encrypt(nonce, data, None)
        return sealed[:-16], Transform(ENCRYPTION, sealed[-16:], nonce)

    def verify(self, data, transform):
        assert (transform.kind, len(transform.nonce)) == (ENCRYPTION, self.nonce_size)
        return self.aead.decrypt(transform.nonce, data + transform.tag, None)


def chosen(contexts, kind, default):
    """Return the one id in a response's context for ciphers or for signing."""
    return struct.unpack("<2xH", contexts[kind][:4])[0] if kind in contexts else default


def keys(session_key, preauth, contexts):
    """Return the signer, and the sealers towards the server and the client, for 3.1.1."""
    cipher = chosen(contexts, CIPHER_CONTEXT, 1)
    return (Signer(chosen(contexts, SIGNING_CONTEXT, 1),
                   derive(session_key, b"SMBSigningKey", preauth)),
            Sealer(cipher, session_key, b"SMBC2SCipherKey", preauth),
            Sealer(cipher, session_key, b"SMBS2CCipherKey", preauth))
