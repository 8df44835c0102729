# SPDX-License-Identifier: GPL-2.0
"""A reply with a file's size is handled after the same client has changed that size.

A case takes the relay, and the file's path on the mount and on the server. It yields findings.
"""

import fcntl
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

from .calls import DATA, content, create
from .relay import CREATE, HOLD, IOCTL, PASS, QUERY_DIRECTORY, QUERY_INFO, WRITE, wait_until


def append(file, data):
    file.write(data)
    os.fsync(file)


def ends_well(file, real, expected):
    """With an old size, an append lands in the wrong place, or what precedes it is zeroed."""
    os.fsync(file)      # which drops the cache, and takes what is past the size for zeros
    append(file, b"end")
    if (got := content(real)) != expected + b"end":
        yield f"{os.path.basename(real)}: the file has {len(got)} bytes, and ends with {got[-8:]}"


def each_asker_and_change(relay, path, real):
    def recovery():
        fcntl.lockf(file, fcntl.LOCK_EX, 1, 2 * len(DATA))
        relay.hang_up()
        os.statvfs(path)

    def copy():
        with open(path, "rb") as source:
            os.copy_file_range(source.fileno(), second.fileno(), 4, 0, len(DATA))

    askers = {"recovery": (QUERY_INFO, recovery),
              "stat": (QUERY_INFO, lambda: os.fstat(file.fileno())),
              "seek": (QUERY_INFO, lambda: second.seek(0, os.SEEK_END)),
              "open": (CREATE, lambda: os.close(os.open(file.name, os.O_RDONLY))),
              "list": (QUERY_DIRECTORY, lambda: os.listdir(os.path.dirname(path)))}
    changes = {"truncate": (DATA[:10], lambda: file.truncate(10)),
               "append": (DATA + b"more", lambda: append(file, b"more")),
               "copy": (DATA + DATA[:4], copy)}
    for asker, change in itertools.product(askers, changes):
        name, (expected, act) = f"-{asker}-{change}", changes[change]
        create(real + name)
        with open(path + name, "ab", 0) as file, open(file.name, "r+b", 0) as second:
            with relay.late(*askers[asker]):
                act()
            time.sleep(0.2 * (asker == "recovery"))     # nothing shows when it has had the reply
            yield from ends_well(file, real + name, expected)


def truncating_open(relay, path, real):
    """With no other writer, only the reply to the open tells of the new size."""
    with open(path, "rb") as reader, relay.late(QUERY_INFO, lambda: os.fstat(reader.fileno())):
        fd = os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_APPEND)
    with open(fd, "ab", 0) as file:
        yield from ends_well(file, real, b"")


def second_asker(relay, path, real):
    """A second reply has told of a write's end before the write's own reply does."""
    with open(path, "ab", 0) as file:
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND | os.O_DIRECT)
        with relay.late(QUERY_INFO, lambda: os.fstat(file.fileno())), \
                relay.late(WRITE, lambda: file.write(b"more")):
            os.fstat(file.fileno())
        yield from ends_well(file, real, DATA + b"more")


def second_asker_of_a_copy(relay, path, real):
    """The same, for the end of a copy on the server."""
    with open(path, "ab", 0) as file, open(path, "r+b", 0) as target, open(path, "rb") as source:
        def copy(offset):
            os.copy_file_range(source.fileno(), target.fileno(), 4, 0, offset)
        copy(4)     # so that the source has its key, which takes an IOCTL of its own
        with relay.late(QUERY_INFO, lambda: os.fstat(file.fileno())), \
                relay.late(IOCTL, lambda: copy(len(DATA))):
            os.fstat(file.fileno())
        yield from ends_well(file, real, DATA[:4] * 2 + DATA[8:] + DATA[:4])


def another_host(relay, path, real):
    """A size that is larger than this client's write made it is news, however late."""
    with open(path, "r+b", 0) as file:
        file.seek(len(DATA))
        os.truncate(real, 2 * len(DATA))
        with relay.late(QUERY_INFO, lambda: os.fstat(file.fileno())) as status:
            append(file, b"more")
        if (size := status.result().st_size) != 2 * len(DATA):
            yield f"another host's change is not seen: the size is {size}"


def reads(fd, expected):
    """No fstat() comes first, since that would mend a wrong size."""
    got = os.read(fd, 2 * len(DATA))
    os.close(fd)
    if got != expected:
        yield f"another host's change is not seen: {len(got)} bytes, which end with {got[-8:]}"


def leased_open(relay, path, real):
    """An open wins a lease after another host's append. The second is overtaken by a truncate."""
    def judge(command, _):
        return HOLD if command == CREATE and not relay.held else PASS

    create(real + "-late")
    os.stat(path)       # so that the opens need no lookup
    os.stat(path + "-late")
    with open(real, "ab") as other:
        other.write(b"more")
    yield from reads(os.open(path, os.O_RDONLY), DATA + b"more")

    with ThreadPoolExecutor() as pool:
        relay.judge = judge
        opened = pool.submit(os.open, path + "-late", os.O_RDONLY)
        wait_until(lambda: relay.held, "the open")
        os.truncate(path + "-late", 10)
        with open(real + "-late", "ab") as other:
            other.write(b"more")
        relay.held[0]()
    yield from reads(opened.result(), DATA[:10] + b"more")


CASES = each_asker_and_change, truncating_open, second_asker, second_asker_of_a_copy, another_host
