# SPDX-License-Identifier: GPL-2.0
"""The oldest kernel that we support: Debian 12's Linux 6.1, from its headers package."""

import re
import shutil
from pathlib import Path

from . import builds, debian
from .host import CACHE, JOBS, LabError, locked, run


def headers() -> Path:
    folder = CACHE / "kernels" / "debian-6.1"
    with locked(folder):
        if not folder.exists():
            partial = folder.with_name("debian-6.1.partial")
            shutil.rmtree(partial, ignore_errors=True)
            debian.unpack("linux-headers-amd64", None, partial, needs=True)
            partial.rename(folder)
        kdir, = folder.glob("usr/src/linux-headers-6.1.*-amd64")
        # It names the shared half by the path at which the package would install it.
        (kdir / "Makefile").write_text(f"include {str(kdir)[:-len('amd64')]}common/Makefile\n")
    return kdir


def compile_transport() -> None:
    """Build the transport and the socket, with any warning an error."""
    copy = builds.WORKSPACE / "debian-6.1"
    with locked(copy):
        builds.mirror(copy)
        output = run("make", "-s", "-C", headers(), f"M={copy}", f"-j{JOBS}", "W=1",
                     "KCFLAGS=-g0 -Werror", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
    if re.search(r"\bwarning\b", output, re.IGNORECASE):
        raise LabError(output)
