# SPDX-License-Identifier: GPL-2.0
"""A server for cifs that gets RDMA transforms wrong on request.

usage: python3 -m smb2.relay ADDRESS KSMBD NT_HASH

It does the transforms itself, with keys that it has from the password, and has ksmbd do the
rest of SMB2. The fault is in the file FAULT. Each placed READ or WRITE, each nonce of the
client's, and each response that is forged in the clear, is a line in LOG.
"""

import hmac
import select
import struct
import sys
import threading
from dataclasses import replace
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

import sockets

from . import wire
from .wire import flipped

FAULT, LOG = Path("/tmp/relay.fault"), Path("/tmp/relay.log")


def log(*words):
    with LOG.open("a") as file:
        print(*words, file=file)


def session_key(token):
    """Find it from an AUTHENTICATE_MESSAGE: [MS-NLMP] 3.2.5.1.2."""
    def item(index):
        length, at = struct.unpack_from("<H2xI", token, 12 + 8 * index)
        return token[at:at + length]

    key = wire.ntlm_key(bytes.fromhex(sys.argv[3]), *(item(n).decode("utf-16le") for n in (3, 2)))
    key = hmac.digest(key, item(1)[:16], "md5")
    return Cipher(algorithms.ARC4(key), None).decryptor().update(item(5)) or key


class Relay:
    def __init__(self, client):
        self.client, self.server, self.fault = client, sockets.fresh(), ""
        self.server.connect((sys.argv[2], 445))
        self.preauth, self.contexts = bytes(64), {}
        self.signer = self.inward = self.outward = self.earlier = None
        self.reads, self.spoiled = {}, set()

    def run(self):
        with self.client, self.server:
            try:
                while True:
                    ready = select.select([self.client, self.server], [], [])[0][0]
                    if not (data := sockets.take(ready)):
                        return
                    (self.request if ready is self.client else self.response)(data)
            except OSError as error:
                log("ended", error.errno)

    def protected(self, message, sealer):
        if sealer:
            return sealer.seal(bytes(message), message.session)
        return bytes(self.signer.signed(message))

    def request(self, data):
        self.fault = FAULT.read_text().strip()
        sealer = self.inward if data[0] == 0xfd else None
        if sealer:
            log("nonce", data[20:20 + sealer.nonce_size].hex())
        message, *_ = wire.split(sealer.unseal(data) if sealer else data)
        if message.command <= wire.SESSION_SETUP:
            self.preauth = wire.hashed(self.preauth, data)
        if message.command == wire.SESSION_SETUP:
            token = message.buffer(*message.field("HH", 12))
            if token[8] == 3:
                self.signer, self.inward, self.outward = wire.keys(session_key(token), self.preauth,
                                                                   self.contexts)
        if message.command in (wire.READ, wire.WRITE):
            if self.fault.startswith("clear-") and self.answered_in_the_clear(message):
                return
            at = 36 if message.command == wire.READ else 32
            channel, _, *place = message.field("IIHH", at)
            if channel:
                log("READ" if message.command == wire.READ else "WRITE")
                if self.fault == "hang-up":
                    raise ConnectionAbortedError
                inline = self.take_read if message.command == wire.READ else self.take_write
                data = self.protected(inline(message, message.buffer(*place), sealer), sealer)
        self.server.sendall(sockets.frame(data))

    def answered_in_the_clear(self, message):
        """Forge one response without a key. Only the interim response before it is genuine."""
        def send(status, body=struct.pack("<H7x", 9), protect=bytes):
            reply = replace(message, flags=wire.FROM_SERVER, status=status, body=body)
            self.client.sendall(sockets.frame(protect(reply)))

        if (message.command == wire.WRITE) != (self.fault == "clear-written"):
            return False
        if self.fault == "clear-data" and message.field("I", 36):
            send(wire.INVALID_PARAMETER)
            return True

        FAULT.write_text("")
        log("forged")
        send(wire.PENDING, protect=lambda reply: self.protected(reply, self.outward))
        size = message.field("I", 4) or message.field("I", 36)
        if self.fault == "clear-data":
            send(0, struct.pack("<HBxI8x", 17, 80, size) + bytes(size))
        elif self.fault == "clear-written":
            send(0, struct.pack("<H2xI9x", 17, size))
        else:
            send(wire.END_OF_FILE)
        return True

    def take_read(self, message, descriptors, _):
        self.reads[message.id] = descriptors
        return replace(message, body=message.body[:36] + bytes(13))

    def take_write(self, message, info, sealer):
        transform, descriptors = wire.Transform.unpack(info)
        size = message.field("I", 36)
        placed = sockets.transfer(self.client, sockets.READ, bytes(size), descriptors)
        data = (sealer or self.signer).verify(placed, transform)
        if sealer:
            log("nonce", transform.nonce.hex())
        where = message.body[8:32]
        if self.fault == "write-mismatch":
            # ksmbd knows no such file, and so writes nothing.
            self.spoiled.add(message.id)
            where = bytes(8) + b"\x7f" * 16
        return replace(message, body=struct.pack("<HHI24s16x", 49, 112, size, where) + data)

    def response(self, data):
        sealer = self.outward if data[0] == 0xfd else None
        message, *_ = wire.split(sealer.unseal(data) if sealer else data)
        if message.command == wire.NEGOTIATE:
            self.contexts = message.contexts()
        if message.command == wire.NEGOTIATE or message.status == wire.MORE_PROCESSING:
            self.preauth = wire.hashed(self.preauth, data)
        if message.id in self.spoiled:
            status = wire.AUTH_TAG_MISMATCH if sealer else wire.INVALID_SIGNATURE
            data = self.protected(replace(message, status=status), sealer)
        if message.id in self.reads and not message.status:
            self.place(message, self.reads.pop(message.id), sealer)
        else:
            self.client.sendall(sockets.frame(data))

    def place(self, message, descriptors, sealer):
        """Where the fault lets it, what is placed is wrong: a client that uses it is found out."""
        fault, guard, data = self.fault, sealer or self.signer, message.body[16:]
        forged = flipped(data, len(data) // 2)
        honest = fault in ("", "data-bit", "replay", "renumber", "change-later", "write-mismatch")
        placed, transform = guard.protect(data if honest else forged)
        if fault == "data-bit":
            placed = flipped(placed, -1)
        elif fault in ("tag-bit", "nonce-bit"):
            field = fault.removesuffix("-bit")
            transform = replace(transform, **{field: flipped(getattr(transform, field), -1)})
        elif fault == "short-tag":
            transform = replace(transform, tag=transform.tag[:4])

        info, size, flags = transform.pack(), len(data), 1
        if fault == "left-out":
            placed, info, flags = forged, b"", 0
        elif fault == "in-message":
            info, size, flags = forged, 0, 0
        elif fault == "too-long":
            size += 1 << 24
        reply = replace(message, body=struct.pack("<HBxIII", 17, 80, len(info), size, flags) + info)
        replies = [self.protected(reply, sealer)]
        if fault == "unprotected":
            replies = [bytes(replace(reply, signature=bytes(16)))]
        elif fault in ("replay", "renumber"):
            earlier, self.earlier = self.earlier, (placed, replies[0])
            if earlier:
                placed = earlier[0][:len(placed)]
                replies = ([earlier[1], *replies] if fault == "replay"
                           else [bytes(replace(wire.split(earlier[1])[0], id=message.id))])

        sockets.transfer(self.client, sockets.WRITE, placed, descriptors)
        for reply in replies:
            self.client.sendall(sockets.frame(reply))
        if fault == "change-later":
            # The reply has invalidated nothing. The test says when its read has returned.
            sockets.until(lambda: not FAULT.read_text().strip())
            log("changing")
            sockets.transfer(self.client, sockets.WRITE, forged, descriptors)
            log("changed")


def main():
    with sockets.fresh() as listener:
        listener.bind((sockets.address(), 445))
        listener.listen()
        print("listening", flush=True)
        while True:
            threading.Thread(target=Relay(listener.accept()[0]).run, daemon=True).start()


if __name__ == "__main__":
    main()
