# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl serve, ping and perf: test a fabric without SMB."""

import errno
import ipaddress
import itertools
import os
import signal
import sys
import time
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from typing import NoReturn

from . import FAILED, INTERRUPTED, OK, USAGE, Error, causes, driver, proc
from .driver import Driver, Run, address_of, resolve
from .host import Host
from .text import emit, shell_word, size, table

PERCENTILES = {"min": 0, "p50": 500, "p90": 900, "p99": 990, "p99.9": 999, "max": 1000}
DEFAULT_SIZES = {"send": 4 << 10, "read": 1 << 20, "write": 1 << 20}
PROGRESS_SECONDS = 1.0

LISTEN_ERRORS = {
    errno.EADDRINUSE: "the port is in use; choose another with --port",
    errno.EADDRNOTAVAIL: "it is not an address of this host",
    errno.ENODEV: "no RDMA device has this address; to see why, run: smbdirectctl doctor",
}
RUN_ERRORS = {
    errno.EAGAIN: "no answer in time; raise --timeout to wait longer. If only large operations "
                  "fail, compare the MTU at both ends and on the switches",
    errno.EBADMSG: "the peer does not answer as `smbdirectctl serve` does",
    errno.EILSEQ: "the data that arrived is not what was sent",
    errno.EACCES: "the peer could write to memory that had been deregistered",
    errno.EMSGSIZE: "the size is more than this connection can move at once",
    errno.ECONNRESET: "the server ended the connection: it stopped, or has too many clients",
}


def show(sockaddr: bytes) -> str:
    return proc.endpoint(*address_of(sockaddr))


def percentiles(latencies: Counter[int]) -> dict[str, float]:
    """Turn counts of nanoseconds into nearest-rank percentiles, in microseconds."""
    values = sorted(latencies)
    ranks = list(itertools.accumulate(latencies[value] for value in values))
    return {name: next(value for value, rank in zip(values, ranks)
                       if rank * 1000 >= per_mille * ranks[-1]) / 1000
            for name, per_mille in PERCENTILES.items() if values}


def serve(args: Namespace) -> int:
    def report(event: str, address: bytes, text: str) -> None:
        if args.json:
            emit({"event": event, "address": show(address)})
        else:
            print(text.format(show(address)), flush=True)

    local = resolve(args.address, args.port)
    address = ipaddress.ip_address(address_of(local)[0])
    if (getattr(address, "ipv4_mapped", None) or address).is_unspecified:
        raise Error("serve needs one address of this host, not a wildcard", USAGE)
    device = Driver()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        device.listen(local)
        report("listening", local, "Serving on {} to anyone who can reach it. Stop with Ctrl-C.")
        while True:
            report("connected", device.accept(), "{} connected")
    except KeyboardInterrupt:
        return OK
    except OSError as error:
        why = LISTEN_ERRORS.get(error.errno or 0, error.strerror)
        raise Error(f"cannot serve on {show(local)}: {why}") from None


class Client:
    def __init__(self, args: Namespace) -> None:
        self.timeout = args.timeout
        peer = resolve(args.host, args.port)
        local = resolve(args.bind, 0) if args.bind else b""
        self.address, self.port = address_of(peer)
        self.peer = show(peer)
        self.device = Driver()
        self.earlier = {failure["id"] for failure in self.failures(Host())}
        try:
            self.local = show(self.device.connect(local, peer))
        except OSError as error:
            self.fail("cannot connect to", os.strerror(error.errno or 0))

    def failures(self, host: Host) -> list[proc.Record]:
        return [failure for failure in (host.tables["failures"] if host.tables else ())
                if failure["role"] == "client" and
                str(failure["peer"]).endswith(f":{self.port}") and
                proc.split_endpoint(failure["peer"])[0].partition("%")[0] == self.address]

    def fail(self, what: str, why: str) -> NoReturn:
        """Give up, with the kernel's account of the failure if it has one."""
        host = Host()
        new = [failure for failure in self.failures(host) if failure["id"] not in self.earlier]
        if not new:
            raise Error(f"{what} {self.peer}: {why}", why=why)
        finding = causes.explain(host, new[-1])
        if finding.cause == "no-listener":
            port = f" --port {self.port}" if self.port != driver.PORT else ""
            finding = replace(finding, advice="", peer_commands=[
                f"smbdirectctl serve {shell_word(self.address)}{port}"])
        raise Error("\n".join([f"{what} {self.peer}: {new[-1]['reason']}", *finding.remedy("  ")]),
                    FAILED, cause=finding.cause, why=why)

    def run(self, operation: str, length: int, depth: int = 1, seconds: float = 0,
            pieces: int = 0) -> Run:
        try:
            return self.device.run(operation, length, depth, seconds, self.timeout, pieces)
        except OSError as error:
            self.fail(f"{operation} failed with",
                      RUN_ERRORS.get(error.errno or 0, os.strerror(error.errno or 0)))


def ping(args: Namespace) -> int:
    client = Client(args)
    latencies: Counter[int] = Counter()
    status = OK
    if not args.json:
        print(f"Connected from {client.local} to {client.peer}", flush=True)
    try:
        for number in range(1, args.count + 1):
            if number > 1:
                time.sleep(args.interval)
            elapsed = client.run("echo", args.size).elapsed_ns
            latencies[elapsed] += 1
            if not args.json:
                print(f"{number}: {args.size} bytes echoed in {elapsed / 1000:.1f} us", flush=True)
    except KeyboardInterrupt:
        status = INTERRUPTED

    summary = percentiles(latencies)
    if args.json:
        emit({"local": client.local, "peer": client.peer, "size": args.size,
              "count": latencies.total(), "latency_us": summary})
    elif summary:
        print(f"\nRound trips: {latencies.total()}. Microseconds:",
              ", ".join(f"{name} {value:.1f}" for name, value in summary.items()))
    return status


def load(client: Client, mode: str, args: Namespace) -> proc.Record:
    length = args.size or DEFAULT_SIZES[mode]
    latencies: Counter[int] = Counter()
    operations = 0
    seconds = 0.0
    while seconds < args.time:
        run = client.run(mode, length, args.depth,
                         min(max(args.time - seconds, 0.001), PROGRESS_SECONDS))
        operations += run.completed
        seconds += run.elapsed_ns / 1e9
        latencies.update({driver.bucket_ns(index): count
                          for index, count in enumerate(run.latency) if count})
        if not args.json:
            rate = size(run.completed * length * 1e9 / run.elapsed_ns)
            print(f"{mode:5} {seconds:6.1f} s  {rate:>10}/s", file=sys.stderr, flush=True)
    return {"mode": mode, "size": length, "depth": args.depth, "operations": operations,
            "seconds": seconds, "bytes_per_second": round(operations * length / seconds),
            "operations_per_second": round(operations / seconds, 1),
            "latency_us": percentiles(latencies)}


def perf(args: Namespace) -> int:
    client = Client(args)
    if not args.json:
        print(f"Connected from {client.local} to {client.peer}", flush=True)
    results = []
    status = OK
    try:
        for mode in args.mode or driver.LOADS:
            results.append(load(client, mode, args))
    except KeyboardInterrupt:
        status = INTERRUPTED

    if args.json:
        emit({"local": client.local, "peer": client.peer, "results": results})
    elif results:
        shown = ("p50", "p90", "p99", "max")
        print("", *table(
            ("MODE", ">SIZE", ">DEPTH", ">THROUGHPUT", ">OP/s", *(f">{p} us" for p in shown)),
            ((one["mode"], size(one["size"]), one["depth"], f"{size(one['bytes_per_second'])}/s",
              f"{one['operations_per_second']:.0f}",
              *(f"{one['latency_us'][p]:.1f}" for p in shown)) for one in results)), sep="\n")
    return status
