# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl metrics: Prometheus text. No label names a peer or a connection."""

import itertools
import os
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import OK, USAGE, Error, counters, proc
from .host import Host
from .proc import Record, Tables
from .text import emit, printable

Sample = tuple[str, dict[str, str], float]
Family = tuple[str, str, str, list[Sample]]     # name, type, help

COUNTERS = {
    "connects": "Connections that were established",
    "sent_messages": "Messages sent",
    "sent_bytes": "Payload sent in messages",
    "recv_messages": "Messages received",
    "recv_bytes": "Payload received in messages",
    "rdma_read_bytes": "Bytes fetched by RDMA Read",
    "rdma_write_bytes": "Bytes sent by RDMA Write",
    "readable_bytes": "Bytes registered for the peer to read",
    "writable_bytes": "Bytes registered for the peer to write",
    "registrations": "Memory regions registered",
    "credit_stalls": "Times that a sender had to wait for a credit",
}
HISTOGRAMS = {"transfer": "RDMA Reads and Writes", "keepalive": "keepalives and path checks"}
GAUGES = {
    "memory_bytes": ("memory", "Memory that all connections use"),
    "max_memory_bytes": ("max_memory", "The module parameter max_memory"),
    "incoming_connections": ("connections", "Incoming connections in all namespaces"),
    "max_incoming_connections": ("max_connections", "The module parameter max_connections"),
}


def family(name: str, kind: str, text: str,
           values: Iterable[tuple[dict[str, str], float]]) -> Family:
    return name, kind, text, [("", labels, value) for labels, value in values]


def histogram(total: Record, name: str) -> Iterator[Sample]:
    role = {"role": total["role"]}
    ranks = list(itertools.accumulate(proc.buckets(total[name])))
    for index, rank in enumerate(ranks):
        bound = "+Inf" if index == len(ranks) - 1 else str(proc.bucket_us(index) / 1e6)
        yield "_bucket", {**role, "le": bound}, rank
    yield "_sum", role, total[f"{name}_sum_us"] / 1e6
    yield "_count", role, ranks[-1]


def traffic(tables: Tables) -> Iterator[Family]:
    roles = [one for one in tables["totals"] if "role" in one]
    for key, text in COUNTERS.items():
        yield family(f"{key}_total", "counter", text,
                     (({"role": one["role"]}, one[key]) for one in roles))
    yield family("wait_seconds_total", "counter", "Time spent waiting, added over connections",
                 (({"role": one["role"], "reason": what}, one[f"{what}_wait_us"] / 1e6)
                  for one in roles for what in proc.WAITS))
    for key, text in HISTOGRAMS.items():
        yield (f"{key}_latency_seconds", "histogram", f"Latency of {text}",
               [sample for one in roles for sample in histogram(one, f"{key}_latency")])
    for key, text in (("failures", "Connections that failed"),
                      ("refusals", "Connect requests that a listener refused")):
        yield family(f"{key}_total", "counter", text, (({"cause": one["cause"]}, one[key])
                                                       for one in tables["totals"] if key in one))


def families(host: Host) -> Iterator[Family]:
    tables = host.tables
    yield family("up", "gauge", "Whether the module is loaded", [({}, int(bool(tables)))])
    if not tables:
        return
    yield from traffic(tables)
    up = [one["role"] for one in tables["connections"] if one["state"] == "connected"]
    yield family("connections", "gauge", "Connections that are up",
                 (({"role": role}, up.count(role)) for role in ("client", "server")))
    yield family("listeners", "gauge", "Addresses listened on", [({}, len(tables["listeners"]))])
    for name, (key, text) in GAUGES.items():
        yield family(name, "gauge", text, (({}, one[key]) for one in tables["budget"]))

    ports = [({key: str(port[key]) for key in ("device", "port", "netdev")}, port)
             for port in tables["devices"]]
    yield family("port_up", "gauge", "Whether a port is up and usable",
                 ((labels, int(port["link"] == "up" and port["usable"] == "yes"))
                  for labels, port in ports))
    kept = [(labels, counters.of_port(host, port["device"], port["port"]))
            for labels, port in ports]
    yield family("port_events_total", "counter", "The driver's counts of loss and congestion",
                 (({**labels, "kind": kind, "event": name}, values[name]) for labels, values in kept
                  for kind, names in counters.KINDS.items() for name in names if name in values))


def quoted(value: str) -> str:
    return '"' + printable(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def render(found: Iterable[Family]) -> Iterator[str]:
    for name, kind, text, samples in found:
        if samples:
            yield f"# HELP smbdirect_{name} {text}.\n# TYPE smbdirect_{name} {kind}\n"
        for suffix, labels, value in samples:
            pairs = ",".join(f"{key}={quoted(label)}" for key, label in labels.items())
            yield f"smbdirect_{name}{suffix}{f'{{{pairs}}}' if pairs else ''} {value}\n"


def run(args: Namespace) -> int:
    found = list(families(Host()))
    if args.output:
        # Following a link would let the folder's owner choose a file for root to overwrite.
        if Path(args.output).is_symlink() or (Path(args.output).exists() and
                                              not Path(args.output).is_file()):
            raise Error(f"{args.output} is not a plain file, and would be replaced by one. Name "
                        "the file itself, or leave out --output and redirect the output", USAGE)
        # The collector must never read half a file, and ignores this name.
        partial = Path(f"{args.output}.{os.getpid()}.partial")
        partial.unlink(missing_ok=True)
        try:
            with partial.open("x", encoding="utf-8") as file:
                os.fchmod(file.fileno(), 0o644)
                file.writelines(render(found))
            partial.replace(args.output)
        finally:
            partial.unlink(missing_ok=True)
    elif args.json:
        emit({"metrics": [{"name": f"smbdirect_{name}{suffix}", "labels": labels, "value": value}
                          for name, _, _, samples in found for suffix, labels, value in samples]})
    else:
        print(*render(found), sep="", end="")
    return OK
