# SPDX-License-Identifier: GPL-2.0
"""An SMB 3 client on our socket or on TCP. It checks every response's signature or seal."""

import base64
import hmac
import os
import socket
import struct
from dataclasses import replace
from pathlib import Path

import sockets

from . import wire
from .wire import Message, padded

USERS = "/run/ksmbd.users"
# Unicode, a target, NTLM, signing, extended security, and 128 bits.
NTLM_FLAGS = 0x20088215
NTLM_NEGOTIATE = b"NTLMSSP\0" + struct.pack("<II16x", 1, NTLM_FLAGS)
SAME_FILE = b"\xff" * 16


class Gone(Exception):
    """The server has ended the connection."""


def account():
    """Return the name and NT hash of the first user that ksmbd knows."""
    name, encoded = Path(USERS).read_text().split()[0].split(":")
    return name, base64.b64decode(encoded)[:16]


def ids(numbers, gap=0):
    return struct.pack(f"<H{gap}x{len(numbers)}H", len(numbers), *numbers)


def request(command, body, moves=0):
    return Message(command=command, body=body, charge=max(1, -(-moves // 65536)))


def session_setup(token, binds=False, must_sign=True):
    return request(wire.SESSION_SETUP,
                   struct.pack("<HBB8xHH8x", 25, binds, 1 + must_sign, 88, len(token)) + token)


def create(name, options=0x40):
    name = name.encode("utf-16le")
    return request(wire.CREATE, struct.pack("<H2xI16x5IHH8x", 57, 2, 0x12019f, 0x80, 7, 3, options,
                                            120, len(name)) + name)


def close(file):
    return request(wire.CLOSE, struct.pack("<H6x16s", 24, file))


def echo():
    return request(wire.ECHO, struct.pack("<H2x", 4))


def read(file, size, offset=0, descriptors=b"", channel=wire.V1):
    info = (channel, 0, 112, len(descriptors)) if descriptors else (0, 0, 0, 0)
    return request(wire.READ, struct.pack("<HBxIQ16s4xIIHH", 49, 80, size, offset, file, *info)
                   + (descriptors or b"\0"), size)


def write(file, data, offset=0):
    return request(wire.WRITE, struct.pack("<HHIQ16s16x", 49, 112, len(data), offset, file) + data,
                   len(data))


def placed_write(file, size, info, channel=wire.V1, offset=0):
    return request(wire.WRITE, struct.pack("<H6xQ16sIIHH4x", 49, offset, file, channel, size, 112,
                                           len(info)) + info, size)


def ioctl(code):
    return request(wire.IOCTL, struct.pack("<H2xI16s20xII5x", 57, code, SAME_FILE, 65536, 1))


class Connection:
    """A connection that has negotiated. `extra` has further contexts, as types with data."""

    def __init__(self, address, rdma=True, dialect=0x311, cipher="AES-128-GCM", signers=(),
                 transforms=(), extra=(), guid=None):
        self.sock = sockets.fresh() if rdma else socket.socket()
        self.sock.settimeout(sockets.PATIENCE)
        self.sock.connect((address, 445))
        self.address, self.dialect, self.guid = address, dialect, guid or os.urandom(16)
        self.next_id = self.session = self.tree = 0
        self.signer = self.sealer = self.unsealer = self.protection = self.invalidated = None
        self.waiting, self.nonces = [], []

        contexts = [(wire.PREAUTH_CONTEXT, struct.pack("<3H", 1, 32, 1) + os.urandom(32))]
        if cipher:
            contexts.append((wire.CIPHER_CONTEXT, ids([wire.CIPHERS[cipher]])))
        if signers:
            contexts.append((wire.SIGNING_CONTEXT, ids([wire.SIGNERS[name] for name in signers])))
        if transforms:
            contexts.append((wire.TRANSFORM_CONTEXT, ids(transforms, 6)))
        contexts = [*contexts, *extra] if dialect == 0x311 else []
        body = struct.pack("<3H2xI16sIH2xH", 36, 1, 1, 0x4c, self.guid, 104 if contexts else 0,
                           len(contexts), dialect)
        for kind, data in contexts:
            body = padded(body) + struct.pack("<HH4x", kind, len(data)) + data
        sent = self.send(request(wire.NEGOTIATE, body))
        self.negotiated = self.receive()
        self.preauth = wire.hashed(wire.hashed(bytes(64), sent), bytes(self.negotiated))
        if not self.negotiated.status:
            self.contexts = self.negotiated.contexts() if contexts else {}
            self.max_read, self.max_write = self.negotiated.field("II", 32)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sock.close()

    def agreed(self):
        """Return the transforms' ids, or None if the server has not answered."""
        data = self.contexts.get(wire.TRANSFORM_CONTEXT)
        return data and list(struct.unpack(f"<8x{data[0]}H", data))

    def log_in(self, protection=None, share="share", join=None):
        """Protection is None, "sign" or "seal". With `join`, bind to that connection's session."""
        def step(token):
            sent = self.send(session_setup(token, bool(join), protection == "sign"))
            self.preauth = wire.hashed(self.preauth, sent)
            return self.receive(checked=False)

        if join:
            self.session, self.tree, self.signer = join.session, join.tree, join.signer
            self.protection = "sign"
        reply = step(NTLM_NEGOTIATE)
        assert reply.status == wire.MORE_PROCESSING, hex(reply.status)
        self.session, self.preauth = reply.session, wire.hashed(self.preauth, bytes(reply))

        challenge = reply.buffer(*reply.field("HH", 4))
        user, nt_hash = account()
        key = wire.ntlm_key(nt_hash, user)
        length, at = struct.unpack_from("<H2xI", challenge, 40)
        ours = struct.pack("<BB14x8s4x", 1, 1, os.urandom(8)) + challenge[at:at + length] + bytes(4)
        proof = hmac.digest(key, challenge[24:32] + ours, "md5")
        table, payload = b"", b""
        for item in (b"", proof + ours, b"", user.encode("utf-16le"), b"", b""):
            table += struct.pack("<HHI", len(item), len(item), 64 + len(payload))
            payload += item
        reply = step(b"NTLMSSP\0" + struct.pack("<I48sI", 3, table, NTLM_FLAGS) + payload)
        assert not reply.status, hex(reply.status)

        session_key = hmac.digest(key, proof, "md5")
        if self.dialect == 0x311:
            self.signer, self.sealer, self.unsealer = wire.keys(session_key, self.preauth,
                                                                self.contexts)
        else:
            self.signer = wire.Signer(1, wire.derive(session_key, b"SMB2AESCMAC", b"SmbSign\0"))
        assert reply == self.signer.signed(reply), "the login's signature is wrong"
        if join:
            self.sealer, self.unsealer = join.sealer, join.unsealer
        else:
            self.protection = protection or "sign"
            path = f"\\\\{self.address}\\{share}".encode("utf-16le")
            self.tree = self.must(request(wire.TREE_CONNECT,
                                          struct.pack("<H2xHH", 9, 72, len(path)) + path)).tree
        self.protection = protection
        return self

    def encode(self, *parts):
        """Number, chain and protect the requests of one message."""
        data = b""
        for index, part in enumerate(parts):
            part = replace(part, id=self.next_id, tree=self.tree, session=self.session,
                           flags=part.flags | wire.RELATED * bool(index))
            self.next_id += part.charge
            if index + 1 < len(parts):
                part.body = padded(part.body)
                part.following = 64 + len(part.body)
            data += bytes(self.signer.signed(part) if self.protection == "sign" else part)
        return self.sealer.seal(data, self.session) if self.protection == "seal" else data

    def send_bytes(self, data):
        self.sock.sendall(sockets.frame(data))
        return data

    def send(self, *parts):
        return self.send_bytes(self.encode(*parts))

    def take(self, size):
        data = b""
        while len(data) < size:
            try:
                more, controls, *_ = self.sock.recvmsg(size - len(data), 64)
            except TimeoutError:
                raise
            except OSError as error:
                raise Gone from error
            if not more:
                raise Gone
            data += more
            self.invalidated = int.from_bytes(controls[0][2], "little") if controls else None
        return data

    def receive(self, checked=True):
        """Return the next final response."""
        while not self.waiting:
            data = self.take(int.from_bytes(self.take(4), "big"))
            if self.protection == "seal":
                self.nonces.append(data[20:20 + self.unsealer.nonce_size])
                data = self.unsealer.unseal(data)
            self.waiting = [part for part in wire.split(data) if part.status != wire.PENDING]
        reply = self.waiting.pop(0)
        if checked and self.protection == "sign":
            assert reply == self.signer.signed(reply), f"wrong signature, status {reply.status:#x}"
            if self.signer.nonce_size:
                self.nonces.append(self.signer.nonce_of(reply))
        return reply

    def call(self, part):
        self.send(part)
        return self.receive()

    def must(self, part):
        reply = self.call(part)
        assert not reply.status, f"command {part.command} has status {reply.status:#x}"
        return reply

    def open(self, name, **how):
        return self.must(create(name, **how)).body[64:80]

    def region(self, data):
        return sockets.Region(self.sock, data)

    def guard(self, sending):
        """Return what protects placed data on this connection, if anything does."""
        guard = {"sign": self.signer, "seal": self.sealer if sending else self.unsealer,
                 None: None}[self.protection]
        return guard if guard and guard.kind in (self.agreed() or ()) else None

    def placed(self, reply, region):
        """Check a READ response, and return the data that came with it by RDMA."""
        at, length, size, flags = reply.field("BxIII", 2)
        data, guard = region.memory.raw[:size], self.guard(False)
        assert (reply.status, at, flags) == (0, 80, bool(guard)), (hex(reply.status), at, flags)
        if not guard:
            assert not length
            return data
        assert length == (56 if guard.nonce_size else 40)
        transform, _ = wire.Transform.unpack(reply.buffer(at, length))
        self.nonces += filter(None, [transform.nonce])
        return guard.verify(data, transform)

    def get(self, file, size, offset=0, channel=wire.V1):
        """Read by RDMA."""
        region = self.region(bytes(size))
        data = self.placed(self.call(read(file, size, offset, region.descriptors, channel)), region)
        assert self.invalidated == (region.token if channel == wire.V1_INVALIDATE else None)
        region.deregister()
        return data

    def offer(self, file, data, offset=0, channel=wire.V1):
        """Return a WRITE by RDMA, and its region."""
        guard = self.guard(True)
        data, transform = guard.protect(data) if guard else (data, None)
        region = self.region(data)
        how = ((transform.pack(region.descriptors, channel), wire.TRANSFORM) if guard
               else (region.descriptors, channel))
        return placed_write(file, len(data), *how, offset), region

    def put(self, file, data, offset=0, channel=wire.V1):
        """Write by RDMA."""
        message, region = self.offer(file, data, offset, channel)
        assert self.must(message).field("I", 4) == len(data)
        assert self.invalidated == (region.token if channel == wire.V1_INVALIDATE else None)
        region.deregister()
