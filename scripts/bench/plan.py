# SPDX-License-Identifier: GPL-2.0
"""What is measured, where, and what it has to reach."""

from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

KIB = 1024
MIB = 1024 * KIB
HEADER = 24     # bytes ahead of the payload in each Send

# "again" is the kernel's module a second time: its distance from the first is the noise.
MAINLINE, OURS, FLOOR, TCP, AGAIN = "mainline", "ours", "floor", "tcp", "again"
# This module as it was at another commit.
BEFORE = "before"
SOCKET, SAMBA, SAMBA_TCP = "socket", "samba", "samba-tcp"
# Our cifs without its RDMA transforms.
MESSAGES = "messages"

# What runs when no part is named.
ON_THE_CARD = ["card", "scale", "host", "counts", "transforms", "smbd"]
# The parts that run fio on a mount.
ON_A_MOUNT = ("files", "samba", "smbd", "transforms")

# The targets, as shares of bare verbs: for the card's loads together, and for each of those
# and of the others that are named here.
MEAN_SHARE, SHARE = 1.0, 0.9
JUDGED_BY_SHARE = (("delay", "inline-128k"), ("scale", "connections-100"),
                   ("rxe-scale", "connections-100"))
# On rxe each load has to reach SHARE too, and these together a little more.
SMALL_LOADS = ("small-1", "small-32", "write-4k-1", "write-4k-32", "read-4k-32")
SMALL_SHARE = 0.95
# The host's time for a large transfer, times that of bare verbs.
HOST_TIME = 1.5
# Any other load has to be level with mainline.
LEVEL = 0.95

IDLE_MEMORY_LIMIT = 1536 * KIB
CONNECTION_COUNTS = (10, 100)


@dataclass(frozen=True)
class Setup:
    title: str
    driver: str = "rxe"
    guests: int = 1
    mtu: int = 4200
    delay_ms: int = 0
    seconds: float = 0.25
    rounds: int = 9


@dataclass(frozen=True)
class Workload:
    title: str
    kind: str
    size: int
    depth: int
    packets: int | None = None  # the most, in the part "rxe"
    connections: int = 1
    patterns: bool = True       # the load fills and checks its data
    fragment: int = 0           # bytes in each Send, if not the module's choice

    @property
    def units(self) -> int:
        """How many fragments an operation's costs are divided among."""
        return -(-self.size // (self.fragment - HEADER)) if self.fragment else 1


@dataclass(frozen=True)
class FileLoad:
    title: str
    options: str
    protection: str = ""    # the mount option: sign or seal


@dataclass(frozen=True)
class Comparison:
    """Rates as shares of the first column's. The second column has to reach a share."""

    columns: dict[str, str]
    workloads: tuple[str, ...]
    judged: tuple[str, ...]
    share: float = 0.8
    sends: tuple[str, ...] = ()     # the contenders whose Sends are shown too


@dataclass(frozen=True)
class Figure:
    title: str
    least: float | None = None
    most: float | None = None

    def allows(self, value: float) -> bool:
        return (self.least or 0) <= value and (self.most is None or value <= self.most)


SETUPS = {
    "card": Setup("One guest, the model card", driver="card", seconds=0.1, rounds=21),
    "scale": Setup("Many connections: one guest, the model card", driver="card", seconds=0.2),
    "host": Setup("The host's time without the card's: one guest, the model card",
                  driver="card", seconds=0.1, rounds=15),
    "counts": Setup("4 KiB reads from a share: one guest, the model card", driver="card",
                    rounds=1),
    "transforms": Setup("fio on a mount from ksmbd: one guest, the model card", driver="card",
                        seconds=0.4, rounds=9),
    "smbd": Setup("fio on a mount from smbd: one guest, the model card", driver="card",
                  seconds=0.4, rounds=9),
    "rxe": Setup("One guest, rxe, MTU 4200"),
    "siw": Setup("One guest, siw, MTU 4200", driver="siw"),
    "pair": Setup("Two guests, rxe, MTU 4200", guests=2),
    "mtu1500": Setup("One guest, rxe, MTU 1500", mtu=1500),
    "delay": Setup("Two guests, rxe, MTU 4200, 1 ms of delay each way", guests=2, delay_ms=1),
    "files": Setup("fio on a mount: one guest, rxe, MTU 4200", seconds=0.5, rounds=5),
    "rxe-scale": Setup("Many connections: one guest, rxe, MTU 4200", seconds=0.4, rounds=5),
    "memory": Setup("Memory of an idle connection: two guests, rxe", guests=2, rounds=1),
    "wan": Setup("A mount with cache=none: two guests, 100 ms of round trip", rounds=1),
    "mounts": Setup("Memory of a signed mount beyond one over TCP: two guests, rxe", rounds=1),
    "socket": Setup("Between two processes: one guest, rxe, MTU 4200"),
    "samba": Setup("fio on a mount: one guest, rxe, MTU 4200", seconds=0.5, rounds=7),
}

# The manual has these parts in one table, under these headings.
LINKS = {"rxe": "rxe", "siw": "siw"}

PROTECTED_IO = ("signread", "signwrite", "sealread", "sealwrite")
LARGE_IO = ("seqread", "seqwrite", *PROTECTED_IO)

COMPARISONS = {
    "socket": Comparison({TCP: "TCP socket", SOCKET: "Our socket", OURS: "In the kernel"},
                         ("small-1", "small-32"), ("small-32",)),
    "samba": Comparison({OURS: "ksmbd, RDMA", SAMBA: "Samba, RDMA", SAMBA_TCP: "Samba, TCP"},
                        ("randread-16", "randwrite-16", "seqread", "seqwrite"), ("seqread",)),
    "smbd": Comparison({SAMBA_TCP: "Samba, TCP", SAMBA: "Samba, RDMA"}, LARGE_IO, LARGE_IO, 1.0),
    "transforms": Comparison({MESSAGES: "In messages", OURS: "Placed directly", TCP: "TCP"},
                             PROTECTED_IO, PROTECTED_IO, 1.0, sends=(MESSAGES, OURS)),
}

FIGURES = {
    # Grants, keepalives and the start of a run add a little to each.
    "counts": {
        "client-doorbells": Figure("Doorbells at the client, for each", most=1.02),
        "server-doorbells": Figure("Doorbells at the server, for each", most=1.02),
        "client-interrupts": Figure("Interrupts at the client, for each", most=1.2),
        "server-interrupts": Figure("Interrupts at the server, for each", most=1.2),
        "inline": Figure("Sends posted inline, %", least=100),
        "mrs": Figure("MRs made for a burst after 15 s of idleness", most=0),
    },
    "wan": {
        "small-read": Figure("Round trips for a 4 KiB read, rxe", most=1.2),
        **{f"{driver}-{call}": Figure(f"KiB in each round trip, signed {call}s, {driver}", least)
           for driver, least in (("rxe", 400), ("siw", 1500)) for call in ("read", "write")},
        "tuned": Figure("Signed reads on siw, with message_size=32K"),
        "ramp": Figure("Round trips from idle to full speed, rxe", most=10),
    },
    "mounts": {
        "server-idle": Figure("Server, idle, KiB", most=768),
        "server-own": Figure("The same without rxe's queues", most=256),
        "client-idle": Figure("Client, idle, KiB"),
        "server-rested": Figure("Server, 60 s after a burst, times idle", most=2),
        "client-rested": Figure("Client, the same", most=2),
    },
}

WORKLOADS = {
    "small-1": Workload("128 B response, 1 in flight", "inline", 128, 1),
    "small-32": Workload("128 B response, 32 in flight", "inline", 128, 32),
    "inline-128k": Workload("128 KiB inline, 4 in flight", "inline", 128 * KIB, 4, packets=60),
    "write-4k-1": Workload("4 KiB RDMA Write, 1 in flight", "write", 4 * KIB, 1),
    "write-4k-32": Workload("4 KiB RDMA Write, 32 in flight", "write", 4 * KIB, 32),
    "read-4k-32": Workload("4 KiB RDMA Read, 32 in flight", "read", 4 * KIB, 32),
    "write-1m": Workload("1 MiB RDMA Write, 4 in flight", "write", MIB, 4, packets=280),
    "read-1m": Workload("1 MiB RDMA Read, 4 in flight", "read", MIB, 4, packets=280),
}

SCALE_LOADS = {
    f"connections-{count}": Workload(f"128 B response, {count} connections", "inline", 128, 1,
                                     connections=count)
    for count in CONNECTION_COUNTS
}

HOST_LOADS = {
    "write-alone": Workload("1 MiB RDMA Write", "write", MIB, 4, patterns=False),
    "read-alone": Workload("1 MiB RDMA Read", "read", MIB, 4, patterns=False),
    "fragment": Workload("Each 1364-byte Send of a 1 MiB message", "inline", MIB, 1,
                         patterns=False, fragment=1364),
}

FILE_LOADS = {
    "randread-1": FileLoad("4 KiB random read, 1 job", "rw=randread bs=4k"),
    "randread-16": FileLoad("4 KiB random read, 16 jobs", "rw=randread bs=4k numjobs=16"),
    "randwrite-1": FileLoad("4 KiB random write, 1 job", "rw=randwrite bs=4k"),
    "randwrite-16": FileLoad("4 KiB random write, 16 jobs", "rw=randwrite bs=4k numjobs=16"),
    "seqread": FileLoad("1 MiB sequential read", "rw=read bs=1m"),
    "seqwrite": FileLoad("1 MiB sequential write", "rw=write bs=1m"),
    "signread": FileLoad("1 MiB read, signed", "rw=read bs=1m", "sign"),
    "signwrite": FileLoad("1 MiB write, signed", "rw=write bs=1m", "sign"),
    "smallfiles": FileLoad(
        "Open, write 2 KiB, close, 16 jobs",
        "rw=write bs=2k numjobs=16 nrfiles=4 filesize=2k openfiles=1 "
        "file_service_type=sequential filename_format=small.$jobnum.$filenum"),
}

# The part "files" has no sealed load: the kernel's own module takes no message this long.
MOUNT_LOADS = FILE_LOADS | {
    "sealread": FileLoad("1 MiB read, sealed", "rw=read bs=1m", "seal"),
    "sealwrite": FileLoad("1 MiB write, sealed", "rw=write bs=1m", "seal"),
}


def titles(part: str) -> dict[str, str]:
    """Return the workloads of a part, by name."""
    if part in FIGURES:
        return {name: figure.title for name, figure in FIGURES[part].items()}
    if part in COMPARISONS:
        return {name: MOUNT_LOADS[name].title if part in ON_A_MOUNT else WORKLOADS[name].title
                for name in COMPARISONS[part].workloads}
    if part == "memory":
        return {str(count): f"{count} connections" for count in CONNECTION_COUNTS}
    if part == "files":
        return {name: load.title for name, load in FILE_LOADS.items()}
    loads = {"scale": SCALE_LOADS, "rxe-scale": SCALE_LOADS, "host": HOST_LOADS}
    return {name: load.title for name, load in loads.get(part, WORKLOADS).items()}


def contenders(part: str) -> list[str]:
    if part in COMPARISONS:
        return list(COMPARISONS[part].columns)
    if part == "memory" or part in FIGURES:
        return [MAINLINE, OURS]
    if part in ("host", *LINKS):
        return [MAINLINE, OURS, FLOOR]
    return [MAINLINE, OURS, TCP if part == "files" else FLOOR, AGAIN]


def takes_part(contender: str, workload: str) -> bool:
    """Bare verbs has no fragments, and mainline takes no message of 1 MiB."""
    return workload != "fragment" or contender in (OURS, BEFORE)


def rotated(items: list[T], turn: int) -> list[T]:
    """Give each item each place in turn, so that none gains from its position."""
    turn %= len(items) or 1
    return items[turn:] + items[:turn]
