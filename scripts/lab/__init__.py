# SPDX-License-Identifier: GPL-2.0
"""The lab: User-Mode Linux guests with software RDMA, and the modules to load in them."""

from . import card, kunit, samba, smb
from .builds import Build, build, mainline, program
from .guests import Guest, GuestError, Process, Result, pair
from .host import CACHE, ROOT, LabError, wait_for
from .kernels import Kernel, kernel

__all__ = [
    "CACHE", "ROOT", "Build", "Guest", "GuestError", "Kernel", "LabError", "Process", "Result",
    "build", "card", "kernel", "kunit", "mainline", "pair", "program", "samba", "smb", "wait_for",
]
