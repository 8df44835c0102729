# SPDX-License-Identifier: GPL-2.0
"""A ksmbd share in a guest, and cifs mounts of it."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .guests import Guest, Process, Result
from .host import LabError, wait_for

# A real account: ksmbd cannot sign or seal for a guest login.
USER = "root"
PASSWORD = "lab-only"
SHARE = "/tmp/share"
MOUNT = "/mnt/share"
COPIED = 5_000_001  # bytes each way, in copy_both_ways()
SMALLEST_TRANSFORM = 32768  # bytes; cifs sends less signed or sealed data in a message


class Server:
    """ksmbd, serving the guest's folder SHARE. Settings are lines of its [global] section."""

    def __init__(self, guest: Guest, settings: Sequence[str] = ()) -> None:
        self.guest = guest
        self.daemon: Process | None = None
        guest.run(f"mkdir -p {SHARE}; : >/run/ksmbd.users; "
                  f"ksmbd.adduser -i /run/ksmbd.users -a {USER} -p {PASSWORD}")
        self.configure(*settings)
        self.start()

    def configure(self, *settings: str) -> None:
        """Choose the settings for the next start."""
        lines = ["[global]", "server signing = auto", *settings,
                 "[share]", f"path = {SHARE}", "read only = no"]
        self.guest.run("cat >/run/ksmbd.conf", input="\n".join(lines) + "\n")

    def start(self) -> None:
        self.guest.load("ksmbd")
        self.daemon = self.guest.start(
            "rm -f /run/ksmbd.lock; exec ksmbd.mountd -n -c /run/ksmbd.conf -u /run/ksmbd.users")
        port = f":{self.guest.port}"
        wait_for(lambda: any("LISTEN" in line and f"{port} " in f"{line} "
                             for line in self.guest.out("rdma resource show cm_id").splitlines()),
                 "ksmbd to listen for RDMA")

    def stop(self) -> None:
        if self.daemon:
            self.daemon.stop()
            self.daemon = None
            self.guest.run("printf hard >/sys/class/ksmbd-control/kill_server")


def mount(client: Guest, address: str, options: str = "", where: str = MOUNT,
          check: bool = True) -> Result:
    """Mount the share at an address with -o rdma and any other options."""
    client.load("cifs")
    options = ",".join(filter(None, ("rdma", f"user={USER}", f"pass={PASSWORD}", options)))
    return client.run(f"mkdir -p {where}; mount.cifs //{address}/share {where} -o {options}",
                      check=check)


@contextmanager
def mounted(client: Guest, address: str, options: str = "", where: str = MOUNT) -> Iterator[str]:
    mount(client, address, options, where)
    try:
        yield where
    except BaseException:
        client.run(f"umount -l {where}", check=False)
        raise
    client.run(f"umount {where}")


def keep_to_messages(client: Guest) -> None:
    """Have our cifs send signed and sealed data in messages, as the kernel's own does."""
    client.load("cifs")
    client.run("echo N >/sys/module/cifs/parameters/rdma_transforms")


def connections(guest: Guest) -> list[dict[str, str]]:
    """Read /proc/net/smbdirect/connections, which only our module has."""
    return [dict(word.split("=", 1) for word in shlex.split(line))
            for line in guest.out("cat /proc/net/smbdirect/connections").splitlines()]


def total(guest: Guest, counter: str) -> int:
    """Add up one of the counters of the guest's connections."""
    return sum(int(connection[counter]) for connection in connections(guest))


def reconnects(client: Guest) -> int:
    """Count the sessions that the guest's cifs has set up again."""
    return int(re.findall(r"(\d+) session", client.out("cat /proc/fs/cifs/Stats"))[0])


def checksums(guest: Guest, folder: str) -> dict[str, str]:
    """Return the SHA-256 of each file in a folder, by name."""
    lines = guest.out(f"cd {folder}; sha256sum -- *", 300).splitlines()
    return {name: checksum for checksum, name in map(str.split, lines)}


def copy_both_ways(client: Guest, server: Guest, path: str) -> None:
    """Send a new file to the share that is mounted at the path, and read another from it."""
    client.run(f"head -c {COPIED} /dev/urandom >/tmp/up; cp /tmp/up {path}; sync {path}/up")
    server.run(f"cd {SHARE}; rm -f down; head -c {COPIED} /dev/urandom >down")
    seen = client.out(f"sha256sum /tmp/up {path}/down").split()[::2]
    served = checksums(server, SHARE)
    if seen != [served["up"], served["down"]]:
        raise LabError(f"the files on {path} differ from the server's")
