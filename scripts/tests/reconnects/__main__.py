# SPDX-License-Identifier: GPL-2.0
"""python3 -m reconnects CASE SHARE MOUNT_COMMAND, on the server. It prints what went wrong."""

import contextlib
import fcntl
import itertools
import os
import random
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from . import sizes
from .calls import CALLS, DATA, Attempt, content, create, is_locked, second_lock, unlock
from .relay import DROP, HANG_UP, HOLD, NEGOTIATE, PASS, QUERY_INFO, READ, WRITE, Relay, wait_until

MOUNT, RIVAL = "/mnt/reconnects", "/mnt/rival"
PIECE, PIECES = 65536, 4
FS_IOC_SETFLAGS, FS_IMMUTABLE_FL = 0x40086602, 0x10


def relayed(options=""):
    relay = Relay(("127.0.0.1", 445))
    subprocess.run(f"{mount_command},port={relay.port}{options}", shell=True, check=True)
    return relay


@contextlib.contextmanager
def rival():
    """A second client with the same account, which the relay does not see."""
    command = mount_command.replace(MOUNT, RIVAL)
    subprocess.run(f"mkdir -p {RIVAL} && {command},nosharesock", shell=True, check=True)
    try:
        yield RIVAL
    finally:
        subprocess.run(["umount", RIVAL], check=True)


@contextlib.contextmanager
def immutable(path):
    """Not even root can open it to write."""
    with open(path, "rb") as file:
        fcntl.ioctl(file, FS_IOC_SETFLAGS, struct.pack("l", FS_IMMUTABLE_FL))
        yield
        fcntl.ioctl(file, FS_IOC_SETFLAGS, struct.pack("l", 0))


def cut_at(relay, *places):
    """Hang up at the requests with these numbers. Return those that are yet to come."""
    left, numbers = set(places), itertools.count()

    def judge(*_):
        if (place := next(numbers)) not in left:
            return PASS
        left.remove(place)
        return HANG_UP
    relay.judge = judge
    return left


def sweep(relay, function, plans):
    """Make a call under each plan of cuts, until it needs too few requests to meet them."""
    for places in plans:
        attempt = Attempt(function, MOUNT, share, "-".join(map(str, (function.__name__, *places))))
        left = cut_at(relay, *places)
        attempt.step()
        cut_at(relay)
        yield from attempt.finish()
        yield from (f"{attempt.name}: {relay.stale.pop()}" for _ in relay.stale[:])
        if left:
            if 0 in left:
                yield f"{attempt.name} sent nothing"
            return


def every_request():
    """Lose the connection at each request of each call, in turn."""
    relay = relayed()
    for function in CALLS:
        yield from sweep(relay, function, ([place] for place in itertools.count()))


def twice():
    """Lose it again at each request of the reconnect."""
    relay = relayed()
    for function in CALLS:
        if function.__name__ in ("truncate", "lock", "copy_on_server", "read", "write"):
            yield from sweep(relay, function, ([0, place] for place in itertools.count(1)))


def unlock_often():
    """The server's hold on the old session's lock must end before the client takes it again."""
    relay = relayed()
    for _ in range(40):
        yield from sweep(relay, unlock, [[0]])


def before_relock():
    """A program changes its locks when the file is open again, but does not have them yet."""
    def judge(command, body):
        return HOLD if command == QUERY_INFO or "other".encode("utf-16-le") in body else PASS

    relay = relayed()
    for function in unlock, second_lock:
        # Recovery is held up at the older files, so a read reopens this one and asks for its size.
        others = [Attempt(unlock, MOUNT, share, f"other-{number}") for number in range(4)]
        attempt = Attempt(function, MOUNT, share, function.__name__)
        relay.judge = judge
        relay.hang_up()
        with ThreadPoolExecutor() as pool:
            for work in others[0].step, lambda: os.pread(attempt.fd, 1, 1000), attempt.step:
                pool.submit(work)
                time.sleep(0.5)
            cut_at(relay)
            while relay.held:
                relay.held.pop()()
        yield from attempt.finish()
        for other in others:
            os.close(other.fd)


def oplock_won():
    """A reopen wins the oplock that the file had lost, while a lock is on its way."""
    relay = relayed()
    create(f"{share}/file")
    with open(f"{MOUNT}/file", "r+b") as file:
        # A second open breaks the oplock. Unlike lockf()'s locks, these outlive its close.
        def lock(kind, start):
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi", kind, 0, start, 100, 0))

        content(f"{MOUNT}/file")
        left = cut_at(relay, 0)
        for start in 0, 200:
            lock(fcntl.F_WRLCK, start)
        assert not left
        content(f"{MOUNT}/file")
        for start in 0, 200:
            if not is_locked(f"{share}/file", start):
                yield f"the lock at {start} is lost"
            lock(fcntl.F_UNLCK, start)


def lease_won():
    """A reopen wins the lease back. The next open must not take the file's locks for cached."""
    relay = relayed()
    create(f"{share}/file")
    with open(f"{MOUNT}/file", "r+b") as file:
        with rival() as other:
            os.close(os.open(f"{other}/file", os.O_RDONLY))
        left = cut_at(relay, 0)
        fcntl.lockf(file, fcntl.LOCK_EX, 100)
        assert not left
        with open(f"{MOUNT}/file", "rb"):
            fcntl.lockf(file, fcntl.LOCK_UN, 100)
            if is_locked(f"{share}/file"):
                yield "the server still has the lock"


def one_open_lost():
    """A lock that a lease has let the client keep to itself outlives the loss of another open."""
    relay = relayed()
    create(f"{share}/file")
    with open(f"{MOUNT}/file", "rb") as reader, open(f"{MOUNT}/file", "r+b", 0):
        fcntl.lockf(reader, fcntl.LOCK_SH, 100)
        assert not is_locked(f"{share}/file")
        with immutable(f"{share}/file"):
            relay.hang_up()
            os.statvfs(MOUNT)
            time.sleep(1)       # for both reopens
        with rival() as other:
            content(f"{other}/file")
        if not is_locked(f"{share}/file"):
            yield "the lock is lost"


def rival_session():
    """A client that comes back names its old session, which must not be another's by now."""
    relay = relayed()
    create(f"{share}/file")
    relay.judge = lambda command, _: HOLD if command == NEGOTIATE else PASS
    relay.hang_up()
    with ThreadPoolExecutor() as pool:
        back = pool.submit(os.statvfs, MOUNT)
        wait_until(lambda: relay.held, "the reconnect")
        time.sleep(0.5)     # for the server to free the session
        with rival() as other, open(f"{other}/file", "r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX, 100)
            cut_at(relay)
            relay.held.pop()()
            back.result()
            if not is_locked(f"{share}/file"):
                yield "the other client's lock is lost"


def late_size():
    relay = relayed()
    for function in sizes.CASES:
        name = function.__name__
        create(f"{share}/{name}")
        yield from function(relay, f"{MOUNT}/{name}", f"{share}/{name}")


def leased_open():
    create(f"{share}/file")
    yield from sizes.leased_open(relayed(",actimeo=600"), f"{MOUNT}/file", f"{share}/file")


def lose_pieces(relay, kind, answered):
    """Let only some pieces of a transfer be answered, and hang up. Return those yet to come."""
    fates = list(answered)
    relay.answered = threading.Semaphore(0)

    def judge(command, body):
        if command != kind:
            return PASS
        if fates:
            return PASS if fates.pop(0) else DROP
        relay.judge = lambda *_: PASS
        for _ in range(sum(answered)):
            relay.answered.acquire()
        return HANG_UP
    relay.judge = judge
    return fates


def pieces():
    """A transfer outlives a reconnect, whichever of its pieces were answered."""
    relay = relayed(f",rsize={PIECE},wsize={PIECE},rasize={16 * PIECE}")
    data = random.randbytes(PIECE * (PIECES + 1))
    for way, *answered in itertools.product(("direct", "cached", "write"), *[(0, 1)] * PIECES):
        name = "-".join(map(str, (way, *answered)))
        create(f"{share}/{name}", b"" if way == "write" else data)
        fd = os.open(f"{MOUNT}/{name}", os.O_RDWR | os.O_DIRECT * (way == "direct"))
        left = lose_pieces(relay, WRITE if way == "write" else READ, answered)
        try:
            if way == "write":
                os.write(fd, data)
                os.fsync(fd)
            got = content(f"{share}/{name}") if way == "write" else os.read(fd, len(data))
            if got != data or left:
                yield f"{name}: {len(got)} bytes, right: {got == data}; pieces not sent: {left}"
        except OSError as error:
            yield f"{name}: {error!r}"
        os.close(fd)
    yield from relay.stale


def idle_files():
    """Files that nobody touches get their locks back, and drop a cache that had no lease."""
    relay = relayed()
    for name in "locked", "cached":
        create(f"{share}/{name}")
    # A second handle breaks the oplock, then and later, so that the locks go to the server.
    with open(f"{MOUNT}/locked", "r+b") as locked, open(f"{MOUNT}/locked", "rb") as second, \
            open(f"{MOUNT}/cached", "rb") as cached:
        def read():
            return os.pread(cached.fileno(), 2 * len(DATA), 0)

        fcntl.lockf(locked, fcntl.LOCK_EX, 100)
        fcntl.lockf(second, fcntl.LOCK_SH, 100, 200)
        assert is_locked(f"{share}/locked") and read() == DATA
        create(f"{share}/cached", b"longer" + DATA)
        assert read() == DATA
        cut_at(relay, 0)
        os.statvfs(MOUNT)
        deadline = time.monotonic() + 30
        while (wrong := ["the lock is lost"] * (not is_locked(f"{share}/locked"))
               + ["the cache is stale"] * (read() != b"longer" + DATA)):
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
    yield from wrong + relay.stale


def replaced_file():
    """A call fails, and leaves alone the file that has taken over the path."""
    relay = relayed()
    for function in CALLS:
        if (name := function.__name__) in ("truncate", "write", "read", "lock"):
            attempt = Attempt(function, MOUNT, share, name)
            os.rename(f"{share}/{name}", f"{share}/{name}-old")
            create(f"{share}/{name}")
            cut_at(relay, 0)
            attempt.step()
            if content(f"{share}/{name}") != DATA or is_locked(f"{share}/{name}"):
                yield f"{name} reached the new file"
            if "Stale file handle" not in (attempt.error or ""):
                yield f"{name}: {attempt.error}"
            with contextlib.suppress(OSError):
                os.close(attempt.fd)


def cached_writes():
    """Writeback that begins while the connection is down waits for it. If it fails, it says so."""
    relay = relayed()
    data = random.randbytes(3 * PIECE)
    for fate, sent, end in itertools.product(("kept", "replaced", "deleted"), (False, True),
                                             (os.fsync, os.close)):
        name = f"{fate}-{sent}-{end.__name__}"
        create(f"{share}/{name}", b"")
        fd = os.open(f"{MOUNT}/{name}", os.O_RDWR)
        os.write(fd, data)
        if fate != "kept":
            os.rename(f"{share}/{name}", f"{share}/{name}-old")
        if fate == "replaced":
            create(f"{share}/{name}")
        if sent:
            cut_at(relay, 0)
        else:
            relay.hang_up()
            time.sleep(0.05)
        try:
            end(fd)
            if fate != "kept" or content(f"{share}/{name}") != data:
                yield f"{name}: the data was lost without a word"
        except OSError as error:
            if fate == "kept":
                yield f"{name}: {error!r}"
        if end == os.fsync:
            with contextlib.suppress(OSError):
                os.close(fd)
        if fate == "replaced" and content(f"{share}/{name}") != DATA:
            yield f"{name} reached the new file"
    yield from relay.stale


def restart():
    """Make all the calls at once, when told to. The server's new handles go to other files."""
    def open_others():
        others.extend(open(f"{MOUNT}/{name}", "r+b") for name in names)

    subprocess.run(mount_command, shell=True, check=True)
    names, others = [f"other-{number}" for number in range(2 * len(CALLS))], []
    for name in names:
        create(f"{share}/{name}", DATA[1:])
    attempts = [Attempt(function, MOUNT, share, function.__name__) for function in CALLS]
    print("opened", file=sys.stderr, flush=True)
    threads = [threading.Thread(target=work)
               for work in (open_others, *(attempt.step for attempt in attempts))]
    wait_for_others = input() == "others first"
    for thread in threads:
        thread.start()
        if wait_for_others:
            threads[0].join()
    print("begun", file=sys.stderr, flush=True)
    for thread in threads:
        thread.join()
    for attempt in attempts:
        yield from attempt.finish()
    for name, file in zip(names, others, strict=True):
        if content(f"{share}/{name}") != DATA[1:] or file.read() != DATA[1:]:
            yield f"{name} was changed"
        file.close()


case, share, mount_command = sys.argv[1:]
os.makedirs(MOUNT, exist_ok=True)
try:
    for finding in globals()[case]():
        print(finding, flush=True)
finally:
    subprocess.run(f"umount {MOUNT}; rm -rf {share}/*", shell=True)
    # Recovery can outlive the mount, and would wait for ever if the relay ended first.
    wait_until(lambda: not int(content("/sys/module/cifs/refcnt")), "cifs to fall out of use")
