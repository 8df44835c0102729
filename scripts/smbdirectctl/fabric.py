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

DRIVER_ADVICE = ("If this host has an RDMA card, load its driver (lspci -k names it) and enable "
                 "RDMA in its firmware. Without one, software RoCE works on any Ethernet "
                 "interface, more slowly than TCP; the peer needs RoCE too.")


def word(netdev: str | None) -> str:
    return shell_word(netdev) if netdev else "INTERFACE"


def software_device(host: Host, netdev: str | None, driver: str = "rxe") -> str:
    # Names are shared by all namespaces.
    taken = {port["device"] for port in host.ports} | set(host.names("/sys/class/infiniband"))
    taken |= {one.get("ifname") for one in host.rdma_links}
    name = next(f"{driver}{n}" for n in itertools.count() if f"{driver}{n}" not in taken)
    return f"rdma link add {name} type {driver} netdev {word(netdev)}"


def software_driver(host: Host, port: Record) -> str | None:
    return host.software_driver(port["device"])


def recreate(host: Host, port: Record, netdev: str) -> list[str]:
    device = shell_word(port["device"])
    return [f"rdma link delete {device}",
            f"rdma link add {device} type {software_driver(host, port)} netdev {word(netdev)}"]


def routable(addresses: list[str]) -> list[str]:
    """Leave out IPv6's link-local addresses, which every interface has and few use."""
    return [address for address in addresses if ":" not in address or
            not ipaddress.ip_address(address.partition("%")[0]).is_link_local]


def link_remedy(host: Host, netdev: str | None) -> tuple[str, list[str]]:
    link = host.links.get(netdev or "")
    if link and "UP" not in link["flags"]:
        commands = [f"ip link set dev {word(netdev)} up"]
        for port in host.ports:
            if port["netdev"] == netdev and software_driver(host, port) == "rxe":
                return ("Bring the interface up, then delete the rxe device and add it again: on "
                        "some kernels it does not recover by itself.",
                        commands + recreate(host, port, port["netdev"]))
        return "Bring the interface up.", commands
    if link and "NO-CARRIER" not in link["flags"] and link.get("link_type") != "infiniband":
        return "The interface is up now.", []
    return ("Check the cable and the switch port. InfiniBand also needs a subnet manager, such "
            "as opensm, somewhere on the fabric.", ["rdma link show"])


def is_vlan(host: Host, netdev: str) -> bool:
    return "DEVTYPE=vlan" in host.read(f"/sys/class/net/{netdev}/uevent").split()


def beneath_vlans(host: Host, netdev: str) -> str:
    """Name the interface itself or, for a VLAN, the first one beneath it that is none."""
    lower = [name.removeprefix("lower_") for name in host.names(f"/sys/class/net/{netdev}")
             if name.startswith("lower_")]
    return beneath_vlans(host, lower[0]) if lower and is_vlan(host, netdev) else netdev


def unenslaved(host: Host, port: Record) -> list[str]:
    return [name for name in host.stack(port["netdev"])
            if not host.exists(f"/sys/class/net/{name}/master")]


def served(host: Host, port: Record) -> list[str]:
    """Name the interfaces that can use a port: for iWARP and rxe, its own and its VLANs."""
    if port["fabric"] != "iwarp" and not software_driver(host, port):
        return host.stack(port["netdev"])
    return [name for name in unenslaved(host, port)
            if port["netdev"] in (name, beneath_vlans(host, name))]


def stranded(host: Host, port: Record) -> list[str]:
    """Name the interfaces above a port that can use neither it nor another."""
    # Of the RoCE ports beneath an address, the kernel takes the oldest, even if it is useless.
    age = host.ports.index(port)
    rivals = [other for index, other in enumerate(host.ports)
              if index <= age or "iwarp" in (port["fabric"], other["fabric"])]
    reached = {name for other in rivals for name in served(host, other)}
    return [name for name in unenslaved(host, port) if name not in reached]


def check_placement(host: Host, port: Record) -> Finding | None:
    def addressed(names: list[str]) -> list[str]:
        return [name for name in names if routable(host.addresses(name))]

    cut_off = stranded(host, port)
    in_use = addressed(served(host, port))
    wanting = addressed(cut_off) or ([] if in_use else cut_off)
    if not wanting:
        return None
    top = beneath_vlans(host, wanting[-1])
    driver = software_driver(host, port)
    if not driver:
        return Finding("interface", "warn" if in_use else "fail",
                       f"{port['device']} is an iWARP device, and cannot serve {top}, which is "
                       "stacked on its interface",
                       f"Remove {port['netdev']} from {top}, and put an address on "
                       f"{port['netdev']} or on a VLAN of it.")

    summary = (f"{port['device']} is a software device, and cannot serve {top}, which is stacked "
               "on its interface")
    has_one = any((other["netdev"], other["fabric"]) == (top, port["fabric"])
                  for other in host.ports)
    if not in_use:
        delete, add = recreate(host, port, top)
        if has_one:
            return Finding("interface", "fail", summary,
                           f"Delete {port['device']}: it hides the device on {top}.", [delete])
        return Finding("interface", "fail", summary, f"Move the device to {top}.",
                       [delete, add])
    commands = [] if has_one else [software_device(host, top, driver)]
    if driver == "siw":
        return Finding("interface", "warn", summary, f"Add a device to {top}.", commands)
    return Finding("interface", "warn", summary, f"{top} needs a device of its own, and the kernel "
                   f"uses the older of the two. So {port['device']} must be deleted and added "
                   "again, which drops its connections.",
                   commands + recreate(host, port, port["netdev"]))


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
        yield Finding("address", "fail",
                      f"{name} has no IP address, or only an IPv6 link-local one",
                      "Give it one in the peer's subnet.",
                      [f"ip address add ADDRESS/PREFIX dev {word(host.stack(netdev)[-1])}"])
    else:
        yield Finding("address", "fail", f"{name} has no IP address",
                      "SMB Direct connects by IP address. On InfiniBand, that needs IPoIB.",
                      ["modprobe ib_ipoib", "ip address add ADDRESS/PREFIX dev INTERFACE",
                       "ip link set dev INTERFACE up"])


def check_arp(host: Host) -> Iterator[Finding]:
    """Linux answers ARP for any of its addresses on any port, but RoCE serves each on its own."""
    def setting(netdev: str) -> int:
        return max(int(host.read(f"/proc/sys/net/ipv4/conf/{name}/arp_ignore") or 0)
                   for name in ("all", netdev))

    networks = [(ipaddress.IPv4Interface((own["local"], own["prefixlen"])).network, netdev)
                for netdev, link in host.links.items() for own in link.get("addr_info", ())
                if own["family"] == "inet" and own["prefixlen"] < 32 and "UP" in link["flags"]]
    # A subnet counts as the widest one that it lies in.
    subnets: dict[str, set[str]] = {}
    for network, netdev in networks:
        widest = min((other for other, _ in networks if network.subnet_of(other)),
                     key=lambda other: other.prefixlen)
        subnets.setdefault(str(widest), set()).add(netdev)
    rdma = {name for port in host.ports if port["fabric"] != "iwarp" for name in served(host, port)}
    for subnet, netdevs in subnets.items():
        if len(netdevs) > 1 and netdevs & rdma and any(setting(name) not in (1, 2, 8)
                                                       for name in netdevs):
            yield Finding("arp", "warn", f"{' and '.join(sorted(netdevs))} are both in {subnet}, "
                          "and answer ARP for each other", "RDMA packets that reach the wrong port "
                          "are dropped. To keep the change, put it in a file in /etc/sysctl.d.",
                          ["sysctl -w net.ipv4.conf.all.arp_ignore=1 "
                           "net.ipv4.conf.all.arp_announce=2"],
                          [f"ip neighbour flush to {subnet}"])


def check(host: Host) -> Iterator[Finding]:
    ports = host.ports
    if not ports:
        ethernet = [name for name, link in host.links.items() if link.get("link_type") == "ether"]
        best = max(ethernet, default=None, key=lambda name: (
            bool(routable(host.addresses(name))), "UP" in host.links[name]["flags"]))
        summary, advice = "there is no RDMA device", DRIVER_ADVICE
        if others := sorted({one["ifname"] for one in host.rdma_links if "ifname" in one}):
            summary = (f"there is no RDMA device on an interface here: {', '.join(others)} "
                       f"belong{'' if others[1:] else 's'} to another network namespace")
            advice = ("`rdma link` lists the devices of all namespaces. Use the host's network, "
                      "move an interface of the RDMA card into this namespace, or add software "
                      "RoCE here.")
        yield Finding("device", "fail", summary, advice, [software_device(host, best)])
        return
    results = [list(check_port(host, port)) for port in ports]
    # A card's spare port is no fault while another port works.
    working = any(findings[-1].level == "ok" for findings in results)
    for finding in itertools.chain.from_iterable(results):
        yield replace(finding, level="warn") if working and finding.level == "fail" else finding
    yield from check_arp(host)
