# SPDX-License-Identifier: GPL-2.0
"""doctor's checks of Samba as a server."""

import errno
from collections.abc import Iterator

from . import distribution, fabric, launch, modules, server, smb2, trial
from .finding import Finding
from .host import Host
from .proc import split_endpoint
from .text import shell_word

DROP_IN = "/usr/share/smbdirect/smbd-rdma.conf"


def relaunch(host: Host, pid: str) -> tuple[str, list[str]]:
    if host.exists("/run/systemd/system") and host.exists(DROP_IN):
        unit = distribution.samba_unit(host)
        return ("Have systemd start it under smbdirectctl. A restart disconnects its clients.",
                [f"install -D -m 644 {DROP_IN} /etc/systemd/system/{unit}.service.d/rdma.conf",
                 "systemctl daemon-reload", f"systemctl restart {unit}"])
    command = " ".join(map(shell_word, host.arguments(pid)[:1]))
    return (f"Stop it, and start it as `smbdirectctl run -- {command} ...`.",
            [] if modules.loaded(host, "smbdirect_socket") else ["modprobe smbdirect_socket"])


def check_advertising(host: Host, address: str) -> Finding:
    """Ask as a client does. Samba tells anyone, unless it takes no anonymous logins."""
    try:
        with smb2.connect(address, 445) as channel:
            channel.negotiate()
            channel.log_in(None)
            told = {one.address for one in channel.interfaces(address) if one.rdma}
    except smb2.Failure as failure:
        return Finding("multichannel", "skip", f"smbd does not tell an anonymous client its "
                       f"interfaces: {failure}", f"Run `smbdirectctl doctor //{address}/SHARE`.")
    served = {one for port in host.ports for one in port["addresses"]
              if trial.listens_on(host, port, one)}
    if false := sorted(told - served):
        return Finding("multichannel", "warn", f"clients are wrongly told of RDMA on "
                       f"{', '.join(false)}", "Remove `capability=RDMA` from `interfaces` in "
                       "smb.conf: under smbdirectctl, smbd needs none.")
    if told:
        return Finding("multichannel", "ok",
                       f"clients are told of RDMA on {', '.join(sorted(told))}")
    if host.read(server.ADVERTISE) == "N":
        return Finding("multichannel", "ok", "on, but advertise=0 keeps Windows clients on TCP")
    return Finding("multichannel", "warn", "clients are told of no RDMA interface, so Windows "
                   "stays on TCP", "If smb.conf sets `interfaces`, it must name the RDMA "
                   "interface, and needs no `capability`. If smbd has run since before the "
                   "interface had its address, or before smbdirect was upgraded, restart it.")


def check_offer(host: Host) -> Iterator[Finding]:
    """Ask over TCP, at the addresses on which smbd listens for RDMA."""
    failure: smb2.Failure | None = None
    for address in [one for port in host.ports if port["link"] == "up"
                    for one in fabric.routable(port["addresses"])
                    if trial.listens_on(host, port, one)][:4]:
        try:
            with smb2.connect(address, 445) as channel:
                offer = channel.negotiate()
        except smb2.Failure as caught:
            failure = caught
            continue
        yield Finding("tcp", "ok", f"TCP to {address}: the server answers")
        if offer.dialect < smb2.SMB3:
            yield Finding("protocol", "warn", "smbd does not offer SMB 3, which Windows needs for "
                          "RDMA", "Remove `server max protocol` from smb.conf.")
        elif not offer.multichannel:
            yield Finding("multichannel", "warn", "off in smb.conf, so Windows clients stay on TCP",
                          f"Remove `{server.MULTICHANNEL} = no` from smb.conf.")
        else:
            yield check_advertising(host, address)
        return
    if isinstance(failure, smb2.Silent):
        yield Finding("tcp", "fail", f"smbd accepts connections, but gives {failure}",
                      "It is frozen or overloaded, or a firewall drops this host's own packets.")
    else:
        yield Finding("tcp", "skip", f"TCP to smbd: {failure or 'no RDMA port is up'}")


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
    yield from check_offer(host)
