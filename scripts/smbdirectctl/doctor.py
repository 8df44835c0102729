# SPDX-License-Identifier: GPL-2.0
"""smbdirectctl doctor: check each link of the chain, and say how to mend it."""

from argparse import Namespace
from dataclasses import asdict, replace

from . import FAILED, OK, causes, fabric, limits, modules, options, samba, server
from .finding import Finding
from .host import Host
from .text import emit, shell_word

HOSTS_OWN = ("modprobe", "rmmod", "apt", "dpkg-reconfigure", "make", "mokutil", "rdma link",
             "echo", "smbdirect-dkms")
NAMESPACES_OWN = ("ip ", "rdma ", "sysctl ", "smbdirectctl ")


def localise(host: Host, finding: Finding) -> Finding:
    """Make a remedy right for a container, which has no say in the kernel, or a namespace."""
    if host.is_container and any(one.startswith(HOSTS_OWN) for one in finding.commands):
        return replace(finding, commands=(), advice=f"{finding.advice} This is a container. On its "
                       f"host, run: {'; '.join(finding.commands)}".strip())
    names = [] if host.is_first_namespace else host.output("ip", "netns", "identify").split()
    if not names:
        return finding
    return replace(finding, commands=[
        f"ip netns exec {shell_word(names[0])} {one}" if one.startswith(NAMESPACES_OWN) else one
        for one in finding.commands])


def run(args: Namespace) -> int:
    host = Host()
    smbd = None if host.pid_of(server.DAEMON) else host.pid_of("smbd")
    findings = [localise(host, finding) for finding in (
        *fabric.check(host), *modules.check(host), *options.check(host),
        *(samba.check(host, smbd) if smbd else server.check(host)),
        *limits.check(host), *causes.check(host, args.since * 60))]
    failed, warned = (sum(finding.level == level for finding in findings)
                      for level in ("fail", "warn"))
    if args.json:
        emit({"ok": not failed, "findings": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            print("\n".join(finding.lines()))
        print(f"\n{failed} failed, {warned} to look at." if failed or warned else "\nAll is well.")
    return FAILED if failed else OK
