# SPDX-License-Identifier: GPL-2.0
"""doctor's real connections: to this host's own server, or in Windows's steps to any share."""

import getpass
import ipaddress
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from . import USAGE, Error, fabric, launch, limits, ntlm, protection, smb2
from .finding import Finding, Level
from .host import Host
from .proc import Record, split_endpoint
from .text import size

PATIENCE = 15
ON_SERVER = ["smbdirectctl doctor"]


def listens_on(host: Host, port: Record, address: str) -> bool:
    number = "5445" if port["fabric"] == "iwarp" else "445"
    return any(split_endpoint(one) in ((address, number), ("::" if ":" in address else "0.0.0.0",
                                                           number)) for one in host.listeners)


def excuse(host: Host, port: Record, address: str, rxe_is_faulty: bool) -> str:
    """Say why this host cannot, or must not, connect to itself."""
    allowed = [ipaddress.ip_network(one) for one in limits.budget(host).get("allow", "").split(",")
               if one]
    if host.read(limits.CLOSED):
        return "every RDMA client is refused: see `options` above"
    if allowed and not any(ipaddress.ip_address(address) in one for one in allowed):
        return "the module parameter `allow` leaves out this host's own address"
    if rxe_is_faulty and fabric.software_driver(host, port) == "rxe":
        return "a connection to itself can crash an rxe that lacks this package's fixes"
    return launch.obstacle()


def turned_away(address: str) -> bool:
    """Ask smbd over TCP, where a refusal is not recorded as a failed connection."""
    try:
        with smb2.connect(address, 445) as channel:
            channel.negotiate()
    except smb2.Failure as failure:
        return isinstance(failure, smb2.TurnedAway)
    return False


def check_own_server(host: Host, rxe_is_faulty: bool, is_smbd: bool) -> Iterator[Finding]:
    """Negotiate over RDMA at one address of each port."""
    for port in host.ports:
        addresses = [one for one in fabric.routable(port["addresses"])
                     if listens_on(host, port, one)]
        if port["link"] != "up" or port["usable"] != "yes" or not addresses:
            continue
        address = addresses[0]
        if reason := excuse(host, port, address, rxe_is_faulty):
            yield Finding("connect", "skip", f"RDMA to {address}: {reason}")
            continue
        if is_smbd and turned_away(address):
            yield Finding("connect", "skip", f"RDMA to {address}: `hosts allow` or `hosts deny` in "
                          "smb.conf keeps out this host's own address",
                          "Check that they admit each client's address on the RDMA network.")
            continue
        try:
            with smb2.connect(address, None, timeout=PATIENCE / 2) as channel:
                channel.negotiate()
        except smb2.Failure as failure:
            level: Level = "fail" if fabric.software_driver(host, port) else "warn"
            yield Finding("connect", level, f"RDMA to {address}: {failure}",
                          "A `failure` line below may give the cause. Some cards cannot connect to "
                          "themselves: to be sure, run `smbdirectctl doctor //SERVER/SHARE` on a "
                          "client.")
        else:
            yield Finding("connect", "ok", f"RDMA to {address}: the server answers")


def parse_share(text: str) -> tuple[str, str, str]:
    """Return the server, the share, and the path of a file in it, which may be empty."""
    match = re.fullmatch(r"(?:smb:)?//\[?([^/]+?)]?/([^/]+)/?(.*)", text.replace("\\", "/"))
    if not match:
        raise Error(f"{text!r} is not a share: write //SERVER/SHARE", USAGE)
    return match[1], match[2], match[3].replace("/", "\\")


def ask_login(user: str | None) -> ntlm.Login:
    protection.require()
    domain, _, name = (user or getpass.getuser()).replace("/", "\\").rpartition("\\")
    if "%" in name:
        raise Error("other users can see a password in the arguments: put it in PASSWD, or type it "
                    "when asked", USAGE)
    try:
        password = os.environ["PASSWD"] if "PASSWD" in os.environ else getpass.getpass(
            f"Password for {name}: ")
    except EOFError:
        raise Error("no password: put it in PASSWD, or type it when asked", USAGE) from None
    return ntlm.Login(name, password, domain)


class Walk:
    """Windows's steps to RDMA. `step` is the one under way, and so the one to blame."""

    ADVICE = {
        "tcp": "Check the server's name, the routes in both directions, the firewall, and that the "
               "server is running.",
        "login": "Check the user name and the password. The server must accept NTLM, and the "
                 "user must not be a guest.",
        "share": "Check the share's name, and that this user may read it.",
        "multichannel": "Windows finds RDMA only by multichannel, in SMB 3. Put `server multi "
                        "channel support = yes` in the server's configuration.",
        "interfaces": "A Samba server must run under `smbdirectctl run`.",
        "rdma": "A `failure` line below may give the cause. The server needs a route back to this "
                "host through its RDMA interface.",
        "channel": "Windows then stays on TCP. Samba refuses every further channel if `server smb "
                   "encrypt = required` is in [global]: require it for each share instead.",
        "read": "If small messages pass and large ones do not, compare the MTU at both ends and on "
                "the switches.",
    }

    def __init__(self, share: str, login: ntlm.Login) -> None:
        self.server, self.share, self.path = parse_share(share)
        self.login, self.step = login, "tcp"

    def passed(self, summary: str, following: str) -> Finding:
        finding, self.step = Finding(self.step, "ok", summary), following
        return finding

    def failed(self, summary: str) -> Finding:
        return Finding(self.step, "fail", summary, self.ADVICE[self.step], peer_commands=ON_SERVER)

    def open_sample(self, first: smb2.Channel, tree: int) -> bytes:
        """Open the file that was named, or else the largest that can be read."""
        if self.path:
            return first.open(tree, self.path)
        sizes = first.files(tree)
        for name in sorted(filter(sizes.get, sizes), key=sizes.__getitem__, reverse=True)[:10]:
            with suppress(smb2.Refused):
                file, self.path = first.open(tree, name), name
                return file
        return b""

    def over_rdma(self, first: smb2.Channel, address: str, tree: int,
                  file: bytes) -> Iterator[Finding]:
        self.step = "rdma"
        with smb2.connect(address, None, first.guid, PATIENCE) as channel:
            channel.negotiate()
            yield self.passed(f"{address} answers over RDMA", "channel")
            channel.log_in(self.login, first.session)
            yield self.passed(f"the connection to {address} has joined the session", "read")
            if not file:
                channel.files(tree)
                yield Finding("read", "skip", f"listed the share through {address}, but found no "
                              "file to read", "Name one: //SERVER/SHARE/FOLDER/FILE.")
                return
            data = channel.read(tree, file)
        if data != first.read(tree, file):
            raise smb2.Failure(f"{self.path} reads differently over RDMA and over TCP. Is "
                               "something writing to it?")
        yield self.passed(f"{size(len(data))} of {self.path} through {address}, the same as over "
                          "TCP", "read")

    def steps(self, first: smb2.Channel) -> Iterator[Finding]:
        offer = first.negotiate()
        yield self.passed(f"{self.server} answers over TCP", "multichannel")
        if offer.dialect < smb2.SMB3 or not offer.multichannel:
            raise smb2.Failure("the server does not offer it")
        yield self.passed("the server offers it", "login")
        first.log_in(self.login)
        if not first.signing_key:
            raise smb2.Failure("the server logged this user in as a guest, and guests cannot use "
                               "multichannel")
        yield self.passed(f"as {self.login.user}", "share")
        tree = first.connect_share(self.server, self.share)
        file = self.open_sample(first, tree)
        yield self.passed(f"{self.share} can be read", "interfaces")
        addresses = fabric.routable([one.address for one in first.interfaces(self.server)
                                     if one.rdma])
        if not addresses:
            raise smb2.Failure("the server advertises no interface as RDMA-capable")
        yield self.passed(f"RDMA is advertised on {', '.join(addresses)}", "rdma")
        if reason := launch.obstacle():
            yield Finding("rdma", "fail", f"this host cannot connect over RDMA: {reason}")
            return

        # Like Windows, be content with one of the addresses.
        failures = []
        for address in addresses[:8]:
            found: list[Finding] = []
            try:
                found.extend(self.over_rdma(first, address, tree, file))
            except smb2.Failure as failure:
                failures += [*found, self.failed(f"{address}: {failure}")]
            else:
                yield from found
                return
        yield from failures

    def run(self) -> Iterator[Finding]:
        try:
            with smb2.connect(self.server, 445, timeout=PATIENCE) as first:
                yield from self.steps(first)
        except smb2.Failure as failure:
            yield self.failed(str(failure))
