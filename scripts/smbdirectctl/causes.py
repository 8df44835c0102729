# SPDX-License-Identifier: GPL-2.0
"""A remedy for each cause of a failed connection."""

import ipaddress
import time
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter

from . import fabric, limits
from .finding import Finding
from .host import Host
from .proc import Record, split_endpoint
from .text import age, shell_word

DOCTOR = "smbdirectctl doctor"
PORT_OWNER = "rdma resource show cm_id"
USE_TCP = "Until then, mount without the rdma option."

# Advice, commands for this host, and commands for the peer.
Remedy = tuple[str, list[str], list[str]]

REMEDIES: dict[str, Remedy] = {
    "unusable-device": ("Update the card's firmware and driver, or use another device.", [], []),
    "unreachable": (
        "Check the address. The peer must be up, with an RDMA device of the same kind on that "
        "address and a route back to this host. Firewalls must pass UDP 4791 (RoCE) or TCP 5445 "
        "(iWARP). An rxe device whose interface has been down may have to be deleted and added "
        "again.", [], [DOCTOR]),
    "no-listener": ("Start the SMB server there, with SMB Direct.", [], [DOCTOR]),
    "refused": (
        "The server does not listen on that address, does not allow this host, has reached one "
        "of its limits, or has no route back to this host through its RDMA interface.",
        [], [DOCTOR]),
    "version": (
        "The peer does not speak SMB Direct 1.0, the only published version. Find the program "
        f"at that end, and stop it or update it. {USE_TCP}", [], [PORT_OWNER]),
    "negotiate-timeout": (
        "The program at the other end hangs, or does not speak SMB Direct: find it, and stop or "
        "restart it. If it is the right one, look for packet loss.", [], [PORT_OWNER]),
    "keepalive-timeout": (
        "The peer crashed or hangs, or the path to it broke. Bring it back; cifs then reconnects "
        "by itself.", [], [DOCTOR]),
    "credit-timeout": (
        "The peer stopped reading in the middle of a message. Look there for stalled storage or "
        "a lack of memory.", [], ["dmesg"]),
    "protocol": (
        "The program at the other end is faulty, or does not speak SMB Direct. Find it, and stop "
        f"it or update it; report the field named above to its vendor. {USE_TCP}",
        [], [PORT_OWNER]),
    "peer-closed": ("The peer closed the connection during setup. Its log says why.", [], [DOCTOR]),
    "device-removed": (
        "Bring the device or its address back; cifs then reconnects by itself.",
        ["rdma link show"], []),
    "packet-loss": (
        "The peer went away, or the path loses packets. If the peer is up, compare the MTU at "
        "both ends and on the switches, and check flow control (PFC or ECN) for RoCE.",
        ["rdma statistic show"], [DOCTOR]),
    "rdma-error": (
        "An access error means that an RDMA Read or Write named memory that it may not use; the "
        "peer's log may say more. For other errors, look for the driver's own messages, and for "
        "packet loss.", ["dmesg"], [DOCTOR]),
    "local-error": ("Free memory or RDMA resources on this host, and try again.",
                    ["free -h", "rdma resource show"], []),
    "aborted": ("The program that used the connection ended it, for the reason above. If the "
                "reason names a server setting, check that it is what you intend.", [], []),
    "disconnected": ("Someone ran `smbdirectctl disconnect`. To keep a peer out, leave it out of "
                     f"{limits.PARAMETERS}/allow.", [], []),
    "backlog": (
        "Peers connect and do not negotiate, or the server is too slow to accept them. Find the "
        "program at the other end; if it is not your client, leave its address out of "
        f"{limits.PARAMETERS}/allow.", [], [PORT_OWNER]),
    "low-memory": (
        "This host has too little free memory for another connection. A peer that already uses "
        "a lot is refused first. Free or add memory: raising max_memory does not help.",
        ["free -h", "smbdirectctl status"], []),
}


def is_loopback(peer: str) -> bool:
    address = ipaddress.ip_address(peer.partition("%")[0])
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def remedy(host: Host, failure: Record) -> Remedy:
    cause = failure["cause"]
    peer = split_endpoint(failure["peer"])[0]
    if cause in ("no-device", "no-route") and is_loopback(peer):
        own = [address for port in host.ports for address in fabric.routable(port["addresses"])]
        return ("RDMA does not use the loopback interface. To reach this host, use the address of "
                f"one of its RDMA ports{': ' if own else ''}{', '.join(own)}.", [], [])
    if cause == "no-device":
        netdev = host.interface_to(peer)
        for port in host.ports:
            if netdev in fabric.stranded(host, port):
                if misplaced := fabric.check_placement(host, port):
                    return f"{misplaced.summary}. {misplaced.advice}", [*misplaced.commands], []
        if any(netdev in fabric.served(host, port) for port in host.ports):
            return f"{netdev} has an RDMA device now: try again.", [], []
        advice = fabric.DRIVER_ADVICE
        if host.ports:
            advice = ("The route to the peer leaves by an interface without RDMA. Use the peer's "
                      "address on the RDMA network, or add software RoCE to that interface.")
        return advice, [fabric.software_device(host, netdev)], []
    if cause in limits.REACHED:
        return *limits.lift(host, cause), []
    if cause == "not-allowed":
        return *limits.allow(host, peer), []
    if cause == "link-down":
        return *fabric.link_remedy(host, host.interface_to(peer)), []
    if cause == "no-route":
        netdevs = [name for port in host.ports for name in host.stack(port["netdev"])
                   if fabric.routable(host.addresses(name))]
        way = fabric.word(netdevs[0] if len(netdevs) == 1 else None)
        return ("Check the address. If it is right, add a route, with `via GATEWAY` if a router "
                "lies between.", [f"ip route add {shell_word(peer)} dev {way}"], [])
    return REMEDIES.get(cause, ("This smbdirectctl is older than the module: update it.", [], []))


def explain(host: Host, failure: Record, count: int = 1) -> Finding:
    way = "to" if failure["role"] == "client" else "from"
    times = f"{count} times, last " if count > 1 else ""
    summary = (f"{failure['cause']}, {way} {failure['peer']}, {times}"
               f"{age(time.time() - failure['time'])} ago: {failure['reason']}")
    return Finding("failure", "warn", summary, *remedy(host, failure), cause=failure["cause"])


def check(host: Host, seconds: float) -> Iterator[Finding]:
    """Explain the latest failure of each kind with each peer, unless it has since connected.

    Packet loss stays: a path that drops large packets still lets the next connect through. So
    does the loss of connections that were up, if it has happened more than once.
    """
    if not host.tables:
        return
    connected = {(conn["role"], split_endpoint(conn["peer"])[0]): conn["id"]
                 for conn in sorted(host.tables["connections"], key=itemgetter("id"))
                 if conn["state"] == "connected"}
    kinds: dict[tuple[object, ...], list[Record]] = {}
    recent = [((failure["role"], split_endpoint(failure["peer"])[0]), failure)
              for failure in host.tables["failures"] if time.time() - failure["time"] <= seconds]
    losses = Counter(who for who, failure in recent if failure["stage"] == "connected")
    for who, failure in recent:
        flapping = failure["stage"] == "connected" and losses[who] > 1
        if connected.get(who, -1) <= failure["id"] or flapping or failure["cause"] == "packet-loss":
            kinds.setdefault((*who, failure["cause"]), []).append(failure)
    for failures in kinds.values():
        yield explain(host, failures[-1], sum(one["count"] for one in failures))
    if not kinds:
        yield Finding("failure", "ok",
                      f"no unresolved connection failure in the last {age(seconds)}")
