# SPDX-License-Identifier: GPL-2.0
"""Checked I/O on a mount, run inside a guest until SIGTERM: workload.py FOLDER hard|soft.

Each worker rewrites a few files in turn. It opens and closes some each time, and holds the others
open throughout, which it locks and truncates. A write that fsync() acknowledged must read back at
once, and again before it is next overwritten. Wrong data ends the run, and so does any error on a
hard mount. On a soft one, an error is counted and the step repeated. It prints a line for each
good round and, last, a summary in JSON.
"""

import collections
import errno
import fcntl
import hashlib
import json
import os
import random
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

WORKERS = 3
FILES_EACH = 4
HELD_FLAGS = (0, os.O_DIRECT)   # of each worker's first files
LARGEST_BITS = 23

T = TypeVar("T")


def write(path: str, flags: int, data: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | flags), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file)


def lock(fd: int, operation: int) -> None:
    fcntl.lockf(fd, operation, 1, 1 << LARGEST_BITS)


def rewrite(fd: int, data: bytes) -> None:
    os.ftruncate(fd, 0)
    done = 0
    while done < len(data):
        done += os.pwrite(fd, data[done:], done)
    os.fsync(fd)


def read(path: str) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        # readall() would take a soft mount's EAGAIN for the end of the file.
        return b"".join(iter(lambda: os.read(file.fileno(), 1 << LARGEST_BITS), b""))


class Workload:
    def __init__(self, folder: str, hard: bool) -> None:
        self.folder = folder
        self.hard = hard
        self.stopping = threading.Event()
        self.lock = threading.Lock()
        self.checksums: dict[str, str] = {}
        self.errors: collections.Counter[str] = collections.Counter()
        self.rounds = 0
        self.bytes = 0

    def persist(self, step: Callable[[], T]) -> T:
        while True:
            try:
                return step()
            except OSError as error:
                if self.hard:
                    raise
                with self.lock:
                    self.errors[errno.errorcode[error.errno]] += 1
                time.sleep(0.2)

    def verify(self, name: str) -> None:
        """Read from the server, past the page cache."""
        data = self.persist(lambda: read(f"{self.folder}/{name}"))
        if hashlib.sha256(data).hexdigest() != self.checksums[name]:
            raise ValueError(f"{name} read back wrong, as {len(data)} bytes")

    def rewrite_locked(self, fd: int, data: bytes) -> None:
        """Each step is repeated alone, since cifs blocks a lock on a range that it holds."""
        self.persist(lambda: lock(fd, fcntl.LOCK_EX))
        self.persist(lambda: rewrite(fd, data))
        self.persist(lambda: lock(fd, fcntl.LOCK_UN))

    def work(self, worker: int) -> None:
        rng = random.Random(worker)
        held = {}
        for number, flags in enumerate(HELD_FLAGS):
            name = f"{worker}-{number}"
            flags |= os.O_RDWR | os.O_CREAT | os.O_TRUNC
            held[name] = self.persist(lambda: os.open(f"{self.folder}/{name}", flags))
            self.checksums[name] = hashlib.sha256().hexdigest()
        while not self.stopping.is_set():
            name = f"{worker}-{rng.randrange(FILES_EACH)}"
            if name in self.checksums:
                self.verify(name)
            data = rng.randbytes(rng.randrange(1 << rng.randint(10, LARGEST_BITS)))
            flags = rng.choice((0, os.O_DIRECT))
            if name in held:
                self.rewrite_locked(held[name], data)
            else:
                self.persist(lambda: write(f"{self.folder}/{name}", flags, data))
            self.checksums[name] = hashlib.sha256(data).hexdigest()
            self.verify(name)
            if name not in self.persist(lambda: os.listdir(self.folder)) and self.hard:
                raise ValueError(f"{name} is not listed")
            with self.lock:
                self.rounds += 1
                self.bytes += len(data)
                print(name, flush=True)


def main() -> None:
    load = Workload(sys.argv[1], sys.argv[2] == "hard")
    signal.signal(signal.SIGTERM, lambda *_: load.stopping.set())
    with ThreadPoolExecutor(WORKERS) as pool:
        # Only this thread takes the signal, so that it interrupts no I/O.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        workers = [pool.submit(load.work, worker) for worker in range(WORKERS)]
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        for worker in wait(workers, return_when=FIRST_EXCEPTION).done:
            if error := worker.exception():
                # The others may be stuck, so do not wait for them.
                traceback.print_exception(error)
                os._exit(1)
    print(json.dumps({"rounds": load.rounds, "bytes": load.bytes, "errors": load.errors,
                      "checksums": load.checksums}))


main()
