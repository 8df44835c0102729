# SPDX-License-Identifier: GPL-2.0
"""As much of an SMB 3 client as doctor needs to try a server: [MS-SMB2] 2.2 and 3.2.

It changes nothing on the server. It signs its requests as Windows does, and does not check the
server's signatures, since it trusts the answers with nothing but a diagnosis.
"""

import hashlib
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from . import ntlm, protection
from .launch import rdma_socket

DIALECTS = (0x202, 0x210, 0x300, 0x302, 0x311)
SMB3, SMB311 = 0x300, 0x311
NEGOTIATE, SESSION_SETUP, TREE_CONNECT, CREATE, READ, IOCTL, QUERY_DIRECTORY = 0, 1, 3, 5, 8, 11, 14
LARGE_MTU, MULTI_CHANNEL, ENCRYPTION = 0x4, 0x8, 0x40
SIGNED, GUEST_OR_NULL, SEAL_SESSION, SEAL_SHARE = 0x8, 0x3, 0x4, 0x8000
PENDING, MORE_PROCESSING = 0x103, 0xc0000016
QUERY_INTERFACES, RSS_CAPABLE, RDMA_CAPABLE = 0x1401fc, 0x1, 0x2
HEADER = 64
TIMEOUT = 3
CHUNK = 1 << 16     # what one credit pays for
NETBIOS_REFUSAL = 0x83
STATUSES = {
    0xc000000d: "invalid parameter", 0xc0000022: "access denied",
    0xc0000034: "no such file", 0xc000003a: "no such folder",
    0xc000006d: "wrong user name or password", 0xc0000072: "the account is disabled",
    0xc00000bb: "not supported", 0xc00000cc: "no such share",
    0xc00000d0: "request not accepted", 0xc0000203: "no such session",
}


class Failure(Exception):
    """A step did not work. Its text says why."""


class Refused(Failure):
    """The server answered with an error."""


class TurnedAway(Failure):
    """Samba's lists of hosts leave out this address."""


class Silent(Failure):
    """No answer came in time."""


@dataclass(frozen=True)
class Offer:
    dialect: int    # 0 if it took none of ours
    multichannel: bool


@dataclass(frozen=True)
class Interface:
    address: str
    rdma: bool
    rss: bool


@dataclass
class Session:
    """What the channels of one login share."""

    id: int = 0
    signing_key: bytes = b""
    sealer: protection.Sealer | None = None
    sealed: bool = False


class Channel:
    def __init__(self, sock: socket.socket, guid: bytes) -> None:
        self.sock, self.guid, self.session = sock, guid, Session()
        self.next_id = self.dialect = 0
        self.signing_key, self.preauth = b"", bytes(64)

    def take(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := self.sock.recv(count - len(data))):
                raise Failure("the server closed the connection")
            data += more
        return data

    def receive(self) -> bytes:
        prefix = self.take(4)
        if prefix[0] == NETBIOS_REFUSAL:
            raise TurnedAway("the server refuses this address: see its `hosts allow` and "
                             "`hosts deny`")
        message = b"" if prefix[0] else self.take(int.from_bytes(prefix, "big"))
        if message.startswith(protection.SEALED) and self.session.sealer:
            message = self.session.sealer.unseal(message)
        if not message.startswith(b"\xfeSMB"):
            raise Failure("the answer is not SMB2")
        return message

    def call(self, command: int, body: bytes, tree: int = 0) -> bytes:
        """Return the whole response."""
        sealer = self.session.sealer if self.session.sealed and command > SESSION_SETUP else None
        signed = bool(self.signing_key and not sealer)
        request = struct.pack("<4sHH4xHHI4xQ4xIQ16x", b"\xfeSMB", HEADER, 1, command, 64,
                              SIGNED * signed, self.next_id, tree, self.session.id) + body
        self.next_id += 1
        if signed:
            request = protection.sign(self.signing_key, request)
        wire = sealer.seal(request) if sealer else request
        self.sock.sendall(struct.pack(">I", len(wire)) + wire)
        # One interim response may come first.
        for _ in range(2):
            response = self.receive()
            if (status := int.from_bytes(response[8:12], "little")) != PENDING:
                break
        if status not in (0, MORE_PROCESSING):
            raise Refused(STATUSES.get(status, f"status {status:#x}"))
        if command <= SESSION_SETUP:
            for part in (request, response)[:2 if status or command == NEGOTIATE else 1]:
                self.preauth = hashlib.sha512(self.preauth + part).digest()
        return response

    def negotiate(self) -> Offer:
        fixed = 36
        dialects = struct.pack(f"<{len(DIALECTS)}H", *DIALECTS)
        dialects += bytes(-(fixed + len(dialects)) % 8)
        body = struct.pack("<4HI16sIHH", fixed, len(DIALECTS), 1, 0,
                           LARGE_MTU | MULTI_CHANNEL | ENCRYPTION, self.guid,
                           HEADER + fixed + len(dialects), 2, 0)
        # For 3.1.1: SHA-512 with a salt, and AES-128-GCM.
        contexts = struct.pack("<HH4x3H32s2xHH4x2H", 1, 38, 1, 32, 1, os.urandom(32), 2, 4, 1, 2)
        try:
            response = self.call(NEGOTIATE, body + dialects + contexts)
        except Refused:
            return Offer(0, False)
        self.dialect, capabilities = struct.unpack_from("<4xH18xI", response, HEADER)
        return Offer(self.dialect, bool(capabilities & MULTI_CHANNEL))

    def log_in(self, login: ntlm.Login | None, bind: Session | None = None) -> None:
        """Log in, anonymously without a login; or join the session of another channel."""
        def step(token: bytes) -> bytes:
            body = struct.pack("<HBB8xHH8x", 25, bool(bind), 1, HEADER + 24, len(token))
            return self.call(SESSION_SETUP, body + token)
        if bind:
            self.session, self.signing_key = bind, bind.signing_key
        response = step(ntlm.negotiate())
        self.session.id, offset = struct.unpack_from("<40xQ20xH", response)
        answer, key = ntlm.authenticate(response[offset:], login)
        flags, = struct.unpack_from("<2xH", step(answer), HEADER)
        if flags & GUEST_OR_NULL or not key:
            return
        preauth = self.preauth if self.dialect == SMB311 else None
        self.signing_key = protection.signing_key(key, preauth)
        if not bind:
            self.session.signing_key = self.signing_key
            self.session.sealed = bool(flags & SEAL_SESSION)
            self.session.sealer = protection.Sealer(key, preauth, self.session.id)

    def connect_share(self, server: str, share: str) -> int:
        path = ntlm.utf16(f"\\\\{server}\\{share}")
        response = self.call(TREE_CONNECT, struct.pack("<H2xHH", 9, HEADER + 8, len(path)) + path)
        tree, flags = struct.unpack_from("<36xI28xI", response)
        self.session.sealed |= bool(flags & SEAL_SHARE)
        return int(tree)

    def interfaces(self, server: str) -> list[Interface]:
        response = self.call(IOCTL, struct.pack("<H2xI16s20xII4xx", 57, QUERY_INTERFACES,
                                                b"\xff" * 16, CHUNK, 1),
                             self.connect_share(server, "IPC$"))
        offset, length = struct.unpack_from("<32xII", response, HEADER)
        found = []
        for entry in chain(response[offset:offset + length]):
            capability, family = struct.unpack_from("<8xI12xH", entry)
            kind, layout = (socket.AF_INET, "28x4s") if family == 2 else (socket.AF_INET6, "32x16s")
            address, = struct.unpack_from(layout, entry)
            found.append(Interface(socket.inet_ntop(kind, address), bool(capability & RDMA_CAPABLE),
                                   bool(capability & RSS_CAPABLE)))
        return found

    def open(self, tree: int, path: str) -> bytes:
        """Open a file or a folder that exists, to read it, and keep nobody else from it."""
        name = ntlm.utf16(path)
        response = self.call(CREATE, struct.pack("<H2xI16xI4xII4xHH8x", 57, 2, 0x81, 7, 1,
                                                 HEADER + 56, len(name)) + (name or b"\0"), tree)
        return response[HEADER + 64:HEADER + 80]

    def files(self, tree: int) -> dict[str, int]:
        """Return the sizes of the first few hundred files at the top of a share."""
        response = self.call(QUERY_DIRECTORY, struct.pack(
            "<HB5x16sHHI", 33, 1, self.open(tree, ""), HEADER + 32, 2, CHUNK) + b"*\0", tree)
        offset, length = struct.unpack_from("<2xHI", response, HEADER)
        sizes = {}
        for entry in chain(response[offset:offset + length]):
            size, attributes, length = struct.unpack_from("<40xQ8xII", entry)
            if not attributes & 0x10:
                sizes[entry[64:64 + length].decode("utf-16le", "replace")] = size
        return sizes

    def read(self, tree: int, file: bytes) -> bytes:
        response = self.call(READ, struct.pack("<HBxI8x16s17x", 49, 80, CHUNK, file), tree)
        offset, length = struct.unpack_from("<2xBxI", response, HEADER)
        return response[offset:offset + length]


def chain(data: bytes) -> Iterator[bytes]:
    """Split entries that each begin with the offset of the next."""
    while data:
        size = int.from_bytes(data[:4], "little") or len(data)
        yield data[:size]
        data = data[size:]


@contextmanager
def connect(address: str, port: int | None, guid: bytes = b"",
            timeout: float = TIMEOUT) -> Iterator[Channel]:
    """Connect to a TCP port, or over RDMA if there is none. Every error becomes a Failure."""
    try:
        if port:
            sock = socket.create_connection((address, port), timeout)
        else:
            sock = rdma_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        with sock:
            if not port:
                sock.settimeout(timeout)
                sock.connect((address, 0))
            yield Channel(sock, guid or os.urandom(16))
    except TimeoutError:
        raise Silent(f"no answer within {timeout:g} s") from None
    except OSError as error:
        raise Failure(error.strerror or str(error)) from None
    except struct.error:
        raise Failure("the server's answer is truncated") from None


def ask(address: str, port: int) -> Offer | None:
    """Return None if nothing there speaks SMB2. No login is tried."""
    try:
        with connect(address, port) as channel:
            return channel.negotiate()
    except Failure:
        return None
