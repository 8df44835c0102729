# SPDX-License-Identifier: GPL-2.0
"""Guests with a software RDMA device: one alone, or two on a cable."""

import json
import math
import re
import shlex
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from . import host
from .builds import Build, lab_module, mainline
from .host import CACHE, ROOT, LabError, wait_for
from .kernels import Kernel
from .machine import GuestError, Machine, Process, Result

__all__ = ["Guest", "GuestError", "Process", "Result", "pair"]

KMEMLEAK = "/sys/kernel/debug/kmemleak"
KMEMLEAK_MIN_AGE = 5    # seconds; younger objects are never reported
SO_SNDBUFFORCE = 32
# The guests want PCI only because rxe depends on it, and give it no device.
NO_PCI_DEVICE = r"arch/um/drivers/virt(io_pcidev|-pci)\.c:"


@dataclass
class AllowedLeak:
    """What was allocated beneath a function, between two values of the guest's jiffies."""

    function: str
    first: int
    last: float = math.inf

    def covers(self, report: str) -> bool:
        allocated = re.search(r", jiffies (\d+)", report)
        return bool(allocated and self.first <= int(allocated[1]) <= self.last
                    and f" {self.function}+" in report)


def dependencies(module: Path) -> list[str]:
    return re.findall(r"[\w-]+", host.run("modinfo", "-F", "depends", module))


class Guest(Machine):
    """A guest with `address` on `netdev` and, unless driver is None, `device` on top of it.

    The driver is "rxe", "siw" or "card". The last is the model of a RoCE card, for Linux 7.3:
    it has no packets, so it reaches no other guest.

    Only the build's drivers are loaded at first, and stay. Given a bare Kernel, load() finds
    only that kernel's own modules.
    """

    def __init__(self, build: Build | Kernel, driver: str | None = "rxe", *, mtu: int = 4200,
                 args: Sequence[str] = (), memory: str = "1G", kmemleak: bool = False,
                 name: str = "guest", number: int = 1, cable: socket.socket | None = None) -> None:
        self.build = build if isinstance(build, Build) else mainline(build)
        self.driver = driver
        self.device = f"{driver}0"
        self.port = 5445 if driver == "siw" else 445
        self.netdev = "vec0" if cable else "dummy0"
        self.address = f"192.0.2.{number}"
        self.address6 = f"2001:db8::{number}"

        kernel = self.build.kernel
        self.kmemleak = kmemleak and kernel.has("DEBUG_KMEMLEAK")
        self._allowed_leaks: list[AllowedLeak] = []
        options = [f"mem={memory}", "seccomp=auto", "kunit.autorun=1"]
        if self.kmemleak:
            options.append("kmemleak=on")
        if kernel.has("SMP"):
            options.append("ncpus=2")
        if cable:
            options.append(f"vec0:transport=fd,fd={cable.fileno()},mtu={mtu},"
                           f"mac=02:00:00:00:00:{number:02x}")
        super().__init__(kernel, name, [*options, *args], [cable.fileno()] if cable else [])
        try:
            with self.allow(NO_PCI_DEVICE):
                booted = self.await_status(0, 180) is not None
            if not booted:
                raise GuestError(f"{name} did not boot")
            self._set_up(mtu)
        except BaseException:
            self.kill()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self.kill()
        self.close()

    def _set_up(self, mtu: int) -> None:
        for folder in (ROOT, CACHE, self.kernel.source):
            if folder.parts[1] in ("tmp", "run", "mnt"):
                path = shlex.quote(str(folder))
                self.run(f"mkdir -p {path}; mount -n -t hostfs -o {path} hostfs {path}; "
                         f"mount -n -o remount,bind,ro {path}")
        if self.kmemleak:
            self.run(f"echo scan=off >{KMEMLEAK}")
        links = ["link set lo up",
                 f"link set {self.netdev} mtu {mtu} up",
                 f"address add {self.address}/24 dev {self.netdev}",
                 f"address add {self.address6}/64 dev {self.netdev} nodad"]
        if self.netdev == "dummy0":
            self.run("[ -e /sys/class/net/dummy0 ] || ip link add dummy0 type dummy")
        elif self.kernel.has("LOCKDEP"):
            self.run(f"insmod {lab_module(self.kernel, 'scripts/tests/cable')}; rmmod cable")
        # Until its link-local address is ready, a host resolves no IPv6 neighbour for RDMA.
        self.run(f"echo 0 >/proc/sys/net/ipv6/conf/{self.netdev}/accept_dad; ip -batch -",
                 input="\n".join(links) + "\n")
        if "rdma_rxe" in self.build.modules:
            self.load("rdma_rxe")
        if self.driver == "card":
            self.run(f"insmod {lab_module(self.kernel, 'scripts/lab/model_card')}")
        self.load("siw")
        if self.driver:
            self.add_link()
        self.baseline = self.resources()

    def add_link(self) -> None:
        self.run(f"rdma link add {self.device} type {self.driver} netdev {self.netdev}")

    def delete_link(self) -> None:
        self.run(f"rdma link delete {self.device}")

    def loaded(self) -> list[str]:
        """Name the modules that were loaded after siw, newest first."""
        names = [line.split()[0] for line in self.out("cat /proc/modules").splitlines()]
        return names[:names.index("siw")]

    def load(self, name: str, timeout: float = 120, **parameters: object) -> None:
        """Load a module of the guest's build, after those that it depends on."""
        def script(module: str, words: Sequence[str] = ()) -> str:
            path = self.build.module(module)
            first = "".join(script(needed) for needed in dependencies(path))
            guard = "" if words else f"[ -e /sys/module/{module}/initstate ] || "
            return f"{first}{guard}{shlex.join(['insmod', str(path), *words])}\n"

        # 6.12's cifs, ksmbd and siw ask for their hashes by name, and a guest has no modprobe.
        hashes = [module for module, path in self.build.modules.items()
                  if name in ("cifs", "ksmbd", "siw")
                  and path.parent == self.build.kernel.path / "crypto"]
        self.run("".join(map(script, hashes))
                 + script(name, [f"{key}={value}" for key, value in parameters.items()]), timeout)

    def unload(self, *names: str) -> None:
        """Remove modules, each as soon as its last user lets go."""
        for name in names:
            wait_for(lambda: self.out(f"cat /sys/module/{name}/refcnt") == "0",
                     f"{self.name}'s {name} to be unused")
            self.run(f"rmmod {name}")

    def resources(self) -> dict[str, int]:
        """Count RDMA objects by kind (pd, cq, qp, cm_id, mr...), over all devices."""
        totals: dict[str, int] = {}
        for device in json.loads(self.out("rdma -j resource show") or "[]"):
            for kind, count in device.items():
                if kind not in ("ifindex", "ifname"):
                    totals[kind] = totals.get(kind, 0) + count
        return totals

    def _jiffies(self) -> int:
        return int(self.out("grep -m1 ^jiffies: /proc/timer_list").split()[1])

    def allow_leak(self, function: str) -> AbstractContextManager[object]:
        """Tolerate leaks of what a kernel function allocates: from now on, or in a `with`."""
        allowed = AllowedLeak(function, self._jiffies())
        self._allowed_leaks.append(allowed)
        scope = ExitStack()

        @scope.callback
        def end() -> None:
            if not self.stopped:
                allowed.last = self._jiffies()
        return scope

    def leaks(self) -> str:
        """Return kmemleak's report, which is empty if nothing leaked since the last one."""
        if not self.kmemleak:
            raise LabError("leaks() needs the checked kernel and kmemleak=True")
        time.sleep(KMEMLEAK_MIN_AGE)
        # The allocator's per-CPU arrays keep stale pointers, which hide recent leaks.
        self.run("for cache in /sys/kernel/slab/*; do [ -L $cache ] || echo 1 >$cache/shrink; done")
        # An object is reported once it has stayed unchanged from one scan to the next.
        report = self.out(f"for i in 1 2 3; do echo scan >{KMEMLEAK}; done; "
                          f"cat {KMEMLEAK}; echo clear >{KMEMLEAK}", 300)
        return "".join(leak for leak in re.split(r"(?=unreferenced object)", report)
                       if not any(allowed.covers(leak) for allowed in self._allowed_leaks))

    def blocked_tasks(self) -> list[str]:
        tasks = self.out("ps -eLo stat=,comm=").splitlines()
        return [task for task in tasks if task.startswith("D")]

    def assert_clean(self, timeout: float = 60) -> None:
        """Unload every module; then no RDMA object, blocked task or leak may be left."""
        # Without its module's symbols, a leak's stack trace would be only numbers.
        symbols = self.out("cat /proc/modules")
        self.unload(*self.loaded())
        try:
            wait_for(lambda: self.resources() == self.baseline and not self.blocked_tasks(),
                     "the guest to settle", timeout)
        except LabError:
            raise GuestError(f"{self.name}: RDMA objects went from {self.baseline} to "
                             f"{self.resources()}; blocked tasks: {self.blocked_tasks()}") from None
        if self.kmemleak and (report := self.leaks()):
            raise GuestError(f"{self.name} leaked memory:\n{report[:8000]}\nModules:\n{symbols}")


@contextmanager
def pair(first: Build | Kernel, second: Build | Kernel | None = None, driver: str | None = "rxe",
         **options: Any) -> Iterator[tuple[Guest, Guest]]:
    """Boot two guests whose vec0 devices are joined by a socket pair. Options are Guest's."""
    with ExitStack() as stack:
        ends = [stack.enter_context(end)
                for end in socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)]
        for end in ends:
            try:
                end.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 16 << 20)
            except PermissionError:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16 << 20)
        one = stack.enter_context(
            Guest(first, driver, name="guest 1", number=1, cable=ends[0], **options))
        two = stack.enter_context(
            Guest(second or first, driver, name="guest 2", number=2, cable=ends[1], **options))
        yield one, two
