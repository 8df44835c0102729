# SPDX-License-Identifier: GPL-2.0
"""SMB 3's signing and encryption: [MS-SMB2] 3.1.4. Only a login with a password needs them."""

import hmac
import os
import struct

from . import UNAVAILABLE, Error

SEALED = b"\xfdSMB"
SEALED_HEADER = 52


def require() -> None:
    try:
        import cryptography     # noqa: F401
    except ImportError:
        raise Error("a login needs Python's cryptography module: install python3-cryptography",
                    UNAVAILABLE) from None


def derive(key: bytes, label: bytes, context: bytes) -> bytes:
    message = struct.pack(">I", 1) + label + b"\0\0" + context + struct.pack(">I", 128)
    return hmac.digest(key, message, "sha256")[:16]


def signing_key(key: bytes, preauth: bytes | None) -> bytes:
    """Only SMB 3.1.1 has a hash of the login, `preauth`."""
    if preauth:
        return derive(key, b"SMBSigningKey", preauth)
    return derive(key, b"SMB2AESCMAC", b"SmbSign\0")


def sign(key: bytes, message: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers.algorithms import AES
    from cryptography.hazmat.primitives.cmac import CMAC

    mac = CMAC(AES(key))
    mac.update(message)
    return message[:48] + mac.finalize() + message[64:]


class Sealer:
    """AES-128-GCM for SMB 3.1.1, and AES-128-CCM before it."""

    def __init__(self, key: bytes, preauth: bytes | None, session: int) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESCCM, AESGCM

        self.session, self.nonce_size = session, 12 if preauth else 11
        self.ciphers: list[AESCCM | AESGCM]
        if preauth:
            self.ciphers = [AESGCM(derive(key, label, preauth))
                            for label in (b"SMBC2SCipherKey", b"SMBS2CCipherKey")]
        else:
            self.ciphers = [AESCCM(derive(key, b"SMB2AESCCM", context))
                            for context in (b"ServerIn \0", b"ServerOut\0")]

    def seal(self, message: bytes) -> bytes:
        nonce = os.urandom(self.nonce_size)
        header = struct.pack("<16sI2xHQ", nonce, len(message), 1, self.session)
        text = self.ciphers[0].encrypt(nonce, message, header)
        return SEALED + text[-16:] + header + text[:-16]

    def unseal(self, message: bytes) -> bytes:
        """Return nothing if it does not decrypt."""
        from cryptography.exceptions import InvalidTag

        tag, header = message[4:20], message[20:SEALED_HEADER]
        try:
            return self.ciphers[1].decrypt(header[:self.nonce_size], message[SEALED_HEADER:] + tag,
                                           header)
        except (InvalidTag, ValueError):
            return b""
