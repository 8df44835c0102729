# SPDX-License-Identifier: GPL-2.0
"""doctor's check of the module's options, in modprobe.d and on the kernel's command line."""

import re
from collections.abc import Iterator
from pathlib import Path

from . import modules
from .finding import Finding
from .host import Host
from .limits import CLOSED, PARAMETERS
from .text import shell_word


def rejection(host: Host, closed: str) -> str:
    """Return what the module logged about the value that closed RDMA, if it was a value."""
    option = re.search(r": (\w+)=.*: the module rejects", closed)
    logged = option and re.findall(rf"smbdirect: {option[1]} is unchanged: (.*)",
                                   host.output("dmesg"))
    return f"{logged[-1]}. " if logged else ""


def check(host: Host) -> Iterator[Finding]:
    module = modules.our_file(host)
    loader = str(Path(module).with_name("load")) if module else ""
    if not (loader and host.exists(loader)):
        loader = ""
    closed = host.read(CLOSED)
    if closed.startswith("modprobe's command line"):
        yield Finding("options", "fail", f"every RDMA client is refused: {closed}",
                      f"{rejection(host, closed)}TCP is not affected. Load the module again with "
                      f"the right options. Or write them to {PARAMETERS}, and only then write an "
                      f"empty line to {CLOSED}.")
    elif closed:
        yield Finding("options", "fail", f"every RDMA client is refused: {closed}",
                      f"{rejection(host, closed)}TCP is not affected. Correct the mistake first. "
                      "If it is on the kernel's command line, reboot afterwards.",
                      [f"{shell_word(loader)} --apply" if loader else f"echo >{CLOSED}"])
    elif loader and (mistakes := host.output(loader, "--check").splitlines()):
        yield Finding("options", "warn", "; ".join(mistakes), "Correct this, or every RDMA client "
                      "will be refused once smbdirect is next loaded.")
