# SPDX-License-Identifier: GPL-2.0
"""doctor's checks of Samba as a server."""

import errno
from collections.abc import Iterator

from . import launch, modules, server, smb2
from .finding import Finding
from .host import Host
from .proc import split_endpoint
from .text import shell_word

DROP_IN = "/usr/share/smbdirect/smbd-rdma.conf"


def relaunch(host: Host, pid: str) -> tuple[str, list[str]]:
    if host.exists("/run/systemd/system") and host.exists(DROP_IN):
        return ("Have systemd start it under smbdirectctl. A restart drops its clients.",
                [f"install -D -m 644 {DROP_IN} /etc/systemd/system/smbd.service.d/rdma.conf",
                 "systemctl daemon-reload", "systemctl restart smbd"])
    command = " ".join(map(shell_word, host.arguments(pid)[:1]))
    return (f"Stop it, and start it as `smbdirectctl run -- {command} ...`.",
            [] if modules.loaded(host, "smbdirect_socket") else ["modprobe smbdirect_socket"])


def check_advertising(host: Host, pid: str, offer: smb2.Offer) -> Finding:
    if not offer.multichannel:
        return Finding("multichannel", "warn", "off in Samba, so Windows clients stay on TCP",
                       f"Remove `{server.MULTICHANNEL} = no` from smb.conf.")
    config = host.option(pid, "s", "configfile")
    if not host.has_program("testparm"):
        return Finding("multichannel", "skip", "testparm is missing")
    interfaces = host.output("testparm", "-s", "--parameter-name=interfaces",
                             *([config] if config else ()))
    if "rdma" in interfaces.lower().partition("capability")[2]:
        return Finding("multichannel", "ok", "Samba advertises RDMA", server.SLOWS_TCP)
    return Finding("multichannel", "warn", "Samba advertises no interface as RDMA, so Windows "
                   "clients stay on TCP", "Linux clients do not need it. In smb.conf, write "
                   '`interfaces = "INTERFACE;capability=RDMA"`, with the quotes, and name the '
                   f"other interfaces too. {server.SLOWS_TCP}")


def obstacles(host: Host) -> list[str]:
    """Say what keeps a listener from an SMB port. An address without a device is no fault."""
    fabrics = {port["fabric"] for port in host.ports}
    return [f"{one['local']}: {one['reason']}" for one in (host.tables or {}).get("waiting", ())
            if one["error"] != -errno.ENODEV and one["fabric"] in fabrics
            and split_endpoint(one["local"])[1] in server.PORTS.values()]


def check(host: Host, pid: str) -> Iterator[Finding]:
    found = server.listening(host)
    if blocked := obstacles(host):
        yield Finding("listeners", "fail", f"smbd cannot listen for RDMA on {'; '.join(blocked)}",
                      f"{server.holders(host, but=pid)} TCP is served meanwhile, and RDMA starts "
                      "by itself once the cause is gone.".strip())
        return
    if not found:
        if launch.LIBRARY not in host.read(f"/proc/{pid}/maps"):
            yield Finding("listeners", "fail", "smbd serves TCP only", *relaunch(host, pid))
        elif not host.ports:
            yield Finding("listeners", "skip", "there is no device to listen on")
        else:
            yield Finding("listeners", "fail", "smbd runs under smbdirectctl, but does not listen "
                          "for RDMA", "It must serve TCP port 445 on an address that has an RDMA "
                          "device: see `smb ports` and `interfaces` in smb.conf, and its log.")
        return
    yield Finding("listeners", "ok", f"smbd listens on {', '.join(found)}")
    offers = server.offers(host, 445)
    offer = next(filter(None, offers.values()), None)
    if offer and offer.dialect < smb2.SMB3:
        yield Finding("protocol", "warn", "smbd does not offer SMB 3, which Windows needs for RDMA",
                      "Remove `server max protocol` from smb.conf.")
    elif offer:
        yield check_advertising(host, pid, offer)
