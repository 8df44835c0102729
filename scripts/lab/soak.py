# SPDX-License-Identifier: GPL-2.0
"""Checked I/O on hard, soft, signed and sealed mounts, while server and network misbehave."""

import argparse
import collections
import itertools
import json
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from . import Guest, LabError, build, kernel, pair, samba, smb, wait_for
from .host import say

NETEM = ("loss 0.1%", "loss 1%", "loss 5%", "delay 5ms 3ms", "delay 2ms reorder 5%",
         "duplicate 1%", "rate 50mbit", "loss 100%")
# netem stays attached and has room: rxe can stop answering for good when a qdisc is swapped.
QDISC = "root netem limit 100000"
CALM = "delay 1us reorder 0% rate 0bit"
# rxe warns, and ends the connection, when the responses to a Read are reordered just so.
RXE_REORDERED_READ = r"rxe_comp\.c:\d+ at rxe_completer"
LONGEST_CUT = 45    # seconds; past the time in which either driver notices a dead path
RECOVERY_SECONDS = 400  # past two keepalive periods, should nothing else reveal a dead peer
# Each server and driver gets the plain kinds of mount, and one of the protected ones.
PLAIN = ("hard", "soft")
PROTECTED = {("ksmbd", "rxe"): "hard,sign", ("ksmbd", "siw"): "hard,seal",
             ("smbd", "rxe"): "hard,seal", ("smbd", "siw"): "hard,sign"}


class Traffic:
    """The workload on a mount, with another process reading the status files meanwhile."""

    def __init__(self, client: Guest, server: Guest, mount: str, kind: str) -> None:
        self.server = server
        self.load = client.start(f"exec python3 -I {Path(__file__).with_name('workload.py')} "
                                 f"{mount} {kind.partition(',')[0]}")
        self.reader = client.start("while :; do cat /proc/fs/cifs/DebugData "
                                   "/proc/net/smbdirect/* >/dev/null; sleep 0.05; done")

    def await_progress(self, rounds: int = 6) -> None:
        """Wait for more rounds than can have been under way already."""
        goal = self.load.stdout.count("\n") + rounds

        def reached() -> bool:
            self.server.check()
            self.load.machine.check()
            for process in (self.load, self.reader):
                if not process.running:
                    raise process.failure("ended early")
            return self.load.stdout.count("\n") >= goal
        wait_for(reached, "I/O to resume", RECOVERY_SECONDS)

    def finish(self) -> str:
        """Stop, compare the server's files with what was acknowledged, and sum up."""
        self.reader.stop()
        self.load.signal("TERM")
        summary = json.loads(self.load.wait(RECOVERY_SECONDS).stdout.splitlines()[-1])
        if summary["checksums"] != smb.checksums(self.server, smb.SHARE):
            raise LabError("the server's files are not what the client wrote")
        return (f"{summary['rounds']} files of {summary['bytes'] / 1e6:.0f} MB in all written "
                f"and verified; calls that failed and were repeated: {summary['errors'] or 0}")


class Ksmbd:
    def __init__(self, guest: Guest) -> None:
        self.server = smb.Server(guest)
        self.transforms = itertools.cycle("NY")

    def start(self) -> None:
        """Every other time, it comes back as a server that agrees to no RDMA transform."""
        self.server.guest.load("ksmbd")
        self.server.guest.run(f"echo {next(self.transforms)} "
                              ">/sys/module/ksmbd/parameters/rdma_transforms")
        self.server.start()

    def stop(self) -> None:
        self.server.stop()
        # As after a reboot, it then gives the old handles' IDs to other files.
        self.server.guest.unload("ksmbd")


class Smbd:
    def __init__(self, guest: Guest) -> None:
        self.server = samba.Server(guest)

    def start(self) -> None:
        self.server = samba.Server(self.server.guest)

    def stop(self) -> None:
        self.server.stop()


SERVERS: dict[str, type[Ksmbd | Smbd]] = {"ksmbd": Ksmbd, "smbd": Smbd}


class Mischief:
    """Each method disturbs the mount for a few seconds, and puts things right again."""

    def __init__(self, guests: tuple[Guest, Guest], server: Ksmbd | Smbd, seed: int) -> None:
        self.server = server
        self.rng = random.Random(seed)
        self.guests = guests
        faults = list(itertools.product(guests, NETEM))
        self.rng.shuffle(faults)
        self.faults = itertools.cycle(faults)
        self.ends = collections.defaultdict[str, Iterator[Guest]](lambda: itertools.cycle(guests))
        for guest in guests:
            guest.run(f"tc qdisc add dev {guest.netdev} {QDISC}")

    def pause(self, longest: float) -> None:
        time.sleep(self.rng.uniform(0, longest))

    def restart(self) -> str:
        self.server.stop()
        self.pause(4)
        self.server.start()
        return "restarted the server"

    def relink(self) -> str:
        guest = next(self.ends["relink"])
        guest.delete_link()
        self.pause(4)
        guest.add_link()
        return f"deleted and added the RDMA link of {guest.name}"

    def readdress(self) -> str:
        guest = next(self.ends["readdress"])
        guest.run(f"ip address delete {guest.address}/24 dev {guest.netdev}")
        self.pause(10)
        guest.run(f"ip address add {guest.address}/24 dev {guest.netdev}")
        return f"deleted and added the address of {guest.name}"

    def cut(self) -> str:
        seconds = self.rng.uniform(LONGEST_CUT / 3, LONGEST_CUT)
        for guest in self.guests:
            guest.run(f"tc qdisc change dev {guest.netdev} {QDISC} loss 100%")
        time.sleep(seconds)
        for guest in self.guests:
            guest.run(f"tc qdisc change dev {guest.netdev} {QDISC} {CALM}")
        return f"cut the path for {seconds:.0f} s"

    def netem(self) -> str:
        guest, fault = next(self.faults)
        guest.run(f"tc qdisc change dev {guest.netdev} {QDISC} {fault}")
        self.pause(10)
        guest.run(f"tc qdisc change dev {guest.netdev} {QDISC} {CALM}")
        return f"netem {fault} on {guest.name}"


def soak(kernel_name: str, daemon: str, driver: str, kind: str, seconds: float, seed: int) -> float:
    """Return for how long it was disturbed, since the last act is always finished."""
    title = f"{daemon}, {driver}, {kind}"
    modules = build(kernel(kernel_name))
    with pair(modules, driver=driver, kmemleak=True) as (client, server):
        server.allow(RXE_REORDERED_READ)
        service = SERVERS[daemon](server)
        mischief = Mischief((client, server), service, seed)
        acts: list[Callable[[], str]] = [mischief.restart, mischief.relink, mischief.netem,
                                         mischief.readdress, mischief.netem, mischief.restart,
                                         mischief.netem, mischief.cut, mischief.netem]
        done: collections.Counter[str] = collections.Counter()
        with smb.mounted(client, server.address, kind) as mount:
            traffic = Traffic(client, server, mount, kind)
            traffic.await_progress()
            start = time.monotonic()
            while not done or time.monotonic() - start < seconds:
                act = acts[done.total() % len(acts)]
                say(f"{title} {time.monotonic() - start:4.0f} s: {act()}")
                done[act.__name__] += 1
                traffic.await_progress()
                mischief.pause(3)
            took = time.monotonic() - start
            summary = traffic.finish()
        service.stop()
        client.assert_clean()
        server.assert_clean()
    print(f"{title}: survived {dict(done)}; {summary}; both guests clean", flush=True)
    return took


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m lab.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="shared among the runs")
    parser.add_argument("--kernel", default="smp")
    parser.add_argument("--server", choices=SERVERS, help="only this one")
    parser.add_argument("--driver", choices=("rxe", "siw"), help="only this one")
    parser.add_argument("--mount", choices=(*PLAIN, *sorted(set(PROTECTED.values()))),
                        metavar="KIND", help="only this one: hard, soft, hard,sign or hard,seal")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 16))
    options = parser.parse_args()
    if not 0 < options.minutes < float("inf"):
        parser.error("--minutes must be more than 0")
    runs = [(daemon, driver, kind) for (daemon, driver), protected in PROTECTED.items()
            if options.server in (None, daemon) and options.driver in (None, driver)
            for kind in ([options.mount] if options.mount else [*PLAIN, protected])]
    say(f"soaking for {options.minutes:g} minutes with --seed {options.seed}")
    left = options.minutes * 60
    try:
        for number, (daemon, driver, kind) in enumerate(runs):
            Guest.recent.clear()
            left -= soak(options.kernel, daemon, driver, kind, left / (len(runs) - number),
                         options.seed + number)
    except LabError as error:
        sys.exit(f"{Guest.recent_logs()}\nsoak: {error}")


if __name__ == "__main__":
    main()
