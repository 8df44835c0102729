# SPDX-License-Identifier: GPL-2.0
"""Mounts between two guests: what a long path lets through, and what they hold in memory."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import lab
from lab import smb

from . import memory
from .plan import KIB, OURS, TCP

ROUND_TRIP = 0.1
IN_FLIGHT, BLOCK = 48, 128 * KIB
# Round trips before the count begins. TCP takes long to open its window.
SETTLING = {"rxe": 30, "siw": 90}
MOUNTS = 10
REST = 60

# Prints when each operation ended, in seconds from a common start.
LOAD = """
import json, os, sys, threading, time
call, size, threads, seconds, *folders = sys.argv[1:]
data, ends = bytes(int(size)), []
files = [os.open(f"{folder}/data", os.O_RDWR) for folder in folders]
def work(number):
    file, offset = files[number % len(files)], number % 48 * len(data)
    gate.wait()
    while time.monotonic() < start + float(seconds):
        done = (len(os.pread(file, len(data), offset)) if call == "read"
                else os.pwrite(file, data, offset))
        if done != len(data):
            os._exit(1)
        ends.append(time.monotonic() - start)
gate = threading.Event()
threading.stack_size(65536)
workers = [threading.Thread(target=work, args=(number,)) for number in range(int(threads))]
for worker in workers:
    worker.start()
start = time.monotonic()
gate.set()
for worker in workers:
    worker.join()
print(json.dumps(ends))
"""

Figures = dict[str, dict[str, float]]   # by name, then contender


@contextmanager
def served(modules: lab.Build, contender: str, driver: str) -> Iterator[tuple[lab.Guest, ...]]:
    with lab.pair(modules if contender == OURS else modules.kernel, driver=driver) as guests:
        smb.Server(guests[1])
        guests[0].load("cifs")
        if contender == OURS:
            # The signed loads are here to measure messages.
            smb.keep_to_messages(guests[0])
        guests[1].run(f"head -c {IN_FLIGHT * BLOCK} /dev/zero >{smb.SHARE}/data")
        yield guests


def mount(guests: tuple[lab.Guest, ...], contender: str, name: str, signed: bool) -> str:
    options = f"user={smb.USER},pass={smb.PASSWORD},nosharesock,cache=none"
    options += ",sign" * signed + ",rdma" * (contender != TCP)
    # Each answer brings more SMB credits.
    guests[0].run(f"mkdir /mnt/{name}; mount.cifs //{guests[1].address}/share /mnt/{name} "
                  f"-o {options}; dd if=/mnt/{name}/data of=/dev/null bs=1k count=100 status=none")
    return f"/mnt/{name}"


def delay(guests: tuple[lab.Guest, ...], round_trip: float) -> None:
    for guest in guests:
        guest.run(f"tc qdisc replace dev {guest.netdev} root netem limit 100000 "
                  f"delay {round_trip * 500:g}ms")


def load(client: lab.Guest, call: str, size: int, threads: int, seconds: float,
         *folders: str) -> list[float]:
    command = f"python3 -I - {call} {size} {threads} {seconds} {' '.join(folders)}"
    return sorted(json.loads(client.run(command, input=LOAD).stdout))


def per_round_trip(ends: list[float], first: int, count: int) -> float:
    return sum(first <= end / ROUND_TRIP < first + count for end in ends) / count


def with_larger_messages(guests: tuple[lab.Guest, ...], contender: str) -> float:
    """The kernel's ksmbd has no such setting, so there this only repeats the measurement."""
    if contender == OURS:
        for guest in guests:
            guest.run("echo 32K >/sys/module/smbdirect/parameters/message_size")
    delay(guests, 0)
    folder = mount(guests, contender, "tuned", True)
    delay(guests, ROUND_TRIP)
    ends = load(guests[0], "read", BLOCK, IN_FLIGHT, (SETTLING["siw"] + 30) * ROUND_TRIP, folder)
    return per_round_trip(ends, SETTLING["siw"], 30) * BLOCK / KIB


def long_path(modules: lab.Build, contenders: list[str]) -> Figures:
    """Each signed load is the first on its connection, which has been idle."""
    figures: Figures = {}
    for contender in contenders:
        for driver in ("rxe", "siw"):
            with served(modules, contender, driver) as guests:
                plain, reads, writes = (mount(guests, contender, name, name != "plain")
                                        for name in ("plain", "reads", "writes"))
                # The shrinker takes back what the mounting grew.
                for guest in guests:
                    guest.run("echo 2 >/proc/sys/vm/drop_caches; sleep 0.6")
                delay(guests, ROUND_TRIP)
                found = {}
                if driver == "rxe":
                    ends = load(guests[0], "read", 4 * KIB, 1, 2, plain)
                    found["small-read"] = ends[-1] / len(ends) / ROUND_TRIP
                for call, folder in (("read", reads), ("write", writes)):
                    ends = load(guests[0], call, BLOCK, IN_FLIGHT,
                                (SETTLING[driver] + 30) * ROUND_TRIP, folder)
                    full = per_round_trip(ends, SETTLING[driver], 30)
                    found[f"{driver}-{call}"] = full * BLOCK / KIB
                    if (driver, call) == ("rxe", "read"):
                        found["ramp"] = next(trip for trip in range(SETTLING[driver])
                                             if per_round_trip(ends, trip, 10) >= 0.95 * full)
                if driver == "siw":
                    found["tuned"] = with_larger_messages(guests, contender)
                for name, value in found.items():
                    figures.setdefault(name, {})[contender] = value
    return figures


def held(modules: lab.Build, contenders: list[str]) -> Figures:
    """Return KiB for each signed mount, beyond what one over TCP takes."""
    def usage(guests: tuple[lab.Guest, ...]) -> list[float]:
        client, server = (memory.usage(guest) for guest in guests)
        return [value / MOUNTS / KIB for value in (client[0], server[0], server[0] - server[1])]

    with ExitStack() as stack:
        pairs, before, idle = {}, {}, {}
        for name in (TCP, *contenders):
            guests = pairs[name] = stack.enter_context(served(modules, name, "rxe"))
            mount(guests, name, "first", True)
            before[name] = usage(guests)
            folders = [mount(guests, name, str(number), True) for number in range(MOUNTS)]
            idle[name] = usage(guests)
            delay(guests, ROUND_TRIP / 5)
            for folder in folders:
                for call in ("read", "write"):
                    load(guests[0], call, BLOCK, 16, 0.15, folder)
        time.sleep(REST)
        rested = {name: usage(guests) for name, guests in pairs.items()}

    def extra(after: dict[str, list[float]], index: int) -> dict[str, float]:
        grown = {name: after[name][index] - before[name][index] for name in after}
        return {name: grown[name] - grown[TCP] for name in contenders}

    figures = {"client-idle": extra(idle, 0), "server-idle": extra(idle, 1),
               "server-own": extra(idle, 2)}
    for index, side in enumerate(("client", "server")):
        figures[f"{side}-rested"] = {name: value / figures[f"{side}-idle"][name]
                                     for name, value in extra(rested, index).items()}
    return figures
