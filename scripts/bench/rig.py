# SPDX-License-Identifier: GPL-2.0
"""Guests that run the load generator over any of the transports."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import lab
from lab import builds, card
from lab.host import locked, run

from .plan import BEFORE, FLOOR, OURS, Setup, Workload

CONTROL = "/sys/kernel/debug/smbdirect_bench"
PATTERNS = "/sys/module/smbdirect_bench/parameters/patterns"
MESSAGE_SIZE = "/sys/module/smbdirect/parameters/message_size"
WARM_UP_MS = 20

# Operations a second ("rate"), and costs for each operation.
Sample = dict[str, float]


def build(kernel: str = "fast") -> lab.Build:
    return lab.build(lab.kernel(kernel), "scripts/bench/load")


def build_at(kernel: lab.Kernel, commit: str) -> lab.Build:
    """Build the module as it was at a commit of this checkout."""
    name = run("git", "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}",
               cwd=lab.ROOT).strip()
    copy = lab.CACHE / "builds" / f"{name}-{kernel.path.name}"
    with locked(copy):
        if not (copy / ".built").exists():
            copy.mkdir(exist_ok=True)
            run("git", "archive", "-o", copy / "source.tar", name, cwd=lab.ROOT)
            run("tar", "-xf", "source.tar", cwd=copy)
        builds.make_modules(kernel, copy, {}, str(kernel.image.stat().st_mtime_ns))
    return lab.Build(kernel, copy, builds.modules_in(copy))


def prepare_link(guest: lab.Guest, setup: Setup) -> str:
    """Shape the guest's link, and return the file that counts the packets it sends."""
    # Within one guest, TCP and so siw travel over lo.
    guest.run(f"ip link set lo mtu {setup.mtu}")
    if setup.delay_ms:
        guest.run(f"tc qdisc add dev {guest.netdev} root netem delay {setup.delay_ms}ms "
                  "limit 100000")
    if setup.driver == "card":
        # Mainline posts more WRs than it asks room for, and most drivers round a queue up.
        card.switch(guest, roomy=True)
        # A card works beside the CPU. Its model should not push the threads off theirs.
        guest.run("chrt --idle -p 0 $(pgrep ksoftirqd)")
    if setup.driver != "rxe":
        return f"/sys/class/net/{'lo' if setup.guests == 1 else guest.netdev}/statistics/tx_packets"
    counters = f"/sys/class/infiniband/{guest.device}/ports/1/hw_counters"
    guest.run(f"echo 0 >{counters}/lifespan")
    return f"{counters}/sent_pkts"


def control(line: str) -> str:
    return f"echo {line} >{CONTROL}"


class Rig:
    """A client and a server, which may be the same guest."""

    def __init__(self, setup: Setup, guests: list[lab.Guest],
                 before: lab.Build | None = None) -> None:
        self.guests = guests
        self.client, self.server = guests[0], guests[-1]
        self._counters = [prepare_link(guest, setup) for guest in guests]
        self._providers = {OURS: self.client.build, BEFORE: before}
        self._provider: lab.Build | None = None
        self._transport = "socket"

    def use(self, contender: str) -> None:
        """Put the contender's module under the load generator, in every guest."""
        self._transport = "verbs" if contender == FLOOR else "socket"
        provider = self._providers.get(contender) or lab.mainline(self.client.kernel)
        if self._provider and (contender == FLOOR or provider.root == self._provider.root):
            return
        unload = "rmmod smbdirect_bench smbdirect; " if self._provider else ""
        swaps = []
        for guest, counter in zip(self.guests, self._counters):
            swaps.append(guest.start(
                f"{unload}insmod {provider.module('smbdirect')}; "
                f"insmod {guest.build.module('smbdirect_bench')} port={guest.port} "
                f"packet_counter={counter}"))
        for swap in swaps:
            swap.wait()
        self._provider = provider

    def command(self, *lines: str) -> str:
        return self.script(*map(control, lines))

    def script(self, *commands: str) -> str:
        try:
            return self.client.out("; ".join(commands), 900)
        except lab.GuestError as error:
            log = "\n".join(self.client.log().splitlines()[-15:])
            raise lab.GuestError(f"{error}\nThe client's kernel log ends:\n{log}") from None

    def opening(self, load: Workload) -> tuple[str, str]:
        """Return the commands that connect and warm up."""
        return (f"open {self._transport} {self.server.address} {load.kind} {load.size} "
                f"{load.depth} {load.connections}", f"run {WARM_UP_MS}")

    def measure(self, load: Workload, seconds: float) -> Sample:
        on_card = self.client.driver == "card"
        steps = [control(f"run {round(seconds * 1000)}")]
        if on_card:
            steps = [f"echo >{card.COUNTS}", *steps, f"cat {card.COUNTS}"]
        steps = [f"echo {load.patterns:d} >{PATTERNS}", *map(control, self.opening(load)), *steps,
                 control("close"), f'read -r all <{CONTROL}; echo "$all"']
        if load.fragment:
            steps = [f"echo {load.fragment} >{MESSAGE_SIZE}", *steps, f"echo 0 >{MESSAGE_SIZE}"]
        counts, _, last = self.script(*steps).rpartition("\n")

        totals = json.loads(last)
        hosts = [totals["client"], totals["server"]][:len(self.guests)]
        costs = {key: sum(host[key] for host in hosts) for key in hosts[0]}
        if on_card:
            costs |= {f"{end}_{name}": count for name, ends in card.parse(counts).items()
                      for end, count in ends.items()}
            costs["host_us"] = totals["elapsed_us"] - costs["other_engine_ns"] / 1000
        units = totals["operations"] * load.units
        return {"rate": units / totals["elapsed_us"] * 1e6,
                **{key: cost / units for key, cost in costs.items()}}


@contextmanager
def booted(modules: lab.Build, setup: Setup, before: lab.Build | None = None) -> Iterator[Rig]:
    with ExitStack() as stack:
        if setup.guests == 1:
            guests = [stack.enter_context(lab.Guest(modules, setup.driver, mtu=setup.mtu))]
        else:
            guests = list(stack.enter_context(
                lab.pair(modules, driver=setup.driver, mtu=setup.mtu)))
        yield Rig(setup, guests, before)
