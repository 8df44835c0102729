# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl run: start a program with its SMB sockets on RDMA."""

import errno
import os
import signal
import socket
import sys
from argparse import Namespace
from pathlib import Path

from . import UNAVAILABLE, USAGE, Error, distribution
from .host import Host

IPPROTO_SMBDIRECT = 257
PROTOCOL = Path("/sys/module/smbdirect_socket/parameters/protocol")
LIBRARY = "libsmbdirect-preload.so"
IS_CLIENT = "SMBDIRECT_PRELOAD_CLIENT"
SERVERS = ("smbd", "samba", "winbindd", "nmbd")
NOT_FOUND = 127
OBSTACLES = {
    errno.EPROTONOSUPPORT: "smbdirect_socket.ko is not loaded. As root, run: "
                           "modprobe smbdirect_socket",
    errno.EPERM: "an SMB Direct socket needs CAP_NET_ADMIN, or the group whose id is in "
                 "/sys/module/smbdirect_socket/parameters/group",
}


def library() -> Path:
    """Look in the checkout that we run from, or else in the prefix that we are installed in."""
    parents = Path(__file__).resolve().parents
    if (parents[2] / "Kbuild").exists():
        path, remedy = parents[2] / LIBRARY, f"make -C {parents[2]}"
    else:
        path, remedy = parents[3] / "lib/smbdirect" / LIBRARY, ""
    if not path.exists():
        remedy = remedy or distribution.rebuild_library(Host())
        raise Error(f"{path} has not been built. Run: {remedy}", UNAVAILABLE)
    if set(str(path)) & set(" :"):
        raise Error(f"the loader cannot preload {path}, since it has a space or a colon in it",
                    UNAVAILABLE)
    return path


def rdma_socket(family: int = socket.AF_INET) -> socket.socket:
    """The module takes another number if the kernel has the usual one."""
    protocol = int(PROTOCOL.read_text()) if PROTOCOL.exists() else IPPROTO_SMBDIRECT
    return socket.socket(family, socket.SOCK_STREAM, protocol)


def obstacle() -> str:
    """Say why this process cannot have an SMB Direct socket, if so."""
    try:
        rdma_socket().close()
    except OSError as error:
        return OBSTACLES.get(error.errno or 0, str(error))
    return ""


def prepare() -> str:
    """Return LD_PRELOAD, or say why RDMA cannot be had."""
    preload = " ".join(filter(None, (str(library()), os.environ.get("LD_PRELOAD"))))
    if reason := obstacle():
        raise Error(reason, UNAVAILABLE)
    return preload


def run(args: Namespace) -> int:
    command = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not command:
        raise Error("name a program: smbdirectctl run -- smbd -F", USAGE)
    role = args.role or ("server" if Path(command[0]).name in SERVERS else "client")
    environment = {name: value for name, value in os.environ.items() if name != IS_CLIENT}
    if role == "client":
        environment[IS_CLIENT] = "1"
    try:
        environment["LD_PRELOAD"] = prepare()
    except Error as error:
        if role == "client":
            raise
        print(f"smbdirectctl: serving TCP only: {error}", file=sys.stderr, flush=True)
    # Python ignores this one, and the program would inherit that.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error.strerror}", NOT_FOUND) from None
