# SPDX-License-Identifier: GPL-2.0
"""doctor's checks of ksmbd. Where the running server can tell, they ask it."""

import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import fabric, modules, shares, smb2
from .finding import Finding
from .host import MODULE, Host
from .proc import split_endpoint
from .text import shell_word

DAEMON = "ksmbd.mountd"
MULTICHANNEL = "server multi channel support"
DUAL_STACK = f"{MODULE}/parameters/dual_stack"
ADVERTISE = f"{MODULE}/parameters/advertise"
PORTS = {"ib": "445", "iwarp": "5445"}
# ksmbd refuses a login if its daemon has not answered in 2 s. Its timer is not exact.
DAEMON_TIMEOUT = 1.9
DROPS = "A restart disconnects ksmbd's clients."
SLOWS_TCP = ("A Linux client that lacks this package and mounts over TCP opens no extra channels "
             "to an RDMA interface.")


@dataclass(frozen=True)
class Daemon:
    running: bool
    config: str
    users: str
    port: str
    restart: list[str]


def in_full(word: str, path: str) -> str:
    """Put the path in the place of an argument that is the end of it."""
    option, equals, name = word.rpartition("=")
    return f"{option}{equals}{path}" if path.endswith(f"/{name}") else word


def find_daemon(host: Host) -> Daemon:
    pid = host.pid_of(DAEMON)
    config = (pid and host.option(pid, "cC", "config")) or shares.CONFIG
    users = (pid and host.option(pid, "uP", "(?:users|pwddb)")) or shares.USERS
    left_over = not pid and kernel_serves(host)
    if host.exists("/run/systemd/system"):
        commands = [f"systemctl {'restart' if pid or left_over else 'start'} ksmbd"]
    elif pid:
        words = [word for word in host.arguments(pid)[1:] if not re.match("-n|--nodetach", word)]
        # It may have been started in another folder.
        for path in (config, users):
            words = [in_full(word, path) for word in words]
        stop = (["ksmbd.control --shutdown"] if modules.present(host, "ksmbd")
                else [f"kill {pid}", "modprobe ksmbd"])
        commands = [*stop, " ".join([DAEMON, *map(shell_word, words)])]
    else:
        commands = ["echo hard >/sys/class/ksmbd-control/kill_server"] * left_over
        commands += ["modprobe ksmbd", DAEMON]
    port = os.path.basename((pid and host.option(pid, "p", "port")) or "")
    return Daemon(bool(pid), config, users, port, commands)


def kernel_serves(host: Host) -> bool:
    """ksmbd has a thread for each interface that it listens on."""
    return any(host.read(f"/proc/{pid}/comm").startswith("ksmbd-") and not host.arguments(pid)[0]
               for pid in filter(str.isdigit, host.names("/proc")))


def tcp_port(daemon: Daemon, sections: shares.Sections | None) -> int:
    text = daemon.port or (sections or {}).get("global", {}).get("tcp port", "")
    digits = re.match(r"\d{1,5}\b", text)
    return int(digits[0]) % 65536 if digits else 445


def listening(host: Host) -> list[str]:
    return [one for one in host.listeners if split_endpoint(one)[1] in PORTS.values()]


def holders(host: Host, but: str = "") -> str:
    """Name the programs that hold a port of SMB, on TCP or on RDMA."""
    sockets = host.output("ss", "-Hltnp", "sport = :445 or sport = :5445")
    found = {(name, pid, port) for port, name, pid in
             re.findall(r':(\d+) .*?users:\(\("(.*?)",pid=(\d+)', sockets)}
    found |= {(one.get("comm"), str(one["pid"]), split_endpoint(one["src-addr"])[1])
              for one in host.cm_ids if "pid" in one}
    return " ".join(f"{name} (process {pid}) holds port {port}."
                    for name, pid, port in sorted(found) if port in PORTS.values() and pid != but)


def offers(host: Host, port: int) -> dict[str, smb2.Offer | None]:
    """Ask the server over TCP, at the first address of each RDMA interface that is up."""
    netdevs = {name for one in host.ports if one["link"] == "up"
               for name in fabric.served(host, one)}
    return {name: smb2.ask(addresses[0], port) for name in sorted(netdevs)
            if (addresses := fabric.routable(host.addresses(name)))}


def check_listeners(host: Host, daemon: Daemon) -> Finding:
    if not daemon.running:
        if kernel_serves(host):
            return Finding("listeners", "fail", f"ksmbd listens, but {DAEMON} is not running, so "
                           "nobody can log in", "Start it again.", daemon.restart)
        return Finding("listeners", "warn", "ksmbd is not running",
                       f"Start it if this host is to serve shares. {holders(host)}".strip(),
                       daemon.restart)
    if stopped := [pid for pid in host.pids_of(DAEMON) if host.is_stopped(pid)]:
        return Finding("listeners", "fail", f"{DAEMON} is frozen, so nobody can log in",
                       "It was stopped by a signal. Resume it.",
                       [f"kill -CONT {' '.join(stopped)}"])
    if not modules.present(host, "ksmbd"):
        return Finding("listeners", "fail", f"{DAEMON} runs, but the ksmbd module is not loaded",
                       "Load it, and start the daemon again.", daemon.restart)
    if modules.running_transport(host, "ksmbd") is modules.Transport.NONE:
        return Finding("listeners", "skip", "ksmbd was built without RDMA: see `ksmbd` above")
    found = listening(host)
    missing = {PORTS[port["fabric"]] for port in host.ports if port["fabric"] in PORTS}
    missing -= {split_endpoint(one)[1] for one in found}
    if missing:
        held = holders(host)
        return Finding("listeners", "fail", "ksmbd runs, but does not listen for RDMA on port " +
                       " or ".join(sorted(missing)),
                       f"{held} Stop that program, then restart ksmbd. {DROPS}" if held else
                       f"Restart it; if that does not help, dmesg says why. {DROPS}",
                       daemon.restart)
    if not found:
        return Finding("listeners", "skip", "there is no device to listen on")
    return Finding("listeners", "ok", f"ksmbd listens on {', '.join(found)}")


def check_ipv6(host: Host, daemon: Daemon) -> Iterator[Finding]:
    families = {one.startswith("[") for one in listening(host)}
    addresses = [address for port in host.ports for address in fabric.routable(port["addresses"])
                 if ":" in address]
    if daemon.running and families == {False} and addresses and host.exists(DUAL_STACK):
        yield Finding("ipv6", "warn", f"ksmbd does not listen for RDMA on {addresses[0]}",
                      "If clients use IPv6, turn dual_stack on again, and remove `dual_stack=0` "
                      f"from /etc/modprobe.d. {DROPS}",
                      [f"echo 1 >{DUAL_STACK}", *daemon.restart])


def remaps_listener(host: Host, device: str) -> bool:
    """siw, which is no card, opts out of port mapping, and erdma listens as if unmapped."""
    card = host.read(f"/sys/class/infiniband/{device}/device/uevent").splitlines()
    return bool(card) and "DRIVER=erdma" not in card


def check_port_mapper(host: Host, daemon: Daemon) -> Iterator[Finding]:
    cards = sorted({str(port["device"]) for port in host.ports
                    if port["fabric"] == "iwarp" and remaps_listener(host, port["device"])})
    if cards and host.pid_of("iwpmd"):
        stop = ("systemctl mask --now iwpmd.service" if host.exists("/run/systemd/system")
                else "pkill -x iwpmd")
        yield Finding("iwpmd", "warn", f"iwpmd runs, so on {', '.join(cards)} ksmbd listens on "
                      f"another port than {PORTS['iwarp']}",
                      "Only clients that ask the port mapper find it. Keep iwpmd off, unless "
                      f"another service needs it. {DROPS}",
                      [stop, *(daemon.restart if daemon.running else ())])


def check_multichannel(host: Host, daemon: Daemon, offer: smb2.Offer) -> Finding:
    if offer.multichannel and host.read(ADVERTISE) == "N":
        return Finding("multichannel", "ok", "on, but advertise=0 keeps Windows clients on TCP")
    if offer.multichannel:
        return Finding("multichannel", "ok", "on", f"{SLOWS_TCP} If such clients matter more than "
                       f"Windows clients, write 0 to {ADVERTISE}.")
    scripts = [rf"/^\s*{MULTICHANNEL}/Id", rf"/^\s*\[global]/Ia {MULTICHANNEL} = yes"]
    if not re.search(r"^\s*\[global]", host.read(daemon.config), re.IGNORECASE | re.MULTILINE):
        scripts = [rf"1i [global]\n{MULTICHANNEL} = yes"]
    return Finding("multichannel", "warn", "off in the running ksmbd, so Windows clients stay on "
                   "TCP", f"Linux clients do not need it. {DROPS}",
                   [shares.edit(daemon.config, *scripts), *daemon.restart])


def check_login(daemon: Daemon, address: str, port: int) -> Iterator[Finding]:
    """The kernel negotiates by itself, but asks the daemon about every login, even anonymous."""
    started = None
    try:
        with smb2.connect(address, port) as channel:
            channel.negotiate()
            started = time.monotonic()
            channel.log_in(None)
    except smb2.Failure:
        if started and time.monotonic() - started >= DAEMON_TIMEOUT:
            yield Finding("login", "fail", f"{DAEMON} does not answer the kernel, so nobody can "
                          "log in", "It is frozen, or it waits for something, such as a file "
                          f"system or a directory service. Restart it. {DROPS}", daemon.restart)


def check_offers(host: Host, daemon: Daemon, port: int) -> Iterator[Finding]:
    found = offers(host, port)
    offer = next(filter(None, found.values()), None)
    if not offer and f"port {port}." in (held := holders(host)):
        yield Finding("tcp", "fail", "ksmbd does not listen for TCP",
                      f"{held} Stop that program, then restart ksmbd.", daemon.restart)
        return
    if deaf := [name for name, answer in found.items() if not answer]:
        yield Finding("interfaces", "skip" if offer else "fail",
                      f"ksmbd does not serve {', '.join(deaf)}",
                      f"To serve it, add it to `interfaces` in {daemon.config}, and restart ksmbd. "
                      "If it is listed already, ksmbd may be at its limit of connections.")
    if offer:
        address = next(fabric.routable(host.addresses(name))[0] for name in found if found[name])
        yield Finding("tcp", "ok", f"TCP to {address}: the server answers")
        yield from check_login(daemon, address, port)
    if offer and offer.dialect < smb2.SMB3:
        yield Finding("protocol", "warn", "ksmbd offers no SMB 3, which Windows needs for RDMA",
                      f"Remove `server max protocol` from its configuration. {DROPS}",
                      [shares.edit(daemon.config, r"/^\s*server max protocol/Id"), *daemon.restart])
    elif offer:
        yield check_multichannel(host, daemon, offer)


def check(host: Host) -> Iterator[Finding]:
    if not host.is_first_namespace:
        yield Finding("listeners", "skip", "ksmbd serves only the host's own network namespace")
        return
    daemon = find_daemon(host)
    if not (daemon.running or kernel_serves(host) or host.exists(shares.CONFIG)):
        yield Finding("listeners", "skip", "no SMB server runs here, and there is no "
                      f"{shares.CONFIG}")
        return
    sections, findings = shares.check(host, daemon.config, daemon.users)
    for finding in findings:
        if finding.commands and daemon.running:
            finding = replace(finding, commands=[*finding.commands, *daemon.restart])
        # ksmbd-tools may be installed on a host that is only a client.
        if finding.level == "fail" and not daemon.running:
            finding = replace(finding, level="warn")
        yield finding
    listeners = check_listeners(host, daemon)
    yield listeners
    yield from check_ipv6(host, daemon)
    yield from check_port_mapper(host, daemon)
    if listeners.level == "ok":
        yield from check_offers(host, daemon, tcp_port(daemon, sections))
