# SPDX-License-Identifier: GPL-2.0
"""Debian's Samba, which conflicts with ksmbd-tools: unpacked in the cache, and run in guests."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from . import debian
from .guests import Guest, Process
from .host import CACHE, locked, say, wait_for
from .smb import PASSWORD, SHARE, USER

PACKAGES = "samba smbclient samba-libs samba-common samba-common-bin"
STATE = "/run/samba"
CONFIG = f"{STATE}/smb.conf"
FOLDERS = ("lock directory", "state directory", "cache directory", "pid directory", "private dir",
           "ncalrpc dir")


def unpacked(suite: str | None = None) -> Path:
    """Return the root of this system's own release, or of another."""
    root = CACHE / "samba" / (suite or "native")
    with locked(root):
        if not root.exists():
            say("unpacking Samba: once only")
            partial = root.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            debian.unpack(PACKAGES if suite else f"{PACKAGES} samba-testsuite", suite, partial,
                          needs=True)
            partial.rename(root)
    return root


def command(guest: Guest, program: str, rdma: bool = False, suite: str | None = None) -> str:
    """Return the words that start one of Samba's programs, perhaps under the launcher."""
    root = unpacked(suite)
    libraries = ":".join(str(path) for pattern in ("lib/*-gnu", "usr/lib/*-gnu", "usr/lib/*/samba")
                         for path in root.glob(pattern))
    path = next(root.glob(f"usr/*bin/{program}"))
    # The launcher sees only the loader's name.
    role = "--role server " if suite and program == "smbd" else ""
    launcher = f"{guest.build.tool} run {role}-- " if rdma else ""
    if suite:
        # It needs its own C library, which nothing else must find.
        loader = next(root.glob("usr/lib/*-gnu/ld-linux*"))
        return f"{launcher}{loader} --library-path {libraries} --argv0 {program} {path} -s {CONFIG}"
    return f"env LD_LIBRARY_PATH={libraries} {launcher}{path} -s {CONFIG}"


def configure(guest: Guest, settings: Sequence[str] = ()) -> None:
    """Write the file that servers and clients read. Settings are lines of [global]."""
    lines = ["[global]", "server role = standalone server", "load printers = no",
             "disable spoolss = yes", "printcap name = /dev/null", f"log file = {STATE}/log",
             *(f"{name} = {STATE}" for name in FOLDERS), *settings,
             "[share]", f"path = {SHARE}", "read only = no"]
    guest.run(f"mkdir -p {SHARE} {STATE}; cat >{CONFIG}", input="\n".join(lines) + "\n")


class Server:
    """smbd, serving the folder SHARE to USER: over TCP and, under the launcher, RDMA."""

    def __init__(self, guest: Guest, settings: Sequence[str] = (), rdma: bool = True,
                 suite: str | None = None) -> None:
        self.guest = guest
        configure(guest, settings)
        guest.run(f"{command(guest, 'pdbedit', suite=suite)} -t -a {USER}",
                  input=f"{PASSWORD}\n{PASSWORD}\n")
        if rdma:
            guest.load("smbdirect_socket")
        self.daemon: Process = guest.start(
            f"exec {command(guest, 'smbd', rdma, suite)} -F --no-process-group --debug-stdout "
            f"-l {STATE}")

        def listens() -> bool:
            if not self.daemon.running:
                raise self.daemon.failure("ended")
            return len(guest.out("ss -Hltn sport = :139").splitlines()) >= 1
        wait_for(listens, "smbd to listen")

    def stop(self) -> None:
        self.daemon.stop()
        wait_for(lambda: self.guest.run("pgrep -f bin/smbd[^.]", check=False).returncode,
                 "smbd's children to end")
