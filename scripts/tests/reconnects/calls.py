# SPDX-License-Identifier: GPL-2.0
"""Each kind of call that cifs makes with a file handle.

A call is a generator. It prepares itself on a file that holds DATA, and yields. The connection
may go from then on. It acts and checks what it was told, and yields again. What follows checks
the server's own copy, at `real`.
"""

import errno
import fcntl
import os
import struct

DATA = bytes(range(256)) * 64
FICLONE = 0x40049409
NAMES = {f"{number:03}{'n' * 120}" for number in range(200)}     # several replies' worth
CALLS = []


def call(function):
    CALLS.append(function)
    return function


def content(path):
    with open(path, "rb") as file:
        return file.read()


def create(path, data=DATA):
    with open(path, "wb") as file:
        file.write(data)


def is_locked(real, start=0):
    """ksmbd mirrors each lock on its own copy."""
    with open(real, "r+b") as file:
        query = struct.pack("hhqqi", fcntl.F_WRLCK, os.SEEK_SET, start, 100, 0)
        return struct.unpack_from("h", fcntl.fcntl(file, fcntl.F_OFD_GETLK, query))[0] \
            != fcntl.F_UNLCK


@call
def truncate(fd, path, real):
    yield
    os.ftruncate(fd, 100)
    yield
    assert content(real) == DATA[:100]


@call
def flush(fd, path, real):
    yield
    os.fsync(fd)
    yield


@call
def set_times(fd, path, real):
    yield
    os.utime(fd, (10 ** 9, 10 ** 9))
    yield
    assert os.stat(real).st_mtime == 10 ** 9


@call
def set_mode(fd, path, real):
    """With cifsacl, this opens a handle of its own for a moment."""
    yield
    os.fchmod(fd, 0o600)
    yield
    assert not os.stat(real).st_mode & 0o007


@call
def query_size(fd, path, real):
    yield
    assert os.lseek(fd, 0, os.SEEK_END) == os.fstat(fd).st_size == len(DATA)
    yield


@call
def query_volume(fd, path, real):
    yield
    assert os.fstatvfs(fd).f_blocks
    yield


@call
def grow_sparse(fd, path, real):
    yield
    os.ftruncate(fd, 1 << 20)
    assert os.lseek(fd, 0, os.SEEK_HOLE) == len(DATA)
    yield
    assert content(real) == DATA.ljust(1 << 20, b"\0")


def copying(fd, path, real, copy):
    create(f"{real}-copy", b"")
    with open(f"{path}-copy", "r+b") as target:
        yield
        copy(target.fileno())
        yield
        assert content(f"{real}-copy") == DATA


@call
def copy_on_server(fd, path, real):
    """The request names its source by a key, which stands for a handle."""
    return copying(fd, path, real, lambda to: os.copy_file_range(fd, to, len(DATA)))


@call
def clone(fd, path, real):
    """The request has a second handle in its payload."""
    def copy(to):
        try:
            fcntl.ioctl(to, FICLONE, fd)
        except OSError as error:
            # 6.12's ksmbd takes the request, but cannot clone on tmpfs.
            assert error.errno == errno.EOPNOTSUPP and os.uname().release.startswith("6."), error
            os.copy_file_range(fd, to, len(DATA))
    return copying(fd, path, real, copy)


@call
def lock(fd, path, real):
    yield
    fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 100)
    yield
    assert is_locked(real)


@call
def second_lock(fd, path, real):
    fcntl.lockf(fd, fcntl.LOCK_EX, 100)
    yield
    fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 100, 200)
    yield
    assert is_locked(real) and is_locked(real, 200)
    fcntl.lockf(fd, fcntl.LOCK_UN, 300)
    assert not is_locked(real) and not is_locked(real, 200)


@call
def unlock(fd, path, real):
    fcntl.lockf(fd, fcntl.LOCK_EX, 100)
    yield
    fcntl.lockf(fd, fcntl.LOCK_UN, 100)
    yield
    assert not is_locked(real)


@call
def ask_for_lock(fd, path, real):
    yield
    answer = fcntl.fcntl(fd, fcntl.F_GETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 100, 0))
    assert struct.unpack_from("h", answer)[0] == fcntl.F_UNLCK
    yield


@call
def close(fd, path, real):
    second = os.open(path, os.O_RDONLY)
    yield
    os.close(second)
    yield


@call
def rename(fd, path, real):
    yield
    os.rename(path, f"{path}-new")
    yield
    assert content(f"{real}-new") == DATA


@call
def list_folder(fd, path, real):
    os.mkdir(f"{real}-folder")
    for name in NAMES:
        create(f"{real}-folder/{name}", b"")
    with os.scandir(f"{path}-folder") as entries:
        first = next(entries)
        yield
        names = [entry.name for entry in (first, *entries)]
        assert sorted(names) == sorted(NAMES), f"{len(names)} names"
    yield


@call
def read(fd, path, real):
    yield
    assert os.pread(fd, len(DATA), 0) == DATA
    yield


@call
def write(fd, path, real):
    yield
    os.pwrite(fd, DATA[::-1], 0)
    os.fsync(fd)
    yield
    assert content(real) == DATA[::-1]


class Attempt:
    """One call on a new file, in three steps. The first error is kept, and ends it."""

    def __init__(self, function, mount, share, name):
        self.name, self.error = name, None
        create(f"{share}/{name}")
        self.fd = os.open(f"{mount}/{name}", os.O_RDWR)
        self.steps = function(self.fd, f"{mount}/{name}", f"{share}/{name}")
        self.step()

    def step(self):
        try:
            next(self.steps, None)
        except (OSError, AssertionError) as error:
            self.error = f"{self.name}: {error!r}"

    def finish(self):
        self.step()
        os.close(self.fd)
        return [self.error] if self.error else []
