# SPDX-License-Identifier: GPL-2.0
"""The files in /proc/net/smbdirect: see Documentation/proc.rst."""

import os
import re
from pathlib import Path
from typing import Any

FOLDER = Path("/proc/net/smbdirect")
FILES = ("devices", "interfaces", "listeners", "waiting", "connections", "budget", "failures",
         "totals")
WAITS = ("credit", "queue", "region", "reader")

Record = dict[str, Any]
Tables = dict[str, list[Record]]

PAIR = re.compile(rb'(\w+)=(?:"([^"]*)"|(\S*))')
ESCAPE = re.compile(rb"\\([0-3][0-7]{2})")


def parse(line: bytes) -> Record:
    record: Record = {}
    for pair in PAIR.finditer(line):
        key, text, word = pair.groups()
        value: str | int
        if text is not None:
            value = os.fsdecode(ESCAPE.sub(lambda octal: bytes([int(octal[1], 8)]), text))
        else:
            value = int(word) if re.fullmatch(rb"-?\d+", word) else os.fsdecode(word)
        record[key.decode()] = value
    return record


def read(folder: Path = FOLDER) -> Tables | None:
    """Read every file, or return None if our module is not loaded."""
    tables: Tables = {}
    for name in FILES:
        try:
            tables[name] = [parse(line) for line in (folder / name).read_bytes().splitlines()]
        except FileNotFoundError:
            # After an upgrade, the older module stays loaded until its last user goes.
            if name != "waiting":
                return None
            tables[name] = []
    for device in tables["devices"]:
        device["addresses"] = list(filter(None, device["addresses"].split(",")))
    return tables


def buckets(histogram: str) -> list[int]:
    return list(map(int, histogram.split(",")))


def bucket_us(index: int) -> int:
    """Return the upper bound of a bucket, which the last does not have."""
    return 4 << 2 * index


def split_endpoint(endpoint: object) -> tuple[str, str]:
    """Split 192.0.2.1:445 or [2001:db8::1]:445 into address and port."""
    address, _, port = str(endpoint).rpartition(":")
    return address.strip("[]"), port


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
