# SPDX-License-Identifier: GPL-2.0
"""doctor's checks of RDMA devices, their ports and their addresses."""

import ipaddress
import itertools
from collections.abc import Iterator
from dataclasses import replace

from .finding import Finding
from .host import Host
from .proc import Record
from .text import shell_word

SOFTWARE = {"rxe": "rxe", "Software iWARP stack": "siw"}    # by node description
DRIVER_ADVICE = ("If this host has an RDMA card, load its driver (lspci -k names it) and enable "
                 "RDMA in its firmware. Without one, software RoCE works on any Ethernet "
                 "interface, more slowly than TCP; the peer needs RoCE too.")


def word(netdev: str | None) -> str:
    return shell_word(netdev) if netdev else "INTERFACE"


def software_device(host: Host, netdev: str | None, driver: str = "rxe") -> str:
    taken = {port["device"] for port in host.ports}
    name = next(f"{driver}{n}" for n in itertools.count() if f"{driver}{n}" not in taken)
    return f"rdma link add {name} type {driver} netdev {word(netdev)}"


def software_driver(host: Host, port: Record) -> str | None:
    return SOFTWARE.get(host.read(f"/sys/class/infiniband/{port['device']}/node_desc"))


def recreate(host: Host, port: Record, netdev: str) -> list[str]:
    device = shell_word(port["device"])
    return [f"rdma link delete {device}",
            f"rdma link add {device} type {software_driver(host, port)} netdev {word(netdev)}"]


def routable(addresses: list[str]) -> list[str]:
    return [address for address in addresses
            if not ipaddress.ip_address(address.partition("%")[0]).is_link_local]


def link_remedy(host: Host, netdev: str | None) -> tuple[str, list[str]]:
    link = host.links.get(netdev or "")
    if link and "UP" not in link["flags"]:
        commands = [f"ip link set dev {word(netdev)} up"]
        for port in host.ports:
            if port["netdev"] == netdev and software_driver(host, port) == "rxe":
                return ("Switch the interface on, and make the rxe device anew: on some kernels "
                        "it does not recover.", commands + recreate(host, port, port["netdev"]))
        return "Switch the interface on.", commands
    if link and "NO-CARRIER" not in link["flags"] and link.get("link_type") != "infiniband":
        return "The interface is up now.", []
    return ("Check the cable and the switch port. InfiniBand also needs a subnet manager, such "
            "as opensm, somewhere on the fabric.", ["rdma link show"])


def barriers(host: Host, port: Record) -> list[str]:
    """Name what keeps packets from a software device: any interface above it but a VLAN."""
    if not software_driver(host, port):
        return []
    return [name for name in host.stack(port["netdev"])[1:]
            if "DEVTYPE=vlan" not in host.read(f"/sys/class/net/{name}/uevent").split()]


def served(host: Host, port: Record) -> list[str]:
    """Name the interfaces through which a port can be reached."""
    cut_off = {name for barrier in barriers(host, port) for name in host.stack(barrier)}
    return [name for name in host.stack(port["netdev"]) if name not in cut_off
            and not (cut_off and host.exists(f"/sys/class/net/{name}/master"))]


def check_placement(host: Host, port: Record) -> Finding | None:
    def has_address(names: list[str]) -> bool:
        return any(routable(host.addresses(name)) for name in names)

    taken = {other["netdev"] for other in host.ports}
    tops = [name for name in barriers(host, port) if name not in taken]
    in_use = [name for name in tops if has_address(host.stack(name))]
    if not tops:
        return None
    top = (in_use or tops)[-1]
    summary = f"{port['device']} is software, and does not work beneath {top}"
    if not has_address(served(host, port)):
        return Finding("interface", "fail", summary, "Put it on that interface instead.",
                       recreate(host, port, top))
    if not in_use:
        return None
    return Finding("interface", "warn", summary, "Give that interface a device of its own.",
                   [software_device(host, top, software_driver(host, port) or "rxe")])


def check_port(host: Host, port: Record) -> Iterator[Finding]:
    name = f"{port['device']}/{port['port']}"
    netdev = port["netdev"]
    if port["usable"] != "yes":
        yield Finding("device", "fail", f"{name} cannot carry SMB Direct: {port['reason']}",
                      "Update the card's firmware and driver, or use another device.",
                      [f"ibv_devinfo -v -d {shell_word(port['device'])}"])
        return
    kind = "iWARP" if port["fabric"] == "iwarp" else "InfiniBand or RoCE"
    yield Finding("device", "ok", f"{name}: {kind}" + (f", on {netdev}" if netdev else ""))

    if port["link"] != "up":
        yield Finding("port", "fail", f"{name} is down", *link_remedy(host, netdev))
        return
    yield Finding("port", "ok", f"{name} is up")

    if misplaced := check_placement(host, port):
        yield misplaced
        if misplaced.level == "fail":
            return
    if addresses := routable(port["addresses"]):
        yield Finding("address", "ok", f"{name} has {', '.join(addresses)}")
    elif netdev:
        yield Finding("address", "fail", f"{name} has no IP address, link-local ones apart",
                      "Give it one in the peer's subnet.",
                      [f"ip address add ADDRESS/PREFIX dev {word(host.stack(netdev)[-1])}"])
    else:
        yield Finding("address", "fail", f"{name} has no IP address",
                      "Peers are found by IP address, which on InfiniBand takes IPoIB.",
                      ["modprobe ib_ipoib", "ip address add ADDRESS/PREFIX dev INTERFACE",
                       "ip link set dev INTERFACE up"])


def check(host: Host) -> Iterator[Finding]:
    if not host.ports:
        ethernet = [name for name, link in host.links.items() if link.get("link_type") == "ether"]
        best = max(ethernet, default=None, key=lambda name: (
            bool(routable(host.addresses(name))), "UP" in host.links[name]["flags"]))
        yield Finding("device", "fail", "there is no RDMA device", DRIVER_ADVICE,
                      [software_device(host, best)])
        return
    results = [list(check_port(host, port)) for port in host.ports]
    # A card's spare port is no fault while another port works.
    working = any(findings[-1].level == "ok" for findings in results)
    for finding in itertools.chain.from_iterable(results):
        yield replace(finding, level="warn") if working and finding.level == "fail" else finding
