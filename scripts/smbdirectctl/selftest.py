# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl selftest: test a fabric against a host that runs serve, and report on it."""

import json
import os
import time
from argparse import Namespace
from collections.abc import Callable, Iterable

from . import FAILED, OK, VERSION, Error, counters, driver, fabric, measure, proc
from .host import MODULE, Host
from .measure import Client
from .proc import Record
from .text import emit, printable, size

PAGE = os.sysconf("SC_PAGE_SIZE")
HEADERS = 24 + 16   # the protocol's and serve's
RECONNECTS = 20
NEGOTIATED = ("send_size", "recv_size", "max_transfer_size", "initiator_depth",
              "responder_resources", "path_mtu", "tos")


def around(limits: Iterable[int], most: int) -> list[int]:
    return sorted({limit + step for limit in limits for step in (-1, 0, 1)
                   if 0 < limit + step <= most})


class SelfTest:
    """Each step returns what it did, or raises Error. All but the last leave a connection up."""

    client: Client

    def __init__(self, args: Namespace) -> None:
        self.args = args
        self.first: Record = {}
        self.speeds: list[Record] = []

    def connection(self) -> Record:
        for conn in (proc.read() or {}).get("connections", ()):
            if conn["role"] == "client" and conn["state"] == "connected" and all(
                    proc.split_endpoint(conn[end])[1] == proc.split_endpoint(mine)[1]
                    for end, mine in (("local", self.client.local), ("peer", self.client.peer))):
                return conn
        raise Error("the connection has ended", why="the connection has ended")

    def connect(self) -> str:
        self.client = Client(self.args)
        self.first = self.connection()
        return f"over {self.first['fabric']}"

    def messages(self) -> str:
        fragment = self.first["send_size"] - 24
        limits = [1, 256 - HEADERS, PAGE - HEADERS, 128 << 10, 1 << 20, driver.MAX_SIZE,
                  *(count * fragment - 16 for count in (1, 2, 16, 255))]
        sizes = around(limits, driver.MAX_SIZE)
        for length in sizes:
            self.client.run("hash", length)
            if length <= driver.MAX_ECHO:
                self.client.run("echo", length)
        return f"{len(sizes)} sizes, from 1 byte to {size(sizes[-1])}"

    def mirror(self, pieces: int) -> str:
        most = min(self.first["max_transfer_size"], driver.MAX_SIZE)
        limits = (pieces + 1, self.first["path_mtu"], PAGE, 8 << 10, 64 << 10, 1 << 20, most)
        sizes = [length for length in around(limits, most) if length >= pieces]
        for length in sizes:
            self.client.run("mirror", length, pieces=pieces)
        return f"{len(sizes)} sizes, read and written back"

    def remote_invalidation(self) -> str:
        before = self.connection()
        self.client.run("write", PAGE, 32)
        count = self.connection()["remote_invalidations"] - before["remote_invalidations"]
        if count != 32:
            why = f"the peer invalidated {count} of 32 regions"
            raise Error(why, why=why)
        return "32 regions"

    def speed(self) -> str:
        options = Namespace(size=None, depth=8, time=self.args.time, json=True)
        self.speeds = [measure.load(self.client, mode, options) for mode in driver.LOADS]
        return ", ".join(f"{one['mode']} {size(one['bytes_per_second'])}/s" for one in self.speeds)

    def reconnects(self) -> str:
        for _ in range(RECONNECTS):
            self.client.device.close()
            self.client = Client(self.args)
            self.client.run("mirror", PAGE, pieces=1)
        return f"{RECONNECTS} times"

    def stale_descriptor(self) -> str:
        self.client.run("stale", PAGE)
        return "the write was refused"

    def steps(self) -> dict[str, Callable[[], str]]:
        return {"connect": self.connect, "messages": self.messages,
                "rdma-one-descriptor": lambda: self.mirror(1),
                "rdma-many-descriptors": lambda: self.mirror(driver.MAX_PIECES),
                "remote-invalidation": self.remote_invalidation, "speed": self.speed,
                "reconnects": self.reconnects, "stale-descriptor": self.stale_descriptor}


def describe(host: Host, port: Record) -> Record:
    """Say what a port is. Its names are left out, since people put host names in them."""
    folder = f"/sys/class/infiniband/{port['device']}"
    card = dict(line.partition("=")[::2]
                for line in host.read(f"{folder}/device/uevent").splitlines())
    return {"driver": card.get("DRIVER") or fabric.software_driver(host, port),
            "pci_id": card.get("PCI_ID"),
            "firmware": host.read(f"{folder}/fw_ver"), "fabric": port["fabric"],
            "rate": host.read(f"{folder}/ports/{port['port']}/rate"),
            "limits": {key: value for key, value in port.items() if key.startswith("max_")},
            "counters": counters.of_port(host, port["device"], port["port"])}


def report(test: SelfTest, results: list[Record]) -> Record:
    host = Host()
    used = [port for port in host.ports if port["device"] == test.first.get("device")]
    return {"passed": all(one["result"] == "passed" for one in results), "version": VERSION,
            "module": host.read(f"{MODULE}/version"), "kernel": os.uname().release,
            "machine": os.uname().machine, "page_size": PAGE,
            "ports": [describe(host, port) for port in used or host.ports],
            "quirks": list(filter(None, test.first.get("quirks", "").split(","))),
            "negotiated": {key: test.first[key] for key in NEGOTIATED if key in test.first},
            "steps": results, "speeds": test.speeds}


def run(args: Namespace) -> int:
    test = SelfTest(args)
    results: list[Record] = []
    failure: Error | None = None
    for name, step in test.steps().items():
        result: Record = {"step": name, "result": "skipped", "detail": ""}
        if not failure:
            start = time.monotonic()
            try:
                result.update(result="passed", detail=step())
            except Error as error:
                if "why" not in error.details:
                    raise
                # The message names the peer, and the report must not.
                result.update(result="failed", detail=error.details["why"],
                              cause=error.details.get("cause"))
                failure = Error(f"selftest failed at the step {name}: {error}", FAILED, step=name)
            result["seconds"] = round(time.monotonic() - start, 2)
        results.append(result)
        if not args.json:
            print(f"{result['result']:8}{name:23}{result['detail']}".rstrip(), flush=True)

    document = report(test, results)
    path = args.output or time.strftime("smbdirect-selftest-%Y%m%d-%H%M%S.json")
    with open(path, "w" if args.output else "x", encoding="utf-8") as file:
        print(json.dumps(document, indent=2), file=file)
    if args.json:
        emit(document)
    else:
        print(f"\n{'FAILED' if failure else 'PASSED'}. The report is in {printable(path)}; it "
              "has no addresses or host names.", flush=True)
    if failure:
        raise failure
    return OK
