# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl doctor: check what SMB Direct needs, and say how to fix each fault."""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict, replace

from . import (FAILED, OK, causes, fabric, limits, modules, options, routes, samba, server,
               transforms, trial)
from .finding import Finding
from .host import Host
from .text import emit, paragraph, shell_word

HOSTS_OWN = ("modprobe", "rmmod", "apt", "dpkg-reconfigure", "make", "mokutil", "rdma link",
             "echo", "smbdirect-dkms", "dnf", "pacman")
NAMESPACES_OWN = ("ip ", "rdma ", "sysctl ", "smbdirectctl ")


def localise(host: Host, finding: Finding) -> Finding:
    """Make a remedy right for a container, which has no say in the kernel, or a namespace."""
    if host.is_container and any(one.startswith(HOSTS_OWN) for one in finding.commands):
        enter = "" if host.is_first_namespace else "nsenter --target CONTAINER_PID --net "
        commands = [enter + one if one.startswith(NAMESPACES_OWN) else one
                    for one in finding.commands]
        return replace(finding, commands=(), advice=f"{finding.advice} This is a container. On its "
                       f"host, run: {'; '.join(commands)}".strip())
    names = [] if host.is_first_namespace else host.output("ip", "netns", "identify").split()
    if not names:
        return finding
    return replace(finding, commands=[
        f"ip netns exec {shell_word(names[0])} {one}" if one.startswith(NAMESPACES_OWN) else one
        for one in finding.commands])


def check_host(host: Host) -> Iterator[Finding]:
    smbd = None if host.pid_of(server.DAEMON) else host.pid_of("smbd")
    found = [*fabric.check(host), *modules.check(host), *options.check(host),
             *(samba.check(host, smbd) if smbd else server.check(host))]
    yield from found
    verdicts = {(one.check, one.level) for one in found}
    if ("listeners", "ok") in verdicts:
        yield from trial.check_own_server(host, ("rxe", "warn") in verdicts, bool(smbd))
        yield from routes.check(host)
    yield from limits.check(host)
    yield from transforms.check(host)


def all_is_well(findings: list[Finding], share: str | None) -> list[str]:
    """Say what that verdict rests on."""
    def connections(level: str) -> list[str]:
        return [one.summary.partition(": ")[0] for one in findings
                if one.check in ("tcp", "connect") and one.level == level]

    if share:
        basis = (f"Tried: the steps that Windows takes, from this host to {share}. Not tried: "
                 "RDMA Read and Write, which `smbdirectctl selftest` tests.")
    else:
        tried = connections("ok")
        untried = [*connections("skip"), "the network between hosts", "a user's login"]
        basis = (f"Tried from this host: {', '.join(tried)}." if tried else
                 "No connection was tried.")
        basis += (f" Not tried: {', '.join(untried)}. To try those, run `smbdirectctl doctor "
                  "//SERVER/SHARE` on a client.")
    if skipped := sorted({one.label for one in findings if one.level == "skip"}):
        basis += f" Checks that were skipped, for the reasons above: {', '.join(skipped)}."
    return paragraph(f"All is well. {basis}", "")


def run(args: Namespace) -> int:
    if args.share:
        trial.parse_share(args.share)
        walk, started = trial.Walk(args.share, trial.ask_login(args.user)), time.time()
        findings = list(walk.run())
        # Only now, so that the record has what the attempts left there.
        if any(one.level == "fail" for one in findings):
            recent = causes.check(Host(), time.time() - started + 1)
            findings += [one for one in recent if one.cause]
    else:
        findings = list(check_host(Host()))
        findings += causes.check(Host(), args.since * 60)
    host = Host()
    findings = [localise(host, finding) for finding in findings]
    failed, warned = (sum(finding.level == level for finding in findings)
                      for level in ("fail", "warn"))
    if args.json:
        emit({"ok": not failed, "findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            print("\n".join(finding.lines()))
        print("", *([f"Failures: {failed}. Warnings: {warned}."] if failed or warned else
                    all_is_well(findings, args.share)), sep="\n")
    return FAILED if failed else OK
