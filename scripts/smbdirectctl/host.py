# SPDX-License-Identifier: GPL-2.0
"""What this host looks like, from sysfs and the usual tools. Nothing here changes it."""

import ipaddress
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from . import proc
from .proc import Record

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# Our transport takes the second name where the kernel's own smbdirect.ko has to stay.
STANDALONE = "smbdirect_standalone"
MODULE = f"/sys/module/{STANDALONE if os.path.exists(f'/sys/module/{STANDALONE}') else 'smbdirect'}"
FIRST_PID_NAMESPACE = "pid:[4026531836]"
SOFTWARE = {"rxe": "rxe", "Software iWARP stack": "siw"}    # by node description


def search_path() -> str:
    return f"{os.environ.get('PATH') or PATH}:{PATH}"


def tool(*command: str) -> subprocess.CompletedProcess[str]:
    """Run a program. One that is missing or hangs has failed."""
    env = {**os.environ, "PATH": search_path(), "LC_ALL": "C"}
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=env,
                              errors="surrogateescape", timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 127, "", str(error))


class Host:
    def __init__(self, root: Path = Path("/")) -> None:
        self.root = root
        self.tables = proc.read(self.path(str(proc.FOLDER)))

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def exists(self, name: str) -> bool:
        return os.path.exists(self.path(name))

    def read(self, name: str) -> str:
        """Return a file's text, which is empty if it cannot be read."""
        try:
            return os.fsdecode(self.path(name).read_bytes()).removesuffix("\n")
        except OSError:
            return ""

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self.path(folder)))
        except OSError:
            return []

    def output(self, *command: str) -> str:
        return tool(*command).stdout

    def records(self, *command: str) -> list[Record]:
        # Some releases of iproute2 escape apostrophes, which JSON does not allow.
        text = re.sub(r"\\(.)", lambda pair: "'" if pair[1] == "'" else pair[0],
                      self.output(*command))
        try:
            return list(json.loads(text, strict=False))
        except ValueError:
            return []

    @cached_property
    def links(self) -> dict[str, Record]:
        """The network interfaces but loopback, by name."""
        return {link["ifname"]: link for link in self.records("ip", "-json", "address")
                if "LOOPBACK" not in link["flags"]}

    def addresses(self, netdev: str) -> list[str]:
        return [address["local"] for address in self.links.get(netdev, {}).get("addr_info", ())]

    def stack(self, netdev: str) -> list[str]:
        """Name an interface and the bridges, VLANs and bonds above it."""
        uppers = (name.removeprefix("upper_") for name in self.names(f"/sys/class/net/{netdev}")
                  if name.startswith("upper_"))
        return [netdev, *(name for upper in uppers for name in self.stack(upper))]

    def interface_to(self, peer: str) -> str | None:
        """Name the interface that leads to a peer, or that would if it were up."""
        try:
            address = ipaddress.ip_address(peer.partition("%")[0])
        except ValueError:
            return None
        for name, link in self.links.items():
            for own in link.get("addr_info", ()):
                if address in ipaddress.ip_interface((own["local"], own["prefixlen"])).network:
                    return name
        routes = self.records("ip", "-json", "route", "get", str(address))
        return routes[0].get("dev") if routes else None

    def software_driver(self, device: str) -> str | None:
        return SOFTWARE.get(self.read(f"/sys/class/infiniband/{device}/node_desc"))

    @cached_property
    def rdma_links(self) -> list[Record]:
        """Every port, of any namespace. Each has a netdev only if that is in this namespace."""
        return self.records("rdma", "-j", "link", "show")

    @cached_property
    def ports(self) -> list[Record]:
        """The RDMA ports that this network namespace can use.

        Every namespace sees every device, and two namespaces may each have an eth0.
        """
        listed = self.tables["devices"] if self.tables else [
            self._sysfs_port(device, port) for device in self.names("/sys/class/infiniband")
            for port in self.names(f"/sys/class/infiniband/{device}/ports")]
        no_netdev = {(one.get("ifname"), one.get("port")) for one in self.rdma_links
                     if "netdev" not in one}
        ports = []
        for port in listed:
            is_card = not self.software_driver(port["device"])
            is_here = port["netdev"] and (port["device"], port["port"]) not in no_netdev
            if is_here or (is_card and self.is_first_namespace):
                ports.append(port)
            elif is_card and self.tables:
                # A card also serves a VLAN, a macvlan or an IPoIB interface that was moved here.
                ports += [port | {"netdev": name} for name in self.links
                          if set(self.addresses(name)) & set(port["addresses"])][:1]
        return ports

    def _sysfs_port(self, device: str, port: str) -> Record:
        folder = f"/sys/class/infiniband/{device}"
        ipoib = (name for name in self.names(f"{folder}/device/net")
                 if self.read(f"/sys/class/net/{name}/dev_port") == str(int(port) - 1))
        netdev = (self.read(f"{folder}/ports/{port}/gid_attrs/ndevs/0") or
                  self.read(f"{folder}/parent") or next(ipoib, ""))
        return {
            "device": device, "port": int(port), "netdev": netdev, "usable": "yes",
            "fabric": "iwarp" if "RNIC" in self.read(f"{folder}/node_type") else "ib",
            "link": "up" if "ACTIVE" in self.read(f"{folder}/ports/{port}/state") else "down",
            "addresses": [address for name in self.stack(netdev)
                          for address in self.addresses(name)],
        }

    @cached_property
    def cm_ids(self) -> list[Record]:
        """Whatever listens for RDMA connections, on any transport."""
        return [cm_id for cm_id in self.records("rdma", "-j", "resource", "show", "cm_id")
                if cm_id.get("state") == "LISTEN" and "src-addr" in cm_id]

    @cached_property
    def listeners(self) -> list[str]:
        """The addresses and ports on which the kernel waits for RDMA connections."""
        if self.tables and (self.exists(f"{MODULE}/holders/ksmbd") or
                            not self.exists("/sys/class/ksmbd-control")):
            return [listener["local"] for listener in self.tables["listeners"]]
        return sorted({cm_id["src-addr"] for cm_id in self.cm_ids if "pid" not in cm_id})

    @cached_property
    def is_first_namespace(self) -> bool:
        """Is this the host's own network namespace? Only that has the whole host's settings."""
        return (self.exists("/proc/sys/net/core/netdev_max_backlog") or
                not self.exists("/proc/sys/net/core"))

    @cached_property
    def is_container(self) -> bool:
        """Every kernel gives its first process namespace the same number."""
        with suppress(OSError):
            return os.readlink(self.path("/proc/self/ns/pid")) != FIRST_PID_NAMESPACE
        return False

    def has_program(self, name: str) -> bool:
        return bool(shutil.which(name, path=search_path()))

    def arguments(self, pid: str) -> list[str]:
        return self.read(f"/proc/{pid}/cmdline").removesuffix("\0").split("\0")

    def socket_holders(self) -> dict[int, list[str]]:
        """Map each socket's inode to its processes. Only root sees those of other users."""
        holders: dict[int, list[str]] = {}
        for pid in sorted(filter(str.isdigit, self.names("/proc")), key=int):
            targets = set()
            for descriptor in self.names(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    targets.add(os.readlink(self.path(f"/proc/{pid}/fd/{descriptor}")))
            for target in targets:
                if found := re.fullmatch(r"socket:\[(\d+)]", target):
                    holders.setdefault(int(found[1]), []).append(pid)
        return holders

    def is_stopped(self, pid: str) -> bool:
        return self.read(f"/proc/{pid}/stat").rpartition(") ")[2][:1] in ("T", "t")

    def pid_of(self, program: str) -> str | None:
        return next(self.pids_of(program), None)

    def pids_of(self, program: str) -> Iterator[str]:
        """Find the processes of a program, but for those in another network namespace."""
        def namespace(pid: str) -> str | None:
            with suppress(OSError):
                return os.readlink(self.path(f"/proc/{pid}/ns/net"))
            return None

        for pid in sorted(filter(str.isdigit, self.names("/proc")), key=int):
            names = (self.read(f"/proc/{pid}/comm"), os.path.basename(self.arguments(pid)[0]))
            # A zombie has a name, and no arguments.
            if program in names and names[1] and namespace(pid) in (None, namespace("self")):
                yield pid

    def option(self, pid: str, letters: str, name: str) -> str | None:
        """Return the file that an option of a process names, as a full path."""
        found = re.findall(rf"\0(?:-[{letters}]\0?|--{name}[=\0])([^\0]+)",
                           "\0".join(self.arguments(pid)))
        if not found or found[-1].startswith("/"):
            return found[-1] if found else None
        # A daemon leaves the folder that it was started in.
        started = re.findall(r"(?:^|\0)PWD=([^\0]+)", self.read(f"/proc/{pid}/environ"))
        paths = [os.path.join(folder, found[-1])
                 for folder in (os.path.realpath(self.path(f"/proc/{pid}/cwd")), *started)]
        return str(next((path for path in paths if self.exists(path)), paths[-1]))
