# SPDX-License-Identifier: GPL-2.0
"""Small messages between two processes of one guest, over our socket or TCP's."""

import socket

import lab

from .plan import SOCKET, Workload
from .rig import Sample

IPPROTO_SMBDIRECT = 257


def measure(guest: lab.Guest, contender: str, load: Workload, seconds: float) -> Sample:
    protocol = IPPROTO_SMBDIRECT if contender == SOCKET else socket.IPPROTO_TCP
    echo = lab.program("echo", "scripts/bench/echo.c")
    return {"rate": float(guest.out(f"{echo} {protocol} {guest.address} {load.depth} {seconds}"))}
