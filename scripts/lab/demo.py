# SPDX-License-Identifier: GPL-2.0
"""Mount a share over RDMA in one guest, and copy a file there and back."""

import shlex
import sys

from . import ROOT, Guest, LabError, build, kernel, samba, smb
from .host import say

COPIES = ("/tmp/original", f"{smb.SHARE}/file", "/tmp/returned")


def show(guest: Guest, command: str) -> str:
    print(f"guest# {command}", flush=True)
    output = guest.run(command).stdout
    print(output, end="", flush=True)
    return output


def demonstrate(guest: Guest) -> None:
    show(guest, "uname -sr; rdma link show")
    show(guest, f"insmod {guest.build.module('smbdirect')}")
    if sys.argv[1:] == ["samba"]:
        say("starting Debian's smbd, as: smbdirectctl run -- smbd -F")
        samba.Server(guest)
    else:
        say("loading ksmbd as the package builds it, and starting the server")
        smb.Server(guest)
    guest.load("cifs")
    guest.run(f"mkdir {smb.MOUNT}; head -c 16M /dev/urandom >{COPIES[0]}")
    show(guest, f"mount -t cifs //{guest.address}/share {smb.MOUNT} "
                f"-o rdma,cache=none,user={smb.USER},pass={smb.PASSWORD}")
    show(guest, f"cp {COPIES[0]} {smb.MOUNT}/file")
    show(guest, f"cp {smb.MOUNT}/file {COPIES[2]}")
    sums = show(guest, f"sha256sum {' '.join(COPIES)}").split()[::2]
    if len(set(sums)) != 1:
        raise LabError("the checksums differ")
    print("The checksums match.")
    show(guest, shlex.join([f"{ROOT}/scripts/smbdirectctl/smbdirectctl", "status", "-v"]))
    show(guest, f"umount {smb.MOUNT}")


def main() -> None:
    try:
        say("building smbdirect.ko, cifs and ksmbd, and booting a guest")
        with Guest(build(kernel())) as guest:
            demonstrate(guest)
    except LabError as error:
        sys.exit(f"{Guest.recent_logs()}\ndemo: {error}")


main()
