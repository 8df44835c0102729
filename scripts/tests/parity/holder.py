# SPDX-License-Identifier: GPL-2.0
"""A program on a mount, inside a guest: holder.py PREFIX THREADS BLOCK PAUSE.

It locks PREFIX-locked and keeps PREFIX-cached open. Each thread writes a file of its own and reads
it back. It answers each line of input, "cached", "rounds" or "finish", with a line of JSON.
"""

import errno
import fcntl
import hashlib
import json
import os
import sys
import threading
import time
from contextlib import contextmanager

prefix, threads, block, pause = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
errors, checksums, rounds = set(), {}, [0] * threads
stopping = threading.Event()


@contextmanager
def noting_errors():
    try:
        yield
    except OSError as error:
        errors.add(errno.errorcode[error.errno])


def work(number, name, fd):
    noise = os.urandom(block + 256)
    while not stopping.is_set():
        data = noise[rounds[number] % 256:][:block]
        with noting_errors():
            if os.pwrite(fd, data, 0) != block or os.pread(fd, block, 0) != data:
                errors.add("wrong data")
        rounds[number] += 1
        time.sleep(pause)
    checksums[os.path.basename(name)] = hashlib.sha256(data).hexdigest()


def read_cached():
    with noting_errors():
        return os.pread(cached, 3, 0).decode()


def finish():
    stopping.set()
    for worker in workers:
        worker.join()
    with noting_errors():
        os.pwrite(locked, b"own", 0)
        os.fsync(locked)
        checksums[os.path.basename(f"{prefix}-locked")] = hashlib.sha256(b"own").hexdigest()
    return {"errors": sorted(errors), "checksums": checksums}


locked, cached = os.open(f"{prefix}-locked", os.O_RDWR), os.open(f"{prefix}-cached", os.O_RDONLY)
fcntl.lockf(locked, fcntl.LOCK_EX, 3)
names = [f"{prefix}-{number}" for number in range(threads)]
workers = [threading.Thread(target=work, args=(
    number, name, os.open(name, os.O_RDWR | os.O_CREAT | os.O_DIRECT)))
    for number, name in enumerate(names)]
for worker in workers:
    worker.start()
ANSWERS = {"cached": read_cached, "rounds": lambda: rounds, "finish": finish}
for serial, line in enumerate(sys.stdin):
    print(serial, json.dumps(ANSWERS[line.strip()]()), flush=True)
