# SPDX-License-Identifier: GPL-2.0
"""A TCP relay between cifs and a server, which reads their messages and hangs up on demand."""

import contextlib
import functools
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

NEGOTIATE, CREATE, READ, WRITE, IOCTL, QUERY_DIRECTORY, QUERY_INFO = 0, 5, 8, 9, 11, 14, 16
# Where each request has its FileId, after the header: [MS-SMB2] 2.2.15 to 2.2.39.
FILE_ID = {6: 8, 7: 8, READ: 16, WRITE: 16, 10: 8, IOCTL: 8, 14: 8, 15: 8, 16: 24, 17: 16}
NO_FILE = b"\xff" * 16
RESUME_KEY, COPY_CHUNK, DUPLICATE_EXTENTS = 0x140078, 0x1480f2, 0x98344
PASS, DROP, HOLD, HANG_UP = range(4)


def number(data, offset, size=4):
    return int.from_bytes(data[offset:offset + size], "little")


def parts(message):
    """Yield the command, status and body of each part of a compound."""
    while True:
        yield number(message, 12, 2), number(message, 8), message[64:]
        if not (following := number(message, 20)):
            return
        message = message[following:]


def wait_until(condition, what):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)


class Relay:
    """`judge` gives each request's fate. `stale` lists the handles of other connections."""

    def __init__(self, server):
        self.server, self.stale = server, []
        self.judge = lambda command, body: PASS
        self.late_reply = None                     # the command that ends the next reply to hold
        self.answered = threading.Semaphore(0)     # counts the replies to reads and writes
        self.held = []                             # for each held message, a call that sends it
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            client, server = self.listener.accept()[0], socket.create_connection(self.server)
            self.client, granted = client, {NO_FILE}
            for ends in (client, server, self.request), (server, client, self.reply):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self.copy, args=(*ends, granted), daemon=True).start()

    def hang_up(self):
        self.client.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def late(self, command, call):
        """Begin a call, and hold the next reply to a command back until the block ends."""
        with ThreadPoolExecutor() as pool:
            self.late_reply, before = command, len(self.held)
            result = pool.submit(call)
            wait_until(lambda: len(self.held) > before, f"a reply to command {command}")
            try:
                yield result
            finally:
                self.held.pop()()
            result.result()

    def copy(self, source, sink, inspect, granted):
        with contextlib.suppress(OSError):
            while prefix := source.recv(4, socket.MSG_WAITALL):
                message = source.recv(struct.unpack(">I", prefix)[0], socket.MSG_WAITALL)
                if (fate := inspect(message, granted)) == HANG_UP:
                    break
                if fate == HOLD:
                    self.held.append(functools.partial(sink.sendall, prefix + message))
                if fate == PASS:
                    sink.sendall(prefix + message)
                    if inspect == self.reply and number(message, 12, 2) in (READ, WRITE):
                        self.answered.release()
        for end in source, sink:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def request(self, message, granted):
        for command, _, body in parts(message):
            names = [body[FILE_ID[command]:][:16]] if command in FILE_ID else []
            if command == IOCTL:
                size = {COPY_CHUNK: 24, DUPLICATE_EXTENTS: 16}.get(number(body, 4))
                names += [body[number(body, 24) - 64:][:size]] if size else []
            if command == CREATE and b"DHnC" in body:
                # It would resume a durable handle, which this server never grants.
                names += [body.partition(b"DHnC")[2][4:20]]
            self.stale += [f"command {command} carried {name.hex()}"
                           for name in names if name not in granted]
        return self.judge(number(message, 12, 2), message[64:])

    def reply(self, message, granted):
        for command, status, body in parts(message):
            if command == CREATE and not status:
                granted.add(body[64:80])
            elif command == IOCTL and not status and number(body, 4) == RESUME_KEY:
                granted.add(body[number(body, 32) - 64:][:24])
        if command != self.late_reply:
            return PASS
        self.late_reply = None
        return HOLD
