# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl disconnect, and --version."""

import errno
from argparse import Namespace

from . import FAILED, OK, UNAVAILABLE, VERSION, Error, modules, proc
from .host import Host
from .text import emit

REFUSALS = {
    errno.ENOENT: ("there is no connection {} in this network namespace", FAILED),
    errno.EALREADY: ("connection {} is already closing", FAILED),
    errno.EPERM: ("ending connection {} needs CAP_NET_ADMIN", UNAVAILABLE),
}


def disconnect(args: Namespace) -> int:
    try:
        control = open(proc.FOLDER / "disconnect", "r+b", buffering=0)
    except FileNotFoundError:
        raise Error("smbdirect.ko is not loaded, or is too old for this command. To see why, "
                    "run: smbdirectctl doctor", UNAVAILABLE) from None
    with control:
        try:
            control.write(b"%d" % args.id)
        except OSError as error:
            if error.errno not in REFUSALS:
                raise
            text, status = REFUSALS[error.errno]
            raise Error(text.format(args.id), status) from None
    if args.json:
        emit({"disconnected": args.id})
    else:
        print(f"Ended connection {args.id}. An SMB client will connect again.")
    return OK


def version(args: Namespace) -> int:
    host = Host()
    loaded, installed, differs = modules.versions(host)
    if args.json:
        emit({"smbdirectctl": VERSION, "loaded": loaded, "installed": installed,
              "differs": differs})
        return OK
    foreign = "the kernel's own" if modules.loaded(host, "smbdirect") else "none"
    print(f"smbdirectctl {VERSION}\nloaded module: {loaded or foreign}\n"
          f"installed module: {installed or 'none'}")
    if differs:
        print("The loaded module is not the installed one. To see how to reload it, run: "
              "smbdirectctl doctor")
    return OK
