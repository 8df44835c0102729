# SPDX-License-Identifier: GPL-2.0
"""The limits on incoming connections: how near they are, and how to lift one."""

import ipaddress
from collections.abc import Iterator

from .finding import Finding
from .host import MODULE, Host
from .proc import Record
from .text import shell_word, size

PARAMETERS = f"{MODULE}/parameters"
CLOSED = f"{PARAMETERS}/closed"
KEEP = "To keep the change, put it in a file in /etc/modprobe.d."
NEARLY_FULL = 0.9
# About what one connection takes.
LEAST_MEMORY = 1 << 20
# By the cause of a refusal, which is the parameter's name with hyphens.
REACHED = {
    "max-connections": "This host is at or near max_connections.",
    "max-connections-per-peer": "This client has reached max_connections_per_peer.",
    "max-memory": "Connections use all or most of max_memory, or one client uses as much of it "
                  "as one client may.",
}


def budget(host: Host) -> Record:
    return next(iter(host.tables["budget"]), {}) if host.tables else {}


def lift(host: Host, cause: str) -> tuple[str, list[str]]:
    name = cause.replace("-", "_")
    value = budget(host).get(name)
    if value and name == "max_memory":
        value = max(value, 8 * LEAST_MEMORY)
    return (f"{REACHED[cause]} `smbdirectctl status` lists the clients. To keep unwanted ones out, "
            f"list the others in {PARAMETERS}/allow. Otherwise raise {name}. {KEEP}",
            [f"echo {2 * value} >{PARAMETERS}/{name}"] if value else [])


def allow(host: Host, peer: str) -> tuple[str, list[str]]:
    allowed = budget(host).get("allow")
    if host.read(CLOSED):
        return "This host refuses every RDMA client: see doctor's `options` check.", []
    if not allowed:
        return "The allow list is empty now, which allows every client: try again.", []
    return ("If this client should have access, add it to the allow list. Otherwise nothing is "
            f"wrong. {KEEP}",
            [f"echo {shell_word(f'{allowed},{peer}')} >{PARAMETERS}/allow"])


def check(host: Host) -> Iterator[Finding]:
    now = budget(host)
    if not now or not host.tables or not host.tables["listeners"] or host.read(CLOSED):
        return
    summary = (f"{now['connections']} of {now['max_connections']} incoming connections, "
               f"{size(now['memory'])} of {size(now['max_memory'])}; "
               f"allowed: {now['allow'].replace(',', ', ') or 'any address'}")
    if now["max_memory"] < LEAST_MEMORY:
        yield Finding("limits", "fail", f"max_memory is {size(now['max_memory'])}, which is too "
                      "little to serve a client", "The value is in bytes: write 4096M or 4G, or "
                      "0 for the default. Correct it in /etc/modprobe.d too.",
                      [f"echo 0 >{PARAMETERS}/max_memory"])
        return
    allowed = [ipaddress.ip_network(one, False) for one in now["allow"].split(",") if one]
    near = [ipaddress.ip_interface((own["local"], own["prefixlen"])).network
            for link in host.links.values() for own in link.get("addr_info", ())
            if any(own["local"] in port["addresses"] for port in host.ports)]
    if allowed and not any(one.version == other.version and one.overlaps(other)
                           for one in allowed for other in near):
        yield Finding("limits", "warn", summary, "The allow list covers no subnet of an RDMA port, "
                      "so only clients behind a router can connect.")
        return
    for used in ("connections", "memory"):
        if now[used] >= NEARLY_FULL * now[f"max_{used}"]:
            yield Finding("limits", "warn", summary, *lift(host, f"max-{used}"))
            return
    yield Finding("limits", "ok", summary)
