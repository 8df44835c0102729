# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl status: the kernel's tables, for a person."""

import itertools
import os
import sys
import time
from argparse import Namespace

from . import OK, UNAVAILABLE, Error, bottleneck, counters, proc, transforms
from .host import Host
from .proc import Record, Tables
from .text import age, duration, emit, paragraph, size, table

FAILURES_SHOWN = 5
CLEAR_SCREEN = "\033[H\033[2J"
FABRICS = {"ib": "IB/RoCE", "iwarp": "iWARP"}


def fabric(record: Record) -> str:
    return FABRICS.get(record["fabric"], str(record["fabric"]))


def add_totals(conn: Record) -> None:
    """Sum what left and what arrived. One end does a transfer; the other offers the memory."""
    conn["total_sent_bytes"] = (conn["sent_bytes"] + conn["rdma_write_bytes"] +
                                conn["readable_bytes"])
    conn["total_recv_bytes"] = (conn["recv_bytes"] + conn["rdma_read_bytes"] +
                                conn["writable_bytes"])


def add_sockets(host: Host, conns: list[Record]) -> None:
    """Add the processes that hold each connection, and how long they leave its data unread."""
    sockets = {(one["local"], one["peer"]): one for one in map(
        proc.parse, os.fsencode(host.read(f"{proc.FOLDER}/sockets")).splitlines())}
    holders = host.socket_holders() if sockets else {}
    for conn in conns:
        conn["unread_wait_us"] = 0
        if found := sockets.get((conn["local"], conn["peer"])):
            conn["unread_wait_us"] = found["unread_wait_us"]
            conn["processes"] = [{"pid": int(pid), "name": host.read(f"/proc/{pid}/comm")}
                                 for pid in holders.get(found["inode"], ())]


def add_rates(conn: Record, tables: Tables, earlier: Tables) -> None:
    """Add rates since the last look, or since the connection began if it is new."""
    before: Record = next((old for old in earlier["connections"] if old["id"] == conn["id"]), {})
    seconds = max(conn["age_ms"] - before.get("age_ms", 0), 1) / 1000
    for way in ("sent", "recv"):
        total = f"total_{way}_bytes"
        conn[f"{way}_bytes_per_second"] = round(max(conn[total] - before.get(total, 0), 0) /
                                                seconds)
    conn["bottleneck"] = bottleneck.find(conn, before, [
        (now, then) for now in tables["devices"] for then in earlier["devices"]
        if now["device"] == then["device"] == conn["device"] and now["port"] == then["port"]])


def devices(records: list[Record], verbose: bool) -> list[str]:
    lines = table(("DEVICE", "FABRIC", "INTERFACE", "LINK", "USABLE", "ADDRESSES"),
                  ((f"{port['device']}/{port['port']}", fabric(port), port["netdev"],
                    port["link"], port["usable"], " ".join(port["addresses"]))
                   for port in records))
    for port in records:
        name = f"{port['device']}/{port['port']}"
        if port["usable"] != "yes":
            lines += paragraph(f"{name}: {port['reason']}", "  ", "    ")
        if verbose:
            limits = (f"{key}={value}" for key, value in port.items() if key.startswith("max_"))
            lines += paragraph(f"{name}: {' '.join(limits)}", "  ", "    ")
            if counts := " ".join(f"{key}={value}" for key, value in port["counters"].items()):
                lines += paragraph(f"{name}: {counts}", "  ", "    ")
    return lines


def interfaces(records: list[Record]) -> list[str]:
    return table(("INTERFACE", "RDMA", "DEVICE, OR WHY NOT"),
                 ((link["netdev"], link["rdma"],
                   link["device" if link["rdma"] == "yes" else "reason"]) for link in records))


def listeners(records: list[Record]) -> list[str]:
    return table(("ADDRESS", "FABRIC", ">PENDING", ">ACCEPTED", ">REFUSED"),
                 ((one["local"], fabric(one), one["pending"], one["accepted"], one["refused"])
                  for one in records))


def budget(records: list[Record]) -> list[str]:
    lines = table((">INCOMING", ">LIMIT", ">PEERS", ">LIMIT PER PEER", ">MEMORY", ">LIMIT"),
                  ((one["connections"], one["max_connections"], one["peers"],
                    one["max_connections_per_peer"], size(one["memory"]), size(one["max_memory"]))
                   for one in records))
    for one in records:
        lines += paragraph(one["allow"].replace(",", ", ") or "any address", "  Allowed: ")
    return lines


def histogram(text: str) -> str:
    *counts, longer = proc.buckets(text)
    parts = [f"{count} up to {duration(proc.bucket_us(index))}"
             for index, count in enumerate(counts) if count]
    return ", ".join(parts + [f"{longer} longer"] * bool(longer)) or "none"


def timing(conn: Record) -> list[str]:
    mtu = f"MTU {conn['path_mtu']}" if conn["path_mtu"] else "MTU chosen by TCP"
    return [f"path        {mtu}, tos {conn['tos']} (DSCP {conn['tos'] >> 2}), "
            f"round trip {duration(conn['round_trip_us'])}",
            "waited      " + ", ".join(f"{what} {duration(conn[f'{what}_wait_us'])}"
                                       for what in proc.WAITS),
            f"transfers   {histogram(conn['transfer_latency'])}",
            f"keepalives  {histogram(conn['keepalive_latency'])}"]


def details(conn: Record) -> list[str]:
    lines = (
        "{local} to {peer}",
        "fragments   {send_size} bytes out, {recv_size} in",
        "largest     message {max_send_message} bytes out, {max_recv_message} in; "
        "transfer {max_transfer_size}",
        "read depth  {initiator_depth} out, {responder_resources} in",
        "credits     {send_credits} to send, {recv_credits} granted to the peer; "
        "{credit_stalls} stalls",
        "sent        {sent_messages} messages, {sent_bytes} bytes",
        "received    {recv_messages} messages, {recv_bytes} bytes; {unread_bytes} bytes unread",
        "RDMA        {rdma_read_bytes} bytes read, {rdma_write_bytes} written",
        "offered     {readable_bytes} bytes to read, {writable_bytes} to write",
        "regions     {regions_used} in use, {regions_free} free; {registrations} registered, "
        "{remote_invalidations} invalidated by the peer",
    )
    first, *rest = (line.format_map(conn) for line in lines)
    rest += timing(conn)
    return ["", f"  Connection {conn['id']}: {first}", *(f"    {line}" for line in rest)]


def connections(records: list[Record], verbose: bool, rates: bool) -> list[str]:
    def row(conn: Record) -> list[object]:
        total = conn["total_sent_bytes"] + conn["total_recv_bytes"]
        direct = total - conn["sent_bytes"] - conn["recv_bytes"]
        cells = [conn["id"], conn["role"], conn["state"], conn["peer"], conn["device"],
                 age(conn["age_ms"] / 1000), size(conn["total_sent_bytes"]),
                 size(conn["total_recv_bytes"]), f"{direct / total:.0%}" if total else ""]
        if rates:
            cells += [size(conn[f"{way}_bytes_per_second"]) for way in ("sent", "recv")]
        if held:
            cells.append(", ".join(f"{one['name']} {one['pid']}"
                                   for one in conn.get("processes", ())))
        return cells

    held = any(conn.get("processes") for conn in records)
    headings = [">ID", "ROLE", "STATE", "PEER", "DEVICE", ">AGE", ">SENT", ">RECEIVED", ">DIRECT"]
    if rates:
        headings += [">SENT/s", ">RECEIVED/s"]
    if held:
        headings.append("PROCESS")
    heading, *rows = table(headings, map(row, records))
    lines = [heading]
    for line, conn in zip(rows, records):
        lines.append(line)
        if rates and conn["bottleneck"] != "idle":
            lines += paragraph(bottleneck.words(conn), "        Bottleneck: ")
    if verbose:
        lines += itertools.chain.from_iterable(map(details, records))
    return lines


def latest(records: list[Record]) -> list[Record]:
    """Choose the last few failures, and the last of each cause, which a flood would hide."""
    last = {one["cause"]: index for index, one in enumerate(records)}
    return [one for index, one in enumerate(records)
            if index >= len(records) - FAILURES_SHOWN or index == last[one["cause"]]]


def failures(records: list[Record], verbose: bool) -> list[str]:
    shown = records if verbose else latest(records)
    heading, *rows = table((">ID", ">AGO", "ROLE", "PEER", "STAGE", ">TIMES", "CAUSE"),
                           ((one["id"], age(time.time() - one["time"]), one["role"], one["peer"],
                             one["stage"], one["count"], one["cause"]) for one in shown))
    lines = [heading]
    for row, failure in zip(rows, shown):
        lines += [row, *paragraph(failure["reason"], " " * 8)]
    if len(shown) < len(records):
        lines.append(f"  --verbose shows {len(records) - len(shown)} earlier failures.")
    return [*lines, "  For remedies, run: smbdirectctl doctor"]


def render(tables: Tables, verbose: bool, rates: bool) -> str:
    sections = {
        "devices": devices(tables["devices"], verbose),
        "interfaces": interfaces(tables["interfaces"]),
        "listeners": listeners(tables["listeners"]),
        "connections": connections(tables["connections"], verbose, rates),
        "budget": budget(tables["budget"]),
        "failures": failures(tables["failures"], verbose),
    }
    if tables["transforms"]:
        sections["transforms"] = transforms.lines(tables["transforms"])
    if not verbose:
        del sections["interfaces"]
    return "\n\n".join("\n".join([name.title(), *lines]) if tables[name]
                       else f"{name.title()}: none" for name, lines in sections.items())


def snapshot() -> Tables:
    host = Host()
    tables = host.tables
    if tables is None:
        raise Error(f"there is no {proc.FOLDER}: smbdirect.ko is not loaded, or it is the "
                    "kernel's own. To see why, run: smbdirectctl doctor", UNAVAILABLE)
    for conn in tables["connections"]:
        add_totals(conn)
    add_sockets(host, tables["connections"])
    for port in tables["devices"]:
        port["counters"] = counters.of_port(host, port["device"], port["port"])
    return tables | {"transforms": transforms.read(host)}


def run(args: Namespace) -> int:
    watching = bool(args.watch or args.count)
    tables = snapshot()
    for _ in range(args.count or 1) if args.count or not watching else itertools.count():
        if watching:
            time.sleep(args.watch or 1)
            earlier, tables = tables, snapshot()
            for conn in tables["connections"]:
                add_rates(conn, tables, earlier)
        if args.json:
            emit(tables)
            continue
        if watching:
            print(CLEAR_SCREEN if sys.stdout.isatty() else "\n", time.strftime("%X\n"), sep="")
        print(render(tables, args.verbose, watching), flush=True)
    return OK
