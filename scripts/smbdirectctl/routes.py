# SPDX-License-Identifier: GPL-2.0
"""doctor's check that a server has a route back to its clients.

The kernel drops or rejects an RDMA connect request unless a route to the client leaves through the
interface that the request came in on. Our module never sees that request, and so has no record of
it. But the client leaves traces: an entry in the neighbour table, or a TCP connection.
"""

import ipaddress
import re
from collections.abc import Iterator

from . import fabric
from .finding import Finding
from .host import Host
from .proc import split_endpoint

EVERYWHERE = {"-4": "0.0.0.0/0", "-6": "::/0"}
MOST_CLIENTS = 64   # each costs a run of ip


def plain(endpoint: str) -> str:
    """Return the address in an endpoint that ss printed, such as [::ffff:192.0.2.1]%eth0:445."""
    return split_endpoint(re.sub(r"%[^:\]]*", "", endpoint))[0].removeprefix("::ffff:")


def tcp_clients(host: Host) -> list[tuple[str, str]]:
    """Return this host's address and the client's, for each connection to port 445."""
    lines = host.output("ss", "-Htn", "state", "connected", "sport = :445").splitlines()
    return [(plain(words[-2]), plain(words[-1])) for words in map(str.split, lines) if words[1:]]


def reachable(host: Host, netdev: str | None) -> list[str]:
    """Return the subnets that routes lead to, through one interface or through any."""
    return list(dict.fromkeys(
        everywhere if one["dst"] == "default" else one["dst"]
        for family, everywhere in EVERYWHERE.items()
        for one in host.records("ip", "-json", family, "route", "show", "table", "all", "type",
                                "unicast")
        if one["dst"] != "fe80::/64"
        and netdev in (None, *(hop.get("dev") for hop in one.get("nexthops", [one])))))


def check_interface(host: Host, netdev: str, own: list[str], any_way: bool) -> Finding:
    """If `any_way`, answers may leave through another interface."""
    subnets = [ipaddress.ip_interface((one["local"], one["prefixlen"])).network
               for one in host.links[netdev]["addr_info"] if one["local"] in own]
    through = () if any_way else ("oif", netdev)
    neighbours = fabric.routable([one["dst"] for one in host.records(
        "ip", "-json", "neighbour", "show", "dev", netdev) if "lladdr" in one])
    traces = [*((mine, client) for client in neighbours for mine in own
                if (":" in mine) == (":" in client)),
              *((mine, client) for mine, client in tcp_clients(host) if mine in own)]
    distant = {client: mine for mine, client in reversed(traces)
               if not any(ipaddress.ip_address(client) in one for one in subnets)
               and not any(client in host.addresses(name) for name in host.links)}
    # Without fibmatch, the kernel assumes that anything lies on the interface that is named.
    lost = [client for client in sorted(distant)[:MOST_CLIENTS] if not host.records(
        "ip", "-json", "route", "get", "fibmatch", client, "from", distant[client], *through)]
    if lost:
        return Finding("route", "warn", f"{', '.join(lost)} reached {netdev}, but no route leads "
                       "back through that interface, so RDMA connections from there fail",
                       "Correct the prefix length of this host's address, or add a route. A "
                       "route added like this lasts until the next reboot.",
                       [f"ip route add {one}{'' if one in neighbours else ' via GATEWAY'} "
                        f"dev {fabric.word(netdev)}" for one in lost])
    reach = reachable(host, None if any_way else netdev)
    if not reach:
        return Finding("route", "warn", f"{netdev} has no route, so it can answer no RDMA client",
                       "Correct the prefix length of its address, or add a route.")
    only = "" if set(reach) & set(EVERYWHERE.values()) else "only "
    more = f" and {len(reach) - 4} more" if reach[4:] else ""
    return Finding("route", "ok",
                   f"{netdev} has routes back {only}to clients in {', '.join(reach[:4])}{more}")


def check(host: Host) -> Iterator[Finding]:
    ports = [port for port in host.ports if port["link"] == "up"]
    for netdev in host.links:
        own = {address: port for port in ports for address in fabric.routable(port["addresses"])
               if address in host.addresses(netdev)}
        if own:
            # siw is an ordinary TCP connection.
            yield check_interface(host, netdev, list(own), all(
                fabric.software_driver(host, port) == "siw" for port in own.values()))
