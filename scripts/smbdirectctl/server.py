# SPDX-License-Identifier: GPL-2.0
"""doctor's checks of ksmbd: its listeners, and the setting that Windows clients need."""

import re
from collections.abc import Iterator

from . import fabric, modules
from .finding import Finding
from .host import Host
from .proc import split_endpoint
from .text import shell_word

CONFIG = "/etc/ksmbd/ksmbd.conf"
MULTICHANNEL = "server multi channel support"
DUAL_STACK = "/sys/module/smbdirect/parameters/dual_stack"
PORTS = {"ib": "445", "iwarp": "5445"}


def start(host: Host, daemon: list[str]) -> list[str]:
    """Start ksmbd, or restart it with the arguments that it has."""
    if host.exists("/run/systemd/system"):
        return [f"systemctl {'restart' if daemon else 'start'} ksmbd"]
    if not daemon:
        return ["modprobe ksmbd", "ksmbd.mountd"]
    words = [word for word in daemon[1:] if word and not re.match("-n|--nodetach", word)]
    return ["ksmbd.control --shutdown", " ".join(["ksmbd.mountd", *map(shell_word, words)])]


def config_file(daemon: list[str]) -> str:
    option = re.search(r"\0(?:-[cC]\0?|--config[=\0])([^\0]+)", "\0".join(daemon))
    return option[1] if option else CONFIG


def global_settings(config: str) -> dict[str, str] | None:
    """Return the [global] section, or None if there is none."""
    sections: dict[str, dict[str, str]] = {}
    settings: dict[str, str] = {}
    for line in config.lower().splitlines():
        line = re.split("[#;]", line)[0].strip()
        if line.startswith("["):
            settings = sections.setdefault(line.strip("[]"), {})
        elif "=" in line:
            key, _, value = line.partition("=")
            settings.setdefault(key.strip(), value.strip())
    return sections.get("global")


def check_listeners(host: Host, daemon: list[str]) -> Finding:
    if not daemon:
        return Finding("listeners", "warn", "ksmbd is not running",
                       "Start it if this host is to serve shares.", start(host, daemon))
    if modules.running_transport(host, "ksmbd") is modules.Transport.NONE:
        return Finding("listeners", "skip", "ksmbd cannot listen for RDMA until it is replaced")
    found = [one for one in host.listeners if split_endpoint(one)[1] in PORTS.values()]
    missing = {PORTS[port["fabric"]] for port in host.ports if port["fabric"] in PORTS}
    missing -= {split_endpoint(one)[1] for one in found}
    if missing:
        return Finding("listeners", "fail", "ksmbd runs, but does not listen for RDMA on port " +
                       " or ".join(sorted(missing)), "Stop whatever else holds the port, then "
                       "restart ksmbd, which drops its clients.",
                       ["rdma resource show cm_id", *start(host, daemon)])
    if not found:
        return Finding("listeners", "skip", "there is no device to listen on")
    return Finding("listeners", "ok", f"ksmbd listens on {', '.join(found)}")


def check_ipv6(host: Host, daemon: list[str]) -> Iterator[Finding]:
    families = {one.startswith("[") for one in host.listeners
                if split_endpoint(one)[1] in PORTS.values()}
    addresses = [address for port in host.ports for address in fabric.routable(port["addresses"])
                 if ":" in address]
    if daemon and families == {False} and addresses and host.exists(DUAL_STACK):
        yield Finding("ipv6", "warn", f"ksmbd does not listen for RDMA on {addresses[0]}",
                      "If clients use IPv6, turn dual_stack on again, and remove `dual_stack=0` "
                      "from /etc/modprobe.d. A restart drops ksmbd's clients.",
                      [f"echo 1 >{DUAL_STACK}", *start(host, daemon)])


def remaps_listener(host: Host, device: str) -> bool:
    """siw, which is no card, opts out of port mapping, and erdma listens as if unmapped."""
    card = host.read(f"/sys/class/infiniband/{device}/device/uevent").splitlines()
    return bool(card) and "DRIVER=erdma" not in card


def check_port_mapper(host: Host, daemon: list[str]) -> Iterator[Finding]:
    cards = sorted({str(port["device"]) for port in host.ports
                    if port["fabric"] == "iwarp" and remaps_listener(host, port["device"])})
    if cards and host.command_line("iwpmd"):
        stop = ("systemctl mask --now iwpmd.service" if host.exists("/run/systemd/system")
                else "pkill -x iwpmd")
        yield Finding("iwpmd", "warn", f"iwpmd runs, so on {', '.join(cards)} ksmbd listens on "
                      f"another port than {PORTS['iwarp']}",
                      "Only clients that ask the port mapper find it. Keep iwpmd off, unless "
                      "another service needs it. A restart drops ksmbd's clients.",
                      [stop, *(start(host, daemon) if daemon else ())])


def check_multichannel(host: Host, daemon: list[str]) -> Finding:
    path = config_file(daemon)
    config = host.read(path)
    if not config:
        return Finding("multichannel", "skip", f"{path} is empty or cannot be read")
    settings = global_settings(config)
    if settings and settings.get(MULTICHANNEL) in ("yes", "true", "enable", "1"):
        return Finding("multichannel", "ok", f"on in {path}")
    if settings is None:
        edit = f"sed -i '1i [global]\\n{MULTICHANNEL} = yes'"
    else:
        edit = (f"sed -i -e '/^\\s*{MULTICHANNEL}/Id' "
                f"-e '/^\\s*\\[global]/Ia {MULTICHANNEL} = yes'")
    return Finding("multichannel", "warn", f"off in {path}, so Windows clients stay on TCP",
                   "Linux clients do not need it. A restart drops ksmbd's clients.",
                   [f"{edit} {shell_word(path)}", *(start(host, daemon) if daemon else ())])


def check(host: Host) -> Iterator[Finding]:
    daemon = host.command_line("ksmbd.mountd")
    if not daemon and not host.exists(CONFIG):
        yield Finding("listeners", "skip", f"this host is no server: it has no {CONFIG}")
        return
    yield check_listeners(host, daemon)
    yield from check_ipv6(host, daemon)
    yield from check_port_mapper(host, daemon)
    yield check_multichannel(host, daemon)
