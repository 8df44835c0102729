# SPDX-License-Identifier: GPL-2.0
"""Whether the signed or sealed data of each mount is placed by RDMA, as our cifs tells it."""

import os

from . import proc
from .finding import Finding
from .host import Host
from .proc import Record
from .text import paragraph, table

FILE = "/proc/fs/cifs/rdma_transforms"


def read(host: Host) -> list[Record]:
    """Return a record for each RDMA channel of a signed or sealed share."""
    return [proc.parse(line) for line in os.fsencode(host.read(FILE)).splitlines()]


def lines(records: list[Record]) -> list[str]:
    heading, *rows = table(("SHARE", "PEER", "PROTECTION", "DATA"), (
        (one["share"], one["peer"], one["protection"], "direct" if one["placed"] else "in messages")
        for one in records))
    return [heading, *(line for row, one in zip(rows, records)
                       for line in (row, *paragraph(one["reason"], " " * 8)))]


def judge(record: Record) -> Finding:
    kind = "encrypted" if record["protection"] == "seal" else "signed"
    data = f"the {kind} data of {record['share']}, through {record['peer']},"
    if record["placed"]:
        repeats = record["reason"] and f"; {record['reason']}"
        return Finding("transforms", "ok", f"{data} moves by RDMA Read and Write{repeats}")
    summary = f"{data} travels in messages: {record['reason']}"
    if not record["failed"]:
        return Finding("transforms", "ok", summary)
    return Finding("transforms", "warn", summary,
                   "The data that failed the check was discarded, and the I/O was repeated. Either "
                   "the server signs or encrypts RDMA data differently from this client, or the "
                   "data was changed in transit. To try RDMA Read and Write again, unmount every "
                   "share of that server, and mount again.")


def check(host: Host) -> list[Finding]:
    findings = list(map(judge, read(host)))
    return [one for index, one in enumerate(findings) if one not in findings[:index]]
