# SPDX-License-Identifier: GPL-2.0
"""The command line."""

import argparse
import re
import signal
import sys
from collections.abc import Callable

from . import (FAILED, INTERRUPTED, Error, control, doctor, driver, launch, measure, metrics,
               selftest, status)
from .text import emit, printable

EPILOG = """exit status: 0 success; 1 a check or a test failed; 2 bad usage;
3 the module is missing or root is needed. See smbdirectctl(8)."""
UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+)(?:([km])(?:ib)?)?", text.lower())
    if not match:
        raise ValueError(text)
    return int(match[1]) * UNITS[match[2] or ""]


def ranged(convert: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if low <= (value := convert(text)) <= high:
                return value
        except ValueError:
            pass
        kind = {size: "size", int: "whole number"}.get(convert, "number")
        raise argparse.ArgumentTypeError(f"{text!r} is not a {kind} from {low} to {high}")
    return parse


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="smbdirectctl", epilog=EPILOG, allow_abbrev=False,
                                  description="Show, diagnose and test SMB Direct (SMB over RDMA).")
    top.add_argument("--json", action="store_true", help="print JSON, one document a line")
    top.add_argument("-V", "--version", action="store_true",
                     help="show the versions of this program and of the module")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], int],
                text: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.",
                                  epilog=EPILOG, allow_abbrev=False)
        sub.add_argument("--json", action="store_true", default=argparse.SUPPRESS,
                         help="print JSON, one document a line")
        sub.set_defaults(run=run)
        return sub

    sub = command("status", status.run, "show devices, listeners, connections and failures")
    sub.add_argument("-v", "--verbose", action="store_true",
                     help="add interfaces, limits, negotiated sizes, credits and MRs")
    sub.add_argument("-w", "--watch", nargs="?", const=1, type=ranged(float, 0.1, 3600),
                     metavar="SECONDS",
                     help="refresh, with rates and bottlenecks (default: every second)")
    sub.add_argument("-c", "--count", type=ranged(int, 1, 10**9), metavar="N",
                     help="stop after N refreshes")

    sub = command("doctor", doctor.run, "check this host, and say how to fix each fault")
    sub.add_argument("share", metavar="//SERVER/SHARE", nargs="?",
                     help="instead, reach this share over RDMA, as Windows would")
    sub.add_argument("-U", "--user", metavar="[DOMAIN/]NAME",
                     help="log in there as NAME, with the password in PASSWD or typed when asked")
    sub.add_argument("--since", type=ranged(float, 0, 10**6), default=60, metavar="MINUTES",
                     help="explain the failures of the last MINUTES (default: %(default)s)")

    sub = command("metrics", metrics.run, "print totals as Prometheus text")
    sub.add_argument("-o", "--output", metavar="FILE", help="replace FILE with them, atomically")

    sub = command("disconnect", control.disconnect, "end one connection")
    sub.add_argument("id", metavar="ID", type=ranged(int, 0, 2**32 - 1),
                     help="the connection's ID, which status shows")

    sub = command("run", launch.run, "start smbd or smbclient with SMB over RDMA")
    sub.add_argument("--role", choices=("server", "client"),
                     help="a server listens for both TCP and RDMA; a client uses only RDMA "
                     f"(default: server for {', '.join(launch.SERVERS)}, else client)")
    sub.add_argument("program", metavar="-- PROGRAM ...", nargs=argparse.REMAINDER,
                     help="the program and its arguments")

    serve = command("serve", measure.serve, "answer ping, perf and selftest until interrupted")
    serve.add_argument("address", metavar="ADDRESS", help="an address of this host, not a wildcard")
    ping = command("ping", measure.ping, "time round trips to a host that runs serve")
    perf = command("perf", measure.perf, "measure throughput to a host that runs serve")
    test = command("selftest", selftest.run,
                   "test every RDMA operation with a host that runs serve")
    test.add_argument("-o", "--output", metavar="FILE",
                      help="where to write the report (default: a new file in this folder)")
    for sub in (serve, ping, perf, test):
        sub.add_argument("-p", "--port", type=ranged(int, 1, 65535), default=driver.PORT,
                         help="RDMA port (default: %(default)s)")
    for sub in (ping, perf, test):
        sub.add_argument("host", metavar="HOST", help="name or address")
        sub.add_argument("-b", "--bind", metavar="ADDRESS", help="connect from this address")
        sub.add_argument("-W", "--timeout", type=ranged(float, 0.1, 60), default=10,
                         metavar="SECONDS", help="wait for each answer (default: %(default)s)")

    ping.add_argument("-c", "--count", type=ranged(int, 1, 10**6), default=5, metavar="N",
                      help="round trips (default: %(default)s)")
    ping.add_argument("-i", "--interval", type=ranged(float, 0, 30), default=0.2,
                      metavar="SECONDS", help="pause between them (default: %(default)s)")
    ping.add_argument("-s", "--size", type=ranged(size, 0, driver.MAX_ECHO), default=64,
                      help="bytes to echo, up to 64K (default: %(default)s)")

    perf.add_argument("-m", "--mode", choices=driver.LOADS, action="append",
                      help="send messages, or have the server RDMA Read or Write this host's "
                      "memory; may be repeated (default: all three)")
    perf.add_argument("-s", "--size", type=ranged(size, 1, driver.MAX_SIZE),
                      help="bytes in each operation, up to 8M (default: 4K to send, else 1M)")
    perf.add_argument("-d", "--depth", type=ranged(int, 1, driver.MAX_DEPTH), default=8,
                      metavar="N", help="operations in flight (default: %(default)s)")
    for sub in (perf, test):
        sub.add_argument("-t", "--time", type=ranged(float, 0.1, 86400), default=3,
                         metavar="SECONDS", help="length of each mode's run (default: %(default)s)")
    return top


def arguments(words: list[str]) -> argparse.Namespace:
    top = parser()
    args = top.parse_args(words)
    if args.version:
        args.run = control.version
    elif not args.command:
        top.error("the following arguments are required: COMMAND")
    return args


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    args = arguments(sys.argv[1:])
    try:
        return int(args.run(args))
    except KeyboardInterrupt:
        return INTERRUPTED
    except (Error, OSError) as caught:
        error = caught if isinstance(caught, Error) else Error(str(caught), FAILED)
        if args.json:
            emit(dict(error.details, error=str(error)))
        print("smbdirectctl:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return error.status
